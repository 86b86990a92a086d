//! A node's items: `length and flag, the key after its head, payload, rows`, with numbers as varints.
//!
//! In a leaf, entries with one key and one payload can share an item, which lists their rows as
//! differences. In an inner node the one row completes the separator, and the payload is the child.

use std::cmp::Ordering;

use zerocopy::little_endian::U32;

use crate::codec::{Fields, Put};
use crate::page::{PageNumber, SLOT_BYTES};

const HEAD_BYTES: usize = size_of::<u32>();
/// The most that an item of one row takes beyond its key and payload, even as a separator.
pub(super) const MOST_OVERHEAD: usize = SLOT_BYTES + 3 + 3 + size_of::<u32>() + 10;

/// A place in the order of entries. The default is before them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bound {
    pub key: Vec<u8>,
    pub row: u64,
}

#[inline]
pub(super) fn head_of(key: &[u8]) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|n| key.get(n).copied().unwrap_or(0)))
}

/// An item where it lies.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    head: u32,
    key_length: usize,
    suffix: &'a [u8],
    pub payload: &'a [u8],
    pub first_row: u64,
    more_rows: &'a [u8],
}

impl<'a> Item<'a> {
    #[inline]
    pub(super) fn parse(head: u32, bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let flagged = usize::try_from(fields.take_varint()?).ok()?;
        let suffix = fields.0.split_off(..(flagged / 2).saturating_sub(HEAD_BYTES))?;
        let payload_length =
            if flagged % 2 == 1 { usize::try_from(fields.take_varint()?).ok()? } else { 0 };
        let (payload, first_row) = (fields.0.split_off(..payload_length)?, fields.take_varint()?);
        Some(Self {
            head,
            key_length: flagged / 2,
            suffix,
            payload,
            first_row,
            more_rows: fields.0,
        })
    }

    /// `head` is that of `key`.
    #[inline]
    pub(super) fn compare_key(&self, head: u32, key: &[u8]) -> Ordering {
        let suffix = key.get(HEAD_BYTES..).unwrap_or_default();
        (self.head, self.suffix, self.key_length).cmp(&(head, suffix, key.len()))
    }

    pub(crate) fn key(&self) -> Vec<u8> {
        [&self.head.to_be_bytes()[..self.key_length.min(HEAD_BYTES)], self.suffix].concat()
    }

    pub(super) fn bound(&self) -> Bound {
        Bound { key: self.key(), row: self.first_row }
    }

    /// Ascending, whatever the bytes.
    pub(super) fn rows(&self) -> impl Iterator<Item = u64> + use<'a> {
        let mut fields = Fields(self.more_rows);
        std::iter::successors(Some(self.first_row), move |row| {
            row.checked_add(fields.take_varint()?)?.checked_add(1)
        })
    }

    pub(super) fn to_tuple(self) -> Tuple {
        Tuple { key: self.key(), payload: self.payload.to_vec(), rows: self.rows().collect() }
    }
}

/// An item that is being worked on. It has at least one row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tuple {
    pub key: Vec<u8>,
    pub rows: Vec<u64>,
    pub payload: Vec<u8>,
}

fn varint_bytes(value: u64) -> usize {
    (u64::BITS - (value | 1).leading_zeros()).div_ceil(7) as usize
}

impl Tuple {
    pub(super) fn of_bound(Bound { key, row }: Bound) -> Self {
        Self { key, rows: vec![row], payload: Vec::new() }
    }

    pub(super) fn downlink(low: Bound, child: PageNumber) -> Self {
        Self { payload: child.0.to_le_bytes().to_vec(), ..Self::of_bound(low) }
    }

    pub(super) fn bound(&self) -> Bound {
        Bound { key: self.key.clone(), row: self.rows[0] }
    }

    pub(super) fn last_row(&self) -> u64 {
        self.rows[self.rows.len() - 1]
    }

    fn numbers(&self) -> impl Iterator<Item = u64> {
        [self.rows[0]]
            .into_iter()
            .chain(self.rows.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]).wrapping_sub(1)))
    }

    /// With its slot.
    pub(super) fn bytes(&self) -> usize {
        let payload = if self.payload.is_empty() {
            0
        } else {
            varint_bytes(self.payload.len() as u64) + self.payload.len()
        };
        let key =
            varint_bytes(2 * self.key.len() as u64) + self.key.len().saturating_sub(HEAD_BYTES);
        SLOT_BYTES + key + payload + self.numbers().map(varint_bytes).sum::<usize>()
    }

    /// The shortest bound after this tuple that is not after `next`: suffix truncation.
    pub(super) fn separator(&self, next: &Self) -> Bound {
        if self.key == next.key {
            return next.bound();
        }
        let shared =
            self.key.iter().zip(&next.key).take_while(|(left, right)| left == right).count();
        Bound { key: next.key[..next.key.len().min(shared + 1)].to_vec(), row: 0 }
    }

    /// Takes in `next`'s rows if they can share an item of about `most_bytes`, or gives it back.
    pub(super) fn absorb(
        &mut self,
        bytes: &mut usize,
        next: Self,
        most_bytes: usize,
    ) -> Option<Self> {
        let is_mergeable =
            self.key == next.key && self.payload == next.payload && self.last_row() < next.rows[0];
        let added = || {
            varint_bytes(next.rows[0] - self.last_row())
                + next.numbers().skip(1).map(varint_bytes).sum::<usize>()
        };
        let Some(total) =
            is_mergeable.then(|| *bytes + added()).filter(|&total| total <= most_bytes)
        else {
            return Some(next);
        };
        *bytes = total;
        self.rows.extend(next.rows);
        None
    }
}

/// Tuples as an edit carries them: each is its head and then its item.
pub(super) fn encode<'t>(tuples: impl IntoIterator<Item = &'t Tuple>) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    for tuple in tuples {
        out.put(&U32::new(head_of(&tuple.key))).put_sized(|out| {
            out.put_varint(2 * tuple.key.len() as u64 + u64::from(!tuple.payload.is_empty()));
            out.put(tuple.key.get(HEAD_BYTES..).unwrap_or_default());
            if !tuple.payload.is_empty() {
                out.put_varint(tuple.payload.len() as u64).put(&tuple.payload[..]);
            }
            tuple.numbers().for_each(|number| _ = out.put_varint(number));
        });
    }
    out
}

pub(super) fn deduplicate(tuples: Vec<Tuple>, most_bytes: usize) -> Vec<Tuple> {
    let (mut merged, mut last_bytes) = (Vec::<Tuple>::with_capacity(tuples.len()), 0);
    for tuple in tuples {
        let unmerged = match merged.last_mut() {
            Some(last) => last.absorb(&mut last_bytes, tuple, most_bytes),
            None => Some(tuple),
        };
        if let Some(tuple) = unmerged {
            last_bytes = tuple.bytes();
            merged.push(tuple);
        }
    }
    merged
}
