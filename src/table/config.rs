//! The settings of the table layer. Users set only `auto_vacuum`, and scenarios shrink the rest.

use latchwork_storage::index::btree::{BuildOptions, SEARCHES_PER_COPY};
use latchwork_storage::index::hash::HashShape;

#[derive(Clone, Debug)]
pub struct TableConfig {
    pub auto_vacuum: bool,
    /// Overrides the shape that a hash index gets from its fillfactor and a random seed.
    pub hash_shape: Option<HashShape>,
    /// The most items in a node of a B-tree.
    pub items_per_node: u16,
    /// The memory in which the build of a B-tree sorts.
    pub sort_bytes: usize,
    /// A connection caches an inner node of a B-tree at most once in this many searches.
    pub searches_per_cached_node: u32,
    pub heap_only_updates: bool,
    /// Fewer dead versions than this are never worth a vacuum.
    pub min_garbage: u64,
    /// A lookup that passes over this many dead entries in a row tries to remove them.
    pub dead_run: usize,
    /// After this many conflicts in a row, `retrying` reserves what it reads.
    pub conflicts_before_reserving: u32,
}

impl Default for TableConfig {
    fn default() -> Self {
        Self {
            auto_vacuum: true,
            hash_shape: None,
            items_per_node: u16::MAX,
            sort_bytes: BuildOptions::default().sort_bytes,
            searches_per_cached_node: SEARCHES_PER_COPY,
            heap_only_updates: true,
            min_garbage: 500,
            dead_run: 32,
            conflicts_before_reserving: 8,
        }
    }
}
