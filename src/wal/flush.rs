//! Handing the log to the operating system, and making it durable.

use latchwork_facade::disk::Appender;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::{mark, seeded_bug};

use super::{Log, Segment};
use crate::error::{Doing, Result};
use crate::page::Lsn;

#[derive(Default)]
pub(super) struct Writing {
    /// What the tail's buffer is swapped with.
    bytes: Vec<u8>,
    /// The segment that was last written to.
    current: Option<(Segment, Appender)>,
}

/// The right to sync. It is no lock, or those whom a sync has covered would queue behind the next.
struct Turn<'a>(&'a Log);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.is_syncing.lock() = false;
        if !seeded_bug!("wal/waiters-not-woken") {
            self.0.sync_has_ended.notify_all();
        }
    }
}

impl Log {
    /// Hands the log to the operating system, at least as far as `position`, and says how far.
    pub(crate) fn write_through(&self, position: Lsn) -> Result<Lsn> {
        let written = Lsn(self.written.load(Acquire));
        if written >= position {
            return Ok(written);
        }
        let writing = &mut *self.writing.lock();
        let start = Lsn(self.written.load(Relaxed));
        if start >= position {
            return Ok(start);
        }
        self.health.check()?;
        writing.bytes.clear();
        std::mem::swap(&mut writing.bytes, &mut self.tail.lock().unwritten);
        self.health.halt_on_error(self.write_at(start, writing))?;
        let written = start.plus(writing.bytes.len());
        self.written.store(written.0, Release);
        Ok(written)
    }

    fn write_at(&self, mut position: Lsn, Writing { bytes, current }: &mut Writing) -> Result<()> {
        let mut bytes = &bytes[..];
        while !bytes.is_empty() {
            let (segment, offset) = self.segments.locate(position);
            let (here, rest) =
                bytes.split_at(bytes.len().min((self.segments.size - offset) as usize));
            current.take_if(|(last, _)| *last != segment);
            let open =
                || (segment, Appender::new(self.secured_file(segment), self.tuning.is_mapped));
            let (_, appender) = current.get_or_insert_with(open);
            appender.write_at(offset, here).doing("write", segment)?;
            position = position.plus(here.len());
            bytes = rest;
        }
        Ok(())
    }

    /// Makes the log durable, at least as far as `position`.
    pub(crate) fn sync_through(&self, position: Lsn) -> Result<()> {
        if self.is_durable(position) {
            return Ok(());
        }
        self.health.check()?;
        let Some(_turn) = self.wait_for_turn(position) else {
            mark!("another's sync covered this commit");
            return Ok(());
        };
        let start = Lsn(self.durable.load(Relaxed));
        let note = &self.note;
        if !seeded_bug!("wal/failure-tested-before-lock") {
            self.health.check()?;
        }
        let end = self.write_through(self.end())?;
        if seeded_bug!("standby/unsynced-log-shipped") {
            note.write(end)?;
        }
        let skips_segments = self.tuning.is_mapped && seeded_bug!("wal/mapped-sync-skips-segments");
        let start = if skips_segments { start.max(Lsn(end.0.saturating_sub(1))) } else { start };
        for segment in self.segments.spanning(start, end) {
            let sync = || self.secured_file(segment).sync().doing("sync", segment);
            let synced = if seeded_bug!("wal/failed-sync-retried") {
                sync().or_else(|_| sync())
            } else {
                sync()
            };
            self.health.halt_on_error(synced)?;
        }
        // Before any page can follow this log to the disk: a backup relies on the note covering them.
        self.health.halt_on_error(note.write(end))?;
        let end = if seeded_bug!("wal/sync-claims-later-records") { self.end() } else { end };
        self.durable.store(end.0, Release);
        Ok(())
    }

    /// `None` if another's sync has made the log durable as far as `position`.
    fn wait_for_turn(&self, position: Lsn) -> Option<Turn<'_>> {
        let mut is_syncing = self.is_syncing.lock();
        while !self.is_durable(position) {
            if !std::mem::replace(&mut *is_syncing, true) || seeded_bug!("wal/syncs-overlap") {
                return Some(Turn(self));
            }
            self.sync_has_ended.wait(&mut is_syncing);
        }
        None
    }

    #[inline]
    pub(crate) fn durable(&self) -> Lsn {
        Lsn(self.durable.load(Acquire))
    }

    #[inline]
    fn is_durable(&self, position: Lsn) -> bool {
        self.durable() >= position
    }
}
