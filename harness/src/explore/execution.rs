//! One execution under loom or shuttle: set-up, the scheduled actors, and the final check.

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use latchwork_facade::model::{self, Access, Backend, Hold, Object, Scheduler, Site, rules};
use latchwork_facade::sync::Label;

use super::locks::{Locks, ObjectId};
use super::trace::{self, Action, Recorded};
use super::{DEADLOCK, Run};
use crate::bug::Weakening;
use crate::job::{Checker, Position};
use crate::play::{Outcome, Part};

/// Loom's clocks overflow at about three times this many steps.
const MOST_STEPS: usize = 20_000;

/// What differs between the checkers.
pub(super) trait Engine {
    /// Another actor may run here, if the object is `focused`.
    fn point(&self, actor: usize, object: ObjectId, focused: bool);
    /// Runs other actors until `actor` is woken or can go on.
    fn block(&self, actor: usize, object: ObjectId, focused: bool);
    fn position(&self) -> Position;
    fn most_actors(&self) -> usize;

    /// `actor` could now go on, if it was blocked.
    fn wake(&self, _actor: usize) {}
    /// Which of `0..options` to take.
    fn choose(&self, _options: usize) -> usize {
        0
    }
    /// The answer of `ask`, which must stay the same while later choices are explored.
    fn settle(&self, ask: &mut dyn FnMut() -> bool) -> bool {
        ask()
    }

    /// A scheduling point and a load. Returns an older value, or `None` for the newest.
    fn load(&self, actor: usize, object: ObjectId, order: Ordering, focused: bool) -> Option<u64>;
    fn store(&self, actor: usize, object: ObjectId, old: u64, order: Ordering);
    fn modify(&self, actor: usize, object: ObjectId, old: u64, new: Option<u64>, order: Ordering);
    fn fence(&self, actor: usize, order: Ordering);
    fn acquire(&self, actor: usize, object: ObjectId, hold: Hold);
    fn release(&self, actor: usize, object: ObjectId, hold: Hold);
    /// Whether this access to plain memory is unordered with an earlier one.
    fn races(&self, actor: usize, object: ObjectId, writes: bool) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    SetUp,
    Actors,
    Check,
}

pub(super) struct Execution {
    pub run: Arc<Run>,
    pub engine: Rc<dyn Engine>,
    pub locks: RefCell<Locks>,
    pub steps: RefCell<Vec<Recorded>>,
    pub names: RefCell<Vec<&'static str>>,
    /// What each actor's park token is ordered by.
    pub parkers: RefCell<Vec<Rc<Object>>>,
    /// Every engine call that may switch actors is followed by setting this back.
    pub actor: Cell<usize>,
    /// Tells this execution's tags from those left on objects that outlive it.
    serial: u64,
    phase: Cell<Phase>,
    /// The first actor to touch each object.
    first_users: RefCell<Vec<usize>>,
    check: Cell<Option<Part>>,
    random: RefCell<fastrand::Rng>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Execution>>> = const { RefCell::new(None) };
}

impl Execution {
    /// Runs the set-up, and returns one body for each actor. The last to end runs the check.
    pub(super) fn begin(
        run: &Arc<Run>,
        engine: Rc<dyn Engine>,
    ) -> Vec<impl FnOnce() + Send + use<>> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        run.begin_execution();
        let execution = Rc::new(Self {
            run: Arc::clone(run),
            engine,
            locks: RefCell::default(),
            steps: RefCell::new(Vec::with_capacity(512)),
            names: RefCell::default(),
            parkers: RefCell::default(),
            actor: Cell::new(0),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            phase: Cell::new(Phase::SetUp),
            first_users: RefCell::default(),
            check: Cell::new(None),
            random: RefCell::new(fastrand::Rng::with_seed(run.job.seed)),
        });
        Self::make_current(Some(Rc::clone(&execution)));
        model::install(Some(execution.clone()));

