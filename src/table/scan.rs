//! Streams of visible rows, from either end. A scan holds no latch, pin or link between rows.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use super::catalog::IndexDef;
use super::cleanup::DeadRun;
use super::definition::IndexKind;
use super::footprint::UnreadRanges;
use super::indexes::IndexHandle;
use super::key_lookup::has_key;
use super::lookup::Lookup;
use super::query::Prepared;
use super::row::{RowReader, StoredRow};
use super::state::TableReader;
use crate::expr::Expr;
use crate::expr::plan::Access;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::{Direction, Span};
use latchwork_storage::page::PageNumber;

const ROOTS_AT_A_TIME: usize = 256;

/// What has not been read yet.
enum Remaining<'c> {
    Pages(Range<u32>),
    Spans(&'c IndexDef, VecDeque<Span>),
    Roots(RowSet),
}

enum Pending {
    Root(RowId),
    /// A root with its key, which is read only once the scan gets that far.
    Entry(RowId, ShortBytes),
    Row(StoredRow),
}

enum Recheck<'c> {
    None,
    Filter(Expr),
    HasKey(&'c IndexDef, ShortBytes),
}

pub(crate) struct RowScan<'c> {
    remaining: Remaining<'c>,
    /// Read from each end, and not yet returned. An index's are in its order.
    front: VecDeque<Pending>,
    back: VecDeque<Pending>,
    recheck: Recheck<'c>,
    dead_entries: DeadRun<'c>,
    /// For a serializable transaction: what is not yet in its read set.
    unread: Option<UnreadRanges>,
}

impl<'c> RowScan<'c> {
    fn of(remaining: Remaining<'c>) -> Self {
        Self {
            remaining,
            front: VecDeque::new(),
            back: VecDeque::new(),
            recheck: Recheck::None,
            dead_entries: DeadRun::default(),
            unread: None,
        }
    }

    fn of_spans(table: &TableReader<'_>, index: &'c IndexDef, spans: VecDeque<Span>) -> Self {
        Self {
            unread: UnreadRanges::new(table.footprint, index, &spans),
            ..Self::of(Remaining::Spans(index, spans))
        }
    }

    pub(super) fn everything(rows: RowReader<'_>) -> Result<Self> {
        Ok(Self::of(Remaining::Pages(rows.heaps.rows.pages(rows.session)?)))
    }

    pub(crate) fn looking_up(
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        lookup: Lookup,
    ) -> Result<Self> {
        table.rows.txn.begin_call();
        match (index.index.kind, lookup) {
            (IndexKind::Inverted, _) => Err(index.is_only_for_queries()),
            (IndexKind::Hash, Lookup::Prefix(values)) => {
                Self::of_key(table, index, index.whole_key(values)?)
            }
            (IndexKind::Hash, _) => Err(index.misuse("finds only whole keys")),
            (IndexKind::BTree, lookup) => Ok(Self::of_spans(table, index, index.spans(lookup)?)),
        }
    }

    pub(super) fn of_key(
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        key: ShortBytes,
    ) -> Result<Self> {
        if index.index.kind != IndexKind::Hash {
            table.footprint.note_key_read(index, &key);
            return Ok(Self::of(Remaining::Spans(index, [Span::of_key(&key)].into())));
        }
        let scan = Self::of_code(table, index, &key)?;
        Ok(Self { recheck: Recheck::HasKey(index, key), ..scan })
    }

    fn of_code(table: &mut TableReader<'_>, index: &'c IndexDef, key: &[u8]) -> Result<Self> {
        table.footprint.note_key_read(index, key);
        let mut front = VecDeque::new();
        let mut rest = RowSet::default();
        table.indexes.get(index)?.for_each_root(key, |root| match front.len() {
            ..ROOTS_AT_A_TIME => front.push_back(Pending::Root(root)),
            _ => rest.insert(root.0),
        })?;
        let is_long = front.len() >= table.indexes.tables.config.dead_run;
        let dead_entries =
            DeadRun { near: is_long.then(|| (index, key.into(), 0)), roots: Vec::new() };
        Ok(Self { front, dead_entries, ..Self::of(Remaining::Roots(rest)) })
    }

    pub(crate) fn querying(table: &mut TableReader<'_>, query: Prepared<'c>) -> Result<Self> {
        table.rows.txn.begin_call();
        let scan = match query.access {
            None => {
                table.footprint.note_table_read();
                Self::everything(table.rows)?
            }
            Some((index, Access::Ranges(ranges))) => {
                let spans = ranges.iter().map(|(from, to)| Span::new(from, to.as_deref()));
                Self::of_spans(table, index, spans.collect())
            }
            Some((index, Access::Keys(keys))) if keys.len() == 1 => {
                Self::of_code(table, index, &keys[0])?
            }
            Some((index, Access::Keys(keys) | Access::AnyOf(keys))) => {
                Self::of(Remaining::Roots(roots_with_any(table, index, &keys)?))
            }
            Some((index, Access::AllOf(keys))) => {
                Self::of(Remaining::Roots(roots_with_all(table, index, keys)?))
            }
        };
        Ok(Self { recheck: query.filter.map_or(Recheck::None, Recheck::Filter), ..scan })
    }

