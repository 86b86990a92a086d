//! The one error type of both this crate and `latchwork`, which re-exports it.
//!
//! It includes variants that only `latchwork` raises. A second enum there would have to repeat
//! every variant of this one, and every call would need a conversion.

mod details;

use std::io;
use std::time::Duration;

use crate::damage::Damage;
pub use details::Details;

/// What every call that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Except after [`OutcomeUnknown`](Self::OutcomeUnknown), a failed write
/// or commit has not happened. Match on the variant and its fields: the wording of the texts may
/// change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transaction conflicted with another and has been rolled back. It is likely to succeed if
    /// it is run again.
    #[error("the transaction is rolled back, and can be tried again: {0}")]
    Conflict(Conflict),

    /// A wait for another transaction has lasted too long, and this one has been rolled back. See
    /// `Options::lock_timeout`.
    #[error(
        "gave up after waiting {timeout:?}{} for {awaited}{}",
        on_table(table),
        if *may_be_own { ", which this thread began to write through another connection" } else { "" }
    )]
    #[non_exhaustive]
    LockTimeout {
        /// The table concerned, or `None` if neither transaction had used a table yet.
        table: Option<String>,
        /// What the transaction was waiting for.
        awaited: Awaited,
        /// The limit that applied.
        timeout: Duration,
        /// Whether the other transaction was last used on this thread. If so, the thread may have
        /// been waiting for itself.
        may_be_own: bool,
    },

    /// The wait could never have ended, because it depends on a transaction that this thread holds
    /// open through another connection. The transaction that would have waited has been rolled
    /// back.
    #[error(
        "this thread would wait for ever{} for {awaited}: it holds up the wait itself, with a \
         transaction on another connection",
        on_table(table)
    )]
    #[non_exhaustive]
    SelfDeadlock {
        /// The table concerned, or `None` if neither transaction had used a table yet.
        table: Option<String>,
        /// What the transaction would have waited for.
        awaited: Awaited,
    },

    /// Another row has the same key in a unique index.
    #[error("unique index {index:?} already has the key ({key})")]
    #[non_exhaustive]
    DuplicateKey {
        /// The index's name.
        index: String,
        /// The key's values as SQL literals, cut short if they are long.
        key: String,
    },

    /// A required column was given null.
    #[error("{0} may not be null")]
    NullRefused(Box<Details>),

    /// The transaction has already been rolled back, because an earlier statement failed halfway or
    /// met a conflict.
    #[error("the transaction was rolled back after an error: {cause}")]
    #[non_exhaustive]
    RolledBack {
        /// The first error's message.
        cause: String,
    },

    /// An operation on a file or a stream failed.
    #[error("cannot {action} {file}: {source}")]
    #[non_exhaustive]
    Io {
        /// The operation that failed, such as "write".
        action: &'static str,
        /// The file or other object of the operation.
        file: String,
        /// What the operating system said.
        source: io::Error,
    },

    /// The disk is full, or a quota is used up. Reads go on working, and so do deleting, dropping,
    /// vacuum and checkpoints. The next write first frees what log it can, so it may succeed.
    #[error("the disk is full: cannot {action} {file}")]
    #[non_exhaustive]
    DiskFull {
        /// The operation that failed, such as "write".
        action: &'static str,
        /// The file or other object of the operation.
        file: String,
        /// What the operating system said.
        source: io::Error,
    },

    /// A file breaks one of its rules. The rest of the database may be usable.
    #[error("{0}")]
    Damaged(Box<Damage>),

    /// Every frame of the buffer pool is pinned: too many threads are at work for its size.
    #[error("all {frames} frames of the buffer pool are pinned: enlarge it or do less at once")]
    #[non_exhaustive]
    PoolExhausted {
        /// How many pages the pool holds.
        frames: usize,
    },

    /// The change may or may not have taken effect, and the database has halted. Reads before
    /// reopening do not tell which: a commit that they do not see can still appear afterwards.
    /// Reopen the database, and check before repeating the change.
    #[error("the outcome is unknown until the database is reopened: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown {
        /// The first error's message.
        cause: String,
    },

    /// The database has halted after a failure that cannot be retried, such as a failed sync. It
    /// accepts no write until it is reopened.
    #[error("the database has halted and must be reopened: {cause}")]
    #[non_exhaustive]
    Halted {
        /// The first error's message.
        cause: String,
    },

    /// Another process owns the database, or other handles keep it open.
    #[error("{0} is in use")]
    InUse(Box<Details>),

    /// There is no such database, table, index or column.
    #[error("{0} does not exist")]
    NotFound(Box<Details>),

    /// A name or a directory is taken.
    #[error("{0} already exists")]
    AlreadyExists(Box<Details>),

    /// An option, a definition or a call makes no sense as it is.
    #[error("{0}")]
    InvalidOption(Box<Details>),

    /// Something is too large, too deep or too many. Where the limit is a fixed count,
    /// [`Details::limit`] has it.
    #[error("{0}")]
    LimitReached(Box<Details>),

    /// An expression does not parse, or names what does not exist.
    #[error("{0}")]
    InvalidExpression(Box<Details>),

    /// A value is not of the type that its column, its operator or its reader needs.
    #[error("{0}")]
    TypeMismatch(Box<Details>),

    /// An overflow, a division by zero, or an argument outside a function's domain.
    #[error("{0}")]
    Arithmetic(Box<Details>),

    /// A later release wrote the database. Nothing has been changed.
    #[error(
        "the database has format version {found}, and this release reads none after {supported}"
    )]
    #[non_exhaustive]
    UnknownFormat {
        /// The database's version.
        found: u32,
        /// This release's version.
        supported: u32,
    },

    /// A standby was written to, or opened as a primary.
    #[error("this is a standby, which takes no writes until it is promoted")]
    IsStandby,

    /// A standby has replayed the removal of data that this transaction's snapshot might need. A
    /// new transaction is likely to succeed.
    #[error(
        "the primary has removed data that this snapshot on the standby might need: begin again"
    )]
    ReadTooOld,

    /// A write was attempted on a database that `Database::open_read_only` opened.
    #[error("the database was opened only for reading")]
    ReadOnly,

    /// A primary was opened as a standby.
    #[error("this is a primary, and cannot follow another database's log")]
    IsPrimary,

    /// A standby refused a log stream. It keeps whatever it replayed before the refusal.
    #[error("the log stream is refused: {0}")]
    StreamRefused(Refusal),

    /// The log that a backup or a `LogSender` needs has been recycled: before it began, which
    /// `Options::retained_log_bytes` prevents, or because it fell more than
    /// `Options::max_held_log_bytes` behind, or because the primary's disk filled up.
    #[error(
        "the log at position {position} is no longer kept: let the primary retain or hold more, \
         and take a new backup"
    )]
    #[non_exhaustive]
    LogGone {
        /// In bytes from the start of the log.
        position: u64,
    },
}

