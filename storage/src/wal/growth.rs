//! Creates and lengthens the log's files ahead of the writers, and recycles those that a
//! checkpoint has made unnecessary.
//!
//! This I/O is done under the `growth` lock, and credit is promised under another, `allocated`. So
//! a writer waits for the disk only if it has caught up with the end of the allocated room
//! (scenario `wal/growth-ahead-vs-commits`).

use latchwork_facade::disk::{File, Mode};
use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;

use super::inventory::Inventory;
use super::open_files::OpenFile;
use super::reserve::Reserve;
use super::segments::DurableNote;
use super::space::LAST_RESORT_BYTES;
use super::{Log, LogFile, Segment};
use crate::error::{Error, IoContext, Result, if_found};
use crate::page::Lsn;

pub(super) struct SegmentGrowth {
    /// The end of the allocated room. `Log::allocated` is a copy, which writers can read while the
    /// files grow.
    pub end: Lsn,
    /// The promised position when `grow_ahead` last ran.
    promised_at_last_step: Lsn,
    /// How many bytes beyond that position it set out to allocate.
    ahead: u64,
    pub files: Inventory,
    /// `None` if the log is only read.
    pub reserve: Option<Reserve>,
    /// Whether the log may go on in its reserve. A standby's may not until it is promoted, since it
    /// cannot checkpoint to get the space back.
    pub may_use_reserve: bool,
}

impl SegmentGrowth {
    pub(super) fn from(end: Lsn) -> Self {
        let files = Inventory::default();
        Self {
            end,
            promised_at_last_step: end,
            ahead: 0,
            files,
            reserve: None,
            may_use_reserve: false,
        }
    }
}

/// Why the allocated room is to be extended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    WriterWaits,
    Expected,
}

impl Log {
    /// Finds the log's files, and opens the `durable` file. It succeeds on a full disk.
    pub fn take_stock(&self) -> Result<()> {
        let growth = &mut *self.growth.lock();
        let files = self.segments.list()?;
        let (used, future) =
            files.split_at(files.partition_point(|&it| self.segments.start_of(it) <= growth.end));
        growth.files.used.extend(used);
        let (segments, continuations) =
            future.iter().partition::<Vec<&LogFile>, _>(|it| it.offset == 0);
        for file in segments {
            growth.files.spares.insert(file.segment, self.measure(*file)?);
        }
        // The log ended before it reached these. The file before one may now grow past its start,
        // so it must lose its name. `open_for_growth` makes that durable before anything is written.
        for &file in continuations {
            mark!("unused continuation found");
            self.make_spare(growth, file)?;
        }
        match self.open_note(growth) {
            Err(Error::DiskFull { .. }) => Ok(()),
            opened => opened,
        }
    }

    fn open_note(&self, growth: &mut SegmentGrowth) -> Result<()> {
        if self.open_files.lock().note.is_none() {
            let open = || DurableNote::open(&*self.segments.disk, self.durable());
            let note = self.giving_back(growth, Reserve::floor, open)?;
            self.open_files.lock().note = Some(Arc::new(note));
        }
        Ok(())
    }

    /// Allocates room ahead of the writers, as a step of background work. It aims for twice as much
    /// as they have taken since the last call, but at most `max_bytes`.
    pub fn grow_ahead(&self, max_bytes: u64) -> Result<()> {
        let mut growth = self.growth.lock();
        let promised = self.promised();
        let before = std::mem::replace(&mut growth.promised_at_last_step, promised);
        let max_bytes = max_bytes.min(self.quarter_of_open_files());
        // Credit would make a new database seem busy, so go no further ahead than the log is long.
        growth.ahead = max_bytes.min(2 * promised.0.saturating_sub(before.0)).min(self.end().0);
        let wanted = Lsn(promised.0 + growth.ahead);
        if growth.ahead > 0 {
            self.adapt_reserve_to_credit(&mut growth, max_bytes);
        }
        drop(growth);
        while self.health.check().and_then(|()| self.grow_towards(wanted, Demand::Expected))? {
            mark!("log grown ahead");
        }
        Ok(())
    }

    /// Returns how much log a quarter of the files that may be open can hold. Room that is
    /// allocated ahead is limited to this, and so is idle credit, since both keep files open.
    pub(super) fn quarter_of_open_files(&self) -> u64 {
        self.segments.size * self.tuning.open_files as u64 / 4
    }

