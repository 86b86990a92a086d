//! Crashes and disk faults inside transactions, vacuum and changes of definition.

use latchwork::{Connection, Durability, Error};
use latchwork_harness::{
    Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, ensure, reached,
};

use super::heap::{WITH_CHAIN, index_keys};
use crate::fixture::aftermath::{open, opened, restarted};
use crate::fixture::isolation::TableOp::{self, Delete, Increment, Insert, SetKey};
use crate::fixture::shorthand::open_database;
use crate::fixture::table::{self, BY_KEY, Step, TABLE, TableLayout, TableWorld, commit};
use crate::fixture::{OrBroken, no_damage, unless_disk_failed};

const FAULTS: &[Fault] = &[Fault::Stop, Fault::ErrorOnce, Fault::Full];
const SURVIVAL: &str = "acknowledged-work-survives";

/// One actor does `work` through a tiny pool while the disk meets `faults`. Recovery must bring
/// back whole transactions.
fn alone(
    layout: &TableLayout,
    faults: &'static [Fault],
    work: fn(&TableWorld) -> Outcome,
) -> Outcome<Cast> {
    Play::new(TableWorld::cramped(layout, faults)?)
        .actor("worker", work)
        .check(TableWorld::check_recovery)
}

/// Two transactions race, and the process may stop at any disk operation. Recovery must bring back
/// whole transactions.
fn together(left: &'static [TableOp], right: &'static [TableOp]) -> Outcome<Cast> {
    Play::new(TableWorld::synced(&TableLayout::TWO_ROWS)?)
        .actor("left", move |world| world.commit(left))
        .actor("right", move |world| world.commit(right))
        .check(TableWorld::check_recovery)
}

pub(super) fn add(suite: &mut Suite) {
    add_transactions(suite);
    add_races(suite);
    let crash =
        |name, about, set_up: fn() -> Outcome<Cast>| Scenario::new(name, about, set_up).crash(2);
    suite
        .scenario(
            crash(
                "heap/crash-in-vacuum",
                "Pruning, index cleanup, freezing and dropping status meet every fault",
                || {
                    let past = |it: &mut Connection| {
                        commit(it, &[Delete(1), Increment(2)])?;
                        table::perform(&mut it.begin()?, Insert(9)).map(drop)
                    };
                    alone(
                        &TableLayout { past, ..TableLayout::TWO_FULL_PAGES },
                        FAULTS,
                        TableWorld::vacuum,
                    )
                },
            )
            .marks(&["dead slot freed", "version frozen", "carried on after an error"]),
        )
        .scenario(
            crash(
                "heap/crash-in-index-build",
                "An index whose build meets a fault is whole or absent",
                || {
                    alone(&WITH_CHAIN, FAULTS, |world| {
                        world.alter(index_keys).and_then(|()| world.commit(&[SetKey(1, Some(8))]))
                    })
                },
            )
            .marks(&["carried on after an error"]),
        )
        .scenario(
            crash(
                "heap/crash-in-compact",
                "A table with large values is copied, and its old files removed",
                || {
                    alone(&TableLayout { padding: 300, ..WITH_CHAIN }, FAULTS, |world| {
                        world.alter(Connection::compact)
                    })
                },
            )
            .marks(&["value stored out of line", "unused file removed"]),
        )
        .scenario(
            crash(
                "heap/crash-in-definitions",
                "The first table is made, filled, renamed and dropped",
                definitions,
            )
            .marks(&["no table", "first name", "second name"]),
        )
        .bug(
            Bug::new(
                "txn/unfinished-taken-as-committed",
                "Recovery and promotion end unfinished transactions as commits",
            )
            .caught_by("generated/standby-crashes", "matches-the-model")
            .caught_by("generated/crashes", "no-leaked-page")
            .caught_by("txn/crash-in-commit", SURVIVAL)
            .caught_by("heap/crash-in-update-vs-prune", "transactions-atomic")
            .caught_by("heap/crash-in-index-build", "transactions-atomic")
            .caught_by("heap/crash-in-compact", "page-exists")
            .caught_by("standby/promotion-with-unfinished-work", "transactions-atomic"),
        )
        .bug(
            Bug::new(
                "txn/catalog-forgotten",
                "A checkpoint does not record that there is a catalog",
            )
            .caught_by("heap/crash-in-definitions", SURVIVAL),
        );
}

