//! Scenarios for the validation that makes transactions serializable: a commit is refused if
//! another has changed what the transaction read. They test it against other commits, its own
//! limits on memory, maintenance and crashes.
//!
//! Most of them are write skew. Each of two transactions reads what the other writes, so if they
//! overlap, only one may commit.

use latchwork::{Connection, Durability, Index, Table, Type};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, Suite};
use latchwork_storage::config::Tuning;

use super::heap::index_keys;
use super::txn::race;
use crate::fixture::isolation::TableOp::{
    self, Delete, DeleteKey, Find, FirstFrom, Get, Increment, Insert, LastUpTo, Note, Scan, SetKey,
};
use crate::fixture::table::{self, BY_KEY, NOTES, TableLayout, TableWorld};

const SERIALIZABLE: &str = "serializable";
const FAILED: &str = "validation failed";

/// With [`RIGHT`], the simplest write skew: each reads the row that the other increments.
const LEFT: &[TableOp] = &[Get(2), Increment(1)];
const RIGHT: &[TableOp] = &[Get(1), Increment(2)];
const WITH_TREE: TableLayout =
    TableLayout { indexes: || vec![Index::btree(BY_KEY).on("key")], ..TableLayout::TWO_ROWS };

fn scenario(name: &'static str, about: &'static str, set_up: fn() -> Outcome<Cast>) -> Scenario {
    Scenario::new(name, about, set_up).dfs(2).focus(&["transactions", "visible commits"])
}

/// Each of two transactions looks for a key that is not there, and inserts the key that the other
/// looks for. If they overlap, only one may commit.
fn phantoms(indexes: fn() -> Vec<Index>) -> Outcome<Cast> {
    race(
        &TableLayout { indexes, ..TableLayout::TWO_ROWS },
        &[Find(5), Insert(6)],
        &[Find(6), Insert(5)],
    )
}

pub(super) fn add(suite: &mut Suite) {
    add_ways_of_reading(suite);
    add_order(suite);
    add_limits(suite);
    add_maintenance(suite);
    suite
        .bug(
            Bug::new("txn/reads-not-validated", "A commit does not look at what was read")
                .caught_by("txn/write-skew", SERIALIZABLE)
                .caught_by("txn/scans-and-filters", SERIALIZABLE)
                .caught_by("txn/serializable-vs-other-kinds", SERIALIZABLE)
                .caught_by("txn/validation-vs-vacuum", SERIALIZABLE)
                .caught_by("txn/validation-vs-index-build", SERIALIZABLE),
        )
        .bug(
            Bug::new(
                "txn/lock-dropped-after-validation",
                "Two commits can pass validation at once",
            )
            .caught_by("txn/write-skew", SERIALIZABLE),
        );
}

