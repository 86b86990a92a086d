//! The tree's only knowledge of the columns within a key: where each one ends. Splits use it to
//! prefer separators with few columns.

use crate::sortable::encoded_columns;

/// Returns how many leading columns it takes to tell two different keys apart.
pub(super) fn columns_to_separate(left: &[u8], right: &[u8]) -> u32 {
    1 + encoded_columns(left)
        .zip(encoded_columns(right))
        .take_while(|(left, right)| left == right)
        .count() as u32
}
