//! Opening the files of tables and indexes. Each is opened once for the database, since it keeps state
//! in memory, and every connection then takes a handle of its own.

use std::collections::btree_map::Entry;

use latchwork_facade::sync::{Mutex, unmodelled::Arc};
use latchwork_storage::buffer::Session;
use latchwork_storage::damage::Rule;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::{Heap, HeapOptions};
use latchwork_storage::index::btree::{BTree, BTreeHandle};
use latchwork_storage::index::hash::{HashHandle, HashIndex};
use latchwork_storage::page::{FileId, PageNumber};
use latchwork_storage::rank;

use super::Tables;
use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::indexes::IndexHandle;
use super::schema::Heaps;

const KEY_LOCKS: usize = 32;

/// A table's hash index.
pub(super) struct HashFile {
    pub index: Arc<HashIndex>,
    /// Held from the check that a unique key is free until its insert. The key's code picks one.
    pub key_locks: [Mutex<()>; KEY_LOCKS],
}

#[derive(Clone)]
pub(super) enum OpenFile {
    /// A table's rows and its large values, kept under the id of the first.
    Heaps([Arc<Heap>; 2]),
    Tree(Arc<BTree>),
    Hash(Arc<HashFile>),
}

pub(super) fn create_heaps(session: &Session, heaps: Heaps, fillfactor: u8) -> Result<()> {
    Heap::create(session, heaps.rows(), fillfactor)?;
    Heap::create(session, heaps.large_values(), 100)
}

fn not_as_catalogued(file: FileId) -> Error {
    let detail = "it is missing, or is not the kind of file that the catalog says";
    file.page(PageNumber(0)).damage(Rule::PageExists, detail).into()
}

impl Tables {
    /// Calls `open` unless the file is open already.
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

    /// The heap of rows, and the heap of large values.
    pub(super) fn open_heaps(&self, session: &Session, heaps: Heaps) -> Result<[Arc<Heap>; 2]> {
        // Vacuum reads the catalog's old versions, which no snapshot of its own protects.
        let writers_prune = heaps != Heaps::OF_CATALOG;
        let open = |file, is_indexed| {
            Heap::open(session, file, HeapOptions { is_indexed, writers_prune }).map(Arc::new)
        };
        let both = || Ok([open(heaps.rows(), writers_prune)?, open(heaps.large_values(), false)?]);
        match self.open_file(heaps.rows(), || both().map(OpenFile::Heaps).map(Some))? {
            OpenFile::Heaps(both) => Ok(both),
            _ => Err(not_as_catalogued(heaps.rows())),
        }
    }

    pub(super) fn open_index(&self, index: &IndexDef) -> Result<IndexHandle> {
        let engine = &self.engine;
        let file = index.file;
        let is_hash = index.index.kind == IndexKind::Hash;
        let open = || {
            if !is_hash {
                let tree = BTree::open(&engine.pool, &engine.horizon, file)?;
                return Ok(tree.map(|tree| OpenFile::Tree(Arc::new(tree))));
            }
            let tuning = engine.config.tuning.count;
            let index = HashIndex::open(&engine.pool, file, tuning, engine.last_crash())?;
            let key_locks = std::array::from_fn(|_| Mutex::new(()).labelled(rank::UNIQUE_KEY));
            Ok(index.map(|index| {
                OpenFile::Hash(Arc::new(HashFile { index: Arc::new(index), key_locks }))
            }))
        };
        match self.open_file(file, open)? {
            OpenFile::Tree(tree) if !is_hash => {
                let handle = BTreeHandle::new(tree);
                handle.cache_every(self.config.searches_per_cached_node);
                Ok(IndexHandle::Tree(handle))
            }
            OpenFile::Hash(shared) if is_hash => {
                Ok(IndexHandle::Hash(HashHandle::new(Arc::clone(&shared.index)), shared))
            }
            _ => Err(not_as_catalogued(file)),
        }
    }

    /// Logs a hash handle's pending count, unless its file is being removed.
    pub(super) fn close_index(&self, handle: IndexHandle) {
        let IndexHandle::Hash(mut handle, shared) = handle else { return };
        if handle.is_settled() {
            return;
        }
        let _settling = self.settling.read();
        let is_open = matches!(
            self.files.lock().get(&shared.index.file),
            Some(OpenFile::Hash(open)) if Arc::ptr_eq(open, &shared)
        );
        if is_open && handle.settle().is_err() && handle.pending_count() != 0 {
            self.engine.note_lost_counts();
        }
    }
}
