//! Keeps a primary's log going on a full disk, and lets other files have the space that it can do
//! without.
//!
//! Deleting a table's rows logs about as much as the table holds, so no fixed amount of free space
//! would be enough. Instead the log goes round in the files that it has. When the file that it is in
//! cannot grow, it continues in a spare. Once its end is there, a checkpoint makes the earlier file a
//! spare in turn. Only names change, so no other program can take the space meanwhile.
//!
//! # Rules
//!
//! 1. The *reserve* is the set of spares that this needs. Neither the log nor a data file grows
//!    unless the reserve is whole. The exception is growth that freeing space depends on, which may
//!    take a quarter of the reserve: see [`Need`].
//! 2. A file ends at its segment's end, however long it is, so a continuation may be of little
//!    use. The reserve therefore has one file more than its size calls for.
//! 3. The log's end trails the promised position by the credit that writers hold, and must still get
//!    into the next file. So writers may keep unspent credit only up to half the reserve's size.
//! 4. When the disk refuses anything, *relief* falls due: the next writer checkpoints early, if that
//!    frees a file. It falls due again when the log's end enters a later file.
//! 5. A standby and a backup keep a reserve too, but leave it unused until they are promoted.
//!
//! Scenarios `wal/full-disk-vs-commits` and `generated/histories-of-a-full-disk` check this.

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::growth::SegmentGrowth;
use super::space::LAST_RESORT_BYTES;
use super::{Log, LogFile, Segment, Segments};
use crate::error::{Error, IoContext, Result};
use crate::page::Lsn;

/// The reserve grows with the largest data file, so that about this many checkpoints are enough to
/// change every page of it on a full disk.
const CHECKPOINTS_PER_FILE: u64 = 64;
/// The reserve's greatest size, as a multiple of its least.
const MAX_GROWTH: u64 = 128;

/// What disk space is wanted for.
#[derive(Clone, Copy)]
pub enum Need {
    /// To make a data file or a scratch file this many bytes long.
    Data(u64),
    /// For the catalog or the control file, without which no space could be freed, or for recovery.
    Essential,
}

/// The size of the reserve, in bytes of log that it must be able to take.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reserve(u64);

impl Reserve {
    /// Returns what essential growth must leave of it.
    pub(super) fn floor(self) -> Self {
        Self(self.0 - self.0 / 4)
    }

    /// Returns how many spares make it up, and how long each must be (rule 2).
    fn files(self, segment_bytes: u64) -> (usize, u64) {
        let bytes = self.0.min(segment_bytes);
        (if bytes == 0 { 0 } else { self.0.div_ceil(bytes) as usize + 1 }, bytes)
    }
}

impl Segments {
    /// Allocates a reserve of `bytes` for a copy of this log on `disk`, which ends at `end`. It has
    /// one more spare, for the small files that opening creates.
    pub fn allocate_reserve_on(
        &self,
        disk: &dyn Disk,
        end: Lsn,
        bytes: u64,
    ) -> std::io::Result<()> {
        let (count, length) = Reserve(bytes).files(self.size);
        let spare = |n| Segment(self.locate(end).0.0 + 1 + n as u64).to_string();
        (0..count + usize::from(count > 0))
            .try_for_each(|n| disk.open(&spare(n), Mode::Create)?.allocate(length))
    }
}

impl Log {
    /// Starts to keep a reserve. It is allocated before anything grows.
    pub fn keep_reserve(&self) {
        let growth = &mut *self.growth.lock();
        growth.reserve = Some(Reserve(self.tuning.reserve_bytes));
        self.publish_reserve(growth);
    }

    /// Lets the log go on in its reserve when the disk is full, as a primary's does.
    pub fn allow_use_of_reserve(&self) {
        self.growth.lock().may_use_reserve = true;
    }

    /// Calls `grow`, which takes disk space for some other file than the log's. For as long as it
    /// fails with `DiskFull`, this frees more of the log's space and calls it again.
    pub fn with_room<T>(&self, need: Need, mut grow: impl FnMut() -> Result<T>) -> Result<T> {
        let least = self.tuning.reserve_bytes;
        let to_keep = match need {
            Need::Essential => Reserve::floor,
            Need::Data(file_bytes) => {
                // Rounding down keeps the spares from being lengthened at every step.
                let share = 1 << (file_bytes / CHECKPOINTS_PER_FILE).max(1).ilog2();
                let wanted = share.clamp(least, least * MAX_GROWTH);
                if wanted > 0 && self.whole_reserve.load(Relaxed) < wanted {
                    self.noting_shortage(self.require_reserve_of(wanted))?;
                }
                std::convert::identity
            }
        };
        loop {
            match self.noting_shortage(grow()) {
                Err(Error::DiskFull { .. })
                    if self.give_back(&mut self.growth.lock(), to_keep)? => {}
                outcome => return outcome,
            }
        }
    }

