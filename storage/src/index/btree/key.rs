//! What the tree knows of the columns within a key, which is only where they end.

use crate::sortable::encoded_columns;

/// How many columns it takes to tell two different keys apart.
pub(super) fn columns_to_separate(left: &[u8], right: &[u8]) -> u32 {
    1 + encoded_columns(left)
        .zip(encoded_columns(right))
        .take_while(|(left, right)| left == right)
        .count() as u32
}
