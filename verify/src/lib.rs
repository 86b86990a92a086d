//! The kernel's scenarios and seeded bugs. Each file in `scenarios` adds those of one subject.

mod fixture;
mod scenarios;
pub mod split_points;
mod variants;

use latchwork_harness::Suite;

pub fn suite() -> Suite {
    let mut suite = Suite::new("cargo verify");
    variants::add_all(&mut suite);
    scenarios::add_all(&mut suite);
    suite
}

#[test]
fn every_kernel_scenario_catches_a_seeded_bug() {
    let mut unproven = suite().scenarios_without_a_bug();
    // These test the checkers, and run no kernel code.
    unproven.retain(|name| !name.starts_with("sync/"));
    assert_eq!(unproven, [""; 0]);
}
