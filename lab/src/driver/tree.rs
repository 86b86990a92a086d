//! A driver for one B-tree.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::damage::Damage;
use latchwork_storage::error::Result;
use latchwork_storage::index::Garbage;
use latchwork_storage::index::btree::{
    self, BTree, BTreeEntry, BTreeHandle, BTreeStats, BTreeVacuum, BuildOptions, DeadAmong,
    Direction, InsertHooks, Span, Uniqueness,
};
use latchwork_storage::page::{FileId, Lsn, PageNumber};
use latchwork_storage::recovery::Engine;

use super::{Key, not_found};
use crate::tree_design::Allocation;

/// An open B-tree, from which each thread makes a [`TreeClient`].
pub struct TreeDriver {
    engine: Arc<Engine>,
    tree: Arc<BTree>,
    allocation: Option<Allocation>,
}

impl TreeDriver {
    /// Builds a tree in a file that does not exist yet. `entries` may be in any order, or empty.
    pub fn create(
        engine: &Arc<Engine>,
        file: u32,
        options: &BuildOptions,
        entries: impl IntoIterator<Item = BTreeEntry>,
    ) -> Result<Self> {
        let entries = entries.into_iter().map(Ok);
        let before_write = || engine.before_write();
        before_write()?;
        engine.flush_as_configured(btree::build(
            &engine.pool,
            FileId(file),
            options,
            entries,
            &before_write,
        )?)?;
        Self::open(engine, file)
    }

    /// Opens the tree in `file`. Fails with `NotFound` if there is none, or if its build never
    /// finished.
    pub fn open(engine: &Arc<Engine>, file: u32) -> Result<Self> {
        let tree = BTree::open(&engine.pool, &engine.horizon, FileId(file))?;
        let tree = Arc::new(tree.ok_or_else(|| not_found("B-tree", file))?);
        Ok(Self { engine: Arc::clone(engine), tree, allocation: None })
    }

    /// Sets how the clients that connect afterwards get pages for their splits. `None` is the way
    /// that ships.
    pub fn set_allocation(&mut self, allocation: Option<Allocation>) {
        self.allocation = allocation;
    }

    pub fn connect(&self) -> TreeClient {
        let handle = BTreeHandle::new(Arc::clone(&self.tree));
        TreeClient {
            engine: Arc::clone(&self.engine),
            tree: Arc::clone(&self.tree),
            handle,
            allocation: self.allocation,
        }
    }

    /// Runs the structure check, and returns the tree's statistics and the damage found.
    pub fn check(&self) -> Result<(BTreeStats, Vec<Damage>)> {
        self.connect().handle.check()
    }

    /// Tells the free-space map that a page is free, whether or not it is.
    pub fn hint_free_page(&self, number: u32) {
        self.tree.free_space.hint(Lsn(0), PageNumber(number));
    }
}

/// One thread's handle on a B-tree. Other clients may see a write just before it is durable.
pub struct TreeClient {
    engine: Arc<Engine>,
    tree: Arc<BTree>,
    pub handle: BTreeHandle,
    allocation: Option<Allocation>,
}

impl TreeClient {
    /// Seeds the client's random choice of split points, to make it repeatable.
    pub fn reseed(&self, seed: u64) {
        self.handle.random.borrow_mut().seed(seed);
    }

    fn write(&self, write: impl FnOnce(&BTreeHandle) -> Result<bool>) -> Result<bool> {
        self.engine.before_write()?;
        let has_changed = write(&self.handle)?;
        self.engine.flush_as_configured(self.handle.session.last_record()).map(|()| has_changed)
    }

    /// Adds an entry. Returns false, and changes nothing, if one with this key and row exists.
    pub fn insert(&mut self, key: &Key, row: u64, payload: &[u8]) -> Result<bool> {
        self.insert_checking(key, row, payload, None)
    }

    /// Like `insert`, but also returns false if `conflicts` is true for the row of any entry with
    /// this key. `conflicts` is called while a leaf is latched.
    pub fn insert_unique(
        &mut self,
        key: &Key,
        row: u64,
        payload: &[u8],
        mut conflicts: impl FnMut(u64) -> bool,
    ) -> Result<bool> {
        self.insert_checking(key, row, payload, Some(&mut conflicts))
    }