/// For Latchwork's other crates, which cannot construct the variants that are `non_exhaustive`.
#[doc(hidden)]
impl Error {
    /// Passes the details of an error about a value through `change`, which can say where it is.
    #[doc(hidden)]
    pub fn with_value_details(self, change: impl FnOnce(Box<Details>) -> Box<Details>) -> Self {
        match self {
            Self::TypeMismatch(details) => Self::TypeMismatch(change(details)),
            Self::LimitReached(details) => Self::LimitReached(change(details)),
            other => other,
        }
    }

    pub fn duplicate_key(index: String, key: String) -> Self {
        Self::DuplicateKey { index, key }
    }

    pub fn rolled_back(cause: impl ToString) -> Self {
        Self::RolledBack { cause: cause.to_string() }
    }

    pub fn outcome_unknown(cause: impl ToString) -> Self {
        Self::OutcomeUnknown { cause: cause.to_string() }
    }

    pub fn halted(cause: impl ToString) -> Self {
        Self::Halted { cause: cause.to_string() }
    }
}

fn on_table(table: &Option<String>) -> String {
    table.as_ref().map_or(String::new(), |name| format!(" on table {name:?}"))
}

/// What a transaction waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Awaited {
    /// A transaction that is changing the same row. An update or a delete waits for it.
    #[error("a transaction that is changing the same row")]
    Row,
    /// A transaction that is changing the same unique key. An insert or an update waits for it.
    #[error("a transaction that is changing the same unique key")]
    UniqueKey,
    /// A transaction that is writing the table. A change of definition or an exclusive transaction
    /// waits for it.
    #[error("a transaction that is writing the table")]
    Writer,
    /// A change to the table's definition, such as an index build.
    #[error("a change of definition")]
    DefinitionChange,
    /// An exclusive transaction. See `Connection::begin_exclusive`.
    #[error("an exclusive transaction")]
    ExclusiveTransaction,
    /// A transaction that has reserved what it reads, after repeated conflicts. See
    /// `Connection::retrying`.
    #[error("a transaction that has reserved what it reads, after repeated conflicts")]
    RetriedTransaction,
}

