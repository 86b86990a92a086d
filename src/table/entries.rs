//! Computes the entries that an index stores for a row.

use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::field::{Field, image_of};
use crate::value::Value;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::{Error, Result};

/// The entries that one index stores for one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum IndexEntries {
    /// The row is not indexed: it fails the predicate, has no elements, or has a null in a hash
    /// key.
    None,
    /// The one entry of a B-tree or hash index. `payload` is the image of the included columns.
    Key { key: ShortBytes, payload: Vec<u8>, has_null: bool },
    /// The keys of an inverted index's entries. The list is sorted and not empty.
    Elements(Vec<ShortBytes>),
}

impl IndexEntries {
    /// Yields each entry's key and payload.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let (keys, payload) = match self {
            Self::None => (&[][..], &[][..]),
            Self::Key { key, payload, .. } => (std::slice::from_ref(key), &payload[..]),
            Self::Elements(keys) => (&keys[..], &[][..]),
        };
        keys.iter().map(move |key| (&key[..], payload))
    }

    /// Returns the key that no other row may have, if the index is unique and the key has no null.
    pub(super) fn unique_key(&self, index: &IndexDef) -> Option<&[u8]> {
        match self {
            Self::Key { key, has_null: false, .. } if index.index.is_unique => Some(key),
            _ => None,
        }
    }
}

impl IndexDef {
    /// Evaluates the index's predicate and key for `row`, in which at least the index's `columns`
    /// must have been decoded.
    #[inline]
    pub(super) fn entries(&self, row: &[Value]) -> Result<IndexEntries> {
        if !self.predicate.as_ref().map_or(Ok(true), |predicate| predicate.is_true(row))? {
            return Ok(IndexEntries::None);
        }
        if self.index.kind == IndexKind::Inverted {
            let elements = self.keys[0].evaluate(row)?.elements();
            return Ok(if elements.is_empty() {
                IndexEntries::None
            } else {
                IndexEntries::Elements(elements.into_iter().map(ShortBytes::from).collect())
            });
        }
        let mut key = ShortBytes::new();
        let mut has_null = false;
        for expression in &self.keys {
            let mut push = |value: &Value| {
                has_null |= value.is_null();
                value.push_key(&mut key);
            };
            match expression.as_column() {
                Some(column) => push(&row[column]),
                None => push(&*expression.evaluate(row)?),
            }
        }
        if has_null && self.index.kind == IndexKind::Hash {
            return Ok(IndexEntries::None);
        }
        let included = || Vec::from_iter(self.included.iter().map(|&it| Field::of(&row[it])));
        let payload =
            if self.included.is_empty() { Vec::new() } else { image_of(&included()).into_vec() };
        Ok(IndexEntries::Key { key, payload, has_null })
    }

    /// Adds the index's name to a `LimitReached` error, and passes any other error through.
    pub(super) fn name_in_limit_error(&self, error: Error) -> Error {
        match error {
            Error::LimitReached(details) => {
                let name = &self.index.name;
                Error::LimitReached(details.prefixed(format_args!("index {name:?}")).in_index(name))
            }
            other => other,
        }
    }
}
