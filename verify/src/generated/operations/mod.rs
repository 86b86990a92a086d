//! What a generated program can do: every public call, and every step of maintenance.
//!
//! Any sequence of operations is a valid program, so a failing one can be shrunk by leaving some
//! out. Two conventions make that so:
//!
//! 1. A read or a write begins a serializable transaction if none is open.
//! 2. An operation that cannot run inside a transaction first commits the open one. So does the end
//!    of an actor's operations.
//!
//! The operations act on a table with the columns `id`, `key`, `value` and `padding`. The world
//! decides which indexes it has on `id` and on `key`.
//!
//! A failure prints its program with `Debug`, for pasting into `pasted.rs`. Renaming a variant
//! therefore breaks the programs that have been kept.

mod display;
mod lists;
#[cfg(test)]
mod tests;

use latchwork_harness::Fault;

pub(crate) use lists::{COLUMN_CHANGES, application_reads, application_writes};
pub(crate) use lists::{
    DESCRIPTOR_SHORTAGES, EXITS, FAULT_DELAYS, FAULTS, MISHAPS, SACRIFICES, SHAPES, SPACE_SHORTAGES,
};
pub(crate) use lists::{
    IDS, PLANNED_FILTERS, READS, SPANS, WRITES, all, read_families, write_families,
};

/// A value of the column `id`. The table starts with the rows [`INITIAL_IDS`].
pub(crate) type Id = i64;

/// A value of the text column `key`, in which 50 is stored as `k50`. A new row's key is its id.
pub(crate) type Key = i64;

pub(crate) const INITIAL_IDS: [Id; 5] = [10, 30, 50, 70, 90];

/// The name of a table or an index.
pub(crate) type Name = &'static str;

/// The id of the row that [`Write::Note`] inserts.
pub(crate) const NOTE_ID: Id = 99;

pub(crate) const TABLE: &str = "table";
/// A second table with the same columns, and no index.
pub(crate) const NOTES: &str = "notes";
/// The name to which the main table is renamed, and under which a third table is created.
pub(crate) const RENAMED: &str = "renamed";
/// A table with the same columns, whose `id` is generated and whose `value` has a default. It exists
/// only once a program has created it.
pub(crate) const JOBS: &str = "jobs";
/// The column that [`Definition::AddColumn`] adds, and the name to which it is renamed.
pub(crate) const ADDED: &str = "added";
pub(crate) const MOVED: &str = "moved";
pub(crate) const BY_ID: &str = "by id";
pub(crate) const BY_KEY: &str = "by key";
/// The index that [`Definition::CreateIndex`] makes.
pub(crate) const EXTRA: &str = "extra";

/// One step of an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Begin(Kind),
    /// Runs the reads and writes that follow in a closure given to `Connection::retrying`. If the
    /// next operation after them is a rollback, the closure returns an error.
    Retrying,
    /// Gives the open transaction a lock timeout of zero, so that it fails rather than waits.
    NoWait,
    Run(Statement),
    Commit,
    Rollback,
    Do(Task),
    /// Copies each machine's disk, and lets the program go on. The final check applies this kind of
    /// crash to the copies, recovers them, and has the model judge what they hold.
    CrashCopy(Exit),
    /// Makes the fault strike the machine's disk after this many more disk operations. For the
    /// standby, it does nothing outside a [solo](Op::is_solo).
    Break(Machine, Fault, u8),
    /// Limits the primary's disk until it is healed. A capacity outlasts a restart.
    Limit(Shortage),
    /// Frees space in this way, and then vacuums and checkpoints. None of that may fail for want of
    /// room, in a world whose log has a reserve and is recycled. It does nothing outside a solo.
    FreeSpace(Sacrifice),
    /// Ends a disk fault, or cancels one that has yet to strike. In a solo it also restarts a
    /// machine that has halted.
    Heal,
    /// Ends the machine's process in the given way, and opens its database again. No other actor
    /// may hold a handle, so it does nothing outside a solo.
    Restart(Machine, Exit),
    /// Has the standby catch up, promotes it, and starts a new standby from a backup of it. An open
    /// transaction is left unfinished. It does nothing outside a solo.
    FailOver,
    /// Marks where the race starts: the actor's earlier operations run in the set-up. A race can
    /// thus start with a transaction already open, which would otherwise use up one of the search's
    /// few preemptions.
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Machine {
    Primary,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shortage {
    /// The disk has this many KiB left.
    Space(u8),
    /// At most this many files can be open.
    Descriptors(u8),
}

/// What is given up to make room on a full disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sacrifice {
    Rows,
    Index,
    Table,
}

