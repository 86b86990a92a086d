//! How a counterexample prints each operation.

use std::fmt::{Display, Formatter, Result};

use latchwork_harness::Fault;

use super::{
    Change, Definition, Exit, Filter, IndexShape, Kind, Machine, Mishap, Op, Order, Read,
    Sacrifice, SavepointStep, Shortage, Sorting, Statement, Task, Write,
};

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Begin(kind) => write!(f, "begin {kind}"),
            Self::Retrying => f.write_str("retry until it commits"),
            Self::NoWait => f.write_str("refuse to wait"),
            Self::Run(statement) => statement.fmt(f),
            Self::Commit => f.write_str("commit"),
            Self::Rollback => f.write_str("roll back"),
            Self::Do(task) => task.fmt(f),
            Self::CrashCopy(exit) => write!(f, "copy the disks as {exit} would leave them"),
            Self::Break(machine, fault, delay) => {
                let fault = match fault {
                    Fault::Stop => "stop",
                    Fault::Full => "fill up",
                    Fault::ErrorForGood => "fail for good",
                    Fault::SyncErrorEvicts => "fail a sync",
                    _ => "fail once",
                };
                write!(f, "have {machine}'s disk {fault} after {delay} operations")
            }
            Self::Limit(Shortage::Space(kib)) => write!(f, "fill the disk but for {kib} KiB"),
            Self::Limit(Shortage::Descriptors(count)) => write!(f, "allow {count} open files"),
            Self::FreeSpace(Sacrifice::Rows) => f.write_str("free space by deleting every row"),
            Self::FreeSpace(Sacrifice::Index) => f.write_str("free space by dropping an index"),
            Self::FreeSpace(Sacrifice::Table) => f.write_str("free space by dropping the table"),
            Self::FailOver => f.write_str("fail over to the standby"),
            Self::Heal => f.write_str("mend the disks"),
            Self::Restart(machine, exit) => write!(f, "restart {machine} after {exit}"),
            Self::Ready => f.write_str("(the race starts here)"),
        }
    }
}

impl Display for Machine {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Primary => "the primary",
            Self::Standby => "the standby",
        })
    }
}

impl Display for Exit {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Close => "closing",
            Self::Kill => "a kill",
            Self::PowerLoss => "a power loss",
            Self::PartialPowerLoss => "a power loss that some writes survive",
            Self::PowerLossTwice => "a power loss, and another in recovery",
            Self::Interruption => "a power loss halfway through a change of structure",
        })
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Serializable => "a serializable transaction",
            Self::Snapshot => "a snapshot transaction",
            Self::Exclusive => "an exclusive transaction",
            Self::OnStandby => "a transaction on the standby",
        })
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Read(read) => read.fmt(f),
            Self::Write(write) => write.fmt(f),
            Self::Define(definition) => definition.fmt(f),
            Self::Savepoint(SavepointStep::Open) => f.write_str("set a savepoint"),
            Self::Savepoint(SavepointStep::Release) => f.write_str("release the savepoint"),
            Self::Savepoint(SavepointStep::RollBack) => f.write_str("roll back to the savepoint"),
        }
    }
}

impl Display for Read {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Get(id) => write!(f, "get row {id}"),
            Self::Find(key) => write!(f, "find key k{key}"),
            Self::Range(first, last, order) => {
                let order = match order {
                    Order::Forward => "forwards",
                    Order::Backward => "backwards",
                    Order::Inward => "from both ends",
                };
                write!(f, "read rows {first} to {last} {order}")
            }
            Self::FirstFrom(id) => write!(f, "read the first row from {id} on"),
            Self::LastUpTo(id) => write!(f, "read the last row up to {id}"),
            Self::StartsWith(tens) => write!(f, "find the keys that start with k{tens}"),
            Self::Query(filter) => write!(f, "query {filter}"),
            Self::Count(filter) => write!(f, "count {filter}"),
            Self::Top(filter, sorting, limit) => {
                write!(f, "read the first {limit} of {filter} by {}", sorting.in_sql())
            }
            Self::IdsOnly(first, last) => write!(f, "select the ids from {first} to {last}"),
            Self::ValuesOnly(key) => write!(f, "select the values with key k{key}"),
            Self::Describe => f.write_str("list the definitions"),
            Self::Notes => f.write_str("scan the notes"),
        }
    }
}

