//! Opening the files of tables and indexes. A heap or an index keeps shared state in memory, so it
//! is opened only once for the whole database. Each connection then makes its own handle on it.

use std::collections::btree_map::Entry;

use latchwork_facade::memory::CachePadded;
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

/// An open hash index, with the locks that enforce uniqueness in it.
pub(super) struct HashFile {
    pub index: Arc<HashIndex>,
    /// Striped locks, chosen by a key's hash code. A writer holds one from checking that a unique
    /// key is free until it has inserted the key.
    pub key_locks: [CachePadded<Mutex<()>>; KEY_LOCKS],
}

/// The in-memory state of a heap pair or an index, which all connections share.
#[derive(Clone)]
pub(super) enum OpenFile {
    /// A table's row heap and its large-value heap, listed under the row heap's file id.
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
    /// Returns the file's shared state, and calls `open` to create it on first use. `open` returns
    /// `None` if the file is missing or of the wrong kind, which is reported as damage.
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

    /// Returns a table's row heap and its large-value heap, in that order.
    pub(super) fn open_heaps(&self, session: &Session, heaps: Heaps) -> Result<[Arc<Heap>; 2]> {
        // Writers must not prune the catalog's heaps. Vacuum reads the catalog's old versions to
        // see which files they name, and holds no snapshot that would keep them from being pruned.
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

    /// Makes a new handle on the index, for one connection.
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
            let key_locks =
                std::array::from_fn(|_| CachePadded(Mutex::new(()).labelled(rank::UNIQUE_KEY)));
            Ok(index.map(|index| {
                OpenFile::Hash(Arc::new(HashFile { index: Arc::new(index), key_locks }))
            }))
        };
        match self.open_file(file, open)? {
            OpenFile::Tree(tree) if !is_hash => {
                let handle = BTreeHandle::new(tree);
                handle.set_searches_per_copy(self.config.searches_per_cached_node);
                Ok(IndexHandle::Tree(handle))
            }
            OpenFile::Hash(shared) if is_hash => {
                Ok(IndexHandle::Hash(HashHandle::new(Arc::clone(&shared.index)), shared))
            }
            _ => Err(not_as_catalogued(file)),
        }
    }

    /// Drops a connection's handle on an index. For a hash index, it first logs the change in the
    /// entry count that the handle still holds, unless the file is being removed.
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
