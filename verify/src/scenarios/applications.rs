//! Workers that share out a queue by claims, and rollbacks to a savepoint past index cleanup.

use std::sync::Mutex;

use latchwork::{Database, Error, Query};
use latchwork_harness::{Broken, Bug, Cast, Outcome, Play, Scenario, Suite, ensure};

use crate::fixture::isolation::TableOp::{Delete, Get, Insert};
use crate::fixture::table::{BY_ID, TABLE, TableLayout, TableWorld, audit, commit, perform};
use crate::fixture::{OrBroken, locked};

const ONCE: &str = "claims-share-out-rows";

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "heap/workers-drain-a-queue",
                "Two workers each claim and delete a row, as a producer adds an earlier one",
                drain,
            )
            .dfs(2)
            .pct(200)
            .focus(&["heap page", "transactions", "visible commits"])
            .marks(&["busy row passed over"]),
        )
        .bug(
            Bug::new("heap/claim-ignores-rival", "A claim takes a row that another has claimed")
                .caught_by("heap/workers-drain-a-queue", ONCE),
        )
        .bug(
            Bug::new("txn/claim-reads-the-queue", "What a claim passes over joins the read set")
                .caught_by("heap/workers-drain-a-queue", ONCE),
        )
        .scenario(
            Scenario::new(
                "txn/savepoint-vs-cleanup",
                "Rows are deleted, passed by searches and restored, beside vacuum",
                restore,
            )
            .random(40)
            .marks(&["deleted rows restored"]),
        )
        .bug(
            Bug::new(
                "txn/restorable-entries-removed",
                "A row that a rollback restores has lost its entry",
            )
            .caught_by("txn/savepoint-vs-cleanup", "scan-is-complete"),
        )
        .bug(
            Bug::new("txn/hints-outlive-savepoint", "Restored rows are still skipped as deleted")
                .caught_by("txn/savepoint-vs-cleanup", "scan-is-complete"),
        );
}

/// No worker may conflict or come away empty, and each row goes to one of them.
fn drain() -> Outcome<Cast> {
    let work = |(world, done): &(TableWorld, Mutex<Vec<i64>>)| {
        let id = match take_job(&world.database) {
            Err(error @ Error::Conflict(_)) => return Err(Broken::new(ONCE, error)),
            taken => taken.or_broken()?,
        };
        ensure!(id.is_some(), ONCE, "a worker found no row, though one was free");
        locked(done).extend(id);
        Ok(())
    };
    Play::new((TableWorld::open(&TableLayout::TWO_ROWS)?, Mutex::default()))
        .actor("first worker", work)
        .actor("second worker", work)
        .actor("producer", |(world, _)| {
            commit(&mut world.database.connect(), &[Insert(0)]).or_broken()
        })
        .check(|(world, done)| {
            let mut ids = Vec::from_iter(audit(&world.database)?.into_keys());
            ids.extend(&*locked(&done));
            ids.sort_unstable();
            ensure!(ids == [0, 1, 2], ONCE, "the rows that are done or left are {ids:?}");
            Ok(())
        })
}

fn take_job(database: &Database) -> latchwork::Result<Option<i64>> {
    let mut connection = database.connect();
    let mut transaction = connection.begin()?;
    let Some(job) = transaction.claim(&Query::new(TABLE).order_by("id"))? else { return Ok(None) };
    let id = job.get("id")?;
    transaction.delete(BY_ID, id)?;
    transaction.commit().map(|()| Some(id))
}

/// The deleted rows are both the transaction's own, whose entries it could remove at once, and older
/// ones, which it could learn to skip.
fn restore() -> Outcome<Cast> {
    let mut options = crate::fixture::table::options(48);
    options.tables.dead_run = 1;
    let layout = TableLayout { rows: 8, ..TableLayout::TWO_ROWS };
    let work = |world: &TableWorld| {
        let mut connection = world.database.connect();
        let mut transaction = connection.begin()?;
        (9..=16).try_for_each(|id| perform(&mut transaction, Insert(id)).map(drop))?;
        let mut savepoint = transaction.savepoint()?;
        for id in 1..=16 {
            perform(&mut savepoint, Delete(id))?;
            perform(&mut savepoint, Get(id))?;
            savepoint.range(BY_ID, 0..)?.next().transpose()?;
        }
        savepoint.rollback();
        let found = transaction.range(BY_ID, 0..)?.count();
        transaction.commit().map(|()| found)
    };
    Play::new(TableWorld::open_with(&layout, options, latchwork::Durability::Buffered)?)
        .actor("writer", move |world| {
            let found = work(world).or_broken()?;
            ensure!(found == 16, "scan-is-complete", "the index finds {found} of 16 rows");
            Ok(())
        })
        .actor("vacuum", TableWorld::vacuum)
        .check(|world| audit(&world.database).map(drop))
}
