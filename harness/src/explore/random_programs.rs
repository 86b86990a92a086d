//! Random programs over everything that actors can share, which report all that they observe.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync as unmodelled;
use std::time::Duration;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::model::Plain;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::mpsc::{Receiver, SyncSender, sync_channel};
use latchwork_facade::sync::{Arc, AtomicU32, Condvar, Mutex, OnceLock, RwLock, SpinLock};
use latchwork_facade::sync::{RwLockUpgradableReadGuard, fence, random_u64};
use latchwork_facade::thread::{self, Thread};
use latchwork_facade::time::Instant;

use crate::explore::{Effect, History, SimDisk, unmodelled_access, unobserved};
use crate::explore::{JobState, Search, Statics, explore};
use crate::types::disk_event::Fault;
use crate::types::job::Job;
use crate::types::play::Play;
use crate::types::rules::{DATA_RACE, DEADLOCK};
use crate::types::scenario::Scenario;

const MOMENT: Duration = Duration::from_millis(1);
const FILES: [&str; 2] = ["first", "second"];

/// Most operations use one of two objects of their kind.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Private,
    Load,
    Store,
    Add,
    Swap,
    WeakSwap,
    Spin,
    Lock,
    TryLock,
    TimedLock,
    SpinLock,
    Read,
    TryRead,
    Write,
    TryWrite,
    Upgrade,
    Park,
    TimedPark,
    Unpark,
    Wait,
    Notify,
    Send,
    Receive,
    Initialise,
    Peek,
    Count,
    Clone,
    Spawn,
    Publish,
    Consume,
    ReadCell,
    WriteCell,
    Fence,
    Random,
    ReadClock,
    Sleep,
    Call,
    EmptyCall,
    Unmodelled,
    ReadFile,
    WriteFile,
    SyncFile,
    Create,
    Remove,
    List,
    SeeFault,
    PeekUnobserved,
}

/// A program draws from one of these, so that its actors are likely to meet.
pub(super) const THEMES: [&[Kind]; 15] = {
    use Kind::*;
    [
        &[Load, Store, Add, Swap, WeakSwap],
        &[Lock, TryLock, SpinLock, Load, Store],
        &[Read, TryRead, Write, TryWrite, Upgrade, Load, Store],
        &[Lock, TimedLock, TryLock, Add],
        &[Park, TimedPark, Unpark, Unpark, Store, Load],
        &[Wait, Notify, Send, Receive, Store],
        &[Initialise, Peek, Count, Clone, Spawn, Load],
        &[Publish, Consume, Consume, Fence, Spin, Store, Add],
        &[Random, ReadClock, Sleep, TimedPark, Load, Store],
        &[Call, Call, Unmodelled, Load, Store],
        &[Call, EmptyCall, Private],
        &[Random, Private],
        &[ReadCell, WriteCell, Fence],
        &[ReadFile, WriteFile, SyncFile, Lock, Store, SeeFault, PeekUnobserved],
        &[Create, Remove, List, WriteFile, Load, SeeFault],
    ]
};

#[derive(Clone, Debug)]
pub(super) struct Op {
    kind: Kind,
    object: usize,
    /// What it does while it holds a lock, or in the thread that it spawns.
    inside: Option<Box<Op>>,
}

impl Op {
    /// One in four touches nothing that is shared, and so gives the focus something to leave out.
    pub(super) fn random(theme: &[Kind], random: &mut fastrand::Rng) -> Self {
        let kind =
            if random.u8(..4) == 0 { Kind::Private } else { theme[random.usize(..theme.len())] };
        // Two thirds use the first object, so that actors often meet.
        let object = random.usize(..3) / 2;
        let inside = (random.u8(..3) == 0).then(|| Self::random(theme, random));
        // A section may take only the next lock, or it would break the house rules.
        let inside = inside.map(|inside| Self { object: 1, inside: None, ..inside });
        Self { kind, object, inside: inside.filter(|_| object == 0).map(Box::new) }
    }
}

pub(super) struct SharedObjects {
    words: [AtomicU32; 2],
    mutexes: [Mutex<u64>; 2],
    rwlocks: [RwLock<u64>; 2],
    spinlock: SpinLock<u64>,
    sleepers: Mutex<Vec<Thread>>,
    condvar: (Mutex<()>, Condvar),
    sender: SyncSender<u64>,
    receiver: Receiver<u64>,
    once: OnceLock<u64>,
    counted: Arc<()>,
    message: Plain,
    start: Instant,
    history: History<u64>,
    unmodelled_log: unmodelled::Mutex<Vec<u64>>,
    disk: SimDisk,
    files: [Box<dyn File>; 2],
    /// What each actor saw. Each writes only its own entry, so the order of the writes is lost.
    seen: unmodelled::Mutex<[Vec<u64>; 3]>,
}