    /// As `with_room`, for a caller that holds the `growth` lock. `to_keep` says how much of the
    /// reserve must stay.
    pub(super) fn giving_back<T>(
        &self,
        growth: &mut SegmentGrowth,
        to_keep: impl Fn(Reserve) -> Reserve + Copy,
        mut grow: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        loop {
            match grow() {
                Err(Error::DiskFull { .. }) if self.free_spare(growth, to_keep)? => {}
                outcome => return outcome,
            }
        }
    }

    /// Makes the reserve whole. Fails with `DiskFull` if there is no room for it.
    pub fn require_reserve(&self) -> Result<()> {
        self.noting_shortage(self.require_reserve_of(0))
    }

    /// As `restore_reserve`, and takes unpromised room from the log's own files if it must.
    fn require_reserve_of(&self, bytes: u64) -> Result<()> {
        let growth = &mut *self.growth.lock();
        loop {
            match self.restore_reserve(growth, bytes) {
                Err(Error::DiskFull { .. })
                    if self.release_unpromised_segments(growth)
                        || self.cut_current_file(growth)? => {}
                outcome => return outcome,
            }
        }
    }

    /// Makes the reserve whole, at a size of at least `bytes`. After an error it keeps its old size.
    pub(super) fn restore_reserve(&self, growth: &mut SegmentGrowth, bytes: u64) -> Result<()> {
        let Some(reserve) = growth.reserve.map(|it| it.max(Reserve(bytes))) else { return Ok(()) };
        let (count, length) = reserve.files(self.segments.size);
        while !self.has_spares_for(growth, reserve) {
            self.health.check()?;
            let longest = growth.files.spares_by_length().into_iter().take(count);
            let short = longest.filter(|&(_, bytes)| bytes < length).map(|(it, _)| it).next();
            let current = self.segments.locate(growth.end).0;
            let spare = short.unwrap_or_else(|| growth.files.name_for_spare(current));
            let create = || self.open_known(spare.into(), Mode::Create);
            let file = self.giving_back(growth, |_| reserve, create)?;
            growth.files.spares.entry(spare).or_insert(0);
            let extend = || file.allocate(length).io_context("extend", spare);
            let extended = self.giving_back(growth, |_| reserve, extend);
            let size = if extended.is_ok() { Ok(length) } else { file.size() };
            growth.files.spares.insert(spare, size.io_context("measure", spare)?);
            extended?;
        }
        growth.reserve = Some(reserve);
        self.publish_reserve(growth);
        Ok(())
    }

    /// Restores the reserve, and doubles it if writers want to keep more credit (rule 3). It stays
    /// within `max_bytes` and the log so far, so that a small database takes little space.
    pub(super) fn adapt_reserve_to_credit(&self, growth: &mut SegmentGrowth, max_bytes: u64) {
        let Some(Reserve(bytes @ 1..)) = growth.reserve else { return };
        let end = self.end().0;
        let wanted = self.promised().0.saturating_sub(end) + 2 * self.tuning.credit_bytes;
        let may_double =
            2 * bytes <= end.min(max_bytes).min(self.tuning.reserve_bytes * MAX_GROWTH);
        let size = if wanted > bytes / 2 && may_double { 2 * bytes } else { bytes };
        // After a failure, writers only have to ask for credit more often.
        let _ = self.restore_reserve(growth, size);
    }

    /// Returns how much unspent credit writers may keep between them (rule 3).
    pub(super) fn credit_that_may_be_kept(&self) -> u64 {
        let has_reserve = self.tuning.reserve_bytes > 0;
        let backed = if has_reserve { self.whole_reserve.load(Relaxed) / 2 } else { u64::MAX };
        backed.min(self.quarter_of_open_files())
    }

    fn has_spares_for(&self, growth: &SegmentGrowth, reserve: Reserve) -> bool {
        let (count, length) = reserve.files(self.segments.size);
        growth.files.spares.values().filter(|&&bytes| bytes >= length).take(count).count() == count
    }

