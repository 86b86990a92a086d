//! Operations whose cost must not follow what came before them: the rows that have been deleted, the
//! versions that an old snapshot keeps, or the other tables.

use std::path::Path;
use std::time::Instant;

use latchwork::{Connection, Database, Index, IndexKind, Options, Query, Table, Type};
use latchwork_bench_job::{Result, files, median, verdict};

const TABLE: &str = "items";
const BY_ID: &str = "by id";
const MAX_RATIO: f64 = 2.0;
const ROUNDS: usize = 3;

/// Sets up a database of the given size, and returns the microseconds for each operation on it.
type Measure<'a> = &'a dyn Fn(&Database, i64) -> Result<f64>;

fn table(name: impl Into<String>) -> Table {
    Table::new(name).column("id", Type::Integer).column("count", Type::Integer)
}

fn load(database: &Database, kind: IndexKind, rows: i64) -> Result<Connection> {
    let mut connection = database.connect();
    connection.create_table(&table(TABLE))?;
    connection.create_index(TABLE, &Index::new(BY_ID, kind).on("id").unique())?;
    connection.retrying(|it| it.insert_all(TABLE, 0..rows))?;
    Ok(connection)
}

/// Returns the mean microseconds of `operation`, over the numbers below `times`.
fn mean<T>(times: i64, mut operation: impl FnMut(i64) -> latchwork::Result<T>) -> Result<f64> {
    let started = Instant::now();
    (0..times).try_for_each(|n| operation(n).map(drop))?;
    Ok(started.elapsed().as_secs_f64() * 1e6 / times as f64)
}

/// Pushes and pops `pops` rows, behind a backlog five times as long.
fn queue(database: &Database, pops: i64, has_old_snapshot: bool) -> Result<f64> {
    let mut connection = load(database, IndexKind::BTree, 5 * pops)?;
    let mut other = database.connect();
    let _old = has_old_snapshot.then(|| other.begin()).transpose()?;
    mean(pops, |n| {
        connection.retrying(|it| {
            it.insert(TABLE, 5 * pops + n)?;
            let head = it.prefix(BY_ID, ())?.next().expect("there is a backlog")?;
            it.delete(BY_ID, head.get::<i64>("id")?)
        })
    })
}

fn busy_row(database: &Database, updates: i64, kind: IndexKind) -> Result<f64> {
    let mut connection = load(database, kind, 1)?;
    let mut other = database.connect();
    let _old = other.begin()?;
    mean(updates, |n| connection.retrying(|it| it.update(BY_ID, 0, [("count", n)])))
}

/// Empties a table of `peak` rows, and then keeps a few in it. It scans them after each change, and
/// does vacuum's work in line, so that both are timed.
fn drained(database: &Database, peak: i64, kind: IndexKind) -> Result<f64> {
    let mut connection = load(database, kind, peak)?;
    connection.retrying(|it| it.delete_where(&Query::new(TABLE)))?;
    connection.vacuum()?;
    mean(20_000, |n| {
        connection.retrying(|it| it.insert(TABLE, n).and_then(|()| it.delete(BY_ID, n - 10)))?;
        if n % 100 == 0 {
            database.table_layer().vacuum_step(&|| false)?;
        }
        connection.begin()?.count(&Query::new(TABLE))
    })
}

/// Returns a connection that has written to each of `count` new tables.
fn many_tables(database: &Database, count: i64) -> Result<Connection> {
    let mut connection = load(database, IndexKind::BTree, 0)?;
    let names = || (0..count).map(|n| format!("table {n}"));
    let mut transaction = connection.begin_exclusive()?;
    names().try_for_each(|name| transaction.create_table(&table(name)))?;
    transaction.commit()?;
    connection.retrying(|it| names().try_for_each(|name| it.insert(&name, 0)))?;
    Ok(connection)
}

fn commits(database: &Database, tables: i64) -> Result<f64> {
    let mut connection = many_tables(database, tables)?;
    mean(20_000, |n| connection.retrying(|it| it.insert(TABLE, n)))
}

fn definitions(database: &Database, tables: i64, has_old_snapshot: bool) -> Result<f64> {
    drop(many_tables(database, tables)?);
    let [mut connection, mut other] = [(); 2].map(|()| database.connect());
    let _old = has_old_snapshot.then(|| other.begin()).transpose()?;
    mean(tables / 2, |_| {
        connection.create_table(&table("new")).and_then(|()| connection.drop_table("new"))
    })
}

fn compare(parent: &Path, name: &str, size: i64, measure: Measure<'_>) -> Result {
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (size, times) in [size, 10 * size].into_iter().zip(&mut rounds) {
            let directory = files::scratch_in(parent)?;
            times.push(measure(&Database::open(&directory, &Options::default())?, size)?);
        }
    }
    let [small, large] = rounds.map(median);
    let ratio = large / small;
    let verdict = verdict(ratio <= MAX_RATIO);
    println!("{name:48} {size:7} {small:9.2} {large:9.2} {ratio:6.2} {verdict}");
    Ok(())
}

pub(super) fn run(parent: &Path) -> Result {
    let heading = "µs for each operation";
    println!("\n{heading:48} {:>7} {:>9} {:>9} {:>6}", "size", "at it", "at 10x", "ratio");
    for (old, beside) in [(false, ""), (true, ", old snapshot")] {
        let name = format!("push and pop{beside}");
        compare(parent, &name, 6000, &|database, pops| queue(database, pops, old))?;
        let name = format!("create and drop a table{beside}");
        compare(parent, &name, 200, &|database, tables| definitions(database, tables, old))?;
    }
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let name = format!("update one row, old snapshot, {}", kind.name());
        compare(parent, &name, 10_000, &|database, updates| busy_row(database, updates, kind))?;
        let name = format!("change and scan a drained table, {}", kind.name());
        compare(parent, &name, 100_000, &|database, peak| drained(database, peak, kind))?;
    }
    compare(parent, "commit among many tables", 200, &commits)
}
