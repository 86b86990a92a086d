//! Indexes without a table, in which each write commits by itself. Scenarios and benchmarks use them
//! to get at one structure alone. They must not share a database with tables, whose vacuum removes
//! every file that the catalog does not name.

mod btree;
mod handle;
mod hash_index;
mod key;

use latchwork_facade::sync::{Mutex, random_u64, unmodelled::Arc};

use super::{Database, Shared, Standby};
use crate::buffer::Session;
use crate::damage::Damage;
use crate::error::{Error, Result};
use crate::index;
use crate::index::btree::{BTreeOptions, Entry, Tree};
use crate::index::hash::{HashShape, Index};
use crate::page::FileId;
pub use btree::{BTree, BTreeConnection, Scan};
pub use hash_index::{HashConnection, HashIndex};
pub use key::KeyColumn;

/// A database, when it is used for its indexes alone.
pub type Store = Database;

pub(super) type OpenIndexes = Mutex<std::collections::BTreeSet<FileId>>;

pub(super) fn no_open_indexes() -> OpenIndexes {
    Mutex::new(Default::default()).labelled(crate::rank::OPEN_INDEXES)
}

/// The right to write an index's file, which one handle has at a time.
struct FileClaim {
    shared: Arc<Shared>,
    file: FileId,
}

impl Drop for FileClaim {
    fn drop(&mut self) {
        self.shared.open_indexes.lock().remove(&self.file);
    }
}

#[doc(hidden)]
impl Database {
    /// Creates the index numbered `id`. It grows when its buckets are `fillfactor` percent full on
    /// average, from 10 to 100; 75 suits most uses.
    pub fn create_hash_index(&self, id: u32, fillfactor: u8) -> Result<HashIndex> {
        self.create_shaped(id, &HashShape::new(fillfactor, random_u64()))
    }

    pub(crate) fn create_shaped(&self, id: u32, shape: &HashShape) -> Result<HashIndex> {
        let engine = &self.shared.engine;
        let claim = self.claim_vacant(id)?;
        engine.commit(Index::create(&engine.pool, claim.file, shape)?)?;
        let index = HashIndex::open(&self.shared, claim.file, Some(claim))?;
        index.inner_connection().grow_to(shape.initial_buckets).map(|()| index)
    }

    /// Opens the index numbered `id`. It has one handle at a time, which threads share.
    pub fn hash_index(&self, id: u32) -> Result<HashIndex> {
        HashIndex::open(&self.shared, FileId(id), Some(self.claim(id)?))
    }

    /// Creates the B-tree numbered `id` from `entries`, in any order and perhaps none. It appears
    /// whole or not at all. Indexes of both kinds share one set of numbers.
    pub fn create_btree(
        &self,
        id: u32,
        options: &BTreeOptions,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<BTree> {
        options.validate()?;
        let engine = &self.shared.engine;
        let claim = self.claim_vacant(id)?;
        engine.commit(index::btree::build(
            &engine.pool,
            claim.file,
            options,
            entries.into_iter().map(Ok),
            &|| engine.before_write(),
        )?)?;
        BTree::open(&self.shared, claim.file, Some(claim))
    }

    /// Opens the B-tree numbered `id`. It has one handle at a time, which threads share.
    pub fn btree(&self, id: u32) -> Result<BTree> {
        BTree::open(&self.shared, FileId(id), Some(self.claim(id)?))
    }

    /// For creating an index. Clears away a tree whose build never ended.
    fn claim_vacant(&self, id: u32) -> Result<FileClaim> {
        let engine = &self.shared.engine;
        let claim = self.claim(id)?;
        let session = Session::new(Arc::clone(&engine.pool));
        let is_unbuilt = index::metapage(&session, claim.file)?.map(|page| Tree::is_unbuilt(&page));
        match is_unbuilt {
            Some(false) => return Err(Error::AlreadyExists(format!("index {id}"))),
            Some(true) => engine.remove_file(claim.file)?,
            None => {}
        }
        engine.before_write().map(|()| claim)
    }

    /// Removes the index numbered `id`, even a damaged one or on a full disk. It must not be open.
    pub fn remove_index(&self, id: u32) -> Result<()> {
        let engine = &self.shared.engine;
        let claim = self.claim(id)?;
        if engine.pool.files.page_count(claim.file)?.is_none() {
            return Err(handle::not_found("index", claim.file));
        }
        engine.remove_file(claim.file)
    }

    fn claim(&self, id: u32) -> Result<FileClaim> {
        if !self.shared.open_indexes.lock().insert(FileId(id)) {
            return Err(Error::InUse(format!("index {id}")));
        }
        Ok(FileClaim { shared: Arc::clone(&self.shared), file: FileId(id) })
    }

    /// Checks the buffer pool's mapping. Others may be using the database meanwhile.
    pub fn check_pool(&self) -> Vec<Damage> {
        self.shared.engine.pool.check()
    }
}

#[doc(hidden)]
impl Standby {
    /// A handle for reading, which other threads can use during [`receive`](Self::receive). Once the
    /// primary has removed the index, the handle answers [`NotFound`](crate::Error::NotFound).
    pub fn hash_index(&self, id: u32) -> Result<HashIndex> {
        HashIndex::open(&self.shared, FileId(id), None)
    }

    /// As [`hash_index`](Self::hash_index). A read that lasts until the primary has deleted and
    /// reused a page fails with [`ReadTooOld`](crate::Error::ReadTooOld).
    pub fn btree(&self, id: u32) -> Result<BTree> {
        BTree::open(&self.shared, FileId(id), None)
    }
}
