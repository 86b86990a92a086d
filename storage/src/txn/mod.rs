//! Transactions: ids, snapshots, commit status, table locks, validation and waiting.
//!
//! Each connection has a [`Txn`], which runs one transaction after another. They all share one
//! [`Registry`].
//!
//! # Words
//!
//! - A transaction gets an id ([`Xid`]) when it takes its first table lock, which it does in order
//!   to write, or as it begins if it is exclusive. It is *running* from then until it *ends*, by
//!   committing or aborting. A transaction that takes no table lock has no id.
//! - A *snapshot* records which ids had ended at one moment. A transaction sees the work of those
//!   that committed, and its own.
//! - The *horizon* is an id such that all earlier ids have ended in every snapshot, present or
//!   future. ([`PageReuseHorizon`] is a separate mechanism, which protects deleted B-tree pages.)
//! - *Vacuum* is the table layer's pass that removes the row versions that no snapshot can see, and
//!   freezes others.
//! - To *freeze* a row version is to erase its creator's id, once every snapshot sees that creator.
//! - A *read set* and a *write set* hold the keys and ranges that a transaction has read and
//!   written.
//! - To *flush* the log is to sync it, write it or do nothing, as the user's `Durability` says.
//! - To *publish* a logged commit is to end its id, so that new snapshots see it. To *abandon* one,
//!   after a failed flush, is to end its id as aborted in memory, although its record may survive.
//! - The *ring* holds one *aborted* bit for each id whose status is kept, and reuses the places of
//!   older ids.
//! - The *catalog* is the table layer's list of definitions. This layer tracks only its version.
//! - A *reservation* holds up the writers of the keys that a retried transaction needs, so that it
//!   does not starve: see `reservation`.
//! - An *epoch* is the stretch of the log that a primary writes between opening or promotion and
//!   stopping: see [`Epoch`](crate::wal::Epoch).
//!
//! # Rules
//!
//! 1. One mutex, the registry's, puts commits in order, and every snapshot is a prefix of that
//!    order. A writer normally takes it once, to validate and log its commit. It gets its id, locks
//!    its tables and publishes its commit without it: see `fast_path`.
//! 2. An id that has ended has committed, unless its aborted bit is set. The bit is set in the
//!    critical section that ends the id, before any snapshot can show that it has ended, and is
//!    read without a lock.
//! 3. A commit is first logged, then flushed, and only then published. In between, validation and
//!    checkpoints count it as committed, while snapshots and waiters count it as running (scenario
//!    `txn/delete-vs-unique-insert`). A commit with no changes skips the flush.
//! 4. Unless the database crashes or halts, every id ends with a commit or an abort record, which
//!    gives its outcome. So when a standby meets a new id in the log, it can take the lower ids
//!    that it has not met as running, and wait for their records.
//! 5. The control file holds the commit status as of its checkpoint, and redo brings that up to
//!    date. A crash leaves ids with no final record: the start of the next epoch aborts them.
//! 6. Once vacuum has frozen or removed every mention of the ids before some point, their status is
//!    dropped.
//! 7. A connection keeps its last snapshot, and adds to it the commits that it has missed. That
//!    takes no lock, and writes only to the connection's own slot: see `recent_commits`.
//! 8. Every transaction keeps a write set, and a serializable one keeps a read set too. At commit,
//!    the read set is validated against the write sets of the commits that its snapshot does not
//!    include: see `commit`.
//!
//! # Lock order
//!
//! The registry's mutex comes after every page latch and before the log's locks. So a thread may
//! ask for a transaction's status while it holds a latch, and may append a record while it holds
//! the mutex. It must release its latches before it waits for another transaction.
//!
//! # Example
//!
//! Ids 5 and 7 are running, and 9 is the next to be given out. A snapshot that is taken then has
//! `oldest = 5`, `next = 9` and `running = [5, 7]`:
//!
//! ```text
//! id        ..5    5     6     7     8     9..
//! ended?    yes    no    yes   no    yes   no
//! ```
//!
//! It sees the work of 6, of 8 and of the ids before 5, except for any whose aborted bit is set. It
//! never sees the work of 5 or 7, even after they commit. While it is held, the horizon cannot pass
//! 5.

mod ages;
mod commit;
mod fast_path;
mod history;
mod horizon;
mod keys;
mod progress;
mod recent_commits;
mod record;
mod redo;
mod registry;
mod reservation;
mod snapshot_slots;
mod status;
mod table_locks;
mod viewpoint;
mod waiting;

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use latchwork_facade::sync::thread::ThreadId;
use latchwork_facade::sync::unmodelled::Arc;

use crate::buffer::Pool;
use crate::error::{Error, Result};
use crate::wal::LogCredit;
pub use ages::{HeldSnapshot, SnapshotAges};
pub use commit::Changes;
use fast_path::FastPath;
pub use horizon::{HorizonReader, PageReuseHorizon};
pub use keys::{KeyRange, KeySet, KeySpace};
use progress::Progress;
use recent_commits::{CommitNumber, Generation};
pub use record::TxnRecord;
pub use registry::{Registry, RegistryTuning};
use reservation::Reservation;
use snapshot_slots::SnapshotSlot;
pub use status::{RING_BITS, StatusSummary};
pub use table_locks::TableLock;
pub use viewpoint::Viewpoint;
pub use waiting::Timeout;

