//! The open-addressed hash table within a primary or overflow page.
//!
//! The table is a bitmap that says which cells are in use, followed by the cells, each with room
//! for one entry. An entry's code determines its *home* cell. Collisions are resolved by linear
//! probing: the entry lies at its home or after it, wrapping round, with no empty cell in between.
//! So a lookup can prefetch the bytes that it needs before reading any, and an insert moves no
//! other entry.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::heap::RowId;

/// The size of a *group*: eight cells, and their byte of the bitmap. A table has whole groups.
const GROUP_BYTES: usize = 8 * size_of::<HashEntry>() + 1;
/// The space budgeted for each entry. It is more than a cell takes, so that about a quarter of the
/// cells stay empty even in a full page.
pub(super) const BYTES_PER_ENTRY: usize = 16;
/// How many cells, from the home cell on, a search usually reads at most. These are prefetched.
const USUAL_PROBES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashCode(pub u32);

impl HashCode {
    /// Hashes a key to the low 32 bits of XXH3-64. Codes are stored on disk, and that function's
    /// specification fixes its result for every platform and release.
    #[inline]
    pub fn of(seed: u64, key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(key, seed) as u32)
    }

    /// Returns the code's home cell in a table of `cells` cells. It is taken from the high bits,
    /// because all the codes in a bucket have the same low bits.
    #[inline]
    fn home(self, cells: usize) -> usize {
        ((u64::from(self.0) * cells as u64) >> u32::BITS) as usize
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct HashEntry {
    code: U32,
    row: U64,
}

impl HashEntry {
    pub fn new(code: HashCode, row: RowId) -> Self {
        Self { code: code.0.into(), row: row.0.into() }
    }

    pub fn code(self) -> HashCode {
        HashCode(self.code.get())
    }

    pub fn row(self) -> RowId {
        RowId(self.row.get())
    }
}

/// Returns the size in bytes of a table for this many entries, limited to `max_bytes`.
#[inline]
pub(super) fn table_bytes(entries: usize, max_bytes: usize) -> usize {
    (entries * BYTES_PER_ENTRY / GROUP_BYTES + 1).min(max_bytes / GROUP_BYTES) * GROUP_BYTES
}

/// Returns the byte ranges that a search for `code` is likely to read in a table of this size: the
/// bitmap, and the first few cells from the code's home.
#[inline]
pub(super) fn likely_bytes(table_bytes: usize, code: HashCode) -> [Range<usize>; 2] {
    let groups = table_bytes / GROUP_BYTES;
    let home = groups + code.home(8 * groups) * size_of::<HashEntry>();
    [0..groups, home..home + USUAL_PROBES * size_of::<HashEntry>()]
}

#[inline]
fn groups_in(table: &[u8]) -> Option<usize> {
    Some(table.len() / GROUP_BYTES).filter(|&groups| groups > 0)
}

/// A read-only view of a table. A cell's *place* is its index.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    bits: &'a [u8],
    cells: &'a [HashEntry],
}

impl<'a> Cells<'a> {
    /// Views `table` as a bitmap and cells. Returns `None` if its length is not that of a table.
    #[inline]
    pub(super) fn of(table: &'a [u8]) -> Option<Self> {
        let (bits, cells) = table.split_at(groups_in(table)?);
        Some(Self {
            bits,
            cells: <[HashEntry]>::ref_from_bytes_with_elems(cells, 8 * bits.len()).ok()?,
        })
    }

    #[inline]
    pub(super) fn capacity(self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        let (words, rest) = self.bits.as_chunks();
        let in_words: u32 = words.iter().map(|&word| u64::from_le_bytes(word).count_ones()).sum();
        (in_words + rest.iter().map(|byte| byte.count_ones()).sum::<u32>()) as usize
    }

    #[inline]
    fn is_used(self, place: usize) -> bool {
        self.bits.get(place / 8).is_some_and(|byte| byte >> (place % 8) & 1 != 0)
    }