/// Adds a scenario for each way of reading that validation must take into account.
fn add_ways_of_reading(suite: &mut Suite) {
    suite
        .scenario(
            scenario("txn/write-skew", "Each of two reads the row that the other changes", || {
                race(&TableLayout::TWO_ROWS, LEFT, RIGHT)
            })
            .dpor_bounded(2)
            .threads(50)
            .marks(&[FAILED]),
        )
        .scenario(
            scenario("txn/phantom-in-tree", "Each inserts a key that the other has missed", || {
                phantoms(WITH_TREE.indexes)
            })
            .marks(&[FAILED]),
        )
        .scenario(
            scenario("txn/phantom-in-hash", "The same, in a partial hash index", || {
                phantoms(|| vec![Index::hash(BY_KEY).on("key").filter("value = 0")])
            })
            .marks(&[FAILED]),
        )
        .scenario(
            scenario("txn/phantom-in-inverted", "The same, in an inverted index", || {
                phantoms(|| vec![Index::inverted(BY_KEY).on("ARRAY[key]")])
            })
            .marks(&[FAILED]),
        )
        .bug(
            Bug::new(
                "txn/miss-not-a-read",
                "A lookup notes the rows that it finds, and not its key",
            )
            .caught_by("txn/phantom-in-hash", SERIALIZABLE)
            .caught_by("txn/phantom-in-inverted", SERIALIZABLE),
        )
        .scenario(
            scenario(
                "txn/dropped-iterators",
                "Each takes one row from an end of a range, and inserts at the other's end",
                || {
                    race(
                        &TableLayout::TWO_ROWS,
                        &[FirstFrom(0), Insert(3)],
                        &[LastUpTo(9), Insert(0)],
                    )
                },
            )
            .marks(&[FAILED]),
        )
        .bug(
            Bug::new("txn/dropped-iterator-not-a-read", "A range is noted only once it is used up")
                .caught_by("txn/dropped-iterators", SERIALIZABLE),
        )
        .scenario(scenario(
            "txn/disjoint-keys",
            "Two take rows from opposite ends of one leaf, and both commit",
            || race(&TableLayout::TWO_ROWS, &[FirstFrom(0), Insert(0)], &[LastUpTo(9), Insert(3)]),
        ))
        .bug(
            Bug::new("txn/unread-range-noted", "A range is noted whole, however little is taken")
                .caught_by("txn/disjoint-keys", "disjoint-keys-commit"),
        )
        .bug(
            Bug::new("txn/new-keys-not-noted", "A writer notes its rows, and not their new keys")
                .caught_by("txn/phantom-in-tree", SERIALIZABLE),
        )
        .scenario(
            scenario(
                "txn/scans-and-filters",
                "A scan meets an insert, and a filtered delete meets a row that comes to pass it",
                || race(&WITH_TREE, &[Scan, SetKey(1, Some(7))], &[DeleteKey(7), Insert(5)]),
            )
            .marks(&[FAILED]),
        )
        .scenario(
            scenario(
                "txn/refused-duplicates",
                "Each is refused a key, and deletes the row that refused the other",
                || race(&TableLayout::TWO_ROWS, &[Insert(2), Delete(1)], &[Insert(1), Delete(2)]),
            )
            .focus(&["root"])
            .marks(&[FAILED]),
        )
        .bug(
            Bug::new(
                "txn/duplicate-not-a-read",
                "Being refused a key does not count as reading it",
            )
            .caught_by("txn/refused-duplicates", SERIALIZABLE),
        );
}

/// Adds the scenarios about the order in which commits are validated, synced and made visible.
fn add_order(suite: &mut Suite) {
    let skew_with_faults = |faults| {
        let options = table::options(48);
        let world = TableWorld::open_with(&TableLayout::TWO_ROWS, options, Durability::Synced)?;
        Play::new(world.exploring(faults))
            .actor("left", |world| world.commit(LEFT))
            .actor("right", |world| world.commit(RIGHT))
            .check(TableWorld::check_recovery)
    };
    suite
        .scenario(
            Scenario::new(
                "txn/crash-in-validation",
                "A commit is validated against one that is syncing, and the disk fails or stops",
                move || skew_with_faults(&[Fault::Stop, Fault::ErrorOnce]),
            )
            .crash(2)
            .focus(&["log sync"])
            .marks(&["rival was still syncing", "halted"]),
        )
        .bug(
            Bug::new("txn/syncing-commits-not-validated", "Only visible commits are looked at")
                .caught_by("txn/crash-in-validation", SERIALIZABLE),
        )
        .scenario(
            scenario(
                "txn/read-only-anomaly",
                "One commit overwrites what an earlier one read, and a reader sees them in that order",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("earlier", |world| world.commit(LEFT))
                        .actor("later", |world| {
                            world.commit(&[Increment(2)]).and_then(|()| world.commit(&[Scan]))
                        })
                        .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .marks(&["earlier commit made visible"]),
        )
        .bug(
            Bug::new("txn/visible-out-of-order", "Each commit makes only itself visible")
                .caught_by("txn/read-only-anomaly", "snapshot-isolation"),
        )
        .scenario(
            scenario(
                "txn/serializable-vs-other-kinds",
                "What is read is changed by a snapshot transaction, or by an exclusive one",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("serializable", |world| world.commit(&[Get(2), Get(5), Increment(1)]))
                        .actor("others", |world| {
                            world.commit_snapshot(RIGHT)?;
                            world.commit_exclusive(&[Insert(5)])
                        })
                        .check(TableWorld::check)
                },
            )
            .marks(&[FAILED]),
        );
}

/// Runs a write skew after `limit` has cut the memory for validation. The right actor first commits
/// something else, so that there are earlier commits to look through.
fn skew_within(limit: fn(&mut Tuning)) -> Outcome<Cast> {
    let mut options = table::options(48);
    limit(&mut options.storage.tuning);
    Play::new(
        TableWorld::open_with(&TableLayout::TWO_ROWS, options, Durability::Buffered)?.coarse(),
    )
    .actor("left", |world| world.commit(&[Get(0), Get(5), Increment(1)]))
    .actor("right", |world| {
        world.commit(&[Insert(9)]).and_then(|()| world.commit(&[Get(1), Insert(5)]))
    })
    .check(TableWorld::check)
}

