//! A connection's handles on a table's indexes, with the operations that B-trees and hash indexes
//! have in common.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{BTreeHandle, InsertHooks, Span};
use latchwork_storage::index::hash::HashHandle;
use latchwork_storage::page::FileId;

use super::Tables;
use super::catalog::IndexDef;
use super::entries::IndexEntries;
use super::open::HashFile;
use crate::value::Value;

/// One connection's handle on an index. An inverted index is stored as a B-tree.
#[expect(clippy::large_enum_variant, reason = "it is made once, and then used in place")]
pub(super) enum IndexHandle {
    Tree(BTreeHandle),
    Hash(HashHandle, Arc<HashFile>),
}

pub(super) type IndexHandles = BTreeMap<FileId, IndexHandle>;

/// A table's indexes, each of which is opened on first use.
pub(super) struct Indexes<'a> {
    pub tables: &'a Tables,
    pub handles: &'a mut IndexHandles,
    /// Counts the calls of `prepare_entries`.
    pub evaluations: &'a mut u64,
}

impl Indexes<'_> {
    #[inline]
    pub(super) fn get(&mut self, index: &IndexDef) -> Result<&mut IndexHandle> {
        Ok(match self.handles.entry(index.file) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(self.tables.open_index(index)?),
        })
    }

    /// Returns the handle of a B-tree or an inverted index.
    #[inline]
    pub(super) fn tree(&mut self, index: &IndexDef) -> Result<&BTreeHandle> {
        match self.get(index)? {
            IndexHandle::Tree(tree) => Ok(tree),
            IndexHandle::Hash(..) => unreachable!("a hash index has no ranges or elements"),
        }
    }

    /// Computes the entries for a row that is about to be written. It fails if any is too large for
    /// the index, so that the statement is refused before it has changed anything.
    #[inline]
    pub(super) fn prepare_entries(
        &mut self,
        index: &IndexDef,
        row: &[Value],
    ) -> Result<IndexEntries> {
        *self.evaluations += 1;
        let entries = index.entries(row)?;
        let handle = self.get(index)?;
        if let IndexHandle::Tree(tree) = handle {
            let fits = entries.iter().try_for_each(|(key, payload)| tree.require_fit(key, payload));
            fits.map_err(|error| index.name_in_limit_error(error))?;
        }
        // Prefetch the index page, so that it reaches the processor's cache during the heap write.
        if let Some((key, _)) = entries.iter().next() {
            handle.prefetch_insert(key);
        }
        Ok(entries)
    }

    /// Whether an update from `old` to `new` entries can leave the index alone: it would store the
    /// same for both, and has no new key to check for uniqueness.
    pub(super) fn are_same(
        &mut self,
        index: &IndexDef,
        old: &IndexEntries,
        new: &IndexEntries,
    ) -> Result<bool> {
        use IndexEntries::Key;
        Ok(match (self.get(index)?, old, new) {
            // A hash index stores only codes, so two keys with one code are the same to it. A
            // unique index is excluded, because it must still check that the new key is free.
            (IndexHandle::Hash(hash, _), Key { key: old, .. }, Key { key: new, .. })
                if !index.index.is_unique =>
            {
                hash.index.code_of(old) == hash.index.code_of(new)
            }
            _ => old == new,
        })
    }
}

impl IndexHandle {
    pub(super) fn page_visits(&self) -> u64 {
        match self {
            Self::Tree(tree) => tree.session.page_visits(),
            Self::Hash(hash, _) => hash.session.page_visits(),
        }
    }

    #[inline]
    fn prefetch_insert(&mut self, key: &[u8]) {
        match self {
            Self::Tree(tree) => tree.prefetch_insert(key),
            Self::Hash(hash, _) => hash.prefetch(hash.index.code_of(key)),
        }
    }

    /// Adds one entry. Only a tree stores `payload` and calls the `hooks`. If the `uniqueness` hook
    /// refuses the entry, this still returns `Ok`, since the hook's owner knows of the refusal.
    #[inline]
    pub(super) fn insert(
        &mut self,
        key: &[u8],
        payload: &[u8],
        root: RowId,
        hooks: InsertHooks<'_, '_>,
    ) -> Result<()> {
        match self {
            Self::Tree(tree) => tree.insert(key, root.0, payload, hooks).map(drop),
            Self::Hash(hash, _) => hash.insert(hash.index.code_of(key), root),
        }
    }

    /// Calls `visit` with the root of each entry for `key`, whether or not its row is visible. A
    /// hash index also gives the roots of other keys with the same code.
    pub(super) fn for_each_root(&mut self, key: &[u8], mut visit: impl FnMut(RowId)) -> Result<()> {
        match self {
            Self::Tree(tree) => tree.read_all(Span::of_key(key), &mut |_, row| visit(RowId(row))),
            Self::Hash(hash, _) => hash.lookup(hash.index.code_of(key), &mut visit),
        }
    }
}
