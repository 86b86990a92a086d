//! One execution under a checker that schedules the actors: set-up, the scheduled actors, and the final check.

mod atomics;
mod backend;
mod chances;
mod dropper;
mod engine;
mod graph_search;
mod laps;
mod lock_operations;
mod locks;
mod loom_tests;
mod operations;
mod races;
mod resource;
mod spins;
mod time;
mod waits;
mod yields;

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use latchwork_facade::model::{self, Access, Backend, Chance, LEAK, Memory, Object};
use latchwork_facade::model::{Site, rules};
use latchwork_facade::sync::Label;
use smallvec::SmallVec;

use super::job_state::{JobState, object_in_words};
use super::limits;
use super::panics::{self, Cause};
use super::search::{Failure, Search};
use super::trace::{self, Action, Recorded, Reordering, Story};
use super::trail::{Choice, Trail};
use crate::types::bug::Weakening;
use crate::types::job::Checker;
use crate::types::limit::{Limit, Omission};
use crate::types::play::{Outcome, Part};
use crate::types::rules::{DEADLOCK, NOT_DETERMINISTIC, TOO_MANY_ACTORS, TOO_MANY_STEPS};
pub(super) use atomics::{AtomicOutcome, AtomicRequest};
pub(super) use engine::{Creation, Engine, IdleTurns, LoopEnd};
use graph_search::ObjectKind;
pub(super) use graph_search::{Enabled, GraphSearch, Lesson, SyncOperation};
use laps::Spins;
use locks::Locks;
use loom_tests::LoomExecution;
pub(super) use resource::{DiskPart, Resource, Use};
use time::Time;

/// An object's number within one execution.
pub(super) type ObjectId = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    SetUp,
    Actors,
    Check,
}

pub(super) struct Execution {
    pub search: Arc<Search>,
    pub job_state: Arc<JobState>,
    pub engine: Rc<dyn Engine>,
    pub locks: RefCell<Locks>,
    pub steps: RefCell<Vec<Recorded>>,
    pub names: RefCell<Vec<&'static str>>,
    /// What each actor's park token is ordered by.
    pub parkers: RefCell<Vec<Rc<Object>>>,
    /// Every engine call that may switch actors is followed by `resume`.
    pub actor: Cell<usize>,
    /// Of the operation whose scheduling point the running actor has come to.
    pub upcoming_site: Cell<Option<Site>>,
    /// An actor that is giving way, and so is no option for who runs next.
    pub yielding: Cell<Option<usize>>,
    spins: RefCell<Spins>,
    loom_test: Option<LoomExecution>,
    time: Time,
    /// Each chance that came about, with its actor and site.
    pub chances: RefCell<Vec<(usize, Site, Chance)>>,
    pub trail: RefCell<Trail>,
    pub memory: Arc<Memory>,
    /// Whether a call of a `History` has begun.
    pub has_history: Cell<bool>,
    has_unsync_loads: Cell<bool>,
    /// Tells this execution's tags from those left on objects that outlive it.
    serial: u64,
    phase: Cell<Phase>,
    /// How many scheduling points have been passed.
    points: Cell<usize>,
    objects: RefCell<Vec<KnownObject>>,
    check: Cell<Option<Part>>,
    /// One series for all actors. A search of graphs has one for each, since the order in which they
    /// draw is no event.
    random: RefCell<Vec<fastrand::Rng>>,
}

struct KnownObject {
    first_user: usize,
    kind: ObjectKind,
}

/// How far an execution had got at some earlier time.
#[derive(Clone)]
pub(super) struct Moment {
    steps: usize,
    /// By actor.
    has_ended: Vec<bool>,
}

/// Installs or removes this thread's backend, and returns the one that it replaces.
#[expect(unsafe_code)]
pub(super) fn swap_checker(backend: Option<Rc<dyn Backend>>) -> Option<Rc<dyn Backend>> {
    // SAFETY: every caller is in `explore`, and only drops the result or installs it again.
    unsafe { model::swap_checker(backend) }
}

/// An object's tag is its execution's serial, and then its number in this many bits.
const ID_BITS: u32 = 20;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Execution>>> = const { RefCell::new(None) };
}

