//! Scenarios written as plays: a set-up, named actors, and a final check with named rules.

use latchwork_facade::sync::atomic::{AtomicU8, Ordering::Relaxed};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors};
use latchwork_harness::{Weakening, ensure, note};
use latchwork_tutorial::checkpointer::Store;

const WRITES_SURVIVE: &str = "writes-survive";

pub fn add(suite: &mut Suite) {
    let race = "checkpointer/restart-vs-checkpoint";
    let crash = "checkpointer/power-loss";
    suite
        .rule(WRITES_SURVIVE, "A page holds the last value that was written and acknowledged.")
        .scenario(
            Scenario::new(
                race,
                "A writer restarts the log during a checkpoint",
                restart_vs_checkpoint,
            )
            .dpor_bounded(2)
            .dfs(2)
            .marks(&["log restarted", "checkpoint gave up"]),
        )
        .bug(
            Bug::new("checkpointer/late-progress", "A checkpoint does not notice the restart")
                .caught_by(race, WRITES_SURVIVE),
        )
        .scenario(
            Scenario::new("checkpointer/reader", "A read meets a restart", reader).every_checker(),
        )
        .scenario(Scenario::new(crash, "The power fails at each operation", power_loss).crash(2))
        .bug(
            Bug::new("checkpointer/data-not-synced", "The disk ignores syncs of the data file")
                .weakens(Weakening::IgnoreSync("data"))
                .caught_by(crash, WRITES_SURVIVE),
        );
}

/// Page `n` is only ever given the value `n + 10`.
fn write(store: &Store, page: u8) -> std::io::Result<()> {
    store.write(page, page + 10)
}

fn require_pages(store: &Store, count: u8) -> Outcome {
    for page in 0..count {
        let value = store.read(page)?;
        ensure!(value == page + 10, WRITES_SURVIVE, "page {page} holds {value}, not {}", page + 10);
    }
    Ok(())
}

/// Two frames, both copied, so that the next write restarts the log.
fn checkpointed() -> Outcome<Store> {
    let store = Store::open(&SimDisk::default())?;
    (0..2).try_for_each(|page| write(&store, page))?;
    store.checkpoint()?;
    Ok(store)
}

fn restart_vs_checkpoint() -> Outcome<Cast> {
    Play::new(checkpointed()?)
        .actor("checkpointer", |store| Ok(store.checkpoint()?))
        .actor("writer", |store| Ok(write(store, 2)?))
        .check(|store| {
            note(|| "writes page 3, checkpoints, and writes page 4".into());
            write(&store, 3)?;
            store.checkpoint()?;
            write(&store, 4)?;
            require_pages(&store, 5)
        })
}

fn reader() -> Outcome<Cast> {
    Play::new(checkpointed()?)
        .actor("writer", |store| Ok(write(store, 2).and_then(|()| store.checkpoint())?))
        .actor("reader", |store| require_pages(store, 1))
        .check(|store| require_pages(&store, 3))
}

fn power_loss() -> Outcome<Cast> {
    let disk = SimDisk::default();
    disk.explore_faults(&[Fault::Stop]);
    Play::new((disk, AtomicU8::new(0)))
        .actor("writer", |(disk, acknowledged)| {
            let work = || {
                let store = Store::open(disk)?;
                (0..3).try_for_each(|page| {
                    write(&store, page)?;
                    acknowledged.store(page + 1, Relaxed);
                    store.checkpoint()
                })
            };
            // An error is expected only from a disk that has stopped.
            Ok(work().or_else(|error| disk.struck().map(drop).ok_or(error))?)
        })
        .check(|(disk, acknowledged)| {
            let store = Store::open(&disk.after_power_loss(Survivors::Explored))?;
            require_pages(&store, acknowledged.into_inner())
        })
}
