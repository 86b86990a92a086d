//! Transactions that bypass the registry's lock: snapshots that catch up from the ring of recent
//! commits, and the permits of the fast path.
//!
//! The actors call the transaction layer directly, so that `dpor` can explore them with no bound.
//! Plain cells stand for rows: using one that the kernel has not ordered is a data race.

use std::sync::{Arc, Mutex, OnceLock};

use latchwork::{Awaited, Error};
use latchwork_facade::model::Plain;
use latchwork_harness::{
    Bug, Cast, Checker, DATA_RACE, DEADLOCK, Outcome, Play, Scenario, Suite, Weakening, ensure,
};
use latchwork_storage::page::Lsn;
use latchwork_storage::txn::{Changes, TableId, TableLock, Txn, Xid};

use crate::fixture::pages::PageWorld;
use crate::fixture::{OrBroken, locked, small_options};

const ISOLATION: &str = "snapshot-isolation";
const WRITE: TableLock = TableLock::Write(TableId(1));
const ALTER: TableLock = TableLock::Alter(TableId(1));

const CATCH_UP: &str = "txn/catch-up-vs-commits";
const LOCK_VS_ALTER: &str = "txn/fast-lock-vs-alter";
const PUBLISH_VS_WAITER: &str = "txn/fast-publish-vs-waiter";
const PUBLISH_VS_FAILURE: &str = "txn/fast-publish-vs-failed-flush";

pub(super) fn add(suite: &mut Suite) {
    let relaxed = |name, about, label| {
        Bug::new(name, about).weakens(Weakening::Relaxed(label)).only_under(&[Checker::Dpor])
    };
    suite
        .scenario(
            Scenario::new(
                CATCH_UP,
                "A kept snapshot catches up with more commits than the ring holds",
                catch_up_vs_commits,
            )
            .dpor()
            .marks(&["snapshot caught up", "snapshot overtaken by the ring"]),
        )
        .bug(
            Bug::new("txn/overtaking-unnoticed", "A snapshot trusts an id that was overwritten")
                .caught_by(CATCH_UP, ISOLATION),
        )
        .bug(
            Bug::new("txn/catch-up-ends-lower-ids", "A commit is taken to end every id before it")
                .caught_by(CATCH_UP, ISOLATION),
        )
        .bug(
            relaxed("txn/ring-id-relaxed", "Reading a commit's id orders nothing", "recent commit")
                .caught_by(CATCH_UP, ISOLATION),
        )
        .bug(
            relaxed("txn/visible-relaxed", "Seeing a commit orders nothing", "visible commits")
                .caught_by(CATCH_UP, "panic"),
        )
        .scenario(
            Scenario::new(
                LOCK_VS_ALTER,
                "A writer connects and locks a table on the fast path, as another alters it",
                lock_vs_alter,
            )
            .dpor()
            .marks(&["table locked on the fast path", "fast-path locks moved"]),
        )
        .bug(
            Bug::new("txn/alter-leaves-permits", "A change of definition revokes no permit")
                .caught_by(LOCK_VS_ALTER, DEADLOCK),
        )
        .bug(
            Bug::new("txn/permit-beside-alter", "A permit is given during a change of definition")
                .caught_by(LOCK_VS_ALTER, DEADLOCK),
        )
        .bug(
            Bug::new("txn/newest-fast-lock-lost", "Revoking overlooks the ids given out meanwhile")
                .caught_by(LOCK_VS_ALTER, DATA_RACE),
        )
        .scenario(
            Scenario::new(
                PUBLISH_VS_WAITER,
                "A commit is made visible on the fast path, as another begins to wait for it",
                publish_vs_waiter,
            )
            .dpor()
            .marks(&["waited for a transaction"]),
        )
        .bug(
            Bug::new("txn/waiter-leaves-permits", "A transaction waits without revoking permits")
                .caught_by(PUBLISH_VS_WAITER, DEADLOCK),
        )
        .bug(
            Bug::new("txn/permit-beside-waiter", "A permit is given while a transaction waits")
                .caught_by(PUBLISH_VS_WAITER, DEADLOCK),
        )
        .bug(
            Bug::new("txn/permit-used-unlocked", "A commit tests its permit, and uses it later")
                .caught_by(PUBLISH_VS_WAITER, DEADLOCK),
        )
        .scenario(
            Scenario::new(
                PUBLISH_VS_FAILURE,
                "Two writers take ids and commit, and the flush of one fails",
                publish_vs_failed_flush,
            )
            .dpor(),
        )
        .bug(
            Bug::new("txn/failure-leaves-permits", "A commit is abandoned, and permits remain")
                .caught_by(PUBLISH_VS_FAILURE, ISOLATION),
        );
}

fn open() -> Outcome<PageWorld> {
    PageWorld::open(small_options(2))
}

fn connect(world: &PageWorld) -> Txn {
    let engine = world.database.engine();
    let limits = engine.config.transaction_limits();
    Txn::new(Arc::clone(&engine.registry), Arc::clone(&engine.pool), limits)
}

/// Returns a connection that has log credit, so that its actor spends no steps on getting it.
fn connect_with_credit(world: &PageWorld) -> Outcome<Txn> {
    let mut txn = connect(world);
    txn.lock_table(WRITE)?;
    commit(&mut txn)?;
    Ok(txn)
}

