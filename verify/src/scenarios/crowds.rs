//! Scenarios for `--deep`. Each runs a protocol with one more actor than the ordinary run can
//! afford.

use latchwork::IndexKind;
use latchwork_harness::{Cast, Outcome, Play, Scenario, Suite};
use latchwork_storage::index::btree::Direction::Backward;

use super::btree::{FULL, HOLLOW};
use super::heap::WITH_CHAIN;
use crate::fixture::hash::{self, HashWorld};
use crate::fixture::isolation::TableOp::{self, Delete, Get, Increment, Insert};
use crate::fixture::pages::{PageWorld, WRITABLE};
use crate::fixture::table::{self, TableWorld};
use crate::fixture::tree::TreeWorld;

pub(super) fn add(suite: &mut Suite) {
    let mut add = |name, about, focus, marks, set_up: fn() -> Outcome<Cast>| {
        let scenario = Scenario::new(name, about, set_up).dfs(2).pct(2000);
        suite.scenario(scenario.focus(focus).marks(marks).deep_only());
    };
    add(
        "buffer/three-readers-miss",
        "Three readers miss on one page",
        &["partition", "frame state"],
        &["another reader mapped the page first"],
        || {
            let read = |world: &PageWorld| world.read((2, 0));
            let play = Play::new(PageWorld::caching(&WRITABLE)?);
            let play = play.actor("first", read).actor("second", read).actor("third", read);
            play.check(|world| world.check_reading(&[(2, 0)]))
        },
    );
    add(
        "wal/group-commit-of-four",
        "Three commits and a checkpoint share syncs",
        &["log sync"],
        &["another's sync covered this commit"],
        || {
            let commit =
                |n: u32| move |it: &PageWorld| it.commit(&it.pages(), WRITABLE[n as usize], n);
            let play = Play::new(PageWorld::caching(&WRITABLE)?);
            let play = play.actor("first", commit(0)).actor("second", commit(1));
            let play = play.actor("third", commit(2)).actor("checkpointer", PageWorld::checkpoint);
            play.check(PageWorld::check_recovery)
        },
    );
    add(
        "hash/three-free-bit-claims",
        "Three buckets want the one free page",
        &["metapage", "bitmap page"],
        &["free bit taken by another", "file extended"],
        || {
            let inserted = &[0, 1, 2, 16][..];
            let slots_per_bitmap = 3;
            let layout =
                hash::Layout { buckets: 3, slots_per_bitmap, inserted, ..hash::Layout::SPARSE };
            let insert = |entry| move |world: &HashWorld| world.insert(&[entry]);
            let play = Play::new(HashWorld::open(&layout)?).actor("first", insert(32));
            play.actor("second", insert(17)).actor("third", insert(18)).check(HashWorld::check)
        },
    );
    add(
        "btree/three-splits",
        "Three leaves split at once, and the root under them",
        &["node", "root"],
        &["root split"],
        || {
            let insert = |entry| move |world: &TreeWorld| world.insert(&[entry]);
            let play = Play::new(TreeWorld::open(&FULL)?).actor("first", insert(14));
            play.actor("second", insert(44)).actor("third", insert(74)).check(TreeWorld::check)
        },
    );
    add(
        "btree/deletion-vs-split-vs-scan",
        "One leaf is deleted and another splits, under a backward scan",
        &["node"],
        &["deleted page reused", "moved right past a split"],
        || {
            Play::new(TreeWorld::open(&HOLLOW)?)
                .actor("vacuum", TreeWorld::vacuum)
                .actor("splitter", |world| world.insert(&[84]))
                .actor("scan", |world| world.scan(Backward))
                .check(TreeWorld::check)
        },
    );
    add(
        "txn/deadlock-of-three",
        "Three transactions each want the next one's row",
        &["heap page"],
        &["deadlock detected"],
        || {
            let parts: [&[TableOp]; 3] =
                [&[Delete(1), Delete(2)], &[Delete(2), Delete(3)], &[Delete(3), Delete(1)]];
            three(&table::TableLayout { rows: 3, ..table::TableLayout::TWO_ROWS }, parts)
        },
    );
    add(
        "txn/three-unique-inserts",
        "Three transactions insert one key of a unique hash index",
        &["unique key", "bucket", "transactions", "visible commits"],
        &["unique key is undecided"],
        || {
            let layout =
                table::TableLayout { by_id: IndexKind::Hash, ..table::TableLayout::TWO_ROWS };
            three(&layout, [&[Insert(5)]; 3])
        },
    );
    add(
        "heap/update-vs-vacuum-vs-reader",
        "A chain grows and is pruned by different hands, under a reader",
        &["heap page"],
        &["version pruned"],
        || {
            Play::new(TableWorld::open(&WITH_CHAIN)?)
                .actor("reader", |world| world.commit(&[Get(1), Get(1)]))
                .actor("writer", |world| world.commit(&[Increment(1)]))
                .actor("vacuum", TableWorld::vacuum)
                .check(TableWorld::check)
        },
    );
}

/// Three transactions each run their operations and try to commit.
fn three(
    layout: &table::TableLayout,
    [first, second, third]: [&'static [TableOp]; 3],
) -> Outcome<Cast> {
    Play::new(TableWorld::open(layout)?)
        .actor("first", move |world| world.commit(first))
        .actor("second", move |world| world.commit(second))
        .actor("third", move |world| world.commit(third))
        .check(TableWorld::check)
}
