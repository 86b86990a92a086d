//! The suite that model-checks the kernel: its scenarios, generated programs and seeded bugs.
//!
//! A *scenario* is a set-up, a few concurrent *actors* and a final check, all on real kernel code.
//! A *seeded bug* is a deliberate mistake that some scenario must catch, which shows that the
//! scenario is able to fail. `docs/verifying.md` explains how to run them and write more.
//!
//! | Module | Holds |
//! |---|---|
//! | `scenarios` | The written scenarios and their seeded bugs, one subject to a file |
//! | `fixture` | Small databases for scenarios, and the checks that they share |
//! | `generated` | The scenarios whose programs are drawn from a list of operations |
//! | `rules` | A sentence for each rule that a failure can name |
//! | `variants` | The comparison designs of `lab/`, which run through the same scenarios |
//! | `split_points` | An oracle for the B-tree's choice of a split point |
//!
//! This crate is a library only so that its binary, the property tests and the fuzzer can share it.
//! It has no stable interface.

#![doc(hidden)]

mod fixture;
mod generated;
mod rules;
mod scenarios;
pub mod split_points;
mod variants;

use latchwork_harness::{Limit, Sources, Suite};
use latchwork_mutants::seeded;

/// Builds the whole suite: its rules, variants, scenarios and seeded bugs, and the list of sources
/// whose synchronisation `cargo verify audit` weakens.
pub fn suite() -> Suite {
    let mut suite = Suite::new("cargo verify");
    // Loom remembers only an atomic's last few writes. Every pin writes to the frame's state word,
    // so the kernel exceeds that limit as a matter of course.
    suite.accepts(Limit::LongHistory);
    suite.checks_focus();
    // The kernel catches panics to clean up after them, which must not hide a failed assertion.
    suite.forbids_panics();
    suite.is_safe_rust();
    rules::add_all(&mut suite);
    variants::add_all(&mut suite);
    scenarios::add_all(&mut suite);
    generated::add(&mut suite);
    suite.runs_bugs_in(|bug| seeded::verify_program(bug).map_err(|error| format!("{error:#}")));
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    suite.audits(
        Sources::new(root, "storage/src")
            .and_folder("src")
            // The generated scenarios are the longest, and the audit would have to run all of them
            // again for each weakening that nothing notices.
            .leaving_out_scenarios(&["generated/"])
            .notes("verify/audit.toml"),
    );
    suite
}

#[test]
fn every_kernel_scenario_catches_a_seeded_bug() {
    let mut unproven = suite().scenarios_without_a_bug();
    // These test the checkers, and run no kernel code.
    unproven.retain(|name| !name.starts_with("sync/"));
    assert_eq!(unproven, [""; 0]);
}

#[test]
fn every_switched_bug_has_a_file_whose_edits_apply() {
    use latchwork_mutants::tree::{checkout, read_kernel};

    let checkout = checkout().unwrap();
    let files = seeded::read_bugs(checkout, &read_kernel(checkout).unwrap()).unwrap();
    let errors = files.values().filter_map(|bug| bug.as_ref().err());
    let stale = errors.inspect(|error| println!("{error:#}\n")).count();
    let switched = Vec::from_iter(suite().switched_bugs());
    let without_file = Vec::from_iter(switched.iter().filter(|&&bug| !files.contains_key(bug)));
    let without_bug =
        Vec::from_iter(files.keys().filter(|file| !switched.contains(&file.as_str())));
    assert!(without_file.is_empty(), "these have no file in verify/bugs: {without_file:?}");
    assert!(without_bug.is_empty(), "these files name no switched bug: {without_bug:?}");
    assert!(stale == 0, "the edits of {stale} bugs do not apply");
}
