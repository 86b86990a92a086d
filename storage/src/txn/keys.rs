//! Read sets and write sets: the keys and ranges that a transaction has read or written.
//!
//! A set has a limit on its memory. Past that it is *coarsened*: all its ranges in one part of a
//! table become one range that covers them. So it may come to hold keys that were never added, but
//! it never loses one. An extra key can only cause a conflict that was not needed.

use std::collections::BTreeMap;

use latchwork_facade::mark;

use super::TableId;
use crate::page::FileId;

/// Sorts after every key: no index key starts with this byte, nor does a row id or a name.
const AFTER_ALL: &[u8] = &[u8::MAX];
/// No B-tree holds a longer key. A hash index can, and then its start stands for it.
const MAX_KEY_BYTES: usize = 8 << 10;
/// A set that has grown past this gives its memory back when it is cleared.
const KEPT_BYTES: usize = 64 << 10;

/// Which keys of a table are meant. Ranges overlap only within one part, except for `Whole`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeySpace {
    /// Everything in the table. A scan reads this, and dropping the table writes it.
    Whole,
    /// An insert writes this, so that it meets a scan even if the table has no index.
    NewRows,
    /// The rows that are there already, by the id of their root.
    Rows,
    Index(FileId),
    /// In the catalog, the names of tables and indexes.
    Names,
}

/// The keys from `from` up to, but not including, `to`.
#[derive(Clone, Copy, Debug)]
pub struct KeyRange<'a> {
    pub table: TableId,
    pub part: KeySpace,
    from: &'a [u8],
    to: &'a [u8],
}

impl<'a> KeyRange<'a> {
    /// With no `to`, the range has no upper end.
    #[inline]
    pub fn new(table: TableId, part: KeySpace, from: &'a [u8], to: Option<&'a [u8]>) -> Self {
        Self { table, part, from, to: to.unwrap_or(AFTER_ALL) }
    }

    #[inline]
    pub fn all_of(table: TableId, part: KeySpace) -> Self {
        Self::new(table, part, &[], None)
    }

    fn start(&self) -> (TableId, KeySpace, &'a [u8]) {
        (self.table, self.part, self.from)
    }
}

/// Where some bytes lie in a set's buffer.
#[derive(Clone, Copy, Debug)]
struct Slice {
    start: u32,
    end: u32,
}

#[derive(Clone, Copy, Debug)]
struct KeyEntry {
    table: TableId,
    part: KeySpace,
    from: Slice,
    to: Slice,
}

impl KeyEntry {
    #[inline]
    fn in_buffer<'a>(&self, bytes: &'a [u8]) -> KeyRange<'a> {
        let [from, to] = [self.from, self.to].map(|it| &bytes[it.start as usize..it.end as usize]);
        KeyRange { table: self.table, part: self.part, from, to }
    }
}

/// Ranges in the order that they were added. Once it is warm, adding one allocates nothing.
#[derive(Clone, Debug)]
pub struct KeySet {
    entries: Vec<KeyEntry>,
    bytes: Vec<u8>,
    max_bytes: usize,
    /// The size at which it is next coarsened. It is over `max_bytes` only if one range for each
    /// part takes more than half of that.
    coarsens_at: usize,
}

