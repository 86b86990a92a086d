//! Handing the log to the operating system, and making it durable.

use latchwork_facade::disk::Appender;
use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};

use super::Log;
use super::open_files::OpenFile;
use crate::error::{IoContext, Result};
use crate::page::Lsn;

/// The state of whichever thread is writing the log to its files.
#[derive(Default)]
pub(super) struct LogWriter {
    /// The bytes being written. This buffer is swapped with the tail's, so that other threads can
    /// go on appending during the write.
    bytes: Vec<u8>,
    /// The file that was last written to, with the room that it had then.
    current: Option<(OpenFile, Appender)>,
}

impl LogWriter {
    /// Must be called when a file loses room or its name.
    pub(super) fn forget_file(&mut self) {
        self.current = None;
    }
}

/// Marks this thread as the one that is syncing the log. Dropping it wakes the waiters.
///
/// Holding a mutex would not do: a committer whose record this sync covers must be able to return
/// at once, without queueing behind the thread that starts the next sync.
struct SyncLeader<'a>(&'a Log);

impl Drop for SyncLeader<'_> {
    fn drop(&mut self) {
        *self.0.is_syncing.lock() = false;
        self.0.sync_has_ended.notify_all();
    }
}

impl Log {
    /// Hands the log to the operating system at least as far as `position`, without syncing it.
    /// Returns how far it is now written.
    pub fn write_up_to(&self, position: Lsn) -> Result<Lsn> {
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

    /// Writes the writer's buffer at `position`, splitting it where it crosses into another
    /// file.
    fn write_at(
        &self,
        mut position: Lsn,
        LogWriter { bytes, current }: &mut LogWriter,
    ) -> Result<()> {
        let mut bytes = &bytes[..];
        while !bytes.is_empty() {
            current.take_if(|(file, _)| file.room.end <= position);
            let (file, appender) = current.get_or_insert_with(|| {
                let file = self.open_files.lock().spanning(position..position.plus(1)).next();
                let file = file.expect("a file is open before its room is promised");
                let appender = Appender::new(file.handle.clone(), self.tuning.is_mapped);
                (file, appender)
            });
            let (here, rest) =
                bytes.split_at(bytes.len().min((file.room.end.0 - position.0) as usize));
            appender
                .write_at(position.0 - file.room.start.0, here)
                .io_context("write", file.name)?;
            position = position.plus(here.len());
            bytes = rest;
        }
        Ok(())
    }

    /// Makes the log durable, at least as far as `position`.
    ///
    /// This is group commit: one thread leads a sync of everything appended so far, and each thread
    /// whose record that covers returns without a sync of its own.
    pub fn sync_up_to(&self, position: Lsn) -> Result<()> {
        if self.is_durable(position) {
            return Ok(());
        }
        self.health.check()?;
        let Some(_leader) = self.wait_to_lead(position) else {
            mark!("another's sync covered this commit");
            return Ok(());
        };
        let start = Lsn(self.durable.load(Relaxed));
        // Check again, since the previous leader's sync may have failed while this thread waited. A
        // second sync could then succeed although the operating system has dropped the data.
        self.health.check()?;
        let end = self.write_up_to(self.end())?;
        let open = self.open_files.lock();
        let files = Vec::from_iter(open.spanning(start..end));
        let note = open.note.clone().expect("it is open before any room is promised");
        drop(open);
        for file in files {
            self.health.halt_on_error(file.handle.sync().io_context("sync", file.name))?;
        }
        // Write the `durable` file before moving `self.durable`. Once that has moved, pages that
        // depend on this log may be written back, and a backup that copies such a page reads the
        // file to learn how much log it needs.
        self.health.halt_on_error(note.write(end))?;
        self.durable.store(end.0, Release);
        Ok(())
    }

    /// Waits until no other thread is syncing, and makes this one the leader. Returns `None`
    /// instead if another thread's sync has made the log durable as far as `position`.
    fn wait_to_lead(&self, position: Lsn) -> Option<SyncLeader<'_>> {
        let mut is_syncing = self.is_syncing.lock();
        while !self.is_durable(position) {
            if !std::mem::replace(&mut *is_syncing, true) {
                return Some(SyncLeader(self));
            }
            self.sync_has_ended.wait(&mut is_syncing);
        }
        None
    }

    #[inline]
    pub fn durable(&self) -> Lsn {
        Lsn(self.durable.load(Acquire))
    }

    #[inline]
    fn is_durable(&self, position: Lsn) -> bool {
        self.durable() >= position
    }
}