        let cast = execution.require((run.scenario.set_up)());
        let (most, checker) = (execution.engine.most_actors(), run.job.checker);
        assert!(cast.names.len() <= most, "{checker} runs at most {most} actors");
        let parker = |_| Rc::new(Object::new(Label::new("park token")));
        execution.parkers.replace(cast.names.iter().map(parker).collect());
        execution.locks.replace(Locks::new(cast.names.len()));
        execution.names.replace(cast.names);
        execution.check.set(Some(cast.check));
        execution.phase.set(Phase::Actors);
        let body = |(actor, part)| move || Self::current().expect("begun").perform(actor, part);
        cast.actors.into_iter().enumerate().map(body).collect()
    }

    fn perform(&self, actor: usize, part: Part) {
        self.actor.set(actor);
        self.require(part());
        rules::at_actor_end();
        self.locks.borrow_mut().end(actor);
        self.refuse_deadlock();
        if self.locks.borrow().all_ended() {
            self.run.surveying(|survey| survey.note_execution(&self.steps.borrow()));
            self.phase.set(Phase::Check);
            self.require(self.check.take().expect("only the last actor checks")());
            model::install(None);
            Self::make_current(None);
        }
    }

    pub(super) fn current() -> Option<Rc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(super) fn make_current(execution: Option<Rc<Self>>) -> Option<Rc<Self>> {
        CURRENT.replace(execution)
    }

    fn require<T>(&self, outcome: Outcome<T>) -> T {
        outcome.unwrap_or_else(|broken| self.fail(&broken.rule, broken.message))
    }

    pub(super) fn fail(&self, rule: &str, message: String) -> ! {
        let steps = trace::in_words(&self.steps.borrow(), &self.names.borrow(), rule);
        self.run.fail(rule, message, steps, Some(self.engine.position()))
    }

    pub(super) fn refuse_deadlock(&self) {
        if let Some(waits) = self.locks.borrow().deadlock(&self.names.borrow()) {
            self.fail(DEADLOCK, waits);
        }
    }

    pub(super) fn record(&self, action: Action, access: Option<Access<'_>>, site: Site) {
        let actor = (self.phase.get() == Phase::Actors).then(|| self.actor.get());
        let (label, object) = access.map(|it| (it.label, self.identify(it.object))).unzip();
        self.steps.borrow_mut().push(Recorded { actor, action, label, object, site });
        if self.steps.borrow().len() > MOST_STEPS {
            let message = format!("one execution took over {MOST_STEPS} steps: does a loop spin?");
            self.fail("too-many-steps", message);
        }
    }

    /// Numbers objects in the order that actors first touch them.
    pub(super) fn identify(&self, object: &Object) -> ObjectId {
        const ID_BITS: u32 = 20;
        let mut first_users = self.first_users.borrow_mut();
        if object.tag() >> ID_BITS != self.serial {
            object.set_tag(self.serial << ID_BITS | first_users.len() as u64);
            first_users.push(self.actor.get());
            self.run.saw_object(object.label().name());
        }
        let id = (object.tag() % (1 << ID_BITS)) as usize;
        if first_users[id] != self.actor.get() && self.run.job.checker != Checker::Crash {
            self.run.saw_interference();
        }
        id
    }

    pub(super) fn is_past_set_up(&self) -> bool {
        self.phase.get() != Phase::SetUp
    }

    pub(super) fn weakening(&self) -> Option<Weakening> {
        self.run.bug.as_ref().filter(|_| self.is_past_set_up())?.weakening
    }

    /// False the first time in a job. The random numbers to come are part of the state.
    pub(super) fn has_checked(&self, state: impl Hash) -> bool {
        assert!(self.phase.get() == Phase::Check, "`once_for` is for the final check");
        let state = (state, self.random.borrow().get_seed());
        self.engine.settle(&mut || !self.run.is_new(&state))
    }

    pub(super) fn lock_waits(&self) -> usize {
        let steps = self.steps.borrow();
        let own = steps.iter().filter(|step| step.actor == Some(self.actor.get()));
        own.filter(|step| matches!(step.action, Action::Waits(_))).count()
    }
}

impl Backend for Execution {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        if self.phase.get() == Phase::Actors { Some(self) } else { None }
    }

    fn actor(&self) -> usize {
        self.actor.get()
    }

    fn is_armed(&self, bug: &str) -> bool {
        self.is_past_set_up() && self.run.is_armed(bug)
    }

    fn mark(&self, name: &'static str, site: Site) {
        if self.phase.get() == Phase::Actors {
            self.run.reach(name);
            self.record(Action::Reaches(name), None, site);
        }
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.run.allows(rule) {
            let acting = self.phase.get() == Phase::Actors;
            let who = if acting { self.names.borrow()[self.actor.get()] } else { "the scenario" };
            self.fail(rule, format!("{who} {message}"));
        }
    }
}
