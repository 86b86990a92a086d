//! Salvage, onto a disk that fails.

use std::sync::OnceLock;

use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors};
use latchwork_harness::{ensure, reached};

use super::shipping::is_unfinished;
use crate::fixture::aftermath::{after_restart, open, opened};
use crate::fixture::isolation::Rows;
use crate::fixture::isolation::TableOp::{Delete, Increment, Insert};
use crate::fixture::shorthand::{open_database, salvage};
use crate::fixture::table::{self, BY_ID, TABLE, TableLayout, audit, commit, perform};
use crate::fixture::{BuiltOnce, OrBroken, unless_disk_failed};

const MATCHES: &str = "salvage-matches-recovery";

pub(super) fn add(suite: &mut Suite) {
    let about = "A salvage that stops anywhere is whole, or does not open and is replaced";
    suite
        .scenario(
            Scenario::new("recovery/salvage-vs-target-faults", about, failing_target)
                .crash(2)
                .marks(&["salvage is whole", "salvage is refused"]),
        )
        .bug(
            Bug::new("recovery/salvage-opens-unfinished", "A salvage writes a real control file")
                .caught_by("recovery/salvage-vs-target-faults", MATCHES),
        )
        .bug(
            Bug::new(
                "recovery/salvage-commits-unfinished",
                "Salvage takes a transaction that never ended to have committed",
            )
            .caught_by("recovery/salvage-vs-target-faults", MATCHES),
        );
}

/// Returns the disk of a database that has lost power with a transaction open, and its rows.
fn crashed() -> Outcome<(SimDisk, Rows)> {
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &table::options(48))?;
    let mut connection = database.connect();
    TableLayout::TWO_ROWS.create(&mut connection)?;
    commit(&mut connection, &[Increment(2)])?;
    let rows = audit(&database)?;
    let mut unfinished = connection.begin()?;
    perform(&mut unfinished, Delete(1)).and(perform(&mut unfinished, Insert(5)))?;
    database.sync()?;
    Ok((disk.after_power_loss(Survivors::None), rows))
}

fn failing_target() -> Outcome<Cast> {
    static CRASHED: BuiltOnce<(SimDisk, Rows)> = BuiltOnce::new();
    let (source, rows) = CRASHED.get(crashed)?;
    let target = SimDisk::default();
    target.explore_faults(&[Fault::Stop, Fault::ErrorOnce]);
    Play::new((source.copy(), target, OnceLock::new()))
        .actor("salvage", |(source, target, finished)| {
            let report = unless_disk_failed(target, salvage(source, target, &table::options(48)))?;
            finished.get_or_init(|| report.is_some());
            Ok(())
        })
        .check(move |(source, target, finished)| {
            let has_finished = finished.get() == Some(&true);
            after_restart(&target, has_finished, |target| {
                let found = latchwork_storage::recovery::require_database(&target);
                if !has_finished && found.as_ref().is_err_and(is_unfinished) {
                    reached("salvage is refused");
                    let again = salvage(&source, &target, &table::options(48));
                    ensure!(again.is_ok(), "failed-copy-is-replaced", "the next gives {again:?}");
                } else {
                    reached("salvage is whole");
                }
                let copy = opened(open(&target, &table::options(48)))?;
                let indexes = copy.connect().begin().or_broken()?.indexes(TABLE);
                let has_index = indexes.iter().flatten().any(|index| index.name == BY_ID);
                ensure!(has_index, MATCHES, "the copy's indexes are {indexes:?}");
                let copied = audit(&copy)?;
                ensure!(copied == *rows, MATCHES, "the copy has {copied:?}");
                Ok(())
            })
        })
}
