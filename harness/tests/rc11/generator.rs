//! Draws a random program from a seed.
//!
//! Uniformly random programs seldom reach the corners of the memory model, so each seed has a theme
//! that favours some operations. Half of the programs also take their accesses' places from a
//! litmus shape, since those are the cycles on which the axioms differ.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use fastrand::Rng;

use crate::litmus::SHAPES;
use crate::notation::{Litmus, Strength};
use crate::oracle::program::{ATOMICS, MUTEXES, Op, Program};

/// The oracle's work grows exponentially with this.
const MAX_ACCESSES: usize = 7;

/// The chance of each feature, in per cent.
#[derive(Clone, Copy)]
struct Theme {
    /// That an ordering is `SeqCst` outright. Otherwise it is any that the operation accepts.
    seq_cst: u8,
    /// That an ordering is `Relaxed` outright, if it is not `SeqCst`.
    relaxed: u8,
    /// That a fence comes between two accesses.
    fence: u8,
    /// That an access is a read-modify-write.
    update: u8,
    /// That a read-modify-write is a compare-and-swap.
    cas: u8,
    /// That a compare-and-swap is weak.
    weak: u8,
    /// That an operation depends on the last value read.
    dependence: u8,
    /// That a thread has a critical section.
    lock: u8,
}

const PLAIN: Theme = Theme {
    seq_cst: 0,
    relaxed: 20,
    fence: 10,
    update: 15,
    cas: 40,
    weak: 0,
    dependence: 10,
    lock: 0,
};

const THEMES: [Theme; 9] = [
    PLAIN,
    Theme { seq_cst: 70, relaxed: 0, ..PLAIN },
    Theme { relaxed: 70, fence: 75, ..PLAIN },
    Theme { seq_cst: 50, relaxed: 60, fence: 50, ..PLAIN },
    Theme { update: 60, ..PLAIN },
    Theme { update: 50, cas: 80, weak: 70, ..PLAIN },
    Theme { dependence: 60, ..PLAIN },
    Theme { relaxed: 60, lock: 85, ..PLAIN },
    Theme { seq_cst: 40, fence: 25, update: 35, weak: 30, dependence: 20, lock: 40, ..PLAIN },
];

/// Where an access is, and whether it mainly writes or reads.
#[derive(Clone, Copy)]
struct Slot {
    at: usize,
    writes: bool,
}

struct Generator {
    rng: Rng,
    theme: Theme,
}

pub(crate) fn program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let theme = THEMES[rng.usize(..THEMES.len())];
    let mut generator = Generator { rng, theme };
    let mut layout = match generator.rng.bool() {
        true => generator.litmus_layout(),
        false => generator.random_layout(),
    };
    generator.rng.shuffle(&mut layout);
    Program { threads: layout.iter().map(|slots| generator.thread(slots)).collect() }
}

impl Generator {
    fn chance(&mut self, per_cent: u8) -> bool {
        self.rng.u8(..100) < per_cent
    }

    fn random_layout(&mut self) -> Vec<Vec<Slot>> {
        let atomics = self.rng.usize(1..=ATOMICS);
        let threads = self.rng.usize(2..=4);
        let mut layout: Vec<_> = (0..threads).map(|_| vec![self.slot(atomics)]).collect();
        for _ in threads..self.rng.usize(4..=MAX_ACCESSES) {
            self.add_slot(&mut layout, atomics);
        }
        layout
    }

    /// A litmus shape, sometimes with one more access.
    fn litmus_layout(&mut self) -> Vec<Vec<Slot>> {
        let (_, text, _) = SHAPES[self.rng.usize(..SHAPES.len())];
        let slot = |op: &Op| match *op {
            Op::Load { at, .. } => Slot { at, writes: false },
            Op::Store { at, .. } | Op::Add { at, .. } => Slot { at, writes: true },
            _ => unreachable!("a shape has only loads, stores and additions"),
        };
        let threads = Litmus::parse(text, Strength::Relaxed).program.threads;
        let mut layout: Vec<_> = threads.iter().map(|ops| ops.iter().map(slot).collect()).collect();
        if self.rng.bool() {
            self.add_slot(&mut layout, 2);
        }
        layout
    }

    fn slot(&mut self, atomics: usize) -> Slot {
        Slot { at: self.rng.usize(..atomics), writes: self.rng.bool() }
    }

