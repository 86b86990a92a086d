//! Runs single tests of the woven tree, with a mutant armed or none.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// A mutant that allocates without end must not take the machine with it.
const LIMIT_MEMORY: &str = r#"ulimit -v 6000000; exec "$@""#;

pub(crate) struct Test {
    program: PathBuf,
    pub name: String,
}

/// A test that has passed with no mutant armed.
pub(crate) struct Passed<'a> {
    pub test: &'a Test,
    pub took: Duration,
    pub reaches: BTreeSet<usize>,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Ending {
    Passed,
    Failed,
    Hung,
}

/// Real threads are left out, so that a catch does not depend on luck, and so are other designs.
pub(crate) fn tests_in(program: &Path) -> Result<Vec<Test>> {
    let listed = Command::new(program).args(["--list", "--format", "terse"]).output()?.stdout;
    let is_gate = program.file_name().is_some_and(|it| it.to_string_lossy().starts_with("gate-"));
    let is_wanted = |name: &&str| {
        let is_variant = !name.starts_with("bug::") && name.matches("::").count() > 1;
        !(is_gate && (is_variant || name.ends_with("::threads")))
    };
    let listed = String::from_utf8(listed)?;
    let names = listed.lines().filter_map(|line| line.strip_suffix(": test")).filter(is_wanted);
    Ok(names.map(|name| Test { program: program.to_owned(), name: name.to_owned() }).collect())
}

impl Test {
    fn run(&self, variable: (&str, &std::ffi::OsStr), limit: Duration) -> Result<Ending> {
        let mut command = Command::new("sh");
        command.args(["-c", LIMIT_MEMORY, "sh"]).arg(&self.program).args(["--exact", &self.name]);
        command.env(variable.0, variable.1).stdout(Stdio::null()).stderr(Stdio::null());
        // A property that has failed need not be shrunk.
        command.envs((variable.0 == "MUTANT").then_some(("PROPTEST_MAX_SHRINK_TIME", "3000")));
        let (mut child, started) = (command.spawn()?, Instant::now());
        while started.elapsed() < limit {
            if let Some(status) = child.try_wait()? {
                return Ok(if status.success() { Ending::Passed } else { Ending::Failed });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill()?;
        child.wait()?;
        Ok(Ending::Hung)
    }

    pub(crate) fn run_unarmed(&self) -> Result<Passed<'_>> {
        let (log, started) = (tempfile::NamedTempFile::new()?, Instant::now());
        let ending = self.run(("MUTANT_LOG", log.path().as_os_str()), Duration::MAX)?;
        ensure!(ending == Ending::Passed, "{} fails with no mutant armed", self.name);
        let reaches =
            std::fs::read_to_string(log)?.lines().map(str::parse).collect::<Result<_, _>>()?;
        Ok(Passed { test: self, took: started.elapsed(), reaches })
    }
}

impl Passed<'_> {
    pub(crate) fn run_armed(&self, mutant: usize) -> Result<Ending> {
        let limit = self.took * 8 + Duration::from_secs(15);
        self.test.run(("MUTANT", mutant.to_string().as_ref()), limit)
    }
}
