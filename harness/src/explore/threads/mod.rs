//! Real threads on the production locks, delayed at random at each operation so that they overlap.

mod deadlocks;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use latchwork_facade::model::{self, Backend, BodyRunner, LEAK, Memory, Scheduler, Site, rules};
use latchwork_facade::model::{Blocked, PanicId};

use super::panics::{self, Cause, Unwinding};
use super::{Explorer, Failure, Search, process};
use crate::types::play::Outcome;
use crate::types::rules::DEADLOCK;
use crate::types::scenario::Extent;
use deadlocks::{Roster, Watched, Watcher};

/// Marks are up to the operating system here, so a search may go on this many times longer for them.
const MAX_FACTOR_FOR_MARKS: u64 = 200;
/// A sleep this long lets another actor through a whole operation.
const NAP: Duration = Duration::from_micros(50);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// After this long, the other threads are taken to be polling for one that has died of a panic.
const MAX_UNCLAIMED_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum ThreadPhase {
    SetUp,
    Actor,
    Check,
}

/// How much a thread did with the facade.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FacadeUse {
    None,
    InPassing,
    Synchronises,
}

/// What the threads of one execution share.
#[derive(Clone)]
struct Shared {
    search: Arc<Search>,
    memory: Arc<Memory>,
    roster: Arc<Roster>,
    /// Each actor's thread sends its use, and hangs up as it ends. Declared
    /// last, so that by then it holds nothing.
    synchronised: Option<mpsc::Sender<FacadeUse>>,
}

struct ThreadBackend {
    phase: ThreadPhase,
    random: RefCell<fastrand::Rng>,
    used: Cell<FacadeUse>,
    /// A set-up and a final check are not watched, since they run on the thread that watches.
    watched: Option<Arc<Watched>>,
    /// Set if the thread was unwinding at its last operation.
    unwinding: RefCell<Option<Unwinding>>,
    shared: Shared,
}

pub(super) struct Threads;

impl Explorer for Threads {
    fn explore(&self, search: &Arc<Search>) {
        let Extent::Samples(count) = search.extent else { unreachable!("threads only sample") };
        let mut seeds = fastrand::Rng::with_seed(search.sampling_seed());
        // A mark may be for another generated program to reach, so these do not wait for it.
        let limit = if search.job.program.is_some() { count } else { count * MAX_FACTOR_FOR_MARKS };
        let wants_more = |done| search.job_state.unreached_mark().is_some() && done < limit;
        while search.executions() < count || wants_more(search.executions()) {
            search.begin_execution();
            let shared = Shared {
                search: Arc::clone(search),
                memory: search.job_state.fresh_memory(),
                roster: Arc::default(),
                synchronised: None,
            };
            let cast =
                perform(shared.clone(), ThreadPhase::SetUp, None, seeds.fork(), &*search.set_up);
            let start = AtomicUsize::new(cast.actors.len());
            let (synchronised, reports) = mpsc::channel();
            let uses = std::thread::scope(|scope| {
                for (name, part) in cast.names.into_iter().zip(cast.actors) {
                    let watched = Some(shared.roster.add(Some(name)));
                    let shared =
                        Shared { synchronised: Some(synchronised.clone()), ..shared.clone() };
                    let random = seeds.fork();
                    let start = &start;
                    scope.spawn(move || {
                        let _entered = search.enter();
                        // A sleeping barrier would let its last arrival finish before the rest woke.
                        start.fetch_sub(1, Relaxed);
                        while start.load(Relaxed) > 0 {
                            std::thread::yield_now();
                        }
                        perform(shared, ThreadPhase::Actor, watched, random, part);
                    });
                }
                drop(synchronised);
                watch(&shared, &reports)
            });
            if uses.len() > 1 && uses.contains(&FacadeUse::Synchronises) {
                search.saw_interference();
            }
            perform(shared.clone(), ThreadPhase::Check, None, seeds.fork(), cast.check);
            if let Some(panic) = search.panics.first_unclaimed() {
                panic.fail(search);
            }
            if let Some(leaks) = shared.memory.leaks().filter(|_| !search.job_state.reach(LEAK)) {
                search.fail(Failure::without_steps(LEAK, leaks));
            }
            search.job_state.restore_statics(&shared.memory);
        }
    }
}

