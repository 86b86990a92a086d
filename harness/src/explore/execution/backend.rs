//! What the facade asks of an execution, apart from its scheduled operations.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use latchwork_facade::model::{Backend, Clock, Exploration, Memory, PanicId, Scheduler, Site};

use super::{Execution, Phase, Resource};
use crate::explore::panics;
use crate::explore::trace::Action;

impl Backend for Execution {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        if self.is_acting() { Some(self) } else { None }
    }

    fn actor(&self) -> usize {
        self.actor.get()
    }

    fn is_armed(&self, bug: &str) -> bool {
        self.is_past_set_up() && self.job_state.is_armed(bug)
    }

    fn mark(&self, name: &'static str, site: Site) {
        if self.is_acting() {
            self.job_state.reach(name);
            self.record(Action::Reaches(name), None, site);
        }
    }

    fn random(&self) -> u64 {
        self.writes(Resource::Random);
        let search = self.engine.graph_search().filter(|_| self.is_acting());
        let series = search.map_or(0, |search| 1 + search.stable_number(self.actor.get()));
        let mut all = self.random.borrow_mut();
        while all.len() <= series {
            let seed = self.search.job.seed ^ (all.len() as u64) << 32;
            all.push(fastrand::Rng::with_seed(seed));
        }
        all[series].u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.search.allows(rule) {
            let acting = self.is_acting();
            let who = if acting { self.names.borrow()[self.actor.get()] } else { "the scenario" };
            self.fail(rule, format!("{who} {message}"));
        }
    }

    fn hold_panic(&self, panic: &(dyn Any + Send)) -> Option<PanicId> {
        // Under loom, a thread's panic is the test's failure, whoever joins that thread.
        if self.is_loom_test() {
            panics::fail_by_panic(&self.search, panic);
        }
        Some(panics::hold(&self.search, panic))
    }

    fn creation_tag(&self) -> u64 {
        self.tag_creation()
    }

    fn set_exploration(&self, exploration: Exploration) {
        self.change_exploration(exploration);
    }

    fn claim_panics(&self, panics: &[PanicId]) {
        self.search.panics.claim(panics);
    }

    fn schedules(&self) -> bool {
        true
    }

    fn unchecked_access(&self, what: &'static str, site: Site) {
        if self.is_acting() {
            self.job_state.note_unchecked(what, site);
        }
    }

    fn memory(&self) -> Option<&Arc<Memory>> {
        Some(&self.memory)
    }

    fn is_setting_up(&self) -> bool {
        !self.is_past_set_up()
    }

    fn is_acting(&self) -> bool {
        self.phase.get() == Phase::Actors
    }

    fn clock(self: Rc<Self>) -> Option<Rc<dyn Clock>> {
        Some(self)
    }
}