impl SharedObjects {
    pub(super) fn new() -> Self {
        let disk = SimDisk::default();
        let files = FILES.map(|name| disk.open(name, Mode::Create).unwrap());
        disk.explore_faults(&[Fault::Stop, Fault::ErrorOnce, Fault::Full]);
        let (sender, receiver) = sync_channel(1);
        Self {
            words: Default::default(),
            mutexes: Default::default(),
            rwlocks: Default::default(),
            spinlock: SpinLock::new(0),
            sleepers: Mutex::default(),
            condvar: Default::default(),
            sender,
            receiver,
            once: OnceLock::new(),
            counted: Arc::new(()),
            message: Plain::new("message", 0),
            start: Instant::now(),
            history: History::default(),
            unmodelled_log: unmodelled::Mutex::default(),
            disk,
            files,
            seen: unmodelled::Mutex::default(),
        }
    }

    pub(super) fn act(&self, actor: usize, ops: &[Op]) {
        for (number, op) in ops.iter().enumerate() {
            let result = self.perform(op, (10 * actor + number + 1) as u64);
            self.seen.lock().unwrap()[actor].push(result);
        }
    }

    /// `id` is unique to the operation, and is what it writes.
    fn perform(&self, op: &Op, id: u64) -> u64 {
        let word = &self.words[op.object];
        let mutex = &self.mutexes[op.object];
        let rwlock = &self.rwlocks[op.object];
        let file = &self.files[op.object];
        let inside = || op.inside.as_ref().map_or(0, |inside| self.perform(inside, id + 5));
        let read = |data: &u64| 1 + *data + 100 * inside();
        let write = |data: &mut u64| 1 + std::mem::replace(data, id) + 100 * inside();
        match op.kind {
            Kind::Private => AtomicU32::new(0).fetch_add(1, SeqCst).into(),
            Kind::Load => word.load(SeqCst).into(),
            Kind::Store => {
                word.store(id as u32, SeqCst);
                0
            }
            Kind::Add => word.fetch_add(100, SeqCst).into(),
            Kind::Swap => word.compare_exchange(0, id as u32, SeqCst, SeqCst).is_ok().into(),
            Kind::WeakSwap => word.compare_exchange_weak(0, 1, SeqCst, SeqCst).is_ok().into(),
            Kind::Spin => loop {
                match word.load(SeqCst) {
                    0 => thread::yield_now(),
                    value => break value.into(),
                }
            },
            Kind::Lock => write(&mut mutex.lock()),
            Kind::TryLock => mutex.try_lock().map_or(0, |mut data| write(&mut data)),
            Kind::TimedLock => mutex.try_lock_for(MOMENT).map_or(0, |mut data| write(&mut data)),
            Kind::SpinLock => std::mem::replace(&mut self.spinlock.lock(), id),
            Kind::Read => read(&rwlock.read()),
            Kind::TryRead => rwlock.try_read().map_or(0, |data| read(&data)),
            Kind::Write => write(&mut rwlock.write()),
            Kind::TryWrite => rwlock.try_write().map_or(0, |mut data| write(&mut data)),
            Kind::Upgrade => {
                write(&mut RwLockUpgradableReadGuard::upgrade(rwlock.upgradable_read()))
            }
            Kind::Park | Kind::TimedPark => {
                self.sleepers.lock().push(thread::current());
                match op.kind {
                    Kind::Park => thread::park(),
                    _ => thread::park_timeout(MOMENT),
                }
                word.load(SeqCst).into()
            }
            Kind::Unpark => {
                let sleepers = self.sleepers.lock().clone();
                sleepers.iter().for_each(Thread::unpark);
                sleepers.len() as u64
            }
            Kind::Wait => {
                let (lock, condvar) = &self.condvar;
                condvar.wait_for(&mut lock.lock(), MOMENT).timed_out().into()
            }
            Kind::Notify => {
                self.condvar.1.notify_one();
                0
            }
            Kind::Send => self.sender.try_send(id).is_ok().into(),
            Kind::Receive => self.receiver.recv_timeout(MOMENT).unwrap_or(0),
            Kind::Initialise => *self.once.get_or_init(|| id),
            Kind::Peek => self.once.get().copied().unwrap_or(0),
            Kind::Count => Arc::strong_count(&self.counted) as u64,
            Kind::Clone => {
                drop(Arc::clone(&self.counted));
                0
            }
            Kind::Spawn => thread::scope(|scope| {
                let child = scope.spawn(|| word.swap(id as u32, SeqCst));
                u64::from(child.is_finished()) + 2 * u64::from(child.join().unwrap())
            }),
            // Only the first to claim the message writes it. A reader races unless it is ordered.
            Kind::Publish if self.words[1].compare_exchange(0, 1, Relaxed, Relaxed).is_ok() => {
                self.message.set(id);
                self.words[0].store(1, [Release, Relaxed][op.object]);
                0
            }
            Kind::Consume if self.words[0].load(Acquire) == 1 => self.message.get(),
            Kind::Publish | Kind::Consume => 0,
            Kind::ReadCell => self.message.get(),
            Kind::WriteCell => {
                self.message.set(id);
                0
            }
            Kind::Fence => {
                fence(SeqCst);
                0
            }
            Kind::Random => random_u64() % 100,
            Kind::ReadClock => (self.start.elapsed() > MOMENT).into(),
            Kind::Sleep => {
                thread::sleep(MOMENT);
                0
            }
            Kind::Call => {
                let private = AtomicU32::new(0);
                let call = || (0..2 * op.object + 1).map(|_| private.load(SeqCst)).sum::<u32>();
                self.history.record(call, |_| Effect::Done(id)).into()
            }
            Kind::EmptyCall => self.history.record(|| 0, |_| Effect::Done(id)),
            Kind::Unmodelled => {
                unmodelled_access();
                self.unmodelled_log.lock().unwrap().push(id);
                0
            }
            Kind::ReadFile => {
                let mut byte = [0];
                file.read_at(0, &mut byte).map_or(99, |_| byte[0].into())
            }
            Kind::WriteFile => file.write_at(0, &[id as u8]).is_ok().into(),
            Kind::SyncFile => file.sync().is_ok().into(),
            Kind::Create => self.disk.open(FILES[op.object], Mode::Create).is_ok().into(),
            Kind::Remove => self.disk.remove(FILES[op.object]).is_ok().into(),
            Kind::List => self.disk.list().map_or(99, |names| names.len() as u64),
            Kind::PeekUnobserved => unobserved(|| self.disk.peek(FILES[op.object]))
                .map_or(99, |bytes| bytes.first().copied().unwrap_or(0).into()),
            Kind::SeeFault => self.disk.struck().is_some().into(),
        }
    }