    /// Iterates over the entries, each with its place, in order of place.
    pub(super) fn iter(self) -> impl Iterator<Item = (u16, HashEntry)> + use<'a> {
        let groups = self.bits.iter().zip((0..).step_by(8));
        let places = groups.flat_map(|(&byte, first): (_, u16)| {
            let mut left = byte;
            std::iter::from_fn(move || {
                let bit = (left != 0).then(|| left.trailing_zeros() as u16)?;
                left &= left - 1;
                Some(first + bit)
            })
        });
        places.map(move |place| (place, self.cells[usize::from(place)]))
    }

    /// Iterates over the place and the row of each entry that has `code`.
    #[inline]
    pub(super) fn find(self, code: HashCode) -> impl Iterator<Item = (u16, RowId)> + use<'a> {
        let home = code.home(self.capacity());
        let run = (home..self.capacity()).chain(0..home).take_while(move |&it| self.is_used(it));
        run.filter(move |&place| self.cells[place].code() == code)
            .map(move |place| (place as u16, self.cells[place].row()))
    }

    /// Returns an entry that no search would reach, because an empty cell lies between its home and
    /// its place. A sound table has none.
    pub(super) fn stranded(self) -> Option<HashEntry> {
        let cells = self.capacity();
        let start = (0..cells).find(|&place| !self.is_used(place))?;
        let mut run = 0;
        (start..cells).chain(0..start).find_map(|place| {
            run = if self.is_used(place) { run + 1 } else { 0 };
            let entry = self.cells[place];
            let distance = (place + cells - entry.code().home(cells)) % cells;
            (run > 0 && distance >= run).then_some(entry)
        })
    }

    /// Returns the first empty cell at or after `from`, wrapping round. It tests eight cells at a
    /// time, so that a long run of entries with one code costs little.
    #[inline]
    fn first_empty(self, from: usize) -> Option<usize> {
        let group = from / 8;
        let passed = (1 << (from % 8)) - 1;
        let later = (group + 1..self.bits.len()).chain(0..group + 1).map(|it| (it, self.bits[it]));
        let mut groups = std::iter::once((group, self.bits[group] | passed)).chain(later);
        let (group, byte) = groups.find(|&(_, byte)| byte != u8::MAX)?;
        Some(8 * group + byte.trailing_ones() as usize)
    }
}

/// Puts `entry` in the first empty cell from its home on. Returns `None` if the table is full.
#[inline]
pub(super) fn insert(table: &mut [u8], entry: HashEntry) -> Option<()> {
    let cells = Cells::of(table)?;
    let place = cells.first_empty(entry.code().home(cells.capacity()))?;
    let start = cells.bits.len() + place * size_of::<HashEntry>();
    table[place / 8] |= 1 << (place % 8);
    entry.write_to_prefix(&mut table[start..]).ok()
}

/// Removes the entries at `places`. All the other entries are inserted afresh, since simply
/// emptying a cell would hide the entries that probed past it.
///
/// Returns `None`, with the table unchanged, unless `places` are strictly ascending and all in use.
pub(super) fn remove(table: &mut [u8], places: &[U16]) -> Option<()> {
    let cells = Cells::of(table)?;
    let mut doomed = places.iter().peekable();
    let mut kept = Vec::with_capacity(cells.len());
    for (place, entry) in cells.iter() {
        if doomed.next_if(|next| next.get() == place).is_none() {
            kept.push(entry);
        }
    }
    if doomed.next().is_some() {
        return None;
    }
    table.fill(0);
    kept.into_iter().try_for_each(|entry| insert(table, entry))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_behaves_as_a_list_of_entries_until_every_cell_is_used() {
        let mut random = fastrand::Rng::with_seed(1);
        for groups in [1, 2, 9] {
            let mut table = vec![0; groups * GROUP_BYTES];
            let mut model = Vec::new();
            let codes = [0, 1, 1 << 31, u32::MAX, random.u32(..), random.u32(..)].map(HashCode);
            let mut refusals = 0;
            for row in (0..2000).map(RowId) {
                let code = codes[random.usize(..codes.len())];
                let is_inserted = insert(&mut table, HashEntry::new(code, row)).is_some();
                assert_eq!(is_inserted, model.len() < 8 * groups);
                if is_inserted {
                    model.push((code, row));
                } else {
                    refusals += 1;
                    let cells = Cells::of(&table).unwrap();
                    let doomed = Vec::from_iter(cells.iter().filter(|_| random.bool()));
                    model.retain(|kept| doomed.iter().all(|it| it.1.row() != kept.1));
                    remove(&mut table, &Vec::from_iter(doomed.iter().map(|it| it.0.into())))
                        .unwrap();
                }
                let cells = Cells::of(&table).unwrap();
                assert!(cells.len() == model.len() && cells.stranded().is_none());
                for code in codes {
                    let mut found = Vec::from_iter(cells.find(code).map(|it| it.1.0));
                    found.sort_unstable();
                    let expected = model.iter().filter(|it| it.0 == code).map(|it| it.1.0);
                    assert_eq!(found, Vec::from_iter(expected));
                }
            }
            assert!(refusals > 10);
        }
    }

    #[test]
    fn an_entry_beyond_an_empty_cell_is_stranded() {
        // Their home is the last cell, so they lie in cells 7, 0 and 1.
        let mut table = [0; GROUP_BYTES];
        (0..3)
            .for_each(|row| insert(&mut table, HashEntry::new(HashCode(!0), RowId(row))).unwrap());
        for (bits, stranded) in [(0b1000_0011, None), (0b1000_0010, Some(2)), (0b0011, Some(1))] {
            table[0] = bits;
            assert_eq!(Cells::of(&table).unwrap().stranded().map(|it| it.row().0), stranded);
        }
    }

    #[test]
    fn a_removal_of_what_is_not_there_changes_nothing() {
        let mut table = [0; GROUP_BYTES];
        (0..3).for_each(|row| insert(&mut table, HashEntry::new(HashCode(0), RowId(row))).unwrap());
        let before = table;
        for places in [[1, 0], [1, 1], [1, 3], [1, 8]] {
            assert_eq!((remove(&mut table, &places.map(U16::new)), table), (None, before));
        }
    }
}
