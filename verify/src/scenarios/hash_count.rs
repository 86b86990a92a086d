//! The hash index's deferred count of its entries, and the repair of that count after a crash.
//!
//! A connection need not update the count in the metapage at every change. What it has yet to add
//! is its *pending* count, whose size is its *lag*. A crash loses the pending counts, and vacuum
//! repairs the total.

use std::sync::{Arc, Mutex};

use latchwork::Durability;
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite, ensure};
use latchwork_lab::driver::{HashClient, PageClient};
use latchwork_storage::index::hash::CountTuning;

use crate::fixture::hash::{HashWorld, INDEX, Layout, key_of, open_index};
use crate::fixture::shorthand::open_database;
use crate::fixture::{BuiltOnce, no_damage, small_options};
use crate::variants::COUNTING;

const ROOMY: Layout = Layout { entries_per_page: 4, ..Layout::SPARSE };

pub(super) fn add(suite: &mut Suite) {
    let short = CountTuning { warm_up: 100, batch: 100, cap: 2, batching_cap: 100 };
    let batching = CountTuning { warm_up: 0, batch: 2, cap: 2, batching_cap: 4 };
    suite
        .scenario(
            Scenario::new(
                "hash/deferred-count",
                "Logged and pending counts add up, and the lag keeps its bound",
                move || count(short, &[&[0, 2], &[1, 3, 5, 7, 9]]),
            )
            .loom(3)
            .dpor_bounded(3)
            .dfs(3)
            .pct(200)
            .threads(100)
            .covers(&[COUNTING])
            .focus(&["metapage"])
            .marks(&["try-lock failed", "cap reached"]),
        )
        .scenario(
            Scenario::new(
                "hash/deferred-count-batching",
                "The same once a connection has begun to batch",
                move || count(batching, &[&[0, 2], &[1, 3, 5, 7, 9]]),
            )
            .loom(3)
            .dpor_bounded(3)
            .dfs(3)
            .covers(&[COUNTING])
            .focus(&["metapage"])
            .marks(&["try-lock failed", "count batched", "cap reached"]),
        );
    suite
        .scenario(
            Scenario::new(
                "hash/lone-connection",
                "A checkpoint never makes the only connection's count or split late",
                lone_connection,
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["metapage", "bucket", "frame content", "connection count"])
            .marks(&["waited as the only connection", "split begun"]),
        )
        .bug(
            Bug::new(
                "hash/lone-connection-defers",
                "The only connection gives way to a checkpoint's latch",
            )
            .caught_by("hash/lone-connection", "alone-is-exact"),
        );
    suite.bug(
        Bug::new("hash/pending-count-lost", "A connection closes without flushing its count")
            .caught_by("hash/deferred-count", "count-matches")
            .caught_by("hash/deferred-count-batching", "count-matches")
            .caught_by("hash/everything-at-once", "count-matches"),
    );
    for (name, about, rule) in [
        (
            "hash/count-delta-not-logged",
            "The record counts one entry, whatever was added",
            "redo-matches-primary",
        ),
        ("hash/count-cap-ignored", "A connection never waits for the metapage", "lag-is-bounded"),
    ] {
        suite.bug(Bug::new(name, about).caught_by("hash/deferred-count", rule));
    }
    suite
        .scenario(
            Scenario::new(
                "hash/recount-vs-writers",
                "Vacuum repairs a crash's loss while counts are pending and a bucket splits",
                || recount(|world| world.insert(&[1, 6])),
            )
            .dpor_bounded(2)
            .dfs(2)
            .pct(200)
            .threads(100)
            .covers(&[COUNTING])
            .focus(&["bucket", "metapage", "recount position", "recount sum"])
            .marks(&["count repaired", "try-lock failed", "split begun"]),
        )
        .scenario(
            Scenario::new(
                "hash/two-recounts",
                "One vacuum counts the bucket that a split has added, and another logs the sum",
                || recount(|world| world.insert(&[1, 6]).and_then(|()| world.client().vacuum())),
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["metapage", "recount position", "recount sum"])
            .marks(&["count repaired", "split begun"]),
        )
        .bug(
            Bug::new(
                "hash/recount-counts-twice",
                "Vacuum's recount includes inserts that their connections also count",
            )
            .caught_by("hash/recount-vs-writers", "count-matches")
            .caught_by("hash/two-recounts", "count-matches"),
        );
}

