//! Promising writers room in the log's files.

use latchwork_facade::sync::Ordering::Relaxed;

use super::Log;
use crate::error::Result;
use crate::page::Lsn;

/// What writers leave unpromised, so that on a full disk a database can still be opened,
/// checkpointed and have an index removed.
pub(super) const RESERVE_BYTES: u64 = 1024;

/// Bytes that one writer may append without fail. Give what is left back with [`Log::refund`].
#[derive(Default)]
pub struct LogCredit(u64);

impl LogCredit {
    pub(super) fn spend(&mut self, bytes: usize) {
        self.0 = self.0.checked_sub(bytes as u64).expect("log space is secured before a change");
    }
}

impl Log {
    /// A little past the log's end, and cheaper to read.
    pub fn promised(&self) -> Lsn {
        Lsn(self.promised.load(Relaxed))
    }

    /// Raises `credit` to at least `bytes`. This is where a full disk shows.
    #[inline]
    pub fn secure(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
        self.health.check()?;
        if credit.0 >= bytes as u64 { Ok(()) } else { self.top_up(credit, bytes as u64) }
    }

    #[cold]
    fn top_up(&self, credit: &mut LogCredit, needed: u64) -> Result<()> {
        self.write_through(Lsn(self.end().0.saturating_sub(self.tuning.buffer_bytes)))?;
        self.promise(credit, needed + self.tuning.credit_bytes - credit.0, RESERVE_BYTES)
    }

    /// For a small record that frees space or must follow opening. It may use the reserve.
    pub fn secure_from_reserve(&self, credit: &mut LogCredit, bytes: usize) -> Result<()> {
        self.health.check()?;
        self.promise(credit, bytes as u64, 0)
    }

    fn promise(&self, credit: &mut LogCredit, bytes: u64, leaving: u64) -> Result<()> {
        loop {
            let secured = self.secured.lock();
            let needed = Lsn(self.promised.load(Relaxed) + bytes + leaving);
            if *secured >= needed {
                self.promised.fetch_add(bytes, Relaxed);
                credit.0 += bytes;
                return Ok(());
            }
            drop(secured);
            self.grow_towards(needed)?;
        }
    }

    pub fn refund(&self, credit: &mut LogCredit) {
        if credit.0 > 0 {
            self.promised.fetch_sub(std::mem::take(&mut credit.0), Relaxed);
        }
    }
}
