//! Runs single tests of the woven tree, with some mutants armed.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

/// A mutant that allocates without end must not take the machine with it.
const LIMIT_MEMORY: &str = r#"ulimit -v 6000000; exec "$@""#;

/// The kinds of test, in the order that they are tried: the quickest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Written,
    Property,
    Generated,
}

pub(crate) struct Test {
    program: PathBuf,
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Passed,
    Failed,
    Hung,
}

pub(crate) struct Run {
    pub ending: Ending,
    /// The mutants whose switches it came to, armed or not, in the order that it first did.
    pub reached: Vec<usize>,
}

/// Real threads are left out, so that a catch does not depend on luck, and so are other designs.
/// So are the seeded bugs, since a harmless change can make one break another rule first.
pub(crate) fn tests_in(program: &Path) -> Result<Vec<Test>> {
    let listed = Command::new(program).args(["--list", "--format", "terse"]).output()?.stdout;
    let is_gate = program.file_name().is_some_and(|it| it.to_string_lossy().starts_with("gate-"));
    let test = |name: &str| {
        let is_variant = name.trim_end_matches("::auto-focus").matches("::").count() > 1;
        let kind = match name {
            _ if name.ends_with("seeded_bugs") => return None,
            _ if !is_gate => Kind::Property,
            _ if name.ends_with("::threads") || name.starts_with("bug::") || is_variant => {
                return None;
            }
            _ if name.starts_with("generated/") => Kind::Generated,
            _ => Kind::Written,
        };
        Some(Test { program: program.to_owned(), name: name.to_owned(), kind })
    };
    let listed = String::from_utf8(listed)?;
    Ok(listed.lines().filter_map(|line| test(line.strip_suffix(": test")?)).collect())
}

impl Test {
    /// Several times as long as the slowest test of its kind takes.
    fn time_limit(&self) -> Duration {
        let is_generated = self.name.contains("generated/");
        Duration::from_secs(if is_generated { 300 } else { 60 })
    }

    pub(crate) fn run(&self, armed: &[usize]) -> Result<Run> {
        let log = tempfile::NamedTempFile::new()?;
        let armed = Vec::from_iter(armed.iter().map(usize::to_string)).join(" ");
        let mut command = Command::new("sh");
        command.args(["-c", LIMIT_MEMORY, "sh"]).arg(&self.program).args(["--exact", &self.name]);
        command.env("MUTANTS", armed).env("MUTANT_LOG", log.path());
        command.env("LATCHWORK_NO_SHRINK", "1").env("PROPTEST_MAX_SHRINK_ITERS", "0");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let deadline = Instant::now() + self.time_limit();
        let ending = loop {
            match child.try_wait()? {
                Some(status) if status.success() => break Ending::Passed,
                Some(_) => break Ending::Failed,
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
                None => {
                    child.kill()?;
                    child.wait()?;
                    break Ending::Hung;
                }
            }
        };
        let mut reached = Vec::new();
        for line in std::fs::read_to_string(log)?.lines() {
            // Each process of a test writes its own lines.
            let mutant = line.parse()?;
            reached.extend((!reached.contains(&mutant)).then_some(mutant));
        }
        Ok(Run { ending, reached })
    }
}