    pub(super) fn is_reserve_whole(&self, growth: &SegmentGrowth) -> bool {
        self.has_spares_for(growth, growth.reserve.unwrap_or_default())
    }

    /// Brings `whole_reserve` up to date, after a change to the spares.
    pub(super) fn publish_reserve(&self, growth: &SegmentGrowth) {
        if let Some(Reserve(bytes @ 1..)) = growth.reserve {
            let whole = if self.is_reserve_whole(growth) { bytes } else { 0 };
            self.whole_reserve.store(whole, Relaxed);
        }
    }

    /// Frees some disk space, leaving as much of the reserve as `to_keep` says. Returns false if
    /// there is none to free.
    fn give_back(
        &self,
        growth: &mut SegmentGrowth,
        to_keep: fn(Reserve) -> Reserve,
    ) -> Result<bool> {
        self.release_unpromised_segments(growth);
        Ok(self.free_spare(growth, std::convert::identity)?
            || self.cut_current_file(growth)?
            || self.free_spare(growth, to_keep)?)
    }

    /// Removes or shortens one spare, and returns false if the reserve needs all that is left.
    fn free_spare(
        &self,
        growth: &mut SegmentGrowth,
        to_keep: impl Fn(Reserve) -> Reserve,
    ) -> Result<bool> {
        self.health.check()?;
        let (count, length) = to_keep(growth.reserve.unwrap_or_default()).files(self.segments.size);
        let spares = growth.files.spares_by_length();
        match (spares.get(count..).and_then(<[_]>::last), spares.first()) {
            (Some(&(spare, _)), _) => {
                self.remove(spare.into())?;
                growth.files.spares.remove(&spare);
            }
            (None, Some(&(spare, bytes)))
                if bytes > length && self.cut(spare.into(), length)? =>
            {
                growth.files.spares.insert(spare, length);
            }
            _ => return Ok(false),
        }
        mark!("spare log given back");
        self.publish_reserve(growth);
        Ok(true)
    }

    /// Frees disk space by giving up all the spares beyond the smallest reserve that will do.
    pub fn remove_spare_segments(&self) -> Result<()> {
        let growth = &mut *self.growth.lock();
        self.release_unpromised_segments(growth);
        if let Some(Reserve(bytes @ 1..)) = &mut growth.reserve {
            let credit = self.promised().0.saturating_sub(self.end().0);
            *bytes = (2 * credit).clamp(self.tuning.reserve_bytes, *bytes);
        }
        self.publish_reserve(growth);
        while self.free_spare(growth, std::convert::identity)? {}
        Ok(())
    }

    /// Gives up the space that a closed log has no use for: the spares beyond the smallest reserve,
    /// and most of the room in its last file.
    pub fn shrink_for_closing(&self) -> Result<()> {
        self.remove_spare_segments()?;
        self.cut_current_file(&mut self.growth.lock()).map(drop)
    }

    /// Returns how much unpromised room the log's last file keeps when the disk is full.
    fn slack(&self, growth: &SegmentGrowth) -> u64 {
        LAST_RESORT_BYTES + growth.reserve.unwrap_or_default().0.max(self.tuning.growth_bytes)
    }

    /// Shortens the log's last file, if it has much room that is not promised. Returns whether it
    /// did.
    fn cut_current_file(&self, growth: &mut SegmentGrowth) -> Result<bool> {
        let Some(&last) = growth.files.used.last() else { return Ok(false) };
        let start = self.segments.start_of(last);
        let file_end = Lsn(start.0 + self.measure(last)?);
        let mut allocated = self.allocated.lock();
        let cut_at = Lsn(self.promised().max(start).0 + self.slack(growth));
        if cut_at >= file_end {
            return Ok(false);
        }
        *allocated = cut_at.min(*allocated);
        growth.end = *allocated;
        // No room beyond the cut may be promised, or used by a writer that remembers the file.
        let mut writer = self.writing.lock();
        writer.forget_file();
        if let Some(file) = self.open_files.lock().files.get_mut(&last) {
            file.room.end = growth.end;
        }
        drop((writer, allocated));
        mark!("log file cut short");
        self.cut(last, cut_at.0 - start.0)
    }

    /// Shortens a file. Returns false if the disk cannot do that.
    fn cut(&self, file: LogFile, bytes: u64) -> Result<bool> {
        match self.open_known(file, Mode::Write)?.truncate(bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::Unsupported => Ok(false),
            cut => cut.io_context("truncate", file).map(|()| true),
        }
    }

