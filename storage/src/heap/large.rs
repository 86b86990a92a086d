//! Values that are too large for one version, which are stored out of line in a second heap.
//!
//! Such a value is a linked list of *chunks*. Each chunk is an ordinary version, whose data is the
//! next chunk's row id, as a varint, and then a piece of the value. Chunks are created and deleted
//! along with their row, and are pruned by the same rules.

use super::{Heap, HeapWriter, RowId};
use crate::buffer::Session;
use crate::codec::{Fields, Put};
use crate::damage::Rule;
use crate::error::Result;
use crate::txn::{Txn, Xid};

/// The longest varint that a row id needs.
const MAX_LINK_BYTES: usize = 7;
/// The link in the last chunk. It points into the metapage, where no chunk can be.
const END: RowId = RowId(0);

impl HeapWriter {
    /// Stores `bytes`, which must not be empty, and returns the row id of the first chunk. The
    /// chunks are written from last to first, so that each knows the id of the next.
    /// `between_chunks` can stop the work by returning an error, and `note` is told of each chunk.
    pub fn insert_large(
        &mut self,
        (session, txn): (&Session, &Txn),
        xid: Xid,
        bytes: &[u8],
        between_chunks: &dyn Fn() -> Result<()>,
        note: &dyn Fn(RowId),
    ) -> Result<RowId> {
        let mut next = END;
        let mut chunk = Vec::new();
        for piece in bytes.chunks(self.heap.max_data_bytes() - MAX_LINK_BYTES).rev() {
            between_chunks()?;
            chunk.clear();
            next = self.insert(session, txn, xid, chunk.put_varint(next.0).put(piece))?;
            note(next);
        }
        Ok(next)
    }

    /// Marks as deleted every chunk of the value that starts at `first` and has `length` bytes. The
    /// callbacks are as for [`insert_large`](Self::insert_large).
    pub fn delete_large(
        &mut self,
        (session, txn): (&Session, &Txn),
        (first, length): (RowId, usize),
        between_chunks: &dyn Fn() -> Result<()>,
        note: &dyn Fn(RowId),
    ) -> Result<()> {
        let mut chunks = Vec::new();
        self.heap.read_large((session, txn), (first, length), |chunk, _| chunks.push(chunk))?;
        chunks.into_iter().try_for_each(|chunk| {
            between_chunks()?;
            self.delete(session, txn, chunk).map(|()| note(chunk))
        })
    }
}

impl Heap {
    /// Reads the value that starts at `chunk` and has `left` bytes, calling `take` with the id and
    /// the bytes of each chunk in turn. Reports damage if the list loops or has another length.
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
