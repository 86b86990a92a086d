//! Turns the values that a user looks up into encoded keys, and into spans of a B-tree.

use std::collections::VecDeque;
use std::ops::Bound;

use super::catalog::IndexDef;
use super::definition::IndexKind;
use crate::value::Value;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::index::btree::Span;
use latchwork_storage::sortable::{AFTER_ALL, NULL, encoded_columns};

/// The keys that a lookup asks for. Each list gives values for the key's leading columns.
pub(crate) enum Lookup {
    Prefix(Vec<Value>),
    /// Like `Prefix`, but the last value matches any text or bytes that start with it.
    StartsWith(Vec<Value>),
    Range(Bound<Vec<Value>>, Bound<Vec<Value>>),
}

impl IndexDef {
    /// Makes the error for a lookup that this index cannot serve.
    pub(super) fn misuse(&self, mistake: impl std::fmt::Display) -> Error {
        Error::InvalidOption(
            Details::new(format!(
                "{} index {:?} {mistake}",
                self.index.kind.name(),
                self.index.name
            ))
            .in_index(&self.index.name),
        )
    }

    pub(super) fn queries_only_error(&self) -> Error {
        self.misuse("is used only by queries")
    }

    /// Encodes a key that must have a value for every key column.
    #[inline]
    pub(super) fn whole_key(&self, values: Vec<Value>) -> Result<ShortBytes> {
        match values.len() {
            _ if self.index.kind == IndexKind::Inverted => Err(self.queries_only_error()),
            given if given != self.keys.len() => Err(self.wrong_length(given)),
            _ => self.encode(values, false),
        }
    }

    /// Encodes `values` as the leading columns of a key. If `is_open`, the last value is left
    /// unterminated, so that the result is a prefix of the key of any value that starts with it.
    #[inline]
    fn encode(&self, mut values: Vec<Value>, is_open: bool) -> Result<ShortBytes> {
        let mut key = ShortBytes::new();
        let given = values.len();
        if given > self.keys.len() {
            return Err(self.wrong_length(given));
        }
        for (place, (value, expression)) in values.iter_mut().zip(&self.keys).enumerate() {
            expression.value_type().map_or(Ok(()), |of| of.admit_in_place(value))?;
            if !is_open || place + 1 < given {
                value.push_key(&mut key);
            } else if !value.push_key_prefix(&mut key) {
                return Err(self.misuse("can match the start only of text or bytes"));
            }
        }
        Ok(key)
    }

    fn wrong_length(&self, given: usize) -> Error {
        self.misuse(format_args!("has {} values in its key, not {given}", self.keys.len()))
    }

    /// Returns the spans of the B-tree that hold the keys asked for, in order and with no overlap.
    pub(super) fn spans(&self, lookup: Lookup) -> Result<VecDeque<Span>> {
        let start = match lookup {
            Lookup::Prefix(values) => self.encode(values, false)?,
            Lookup::StartsWith(values) => self.encode(values, true)?,
            Lookup::Range(from, to) => {
                return Ok(range_spans(self.encode_bound(from)?, self.encode_bound(to)?));
            }
        };
        Ok([Span::starting_with(&start)].into())
    }

    /// Encodes one end of a range, cutting it short at its first null.
    ///
    /// In SQL, a comparison that reaches a null is not true. So a key can pass such a bound only by
    /// differing from the values before the null: `>= (1, NULL)` means `> 1`.
    fn encode_bound(&self, bound: Bound<Vec<Value>>) -> Result<Bound<ShortBytes>> {
        let is_included = matches!(bound, Bound::Included(_));
        let (Bound::Included(values) | Bound::Excluded(values)) = bound else {
            return Ok(Bound::Unbounded);
        };
        let key = self.encode(values, false)?;
        let before_null = encoded_columns(&key).take_while(|column| *column != [NULL]);
        let known = ShortBytes::from_slice(&key[..before_null.map(<[u8]>::len).sum()]);
        Ok(if is_included && known == key { Bound::Included(key) } else { Bound::Excluded(known) })
    }
}

/// Returns bytes that sort after every key that starts with `columns`, and before any later key.
fn past(columns: &[u8]) -> ShortBytes {
    let mut key = ShortBytes::from_slice(columns);
    key.push(AFTER_ALL);
    key
}

/// Returns the spans of the keys that lie between the bounds, by SQL's comparison of row values.
/// Neither bound may contain a null.
///
/// Nulls sort first, so a lower bound already leaves out the keys whose comparison with it reaches
/// a null. An upper bound does not, and needs one gap for each of its columns. For example,
/// `..=(10, 5)` must skip the keys that start with `(NULL)` or `(10, NULL)`. It keeps `(3, NULL)`,
/// because the first column decides that comparison.
fn range_spans(from: Bound<ShortBytes>, to: Bound<ShortBytes>) -> VecDeque<Span> {
    let mut start = match from {
        Bound::Included(key) => key,
        Bound::Excluded(key) => past(&key),
        Bound::Unbounded => ShortBytes::new(),
    };
    let (upper, end) = match &to {
        Bound::Included(key) => (key, past(key)),
        Bound::Excluded(key) => (key, key.clone()),
        Bound::Unbounded => return [Span::new(&start, None)].into(),
    };
    let mut spans = VecDeque::new();
    let mut shared = 0;
    for column in encoded_columns(upper) {
        // The keys with a null in this column are the first of those that share the earlier ones.
        let gap = &upper[..shared];
        if start[..] < *gap {
            spans.push_back(Span::new(&start, Some(gap)));
        }
        let mut after_gap = ShortBytes::from_slice(gap);
        after_gap.extend([NULL, AFTER_ALL]);
        start = start.max(after_gap);
        shared += column.len();
    }
    if start < end {
        spans.push_back(Span::new(&start, Some(&end)));
    }
    spans
}
