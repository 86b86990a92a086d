//! Prefetching for a standby's replay.
//!
//! One thread redoes what many have written, so it cannot afford to wait for memory at every page.
//! It peeks at the next records, and starts to bring the bytes that they will change into the CPU's
//! cache. The records are not verified yet, but a prefetch can change no result.

use super::redo::{AnyEdit, decode_edit};
use crate::buffer::{BlockRef, PAGES_RECORD, Session};
use crate::codec::Fields;
use crate::page::Lsn;
use crate::wal::{HEADER_BYTES, LogFrameBuffer};

/// How many bytes of log to stay ahead by. That is about a dozen small records.
const DISTANCE: usize = 640;

#[derive(Default)]
pub(super) struct LookAhead {
    /// The start of the first record that has not been looked at.
    position: Lsn,
}

impl LookAhead {
    /// Prefetches for the records that follow the one at the start of `buffer`.
    #[inline]
    pub(super) fn advance(&mut self, buffer: &LogFrameBuffer, session: &Session) {
        self.position = self.position.max(buffer.position());
        while self.position < buffer.position().plus(DISTANCE)
            && let Some(payload) = buffer.unverified_payload_at(self.position)
        {
            self.position = self.position.plus(HEADER_BYTES + payload.len());
            if let [PAGES_RECORD, blocks @ ..] = payload {
                let mut blocks = Fields(blocks);
                std::iter::from_fn(|| BlockRef::decode(&mut blocks))
                    .for_each(|block| _ = prefetch_for(&block, session));
            }
        }
    }
}

#[inline]
fn prefetch_for(block: &BlockRef<'_>, session: &Session) -> Option<()> {
    let page = session.prefetch(block.page)?;
    let page_size = session.pool.config.page_size;
    match decode_edit(block.edit?)? {
        AnyEdit::Hash(edit) => edit.prefetch(page, page_size),
        AnyEdit::Tree(edit) => edit.prefetch(page),
        AnyEdit::Heap(edit) => edit.prefetch(page, page_size),
    }
    Some(())
}
