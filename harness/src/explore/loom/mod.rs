//! Loom, with the repairs that stop it from passing wrongly.
//!
//! 1. Every operation first touches a *shadow* atomic as a read-modify-write. Loom remembers only
//!    an object's last access, so a load can hide an earlier one from a racing store; shadows
//!    make any two operations on an object conflict.
//! 2. Locks live in `locks`, not in loom, whose own never fail a try-lock against an empty
//!    critical section. Loom supplies their ordering: one atomic released by writers, and one
//!    released by readers that only writers acquire.
//! 3. A blocked actor is unparked at the very release that it will acquire from, so waking adds
//!    no ordering; and only when it is parked, so loom's one token is never used.
//! 4. Loom's atomics hold the number of a write, and the values stay here. So they can all be made
//!    ahead by the root thread, as loom's causality check demands, and handed out on first use.
//! 5. A store is ordered after the newest write. Otherwise loom can place it between a
//!    read-modify-write's two halves, and report a value that no machine could produce.
//! 6. `SeqCst` accesses and fences are totally ordered as they ran. No `SeqCst` load, and no load
//!    after a `SeqCst` fence, sees anything older than an earlier `SeqCst` access saw or wrote, or
//!    than an actor had seen before its fence. Loom alone orders only the fences, and would fail
//!    correct code.
//! 7. Loom has no way to ask for a choice, so each is a *coin*: an atomic that the root thread
//!    writes after spawning the actors. Nothing orders that write, so a load may see it or not.
//!
//! The canaries in the `sync` area fail without these.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use corosensei::stack::DefaultStack;
use latchwork_facade::model::{Access, AtomicOp, Body, Chance, Hold, Site};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU32;

use super::execution::{AtomicOutcome, AtomicRequest, Engine, Execution, ObjectId};
use super::limits::line_of;
use super::trace::{Action, Recorded};
use super::trail::Choice;
use super::{Explorer, STACK_BYTES, Search, grown_to, panics, unwinding};
use crate::types::job::Position;
use crate::types::limit::{Limit, Omission};
use crate::types::rules::FALSE_ALARM_WARNING;
use crate::types::scenario::Extent;

/// Loom has five threads, and the root is one.
const MAX_ACTORS: usize = 4;
/// Loom forgets the writes to an atomic before these.
const WRITES_KEPT: u32 = 7;
const FIRST_SUPPLY: usize = 1024;

thread_local! {
    static IS_PROBING: Cell<bool> = const { Cell::new(false) };
    /// The most loom objects of either kind that an execution has asked for.
    static DEMAND: Cell<usize> = const { Cell::new(0) };
    /// The same for coins. Each is a step of the root's, so their number is fixed within a search.
    static COIN_DEMAND: Cell<usize> = const { Cell::new(0) };
    static RAN_SHORT: Cell<bool> = const { Cell::new(false) };
    /// The root thread's own stack is 32 KiB, too small for a set-up.
    static SET_UP_STACK: RefCell<DefaultStack> =
        RefCell::new(DefaultStack::new(STACK_BYTES).expect("room for a stack"));
}

/// Unwinds out of `check`, which has no other way to be stopped.
struct Stop;

pub(super) struct Loom;

impl Explorer for Loom {
    fn explore(&self, search: &Arc<Search>) {
        // Every field is set, since `LOOM_*` variables would otherwise cut the search short unseen.
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = match search.extent {
            Extent::Preemptions(bound) => Some(bound.into()),
            Extent::Everything | Extent::Samples(_) => None,
        };
        builder.max_branches = 200_000;
        builder.max_permutations = None;
        builder.max_duration = None;
        builder.checkpoint_file = None;
        builder.location = false;
        builder.log = false;

        DEMAND.set(0);
        COIN_DEMAND.set(0);
        loop {
            let root_search = Arc::clone(search);
            let coins = COIN_DEMAND.get() * 2;
            let check = || builder.check(move || root(&root_search, coins));
            match panic::catch_unwind(AssertUnwindSafe(check)) {
                Err(payload) if !payload.is::<Stop>() => panic::resume_unwind(payload),
                // An execution that ran short was not fully modelled: search again with more.
                _ if RAN_SHORT.replace(false) => {}
                _ => return,
            }
        }
    }

