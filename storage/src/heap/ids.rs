//! The counter from which a table's ids are generated.
//!
//! The counter is outside transactions, so writers never wait for each other's ids, and a rollback
//! leaves a gap. The metapage records only the end of a block of *reserved* ids.
//!
//! # Rules
//!
//! 1. An id is reserved, in a log record, before any row has it. That record precedes the row's in
//!    the log. So wherever the row survives, after a crash or on a standby, its id stays reserved.
//! 2. An id that the user has chosen counts as given out, and so do all lower ones.
//! 3. Opening starts from the end of the block. Closing gives the rest of the block back, so only a
//!    crash or a promotion skips it.

use std::ops::Range;

use latchwork_facade::mark;

use super::Heap;
use super::edit::HeapEdit;
use super::meta::read_next_id;
use crate::buffer::{PageRead, PageWrite, Session};
use crate::error::Result;

const FIRST_ID: u64 = 1;

impl Heap {
    /// Returns an id above all that the heap has known. It reserves `block` ids at a time.
    pub fn generate_id(&self, session: &Session, block: u64) -> Result<u64> {
        self.with_unused_ids(session, |unused| {
            let id = unused.start;
            self.use_ids_through(session, unused, id, block).map(|()| id)
        })
    }

    /// Makes sure that neither `id` nor a lower one is generated from now on (rule 2).
    pub fn skip_ids_through(&self, session: &Session, id: u64, block: u64) -> Result<()> {
        self.with_unused_ids(session, |unused| self.use_ids_through(session, unused, id, block))
    }

    /// Returns the highest id that may have been given out, or zero if none has.
    pub fn last_id(&self, session: &Session) -> Result<u64> {
        self.with_unused_ids(session, |unused| Ok(unused.start - 1))
    }

    /// Gives back the ids that are reserved and unused (rule 3).
    pub fn release_unused_ids(&self, session: &Session) -> Result<()> {
        let mut known = self.unused_ids.lock();
        let Some(unused) = known.as_mut().filter(|unused| !unused.is_empty()) else {
            return Ok(());
        };
        unused.end = unused.start;
        self.reserve_ids_below(session, unused.end)
    }

    fn with_unused_ids<T>(
        &self,
        session: &Session,
        work: impl FnOnce(&mut Range<u64>) -> Result<T>,
    ) -> Result<T> {
        let mut known = self.unused_ids.lock();
        let unused = match &mut *known {
            Some(unused) => unused,
            None => {
                let next = read_next_id(&self.metapage::<PageRead<'_>>(session)?.0)?.max(FIRST_ID);
                known.insert(next..next)
            }
        };
        work(unused)
    }

    fn use_ids_through(
        &self,
        session: &Session,
        unused: &mut Range<u64>,
        id: u64,
        block: u64,
    ) -> Result<()> {
        if id >= unused.end {
            mark!("ids reserved");
            let end = id.saturating_add(block);
            self.reserve_ids_below(session, end)?;
            unused.end = end;
        }
        unused.start = unused.start.max(id.saturating_add(1));
        Ok(())
    }

    fn reserve_ids_below(&self, session: &Session, next_id: u64) -> Result<()> {
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>(session)?;
        let edit = HeapEdit::WriteMeta { meta: &meta, next_id };
        session.change().edit(&mut metapage, &edit).apply_and_log()
    }
}
