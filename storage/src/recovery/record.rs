//! The kinds of record, told apart by the first byte of the payload.

use zerocopy::little_endian::U32;

use super::control::Timeline;
use crate::buffer::{BlockRef, PAGES_RECORD};
use crate::codec::{Fields, Put};
use crate::damage::{Damage, Rule};
use crate::error::Result;
use crate::page::FileId;
use crate::txn::{TxnRecord, Xid};
use crate::wal::{Epoch, LogFrame, Segments};

/// A decoded log record.
pub enum Record<'a> {
    /// An atomic change to one or more pages.
    Pages(Vec<BlockRef<'a>>),
    Event(Event),
    /// A record of the transaction layer, such as a commit.
    Txn(TxnRecord),
}

/// A record of the engine's own, which edits no page.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The start of a checkpoint. The end of this record is a redo point.
    Checkpoint,
    /// The first record of an epoch. Its end is a redo point too.
    BeginEpoch {
        /// The epoch of the record before this one.
        previous: Epoch,
        timeline: Timeline,
        /// The epoch's first transaction id. Any earlier transaction that has not ended is aborted.
        first_xid: Xid,
    },
    /// The removal of a data file.
    RemoveFile(FileId),
}

impl Event {
    pub(super) fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Checkpoint => out.put(&1u8),
            Self::BeginEpoch { previous, timeline, first_xid } => {
                out.put(&2u8).put(&U32::new(previous.0)).put(&timeline).put_varint(first_xid.0)
            }
            Self::RemoveFile(file) => out.put(&3u8).put(&U32::new(file.0)),
        };
        out
    }
}

impl<'a> Record<'a> {
    /// Decodes a record's payload, and reports damage if it does not decode. `segments` serves only
    /// to name the file in that report.
    pub fn of(frame: &LogFrame<'a>, segments: &Segments) -> Result<Self> {
        Self::decode(Fields(frame.payload())).ok_or_else(|| {
            let detail = format!("the record at position {} does not decode", frame.start.0);
            Damage::in_file(segments.locate(frame.start).0, Rule::RecordApplies, detail).into()
        })
    }

    fn decode(mut fields: Fields<'a>) -> Option<Self> {
        let event = match fields.take()? {
            PAGES_RECORD => return BlockRef::decode_all(fields).map(Self::Pages),
            1 => Event::Checkpoint,
            2 => Event::BeginEpoch {
                previous: Epoch(fields.take_u32()?),
                timeline: fields.take()?,
                first_xid: Xid(fields.take_varint()?),
            },
            3 => Event::RemoveFile(FileId(fields.take_u32()?)),
            kind => {
                let record = TxnRecord::decode(kind, &mut fields)?;
                return fields.finish(Self::Txn(record));
            }
        };
        fields.finish(Self::Event(event))
    }

    /// Returns whether this record, written in `epoch`, can come straight after one written in
    /// `before`. The epoch may change only at a `BeginEpoch` that names `before` as its
    /// predecessor.
    pub fn follows(&self, epoch: Epoch, before: Epoch) -> bool {
        match self {
            Self::Event(Event::BeginEpoch { previous, .. }) => *previous == before,
            _ => epoch == before,
        }
    }
}
