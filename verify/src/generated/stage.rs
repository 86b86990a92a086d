//! The set-up of one execution, and the state that its actors share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use latchwork::{Database, Error, Standby};
use latchwork_harness::{Broken, Cast, Fault, Outcome, Play, Program, SimDisk, actor_name};

use super::client::Client;
use super::contention::{ActorCounter, CounterGuard};
use super::journal::Journal;
use super::model::{StoreModel, TransactionNumber};
use super::operations::{Exit, Filter, Kind, Machine, Op, Read, Task, Write};
use super::statements::{Attempt, Failure};
use super::world::{WRAPPING_RING_BITS, WorldImage};
use crate::fixture::aftermath::opened;
use crate::fixture::shorthand::{open_database, open_standby};
use crate::fixture::{locked, unless_disk_failed};

/// Which disk the crash checker injects faults into, and which faults it tries.
#[derive(Clone, Copy)]
pub(super) enum ExploredFaults {
    None,
    OnPrimary(&'static [Fault]),
    OnStandby(&'static [Fault]),
}

/// The standby, with its disk and the progress of its replay or promotion.
pub(super) struct Replica {
    pub disk: SimDisk,
    /// A handle for reading, which works both before and after a promotion.
    pub database: Database,
    /// An actor takes the standby out for as long as it replays, and for good if it promotes it.
    pub standby: Mutex<Option<Standby>>,
    /// Set when a promotion begins, and never cleared.
    pub is_promoting: AtomicBool,
    /// After a successful promotion, the number of the copy that stands for it in the model.
    pub promotion: Mutex<Option<TransactionNumber>>,
    /// Counts each start and each end of a replay or a promotion, so it is odd during one.
    pub replays: AtomicUsize,
}

/// How a disk that has been kept for the final check was made, and so how to open it.
#[derive(Clone, Copy, Hash)]
pub(super) enum CopyKind {
    Backup,
    /// A copy of this machine's disk, to which this kind of crash has yet to be applied.
    Crash(Machine, Exit),
}

/// The state that all the actors of one execution share.
pub(super) struct Stage {
    pub image: Arc<WorldImage>,
    /// Each actor's operations, including those that run in the set-up.
    pub program: Vec<Vec<Op>>,
    /// The primary's disk.
    pub disk: SimDisk,
    pub explored_faults: ExploredFaults,
    pub journal: Journal,
    /// The standby, if any operation of the program needs one.
    pub replica: Option<Replica>,
    /// The backups and copies of disks that the final check will open.
    pub copies: Mutex<Vec<(TransactionNumber, CopyKind, SimDisk)>>,
    /// Counts the actors that may hold a lock, and so can make another's wait time out.
    pub holders: ActorCounter,
    /// Counts the actors in a call that may wait for a lock, and so can be part of a deadlock.
    pub waiters: ActorCounter,
    /// Whether the program closes and reopens the database. If so, the actors hold the only handles
    /// to it, and each drops its own when it ends.
    pub is_closing: bool,
    /// Set while [`Op::FreeSpace`] runs, when a full disk excuses no error.
    pub must_find_room: AtomicBool,
    /// Whether another program has taken space that the database lost in a power loss.
    pub has_lost_room: bool,
}

/// The stage and every client on it. The actors borrow this, and the final check consumes it.
pub(super) struct Participants {
    pub stage: Stage,
    /// A handle for the final check. It is `None` if the actors may close the database.
    pub database: Option<Database>,
    pub actors: Vec<Mutex<Client>>,
    /// With `snapshot=held`, an extra client that keeps one snapshot open while the actors run.
    pub bystander: Option<Mutex<Client>>,
}

/// Returns the operations that each connection runs first with `connections=used`. They read and
/// attempt a write, but leave the initial rows as they were.
fn earlier_use() -> [Op; 4] {
    [
        Read::Get(50).into(),
        Read::Query(Filter::HasKey(50)).into(),
        Write::Delete(60).into(),
        Op::Commit,
    ]
}

/// Prepares one execution of `program`. It opens a copy of the world's database, runs the solo and
/// each actor's operations before `Op::Ready`, and returns the actors with their final check.
pub(super) fn set_up(program: &Program<Op>, explored_faults: ExploredFaults) -> Outcome<Cast> {
    let image = WorldImage::of(&program.world)?;
    let disk = image.disk.copy();
    let database = open_database(disk.clone(), &image.options)?;
    image.prepare(&mut database.connect())?;
    let operations = || program.actors.iter().flatten();
    let has_standby = operations().any(|op| op.needs_standby());
    let replica = has_standby.then(|| Replica::on(image.backup.copy(), &image)).transpose()?;
    let is_synced = image.is("durability", "synced");
    let mut stage = Stage {
        journal: Journal::new(StoreModel::new(Arc::clone(&image.contents), is_synced, has_standby)),
        image,
        program: program.actors.clone(),
        disk,
        explored_faults,
        replica,
        copies: Mutex::default(),
        holders: ActorCounter::default(),
        waiters: ActorCounter::default(),
        is_closing: operations().any(|op| op.reopens()),
        must_find_room: AtomicBool::new(false),
        has_lost_room: false,
    };

    let mut actors = Vec::from_iter(program.actors.iter().map(Vec::as_slice));
    let mut clients = vec![Client::new(0, database)];
    let solo = solo_length(actors[0]);
    stage.perform_solo(&mut clients[0], &actors[0][..solo])?;
    actors[0] = &actors[0][solo..];
    let database = clients[0].primary().clone();
    clients.extend((1..actors.len()).map(|n| Client::new(n, database.clone())));

    let mut bystander = None;
    if stage.image.is("snapshot", "held") && !stage.is_closing {
        let client = bystander.insert(Client::new(actors.len(), database.clone()));
        client.perform(&stage, &[Op::Begin(Kind::Snapshot)])?;
    }
    if stage.image.is("connections", "used") {
        clients.iter_mut().try_for_each(|client| client.perform(&stage, &earlier_use()))?;
    }
    let mut parts = Vec::new();
    for (n, operations) in actors.into_iter().enumerate() {
        let may_wait = clients.iter().any(Client::holds_locks);
        let (head, part) = operations.split_at(set_up_length(operations, may_wait));
        clients[n].perform(&stage, head)?;
        parts.push(part.to_vec());
    }

    match (explored_faults, &stage.replica) {
        (ExploredFaults::OnPrimary(faults), _) => stage.disk.explore_faults(faults),
        (ExploredFaults::OnStandby(faults), Some(replica)) => replica.disk.explore_faults(faults),
        _ => {}
    }
    let mut play = Play::new(Participants {
        database: (!stage.is_closing).then_some(database),
        stage,
        actors: clients.into_iter().map(Mutex::new).collect(),
        bystander: bystander.map(Mutex::new),
    });
    for (n, part) in parts.into_iter().enumerate() {
        play = play.actor(actor_name(n), move |Participants { stage, actors, .. }| {
            let mut client = locked(&actors[n]);
            client.perform(stage, &part)?;
            client.finish(stage)
        });
    }
    play.check(Participants::check)
}

/// Returns how many of the first actor's operations make up the solo.
fn solo_length(operations: &[Op]) -> usize {
    let head = &operations[..set_up_length(operations, false)];
    head.iter().rposition(|op| op.is_solo()).map_or(0, |last| last + 1)
}

/// Returns how many of an actor's operations run in the set-up.
///
/// Those are the ones before `Op::Ready`, up to the first that needs the other actors to be
/// running. Reopening needs them to drop their handles. And if `may_wait` says that some client
/// holds locks, an operation that takes locks could wait for ever, since the set-up has only one
/// thread.
fn set_up_length(operations: &[Op], may_wait: bool) -> usize {
    let ready = operations.iter().position(|&op| op == Op::Ready).unwrap_or(0);
    let must_be_raced = |op: &Op| op.reopens() || may_wait && op.takes_locks();
    operations[..ready].iter().position(must_be_raced).unwrap_or(ready)
}

impl Replica {
    /// Opens a standby on `disk`.
    pub(super) fn on(disk: SimDisk, image: &WorldImage) -> Outcome<Self> {
        let standby = opened(open_standby(disk.clone(), &image.options))?;
        Ok(Self {
            disk,
            database: standby.database(),
            standby: Mutex::new(Some(standby)),
            is_promoting: AtomicBool::new(false),
            promotion: Mutex::default(),
            replays: AtomicUsize::new(0),
        })
    }

    pub(super) fn is_being_promoted(&self) -> bool {
        self.is_promoting.load(Relaxed)
    }
}

impl Stage {
    pub(super) fn replica(&self) -> &Replica {
        self.replica.as_ref().expect("the set-up opens it for any program that needs it")
    }

    /// Whether the program or its world can cause a checkpoint later than the image's own.
    pub(super) fn may_have_checkpointed(&self) -> bool {
        let checkpoints = |op: &Op| {
            matches!(op, Op::Do(Task::Checkpoint | Task::Compact) | Op::Restart(..) | Op::FailOver)
        };
        self.is_closing
            || self.image.is("log", "recycled")
            || self.image.is("log", "retained")
            || self.program.iter().flatten().any(|op| matches!(op, Op::FreeSpace(_)))
            || self.program.iter().flatten().any(checkpoints)
    }

    /// Counts the caller as both a holder of locks and a waiter for them, until it drops the
    /// guards.
    pub(super) fn count_as_locking(&self) -> [CounterGuard; 2] {
        [self.holders.enter(), self.waiters.enter()]
    }

    /// Judges the result of a call. Returns its value if it succeeded, and `None` if the actor gave
    /// up or the error is one that the world or a disk fault explains. Any other error breaks a
    /// rule.
    pub(super) fn unless_excused<T>(&self, attempt: Attempt<T>) -> Outcome<Option<T>> {
        let error = match attempt {
            Ok(done) => return Ok(Some(done)),
            Err(Failure::Broken(broken)) => return Err(broken),
            Err(Failure::GaveUp) => return Ok(None),
            Err(Failure::Kernel(error)) => error,
        };
        let is_crowded = self.program.len() > 1 || self.is_closing;
        let is_explained = match error {
            Error::DiskFull { .. } if self.must_find_room.load(Relaxed) => {
                return Err(Broken::new("room-can-be-made", error));
            }
            Error::LogGone { .. } => self.image.is("log", "recycled"),
            Error::LockTimeout { .. } => self.image.is("waits", "limited") && is_crowded,
            Error::PoolExhausted { .. } => self.image.is("pool", "cramped") && is_crowded,
            Error::LimitReached(_) => self.may_fill_the_ring(),
            _ => false,
        };
        let standby_disk = self.replica.as_ref().map(|replica| &replica.disk);
        let faulty_disk = standby_disk.filter(|disk| disk.struck().is_some()).unwrap_or(&self.disk);
        if is_explained { Ok(None) } else { unless_disk_failed(faulty_disk, Err(error)) }
    }

    /// Whether a disk fault or a shortage of frames could have failed any use of a page.
    pub(super) fn may_fail_anything(&self) -> bool {
        self.disk.struck().is_some() || self.image.is("pool", "cramped") && self.program.len() > 1
    }

    /// Whether the program has enough writes that, without a vacuum, it might run out of places in
    /// the transaction status ring.
    pub(super) fn may_fill_the_ring(&self) -> bool {
        let writes = self.program.iter().flatten().filter(|op| op.takes_locks()).count();
        self.image.is("past", "wrapping-ids") && writes >= 1 << (WRAPPING_RING_BITS - 1)
    }
}