/// Adds races between two actors, in each schedule of which the process stops at each disk
/// operation in turn.
fn add_races(suite: &mut Suite) {
    type Part = fn(&TableWorld) -> Outcome;
    let mut add =
        |name, about, layout: TableLayout, focus, [left, right]: [(&'static str, Part); 2]| {
            let set_up = move || {
                let play = Play::new(TableWorld::synced(&layout)?);
                play.actor(left.0, left.1).actor(right.0, right.1).check(TableWorld::check_recovery)
            };
            suite.scenario(Scenario::new(name, about, set_up).crash(2).focus(focus));
        };
    add(
        "heap/crash-in-update-vs-prune",
        "Two writers prune a full page and update in it, and the machine stops",
        TableLayout { rows: 3, padding: 200, ..WITH_CHAIN },
        &["heap page"],
        [
            ("left", |it| it.commit(&[SetKey(1, None)])),
            ("right", |it| it.commit(&[SetKey(2, None)])),
        ],
    );
    add(
        "heap/crash-in-vacuum-vs-scan",
        "A dead row is vacuumed under a reader, and the machine stops",
        TableLayout { past: |it| commit(it, &[Delete(1)]), ..TableLayout::TWO_ROWS },
        &["root"],
        [
            ("reader", |it| it.commit(&[TableOp::Get(1), TableOp::Scan])),
            ("vacuum", TableWorld::vacuum),
        ],
    );
    add(
        "heap/crash-in-build-vs-writer",
        "An index is built beside a writer, and the machine stops",
        WITH_CHAIN,
        &["log sync"],
        [("builder", |it| it.alter(index_keys)), ("writer", |it| it.commit(&[SetKey(1, Some(8))]))],
    );
}

fn add_transactions(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "txn/crash-in-commit",
                "A transaction across several pages and indexes meets every fault",
                || {
                    alone(&TableLayout::TWO_FULL_PAGES, Fault::ALL, |world| {
                        world.commit(&[Increment(1), Delete(8), Insert(9)])
                    })
                },
            )
            .crash(2)
            .marks(&["dirty victim written", "carried on after an error", "halted"]),
        )
        .bug(
            Bug::new(
                "txn/half-statement-kept",
                "A transaction can commit after a statement has failed halfway",
            )
            .caught_by("txn/crash-in-commit", "index-matches-table")
            .caught_by("generated/histories-of-faults", "matches-the-model")
            .caught_by("txn/crash-in-batch", "index-matches-table"),
        )
        .scenario(
            Scenario::new(
                "txn/crash-in-conflict",
                "Two transactions want one row, and the machine stops",
                || {
                    // The right actor is not serializable. If it were, validation would refuse it
                    // even if the check for a second writer of the row were broken.
                    Play::new(TableWorld::synced(&TableLayout::TWO_ROWS)?)
                        .actor("left", |it| it.commit(&[Delete(1), Insert(5)]))
                        .actor("right", |it| it.commit_snapshot(&[Delete(1), Insert(6)]))
                        .check(TableWorld::check_recovery)
                },
            )
            .crash(2)
            .focus(&["heap page"])
            .marks(&["first writer won"]),
        )
        .scenario(
            Scenario::new(
                "txn/crash-in-unique-inserts",
                "Two transactions want one key, and the machine stops",
                || together(&[Insert(5), Delete(1)], &[Insert(5), Delete(2)]),
            )
            .crash(2)
            .focus(&["root"])
            .marks(&["unique key is undecided"]),
        )
        .scenario(
            Scenario::new(
                "txn/commit-vs-checkpoint",
                "A checkpoint falls between a commit's record and its end",
                || {
                    Play::new(TableWorld::synced(&TableLayout::TWO_ROWS)?)
                        .actor("writer", |world| world.commit(&[Increment(1)]))
                        .actor("checkpointer", TableWorld::checkpoint)
                        .check(TableWorld::check_recovery)
                },
            )
            .crash(2)
            .focus(&["transactions", "visible commits"]),
        )
        .bug(
            Bug::new(
                "txn/checkpoint-forgets-logged-commit",
                "A checkpoint lists as running a transaction whose commit lies before it",
            )
            .caught_by("txn/commit-vs-checkpoint", SURVIVAL),
        )
        .scenario(
            Scenario::new(
                "txn/crash-after-read",
                "What a reader has seen of a commit survives a crash",
                || {
                    Play::new(TableWorld::synced(&TableLayout::TWO_ROWS)?)
                        .actor("writer", |world| world.commit(&[Increment(1)]))
                        .actor("reader", TableWorld::observe)
                        .check(TableWorld::check_recovery)
                },
            )
            .crash(2)
            .focus(&["log sync", "heap page"]),
        )
        .bug(
            Bug::new(
                "txn/visible-before-durable",
                "A commit stops running before its record is synced",
            )
            .caught_by("generated/disk-errors-in-races", "matches-the-model")
            .caught_by("txn/crash-after-read", SURVIVAL),
        );
}