    /// Loom reports a race by a panic, which `races` catches.
    fn expects_panic(&self) -> bool {
        IS_PROBING.get()
    }
}

fn root(search: &Arc<Search>, coins: usize) {
    let is_replayed =
        matches!(search.job.only, Some(Position::Execution(n)) if search.executions() >= n);
    if is_replayed || RAN_SHORT.get() {
        panic::resume_unwind(Box::new(Stop));
    }
    let supply = if search.executions() == 0 { FIRST_SUPPLY } else { DEMAND.get() * 3 / 2 + 8 };
    let engine = Rc::new(LoomEngine::new(supply, coins, search.executions() + 1));
    let begin = || Execution::begin(search, engine.clone());
    let bodies = SET_UP_STACK.with_borrow_mut(|stack| corosensei::on_stack(stack, begin));
    // Without a step of the root's to return to, loom never tries another actor first.
    read_newest(&AtomicU32::new(0), Relaxed);
    bodies.into_iter().for_each(spawn);
    unexplored(|| engine.coins.iter().for_each(|coin| coin.store(1, Relaxed)));
}

fn spawn(body: impl FnOnce() + Send + 'static) {
    let builder = loom::thread::Builder::new().stack_size(STACK_BYTES / size_of::<usize>());
    builder.spawn(body).expect("loom's spawn cannot fail");
}

/// Runs a loom operation that may switch actors. Loom gives up by a panic, which must not unwind
/// into the checked code: that could catch it, or call loom again from a destructor.
fn in_loom<T>(operation: impl FnOnce() -> T) -> T {
    let _panics = unwinding::set_aside();
    panic::catch_unwind(AssertUnwindSafe(operation)).unwrap_or_else(|panic| {
        panics::fail_by_panic(&Search::current().expect("loom is running"), &*panic)
    })
}

/// A compare-and-swap that fails: it conflicts as a write does, and leaves no trace.
fn read_newest(atomic: &AtomicU32, order: Ordering) {
    let _ = atomic.compare_exchange(u32::MAX, u32::MAX, order, order);
}

/// Runs loom operations that cannot block, with no branching. The switch is global to loom.
fn unexplored<T>(operations: impl FnOnce() -> T) -> T {
    loom::stop_exploring();
    let result = in_loom(operations);
    loom::explore();
    result
}

/// Loom objects made ahead, each given to the first key that asks for it.
struct Supply<T> {
    items: Vec<T>,
    given: RefCell<Vec<Option<usize>>>,
    next: Cell<usize>,
}

impl<T> Supply<T> {
    fn new(count: usize, make: impl FnMut() -> T) -> Self {
        let items = std::iter::repeat_with(make).take(count).collect();
        Self { items, given: RefCell::default(), next: Cell::new(0) }
    }

    fn is_given(&self, key: usize) -> bool {
        self.given.borrow().get(key).is_some_and(Option::is_some)
    }

    fn get(&self, key: usize) -> Option<&T> {
        let mut given = self.given.borrow_mut();
        let index = *grown_to(&mut given, key).get_or_insert_with(|| {
            DEMAND.set(DEMAND.get().max(self.next.get() + 1));
            self.next.replace(self.next.get() + 1)
        });
        RAN_SHORT.set(RAN_SHORT.get() || index >= self.items.len());
        self.items.get(index)
    }
}

#[derive(Clone, Copy)]
enum Role {
    Shadow,
    /// An atomic's writes, or a lock's exclusive releases.
    Writes,
    SharedReleases,
}

#[derive(Default)]
struct WriteHistory {
    /// The value that each write replaced.
    overwritten: Vec<u64>,
    last_writer: Option<usize>,
    /// The oldest write that a `SeqCst` load may see.
    seq_cst_floor: u32,
    /// For each actor, `seq_cst_floor` as it was at their last `SeqCst` fence.
    fenced_floors: [u32; MAX_ACTORS],
    /// The newest write that each actor has seen or made.
    seen: [u32; MAX_ACTORS],
    has_forgotten: bool,
    has_raced: bool,
}

