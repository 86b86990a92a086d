//! Keys of several columns, as bytes that sort as the columns do.

use crate::value::sortable::encoded_columns;

/// A list of columns. Keys compare column by column, and a key sorts before any that extends it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(crate) Vec<u8>);

/// How many columns it takes to tell two different keys apart.
pub(super) fn columns_to_separate(left: &[u8], right: &[u8]) -> u32 {
    1 + encoded_columns(left)
        .zip(encoded_columns(right))
        .take_while(|(left, right)| left == right)
        .count() as u32
}