/// How a process ends. Unless it closes, it leaves any open transaction unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    Close,
    /// The process dies, and the operating system keeps whatever had been written.
    Kill,
    /// The power fails, and only what was synced survives.
    PowerLoss,
    /// The power fails, and about half of the unsynced writes survive too.
    PartialPowerLoss,
    /// A partial power loss, and then another during recovery.
    PowerLossTwice,
    /// A power loss that cuts the primary's log just after a record which changes several pages.
    /// That can leave a split or a page's deletion half done.
    Interruption,
}

/// The kind of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Serializable,
    Snapshot,
    Exclusive,
    /// A transaction that reads the standby. Its statements that write are skipped.
    OnStandby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statement {
    Read(Read),
    Write(Write),
    /// A change of definition (DDL). It is part of the open transaction if that is exclusive.
    /// Otherwise any open transaction commits first, and the change commits by itself.
    Define(Definition),
    Savepoint(SavepointStep),
}

/// A savepoint lasts from `Set` to the matching `Release` or `RollBack`. Any operation that cannot be
/// part of it releases it first, and an end that has no `Set` does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SavepointStep {
    Open,
    Release,
    RollBack,
}

/// A statement that only reads. If the world has no index that can serve it, it is run as a query
/// with the equivalent filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Read {
    /// Reads one row with this id.
    Get(Id),
    /// Reads every row with this key.
    Find(Key),
    /// Reads the rows from the first id to the second, both included.
    Range(Id, Id, Order),
    /// Takes the first row of the range that starts at this id, and drops the iterator.
    FirstFrom(Id),
    /// Takes the last row of the range that ends at this id, and drops the iterator.
    LastUpTo(Id),
    /// Searches the keys by a prefix of their text. `StartsWith(6)` finds `k60` to `k69`.
    StartsWith(Key),
    Query(Filter),
    Count(Filter),
    /// Reads at most this many rows, in an order.
    Top(Filter, Sorting, u8),
    /// Selects only `id`, from the first to the second, so that an index on it covers the query.
    IdsOnly(Id, Id),
    /// Selects only `value` from the rows with this key, which [`IndexShape::Covering`] covers.
    ValuesOnly(Key),
    /// Lists the tables, their columns and their indexes.
    Describe,
    /// Scans the second table. In a world with a cramped pool, that table is large enough for the
    /// scan to evict every other page.
    Notes,
}

/// The order that a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(
    clippy::enum_variant_names,
    reason = "a pasted scenario has them beside those of `Change`"
)]
pub(crate) enum Sorting {
    ById,
    ByIdDescending,
    ByKey,
    /// By `value` descending, and then by `id`. No index has this order.
    ByValue,
}

/// The order in which rows are taken from a range's iterator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Forward,
    Backward,
    /// From the front and the back in turn.
    Inward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    All,
    /// The rows from the first id to the second, both included.
    Ids(Id, Id),
    HasKey(Key),
    /// The rows with this key whose `value` is zero, as a new row's is. A partial index can serve
    /// this filter.
    Fresh(Key),
    /// The rows that pass both `Fresh` and `Ids`, so that the indexes on both columns apply.
    FreshAmong(Key, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Write {
    Insert(Id),
    /// Inserts a row for each id from the first to the second, in one call.
    InsertAll(Id, Id),
    Upsert(Id),
    Set(Id, Change),
    SetWhere(Filter, Change),
    /// Adds one to the `value` of each row that passes the filter.
    Increment(Filter),
    Delete(Id),
    DeleteWhere(Filter),
    /// Inserts the row [`NOTE_ID`] into the table of this name. Scripts use it to write without
    /// touching the main table's rows.
    Note(Name),
    /// Claims the row with the lowest id that passes the filter and is free.
    Claim(Filter),
    /// Adds 20 to the ids from the first to the second, so that one row takes another's id.
    Shift(Id, Id),
    /// Reverses the ids from the first to the second. No order of updates avoids a duplicate halfway.
    Mirror(Id, Id),
    /// Inserts a row into [`JOBS`] by its columns' names, with neither an id nor a value.
    Enqueue,
    /// As `Enqueue`, from a struct.
    EnqueueStruct,
}

/// What an update does to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    /// Sets `value`, which is no index's key. A partial index's predicate does read it, and an
    /// expression index includes it.
    Value(i64),
    Key(Option<Key>),
    Id(Id),
    /// Lengthens `padding`, so that a row on a full page must move to another with every key
    /// unchanged.
    Padding,
}