impl WriteHistory {
    fn newest(&self) -> u32 {
        self.overwritten.len() as u32
    }

    fn floor(&self, actor: usize, order: Ordering) -> u32 {
        if order == SeqCst { self.seq_cst_floor } else { self.fenced_floors[actor] }
    }

    /// Whether `write` is the oldest that loom still has, and `actor` might have read one before it.
    fn may_have_lost_older(&self, actor: usize, write: u32, order: Ordering) -> bool {
        write + WRITES_KEPT == self.newest() + 1 && write > self.oldest_visible(actor, order)
    }

    /// It may be too old, since it leaves out what the actor has acquired through other objects.
    fn oldest_visible(&self, actor: usize, order: Ordering) -> u32 {
        self.seen[actor].max(self.floor(actor, order))
    }

    fn see(&mut self, actor: usize, write: u32, order: Ordering) {
        self.seen[actor] = write;
        if order == SeqCst {
            self.seq_cst_floor = write;
        }
    }
}

struct LoomEngine {
    number: u64,
    atomics: Supply<AtomicU32>,
    cells: Supply<UnsafeCell<()>>,
    coins: Vec<AtomicU32>,
    tosses: Cell<usize>,
    histories: RefCell<Vec<WriteHistory>>,
    parked: RefCell<[Option<loom::thread::Thread>; MAX_ACTORS]>,
}

impl LoomEngine {
    fn new(supply: usize, coins: usize, number: u64) -> Self {
        Self {
            number,
            atomics: Supply::new(supply, || AtomicU32::new(0)),
            cells: Supply::new(supply, || UnsafeCell::new(())),
            coins: (0..coins).map(|_| AtomicU32::new(0)).collect(),
            tosses: Cell::new(0),
            histories: RefCell::default(),
            parked: RefCell::default(),
        }
    }

    fn key(object: ObjectId, role: Role) -> usize {
        object * 3 + role as usize
    }

    fn quietly(&self, object: ObjectId, role: Role, operation: impl FnOnce(&AtomicU32)) {
        if let Some(atomic) = self.atomics.get(Self::key(object, role)) {
            unexplored(|| operation(atomic));
        }
    }

    fn history<T>(&self, object: ObjectId, read: impl FnOnce(&mut WriteHistory) -> T) -> T {
        read(grown_to(&mut self.histories.borrow_mut(), object))
    }

    fn was_written_by_another(&self, actor: usize, object: ObjectId) -> bool {
        self.history(object, |history| history.last_writer.is_some_and(|last| last != actor))
    }

    fn number_write(&self, actor: usize, object: ObjectId, old: u64, order: Ordering) -> u32 {
        self.history(object, |history| {
            history.last_writer = Some(actor);
            history.overwritten.push(old);
            history.see(actor, history.newest(), order);
            history.newest()
        })
    }

    fn load_newest(&self, actor: usize, object: ObjectId, order: Ordering) {
        self.quietly(object, Role::Writes, |atomic| read_newest(atomic, order));
        self.history(object, |history| history.see(actor, history.newest(), order));
    }

    fn toss(&self) -> bool {
        let toss = self.tosses.replace(self.tosses.get() + 1);
        COIN_DEMAND.set(COIN_DEMAND.get().max(toss + 1));
        RAN_SHORT.set(RAN_SHORT.get() || toss >= self.coins.len());
        self.coins.get(toss).is_some_and(|coin| in_loom(|| coin.load(Relaxed)) == 1)
    }
}

/// Operations on atomics.
impl LoomEngine {
    /// `None` for the newest value.
    fn explore_load(
        &self,
        execution: &Execution,
        access: Access<'_>,
        order: Ordering,
    ) -> Option<u64> {
        let me = execution.actor.get();
        let object = execution.identify(access.object);
        // An idle loop is out of focus, so it sees the newest write, or it might never end.
        let stale = self.load(me, object, order, execution.approach(access));
        execution.resume(me);
        stale.inspect(|&value| execution.note_choice(Choice::ReadsStale(value)));
        if self.has_forgotten(object) {
            execution.job_state.omit(Omission::Past(Limit::LongHistory), || line_of(access.site));
        }
        execution.refuse_freed(access);
        stale
    }

