//! What an engine must do to take part.

use std::fmt;
use std::path::Path;

use crate::Result;
use crate::row::{Payload, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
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

#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// It exists, and either is empty or holds a database that this engine has closed.
    pub directory: &'a Path,
    pub index: IndexKind,
    pub survives: Survives,
    pub cache_bytes: usize,
    /// Whether several sessions will only read, for an engine that is set up differently then.
    pub has_parallel_readers: bool,
}

#[derive(Clone, Copy)]
pub struct Contender {
    pub name: &'static str,
    /// Without one, it does the hash works with its ordered index.
    pub has_hash_index: bool,
    /// Whether a file of this name is log, and so no part of the table or its index.
    pub is_log: fn(&str) -> bool,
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

    /// Visits every row, without using the index.
    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result;

    /// Fails unless the index agrees with the rows.
    fn check(&self) -> Result;

    fn close(self: Box<Self>) -> Result;
}

/// One thread's connection. Each call is one transaction.
pub trait Session {
    fn insert(&mut self, rows: &[Row]) -> Result;

    /// Takes a fresh snapshot, finds the row through the index, and reads its payload.
    fn lookup(&mut self, key: i64) -> Result<Option<Payload>>;

    /// Finds the row through the index, and replaces its payload.
    fn update(&mut self, row: Row) -> Result;
}
