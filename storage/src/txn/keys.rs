//! Read sets and write sets: the keys and ranges that a transaction has read or written.
//!
//! A set has a memory limit. Past it, the set is *coarsened*: all its ranges in one key space of a
//! table are replaced by a single range that covers them. So a set may come to hold keys that were
//! never added, but it never loses one. An extra key can cause a needless conflict, but cannot hide
//! a real one.

use std::collections::BTreeMap;

use latchwork_facade::mark;

use super::TableId;
use crate::page::FileId;

/// A bound that sorts after every key. No index key, row id or name starts with this byte.
const AFTER_ALL: &[u8] = &[u8::MAX];
/// The longest key that is stored whole. No B-tree holds a longer one. A hash index can, and such a
/// key is stored as the range of all keys that share its first this many bytes.
const MAX_KEY_BYTES: usize = 8 << 10;
/// A set that has grown past this gives its memory back when it is cleared.
const KEPT_BYTES: usize = 64 << 10;

/// One part of a table, with keys of its own. Ranges in different key spaces never overlap, except
/// that `Whole` overlaps everything in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeySpace {
    /// Everything in the table. A scan reads this, and dropping the table writes it.
    Whole,
    /// The rows that are being added. An insert writes this, so that it conflicts with a scan even
    /// if the table has no index.
    NewRows,
    /// The existing rows. A row's key is the id of its root slot in the heap.
    Rows,
    /// The keys of the index that is stored in this file.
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
    /// Makes a range. If `to` is `None`, it has no upper bound.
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

/// The place of one key in a set's `bytes`.
#[derive(Clone, Copy, Debug)]
struct KeyPosition {
    start: u32,
    end: u32,
}

/// A range as a set stores it.
#[derive(Clone, Copy, Debug)]
struct KeyEntry {
    table: TableId,
    part: KeySpace,
    from: KeyPosition,
    to: KeyPosition,
}

impl KeyEntry {
    #[inline]
    fn in_buffer<'a>(&self, bytes: &'a [u8]) -> KeyRange<'a> {
        let [from, to] = [self.from, self.to].map(|it| &bytes[it.start as usize..it.end as usize]);
        KeyRange { table: self.table, part: self.part, from, to }
    }
}

/// A set of key ranges, in the order in which they were added. All the keys share one buffer, so
/// once that has grown, adding a range allocates nothing.
#[derive(Clone, Debug)]
pub struct KeySet {
    entries: Vec<KeyEntry>,
    bytes: Vec<u8>,
    max_bytes: usize,
    /// The size at which the set is next coarsened. It exceeds `max_bytes` only if the last
    /// coarsening left the set more than half full, which keeps every later addition from
    /// coarsening it again.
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

    /// Returns the memory that the ranges take, in bytes.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.entries.len() * size_of::<KeyEntry>() + self.bytes.len()
    }

    /// Returns all the ranges but the first `skipped`.
    #[inline]
    pub(super) fn ranges_after(&self, skipped: usize) -> impl Iterator<Item = KeyRange<'_>> {
        self.entries[skipped..].iter().map(|entry| entry.in_buffer(&self.bytes))
    }

    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = KeyRange<'_>> {
        self.ranges_after(0)
    }

    /// Adds the range that holds just `key`.
    #[inline]
    pub fn add_key(&mut self, table: TableId, part: KeySpace, key: &[u8]) {
        if key.len() > MAX_KEY_BYTES {
            return self.add(KeyRange::new(table, part, key, Some(key)));
        }
        // The range ends at the key's successor, which is the key with a zero byte appended. So the
        // two bounds can share their bytes.
        let from = self.store(key);
        self.bytes.push(0);
        self.entries.push(KeyEntry {
            table,
            part,
            from,
            to: KeyPosition { end: from.end + 1, ..from },
        });
        self.keep_to_limit();
    }

    #[inline]
    pub fn add(&mut self, range: KeyRange<'_>) {
        self.push(range);
        self.keep_to_limit();
    }

    /// Adds all of `other`'s ranges unchanged, ignoring the memory limit.
    #[inline]
    pub(super) fn append(&mut self, other: &Self) {
        let offset = self.bytes.len() as u32;
        let moved =
            |it: KeyPosition| KeyPosition { start: it.start + offset, end: it.end + offset };
        let entries = other.entries.iter();
        self.entries.extend(entries.map(|it| KeyEntry {
            from: moved(it.from),
            to: moved(it.to),
            ..*it
        }));
        self.bytes.extend_from_slice(&other.bytes);
    }

    /// Adds a range without checking the memory limit. A bound that is too long is shortened in a
    /// way that only widens the range.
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
    fn store(&mut self, key: &[u8]) -> KeyPosition {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(key);
        KeyPosition { start, end: self.bytes.len() as u32 }
    }

    #[inline]
    fn keep_to_limit(&mut self) {
        if self.size() > self.coarsens_at {
            self.coarsen();
        }
    }

    /// Replaces the ranges of each key space that takes more than its share of memory by one range
    /// that covers them. The other key spaces stay exact, so that a bulk job on one table does not
    /// lose precision on the few keys that it uses in another.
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

/// Returns the lowest key that sorts after every key that starts with `prefix`.
#[cold]
fn past_all_starting_with(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX);
    last.map_or(AFTER_ALL.into(), |last| [&prefix[..last], &[prefix[last] + 1]].concat())
}

/// A searchable set, whose ranges are in order and do not touch. If it has the `Whole` of a table,
/// it has no other range of that table.
pub(super) struct SortedKeys<Set>(Set);

impl<Set: std::ops::Deref<Target = KeySet>> SortedKeys<Set> {
    pub(super) fn keys(&self) -> &KeySet {
        &self.0
    }

    pub(super) fn has_table(&self, table: TableId) -> bool {
        self.0.entries.binary_search_by_key(&table, |entry| entry.table).is_ok()
    }

    /// Whether any key of `range` is in the set.
    #[inline]
    pub(super) fn overlaps(&self, range: KeyRange<'_>) -> bool {
        if range.part == KeySpace::Whole {
            return self.has_table(range.table);
        }
        self.last_starting_within(range).is_some_and(|own| {
            own.part == KeySpace::Whole || own.part == range.part && own.to > range.from
        })
    }

    /// Whether every key of `range` is in the set.
    pub(super) fn covers(&self, range: KeyRange<'_>) -> bool {
        self.last_starting_within(range).is_some_and(|own| {
            own.part == KeySpace::Whole
                || own.part == range.part && own.from <= range.from && own.to >= range.to
        })
    }

    /// Returns the last range of the same table that starts before `range` ends. As the ranges are
    /// sorted and disjoint, it is the only one that a search needs to examine.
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
