//! A sparse bitmap, for sets of row ids or page numbers. Where the numbers lie close together, it
//! takes about three bits for each.

use std::collections::BTreeMap;

/// A set of numbers. It maps `number / 64` to a word of 64 bits, and stores no word that is zero.
#[derive(Clone, Default)]
pub struct RowSet(BTreeMap<u64, u64>);

impl RowSet {
    pub fn insert(&mut self, number: u64) {
        *self.0.entry(number / 64).or_default() |= 1 << (number % 64);
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.get(&(number / 64)).is_some_and(|bits| bits >> (number % 64) & 1 != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps only the numbers that are also in `other`.
    pub fn intersect(&mut self, other: &Self) {
        self.0.retain(|word, bits| {
            *bits &= other.0.get(word).copied().unwrap_or(0);
            *bits != 0
        });
    }

    /// Clears one bit, and returns the number that it stood for.
    fn remove(&mut self, word: u64, bit: u32) -> u64 {
        if self.0.entry(word).and_modify(|bits| *bits &= !(1 << bit)).or_default() == &0 {
            self.0.remove(&word);
        }
        word * 64 + u64::from(bit)
    }
}

/// Iterating removes the numbers from the set, in ascending order.
impl Iterator for RowSet {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let (&word, bits) = self.0.first_key_value()?;
        Some(self.remove(word, bits.trailing_zeros()))
    }
}

impl DoubleEndedIterator for RowSet {
    fn next_back(&mut self) -> Option<u64> {
        let (&word, bits) = self.0.last_key_value()?;
        Some(self.remove(word, bits.ilog2()))
    }
}
