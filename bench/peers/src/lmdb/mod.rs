//! LMDB with integer keys, appended rows and renewed read transactions, and a writable map when it
//! is tuned. It has no cache to size: it reads through the operating system's.

mod binding;

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use lmdb_master_sys::{MDB_APPEND, MDB_NOSYNC, MDB_WRITEMAP};

use crate::key_value::{NO_SUCH_ROW, RowIds, check_index, decode, encode, from_ordered, ordered};
use binding::{Environment, Map, Reader, Transaction};

pub const CONTENDER: Contender =
    Contender { name: "lmdb", is_log: |_| false, rows_per_load: u64::MAX, open };

struct Lmdb {
    environment: Environment,
    rows: Map,
    index: Map,
    ids: RowIds,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    // The map is shared, so with or without it the operating system has each commit.
    let mut flags = if setup.settings == Settings::Default { 0 } else { MDB_WRITEMAP };
    if setup.survives == Survives::Kill {
        flags |= MDB_NOSYNC;
    }
    let (environment, [rows, index]) =
        Environment::open(setup.directory, flags, [c"rows", c"index"])?;
    let last = environment.reader()?.in_snapshot(|it| it.entries(rows)?.last_key())?;
    Ok(Box::new(Lmdb { environment, rows, index, ids: RowIds::after(last) }))
}

fn row_id(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_ne_bytes(bytes.try_into()?))
}

impl Lmdb {
    fn id_of(&self, transaction: &Transaction<'_>, key: i64) -> Result<Option<u64>> {
        transaction.get(self.index, ordered(key))?.map(row_id).transpose()
    }

    fn row(&self, transaction: &Transaction<'_>, id: u64) -> Result<Row> {
        decode(transaction.get(self.rows, id)?.ok_or(NO_SUCH_ROW)?)
    }
}

impl Engine for Lmdb {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(LmdbSession { engine: self, reader: self.environment.reader()? }))
    }

    fn settle(&self) -> Result {
        Ok(())
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        self.environment.reader()?.in_snapshot(|snapshot| {
            snapshot.entries(self.rows)?.try_for_each(|entry| decode(entry?.1).map(&mut *visit))
        })
    }

    fn check(&self) -> Result {
        self.environment.reader()?.in_snapshot(|snapshot| {
            let rows = snapshot.entries(self.rows)?.map(|entry| {
                let (id, record) = entry?;
                Ok((decode(record)?.key, id))
            });
            let index = snapshot.entries(self.index)?.map(|entry| {
                let (key, id) = entry?;
                Ok((from_ordered(key), row_id(id)?))
            });
            check_index(rows, index)
        })
    }

    fn close(self: Box<Self>) -> Result {
        Ok(())
    }
}

struct LmdbSession<'e> {
    engine: &'e Lmdb,
    reader: Reader<'e>,
}

impl Session for LmdbSession<'_> {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let engine = self.engine;
        let mut transaction = engine.environment.write()?;
        for (id, row) in engine.ids.assign(rows) {
            transaction.put(engine.rows, id, encode(row), MDB_APPEND)?;
            if !transaction.put_if_absent(engine.index, ordered(row.key), id.to_ne_bytes())? {
                return Err(DuplicateKey.into());
            }
        }
        transaction.commit()
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let engine = self.engine;
        self.reader.in_snapshot(|snapshot| {
            let Some(id) = engine.id_of(snapshot, key)? else { return Ok(None) };
            Ok(Some(engine.row(snapshot, id)?.payload))
        })
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        let engine = self.engine;
        self.reader.in_snapshot(|snapshot| {
            for entry in snapshot.entries(engine.index)?.starting_at(ordered(from)).take(limit) {
                rows.push(engine.row(snapshot, row_id(entry?.1)?)?);
            }
            Ok(())
        })
    }

    fn update(&mut self, row: Row) -> Result {
        let engine = self.engine;
        let mut transaction = engine.environment.write()?;
        let id = engine.id_of(&transaction, row.key)?.ok_or(NO_SUCH_KEY)?;
        transaction.put(engine.rows, id, encode(&row), 0)?;
        transaction.commit()
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let engine = self.engine;
        let mut transaction = engine.environment.write()?;
        let from = engine.id_of(&transaction, transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
        let to = engine.id_of(&transaction, transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
        let payloads =
            [engine.row(&transaction, from)?.payload, engine.row(&transaction, to)?.payload];
        for (id, row) in [from, to].into_iter().zip(transfer.applied_to(payloads)) {
            transaction.put(engine.rows, id, encode(&row), 0)?;
        }
        transaction.commit()
    }
}
