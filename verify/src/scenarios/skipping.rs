//! What reads may skip: the obsolete entries in an index's hints, and the pages of a heap that are
//! empty or hold only deleted rows.

use std::sync::Mutex;

use latchwork::{Durability, IndexKind};
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite};

use crate::fixture::isolation::TableOp::{Delete, FirstFrom, Get, Insert, LastUpTo, Scan};
use crate::fixture::locked;
use crate::fixture::table::{self, TableLayout, TableWorld};

const HISTORIES: &str = "generated/histories-of-rows";
const ISOLATION: &str = "snapshot-isolation";

pub(super) fn add(suite: &mut Suite) {
    let tree = (IndexKind::BTree, "btree/hints-vs-old-reader", "btree/hints-vs-insert");
    let hash = (IndexKind::Hash, "hash/hints-vs-old-reader", "hash/hints-vs-insert");
    for (kind, with_reader, with_insert) in [tree, hash] {
        let (used, corrected): (&[_], &[_]) = match kind {
            IndexKind::Hash => (&["shortlist used"], &["row added to a shortlist"]),
            _ => (&["obsolete range skipped"], &["obsolete range cut"]),
        };
        let about = "Lookups learn to skip deleted rows that an older snapshot is about to read";
        suite.scenario(
            Scenario::new(with_reader, about, move || against_old_reader(kind))
                .dfs(2)
                .focus(&["index hints"])
                .pct(50)
                .marks(used),
        );
        let about = "A lookup learns to skip a key's entries, while the key is inserted again";
        suite.scenario(
            Scenario::new(with_insert, about, move || against_insert(kind))
                .dfs(2)
                .focus(&["index hints", "hints flag"])
                .pct(100)
                .marks(corrected),
        );
    }
    let in_both = |name, about| {
        Bug::new(name, about).caught_by(tree.1, ISOLATION).caught_by(hash.1, ISOLATION)
    };
    let refilled = "heap/scan-vs-refill";
    suite
        .bug(
            in_both("heap/hint-used-by-older-snapshot", "Every snapshot skips what one may skip")
                .caught_by(HISTORIES, "matches-the-model"),
        )
        .bug(in_both("heap/hint-outlives-rollback", "An uncommitted deletion is skipped by all"))
        .bug(
            Bug::new("btree/insert-left-in-obsolete-range", "Scans go on skipping a new entry")
                .caught_by(HISTORIES, "keys-unique")
                .caught_by(tree.2, "keys-unique"),
        )
        .bug(
            Bug::new("hash/insert-left-off-shortlist", "A shortlist is not told of a new entry")
                .caught_by(HISTORIES, "matches-the-model")
                .caught_by(hash.2, "keys-unique"),
        )
        .scenario(
            Scenario::new(refilled, "A scan skips empty pages while one is filled", against_refill)
                .dfs(2)
                .focus(&["heap page", "heap space"]),
        )
        .bug(
            Bug::new("heap/refilled-page-skipped", "A page still counts as empty after an insert")
                .caught_by(refilled, ISOLATION),
        );
    let drained = "heap/scan-vs-drained-pages";
    let about = "Scans learn to skip the pages of deleted rows, as one is filled and another reads";
    suite.scenario(
        Scenario::new(drained, about, against_drained_pages)
            .dfs(2)
            .focus(&["heap space"])
            .marks(&["obsolete pages skipped"]),
    );
    for (name, about) in [
        ("heap/refilled-page-stays-obsolete", "A page still counts as obsolete after an insert"),
        ("heap/obsolete-page-skipped-by-all", "An older snapshot skips a page that a newer may"),
        ("heap/own-deletions-skipped-by-all", "Others skip a page that is only being emptied"),
        ("heap/own-insert-skipped", "A transaction skips a page that it has emptied and refilled"),
    ] {
        suite.bug(Bug::new(name, about).caught_by(drained, ISOLATION));
    }
}

