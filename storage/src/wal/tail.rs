//! The interface of the log's tail, which holds the records that are appended and not yet written.
//!
//! [`RingTail`](super::RingTail) is the tail that ships, and the trait lets other designs be
//! compared with it.

use super::Log;
use super::frame::NewRecord;
use crate::page::Lsn;

/// Makes an empty tail that ends at the given position, with a buffer for about this many bytes.
pub type TailFactory = fn(Lsn, u64) -> Box<dyn Tail>;

/// What a record has to do with the redo point (rule 4 in `wal`).
#[derive(Clone, Copy)]
pub enum RedoRole {
    /// Nothing, since it changes no page.
    None,
    /// It has the full-page images that this redo point calls for, and is refused after another.
    BuiltFor(Lsn),
    /// Its end is the new redo point.
    Moves,
}

/// Says that a record was refused because it was built for an earlier redo point. It carries the
/// one to build it for.
pub struct RedoPointMoved(pub Lsn);

pub trait Tail: Send + Sync {
    /// Returns the end of the last record that has been given a place, copied or not.
    fn end(&self) -> Lsn;

    /// Returns a recent redo point, to build a first record for.
    fn redo_point(&self) -> Lsn;

    /// Gives the record the next place in the log, copies it in, and returns its end. To make room,
    /// it may have `log` write out what is before that place.
    ///
    /// All that a thread did before it appended happens before all that any thread does after it
    /// has appended a later record.
    fn append(
        &self,
        log: &Log,
        record: NewRecord<'_>,
        role: RedoRole,
    ) -> Result<Lsn, RedoPointMoved>;

    /// Whether the bytes at `position`, up to which the log has been written, have been copied in.
    fn is_copied(&self, position: Lsn) -> bool;

    /// Puts in the empty `out` the bytes from `written` up to the first that has not been copied in.
    /// Returns the end of the last record that they complete, if any. One thread calls it at a time.
    fn take(&self, written: Lsn, out: &mut Vec<u8>) -> Option<Lsn>;
}
