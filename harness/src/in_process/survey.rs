//! How the audit of a crate's loom tests talks to the test programs that it starts.
//!
//! It passes a folder and, after the first run, an ordering to weaken. Each search leaves a record in
//! the folder, as lines of text: see [`Record`].

use std::env;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::explore::JobState;
use crate::types::ordering_change::OrderingChange;

pub(crate) const FOLDER_VARIABLE: &str = "LATCHWORK_AUDIT_FOLDER";
pub(crate) const WEAKEN_VARIABLE: &str = "LATCHWORK_WEAKEN";

/// What one search did.
pub(crate) struct Record {
    pub program: PathBuf,
    pub directory: PathBuf,
    /// The name of the thread that called `model`, which is the test's.
    pub test: String,
    pub runs: u64,
    /// The ways to weaken the orderings that it used.
    pub changes: Vec<OrderingChange>,
}

impl Record {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        Some(Self {
            program: lines.next()?.into(),
            directory: lines.next()?.into(),
            test: lines.next()?.to_owned(),
            runs: lines.next()?.parse().ok()?,
            changes: lines.map(|line| line.parse().ok()).collect::<Option<_>>()?,
        })
    }

    fn text(&self) -> String {
        let Self { program, directory, test, runs, changes } = self;
        let start = format!("{}\n{}\n{test}\n{runs}", program.display(), directory.display());
        changes.iter().fold(start, |text, change| format!("{text}\n{change}"))
    }
}

pub(super) fn is_wanted() -> bool {
    env::var_os(FOLDER_VARIABLE).is_some()
}

pub(super) fn weakened() -> Option<OrderingChange> {
    let text = env::var(WEAKEN_VARIABLE).ok()?;
    Some(
        text.parse().unwrap_or_else(|()| {
            panic!("{WEAKEN_VARIABLE}: {text:?} names no change to an ordering")
        }),
    )
}

pub(super) fn note_search(state: &JobState) {
    static RECORDS: AtomicU32 = AtomicU32::new(0);
    let Some(folder) = env::var_os(FOLDER_VARIABLE) else { return };
    let mut changes = Vec::new();
    for &(site, role, from) in state.orderings().iter() {
        let change = |&to| OrderingChange { place: site.into(), role, from, to };
        changes.extend(from.steps_down(role).iter().map(change));
    }
    let record = Record {
        program: env::current_exe().expect("the audit needs the test program's path"),
        directory: env::current_dir().expect("the audit needs the test's directory"),
        test: std::thread::current().name().unwrap_or_default().to_owned(),
        runs: state.runs(),
        changes,
    };
    let file = PathBuf::from(folder).join(format!(
        "{}-{}",
        std::process::id(),
        RECORDS.fetch_add(1, Relaxed)
    ));
    fs::write(&file, record.text())
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
}