/// Waits for the actors and every thread that they spawned, and returns the uses of those that used
/// the facade. Fails the search if they can never end.
fn watch(shared: &Shared, reports: &mpsc::Receiver<FacadeUse>) -> Vec<FacadeUse> {
    let search = &shared.search;
    let has_outsiders = |known| {
        search.job_state.has_own_process()
            && process::other_threads().is_some_and(|all| all > known)
    };
    let mut uses = Vec::new();
    let mut watcher = Watcher::default();
    let mut unclaimed_since = None;
    loop {
        match reports.recv_timeout(LOOK_INTERVAL) {
            Ok(used) => uses.extend((used != FacadeUse::None).then_some(used)),
            Err(mpsc::RecvTimeoutError::Disconnected) => return uses,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                if let Some(waits) = watcher.look(&shared.roster, has_outsiders) {
                    search.panics.blame(Cause::new(DEADLOCK, waits)).fail(search);
                }
                let Some(panic) = search.panics.first_unclaimed() else {
                    unclaimed_since = None;
                    continue;
                };
                if unclaimed_since.get_or_insert_with(Instant::now).elapsed() > MAX_UNCLAIMED_TIME {
                    panic.fail(search);
                }
            }
        }
    }
}

fn perform<T>(
    shared: Shared,
    phase: ThreadPhase,
    watched: Option<Arc<Watched>>,
    random: fastrand::Rng,
    part: impl FnOnce() -> Outcome<T>,
) -> T {
    let random = RefCell::new(random);
    watched.as_ref().inspect(|watched| watched.start());
    let used = Cell::new(FacadeUse::None);
    let unwinding = RefCell::default();
    let backend = Rc::new(ThreadBackend { phase, random, used, watched, unwinding, shared });
    model::install(Some(backend.clone()));
    let search = &backend.shared.search;
    let outcome = panics::fail_on_panic(search, part);
    backend.note_unwinding();
    let value = outcome.unwrap_or_else(|broken| backend.fail(&broken.rule, broken.message));
    panics::fail_on_panic(search, model::drop_thread_locals);
    rules::at_actor_end();
    model::install(None);
    if let Some(report) = backend.shared.synchronised.as_ref() {
        let _ = report.send(backend.used.get());
    }
    value
}

impl ThreadBackend {
    /// No steps: recording them would order the threads, and hide what this checker is for.
    fn fail(&self, rule: &str, message: String) -> ! {
        let search = &self.shared.search;
        search.panics.blame(Cause::new(rule, message)).fail(search)
    }

    fn note_unwinding(&self) {
        let mut unwinding = self.unwinding.borrow_mut();
        if std::thread::panicking() != unwinding.is_some() {
            *unwinding = std::thread::panicking().then(Unwinding::of_running_actor).flatten();
        }
    }
}

impl Backend for ThreadBackend {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(FacadeUse::Synchronises);
        self.note_unwinding();
        if self.phase == ThreadPhase::Actor {
            match self.random.borrow_mut().u8(..64) {
                0 => std::thread::sleep(NAP),
                // Not a yield, which beside another busy process costs a whole time slice.
                pause @ 1..8 => (0..1 << pause).for_each(|_| std::hint::spin_loop()),
                _ => {}
            }
        }
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, bug: &str) -> bool {
        self.phase != ThreadPhase::SetUp && self.shared.search.job_state.is_armed(bug)
    }

    fn mark(&self, name: &'static str, _: Site) {
        if self.phase == ThreadPhase::Actor {
            self.shared.search.job_state.reach(name);
        }
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.shared.search.allows(rule) {
            self.fail(rule, format!("a thread {message}"));
        }
    }

    fn hold_panic(&self, panic: &(dyn Any + Send)) -> Option<PanicId> {
        Some(panics::hold(&self.shared.search, panic))
    }

    fn claim_panics(&self, panics: &[PanicId]) {
        self.shared.search.panics.claim(panics);
    }

    fn set_blocked(&self, blocked: Option<Blocked>) {
        self.note_unwinding();
        self.watched.as_ref().inspect(|watched| watched.set_blocked(blocked));
    }

    fn memory(&self) -> Option<&Arc<Memory>> {
        Some(&self.shared.memory)
    }

    fn incidental_scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(self.used.get().max(FacadeUse::InPassing));
        self.note_unwinding();
        None
    }

    fn adopt(&self) -> Option<BodyRunner> {
        if self.phase != ThreadPhase::Actor {
            return None;
        }
        let shared = self.shared.clone();
        let random = self.random.borrow_mut().fork();
        let watched = Some(shared.roster.add(None));
        Some(Box::new(move |body| {
            let _entered = shared.search.enter();
            perform(shared, ThreadPhase::Actor, watched, random, || {
                body();
                Ok(())
            });
        }))
    }
}
