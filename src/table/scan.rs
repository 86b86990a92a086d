//! Scans: streams of visible rows, from a heap or through an index, that can be read from either
//! end.
//!
//! A scan reads a batch at a time (a heap page, a B-tree leaf or some row ids) into a queue, and
//! returns rows from the queue. Between rows it holds no latch, no pin and no link to an index
//! page, so the user can keep it open for any length of time without blocking writers.

use std::collections::VecDeque;
use std::ops::Range;

use super::catalog::IndexDef;
use super::choice::{IndexPath, IndexSearch};
use super::cleanup::{DeadRun, RunTracker};
use super::definition::IndexKind;
use super::footprint::UnreadRanges;
use super::hash_search::HashSearch;
use super::heap_order::{Demand, HeapOrder};
use super::index_only::{EntryReader, WholeEntry};
use super::inverted::ElementScan;
use super::key_lookup::has_key;
use super::lookup::Lookup;
use super::outdated::find_by_scan;
use super::query::Prepared;
use super::row::{RowReader, StoredRow};
use super::side_scan::SideScan;
use super::state::TableReader;
use crate::expr::Expr;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{Fetched, RowId};
use latchwork_storage::index::btree::{Direction, EntryVisitor, ScanOptions, ScanStep, Span};
use latchwork_storage::page::PageNumber;

/// The most roots that are moved from a `RowSet` into a queue at once.
const ROOTS_AT_A_TIME: usize = 256;
/// How far along its queue a scan prefetches rows, so that their cache misses overlap.
const ROWS_PREFETCHED: usize = 4;