    /// Extends the allocated room with a spare, as a continuation of the file in which it ends.
    /// Returns false if there is no spare, or that file has more room of its own.
    pub(super) fn continue_in_spare(&self, growth: &mut SegmentGrowth) -> Result<bool> {
        let (segment, offset) = self.segments.locate(growth.end);
        let name = LogFile { segment, offset };
        let (true, Some(spare)) = (growth.may_use_reserve, growth.files.spare_for(name)) else {
            return Ok(false);
        };
        if let Some(&before) = growth.files.used.last().filter(|file| file.segment == segment) {
            // The file may have been cut, and a crash must not make it longer again. This uses a
            // handle of its own, so that a failure is reported to a sync of the log as well.
            let file = self.open_known(before, Mode::Write)?;
            if before.offset + file.size().io_context("measure", before)? > offset {
                return Ok(false);
            }
            self.health.halt_on_error(file.sync().io_context("sync", before))?;
        }
        mark!("log continued in a spare");
        self.use_spare(growth, spare, name)?;
        self.grow(growth).map(|()| true)
    }

    /// Makes relief due if `outcome` is a full disk (rule 4), and passes it on.
    pub(super) fn noting_shortage<T>(&self, outcome: Result<T>) -> Result<T> {
        if matches!(outcome, Err(Error::DiskFull { .. })) {
            self.relief_due_at.store(0, Relaxed);
        }
        outcome
    }

    /// Whether relief is due, or will be once the log's end has moved on.
    pub(super) fn wants_relief(&self) -> bool {
        self.relief_due_at.load(Relaxed) != u64::MAX
    }

    #[inline]
    pub fn is_relief_due(&self) -> bool {
        let due_at = self.relief_due_at.load(Relaxed);
        due_at != u64::MAX && due_at <= self.end().0
    }

    /// Puts relief off until the log's end enters a file that starts after `position`.
    pub fn postpone_relief(&self, position: Lsn) {
        let growth = self.growth.lock();
        let next = self.next_file_start(&growth, position);
        self.relief_due_at.store(next.map_or(u64::MAX, |start| start.0), Relaxed);
    }

    /// Returns whether moving the redo point from `from` to `to` would free a file.
    pub fn has_file_boundary(&self, from: Lsn, to: Lsn) -> bool {
        self.next_file_start(&self.growth.lock(), from).is_some_and(|start| start <= to)
    }

    fn next_file_start(&self, growth: &SegmentGrowth, position: Lsn) -> Option<Lsn> {
        let starts = growth.files.used.iter().map(|&file| self.segments.start_of(file));
        starts.rev().take_while(|&start| start > position).last()
    }

    /// If the log's last file is long and nearly used up, goes on in a spare, so that the file can be
    /// recycled. Returns the position that the log's end must reach for that.
    pub fn leave_long_file(&self) -> Result<Option<Lsn>> {
        let growth = &mut *self.growth.lock();
        let Some(&last) = growth.files.used.last() else { return Ok(None) };
        let slack = self.slack(growth);
        let boundary = growth.end;
        let is_worthwhile = self.segments.start_of(last).0 + 2 * slack <= self.end().0
            && boundary.0 <= self.promised().0 + 2 * slack
            && self.is_reserve_whole(growth);
        Ok((is_worthwhile && self.continue_in_spare(growth)?).then_some(boundary))
    }

    /// Renames the log's last file so that it starts at the log's end, which gives up all the log
    /// that it holds. Nothing may have been promised since opening, and the redo point must be at the
    /// end.
    ///
    /// This is the way out for a log that has no reserve, such as one that an earlier release wrote.
    pub fn restart_last_file(&self) -> Result<()> {
        let growth = &mut *self.growth.lock();
        self.release_unpromised_segments(growth);
        let end = self.end();
        let (segment, offset) = self.segments.locate(end);
        let name = LogFile { segment, offset };
        let is_behind = |last: &LogFile| last.segment == segment && *last < name;
        let Some(last) = growth.files.used.last().copied().filter(is_behind) else { return Ok(()) };
        mark!("log file restarted");
        self.rename(last, name)?;
        growth.files.used.pop_last();
        growth.files.used.insert(name);
        growth.end = end;
        *self.allocated.lock() = end;
        self.open_files.lock().files.remove(&last);
        // A crash must not bring back the old name once the file has been cut.
        self.sync_names()
    }
}