/// A transaction's id. Ids start at one, and are never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Xid(pub u64);

impl Xid {
    /// Stands for no transaction, and sorts before every real id.
    pub const NONE: Self = Self(0);
    pub const FIRST: Self = Self(1);
}

/// A table's identity, which stays the same when its name or its files change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(pub u32);

impl TableId {
    pub const CATALOG: Self = Self(0);
}

/// A counter that grows with each committed change to the catalog. Zero means that there has never
/// been one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CatalogVersion(pub u64);

/// A record of which transactions had ended at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Every id before this one had ended.
    pub oldest: Xid,
    /// No id from this one on had ended.
    next: Xid,
    /// The ids before `next` that were running, in ascending order.
    running: Vec<Xid>,
    pub catalog: CatalogVersion,
    /// Whether it was taken on a standby. The primary does not know of such a snapshot, and may
    /// remove data that it can see.
    pub is_on_standby: bool,
    /// Tells whether the snapshot can be brought up to date (rule 7). With `None` it never can.
    generation: Option<Generation>,
    /// The snapshot includes the commits up to this one.
    last_commit: CommitNumber,
}

impl Snapshot {
    #[inline]
    fn has_ended(&self, xid: Xid) -> bool {
        xid < self.oldest || xid < self.next && self.running.binary_search(&xid).is_err()
    }
}

/// The present status of a transaction, from the point of view of the one that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XidStatus {
    /// It is the asking transaction itself, or it committed before that one's snapshot.
    Seen,
    /// It committed after the asking transaction's snapshot was taken.
    CommittedSince,
    Running(Xid),
    Aborted,
}

/// How a transaction has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxnOutcome {
    Committed,
    Aborted,
}

/// Limits on the time and the memory that transactions take.
#[derive(Clone, Copy, Debug)]
pub struct TxnLimits {
    pub lock_timeout: Duration,
    /// The memory limit of a transaction's read set. Its write set has the same limit again.
    pub key_set_bytes: usize,
    /// The memory limit of the commit history, which keeps the write sets of the commits that some
    /// snapshot does not include.
    pub history_bytes: usize,
}

/// One connection's transaction state. It is reused for each transaction in turn.
pub struct Txn {
    pub registry: Arc<Registry>,
    pool: Arc<Pool>,
    pub limits: TxnLimits,
    pub snapshot: Snapshot,
    /// Where the connection announces its snapshot, so that the horizon does not pass it.
    snapshot_slot: Arc<SnapshotSlot>,
    holds_snapshot: bool,
    fast_path: Arc<FastPath>,
    id: Option<Xid>,
    /// Log space that is set aside for the commit or abort record, so that ending the transaction
    /// cannot fail on a full disk.
    credit: LogCredit,

    pub is_serializable: bool,
    /// Whether the transaction has asked for `TableLock::Everything`.
    is_exclusive: bool,
    /// The read set. It is kept until the next `begin`, so that `reserve_reads` can use it after a
    /// conflict.
    reads: RefCell<KeySet>,
    /// While this is set, reads are left out of the read set.
    pub skips_reads: Cell<bool>,
    writes: RefCell<KeySet>,
    /// How many row versions the transaction has deleted or replaced.
    superseded: Cell<u64>,
    /// How often the connection has restored deleted rows: see [`Viewpoint`].
    restorations: u64,

    pub timeout: Timeout,
    /// The table that the current statement is writing or waiting for. The error of a failed wait
    /// names it.
    pub subject: Cell<Option<TableId>>,
    /// Set if the transaction must end before a call on this thread returns, and so cannot move to
    /// another thread. Deadlock detection uses it: see `waiting`.
    confined_to: Option<ThreadId>,
    progress: Arc<Progress>,
    /// Whether a call has begun that `progress` does not show yet.
    is_new_call: Cell<bool>,
    /// This connection's reservation, which lasts from one attempt at a transaction to the next.
    reservation: Option<Reservation>,
    /// How many attempts have failed although they gave the reservation no new key, and no other
    /// reservation was ahead of it. See rule 4 in `reservation`.
    unexplained_conflicts: u32,
    /// The reservations of other connections that this transaction must give way to.
    reservations_ahead: RefCell<Vec<Reservation>>,
}

impl Txn {
    pub fn new(registry: Arc<Registry>, pool: Arc<Pool>, limits: TxnLimits) -> Self {
        let (snapshot_slot, fast_path) = registry.connect();
        Self {
            snapshot_slot,
            fast_path,
            registry,
            pool,
            limits,
            snapshot: Snapshot::default(),
            holds_snapshot: false,
            id: None,
            credit: LogCredit::default(),
            is_serializable: false,
            is_exclusive: false,
            reads: RefCell::new(KeySet::new(limits.key_set_bytes)),
            skips_reads: Cell::new(false),
            writes: RefCell::new(KeySet::new(limits.key_set_bytes)),
            superseded: Cell::new(0),
            restorations: 0,
            timeout: Timeout { length: limits.lock_timeout, restarts_on_progress: true },
            subject: Cell::new(None),
            confined_to: None,
            progress: Arc::new(Progress::new()),
            is_new_call: Cell::new(false),
            reservation: None,
            unexplained_conflicts: 0,
            reservations_ahead: RefCell::default(),
        }
    }

