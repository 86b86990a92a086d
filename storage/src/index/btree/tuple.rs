//! The encoding of a node's items. `Item` reads one in place, and `Tuple` is an owned, editable
//! copy.
//!
//! The first four bytes of the key, its *head*, are kept in the page's slot, so that a search can
//! mostly compare slots alone. The item holds the rest, with all numbers as varints:
//!
//! ```text
//! 2 * key length, plus 1 if there is a payload
//! the bytes of the key after its head
//! the payload's length and bytes, if there is a payload
//! the first row
//! for each further row, its difference from the row before, less 1
//! ```
//!
//! In a leaf, entries with the same key and payload can share an item, called a *posting list*. In
//! an inner node, the key and the single row form the separator, and the payload is the child's
//! page number.

use std::cmp::Ordering;

use smallvec::SmallVec;
use zerocopy::little_endian::U32;

use crate::codec::{Fields, Put, ShortBytes};
use crate::page::{PageNumber, SLOT_BYTES};

const HEAD_BYTES: usize = size_of::<u32>();
/// The encoded size of a typical item with a short key, for sizing buffers.
const USUAL_BYTES: usize = 32;
/// The most bytes that an item of one row takes beyond its key and payload: the slot, two lengths,
/// a child's page number if it becomes a separator, and the row.
pub(super) const MAX_OVERHEAD: usize = SLOT_BYTES + 3 + 3 + size_of::<u32>() + 10;

/// A position in the order of entries. The default value is at or before every entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound {
    pub key: ShortBytes,
    pub row: u64,
}

impl Bound {
    #[inline]
    pub(super) fn new(key: &[u8], row: u64) -> Self {
        Self { key: ShortBytes::from_slice(key), row }
    }

    /// Returns the least bound after this one.
    pub(super) fn successor(mut self) -> Self {
        self.row = self.row.wrapping_add(1);
        if self.row == 0 {
            self.key.push(0);
        }
        self
    }
}

/// Returns the key's first four bytes as a big-endian number, padded with zeros if it is shorter.
#[inline]
pub(super) fn head_of(key: &[u8]) -> u32 {
    let padded = || key.iter().zip([24, 16, 8]).map(|(&byte, at)| u32::from(byte) << at).sum();
    key.first_chunk().map_or_else(padded, |&head| u32::from_be_bytes(head))
}

/// A parsed item that borrows its bytes from the page.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    head: u32,
    key_length: usize,
    /// The key's bytes after its head.
    suffix: &'a [u8],
    pub payload: &'a [u8],
    pub first_row: u64,
    /// The encoded differences of the rows after the first.
    more_rows: &'a [u8],
}

impl<'a> Item<'a> {
    /// Parses an item, given the head from its slot. Returns `None` if it is malformed.
    #[inline]
    pub(super) fn parse(head: u32, bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let flagged = usize::try_from(fields.take_varint()?).ok()?;
        let suffix = fields.0.split_off(..(flagged / 2).saturating_sub(HEAD_BYTES))?;
        let payload_length =
            if flagged % 2 == 1 { usize::try_from(fields.take_varint()?).ok()? } else { 0 };
        let payload = fields.0.split_off(..payload_length)?;
        let first_row = fields.take_varint()?;
        Some(Self {
            head,
            key_length: flagged / 2,
            suffix,
            payload,
            first_row,
            more_rows: fields.0,
        })
    }

    /// Compares this item's key with `key`. The caller passes `head_of(key)` as `head`.
    #[inline]
    pub(super) fn compare_key(&self, head: u32, key: &[u8]) -> Ordering {
        let suffix = key.get(HEAD_BYTES..).unwrap_or_default();
        (self.head, self.suffix, self.key_length).cmp(&(head, suffix, key.len()))
    }

