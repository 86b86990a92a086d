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

pub enum Record<'a> {
    Pages(Vec<BlockRef<'a>>),
    Event(Event),
    Txn(TxnRecord),
}

/// A record that changes no page.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Its end is a redo point.
    Checkpoint,
    /// The first record of its epoch, and a redo point too.
    BeginEpoch {
        previous: Epoch,
        timeline: Timeline,
        first_xid: Xid,
    },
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

    /// Whether this record, written in `epoch`, can come straight after one written in `before`.
    pub fn follows(&self, epoch: Epoch, before: Epoch) -> bool {
        match self {
            Self::Event(Event::BeginEpoch { previous, .. }) => *previous == before,
            _ => epoch == before,
        }
    }
}
