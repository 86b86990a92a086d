//! The log's tail, as a ring buffer that writers copy into side by side, with no lock.
//!
//! A writer *reserves* its record's place by moving the log's end in one atomic step. It then copies
//! the record to the part of the ring that this place maps to, and stores a *link* from the place's
//! start to its end. Whoever writes the log out follows the links from the written position, and
//! stops at the first that is missing.
//!
//! ```text
//! written           end
//! |  A  |  B  |  C  |      A and C are linked, and B is still being copied.
//!  ----^       ----^       A flush of A returns. A flush of C waits for B.
//! ```
//!
//! # Rules
//!
//! 1. A link is stored after its bytes, and releases them.
//! 2. A writer copies only once the log is written to within one lap of its record's end, and writes
//!    it out itself if it must. That waits only for earlier copies, so the earliest can always go
//!    on. A record that is longer than the ring is copied and linked in pieces.
//! 3. Links are never cleared. One that is left from an earlier lap leads backwards, and so is
//!    ignored.
//! 4. A checkpoint stores the redo point before it reserves the record that ends there. A writer of
//!    pages reads the end, checks the redo point, and reserves only if the end has not moved. So a
//!    record after a redo point has been checked against it. If the checkpoint has to try again,
//!    writers see a redo point that never comes to be, which only makes them log spare images.
//!
//! The scenarios whose names start with `wal/ring-` check these, under `dpor` with no bound and
//! under crashes.

use latchwork_facade::mark;
use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU64, AtomicU64Table, Label, WordRing};

use super::Log;
use super::frame::{HEADER_BYTES, NewRecord};
use super::tail::{RedoPointMoved, RedoRole, Tail};
use crate::page::Lsn;

/// The ring has an eight-byte word for each four bytes of log. With that slack, every record starts
/// on a word of its own, so no word has two writers.
const LOG_BYTES_PER_WORD: u64 = 4;
/// No piece is shorter than this, so each has a link of its own.
const LOG_BYTES_PER_LINK: u64 = HEADER_BYTES as u64;
/// The bit of a link that says that its piece is not the last of its record. No position has it.
const CONTINUES: u64 = 1 << 63;

const LINK: Label = Label::new("log link").values(|link| match link & !CONTINUES {
    0 => "none".into(),
    end => format!("copied up to {end}"),
});

pub struct RingTail {
    end: CachePadded<AtomicU64>,
    redo_point: AtomicU64,
    /// The bytes of log in one lap of the ring. It is a power of two.
    lap: u64,
    words: WordRing,
    links: AtomicU64Table,
}

impl RingTail {
    /// Makes a tail that holds at least `bytes` of log.
    pub fn starting_at(end: Lsn, bytes: u64) -> Box<dyn Tail> {
        let lap = bytes.max(2 * LOG_BYTES_PER_LINK).next_power_of_two();
        Box::new(Self {
            end: CachePadded(AtomicU64::new(end.0).labelled(Label::new("log end"))),
            redo_point: AtomicU64::new(end.0).labelled(Label::new("redo point")),
            lap,
            words: WordRing::new((lap / LOG_BYTES_PER_WORD) as usize, Label::new("log buffer")),
            links: AtomicU64Table::zeroed((lap / LOG_BYTES_PER_LINK) as usize, LINK),
        })
    }

    /// Reserves `length` bytes, and returns where they start.
    #[inline]
    fn reserve(&self, length: u64, role: RedoRole) -> Result<Lsn, RedoPointMoved> {
        if let RedoRole::None = role {
            return Ok(Lsn(self.end.fetch_add(length, AcqRel)));
        }
        loop {
            let start = self.end.load(Acquire);
            if let RedoRole::BuiltFor(built_for) = role {
                let redo_point = self.redo_point();
                if redo_point != built_for {
                    return Err(RedoPointMoved(redo_point));
                }
            } else {
                self.redo_point.store(start + length, Relaxed);
            }
            // The end only rises, so the load has acquired whatever this reads when it succeeds.
            if self.end.compare_exchange(start, start + length, Release, Relaxed).is_ok() {
                return Ok(Lsn(start));
            }
            mark!("place in the log taken first");
        }
    }

    /// Copies `head` and `rest` to `start` as one piece, and links it (rules 1 and 2).
    #[inline]
    fn copy(&self, log: &Log, start: Lsn, head: &[[u8; 8]], rest: &[u8], flags: u64) {
        let end = start.plus(size_of_val(head) + rest.len());
        // After an error the database has halted, and no more of the log will be written.
        if log.write_up_to(Lsn(end.0.saturating_sub(self.lap))).is_ok() {
            self.words.write(start.0 / LOG_BYTES_PER_WORD..end.0 / LOG_BYTES_PER_WORD, head, rest);
            self.links.store(self.link_of(start), end.0 | flags, Release);
        }
    }

    #[cold]
    fn copy_in_pieces(&self, log: &Log, mut start: Lsn, mut rest: &[u8]) {
        mark!("record copied in pieces");
        while rest.len() as u64 > self.lap {
            let piece = rest.split_off(..self.lap as usize / 2).expect("it is longer");
            self.copy(log, start, &[], piece, CONTINUES);
            start = start.plus(piece.len());
        }
        self.copy(log, start, &[], rest, 0);
    }

    #[inline]
    fn link_of(&self, start: Lsn) -> usize {
        ((start.0 & (self.lap - 1)) / LOG_BYTES_PER_LINK) as usize
    }

    /// Returns the link of the piece at `start`, if that has been copied (rule 3).
    #[inline]
    fn link_from(&self, start: Lsn) -> Option<u64> {
        self.links.load(self.link_of(start), Acquire).filter(|link| link & !CONTINUES > start.0)
    }
}

impl Tail for RingTail {
    fn end(&self) -> Lsn {
        Lsn(self.end.load(Acquire))
    }

    #[inline]
    fn redo_point(&self) -> Lsn {
        Lsn(self.redo_point.load(Relaxed))
    }

    fn append(
        &self,
        log: &Log,
        record: NewRecord<'_>,
        role: RedoRole,
    ) -> Result<Lsn, RedoPointMoved> {
        let length = record.framed_bytes();
        let start = self.reserve(length as u64, role)?;
        let header = log.header_for(record, start);
        if length as u64 <= self.lap {
            self.copy(log, start, header.as_chunks().0, record.payload(), 0);
        } else {
            self.copy_in_pieces(log, start, &[&header, record.payload()].concat());
        }
        Ok(start.plus(length))
    }

    fn is_copied(&self, position: Lsn) -> bool {
        self.link_from(position).is_some()
    }

    fn take(&self, written: Lsn, out: &mut Vec<u8>) -> Option<Lsn> {
        let mut start = written;
        let mut last_record = None;
        while let Some(link) = self.link_from(start) {
            let end = Lsn(link & !CONTINUES);
            self.words.read(start.0 / LOG_BYTES_PER_WORD, (end.0 - start.0) as usize, out);
            if link & CONTINUES == 0 {
                last_record = Some(end);
            }
            start = end;
        }
        last_record
    }
}
