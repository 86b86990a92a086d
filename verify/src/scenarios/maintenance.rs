//! Background work and closing connections, racing with a table's ordinary users.

use latchwork::{Connection, Durability, IndexKind, Transaction, Type};
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening, ensure};
use latchwork_lab::driver::PageClient;

use crate::fixture::isolation::TableOp::{Delete, Get, Increment, Insert, SetId};
use crate::fixture::shorthand::{open_database, vacuum_step};
use crate::fixture::table::{self, BY_ID, TABLE, TableLayout, TableWorld, audit, commit};
use crate::fixture::{OrBroken, data_files, no_damage};

/// Row 1 has been deleted, and its entry is still in the hash index on `id`.
pub(super) const DEAD_ROW: TableLayout = TableLayout {
    by_id: IndexKind::Hash,
    past: |it| commit(it, &[Delete(1)]),
    ..TableLayout::TWO_ROWS
};

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, focus, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dfs(2).focus(focus)
    };
    let unlocked = |name, about, label| Bug::new(name, about).weakens(Weakening::SkipLock(label));
    suite
        .scenario(
            scenario(
                "heap/pending-count-vs-drop",
                "A connection closes with a count pending, as its index's file is removed",
                &[],
                pending_count_vs_drop,
            )
            .marks(&["pending count flushed", "unused file removed"]),
        )
        .bug(
            unlocked(
                "heap/unclaimed-writes-let-in",
                "Nothing keeps out a write that is in no transaction",
                "settling",
            )
            .caught_by("heap/pending-count-vs-drop", "page-exists"),
        )
        .scenario(
            scenario(
                "heap/background-vs-writer",
                "A background step finds a vacuum due, as a writer makes more garbage",
                &["heap space", "open indexes", "transactions", "visible commits"],
                background_step,
            )
            .marks(&["vacuum fell due", "dead slot freed"]),
        )
        .bug(
            unlocked("heap/estimates-unlocked", "A heap's estimates have no lock", "heap space")
                .caught_by("heap/background-vs-writer", DATA_RACE),
        )
        .scenario(scenario(
            "txn/one-transaction-two-threads",
            "Two threads read through one transaction",
            &[],
            shared_transaction,
        ))
        .bug(
            unlocked(
                "txn/reads-unserialised",
                "Two reads use one connection at once",
                "connection",
            )
            .caught_by("txn/one-transaction-two-threads", DATA_RACE),
        );
    add_rows(suite);
}

/// Adds the scenarios in which two actors use different rows of one heap page.
fn add_rows(suite: &mut Suite) {
    let about = "An update to a taken key is taken back, on a page that another is using";
    suite
        .scenario(
            Scenario::new("heap/refused-update-vs-writer", about, || {
                let layout = TableLayout { rows: 3, ..TableLayout::TWO_ROWS };
                super::txn::race(&layout, &[SetId(1, 2)], &[Increment(3)])
            })
            .dfs(2)
            .focus(&["heap page"]),
        )
        .scenario(
            Scenario::new(
                "heap/large-value-vs-delete",
                "A value is read from a page on which another's is being deleted",
                || {
                    super::txn::race(
                        &TableLayout { padding: 300, ..TableLayout::TWO_ROWS },
                        &[Get(1)],
                        &[Delete(2)],
                    )
                },
            )
            .dfs(2)
            .focus(&["heap page"]),
        )
        .scenario(
            Scenario::new(
                "heap/vacuum-vs-definition",
                "Vacuum looks through the catalog's versions as another is added",
                || {
                    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
                        .actor("vacuum", TableWorld::vacuum)
                        .actor("admin", |world| {
                            world.alter(|it| it.add_column(TABLE, "more", Type::Bool))
                        })
                        .check(TableWorld::check)
                },
            )
            .dfs(2)
            .focus(&["heap page"]),
        )
        .bug(
            Bug::new("heap/page-latch-shared", "Rows are changed under a shared latch")
                .weakens(Weakening::ShareLock("heap page"))
                .caught_by("heap/refused-update-vs-writer", DATA_RACE)
                .caught_by("heap/vacuum-vs-definition", DATA_RACE)
                .caught_by("heap/large-value-vs-delete", DATA_RACE),
        );
}

/// A connection has yet to add an insert to a hash index's count, and does so as it closes.
/// Meanwhile the table is dropped. The index's file must be gone, and redo and a checkpoint must
/// still work.
fn pending_count_vs_drop() -> Outcome<Cast> {
    let TableWorld { disk, database, .. } = TableWorld::open(&DEAD_ROW)?;
    let mut user = database.connect();
    let mut not_alone = database.connect();
    commit(&mut not_alone, &[Get(2)]).and_then(|()| commit(&mut user, &[Get(2)]))?;
    let index = *data_files(&disk)?.last().expect("the index was made last");
    PageClient::new(database.engine())
        .holding_metapage(index, || commit(&mut user, &[Insert(5)]))??;
    drop(not_alone);
    Play::new((disk, database))
        .actor("user", move |_| {
            drop::<Connection>(user);
            Ok(())
        })
        .actor("dropper", |(_, database)| database.connect().drop_table(TABLE).or_broken())
        .check(move |(disk, database)| {
            database.sync()?;
            let redone = open_database(disk.copy(), &table::options(48)).or_broken()?;
            no_damage(&redone.connect().check()?)?;
            let files = data_files(&disk)?;
            ensure!(!files.contains(&index), "no-leaked-file", "the files are {files:?}");
            database.checkpoint().or_broken()
        })
}

/// One dead row makes a vacuum due. The background step runs it while a writer deletes another row.
fn background_step() -> Outcome<Cast> {
    let mut options = table::options(48).auto_vacuum(true);
    options.tables.min_garbage = 1;
    let world = TableWorld::open_with(&TableLayout::TWO_ROWS, options, Durability::Buffered)?;
    vacuum_step(&world.database)?;
    world.commit(&[Delete(1)])?;
    Play::new(world)
        .actor("background", |world| vacuum_step(&world.database).or_broken())
        .actor("writer", |world| world.commit(&[Delete(2)]))
        .check(TableWorld::check)
}

/// Two threads each read a row through one shared transaction, and each must find its own.
fn shared_transaction() -> Outcome<Cast> {
    let world = TableWorld::open(&TableLayout::TWO_ROWS)?;
    // An actor cannot borrow from the set-up, so the connection is leaked. There are few
    // executions.
    let transaction = Box::leak(Box::new(world.database.connect())).begin()?;
    let get = |id: i64| {
        move |transaction: &Transaction<'_>| {
            transaction.table(TABLE)?;
            let found = transaction.get(BY_ID, id).or_broken()?.map(|row| row.get::<i64>("id"));
            ensure!(found.transpose()? == Some(id), "snapshot-isolation", "row {id} was not found");
            Ok(())
        }
    };
    Play::new(transaction).actor("left", get(1)).actor("right", get(2)).check(move |transaction| {
        drop(transaction);
        audit(&world.database).map(drop)
    })
}
