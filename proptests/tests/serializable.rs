//! Transactions that overlap at random give the answers that they give alone, in the order of their
//! commits. The oracle is a second database, which runs them one at a time and by scans where it can.

use std::time::Duration;

use fastrand::Rng;
use latchwork::{Conflict, Connection, Database, Durability, Error, Index, Options, Query};
use latchwork::{Row, Table, Transaction, Type, Value};
use latchwork_harness::SimDisk;
use latchwork_proptests::{open_database, seeded_runner};
use latchwork_storage::index::hash::{HashCode, HashShape};
use proptest::prelude::{Strategy, any};

const FILTERS: &[&str] = &[
    "id = $1",
    "id BETWEEN $1 AND $1 + 3",
    "id IN ($1, $1 + 5, $1 + 9) AND b > 5",
    "a = $1",
    "a IN ($1, $1 + 1)",
    "a + b >= $1 AND a + b < $1 + 2",
    "b = $1 AND a > 8",
    "ARRAY[a, b] @> ARRAY[$1]",
    "ARRAY[a, b] @> ARRAY[$1, $1 + 1]",
    "ARRAY[a, b] && ARRAY[$1, $1 + 1]",
    "ARRAY[a, b] @> ARRAY[$1, 3] OR ARRAY[a, b] @> ARRAY[$1 + 1, 4]",
    "ARRAY[a, b] && ARRAY[$1, $1 + 1] AND ARRAY[a, b] && ARRAY[2, 3, 5, 7, 11]",
    "id >= $1 AND a + b < 25 AND a IN (1, 2, $1)",
    "c + 0 = $1",
];
const ASSIGNMENTS: &[&str] = &["a = b", "b = (b + 7) % 20", "c = c + 1", "id = (id + 11) % 20"];

