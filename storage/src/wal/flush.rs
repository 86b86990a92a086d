//! Handing the log to the operating system, and making it durable.

use latchwork_facade::disk::Appender;
use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::thread;

use super::Log;
use super::open_files::OpenFile;
use crate::error::{IoContext, Result};
use crate::page::Lsn;

/// The state of whichever thread is writing the log to its files.
pub(super) struct LogWriter {
    /// The bytes being written.
    bytes: Vec<u8>,
    /// The end of the last record that has been written whole.
    last_record: Lsn,
    /// The file that was last written to, with the room that it had then.
    current: Option<(OpenFile, Appender)>,
}

impl LogWriter {
    pub(super) fn starting_at(end: Lsn) -> Self {
        Self { bytes: Vec::new(), last_record: end, current: None }
    }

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
    #[inline]
    pub fn write_up_to(&self, position: Lsn) -> Result<()> {
        if Lsn(self.written.load(Acquire)) >= position {
            return Ok(());
        }
        self.write_copied_through(position, position).map(drop)
    }

    /// Writes the log at least as far as `position`, and waits for no copy but those before that. It
    /// writes all that has been copied, unless the log is already written up to `enough`. Returns
    /// the end of the last record that is written.
    fn write_copied_through(&self, position: Lsn, enough: Lsn) -> Result<Lsn> {
        loop {
            let mut writer = self.writing.lock();
            let mut written = Lsn(self.written.load(Relaxed));
            if written < enough {
                written = self.write_copied(written, &mut writer)?;
            }
            // Only a damaged page asks for a position past the end.
            if written >= position || written >= self.end() {
                return Ok(writer.last_record);
            }
            // The thread that is copying may need this lock, to make room for itself.
            drop(writer);
            mark!("flush waited for a copy");
            while !self.tail.is_copied(written) {
                self.health.check()?;
                thread::yield_now();
            }
        }
    }

    /// Writes the bytes that have been copied to the tail with no gap after `start`, and returns
    /// their end.
    fn write_copied(&self, start: Lsn, writing: &mut LogWriter) -> Result<Lsn> {
        self.health.check()?;
        writing.bytes.clear();
        let last_record = self.tail.take(start, &mut writing.bytes);
        self.health.halt_on_error(self.write_at(start, writing))?;
        writing.last_record = last_record.unwrap_or(writing.last_record);
        let written = start.plus(writing.bytes.len());
        self.written.store(written.0, Release);
        Ok(written)
    }

    /// Writes the writer's buffer at `position`, splitting it where it crosses into another
    /// file.
    fn write_at(
        &self,
        mut position: Lsn,
        LogWriter { bytes, current, .. }: &mut LogWriter,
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
    /// This is group commit: one thread leads a sync of everything copied so far, and each thread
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
        // This tests for a halt again, since the previous leader's sync may have failed while this
        // thread waited. A second sync could then succeed although the system has dropped the data.
        let end = self.write_copied_through(position, Lsn(u64::MAX))?;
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
