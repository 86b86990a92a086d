//! The sizes of tables and indexes.

use super::definition::IndexKind;
use latchwork_storage::index::btree::BTreeStats;
use latchwork_storage::index::hash::HashStats;

/// A table's size. Where there is damage, it covers what can still be read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableStats {
    /// The table's.
    pub name: String,
    /// Those that a new transaction sees.
    pub rows: u64,
    /// Without its indexes and its large values.
    pub pages: u64,
    /// The bytes in use in those pages, by rows and by versions that are not yet pruned.
    pub used_bytes: u64,
    /// Those that hold values out of line.
    pub large_value_pages: u64,
    /// Of rows, since the table was made or compacted. Other open connections may have a few more
    /// to report, and a crash loses those since the last vacuum or closing.
    pub updates: u64,
    /// Those of `updates` that wrote to no index.
    pub heap_only_updates: u64,
    /// Oldest first.
    pub indexes: Vec<IndexStats>,
}

/// One index of a [`TableStats`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexStats {
    /// The index's.
    pub name: String,
    /// Which searches it serves.
    pub kind: IndexKind,
    /// With those of dead versions that vacuum has not yet removed.
    pub entries: u64,
    /// Its file's length.
    pub pages: u64,
    /// For a B-tree or an inverted index.
    pub tree: Option<BTreeStats>,
    /// For a hash index.
    pub hash: Option<HashStats>,
}
