//! Checks each use of memory: that it races with no other, and that the memory is there to be used.

use latchwork_facade::model::{Access, Exclusive, Site, USE_AFTER_FREE};

use super::dropper::{Dropper, dropper_of};
use super::graph_search::ObjectKind;
use super::{Execution, ObjectId, Resource};
use crate::explore::allocator;
use crate::explore::trace::{Action, Recorded};
use crate::types::rules::DATA_RACE;

impl Execution {
    pub(super) fn refuse_race_with_owner(&self, access: Access<'_>, purpose: Exclusive) {
        if self.search.scenario.is_safe_rust {
            return;
        }
        let object = self.number(access.object);
        let me = self.actor.get();
        if self.is_loom_test() {
            return self.refuse_race_with_loom_owner(access, object, purpose);
        }
        let address = std::ptr::from_ref(access.object).addr();
        let creator = self.engine.unordered_creator(me, object, address);
        self.uses(Resource::Data(object), true);
        let races = self.engine.races(me, object, true) || creator.is_some();
        if !races {
            return;
        }
        match (purpose == Exclusive::Drop).then(|| self.dropper(access)) {
            Some(Dropper::StdArc) => {}
            Some(Dropper::DestructorInStdArc) => {
                self.job_state.note_unchecked(
                    "a destructor inside std's Arc, to the object made",
                    access.site,
                );
            }
            Some(Dropper::Other | Dropper::Unknown) | None => {
                self.refuse_unpublished(access, address);
                self.report_race(access, true);
            }
        }
    }

    fn dropper(&self, access: Access<'_>) -> Dropper {
        let me = Some(self.actor.get());
        let last_site = self.steps.borrow().iter().rfind(|it| it.actor == me).map(|it| it.site);
        dropper_of(ObjectKind::of(access.object), last_site)
    }

    /// Loom checks no drop, so its tests are free to hand an object over by means that no checker
    /// sees. A drop is a race only if the actor has heard from the object's last user through the
    /// model, with too weak an ordering.
    fn refuse_race_with_loom_owner(
        &self,
        access: Access<'_>,
        object: ObjectId,
        purpose: Exclusive,
    ) {
        let me = self.actor.get();
        match purpose {
            Exclusive::Borrow => {
                self.refuse_race(access, object, true);
                self.step(Action::Touches { writes: true }, access);
            }
            Exclusive::BypassLock | Exclusive::Drop => {
                if self.engine.races_with_known_access(me, object)
                    && self.has_just_counted_down()
                    && self.dropper(access) == Dropper::Other
                {
                    self.report_race(access, true);
                }
            }
        }
    }

    /// Whether the running thread's last write lowered an atomic, as dropping a reference does. If not,
    /// it may own what it drops by way of a count that is not modelled.
    fn has_just_counted_down(&self) -> bool {
        let steps = self.steps.borrow();
        let own = steps.iter().rev().filter(|it| it.actor == Some(self.actor.get()));
        let mut actions = own.map(|it| &it.action);
        let last = actions.find(|it| {
            !matches!(it, Action::Fence(_) | Action::Load { .. } | Action::Touches { .. })
        });
        matches!(last, Some(&Action::Modify { old, new: Some(new), .. }) if new < old)
    }

    pub(super) fn perform_unsync_load(&self, access: Access<'_>) {
        self.has_unsync_loads.set(true);
        let object = self.identify(access.object);
        self.reads(Resource::Object(object));
        if self.engine.unsync_load_races(self.actor.get(), object) {
            self.report_race(access, false);
        }
        self.step(Action::Touches { writes: false }, access);
    }

    pub(super) fn refuse_race_with_unsync_load(&self, access: Access<'_>) {
        if self.engine.races_with_unsync_load(self.actor.get(), self.identify(access.object)) {
            self.fail_by_race(access, true, "another actor's `unsync_load`");
        }
    }

    pub(super) fn refuse_race(&self, access: Access<'_>, object: ObjectId, writes: bool) {
        self.uses(Resource::Data(object), writes);
        if self.engine.races(self.actor.get(), object, writes) {
            self.report_race(access, writes);
        }
    }

    /// Fails the execution, unless the job expects or allows a race.
    pub(super) fn report_race(&self, access: Access<'_>, writes: bool) {
        // In a loom test creation is a write, and the only one that is no step.
        let object = self.number(access.object);
        let is_rival = |step: &Recorded| {
            let conflicts = writes || step.writes() == Some(true);
            step.object == Some(object) && step.actor != Some(self.actor.get()) && conflicts
        };
        let creator = self.objects.borrow()[object].first_user;
        if self.is_loom_test()
            && creator != self.actor.get()
            && !self.steps.borrow().iter().any(is_rival)
        {
            self.fail_by_creation(access, writes, creator);
        } else {
            self.fail_by_race(access, writes, "another actor's access");
        }
    }

    fn fail_by_creation(&self, access: Access<'_>, writes: bool, creator: usize) {
        let creator = self.names.borrow()[creator];
        self.fail_by_race(access, writes, &format!("its creation by {creator}"));
    }

    /// Creating an object writes it. Its constructor is `const` and cannot say so, so the allocation
    /// of the memory at `address` stands for that write.
    pub(super) fn refuse_unpublished(&self, access: Access<'_>, address: usize) {
        if !self.infers_creation() {
            return;
        }
        let object = self.number(access.object);
        if let Some(creator) = self.engine.unordered_creator(self.actor.get(), object, address) {
            self.fail_by_creation(access, false, creator);
        }
    }

    /// Loom's constructors report themselves, and safe code cannot publish an object unordered.
    fn infers_creation(&self) -> bool {
        !self.search.scenario.is_safe_rust && !self.is_loom_test()
    }

    /// A pointer has passed through an atomic. If `dpor` cannot tell when its target was made, the
    /// verdict says so.
    pub(super) fn note_pointer(&self, site: Site) {
        if self.search.job.checker.is_dpor() && self.infers_creation() && !allocator::is_logging() {
            self.job_state.note_unchecked("a pointer, with no `Allocator` installed,", site);
        }
    }

    fn fail_by_race(&self, access: Access<'_>, writes: bool, rival: &str) {
        if !self.job_state.reach(DATA_RACE) && !self.search.allows(DATA_RACE) {
            self.step(Action::Touches { writes }, access);
            let who = self.names.borrow()[self.actor.get()];
            let label = access.label;
            let verb = if writes { "writes" } else { "reads" };
            self.fail(DATA_RACE, format!("{who} {verb} {label}, unordered with {rival}"));
        }
    }

    /// Using an object inside a tracked allocation reads that allocation.
    pub(crate) fn refuse_freed(&self, access: Access<'_>) {
        let address = std::ptr::from_ref(access.object).addr();
        let Some((whole, freed_at)) = self.memory.allocation_at(address) else { return };
        let outer = whole.access_at(access.site);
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
}
