//! The facade's operations, each as a scheduling point, an effect and a recorded step. The longer
//! ones are in the modules beside this.

use std::borrow::Cow;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use latchwork_facade::model::{Access, AtomicOp, Body, Chance, Commuting, Conditions, Grant, Hold};
use latchwork_facade::model::{Exclusive, Object, Scheduler, Site, Wait, WaitLimit, Word};

use super::locks::Want;
use super::{Execution, Resource};
use crate::explore::trace::Action;
use crate::types::rules::DATA_RACE;

/// Whether the object stands for a thread's end.
pub(super) fn is_thread(object: &Object) -> bool {
    object.is_incidental() && object.label().name() == "thread"
}

impl Execution {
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
}

// SAFETY: a failure, in `spawn` or elsewhere, never returns or unwinds, and no actor runs after it.
// Otherwise a stack is given up only when its actor has ended, and an endless wait returns only
// when it is ready.
#[expect(unsafe_code)]
unsafe impl Scheduler for Execution {
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64 {
        self.perform_atomic(access, word, op)
    }

    fn fence(&self, order: Ordering, site: Site) {
        self.perform_fence(order, site);
    }

    fn refused(&self, access: Access<'_>, hold: Hold) {
        self.step(Action::Requests(hold), access);
    }

    fn lock(&self, access: Access<'_>, hold: Hold) -> Grant {
        self.perform_lock(access, hold)
    }

    fn try_lock(&self, access: Access<'_>, hold: Hold) -> Option<Grant> {
        self.perform_try_lock(access, hold)
    }

    fn lock_in_time(&self, access: Access<'_>, hold: Hold) -> Option<Grant> {
        self.perform_timed_lock(access, hold)
    }

    fn upgrade(&self, access: Access<'_>) {
        self.perform_upgrade(access);
    }

    fn downgrade(&self, access: Access<'_>) {
        self.perform_downgrade(access);
    }

    fn unlock(&self, access: Access<'_>, hold: Hold) {
        self.perform_unlock(access, hold);
    }

    fn guarded(&self, access: Access<'_>, writes: bool) {
        if writes {
            self.spins.borrow_mut().note_mutation(self.actor.get());
        }
        self.refuse_race(access, self.identify(access.object), writes);
    }

    fn refuse_alias(&self, access: Access<'_>, writes: bool) -> ! {
        self.step(Action::Touches { writes }, access);
        let who = self.names.borrow()[self.actor.get()];
        let verb = if writes { "writes" } else { "reads" };
        let label = access.label;
        self.fail(DATA_RACE, format!("{who} {verb} {label}, while another guard is using its data"))
    }

    fn exclusive_access(&self, access: Access<'_>, purpose: Exclusive) {
        self.refuse_race_with_owner(access, purpose);
    }

    fn end_access(&self, access: Access<'_>, writes: bool) {
        if self.engine.races_at_end(self.actor.get(), self.identify(access.object), writes) {
            self.report_race(access, writes);
        }
    }

    fn unsync_load(&self, access: Access<'_>) {
        self.perform_unsync_load(access);
    }

    fn plain(&self, access: Access<'_>, writes: bool) {
        let (_, object) = self.minor_point(access, false);
        self.refuse_unpublished(access, std::ptr::from_ref(access.object).addr());
        self.refuse_race(access, object, writes);
        self.step(Action::Touches { writes }, access);
    }

    /// The device itself says which of its parts the operation uses.
    fn device(&self, access: Access<'_>, action: String) {
        self.ordered_point(access, false);
        self.step(Action::Note(action.into()), access);
    }

    fn park(&self, limit: WaitLimit, reason: Option<String>, site: Site) -> bool {
        self.perform_park(limit, reason, site)
    }

    fn unpark(&self, actor: usize, site: Site) {
        self.perform_unpark(actor, site);
    }

    fn may_consume_park_token(&self, site: Site) {
        self.perhaps_consume_token(site);
    }

