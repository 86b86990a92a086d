//! Opening the files of tables and indexes: once for the database, and then for each connection.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use latchwork_facade::sync::{Mutex, unmodelled::Arc};

use super::Tables;
use super::catalog::{IndexDef, TableDef};
use super::definition::IndexKind;
use super::schema::Heaps;
use crate::buffer::Session;
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::heap::{Heap, Purpose, Writer};
use crate::index::{btree, hash};
use crate::page::{FileId, PageNumber};
use crate::rank;
use crate::txn::Txn;

const KEY_LOCKS: usize = 32;

pub(super) struct HashFile {
    pub index: Arc<hash::Index>,
    /// By the key's code.
    pub key_locks: [Mutex<()>; KEY_LOCKS],
}

#[derive(Clone)]
pub(super) enum OpenFile {
    /// Under the number of the first.
    Heaps([Arc<Heap>; 2]),
    Tree(Arc<btree::Tree>),
    Hash(Arc<HashFile>),
}

fn not_as_catalogued(file: FileId) -> Error {
    let detail = "it is missing, or is not the kind of file that the catalog says";
    file.page(PageNumber(0)).damage(Rule::PageExists, detail).into()
}

impl Tables {
    fn open_file(
        &self,
        file: FileId,
        open: impl FnOnce() -> Result<Option<OpenFile>>,
    ) -> Result<OpenFile> {
        Ok(match self.files.lock().entry(file) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert(open()?.ok_or_else(|| not_as_catalogued(file))?).clone()
            }
        })
    }

    /// The rows, and the large values.
    pub(super) fn open_heaps(&self, session: &Session, heaps: Heaps) -> Result<[Arc<Heap>; 2]> {
        // Vacuum reads the catalog's old versions, which no snapshot of its own protects.
        let writers_prune = heaps != Heaps::OF_CATALOG;
        let open = |file, is_indexed| {
            Heap::open(session, file, Purpose { is_indexed, writers_prune }).map(Arc::new)
        };
        let both = || Ok([open(heaps.rows(), writers_prune)?, open(heaps.large_values(), false)?]);
        match self.open_file(heaps.rows(), || both().map(OpenFile::Heaps).map(Some))? {
            OpenFile::Heaps(both) => Ok(both),
            _ => Err(not_as_catalogued(heaps.rows())),
        }
    }

    fn connect_index(&self, index: &IndexDef) -> Result<IndexIo> {
        let engine = &self.engine;
        let file = index.file;
        let is_hash = index.index.kind == IndexKind::Hash;
        let open = || {
            if !is_hash {
                let tree = btree::Tree::open(&engine.pool, &engine.horizon, file)?;
                return Ok(tree.map(|tree| OpenFile::Tree(Arc::new(tree))));
            }
            let index = hash::Index::open(
                &engine.pool,
                file,
                engine.options.tuning.hash,
                engine.last_crash(),
            )?;
            let key_locks = std::array::from_fn(|_| Mutex::new(()).labelled(rank::UNIQUE_KEY));
            Ok(index.map(|index| {
                OpenFile::Hash(Arc::new(HashFile { index: Arc::new(index), key_locks }))
            }))
        };
        match self.open_file(file, open)? {
            OpenFile::Tree(tree) if !is_hash => {
                let connection = btree::Connection::new(tree);
                connection.sketch_every(engine.options.tuning.searches_per_sketch);
                Ok(IndexIo::Tree(connection))
            }
            OpenFile::Hash(shared) if is_hash => {
                Ok(IndexIo::Hash(hash::Connection::new(Arc::clone(&shared.index)), shared))
            }
            _ => Err(not_as_catalogued(file)),
        }
    }

    /// Logs a hash connection's pending count, unless its file is being removed.
    fn settle(&self, connection: &mut hash::Connection, shared: &Arc<HashFile>) {
        if connection.is_settled() {
            return;
        }
        let _settling = self.settling.read();
        let is_open = matches!(
            self.files.lock().get(&shared.index.file),
            Some(OpenFile::Hash(open)) if Arc::ptr_eq(open, shared)
        );
        if is_open && connection.settle().is_err() && connection.pending_count() != 0 {
            self.engine.note_lost_counts();
        }
    }
}

