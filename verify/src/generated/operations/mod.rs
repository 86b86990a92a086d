//! The one list of what a generated program can do: every public call, and every maintenance step.
//!
//! Any sequence of operations is a valid program, so a failing one can be shrunk by leaving some out.
//! A statement begins a serializable transaction if none is open. Whatever cannot run inside a
//! transaction first commits the open one, and so does the end of the program.

mod lists;
#[cfg(test)]
mod tests;
mod words;

use latchwork_harness::Fault;

pub(crate) use lists::{EXITS, FAULT_DELAYS, FAULTS, MISHAPS, SHAPES};
pub(crate) use lists::{IDS, READS, SPANS, WRITES, all, read_families, write_families};

/// The column `id`. The table starts with the rows [`INITIAL_IDS`].
pub(crate) type Id = i64;

/// The column `key`, which holds the text `k50` for 50. A new row's key is its id.
pub(crate) type Key = i64;

pub(crate) const INITIAL_IDS: [Id; 5] = [10, 30, 50, 70, 90];

/// Of a table or an index.
pub(crate) type Name = &'static str;

/// The row that [`Write::Note`] inserts.
pub(crate) const NOTE_ID: Id = 99;

pub(crate) const TABLE: &str = "table";
/// A second table with the same columns, and no index.
pub(crate) const NOTES: &str = "notes";
pub(crate) const RENAMED: &str = "renamed";
pub(crate) const BY_ID: &str = "by id";
pub(crate) const BY_KEY: &str = "by key";
/// The index that [`Definition::CreateIndex`] makes.
pub(crate) const EXTRA: &str = "extra";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Begin(Kind),
    /// Runs the statements that follow through `Connection::retrying`. If a rollback comes next, the
    /// closure ends with an error.
    Retrying,
    /// Makes the open transaction fail rather than wait.
    NoWait,
    Run(Statement),
    Commit,
    Rollback,
    Do(Task),
    /// Copies each machine's disk as this kind of crash would leave it. The copies are recovered
    /// and judged at the end.
    CrashCopy(Exit),
    /// The fault strikes after this many more disk operations. Only a [solo](Op::is_solo) breaks
    /// the standby's disk.
    Break(Machine, Fault, u8),
    /// Ends any fault. In a solo it also restarts a machine that has halted.
    Heal,
    /// It needs the only handle, so it does nothing outside a solo.
    Restart(Machine, Exit),
    /// The standby catches up and is promoted, and a backup of it is the next standby. An open
    /// transaction is left unfinished. It too does nothing outside a solo.
    FailOver,
    /// What comes before this runs in the set-up. So a race can start with a transaction already
    /// open, which would otherwise take a preemption.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Machine {
    Primary,
    Standby,
}

/// How a process ends. Unless it closes, it leaves any open transaction unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    Close,
    Kill,
    /// Only what was synced is left.
    PowerLoss,
    /// About half of the rest is left too.
    PartialPowerLoss,
    /// Two of those, the second during recovery.
    PowerLossTwice,
    /// A power loss that ends the primary's log at a record which changes several pages. A split or
    /// a page's deletion is then half done.
    Interruption,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Serializable,
    Snapshot,
    Exclusive,
    /// It reads the standby, and leaves out any statement that writes.
    OnStandby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statement {
    Read(Read),
    Write(Write),
    /// It joins an exclusive transaction if one is open, and otherwise commits by itself.
    Define(Definition),
}

/// Where the world has no index that could serve one of these, it is run as a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Read {
    Get(Id),
    Find(Key),
    /// From the first id to the second, both included.
    Range(Id, Id, Order),
    /// Takes one row from the range that starts here, and drops the iterator.
    FirstFrom(Id),
    /// The same, backwards from this id.
    LastUpTo(Id),
    /// The rows whose key has this number of tens.
    StartsWith(Key),
    Query(Filter),
    Count(Filter),
    /// The tables, their columns and their indexes.
    Describe,
    /// Scans the second table. In a cramped pool that is large enough to evict every other page.
    Notes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Forward,
    Backward,
    /// From each end in turn.
    Inward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    All,
    Ids(Id, Id),
    HasKey(Key),
    /// The rows with this key whose value is zero, which is what a partial index holds.
    Fresh(Key),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Write {
    Insert(Id),
    /// Each id from the first to the second, in one call.
    InsertAll(Id, Id),
    Upsert(Id),
    Set(Id, Change),
    SetWhere(Filter, Change),
    Increment(Filter),
    Delete(Id),
    DeleteWhere(Filter),
    /// Inserts a row into the table of this name.
    Note(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    /// No index has it, apart from a partial one's predicate.
    Value(i64),
    Key(Option<Key>),
    Id(Id),
    /// The row grows by so much that it leaves a full page, with every key as it was.
    Padding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    CreateTable(Name),
    DropTable(Name),
    Rename(Name, Name),
    AddColumn,
    CreateIndex(IndexShape),
    DropIndex(Name),
}

/// An index on `key`, or on `id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum IndexShape {
    BTree,
    UniqueBTree,
    Hash,
    UniqueHash,
    Inverted,
    /// A unique B-tree of the rows whose value is zero.
    Partial,
    /// A B-tree on `upper(key)`, which includes `value`.
    Expression,
}

