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

pub fn suite() -> Suite {
    let mut suite = Suite::new("cargo verify");
    // A frame's state word takes a write for each pin.
    suite.accepts(Limit::LongHistory);
    suite.checks_focus();
    rules::add_all(&mut suite);
    variants::add_all(&mut suite);
    scenarios::add_all(&mut suite);
    generated::add(&mut suite);
    let kernel = Sources::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."), "src");
    let behind_features = &["src/internals", "src/store/raw", "src/variants"];
    suite.audits(
        kernel
            .leaving_out(behind_features)
            .leaving_out_feature("internals")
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
