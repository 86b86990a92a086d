//! Looking for the oldest snapshot while transactions begin and end.

use std::sync::Mutex;

use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite, ensure, reached};

use crate::fixture::OrBroken;
use crate::fixture::table::{TableLayout, TableWorld};

pub(super) fn add(suite: &mut Suite) {
    let about = "Marking a snapshot as seen does not announce it again once it has ended";
    suite
        .scenario(
            Scenario::new("txn/watch-vs-snapshot", about, watch_vs_snapshot)
                .dfs(2)
                .marks(&["snapshot seen"]),
        )
        .bug(
            Bug::new("txn/watch-overwrites-slot", "A snapshot is marked with a load and a store")
                .caught_by("txn/watch-vs-snapshot", "connections-leave-nothing"),
        );
}

fn watch_vs_snapshot() -> Outcome<Cast> {
    let world = TableWorld::open(&TableLayout::TWO_ROWS)?;
    // It outlives its actor, since dropping it would remove its slot.
    let connection = Mutex::new(world.database.connect());
    Play::new((world, connection))
        .actor("reader", |(_, connection)| {
            connection.lock().expect("only this actor has it").begin().map(drop).or_broken()
        })
        .actor("watcher", |(world, _)| {
            world.database.oldest_snapshot().or_broken()?.inspect(|_| reached("snapshot seen"));
            Ok(())
        })
        .check(|(world, _connection)| {
            let held = world.database.oldest_snapshot().or_broken()?;
            ensure!(held.is_none(), "connections-leave-nothing", "{held:?} is still held");
            Ok(())
        })
}
