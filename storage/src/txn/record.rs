//! The log records that concern transactions. They change no page: redo applies them to the
//! registry.

use super::{TableId, Xid};
use crate::codec::{Fields, Put, ShortBytes};
use crate::error::Result;
use crate::page::Lsn;
use crate::wal::{self, Log, LogCredit, Payload};

#[derive(Clone, Copy, Debug)]
pub enum TxnRecord {
    Commit {
        xid: Xid,
        changes_catalog: bool,
    },
    Abort(Xid),
    /// Warns a standby that index entries of `table` are about to be removed, whose rows were
    /// deleted by ids up to `through`. If `table` is the catalog, whole files are about to be
    /// removed. The standby's older snapshots then fail with `ReadTooOld`.
    Cleanup {
        table: TableId,
        through: Xid,
    },
    /// No page mentions an id before this one, so the status of those ids can be dropped.
    Frozen(Xid),
}

const COMMIT: u8 = 4;
const COMMIT_CATALOG: u8 = 5;
const ABORT: u8 = 6;
const CLEANUP: u8 = 7;
const FROZEN: u8 = 8;

impl TxnRecord {
    /// The most log space that one of these records takes.
    pub(super) const MAX_BYTES: usize = wal::HEADER_BYTES + 16;

    /// Decodes the fields that follow the byte `kind`. Returns `None` if they are malformed, or if
    /// `kind` is not that of a transaction record.
    pub fn decode(kind: u8, fields: &mut Fields<'_>) -> Option<Self> {
        let xid = Xid(fields.take_varint()?);
        Some(match kind {
            COMMIT | COMMIT_CATALOG => Self::Commit { xid, changes_catalog: kind != COMMIT },
            ABORT => Self::Abort(xid),
            CLEANUP => {
                let table = TableId(fields.take_varint()?.try_into().ok()?);
                Self::Cleanup { table, through: xid }
            }
            FROZEN => Self::Frozen(xid),
            _ => return None,
        })
    }

    /// Appends the record, using log space that `credit` has already secured. Returns the LSN of
    /// the record's end.
    pub(super) fn append(self, log: &Log, credit: &mut LogCredit) -> Lsn {
        let mut bytes = ShortBytes::new();
        match self {
            Self::Commit { xid, changes_catalog } => {
                bytes.put(&if changes_catalog { COMMIT_CATALOG } else { COMMIT }).put_varint(xid.0)
            }
            Self::Abort(xid) => bytes.put(&ABORT).put_varint(xid.0),
            Self::Cleanup { table, through } => {
                bytes.put(&CLEANUP).put_varint(through.0).put_varint(table.0.into())
            }
            Self::Frozen(before) => bytes.put(&FROZEN).put_varint(before.0),
        };
        log.append(credit, Payload::new(&bytes))
    }

    /// Secures log space for the record, which can fail, and appends it.
    pub fn log(self, log: &Log) -> Result<()> {
        let mut credit = LogCredit::default();
        log.secure(&mut credit, Self::MAX_BYTES)?;
        self.append(log, &mut credit);
        log.refund(&mut credit);
        Ok(())
    }
}
