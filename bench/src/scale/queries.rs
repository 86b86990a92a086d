//! Queries whose cost must follow what they return: not the size of the table, the product of its
//! rows and a list's items, or the indexes that it happens to have.

use std::path::Path;
use std::time::{Duration, Instant};

use latchwork::serde_json::json;
use latchwork::{Connection, Database, Index, Options, Query, Table, Transaction, Type};
use latchwork_bench_job::{Result, files, median, verdict};
use tempfile::TempDir;

const TABLE: &str = "items";
const MAX_RATIO: f64 = 2.0;
const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(20);
/// The sizes of the table for lookups, and for lists, which have an item for every other row.
const LOOKUP_ROWS: [i64; 2] = [20_000, 200_000];
const LIST_ROWS: [i64; 2] = [1_000, 10_000];

/// Filters that pass one row.
const LOOKUPS: [&str; 3] = [
    r#"doc @> '{"sku": 77}'"#,
    r#"doc @> '{"user": {"id": 77}}'"#,
    r#"doc @> '{"sku": 77, "active": true}'"#,
];
/// Filters on the list `$1`, or else a branch to be repeated for each item `#` and joined by OR.
const LISTS: [&str; 7] = [
    "id = ANY($1)",
    "tags && $1",
    "tags <@ $1",
    "id = #",
    "one = 1 AND id = #",
    "id BETWEEN # AND #",
    "tags @> ARRAY[#]",
];
/// Filters to time with only `id` indexed, and again with every column indexed.
const CHOICES: [&str; 7] = [
    "one = 1 AND id BETWEEN 1000 AND 1019",
    "hashed = 1 AND id BETWEEN 1000 AND 1019",
    r#"doc @> '{"active": true}' AND id BETWEEN 1000 AND 1019"#,
    "one = 1",
    "hashed = 1",
    "shuffled >= 0",
    r#"doc @> '{"active": true}'"#,
];
/// The same, taking only the first few rows.
const FIRST_ROWS: [&str; 4] =
    ["one = 1", "hashed = 1", r#"doc @> '{"active": true}'"#, r#"doc ?| ARRAY['active', 'sku']"#];
const ROWS_TAKEN: usize = 5;
/// Lists of ids are timed with and without the index, with an item for each so many rows.
const LIST_STEPS: [usize; 5] = [1, 3, 5, 7, 20];

/// Runs a query, and returns how many rows it took.
type Run = fn(&Transaction<'_>, &Query) -> latchwork::Result<u64>;

const COUNT: Run = |transaction, query| transaction.count(query);
const TAKE_FIRST: Run =
    |transaction, query| transaction.query(query)?.take(ROWS_TAKEN).map(|row| row.map(|_| 1)).sum();

struct Sample {
    connection: Connection,
    _directory: TempDir,
}

impl Sample {
    fn load(parent: &Path, rows: i64, is_fully_indexed: bool) -> Result<Self> {
        let directory = files::scratch_in(parent)?;
        let mut connection = Database::open(&directory, &Options::default())?.connect();
        let numbers = ["id", "one", "hashed", "shuffled"].into_iter();
        let table = numbers.fold(Table::new(TABLE), |table, it| table.column(it, Type::Integer));
        let table = table.column("tags", "integer[]".parse()?).column("doc", Type::Json);
        connection.create_table(&table)?;
        let row = |id: i64| {
            let doc = json!({"sku": id, "active": true, "user": {"id": id}});
            (id, 1, 1, id * 7919 % rows, vec![id], doc)
        };
        connection.retrying(|it| it.insert_all(TABLE, (0..rows).map(row)))?;
        connection.create_index(TABLE, &Index::btree("id").on("id").unique())?;
        if is_fully_indexed {
            let trees = ["one", "shuffled"].map(|it| Index::btree(it).on(it));
            let inverted = ["tags", "doc"].map(|it| Index::inverted(it).on(it));
            for index in trees.iter().chain(&inverted).chain([&Index::hash("hashed").on("hashed")])
            {
                connection.create_index(TABLE, index)?;
            }
        }
        Ok(Self { connection, _directory: directory })
    }

    /// Returns the mean time of the query in one round, in microseconds, and its count of rows.
    fn time(&mut self, query: &Query, run: Run) -> Result<(f64, u64)> {
        let started = Instant::now();
        let mut runs = 0.0;
        loop {
            let rows = run(&self.connection.begin()?, query)?;
            runs += 1.0;
            if started.elapsed() >= ROUND {
                return Ok((started.elapsed().as_secs_f64() * 1e6 / runs, rows));
            }
        }
    }
}

/// Times a query on each sample in turn, and prints the time for each row that it finds.
fn compare(name: &str, samples: &mut [Sample; 2], queries: [Query; 2], run: Run) -> Result {
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((sample, query), times) in samples.iter_mut().zip(&queries).zip(&mut rounds) {
            let (time, rows) = sample.time(query, run)?;
            if rows == 0 {
                return Err(format!("{name} finds no row").into());
            }
            times.push(time / rows as f64);
        }
    }
    let [first, second] = rounds.map(median);
    let ratio = second / first;
    println!("{name:56} {first:9.2} {second:9.2} {ratio:6.2} {}", verdict(ratio <= MAX_RATIO));
    Ok(())
}

fn filter(text: &str) -> Query {
    Query::new(TABLE).filter(text)
}

fn with_list(text: &str, rows: i64) -> Query {
    let items = (0..rows).step_by(2);
    if text.contains("$1") {
        return filter(text).bind(Vec::from_iter(items));
    }
    let branches = items.map(|item| format!("({})", text.replace('#', &item.to_string())));
    filter(&Vec::from_iter(branches).join(" OR "))
}

pub(super) fn run(parent: &Path) -> Result {
    let heading = |first: &dyn ToString, second: &dyn ToString| {
        let [first, second] = [first, second].map(ToString::to_string);
        println!("\n{:56} {first:>9} {second:>9} {:>6}", "µs for each row found", "ratio");
    };
    let load = |[small, large]: [i64; 2]| -> Result<_> {
        heading(&small, &large);
        Ok([Sample::load(parent, small, true)?, Sample::load(parent, large, true)?])
    };
    let mut samples = load(LIST_ROWS)?;
    for text in LISTS {
        let name = if text.contains('#') { &format!("({text}) OR ...") } else { text };
        compare(name, &mut samples, LIST_ROWS.map(|rows| with_list(text, rows)), COUNT)?;
    }
    samples = load(LOOKUP_ROWS)?;
    for text in LOOKUPS {
        compare(text, &mut samples, [text; 2].map(filter), COUNT)?;
    }
    heading(&"1 index", &"6 indexes");
    samples[0] = Sample::load(parent, LOOKUP_ROWS[1], false)?;
    for text in CHOICES {
        compare(text, &mut samples, [text; 2].map(filter), COUNT)?;
    }
    for text in FIRST_ROWS {
        let name = format!("{text}, first {ROWS_TAKEN} rows");
        compare(&name, &mut samples, [text; 2].map(filter), TAKE_FIRST)?;
    }
    heading(&"scan", &"index");
    for step in LIST_STEPS {
        let ids = Vec::from_iter((0..LOOKUP_ROWS[1]).step_by(step));
        let query = filter("id = ANY($1)").bind(ids);
        let name = format!("id = ANY($1), with 1 id in {step}");
        compare(&name, &mut samples, [query.clone().without_index(), query], COUNT)?;
    }
    Ok(())
}