/// Whatever runs outside a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Task {
    /// It also freezes.
    Vacuum,
    Compact,
    Check,
    Stats,
    /// Drops the actor's connections.
    Reconnect,
    Sync,
    Checkpoint,
    /// One turn of each background thread that has work due: the log's, the checkpointer and vacuum.
    GrowLogStep,
    CheckpointStep,
    VacuumStep,
    Backup,
    /// Sends the log, and has the standby replay it.
    Ship,
    /// The same, but something happens to the stream halfway.
    ShipHalf(Mishap),
    /// Sends more with the actor's own long-lived sender. The standby gets all that it has ever sent.
    Follow,
    CheckStandby,
    Promote,
    /// Closes the database and opens it again. If another actor has it open, this one ends instead.
    Reopen,
    /// The same, with the background threads running their real loops.
    ReopenWithThreads,
    /// Gives those threads several turns. The log must then be durable, and no work due.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mishap {
    Ends,
    /// Reading it gives an error.
    Fails,
    /// One byte is changed.
    IsGarbled,
}

impl IndexShape {
    pub(crate) fn is_unique(self) -> bool {
        matches!(self, Self::UniqueBTree | Self::UniqueHash | Self::Partial)
    }

    /// Whether `Transaction::range` on it agrees with a filter on its column.
    pub(crate) fn is_ordered(self) -> bool {
        matches!(self, Self::BTree | Self::UniqueBTree)
    }

    /// Whether `Transaction::get` on it agrees with a filter on its column.
    pub(crate) fn finds_by_value(self) -> bool {
        self.is_ordered() || matches!(self, Self::Hash | Self::UniqueHash)
    }
}

impl Op {
    pub(crate) fn reopens(self) -> bool {
        matches!(self, Self::Do(Task::Reopen | Task::ReopenWithThreads))
    }

    pub(crate) fn needs_standby(self) -> bool {
        use Task::{CheckStandby, Follow, Promote, Ship, ShipHalf};
        matches!(
            self,
            Self::Begin(Kind::OnStandby)
                | Self::Do(Ship | ShipHalf(_) | Follow | CheckStandby | Promote)
        )
    }

    /// Whether it belongs in a *solo*: the part of the set-up in which the first actor is the only
    /// one connected. That lasts up to its last such operation before [`Op::Ready`].
    pub(crate) fn is_solo(self) -> bool {
        matches!(self, Self::Break(..) | Self::Heal | Self::Restart(..) | Self::FailOver)
    }

    /// Whether it could wait for another transaction, or make one wait.
    pub(crate) fn takes_locks(self) -> bool {
        match self {
            Self::Begin(kind) => kind == Kind::Exclusive,
            Self::Run(statement) => !matches!(statement, Statement::Read(_)),
            Self::Do(task) => task == Task::Compact,
            Self::Retrying | Self::NoWait | Self::Commit | Self::Rollback | Self::Ready => false,
            Self::CrashCopy(_)
            | Self::Break(..)
            | Self::Heal
            | Self::Restart(..)
            | Self::FailOver => false,
        }
    }
}

impl From<Read> for Op {
    fn from(read: Read) -> Self {
        Self::Run(Statement::Read(read))
    }
}

impl From<Write> for Op {
    fn from(write: Write) -> Self {
        Self::Run(Statement::Write(write))
    }
}

impl From<Definition> for Op {
    fn from(definition: Definition) -> Self {
        Self::Run(Statement::Define(definition))
    }
}

impl From<Task> for Op {
    fn from(task: Task) -> Self {
        Self::Do(task)
    }
}
