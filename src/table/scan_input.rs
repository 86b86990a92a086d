//! What a scan reads its batches from: heap pages, B-tree leaves, or the rows that a hash or inverted
//! index has found.

use std::collections::VecDeque;
use std::ops::Range;

use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, EntryVisitor, ScanOptions, ScanStep, Span};
use latchwork_storage::page::PageNumber;

use super::catalog::IndexDef;
use super::cleanup::RunTracker;
use super::footprint::UnreadRanges;
use super::hash_search::HashSearch;
use super::index_only::WholeEntry;
use super::inverted::ElementScan;
use super::row::StoredRow;
use super::state::TableReader;

/// The most roots that are moved from a `RowSet` into a queue at once.
const ROOTS_AT_A_TIME: usize = 256;

/// The part of a scan's input that has not been read into a queue yet.
pub(super) enum Remaining<'c> {
    /// The heap pages of a full scan.
    Pages(Range<u32>),
    /// Key ranges of a B-tree.
    Spans(&'c IndexDef, VecDeque<Span>),
    Hashed(HashSearch<'c>),
    Elements(ElementScan<'c>),
}

/// An item in a scan's queue.
pub(super) enum Pending {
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
    pub(super) fn root(&self) -> RowId {
        match self {
            Self::Root(root) | Self::Entry(root, _) => *root,
            Self::Whole(entry) => entry.root,
            Self::Row(row) => row.place.root,
        }
    }

    pub(super) fn key(&self) -> Option<&[u8]> {
        match self {
            Self::Entry(_, key) | Self::Whole(WholeEntry { key, .. }) => Some(key),
            Self::Root(_) | Self::Row(_) => None,
        }
    }
}

/// How much of a B-tree's entries a scan queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Root,
    Key,
    Whole,
}

fn from_end<I: DoubleEndedIterator>(items: &mut I, direction: Direction) -> Option<I::Item> {
    if direction == Direction::Forward { items.next() } else { items.next_back() }
}

impl<'c> Remaining<'c> {
    /// Moves the next batch, which may be empty, from one end into `out`. Returns false if there
    /// was nothing left to read.
    pub(super) fn read(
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
    pub(super) fn read_roots(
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
    pub(super) fn note_passed(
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
