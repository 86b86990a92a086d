//! The log's ring against its locked tail, in transactions that insert rows.

use latchwork::{Database, Durability, Index, Options, Table, Type};
use latchwork_bench_job::files::{memory_directory, scratch_in};
use latchwork_lab::variants::Variant;

use super::spread::{interleaved, ratios};
use super::timing::{in_parallel, median};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROWS: usize = 480_000;
const ROUNDS: usize = 7;
const TAILS: [&str; 2] = ["locked-log", "ring-log"];

pub fn run() -> Result<()> {
    println!("rows  threads  durability  thousand transactions/s: locked, ring   ratio (range)");
    for (rows, durability) in
        [(1, Durability::Written), (10, Durability::Written), (1, Durability::Buffered)]
    {
        for threads in [1, 2, 16] {
            let rates = interleaved(ROUNDS, &TAILS, |tail| rate(tail, durability, threads, rows))?;
            let ratio = ratios(&rates[1], &rates[0], |&rate| rate);
            let [locked, ring] = [0, 1].map(|tail| median(rates[tail].clone()) / 1000.0);
            println!(
                "{rows:4}  {threads:7}  {:10}  {locked:31.0} {ring:5.0}   {ratio}",
                format!("{durability:?}"),
            );
        }
    }
    Ok(())
}

/// Returns the transactions a second that fill a new table, which has a unique hash index.
fn rate(tail: &str, durability: Durability, threads: usize, rows: usize) -> Result<f64> {
    let directory = scratch_in(&memory_directory(1 << 30)).map_err(|error| error.to_string())?;
    let mut options = Options::default().durability(durability).mapped_log(true);
    Variant::named(tail).expect("the lab has this variant").apply_to_log(&mut options.storage);
    let database = Database::open(&directory, &options)?;
    let table = Table::new("job").required("key", Type::Integer).required("payload", Type::Bytes);
    database.connect().create_table(&table)?;
    database.connect().create_index("job", &Index::hash("by_key").on("key").unique())?;
    let transactions = ROWS / rows;
    let seconds = in_parallel(threads, |thread| {
        let mut connection = database.connect();
        for first in (thread..transactions).step_by(threads).map(|number| number * rows) {
            let new_rows = || (first..first + rows).map(|key| (key, [0u8; 16]));
            connection.retrying(|it| it.insert_all("job", new_rows())).expect("the insert works");
        }
    });
    assert_eq!(database.connect().stats()?[0].rows, ROWS as u64);
    Ok(transactions as f64 / seconds)
}
