//! Transactions: ids, snapshots, commit status, validation and waiting.
//!
//! 1. A transaction gets an id when it first writes, and is *running* until it has ended. One lock
//!    covers the running set, so snapshots agree on the order of commits.
//! 2. An id that has ended was committed unless its *aborted* bit is set. The bit is set before the
//!    id stops running, and is read without a lock.
//! 3. A commit is logged, made as durable as was asked, and only then stops running. Being logged
//!    counts for checkpoints and for nothing else (`txn/delete-vs-unique-insert`).
//! 4. Every id ends with a record, so a standby takes the ids that it has not heard of as running.
//! 5. The control file holds the status as of its checkpoint. A new epoch aborts what was running.
//! 6. Once vacuum has frozen or removed every mention of the ids before some point, their status
//!    is dropped.
//! 7. A connection keeps its last snapshot, and uses it again if no writer has ended since. That
//!    takes no lock, and writes to nothing shared: see `holds`.
//! 8. Every transaction notes the keys that it writes, and a serializable one those that it reads.
//!    Its reads are validated as it commits: see `commit`.

mod commit;
mod history;
mod holds;
mod horizon;
mod keys;
mod progress;
mod record;
mod registry;
mod reservation;
mod status;
mod table_locks;
mod waiting;

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use latchwork_facade::sync::thread::ThreadId;
use latchwork_facade::sync::unmodelled::Arc;

use crate::buffer::Pool;
use crate::error::{Error, Result};
use crate::wal::LogCredit;
pub use commit::Changes;
use history::CommitNumber;
use holds::{Generation, SnapshotSlot};
pub use horizon::{Horizon, HorizonReader};
pub use keys::{KeyRange, KeySet, KeySpace};
use progress::Progress;
pub use record::TxnRecord;
pub use registry::Registry;
use reservation::Reservation;
pub use status::{RING_BITS, StatusSummary};
pub use table_locks::TableLock;
pub use waiting::Timeout;

/// A transaction's id. They start at one, and are never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Xid(pub u64);

impl Xid {
    /// Before every transaction.
    pub const NONE: Self = Self(0);
    pub const FIRST: Self = Self(1);
}

/// A table, whatever its name and files become.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(pub u32);

impl TableId {
    pub const CATALOG: Self = Self(0);
}

/// Grows with each committed change to the catalog. Zero means that there has never been one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CatalogVersion(pub u64);

/// Which transactions had ended at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Every id before this one had.
    pub oldest: Xid,
    next: Xid,
    /// Sorted.
    running: Vec<Xid>,
    pub catalog: CatalogVersion,
    /// Taken on a standby, where nothing holds back the removal of what it sees.
    pub is_on_standby: bool,
    generation: Option<Generation>,
    /// It includes the commits before this place in the history.
    commits: CommitNumber,
}

impl Snapshot {
    #[inline]
    fn has_ended(&self, xid: Xid) -> bool {
        xid < self.oldest || xid < self.next && self.running.binary_search(&xid).is_err()
    }
}

/// What has become of a transaction by now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XidStatus {
    /// It is the asker, or committed before the asker's snapshot.
    Seen,
    CommittedSince,
    Running(Xid),
    Aborted,
}

/// Limits on the time and the memory that transactions take.
#[derive(Clone, Copy, Debug)]
pub struct TxnLimits {
    pub lock_timeout: Duration,
    /// For a transaction's read set, and again for its write set.
    pub key_set_bytes: usize,
    /// For the write sets of all the commits that some snapshot does not include.
    pub history_bytes: usize,
}

/// One connection's transactions, one after another.
pub struct Txn {
    pub registry: Arc<Registry>,
    pool: Arc<Pool>,
    pub limits: TxnLimits,
    pub snapshot: Snapshot,
    hold: Arc<SnapshotSlot>,
    holds_snapshot: bool,
    id: Option<Xid>,
    /// For the record that ends the transaction, so that ending cannot meet a full disk.
    credit: LogCredit,

    is_serializable: bool,
    is_exclusive: bool,
    /// It outlasts a conflict, so that it can be reserved.
    reads: RefCell<KeySet>,
    writes: RefCell<KeySet>,

