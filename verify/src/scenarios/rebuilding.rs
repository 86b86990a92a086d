//! Rebuilding an index that another version of Unicode built, on a disk that fails or beside other
//! transactions.

use std::sync::Mutex;

use latchwork::expr::Versions;
use latchwork::{Connection, Database, Durability, Error, Index, Options, Query, Table, Type};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite};
use latchwork_harness::{ensure, reached};

use crate::fixture::aftermath::{open, opened, restarted};
use crate::fixture::shorthand::{back_up, open_standby};
use crate::fixture::{OrBroken, data_files, locked, no_damage, table, unless_disk_failed};

const AGREEMENT: &str = "index-matches-table";
const WORDS: &str = "words";
const BY_WORD: &str = "by word";

pub(super) fn add(suite: &mut Suite) {
    let crash = "recovery/crash-in-rebuild";
    let about = "Opening rebuilds an outdated index, and a row is inserted, while the disk fails";
    let marks = &["outdated index rebuilt", "outdated index abandoned"];
    suite.scenario(Scenario::new(crash, about, crash_in_rebuild).crash(2).marks(marks));

    let race = "standby/rebuild-at-promotion";
    let about = "Promotion rebuilds an outdated index beside a transaction that reads and inserts";
    let marks = &["table scanned for an outdated index", "inserted after the rebuild"];
    suite.scenario(Scenario::new(race, about, rebuild_at_promotion).pct(300).marks(marks));

    suite
        .bug(
            Bug::new(
                "recovery/outdated-index-trusted",
                "A change of Unicode's version is overlooked",
            )
            .caught_by(crash, AGREEMENT),
        )
        .bug(
            Bug::new("standby/outdated-index-searched", "A lookup by name reads an outdated index")
                .caught_by(race, AGREEMENT),
        );
}

fn options() -> Options {
    table::options(12).durability(Durability::Synced)
}

/// Makes a table with the word `A`. Its index lacks that row's key, as one from another build may.
fn with_outdated_index() -> latchwork::Result<SimDisk> {
    let disk = SimDisk::default();
    let database = open(&disk, &options())?;
    let mut connection = database.connect();
    connection.create_table(&Table::new(WORDS).column("word", Type::Text))?;
    connection.create_index(WORDS, &Index::btree(BY_WORD).on("lower(word)"))?;
    database.table_layer().record_versions(BY_WORD, Versions::NONE)?;
    insert(&mut connection, "A")?;
    let other = Versions { unicode: [1, 1, 0], ..Versions::CURRENT };
    database.table_layer().record_versions(BY_WORD, other)?;
    drop(connection);
    database.close().map(|()| disk)
}

fn insert(connection: &mut Connection, word: &str) -> latchwork::Result<()> {
    connection.retrying(|it| it.insert(WORDS, word))
}

/// Inserts `B`, and returns false if that is refused because the database or the index is not ready.
fn try_to_insert(connection: &mut Connection) -> latchwork::Result<bool> {
    match insert(connection, "B") {
        Err(Error::IsStandby | Error::InvalidOption(_)) => Ok(false),
        inserted => inserted.map(|()| true),
    }
}

fn has(connection: &mut Connection, key: &str) -> latchwork::Result<bool> {
    Ok(connection.begin()?.get(BY_WORD, key)?.is_some())
}

/// Checks that the index is in use, and has `A`, and `B` if that was surely inserted.
fn check_rebuilt(database: &Database, has_inserted: bool) -> Outcome {
    let connection = &mut database.connect();
    ensure!(has(connection, "a").or_broken()?, AGREEMENT, "A is not found");
    ensure!(has(connection, "b").or_broken()? || !has_inserted, AGREEMENT, "B is not found");
    let query = Query::new(WORDS).filter("lower(word) = 'a'");
    let plan = connection.begin().and_then(|it| it.explain(&query)).or_broken()?;
    ensure!(plan.index() == Some(BY_WORD), "planned-index", "{plan}");
    no_damage(&connection.check().or_broken()?)
}

fn crash_in_rebuild() -> Outcome<Cast> {
    let disk = with_outdated_index().or_broken()?;
    disk.explore_faults(&[Fault::Stop, Fault::ErrorOnce, Fault::Full]);
    Play::new((disk, Mutex::new((false, None::<Database>))))
        .actor("owner", |(disk, outcome)| {
            let Some(database) = unless_disk_failed(disk, open(disk, &options()))? else {
                return Ok(());
            };
            let inserted = unless_disk_failed(disk, try_to_insert(&mut database.connect()))?;
            *locked(outcome) = (inserted == Some(true), Some(database));
            Ok(())
        })
        .check(|(disk, outcome)| {
            let (has_inserted, database) = outcome.into_inner().expect("a panic ends the job");
            let disk = restarted(&disk);
            drop(database);
            let database = opened(open(&disk, &options()))?;
            check_rebuilt(&database, has_inserted)?;
            database.connect().vacuum().or_broken()?;
            // Two heaps each for the catalog and the table, and the index.
            let files = data_files(&disk)?;
            ensure!(files.len() == 5, "no-leaked-file", "the data files are {files:?}");
            Ok(())
        })
}

fn rebuild_at_promotion() -> Outcome<Cast> {
    let copy = SimDisk::default();
    back_up(with_outdated_index().or_broken()?, &copy).or_broken()?;
    let standby = open_standby(copy, &options()).or_broken()?;
    Play::new((standby.database(), Mutex::new(Some(standby)), Mutex::new(false)))
        .actor("promoter", |(_, standby, _)| {
            let standby = locked(standby).take().expect("it is promoted once");
            standby.promote().map(drop).or_broken()
        })
        .actor("client", |(database, _, has_inserted)| {
            let connection = &mut database.connect();
            ensure!(has(connection, "a").or_broken()?, AGREEMENT, "A is not found");
            if try_to_insert(connection).or_broken()? {
                reached("inserted after the rebuild");
                *locked(has_inserted) = true;
            }
            Ok(())
        })
        .check(|(database, _, has_inserted)| check_rebuilt(&database, *locked(&has_inserted)))
}