    fn add_slot(&mut self, layout: &mut [Vec<Slot>], atomics: usize) {
        let slots = &mut layout[self.rng.usize(..layout.len())];
        slots.insert(self.rng.usize(..=slots.len()), self.slot(atomics));
    }

    fn thread(&mut self, slots: &[Slot]) -> Vec<Op> {
        // A statement is one operation, with the condition that guards it if it has one.
        let mut statements = Vec::new();
        let mut has_read = false;
        for (index, &slot) in slots.iter().enumerate() {
            if index > 0 && self.chance(self.theme.fence) {
                let fence = Op::Fence(self.fence_order());
                statements.push(self.statement(fence, has_read));
            }
            let access = self.access(slot, has_read);
            statements.push(self.statement(access, has_read));
            has_read |= !matches!(access, Op::Store { .. });
        }
        if self.chance(self.theme.lock) {
            self.add_critical_sections(&mut statements);
        }
        statements.concat()
    }

    fn statement(&mut self, op: Op, has_read: bool) -> Vec<Op> {
        match has_read && self.chance(self.theme.dependence) {
            true => vec![Op::OnlyIfLast(self.rng.u32(0..=2)), op],
            false => vec![op],
        }
    }

    fn access(&mut self, Slot { at, writes }: Slot, has_read: bool) -> Op {
        let value = self.rng.u32(1..=3);
        if self.chance(self.theme.update) {
            return self.update(at, value);
        }
        if !writes {
            return Op::Load { at, order: self.order(&[Relaxed, Acquire, SeqCst]) };
        }
        let order = self.order(&[Relaxed, Release, SeqCst]);
        match has_read && self.chance(self.theme.dependence) {
            true => Op::StoreLast { at, order },
            false => Op::Store { at, value, order },
        }
    }

    /// Some of these write back the value that they read, which is a write all the same.
    fn update(&mut self, at: usize, value: u32) -> Op {
        let order = self.order(&[Relaxed, Acquire, Release, AcqRel, SeqCst]);
        if self.chance(self.theme.cas) {
            let expected = if self.rng.bool() { 0 } else { self.rng.u32(1..=2) };
            let failure = self.order(&[Relaxed, Acquire, SeqCst]);
            let is_weak = self.chance(self.theme.weak);
            Op::Cas { at, expected, new: value, success: order, failure, is_weak }
        } else if self.rng.bool() {
            Op::Swap { at, value, order }
        } else {
            Op::Add { at, value: value - 1, order }
        }
    }

    fn order(&mut self, accepted: &[Ordering]) -> Ordering {
        if self.chance(self.theme.seq_cst) {
            SeqCst
        } else if self.chance(self.theme.relaxed) {
            Relaxed
        } else {
            accepted[self.rng.usize(..accepted.len())]
        }
    }

    fn fence_order(&mut self) -> Ordering {
        match self.chance(self.theme.seq_cst.max(30)) {
            true => SeqCst,
            false => [Acquire, Release, AcqRel][self.rng.usize(..3)],
        }
    }

    /// Adds one critical section or two. They may be empty, nested or overlapping, but a thread
    /// never takes a mutex while it holds a later one, so the program cannot deadlock.
    fn add_critical_sections(&mut self, statements: &mut Vec<Vec<Op>>) {
        let first = self.rng.usize(..MUTEXES);
        let second = self.rng.usize(..MUTEXES);
        let ops = match self.rng.u8(..10) {
            0 => vec![Op::Lock(0), Op::Lock(1), Op::Unlock(1), Op::Unlock(0)],
            1 => vec![Op::Lock(0), Op::Lock(1), Op::Unlock(0), Op::Unlock(1)],
            2 => vec![Op::Lock(first), Op::Unlock(first), Op::Lock(second), Op::Unlock(second)],
            3 => vec![Op::Lock(1), Op::Unlock(1)],
            _ => vec![Op::Lock(0), Op::Unlock(0)],
        };
        let mut places: Vec<_> = ops.iter().map(|_| self.rng.usize(..=statements.len())).collect();
        places.sort_unstable();
        for (place, op) in places.into_iter().zip(ops).rev() {
            statements.insert(place, vec![op]);
        }
    }
}