impl KeySet {
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: Vec::new(), bytes: Vec::new(), max_bytes, coarsens_at: max_bytes }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if self.size() > KEPT_BYTES {
            *self = Self::new(self.max_bytes);
        }
        self.coarsens_at = self.max_bytes;
        self.entries.clear();
        self.bytes.clear();
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// In bytes.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.entries.len() * size_of::<KeyEntry>() + self.bytes.len()
    }

    /// All but the first `skipped`.
    #[inline]
    pub(super) fn ranges_after(&self, skipped: usize) -> impl Iterator<Item = KeyRange<'_>> {
        self.entries[skipped..].iter().map(|entry| entry.in_buffer(&self.bytes))
    }

    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = KeyRange<'_>> {
        self.ranges_after(0)
    }

    #[inline]
    pub fn add_key(&mut self, table: TableId, part: KeySpace, key: &[u8]) {
        if key.len() > MAX_KEY_BYTES {
            return self.add(KeyRange::new(table, part, key, Some(key)));
        }
        // The next key after this one is itself with a zero added, so the two share their bytes.
        let from = self.store(key);
        self.bytes.push(0);
        self.entries.push(KeyEntry { table, part, from, to: Slice { end: from.end + 1, ..from } });
        self.keep_to_limit();
    }

    #[inline]
    pub fn add(&mut self, range: KeyRange<'_>) {
        self.push(range);
        self.keep_to_limit();
    }

    /// Adds each of the other's ranges as it is, whatever the limit.
    #[inline]
    pub(super) fn append(&mut self, other: &Self) {
        let offset = self.bytes.len() as u32;
        let moved = |it: Slice| Slice { start: it.start + offset, end: it.end + offset };
        let entries = other.entries.iter();
        self.entries.extend(entries.map(|it| KeyEntry {
            from: moved(it.from),
            to: moved(it.to),
            ..*it
        }));
        self.bytes.extend_from_slice(&other.bytes);
    }

    #[inline]
    fn push(&mut self, range: KeyRange<'_>) {
        let from = self.store(&range.from[..range.from.len().min(MAX_KEY_BYTES)]);
        let to = if range.to.len() <= MAX_KEY_BYTES {
            self.store(range.to)
        } else {
            self.store(&past_all_starting_with(&range.to[..MAX_KEY_BYTES]))
        };
        self.entries.push(KeyEntry { table: range.table, part: range.part, from, to });
    }

    #[inline]
    fn store(&mut self, key: &[u8]) -> Slice {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(key);
        Slice { start, end: self.bytes.len() as u32 }
    }

    #[inline]
    fn keep_to_limit(&mut self) {
        if self.size() > self.coarsens_at {
            self.coarsen();
        }
    }

    /// Parts that have few ranges keep them, so that a bulk job on one table does not blur the few
    /// keys that it uses in another.
    #[cold]
    fn coarsen(&mut self) {
        mark!("key set coarsened");
        let mut parts = BTreeMap::new();
        for range in self.ranges() {
            let (cover, size) = parts.entry((range.table, range.part)).or_insert((range, 0));
            cover.from = cover.from.min(range.from);
            cover.to = cover.to.max(range.to);
            *size += size_of::<KeyEntry>() + range.from.len() + range.to.len();
        }
        let share = self.max_bytes / 2 / parts.len();
        parts.retain(|_, (_, size)| *size > share);

        let mut coarse = Self::new(self.max_bytes);
        let kept = self.ranges().filter(|it| !parts.contains_key(&(it.table, it.part)));
        kept.chain(parts.values().map(|part| part.0)).for_each(|range| coarse.push(range));
        coarse.coarsens_at = self.max_bytes.max(2 * coarse.size());
        *self = coarse;
    }

    /// Sorts the ranges and joins those that touch, so that they can be searched.
    pub(super) fn sort(&mut self) -> SortedKeys<&Self> {
        let bytes = &self.bytes[..];
        self.entries.sort_unstable_by_key(|entry| entry.in_buffer(bytes).start());
        self.entries.dedup_by(|next, last| {
            let [next_range, last_range] = [&*next, &*last].map(|it| it.in_buffer(bytes));
            let touches = next.part == last.part && next_range.from <= last_range.to;
            let is_joined = next.table == last.table && (touches || last.part == KeySpace::Whole);
            if is_joined && touches && next_range.to > last_range.to {
                last.to = next.to;
            }
            is_joined
        });
        SortedKeys(self)
    }

    pub(super) fn into_sorted(mut self) -> SortedKeys<Box<Self>> {
        self.sort();
        SortedKeys(Box::new(self))
    }
}

/// The least key that sorts after all that start with `prefix`.
#[cold]
fn past_all_starting_with(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX);
    last.map_or(AFTER_ALL.into(), |last| [&prefix[..last], &[prefix[last] + 1]].concat())
}

/// A set whose ranges are in order and do not touch. If it has the whole of a table, it has no other
/// range of that table.
pub(super) struct SortedKeys<Set>(Set);

impl<Set: std::ops::Deref<Target = KeySet>> SortedKeys<Set> {
    pub(super) fn keys(&self) -> &KeySet {
        &self.0
    }

    pub(super) fn has_table(&self, table: TableId) -> bool {
        self.0.entries.binary_search_by_key(&table, |entry| entry.table).is_ok()
    }

    /// Whether some key is in both.
    #[inline]
    pub(super) fn overlaps(&self, range: KeyRange<'_>) -> bool {
        if range.part == KeySpace::Whole {
            return self.has_table(range.table);
        }
        self.last_starting_within(range).is_some_and(|own| {
            own.part == KeySpace::Whole || own.part == range.part && own.to > range.from
        })
    }

    /// Whether every key of `range` is here.
    pub(super) fn covers(&self, range: KeyRange<'_>) -> bool {
        self.last_starting_within(range).is_some_and(|own| {
            own.part == KeySpace::Whole
                || own.part == range.part && own.from <= range.from && own.to >= range.to
        })
    }

    /// The last range of the same table that starts before `range` ends.
    #[inline]
    fn last_starting_within(&self, range: KeyRange<'_>) -> Option<KeyRange<'_>> {
        let KeySet { entries, bytes, .. } = &*self.0;
        let end = (range.table, range.part, range.to);
        let count = entries.partition_point(|entry| entry.in_buffer(bytes).start() < end);
        entries[..count].last().filter(|it| it.table == range.table).map(|it| it.in_buffer(bytes))
    }
}

#[cfg(test)]
mod tests;
