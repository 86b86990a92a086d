//! Lookups and writes on a hash index that race with a split, an unfinished split or a compaction.

use latchwork::Durability;
use latchwork_harness::{
    Bug, Cast, DATA_RACE, Fault, Outcome, Play, Scenario, SimDisk, Suite, Weakening,
};

use crate::fixture::hash::{HashWorld, Layout, key_of, open_index};
use crate::fixture::shorthand::open_database;
use crate::fixture::{BuiltOnce, small_options};
use crate::variants::{CLAIMING, COUNTING};

/// The next insert splits bucket 0, which moves entries 2 and 18 to the new bucket.
pub(super) const ABOUT_TO_SPLIT: Layout =
    Layout { ffactor: 2, extension: 1, inserted: &[0, 2, 18, 1], ..Layout::SPARSE };

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up)
            .dpor_bounded(2)
            .dfs(2)
            .pct(300)
            .covers(&[COUNTING, CLAIMING])
    };
    suite
        .scenario(
            scenario(
                "hash/lookup-vs-split",
                "A lookup and a delete follow their entries into the new bucket",
                lookup_vs_split,
            )
            .threads(100)
            .focus(&["bucket", "overflow page", "metapage"])
            .marks(&["split begun", "bucket had been split"]),
        )
        .bug(
            Bug::new(
                "hash/stale-metapage-trusted",
                "A connection does not notice that its bucket has split",
            )
            .caught_by("hash/lookup-vs-split", "linearizable"),
        )
        .scenario(
            scenario(
                "hash/unfinished-split",
                "Two writers finish an interrupted split while a reader looks",
                unfinished_split,
            )
            .threads(100)
            .focus(&["bucket"])
            .marks(&["unfinished split resumed", "lookup met an unfinished split"]),
        )
        .bug(
            Bug::new(
                "hash/lookup-skips-old-bucket",
                "A lookup in a half-filled bucket reads only that bucket",
            )
            .caught_by("generated/histories-of-a-hash-index", "linearizable")
            .caught_by("hash/unfinished-split", "linearizable"),
        )
        .scenario(
            scenario(
                "hash/lookup-vs-compaction",
                "A lookup walks a three-page chain while vacuum shortens it",
                lookup_vs_compaction,
            )
            .focus(&["bucket", "overflow page"])
            .marks(&["overflow page freed"]),
        )
        .bug(
            Bug::new(
                "hash/compaction-lets-scan-in",
                "Compaction does not keep lookups out of its chain",
            )
            .weakens(Weakening::ShareLock("bucket"))
            .caught_by("hash/lookup-vs-compaction", DATA_RACE),
        );
}

/// A split moves entries 2 and 18 while another actor looks up one and deletes the other. Both
/// calls must find their entry.
fn lookup_vs_split() -> Outcome<Cast> {
    Play::new(HashWorld::open(&ABOUT_TO_SPLIT)?)
        .actor("splitter", |world| world.insert(&[3]))
        .actor("follower", |world| {
            world.client().lookup(2)?;
            world.client().delete(18)
        })
        .check(HashWorld::check)
}

/// The disk filled up while bucket 1 was splitting into bucket 3, when entry 3 had moved and 19 had
/// not. A writer on each side meets the unfinished split, while a reader must find entry 3.
fn unfinished_split() -> Outcome<Cast> {
    static INTERRUPTED: BuiltOnce<SimDisk> = BuiltOnce::new();
    let interrupted = INTERRUPTED.get(|| {
        let layout = Layout { buckets: 3, inserted: &[3, 19, 1, 0, 16, 32], ..ABOUT_TO_SPLIT };
        let mut options = small_options(24).log_segment_bytes(64 << 10);
        // Make the log's room in advance, so that it is the index that finds the disk full.
        options.storage.tuning.log_growth_bytes = 64 << 10;
        let disk = layout.build(&options)?;
        let database = open_database(disk.clone(), &options)?;
        // The file may grow for the split to begin, but not for the overflow page that it needs.
        disk.inject(Fault::Full, 1);
        open_index(&database)?.connect().insert(&key_of(2), 2)?;
        disk.heal();
        database.close()?;
        Ok(disk)
    })?;
    let entries = vec![0, 1, 2, 3, 16, 19, 32];
    Play::new(HashWorld::on(interrupted.copy(), entries, small_options(24), Durability::Buffered)?)
        .actor("old-side", |world| world.client().delete(1))
        .actor("new-side", |world| world.client().delete(19))
        .actor("reader", |world| world.client().lookup(3))
        .check(HashWorld::check)
}

/// Vacuum moves entries along a three-page chain to close a gap, while a lookup walks it. The
/// lookup must find each entry once.
fn lookup_vs_compaction() -> Outcome<Cast> {
    let layout = Layout { inserted: &[0, 16, 32], deleted: &[0], ..Layout::SPARSE };
    Play::new(HashWorld::open(&layout)?)
        .actor("vacuum", |world| world.client().vacuum())
        .actor("reader", |world| world.client().lookup(0))
        .check(HashWorld::check)
}
