//! Runs the database's structure check while others change the database. The database is sound
//! throughout, so the check must never report damage.

use latchwork::{Durability, IndexKind, Options};
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening};
use latchwork_storage::index::hash::HashShape;

use super::maintenance::DEAD_ROW;
use crate::fixture::isolation::TableOp::{Delete, Get, Insert, InsertAll};
use crate::fixture::table::{self, HASH_SEED, Step, TableLayout, TableWorld, commit};
use crate::fixture::{OrBroken, no_damage};

const AGREEMENT: &str = "index-matches-table";

/// One actor checks the database while another runs `other`.
fn check_beside(
    layout: &TableLayout,
    options: Options,
    other: fn(&TableWorld) -> Outcome,
) -> Outcome<Cast> {
    Play::new(TableWorld::open_with(layout, options, Durability::Buffered)?)
        .actor("checker", |world| no_damage(&world.database.connect().check().or_broken()?))
        .actor("other", other)
        .check(TableWorld::check)
}

/// Returns a layout and options for a table whose `id` has a tiny hash index. A page holds two
/// entries, and the index splits when it has more than three for each bucket.
fn small_buckets(rows: i64) -> (TableLayout, Options) {
    let layout = TableLayout { rows, by_id: IndexKind::Hash, ..TableLayout::TWO_ROWS };
    let mut options = table::options(48);
    options.tables.hash_shape =
        Some(HashShape { entries_per_page: 2, ffactor: Some(3), ..HashShape::new(75, HASH_SEED) });
    (layout, options)
}

/// During a check, one writer's split frees an overflow page, and another's inserts take it again.
fn overflow_page_reused() -> Outcome<Cast> {
    let (layout, options) = small_buckets(3);
    Play::new(TableWorld::open_with(&layout, options, Durability::Buffered)?)
        .actor("checker", |world| no_damage(&world.database.connect().check().or_broken()?))
        .actor("splitter", |world| world.commit(&[Insert(4)]))
        .actor("inserter", |world| world.commit(&[InsertAll(5, 6)]))
        .check(TableWorld::check)
}

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, focus, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dfs(2).focus(focus)
    };
    suite
        .scenario(
            scenario(
                "heap/check-vs-vacuum",
                "A check finds nothing wrong with a tree that vacuum is about to take a leaf from",
                &[],
                || {
                    let past: Step = |it| commit(it, &[Delete(1), Delete(2), Delete(3)]);
                    let layout = TableLayout { rows: 4, past, ..TableLayout::TWO_ROWS };
                    check_beside(&layout, table::options(48), TableWorld::vacuum)
                },
            )
            .marks(&["dead slot freed"]),
        )
        .scenario(
            scenario(
                "heap/check-vs-lookup-cleanup",
                "A check finds nothing wrong while a lookup removes a dead entry",
                &["bucket", "metapage"],
                || {
                    let mut options = table::options(48);
                    options.tables.dead_run = 1;
                    check_beside(&DEAD_ROW, options, |world| world.commit(&[Get(1)]))
                },
            )
            .marks(&["dead entries removed by a lookup"]),
        )
        .scenario(
            scenario(
                "btree/check-vs-splits",
                "A check reads a tree whose nodes are being split",
                &["node"],
                || {
                    let layout = TableLayout { rows: 4, ..TableLayout::TWO_ROWS };
                    check_beside(&layout, table::options(48), |it| it.commit(&[InsertAll(5, 7)]))
                },
            )
            .pct(100)
            .marks(&["check met a newer node", "check met a newer row"]),
        )
        .scenario(
            scenario(
                "hash/check-vs-splits",
                "A check reads a hash index whose buckets are being split",
                &["bucket"],
                || {
                    let (layout, options) = small_buckets(6);
                    check_beside(&layout, options, |world| world.commit(&[InsertAll(7, 10)]))
                },
            )
            .pct(100)
            .marks(&["check passed over a newer bucket", "overflow page freed"]),
        )
        .scenario(
            scenario(
                "heap/check-vs-new-rows",
                "A check looks up a new row's slot, on a page that its writer is still changing",
                &["root", "heap page"],
                || {
                    let write = |world: &TableWorld| world.commit(&[Insert(5), Insert(6)]);
                    check_beside(&TableLayout::TWO_ROWS, table::options(48), write)
                },
            )
            .marks(&["check met a newer row"]),
        )
        .scenario(
            scenario(
                "hash/check-vs-overflow-reuse",
                "An overflow page that a check has seen is freed, and taken again",
                &["bitmap page"],
                overflow_page_reused,
            )
            .marks(&["overflow page freed"]),
        )
        .bug(
            Bug::new(
                "hash/check-reads-changing-bitmap",
                "Nothing keeps a check from a bitmap that is changing",
            )
            .weakens(Weakening::SkipLock("bitmap page"))
            .caught_by("hash/check-vs-overflow-reuse", DATA_RACE),
        )
        .bug(
            Bug::new("heap/check-during-vacuum", "A check does not keep vacuum out")
                .weakens(Weakening::SkipLock("maintenance"))
                .caught_by("heap/check-vs-vacuum", "one-owner"),
        )
        .bug(
            Bug::new("hash/check-compares-a-moving-count", "A check takes the index to be at rest")
                .caught_by("heap/check-vs-lookup-cleanup", "count-matches"),
        )
        .bug(
            Bug::new("heap/check-trusts-its-census", "A check takes a new row's entry for a stray")
                .caught_by("heap/check-vs-new-rows", AGREEMENT)
                .caught_by("btree/check-vs-splits", AGREEMENT),
        )
        .bug(
            Bug::new("btree/check-overlooks-splits", "A check expects the downlinks that it read")
                .caught_by("btree/check-vs-splits", "downlinks-match"),
        )
        .bug(
            Bug::new("hash/check-counts-moved-entries", "A check counts a split's entries twice")
                .caught_by("hash/check-vs-splits", AGREEMENT),
        );
}
