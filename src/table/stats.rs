//! The sizes of tables and indexes.

use super::definition::IndexKind;
use latchwork_storage::index::btree::BTreeStats;
use latchwork_storage::index::hash::HashStats;

/// A table's size. Where there is damage, it covers what can still be read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableStats {
    /// The table's name.
    pub name: String,
    /// The number of rows that a new transaction sees.
    pub rows: u64,
    /// The number of pages for rows, not counting indexes or large values.
    pub pages: u64,
    /// The bytes in use in those pages, by rows and by versions that are not yet pruned.
    pub used_bytes: u64,
    /// The number of pages that hold values too large to be stored in their rows.
    pub large_value_pages: u64,
    /// The number of deleted and replaced row versions that vacuum cannot remove until an open
    /// transaction ends. See [`Database::oldest_snapshot`](crate::Database::oldest_snapshot).
    pub held_versions: u64,
    /// The bytes that those versions take, with their large values and without their index entries.
    pub held_bytes: u64,
    /// The number of row updates since the table was created or compacted. Other open connections
    /// may have a few more to report, and a crash loses those since the last vacuum or close.
    pub updates: u64,
    /// How many of the `updates` wrote to no index.
    pub heap_only_updates: u64,
    /// The table's indexes, oldest first.
    pub indexes: Vec<IndexStats>,
}

/// The size of one index, within a [`TableStats`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexStats {
    /// The index's name.
    pub name: String,
    /// Which searches it serves.
    pub kind: IndexKind,
    /// The number of entries, including those for dead row versions that vacuum has not yet
    /// removed.
    pub entries: u64,
    /// The number of pages in the index. Its file may have more, which are reserved for growth.
    pub pages: u64,
    /// The shape of the tree, for a B-tree or an inverted index.
    pub tree: Option<BTreeStats>,
    /// The shape of the hash table, for a hash index.
    pub hash: Option<HashStats>,
}