    pub(crate) fn next(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<StoredRow>> {
        while let Some(pending) = self.next_pending(table, direction)? {
            if let (Pending::Entry(_, key), Some(unread)) = (&pending, &mut self.unread) {
                unread.read_through(table.footprint, key, direction);
            }
            let row = match pending {
                Pending::Root(root) | Pending::Entry(root, _) => {
                    let row = read_row(table, root)?;
                    if row.is_some() {
                        self.dead_entries.end(table)
                    } else {
                        self.dead_entries.roots.push(root.0)
                    }
                    row
                }
                Pending::Row(row) => Some(row),
            };
            if let Some(mut row) = row
                && self.recheck.passes(table, &mut row)?
            {
                return Ok(Some(row));
            }
        }
        if let Some(unread) = self.unread.take() {
            unread.read_to_end(table.footprint);
        }
        Ok(None)
    }

    fn next_pending(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<Pending>> {
        let (near, far, pop): (_, _, fn(&mut VecDeque<_>) -> _) = match direction {
            Direction::Forward => (&mut self.front, &mut self.back, VecDeque::pop_front),
            Direction::Backward => (&mut self.back, &mut self.front, VecDeque::pop_back),
        };
        if near.is_empty() {
            self.dead_entries.end(table);
        }
        let wants_keys = self.unread.is_some();
        while near.is_empty()
            && self.remaining.read(table, direction, wants_keys, near, &mut self.dead_entries)?
        {
        }
        Ok(pop(near).or_else(|| pop(far)))
    }
}

fn from_end<I: DoubleEndedIterator>(items: &mut I, direction: Direction) -> Option<I::Item> {
    if direction == Direction::Forward { items.next() } else { items.next_back() }
}

impl<'c> Remaining<'c> {
    /// Moves what lies at one end, which may be nothing, into `out`. False if that was all.
    fn read(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
        wants_keys: bool,
        out: &mut VecDeque<Pending>,
        dead_entries: &mut DeadRun<'c>,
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
                let take =
                    |place, image: &[u8]| out.push_back(Pending::Row(StoredRow::new(place, image)));
                heap.read_page(session, table.rows.txn, number, take)?;
            }
            Self::Roots(roots) => {
                let next = std::iter::from_fn(|| from_end(roots, direction)).take(ROOTS_AT_A_TIME);
                out.extend(next.map(RowId).map(Pending::Root));
                return Ok(!out.is_empty());
            }
            Self::Spans(index, spans) => {
                let Some(span) = from_end(&mut spans.iter_mut(), direction) else {
                    return Ok(false);
                };
                let dead_run = table.indexes.tables.config.dead_run;
                let IndexHandle::Tree(tree) = table.indexes.get(index)? else {
                    unreachable!("only a tree has spans");
                };
                let has_more = tree.read_leaf(span, direction, &mut |item, row| {
                    out.push_back(match wants_keys {
                        true => Pending::Entry(RowId(row), item.key()),
                        false => Pending::Root(RowId(row)),
                    });
                    if out.len() == dead_run {
                        dead_entries.near = Some((*index, item.key(), row));
                    }
                })?;
                match direction {
                    _ if has_more => table.rows.txn.note_progress(),
                    Direction::Forward => _ = spans.pop_front(),
                    Direction::Backward => _ = spans.pop_back(),
                }
            }
        }
        Ok(true)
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

/// Fetches a row, which the transaction then counts as having read.
#[inline]
pub(super) fn read_row(table: &TableReader<'_>, root: RowId) -> Result<Option<StoredRow>> {
    let row = table.rows.fetch(root)?;
    if row.is_some() {
        table.footprint.note_row_read(root);
    }
    Ok(row)
}

fn roots_with_any(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    keys: &[Vec<u8>],
) -> Result<RowSet> {
    let mut roots = RowSet::default();
    for key in keys {
        table.footprint.note_key_read(index, key);
        table.indexes.get(index)?.for_each_root(key, |root| roots.insert(root.0))?;
    }
    Ok(roots)
}

/// A row that comes to have all the keys gets a new entry for each. So it is enough that one of
/// them counts as read, and the rarest is the least likely to be written for another reason.
fn roots_with_all(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    mut keys: Vec<Vec<u8>>,
) -> Result<RowSet> {
    // A long element tends to be rare, and once no row is left the others need not be read.
    keys.sort_by_key(|key| Reverse(key.len()));
    let mut common: Option<RowSet> = None;
    let mut rarest = (usize::MAX, &keys[0]);
    for key in &keys {
        let mut roots = RowSet::default();
        let mut count = 0;
        table.indexes.get(index)?.for_each_root(key, |root| {
            roots.insert(root.0);
            count += 1;
        })?;
        if count < rarest.0 {
            rarest = (count, key);
        }
        common.iter().for_each(|earlier| roots.intersect(earlier));
        if common.insert(roots).is_empty() {
            break;
        }
    }
    table.footprint.note_key_read(index, rarest.1);
    Ok(common.unwrap_or_default())
}
