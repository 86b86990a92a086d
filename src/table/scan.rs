//! Scans: streams of visible rows, from a heap or through an index, that can be read from either
//! end.
//!
//! A scan reads a batch at a time (a heap page, a B-tree leaf or some row ids) into a queue, and
//! returns rows from the queue. Between rows it holds no latch, no pin and no link to an index
//! page, so the user can keep it open for any length of time without blocking writers.

use std::collections::VecDeque;

use super::catalog::IndexDef;
use super::choice::{IndexPath, IndexSearch};
use super::cleanup::{DeadRun, RunTracker};
use super::definition::IndexKind;
use super::footprint::UnreadRanges;
use super::hash_search::HashSearch;
use super::heap_order::{Demand, HeapOrder};
use super::index_only::{EntryReader, WholeEntry};
use super::key_lookup::has_key;
use super::lookup::Lookup;
use super::outdated::find_by_scan;
use super::query::Prepared;
use super::row::{RowReader, StoredRow};
use super::scan_input::{Detail, Pending, Remaining};
use super::side_scan::SideScan;
use super::state::TableReader;
use crate::expr::Expr;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{Fetched, RowId};
use latchwork_storage::index::btree::{Direction, Span};

/// How far along its queue a scan prefetches rows, so that their cache misses overlap.
const ROWS_PREFETCHED: usize = 4;

/// The test that a fetched row must pass, since the scan's input may hold rows that are not wanted.
enum Recheck<'c> {
    None,
    Filter(Expr),
    HasKey(&'c IndexDef, ShortBytes),
}

/// A cursor over visible rows.
pub(crate) struct RowScan<'c> {
    remaining: Remaining<'c>,
    /// The items that have been read from the front and from the back of `remaining`, and not yet
    /// returned. Items from an index are in the index's order in both queues.
    front: VecDeque<Pending>,
    back: VecDeque<Pending>,
    recheck: Recheck<'c>,
    dead_entries: RunTracker<'c>,
    /// For a serializable transaction's scan of a B-tree, the ranges not yet in its read set.
    unread: Option<UnreadRanges>,
    /// For a query through an index, which need not keep to the index's order.
    heap_order: Option<HeapOrder>,
    /// For a query through an index that covers it.
    entry_reader: Option<EntryReader<'c>>,
    /// For a query through an index, whose caller may want only the first few rows.
    side_scan: Option<SideScan<'c>>,
}

impl<'c> RowScan<'c> {
    fn of(remaining: Remaining<'c>) -> Self {
        Self {
            remaining,
            front: VecDeque::new(),
            back: VecDeque::new(),
            recheck: Recheck::None,
            dead_entries: RunTracker::default(),
            unread: None,
            heap_order: None,
            entry_reader: None,
            side_scan: None,
        }
    }

    fn of_spans(table: &TableReader<'_>, index: &'c IndexDef, spans: VecDeque<Span>) -> Self {
        Self {
            unread: UnreadRanges::new(table.footprint, index, &spans),
            ..Self::of(Remaining::Spans(index, spans))
        }
    }

    /// Scans the rows that an outdated index should hold within `spans`.
    fn of_outdated(table: &mut TableReader<'_>, index: &IndexDef, spans: &[Span]) -> Result<Self> {
        let front = find_by_scan(table, index, spans)?.into_iter().map(Pending::Root).collect();
        Ok(Self { front, ..Self::of(Remaining::Pages(0..0)) })
    }

    /// Scans the whole heap. This adds nothing to the read set.
    pub(super) fn everything(rows: RowReader<'_>) -> Result<Self> {
        Ok(Self::of(Remaining::Pages(rows.heaps.rows.pages(rows.session)?)))
    }

    /// Does as `everything` does, for the first half of the heap's pages.
    pub(super) fn first_half(rows: RowReader<'_>) -> Result<Self> {
        let pages = rows.heaps.rows.pages(rows.session)?;
        Ok(Self::of(Remaining::Pages(pages.start..pages.start + pages.len().div_ceil(2) as u32)))
    }

    /// Scans the rows that a prefix or range lookup finds in `index`.
    pub(crate) fn looking_up(
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        lookup: Lookup,
    ) -> Result<Self> {
        table.rows.txn.begin_call();
        match (index.index.kind, lookup) {
            (IndexKind::Inverted, _) => Err(index.queries_only_error()),
            (IndexKind::Hash, Lookup::Prefix(values)) => {
                Self::of_key(table, index, index.whole_key(values)?)
            }
            (IndexKind::Hash, _) => Err(index.misuse("finds only whole keys")),
            (IndexKind::BTree, lookup) if !index.is_current() => {
                Self::of_outdated(table, index, index.spans(lookup)?.make_contiguous())
            }
            (IndexKind::BTree, lookup) => Ok(Self::of_spans(table, index, index.spans(lookup)?)),
        }
    }