/// Opens a world in which a lookup cleans up after a single obsolete row.
fn eager_world(by_id: IndexKind, rows: i64) -> Outcome<TableWorld> {
    let mut options = table::options(48);
    options.tables.dead_run = 1;
    options.tables.first_entries = 1;
    let layout = TableLayout { by_id, rows, ..TableLayout::TWO_ROWS };
    TableWorld::open_with(&layout, options, Durability::Buffered)
}

/// A writer deletes rows and looks for them, which leaves hints. One deletion commits, and the other
/// rolls back. A reader must find each row that its own snapshot has.
fn against_old_reader(kind: IndexKind) -> Outcome<Cast> {
    Play::new(eager_world(kind, 3)?)
        .actor("writer", |world| {
            world.roll_back(&[Delete(2), Get(2), Get(2)])?;
            world.commit(&[Delete(1)])?;
            world.commit(&[Get(1), Get(1), Get(2)])
        })
        .actor("reader", |world| world.commit(&[Get(3), Get(1), Get(2)]))
        .check(TableWorld::check)
}

/// Rows that fill more than a leaf have been deleted, and a forgotten snapshot keeps their entries.
/// A reader leaves hints about them, and a writer inserts one of the keys again.
fn against_insert(kind: IndexKind) -> Outcome<Cast> {
    let world = eager_world(kind, 5)?;
    let mut bystander = world.database.connect();
    std::mem::forget(bystander.begin()?);
    world.commit(&[Delete(1), Delete(2), Delete(3), Delete(4)])?;
    let reads =
        if kind == IndexKind::Hash { [Get(2), Get(2)] } else { [FirstFrom(0), LastUpTo(4)] };
    Play::new((world, Mutex::new(bystander)))
        .actor("reader", move |(world, _)| world.commit(&reads))
        .actor("writer", |(world, _)| world.commit(&[Insert(2)]))
        .check(move |(world, bystander)| {
            world.commit(&reads)?;
            world.commit(&[Insert(2)])?;
            drop(bystander);
            world.check()
        })
}

/// The first page's rows have been deleted, so every scan looks for more pages to skip. The writer
/// deletes the others, and inserts into the last page.
fn against_drained_pages() -> Outcome<Cast> {
    let mut options = table::options(48);
    options.tables.dead_run = 2;
    let layout = TableLayout { rows: 9, ..TableLayout::TWO_FULL_PAGES };
    let world = TableWorld::open_with(&layout, options, Durability::Buffered)?;
    let mut writer = world.database.connect();
    world.commit_with(&mut writer, &[Insert(10)])?;
    world.commit(&Vec::from_iter((1..=8).map(Delete)))?;
    Play::new((world, Mutex::new(writer)))
        .actor("writer", |(world, writer)| {
            let writer = &mut locked(writer);
            world
                .commit_with(writer, &[Delete(9), Delete(10), Scan, Insert(1), Scan, Delete(1)])?;
            world.commit_with(writer, &[Scan, Insert(2)])
        })
        .actor("reader", |(world, _)| world.commit(&[Scan, Scan]))
        .check(|(world, writer)| {
            drop(writer);
            world.commit(&[Scan])?;
            world.check()
        })
}

/// Vacuum has emptied every page, and a connection still inserts into the last.
fn against_refill() -> Outcome<Cast> {
    let world = TableWorld::open(&TableLayout { rows: 9, ..TableLayout::TWO_FULL_PAGES })?;
    let mut writer = world.database.connect();
    world.commit_with(&mut writer, &[Insert(10)])?;
    world.commit(&Vec::from_iter((1..=10).map(Delete)))?;
    world.vacuum()?;
    Play::new((world, Mutex::new(writer)))
        .actor("writer", |(world, writer)| world.commit_with(&mut locked(writer), &[Insert(1)]))
        .actor("reader", |(world, _)| world.commit(&[Scan]))
        .check(|(world, writer)| {
            drop(writer);
            world.commit(&[Scan])?;
            world.check()
        })
}
