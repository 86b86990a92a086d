//! The public handles.

mod background;
mod btree;
mod handle;
mod hash_index;
mod standby;

use std::collections::BTreeSet;
use std::path::Path;

use latchwork_facade::disk::{Directory, Disk};
use latchwork_facade::sync::{Arc, Mutex, random_u64};

use crate::buffer::Session;
use crate::damage::Damage;
use crate::error::{Doing, Error, Result};
use crate::index;
use crate::index::btree::{BTreeOptions, Entry, Tree};
use crate::index::hash::{HashShape, Index};
use crate::options::Options;
use crate::page::FileId;
use crate::rank;
use crate::recovery::{self, Engine, Role};
use background::Background;
pub use btree::{BTree, BTreeConnection, Scan};
pub use hash_index::{HashConnection, HashIndex};
pub use standby::Standby;

/// What every handle keeps alive. The last one to go closes the database.
pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    open_indexes: Mutex<BTreeSet<FileId>>,
    /// `None` once closed.
    background: Option<Background>,
}

impl Shared {
    fn open(disk: Arc<dyn Disk>, options: &Options, role: Role) -> Result<Arc<Self>> {
        options.validate()?;
        let engine = Arc::new(Engine::open(disk, options, role)?);
        let background = Some(Background::start(&engine)?);
        let open_indexes = Mutex::new(BTreeSet::new()).labelled(rank::OPEN_INDEXES);
        Ok(Arc::new(Self { engine, open_indexes, background }))
    }

    fn close_last(self: Arc<Self>) -> Result<()> {
        let in_use =
            || Error::InUse("the database, which closes with its last index or connection,".into());
        Arc::into_inner(self).ok_or_else(in_use)?.close()
    }

    fn close(&mut self) -> Result<()> {
        let Some(background) = self.background.take() else { return Ok(()) };
        drop(background);
        self.engine.close()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Nothing acknowledged depends on this: if it fails, the next opening recovers.
        let _ = self.close();
    }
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

/// A database: one directory, with one owner and any number of writing threads.
pub struct Store {
    pub(crate) shared: Arc<Shared>,
}

impl Store {
    /// Opens the database in the directory `path`, creating or recovering it as needed.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.validate()?;
        let directory = Directory::create(&path).doing("create", path.as_ref().display())?;
        Self::on_disk(Arc::new(directory), options)
    }

    pub(crate) fn on_disk(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        Shared::open(disk, options, Role::Primary).map(|shared| Self { shared })
    }

    /// Creates the index numbered `id`. It grows when its buckets are `fillfactor` percent full on
    /// average, from 10 to 100; 75 suits most uses.
    pub fn create_hash_index(&self, id: u32, fillfactor: u8) -> Result<HashIndex> {
        self.create_shaped(id, &HashShape::new(fillfactor, random_u64()))
    }

    pub(crate) fn create_shaped(&self, id: u32, shape: &HashShape) -> Result<HashIndex> {
        let (engine, claim) = (&self.shared.engine, self.claim_vacant(id)?);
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
        let (engine, claim) = (&self.shared.engine, self.claim_vacant(id)?);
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
        let (engine, claim) = (&self.shared.engine, self.claim(id)?);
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
        let (engine, claim) = (&self.shared.engine, self.claim(id)?);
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

    /// Makes every write so far durable, whatever the durability level.
    pub fn sync(&self) -> Result<()> {
        self.shared.engine.sync()
    }

    /// Takes a checkpoint now. They also happen by themselves.
    pub fn checkpoint(&self) -> Result<()> {
        self.shared.engine.checkpoint()
    }

    /// Checks the buffer pool's mapping. Others may be using the database meanwhile.
    pub fn check_pool(&self) -> Vec<Damage> {
        self.shared.engine.pool.check()
    }

    /// Does what dropping the last handle does, and reports any error.
    pub fn close(self) -> Result<()> {
        self.shared.close_last()
    }
}

/// Copies the database at `source`, which may be open in this or another process, to `target`.
///
/// The copy holds everything that was durable when the call began. It opens as a [`Standby`], and
/// promoting that restores it.
pub fn backup(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let source: Arc<dyn Disk> = Arc::new(Directory::at(source));
    recovery::require_database(&*source)?;
    recovery::backup(
        &source,
        &Directory::create(&target).doing("create", target.as_ref().display())?,
    )
}
