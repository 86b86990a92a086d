//! The oldest snapshot, and what it keeps vacuum from reclaiming.
//!
//! Only a database's owner knows its snapshots. So once the oldest has been held for a second, the
//! owner *reports* it in the file `snapshot`, where `latchwork stats` can read it from another
//! process. The file is rewritten each second, never synced, and removed when the snapshot goes.

use std::collections::BTreeSet;

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_facade::time::Duration;
use latchwork_storage::codec::{sealed, sealed_size, unseal};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::{IoContext, Result, if_found};
use latchwork_storage::txn::{HeldSnapshot, SnapshotAges};
use zerocopy::little_endian::U64;

use super::Tables;
use super::executor::{Executor, TxnMode};
use super::schema::Heaps;

const REPORT_FILE: &str = "snapshot";

/// The age in milliseconds, and then the other fields of [`SnapshotStats`] in order.
type StoredReport = [U64; 4];

/// The snapshot of the oldest open transaction. Until that ends, the space of whatever is deleted,
/// replaced or dropped cannot be used again, so the files grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotStats {
    /// How long it has been held. This can be about 100 ms short.
    pub age: Duration,
    /// The number of transactions that have begun to write since it was taken, or were writing then.
    pub later_writers: u64,
    /// About how many row versions, and chunks of large values, later commits have deleted or
    /// replaced. [`TableStats::held_versions`](crate::TableStats::held_versions) says where they are.
    pub held_versions: u64,
    /// The size of the files that no committed table or index uses, as after a drop or a compaction.
    pub held_file_bytes: u64,
}

impl SnapshotStats {
    /// Reads the report of the database's owner. Returns `None` if there is none.
    pub(crate) fn reported_on(disk: &dyn Disk) -> Result<Option<Self>> {
        // A read that overlaps the owner's write can be torn.
        const READS: usize = 8;
        let file = if_found(disk.open(REPORT_FILE, Mode::Read)).io_context("open", REPORT_FILE)?;
        let Some(file) = file else { return Ok(None) };
        for _ in 0..READS {
            let mut bytes = [0; sealed_size::<StoredReport>()];
            if file.read_at(0, &mut bytes).io_context("read", REPORT_FILE)? == 0 {
                return Ok(None);
            }
            if let Some(stored) = unseal::<StoredReport>(&bytes) {
                let [age, later_writers, held_versions, held_file_bytes] = stored.map(U64::get);
                let age = Duration::from_millis(age);
                return Ok(Some(Self { age, later_writers, held_versions, held_file_bytes }));
            }
        }
        Err(Damage::in_file(REPORT_FILE, Rule::Checksum, "its checksum is wrong").into())
    }

    fn report_on(self, disk: &dyn Disk) -> Result<()> {
        let age = self.age.as_millis().try_into().unwrap_or(u64::MAX);
        let stored: StoredReport =
            [age, self.later_writers, self.held_versions, self.held_file_bytes].map(U64::new);
        let file = disk.open(REPORT_FILE, Mode::Create).io_context("create", REPORT_FILE)?;
        file.write_at(0, &sealed(&stored)).io_context("write", REPORT_FILE)
    }
}

#[derive(Default)]
pub(super) struct SnapshotWatch {
    ages: SnapshotAges,
    report: ReportState,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ReportState {
    /// An owner that crashed may have left one.
    #[default]
    Unknown,
    Absent,
    /// It was last written for a snapshot of this many whole seconds.
    Written(u64),
}

impl Tables {
    pub(crate) fn oldest_snapshot(self: &Arc<Self>) -> Result<Option<SnapshotStats>> {
        // The lock is held throughout, so that no other look finds the snapshot that `measure` takes.
        let mut watch = self.snapshot_watch.lock();
        watch.ages.oldest(&self.engine.registry).map(|held| self.measure(held)).transpose()
    }

    /// A step of background work: notices new snapshots, and keeps the report up to date.
    pub(crate) fn watch_snapshots_step(self: &Arc<Self>) -> Result<()> {
        let disk = &*self.engine.pool.log.segments.disk;
        let mut watch = self.snapshot_watch.lock();
        let held = watch.ages.oldest(&self.engine.registry).filter(|it| it.age.as_secs() > 0);
        let due = held.map_or(ReportState::Absent, |it| ReportState::Written(it.age.as_secs()));
        if std::mem::replace(&mut watch.report, due) == due {
            return Ok(());
        }
        let done = match held {
            Some(held) => self.measure(held).and_then(|stats| stats.report_on(disk)),
            None => if_found(disk.remove(REPORT_FILE)).io_context("remove", REPORT_FILE).map(drop),
        };
        done.inspect_err(|_| watch.report = ReportState::Unknown)
    }

    fn measure(self: &Arc<Self>, held: HeldSnapshot) -> Result<SnapshotStats> {
        // A standby removes whatever its primary does, so its snapshots keep no files.
        let is_standby = self.engine.registry.is_standby();
        Ok(SnapshotStats {
            age: held.age,
            later_writers: held.later_writers,
            held_versions: held.superseded,
            held_file_bytes: if is_standby { 0 } else { self.unused_file_bytes()? },
        })
    }

    fn unused_file_bytes(self: &Arc<Self>) -> Result<u64> {
        let pool = &self.engine.pool;
        let mut unused = BTreeSet::from_iter(pool.files.list()?);
        let mut executor = Executor::new(Arc::clone(self));
        executor.begin(TxnMode::Snapshot, None)?;
        let named = executor.catalog.named_files().into_iter().map(|(file, ..)| file);
        named.chain(Heaps::OF_CATALOG.files()).for_each(|file| _ = unused.remove(&file));
        let pages = unused.into_iter().map(|file| Ok(pool.files.page_count(file)?.unwrap_or(0)));
        Ok(pages.sum::<Result<u64>>()? * pool.config.page_size as u64)
    }
}
