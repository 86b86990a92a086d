//! Finds a crate's loom tests by running the user's command, and runs them again one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::in_process::survey::{FOLDER_VARIABLE, Record, WEAKEN_VARIABLE};
use crate::types::ordering_change::OrderingChange;

pub(super) struct Test {
    program: PathBuf,
    pub directory: PathBuf,
    pub name: String,
    /// False if `model` was called on a thread that is not named after a test. The whole program then
    /// stands for it.
    is_listed: bool,
    runs: u64,
    pub changes: BTreeSet<OrderingChange>,
}

pub(super) enum Ending {
    Passed,
    Failed,
    TimedOut,
}

/// Returns the tests that call `model`, with those that take the fewest executions first.
pub(super) fn survey(command: &[OsString]) -> Result<Vec<Test>, String> {
    let folder =
        tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    let status = Command::new(&command[0])
        .args(&command[1..])
        .env(FOLDER_VARIABLE, folder.path())
        .stdout(io::stderr())
        .status()
        .map_err(|error| format!("cannot run {}: {error}", command[0].display()))?;
    if !status.success() {
        return Err("the tests must pass with nothing weakened, and they do not".into());
    }
    let unreadable = |error| format!("cannot read what the tests recorded: {error}");
    let mut tests = BTreeMap::new();
    for entry in fs::read_dir(folder.path()).map_err(unreadable)? {
        let text = entry.and_then(|it| fs::read_to_string(it.path())).map_err(unreadable)?;
        let record = Record::parse(&text)
            .ok_or("the tests use another version of latchwork-loom than this command")?;
        let Record { program, directory, test: name, runs, changes } = record;
        let test = tests.entry((program.clone(), name.clone())).or_insert_with(|| Test {
            program,
            directory,
            name,
            is_listed: false,
            runs: 0,
            changes: BTreeSet::new(),
        });
        test.runs += runs;
        test.changes.extend(changes);
    }
    // A documentation test's program is deleted as soon as it has run.
    let mut tests = Vec::from_iter(tests.into_values().filter(|test| test.program.exists()));
    if tests.is_empty() {
        return Err("no test called `loom::model` of latchwork-loom. Check that the manifest names that package, \
                    and that the command turns the loom tests on, as RUSTFLAGS=\"--cfg loom\" often does"
            .into());
    }
    let mut listings = BTreeMap::new();
    for test in &mut tests {
        let listing = listings.entry(test.program.clone()).or_insert_with(|| {
            let listed =
                Command::new(&test.program).arg("--list").current_dir(&test.directory).output();
            listed.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default()
        });
        test.is_listed = listing.lines().any(|it| it.strip_suffix(": test") == Some(&test.name));
    }
    tests.sort_by_key(|test| test.runs);
    Ok(tests)
}

impl Test {
    /// Runs it with nothing weakened, so that a later failure is the weakening's doing.
    pub(super) fn time(&self) -> Result<Duration, String> {
        let start = Instant::now();
        match self.run(None, Duration::MAX)? {
            Ending::Passed => Ok(start.elapsed()),
            _ => Err(format!(
                "{} fails when {} is run directly, with nothing weakened. Set the variables that it needs in \
                 the environment of this command",
                self.name,
                self.program.display()
            )),
        }
    }

    pub(super) fn run(
        &self,
        change: Option<&OrderingChange>,
        limit: Duration,
    ) -> Result<Ending, String> {
        let mut command = Command::new(&self.program);
        if self.is_listed {
            command.args(["--include-ignored", "--exact", &self.name]);
        }
        command.current_dir(&self.directory).env_remove("LOOM_CHECKPOINT_FILE");
        command.envs(change.map(|change| (WEAKEN_VARIABLE, change.to_string())));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let failed = |error| format!("cannot run {}: {error}", self.program.display());
        let mut child = command.spawn().map_err(failed)?;
        let start = Instant::now();
        while start.elapsed() < limit {
            if let Some(status) = child.try_wait().map_err(failed)? {
                return Ok(if status.success() { Ending::Passed } else { Ending::Failed });
            }
            thread::sleep(
                (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(200)),
            );
        }
        child.kill().and_then(|()| child.wait()).map_err(failed)?;
        Ok(Ending::TimedOut)
    }
}
