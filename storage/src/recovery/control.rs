//! The control file, which identifies the database and says where recovery starts.
//!
//! It has three parts, each with a checksum: a fixed header, the status of transactions, and the
//! epoch history. A new version is written to `control.next`, synced and renamed over `control`, so
//! a crash leaves either the old file or the new one, never a torn one.
//!
//! A renaming frees the old file's space, which another program may take. So once the disk has had
//! no room for a spare, the two files exchange their names instead.

mod remains;

use std::io::ErrorKind;
use std::ops::RangeInclusive;

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::{random_u64, unmodelled::Arc};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::history::EpochHistory;
use crate::codec::{Fields, sealed, sealed_size, unseal};
use crate::damage::{Damage, Rule};
use crate::error::{Details, Error, IoContext, Result, if_found};
use crate::page::{FileId, Lsn, PAGE_SIZES};
use crate::txn::StatusSummary;
use crate::wal::{Epoch, Health, Log, LogFile, Need, Segments};
pub(super) use remains::ControlRemains;

pub(super) const CONTROL: &str = "control";
/// Marks a copy of a database that is still being made, and becomes its control file at the end.
pub(super) const UNFINISHED_CONTROL: &str = "control.unfinished";
const NEXT_CONTROL: &str = "control.next";
/// A file that only holds disk space, to become `control.next` when the disk is full.
const SPARE_CONTROL: &str = "control.spare";
/// Extra room for the next control file, which may list more aborted transactions than this one.
const STATUS_SLACK_BYTES: u64 = 256;
const MAGIC: [u8; 8] = *b"LATCHWRK";
pub(super) const FORMAT_VERSION: u32 = 2;
/// The versions that this release reads. Whatever is valid in one is valid in the next, so a database
/// migrates when its control file is next written, which opening does before it writes any record.
pub(super) const READABLE_VERSIONS: RangeInclusive<u32> = 1..=FORMAT_VERSION;
/// A format version above this is reported as damage, and not as the work of a later release.
const LAST_POSSIBLE_VERSION: u32 = 255;

/// The state of a database, as its control file records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Closed cleanly: the log ends at the redo point.
    Closed,
    /// A primary that is open, or that stopped without closing.
    Primary,
    /// A backup or a standby. It takes records only from a primary's log, until it is promoted.
    Standby,
}

/// Identifies a branch of the database's history. Each promotion of a standby starts a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Timeline {
    /// Starts at 1, and goes up by one at each promotion.
    pub number: U32,
    /// A random number, which tells apart two promotions from the same parent timeline.
    pub id: U32,
    /// The log position at which this timeline branched off.
    pub start: U64,
}

/// A record boundary, with the epoch of the record that ends there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogPosition {
    pub lsn: Lsn,
    pub epoch: Epoch,
}

/// The decoded contents of the control file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    /// Whether the file has an earlier format version than the one that this release writes.
    pub(super) is_outdated: bool,
    /// A random number that a database shares only with its copies.
    pub database_id: u64,
    pub page_size: usize,
    pub segment_bytes: u64,
    pub role: Role,
    pub timeline: Timeline,
    /// The redo point of the last completed checkpoint, where recovery starts.
    pub redo: LogPosition,
    /// On a primary, the only epoch that records past the redo point may have.
    pub writing_epoch: Epoch,
    /// The log was durable at least this far.
    pub durable: Lsn,
    /// The log's end when connections last stopped without logging their pending counts, such as
    /// changes to a hash index's count of entries. Counts taken before this must be taken again.
    pub last_crash: Lsn,
    /// The status of transactions, as it was at some moment between the redo point and `durable`.
    pub status: StatusSummary,
    pub(super) history: EpochHistory,
}

/// The control file's header, as it is stored.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct StoredControl {
    magic: [u8; 8],
    version: U32,
    role: U32,
    page_size: U32,
    timeline: Timeline,
    /// The epoch at the redo point, and the writing epoch.
    epochs: [U32; 2],
    database_id: U64,
    segment_bytes: U64,
    /// The redo point, the durable position and the last crash.
    positions: [U64; 3],
    /// The length of the encoded transaction status, which follows the header's checksum.
    status_bytes: U32,
    status_checksum: U32,
}

const ROLES: [Role; 3] = [Role::Closed, Role::Primary, Role::Standby];

