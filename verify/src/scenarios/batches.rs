//! Statements that insert many rows, racing with each other and meeting disk faults.

use latchwork::{Durability, Index};
use latchwork_harness::{Cast, Fault, Outcome, Play, Scenario, Suite};

use crate::fixture::isolation::TableOp::InsertAll;
use crate::fixture::table::{BY_KEY, TableLayout, TableWorld, options};

const WITH_HASH: TableLayout =
    TableLayout { indexes: || vec![Index::hash(BY_KEY).on("key")], ..TableLayout::TWO_ROWS };
/// The size of the smallest pool whose pages the kernel prefetches.
const PREFETCHED_FRAMES: usize = 256;

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "txn/overlapping-batches",
                "Two statements insert several rows each, and share one unique key",
                overlapping,
            )
            .dfs(2)
            .pct(100)
            .focus(&["heap page", "root"])
            .marks(&["batch stored", "unique key is undecided"]),
        )
        .scenario(
            Scenario::new(
                "txn/crash-in-batch",
                "A statement's rows are all there or all gone, whichever fault it meets",
                || {
                    let faults = &[Fault::Stop, Fault::ErrorOnce, Fault::Full];
                    Play::new(TableWorld::cramped(&WITH_HASH, faults)?)
                        .actor("worker", |world| world.commit(&[InsertAll(3, 6)]))
                        .check(TableWorld::check_recovery)
                },
            )
            .crash(2)
            .marks(&["batch stored", "carried on after an error"]),
        );
}

/// Two statements insert two rows each, and both include row 4. At most one of them may commit.
fn overlapping() -> Outcome<Cast> {
    Play::new(TableWorld::open_with(&WITH_HASH, options(PREFETCHED_FRAMES), Durability::Buffered)?)
        .actor("left", |world| world.commit(&[InsertAll(3, 4)]))
        .actor("right", |world| world.commit(&[InsertAll(4, 5)]))
        .check(TableWorld::check)
}
