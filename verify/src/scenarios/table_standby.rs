//! Snapshots on a standby, racing with the replay of pruning, index cleanup and drops.
//!
//! Here replay never waits for a reader. If it removes something that a snapshot needs, the reader must
//! be told that its snapshot is too old, and never get a wrong answer.

use latchwork::{Connection, Database, Error, Index, IndexKind};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, Suite, ensure, reached};

use super::heap::SHARED_KEY;
use crate::fixture::aftermath::{open, opened, restarted};
use crate::fixture::isolation::TableOp::{self, Delete, Find, Get, Increment, Insert, Scan, SetId};
use crate::fixture::locked;
use crate::fixture::pair::StandbyPair;
use crate::fixture::shorthand::open_standby;
use crate::fixture::table::{
    self, BY_ID, Step, TABLE, TableLayout, TableWorld, audit, commit, perform,
};
use crate::fixture::{OrBroken, no_damage, unless_disk_failed};

const ISOLATION: &str = "snapshot-isolation";

/// The primary takes `steps` and the standby replays them, while one transaction on the standby
/// runs `reads`.
fn read_during_replay(
    layout: &TableLayout,
    steps: &'static [Step],
    reads: &'static [TableOp],
) -> Outcome<Cast> {
    Play::new(StandbyPair::open(layout)?)
        .actor("reader", move |pair| pair.read(reads))
        .actor("primary and replay", move |pair| pair.advance(steps))
        .check(|pair| no_damage(&pair.replica.connect().check().or_broken()?))
}