/// One connection's use of an index. An inverted index is a tree.
#[expect(clippy::large_enum_variant, reason = "it is made once, and then used in place")]
pub(super) enum IndexIo {
    Tree(btree::Connection),
    Hash(hash::Connection, Arc<HashFile>),
}

#[derive(Default)]
pub(super) struct OpenIndexes(BTreeMap<FileId, IndexIo>);

impl OpenIndexes {
    #[inline]
    pub(super) fn get(&mut self, tables: &Tables, index: &IndexDef) -> Result<&mut IndexIo> {
        Ok(match self.0.entry(index.file) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(tables.connect_index(index)?),
        })
    }
}

/// One connection's use of a table.
pub(super) struct OpenTable {
    pub rows: Writer,
    pub large: Writer,
    pub indexes: OpenIndexes,
    /// Of the row that was last fetched: a guess at the next.
    pub image_bytes: Cell<usize>,
    /// The columns' names, for rows to share. Each connection counts references to its own.
    heading: Option<Arc<[String]>>,
}

/// All that a connection changes as it reads or writes.
pub(crate) struct Io {
    pub(super) tables: Arc<Tables>,
    pub(super) session: Session,
    pub(super) txn: Txn,
    pub(super) open: BTreeMap<Heaps, OpenTable>,
    pub(super) effort: Effort,
}

#[derive(Default)]
pub(super) struct Effort {
    /// By the statement in progress.
    pub has_changed_rows: bool,
    /// How often an index's expressions have been evaluated for a row.
    pub evaluations: u64,
}

/// An [`Io`], turned to one table.
pub(crate) struct TableIo<'a> {
    pub(super) def: &'a TableDef,
    pub(super) tables: &'a Tables,
    pub(super) session: &'a Session,
    pub(super) txn: &'a Txn,
    pub(super) open: &'a mut OpenTable,
    pub(super) effort: &'a mut Effort,
}

impl Io {
    pub(super) fn new(tables: Arc<Tables>) -> Self {
        let engine = &tables.engine;
        let limits = engine.options.transaction_limits();
        Self {
            session: Session::new(Arc::clone(&engine.pool)),
            txn: Txn::new(Arc::clone(&engine.registry), Arc::clone(&engine.pool), limits),
            tables,
            open: BTreeMap::new(),
            effort: Effort::default(),
        }
    }

    #[inline]
    pub(super) fn table<'a>(&'a mut self, def: &'a TableDef) -> Result<TableIo<'a>> {
        let Self { tables, session, txn, open, effort } = self;
        let open = match open.entry(def.stored.heaps) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => {
                let heaps = tables.open_heaps(session, def.stored.heaps);
                let [rows, large] = txn.unless_cleaned_up(def.stored.id, heaps)?.map(Writer::new);
                new.insert(OpenTable {
                    rows,
                    large,
                    indexes: OpenIndexes::default(),
                    image_bytes: Cell::new(0),
                    heading: None,
                })
            }
        };
        Ok(TableIo { def, tables, session, txn, open, effort })
    }

    pub(super) fn writers(&mut self) -> impl Iterator<Item = &mut Writer> {
        self.open.values_mut().flat_map(|table| [&mut table.rows, &mut table.large])
    }

    pub(super) fn forget_headings(&mut self) {
        self.open.values_mut().for_each(|table| table.heading = None);
    }

    /// Between transactions.
    pub(super) fn close_tables(&mut self) {
        for table in std::mem::take(&mut self.open).into_values() {
            for index in table.indexes.0.into_values() {
                if let IndexIo::Hash(mut connection, shared) = index {
                    self.tables.settle(&mut connection, &shared);
                }
            }
        }
    }
}

impl TableIo<'_> {
    #[inline]
    pub(crate) fn heading(&mut self) -> Arc<[String]> {
        let names = || self.def.columns.iter().map(|column| column.0.clone()).collect();
        Arc::clone(self.open.heading.get_or_insert_with(names))
    }
}