/// Returns whether the directory has a control file, finished or not, a data file or a log segment.
pub(super) fn holds_a_database(disk: &dyn Disk) -> Result<bool> {
    let is_ours = |name: &String| {
        [CONTROL, UNFINISHED_CONTROL].contains(&name.as_str())
            || FileId::from_name(name).is_some()
            || LogFile::from_name(name).is_some()
    };
    Ok(disk.list().io_context("list", disk.location())?.iter().any(is_ours))
}

pub(super) fn missing_control() -> Error {
    let detail = "it is missing: the directory is damaged, or is an unfinished backup";
    Damage::in_file(CONTROL, Rule::ControlExists, detail).into()
}

/// Reads the control file of a database that must already exist, so that a mistyped path is refused
/// before anything is created. Data or log files without a control file are reported as damage.
pub fn require_database(disk: &dyn Disk) -> Result<Control> {
    match Control::read_existing(disk) {
        Err(Error::NotFound(_)) if holds_a_database(disk).unwrap_or(false) => {
            Err(missing_control())
        }
        read => read,
    }
}

/// Swaps the names of the control file and the next one. Returns false if the disk cannot do that.
fn exchange_with_next(disk: &dyn Disk) -> Result<bool> {
    match disk.exchange(NEXT_CONTROL, CONTROL) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
        exchanged => exchanged.io_context("rename", NEXT_CONTROL).map(|()| true),
    }
}

impl Control {
    pub(super) fn of_new_database(page_size: usize, segment_bytes: u64) -> Self {
        Self {
            is_outdated: false,
            database_id: random_u64(),
            page_size,
            segment_bytes,
            role: Role::Closed,
            timeline: Timeline { number: 1.into(), id: 0.into(), start: 0.into() },
            redo: LogPosition { lsn: Lsn(0), epoch: Epoch(0) },
            writing_epoch: Epoch(0),
            durable: Lsn(0),
            last_crash: Lsn(0),
            status: StatusSummary::default(),
            history: EpochHistory::default(),
        }
    }

    pub(super) fn segments(&self, disk: &Arc<dyn Disk>) -> Segments {
        Segments { disk: Arc::clone(disk), size: self.segment_bytes }
    }

    pub(super) fn read_existing(disk: &dyn Disk) -> Result<Self> {
        Self::read(disk)?.ok_or_else(|| {
            Error::NotFound(
                Details::new(format!("a database at {}", disk.location())).at(&disk.location()),
            )
        })
    }

    /// Reads and verifies the control file. Returns `None` if there is none.
    pub(super) fn read(disk: &dyn Disk) -> Result<Option<Self>> {
        // After an exchange, the owner overwrites the old file, which a backup may still be reading.
        match Self::read_once(disk) {
            Err(Error::Damaged(_)) => Self::read_once(disk),
            read => read,
        }
    }

    fn read_once(disk: &dyn Disk) -> Result<Option<Self>> {
        let damage = |rule, detail| Error::from(Damage::in_file(CONTROL, rule, detail));
        let Some(file) = if_found(disk.open(CONTROL, Mode::Read)).io_context("open", CONTROL)?
        else {
            return Ok(None);
        };
        let mut bytes = [0; sealed_size::<StoredControl>()];
        file.read_at(0, &mut bytes).io_context("read", CONTROL)?;
        // The magic and the version keep their places in every format.
        let mut start = Fields(&bytes);
        match (start.take(), start.take_u32()) {
            (Some(MAGIC), Some(version)) if READABLE_VERSIONS.contains(&version) => {}
            (Some(MAGIC), Some(found @ 1..=LAST_POSSIBLE_VERSION)) => {
                return Err(Error::UnknownFormat { found, supported: FORMAT_VERSION });
            }
            _ => return Err(damage(Rule::Checksum, "it is not a Latchwork control file")),
        }
        let bad_checksum = || damage(Rule::Checksum, "its checksum is wrong");
        let stored: StoredControl = unseal(&bytes).ok_or_else(bad_checksum)?;
        let status_bytes = u64::from(stored.status_bytes.get());
        let size = file.size().io_context("measure", CONTROL)?;
        let mut rest = vec![0; size.min(status_bytes + EpochHistory::MAX_BYTES) as usize];
        file.read_at(bytes.len() as u64, &mut rest).io_context("read", CONTROL)?;
        let (status, history) =
            rest.split_at_checked(status_bytes as usize).ok_or_else(bad_checksum)?;
        if stored.status_checksum != crc32c::crc32c(status) {
            return Err(bad_checksum());
        }
        Self::decode(&stored, status, history)
            .map(Some)
            .ok_or_else(|| damage(Rule::PageLayout, "its fields are out of range"))
    }