    /// Extends the allocated room by one step. Returns false, and does nothing, if there is already
    /// room up to `wanted`.
    pub(super) fn grow_towards(&self, wanted: Lsn, demand: Demand) -> Result<bool> {
        let growth = &mut *self.growth.lock();
        if growth.end >= wanted {
            return Ok(false);
        }
        match self.noting_shortage(self.grow(growth)) {
            Err(Error::DiskFull { .. })
                if demand == Demand::WriterWaits && self.continue_in_spare(growth)? =>
            {
                Ok(true)
            }
            grown => grown.map(|()| true),
        }
    }

    /// Makes room after the allocated room, in the file that it ends in or else in the next
    /// segment's. Room that the file already has, as a spare does, is taken whole.
    pub(super) fn grow(&self, growth: &mut SegmentGrowth) -> Result<()> {
        let (segment, _) = self.segments.locate(growth.end);
        let current = growth.files.used.last().copied().filter(|file| file.segment == segment);
        let name = current.unwrap_or(segment.into());
        if current.is_none()
            && let Some(spare) = growth.files.spare_for(name)
        {
            self.use_spare(growth, spare, name)?;
        }
        let handle = self.open_for_growth(growth, name)?;
        growth.files.used.insert(name);

        let start = self.segments.start_of(name);
        let offset = growth.end.0 - start.0;
        let most = self.segments.size - name.offset;
        let mut size = handle.size().io_context("measure", name)?;
        let restored = self.noting_shortage(self.restore_reserve(growth, 0));
        if size <= offset {
            restored?;
            let wanted = most.min(offset + self.tuning.growth_bytes);
            size = match handle.allocate(wanted).io_context("extend", name) {
                Ok(()) => wanted,
                // Use what the file did gain, so that a continuation can start at its end.
                Err(error @ Error::DiskFull { .. }) => {
                    let gained = handle.size().io_context("measure", name)?;
                    (gained > offset).then_some(gained).ok_or(error)?
                }
                Err(error) => return Err(error),
            };
        }
        growth.end = Lsn(start.0 + size.min(most));
        let file = OpenFile { name, handle, room: start..growth.end };
        self.open_files.lock().files.insert(name, file);
        *self.allocated.lock() = growth.end;
        Ok(())
    }

    /// Returns the file, which is created and opened if necessary.
    fn open_for_growth(&self, growth: &mut SegmentGrowth, name: LogFile) -> Result<Arc<dyn File>> {
        let open = self.open_files.lock();
        if let Some(file) = open.files.get(&name) {
            return Ok(Arc::clone(&file.handle));
        }
        let is_at_limit = open.files.len() >= self.tuning.open_files;
        drop(open);
        if is_at_limit {
            mark!("log synced to close its files");
            self.sync_up_to(self.end())?;
        }
        let durable = self.durable();
        self.open_files.lock().close_up_to(durable);
        self.open_note(growth)?;
        let created = self.segments.disk.open(&name.to_string(), Mode::Create);
        let handle = created.io_context("create", name)?;
        // Sync the directory now. Otherwise a crash could lose the file's name, and with it records
        // that had been synced and reported durable.
        self.sync_names()?;
        Ok(handle.into())
    }

    pub(super) fn sync_names(&self) -> Result<()> {
        let disk = &self.segments.disk;
        self.health.halt_on_error(disk.sync_names().io_context("sync", disk.location()))
    }

    /// Makes a spare the file `name`.
    pub(super) fn use_spare(
        &self,
        growth: &mut SegmentGrowth,
        spare: Segment,
        name: LogFile,
    ) -> Result<()> {
        if name != spare.into() {
            self.rename(spare.into(), name)?;
        }
        growth.files.spares.remove(&spare);
        growth.files.used.insert(name);
        self.publish_reserve(growth);
        Ok(())
    }

    /// Renames a file that holds no log which is needed as a future segment, to be overwritten.
    /// Returns its length.
    fn make_spare(&self, growth: &mut SegmentGrowth, file: LogFile) -> Result<u64> {
        let bytes = self.measure(file)?;
        let spare = growth.files.name_for_spare(self.segments.locate(growth.end).0);
        self.rename(file, spare.into())?;
        growth.files.spares.insert(spare, bytes);
        self.publish_reserve(growth);
        Ok(bytes)
    }