    /// Scans the rows that have exactly this encoded key.
    pub(super) fn of_key(
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        key: ShortBytes,
    ) -> Result<Self> {
        if !index.is_current() {
            return Self::of_outdated(table, index, &[Span::of_key(&key)]);
        }
        if index.index.kind != IndexKind::Hash {
            table.footprint.note_key_read(index, &key);
            return Ok(Self::of(Remaining::Spans(index, [Span::of_key(&key)].into())));
        }
        let scan = Self::of_codes(table, index, vec![key.to_vec()], None);
        Ok(Self { recheck: Recheck::HasKey(index, key), ..scan })
    }

    /// Scans the rows of a hash index that have the same code as one of `keys`. The caller must add
    /// a recheck, since other keys may share a code.
    fn of_codes(
        table: &TableReader<'_>,
        index: &'c IndexDef,
        keys: Vec<Vec<u8>>,
        demand: Option<Demand>,
    ) -> Self {
        let mut dead_entries = RunTracker::default();
        if let [key] = &keys[..] {
            dead_entries.enter_key(index, key);
        }
        let search = HashSearch::new(table, index, keys, demand);
        Self { dead_entries, ..Self::of(Remaining::Hashed(search)) }
    }

    /// Scans the rows that pass a query's filter, through the cheapest index that applies, if any.
    /// It takes no notice of the query's order or limit.
    pub(super) fn querying(
        table: &mut TableReader<'_>,
        query: Prepared<'c>,
        demand: Demand,
    ) -> Result<Self> {
        table.rows.txn.begin_call();
        let scan = match query.path(table)? {
            None => {
                table.footprint.note_table_read();
                Self::everything(table.rows)?
            }
            Some(path) => {
                let heap_order = Some(HeapOrder::new(&table.indexes.tables.config, demand));
                let side_scan = (demand == Demand::Unknown).then(SideScan::default);
                Self { heap_order, side_scan, ..Self::of_path(table, path, &query, demand)? }
            }
        };
        let filter = query.filter.map(Expr::into_row_test);
        Ok(Self { recheck: filter.map_or(Recheck::None, Recheck::Filter), ..scan })
    }

    /// Scans the rows that a search of an index finds. The caller must add a recheck.
    pub(super) fn of_path(
        table: &mut TableReader<'_>,
        path: IndexPath<'c>,
        query: &Prepared<'_>,
        demand: Demand,
    ) -> Result<Self> {
        let index = path.index;
        Ok(match path.search {
            IndexSearch::Ranges(ranges) => {
                let spans = ranges.iter().map(|(from, to)| Span::new(from, to.as_deref()));
                let entry_reader = EntryReader::new(table.rows, query, index);
                Self { entry_reader, ..Self::of_spans(table, index, spans.collect()) }
            }
            IndexSearch::Keys(keys) => Self::of_codes(table, index, keys, Some(demand)),
            IndexSearch::Elements(mut search) => match search.sole_element(table, index)? {
                Some(element) => Self::of_key(table, index, element.into())?,
                None => Self::of(Remaining::Elements(search.run(table, index, demand)?)),
            },
        })
    }

