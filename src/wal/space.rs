//! Room in the log's files: secured ahead of the writers, and recycled behind the checkpoint.

use latchwork_facade::disk::Mode;
use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::{Log, Segment};
use crate::error::{Doing, Result};
use crate::page::Lsn;

/// What writers leave unpromised, so that on a full disk a database can still be opened,
/// checkpointed and have an index removed.
const RESERVE_BYTES: u64 = 1024;

/// Bytes that one writer may append without fail. Give what is left back with [`Log::refund`].
#[derive(Default)]
pub(crate) struct Credit(u64);

impl Credit {
    pub(super) fn spend(&mut self, bytes: usize) {
        self.0 = self.0.checked_sub(bytes as u64).expect("log space is secured before a change");
    }
}

impl Log {
    /// A little past the log's end, and cheaper to read.
    pub(crate) fn promised(&self) -> Lsn {
        Lsn(self.promised.load(Relaxed))
    }

    /// Raises `credit` to at least `bytes`. This is where a full disk shows.
    #[inline]
    pub(crate) fn secure(&self, credit: &mut Credit, bytes: usize) -> Result<()> {
        self.health.check()?;
        if credit.0 >= bytes as u64 { Ok(()) } else { self.top_up(credit, bytes as u64) }
    }

    #[cold]
    fn top_up(&self, credit: &mut Credit, needed: u64) -> Result<()> {
        self.write_through(Lsn(self.end().0.saturating_sub(self.tuning.buffer_bytes)))?;
        self.promise(credit, needed + self.tuning.credit_bytes - credit.0, RESERVE_BYTES)
    }

    /// For a small record that frees space or must follow opening. It may use the reserve.
    pub(crate) fn secure_from_reserve(&self, credit: &mut Credit, bytes: usize) -> Result<()> {
        self.health.check()?;
        self.promise(credit, bytes as u64, 0)
    }

    fn promise(&self, credit: &mut Credit, bytes: u64, leaving: u64) -> Result<()> {
        let mut secured = self.secured.lock();
        let promised = self.promised.load(Relaxed) + bytes;
        while secured.0 < promised + leaving {
            *secured = self.grow(*secured)?;
        }
        self.promised.fetch_add(bytes, Relaxed);
        credit.0 += bytes;
        Ok(())
    }

    pub(crate) fn refund(&self, credit: &mut Credit) {
        if credit.0 > 0 {
            self.promised.fetch_sub(std::mem::take(&mut credit.0), Relaxed);
        }
    }

    /// Secures the next stretch after `secured`, and returns its end.
    fn grow(&self, secured: Lsn) -> Result<Lsn> {
        let (segment, offset) = self.segments.locate(secured);
        if self.file_if_open(segment).is_none() {
            let disk = &self.segments.disk;
            let file = disk.open(&segment.to_string(), Mode::Create).doing("create", segment)?;
            // The name must be durable before a record in the file is said to be.
            self.health.halt_on_error(disk.sync_names().doing("sync", disk.location()))?;
            self.open_segments.lock().insert(segment, file.into());
        }
        let file = self.secured_file(segment);
        let mut size = file.size().doing("measure", segment)?;
        if size <= offset {
            size = (offset + self.tuning.growth_bytes).min(self.segments.size);
            file.allocate(size).doing("extend", segment)?;
        }
        Ok(Lsn(secured.0 - offset + size.min(self.segments.size)))
    }

    /// Removes the segments that were kept to be overwritten.
    pub(crate) fn remove_spare_segments(&self) -> Result<()> {
        let secured = self.secured.lock();
        let in_use = self.segments.locate(*secured).0;
        let mut spare =
            self.segments.list()?.into_iter().rev().take_while(|&segment| segment > in_use);
        spare.try_for_each(|it| self.segments.disk.remove(&it.to_string()).doing("remove", it))
    }

    /// Gives up the segments wholly before `needed_from`, which must be durable. Enough for
    /// `spare_bytes` of future log are renamed to be overwritten, and the rest are removed.
    pub(crate) fn recycle(&self, needed_from: Lsn, spare_bytes: u64) -> Result<()> {
        let (disk, (first_needed, _)) = (&self.segments.disk, self.segments.locate(needed_from));
        // Keeps `grow` from creating the name that is about to be given.
        let secured = self.secured.lock();
        let existing = self.segments.list()?;
        let in_use = self.segments.locate(*secured).0;
        let mut next = Segment(existing.last().map_or(0, |last| last.0 + 1).max(in_use.0));
        for old in existing.into_iter().take_while(|&segment| segment < first_needed) {
            self.open_segments.lock().remove(&old);
            if self.segments.start_of(next).0 < secured.0.saturating_add(spare_bytes) {
                mark!("segment recycled");
                disk.rename(&old.to_string(), &next.to_string()).doing("rename", old)?;
                next.0 += 1;
            } else {
                disk.remove(&old.to_string()).doing("remove", old)?;
            }
        }
        Ok(())
    }
}
