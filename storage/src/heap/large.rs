//! Bytes that are too many for one version, as a list of versions in a heap of their own. A chunk
//! is `next, bytes`. Chunks are created and deleted with their row, and pruned as it is.

use super::{Heap, HeapWriter, RowId};
use crate::buffer::Session;
use crate::codec::{Fields, Put};
use crate::damage::Rule;
use crate::error::Result;
use crate::txn::{Txn, Xid};

const MAX_LINK_BYTES: usize = 7;
/// The metapage holds no chunk.
const END: RowId = RowId(0);

impl HeapWriter {
    /// Returns the first chunk. `bytes` must not be empty.
    pub fn insert_large(
        &mut self,
        (session, txn): (&Session, &Txn),
        xid: Xid,
        bytes: &[u8],
        between_chunks: &dyn Fn() -> Result<()>,
    ) -> Result<RowId> {
        let mut next = END;
        let mut chunk = Vec::new();
        for piece in bytes.chunks(self.heap.max_data_bytes() - MAX_LINK_BYTES).rev() {
            between_chunks()?;
            chunk.clear();
            next = self.insert(session, txn, xid, chunk.put_varint(next.0).put(piece))?;
        }
        Ok(next)
    }

    pub fn delete_large(
        &mut self,
        (session, txn): (&Session, &Txn),
        (first, length): (RowId, usize),
        between_chunks: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let mut chunks = Vec::new();
        self.heap.read_large((session, txn), (first, length), |chunk, _| chunks.push(chunk))?;
        chunks.into_iter().try_for_each(|chunk| {
            between_chunks()?;
            self.delete(session, txn, chunk)
        })
    }
}

impl Heap {
    /// Gives `take` each chunk in turn, with its bytes.
    pub fn read_large(
        &self,
        (session, txn): (&Session, &Txn),
        (mut chunk, mut left): (RowId, usize),
        mut take: impl FnMut(RowId, &[u8]),
    ) -> Result<()> {
        let mut visited = std::collections::BTreeSet::new();
        while left > 0 {
            let next = self.read_version(session, txn, chunk, |data| {
                let mut fields = Fields(data);
                let next = RowId(fields.take_varint()?);
                left = left.checked_sub(fields.0.len())?;
                take(chunk, fields.0);
                ((next == END) == (left == 0) && visited.insert(chunk)).then_some(next)
            })?;
            let detail = "a large value's chunks do not add up to its length";
            chunk = next.ok_or_else(|| self.page_of(chunk).damage(Rule::RowDecodes, detail))?;
        }
        Ok(())
    }
}
