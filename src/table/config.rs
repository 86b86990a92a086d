//! The settings of the table layer. Users can set only `auto_vacuum`. Model-checking scenarios
//! shrink the others, to reach rare cases with only a few rows.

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
    /// If false, every update writes to every index.
    pub heap_only_updates: bool,
    /// Fewer dead versions than this are never worth a vacuum.
    pub min_garbage: u64,
    /// A lookup that passes this many obsolete versions or empty leaves in a row cleans them up.
    pub dead_run: usize,
    /// A saving of up to this many rows is not worth a further search of an index.
    pub margin_rows: u64,
    /// A query's iterator fetches this many rows in its index's order, and the rest in the heap's.
    pub rows_in_index_order: usize,
    /// An iterator starts by reading about this many entries of an index, in case only a few rows
    /// are wanted.
    pub first_entries: usize,
    /// After this many consecutive conflicts, `Connection::retrying` reserves the keys that it
    /// reads, so that other writers of those keys wait for it.
    pub conflicts_before_reserving: u32,
    /// After this many rows in a row from an index have been rejected, a query that may want only a
    /// few starts to scan the table too.
    pub rejections_before_scan: usize,
    /// How many generated ids one log record reserves. A crash skips up to this many.
    pub ids_per_reservation: u64,
    /// The memory for the keys of a query's sort. With more keys, it reads its rows more than once.
    pub order_bytes: usize,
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
            margin_rows: 4,
            rows_in_index_order: 256,
            first_entries: 64,
            conflicts_before_reserving: 8,
            rejections_before_scan: 16,
            ids_per_reservation: 256,
            order_bytes: 256 << 20,
        }
    }
}
