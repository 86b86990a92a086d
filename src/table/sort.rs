//! Sorts a query's rows, where no index gives their order.
//!
//! Only keys and roots are sorted, and the rows are fetched again as they are returned. With a
//! limit, only the keys that may be among the first are kept. If the keys outgrow their memory, the
//! rows are read more than once, and each pass finds the next keys in order. That needs no scratch
//! file, so it also works on a standby, on a full disk and in a database that is open read-only.

use std::collections::VecDeque;

use latchwork_facade::mark;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::Direction;

use super::heap_order::Demand;
use super::query::Prepared;
use super::scan::RowScan;
use super::state::TableReader;

/// A row's sort key, and its root, which breaks ties in the same way in each pass.
type Entry = (ShortBytes, RowId);

fn bytes_of((key, _): &Entry) -> usize {
    size_of::<Entry>() + if key.spilled() { key.len() } else { 0 }
}

/// The least of the entries that it has been offered.
struct Least {
    entries: Vec<Entry>,
    bytes: usize,
    /// Once some entries have been dropped, the greatest of those that were kept.
    cutoff: Option<Entry>,
    wanted: usize,
    max_bytes: usize,
}

impl Least {
    fn offer(&mut self, entry: Entry) {
        if self.cutoff.as_ref().is_some_and(|cutoff| entry > *cutoff) {
            return;
        }
        self.bytes += bytes_of(&entry);
        self.entries.push(entry);
        let half = self.entries.len() / 2;
        if half > 0 && (half >= self.wanted || self.bytes > self.max_bytes) {
            self.cutoff = Some(self.entries.select_nth_unstable(half - 1).1.clone());
            self.entries.truncate(half);
            self.bytes = self.entries.iter().map(bytes_of).sum();
        }
    }
}

/// Returns the roots of the query's rows in its order, leaving out `skipped`, and no more than
/// `limit` of them.
pub(super) fn sorted_roots(
    table: &mut TableReader<'_>,
    query: &Prepared<'_>,
    skipped: &RowSet,
    limit: Option<u64>,
) -> Result<VecDeque<RowId>> {
    let limit = limit.and_then(|rows| usize::try_from(rows).ok()).unwrap_or(usize::MAX);
    let max_bytes = table.indexes.tables.config.order_bytes;
    let mut roots = VecDeque::new();
    let mut last_sorted = None;
    let mut key = Vec::new();
    while roots.len() < limit {
        let wanted = limit - roots.len();
        let mut least = Least { entries: Vec::new(), bytes: 0, cutoff: None, wanted, max_bytes };
        let unordered = Prepared { selected: None, ..query.clone() };
        let mut scan = RowScan::querying(table, unordered, Demand::All)?;
        while let Some(mut row) = scan.next(table, Direction::Forward)? {
            key.clear();
            for term in &query.order {
                table.rows.decode(&mut row, term.expression.columns())?;
                term.push_sort_key(&row.values, &mut key)?;
            }
            let entry = (ShortBytes::from_slice(&key), row.place.root);
            if !skipped.contains(entry.1.0) && last_sorted.as_ref().is_none_or(|last| entry > *last)
            {
                least.offer(entry);
            }
        }
        least.entries.sort_unstable();
        roots.extend(least.entries.iter().map(|(_, root)| root).take(wanted));
        last_sorted = least.cutoff;
        if last_sorted.is_none() {
            break;
        }
        if roots.len() < limit {
            mark!("sort took another pass");
        }
    }
    Ok(roots)
}
