//! The framing of log records. A *log frame* is a payload with its 16-byte header, and has nothing
//! to do with the buffer pool's frames.
//!
//! ```text
//! | length | checksum | epoch | durable lag | payload |
//! ```
//!
//! The checksum also covers the record's position in the log. So the old records in a recycled
//! segment, which were written for other positions, never pass for new ones.

use crc32c::crc32c_append;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::page::Lsn;

pub const HEADER_BYTES: usize = size_of::<LogFrameHeader>();
/// The limit on a record's length, with its header. It is well above the largest real record, which
/// is five 32 KiB page images with their edits.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// The random id of an *epoch*, which is one stretch of the log: all that a primary writes between
/// opening the database, or being promoted, and stopping.
///
/// Every record carries its epoch's id. That tells current records from stale ones that a crash
/// left beyond the log's end, and tells apart the logs of two copies that have diverged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub u32);

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct LogFrameHeader {
    /// The length of the whole record, including this header.
    length: U32,
    checksum: U32,
    epoch: U32,
    /// How many bytes before this record's start the log was known to be durable when the record
    /// was appended. `u32::MAX` means that the distance does not fit, and claims nothing.
    durable_lag: U32,
}

impl LogFrameHeader {
    /// Extends the payload's checksum over the record's position and the header's other fields.
    #[inline]
    fn checksum(&self, start: Lsn, payload_checksum: u32) -> u32 {
        let fields = [self.length, self.epoch, self.durable_lag];
        let mut covered = [0; 20];
        covered[..8].copy_from_slice(&start.0.to_le_bytes());
        covered[8..].copy_from_slice(fields.as_bytes());
        crc32c_append(payload_checksum, &covered)
    }
}

/// A record's contents and their checksum. The checksum is computed here so that the work is done
/// before the record has a place, when nobody can be waiting for it.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    bytes: &'a [u8],
    checksum: u32,
}

impl<'a> Payload<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        assert!(
            HEADER_BYTES + bytes.len() <= MAX_RECORD_BYTES,
            "no reader would accept this record"
        );
        Self { bytes, checksum: crc32c_append(0, bytes) }
    }

    fn framed_bytes(self) -> usize {
        HEADER_BYTES + self.bytes.len()
    }

    /// Returns the header for a record that starts at `start`. `durable` is how far the log is
    /// durable at present.
    #[inline]
    pub(super) fn header(self, start: Lsn, epoch: Epoch, durable: Lsn) -> [u8; HEADER_BYTES] {
        let mut header = LogFrameHeader {
            length: U32::new(self.framed_bytes() as u32),
            checksum: U32::ZERO,
            epoch: epoch.0.into(),
            durable_lag: u32::try_from(start.0 - durable.0).unwrap_or(u32::MAX).into(),
        };
        header.checksum.set(header.checksum(start, self.checksum));
        zerocopy::transmute!(header)
    }
}

/// A record that is being appended.
#[derive(Clone, Copy)]
pub enum NewRecord<'a> {
    /// It gets its header once its place is known.
    Own(Payload<'a>),
    /// A standby's copy of its primary's record, which keeps its header and its place.
    Copy(&'a LogFrame<'a>),
}

impl<'a> NewRecord<'a> {
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        match self {
            Self::Own(payload) => payload.bytes,
            Self::Copy(frame) => frame.payload(),
        }
    }

    #[inline]
    pub fn framed_bytes(self) -> usize {
        HEADER_BYTES + self.payload().len()
    }
}

/// A record that has been read back, and whose checksum is good.
#[derive(Clone, Copy)]
pub struct LogFrame<'a> {
    pub start: Lsn,
    pub epoch: Epoch,
    /// How far the log was known to be durable when this record was appended.
    pub known_durable: Lsn,
    /// The whole record, including its header.
    pub bytes: &'a [u8],
}

impl<'a> LogFrame<'a> {
    pub fn end(&self) -> Lsn {
        self.start.plus(self.bytes.len())
    }

    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[HEADER_BYTES..]
    }
}

/// Why there is no record at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFrameError {
    /// The bytes end too soon. With more of them, there may be a record.
    Incomplete,
    /// The length is impossible or the checksum is wrong, so more bytes would not help.
    Invalid,
}

