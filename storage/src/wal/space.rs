//! Log credit: room in the log's files is promised to a writer before it changes a page, so that
//! its append cannot fail.

use std::io::ErrorKind;

use latchwork_facade::sync::Ordering::Relaxed;

use super::growth::Demand;
use super::{AWAITED, Log};
use crate::error::{Error, IoContext, Result};
use crate::page::Lsn;

/// The allocated room that ordinary writers must leave unpromised. With it, a log that has no more
/// room for changes can still be checkpointed.
pub(super) const LAST_RESORT_BYTES: u64 = 1024;

/// The number of bytes that one writer may still append without any risk of failure. Get it with
/// [`Log::secure`], and give what is left back with [`Log::refund`].
#[derive(Default)]
pub struct LogCredit {
    bytes: u64,
    /// Whether what is left after a change must be given back, because writers already keep as much
    /// unspent credit as they may.
    is_for_one_change: bool,
}

impl LogCredit {
    pub(super) fn spend(&mut self, bytes: usize) {
        self.bytes =
            self.bytes.checked_sub(bytes as u64).expect("log space is secured before a change");
    }
}

impl Log {
    /// Returns the log's end plus all unspent credit. As an estimate of the end it is cheaper than
    /// [`Log::end`], because it seldom changes.
    pub fn promised(&self) -> Lsn {
        Lsn(self.promised.load(Relaxed))
    }

    /// Raises `credit` to at least `bytes`, growing the log's files if necessary. Fails if the disk
    /// is full or the database has halted.
    #[inline]
    pub fn secure(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
        self.health.check()?;
        if credit.bytes >= bytes as u64 { Ok(()) } else { self.top_up(credit, bytes as u64) }
    }

    /// The slow path of `secure`. This is also where the tail is written out, so that an append seldom
    /// finds it full. The caller may hold latches.
    #[cold]
    fn top_up(&self, credit: &mut LogCredit, needed: u64) -> Result<()> {
        if self.epoch.load(Relaxed) == AWAITED {
            return Err(ErrorKind::StorageFull.into()).io_context("begin writing to", "the log");
        }
        let end = self.end();
        // The position is only a threshold. If more than `buffer_bytes` is unwritten, this writes
        // all of it.
        self.write_up_to(Lsn(end.0.saturating_sub(self.tuning.buffer_bytes)))?;
        let lacking = needed - credit.bytes;
        let ample = lacking + self.tuning.credit_bytes;
        let unspent = self.promised().0.saturating_sub(end.0);
        credit.is_for_one_change = false;
        if unspent + ample <= self.credit_that_may_be_kept() {
            match self.promise(credit, ample, LAST_RESORT_BYTES) {
                Err(Error::DiskFull { .. }) if ample > lacking => {}
                promised => return promised,
            }
        }
        credit.is_for_one_change = true;
        self.promise(credit, lacking, LAST_RESORT_BYTES)
    }

    /// Adds exactly `bytes` to `credit`, even from the last of the room. It is only for the small
    /// records that must be logged even on a full disk: those that free space, or that opening
    /// needs.
    pub fn secure_last_resort(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
        self.health.check()?;
        self.promise(credit, bytes as u64, 0)
    }

    /// Adds `bytes` to `credit`, first growing the files until that leaves at least `leaving` bytes
    /// of their room unpromised.
    fn promise(&self, credit: &mut LogCredit, bytes: u64, leaving: u64) -> Result<()> {
        loop {
            let allocated = self.allocated.lock();
            let needed = Lsn(self.promised.load(Relaxed) + bytes + leaving);
            if *allocated >= needed {
                self.promised.fetch_add(bytes, Relaxed);
                credit.bytes += bytes;
                return Ok(());
            }
            drop(allocated);
            self.grow_towards(needed, Demand::WriterWaits)?;
        }
    }

    /// Gives back what a change has left of `credit`, unless the writer may keep it for the next.
    #[inline]
    pub(super) fn refund_unless_kept(&self, credit: &mut LogCredit) {
        if credit.is_for_one_change {
            self.refund(credit);
        }
    }

    /// Gives back whatever is left of `credit`, for other writers to use.
    pub fn refund(&self, credit: &mut LogCredit) {
        if credit.bytes > 0 {
            self.promised.fetch_sub(std::mem::take(&mut credit.bytes), Relaxed);
        }
    }
}
