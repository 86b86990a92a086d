//! A small database with every kind of page, and what is done to it once it is damaged. An
//! operation may then fail or give wrong rows, but it must return.

use std::ops::Range;

use arbitrary::Arbitrary;
use latchwork::serde_json::json;
use latchwork::{
    Connection, Database, Durability, Error, Index, Options, Query, Result, Table, Type,
};
use latchwork_proptests::reseed;
use latchwork_storage::index::hash::HashShape;

use crate::Seen;

pub(crate) const PAGE_BYTES: usize = 1024;
pub(crate) const SEGMENT_BYTES: u64 = 16 << 10;

/// Builds something that is kept between inputs. Its random numbers, such as epochs, differ from
/// those that an input draws.
pub(crate) fn fixture<T>(build: impl FnOnce() -> Result<T>) -> T {
    reseed(1);
    build().expect("nothing is damaged yet")
}

pub(crate) fn options() -> Options {
    let options = Options::default().page_size(PAGE_BYTES).pool_bytes(96 * PAGE_BYTES);
    let mut options = options.log_segment_bytes(SEGMENT_BYTES).durability(Durability::Buffered);
    options.background_threads = false;
    options.tables.items_per_node = 5;
    options.storage.tuning.status_ring_bits = 10;
    options.tables.min_garbage = 5;
    options.tables.dead_run = 2;
    options.storage.tuning.mapping_partitions = 2;
    options.storage.tuning.log_buffer_bytes = 8 << 10;
    options.storage.tuning.log_growth_bytes = SEGMENT_BYTES;
    options.storage.tuning.log_credit_bytes = 2 << 10;
    options.storage.tuning.radix_bits = 4;
    let shape = HashShape::new(75, 1);
    options.tables.hash_shape =
        Some(HashShape { entries_per_page: 4, slots_per_bitmap: 4, extension: 2, ..shape });
    options
}

pub(crate) fn create_table(connection: &mut Connection) -> Result<()> {
    let table = Table::new("t").required("id", Type::Integer).column("a", Type::Integer);
    let table = table.column("text", Type::Text).column("doc", Type::Json);
    connection.create_table(&table.fillfactor(70))?;
    let indexes = [
        Index::btree("id").on("id").unique(),
        Index::hash("a").on("a"),
        Index::inverted("doc").on("doc"),
        Index::hash("code").on("id").unique().filter("id < 12"),
    ];
    indexes.iter().try_for_each(|index| connection.create_index("t", index))
}

/// Short, compressed or out of line.
fn text_for(id: i64) -> String {
    let mut random = fastrand::Rng::with_seed(id as u64);
    let noise = (0..[3, 5, 0, 9, 2, 4, 400][id as usize % 7]).map(|_| random.alphanumeric());
    if id % 11 == 0 { "x".repeat(900) } else { noise.collect() }
}

pub(crate) fn insert(connection: &mut Connection, ids: Range<i64>) -> Result<()> {
    let row = |id: i64| (id, id % 3, text_for(id), json!([id % 3]));
    connection.retrying(|it| ids.clone().try_for_each(|id| it.insert("t", row(id))))
}

pub(crate) fn rows(filter: &str) -> Query {
    Query::new("t").filter(filter)
}

/// Leaves chains, redirects, dead slots, aborted versions, and free pages in each kind of index.
pub(crate) fn churn(connection: &mut Connection) -> Result<()> {
    connection.retrying(|it| it.update_where(&rows("id % 2 = 0"), ["text = 'new'"]))?;
    connection.retrying(|it| it.delete_where(&rows("id BETWEEN 10 AND 21")))?;
    connection.vacuum()?;
    connection.retrying(|it| it.update_where(&rows("id % 3 = 0"), ["text = 'newer'"]))?;
    connection.retrying(|it| it.delete_where(&rows("id BETWEEN 23 AND 26")))?;
    connection.begin()?.update_where(&rows("id < 5"), ["a = a + 1"]).map(drop)
}

