//! Heap-only updates, pruning, vacuum and index builds, racing with readers and writers.
//!
//! A *heap-only* update adds a row version on the same page, and no index entry. A row's versions
//! on one page form a *chain*, and the indexes point at its first slot, the *root*. (In a focus,
//! "root" is the latch of a B-tree's root.) *Pruning* removes the versions that no snapshot can
//! see.

use std::collections::BTreeMap;

use latchwork::{Connection, Durability, Index, IndexKind, Query, Value};
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite};
use latchwork_storage::index::hash::HashCode;

use crate::fixture::BuiltOnce;
use crate::fixture::isolation::TableOp::{
    Delete, Find, Get, Increment, Insert, Scan, SetId, SetKey,
};
use crate::fixture::table::{self, BY_KEY, HASH_SEED, TABLE, TableLayout, TableWorld, commit};

const ISOLATION: &str = "snapshot-isolation";
const AGREEMENT: &str = "index-matches-table";

/// Row 1 has had a heap-only update, which changed its key while that had no index.
pub(super) const WITH_CHAIN: TableLayout =
    TableLayout { past: |it| commit(it, &[SetKey(1, Some(7))]), ..TableLayout::TWO_ROWS };

/// Rows 1 and 2 share a key, whose leaf is full. Row 1 has also had a heap-only update.
pub(super) const SHARED_KEY: TableLayout = TableLayout {
    rows: 2,
    indexes: || vec![Index::btree(BY_KEY).on("key")],
    past: |it| commit(it, &[SetKey(2, Some(1)), Increment(1)]),
    ..TableLayout::TWO_ROWS
};

/// Builds a B-tree on the `key` column.
pub(super) fn index_keys(connection: &mut Connection) -> latchwork::Result<()> {
    connection.create_index(TABLE, &Index::btree(BY_KEY).on("key"))
}

pub(super) fn add(suite: &mut Suite) {
    add_decisions(suite);
    add_cleanup(suite);
    add_definitions(suite);
    for (name, about, by_id) in [
        (
            "heap/cleanup-vs-slot-reuse",
            "A lookup removes a dead entry from a leaf, while its slot and key are reused",
            IndexKind::BTree,
        ),
        ("heap/hash-cleanup-vs-slot-reuse", "The same in a hash index", IndexKind::Hash),
    ] {
        let focus: &[_] = if by_id == IndexKind::Hash {
            &["bucket", "heap page"]
        } else {
            &["root", "heap page"]
        };
        let scenario = Scenario::new(name, about, move || cleanup_by_lookup(by_id));
        suite.scenario(
            scenario.dfs(2).pct(100).focus(focus).marks(&["dead entries removed by a lookup"]),
        );
    }
    suite.bug(
        Bug::new(
            "heap/judged-before-latch",
            "A lookup finds a row dead, and only then latches its entry",
        )
        .caught_by("heap/cleanup-vs-slot-reuse", AGREEMENT)
        .caught_by("heap/hash-cleanup-vs-slot-reuse", AGREEMENT),
    );
}

/// Row 1 is dead, and a lookup tries to remove its index entry. Meanwhile vacuum frees the row's
/// slot, and a new row 1 takes it. The lookup must not remove the new row's entry.
fn cleanup_by_lookup(by_id: IndexKind) -> Outcome<Cast> {
    let layout =
        TableLayout { by_id, past: |it| commit(it, &[Delete(1)]), ..TableLayout::TWO_ROWS };
    let mut options = table::options(48);
    options.tables.dead_run = 1;
    Play::new(TableWorld::open_with(&layout, options, Durability::Buffered)?)
        .actor("reader", |world| world.commit(&[Get(1)]))
        .actor("vacuum", |world| world.vacuum().and_then(|()| world.commit(&[Insert(1)])))
        .check(TableWorld::check)
}

/// Adds the scenarios about deciding whether an update can be heap-only.
fn add_decisions(suite: &mut Suite) {
    let about = "Updates cross a predicate, change an included column and set a key to null";
    suite
        .scenario(
            Scenario::new("heap/decisions-vs-scan", about, decisions).dfs(2).focus(&["heap page"]),
        )
        .scenario(
            Scenario::new(
                "heap/update-to-same-code",
                "Keys of a unique hash index change to others with the same code",
                same_code,
            )
            .dfs(2)
            .focus(&["transactions", "visible commits", "unique key"])
            .marks(&["another key has the same code"]),
        )
        .bug(
            Bug::new(
                "heap/unique-hash-compares-codes",
                "A new key with the old code is heap-only, and so never checked",
            )
            .caught_by("heap/update-to-same-code", "keys-unique"),
        );
    let mut wrong = |name, about| {
        _ = suite.bug(Bug::new(name, about).caught_by("heap/decisions-vs-scan", AGREEMENT))
    };
    wrong(
        "heap/predicate-ignored",
        "An update of a column that only a predicate reads is heap-only",
    );
    wrong("heap/included-column-ignored", "Entries are compared by their keys alone");
    wrong("heap/null-taken-as-unchanged", "A change to or from null counts as none");
}

