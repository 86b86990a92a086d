//! The kernel's scenarios and seeded bugs. Each file in `scenarios` adds those of one subject.
//!
//! It is a library only for its binary, the properties and the fuzzer, and promises nothing.

#![doc(hidden)]

mod fixture;
mod generated;
mod rules;
mod scenarios;
pub mod split_points;
mod variants;

use latchwork_harness::{Limit, Sources, Suite};
use latchwork_mutants::seeded;

pub fn suite() -> Suite {
    let mut suite = Suite::new("cargo verify");
    // A frame's state word takes a write for each pin.
    suite.accepts(Limit::LongHistory);
    suite.checks_focus();
    rules::add_all(&mut suite);
    variants::add_all(&mut suite);
    scenarios::add_all(&mut suite);
    generated::add(&mut suite);
    suite.runs_bugs_in(|bug| seeded::verify_program(bug).map_err(|error| format!("{error:#}")));
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    suite.audits(
        Sources::new(root, "storage/src")
            .and_folder("src")
            // Each survivor would run them all again.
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
