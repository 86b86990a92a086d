//! Making and reading the keys of a B-tree that has no table.

use std::ops::Range;

use crate::index::btree::Key;
use crate::value::sortable::{self, BOOL, BYTES, FLOAT, INTEGER, NULL, SIGN, encoded_columns};

/// One column of a [`Key`]. Different kinds sort in the order listed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum KeyColumn {
    Null,
    Bool(bool),
    Integer(i64),
    /// In the order of [`f64::total_cmp`].
    Float(f64),
    Bytes(Vec<u8>),
}

impl Key {
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, push: impl FnOnce(&mut Vec<u8>)) -> Self {
        push(&mut self.0);
        self
    }

    pub fn null(self) -> Self {
        self.with(sortable::push_null)
    }

    pub fn bool(self, value: bool) -> Self {
        self.with(|key| sortable::push_bool(key, value))
    }

    pub fn integer(self, value: i64) -> Self {
        self.with(|key| sortable::push_integer(key, value))
    }

    pub fn float(self, value: f64) -> Self {
        self.with(|key| sortable::push_float(key, value))
    }

    /// Also for text, since UTF-8 sorts as its code points do.
    pub fn bytes(self, value: impl AsRef<[u8]>) -> Self {
        self.with(|key| sortable::push_bytes(key, value.as_ref()))
    }

    /// The range of this key and all those that extend it.
    pub fn extensions(&self) -> Range<Self> {
        self.clone()..self.clone().with(|key| key.push(sortable::AFTER_ALL))
    }

    pub fn columns(&self) -> Vec<KeyColumn> {
        let decode = |column: &[u8]| {
            let word = || Some(u64::from_be_bytes(*column[1..].first_chunk()?));
            Some(match column[0] {
                NULL => KeyColumn::Null,
                BOOL => KeyColumn::Bool(*column.get(1)? != 0),
                INTEGER => KeyColumn::Integer((word()? ^ SIGN) as i64),
                FLOAT => KeyColumn::Float(
                    word().map(|w| f64::from_bits(if w & SIGN == 0 { !w } else { w ^ SIGN }))?,
                ),
                BYTES => {
                    let pairs = column[..column.len().checked_sub(2)?].windows(2);
                    KeyColumn::Bytes(
                        pairs.filter(|pair| pair[0] != 0).map(|pair| pair[1]).collect(),
                    )
                }
                _ => return None,
            })
        };
        encoded_columns(&self.0).map_while(decode).collect()
    }
}
