//! Canaries: small, correct programs that test the facade's primitives. Each lists the marks that a
//! checker must reach in it, and the seeded mistakes that a checker must find.
//!
//! The program that includes this supplies `Canaries`, whose `add` takes a name, a body, its marks
//! and its mistakes.
#![allow(unsafe_code, reason = "a raw pointer or a cell is the subject")]

mod barriers;
mod channels;
mod deadlines;
mod exclusive;
mod leaks;
mod locks;
mod memory;
mod ownership;
mod panics;
mod publication;
mod seq_cst;
mod spinning;
mod tasks;
mod threads;
mod waiting;

use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::sync::Ordering;
use latchwork_facade::thread;

use crate::Canaries;

/// A seeded bug's name, and the rule that it breaks.
#[allow(dead_code, reason = "only a checker can arm one")]
#[derive(Clone, Copy)]
pub(crate) enum Mistake {
    Breaks(&'static str, &'static str),
    /// As `Breaks`, but the failure needs a stale read, which only loom produces.
    WeaklyBreaks(&'static str, &'static str),
    /// A data race between an operation on an atomic and a plain write of it, which loom misses.
    RacesWithAtomic(&'static str),
    /// A data race with the creation of an object, which only `dpor` sees.
    RacesWithCreation(&'static str),
}

pub(crate) fn add_all(canaries: &mut Canaries) {
    barriers::add(canaries);
    channels::add(canaries);
    deadlines::add(canaries);
    exclusive::add(canaries);
    leaks::add(canaries);
    locks::add(canaries);
    memory::add(canaries);
    ownership::add(canaries);
    panics::add(canaries);
    publication::add(canaries);
    seq_cst::add(canaries);
    spinning::add(canaries);
    tasks::add(canaries);
    threads::add(canaries);
    waiting::add(canaries);
}

/// Runs `other` in a thread, and `own` in this one.
pub(crate) fn beside<A: Send, B>(
    other: impl FnOnce() -> A + Send,
    own: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        let own = own();
        (other.join().unwrap(), own)
    })
}

fn relaxed_if(is_mistaken: bool, order: Ordering) -> Ordering {
    if is_mistaken { Ordering::Relaxed } else { order }
}

/// A number with no synchronisation of its own.
#[derive(Default)]
struct Data(UnsafeCell<u32>);

// SAFETY: this type is private to the canaries, and each of them orders its accesses. A seeded
// mistake removes that order only under a checker, which stops the execution at the race.
unsafe impl Sync for Data {}

impl Data {
    fn get(&self) -> u32 {
        // SAFETY: the pointer is valid, and the canary orders this access, as for `Sync`.
        self.0.with(|data| unsafe { *data })
    }

    fn set(&self, value: u32) {
        // SAFETY: the pointer is valid, and the canary orders this access, as for `Sync`.
        self.0.with_mut(|data| unsafe { *data = value });
    }
}