/// The names of the database's tables after zero, one, two and three steps of [`definitions`].
const NAMES: [&[&str]; 4] = [&[], &[TABLE], &[BY_KEY], &[]];

/// A database's first table is created, renamed and dropped, and one of those steps may meet a
/// fault. After recovery, the tables must be those of the last step that succeeded, or of one whose
/// outcome is unknown. A table must be whole, and no file may be leaked.
fn definitions() -> Outcome<Cast> {
    let disk = SimDisk::default();
    let options = table::options(6).durability(Durability::Synced);
    let database = open_database(disk.clone(), &options)?;
    disk.explore_faults(&[Fault::Stop, Fault::ErrorOnce]);
    Play::new((disk, database, std::sync::Mutex::new(0..=0)))
        .actor("owner", |(disk, database, possible)| {
            let steps: [Step; 3] = [
                |it| TableLayout::TWO_ROWS.create(it),
                |it| it.rename(TABLE, BY_KEY),
                |it| it.drop_table(BY_KEY),
            ];
            for (done, step) in steps.iter().enumerate() {
                let outcome = step(&mut database.connect());
                let is_unknown = matches!(outcome, Err(Error::OutcomeUnknown { .. }));
                let is_done = unless_disk_failed(disk, outcome)?.is_some();
                let range = done + usize::from(is_done)..=done + usize::from(is_done || is_unknown);
                *possible.lock().expect("a panic ends the job") = range;
                if !is_done {
                    break;
                }
            }
            Ok(())
        })
        .check(move |(disk, database, possible)| {
            let disk = restarted(&disk);
            drop((database, opened(open(&disk, &options))?));
            let mut connection = opened(open(&disk, &options))?.connect();
            no_damage(&connection.check().or_broken()?)?;
            let stats = connection.stats()?;
            let names = Vec::from_iter(stats.iter().map(|table| &*table.name));
            let possible = &NAMES[possible.into_inner().expect("a panic ends the job")];
            ensure!(
                possible.contains(&&names[..]),
                SURVIVAL,
                "the tables are {names:?}, not one of {possible:?}"
            );
            let is_whole = stats.iter().all(|table| (table.rows, table.indexes.len()) == (2, 1));
            ensure!(is_whole, "transactions-atomic", "{stats:?}");
            reached(match names[..] {
                [] => "no table",
                [TABLE] => "first name",
                _ => "second name",
            });
            connection.vacuum().or_broken()?;
            let files = latchwork_facade::disk::Disk::list(&disk)?
                .iter()
                .filter(|it| it.starts_with("data-"))
                .count();
            ensure!(
                names.is_empty() || files == 5,
                "no-leaked-file",
                "there are {files} data files"
            );
            if names.is_empty() {
                TableLayout::TWO_ROWS
                    .create(&mut connection)
                    .and_then(|()| connection.vacuum())
                    .or_broken()?;
                no_damage(&connection.check()?)?;
            }
            Ok(())
        })
}
