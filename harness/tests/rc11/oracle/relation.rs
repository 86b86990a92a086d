//! Binary relations over at most 64 events, as bit matrices.

use std::ops::{BitAnd, BitOr};

const MAX_EVENTS: usize = u64::BITS as usize;

/// Bit `b` of row `a` is set if `a` is related to `b`. `|` is union and `&` is intersection.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    size: usize,
    rows: [u64; MAX_EVENTS],
}

/// The positions of the set bits.
pub(super) fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

impl Relation {
    fn from_rows(size: usize, row: impl Fn(usize) -> u64) -> Self {
        assert!(size <= MAX_EVENTS, "the program has too many events for the oracle");
        let mut rows = [0; MAX_EVENTS];
        (0..size).for_each(|a| rows[a] = row(a));
        Self { size, rows }
    }

    pub(super) fn empty(size: usize) -> Self {
        Self::from_rows(size, |_| 0)
    }

    /// The pairs for which `holds` is true.
    pub(super) fn of(size: usize, holds: impl Fn(usize, usize) -> bool) -> Self {
        Self::from_rows(size, |a| (0..size).fold(0, |row, b| row | u64::from(holds(a, b)) << b))
    }

    /// `[A]`: the identity on a set.
    pub(super) fn identity(size: usize, is_member: impl Fn(usize) -> bool) -> Self {
        Self::from_rows(size, |a| u64::from(is_member(a)) << a)
    }

    /// The events to which `a` is related.
    pub(super) fn row(&self, a: usize) -> u64 {
        self.rows[a]
    }

    pub(super) fn set_row(&mut self, a: usize, row: u64) {
        self.rows[a] = row;
    }

    /// `self ; next`: composition.
    pub(super) fn then(&self, next: Self) -> Self {
        Self::from_rows(self.size, |a| members(self.rows[a]).fold(0, |row, b| row | next.rows[b]))
    }

    /// `self \ other`: difference.
    pub(super) fn without(&self, other: Self) -> Self {
        Self::from_rows(self.size, |a| self.rows[a] & !other.rows[a])
    }

    pub(super) fn inverse(&self) -> Self {
        Self::of(self.size, |a, b| self.rows[b] >> a & 1 == 1)
    }

    /// `self?`: the reflexive closure.
    pub(super) fn optional(&self) -> Self {
        Self::from_rows(self.size, |a| self.rows[a] | 1 << a)
    }

    /// `self+`: the transitive closure, by Warshall's algorithm.
    pub(super) fn transitive(mut self) -> Self {
        for via in 0..self.size {
            for a in 0..self.size {
                if self.rows[a] >> via & 1 == 1 {
                    self.rows[a] |= self.rows[via];
                }
            }
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows[..self.size].iter().all(|&row| row == 0)
    }

    pub(super) fn is_irreflexive(&self) -> bool {
        (0..self.size).all(|a| self.rows[a] >> a & 1 == 0)
    }

    pub(super) fn is_acyclic(&self) -> bool {
        self.transitive().is_irreflexive()
    }
}

impl BitOr for Relation {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::from_rows(self.size, |a| self.rows[a] | other.rows[a])
    }
}

impl BitAnd for Relation {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::from_rows(self.size, |a| self.rows[a] & other.rows[a])
    }
}