    /// A compare-and-swap that fails is only a load. This is the older value that it fails on, if any.
    fn stale_mismatch(
        &self,
        execution: &Execution,
        access: Access<'_>,
        expected: u64,
        order: Ordering,
    ) -> Option<u64> {
        let me = execution.actor.get();
        let object = execution.identify(access.object);
        if !execution.is_focused(access) || !self.may_be_stale(me, object, order, expected) {
            return None;
        }
        // Apart from the plain attempt, which must not acquire what this load does.
        let is_stale = execution.takes_chance(Chance::Stale, access.site);
        let stale = is_stale.then(|| self.explore_load(execution, access, order));
        execution.catch_up(object);
        stale.flatten().filter(|&value| value != expected)
    }

    /// Whether a load might return an older value than the newest, and one other than `expected`.
    fn may_be_stale(&self, actor: usize, object: ObjectId, order: Ordering, expected: u64) -> bool {
        self.history(object, |history| {
            let older = &history.overwritten[history.oldest_visible(actor, order) as usize..];
            older.iter().any(|&value| value != expected)
        })
    }

    /// Whether some load could have been staler than loom can make one.
    fn has_forgotten(&self, object: ObjectId) -> bool {
        self.history(object, |history| history.has_forgotten) && !RAN_SHORT.get()
    }

    /// A scheduling point and a load. Returns an older value, or `None` for the newest.
    fn load(&self, actor: usize, object: ObjectId, order: Ordering, focused: bool) -> Option<u64> {
        if !focused {
            self.point(actor, object, false);
            self.load_newest(actor, object, order);
            return None;
        }
        // The load must be explored, to choose its value, so it is the scheduling point as well.
        // A second one at the shadow would only have loom repeat every schedule.
        let writes = self.atomics.get(Self::key(object, Role::Writes))?;
        let write = in_loom(|| writes.load(order));
        self.point(actor, object, false);
        if write < self.history(object, |history| history.floor(actor, order)) {
            self.load_newest(actor, object, order);
            return None;
        }
        self.history(object, |history| {
            history.has_forgotten |= history.may_have_lost_older(actor, write, order);
            history.see(actor, write, order);
        });
        // An execution that ran short has lost orderings, so its stale values may be impossible.
        let stale =
            self.history(object, |history| history.overwritten.get(write as usize).copied());
        stale.filter(|_| !RAN_SHORT.get())
    }

    fn store(&self, actor: usize, object: ObjectId, old: u64, order: Ordering) {
        let is_behind = self.was_written_by_another(actor, object);
        let write = self.number_write(actor, object, old, order);
        self.quietly(object, Role::Writes, |atomic| {
            if is_behind {
                read_newest(atomic, Relaxed);
            }
            atomic.store(write, order);
        });
    }

    fn modify(&self, actor: usize, object: ObjectId, old: u64, new: Option<u64>, order: Ordering) {
        if new.is_none() {
            return self.load_newest(actor, object, order);
        }
        let write = self.number_write(actor, object, old, order);
        self.quietly(object, Role::Writes, |atomic| _ = atomic.swap(write, order));
    }
}

impl Engine for LoomEngine {
    fn point(&self, _actor: usize, object: ObjectId, focused: bool) {
        if !focused {
            self.quietly(object, Role::Shadow, |shadow| read_newest(shadow, Relaxed));
        } else if let Some(shadow) = self.atomics.get(Self::key(object, Role::Shadow)) {
            in_loom(|| read_newest(shadow, Relaxed));
        }
    }

    fn block(&self, actor: usize, object: ObjectId, focused: bool) {
        self.parked.borrow_mut()[actor] = Some(loom::thread::current());
        in_loom(loom::thread::park);
        self.point(actor, object, focused);
    }

    fn wake(&self, actor: usize) {
        if let Some(thread) = self.parked.borrow_mut()[actor].take() {
            thread.unpark();
        }
    }

    fn position(&self) -> Position {
        Position::Execution(self.number)
    }

