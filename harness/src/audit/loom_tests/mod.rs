//! `latchwork-loom-audit`: which of a crate's atomic orderings its loom tests would not miss.
//!
//! The user's own test command runs once, which builds the test programs and shows the orderings that
//! each test uses. Those programs are then started again for each ordering, and told to weaken it.

mod programs;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::Serialize;

use crate::report::output::{Passed, save, say};
use crate::report::printable;
use crate::run::parallel::{in_parallel, workers};
use crate::types::names::counted;
use crate::types::ordering_change::{OrderingChange, Role, Strength};
use programs::{Ending, Test};
use source::Workspace;

/// Weakens each atomic ordering of a crate in turn, and lists those that no loom test misses.
///
/// The status is 0 if the tests need every ordering, 1 if they do not, and 2 on an error.
#[derive(Parser)]
#[command(name = "latchwork-loom-audit", version)]
struct Request {
    /// Only the orderings whose FILE:LINE contains this
    #[arg(long, value_name = "FILTER")]
    only: Option<String>,
    /// Tests to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// For one test with one weakening [default: 30 times what the test takes as it is, and at least 10]
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u64>,
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The command that runs the loom tests, such as `cargo test --release`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Fate {
    /// A test fails without it.
    Needed,
    /// Every test that uses it passes without it.
    NotMissed,
    /// No test fails without it, but one did not end in time.
    Undecided,
    /// No test runs its line.
    NotReached,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    line: u32,
    column: u32,
    /// `None` if it is not reached.
    change: Option<String>,
    fate: Fate,
    /// The one that failed, or did not end.
    test: Option<String>,
}

/// Runs the command line of `latchwork-loom-audit`.
pub fn audit_loom_tests() -> ExitCode {
    match audit(&Request::parse()) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {}", printable(&error));
            ExitCode::from(2)
        }
    }
}

fn audit(request: &Request) -> Passed {
    request.json.iter().try_for_each(|path| save(path, ""))?;
    let mut tests = programs::survey(&request.command)?;
    let workspace = Workspace::around(&tests);
    let filter = request.only.as_deref().unwrap_or_default();
    let is_chosen =
        |file: &str, line| source::is_audited(file) && format!("{file}:{line}").contains(filter);
    let reached = BTreeSet::from_iter(
        tests
            .iter()
            .flat_map(|test| &test.changes)
            .map(|it| (source::plain_path(&it.place.file), it.place.line)),
    );
    let mut unreached = workspace.atomic_calls()?;
    unreached.retain(|it| {
        is_chosen(&it.file, it.line) && !reached.contains(&(it.file.clone(), it.line))
    });
    tests
        .iter_mut()
        .for_each(|test| test.changes.retain(|it| is_chosen(&it.place.file, it.place.line)));
    tests.retain(|test| !test.changes.is_empty());
    if tests.is_empty() && unreached.is_empty() {
        return Err(match filter {
            "" => "the crate has no ordering stronger than Relaxed outside its tests".into(),
            _ => format!("no ordering is at a FILE:LINE that contains {filter:?}"),
        });
    }

    let jobs = workers(request.jobs);
    let mut timed = Vec::new();
    in_parallel(&tests, jobs, Test::time, |time| timed.push(time));
    let times = timed.into_iter().collect::<Result<Vec<_>, _>>()?;
    let limit = |time: Duration| {
        request.time_limit.map_or((30 * time).max(Duration::from_secs(10)), Duration::from_secs)
    };
    let mut users = BTreeMap::<&OrderingChange, Vec<(&Test, Duration)>>::new();
    for (test, &time) in tests.iter().zip(&times) {
        test.changes
            .iter()
            .for_each(|change| users.entry(change).or_default().push((test, limit(time))));
    }

    say(&format!(
        "\ntrying {} against {}\n",
        counted(users.len(), "weakening"),
        counted(tests.len(), "test")
    ));
    let mut findings = Vec::new();
    in_parallel(
        &Vec::from_iter(users),
        jobs,
        |(change, tests)| attack(change, tests),
        |finding| {
            finding.iter().for_each(|it| say(&it.row()));
            findings.push(finding);
        },
    );
    let mut findings = findings.into_iter().collect::<Result<Vec<_>, _>>()?;
    findings.extend(unreached.into_iter().map(|place| Finding {
        file: place.file,
        line: place.line,
        column: place.column,
        change: None,
        fate: Fate::NotReached,
        test: None,
    }));
    findings.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
    let json = format!("{:#}\n", serde_json::json!({ "orderings": findings }));
    request.json.iter().try_for_each(|path| save(path, &json))?;
    say(&summary(&findings, &workspace));
    Ok(findings.iter().all(|it| it.fate == Fate::Needed))
}

/// Each test comes with its time limit.
fn attack(change: &OrderingChange, tests: &[(&Test, Duration)]) -> Result<Finding, String> {
    let (mut fate, mut witness) = (Fate::NotMissed, None);
    for (test, limit) in tests {
        // A search fails alike each time, and a test that watches the clock may fail by chance.
        let ending = match test.run(Some(change), *limit)? {
            Ending::Failed => test.run(Some(change), *limit)?,
            other => other,
        };
        match ending {
            Ending::Passed => {}
            Ending::TimedOut => (fate, witness) = (Fate::Undecided, Some(test.name.clone())),
            Ending::Failed => {
                (fate, witness) = (Fate::Needed, Some(test.name.clone()));
                break;
            }
        }
    }
    let OrderingChange { place, role, from, to } = change;
    let change = match role {
        Role::Fence if *to == Strength::Relaxed => format!("fence {from:?} removed"),
        _ => format!("{} {from:?} to {to:?}", format!("{role:?}").to_lowercase()),
    };
    Ok(Finding {
        file: source::plain_path(&place.file),
        line: place.line,
        column: place.column,
        change: Some(change),
        fate,
        test: witness,
    })
}

impl Finding {
    fn row(&self) -> String {
        let test = self.test.as_deref().unwrap_or_default();
        let fate = match self.fate {
            Fate::Needed => format!("needed by {test}"),
            Fate::NotMissed => "not missed".into(),
            Fate::Undecided => format!("undecided, as {test} ran out of time"),
            Fate::NotReached => "no test reaches it".into(),
        };
        let change = self.change.as_ref().map(|it| format!("{it}: ")).unwrap_or_default();
        printable(&format!("{}:{}:{}: {change}{fate}", self.file, self.line, self.column))
    }
}

fn summary(findings: &[Finding], workspace: &Workspace) -> String {
    let mut lines = vec![String::new()];
    let others = Vec::from_iter(findings.iter().filter(|it| it.fate != Fate::Needed));
    if !others.is_empty() {
        lines.push("Each of these is stronger than it needs to be, or lacks a test:\n".into());
    }
    for same_line in others.chunk_by(|one, next| (&one.file, one.line) == (&next.file, next.line)) {
        lines.extend(same_line.iter().map(|it| it.row()));
        let text = workspace.line(&same_line[0].file, same_line[0].line);
        lines.extend(text.map(|text| printable(&format!("    {text}"))));
    }
    let count = |fate| findings.iter().filter(|it| it.fate == fate).count();
    lines.push(format!(
        "\n{} needed, {} not missed, {} undecided, {} not reached",
        count(Fate::Needed),
        count(Fate::NotMissed),
        count(Fate::Undecided),
        count(Fate::NotReached)
    ));
    lines.join("\n")
}
