//! Keys for a B-tree that has no table.

use latchwork_storage::sortable;

/// A list of columns, encoded as a table's index encodes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub Vec<u8>);

impl Key {
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an integer column.
    pub fn integer(mut self, value: i64) -> Self {
        sortable::push_integer(&mut self.0, value);
        self
    }

    /// Appends a column of bytes.
    pub fn bytes(mut self, value: impl AsRef<[u8]>) -> Self {
        sortable::push_bytes(&mut self.0, value.as_ref());
        self
    }
}
