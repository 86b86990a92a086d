//! The facade's canaries under every checker: each passes, and each of its mistakes is caught.

#[path = "../../../facade/tests/primitives/canaries/mod.rs"]
mod canaries;
mod parking_lot_only;
mod virtual_time;

use std::process::ExitCode;

use canaries::Mistake;
use latchwork_harness::{Bug, Checker, Limit, Scenario, Suite};

/// Another package of the workspace may have turned the harness's own allocator off.
#[cfg(feature = "custom-allocator")]
#[global_allocator]
static ALLOCATOR: latchwork_harness::Allocator<std::alloc::System> =
    latchwork_harness::Allocator(std::alloc::System);

/// These poll, so no search of them could end otherwise.
const ACCEPTED: [(&str, Limit); 2] =
    [("sync/poll-under-lock", Limit::LongLoop), ("sync/condvar-polls", Limit::ManyTimeouts)];

/// These are correct in C++20, and not in RC11. `dpor` fails them, with a warning that `verdicts.rs` tests.
const NEED_CPP20: [&str; 2] = ["sync/seq-cst-readers-of-releases", "sync/seq-cst-fence-after-read"];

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
        if NEED_CPP20.contains(&name) {
            self.0.scenario(Scenario::of(name, body).loom(2).dfs(2).pct(100).threads(20));
            return;
        }
        let limits = ACCEPTED.iter().filter(|it| it.0 == name).map(|it| it.1);
        let whole = Scenario::of(name, body);
        let sampled = Scenario::of(format!("{name}-sampled").leak(), body);
        let [whole, sampled] =
            [whole, sampled].map(|it| limits.clone().fold(it, Scenario::accepts));
        self.0.scenario(whole.dpor_bounded(2).loom(2).dfs(2).marks(marks));
        let unbounded = Scenario::of(format!("{name}-unbounded").leak(), body);
        let unbounded = limits.fold(unbounded, Scenario::accepts).dpor().marks(marks);
        let unbounded_name = unbounded.name();
        self.0.scenario(unbounded);
        // Apart, since a sample need not reach every mark.
        self.0.scenario(sampled.pct(100).dpor_random(100).threads(20));
        for &mistake in mistakes {
            let (bug, rule, checkers): (_, _, &[_]) = match mistake {
                Mistake::Breaks(bug, rule) => {
                    (bug, rule, &[Checker::Dpor, Checker::Loom, Checker::ShuttleDfs])
                }
                Mistake::WeaklyBreaks(bug, rule) => (bug, rule, &[Checker::Dpor, Checker::Loom]),
                Mistake::RacesWithAtomic(bug) => {
                    (bug, "data-race", &[Checker::Dpor, Checker::ShuttleDfs])
                }
                Mistake::RacesWithCreation(bug) => (bug, "data-race", &[Checker::Dpor]),
            };
            self.0.bug(
                Bug::new(bug, "")
                    .caught_by(name, rule)
                    .caught_by(unbounded_name, rule)
                    .only_under(checkers),
            );
        }
    }
}

fn main() -> ExitCode {
    let mut all = Canaries(latchwork_harness::suite!());
    canaries::add_all(&mut all);
    parking_lot_only::add(&mut all);
    virtual_time::add(&mut all.0);
    all.0.test_main()
}
