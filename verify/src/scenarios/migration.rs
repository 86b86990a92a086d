//! Opening a database of format version 1, and dividing its catalog, on a disk that fails.
//!
//! `fixture/version-1` is a database that version 1 left open. Its tables `a`, `b` and `c` each have
//! the rows 1 and 2, the second of which is only in the log, and `a` has an index. A transaction that
//! dropped `b` was still running.

use std::sync::Mutex;

use latchwork::{Connection, Database, Durability, Error, Query};
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite};
use latchwork_harness::{ensure, reached};

use crate::fixture::aftermath::{open, opened, restarted};
use crate::fixture::{OrBroken, locked, no_damage, table, unless_disk_failed};

const SURVIVAL: &str = "acknowledged-work-survives";
const VERSION_FIRST: &str = "version-before-format";

macro_rules! stored {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../fixture/version-1/", $name)))),*]
    };
}

const FILES: &[(&str, &[u8])] = stored!(
    "control",
    "durable",
    "log-000000000000",
    "data-0",
    "data-1",
    "data-2",
    "data-3",
    "data-4",
    "data-5",
    "data-6",
    "data-7",
    "data-8"
);

/// The names of the tables before and after the drop.
const NAMES: [&[&str]; 2] = [&["a", "b", "c"], &["a", "b"]];

pub(super) fn add(suite: &mut Suite) {
    let name = "recovery/crash-in-migration";
    let about =
        "A crashed database of version 1 is opened, and loses a table, while the disk fails";
    suite
        .scenario(Scenario::new(name, about, migration).crash(2).marks(&[
            "catalog of version 1 divided",
            "still version 1",
            "migrated",
        ]))
        .bug(
            Bug::new(
                "recovery/migration-loses-tables",
                "Changing one table of a version 1 catalog drops the others",
            )
            .caught_by(name, SURVIVAL),
        )
        .bug(
            Bug::new(
                "recovery/migration-keeps-old-version",
                "The control file says version 1, whose release would misread the catalog",
            )
            .caught_by(name, VERSION_FIRST),
        );
}

fn migration() -> Outcome<Cast> {
    let disk = SimDisk::default();
    for (name, bytes) in FILES {
        let file = disk.open(name, Mode::Create)?;
        file.write_at(0, bytes).and_then(|()| file.sync())?;
    }
    disk.sync_names()?;
    disk.explore_faults(&[Fault::Stop, Fault::ErrorOnce, Fault::Full]);
    let options = || table::options(12).durability(Durability::Synced);
    Play::new((disk, Mutex::new((0..=0, None::<Database>))))
        .actor("owner", move |(disk, outcome)| {
            let Some(database) = unless_disk_failed(disk, open(disk, &options()))? else {
                return Ok(());
            };
            let dropped = database.connect().drop_table("c");
            let is_unknown = matches!(dropped, Err(Error::OutcomeUnknown { .. }));
            let is_done = unless_disk_failed(disk, dropped)?.is_some();
            let possible = usize::from(is_done)..=usize::from(is_done || is_unknown);
            *locked(outcome) = (possible, Some(database));
            Ok(())
        })
        .check(move |(disk, outcome)| {
            let (possible, database) = outcome.into_inner().expect("a panic ends the job");
            let disk = restarted(&disk);
            drop(database);
            const VERSION_AT: usize = 8;
            let is_migrated = disk.peek("control").is_some_and(|it| it[VERSION_AT] == 2);
            reached(if is_migrated { "migrated" } else { "still version 1" });

            let mut connection = opened(open(&disk, &options()))?.connect();
            let names = whole_tables(&mut connection)?;
            ensure!(
                NAMES[possible].iter().any(|possible| names == *possible),
                SURVIVAL,
                "the tables are {names:?}"
            );
            ensure!(is_migrated || names == NAMES[0], VERSION_FIRST, "the catalog has changed");
            connection.rename("a", "z").and_then(|()| connection.vacuum()).or_broken()?;
            let renamed = whole_tables(&mut connection)?;
            ensure!(renamed[0] == "z" && renamed[1..] == names[1..], SURVIVAL, "then {renamed:?}");
            let files = disk.list()?.iter().filter(|name| name.starts_with("data-")).count();
            ensure!(files == 3 + 2 * names.len(), "no-leaked-file", "there are {files} data files");
            Ok(())
        })
}

/// Checks that the database is sound and that each table has its rows, and returns their names.
fn whole_tables(connection: &mut Connection) -> Outcome<Vec<String>> {
    no_damage(&connection.check().or_broken()?)?;
    let transaction = connection.begin().or_broken()?;
    let names = Vec::from_iter(transaction.tables().into_iter().map(|table| table.name));
    for name in &names {
        let rows = transaction.count(&Query::new(name)).or_broken()?;
        ensure!(rows == 2, SURVIVAL, "{name:?} has {rows} rows");
    }
    Ok(names)
}
