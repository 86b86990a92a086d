//! A log whose tail is one buffer under one lock. A writer holds that lock while it frames and
//! copies its record, so there is never a gap for a flush to wait for.

use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Mutex;
use latchwork_storage::page::Lsn;
use latchwork_storage::rank;
use latchwork_storage::wal::{Log, NewRecord, RedoPointMoved, RedoRole, Tail};

use super::{Design, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "locked-log",
    about: "Records are appended to the log under one lock",
    lacks: &["flush waited for a copy", "place in the log taken first"],
    design: Design::Log(LockedTail::starting_at),
};

struct LockedTail(CachePadded<Mutex<State>>);

struct State {
    /// The records that no thread has yet taken to write. It grows as it must.
    unwritten: Vec<u8>,
    end: Lsn,
    redo_point: Lsn,
}

impl LockedTail {
    fn starting_at(end: Lsn, _bytes: u64) -> Box<dyn Tail> {
        let state = State { unwritten: Vec::new(), end, redo_point: end };
        Box::new(Self(CachePadded(Mutex::new(state).labelled(rank::LOG_TAIL))))
    }
}

impl Tail for LockedTail {
    fn end(&self) -> Lsn {
        self.0.lock().end
    }

    fn redo_point(&self) -> Lsn {
        self.0.lock().redo_point
    }

    fn append(
        &self,
        log: &Log,
        record: NewRecord<'_>,
        role: RedoRole,
    ) -> Result<Lsn, RedoPointMoved> {
        let tail = &mut *self.0.lock();
        let end = tail.end.plus(record.framed_bytes());
        match role {
            RedoRole::BuiltFor(built_for) if built_for != tail.redo_point => {
                return Err(RedoPointMoved(tail.redo_point));
            }
            RedoRole::Moves => tail.redo_point = end,
            RedoRole::BuiltFor(_) | RedoRole::None => {}
        }
        tail.unwritten.extend_from_slice(&log.header_for(record, tail.end));
        tail.unwritten.extend_from_slice(record.payload());
        tail.end = end;
        Ok(end)
    }

    fn is_copied(&self, position: Lsn) -> bool {
        position < self.end()
    }

    fn take(&self, _written: Lsn, out: &mut Vec<u8>) -> Option<Lsn> {
        let tail = &mut *self.0.lock();
        std::mem::swap(out, &mut tail.unwritten);
        Some(tail.end)
    }
}
