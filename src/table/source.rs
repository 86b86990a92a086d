//! Streams of visible rows, from either end. A source holds no latch, pin or link between rows.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use latchwork_facade::seeded_bug;

use super::catalog::IndexDef;
use super::cleanup::Misses;
use super::definition::IndexKind;
use super::footprint::Unread;
use super::lookup::Lookup;
use super::open::{IndexIo, TableIo};
use super::query::Prepared;
use super::row::StoredRow;
use crate::codec::ShortBytes;
use crate::error::Result;
use crate::expr::Expr;
use crate::expr::plan::Access;
use crate::heap::{RowId, RowSet};
use crate::index::btree::{Direction, Span};
use crate::page::PageNumber;

const ROOTS_AT_A_TIME: usize = 256;

/// What has not been read yet.
enum Ahead<'c> {
    Pages(Range<u32>),
    Spans(&'c IndexDef, VecDeque<Span>),
    Roots(RowSet),
}

enum Pending {
    Root(RowId),
    /// A root with its key, which is read only once the source gets that far.
    Entry(RowId, ShortBytes),
    Row(StoredRow),
}

enum Test<'c> {
    None,
    Filter(Expr),
    HasKey(&'c IndexDef, ShortBytes),
}

pub(crate) struct Source<'c> {
    ahead: Ahead<'c>,
    /// Read from each end, and not yet returned. An index's are in its order.
    front: VecDeque<Pending>,
    back: VecDeque<Pending>,
    test: Test<'c>,
    misses: Misses<'c>,
    /// For a serializable transaction: what is not yet in its read set.
    unread: Option<Unread>,
}

impl<'c> Source<'c> {
    fn of(ahead: Ahead<'c>) -> Self {
        Self {
            ahead,
            front: VecDeque::new(),
            back: VecDeque::new(),
            test: Test::None,
            misses: Misses::default(),
            unread: None,
        }
    }

    fn of_spans(table: &TableIo<'_>, index: &'c IndexDef, spans: VecDeque<Span>) -> Self {
        Self { unread: Unread::new(table, index, &spans), ..Self::of(Ahead::Spans(index, spans)) }
    }

    pub(super) fn everything(table: &TableIo<'_>) -> Result<Self> {
        Ok(Self::of(Ahead::Pages(table.open.rows.heap.pages(table.session)?)))
    }

    pub(crate) fn looking_up(
        table: &mut TableIo<'_>,
        index: &'c IndexDef,
        lookup: Lookup,
    ) -> Result<Self> {
        table.txn.begin_call();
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
        table: &mut TableIo<'_>,
        index: &'c IndexDef,
        key: ShortBytes,
    ) -> Result<Self> {
        if index.index.kind != IndexKind::Hash {
            table.note_key_read(index, &key);
            return Ok(Self::of(Ahead::Spans(index, [Span::of_key(&key)].into())));
        }
        let source = Self::of_code(table, index, &key)?;
        Ok(Self { test: Test::HasKey(index, key), ..source })
    }

    fn of_code(table: &mut TableIo<'_>, index: &'c IndexDef, key: &[u8]) -> Result<Self> {
        table.note_key_read(index, key);
        let mut front = VecDeque::new();
        let mut rest = RowSet::default();
        table.roots_of(index, key, |root| match front.len() {
            ..ROOTS_AT_A_TIME => front.push_back(Pending::Root(root)),
            _ => rest.insert(root.0),
        })?;
        let is_long = front.len() >= table.tables.engine.options.tuning.dead_run;
        let misses = Misses { near: is_long.then(|| (index, key.into(), 0)), rows: Vec::new() };
        Ok(Self { front, misses, ..Self::of(Ahead::Roots(rest)) })
    }

    pub(crate) fn querying(table: &mut TableIo<'_>, query: Prepared<'c>) -> Result<Self> {
        table.txn.begin_call();
        let is_trusted = seeded_bug!("inverted/recheck-skipped") && query.access.is_some();
        let source = match query.access {
            None => {
                table.note_table_read();
                Self::everything(table)?
            }
            Some((index, Access::Ranges(ranges))) => {
                let spans = ranges.iter().map(|(from, to)| Span::new(from, to.as_deref()));
                Self::of_spans(table, index, spans.collect())
            }
            Some((index, Access::Keys(keys))) if keys.len() == 1 => {
                Self::of_code(table, index, &keys[0])?
            }
            Some((index, Access::Keys(keys) | Access::AnyOf(keys))) => {
                Self::of(Ahead::Roots(table.roots_with_any(index, &keys)?))
            }
            Some((index, Access::AllOf(keys))) => {
                Self::of(Ahead::Roots(table.roots_with_all(index, keys)?))
            }
        };
        Ok(Self {
            test: query.filter.filter(|_| !is_trusted).map_or(Test::None, Test::Filter),
            ..source
        })
    }

    pub(crate) fn next(
        &mut self,
        table: &mut TableIo<'_>,
        direction: Direction,
    ) -> Result<Option<StoredRow>> {
        while let Some(pending) = self.next_pending(table, direction)? {
            if let Some(unread) = self.unread.take_if(|_| seeded_bug!("txn/unread-range-noted")) {
                unread.read_to_end(table);
            }
            if let (Pending::Entry(_, key), Some(unread)) = (&pending, &mut self.unread) {
                unread.read_through(table, key, direction);
            }
            let row = match pending {
                Pending::Root(root) | Pending::Entry(root, _) => {
                    let row = table.read_row(root)?;
                    if row.is_some() {
                        self.misses.end_run(table)
                    } else {
                        self.misses.rows.push(root.0)
                    }
                    row
                }
                Pending::Row(row) => Some(row),
            };
            if let Some(mut row) = row
                && self.test.passes(table, &mut row)?
            {
                return Ok(Some(row));
            }
        }
        if let Some(unread) = self.unread.take() {
            unread.read_to_end(table);
        }
        Ok(None)
    }