    /// Resets the state for a new transaction. Call it before taking the first snapshot.
    #[inline]
    pub fn begin(&mut self, is_serializable: bool, confined_to: Option<ThreadId>) {
        self.is_serializable = is_serializable;
        self.is_exclusive = false;
        self.confined_to = confined_to;
        self.timeout = Timeout { length: self.limits.lock_timeout, restarts_on_progress: true };
        self.subject.set(None);
        self.skips_reads.set(false);
        self.reads.get_mut().clear();
    }

    /// Returns the read set, or `None` if reads need not be recorded. Only a serializable
    /// transaction's are validated, and not on a standby, where it never writes.
    #[inline]
    pub fn reads(&self) -> Option<RefMut<'_, KeySet>> {
        let is_validated = self.is_serializable && !self.snapshot.is_on_standby;
        (is_validated && !self.skips_reads.get()).then(|| self.reads.borrow_mut())
    }

    #[inline]
    pub fn writes(&self) -> RefMut<'_, KeySet> {
        self.writes.borrow_mut()
    }

    /// Takes a snapshot, in place of any that is held.
    pub fn take_snapshot(&mut self) {
        self.holds_snapshot = true;
        self.registry.take_snapshot(&mut self.snapshot, &self.snapshot_slot);
    }

    /// Switches to a snapshot of the present, and returns the transaction's own, which the caller
    /// must put back in `self.snapshot`.
    ///
    /// The old snapshot stays announced meanwhile. It holds the horizon back, and so also protects
    /// what the new one sees from being removed.
    pub fn swap_in_latest_snapshot(&mut self) -> Snapshot {
        std::mem::replace(&mut self.snapshot, self.registry.peek())
    }

    pub fn has_id(&self) -> bool {
        self.id.is_some()
    }

    /// Returns the transaction's id. Panics unless the transaction has locked a table, which is
    /// what gives it one.
    #[inline]
    pub fn id(&self) -> Xid {
        self.id.expect("a writer has made a claim")
    }

    /// Whether the work of `xid` is visible: it committed before the snapshot, or it is this
    /// transaction.
    #[inline]
    pub fn sees(&self, xid: Xid) -> bool {
        if self.snapshot.has_ended(xid) {
            !self.registry.is_aborted(xid)
        } else {
            self.id == Some(xid)
        }
    }

    /// Returns the present status of `xid`, or `None` if that id has not been given out. Only a
    /// damaged page can name such an id.
    pub fn status_of(&self, xid: Xid) -> Option<XidStatus> {
        Some(if self.sees(xid) {
            XidStatus::Seen
        } else if !self.snapshot.has_ended(xid) && self.registry.is_running(xid)? {
            XidStatus::Running(xid)
        } else if self.registry.is_aborted(xid) {
            XidStatus::Aborted
        } else {
            XidStatus::CommittedSince
        })
    }

    /// Fails with `ReadTooOld` unless every id up to `through` had ended in this snapshot.
    ///
    /// The caller has found that pruning, freezing or index clean-up has treated the work of those
    /// ids as visible to all, which gives an older snapshot wrong answers. That can happen only on
    /// a standby, since a primary's snapshots hold the horizon back.
    #[inline]
    pub fn require_newer_than(&self, through: Xid) -> Result<()> {
        let is_too_old = self.snapshot.is_on_standby && self.snapshot.oldest <= through;
        if is_too_old { Err(Error::ReadTooOld) } else { Ok(()) }
    }

    /// Returns `read`, the outcome of a finished read of `table`. On a standby, returns
    /// `ReadTooOld` instead if replay may have removed index entries or files that the read needed.
    #[inline]
    pub fn unless_cleaned_up<T>(&self, table: TableId, read: Result<T>) -> Result<T> {
        if self.snapshot.is_on_standby {
            self.require_newer_than(self.registry.cleaned_through(table))?;
        }
        read
    }

    /// Aborts the transaction, if there is one, and releases its snapshot.
    #[inline]
    pub fn abort(&mut self) {
        if let Some(id) = self.reset() {
            self.registry.abort(&self.pool.log, &mut self.credit, id);
        }
    }

    /// Releases the snapshot and clears the connection's own state for the transaction. Returns the
    /// id, if there was one. Ending that id in the registry is the caller's job.
    #[inline]
    fn reset(&mut self) -> Option<Xid> {
        if std::mem::take(&mut self.holds_snapshot) {
            self.snapshot_slot.set(None);
        }
        let id = self.id.take()?;
        self.writes.get_mut().clear();
        self.superseded.set(0);
        self.reservations_ahead.get_mut().clear();
        Some(id)
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        self.abort();
        self.registry.disconnect(&self.snapshot_slot, &self.fast_path);
        self.pool.log.refund(&mut self.credit);
    }
}
