use std::io;

use crate::damage::Damage;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Except after [`OutcomeUnknown`](Self::OutcomeUnknown), a failed write
/// or commit has not happened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The transaction has been rolled back, and is likely to succeed if it is run again.
    #[error("the transaction is rolled back, and can be tried again: {0}")]
    Conflict(Conflict),

    #[error("unique index {index:?} already has the key ({key})")]
    #[non_exhaustive]
    DuplicateKey { index: String, key: String },

    #[error("{0} may not be null")]
    NullRefused(String),

    /// An earlier statement failed halfway, or met a conflict.
    #[error("the transaction was rolled back after an error: {cause}")]
    #[non_exhaustive]
    RolledBack { cause: String },

    #[error("cannot {action} {file}: {source}")]
    #[non_exhaustive]
    Io { action: &'static str, file: String, source: io::Error },

    #[error("the disk is full: cannot {action} {file}")]
    #[non_exhaustive]
    DiskFull { action: &'static str, file: String, source: io::Error },

    #[error("{0}")]
    Damaged(Box<Damage>),

    #[error("all {frames} frames of the buffer pool are pinned: enlarge it or do less at once")]
    #[non_exhaustive]
    PoolExhausted { frames: usize },

    /// The change was made, but a crash may or may not undo it.
    #[error("the outcome is unknown until the database is reopened: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown { cause: String },

    #[error("the database has halted and must be reopened: {cause}")]
    #[non_exhaustive]
    Halted { cause: String },

    #[error("{0} is in use")]
    InUse(String),

    #[error("{0} does not exist")]
    NotFound(String),

    #[error("{0} already exists")]
    AlreadyExists(String),

    #[error("{0}")]
    InvalidOption(String),

    #[error("{0}")]
    LimitReached(String),

    #[error("{0}")]
    InvalidExpression(String),

    #[error("{0}")]
    TypeMismatch(String),

    /// An overflow, a division by zero, or an argument outside a function's domain.
    #[error("{0}")]
    Arithmetic(String),

    #[error("the database has format version {found}, and this release reads only {supported}")]
    #[non_exhaustive]
    UnknownFormat { found: u32, supported: u32 },

    #[error("this is a standby, which takes no writes until it is promoted")]
    IsStandby,

    #[error(
        "the primary has removed data that this snapshot on the standby might need: begin again"
    )]
    ReadTooOld,

    #[error("the database was opened only for reading")]
    ReadOnly,

    #[error("this is a primary, and cannot follow another database's log")]
    IsPrimary,

    #[error("the log stream is refused: {0}")]
    StreamRefused(Refusal),

    #[error("the log at position {position} is no longer kept: retain more, and take a new backup")]
    #[non_exhaustive]
    LogGone { position: u64 },
}

/// How a transaction has run into another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    #[error("another has changed the same row or unique key since it began")]
    RowChanged,
    #[error("it and another were waiting for each other")]
    Deadlock,
    #[error("a table or an index that it writes has been dropped or compacted since it began")]
    TableChanged,
}

/// Why a standby refuses a stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("it is not a log stream of this format version")]
    NotAStream,
    #[error("it comes from another database")]
    OtherDatabase,
    #[error("it starts at position {start}, and the standby needs the log from {needed}")]
    #[non_exhaustive]
    Gap { start: u64, needed: u64 },
    #[error("its history has diverged from the standby's, which has reached position {position}")]
    #[non_exhaustive]
    Diverged { position: u64 },
    #[error("it has no valid record at position {position}: it is damaged, cut or has diverged")]
    #[non_exhaustive]
    BadRecord { position: u64 },
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Box::new(damage))
    }
}

/// Says what was being done to which file.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, file: impl ToString) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, file: impl ToString) -> Result<T> {
        self.map_err(|source| match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::DiskFull { action, file: file.to_string(), source }
            }
            _ => Error::Io { action, file: file.to_string(), source },
        })
    }
}

/// Turns a missing file into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
