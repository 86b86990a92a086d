//! redb. Its `Durability::None` loses commits to a kill, so it always commits with `Immediate`. On
//! a tmpfs, that sync has nothing to do.

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::key_value::{NO_SUCH_ROW, Record, RowIds, check_index, decode, encode};

pub const CONTENDER: Contender =
    Contender { name: "redb", is_log: |_| false, rows_per_load: u64::MAX, open };

const ROWS: TableDefinition<u64, &Record> = TableDefinition::new("rows");
const INDEX: TableDefinition<i64, u64> = TableDefinition::new("index");

struct Redb {
    database: Database,
    ids: RowIds,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let path = setup.directory.join("job.redb");
    let mut builder = Database::builder();
    if let Settings::Tuned { cache_bytes } = setup.settings {
        builder.set_cache_size(cache_bytes);
    }
    let database = builder.create(path)?;
    let transaction = database.begin_write()?;
    transaction.open_table(INDEX)?;
    let last = transaction.open_table(ROWS)?.last()?.map(|(id, _)| id.value());
    transaction.commit()?;
    Ok(Box::new(Redb { database, ids: RowIds::after(last) }))
}

impl Engine for Redb {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    fn settle(&self) -> Result {
        Ok(())
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        let rows = self.database.begin_read()?.open_table(ROWS)?;
        rows.iter()?.try_for_each(|entry| decode(entry?.1.value()).map(&mut *visit))
    }

    fn check(&self) -> Result {
        let transaction = self.database.begin_read()?;
        let rows = transaction.open_table(ROWS)?;
        let index = transaction.open_table(INDEX)?;
        let rows = rows.iter()?.map(|entry| {
            let (id, record) = entry?;
            Ok((decode(record.value())?.key, id.value()))
        });
        let index = index.iter()?.map(|entry| {
            let (key, id) = entry?;
            Ok((key.value(), id.value()))
        });
        check_index(rows, index)
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.database.close()?)
    }
}

impl Session for &Redb {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let transaction = self.database.begin_write()?;
        let mut table = transaction.open_table(ROWS)?;
        let mut index = transaction.open_table(INDEX)?;
        for (id, row) in self.ids.assign(rows) {
            table.insert(id, &encode(row))?;
            if index.insert(row.key, id)?.is_some() {
                return Err(DuplicateKey.into());
            }
        }
        drop((table, index));
        Ok(transaction.commit()?)
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let transaction = self.database.begin_read()?;
        let index = transaction.open_table(INDEX)?;
        let Some(id) = index.get(key)? else { return Ok(None) };
        let rows = transaction.open_table(ROWS)?;
        Ok(Some(decode(rows.get(id.value())?.ok_or(NO_SUCH_ROW)?.value())?.payload))
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        let transaction = self.database.begin_read()?;
        let index = transaction.open_table(INDEX)?;
        let table = transaction.open_table(ROWS)?;
        for entry in index.range(from..)?.take(limit) {
            rows.push(decode(table.get(entry?.1.value())?.ok_or(NO_SUCH_ROW)?.value())?);
        }
        Ok(())
    }

    fn update(&mut self, row: Row) -> Result {
        let transaction = self.database.begin_write()?;
        let id = transaction.open_table(INDEX)?.get(row.key)?.ok_or(NO_SUCH_KEY)?.value();
        transaction.open_table(ROWS)?.insert(id, &encode(&row))?;
        Ok(transaction.commit()?)
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let transaction = self.database.begin_write()?;
        let index = transaction.open_table(INDEX)?;
        let mut table = transaction.open_table(ROWS)?;
        let read = |key: i64| -> Result<_> {
            let id = index.get(key)?.ok_or(NO_SUCH_KEY)?.value();
            Ok((id, decode(table.get(id)?.ok_or(NO_SUCH_ROW)?.value())?.payload))
        };
        let (from_id, from) = read(transfer.keys[0])?;
        let (to_id, to) = read(transfer.keys[1])?;
        for (id, row) in [from_id, to_id].into_iter().zip(transfer.applied_to([from, to])) {
            table.insert(id, &encode(&row))?;
        }
        drop((table, index));
        Ok(transaction.commit()?)
    }
}