    /// Returns the next visible row that passes the recheck, from the end that `direction` starts
    /// at.
    pub(crate) fn next(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<StoredRow>> {
        loop {
            if let (Some(side_scan), Recheck::Filter(test)) = (&mut self.side_scan, &self.recheck)
                && let Some(row) = side_scan.next(table, test)?
            {
                return Ok(Some(row));
            }
            let Some(pending) = self.next_pending(table, direction)? else { break };
            if let (Some(key), Some(unread)) = (pending.key(), &mut self.unread) {
                unread.read_through(table.footprint, key, direction);
            }
            let row = match pending {
                Pending::Root(root) | Pending::Entry(root, _) => self.fetch(table, root)?,
                Pending::Whole(entry) => self.read_entry(table, &entry)?,
                Pending::Row(row) => Some(row),
            };
            let Some(mut row) = row else { continue };
            let passes = self.recheck.passes(table, &mut row)?;
            if self.side_scan.as_mut().map_or(passes, |it| it.admits(table, row.place.root, passes))
            {
                return Ok(Some(row));
            }
        }
        if let Some(unread) = self.unread.take() {
            unread.read_to_end(table.footprint);
        }
        Ok(None)
    }

    #[inline]
    fn fetch(&mut self, table: &mut TableReader<'_>, root: RowId) -> Result<Option<StoredRow>> {
        let row = read_row(table, root, &mut self.dead_entries.run)?;
        if row.is_some() {
            self.dead_entries.end(table);
            self.heap_order.iter_mut().for_each(HeapOrder::count_row);
        }
        Ok(row)
    }

    /// Does as `fetch` does, but from the entry if the row is known to be visible.
    fn read_entry(
        &mut self,
        table: &mut TableReader<'_>,
        entry: &WholeEntry,
    ) -> Result<Option<StoredRow>> {
        let reader = self.entry_reader.as_mut().expect("only its scan queues whole entries");
        let Some(row) = reader.row_if_live(table.rows, entry)? else {
            return self.fetch(table, entry.root);
        };
        table.footprint.note_row_read(entry.root);
        self.dead_entries.end(table);
        self.heap_order.iter_mut().for_each(HeapOrder::count_spared_fetch);
        Ok(Some(row))
    }

    /// Pops the next item from this end's queue, refilling the queue if it is empty. Once the input
    /// is exhausted, the two ends have met, and it takes what is left in the other end's queue.
    fn next_pending(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<Pending>> {
        let (near, far, pop): (_, _, fn(&mut VecDeque<_>) -> _) = match direction {
            Direction::Forward => (&mut self.front, &mut self.back, VecDeque::pop_front),
            Direction::Backward => (&mut self.back, &mut self.front, VecDeque::pop_back),
        };
        let was_empty = near.is_empty();
        if was_empty {
            self.dead_entries.catch_up(table);
        }
        if let Some(order) = self.heap_order.as_mut().filter(|order| order.is_due()) {
            // Rows that have been fetched come first. Queued roots join the next batch.
            while !matches!(near.front(), Some(Pending::Row(_))) {
                if let Some(wanted) = order.wanted() {
                    let mut roots = Vec::from_iter(near.drain(..).map(|it| it.root()));
                    self.remaining.read_roots(table, direction, wanted, &mut roots)?;
                    self.remaining.note_passed(table, direction, &mut self.unread);
                    order.start_batch(roots);
                } else if !near.is_empty() {
                    break;
                }
                let take = |place, image: &[u8]| {
                    near.push_back(Pending::Row(StoredRow::new(place, image)))
                };
                if !order.read_page(table, direction, take)? {
                    break;
                }
            }
        } else {
            let detail = match (&self.entry_reader, &self.unread) {
                (Some(_), _) => Detail::Whole,
                (None, Some(_)) => Detail::Key,
                (None, None) => Detail::Root,
            };
            while near.is_empty()
                && self.remaining.read(table, direction, detail, near, &mut self.dead_entries)?
            {
                if near.is_empty() {
                    self.dead_entries.catch_up(table);
                }
            }
        }
        for ahead in if was_empty { 1 } else { ROWS_PREFETCHED }..ROWS_PREFETCHED + 1 {
            let coming = match direction {
                Direction::Forward => near.get(ahead),
                Direction::Backward => near.iter().nth_back(ahead),
            };
            if let Some(Pending::Root(root) | Pending::Entry(root, _)) = coming {
                table.rows.prefetch(*root);
            }
        }
        Ok(pop(near).or_else(|| pop(far)))
    }
}

impl Recheck<'_> {
    #[inline]
    fn passes(&self, table: &TableReader<'_>, row: &mut StoredRow) -> Result<bool> {
        match self {
            Self::None => Ok(true),
            Self::Filter(filter) => {
                table.rows.decode(row, filter.columns())?;
                filter.is_true(&row.values)
            }
            Self::HasKey(index, key) => has_key(table.rows, row, index, key),
        }
    }
}

/// Fetches the row at `root`. If it is visible, it is added to the read set, and if it is obsolete,
/// to `passed`.
#[inline]
pub(super) fn read_row(
    table: &TableReader<'_>,
    root: RowId,
    passed: &mut DeadRun,
) -> Result<Option<StoredRow>> {
    match table.rows.look_at(root)? {
        Fetched::Visible(row) => {
            table.footprint.note_row_read(root);
            return Ok(Some(row));
        }
        Fetched::Obsolete { versions } => passed.pass(root, versions),
        Fetched::Unseen => {}
    }
    Ok(None)
}