    pub timeout: Timeout,
    /// The table that the statement in progress writes or waits for, for an error to name.
    pub subject: Cell<Option<TableId>>,
    /// The thread inside whose call the transaction must end, if there is one.
    confined_to: Option<ThreadId>,
    progress: Arc<Progress>,
    /// A call has begun that `progress` does not yet show.
    is_new_call: Cell<bool>,
    /// This connection's own, which lasts from one attempt to the next.
    reservation: Option<Reservation>,
    /// How often it has failed with nothing to add to the reservation, and none before it in the queue.
    unexplained_conflicts: u32,
    /// Those of others that the transaction must give way to.
    heeded: RefCell<Vec<Reservation>>,
}

impl Txn {
    pub fn new(registry: Arc<Registry>, pool: Arc<Pool>, limits: TxnLimits) -> Self {
        Self {
            hold: registry.connect(),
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
            writes: RefCell::new(KeySet::new(limits.key_set_bytes)),
            timeout: Timeout { length: limits.lock_timeout, restarts_on_progress: true },
            subject: Cell::new(None),
            confined_to: None,
            progress: Arc::new(Progress::new()),
            is_new_call: Cell::new(false),
            reservation: None,
            unexplained_conflicts: 0,
            heeded: RefCell::default(),
        }
    }

    /// Before the first snapshot of a transaction.
    #[inline]
    pub fn begin(&mut self, is_serializable: bool, confined_to: Option<ThreadId>) {
        self.is_serializable = is_serializable;
        self.is_exclusive = false;
        self.confined_to = confined_to;
        self.timeout = Timeout { length: self.limits.lock_timeout, restarts_on_progress: true };
        self.subject.set(None);
        self.reads.get_mut().clear();
    }

    /// The read set, if it will be validated. A transaction on a standby never writes, so it needs none.
    #[inline]
    pub fn reads(&self) -> Option<RefMut<'_, KeySet>> {
        (self.is_serializable && !self.snapshot.is_on_standby).then(|| self.reads.borrow_mut())
    }

    #[inline]
    pub fn writes(&self) -> RefMut<'_, KeySet> {
        self.writes.borrow_mut()
    }

    /// Takes a snapshot, in place of any that is held.
    pub fn take_snapshot(&mut self) {
        self.holds_snapshot = true;
        self.registry.take_snapshot(&mut self.snapshot, &self.hold);
    }

    /// Reads as of now, until the snapshot that is returned is put back. That one stays held, and
    /// keeps what is read from going.
    pub fn look_ahead(&mut self) -> Snapshot {
        std::mem::replace(&mut self.snapshot, self.registry.peek())
    }

    pub fn has_id(&self) -> bool {
        self.id.is_some()
    }

    #[inline]
    pub fn id(&self) -> Xid {
        self.id.expect("a writer has made a claim")
    }

    /// Whether what `xid` did is part of this transaction's view.
    #[inline]
    pub fn sees(&self, xid: Xid) -> bool {
        if self.snapshot.has_ended(xid) {
            !self.registry.is_aborted(xid)
        } else {
            self.id == Some(xid)
        }
    }

    /// `None` for an id that has not been given out, which only a damaged page can name.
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

    /// Fails if the work of ids up to `through` has been made permanent, and this snapshot may
    /// have needed to tell it apart. Only a standby's can.
    #[inline]
    pub fn require_newer_than(&self, through: Xid) -> Result<()> {
        let is_too_old = self.snapshot.is_on_standby && self.snapshot.oldest <= through;
        if is_too_old { Err(Error::ReadTooOld) } else { Ok(()) }
    }

    /// After a read: replaces its outcome if index entries or files that it needed may be gone.
    #[inline]
    pub fn unless_cleaned_up<T>(&self, table: TableId, read: Result<T>) -> Result<T> {
        if self.snapshot.is_on_standby {
            self.require_newer_than(self.registry.cleaned_through(table))?;
        }
        read
    }

    /// Does nothing if there is no transaction.
    #[inline]
    pub fn abort(&mut self) {
        if let Some(id) = self.forget() {
            self.registry.abort(&self.pool.log, &mut self.credit, id);
        }
    }

    /// The connection's part in ending a transaction. Returns the id that it had.
    #[inline]
    fn forget(&mut self) -> Option<Xid> {
        if std::mem::take(&mut self.holds_snapshot) {
            self.hold.set(None);
        }
        let id = self.id.take()?;
        self.writes.get_mut().clear();
        self.heeded.get_mut().clear();
        Some(id)
    }
}

impl Drop for Txn {
    fn drop(&mut self) {
        self.abort();
        self.registry.disconnect(&self.hold);
        self.pool.log.refund(&mut self.credit);
    }
}
