//! Finds a column that writes one float in two ways, as versions `1.1` and `1.10` do.
//!
//! The first pass only counts decimal places, which clears nearly every column. The rest are read
//! again by a [`Search`], which remembers their values.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use super::evidence::Example;
use super::number::{SAFE_DIGITS, is_digits};

/// How many values a search holds at once. With more, it needs another pass.
pub(super) const MAX_REMEMBERED: usize = 1 << 19;

/// A decimal that could be a version or a section number: digits, a mark, and digits.
#[derive(Clone, Copy)]
pub(super) struct Spelling<'a> {
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Spelling<'a> {
    #[inline]
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let (whole, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = rest.strip_prefix(['.', ','])?;
        let is_plain =
            !whole.is_empty() && is_digits(fraction) && whole.len() + fraction.len() <= SAFE_DIGITS;
        is_plain.then_some(Self { whole, fraction })
    }
}

/// How many decimal places a column's values have.
#[derive(Clone, Default)]
pub(super) struct Padding {
    fewest_places: Option<usize>,
    /// Among the values that end in a zero.
    most_padded_places: usize,
    /// One such as `-2.5` or `1e-5`, which shows that the column is of quantities.
    has_quantity: bool,
}

impl Padding {
    /// Takes each value that is not an integer, as [`Spelling::of`] reads it.
    #[inline]
    pub(super) fn observe(&mut self, spelling: Option<Spelling<'_>>) {
        let Some(Spelling { fraction, .. }) = spelling else {
            self.has_quantity = true;
            return;
        };
        let places = fraction.len();
        self.fewest_places = Some(self.fewest_places.map_or(places, |it| it.min(places)));
        if fraction.ends_with('0') {
            self.most_padded_places = self.most_padded_places.max(places);
        }
    }

    pub(super) fn may_have_two_spellings(&self) -> bool {
        !self.has_quantity && self.fewest_places.is_some_and(|it| it < self.most_padded_places)
    }
}

/// A column, and the bits of a float in it.
type Key = (usize, u64);

/// Looks for two spellings in each of some columns, over as many passes as its memory needs.
pub(super) struct Search {
    capacity: usize,
    /// The values that this pass covers. The end comes down whenever `first_seen` is full.
    keys: (Bound<Key>, Bound<Key>),
    /// The decimal places and the line.
    first_seen: BTreeMap<Key, (usize, u64)>,
    /// By column, in the order of their lines.
    pub found: BTreeMap<usize, (Example, Example)>,
}

impl Search {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            keys: (Unbounded, Unbounded),
            first_seen: BTreeMap::new(),
            found: BTreeMap::new(),
        }
    }

    pub(super) fn observe(&mut self, column: usize, text: &str, line: u64) {
        let Some(Spelling { whole, fraction }) = Spelling::of(text) else { return };
        let Ok(value) = text.replace(',', ".").parse::<f64>() else { return };
        let key = (column, value.to_bits());
        if !self.keys.contains(&key) || self.found.contains_key(&column) {
            return;
        }
        let (places, first_line) = *self.first_seen.entry(key).or_insert((fraction.len(), line));
        if places != fraction.len() {
            let whole_and_mark = &text[..=whole.len()];
            let first = format!("{whole_and_mark}{:0<places$}", fraction.trim_end_matches('0'));
            self.found.insert(column, (Example::new(first_line, &first), Example::new(line, text)));
        }
        if self.first_seen.len() > self.capacity
            && let Some((highest, _)) = self.first_seen.pop_last()
        {
            self.keys.1 = Excluded(highest);
        }
    }

    /// Ends a pass. True if it left out some values, which the next pass will cover.
    pub(super) fn needs_another_pass(&mut self) -> bool {
        let Excluded(end) = self.keys.1 else { return false };
        self.keys = (Included(end), Unbounded);
        self.first_seen.clear();
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_spellings_are_found_however_few_values_fit_in_memory() {
        for twin in 0..20 {
            let mut values = Vec::from_iter((0..20).map(|n| format!("{}.1", n * 7 % 20)));
            values.push(format!("{twin}.10"));
            let mut search = Search::new(3);
            loop {
                values.iter().zip(1..).for_each(|(text, line)| search.observe(0, text, line));
                assert!(search.first_seen.len() <= 3);
                if !search.needs_another_pass() {
                    break;
                }
            }
            let (first, second) = &search.found[&0];
            assert_eq!((&first.text, second.line), (&format!("{twin}.1"), 21));
        }
    }
}