    /// Reassembles the whole key from the head and the suffix.
    #[inline]
    pub fn key(&self) -> ShortBytes {
        // A split decodes every key of a page, so keys of up to 16 bytes take a fast path that
        // assembles them in an integer.
        let Some(spare) = size_of::<u128>().checked_sub(HEAD_BYTES + self.suffix.len()) else {
            return [&self.head.to_be_bytes(), self.suffix].concat().into();
        };
        let key = self.suffix.iter().fold(self.head.into(), |key: u128, &it| key << 8 | it as u128);
        ShortBytes::from_buf_and_len((key << (8 * spare)).to_be_bytes(), self.key_length)
    }

    pub(super) fn bound(&self) -> Bound {
        Bound { key: self.key(), row: self.first_row }
    }

    /// Iterates over the item's rows. They are strictly ascending even if the bytes are damaged.
    pub(super) fn rows(&self) -> impl Iterator<Item = u64> + use<'a> {
        let mut fields = Fields(self.more_rows);
        std::iter::successors(Some(self.first_row), move |row| {
            row.checked_add(fields.take_varint()?)?.checked_add(1)
        })
    }

    /// Counts the item's rows without decoding them. Only the last byte of a varint is below 128.
    pub(super) fn row_count(&self) -> usize {
        // A sum that fits in a byte is vectorised many times wider.
        let ends = |bytes: &[u8]| bytes.iter().fold(0, |ends, &byte| ends + u8::from(byte < 0x80));
        1 + self.more_rows.chunks(128).map(|bytes| usize::from(ends(bytes))).sum::<usize>()
    }

    #[inline]
    pub(super) fn to_tuple(self) -> Tuple {
        let rows = match self.more_rows {
            [] => one_row(self.first_row),
            _ => self.rows().collect(),
        };
        Tuple { key: self.key(), payload: owned(self.payload), rows }
    }
}

/// An owned, decoded item. It has at least one row, and its rows are ascending.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tuple {
    pub key: ShortBytes,
    pub rows: SmallVec<[u64; 2]>,
    pub payload: ShortBytes,
}

#[inline]
fn one_row(row: u64) -> SmallVec<[u64; 2]> {
    SmallVec::from_buf_and_len([row, 0], 1)
}

#[inline]
fn owned(payload: &[u8]) -> ShortBytes {
    if payload.is_empty() { ShortBytes::new() } else { ShortBytes::from_slice(payload) }
}

/// Returns the length of `value` as a varint, which holds seven bits in each byte.
#[inline]
fn varint_bytes(value: u64) -> usize {
    // For every count of bits up to 64, this is a division by seven that rounds up.
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}

impl Tuple {
    #[inline]
    pub(super) fn new(key: &[u8], row: u64, payload: &[u8]) -> Self {
        let key = ShortBytes::from_slice(key);
        let payload = owned(payload);
        Self { key, rows: one_row(row), payload }
    }

    #[inline]
    pub(super) fn of_bound(Bound { key, row }: Bound) -> Self {
        Self { key, rows: one_row(row), payload: ShortBytes::new() }
    }

    /// Makes an inner node's item for `child`, whose range starts at `low`.
    pub(super) fn downlink(low: Bound, child: PageNumber) -> Self {
        Self::new(&low.key, low.row, &child.0.to_le_bytes())
    }

    pub(super) fn bound(&self) -> Bound {
        Bound { key: self.key.clone(), row: self.rows[0] }
    }

    pub(super) fn last_row(&self) -> u64 {
        self.rows[self.rows.len() - 1]
    }