    /// A `SeqCst` fence is ordered against `SeqCst` accesses only for what the fencing actor does itself.
    fn false_alarm_warning(&self, steps: &[Recorded]) -> &'static str {
        let any = |test: fn(&Action) -> bool| steps.iter().any(|step| test(&step.action));
        let is_in_doubt =
            any(|it| matches!(it, Action::Load { value, newest, .. } if value != newest))
                && any(|it| matches!(it, Action::Fence(SeqCst)))
                && any(|it| {
                    matches!(
                        it,
                        Action::Load { order: SeqCst, .. }
                            | Action::Store { order: SeqCst, .. }
                            | Action::Modify { order: SeqCst, .. }
                    )
                });
        if is_in_doubt { FALSE_ALARM_WARNING } else { "" }
    }

    fn max_actors(&self) -> usize {
        MAX_ACTORS
    }

    fn spawn(&self, parent: usize, child: usize, body: Body) {
        for history in self.histories.borrow_mut().iter_mut() {
            history.fenced_floors[child] = history.fenced_floors[parent];
            history.seen[child] = history.seen[parent];
        }
        in_loom(|| spawn(body));
    }

    fn choose(&self, _actor: usize, options: usize) -> usize {
        (1..options).take_while(|_| self.toss()).count()
    }

    fn atomic(&self, execution: &Execution, request: &AtomicRequest<'_>) -> AtomicOutcome {
        let AtomicRequest { access, word, op } = *request;
        let reading = |stale: Option<u64>| {
            let newest = word.get();
            AtomicOutcome { read: stale.unwrap_or(newest), written: None, newest, reordering: None }
        };
        if let AtomicOp::Load(order) = op {
            return reading(self.explore_load(execution, access, order));
        }
        let fails_spuriously =
            request.is_weak() && execution.takes_chance(Chance::Spurious, access.site);
        let (actor, object) = execution.atomic_point(request);
        if let AtomicOp::Modify { expected: Some(expected), failure, .. } = op
            && let stale @ Some(_) = self.stale_mismatch(execution, access, expected, failure)
        {
            return reading(stale);
        }
        let outcome = request.perform_on_newest(fails_spuriously);
        let order = request.order(outcome.written.is_some());
        match op {
            AtomicOp::Store(..) => self.store(actor, object, outcome.newest, order),
            _ => self.modify(actor, object, outcome.newest, outcome.written, order),
        }
        outcome
    }

    fn fence(&self, actor: usize, order: Ordering, _: Site, _: bool) {
        loom::sync::atomic::fence(order);
        if order == SeqCst {
            for history in self.histories.borrow_mut().iter_mut() {
                history.seq_cst_floor = history.seq_cst_floor.max(history.seen[actor]);
                history.fenced_floors[actor] = history.seq_cst_floor;
            }
        }
    }

    fn acquire(&self, _actor: usize, object: ObjectId, hold: Hold) {
        let shared_releases = (hold != Hold::Shared).then_some(Role::SharedReleases);
        for role in [Role::Writes].into_iter().chain(shared_releases) {
            if self.atomics.is_given(Self::key(object, role)) {
                self.quietly(object, role, |atomic| read_newest(atomic, Acquire));
            }
        }
    }

    fn release(&self, _actor: usize, object: ObjectId, hold: Hold) {
        let role = if hold == Hold::Shared { Role::SharedReleases } else { Role::Writes };
        self.quietly(object, role, |atomic| _ = atomic.swap(0, Release));
    }

    fn races(&self, _actor: usize, object: ObjectId, writes: bool) -> bool {
        let Some(cell) = self.cells.get(object) else { return false };
        // Loom leaves a cell unusable once it has reported it.
        if RAN_SHORT.get() || self.history(object, |history| history.has_raced) {
            return false;
        }
        IS_PROBING.set(true);
        let probe = || if writes { cell.with_mut(|_| ()) } else { cell.with(|_| ()) };
        let has_raced = panic::catch_unwind(AssertUnwindSafe(probe)).is_err();
        IS_PROBING.set(false);
        self.history(object, |history| history.has_raced = has_raced);
        has_raced
    }
}