/// Three updates that each look harmless must all reach an index. Row 1 enters the partial index,
/// row 2 changes only a column that another index includes, and row 3's key becomes null.
fn decisions() -> Outcome<Cast> {
    let indexes = || {
        let including = Index::btree("including").on("id").include("value").filter("id = 2");
        vec![
            Index::btree(BY_KEY).on("key"),
            Index::hash("partial").on("id").filter("value > 0 AND id = 1"),
            including,
        ]
    };
    Play::new(TableWorld::open(&TableLayout { rows: 3, indexes, ..TableLayout::TWO_ROWS })?)
        .actor("writer", |world| world.commit(&[Increment(1), Increment(2), SetKey(3, None)]))
        .actor("reader", |world| world.commit(&[Find(3), Scan]))
        .check(TableWorld::check)
}

/// Two different keys have the same hash code. One transaction sets row 1's key to the first and
/// then to the second, while another sets row 2's key to the second. The unique index must tell the
/// two keys apart, and must not let both rows have the second.
fn same_code() -> Outcome<Cast> {
    static TWINS: BuiltOnce<[i64; 2]> = BuiltOnce::new();
    let &[one, other] = TWINS.get(|| {
        let mut by_code = BTreeMap::new();
        let twin_of = |key: i64| {
            by_code
                .insert(HashCode::of(HASH_SEED, &Value::from(key).key()).0, key)
                .map(|twin| [twin, key])
        };
        Ok((100..).find_map(twin_of).expect("there are more keys than codes"))
    })?;
    let layout = TableLayout {
        indexes: || vec![Index::hash(BY_KEY).on("key").unique()],
        ..TableLayout::TWO_ROWS
    };
    Play::new(TableWorld::open(&layout)?)
        .actor("left", move |world| {
            world.commit(&[SetKey(1, Some(one)), Find(other), SetKey(1, Some(other))])
        })
        .actor("right", move |world| world.commit(&[SetKey(2, Some(other))]))
        .check(TableWorld::check)
}

