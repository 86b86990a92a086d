//! A connection's handles on a table's indexes, and what it can do with either kind.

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

/// One connection's use of an index. An inverted index is a tree.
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

    /// The entries for a row that is about to be written. It refuses any that the index has no room
    /// for, so that the statement fails before it has changed anything.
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
            fits.map_err(|error| index.too_large(error))?;
        }
        // The index's page comes into the processor's cache while the heap's is written.
        if let Some((key, _)) = entries.iter().next() {
            handle.prefetch_insert(key);
        }
        Ok(entries)
    }

    /// Whether the index would store the same for both, and has nothing new to check.
    pub(super) fn are_same(
        &mut self,
        index: &IndexDef,
        old: &IndexEntries,
        new: &IndexEntries,
    ) -> Result<bool> {
        use IndexEntries::Key;
        Ok(match (self.get(index)?, old, new) {
            // A hash index stores only codes. A unique one must still check that a new key is free.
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
    #[inline]
    fn prefetch_insert(&mut self, key: &[u8]) {
        match self {
            Self::Tree(tree) => tree.prefetch_insert(key),
            Self::Hash(hash, _) => hash.prefetch(hash.index.code_of(key)),
        }
    }

    /// Adds one entry. Only a tree stores `payload` and calls the `hooks`.
    #[inline]
    pub(super) fn insert(
        &mut self,
        key: &[u8],
        payload: &[u8],
        root: RowId,
        hooks: InsertHooks<'_>,
    ) -> Result<()> {
        match self {
            Self::Tree(tree) => tree.insert(key, root.0, payload, hooks).map(drop),
            Self::Hash(hash, _) => hash.insert(hash.index.code_of(key), root),
        }
    }

    /// Visits the rows that have an entry for this key, or in a hash index for its code.
    pub(super) fn for_each_root(&mut self, key: &[u8], mut visit: impl FnMut(RowId)) -> Result<()> {
        match self {
            Self::Tree(tree) => tree.read_all(Span::of_key(key), &mut |_, row| visit(RowId(row))),
            Self::Hash(hash, _) => hash.lookup(hash.index.code_of(key), &mut visit),
        }
    }

    /// Latches the leaf or the bucket of this entry, and then removes from it the rows that `dead` gives.
    pub(super) fn remove_near(
        &mut self,
        key: &[u8],
        row: u64,
        dead: &mut dyn FnMut() -> Result<Vec<u64>>,
    ) -> Result<()> {
        match self {
            Self::Tree(tree) => tree.remove_near(key, row, dead).map(drop),
            Self::Hash(hash, _) => hash.remove_near(hash.index.code_of(key), dead),
        }
    }
}
