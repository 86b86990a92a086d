//! Each facade operation as a scheduling point, an effect and a recorded step.

use std::any::Any;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use latchwork_facade::model::{Access, AtomicOp, Body, Chance, Grant, Hold, Object, WaitLimit};
use latchwork_facade::model::{Scheduler, Site, USE_AFTER_FREE, Word};

use super::locks::Want;
use super::{Execution, ObjectId, Resource};
use crate::explore::limits::{MAX_TIMEOUTS, line_of};
use crate::explore::panics::fail_by_panic;
use crate::explore::trace::Action;
use crate::explore::trail::Choice;
use crate::types::bug::Weakening;
use crate::types::change::Change;
use crate::types::limit::{Limit, Omission};
use crate::types::rules::DATA_RACE;

/// Until it is upgraded, an upgradable hold orders memory as a shared one does.
fn ordering_of(hold: Hold) -> Hold {
    if hold.is_exclusive() { hold } else { Hold::Shared }
}

impl Execution {
    pub(super) fn step(&self, action: Action, access: Access<'_>) {
        self.record(action, Some(access), access.site);
    }

    fn is_focused(&self, access: Access<'_>) -> bool {
        self.job_state.in_focus(access.label.name()) && !self.is_idling_at(access)
    }

    /// Notes the operation that is about to reach a scheduling point, and says if it is in focus.
    fn approach(&self, access: Access<'_>) -> bool {
        self.upcoming_site.set(Some(access.site));
        self.is_focused(access)
    }

    /// A scheduling point, before an operation that reads the object and perhaps `writes` it.
    pub(super) fn point(&self, access: Access<'_>, writes: bool) -> (usize, ObjectId) {
        let me = self.actor.get();
        let object = self.identify(access.object);
        self.engine.point(me, object, self.approach(access));
        self.resume(me);
        self.uses(Resource::Object(object), writes);
        self.refuse_freed(access);
        (me, object)
    }

    /// A scheduling point that returns once `want` can be met.
    fn wait_for(&self, want: Want, access: Access<'_>) -> (usize, ObjectId) {
        let me = self.actor.get();
        let object = self.identify(access.object);
        let focused = self.approach(access);
        self.locks.borrow_mut().begin_wait(me, want, WaitLimit::Endless);
        // An actor that is about to block gives way anyway, so there is nothing to preempt.
        let can_run = self.locks.borrow().can_run(me);
        self.engine.point(me, object, focused && can_run);
        self.resume(me);
        self.finish_wait(want, access, focused);
        (me, object)
    }

    /// Blocks with no scheduling point first, so that nothing changes unnoticed. False on a timeout.
    pub(super) fn block_for(&self, want: Want, patience: WaitLimit, access: Access<'_>) -> bool {
        self.locks.borrow_mut().begin_wait(self.actor.get(), want, patience);
        self.finish_wait(want, access, self.is_focused(access))
    }

    fn finish_wait(&self, want: Want, access: Access<'_>, focused: bool) -> bool {
        let me = self.actor.get();
        let object = self.identify(access.object);
        let is_blocked = || !self.locks.borrow().can_run(me);
        while is_blocked() {
            match want {
                Want::Lock(_, hold, _) => self.step(Action::Waits(hold), access),
                Want::Upgrade(..) => self.step(Action::Waits(Hold::Exclusive), access),
                Want::Turn(..) => self.note(access, "waits behind a writer for".into()),
                Want::ParkToken | Want::Wake(..) | Want::Change(_) => {}
            }
            self.refuse_deadlock();
            if is_blocked() {
                self.engine.block(me, object, focused);
                self.resume(me);
            }
        }
        self.uses(Resource::Object(object), !matches!(want, Want::Lock(_, Hold::Shared, _)));
        self.refuse_freed(access);
        self.locks.borrow_mut().end_wait(me)
    }

    pub(super) fn parker(&self, actor: usize) -> Rc<Object> {
        Rc::clone(&self.parkers.borrow()[actor])
    }

