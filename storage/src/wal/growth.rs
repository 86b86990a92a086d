//! Creates and lengthens segment files ahead of the writers, and recycles the segments that a
//! checkpoint has made unnecessary.
//!
//! This I/O is done under the `growth` lock, and credit is promised under another, `allocated`. So
//! a writer waits for the disk only if it has caught up with the end of the allocated room
//! (scenario `wal/growth-ahead-vs-commits`).

use latchwork_facade::disk::Mode;
use latchwork_facade::mark;

use super::space::RESERVE_BYTES;
use super::{Log, Segment};
use crate::error::{IoContext, Result};
use crate::page::Lsn;

pub(super) struct SegmentGrowth {
    /// The end of the allocated room. `Log::allocated` is a copy, which writers can read while the
    /// files grow.
    end: Lsn,
    /// The promised position when `grow_ahead` last ran.
    promised_at_last_step: Lsn,
    /// How many bytes beyond that position it set out to allocate.
    ahead: u64,
}

impl SegmentGrowth {
    pub(super) fn from(end: Lsn) -> Self {
        Self { end, promised_at_last_step: end, ahead: 0 }
    }
}

impl Log {
    /// Allocates room ahead of the writers, as a step of background work. It aims for twice as much
    /// as they have taken since the last call, but at most `max_bytes`.
    pub fn grow_ahead(&self, max_bytes: u64) -> Result<()> {
        let mut growth = self.growth.lock();
        let promised = self.promised();
        let before = std::mem::replace(&mut growth.promised_at_last_step, promised);
        growth.ahead = max_bytes.min(2 * promised.0.saturating_sub(before.0));
        let wanted = Lsn(promised.0 + growth.ahead);
        drop(growth);
        while self.health.check().and_then(|()| self.grow_towards(wanted))? {
            mark!("log grown ahead");
        }
        Ok(())
    }

    /// Extends the allocated room by one step. Returns false, and does nothing, if there is already
    /// room up to `wanted`.
    pub(super) fn grow_towards(&self, wanted: Lsn) -> Result<bool> {
        let mut growth = self.growth.lock();
        if growth.end >= wanted {
            return Ok(false);
        }
        growth.end = self.grow(growth.end)?;
        *self.allocated.lock() = growth.end;
        Ok(true)
    }

    /// Makes room after `end`, creating or lengthening its segment if necessary, and returns where
    /// the room now ends. A recycled segment already has its length, so it is taken whole.
    fn grow(&self, end: Lsn) -> Result<Lsn> {
        let (segment, offset) = self.segments.locate(end);
        if self.file_if_open(segment).is_none() {
            let disk = &self.segments.disk;
            let file =
                disk.open(&segment.to_string(), Mode::Create).io_context("create", segment)?;
            // Sync the directory now. Otherwise a crash could lose the file's name, and with it
            // records that had been synced and reported durable.
            self.health.halt_on_error(disk.sync_names().io_context("sync", disk.location()))?;
            self.open_segments.lock().insert(segment, file.into());
        }
        let file = self.allocated_file(segment);
        let mut size = file.size().io_context("measure", segment)?;
        if size <= offset {
            size = (offset + self.tuning.growth_bytes).min(self.segments.size);
            file.allocate(size).io_context("extend", segment)?;
        }
        Ok(Lsn(end.0 - offset + size.min(self.segments.size)))
    }

    /// Frees disk space by removing the future segments that lie wholly beyond the promised room
    /// and the reserve.
    pub fn remove_spare_segments(&self) -> Result<()> {
        let mut growth = self.growth.lock();
        let mut allocated = self.allocated.lock();
        let promised = self.promised();
        let in_use = self.segments.locate(Lsn(promised.0 + RESERVE_BYTES).min(*allocated)).0;
        *allocated = self.segments.start_of(Segment(in_use.0 + 1)).min(*allocated);
        *growth = SegmentGrowth { end: *allocated, promised_at_last_step: promised, ahead: 0 };
        drop(allocated);
        let mut spare =
            self.segments.list()?.into_iter().rev().take_while(|&segment| segment > in_use);
        spare.try_for_each(|segment| {
            self.open_segments.lock().remove(&segment);
            self.segments.disk.remove(&segment.to_string()).io_context("remove", segment)
        })
    }

    /// Gets rid of the segments that lie wholly before `needed_from`, up to which the log must be
    /// durable. Enough of them for `spare_bytes` of future log are renamed as future segments, to
    /// be overwritten, and the rest are removed. Up to `max_held_bytes` of them stay if they are
    /// held: see `hold`.
    pub fn recycle(&self, needed_from: Lsn, spare_bytes: u64, max_held_bytes: u64) -> Result<()> {
        let disk = &self.segments.disk;
        let (first_needed, _) = self.segments.locate(needed_from);
        // Holding this lock keeps `grow` from creating a segment whose name a rename below is about
        // to take, which would replace a file that is in use.
        let growth = self.growth.lock();
        let wanted_end = growth.end.0.saturating_sub(growth.ahead).saturating_add(spare_bytes);
        let existing = self.segments.list()?;
        let in_use = self.segments.locate(growth.end).0;
        let mut next = Segment(existing.last().map_or(0, |last| last.0 + 1).max(in_use.0));
        for old in existing.into_iter().take_while(|&segment| segment < first_needed) {
            let claim = self.segments.claim(old);
            if claim.is_none() && (first_needed.0 - old.0) * self.segments.size <= max_held_bytes {
                mark!("held log kept");
                break;
            }
            self.open_segments.lock().remove(&old);
            if claim.is_some() && self.segments.start_of(next).0 < wanted_end {
                mark!("segment recycled");
                disk.rename(&old.to_string(), &next.to_string()).io_context("rename", old)?;
                next.0 += 1;
            } else {
                disk.remove(&old.to_string()).io_context("remove", old)?;
            }
        }
        Ok(())
    }
}
