//! Log credit: room in the log's files is promised to a writer before it changes a page, so that
//! its append cannot fail.

use latchwork_facade::sync::Ordering::Relaxed;

use super::Log;
use crate::error::Result;
use crate::page::Lsn;

/// The allocated room that ordinary writers must leave unpromised. With it, a database on a full
/// disk can still be opened and checkpointed, and have an index removed.
pub(super) const RESERVE_BYTES: u64 = 1024;

/// The number of bytes that one writer may still append without any risk of failure. Get it with
/// [`Log::secure`], and give what is left back with [`Log::refund`].
#[derive(Default)]
pub struct LogCredit(u64);

impl LogCredit {
    pub(super) fn spend(&mut self, bytes: usize) {
        self.0 = self.0.checked_sub(bytes as u64).expect("log space is secured before a change");
    }
}

impl Log {
    /// Returns the log's end plus all unspent credit. As an estimate of the end it is cheaper than
    /// [`Log::end`], because it takes no lock.
    pub fn promised(&self) -> Lsn {
        Lsn(self.promised.load(Relaxed))
    }

    /// Raises `credit` to at least `bytes`, growing the log's files if necessary. Fails if the disk
    /// is full or the database has halted.
    #[inline]
    pub fn secure(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
        self.health.check()?;
        if credit.0 >= bytes as u64 { Ok(()) } else { self.top_up(credit, bytes as u64) }
    }

    /// The slow path of `secure`. Appending does no I/O, so this is also where the tail is written
    /// out. The caller may hold latches.
    #[cold]
    fn top_up(&self, credit: &mut LogCredit, needed: u64) -> Result<()> {
        // The position is only a threshold. If more than `buffer_bytes` is unwritten, this writes
        // all of it.
        self.write_up_to(Lsn(self.end().0.saturating_sub(self.tuning.buffer_bytes)))?;
        self.promise(credit, needed + self.tuning.credit_bytes - credit.0, RESERVE_BYTES)
    }

    /// Adds exactly `bytes` to `credit`, using the reserve if necessary. It is only for the small
    /// records that must be logged even on a full disk: those that free space, or that opening
    /// needs.
    pub fn secure_from_reserve(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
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
                credit.0 += bytes;
                return Ok(());
            }
            drop(allocated);
            self.grow_towards(needed)?;
        }
    }

    /// Gives back whatever is left of `credit`, for other writers to use.
    pub fn refund(&self, credit: &mut LogCredit) {
        if credit.0 > 0 {
            self.promised.fetch_sub(std::mem::take(&mut credit.0), Relaxed);
        }
    }
}