    fn next_pending(
        &mut self,
        table: &mut TableIo<'_>,
        direction: Direction,
    ) -> Result<Option<Pending>> {
        let (near, far, pop): (_, _, fn(&mut VecDeque<_>) -> _) = match direction {
            Direction::Forward => (&mut self.front, &mut self.back, VecDeque::pop_front),
            Direction::Backward => (&mut self.back, &mut self.front, VecDeque::pop_back),
        };
        if near.is_empty() {
            self.misses.end_run(table);
        }
        let wants_keys = self.unread.is_some();
        while near.is_empty()
            && self.ahead.read(table, direction, wants_keys, near, &mut self.misses)?
        {}
        Ok(pop(near).or_else(|| pop(far)))
    }
}

fn from_end<I: DoubleEndedIterator>(items: &mut I, direction: Direction) -> Option<I::Item> {
    if direction == Direction::Forward { items.next() } else { items.next_back() }
}

impl<'c> Ahead<'c> {
    /// Moves what lies at one end, which may be nothing, into `out`. False if that was all.
    fn read(
        &mut self,
        table: &mut TableIo<'_>,
        direction: Direction,
        wants_keys: bool,
        out: &mut VecDeque<Pending>,
        misses: &mut Misses<'c>,
    ) -> Result<bool> {
        match self {
            Self::Pages(pages) => {
                let Some(number) = from_end(pages, direction) else { return Ok(false) };
                if pages.start < pages.end {
                    table.txn.note_progress();
                }
                let heap = &table.open.rows.heap;
                let session = table.session;
                session.read_ahead(
                    heap.file.page(PageNumber(number)),
                    pages.end.saturating_sub(number),
                );
                let take =
                    |place, image: &[u8]| out.push_back(Pending::Row(StoredRow::new(place, image)));
                heap.read_page(session, table.txn, number, take)?;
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
                let IndexIo::Tree(tree) = table.open.indexes.get(table.tables, index)? else {
                    unreachable!("only a tree has spans");
                };
                let dead_run = table.tables.engine.options.tuning.dead_run;
                let has_more = tree.read_leaf(span, direction, &mut |item, row| {
                    out.push_back(match wants_keys {
                        true => Pending::Entry(RowId(row), item.key()),
                        false => Pending::Root(RowId(row)),
                    });
                    if out.len() == dead_run {
                        misses.near = Some((*index, item.key(), row));
                    }
                })?;
                match direction {
                    _ if has_more => table.txn.note_progress(),
                    Direction::Forward => _ = spans.pop_front(),
                    Direction::Backward => _ = spans.pop_back(),
                }
            }
        }
        Ok(true)
    }
}

impl Test<'_> {
    #[inline]
    fn passes(&self, table: &TableIo<'_>, row: &mut StoredRow) -> Result<bool> {
        match self {
            Self::None => Ok(true),
            Self::Filter(filter) => {
                table.decode(row, filter.columns())?;
                filter.is_true(&row.values)
            }
            Self::HasKey(index, key) => table.has_key(row, index, key),
        }
    }
}

impl TableIo<'_> {
    #[inline]
    pub(super) fn fetch(&self, root: RowId) -> Result<Option<StoredRow>> {
        let heap = &self.open.rows.heap;
        let image_bytes = &self.open.image_bytes;
        heap.prefetch(self.session, self.txn, root, image_bytes.get());
        heap.fetch(self.session, self.txn, root, |place, image| {
            image_bytes.set(image.len());
            StoredRow::new(place, image)
        })
    }

    /// As `fetch`, for a row that the transaction then counts as having read.
    #[inline]
    pub(super) fn read_row(&self, root: RowId) -> Result<Option<StoredRow>> {
        let row = self.fetch(root)?;
        if row.is_some() {
            self.note_row_read(root);
        }
        Ok(row)
    }

    fn roots_with_any(&mut self, index: &IndexDef, keys: &[Vec<u8>]) -> Result<RowSet> {
        let mut roots = RowSet::default();
        for key in keys {
            self.note_key_read(index, key);
            self.roots_of(index, key, |root| roots.insert(root.0))?;
        }
        Ok(roots)
    }

    /// A row that comes to have all the keys gets a new entry for each. So it is enough that one of
    /// them counts as read, and the rarest is the least likely to be written for another reason.
    fn roots_with_all(&mut self, index: &IndexDef, mut keys: Vec<Vec<u8>>) -> Result<RowSet> {
        // A long element tends to be rare, and once no row is left the others need not be read.
        keys.sort_by_key(|key| Reverse(key.len()));
        let mut common: Option<RowSet> = None;
        let mut rarest = (usize::MAX, &keys[0]);
        for key in &keys {
            let mut roots = RowSet::default();
            let mut count = 0;
            self.roots_of(index, key, |root| {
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
        self.note_key_read(index, rarest.1);
        Ok(common.unwrap_or_default())
    }

    /// The rows that have an entry for this key, or for its code.
    pub(super) fn roots_of(
        &mut self,
        index: &IndexDef,
        key: &[u8],
        mut take: impl FnMut(RowId),
    ) -> Result<()> {
        match self.open.indexes.get(self.tables, index)? {
            IndexIo::Hash(connection, shared) => {
                connection.lookup(shared.index.code_of(key), &mut |row| take(RowId(row.0)))
            }
            IndexIo::Tree(tree) => tree.read_all(Span::of_key(key), &mut |_, row| take(RowId(row))),
        }
    }
}
