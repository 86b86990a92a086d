//! Races between transactions: snapshots, the rule that a row's first writer wins, unique keys, and
//! waiting for one another.

use latchwork::IndexKind;
use latchwork_harness::{Bug, Cast, DEADLOCK, Outcome, Play, Scenario, Suite, Weakening};

use crate::fixture::isolation::TableOp::{self, Delete, Get, Increment, Insert, Scan};
use crate::fixture::table::{self, TableLayout, TableWorld};

const ROWS: &[&str] = &["transactions", "visible commits", "heap page"];
const ISOLATION: &str = "snapshot-isolation";

/// Two serializable transactions each run their operations and try to commit. The model must
/// explain every answer, commit and conflict.
pub(super) fn race(
    layout: &TableLayout,
    left: &'static [TableOp],
    right: &'static [TableOp],
) -> Outcome<Cast> {
    Play::new(TableWorld::open(layout)?)
        .actor("left", move |world| world.commit(left))
        .actor("right", move |world| world.commit(right))
        .check(TableWorld::check)
}

pub(super) fn add(suite: &mut Suite) {
    add_rows(suite);
    add_unique_keys(suite);
    suite
        .scenario(
            Scenario::new(
                "txn/exclusive-vs-writers",
                "Two exclusive transactions read what the other writes, beside an ordinary one",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("left", |world| world.commit_exclusive(&[Get(2), Increment(1)]))
                        .actor("right", |world| world.commit_exclusive(&[Get(1), Increment(2)]))
                        .actor("ordinary", |world| world.commit(&[Delete(1)]))
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .pct(100)
            .focus(&["heap page"])
            .marks(&["waited for a transaction"]),
        )
        .bug(
            Bug::new(
                "txn/exclusive-does-not-wait",
                "An exclusive transaction keeps out only later writers",
            )
            .caught_by("txn/exclusive-vs-writers", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "txn/freeze-vs-reader",
                "Vacuum freezes rows and drops their status while they are read",
                || {
                    let layout = TableLayout {
                        past: |it| table::perform(&mut it.begin()?, Delete(1)).map(drop),
                        ..TableLayout::TWO_FULL_PAGES
                    };
                    Play::new(TableWorld::open(&layout)?)
                        .actor("vacuum", TableWorld::vacuum)
                        .actor("reader", |world| world.commit(&[Get(1)]))
                        .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["status", "heap page"])
            .marks(&["version frozen"]),
        )
        .bug(
            Bug::new(
                "txn/status-dropped-before-freezing",
                "Status is dropped though pages that needed no pruning still mention it",
            )
            .caught_by("generated/maintenance", "status-known")
            .caught_by("generated/maintenance-vs-writes", "status-known")
            .caught_by("generated/maintenance-vs-transactions", "status-known")
            .caught_by("txn/freeze-vs-reader", "status-known")
            .caught_by("heap/crash-in-vacuum", "status-known"),
        );
}

/// Adds the scenarios in which two transactions use the same rows.
fn add_rows(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new("txn/update-vs-update", "Two transactions increment one row", || {
                race(&TableLayout::TWO_ROWS, &[Increment(1)], &[Increment(1)])
            })
            .dpor_bounded(2)
            .dfs(2)
            .threads(50)
            .focus(ROWS)
            .marks(&["heap-only update"]),
        )
        .bug(
            Bug::new(
                "heap/second-writer-wins",
                "A writer goes on after the one it waited for has committed",
            )
            .caught_by("generated/transactions-vs-writes", "matches-the-model")
            .caught_by("txn/update-vs-update", "chain-intact")
            .caught_by("txn/crash-in-conflict", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "txn/update-vs-rollback",
                "A writer waits for one that rolls back, and takes its place in the chain",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("quitter", |world| world.roll_back(&[Increment(1), Increment(1)]))
                        .actor("writer", |world| world.commit(&[Increment(1)]))
                        .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["transactions", "visible commits", "heap page", "status"])
            .marks(&["rival aborted", "own version overwritten"]),
        )
        .bug(
            Bug::new("txn/abort-taken-as-commit", "A transaction ends without its aborted bit")
                .caught_by("generated/transactions", "matches-the-model")
                .caught_by("txn/update-vs-rollback", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "txn/commit-vs-snapshot",
                "A reader sees both of a transaction's rows change, or neither",
                || {
                    race(
                        &TableLayout::TWO_ROWS,
                        &[Increment(1), Delete(2)],
                        &[Get(1), Get(2), Scan],
                    )
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(ROWS)
            .marks(&["heap-only version read"]),
        )
        .bug(
            Bug::new(
                "txn/snapshot-forgets-running",
                "A snapshot sees every transaction that had begun",
            )
            .caught_by("generated/writes-vs-reads", "matches-the-model")
            .caught_by("txn/commit-vs-snapshot", ISOLATION)
            .caught_by("txn/everything-at-once", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "txn/deadlock",
                "Two transactions change two rows in opposite orders",
                || race(&TableLayout::TWO_ROWS, &[Delete(1), Delete(2)], &[Delete(2), Delete(1)]),
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(ROWS)
            .marks(&["deadlock detected", "first writer won", "rival aborted"]),
        )
        .bug(
            Bug::new("txn/deadlock-undetected", "A transaction waits without looking for a cycle")
                .caught_by("txn/deadlock", DEADLOCK)
                .caught_by("txn/deadlock-of-three", DEADLOCK),
        );
}

/// Adds the scenarios in which two transactions want the same unique key.
fn add_unique_keys(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "txn/unique-inserts",
                "Two transactions insert one key of a unique B-tree",
                || race(&TableLayout::TWO_ROWS, &[Insert(5)], &[Insert(5)]),
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["transactions", "visible commits", "heap page", "root"])
            .marks(&["unique key is undecided"]),
        )
        .bug(
            Bug::new(
                "txn/unique-ignores-running",
                "The unique check passes over a row that is not committed yet",
            )
            .caught_by("generated/writes", "matches-the-model")
            .caught_by("txn/unique-inserts", "keys-unique")
            .caught_by("txn/overlapping-batches", "keys-unique")
            .caught_by("txn/crash-in-unique-inserts", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "txn/unique-hash-inserts",
                "Two transactions insert one key of a unique hash index",
                || {
                    race(
                        &TableLayout { by_id: IndexKind::Hash, ..TableLayout::TWO_ROWS },
                        &[Insert(5)],
                        &[Insert(5)],
                    )
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["transactions", "visible commits", "unique key", "bucket"])
            .marks(&["unique key is undecided"]),
        )
        .bug(
            Bug::new(
                "txn/unique-hash-unlocked",
                "Nothing is held from a hash key's check until its insert",
            )
            .weakens(Weakening::ShareLock("unique key"))
            .caught_by("txn/unique-hash-inserts", "keys-unique")
            .caught_by("txn/three-unique-inserts", "keys-unique"),
        )
        .scenario(
            Scenario::new(
                "txn/delete-vs-unique-insert",
                "A key is inserted again while its deletion is committing",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("inserter", |world| {
                            world.commit(&[Insert(5)]).and_then(|()| world.commit(&[Scan]))
                        })
                        .actor("deleter", |world| {
                            world.commit(&[Insert(5)]).and_then(|()| world.commit(&[Delete(5)]))
                        })
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .focus(&["transactions", "visible commits"])
            .marks(&["unique key is undecided"]),
        )
        .bug(
            Bug::new(
                "txn/logged-taken-as-ended",
                "A transaction whose commit is logged is taken to be no longer running",
            )
            .caught_by("txn/delete-vs-unique-insert", ISOLATION),
        );
}