/// A change of definition (DDL). One that names no table acts on the table named [`TABLE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    CreateTable(Name),
    DropTable(Name),
    Rename(Name, Name),
    AddColumn,
    /// Renames the column [`ADDED`] to [`MOVED`].
    RenameColumn,
    DropColumn(Name),
    /// Sets the default of `value` in [`JOBS`].
    SetDefault(i64),
    CreateIndex(IndexShape),
    DropIndex(Name),
}

/// The kind of an index on `key` or on `id`.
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
    /// A B-tree that includes `value`.
    Covering,
}

/// Whatever runs outside a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Task {
    /// Calls `Connection::vacuum`, which also freezes rows.
    Vacuum,
    /// Compacts every table, after rebuilding the expression index if the world has one.
    Compact,
    Check,
    Stats,
    /// Drops the actor's connections.
    Reconnect,
    Sync,
    Checkpoint,
    /// Runs one step of the background thread that makes the log's files, if it has work due.
    GrowLogStep,
    /// Runs one step of the checkpointer, if it has work due.
    CheckpointStep,
    /// Runs one step of the background vacuum, if it has work due.
    VacuumStep,
    Backup,
    /// Opens a new sender, sends the log that the standby lacks, and has the standby replay it.
    Ship,
    /// As `Ship`, but the stream is cut or damaged halfway through the new log.
    ShipHalf(Mishap),
    /// Sends more log with a sender that the actor keeps between calls. The standby is given all
    /// that this sender has ever sent, including what it has already replayed.
    Follow,
    CheckStandby,
    Promote,
    /// Closes the database and opens it again. If another actor still has it open, this actor skips
    /// its remaining operations instead.
    Reopen,
    /// As `Reopen`, but with the background threads running their real loops.
    ReopenWithThreads,
    /// Sleeps while the background threads, if this actor has started them, take several turns. The
    /// log must then be durable, with no checkpoint or vacuum still due.
    Idle,
}

/// What goes wrong halfway through a stream of log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mishap {
    /// The stream ends early.
    Ends,
    /// Reading the stream returns an I/O error.
    Fails,
    /// One byte is changed.
    IsGarbled,
}

impl IndexShape {
    pub(crate) fn is_unique(self) -> bool {
        matches!(self, Self::UniqueBTree | Self::UniqueHash | Self::Partial)
    }

    /// Whether `Transaction::range` on such an index finds the same rows as a filter on its column.
    pub(crate) fn is_ordered(self) -> bool {
        matches!(self, Self::BTree | Self::UniqueBTree)
    }

    /// Whether `Transaction::get` on such an index finds the same rows as a filter on its column.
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

    /// Whether this operation belongs in a *solo*: the part of the set-up in which only the first
    /// actor is connected. The solo lasts up to that actor's last such operation before
    /// [`Op::Ready`].
    pub(crate) fn is_solo(self) -> bool {
        matches!(self, Self::Break(..) | Self::Heal | Self::Restart(..) | Self::FailOver)
            || matches!(self, Self::Limit(_) | Self::FreeSpace(_))
    }

    /// Whether this operation could wait for another transaction, or make one wait.
    pub(crate) fn takes_locks(self) -> bool {
        match self {
            Self::Begin(kind) => kind == Kind::Exclusive,
            Self::Run(statement) => matches!(statement, Statement::Write(_) | Statement::Define(_)),
            Self::Do(task) => task == Task::Compact,
            Self::Retrying | Self::NoWait | Self::Commit | Self::Rollback | Self::Ready => false,
            Self::CrashCopy(_)
            | Self::Break(..)
            | Self::Limit(_)
            | Self::FreeSpace(_)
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

impl From<SavepointStep> for Op {
    fn from(step: SavepointStep) -> Self {
        Self::Run(Statement::Savepoint(step))
    }
}

impl From<Task> for Op {
    fn from(task: Task) -> Self {
        Self::Do(task)
    }
}