    fn insert_checking(
        &self,
        key: &Key,
        row: u64,
        payload: &[u8],
        mut conflicts: Option<&mut dyn FnMut(u64) -> bool>,
    ) -> Result<bool> {
        self.write(|handle| match self.allocation {
            None => handle.insert(&key.0, row, payload, insert_hooks(&mut conflicts, None)),
            Some(allocation) => allocation(&self.tree, handle, &mut |when_full| {
                handle.place_entry(&key.0, row, payload, insert_hooks(&mut conflicts, when_full))
            }),
        })
    }

    /// Removes an entry, and returns whether there was one. An emptied leaf stays until vacuum.
    ///
    /// It uses the code by which a lookup removes a dead entry. That code matches on the row alone,
    /// so no other entry in the tree may have the same row.
    pub fn delete(&mut self, key: &Key, row: u64) -> Result<bool> {
        let mut all_dead = |rows: &[u64]| Ok(Garbage { dead: rows.into(), obsolete: Vec::new() });
        self.write(|handle| handle.clean(Span::of_entry(&key.0, row), None, &mut all_dead))
    }

    /// Returns the entries with this key, ordered by row.
    pub fn lookup(&mut self, key: &Key) -> Result<Vec<BTreeEntry>> {
        self.read_all(key..=key)
    }

    /// Returns the entries in `range` by following the links from leaf to leaf, as a query on an
    /// inverted index does.
    pub fn read_all(&mut self, range: impl RangeBounds<Key>) -> Result<Vec<BTreeEntry>> {
        let mut entries = Vec::new();
        self.handle.read_all(span_of(range), &mut |item, row| {
            entries.push(BTreeEntry::new(item.key().into_vec(), row, item.payload));
        })?;
        Ok(entries)
    }

    /// Returns the entries in `range` by searching for each leaf afresh, as a table's range scan
    /// does.
    pub fn scan(
        &mut self,
        range: impl RangeBounds<Key>,
        direction: Direction,
    ) -> Result<Vec<BTreeEntry>> {
        let mut span = span_of(range);
        let mut entries = Vec::new();
        loop {
            let leaf_start = entries.len();
            let has_more = self.handle.read_leaf(&mut span, direction, &mut |item, row| {
                entries.push(BTreeEntry::new(item.key().into_vec(), row, item.payload));
            })?;
            if direction == Direction::Backward {
                entries[leaf_start..].reverse();
            }
            if !has_more {
                return Ok(entries);
            }
        }
    }

    /// Runs one whole pass of vacuum, removing the entries whose row `is_dead`. That function is
    /// called while a leaf is latched.
    pub fn vacuum(&mut self, mut is_dead: impl FnMut(u64) -> bool) -> Result<()> {
        let session = &self.handle.session;
        let mut vacuum = BTreeVacuum::default();
        self.engine.before_write()?;
        let mut logged = session.last_record();
        while vacuum.step(&self.handle, &mut is_dead)? {
            // Only a step that has logged something can have made a checkpoint due.
            if std::mem::replace(&mut logged, session.last_record()) != logged {
                self.engine.before_write()?;
            }
        }
        self.engine.flush_as_configured(session.last_record())
    }
}

fn insert_hooks<'u, 'd>(
    conflicts: &'u mut Option<&mut dyn FnMut(u64) -> bool>,
    dead_among: Option<DeadAmong<'d>>,
) -> InsertHooks<'u, 'd> {
    let uniqueness = conflicts
        .as_mut()
        .map(|conflicts| Uniqueness::Check { conflicts: *conflicts, viewpoint: None });
    InsertHooks { uniqueness, dead_among }
}

/// Converts `range` to a half-open span. The successor of a key is that key with a zero byte
/// appended.
fn span_of(range: impl RangeBounds<Key>) -> Span {
    let just_after = |key: &Key| [&key.0[..], &[0]].concat();
    let from = match range.start_bound() {
        Included(key) => key.0.clone(),
        Excluded(key) => just_after(key),
        Unbounded => Vec::new(),
    };
    let to = match range.end_bound() {
        Included(key) => Some(just_after(key)),
        Excluded(key) => Some(key.0.clone()),
        Unbounded => None,
    };
    Span::new(&from, to.as_deref())
}
