//! Collects the rows of some keys from a hash index, a few at first and more as they are wanted.
//!
//! Entries move between a bucket's pages, so a search cannot let go of the bucket and later carry
//! on where it stopped. Each *pass* therefore reads the key from the start, many times as far as the
//! pass before, and drops the rows that were found already. A visible row's entry is there
//! throughout, so the pass that reaches the end finds any that the others missed.

use std::collections::VecDeque;

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowSet;
use latchwork_storage::index::btree::Direction;

use super::catalog::IndexDef;
use super::heap_order::Demand;
use super::indexes::IndexHandle;
use super::state::TableReader;

/// Each pass reads this many times the entries of the one before.
const PASS_GROWTH: usize = 16;

pub(super) struct HashSearch<'c> {
    index: &'c IndexDef,
    /// The keys that have not been read to their ends.
    keys: VecDeque<Vec<u8>>,
    /// The most entries that the next pass reads.
    limit: usize,
    /// The rows of the earlier passes.
    seen: RowSet,
    /// For each pass, its rows that have not been taken.
    passes: VecDeque<RowSet>,
    /// Whether reading from the back must give the reverse of reading from the front.
    is_ordered: bool,
}

impl<'c> HashSearch<'c> {
    /// Starts a search, and adds its keys to the read set. `demand` is given for a query, which
    /// promises no order.
    pub(super) fn new(
        table: &TableReader<'_>,
        index: &'c IndexDef,
        keys: Vec<Vec<u8>>,
        demand: Option<Demand>,
    ) -> Self {
        keys.iter().for_each(|key| table.footprint.note_key_read(index, key));
        let limit = match demand {
            Some(Demand::All) => usize::MAX,
            _ => table.indexes.tables.config.first_entries,
        };
        Self {
            index,
            keys: keys.into(),
            limit,
            seen: RowSet::default(),
            passes: VecDeque::new(),
            is_ordered: demand.is_none(),
        }
    }

    /// Returns some rows to take from at one end, or `None` if there are no more. They include any
    /// rows of other keys with the same codes.
    pub(super) fn rows(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<&mut RowSet>> {
        let is_forward = direction == Direction::Forward;
        self.passes.retain(|rows| !rows.is_empty());
        while !self.keys.is_empty() && (self.passes.is_empty() || self.is_ordered && !is_forward) {
            let rows = self.pass(table)?;
            self.passes.extend((!rows.is_empty()).then_some(rows));
        }
        Ok(if is_forward { self.passes.front_mut() } else { self.passes.back_mut() })
    }

    fn pass(&mut self, table: &mut TableReader<'_>) -> Result<RowSet> {
        let viewpoint = table.rows.txn.viewpoint();
        let IndexHandle::Hash(hash, _) = table.indexes.get(self.index)? else {
            unreachable!("only a hash index is searched for whole keys");
        };
        let mut roots = Vec::new();
        let mut rows = RowSet::default();
        let mut room = self.limit;
        while let Some(key) = self.keys.front() {
            let has_more =
                hash.lookup_some(hash.index.code_of(key), viewpoint, room, &mut |root| {
                    room -= 1;
                    roots.extend(Some(root.0).filter(|&root| !self.seen.contains(root)));
                    if roots.len() == SORTED_AT_A_TIME {
                        add_sorted(&mut roots, &mut rows);
                    }
                })?;
            if has_more {
                break;
            }
            self.keys.pop_front();
        }
        add_sorted(&mut roots, &mut rows);
        if !self.keys.is_empty() {
            mark!("hash key read in part");
            self.seen.unite(rows.clone());
            self.limit = self.limit.saturating_mul(PASS_GROWTH);
        }
        Ok(rows)
    }
}

/// A hash index gives rows in no order, and a `RowSet` takes them much faster once they are sorted.
const SORTED_AT_A_TIME: usize = 1 << 18;

fn add_sorted(roots: &mut Vec<u64>, rows: &mut RowSet) {
    roots.sort_unstable();
    let mut sorted = RowSet::default();
    roots.drain(..).for_each(|root| sorted.insert(root));
    if rows.is_empty() { *rows = sorted } else { rows.unite(sorted) }
}