    fn decode(stored: &StoredControl, status: &[u8], history: &[u8]) -> Option<Self> {
        let [redo_epoch, writing_epoch] = stored.epochs.map(|epoch| Epoch(epoch.get()));
        let [redo, durable, last_crash] = stored.positions.map(|position| Lsn(position.get()));
        let redo = LogPosition { lsn: redo, epoch: redo_epoch };
        let control = Self {
            is_outdated: stored.version != FORMAT_VERSION,
            database_id: stored.database_id.get(),
            page_size: stored.page_size.get() as usize,
            segment_bytes: stored.segment_bytes.get(),
            role: *ROLES.get(stored.role.get() as usize)?,
            timeline: stored.timeline,
            redo,
            writing_epoch,
            durable,
            last_crash,
            status: StatusSummary::decode(Fields(status))?,
            history: EpochHistory::decode(history, stored.as_bytes())
                .unwrap_or_else(|| EpochHistory::ending_at(redo)),
        };
        let is_sound = PAGE_SIZES.contains(&control.page_size)
            && crate::wal::SEGMENT_BYTES.contains(&control.segment_bytes)
            && redo.lsn <= durable
            && durable.0 < 1 << 62;
        is_sound.then_some(control)
    }

    /// Allocates disk space for the next two control files, so that on a full disk the file can
    /// still be replaced twice: at closing, and at the next opening. If there is no room for
    /// `control.next`, the spare takes its place.
    pub(super) fn keep_room_for_next(&self, disk: &dyn Disk) -> std::io::Result<()> {
        let bytes = self.encode().len() as u64 + STATUS_SLACK_BYTES;
        let make_room = |name| disk.open(name, Mode::Create)?.allocate(bytes);
        match make_room(NEXT_CONTROL) {
            Ok(()) => make_room(SPARE_CONTROL),
            Err(_) => disk.rename(SPARE_CONTROL, NEXT_CONTROL),
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut status = Vec::new();
        self.status.encode(&mut status);
        let stored = StoredControl {
            magic: MAGIC,
            version: FORMAT_VERSION.into(),
            role: (self.role as u32).into(),
            page_size: (self.page_size as u32).into(),
            timeline: self.timeline,
            epochs: [self.redo.epoch, self.writing_epoch].map(|epoch| epoch.0.into()),
            database_id: self.database_id.into(),
            segment_bytes: self.segment_bytes.into(),
            positions: [self.redo.lsn, self.durable, self.last_crash].map(|lsn| lsn.0.into()),
            status_bytes: (status.len() as u32).into(),
            status_checksum: crc32c::crc32c(&status).into(),
        };
        [sealed(&stored), status, self.history.encode(stored.as_bytes())].concat()
    }

    /// Gives a new database its control file, atomically and durably.
    pub(super) fn write(&self, disk: &dyn Disk, health: &Health) -> Result<()> {
        self.write_next(disk, health)?;
        disk.rename(NEXT_CONTROL, CONTROL).io_context("rename", NEXT_CONTROL)?;
        health.halt_on_error(disk.sync_names().io_context("sync", disk.location()))
    }

    /// Replaces the control file of an open database, atomically and durably. After an error the file
    /// is either the old one or this one. A failed sync halts the database.
    ///
    /// The names must have been synced since the database was opened. Otherwise an earlier process's
    /// exchange might not be durable, and this would overwrite what a crash brings back as `control`.
    pub(super) fn replace(&self, log: &Log) -> Result<()> {
        let disk = &*log.segments.disk;
        log.with_room(Need::Essential, || self.write_next(disk, &log.health))?;
        let spare = if_found(disk.open(SPARE_CONTROL, Mode::Read).and_then(|file| file.size()));
        let has_spare = spare.io_context("measure", SPARE_CONTROL)?.is_some_and(|bytes| bytes > 0);
        if has_spare || !exchange_with_next(disk)? {
            disk.rename(NEXT_CONTROL, CONTROL).io_context("rename", NEXT_CONTROL)?;
        }
        log.health.halt_on_error(disk.sync_names().io_context("sync", disk.location()))
    }

    fn write_next(&self, disk: &dyn Disk, health: &Health) -> Result<()> {
        let file = disk.open(NEXT_CONTROL, Mode::Create).io_context("create", NEXT_CONTROL)?;
        file.write_at(0, &self.encode()).io_context("write", NEXT_CONTROL)?;
        health.halt_on_error(file.sync().io_context("sync", NEXT_CONTROL))
    }
}