impl Execution {
    /// Runs the set-up, and returns one body for each actor. The last to end runs the check.
    pub(super) fn begin(
        search: &Arc<Search>,
        engine: Rc<dyn Engine>,
    ) -> Vec<impl FnOnce() + Send + use<>> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        search.begin_execution();
        let execution = Rc::new(Self {
            search: Arc::clone(search),
            job_state: Arc::clone(&search.job_state),
            engine,
            locks: RefCell::default(),
            steps: RefCell::new(Vec::with_capacity(search.expected_steps())),
            names: RefCell::default(),
            parkers: RefCell::default(),
            actor: Cell::new(0),
            upcoming_site: Cell::new(None),
            yielding: Cell::new(None),
            spins: RefCell::default(),
            loom_test: search.scenario.loom_rules.as_ref().map(LoomExecution::new),
            time: Time::new(),
            chances: RefCell::default(),
            trail: RefCell::default(),
            memory: search.job_state.fresh_memory(),
            has_history: Cell::new(false),
            has_unsync_loads: Cell::new(false),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            phase: Cell::new(Phase::SetUp),
            points: Cell::new(0),
            objects: RefCell::default(),
            check: Cell::new(None),
            random: RefCell::new(vec![fastrand::Rng::with_seed(search.job.seed)]),
        });
        Self::make_current(Some(Rc::clone(&execution)));
        swap_checker(Some(execution.clone()));

