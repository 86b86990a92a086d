//! What can still be read from a control file that is damaged or missing.

use latchwork_facade::disk::{Disk, Mode};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::{CONTROL, READABLE_VERSIONS, StoredControl};
use crate::codec::{Fields, sealed, sealed_size};
use crate::txn::StatusSummary;

pub(crate) struct ControlRemains {
    /// The status of transactions, if it matches its own checksum.
    pub status: Option<StatusSummary>,
    /// The segment size that the header gives. Nothing vouches for it.
    pub segment_bytes: u64,
    /// Whether the header would match its checksum with a format version of this release in it. If
    /// it names a later version, that is then damage.
    pub is_of_known_format: bool,
}

impl ControlRemains {
    pub(crate) fn read(disk: &dyn Disk) -> Self {
        let read = disk.open(CONTROL, Mode::Read).and_then(|file| {
            let mut bytes = vec![0; file.size()?.min(1 << 30) as usize];
            file.read_at(0, &mut bytes).map(|_| bytes)
        });
        let bytes = read.unwrap_or_default();
        let (header, rest) =
            bytes.split_at_checked(sealed_size::<StoredControl>()).unwrap_or_default();
        let mut stored = StoredControl::read_from_prefix(header)
            .map_or_else(|_| StoredControl::new_zeroed(), |(stored, _)| stored);
        let status = rest
            .get(..stored.status_bytes.get() as usize)
            .filter(|status| stored.status_checksum == crc32c::crc32c(status))
            .and_then(|status| StatusSummary::decode(Fields(status)));
        let is_of_known_format = READABLE_VERSIONS.clone().any(|version| {
            stored.version.set(version);
            header.get(stored.as_bytes().len()..) == sealed(&stored).get(stored.as_bytes().len()..)
        });
        Self { status, segment_bytes: stored.segment_bytes.get(), is_of_known_format }
    }
}
