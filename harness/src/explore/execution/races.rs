//! Checks each use of memory: that it races with no other, and that the memory is there to be used.

use latchwork_facade::model::{Access, Exclusive, Site, USE_AFTER_FREE};

use super::dropper::{Dropper, dropper_of};
use super::graph_search::ObjectKind;
use super::{Execution, ObjectId, Resource};
use crate::explore::allocator;
use crate::explore::trace::Action;
use crate::types::rules::DATA_RACE;

impl Execution {
    pub(super) fn refuse_race_with_owner(&self, access: Access<'_>, purpose: Exclusive) {
        if self.search.scenario.is_safe_rust {
            return;
        }
        let object = self.number(access.object);
        let me = self.actor.get();
        let address = std::ptr::from_ref(access.object).addr();
        let creator = self.engine.unordered_creator(me, object, address);
        self.uses(Resource::Data(object), true);
        let races = self.engine.races(me, object, true) || creator.is_some();
        if !races {
            return;
        }
        let last_site =
            self.steps.borrow().iter().rfind(|it| it.actor == Some(me)).map(|it| it.site);
        let kind = ObjectKind::of(access.object);
        match (purpose == Exclusive::Drop).then(|| dropper_of(kind, last_site)) {
            Some(Dropper::StdArc) => {}
            Some(Dropper::DestructorInStdArc) => {
                self.job_state.note_unchecked(
                    "a destructor inside std's Arc, to the object made",
                    access.site,
                );
            }
            Some(Dropper::Other) | None => {
                self.refuse_unpublished(access, address);
                self.report_race(access, true);
            }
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
        self.fail_by_race(access, writes, "another actor's access");
    }

    /// Creating an object writes it. Its constructor is `const` and cannot say so, so the allocation
    /// of the memory at `address` stands for that write.
    pub(super) fn refuse_unpublished(&self, access: Access<'_>, address: usize) {
        if self.search.scenario.is_safe_rust {
            return;
        }
        let object = self.number(access.object);
        if let Some(creator) = self.engine.unordered_creator(self.actor.get(), object, address) {
            let creator = self.names.borrow()[creator];
            self.fail_by_race(access, false, &format!("its creation by {creator}"));
        }
    }

    /// A pointer has passed through an atomic. If `dpor` cannot tell when its target was made, the
    /// verdict says so.
    pub(super) fn note_pointer(&self, site: Site) {
        let is_checked = self.search.job.checker.is_dpor() && !self.search.scenario.is_safe_rust;
        if is_checked && !allocator::is_logging() {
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
}