        let cast = execution.require(panics::fail_on_panic(search, &*search.set_up));
        panics::fail_on_panic(search, model::drop_thread_locals);
        cast.names.iter().for_each(|name| _ = execution.add_actor(name));
        execution.check.set(Some(cast.check));
        execution.phase.set(Phase::Actors);
        let body = |(actor, part)| move || Self::current().expect("begun").perform(actor, part);
        cast.actors.into_iter().enumerate().map(body).collect()
    }

    pub(super) fn add_actor(&self, name: &'static str) -> usize {
        let actor = self.names.borrow().len();
        let max = self.engine.max_actors();
        if actor == max {
            self.fail(TOO_MANY_ACTORS, limits::too_many_actors(self.search.job.checker, max));
        }
        if self.search.scenario.loom_rules.as_ref().is_some_and(|it| actor == it.max_threads.max(1))
        {
            self.fail(
                TOO_MANY_ACTORS,
                format!("the test starts more threads than its `max_threads`, {actor}"),
            );
        }
        self.names.borrow_mut().push(name);
        self.parkers.borrow_mut().push(Rc::new(Object::new(Label::new("park token"))));
        self.locks.borrow_mut().add_actor();
        actor
    }

    pub(super) fn perform(&self, actor: usize, part: Part) {
        panics::fail_on_panic(&self.search, || self.act(actor, part));
    }

    fn act(&self, actor: usize, part: Part) {
        self.resume(actor);
        self.require(part());
        model::drop_thread_locals();
        rules::at_actor_end();
        self.leave_loop();
        self.locks.borrow_mut().end(actor);
        self.refuse_deadlock();
        if self.locks.borrow().all_ended() {
            self.search.end_execution(self.steps.borrow().len());
            self.refuse_divergence();
            self.job_state.surveying(|survey| survey.note_execution(&self.steps.borrow()));
            self.phase.set(Phase::Check);
            self.require(self.check.take().expect("only the last actor checks")());
            model::drop_thread_locals();
            if let Some(panic) = self.search.panics.first_unclaimed() {
                self.fail_because(panic);
            }
            if let Some(leaks) = self.memory.leaks().filter(|_| !self.job_state.reach(LEAK)) {
                self.fail(LEAK, leaks);
            }
            self.job_state.restore_statics(&self.memory);
            swap_checker(None);
            Self::make_current(None);
        }
    }

    /// The options of a decision on who runs next. The first is for `running` to go on, if it can, and the
    /// other actors follow in their order.
    pub(super) fn runnable(&self, running: Option<usize>) -> SmallVec<[usize; 8]> {
        let locks = self.locks.borrow();
        let mut options = SmallVec::new();
        let left_out = running.or(self.yielding.get());
        running.filter(|&actor| locks.can_run(actor)).inspect(|&actor| options.push(actor));
        let most_yields = self.yielding.get().map(|it| self.most_yields_to_run(&locks, it));
        for actor in 0..self.names.borrow().len() {
            if Some(actor) != left_out
                && locks.can_run(actor)
                && most_yields.is_none_or(|most| self.yields_of(actor) <= most)
            {
                options.push(actor);
            }
        }
        options
    }

    pub(super) fn resume(&self, actor: usize) {
        self.points.set(self.points.get() + 1);
        if self.actor.replace(actor) != actor {
            self.note_choice(Choice::Runs(actor));
        }
    }

    pub(super) fn note_choice(&self, choice: Choice) {
        if !self.is_loom_test() {
            self.trail.borrow_mut().note_choice(
                self.steps.borrow().len(),
                self.points.get(),
                choice,
            );
        }
    }

    /// Each of `0..options` in turn.
    pub(super) fn pick(&self, options: usize) -> usize {
        let me = self.actor.get();
        let option = self.engine.choose(me, options);
        self.resume(me);
        self.note_choice(Choice::Picks(option));
        self.update_loom_transitions(|transitions| transitions.note_progress(option));
        option
    }

    fn refuse_divergence(&self) {
        // A search of graphs runs the same events in different orders, and compares them itself.
        // Loom lets values differ, as those from a static counter do.
        if self.engine.graph_search().is_some() || self.is_loom_test() {
            return;
        }
        let mut trail = self.trail.take();
        let steps = self.steps.borrow();
        trail.close(&steps);
        if let Some(at) = self.search.follow(trail) {
            let message = limits::not_deterministic(steps.get(at).map(|step| step.site));
            self.search.fail(Failure::without_steps(NOT_DETERMINISTIC, message));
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

    /// Returns `None` if a panic has come while the execution's own records were being changed.
    pub(super) fn moment(&self) -> Option<Moment> {
        let locks = self.locks.try_borrow().ok()?;
        let actors = 0..self.names.try_borrow().ok()?.len();
        let has_ended = actors.map(|actor| locks.has_ended(actor)).collect();
        Some(Moment { steps: self.steps.try_borrow().ok()?.len(), has_ended })
    }

    pub(super) fn fail(&self, rule: &str, message: String) -> ! {
        self.fail_because(self.search.panics.blame(Cause::new(rule, message)))
    }

    pub(super) fn fail_because(&self, cause: Cause) -> ! {
        let Cause { rule, mut message, moment } = cause;
        let rule = rule.as_str();
        let moment = moment.or_else(|| self.moment());
        let steps = self.steps.borrow();
        let steps = &steps[..moment.as_ref().map_or(steps.len(), |it| it.steps)];
        message.push_str(self.engine.false_alarm_warning(steps));
        let names = self.names.borrow();
        let names = &names[..moment.as_ref().map_or(names.len(), |it| it.has_ended.len())];
        let has_ended = |actor: usize| moment.as_ref().is_none_or(|it| it.has_ended[actor]);
        let story = Story::new(steps, names, has_ended);
        let steps =
            trace::in_words(&story, &self.search.scenario, self.search.job.checker, rule, &message);
        let position = Some(self.engine.position());
        self.search.fail(Failure { rule: rule.to_owned(), message, steps, position })
    }

    /// Afterwards somebody can run, unless all have ended.
    pub(super) fn refuse_deadlock(&self) {
        // In a replay, the graph says whose wait times out.
        let is_replaying = self.engine.graph_search().is_some_and(GraphSearch::is_replaying);
        if is_replaying || !self.locks.borrow().is_stuck() {
            return;
        }
        self.reads(Resource::Everything);
        if !self.locks.borrow_mut().expire_a_timer() {
            let waits = self.locks.borrow().waits_in_words(&self.names.borrow());
            self.fail(DEADLOCK, waits);
        }
        self.wake_unblocked();
    }

    /// Tells the engine of a use of shared state, unless it is outside the schedule.
    pub(super) fn uses(&self, resource: Resource, writes: bool) {
        // In a loom test no cell is a scheduling point, and its races are found in any order.
        if self.is_acting() && !(self.is_loom_test() && matches!(resource, Resource::Data(_))) {
            self.engine.note_use(Use::new(resource, writes));
        }
    }

    pub(super) fn reads(&self, resource: Resource) {
        self.uses(resource, false);
    }

    pub(super) fn writes(&self, resource: Resource) {
        self.uses(resource, true);
    }

    pub(super) fn step(&self, action: Action, access: Access<'_>) {
        self.record(action, Some(access), access.site);
    }

    pub(super) fn record(&self, action: Action, access: Option<Access<'_>>, site: Site) {
        self.record_reordered(action, access, site, None);
    }

    #[inline]
    fn record_reordered(
        &self,
        action: Action,
        access: Option<Access<'_>>,
        site: Site,
        reordering: Option<Reordering>,
    ) {
        let actor = self.is_acting().then(|| self.actor.get());
        let object = access.map(|it| self.identify(it.object));
        let label = access.map(|it| *it.label);
        self.steps.borrow_mut().push(Recorded { actor, action, label, object, site, reordering });
        self.check_last_step();
    }

    fn check_last_step(&self) {
        if self.is_loom_test() {
            return self.check_last_loom_step();
        }
        if self.spins.borrow().has_any() {
            let step = self.steps.borrow_mut().pop().expect("it has just been recorded");
            if self.is_idle_repeat(&step) {
                return;
            }
            self.steps.borrow_mut().push(step);
        }
        self.refuse_too_many_steps();
    }

    /// For a step that is no part of a loop's turn.
    fn push_step(&self, step: Recorded) {
        let site = step.site;
        self.steps.borrow_mut().push(step);
        if self.is_loom_test() { self.count_branch(site) } else { self.refuse_too_many_steps() }
    }

    fn refuse_too_many_steps(&self) {
        let checker = self.search.job.checker;
        if self.steps.borrow().len() > limits::max_steps(checker) {
            self.fail(TOO_MANY_STEPS, limits::too_many_steps(checker));
        }
    }

    /// The object's number, for an operation through which actors can interact.
    #[inline]
    pub(super) fn identify(&self, object: &Object) -> ObjectId {
        let id = self.number(object);
        let is_shared = self.objects.borrow()[id].first_user != self.actor.get();
        if is_shared && !object.is_incidental() && self.search.job.checker != Checker::Crash {
            self.search.saw_interference();
        }
        id
    }

    /// Numbers objects in the order that actors first touch them.
    #[inline]
    fn number(&self, object: &Object) -> ObjectId {
        if object.tag() >> ID_BITS != self.serial {
            self.give_number(object);
        }
        (object.tag() % (1 << ID_BITS)) as usize
    }

    #[inline(never)]
    fn give_number(&self, object: &Object) {
        // A static that is put back loses its tag.
        if (1..self.serial).contains(&(object.tag() >> ID_BITS)) {
            self.job_state.omit(Omission::Past(Limit::LastingState), || {
                object_in_words(object.label().name(), object.origin())
            });
        }
        let creation = self.creation_of(object);
        let mut objects = self.objects.borrow_mut();
        object.set_tag(self.serial << ID_BITS | objects.len() as u64);
        let first_user = creation.map_or(self.actor.get(), |it| it.actor);
        creation.inspect(|&it| self.engine.note_creation(objects.len(), it));
        objects.push(KnownObject { first_user, kind: ObjectKind::of(object) });
        if !self.is_loom_test() {
            self.job_state.saw_object(object.label().name(), object.origin());
        }
    }

    pub(super) fn is_past_set_up(&self) -> bool {
        self.phase.get() != Phase::SetUp
    }

    pub(super) fn weakening(&self) -> Option<Weakening> {
        self.job_state.bug.as_ref().filter(|_| self.is_past_set_up())?.weakening
    }

    /// False the first time in a job. The random numbers to come are part of the state, and so is
    /// a generated program's world.
    pub(super) fn has_checked(&self, state: impl Hash) -> bool {
        assert!(self.phase.get() == Phase::Check, "`once_for` is for the final check");
        let world = self.search.job.program.as_ref().map(|program| &program.world);
        let state = (state, world, self.random.borrow()[0].get_seed());
        self.engine.settle(&mut || !self.job_state.is_new(&state))
    }

    pub(super) fn lock_waits(&self) -> usize {
        let steps = self.steps.borrow();
        let own = steps.iter().filter(|step| step.actor == Some(self.actor.get()));
        own.filter(|step| matches!(step.action, Action::Waits(_))).count()
    }
}