impl Sorting {
    pub(crate) fn in_sql(self) -> &'static str {
        match self {
            Self::ById => "id",
            Self::ByIdDescending => "id DESC",
            Self::ByKey => "key",
            Self::ByValue => "value DESC, id",
        }
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::All => f.write_str("every row"),
            Self::Ids(first, last) if first == last => write!(f, "row {first}"),
            Self::Ids(first, last) => write!(f, "rows {first} to {last}"),
            Self::HasKey(key) => write!(f, "the rows with key k{key}"),
            Self::Fresh(key) => write!(f, "the rows with key k{key} and value 0"),
            Self::FreshAmong(key, first, last) => {
                write!(f, "{}, among {}", Self::Fresh(*key), Self::Ids(*first, *last))
            }
        }
    }
}

impl Display for Write {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Insert(id) => write!(f, "insert row {id}"),
            Self::InsertAll(first, last) => write!(f, "insert rows {first} to {last}"),
            Self::Upsert(id) => write!(f, "upsert row {id}"),
            Self::Set(id, change) => write!(f, "give row {id} {change}"),
            Self::SetWhere(filter, change) => write!(f, "give {filter} {change}"),
            Self::Increment(filter) => write!(f, "add one to {filter}"),
            Self::Delete(id) => write!(f, "delete row {id}"),
            Self::DeleteWhere(filter) => write!(f, "delete {filter}"),
            Self::Note(table) => write!(f, "insert a row into {table:?}"),
            Self::Claim(filter) => write!(f, "claim one of {filter}"),
            Self::Shift(first, last) => write!(f, "add 20 to the ids from {first} to {last}"),
            Self::Mirror(first, last) => write!(f, "reverse the ids from {first} to {last}"),
            Self::Enqueue => f.write_str("insert a job"),
            Self::EnqueueStruct => f.write_str("insert a job from a struct"),
        }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Value(value) => write!(f, "the value {value}"),
            Self::Key(Some(key)) => write!(f, "the key k{key}"),
            Self::Key(None) => f.write_str("a null key"),
            Self::Id(id) => write!(f, "the id {id}"),
            Self::Padding => f.write_str("more padding"),
        }
    }
}

impl Display for Definition {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::CreateTable(name) => write!(f, "create {name:?}"),
            Self::DropTable(name) | Self::DropIndex(name) => write!(f, "drop {name:?}"),
            Self::Rename(name, new_name) => write!(f, "rename {name:?} to {new_name:?}"),
            Self::AddColumn => f.write_str("add a column"),
            Self::RenameColumn => f.write_str("rename the added column"),
            Self::DropColumn(name) => write!(f, "drop the column {name:?}"),
            Self::SetDefault(value) => write!(f, "give jobs the default value {value}"),
            Self::CreateIndex(shape) => write!(f, "build {shape} on key"),
        }
    }
}

impl Display for IndexShape {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::BTree => "a B-tree",
            Self::UniqueBTree => "a unique B-tree",
            Self::Hash => "a hash index",
            Self::UniqueHash => "a unique hash index",
            Self::Inverted => "an inverted index",
            Self::Partial => "a partial unique index",
            Self::Expression => "an expression index",
            Self::Covering => "a covering index",
        })
    }
}

impl Display for Task {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Vacuum => "vacuum",
            Self::Compact => "compact",
            Self::Check => "check",
            Self::Stats => "gather statistics",
            Self::Reconnect => "reconnect",
            Self::Sync => "sync",
            Self::Checkpoint => "checkpoint",
            Self::GrowLogStep => "grow the log if that is due",
            Self::CheckpointStep => "checkpoint if that is due",
            Self::VacuumStep => "vacuum if that is due",
            Self::Backup => "back up",
            Self::Ship => "ship the log to the standby",
            Self::ShipHalf(Mishap::Ends) => "ship half of the new log",
            Self::ShipHalf(Mishap::Fails) => "ship half of the new log, and lose the connection",
            Self::ShipHalf(Mishap::IsGarbled) => "ship the new log with one byte changed",
            Self::Follow => "ship more with the same sender",
            Self::CheckStandby => "check the standby",
            Self::Promote => "promote the standby",
            Self::Idle => "wait for the background threads",
            Self::Reopen => "close and reopen",
            Self::ReopenWithThreads => "close, and reopen with background threads",
        })
    }
}
