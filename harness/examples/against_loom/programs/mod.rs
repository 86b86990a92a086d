//! The programs that are measured. Each is correct, and is sized so that stock loom finishes it.
//!
//! They take their primitives from the module that includes them.

mod arcs;
mod blocking;
mod chase_lev;
mod linked;
mod rings;
mod seqlock;
mod spin_locks;
mod support;

use super::primitives;
use crate::Program;

pub(crate) const PROGRAMS: &[Program] = &[
    ("spin-lock", || spin_locks::test_and_set(6)),
    ("ticket-lock", || spin_locks::ticket(4)),
    ("peterson", || spin_locks::peterson(2)),
    ("mutex-counter", || blocking::mutex_counter(3, 2)),
    ("rwlock", || blocking::rwlock(2, 2)),
    ("condvar", || blocking::condvar_hand_off(3)),
    ("channel", || blocking::channel(3, 2)),
    ("once-cell", || blocking::once_cell(3)),
    ("seqlock", || seqlock::write_and_read(2, 1)),
    ("handwritten-arc", || arcs::handwritten(3, 1)),
    ("library-arc", || arcs::library(3, 3)),
    ("spsc-ring", || rings::spsc(3)),
    ("mpmc-queue", || rings::mpmc(2, 3)),
    ("treiber-stack", || linked::treiber_stack(2, 4)),
    ("michael-scott", || linked::michael_scott_queue(2, 3)),
    ("chase-lev", || chase_lev::take_and_steal(4, 1)),
];