fn commit(txn: &mut Txn) -> Outcome {
    txn.commit(Changes::Rows, |_| {}, |_| Ok(())).or_broken()
}

/// Keeps the actors' connections, so that they spend no steps on closing them.
#[derive(Default)]
struct Finished(Mutex<Vec<Txn>>);

impl Finished {
    fn keep(&self, txn: Txn) -> Outcome {
        locked(&self.0).push(txn);
        Ok(())
    }
}

/// The reader has heard of none of the ids. The first never ends, and the next three commit in
/// turn, through a ring of two. The reader must see some of those, in order, with their work.
fn catch_up_vs_commits() -> Outcome<Cast> {
    let world = open()?;
    let mut writer = connect_with_credit(&world)?;
    let mut reader = connect(&world);
    reader.take_snapshot();
    reader.abort();
    let mut idle = connect(&world);
    idle.lock_table(WRITE)?;
    let running = idle.id();
    let rows = [(); 3].map(|()| Plain::new("row", 0));
    Play::new((Finished(vec![idle].into()), rows, world))
        .actor("writer", move |(finished, rows, _)| {
            for row in rows {
                writer.lock_table(WRITE)?;
                row.set(1);
                commit(&mut writer)?;
            }
            finished.keep(writer)
        })
        .actor("reader", move |(finished, rows, _)| {
            reader.take_snapshot();
            ensure!(!reader.sees(running), ISOLATION, "a running transaction is seen");
            let seen = [1, 2, 3].map(|nth| reader.sees(Xid(running.0 + nth)));
            ensure!(seen.iter().rev().is_sorted(), ISOLATION, "the commits seen are {seen:?}");
            rows.iter().zip(seen).filter(|it| it.1).for_each(|(row, _)| _ = row.get());
            finished.keep(reader)
        })
        .check(|_| Ok(()))
}

/// Both actors change the same cell under their locks, which must keep them apart.
fn lock_vs_alter() -> Outcome<Cast> {
    let world = open()?;
    let alterer = connect_with_credit(&world)?;
    let change = |mut txn: Txn, lock, (finished, table, _): &(Finished, Plain, PageWorld)| {
        txn.lock_table(lock)?;
        table.set(1);
        commit(&mut txn)?;
        finished.keep(txn)
    };
    Play::new((Finished::default(), Plain::new("table", 0), world))
        .actor("writer", move |it| change(connect(&it.2), WRITE, it))
        .actor("alterer", move |it| change(alterer, ALTER, it))
        .check(|_| Ok(()))
}

/// The holder locks a second table, which may renew its permit. The waiter must be woken, and be
/// ordered after the holder's work.
fn publish_vs_waiter() -> Outcome<Cast> {
    let world = open()?;
    let [mut holder, mut waiter] = [connect(&world), connect(&world)];
    holder.lock_table(WRITE)?;
    waiter.lock_table(WRITE)?;
    let awaited = holder.id();
    Play::new((Finished::default(), Plain::new("row", 0), world))
        .actor("holder", move |(finished, row, _)| {
            holder.lock_table(TableLock::Write(TableId(2)))?;
            row.set(1);
            commit(&mut holder)?;
            finished.keep(holder)
        })
        .actor("waiter", move |(finished, row, _)| {
            waiter.wait_for(awaited, Awaited::Writer)?;
            row.set(2);
            finished.keep(waiter)
        })
        .check(|_| Ok(()))
}

/// The ids must differ, and a commit may be visible only if the one before it in the log is.
fn publish_vs_failed_flush() -> Outcome<Cast> {
    type World = (Finished, [OnceLock<(Lsn, Xid)>; 2], PageWorld);
    let world = open()?;
    let writers = [(0, connect_with_credit(&world)?), (1, connect_with_credit(&world)?)];
    let [failing, succeeding] = writers.map(|(nth, mut txn): (usize, _)| {
        move |(finished, logged, _): &World| {
            txn.lock_table(WRITE)?;
            let id = txn.id();
            let flush = |end| {
                logged[nth].get_or_init(|| (end, id));
                let failure = || Error::outcome_unknown("the disk failed");
                if nth == 0 { Err(failure()) } else { Ok(()) }
            };
            match txn.commit(Changes::Rows, |_| {}, flush) {
                Ok(()) | Err(Error::OutcomeUnknown { .. }) => finished.keep(txn),
                other => other.or_broken(),
            }
        }
    });
    Play::new((Finished::default(), Default::default(), world))
        .actor("failing", failing)
        .actor("succeeding", succeeding)
        .check(|(_finished, logged, world)| {
            let mut logged = logged.map(|it| it.into_inner().expect("each has flushed"));
            logged.sort();
            let [first, second] = logged.map(|(_, id)| id);
            ensure!(first != second, ISOLATION, "both transactions have id {}", first.0);
            let mut reader = connect(&world);
            reader.take_snapshot();
            let is_prefix = reader.sees(first) || !reader.sees(second);
            ensure!(is_prefix, ISOLATION, "the second commit is visible without the first");
            Ok(())
        })
}