/// Two actors each insert into a bucket of their own, so that they meet only at the metapage. The
/// lag must keep its bound after every insert. The connections stay open for the final check, in
/// which the logged and pending counts must add up to the entries.
fn count(tuning: CountTuning, scripts: &'static [&'static [u32]]) -> Outcome<Cast> {
    let mut options = small_options(8);
    options.storage.tuning.count = tuning;
    let still_open = Arc::new(Mutex::new(Vec::new()));
    let mut play = Play::new(HashWorld::open_with(&ROOMY, options, Durability::Buffered)?);
    for (script, name) in scripts.iter().zip(["left", "right"]) {
        let still_open = Arc::clone(&still_open);
        play = play.actor(name, move |world| {
            let mut client = world.client();
            for &entry in *script {
                client.insert(entry)?;
                let lag = client.connection.pending_count();
                let bound = client.connection.lag_bound();
                ensure!(
                    lag <= bound,
                    "lag-is-bounded",
                    "{lag} are pending, and the bound is {bound}"
                );
            }
            let _: () = still_open.lock().expect("a panic ends the job").push(client.connection);
            Ok(())
        });
    }
    play.check(move |world| {
        let connections = std::mem::take(&mut *still_open.lock().expect("a panic ends the job"));
        let pending = connections.iter().map(HashClient::pending_count).sum();
        no_damage(&world.index.check_with_pending(Some(pending))?)?;
        connections.into_iter().try_for_each(|connection| connection.close())?;
        world.check()
    })
}

/// A crash has lost the pending count of entries 2 and 3. Vacuum repairs the count while `inserter`
/// adds two entries, the second of which splits bucket 0. The count must end at exactly five.
fn recount(inserter: fn(&HashWorld) -> Outcome) -> Outcome<Cast> {
    static CRASHED: BuiltOnce<latchwork_harness::SimDisk> = BuiltOnce::new();
    let crashed = CRASHED.get(|| {
        let disk = Layout { ffactor: 1, inserted: &[0], ..ROOMY }.build(&small_options(8))?;
        let database = open_database(disk.clone(), &small_options(8))?;
        let index = open_index(&database)?;
        let mut connection = index.connect();
        let _not_alone = index.connect();
        let insert = || {
            [2, 3].into_iter().try_for_each(|entry| connection.insert(&key_of(entry), entry.into()))
        };
        PageClient::new(database.engine()).holding_metapage(INDEX, insert)??;
        database.sync()?;
        let disk = disk.after_restart();
        open_database(disk.clone(), &small_options(8))?.close()?;
        Ok(disk)
    })?;
    let world =
        HashWorld::on(crashed.copy(), vec![0, 2, 3], small_options(16), Durability::Buffered)?;
    ensure!(
        world.index.stats()?.ntuples == 1,
        "fixture-is-as-described",
        "the crash lost no count"
    );
    Play::new(world)
        .actor("vacuum", |world| world.client().vacuum())
        .actor("inserter", inserter)
        .check(|world| {
            let counted = world.index.stats()?.ntuples;
            ensure!(
                counted == 5,
                "count-matches",
                "the count is {counted}, and there are 5 entries"
            );
            world.check()
        })
}

/// The index's only connection inserts while a checkpoint latches its pages. It must wait for them
/// rather than put anything off, so the count and the split are done when the insert returns.
fn lone_connection() -> Outcome<Cast> {
    let world = HashWorld::open(&Layout { ffactor: 1, inserted: &[0], ..ROOMY })?;
    world.insert(&[2])?;
    Play::new(world)
        .actor("inserter", |world| {
            let mut client = world.client();
            client.insert(1)?;
            let latchwork::HashStats { ntuples, buckets, .. } = world.index.stats()?;
            ensure!(
                (ntuples, buckets) == (3, 3),
                "alone-is-exact",
                "the metapage has {ntuples} entries in {buckets} buckets, not 3 in 3"
            );
            Ok(())
        })
        .actor("checkpointer", HashWorld::checkpoint)
        .check(HashWorld::check)
}
