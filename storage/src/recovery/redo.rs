//! Hands each record, and each edit in it, to the layer that it belongs to.

use super::checkpoint::{Checkpointer, Phase};
use super::control::LogPosition;
use super::record::{Event, Record};
use crate::buffer::{Edit, Session};
use crate::damage::{Damage, Rule};
use crate::error::Result;
use crate::heap::{HEAP_EDIT, HeapEdit};
use crate::index::btree::TreeEdit;
use crate::index::hash::HashEdit;
use crate::index::{HASH_EDIT, TREE_EDIT};
use crate::page::Page;
use crate::txn::Registry;
use crate::wal::LogFrame;

/// A decoded edit of any kind of page.
pub enum AnyEdit<'a> {
    Hash(HashEdit<'a>),
    Tree(TreeEdit<'a>),
    Heap(HeapEdit<'a>),
}

/// Decodes an edit, whose first byte says which structure it belongs to. Returns `None` if it is
/// malformed.
pub fn decode_edit(bytes: &[u8]) -> Option<AnyEdit<'_>> {
    match bytes.split_first()? {
        (&HASH_EDIT, rest) => HashEdit::decode(rest).map(AnyEdit::Hash),
        (&TREE_EDIT, rest) => TreeEdit::decode(rest).map(AnyEdit::Tree),
        (&HEAP_EDIT, rest) => HeapEdit::decode(rest).map(AnyEdit::Heap),
        _ => None,
    }
}

/// Decodes an edit and applies it to `page`. Returns `None` if the bytes are not an edit, or the
/// edit does not fit the page.
fn apply_edit(bytes: &[u8], page: &mut Page) -> Option<()> {
    match decode_edit(bytes)? {
        AnyEdit::Hash(edit) => edit.apply(page),
        AnyEdit::Tree(edit) => edit.apply(page),
        AnyEdit::Heap(edit) => edit.apply(page),
    }
}

/// Tells the registry what the record says about transactions: that one exists, has ended, or was
/// cut off by a new epoch. Returns `None` if it names a transaction that cannot exist.
fn redo_status(registry: &Registry, record: &Record<'_>) -> Option<()> {
    match *record {
        Record::Pages(ref blocks) => blocks.iter().try_for_each(|block| {
            let Some(AnyEdit::Heap(edit)) = block.edit.and_then(decode_edit) else {
                return Some(());
            };
            edit.xid().map_or(Some(()), |xid| registry.observe_xid(xid))
        }),
        Record::Txn(record) => registry.redo(record),
        Record::Event(Event::BeginEpoch { first_xid, .. }) => registry.abort_before(first_xid),
        Record::Event(_) => Some(()),
    }
}

impl Checkpointer {
    /// Redoes one record, and moves `replayed` to its end.
    ///
    /// `append_to_log` is called once the record is known to apply, and before any page that it
    /// changed can be written back. A standby uses it to copy the record to its own log. In crash
    /// recovery the record is in the log already, so it does nothing.
    pub(super) fn redo(
        &mut self,
        (session, registry): (&Session, &Registry),
        frame: &LogFrame<'_>,
        record: &Record<'_>,
        append_to_log: &mut dyn FnMut(),
    ) -> Result<()> {
        let position = LogPosition { lsn: frame.end(), epoch: frame.epoch };
        redo_status(registry, record).ok_or_else(|| {
            let segment = session.pool.log.segments.locate(frame.start).0;
            let detail = format!("the record at {} names an impossible transaction", frame.start.0);
            Damage::in_file(segment, Rule::RecordApplies, detail)
        })?;
        match *record {
            Record::Pages(ref blocks)
                if self.growth.admits(&session.pool, blocks, frame.start)? =>
            {
                session.redo(blocks, frame.end(), apply_edit, append_to_log)?
            }
            // The edits are skipped, since the log goes on to remove their file: see `growth`.
            Record::Pages(_) => append_to_log(),
            // `redo_status` has applied it.
            Record::Txn(_) => append_to_log(),
            Record::Event(Event::RemoveFile(file)) => {
                append_to_log();
                session.pool.remove_file(file, frame.end())?;
                self.growth.note_removal(file);
            }
            // The end of either event is a redo point.
            Record::Event(event @ (Event::Checkpoint | Event::BeginEpoch { .. })) => {
                append_to_log();
                if let Event::BeginEpoch { timeline, .. } = event {
                    self.control.timeline = timeline;
                    self.control.history.begin(frame.start, frame.epoch);
                }
                if let Phase::Following { redo_point } = &mut self.phase {
                    *redo_point = position;
                }
            }
        }
        self.replayed = position;
        Ok(())
    }
}
