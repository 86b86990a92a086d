//! The works, and the operations that each thread does in them.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::engine::{IndexKind, Survives};
use crate::row::scramble;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Work {
    Insert1Hash,
    Insert10Hash,
    Insert10Btree,
    LookupHash,
    LookupBtree,
    Synced,
    Update,
    Range,
    Mixed,
    Transfer,
    LookupBtreeSmallCache,
    MixedSmallCache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert {
        rows: u64,
    },
    Lookup,
    Update,
    Range {
        rows: usize,
    },
    /// A lookup or an update, with equal odds, of a row drawn from a Zipfian distribution.
    Mixed,
    Transfer,
}

impl Work {
    pub fn operation(self) -> Operation {
        match self {
            Self::Insert1Hash | Self::Synced => Operation::Insert { rows: 1 },
            Self::Insert10Hash | Self::Insert10Btree => Operation::Insert { rows: 10 },
            Self::LookupHash | Self::LookupBtree | Self::LookupBtreeSmallCache => Operation::Lookup,
            Self::Update => Operation::Update,
            Self::Range => Operation::Range { rows: 100 },
            Self::Mixed | Self::MixedSmallCache => Operation::Mixed,
            Self::Transfer => Operation::Transfer,
        }
    }

    pub fn index(self) -> IndexKind {
        match self {
            Self::Insert10Btree | Self::LookupBtree | Self::LookupBtreeSmallCache | Self::Range => {
                IndexKind::Btree
            }
            _ => IndexKind::Hash,
        }
    }

    pub fn survives(self) -> Survives {
        if self == Self::Synced { Survives::PowerLoss } else { Survives::Kill }
    }

    pub fn only_reads(self) -> bool {
        matches!(self.operation(), Operation::Lookup | Operation::Range { .. })
    }

    /// Whether the data is to be several times the size of the cache.
    pub fn has_small_cache(self) -> bool {
        matches!(self, Self::LookupBtreeSmallCache | Self::MixedSmallCache)
    }

    /// One operation in this many is timed, so that reading the clock adds little to the work.
    pub fn sampling_stride(self) -> u64 {
        match self {
            Self::Synced => 1,
            Self::Insert10Hash | Self::Insert10Btree | Self::Range => 3,
            Self::Insert1Hash | Self::Update | Self::Transfer => 13,
            Self::Mixed | Self::MixedSmallCache | Self::LookupBtreeSmallCache => 13,
            Self::LookupHash | Self::LookupBtree => 61,
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no work is hidden").get_name())
    }
}

/// Which rows one thread uses. No two threads insert the same row, or have it as `updated`.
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
        self.preloaded + self.serial(nth)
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
    pub(crate) fn draw(self, nth: u64, below: u64) -> u64 {
        ((u128::from(self.random(nth)) * u128::from(below)) >> 64) as u64
    }

    #[inline]
    pub(crate) fn random(self, nth: u64) -> u64 {
        scramble(!self.serial(nth))
    }

    /// A number that no other operation of any thread has.
    #[inline]
    pub(crate) fn serial(self, nth: u64) -> u64 {
        nth * self.threads + self.thread
    }
}