/// The part of a scan's input that has not been read into a queue yet.
enum Remaining<'c> {
    /// The heap pages of a full scan.
    Pages(Range<u32>),
    /// Key ranges of a B-tree.
    Spans(&'c IndexDef, VecDeque<Span>),
    Hashed(HashSearch<'c>),
    Elements(ElementScan<'c>),
}

/// An item in a scan's queue.
enum Pending {
    /// The root of a row that is still to be fetched, and may turn out to be invisible.
    Root(RowId),
    /// A root with its index key. The key joins the read set only once the scan gets that far.
    Entry(RowId, ShortBytes),
    /// An entry that holds all that the query needs of its row.
    Whole(WholeEntry),
    /// A visible row, copied from its heap page.
    Row(StoredRow),
}

impl Pending {
    fn root(&self) -> RowId {
        match self {
            Self::Root(root) | Self::Entry(root, _) => *root,
            Self::Whole(entry) => entry.root,
            Self::Row(row) => row.place.root,
        }
    }

    fn key(&self) -> Option<&[u8]> {
        match self {
            Self::Entry(_, key) | Self::Whole(WholeEntry { key, .. }) => Some(key),
            Self::Root(_) | Self::Row(_) => None,
        }
    }
}

/// How much of a B-tree's entries a scan queues.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Root,
    Key,
    Whole,
}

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

fn from_end<I: DoubleEndedIterator>(items: &mut I, direction: Direction) -> Option<I::Item> {
    if direction == Direction::Forward { items.next() } else { items.next_back() }
}

impl<'c> Remaining<'c> {
    /// Moves the next batch, which may be empty, from one end into `out`. Returns false if there
    /// was nothing left to read.
    fn read(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
        detail: Detail,
        out: &mut VecDeque<Pending>,
        dead_entries: &mut RunTracker<'c>,
    ) -> Result<bool> {
        match self {
            Self::Pages(pages) => {
                let Some(number) = from_end(pages, direction) else { return Ok(false) };
                if pages.start < pages.end {
                    table.rows.txn.note_progress();
                }
                let heap = &table.rows.heaps.rows;
                let session = table.rows.session;
                session.read_ahead(
                    heap.file.page(PageNumber(number)),
                    pages.end.saturating_sub(number),
                );
                let queued = out.len();
                let take =
                    |place, image: &[u8]| out.push_back(Pending::Row(StoredRow::new(place, image)));
                let recent_pages = table.indexes.tables.config.dead_run / 2;
                let mut done =
                    heap.read_page(session, table.rows.txn, number, recent_pages, take)?;
                if out.len() == queued {
                    done = table.rows.heaps.drained.extend(table.rows.txn, done);
                }
                match direction {
                    Direction::Forward => pages.start = done.end,
                    Direction::Backward => pages.end = done.start,
                }
            }
            Self::Hashed(_) | Self::Elements(_) => {
                let mut roots = Vec::new();
                self.take_roots(table, direction, ROOTS_AT_A_TIME, &mut roots)?;
                if direction == Direction::Backward {
                    roots.reverse();
                }
                out.extend(roots.into_iter().map(Pending::Root));
                return Ok(!out.is_empty());
            }
            Self::Spans(index, spans) => {
                let Some(mut batch) = from_end(&mut spans.iter(), direction).cloned() else {
                    return Ok(false);
                };
                // The caller may want only the first few rows of a leaf that has thousands.
                let first_entries = table.indexes.tables.config.first_entries;
                let enough = dead_entries.is_at_start().then_some(first_entries);
                let step = read_leaf(table, index, spans, direction, enough, &mut |item, row| {
                    let root = RowId(row);
                    out.push_back(match detail {
                        Detail::Root => Pending::Root(root),
                        Detail::Key => Pending::Entry(root, item.key()),
                        Detail::Whole => {
                            let payload = ShortBytes::from_slice(item.payload);
                            Pending::Whole(WholeEntry {
                                root,
                                key: item.key(),
                                payload,
                                is_live: false,
                            })
                        }
                    });
                })?;
                if detail == Detail::Whole {
                    table.rows.heaps.rows.with_live_rows(|is_live| {
                        for pending in out.iter_mut() {
                            if let Pending::Whole(entry) = pending {
                                entry.is_live = is_live(entry.root);
                            }
                        }
                    });
                }
                if let (true, Some(rest)) = (step.has_more, from_end(&mut spans.iter(), direction))
                {
                    batch = batch.without(rest, direction);
                }
                let progress = (step.empty_leaves, step.has_more);
                dead_entries.enter_leaves(index, batch, direction, progress);
            }
        }
        Ok(true)
    }

    /// Moves roots from one end of an index's input into `out`, until it has at least `wanted`.
    fn read_roots(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
        wanted: usize,
        out: &mut Vec<RowId>,
    ) -> Result<()> {
        match self {
            Self::Pages(_) => unreachable!("a scan of the heap is in its order already"),
            Self::Hashed(_) | Self::Elements(_) => {
                while out.len() < wanted
                    && self.take_roots(table, direction, wanted - out.len(), out)?
                {}
            }
            Self::Spans(index, spans) => {
                while out.len() < wanted && !spans.is_empty() {
                    read_leaf(table, index, spans, direction, None, &mut |_, row| {
                        out.push(RowId(row))
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Moves up to `limit` of the roots that a hash or inverted index has found into `out`. It
    /// searches further only if there are none, and returns false if that finds none either.
    fn take_roots(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
        limit: usize,
        out: &mut Vec<RowId>,
    ) -> Result<bool> {
        let rows = match self {
            Self::Hashed(search) => search.rows(table, direction)?,
            Self::Elements(search) => search.rows(table, direction)?,
            Self::Pages(_) | Self::Spans(..) => unreachable!("it collects no roots"),
        };
        let Some(rows) = rows else { return Ok(false) };
        out.extend(std::iter::from_fn(|| from_end(rows, direction)).take(limit).map(RowId));
        Ok(true)
    }

    /// Adds to the read set all the keys that have been taken from one end of a B-tree's input.
    fn note_passed(
        &self,
        table: &TableReader<'_>,
        direction: Direction,
        unread: &mut Option<UnreadRanges>,
    ) {
        let (Self::Spans(_, spans), Some(ranges)) = (self, unread.as_mut()) else { return };
        let reached = match direction {
            Direction::Forward => spans.front().map(|span| span.keys().0),
            Direction::Backward => spans.back().and_then(|span| span.keys().1),
        };
        match reached {
            Some(key) => ranges.read_through(table.footprint, key, direction),
            None => unread.take().into_iter().for_each(|all| all.read_to_end(table.footprint)),
        }
    }
}

/// Passes to `take` the entries of the next leaf at one end of `spans`, which must not be empty.
fn read_leaf(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    spans: &mut VecDeque<Span>,
    direction: Direction,
    enough: Option<usize>,
    take: EntryVisitor<'_>,
) -> Result<ScanStep> {
    let span = from_end(&mut spans.iter_mut(), direction).expect("a span remains");
    let options = ScanOptions { viewpoint: table.rows.txn.viewpoint(), enough };
    let step = table.indexes.tree(index)?.step(span, direction, options, take)?;
    match direction {
        _ if step.has_more => table.rows.txn.note_progress(),
        Direction::Forward => _ = spans.pop_front(),
        Direction::Backward => _ = spans.pop_back(),
    }
    Ok(step)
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