#[derive(Clone, Copy, Debug)]
enum Op {
    Get(i64),
    /// At most this many rows from an id onwards, or backwards from it.
    Take {
        id: i64,
        rows: usize,
        is_backward: bool,
    },
    Query(&'static str, i64),
    Count(&'static str, i64),
    Insert([i64; 3]),
    Upsert([i64; 3]),
    Update(&'static str, i64, &'static str),
    Delete(&'static str, i64),
}

impl Op {
    fn draw(rng: &mut Rng) -> Self {
        let row = [(); 3].map(|()| rng.i64(0..20));
        let filter = rng.choice(FILTERS).unwrap();
        match rng.u8(..12) {
            0 => Self::Get(row[0]),
            1..3 => Self::Take { id: row[0], rows: rng.usize(1..3), is_backward: rng.bool() },
            3..5 => Self::Query(filter, row[0]),
            5 => Self::Count(filter, row[0]),
            6..8 => Self::Insert(row),
            8 => Self::Upsert(row),
            // Which of several rows meets a duplicate first depends on where they lie.
            9 => Self::Update(FILTERS[0], row[0], rng.choice(ASSIGNMENTS).unwrap()),
            10 => Self::Update(filter, row[0], rng.choice(&ASSIGNMENTS[..3]).unwrap()),
            _ => Self::Delete(filter, row[0]),
        }
    }

    /// The answer in words, and whether a row was written.
    fn run(self, it: &mut Transaction<'_>, by_scan: bool) -> latchwork::Result<(String, bool)> {
        let query = |filter: &str, value: i64| {
            let query = Query::new("t").filter(filter).bind(value);
            if by_scan { query.without_index() } else { query }
        };
        let written = |rows: u64| (rows.to_string(), rows > 0);
        let outcome = match self {
            Self::Get(id) => listed(it.get("id", id).transpose()),
            Self::Take { id, rows, is_backward: false } => listed(it.range("id", id..)?.take(rows)),
            Self::Take { id, rows, .. } => listed(it.range("id", ..=id)?.rev().take(rows)),
            Self::Query(filter, value) => listed(it.query(&query(filter, value))?),
            Self::Count(filter, value) => {
                it.count(&query(filter, value)).map(|n| (n.to_string(), false))
            }
            Self::Insert([id, a, b]) => it.insert("t", (id, a, b, 0)).map(|()| written(1)),
            Self::Upsert([id, a, b]) => {
                it.upsert("id", (id, a, b)).map(|new| (new.to_string(), true))
            }
            Self::Update(filter, value, assignment) => {
                it.update_where(&query(filter, value), [assignment]).map(|it| written(it.rows))
            }
            Self::Delete(filter, value) => it.delete_where(&query(filter, value)).map(written),
        };
        match outcome {
            Err(error @ Error::DuplicateKey { .. }) => Ok((error.to_string(), false)),
            other => other,
        }
    }
}

fn listed(
    rows: impl IntoIterator<Item = latchwork::Result<Row>>,
) -> latchwork::Result<(String, bool)> {
    let rows = rows.into_iter().map(|row| row.map(|row| format!("{row:?}")));
    let mut rows = rows.collect::<latchwork::Result<Vec<_>>>()?;
    rows.sort();
    Ok((rows.join(" "), false))
}

fn indexes() -> [Index; 5] {
    [
        Index::btree("id").on("id").unique(),
        Index::hash("a").on("a"),
        Index::btree("sum").on("a + b"),
        Index::btree("partial").on("b").filter("a > 8"),
        Index::inverted("both").on("ARRAY[a, b]"),
    ]
}

/// With `limits`, read sets, write sets and their history have only that many bytes.
fn open(limits: Option<(usize, usize)>) -> Database {
    // One thread runs all the transactions, so none of them can wait.
    let options = Options::default().lock_timeout(Duration::ZERO).durability(Durability::Buffered);
    let mut options = options.page_size(1024).pool_bytes(256 << 10).log_segment_bytes(256 << 10);
    options.background_threads = false;
    options.storage.tuning.log_growth_bytes = 32 << 10;
    options.storage.tuning.status_ring_bits = 12;
    options.tables.items_per_node = 4;
    options.tables.dead_run = 2;
    options.tables.margin_rows = 0;
    options.tables.rows_in_index_order = 2;
    if let Some(limits) = limits {
        (options.storage.tuning.key_set_bytes, options.storage.tuning.history_bytes) = limits;
    }
    let database = open_database(SimDisk::default(), &options).unwrap();
    let mut connection = database.connect();
    let columns = ["id", "a", "b", "c"].into_iter();
    let table = columns.fold(Table::new("t"), |table, name| table.column(name, Type::Integer));
    connection.create_table(&table).unwrap();
    connection.create_table(&Table::new("log").column("n", Type::Integer)).unwrap();
    indexes().iter().for_each(|index| connection.create_index("t", index).unwrap());
    database
}

/// Fails with a timeout if the table has a writer.
fn maintain(connection: &mut Connection, rng: &mut Rng) -> latchwork::Result<()> {
    match rng.u8(..8) {
        0 => connection.compact(),
        1 => {
            let index = &indexes()[rng.usize(..5)];
            let mut transaction = connection.begin_exclusive()?;
            transaction.drop_index(&index.name)?;
            transaction.create_index("t", index)?;
            transaction.commit()
        }
        _ => connection.vacuum(),
    }
}

#[derive(Default)]
struct Tally {
    /// Commits of writers, before which another had committed.
    overtaken: u32,
    refused: u32,
}

/// One transaction in progress.
struct Running<'c> {
    transaction: Transaction<'c>,
    answers: Vec<(Op, (String, bool))>,
    commits_before: u32,
}

fn run_round(rng: &mut Rng, database: &Database, oracle: &mut Connection, tally: &mut Tally) {
    let mut connections = [(); 8].map(|()| database.connect());
    let mut idle = connections.iter_mut();
    let mut running: Vec<Running<'_>> = Vec::new();
    let mut commits = 0;
    while idle.len() > 0 || !running.is_empty() {
        let place = rng.usize(..3);
        let Some(current) = running.get_mut(place) else {
            let begun = idle.next().map(|it| it.begin().unwrap());
            running.extend(begun.map(|transaction| Running {
                transaction,
                answers: Vec::new(),
                commits_before: commits,
            }));
            continue;
        };
        if rng.u8(..25) == 0 {
            let maintained = maintain(&mut database.connect(), rng);
            assert!(
                matches!(maintained, Ok(()) | Err(Error::LockTimeout { .. })),
                "{maintained:?}"
            );
        }
        if current.answers.is_empty() || rng.bool() {
            let op = Op::draw(rng);
            match op.run(&mut current.transaction, false) {
                Ok(answer) => current.answers.push((op, answer)),
                Err(Error::Conflict(_) | Error::LockTimeout { .. }) => drop(running.remove(place)),
                Err(error) => panic!("{op:?}: {error}"),
            }
            continue;
        }
        let Running { mut transaction, answers, commits_before } = running.remove(place);
        // Every transaction writes something, so that all its reads must hold at its commit.
        let logged = transaction.insert("log", 1).and_then(|()| transaction.commit());
        match logged {
            Err(Error::Conflict(cause)) => {
                tally.refused += u32::from(cause == Conflict::ReadChanged)
            }
            committed => {
                committed.unwrap();
                tally.overtaken += u32::from(commits > commits_before);
                commits += u32::from(answers.iter().any(|it| it.1.1));
                let mut alone = oracle.begin_exclusive().unwrap();
                for (op, answer) in &answers {
                    assert_eq!(&op.run(&mut alone, true).unwrap(), answer, "{op:?} of {answers:?}");
                }
                alone.commit().unwrap();
            }
        }
    }
}

fn agrees_with_a_serial_run(limits: fn(&mut Rng) -> Option<(usize, usize)>) -> Tally {
    let tally = std::cell::RefCell::new(Tally::default());
    let outcome = seeded_runner(12).run(&any::<u64>().no_shrink(), |seed| {
        let rng = &mut Rng::with_seed(seed);
        let database = open(limits(rng));
        let mut oracle = open(None).connect();
        (0..40).for_each(|_| run_round(rng, &database, &mut oracle, &mut tally.borrow_mut()));
        let rows =
            |it: &mut Connection| listed(it.begin().unwrap().query(&Query::new("t")).unwrap());
        assert_eq!(rows(&mut database.connect()).unwrap(), rows(&mut oracle).unwrap());
        assert_eq!(database.connect().check().unwrap(), []);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    tally.into_inner()
}

#[test]
fn overlapping_transactions_are_serializable_and_most_of_them_commit() {
    let Tally { overtaken, refused } = agrees_with_a_serial_run(|_| None);
    assert!(
        refused > 50 && overtaken > 2 * refused,
        "{overtaken} committed, and {refused} did not"
    );
}

#[test]
fn they_stay_serializable_with_hardly_any_memory_for_validation() {
    let Tally { overtaken, refused } =
        agrees_with_a_serial_run(|rng| Some((rng.usize(..400), rng.usize(..2000))));
    assert!(refused > 50 && overtaken > 50, "{overtaken} committed, and {refused} did not");
}

#[test]
fn a_heap_only_update_to_a_key_with_the_same_hash_code_is_a_write_of_that_key() {
    const SEED: u64 = 1;
    let mut codes = std::collections::HashMap::new();
    let collision =
        |key: i64| Some((codes.insert(HashCode::of(SEED, &Value::from(key).key()).0, key)?, key));
    let (first, second) = (0..).find_map(collision).unwrap();

    let mut options = Options::default().durability(Durability::Buffered);
    options.tables.hash_shape = Some(HashShape::new(75, SEED));
    let database = open_database(SimDisk::default(), &options).unwrap();
    let mut connection = database.connect();
    let mut other = database.connect();
    other.create_table(&Table::new("t").column("key", Type::Integer)).unwrap();
    other.create_index("t", &Index::hash("by_key").on("key")).unwrap();

    let mut reader = connection.begin().unwrap();
    assert_eq!(reader.get("by_key", second).unwrap(), None);
    let updated = other.retrying(|it| {
        it.insert("t", first)?;
        it.update("by_key", first, [("key", second)])
    });
    assert_eq!(updated.unwrap().heap_only, 1);
    reader.insert("t", -1).unwrap();
    assert!(matches!(reader.commit(), Err(Error::Conflict(Conflict::ReadChanged))));
}