/// Collects log bytes as they arrive from a file or a stream, and parses them into records.
pub struct LogFrameBuffer {
    bytes: Vec<u8>,
    consumed: usize,
    position: Lsn,
}

impl LogFrameBuffer {
    pub fn new(position: Lsn) -> Self {
        Self { bytes: Vec::new(), consumed: 0, position }
    }

    /// Returns the log position of the first unread byte, where the next record should start.
    pub fn position(&self) -> Lsn {
        self.position
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.extend_from_slice(bytes);
    }

    /// Skips `count` bytes, or all the unread bytes if there are fewer.
    pub fn skip(&mut self, count: usize) {
        let count = count.min(self.unread().len());
        self.consumed += count;
        self.position = self.position.plus(count);
    }

    /// Skips to the next position at which a header would have `epoch` in its epoch field. If there
    /// is none, it keeps only the last few bytes, which may be the start of such a header.
    pub(super) fn skip_to_epoch(&mut self, epoch: Epoch) {
        let fields =
            self.unread().get(std::mem::offset_of!(LogFrameHeader, epoch)..).unwrap_or_default();
        let found = fields.windows(4).position(|field| field == epoch.0.to_le_bytes());
        self.skip(found.unwrap_or(fields.len().saturating_sub(3)));
    }

    /// Returns what would be the payload of a record at `start`, if all of it has arrived.
    #[inline]
    pub(crate) fn unverified_payload_at(&self, start: Lsn) -> Option<&[u8]> {
        let bytes = self.unread().get(start.0.checked_sub(self.position.0)? as usize..)?;
        let (header, _) = LogFrameHeader::read_from_prefix(bytes).ok()?;
        bytes.get(HEADER_BYTES..header.length.get() as usize)
    }

    /// Parses and verifies the record at the current position, without consuming it.
    pub fn peek(&self) -> Result<LogFrame<'_>, LogFrameError> {
        let (header, _) = LogFrameHeader::read_from_prefix(self.unread())
            .map_err(|_| LogFrameError::Incomplete)?;
        let length = header.length.get() as usize;
        if !(HEADER_BYTES..=MAX_RECORD_BYTES).contains(&length) {
            return Err(LogFrameError::Invalid);
        }
        let start = self.position;
        let bytes = self.unread().get(..length).ok_or(LogFrameError::Incomplete)?;
        if header.checksum != header.checksum(start, crc32c_append(0, &bytes[HEADER_BYTES..])) {
            return Err(LogFrameError::Invalid);
        }
        let known_durable = match header.durable_lag.get() {
            u32::MAX => Lsn(0),
            lag => Lsn(start.0.saturating_sub(lag.into())),
        };
        Ok(LogFrame { start, epoch: Epoch(header.epoch.get()), known_durable, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framed() -> Vec<u8> {
        [&Payload::new(b"payload").header(Lsn(100), Epoch(7), Lsn(60))[..], b"payload"].concat()
    }

    fn buffer(position: u64, bytes: &[u8]) -> LogFrameBuffer {
        let mut buffer = LogFrameBuffer::new(Lsn(position));
        buffer.push(bytes);
        buffer
    }

    #[test]
    fn a_record_reads_back_only_at_its_own_position() {
        let here = buffer(100, &framed());
        let frame = here.peek().unwrap();
        assert_eq!((frame.payload(), frame.epoch), (&b"payload"[..], Epoch(7)));
        assert_eq!((frame.known_durable, frame.end()), (Lsn(60), Lsn(123)));
        assert_eq!(buffer(101, &framed()).peek().err(), Some(LogFrameError::Invalid));
    }

    #[test]
    fn a_cut_or_changed_record_is_not_read() {
        for at in 0..framed().len() {
            assert_eq!(buffer(100, &framed()[..at]).peek().err(), Some(LogFrameError::Incomplete));
            let mut changed = framed();
            changed[at] ^= 0x10;
            assert!(buffer(100, &changed).peek().is_err());
        }
    }

    #[test]
    fn a_zero_or_huge_length_is_refused_without_waiting_for_more() {
        for length in [0, HEADER_BYTES as u32 - 1, MAX_RECORD_BYTES as u32 + 1, u32::MAX] {
            let mut bytes = framed();
            bytes[..4].copy_from_slice(&length.to_le_bytes());
            assert_eq!(buffer(100, &bytes).peek().err(), Some(LogFrameError::Invalid));
        }
    }
}
