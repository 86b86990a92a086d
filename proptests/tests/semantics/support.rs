//! Seeded cases, small databases, and comparisons.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;
use latchwork::{Connection, Database, Durability, Options, Query, Row, Table, Type, Value};
use latchwork_harness::SimDisk;
use latchwork_proptests::{open_database, seeded_runner};
use proptest::prelude::{Strategy, any};

/// The name of a variant of `Error`.
pub(crate) type Kind = &'static str;
pub(crate) const OK: Kind = "Ok";
pub(crate) const ARITHMETIC: Kind = "Arithmetic";
pub(crate) const MISMATCH: Kind = "TypeMismatch";
pub(crate) const INVALID: Kind = "InvalidExpression";
pub(crate) const LIMIT: Kind = "LimitReached";
pub(crate) const MISUSE: Kind = "InvalidOption";
pub(crate) const NOT_FOUND: Kind = "NotFound";
pub(crate) const EXISTS: Kind = "AlreadyExists";

/// How often the cases of a property have met each situation.
#[derive(Default)]
pub(crate) struct Seen(BTreeMap<String, usize>);

impl Seen {
    pub(crate) fn note(&mut self, situation: impl ToString) {
        *self.0.entry(situation.to_string()).or_default() += 1;
    }

    #[track_caller]
    pub(crate) fn expect(&self, situations: &[&str]) {
        for situation in situations {
            assert!(self.0.contains_key(*situation), "no case had {situation}: {:?}", self.0);
        }
    }
}

/// A case is its seed, so a failure prints what it generated and is not shrunk.
pub(crate) fn cases(count: u32, case: impl FnMut(&mut Rng, &mut Seen)) -> Seen {
    let state = RefCell::new((case, Seen::default()));
    let outcome = seeded_runner(count).run(&any::<u64>().no_shrink(), |seed| {
        let (case, seen) = &mut *state.borrow_mut();
        case(&mut Rng::with_seed(seed), seen);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    state.into_inner().1
}

pub(crate) fn pick<T: Clone>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}

pub(crate) fn kind<T>(outcome: &latchwork::Result<T>) -> String {
    let Err(error) = outcome else { return OK.into() };
    format!("{error:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

/// Tells 0 from -0 and JSON's 1 from 1.0, and takes NaN for itself.
pub(crate) fn exactly(value: &(impl Debug + ?Sized)) -> String {
    format!("{value:?}")
}

pub(crate) fn quiet_options() -> Options {
    let mut options = Options::default()
        .page_size(4096)
        .pool_bytes(512 << 10)
        .log_segment_bytes(256 << 10)
        .durability(Durability::Buffered)
        .auto_vacuum(false);
    options.background_threads = false;
    options.storage.tuning.mapping_partitions = 2;
    options.storage.tuning.radix_bits = 4;
    options.storage.tuning.log_growth_bytes = 32 << 10;
    options.storage.tuning.status_ring_bits = 12;
    options
}

pub(crate) fn open(disk: &SimDisk, options: &Options) -> Database {
    open_database(disk.clone(), options).unwrap()
}

pub(crate) fn empty() -> Connection {
    open(&SimDisk::default(), &quiet_options()).connect()
}

/// A table `t`, whose first column is `id`, the row's place in `rows`.
pub(crate) fn fill(connection: &mut Connection, columns: &[(&str, Type)], rows: &[Vec<Value>]) {
    let table = Table::new("t").column("id", Type::Integer);
    let table = columns.iter().fold(table, |table, (name, of)| table.column(*name, of.clone()));
    let mut transaction = connection.begin_exclusive().unwrap();
    transaction.create_table(&table).unwrap();
    for (id, row) in (0..).zip(rows) {
        transaction.insert("t", [&[Value::Integer(id)], &row[..]].concat()).unwrap();
    }
    transaction.commit().unwrap();
}

pub(crate) fn filled(columns: &[(&str, Type)], rows: &[Vec<Value>]) -> Connection {
    let mut connection = empty();
    fill(&mut connection, columns, rows);
    connection
}

pub(crate) fn filter(text: impl Into<String>) -> Query {
    Query::new("t").filter(text)
}

pub(crate) fn ids(rows: impl Iterator<Item = latchwork::Result<Row>>) -> Vec<usize> {
    rows.map(|row| row.unwrap().get("id").unwrap()).collect()
}

/// How many rows of `t` pass.
pub(crate) fn count(connection: &mut Connection, query: &Query) -> latchwork::Result<u64> {
    connection.begin()?.count(query)
}
