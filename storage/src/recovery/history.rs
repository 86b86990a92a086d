//! The epoch history: the log positions at which the latest epochs began. It is kept in the control
//! file.
//!
//! Two copies of a database diverge when one begins an epoch that the other does not. So a standby
//! can use the history to tell a diverged copy's log from its own, even at positions where its own
//! log has been recycled.

use crc32c::crc32c_append;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::LogPosition;
use crate::codec::{Fields, Put};
use crate::page::Lsn;
use crate::wal::Epoch;

/// How many epochs are remembered. With this many, the control file still fits in one block of most
/// file systems.
const MAX_EPOCHS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct EpochStart {
    position: U64,
    epoch: U32,
}

/// The starts of the latest epochs, oldest first. Each epoch lasts until the next begins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct EpochHistory(Vec<EpochStart>);

impl EpochHistory {
    /// The greatest length of the encoding, which is a count, the epochs and a checksum.
    pub(super) const MAX_BYTES: u64 = (4 + MAX_EPOCHS * size_of::<EpochStart>() + 4) as u64;

    /// Returns a history that knows only the epoch of the record that ends at `end`. It stands in
    /// for a stored history that is missing or does not decode.
    pub(super) fn ending_at(end: LogPosition) -> Self {
        let mut history = Self::default();
        if let Some(last_byte) = end.lsn.0.checked_sub(1) {
            history.begin(Lsn(last_byte), end.epoch);
        }
        history
    }

    /// Records that `epoch` begins at `position`. It replaces any epoch that began there or later,
    /// whose records a crash must have lost. A full history forgets its oldest epoch.
    pub(super) fn begin(&mut self, position: Lsn, epoch: Epoch) {
        self.0.retain(|start| start.position.get() < position.0);
        if self.0.len() == MAX_EPOCHS {
            self.0.remove(0);
        }
        self.0.push(EpochStart { position: position.0.into(), epoch: epoch.0.into() });
    }

    /// Returns the epoch that wrote the byte just before `end`, or `None` if the history does not
    /// go back that far.
    pub(super) fn epoch_before(&self, end: Lsn) -> Option<Epoch> {
        let start = self.0.iter().rfind(|start| start.position.get() < end.0)?;
        Some(Epoch(start.epoch.get()))
    }

    /// Encodes the history, with a checksum that also covers the control file's `header`. A new
    /// control file is written over whatever was in `control.next`, and the remains of an earlier
    /// history there must not pass for this file's.
    pub(super) fn encode(&self, header: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        out.put(&U32::new(self.0.len() as u32)).put(&self.0[..]);
        out.put(&U32::new(self.checksum(header)));
        out
    }

    pub(super) fn decode(bytes: &[u8], header: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let count = fields.take_u32().filter(|&count| (1..=MAX_EPOCHS as u32).contains(&count))?;
        let history = Self((0..count).map(|_| fields.take()).collect::<Option<_>>()?);
        (fields.take_u32()? == history.checksum(header)).then_some(history)
    }

    fn checksum(&self, header: &[u8]) -> u32 {
        crc32c_append(crc32c_append(0, header), self.0.as_bytes())
    }
}

#[test]
fn a_full_history_forgets_its_oldest_epoch_and_reads_back_only_with_its_header() {
    let mut history = EpochHistory::default();
    for number in 0..=MAX_EPOCHS as u32 {
        history.begin(Lsn(100 * u64::from(number)), Epoch(u32::MAX));
        history.begin(Lsn(100 * u64::from(number)), Epoch(number));
    }
    let epochs = [100, 101, 200, 201].map(|end| history.epoch_before(Lsn(end)));
    assert_eq!(epochs, [None, Some(Epoch(1)), Some(Epoch(1)), Some(Epoch(2))]);
    let bytes = history.encode(b"header");
    assert_eq!(bytes.len() as u64, EpochHistory::MAX_BYTES);
    assert_eq!(EpochHistory::decode(&bytes, b"header"), Some(history));
    assert_eq!(EpochHistory::decode(&bytes, b"other"), None);
}
