//! The facade's canaries under every checker: each passes, and each of its mistakes is caught.

#[path = "../../facade/tests/primitives/canaries/mod.rs"]
mod canaries;

use std::process::ExitCode;

use canaries::Mistake;
use latchwork_harness::{Bug, Checker, Scenario, Suite};

struct Canaries(Suite);

impl Canaries {
    #[track_caller]
    fn add(
        &mut self,
        name: &'static str,
        body: fn(),
        marks: &'static [&'static str],
        mistakes: &[Mistake],
    ) {
        self.0.scenario(Scenario::of(name, body).loom(2).dfs(2).marks(marks));
        // Apart, since a sample need not reach every mark.
        self.0.scenario(Scenario::of(format!("{name}-sampled").leak(), body).pct(100).threads(20));
        for &mistake in mistakes {
            let (bug, rule, checkers): (_, _, &[_]) = match mistake {
                Mistake::Breaks(bug, rule) => (bug, rule, &[Checker::Loom, Checker::ShuttleDfs]),
                Mistake::WeaklyBreaks(bug, rule) => (bug, rule, &[Checker::Loom]),
            };
            self.0.bug(Bug::new(bug, "").caught_by(name, rule).only_under(checkers));
        }
    }
}

fn main() -> ExitCode {
    let mut all = Canaries(latchwork_harness::suite!());
    canaries::add_all(&mut all);
    all.0.test_main()
}
