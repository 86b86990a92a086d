//! LMDB through heed, with integer keys, appended rows and a writable map.

use heed::types::Bytes;
use heed::{
    CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, IntegerComparator, PutFlags, RoTxn,
};
use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, Engine, Session, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row};

use crate::key_value::{NO_SUCH_KEY, NO_SUCH_ROW, RowIds, check_index, decode, encode};

pub const CONTENDER: Contender =
    Contender { name: "lmdb", has_hash_index: false, is_log: |_| false, open };

const MAP_BYTES: usize = 16 << 30;

/// Plain bytes, since heed's integer codecs allocate.
type Map<'e> = Database<'e, Bytes, Bytes, IntegerComparator>;

struct Lmdb {
    environment: Env,
    ids: RowIds,
}

struct LmdbSession<'e> {
    environment: &'e Env,
    ids: &'e RowIds,
    rows: Map<'e>,
    index: Map<'e>,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let flags = match setup.survives {
        // The map is shared, so the operating system has each commit.
        Survives::Kill => EnvFlags::WRITE_MAP | EnvFlags::NO_SYNC,
        Survives::PowerLoss => EnvFlags::WRITE_MAP,
    };
    let mut options = EnvOpenOptions::new();
    options.map_size(MAP_BYTES).max_dbs(2).max_readers(1024);
    // SAFETY: locking stays on, and nothing else uses the directory while it is mapped.
    let environment = unsafe { options.flags(flags).open(setup.directory)? };
    let rows = open_map(&environment, "rows")?;
    let last = rows.last(&*environment.read_txn()?)?.map(|(id, _)| number(id)).transpose()?;
    Ok(Box::new(Lmdb { environment, ids: RowIds::after(last) }))
}

fn open_map<'e>(environment: &'e Env, name: &str) -> Result<Map<'e>> {
    let map = environment.create_databases_and_commit(environment.write_txn()?, |opener, it| {
        let mut options = opener.database_options().types().key_comparator();
        options.name(name).create(it).map(CommitOrAbort::<Map<'e>, ()>::Commit)
    })?;
    Ok(map.unwrap_commit())
}

fn number(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_ne_bytes(bytes.try_into()?))
}

impl Lmdb {
    fn connect(&self) -> Result<LmdbSession<'_>> {
        let Self { environment, ids } = self;
        let (rows, index) = (open_map(environment, "rows")?, open_map(environment, "index")?);
        Ok(LmdbSession { environment, ids, rows, index })
    }
}

impl LmdbSession<'_> {
    fn id_of(&self, transaction: &RoTxn<'_>, key: i64) -> Result<Option<[u8; 8]>> {
        Ok(self.index.get(transaction, &key.to_ne_bytes())?.map(TryInto::try_into).transpose()?)
    }
}

impl Engine for Lmdb {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self.connect()?))
    }

    fn settle(&self) -> Result {
        Ok(())
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        let (rows, transaction) = (self.connect()?.rows, self.environment.read_txn()?);
        rows.iter(&transaction)?.try_for_each(|entry| decode(entry?.1).map(&mut *visit))
    }

    fn check(&self) -> Result {
        let LmdbSession { rows, index, .. } = self.connect()?;
        let transaction = self.environment.read_txn()?;
        let rows = rows.iter(&transaction)?.map(|entry| {
            let (id, record) = entry?;
            Ok((decode(record)?.key, number(id)?))
        });
        let index = index.iter(&transaction)?.map(|entry| {
            let (key, id) = entry?;
            Ok((number(key)?.cast_signed(), number(id)?))
        });
        check_index(rows, index)
    }

    fn close(self: Box<Self>) -> Result {
        self.environment.prepare_for_closing().wait();
        Ok(())
    }
}

impl Session for LmdbSession<'_> {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let mut transaction = self.environment.write_txn()?;
        for (id, row) in self.ids.assign(rows) {
            let id = id.to_ne_bytes();
            self.rows.put_with_flags(&mut transaction, PutFlags::APPEND, &id, &encode(row))?;
            self.index.put(&mut transaction, &row.key.to_ne_bytes(), &id)?;
        }
        Ok(transaction.commit()?)
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        // The thread keeps its reader slot, so this takes no lock.
        let transaction = self.environment.read_txn()?;
        let Some(id) = self.id_of(&transaction, key)? else { return Ok(None) };
        Ok(Some(decode(self.rows.get(&transaction, &id)?.ok_or(NO_SUCH_ROW)?)?.payload))
    }

    fn update(&mut self, row: Row) -> Result {
        let mut transaction = self.environment.write_txn()?;
        let id = self.id_of(&transaction, row.key)?.ok_or(NO_SUCH_KEY)?;
        self.rows.put(&mut transaction, &id, &encode(&row))?;
        Ok(transaction.commit()?)
    }
}