    /// All that the actors saw, and the state that they left.
    pub(super) fn outcome(self) -> String {
        let mut disk = DefaultHasher::new();
        self.disk.hash(&mut disk);
        let calls = self.history.calls();
        let pairs = calls.iter().flat_map(|one| calls.iter().map(move |other| (one, other)));
        let in_order = pairs.filter(|(one, other)| one.returned < Some(other.called));
        let call_order =
            Vec::from_iter(in_order.map(|(one, other)| (one.operation, other.operation)));
        let state = (
            self.seen.into_inner().unwrap(),
            self.words.map(AtomicU32::into_inner),
            self.mutexes.map(Mutex::into_inner),
            self.rwlocks.map(RwLock::into_inner),
            self.receiver.try_recv().ok(),
            self.unmodelled_log.into_inner().unwrap(),
            call_order,
            self.disk.failed_operations(),
            disk.finish(),
        );
        format!("{state:?}")
    }
}

/// The operations of each actor.
pub(super) type RandomProgram = Vec<Vec<Op>>;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Found {
    Outcomes(BTreeSet<String>),
    /// A deadlock or a data race, which ends a search. A program may have both.
    Failure,
}

pub(super) fn random_program(
    seed: u64,
    themes: &[&[Kind]],
    actors: usize,
    max_ops: usize,
) -> RandomProgram {
    let mut random = fastrand::Rng::with_seed(seed);
    let theme = themes[seed as usize % themes.len()];
    let mut actor =
        |_| (0..random.usize(1..=max_ops)).map(|_| Op::random(theme, &mut random)).collect();
    (0..actors).map(&mut actor).collect()
}

/// What a search finds, and how many executions it takes.
pub(super) fn search(program: &RandomProgram, job: &Job) -> (Found, u64) {
    let outcomes = unmodelled::Arc::new(unmodelled::Mutex::new(BTreeSet::new()));
    let noted = unmodelled::Arc::clone(&outcomes);
    let actors = program.clone();
    let set_up = move || {
        let mut play = Play::new(SharedObjects::new());
        for (actor, ops) in actors.iter().cloned().enumerate() {
            play = play.actor(["first", "second", "third"][actor], move |world| {
                world.act(actor, &ops);
                Ok(())
            });
        }
        let noted = unmodelled::Arc::clone(&noted);
        play.check(move |world| {
            noted.lock().unwrap().insert(world.outcome());
            Ok(())
        })
    };
    // The crash checker is `shuttle-dfs` with the disk's faults as further choices.
    let scenario = Scenario::new("random", "", set_up).crash(2).dfs(2).dpor();
    let state = unmodelled::Arc::new(JobState::new(&scenario, job, None, &[], Statics::Kept));
    let (passes, ends) = unmodelled::mpsc::channel();
    let failures = passes.clone();
    let search = Search::new(&state, &scenario, job, move |failure| {
        failures.send(Some(failure)).unwrap();
        loop {
            std::thread::park();
        }
    });
    std::thread::spawn(move || {
        explore(&search);
        passes.send(None).unwrap();
    });
    let found = match ends.recv().unwrap() {
        None => Found::Outcomes(std::mem::take(&mut outcomes.lock().unwrap())),
        Some(failure) => {
            let is_expected = [DEADLOCK, DATA_RACE].contains(&&*failure.rule);
            assert!(is_expected, "{}: {program:?}", failure.message);
            Found::Failure
        }
    };
    (found, state.executions())
}
