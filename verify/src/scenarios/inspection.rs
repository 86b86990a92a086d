//! Checks that the tools that never write to a crashed database show what recovery will find in it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use latchwork::{Connection, Database, Durability, Index, Inspector, Options, Query, Standby};
use latchwork::{Table, TableStats, Type};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Weakening};
use latchwork_harness::{ensure, once_for, reached, unobserved};
use latchwork_storage::index::hash::HashShape;

use crate::fixture::aftermath::{after_restart, open, opened};
use crate::fixture::inspection::{DiskDump, expect_count, log_lines, mentions, pages};
use crate::fixture::shorthand::open_database;
use crate::fixture::{BuiltOnce, OrBroken, no_damage, table, unless_disk_failed};

const SURVIVAL: &str = "acknowledged-work-survives";
/// The number of rows that the set-up leaves in the table.
const ROWS_BEFORE: u64 = 4;

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "recovery/inspection-after-crash",
                "The inspector, a read-only opening and a backup show what recovery will find",
                crash_in_commit,
            )
            .crash(2)
            .marks(&["commit listed", "commit not listed"]),
        )
        .bug(
            Bug::new("recovery/commit-only-in-cache", "A table's commit is never really synced")
                .weakens(Weakening::IgnoreSync("log-"))
                .caught_by("recovery/inspection-after-crash", SURVIVAL),
        );
}

fn options() -> Options {
    let mut options = table::options(48).retained_log_bytes(1 << 20).log_segment_bytes(8 << 10);
    let shape =
        HashShape { entries_per_page: 2, ffactor: Some(4), ..HashShape::new(75, table::HASH_SEED) };
    options.tables.hash_shape = Some(shape);
    options.durability(Durability::Synced)
}

/// Gives the database a history that leaves most kinds of record in the log, and most kinds of slot
/// in the pages.
fn past(it: &mut Connection) -> latchwork::Result<()> {
    let rows = |filter| Query::new("t").filter(filter);
    let columns = [("id", Type::Integer), ("x", Type::Float), ("ok", Type::Bool)];
    let table = columns.into_iter().fold(Table::new("t"), |it, (name, of)| it.column(name, of));
    it.create_table(&table.column("text", Type::Text))?;
    it.create_index("t", &Index::btree("tree").on("id").include("ok"))?;
    it.create_index("t", &Index::hash("hash").on("id"))?;
    it.create_index("t", &Index::btree("dropped").on("x"))?;
    it.drop_index("dropped")?;
    let mut rng = fastrand::Rng::with_seed(0);
    let noise = String::from_iter((0..300).map(|_| rng.alphanumeric()));
    let texts = ["short", &"long".repeat(100), &noise];
    it.retrying(|it| {
        (0..9).try_for_each(|id| it.insert("t", (id, None::<f64>, true, texts[id as usize % 3])))
    })?;
    it.retrying(|it| it.update_where(&rows("id = 0"), ["x = 1"]))?;
    it.retrying(|it| it.delete_where(&rows("id >= 4")))?;
    it.begin()?.insert("t", 99)?;
    it.vacuum()
}

/// The process stops somewhere in a transaction. Whether or not the commit survived, each tool must
/// agree with a real recovery of the same disk.
fn crash_in_commit() -> Outcome<Cast> {
    static IMAGE: BuiltOnce<SimDisk> = BuiltOnce::new();
    let image = IMAGE.get(|| {
        let disk = SimDisk::default();
        past(&mut open_database(disk.clone(), &options())?.connect())?;
        Ok(disk)
    })?;
    let disk = image.copy();
    let database = open_database(disk.clone(), &options())?;
    disk.explore_faults(&[Fault::Stop]);
    Play::new((disk, database, AtomicBool::new(false)))
        .actor("writer", |(disk, database, is_owed)| {
            let outcome = database.connect().retrying(|it| {
                it.update("hash", 3, [("x", 0.5)])?;
                it.update("hash", 3, [("x", 1.5)])?;
                it.insert("t", (7, 2.5, false, "newest"))
            });
            is_owed.store(unless_disk_failed(disk, outcome)?.is_some(), Relaxed);
            Ok(())
        })
        .check(|(disk, _database, is_owed)| {
            let is_owed = is_owed.into_inner();
            after_restart(&disk, is_owed, |disk| {
                let recovered = stats(&opened(open(&disk.copy(), &options()))?)?;
                let is_committed = recovered.rows > ROWS_BEFORE;
                ensure!(is_committed || !is_owed, SURVIVAL, "the table is {recovered:?}");
                reached(if is_committed { "commit listed" } else { "commit not listed" });
                let dump = unobserved(|| DiskDump::of(&disk))?;
                unobserved(|| list_log(&dump, &recovered))?;
                // These tools all start with a recovery, so what they show depends only on its
                // outcome.
                once_for(is_committed, || unobserved(|| inspect(&dump, &recovered)))
            })
        })
}

/// Runs the structure check, and returns the table's statistics.
fn stats(database: &Database) -> Outcome<TableStats> {
    no_damage(&database.connect().check().or_broken()?)?;
    Ok(database.connect().stats()?.remove(0))
}

/// Checks that the inspector notices the crash, and lists the commit exactly if recovery found it.
fn list_log(dump: &DiskDump, recovered: &TableStats) -> Outcome {
    let inspector = Inspector::open(dump.path())?;
    ensure!(inspector.is_left_open(), "crash-noticed", "{inspector:?} takes it to be closed");
    let log = log_lines(&inspector)?;
    let since_vacuum = log.iter().rev().take_while(|line| !line.starts_with("frozen"));
    let commits = since_vacuum.filter(|line| line.starts_with("commit")).count();
    expect_count("commits", commits as u64, recovered.rows - ROWS_BEFORE)
}

/// Checks the inspector's pages, a read-only opening and a restored backup against `recovered`.
fn inspect(dump: &DiskDump, recovered: &TableStats) -> Outcome {
    let inspector = Inspector::open(dump.path())?;
    let log = log_lines(&inspector)?;
    expect_count("files", inspector.owners()?.len() as u64, 4)?;
    let [rows, tree, hash] = ["t", "tree", "hash"].map(|name| pages(&inspector, name));
    let mut tree = tree?;
    tree.retain(|page| page.fields.contains(&("state", "live".into())));
    expect_count("leaf entries", mentions(&tree, "rows ("), recovered.indexes[0].entries)?;
    expect_count("hash entries", mentions(&hash?, "row ("), recovered.indexes[1].entries)?;
    expect_count("frozen rows", mentions(&rows?, "frozen"), ROWS_BEFORE)?;

    let reader = Database::open_read_only(dump.path(), &options()).or_broken()?;
    expect_count("rows to a reader", stats(&reader)?.rows, recovered.rows)?;
    let copy = dump.path().join("backup");
    latchwork::backup(dump.path(), &copy).or_broken()?;
    Standby::open(&copy, &options())?.promote()?.close()?;
    let restored = Database::open(&copy, &options().create_if_missing(false))?;
    expect_count("rows in a backup", stats(&restored)?.rows, recovered.rows)?;

    // With the control file ruined, the inspector must work out the sizes of pages and segments
    // from the other files.
    std::fs::write(dump.path().join("control"), "LATCHWRK")?;
    let inspector = Inspector::open(dump.path())?;
    no_damage(&inspector.unsound_pages()?)?;
    expect_count(
        "records with no control file",
        log_lines(&inspector)?.len() as u64,
        log.len() as u64,
    )
}
