//! A sparse bitmap, for sets of row ids or page numbers. Where the numbers lie close together, it
//! takes about three bits for each.

use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, OccupiedEntry};

/// A set of numbers. It maps `number / 64` to a word of 64 bits, and stores no word that is zero.
#[derive(Clone, Default)]
pub struct RowSet(BTreeMap<u64, u64>);

impl RowSet {
    pub fn insert(&mut self, number: u64) {
        let bit = 1 << (number % 64);
        // Numbers mostly come in ascending order, and the last word is found without a search.
        match self.0.last_entry() {
            Some(mut last) if *last.key() == number / 64 => *last.get_mut() |= bit,
            _ => *self.0.entry(number / 64).or_default() |= bit,
        }
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.get(&(number / 64)).is_some_and(|bits| bits >> (number % 64) & 1 != 0)
    }

    /// Removes the number, and returns whether it was there.
    pub fn remove(&mut self, number: u64) -> bool {
        let Entry::Occupied(mut word) = self.0.entry(number / 64) else { return false };
        let bit = 1 << (number % 64);
        let was_there = *word.get() & bit != 0;
        *word.get_mut() &= !bit;
        if *word.get() == 0 {
            word.remove();
        }
        was_there
    }

    /// Returns the numbers from `first` up, in ascending order, and leaves them in the set.
    pub fn starting_at(&self, first: u64) -> impl Iterator<Item = u64> {
        let numbers = self.0.range(first / 64..).flat_map(|(word, &bits)| {
            let rests = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            let rests = rests.take_while(|&bits| bits != 0);
            rests.map(move |bits| word * 64 + u64::from(bits.trailing_zeros()))
        });
        numbers.skip_while(move |&number| number < first)
    }

    /// Returns roughly how much memory the set takes.
    pub fn bytes(&self) -> usize {
        self.0.len() * 32
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.0.values().map(|bits| u64::from(bits.count_ones())).sum()
    }

    /// Adds all the numbers of `other`.
    pub fn unite(&mut self, other: Self) {
        other.0.into_iter().for_each(|(word, bits)| *self.0.entry(word).or_default() |= bits);
    }

    /// Keeps only the numbers that are also in `other`.
    pub fn intersect(&mut self, other: &Self) {
        self.0.retain(|word, bits| {
            *bits &= other.0.get(word).copied().unwrap_or(0);
            *bits != 0
        });
    }
}

/// Clears the bit of a word that `choose` picks, and returns the number that it stood for.
fn remove(mut word: OccupiedEntry<'_, u64, u64>, choose: fn(u64) -> u32) -> u64 {
    let bit = choose(*word.get());
    let number = word.key() * 64 + u64::from(bit);
    *word.get_mut() &= !(1 << bit);
    if *word.get() == 0 {
        word.remove();
    }
    number
}

/// Iterating removes the numbers from the set, in ascending order.
impl Iterator for RowSet {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        self.0.first_entry().map(|word| remove(word, u64::trailing_zeros))
    }
}

impl DoubleEndedIterator for RowSet {
    fn next_back(&mut self) -> Option<u64> {
        self.0.last_entry().map(|word| remove(word, u64::ilog2))
    }
}