    /// Gives up the room in the segments that lie wholly beyond the promised room, whose files
    /// become spares. Returns whether there were any.
    pub(super) fn release_unpromised_segments(&self, growth: &mut SegmentGrowth) -> bool {
        let mut allocated = self.allocated.lock();
        let promised = self.promised();
        let in_use = self.segments.locate(Lsn(promised.0 + LAST_RESORT_BYTES)).0;
        while let Some(&last) = growth.files.used.last()
            && last.offset == 0
            && last.segment > in_use
            && let Some(file) = self.open_files.lock().files.remove(&last)
        {
            growth.files.used.pop_last();
            growth.files.spares.insert(last.segment, file.room.end.0 - file.room.start.0);
            *allocated = file.room.start;
        }
        growth.promised_at_last_step = promised;
        growth.ahead = 0;
        std::mem::replace(&mut growth.end, *allocated) != *allocated
    }

    /// Gets rid of the files that lie wholly before `needed_from`, up to which the log must be
    /// durable. Enough of them for `spare_bytes` of future log and for the reserve become spares,
    /// and the rest are removed. Up to `max_held_bytes` of them stay if they are held: see `hold`.
    pub fn recycle(&self, needed_from: Lsn, spare_bytes: u64, max_held_bytes: u64) -> Result<()> {
        // Holding this lock keeps `grow` from creating a segment whose name a rename below is about
        // to take, which would replace a file that is in use.
        let mut growth = self.growth.lock();
        let wanted_end = growth.end.0.saturating_sub(growth.ahead).saturating_add(spare_bytes);
        let mut spares_end = growth.end.0.next_multiple_of(self.segments.size)
            + growth.files.spares.values().sum::<u64>();
        let used = Vec::from_iter(growth.files.used.iter().copied());
        let first_needed = self.segments.file_among(&used, needed_from);
        let unneeded = &used[..used.partition_point(|&file| file < first_needed)];
        let has_been_full = growth.may_use_reserve && self.wants_relief();
        for &old in unneeded {
            let claim = self.segments.claim(old);
            let is_full = claim.is_none() && has_been_full && !self.has_room_for_segment(&growth);
            let held_bytes = self.segments.start_of(first_needed).0 - self.segments.start_of(old).0;
            let can_afford =
                !is_full || unneeded.last() == Some(&old) && !growth.files.spares.is_empty();
            if claim.is_none() && held_bytes <= max_held_bytes && can_afford {
                mark!("held log kept");
                break;
            }
            self.open_files.lock().files.remove(&old);
            if claim.is_some() && (spares_end < wanted_end || !self.is_reserve_whole(&growth)) {
                mark!("segment recycled");
                spares_end += self.make_spare(&mut growth, old)?;
            } else if is_full {
                let file = self.open_known(old, Mode::Write)?;
                self.remove(old)?;
                // If this fails, the space comes back when the holder finds its log gone.
                let _ = file.truncate(0);
            } else {
                self.remove(old)?;
            }
            growth.files.used.remove(&old);
            // Closing a removed file is what frees its blocks, which takes milliseconds. A writer
            // should wait for that only if it needs the space.
            if !has_been_full {
                drop(growth);
                drop(claim);
                growth = self.growth.lock();
            }
        }
        Ok(())
    }

    /// Finds out whether a disk that has been full has room again, by making a segment for a moment.
    fn has_room_for_segment(&self, growth: &SegmentGrowth) -> bool {
        let trial = growth.files.name_for_spare(self.segments.locate(growth.end).0).into();
        let file = self.open_known(trial, Mode::Create);
        let has_room = file.is_ok_and(|file| file.allocate(self.segments.size).is_ok());
        self.remove(trial).is_ok() && has_room
    }

    /// Opens a file of the inventory.
    pub(super) fn open_known(&self, file: LogFile, mode: Mode) -> Result<Box<dyn File>> {
        self.segments.disk.open(&file.to_string(), mode).io_context("open", file)
    }

    pub(super) fn measure(&self, file: LogFile) -> Result<u64> {
        self.open_known(file, Mode::Read)?.size().io_context("measure", file)
    }

    pub(super) fn rename(&self, from: LogFile, to: LogFile) -> Result<()> {
        self.segments.disk.rename(&from.to_string(), &to.to_string()).io_context("rename", from)
    }

    pub(super) fn remove(&self, file: LogFile) -> Result<()> {
        let removed = self.segments.disk.remove(&file.to_string());
        if_found(removed).io_context("remove", file).map(drop)
    }
}