/// Up to eight ids, of which some may have no row.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) struct Ids(u8);

impl Ids {
    fn range(self) -> Range<i64> {
        let first = i64::from(self.0 % 64);
        first..first + 2 * (1 + i64::from(self.0 / 64))
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) enum Operation {
    Check,
    Stats,
    Scan,
    ScanTree {
        is_backward: bool,
    },
    LookUp(Ids),
    SearchInverted,
    Upsert(Ids),
    /// Of ids past all the others, so that pages split.
    Append,
    SetText(Ids),
    SetKey(Ids),
    Delete(Ids),
    DeleteAll,
    RollBack(Ids),
    Vacuum,
    BackgroundStep,
    Compact,
    CreateIndex {
        is_hash: bool,
    },
    DropIndex,
}

impl Operation {
    pub(crate) fn run_all(operations: &[Self], database: &Database, seen: &mut Seen) {
        let mut connection = database.connect();
        for operation in operations {
            let outcome = operation.run(database, &mut connection, seen);
            if let Err(Error::Halted { cause, .. }) = &outcome {
                assert!(
                    cause.contains("data-") || cause.contains("log-"),
                    "no file is named: {cause}"
                );
            }
            seen.ok(outcome);
        }
    }

    fn run(self, database: &Database, connection: &mut Connection, seen: &mut Seen) -> Result<()> {
        let mut for_each =
            |ids: Ids, work: fn(&mut latchwork::Transaction<'_>, i64) -> Result<()>| {
                connection.retrying(|it| ids.range().try_for_each(|id| work(it, id)))
            };
        match self {
            Self::Check => connection.check()?.iter().for_each(|damage| seen.note(damage)),
            Self::Stats => _ = connection.stats()?,
            Self::Scan => read_all(connection.begin()?.query(&Query::new("t"))?, seen),
            Self::ScanTree { is_backward: false } => {
                read_all(connection.begin()?.prefix("id", ())?, seen);
            }
            Self::ScanTree { is_backward: true } => {
                read_all(connection.begin()?.prefix("id", ())?.rev(), seen);
            }
            Self::LookUp(ids) => {
                let transaction = connection.begin()?;
                read_all(transaction.prefix("a", ids.range().start % 4)?, seen);
                read_all(transaction.range("id", ids.range())?, seen);
            }
            Self::SearchInverted => _ = connection.begin()?.count(&rows("doc @> '[1]'"))?,
            Self::Upsert(ids) => for_each(ids, |it, id| {
                it.upsert("id", (id, id % 5, text_for(id + 1), json!([id % 4]))).map(drop)
            })?,
            Self::Append => insert(connection, 100..116)?,
            Self::SetText(ids) => {
                for_each(ids, |it, id| {
                    it.update("id", id, [("text", text_for(id + 3))]).map(drop)
                })?;
            }
            Self::SetKey(ids) => {
                for_each(ids, |it, id| it.update("id", id, [("a", id)]).map(drop))?
            }
            Self::Delete(ids) => for_each(ids, |it, id| it.delete("id", id).map(drop))?,
            Self::DeleteAll => _ = connection.retrying(|it| it.delete_where(&Query::new("t")))?,
            Self::RollBack(ids) => {
                _ = connection.begin()?.update("a", ids.range().start % 4, [("a", 9)])?;
            }
            Self::Vacuum => connection.vacuum()?,
            Self::BackgroundStep => database.table_layer().vacuum_step(&|| false)?,
            Self::Compact => connection.compact()?,
            Self::CreateIndex { is_hash } => {
                let index = if is_hash { Index::hash("new") } else { Index::btree("new") };
                connection.create_index("t", &index.on("a"))?;
            }
            Self::DropIndex => connection.drop_index("a")?,
        }
        Ok(())
    }
}

/// Reads on past errors, as a careless caller would.
fn read_all(rows: impl Iterator<Item = Result<latchwork::Row>>, seen: &mut Seen) {
    rows.for_each(|row| _ = seen.ok(row));
}
