//! Loom skips the schedules that it takes to be equivalent, and shuttle's full search skips none.
//! On random programs of threads, channels, waits and counts, both must find the same outcomes.

use std::collections::BTreeSet;
use std::sync as unmodelled;
use std::time::Duration;

use latchwork_facade::sync::Ordering::SeqCst;
use latchwork_facade::sync::mpsc::{Receiver, SyncSender, sync_channel};
use latchwork_facade::sync::{Arc, AtomicU32, Condvar, Mutex, OnceLock};
use latchwork_facade::thread::{self, Thread};
use latchwork_harness::{Checker, Scenario, preempt_everywhere};

const PROGRAMS: u64 = 40;
const MOMENT: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
enum Op {
    Load,
    Store,
    WeakSwap,
    TrySend,
    TryReceive,
    ReceiveForAMoment,
    Notify,
    WaitForAMoment,
    Initialise,
    Count,
    CloneAndDrop,
    Unpark,
    ParkForAMoment,
}

/// Each pair of threads draws from one group, so that they are likely to meet.
const GROUPS: [&[Op]; 5] = [
    &[Op::Load, Op::Store, Op::WeakSwap],
    &[Op::TrySend, Op::TryReceive, Op::ReceiveForAMoment],
    &[Op::Notify, Op::WaitForAMoment],
    &[Op::Initialise, Op::Count, Op::CloneAndDrop],
    &[Op::Unpark, Op::ParkForAMoment, Op::Store],
];

struct Shared {
    word: AtomicU32,
    sender: SyncSender<u32>,
    receiver: Receiver<u32>,
    lock: Mutex<()>,
    changed: Condvar,
    first: OnceLock<u32>,
    counted: Arc<()>,
    main: Thread,
}

impl Shared {
    fn perform(&self, op: Op, me: u32) -> u32 {
        match op {
            Op::Load => return self.word.load(SeqCst),
            Op::WeakSwap => {
                return self
                    .word
                    .compare_exchange_weak(0, me, SeqCst, SeqCst)
                    .map_or_else(|old| old, |_| 9);
            }
            Op::TrySend => return self.sender.try_send(me).is_ok().into(),
            Op::TryReceive => return self.receiver.try_recv().unwrap_or(0),
            Op::ReceiveForAMoment => return self.receiver.recv_timeout(MOMENT).unwrap_or(0),
            Op::WaitForAMoment => {
                return self.changed.wait_for(&mut self.lock.lock(), MOMENT).timed_out().into();
            }
            Op::Initialise => return *self.first.get_or_init(|| me),
            Op::Count => return Arc::strong_count(&self.counted) as u32,
            Op::ParkForAMoment => {
                thread::park_timeout(MOMENT);
                return self.word.load(SeqCst);
            }
            Op::Store => self.word.store(me, SeqCst),
            Op::Notify => self.changed.notify_one(),
            Op::CloneAndDrop => drop(Arc::clone(&self.counted)),
            Op::Unpark => self.main.unpark(),
        }
        0
    }
}

type Outcomes = BTreeSet<[Vec<u32>; 2]>;

fn outcomes(program: [Vec<Op>; 2], checker: Checker) -> Outcomes {
    let found = unmodelled::Arc::new(unmodelled::Mutex::new(Outcomes::new()));
    let noted = found.clone();
    let body = move || {
        preempt_everywhere();
        let (sender, receiver) = sync_channel(1);
        let shared = Shared {
            word: AtomicU32::new(0),
            sender,
            receiver,
            lock: Mutex::new(()),
            changed: Condvar::new(),
            first: OnceLock::new(),
            counted: Arc::new(()),
            main: thread::current(),
        };
        let run =
            |me: usize| program[me].iter().map(|&op| shared.perform(op, me as u32 + 1)).collect();
        // Both use `word`, or a program whose threads share nothing else would be refused.
        shared.word.store(0, SeqCst);
        let outcome = thread::scope(|scope| {
            let other = scope.spawn(|| (shared.word.load(SeqCst), run(1)).1);
            [run(0), other.join().unwrap()]
        });
        noted.lock().unwrap().insert(outcome);
    };
    let result = Scenario::of("random", body).loom_exhaustive().dfs_exhaustive().run_here(checker);
    assert!(result.verdict.passes());
    std::mem::take(&mut *found.lock().unwrap())
}

/// Two operations for each thread, but at most one wait on the condition variable, which is long.
fn program(seed: u64) -> [Vec<Op>; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let group = GROUPS[seed as usize % GROUPS.len()];
    loop {
        let program = [(); 2].map(|()| [(); 2].map(|()| group[random.usize(..group.len())]));
        if program.as_flattened().iter().filter(|op| matches!(op, Op::WaitForAMoment)).count() < 2 {
            return program.map(Vec::from);
        }
    }
}

#[test]
fn loom_and_shuttle_find_the_same_outcomes() {
    let mut varied = 0;
    for program in (0..PROGRAMS).map(program) {
        let everything = outcomes(program.clone(), Checker::ShuttleDfs);
        assert_eq!(outcomes(program.clone(), Checker::Loom), everything, "{program:?}");
        varied += u64::from(everything.len() > 1);
    }
    assert!(varied > PROGRAMS / 2, "only {varied} programs had a choice of outcomes");
}
