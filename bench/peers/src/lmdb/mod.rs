//! LMDB with a writable map, integer keys, appended rows and renewed read transactions.

mod binding;

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, Engine, Session, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row};
use lmdb_master_sys::{MDB_APPEND, MDB_NOSYNC, MDB_WRITEMAP};

use crate::key_value::{NO_SUCH_KEY, NO_SUCH_ROW, RowIds, check_index, decode, encode};
use binding::{Environment, Map, Reader, Transaction};

pub const CONTENDER: Contender =
    Contender { name: "lmdb", has_hash_index: false, is_log: |_| false, open };

struct Lmdb {
    environment: Environment,
    rows: Map,
    index: Map,
    ids: RowIds,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let flags = match setup.survives {
        // The map is shared, so the operating system has each commit.
        Survives::Kill => MDB_WRITEMAP | MDB_NOSYNC,
        Survives::PowerLoss => MDB_WRITEMAP,
    };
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
        transaction.get(self.index, key.cast_unsigned())?.map(row_id).transpose()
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
                Ok((key.cast_signed(), row_id(id)?))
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
            transaction.put(engine.index, row.key.cast_unsigned(), id.to_ne_bytes(), 0)?;
        }
        transaction.commit()
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let engine = self.engine;
        self.reader.in_snapshot(|snapshot| {
            let Some(id) = engine.id_of(snapshot, key)? else { return Ok(None) };
            Ok(Some(decode(snapshot.get(engine.rows, id)?.ok_or(NO_SUCH_ROW)?)?.payload))
        })
    }

    fn update(&mut self, row: Row) -> Result {
        let engine = self.engine;
        let mut transaction = engine.environment.write()?;
        let id = engine.id_of(&transaction, row.key)?.ok_or(NO_SUCH_KEY)?;
        transaction.put(engine.rows, id, encode(&row), 0)?;
        transaction.commit()
    }
}
