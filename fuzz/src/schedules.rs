//! One execution of one of the kernel's scenarios, with the input choosing shuttle's next actor. The
//! harness panics with the counterexample if a rule is broken.
//!
//! Scenarios keep their fixtures in statics that they share, so a process can run only one of them.

use std::sync::LazyLock;

use latchwork_harness::{Checker, Scenario, Suite};

use crate::Seen;

/// The environment variable that names this process's scenario.
pub const SCENARIO_VARIABLE: &str = "LATCHWORK_SCENARIO";

pub(crate) static SUITE: LazyLock<Suite> = LazyLock::new(latchwork_verify::suite);

static SCENARIO: LazyLock<&Scenario> = LazyLock::new(|| {
    let name = std::env::var(SCENARIO_VARIABLE).unwrap_or_default();
    scenarios().find(|scenario| scenario.name() == name).unwrap_or_else(|| {
        eprintln!("set {SCENARIO_VARIABLE} to one of these:");
        scenarios().for_each(|scenario| println!("{}", scenario.name()));
        std::process::exit(2)
    })
});

/// Those that are about schedules. The ones in `sync` test the checkers, and run no kernel code.
pub fn scenarios() -> impl Iterator<Item = &'static Scenario> {
    let checkers = [Checker::Dpor, Checker::Loom, Checker::ShuttleDfs, Checker::ShuttlePct];
    // The first run no kernel code, and the second have many programs where an input steers one.
    let is_left_out = |name: &str| name.starts_with("sync/") || name.starts_with("generated/");
    let all = SUITE.scenarios().iter().filter(move |scenario| !is_left_out(scenario.name()));
    all.filter(move |scenario| checkers.into_iter().any(|it| scenario.runs_under(it)))
}

/// Before libFuzzer starts, which would take an exit for a fault.
pub fn require_scenario() {
    LazyLock::force(&SCENARIO);
}

pub(crate) fn run(choices: &[u8], seen: &mut Seen) {
    let result = SCENARIO.run_schedule(choices);
    assert!(result.verdict.passes() && result.executions == 1, "{result:?}");
    seen.note(format_args!("ran {}", result.scenario));
    result.objects.iter().for_each(|object| seen.note(format_args!("scheduled {object}")));
}