pub(super) fn add(suite: &mut Suite) {
    let about = "A backup starts from a checkpoint that fell inside a rollback";
    suite
        .scenario(
            Scenario::new("standby/rollback-vs-checkpoint", about, rollback_during_checkpoint)
                .dfs(2),
        )
        .bug(
            Bug::new(
                "txn/checkpoint-forgets-logged-abort",
                "A checkpoint lists as running a transaction whose abort lies before it",
            )
            .caught_by("standby/rollback-vs-checkpoint", "fresh-snapshot-served"),
        );
    const OUTCOMES: &[&str] = &["snapshot too old", "snapshot served"];
    suite
        .scenario(
            Scenario::new(
                "standby/snapshot-vs-pruning",
                "A snapshot reads a row while its old version is pruned",
                || {
                    const STEPS: &[Step] =
                        &[|it| commit(it, &[Increment(1), Increment(2)]), Connection::vacuum];
                    read_during_replay(&TableLayout::TWO_ROWS, STEPS, &[Get(1), Get(2)])
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .pct(100)
            .focus(&["redone page", "heap page"])
            .marks(OUTCOMES),
        )
        .bug(
            Bug::new(
                "standby/pruning-unnoticed",
                "A snapshot reads a page that was pruned past it",
            )
            .caught_by("generated/replay-vs-reads", "matches-the-model")
            .caught_by("generated/histories-of-a-standby", "matches-the-model")
            .caught_by("standby/snapshot-vs-pruning", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "standby/snapshot-vs-index-cleanup",
                "A chain is deleted and its entry removed, while its page stays as it is",
                || {
                    const STEPS: &[Step] =
                        &[|it| commit(it, &[Delete(1)]), |it| commit(it, &[SetId(2, 9)])];
                    read_during_replay(&SHARED_KEY, STEPS, &[Get(1), Find(1)])
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .pct(100)
            .focus(&["redone page", "root"])
            .marks(OUTCOMES),
        )
        .bug(
            Bug::new(
                "standby/horizon-ignores-chain",
                "The horizon of removed entries leaves out a chain's later members",
            )
            .caught_by("standby/snapshot-vs-index-cleanup", ISOLATION),
        )
        .scenario(
            Scenario::new(
                "standby/snapshot-vs-drop",
                "A snapshot reads a table while its files are removed",
                || {
                    read_during_replay(
                        &TableLayout::TWO_ROWS,
                        &[|it| it.drop_table(TABLE)],
                        &[Get(1), Scan],
                    )
                },
            )
            .dfs(2)
            .pct(100)
            .marks(&["snapshot too old", "snapshot served", "table is gone"]),
        )
        .bug(
            Bug::new(
                "standby/cleanup-unnoticed",
                "A snapshot is not told that entries or files have gone",
            )
            .caught_by("standby/snapshot-vs-index-cleanup", ISOLATION)
            .caught_by("standby/snapshot-vs-drop", "page-exists"),
        )
        .scenario(
            Scenario::new(
                "standby/reader-vs-replacement",
                "A snapshot reads through an index while it is dropped, and another takes its name",
                reader_vs_replacement,
            )
            .dpor_bounded(2)
            .dfs(2)
            .marks(OUTCOMES),
        )
        .bug(
            Bug::new(
                "standby/removal-unnoticed",
                "A snapshot is not told that the files of its table or index were removed",
            )
            .caught_by("standby/snapshot-vs-drop", "page-exists")
            .caught_by("standby/reader-vs-replacement", "page-exists"),
        )
        .scenario(
            Scenario::new(
                "standby/promotion-with-unfinished-work",
                "A standby with half a transaction is promoted, and crashes",
                promotion,
            )
            .crash(2)
            .marks(&["promoted", "still a standby"]),
        );
}

/// One transaction drops an index and builds another with the same name, so every snapshot has an
/// index of that name. A reader of the old one must be served or be told that it is too old.
fn reader_vs_replacement() -> Outcome<Cast> {
    const REPLACE: Step = |connection| {
        let mut transaction = connection.begin_exclusive()?;
        transaction.drop_index(BY_ID)?;
        transaction.create_index(TABLE, &Index::new(BY_ID, IndexKind::Hash).on("id").unique())?;
        transaction.commit()
    };
    let layout = TableLayout { by_id: IndexKind::Hash, ..TableLayout::TWO_ROWS };
    read_during_replay(&layout, &[REPLACE, Connection::vacuum], &[Get(1)])
}

/// A transaction rolls back during a checkpoint, and a standby starts from a backup taken
/// afterwards. If the standby took that transaction to be still running, its snapshots would stay
/// older than all later pruning, and even a new one would be refused.
fn rollback_during_checkpoint() -> Outcome<Cast> {
    Play::new(TableWorld::open(&TableLayout::TWO_ROWS)?)
        .actor("quitter", |world| world.roll_back(&[Delete(1)]))
        .actor("checkpointer", |world| Ok(world.database.checkpoint()?))
        .check(|world| {
            let pair = StandbyPair::of(world)?;
            pair.advance(&[|it| commit(it, &[Increment(2)]), Connection::vacuum])?;
            let read = perform(&mut pair.replica.connect().begin()?, Scan);
            ensure!(read.is_ok(), "fresh-snapshot-served", "with the replay over, {read:?}");
            Ok(())
        })
}

/// A standby has replayed the writes of a transaction that never ends. It is promoted, and may stop
/// at any point. The transaction must count as aborted, both before and after a restart.
fn promotion() -> Outcome<Cast> {
    let unfinished: Step = |connection| {
        let mut transaction = connection.begin()?;
        [Delete(1), Insert(5)]
            .into_iter()
            .try_for_each(|op| perform(&mut transaction, op).map(drop))?;
        std::mem::forget(transaction);
        Ok(())
    };
    let pair = StandbyPair::open(&TableLayout::TWO_ROWS)?;
    let options = table::options(48);
    pair.advance(&[unfinished])?;
    pair.standby_disk.explore_faults(&[Fault::Stop]);
    Play::new(pair)
        .actor("promoter", |pair| {
            let standby = locked(&pair.standby).take().expect("one actor has it");
            unless_disk_failed(&pair.standby_disk, standby.promote()).map(drop)
        })
        .check(move |StandbyPair { standby_disk: disk, replica: before, states, .. }| {
            let is_undone = |database: &Database| {
                let rows = audit(database)?;
                ensure!(rows == locked(&states)[0], "transactions-atomic", "the rows are {rows:?}");
                Ok(())
            };
            if disk.struck().is_none() {
                is_undone(&before)?;
            }
            let disk = restarted(&disk);
            let database = match open(&disk, &options) {
                Err(Error::IsStandby) => opened(open_standby(disk, &options)?.promote())
                    .inspect(|_| reached("still a standby")),
                primary => opened(primary).inspect(|_| reached("promoted")),
            }?;
            is_undone(&database)?;
            // If the unfinished transaction's id were given out again, this commit would also make
            // that transaction's writes visible.
            commit(&mut database.connect(), &[Increment(2)]).or_broken()?;
            let ids = Vec::from_iter(audit(&database)?.into_keys());
            ensure!(ids == [1, 2], "ids-never-reused", "the rows are {ids:?}");
            Ok(())
        })
}