/// How a transaction has run into another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// Another transaction changed the same row or unique key, and committed first.
    #[error("another has changed the same row or unique key since it began")]
    RowChanged,
    /// This transaction's wait would have completed a cycle of transactions that wait for each
    /// other.
    #[error("it and another were waiting for each other")]
    Deadlock,
    /// A table or an index has been dropped, compacted or redefined since this transaction took its
    /// snapshot.
    #[error(
        "a table or an index that it uses has been dropped, compacted or redefined since it began"
    )]
    TableChanged,
    /// A serializable transaction could not commit, since its reads may no longer be true.
    #[error("another has changed what it read since it began")]
    ReadChanged,
}

/// Why a standby refuses a stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The stream does not start with the header that a `LogSender` of this release writes.
    #[error("it is not a log stream of this format version")]
    NotAStream,
    /// The standby is not a backup of the sender.
    #[error("it comes from another database")]
    OtherDatabase,
    /// The stream starts after the end of the standby's log, so some records are missing.
    #[error("it starts at position {start}, and the standby needs the log from {needed}")]
    #[non_exhaustive]
    Gap {
        /// Where the stream starts.
        start: u64,
        /// Where the standby's log ends.
        needed: u64,
    },
    /// The sender's log and the standby's have diverged, for example because one was promoted.
    #[error("its history has diverged from the standby's, which has reached position {position}")]
    #[non_exhaustive]
    Diverged {
        /// In bytes from the start of the log.
        position: u64,
    },
    /// The stream has no valid record where the next one should be.
    #[error("it has no valid record at position {position}: it is damaged, cut or has diverged")]
    #[non_exhaustive]
    BadRecord {
        /// In bytes from the start of the log.
        position: u64,
    },
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Box::new(damage))
    }
}

/// Converts an I/O error into [`Error::DiskFull`] or [`Error::Io`], adding what was being done and
/// to which file.
pub trait IoContext<T> {
    fn io_context(self, action: &'static str, file: impl ToString) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn io_context(self, action: &'static str, file: impl ToString) -> Result<T> {
        self.map_err(|source| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::DiskFull { action, file: file.to_string(), source }
            }
            _ => Error::Io { action, file: file.to_string(), source },
        })
    }
}

/// Turns a missing file into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Lets a structure check carry on after it finds damage in one part.
///
/// If `outcome` is [`Error::Damaged`], this adds the damage to `found`, unless it repeats the last
/// one there, and returns `Ok(None)`. A success or any other error is passed on.
pub fn collect_damage<T>(outcome: Result<T>, found: &mut Vec<Damage>) -> Result<Option<T>> {
    let Err(Error::Damaged(damage)) = outcome else { return outcome.map(Some) };
    if found.last() != Some(&damage) {
        found.push(*damage);
    }
    Ok(None)
}