/// Adds the scenarios in which read sets or write sets outgrow their memory.
fn add_limits(suite: &mut Suite) {
    suite
        .scenario(
            scenario("txn/coarsened-key-sets", "Read sets and write sets have no room", || {
                skew_within(|tuning| tuning.key_set_bytes = 0)
            })
            .marks(&["key set coarsened", FAILED]),
        )
        .bug(
            Bug::new("txn/coarsening-loses-keys", "A coarsened set keeps only its first range")
                .caught_by("txn/coarsened-key-sets", SERIALIZABLE),
        )
        .scenario(
            scenario(
                "txn/sealed-history",
                "A commit arrives while older ones are looked through",
                || skew_within(|tuning| tuning.history_bytes = 1000),
            )
            .dpor_bounded(2)
            .marks(&["validated without the lock", FAILED]),
        )
        .bug(
            Bug::new("txn/commits-during-validation-missed", "Validation does not look again")
                .caught_by("txn/sealed-history", SERIALIZABLE),
        )
        .scenario(
            scenario("txn/summarised-history", "There is no room to keep any write set", || {
                skew_within(|tuning| tuning.history_bytes = 0)
            })
            .marks(&["write sets summarised", FAILED]),
        )
        .bug(
            Bug::new("txn/summary-loses-writes", "Write sets that do not fit are dropped")
                .caught_by("txn/summarised-history", SERIALIZABLE),
        );
}

/// A reader looks for a key and misses it, while `maintenance` runs and a third actor inserts that
/// key. If the insert commits between that miss and the reader's commit, the reader must be
/// refused.
///
/// The reader writes only to another table, so it does not keep changes of definition waiting.
fn miss_across(maintenance: table::Step) -> Outcome<Cast> {
    let notes =
        |it: &mut Connection| it.create_table(&Table::new(NOTES).column("n", Type::Integer));
    Play::new(TableWorld::open(&TableLayout { past: notes, ..WITH_TREE })?)
        .actor("reader", |world| world.commit(&[TableOp::Filter(5), Note]))
        .actor("maintainer", move |world| world.alter(maintenance))
        .actor("inserter", |world| world.commit(&[Insert(5)]))
        .check(TableWorld::check)
}

/// Adds the scenarios in which rows or indexes move between a read and its validation.
fn add_maintenance(suite: &mut Suite) {
    suite
        .scenario(
            scenario(
                "txn/validation-vs-vacuum",
                "A row that was read moves twice, and vacuum frees what it can, before the commit",
                || {
                    Play::new(TableWorld::open(&WITH_TREE)?)
                        .actor("reader", |world| world.commit(LEFT))
                        .actor("mover", |world| {
                            world.commit(&[SetKey(2, Some(7))])?;
                            world.vacuum()?;
                            world.commit(&[SetKey(2, Some(8))])
                        })
                        .check(TableWorld::check)
                },
            )
            .focus(&["root"])
            .marks(&[FAILED, "dead slot freed"]),
        )
        .scenario(
            scenario(
                "txn/validation-vs-index-build",
                "One reads from before an index was built, and the other through that index",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("older", |world| world.commit(&[DeleteKey(5), Insert(6)]))
                        .actor("builder", |world| {
                            world.alter(index_keys)?;
                            world.commit(&[Find(6), Insert(5)])
                        })
                        .check(TableWorld::check)
                },
            )
            .focus(&["latest catalog", "held snapshot"])
            .marks(&[FAILED, "definitions changed under a writer"]),
        )
        .scenario(
            scenario(
                "txn/validation-vs-dropped-index",
                "The index that a key was missed in is dropped, and then the key is inserted",
                || miss_across(|connection| connection.drop_index(BY_KEY)),
            )
            .focus(&["latest catalog"])
            .marks(&[FAILED]),
        )
        .scenario(
            scenario(
                "txn/validation-vs-compaction",
                "The table that a key was missed in is compacted, and then the key is inserted",
                || miss_across(Connection::compact),
            )
            .focus(&["latest catalog"])
            .marks(&[FAILED]),
        )
        .bug(
            Bug::new(
                "txn/dropped-index-keeps-its-readers",
                "Reads through a lost index stay valid",
            )
            .caught_by("txn/validation-vs-dropped-index", SERIALIZABLE)
            .caught_by("txn/validation-vs-compaction", SERIALIZABLE),
        );
}
