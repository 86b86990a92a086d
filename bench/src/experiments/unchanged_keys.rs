//! What the unchanged-key hint costs and saves.
//!
//! An update that is not heap-only tells each B-tree whether its key is unchanged. If so, a full
//! leaf visits the table for its repeated keys, and drops the dead entries before it splits.

use latchwork::{Connection, Index, Options, Query, Result, Table, Type};

use super::Scratch;
use super::controls::UNHINTED_INDEX;
use super::cpu_time::cpu_seconds;
use super::spread::{Spread, interleaved, ratios};

const TABLE: &str = "pairs";
/// The first is the baseline.
const INDEXES: [&str; 2] = [UNHINTED_INDEX, "hinted"];
const ROWS: i64 = 100_000;
const UPDATES: usize = 8;
const ROUNDS: usize = 5;

struct Sample {
    leaves_built: u64,
    leaves: u64,
    entries: u64,
    update_seconds: f64,
    /// Two index-only scans. The first may clean up after the updates.
    scan_seconds: [f64; 2],
}

pub fn run() -> Result<()> {
    println!("{ROWS} rows in full pages, each updated {UPDATES} times with no vacuum");
    for (title, holds_snapshot) in [("alone", false), ("beside an old snapshot", true)] {
        let samples = interleaved(ROUNDS, &INDEXES, |index| measure(index, holds_snapshot))?;
        println!("\n{title:24}{:>20}{:>20}{:>26}", "leaves built", "leaves", "entries");
        for (index, own) in INDEXES.iter().zip(&samples) {
            let count = |of: fn(&Sample) -> u64| Spread::of(own.iter().map(|it| of(it) as f64));
            println!(
                "{index:24}{:20.0}{:20.0}{:26.0}",
                count(|it| it.leaves_built),
                count(|it| it.leaves),
                count(|it| it.entries)
            );
        }
        let time = |of: fn(&Sample) -> f64| ratios(&samples[1], &samples[0], of);
        println!(
            "CPU time with the hint over without: updates {}, first scan {}, second scan {}",
            time(|it| it.update_seconds),
            time(|it| it.scan_seconds[0]),
            time(|it| it.scan_seconds[1])
        );
    }
    Ok(())
}

/// Returns the index's leaves and entries.
fn size(connection: &mut Connection) -> Result<(u64, u64)> {
    let tree = connection.stats()?[0].indexes[0].tree.expect("it is a B-tree");
    Ok((tree.leaf_pages, tree.entries))
}

fn measure(index: &str, holds_snapshot: bool) -> Result<Sample> {
    let mut options = Options::default();
    options.background_threads = false;
    let scratch = Scratch::new("radix-table", options)?;
    let mut connection = scratch.database.connect();
    let table = Table::new(TABLE).required("id", Type::Integer).required("value", Type::Integer);
    connection.create_table(&table.fillfactor(100))?;
    connection.retrying(|it| it.insert_all(TABLE, (0..ROWS).map(|id| (id, 0))))?;
    connection.create_index(TABLE, &Index::btree(index).on("id"))?;
    let (leaves_built, _) = size(&mut connection)?;

    let all = Query::new(TABLE);
    let mut reader = scratch.database.connect();
    let snapshot = holds_snapshot.then(|| reader.begin_snapshot()).transpose()?;
    snapshot.as_ref().map(|snapshot| snapshot.count(&all)).transpose()?;
    let (update_seconds, updated) = cpu_seconds(|| {
        (0..UPDATES).try_for_each(|_| {
            connection
                .retrying(|it| it.update_where(&all, ["id = id", "value = value + 1"]))
                .map(drop)
        })
    });
    updated?;
    drop(snapshot);
    let (leaves, entries) = size(&mut connection)?;

    let ids = Query::new(TABLE).order_by("id").select(["id"]);
    let mut scan_seconds = [0.0; 2];
    for seconds in &mut scan_seconds {
        let transaction = connection.begin()?;
        assert_eq!(transaction.explain(&ids)?.index(), Some(index));
        let scan =
            || transaction.query(&ids)?.map(|row| row?.get::<i64>("id")).sum::<Result<i64>>();
        let (elapsed, sum) = cpu_seconds(scan);
        assert_eq!(sum?, (0..ROWS).sum::<i64>());
        *seconds = elapsed;
    }
    Ok(Sample { leaves_built, leaves, entries, update_seconds, scan_seconds })
}