    fn spawn(&self, name: Option<&str>, body: Body, site: Site) -> usize {
        let parent = self.actor.get();
        self.engine.graph_search().inspect(|search| search.await_turn(parent));
        self.uses_unless_loom(Resource::Actors, true);
        let name = self.name_thread(name);
        self.record(Action::Spawns(name), None, site);
        let child = self.add_actor(name);
        self.update_loom_transitions(|transitions| transitions.note_spawn(child));
        let part = Box::new(move || {
            body();
            Ok(())
        });
        let whole = move || Self::current().expect("its parent ran").perform(child, part);
        self.engine.spawn(parent, child, Box::new(whole));
        child
    }

    fn spin(&self, site: Site) {
        self.forget_repeated_reads();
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

    fn choose(&self, access: Access<'_>, options: usize) -> usize {
        let option = self.pick(options);
        self.catch_up(self.identify(access.object));
        option
    }

    fn polls_spuriously(&self, access: Access<'_>, must_come_first: bool) -> bool {
        if let Some(search) =
            self.engine.graph_search().filter(|_| must_come_first && !self.is_lone_loom_thread())
        {
            search.hand_over_to_schedules();
            return false;
        }
        let me = self.actor.get();
        let polls = self.engine.polls_spuriously(me);
        self.update_loom_transitions(|transitions| transitions.note_progress(polls.into()));
        if polls {
            self.step(Action::Note("wakes spuriously from".into()), access);
            // Under loom it is a yield.
            if self.keeps_to_loom() {
                self.engine.end_stale_rereads(me);
            }
            if self.engine.graph_search().is_none() {
                self.engine.give_way(self, me);
            }
        }
        polls
    }

    fn chances(&self, chance: Chance, site: Site) -> bool {
        self.takes_chance(chance, site)
    }

    fn arrive(&self, access: Access<'_>) {
        self.refuse_unpublished(access, std::ptr::from_ref(access.object).addr());
        self.ordered_point(access, true);
    }

    fn arrive_commuting(&self, access: Access<'_>, effect: Commuting) {
        match self.is_loom_test() {
            true if is_thread(access.object) => self.minor_point(access, false),
            // Such operations conflict only with the observations of their effects.
            is_loom_test => self.point(access, !is_loom_test),
        };
        self.refuse_unpublished(access, std::ptr::from_ref(access.object).addr());
        self.commute(access, effect);
    }

    fn observe(&self, object: &Object, effect: Commuting) {
        if self.is_loom_test() {
            self.writes(Resource::Object(self.identify(object)));
        }
        self.observe_effect(object, effect);
    }

    fn note_conditions(&self, object: &Object, conditions: &dyn Fn() -> Conditions) {
        if let Some(search) = self.engine.graph_search() {
            search.note_conditions(self.actor.get(), self.identify(object), conditions);
        }
    }

    fn note(&self, access: Access<'_>, action: Cow<'static, str>) {
        self.step(Action::Note(action), access);
    }

    fn note_count(&self, access: Access<'_>, action: &'static str, change: i8) {
        self.step(Action::Counts(action, change), access);
    }

    fn release(&self, object: &Object) {
        let object = self.identify(object);
        self.uses_unless_loom(Resource::Object(object), true);
        self.engine.release(self.actor.get(), object, Hold::Exclusive);
    }

    fn acquire(&self, object: &Object) {
        let is_join = is_thread(object);
        let object = self.identify(object);
        self.uses_unless_loom(Resource::Object(object), false);
        if is_join {
            self.update_loom_transitions(|transitions| transitions.note_join(object));
        }
        self.engine.acquire(self.actor.get(), object, Hold::Shared);
    }

    fn depend_on(&self, object: &Object) {
        if let Some(search) = self.engine.graph_search() {
            search.depend_on(self.actor.get(), self.identify(object));
        }
    }

    fn wait(&self, access: Access<'_>, wait: Wait<'_>) -> bool {
        self.wait_until_ready(access, wait)
    }

    fn wake(&self, object: &Object) {
        let woken = self.identify(object);
        self.uses_unless_loom(Resource::Object(woken), true);
        if is_thread(object) {
            self.update_loom_transitions(|transitions| transitions.note_end(woken));
        }
        self.locks.borrow_mut().meet(|_, want| matches!(want, Want::Wake(it, ..) if it == woken));
        self.wake_unblocked();
    }
}