    /// Using an object inside a tracked allocation reads that allocation.
    fn refuse_freed(&self, access: Access<'_>) {
        let address = std::ptr::from_ref(access.object).addr();
        let Some((whole, freed_at)) = self.memory.allocation_at(address) else { return };
        let outer = Access { object: &whole, label: whole.label(), site: access.site };
        if let Some(site) = freed_at {
            self.step(Action::Touches { writes: false }, outer);
            let who = self.names.borrow()[self.actor.get()];
            let file = site.file();
            let line = site.line();
            let part = access.label;
            let whole = outer.label;
            let message = format!("{who} uses {part} in {whole}, which was freed at {file}:{line}");
            self.fail(USE_AFTER_FREE, message);
        }
        self.refuse_race(outer, self.identify(&whole), false);
    }

    /// `None` for the newest value.
    fn load(&self, access: Access<'_>, order: Ordering) -> Option<u64> {
        let me = self.actor.get();
        let object = self.identify(access.object);
        // An idle loop is out of focus, so it sees the newest write, or it might never end.
        let stale = self.engine.load(me, object, order, self.approach(access));
        self.resume(me);
        self.reads(Resource::Object(object));
        stale.inspect(|&value| self.note_choice(Choice::ReadsStale(value)));
        if self.engine.has_forgotten(object) {
            self.job_state.omit(Omission::Past(Limit::LongHistory), || line_of(access.site));
        }
        self.refuse_freed(access);
        stale
    }

    /// A compare-and-swap that fails is only a load. This is the older value that it fails on, if any.
    fn stale_mismatch(&self, access: Access<'_>, expected: u64, order: Ordering) -> Option<u64> {
        let me = self.actor.get();
        let object = self.identify(access.object);
        if !self.is_focused(access) || !self.engine.may_be_stale(me, object, order, expected) {
            return None;
        }
        // Apart from the plain attempt, which must not acquire what this load does.
        let stale = self.chances(Chance::Stale, access.site).then(|| self.load(access, order));
        self.catch_up(object);
        stale.flatten().filter(|&value| value != expected)
    }

    /// Others may have used the object during a choice. This orders the actor's use after theirs.
    pub(super) fn catch_up(&self, object: ObjectId) {
        self.engine.point(self.actor.get(), object, false);
    }

    /// A lock may keep new readers behind a waiting writer, or let them in. Both are explored.
    fn gives_way_to_writer(&self, object: ObjectId, hold: Hold) -> bool {
        if hold.is_exclusive() || !self.locks.borrow().is_contested_read(object, hold) {
            return false;
        }
        self.reads(Resource::Everything);
        let gives_way = self.pick(2) == 1;
        self.catch_up(object);
        gives_way
    }

    /// Names are kept for the life of the process, and no two actors have the same.
    fn name_thread(&self, asked: Option<&str>) -> &'static str {
        static NAMES: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());
        let numbered = (1..).map(|n| format!("{} {n}", asked.unwrap_or("thread")));
        let mut candidates = asked.map(str::to_owned).into_iter().chain(numbered);
        let name = candidates.find(|name| !self.names.borrow().contains(&&**name));
        let name = name.expect("they never end");
        let mut names = NAMES.lock().expect("no panic");
        names.iter().copied().find(|known| *known == name).unwrap_or_else(|| {
            names.push(name.leak());
            names[names.len() - 1]
        })
    }

    pub(super) fn wake_unblocked(&self) {
        let locks = self.locks.borrow();
        let actors = 0..self.names.borrow().len();
        actors.filter(|&actor| locks.can_run(actor)).for_each(|actor| self.engine.wake(actor));
    }

    /// What is left of a hold under the armed bug or the audit.
    fn weakened_hold(&self, access: Access<'_>, hold: Hold) -> Option<Hold> {
        let name = access.label.name();
        match (self.weakening(), self.search.change_at(access.site)) {
            (Some(Weakening::SkipLock(skipped)), _) if skipped == name => None,
            (Some(Weakening::ShareLock(shared)), _) if shared == name => Some(Hold::Shared),
            (_, Some(Change::SkipLock)) => None,
            (_, Some(Change::ShareLock)) => Some(Hold::Shared),
            _ => Some(hold),
        }
    }

    /// As `weakened_hold`. See [`Change::applied_to`] for `acquire_release`.
    fn weakened_order(
        &self,
        access: Access<'_>,
        order: Ordering,
        acquire_release: Ordering,
    ) -> Ordering {
        if self.weakening() == Some(Weakening::Relaxed(access.label.name())) {
            return Ordering::Relaxed;
        }
        self.search.change_at(access.site).map_or(order, |it| it.applied_to(order, acquire_release))
    }

    fn skip_lock(&self, access: Access<'_>) -> Grant {
        self.point(access, true);
        self.step(Action::SkipsLock, access);
        Grant::Weakened
    }

    fn grant(&self, access: Access<'_>, object: ObjectId, hold: Hold, asked: Hold) -> Grant {
        self.locks.borrow_mut().take(self.actor.get(), object, hold);
        self.engine.acquire(self.actor.get(), object, ordering_of(hold));
        self.step(Action::Locks(hold), access);
        if hold == asked { Grant::AsAsked } else { Grant::Weakened }
    }

    fn refuse_race(&self, access: Access<'_>, object: ObjectId, writes: bool) {
        self.uses(Resource::Data(object), writes);
        let races = self.engine.races(self.actor.get(), object, writes);
        if races && !self.job_state.reach(DATA_RACE) && !self.search.allows(DATA_RACE) {
            self.step(Action::Touches { writes }, access);
            let who = self.names.borrow()[self.actor.get()];
            let label = access.label;
            let verb = if writes { "writes" } else { "reads" };
            let message = format!("{who} {verb} {label}, unordered with another actor's access");
            self.fail(DATA_RACE, message);
        }
    }
}