/// Adds the scenarios about removing dead versions and their index entries.
fn add_cleanup(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "heap/update-vs-scan",
                "Updates fill a page, prune it and move to another, under a reader",
                || {
                    Play::new(TableWorld::open(&TableLayout {
                        rows: 3,
                        ..TableLayout::TWO_FULL_PAGES
                    })?)
                    .actor("reader", |world| world.commit(&[Find(1), Scan]))
                    .actor("writer", |world| (0..2).try_for_each(|_| world.commit(&[Increment(1)])))
                    .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["transactions", "visible commits", "held snapshot", "heap page"])
            .marks(&[
                "pruned by a writer",
                "no room for a heap-only version",
                "heap extended",
            ]),
        )
        .scenario(
            Scenario::new(
                "heap/old-versions-vs-scan",
                "A full leaf drops a deleted row's entry, under a reader",
                || {
                    Play::new(TableWorld::open(&SHARED_KEY)?)
                        .actor("reader", |world| world.commit(&[Find(1)]))
                        .actor("writer", |world| {
                            world.commit(&[Delete(1)]).and_then(|()| world.commit(&[SetId(2, 9)]))
                        })
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .focus(&["transactions", "visible commits", "held snapshot", "root"])
            .marks(&["old versions removed from a full leaf"]),
        )
        .bug(
            Bug::new("txn/horizon-ignores-readers", "Only running writers hold pruning back")
                .caught_by("heap/update-vs-scan", ISOLATION)
                .caught_by("heap/old-versions-vs-scan", ISOLATION)
                .caught_by("heap/update-vs-vacuum-vs-reader", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "heap/prune-vs-snapshot-end",
                "The oldest snapshot ends while a chain is being pruned",
                || {
                    Play::new(TableWorld::open(&WITH_CHAIN)?)
                        .actor("reader", |world| world.commit(&[Get(1)]))
                        .actor("writer", |world| {
                            world.commit(&[Increment(1)]).and_then(|()| world.vacuum())
                        })
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .focus(&["transactions", "visible commits", "held snapshot"])
            .marks(&["version pruned"]),
        )
        .bug(
            Bug::new("heap/judged-twice", "Pruning judges a version again, by a later horizon")
                .caught_by("heap/prune-vs-snapshot-end", "chain-intact"),
        )
        .scenario(
            Scenario::new(
                "heap/vacuum-vs-scan",
                "A dead row's slot is freed and reused while its entry is being followed",
                || {
                    let layout = TableLayout {
                        past: |it| commit(it, &[Delete(1)]),
                        ..TableLayout::TWO_ROWS
                    };
                    Play::new(TableWorld::open(&layout)?)
                        .actor("reader", |world| world.commit(&[Get(1), Scan]))
                        .actor("vacuum", |world| {
                            world.vacuum().and_then(|()| world.commit(&[Insert(5)]))
                        })
                        .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["heap page", "root"])
            .marks(&["dead slot freed"]),
        )
        .scenario(
            Scenario::new(
                "heap/vacuum-vs-writer",
                "A writer deletes a row and inserts its key again during a vacuum",
                || {
                    let layout = TableLayout {
                        past: |it| commit(it, &[Delete(1)]),
                        ..TableLayout::TWO_ROWS
                    };
                    Play::new(TableWorld::open(&layout)?)
                        .actor("writer", |world| world.commit(&[Insert(1), Increment(2)]))
                        .actor("vacuum", TableWorld::vacuum)
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .focus(&["heap page", "heap space", "root"])
            .marks(&["dead slot freed"]),
        )
        .bug(
            Bug::new(
                "heap/slot-freed-before-indexes",
                "Pruning frees a root that indexes still name",
            )
            .caught_by("heap/vacuum-vs-scan", AGREEMENT)
            .caught_by("heap/vacuum-vs-writer", AGREEMENT)
            .caught_by("heap/crash-in-vacuum-vs-scan", AGREEMENT),
        )
        .scenario(
            Scenario::new(
                "inverted/scan-vs-page-reuse",
                "The next leaf of an element's rows is deleted and reused under a scan",
                page_reuse,
            )
            .dfs(2)
            .focus(&["node"])
            .marks(&["deleted page reused", "scan met a dead leaf"]),
        )
        .bug(
            Bug::new(
                "inverted/scan-holds-nothing",
                "A scan steps right with nothing that keeps deleted pages from reuse",
            )
            .caught_by("inverted/scan-vs-page-reuse", ISOLATION),
        );
}

/// In an inverted index, element 1 has a row in each of three leaves, and the middle row is dead.
/// Vacuum deletes that leaf and inserts reuse its page, while a reader follows the links between
/// the leaves. The reader must find both live rows.
fn page_reuse() -> Outcome<Cast> {
    let past = |connection: &mut Connection| {
        connection.retrying(|it| it.update_where(&Query::new(TABLE), ["key = 1"]))?;
        connection.compact()?;
        connection.create_index(TABLE, &Index::inverted(BY_KEY).on("ARRAY[key]"))?;
        connection
            .retrying(|it| it.delete_where(&Query::new(TABLE).filter("id NOT IN (1, 150, 300)")))?;
        connection.vacuum()?;
        commit(connection, &[Delete(150)])
    };
    let layout = TableLayout { rows: 300, by_id: IndexKind::Hash, past, ..TableLayout::TWO_ROWS };
    Play::new(TableWorld::open(&layout)?)
        .actor("reader", |world| world.commit(&[Find(1)]))
        .actor("vacuum", |world| {
            world.vacuum().and_then(|()| world.commit(&[Insert(5), Insert(6), Insert(7)]))
        })
        .check(TableWorld::check)
}

/// Adds the scenarios in which an index build or a compaction races with a transaction.
fn add_definitions(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "heap/index-build-vs-writer",
                "An index is built over a chain whose key changes, and goes on changing",
                || {
                    Play::new(TableWorld::open(&WITH_CHAIN)?)
                        .actor("builder", |world| {
                            world.alter(index_keys).and_then(|()| world.commit(&[Find(7), Find(8)]))
                        })
                        .actor("writer", |world| world.commit(&[SetKey(1, Some(8)), Insert(5)]))
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .pct(100)
            .focus(&["transactions", "visible commits", "held snapshot", "latest catalog"])
            .marks(&["definitions changed under a writer", "waited for a transaction"]),
        )
        .scenario(
            Scenario::new(
                "heap/compact-vs-transaction",
                "A table moves to new files under a transaction that reads and then writes",
                || {
                    Play::new(TableWorld::open(&TableLayout {
                        by_id: IndexKind::Hash,
                        ..WITH_CHAIN
                    })?)
                    .actor("compactor", |world| world.alter(Connection::compact))
                    .actor("user", |world| world.commit_snapshot(&[Get(1), Insert(5)]))
                    .check(TableWorld::check)
                },
            )
            .dfs(2)
            .pct(100)
            .focus(&["open indexes", "settling", "bucket"])
            .marks(&["unused file removed", "definitions changed under a writer"]),
        )
        .bug(
            Bug::new(
                "txn/alter-does-not-wait",
                "An index is built while a writer of its table is running",
            )
            .caught_by("generated/definitions-vs-writes", "matches-the-model")
            .caught_by("heap/index-build-vs-writer", AGREEMENT),
        )
        .bug(
            Bug::new(
                "txn/stale-definition-used",
                "A writer goes by the definitions in its snapshot",
            )
            .caught_by("heap/index-build-vs-writer", AGREEMENT)
            .caught_by("generated/histories-of-definitions", "matches-the-model")
            .caught_by("heap/compact-vs-transaction", ISOLATION),
        )
        .bug(
            Bug::new(
                "txn/dropped-files-removed-at-once",
                "A table's old files are removed while a snapshot still reads them",
            )
            .caught_by("heap/compact-vs-transaction", "page-exists"),
        )
        .bug(
            Bug::new(
                "heap/index-built-on-version",
                "A build's entry names a heap-only version, and not its root",
            )
            .caught_by("heap/index-build-vs-writer", AGREEMENT)
            .caught_by("heap/crash-in-build-vs-writer", AGREEMENT),
        );
}
