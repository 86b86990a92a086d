//! What an engine must do to take part.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::row::{Payload, Row, Transfer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize)]
pub enum IndexKind {
    Hash,
    Btree,
}

impl fmt::Display for IndexKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Hash { "hash" } else { "btree" })
    }
}

/// What a commit has to survive once it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survives {
    Kill,
    PowerLoss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settings {
    /// Whatever makes the engine fastest, with a cache of this size.
    Tuned { cache_bytes: usize },
    /// The engine as it comes, except for what [`Survives`] requires.
    Default,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// It exists, and either is empty or holds a database that this engine has closed.
    pub directory: &'a Path,
    pub index: IndexKind,
    pub survives: Survives,
    pub settings: Settings,
    /// How many sessions will run at once.
    pub sessions: u64,
    /// Whether those sessions will only read.
    pub only_reads: bool,
}

impl<'a> Setup<'a> {
    /// For one session, whose commits survive a kill.
    pub fn new(directory: &'a Path, index: IndexKind, settings: Settings) -> Self {
        let survives = Survives::Kill;
        Self { directory, index, survives, settings, sessions: 1, only_reads: false }
    }
}

#[derive(Clone, Copy)]
pub struct Contender {
    pub name: &'static str,
    /// Whether a file of this name is log, and so no part of the table or its index.
    pub is_log: fn(&str) -> bool,
    /// The most rows to load in one transaction. One large transaction leaves a copy-on-write
    /// engine no garbage, but not every engine can hold one.
    pub rows_per_load: u64,
    pub open: fn(Setup<'_>) -> Result<Box<dyn Engine>>,
}

pub trait Engine: Sync {
    fn session(&self) -> Result<Box<dyn Session + '_>>;

    /// Brings the table and its index into the cache.
    fn warm(&self) -> Result {
        self.check()
    }

    /// Does the work that commits have put off: a checkpoint, or a flush and its compactions.
    fn settle(&self) -> Result;

    /// A count that goes up by one as each checkpoint completes, if the engine can tell. It may
    /// miss a checkpoint unless it is called at least once between any two.
    fn checkpoints(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Visits every row, without using the index.
    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result;

    /// Fails unless the index agrees with the rows.
    fn check(&self) -> Result;

    fn close(self: Box<Self>) -> Result;
}

/// One thread's connection. Each call is one serializable transaction, retried until it has no
/// conflict.
pub trait Session {
    /// Fails with [`DuplicateKey`], and changes nothing, if a key is already in the index.
    fn insert(&mut self, rows: &[Row]) -> Result;

    /// Takes a fresh snapshot, finds the row through the index, and reads its payload.
    fn lookup(&mut self, key: i64) -> Result<Option<Payload>>;

    /// Appends to `rows` the first `limit` rows whose keys are at least `from`, in order of key.
    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result;

    /// Finds the row through the index, and replaces its payload.
    fn update(&mut self, row: Row) -> Result;

    /// Reads both rows through the index, and then writes both.
    fn transfer(&mut self, transfer: Transfer) -> Result;
}

/// The unique index refused a row.
#[derive(Debug)]
pub struct DuplicateKey;

impl fmt::Display for DuplicateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the key is already in the index")
    }
}

impl std::error::Error for DuplicateKey {}

/// The error of an update or a transfer that does not find its row.
pub const NO_SUCH_KEY: &str = "the key to change is not in the index";
