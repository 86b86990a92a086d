//! What a record takes away from a standby's readers, and whether any reader still needs it.

use super::Engine;
use super::record::Record;
use super::redo::{AnyEdit, decode_edit};
use crate::heap::HeapEdit;
use crate::index::btree::TreeEdit;
use crate::page::Lsn;
use crate::txn::{TxnRecord, Xid};

/// The readers that fail with `ReadTooOld` once a record is redone. The default fails none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    /// Those in whose snapshots some id up to this one had not ended. The record prunes or freezes
    /// the work of such ids, or announces that index entries or files are about to go.
    pub through: Xid,
    /// Those that began to read a B-tree before this position. The record reuses a page that was
    /// deleted there.
    pub page_deleted_at: Lsn,
}

impl Removal {
    pub(super) fn of(record: &Record<'_>) -> Self {
        let mut removal = Self::default();
        match record {
            Record::Txn(TxnRecord::Cleanup { through, .. }) => removal.through = *through,
            Record::Pages(blocks) => {
                for edit in blocks.iter().filter_map(|block| decode_edit(block.edit?)) {
                    match edit {
                        AnyEdit::Heap(HeapEdit::Prune { through, .. }) => {
                            removal.through = removal.through.max(through);
                        }
                        AnyEdit::Tree(TreeEdit::ReuseNode { deleted, .. }) => {
                            removal.page_deleted_at = removal.page_deleted_at.max(deleted);
                        }
                        _ => {}
                    }
                }
            }
            Record::Txn(_) | Record::Event(_) => {}
        }
        removal
    }

    /// Whether it would fail a reader that is active now. Snapshots that a removal through
    /// `overtaken` has failed already do not count.
    ///
    /// Once this is false it stays so until the record is redone, since a reader that begins later
    /// is newer than anything that the record removes.
    pub fn meets_a_reader(self, engine: &Engine, overtaken: Xid) -> bool {
        self.through > overtaken && engine.registry.has_snapshot_within(overtaken, self.through)
            || self.page_deleted_at > Lsn(0)
                && engine.horizon.would_fail_a_reader(self.page_deleted_at)
    }
}