    /// Iterates over the numbers stored for the rows after the first: each difference, less one.
    #[inline]
    fn gaps(&self) -> impl Iterator<Item = u64> {
        self.rows.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]).wrapping_sub(1))
    }

    /// Returns the space that the item takes in a page, including its slot.
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        let payload = if self.payload.is_empty() {
            0
        } else {
            varint_bytes(self.payload.len() as u64) + self.payload.len()
        };
        let key =
            varint_bytes(2 * self.key.len() as u64) + self.key.len().saturating_sub(HEAD_BYTES);
        let rows = varint_bytes(self.rows[0]) + self.gaps().map(varint_bytes).sum::<usize>();
        SLOT_BYTES + key + payload + rows
    }

    /// Appends the tuple as an edit carries it: the head, and then the item preceded by its length.
    #[inline]
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        out.put(&U32::new(head_of(&self.key))).put_sized(|out| {
            out.put_varint(2 * self.key.len() as u64 + u64::from(!self.payload.is_empty()));
            out.put(self.key.get(HEAD_BYTES..).unwrap_or_default());
            if !self.payload.is_empty() {
                out.put_varint(self.payload.len() as u64).put(&self.payload[..]);
            }
            out.put_varint(self.rows[0]);
            self.gaps().for_each(|number| _ = out.put_varint(number));
        });
    }

    /// Returns the shortest bound that is after this tuple and not after `next`. This is suffix
    /// truncation: the bound keeps the key only up to the first byte that differs, and needs a row
    /// only if the keys are equal.
    #[inline]
    pub(super) fn separator(&self, next: &Self) -> Bound {
        let shared =
            self.key.iter().zip(&next.key).take_while(|(left, right)| left == right).count();
        if shared == self.key.len() && shared == next.key.len() {
            return next.bound();
        }
        Bound { key: ShortBytes::from_slice(&next.key[..next.key.len().min(shared + 1)]), row: 0 }
    }

    /// Returns whether the keys are equal. It compares the last bytes first, since neighbouring
    /// keys are likeliest to differ there.
    #[inline]
    pub(super) fn has_key_of(&self, other: &Self) -> bool {
        self.key.last() == other.key.last() && self.key == other.key
    }

    /// Tries to merge `next` into this posting list. Returns `None` on success, and otherwise gives
    /// `next` back.
    ///
    /// The two must have the same key and payload, `next`'s rows must come later, and the result
    /// must fit in about `max_bytes`. `bytes` is this tuple's size, which a merge updates.
    pub(super) fn absorb(
        &mut self,
        bytes: &mut usize,
        next: Self,
        max_bytes: usize,
    ) -> Option<Self> {
        let is_mergeable = self.has_key_of(&next)
            && self.payload == next.payload
            && self.last_row() < next.rows[0];
        let added = || {
            varint_bytes(next.rows[0] - self.last_row())
                + next.gaps().map(varint_bytes).sum::<usize>()
        };
        let Some(total) =
            is_mergeable.then(|| *bytes + added()).filter(|&total| total <= max_bytes)
        else {
            return Some(next);
        };
        *bytes = total;
        self.rows.extend(next.rows);
        None
    }
}

/// Encodes tuples as an edit carries them: for each, its head and then its item.
pub(super) fn encode<'t>(tuples: impl IntoIterator<Item = &'t Tuple>) -> Vec<u8> {
    let tuples = tuples.into_iter();
    let mut out = Vec::with_capacity(USUAL_BYTES * tuples.size_hint().0);
    tuples.for_each(|tuple| tuple.put(&mut out));
    out
}

/// Merges neighbouring tuples with the same key and payload into posting lists of up to about
/// `max_bytes`.
pub(super) fn deduplicate(tuples: Vec<Tuple>, max_bytes: usize) -> Vec<Tuple> {
    let mut merged = Vec::<Tuple>::with_capacity(tuples.len());
    let mut last_bytes = 0;
    for tuple in tuples {
        let unmerged = match merged.last_mut() {
            Some(last) => last.absorb(&mut last_bytes, tuple, max_bytes),
            None => Some(tuple),
        };
        if let Some(tuple) = unmerged {
            last_bytes = tuple.bytes();
            merged.push(tuple);
        }
    }
    merged
}

#[test]
fn a_varint_s_size_is_worked_out_right_at_every_width() {
    for value in (0..u64::BITS).flat_map(|bit| [1 << bit, (1 << bit) - 1]) {
        assert_eq!(varint_bytes(value), Vec::new().put_varint(value).len(), "{value}");
    }
}
