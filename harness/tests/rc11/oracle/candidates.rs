//! Lists a program's candidate executions: its events, and the write that each read sees.
//!
//! The threads take steps in every order, and a read may see any write to its location that exists
//! by then, however old. That yields exactly the graphs in which `sb ∪ rf` is acyclic, which is
//! RC11's axiom NO-THIN-AIR. The only ones left out are those in which two read-modify-writes see
//! the same write, since no modification order could make those coherent and atomic.
//!
//! A mutex is one more location. Locking it is an acquiring compare-and-swap that succeeds, and
//! unlocking it is a releasing store.

use std::collections::HashSet;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use super::program::{ATOMICS, Cursor, MUTEXES, Op, Program, Read};

pub(super) const LOCATIONS: usize = ATOMICS + MUTEXES;
const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id {
    /// `None` for the writes that initialise the locations.
    pub thread: Option<usize>,
    pub index: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// If it is exclusive, the thread's next event is the write of the same read-modify-write.
    Read {
        from: Id,
        is_exclusive: bool,
    },
    Write(u32),
    Fence,
}

/// Both events of a read-modify-write carry its whole ordering. The axioms ask only whether a read
/// acquires and whether a write releases.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Event {
    pub id: Id,
    pub kind: Kind,
    /// `None` for a fence.
    pub location: Option<usize>,
    pub order: Ordering,
}

pub(super) struct Candidate {
    pub events: Vec<Event>,
    pub reads: Vec<Vec<Read>>,
}

/// The part of a thread that has run.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Prefix {
    thread: usize,
    cursor: Cursor,
    events: Vec<Event>,
}

impl Prefix {
    fn with(mut self, kind: Kind, location: Option<usize>, order: Ordering) -> Self {
        let id = Id { thread: Some(self.thread), index: self.events.len() };
        self.events.push(Event { id, kind, location, order });
        self
    }

    fn with_load(&self, at: usize, from: Id, order: Ordering) -> Self {
        self.clone().with(Kind::Read { from, is_exclusive: false }, Some(at), order)
    }

    fn with_store(self, at: usize, value: u32, order: Ordering) -> Self {
        self.with(Kind::Write(value), Some(at), order)
    }

    fn with_update(&self, at: usize, from: Id, new: u32, order: Ordering) -> Self {
        let read = Kind::Read { from, is_exclusive: true };
        self.clone().with(read, Some(at), order).with_store(at, new, order)
    }

    fn returning(mut self, read: Read) -> Self {
        self.cursor.reads.push(read);
        self
    }

    /// Every way to run `op` next, given the events of all threads so far.
    fn extensions(self, op: Op, events: &[Event]) -> Vec<Self> {
        let updatable = |at| {
            writes(events, at).filter(|&(from, _)| {
                events.iter().all(|event| event.kind != Kind::Read { from, is_exclusive: true })
            })
        };
        let update = |at, order, change: &dyn Fn(u32) -> u32| {
            let step = |(from, old)| {
                self.with_update(at, from, change(old), order).returning(Read::Value(old))
            };
            updatable(at).map(step).collect()
        };
        match op {
            Op::Load { at, order } => writes(events, at)
                .map(|(from, old)| self.with_load(at, from, order).returning(Read::Value(old)))
                .collect(),
            Op::Store { at, value, order } => vec![self.with_store(at, value, order)],
            Op::Swap { at, value, order } => update(at, order, &|_| value),
            Op::Add { at, value, order } => update(at, order, &|old| old + value),
            Op::Cas { at, expected, new, success, failure, is_weak } => {
                let succeed = |(from, old)| {
                    self.with_update(at, from, new, success).returning(Read::Cas(Ok(old)))
                };
                let fail =
                    |(from, old)| self.with_load(at, from, failure).returning(Read::Cas(Err(old)));
                let successes = updatable(at).filter(|&(_, old)| old == expected);
                let failures = writes(events, at).filter(|&(_, old)| old != expected || is_weak);
                successes.map(succeed).chain(failures.map(fail)).collect()
            }
            Op::Fence(order) => vec![self.with(Kind::Fence, None, order)],
            Op::Lock(mutex) => updatable(ATOMICS + mutex)
                .filter(|&(_, old)| old == UNLOCKED)
                .map(|(from, _)| self.with_update(ATOMICS + mutex, from, LOCKED, Acquire))
                .collect(),
            Op::Unlock(mutex) => vec![self.with_store(ATOMICS + mutex, UNLOCKED, Release)],
            Op::StoreLast { .. } | Op::OnlyIfLast(_) => unreachable!("the cursor resolves these"),
        }
    }
}

/// The writes to a location, with their values.
fn writes(events: &[Event], at: usize) -> impl Iterator<Item = (Id, u32)> {
    events.iter().filter_map(move |event| match event.kind {
        Kind::Write(value) if event.location == Some(at) => Some((event.id, value)),
        _ => None,
    })
}

fn all_events(prefixes: &[Prefix]) -> Vec<Event> {
    let initial = (0..LOCATIONS).map(|index| Event {
        id: Id { thread: None, index },
        kind: Kind::Write(0),
        location: Some(index),
        order: Relaxed,
    });
    initial.chain(prefixes.iter().flat_map(|prefix| prefix.events.iter().copied())).collect()
}

/// Each candidate in which every thread ends, once.
pub(super) fn of(program: &Program) -> Vec<Candidate> {
    let start = |thread| Prefix { thread, cursor: Cursor::default(), events: Vec::new() };
    let mut pending: Vec<Vec<Prefix>> = vec![(0..program.threads.len()).map(start).collect()];
    let mut seen = HashSet::new();
    let mut candidates = Vec::new();
    while let Some(prefixes) = pending.pop() {
        let events = all_events(&prefixes);
        let mut is_complete = true;
        for (thread, ops) in program.threads.iter().enumerate() {
            let mut prefix = prefixes[thread].clone();
            let Some(op) = prefix.cursor.advance(ops) else { continue };
            is_complete = false;
            for extended in prefix.extensions(op, &events) {
                let mut next = prefixes.clone();
                next[thread] = extended;
                if !seen.contains(&next) {
                    seen.insert(next.clone());
                    pending.push(next);
                }
            }
        }
        if is_complete {
            let reads = prefixes.into_iter().map(|prefix| prefix.cursor.reads).collect();
            candidates.push(Candidate { events, reads });
        }
    }
    candidates
}
