//! Loom, through our runner, finds every outcome that shuttle's full enumeration finds.

use std::collections::BTreeSet;
use std::sync::Arc;

use latchwork_facade::sync::Ordering::SeqCst;
use latchwork_facade::sync::{AtomicU32, Mutex, RwLock, SpinLock};
use latchwork_harness::{Checker, Play, Scenario, Verdict, preempt_everywhere};
use latchwork_proptests::seeded_runner;
use proptest::collection::vec;
use proptest::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Atomic {
    Load,
    Store(u32),
    Add,
    CompareExchange(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lock {
    Mutex,
    TryMutex,
    Write,
    TryWrite,
    Read,
    TryRead,
    Spin,
}

#[derive(Clone, Copy, Debug)]
enum Statement {
    Atomic(usize, Atomic),
    /// The section reads the lock's counter, adds to it if it may, and perhaps does one atomic.
    Section(Lock, Option<(usize, Atomic)>),
}

struct World {
    words: [AtomicU32; 2],
    mutex: Mutex<u32>,
    rwlock: RwLock<u32>,
    spinlock: SpinLock<u32>,
    /// What each actor saw. Unmodelled, and only ever locked between steps.
    seen: std::sync::Mutex<Vec<Vec<Option<u32>>>>,
}

impl World {
    fn atomic(&self, word: usize, atomic: Atomic) -> Option<u32> {
        let word = &self.words[word];
        match atomic {
            Atomic::Load => Some(word.load(SeqCst)),
            Atomic::Store(value) => {
                word.store(value, SeqCst);
                Some(())
            }
            .and(None),
            Atomic::Add => Some(word.fetch_add(10, SeqCst)),
            Atomic::CompareExchange(old) => word.compare_exchange(old, 7, SeqCst, SeqCst).err(),
        }
    }

    fn perform(&self, statement: Statement) -> [Option<u32>; 2] {
        let (lock, inside) = match statement {
            Statement::Atomic(word, atomic) => return [self.atomic(word, atomic), None],
            Statement::Section(lock, inside) => (lock, inside),
        };
        let read =
            |count: u32| [Some(count), inside.and_then(|(word, atomic)| self.atomic(word, atomic))];
        let write = |count: &mut u32| read(std::mem::replace(count, *count + 1));
        match lock {
            Lock::Mutex => write(&mut self.mutex.lock()),
            Lock::TryMutex => {
                self.mutex.try_lock().map_or([None; 2], |mut count| write(&mut count))
            }
            Lock::Write => write(&mut self.rwlock.write()),
            Lock::TryWrite => {
                self.rwlock.try_write().map_or([None; 2], |mut count| write(&mut count))
            }
            Lock::Read => read(*self.rwlock.read()),
            Lock::TryRead => self.rwlock.try_read().map_or([None; 2], |count| read(*count)),
            Lock::Spin => write(&mut self.spinlock.lock()),
        }
    }
}

type Program = Vec<Vec<Statement>>;

fn outcomes(program: &Program, checker: Checker) -> BTreeSet<Vec<Vec<Option<u32>>>> {
    let found = Arc::new(std::sync::Mutex::new(BTreeSet::new()));
    let program = program.clone();
    let collected = Arc::clone(&found);
    let scenario = Scenario::new("sync/generated", "", move || {
        preempt_everywhere();
        let mut play = Play::new(World {
            words: [AtomicU32::new(0), AtomicU32::new(0)],
            mutex: Mutex::new(0),
            rwlock: RwLock::new(0),
            spinlock: SpinLock::new(0),
            seen: vec![Vec::new(); program.len()].into(),
        });
        for (actor, statements) in program.iter().cloned().enumerate() {
            play = play.actor("actor", move |world| {
                let seen =
                    statements.into_iter().flat_map(|statement| world.perform(statement)).collect();
                let _: () = world.seen.lock().unwrap()[actor] = seen;
                Ok(())
            });
        }
        let collected = Arc::clone(&collected);
        play.check(move |world| {
            let mut outcome = world.seen.into_inner().unwrap();
            outcome.push(world.words.iter().map(|word| Some(word.load(SeqCst))).collect());
            Ok(_ = collected.lock().unwrap().insert(outcome))
        })
    });
    assert_eq!(
        scenario.loom_exhaustive().dfs_exhaustive().run_here(checker).verdict,
        Verdict::Exhaustive
    );
    std::mem::take(&mut found.lock().unwrap())
}

fn atomic() -> impl Strategy<Value = (usize, Atomic)> + Clone {
    let operation = prop_oneof![
        2 => Just(Atomic::Load),
        2 => (1..3u32).prop_map(Atomic::Store),
        1 => Just(Atomic::Add),
        1 => (0..2u32).prop_map(Atomic::CompareExchange),
    ];
    (0..2usize, operation)
}

fn atomics() -> impl Strategy<Value = Statement> + Clone {
    atomic().prop_map(|(word, atomic)| Statement::Atomic(word, atomic))
}

fn sections(locks: &'static [Lock], inside: f64) -> impl Strategy<Value = Statement> + Clone {
    let inside =
        (proptest::bool::weighted(inside), atomic()).prop_map(|(is, atomic)| is.then_some(atomic));
    (proptest::sample::select(locks), inside)
        .prop_map(|(lock, inside)| Statement::Section(lock, inside))
}

/// The runner refuses a program whose actors share nothing.
fn shares_something(program: &Program) -> bool {
    let objects = |statement: &Statement| match *statement {
        Statement::Atomic(word, _) => word,
        Statement::Section(Lock::Mutex | Lock::TryMutex, _) => 2,
        Statement::Section(Lock::Spin, _) => 3,
        Statement::Section(..) => 4,
    };
    program[0].iter().any(|first| program[1].iter().any(|second| objects(first) == objects(second)))
}

fn check(statement: impl Strategy<Value = Statement> + Clone) {
    let programs =
        prop_oneof![vec(vec(statement.clone(), 1..=3), 2), vec(vec(statement, 1..=1), 3)];
    let property = |program: Program| {
        let by_loom = outcomes(&program, Checker::Loom);
        let by_shuttle = outcomes(&program, Checker::ShuttleDfs);
        prop_assert!(!by_shuttle.is_empty());
        prop_assert_eq!(by_shuttle.difference(&by_loom).next(), None, "loom missed an outcome");
        Ok(())
    };
    seeded_runner(100).run(&programs.prop_filter("shared", shares_something), property).unwrap();
}

const BLOCKING: &[Lock] = &[Lock::Mutex, Lock::Write, Lock::Read, Lock::Spin];
const ALL: &[Lock] = &[
    Lock::Mutex,
    Lock::TryMutex,
    Lock::Write,
    Lock::TryWrite,
    Lock::Read,
    Lock::TryRead,
    Lock::Spin,
];

#[test]
fn programs_of_atomics() {
    check(atomics());
}

#[test]
fn programs_of_blocking_locks() {
    check(sections(BLOCKING, 0.3));
}

#[test]
fn programs_of_try_locks() {
    check(sections(ALL, 0.0));
}

#[test]
fn mixed_programs() {
    check(prop_oneof![atomics(), sections(ALL, 0.4)]);
}