// SAFETY: a lock is weakened only by a seeded bug or the audit, whose jobs have a process each, and
// `guarded` checks for the race. A failure, in `spawn` or elsewhere, never returns or unwinds, and
// no actor runs after it. Otherwise a stack is given up only when its actor has ended.
#[expect(unsafe_code)]
unsafe impl Scheduler for Execution {
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64 {
        let effective = |order, ceiling| match word.is_internal() {
            true => order,
            false => self.weakened_order(access, order, ceiling),
        };
        let shown = |bits| {
            let shown = word.shown(bits);
            if shown != bits {
                self.trail.borrow_mut().has_addresses = true;
            }
            shown
        };
        let (value, action) = match op {
            AtomicOp::Load(order) => {
                let order = effective(order, Ordering::Acquire);
                let stale = self.load(access, order);
                let newest = word.get();
                let value = stale.unwrap_or(newest);
                (value, Action::Load { value: shown(value), newest: shown(newest), order })
            }
            AtomicOp::Store(value, order) => {
                let (me, object) = self.point(access, true);
                let order = effective(order, Ordering::Release);
                self.engine.store(me, object, word.get(), order);
                word.set(value);
                (value, Action::Store { value: shown(value), order })
            }
            AtomicOp::Modify { success, failure, expected, change } => 'modify: {
                let (me, object) = self.point(access, false);
                if let Some(expected) = expected
                    && let order = effective(failure, Ordering::Acquire)
                    && let Some(value) = self.stale_mismatch(access, expected, order)
                {
                    let newest = shown(word.get());
                    break 'modify (value, Action::Load { value: shown(value), newest, order });
                }
                let old = word.get();
                let new = change(old);
                let order = match new {
                    Some(_) => effective(success, Ordering::AcqRel),
                    None => effective(failure, Ordering::Acquire),
                };
                self.uses(Resource::Object(object), new.is_some());
                self.engine.modify(me, object, old, new, order);
                word.set(new.unwrap_or(old));
                (old, Action::Modify { old: shown(old), new: new.map(shown), order })
            }
        };
        if !word.is_internal() {
            self.step(action, access);
        }
        value
    }

    fn fence(&self, order: Ordering, site: Site) {
        if self.search.change_at(site) != Some(Change::DropFence) {
            if order == Ordering::SeqCst {
                self.writes(Resource::SeqCstFences);
            }
            self.engine.fence(self.actor.get(), order);
            self.record(Action::Fence(order), None, site);
        }
    }

    fn refused(&self, access: Access<'_>, hold: Hold) {
        self.step(Action::Requests(hold), access);
    }

    fn lock(&self, access: Access<'_>, asked: Hold) -> Grant {
        let Some(hold) = self.weakened_hold(access, asked) else { return self.skip_lock(access) };
        let want = Want::Lock(self.identify(access.object), hold, access.label);
        let (_, object) = self.wait_for(want, access);
        if self.gives_way_to_writer(object, hold) {
            self.block_for(Want::Turn(object, access.label), WaitLimit::Endless, access);
        }
        if !hold.is_exclusive() {
            // A writer may have got in during the choice.
            self.block_for(want, WaitLimit::Endless, access);
        }
        self.grant(access, object, hold, asked)
    }

    fn try_lock(&self, access: Access<'_>, asked: Hold) -> Option<Grant> {
        let Some(hold) = self.weakened_hold(access, asked) else {
            return Some(self.skip_lock(access));
        };
        let (_, object) = self.point(access, hold != Hold::Shared);
        let gives_way = self.gives_way_to_writer(object, hold);
        if gives_way || self.locks.borrow().blocker(object, hold).is_some() {
            self.step(Action::FailsToLock(hold), access);
            return None;
        }
        Some(self.grant(access, object, hold, asked))
    }

    fn lock_in_time(&self, access: Access<'_>, asked: Hold) -> Option<Grant> {
        let at_once = self.try_lock(access, asked);
        let (None, Some(hold)) = (at_once, self.weakened_hold(access, asked)) else {
            return at_once;
        };
        let object = self.identify(access.object);
        if !self.chances(Chance::Timeout, access.site) {
            self.catch_up(object);
            if self.block_for(Want::Lock(object, hold, access.label), WaitLimit::Limited, access) {
                return Some(self.grant(access, object, hold, asked));
            }
        }
        self.note(access, "times out on".into());
        // Readers may have queued behind it.
        self.wake_unblocked();
        None
    }

    fn upgrade(&self, access: Access<'_>) {
        let want = Want::Upgrade(self.identify(access.object), access.label);
        let (me, object) = self.wait_for(want, access);
        self.locks.borrow_mut().release(me, object);
        self.locks.borrow_mut().take(me, object, Hold::Exclusive);
        self.engine.acquire(me, object, Hold::Exclusive);
        self.note(access, "upgrades its hold on".into());
    }

    /// A scheduling point, or no try-lock would ever fail against an empty critical section.
    /// Spinlocks have no try-lock, so nobody can tell that one is held except by waiting.
    fn unlock(&self, access: Access<'_>, asked: Hold) {
        let (me, object) = match asked {
            Hold::Spinning => (self.actor.get(), self.identify(access.object)),
            Hold::Shared | Hold::Upgradable | Hold::Exclusive => self.point(access, false),
        };
        self.uses(Resource::Object(object), asked != Hold::Shared);
        let Some(hold) = self.weakened_hold(access, asked) else { return };
        let was_held = self.locks.borrow_mut().release(me, object);
        assert!(was_held, "{} was locked by the set-up, which must hold nothing", access.label);
        self.engine.release(me, object, ordering_of(hold));
        self.step(Action::Unlocks, access);
        self.wake_unblocked();
    }

    fn guarded(&self, access: Access<'_>, writes: bool) {
        self.refuse_race(access, self.identify(access.object), writes);
    }

    fn plain(&self, access: Access<'_>, writes: bool) {
        let (_, object) = self.point(access, false);
        self.refuse_race(access, object, writes);
        self.step(Action::Touches { writes }, access);
    }

    /// The device itself says which of its parts the operation uses.
    fn device(&self, access: Access<'_>, action: String) {
        self.point(access, false);
        self.step(Action::Note(action), access);
    }

    fn park(&self, patience: WaitLimit, reason: Option<String>, site: Site) -> bool {
        let parker = self.parker(self.actor.get());
        self.record(Action::Parks, None, site);
        self.locks.borrow_mut().set_reason_to_park(self.actor.get(), reason);
        let access = Access { object: &parker, label: parker.label(), site };
        let is_timed = patience == WaitLimit::Limited;
        // Only the clock can tell a spurious wake-up from a timeout.
        let is_spurious =
            (!is_timed || self.has_read_clock()) && self.chances(Chance::Spurious, site);
        let ends_early = is_spurious || (is_timed && self.chances(Chance::Timeout, site));
        let (me, object) = match (ends_early, patience) {
            (true, _) => self.point(access, true),
            (false, WaitLimit::Endless) => self.wait_for(Want::ParkToken, access),
            (false, WaitLimit::Limited) => {
                let place = self.point(access, true);
                self.block_for(Want::ParkToken, patience, access);
                place
            }
        };
        if !self.locks.borrow().has_token(me) {
            let end = if is_spurious { "wakes spuriously" } else { "times out" };
            self.record(Action::Note(end.into()), None, site);
            return is_spurious;
        }
        self.locks.borrow_mut().set_token(me, false);
        self.engine.acquire(me, object, Hold::Exclusive);
        true
    }

    fn unpark(&self, actor: usize, site: Site) {
        let parker = self.parker(actor);
        let (me, object) =
            self.point(Access { object: &parker, label: parker.label(), site }, true);
        self.locks.borrow_mut().set_token(actor, true);
        self.engine.release(me, object, Hold::Exclusive);
        self.record(Action::Unparks(self.names.borrow()[actor]), None, site);
        self.wake_unblocked();
    }

    fn spawn(&self, name: Option<&str>, body: Body, site: Site) -> usize {
        self.writes(Resource::Actors);
        let name = self.name_thread(name);
        self.record(Action::Note(format!("spawns {name}")), None, site);
        let child = self.add_actor(name);
        let part = Box::new(move || {
            body();
            Ok(())
        });
        let whole = move || Self::current().expect("its parent ran").perform(child, part);
        self.engine.spawn(self.actor.get(), child, Box::new(whole));
        child
    }

    fn panicked(&self, panic: &(dyn Any + Send)) -> ! {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        fail_by_panic(&self.search, format!("panicked: {}", text.unwrap_or("with no message")))
    }

    fn spin(&self, site: Site) {
        self.take_hint(site);
    }

    fn sleep(&self, site: Site) {
        if self.has_read_clock() {
            let access = self.time.access_at(site);
            self.point(access, false);
            self.step(Action::Sleeps, access);
        }
        self.take_hint(site);
    }

    fn choose(&self, options: usize) -> usize {
        self.pick(options)
    }

    /// Limited, since a loop that retries would otherwise make the search endless.
    fn chances(&self, chance: Chance, site: Site) -> bool {
        // With nobody to end the wait it times out anyway, so there is no choice to explore.
        if chance == Chance::Timeout && self.locks.borrow().runs_alone(self.actor.get()) {
            self.reads(Resource::Everything);
            return false;
        }
        let (max, omission) = match chance {
            Chance::Timeout => (MAX_TIMEOUTS, Omission::Past(Limit::ManyTimeouts)),
            Chance::Spurious | Chance::Stale => (1, Omission::RepeatedChances),
        };
        let here = (self.actor.get(), site, chance);
        if self.chances.borrow().iter().filter(|&&earlier| earlier == here).count() == max {
            self.job_state.omit(omission, || line_of(site));
            return false;
        }
        if self.is_idling_until_deadline(site) {
            return false;
        }
        let happens = self.pick(2) == 1;
        self.chances.borrow_mut().extend(happens.then_some(here));
        happens
    }

    fn arrive(&self, access: Access<'_>) {
        self.point(access, true);
    }

    fn note(&self, access: Access<'_>, action: String) {
        self.step(Action::Note(action), access);
    }

    fn release(&self, object: &Object) {
        let object = self.identify(object);
        self.writes(Resource::Object(object));
        self.engine.release(self.actor.get(), object, Hold::Exclusive);
    }

    fn acquire(&self, object: &Object) {
        let object = self.identify(object);
        self.reads(Resource::Object(object));
        self.engine.acquire(self.actor.get(), object, Hold::Shared);
    }

    fn wait(&self, access: Access<'_>, what: &'static str, patience: WaitLimit) -> bool {
        self.note(access, format!("waits {what}"));
        let want = Want::Wake(self.identify(access.object), what, access.label);
        self.block_for(want, patience, access)
    }

    fn wake(&self, object: &Object) {
        let woken = self.identify(object);
        self.writes(Resource::Object(woken));
        self.locks.borrow_mut().meet(|_, want| matches!(want, Want::Wake(it, ..) if it == woken));
        self.wake_unblocked();
    }
}
