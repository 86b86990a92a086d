//! The works, and the operations that each thread does in them.

use std::fmt;

use clap::ValueEnum;

use crate::engine::{IndexKind, Survives};
use crate::row::scramble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Work {
    Insert1Hash,
    Insert10Hash,
    Insert10Btree,
    LookupHash,
    LookupBtree,
    Synced,
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert { rows: u64 },
    Lookup,
    Update,
}

impl Work {
    pub fn operation(self) -> Operation {
        match self {
            Self::Insert1Hash | Self::Synced => Operation::Insert { rows: 1 },
            Self::Insert10Hash | Self::Insert10Btree => Operation::Insert { rows: 10 },
            Self::LookupHash | Self::LookupBtree => Operation::Lookup,
            Self::Update => Operation::Update,
        }
    }

    pub fn index(self) -> IndexKind {
        match self {
            Self::Insert10Btree | Self::LookupBtree => IndexKind::Btree,
            _ => IndexKind::Hash,
        }
    }

    pub fn survives(self) -> Survives {
        if self == Self::Synced { Survives::PowerLoss } else { Survives::Kill }
    }

    /// One operation in this many is timed, so that reading the clock adds little to the work.
    pub fn sampling_stride(self) -> u64 {
        match self {
            Self::Synced => 1,
            Self::Insert10Hash | Self::Insert10Btree => 3,
            Self::Insert1Hash | Self::Update => 13,
            Self::LookupHash | Self::LookupBtree => 61,
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no work is hidden").get_name())
    }
}

/// Which rows one thread uses. No two threads write the same row.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub thread: u64,
    pub threads: u64,
    /// The rows with numbers below this are there at the start.
    pub preloaded: u64,
}

impl Lane {
    #[inline]
    pub fn inserted(self, nth: u64) -> u64 {
        self.preloaded + nth * self.threads + self.thread
    }

    #[inline]
    pub fn looked_up(self, nth: u64) -> u64 {
        self.draw(nth, self.preloaded)
    }

    #[inline]
    pub fn updated(self, nth: u64) -> u64 {
        self.draw(nth, self.preloaded / self.threads) * self.threads + self.thread
    }

    #[inline]
    fn draw(self, nth: u64, below: u64) -> u64 {
        let random = scramble(!(nth * self.threads + self.thread));
        ((u128::from(random) * u128::from(below)) >> 64) as u64
    }
}
