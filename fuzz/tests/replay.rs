//! Replays the corpus and the regression inputs, with no libFuzzer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::channel;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use latchwork_fuzz::{SCENARIO_VARIABLE, SCHEDULES, Seen, TARGETS, Target};
use latchwork_mutants::seeded::test_in_copy;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What each corpus must reach, which shows that its inputs get past the checksums.
const REACHED: &[(&str, &[&str])] = &[
    (
        "pages",
        &[
            "of kind 1",
            "of kind 2",
            "of kind 3",
            "of kind 4",
            "of kind 5",
            "of kind 6",
            "of kind 7",
            "of kind 8",
            "page-layout",
            "one-owner",
            "chain-ends",
            "chain-intact",
            "status-known",
            "row-decodes",
            "entry-in-place",
            "downlinks-match",
            "split-consistent",
            "free-means-unused",
            "index-matches-table",
        ],
    ),
    (
        "rows",
        &[
            "decoded a row's text",
            "decoded a row's json",
            "decoded a row's integer[][]",
            "compared two of json",
            "decoded a catalog",
            "is not a row",
            "chunks do not add up",
            "refused a body",
        ],
    ),
    (
        "log",
        &[
            "opened for writing",
            "received a stream",
            "dumped the log",
            "does not decode",
            "does not fit the page",
            "damage in control: its fields are out of range",
            "durable-log-intact",
            "from another database",
            "has diverged from",
        ],
    ),
    (
        "expressions",
        &[
            "evaluated to json",
            "evaluated to float",
            "by btree index",
            "by hash index",
            "by inverted index",
            "syntax error",
            "integer overflow",
        ],
    ),
    (
        "import",
        &[
            "imported text",
            "imported integer",
            "imported float",
            "imported json",
            "invalid JSON",
            "closing quote",
            "UTF-16LE",
        ],
    ),
    (
        "tokens",
        &[
            "accepted a token",
            "is not a replay token",
            "no seeded bug is named",
            "does not run under",
        ],
    ),
    (
        "operations",
        &[
            "a heap-only update",
            "a commit lost to a crash",
            "served by the standby",
            "redid SetSplit",
            "redid Splice",
            "redid Recount",
        ],
    ),
];

/// Each regression input, with what the mended code says of it. If that changes, the input may no
/// longer reach its fault.
const REGRESSIONS: &[(&str, &str)] = &[
    ("pages/short-bitmap", "its bitmap has 0 bytes, not 1"),
    ("log/epoch-that-skips-a-million-transactions", "names an impossible transaction"),
    ("expressions/containment-of-two-long-arrays", "containment takes too many steps"),
    ("expressions/like-of-two-long-texts", "LIKE takes too many steps"),
    ("expressions/many-names-in-a-long-array", "evaluated to bool"),
];

fn files_in(folder: &str, target: &Target) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(target.name);
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// On a thread of its own, so that a hang or a panic can be put down to its input.
fn replay(
    target: &'static Target,
    paths: &[PathBuf],
    bug: Option<&'static str>,
) -> Result<Vec<Seen>, String> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let inputs = Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()));
    let (sender, outcomes) = channel();
    std::thread::spawn(move || {
        bug.into_iter().for_each(latchwork_proptests::arm);
        inputs.iter().try_for_each(|bytes| sender.send(target.run(bytes)))
    });
    let outcome = |path: &PathBuf| {
        outcomes.recv_timeout(TIME_LIMIT).map_err(|end| format!("{}: {end:?}", path.display()))
    };
    paths.iter().map(outcome).collect()
}

fn replay_corpus(target: &'static Target, expected: &[&str]) {
    let name = target.name;
    let paths = files_in("corpus", target);
    assert!(!paths.is_empty(), "{name} has no corpus");
    let seen = replay(target, &paths, None).unwrap();
    let missing = expected.iter().filter(|words| !seen.iter().any(|it| it.mentions(words)));
    assert_eq!(Vec::from_iter(missing), [&""; 0], "{name} no longer reaches these");

    let some = Vec::from_iter(paths.iter().step_by(10).rev().cloned());
    let again = replay(target, &some, None).unwrap();
    assert!(again.iter().rev().eq(seen.iter().step_by(10)), "{name} does not repeat itself");
}

#[test]
fn each_corpus_passes_and_reaches_the_code_that_it_is_for() {
    for target in TARGETS.iter().filter(|target| target.name != SCHEDULES.name) {
        let listed = REACHED.iter().find(|(name, _)| *name == target.name);
        replay_corpus(target, listed.expect("each target is listed").1);
    }
}

/// It runs itself again for each scenario, which needs a process of its own.
#[test]
fn the_corpus_of_schedules_passes_in_every_scenario() {
    if let Ok(name) = std::env::var(SCENARIO_VARIABLE) {
        return replay_corpus(&SCHEDULES, &[&format!("ran {name}"), "scheduled "]);
    }
    assert!(latchwork_fuzz::scenarios().count() > 0);
    for name in latchwork_fuzz::scenarios().map(|scenario| scenario.name()) {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "the_corpus_of_schedules_passes_in_every_scenario"]);
        let output = child.env(SCENARIO_VARIABLE, name).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains(" 1 passed"), "{name}: {report}");
    }
}

#[test]
fn each_regression_input_still_meets_its_guard() {
    let mut replayed = 0;
    for target in TARGETS {
        let paths = files_in("regressions", target);
        for (path, seen) in paths.iter().zip(replay(target, &paths, None).unwrap()) {
            let listed = REGRESSIONS.iter().find(|(name, _)| path.ends_with(name));
            let (name, words) = listed.unwrap_or_else(|| panic!("{path:?} is not listed"));
            assert!(seen.mentions(words), "{name} gives {seen:?}");
            replayed += 1;
        }
    }
    assert_eq!(replayed, REGRESSIONS.len());
}

#[test]
fn the_corpus_of_operations_catches_seeded_bugs() {
    let target = &latchwork_fuzz::OPERATIONS;
    let bugs = ["hash/count-delta-not-logged", "txn/unfinished-taken-as-committed"];
    test_in_copy(env!("CARGO_CRATE_NAME"), &bugs, |bug| {
        let failure = replay(target, &files_in("corpus", target), Some(bug)).expect_err(bug);
        assert!(failure.ends_with("Disconnected"), "{failure}");
    });
}
