//! The search of every schedule within a number of preemptions.
//!
//! It raises the bound from zero, so the first counterexample has as few preemptions as possible.

use super::decisions::{Decisions, NotDeterministic};
use super::focus::{Cause, PassedPreemption, Transitions};
use super::visited::{StateHash, Visited};
use crate::explore::execution::Execution;

/// An unbounded search looks for a short counterexample up to here, and then at everything.
const LAST_SHORT_BOUND: u32 = 2;
pub(crate) const UNBOUNDED: u32 = u32::MAX;

pub(crate) struct DepthFirst {
    bound: u32,
    last_bound: u32,
    /// How many the current execution has had.
    preemptions: u32,
    /// Whether a higher bound would find more schedules.
    pub was_cut_by_bound: bool,
    /// Those of the current execution, if the focus is automatic.
    pub transitions: Option<Transitions>,
    visited: Option<Visited>,
}

impl DepthFirst {
    pub(crate) fn new(first_bound: u32, last_bound: u32, has_automatic_focus: bool) -> Self {
        Self {
            bound: first_bound,
            last_bound,
            preemptions: 0,
            was_cut_by_bound: false,
            transitions: has_automatic_focus.then(Transitions::default),
            visited: None,
        }
    }

    /// A search at one bound, with an automatic focus, that explores no state twice.
    pub(crate) fn remembering_states(bound: u32) -> Self {
        let mut transitions = Transitions::default();
        transitions.state = Some(StateHash::default());
        Self {
            transitions: Some(transitions),
            visited: Some(Visited::new()),
            ..Self::new(bound, bound, true)
        }
    }

    /// Chooses who runs next. `running` is the actor that has come to a scheduling point, if any.
    pub(crate) fn next_actor(
        &mut self,
        decisions: &mut Decisions,
        execution: &Execution,
        running: Option<usize>,
    ) -> Result<usize, NotDeterministic> {
        if !decisions.is_next_new() {
            self.transitions.as_mut().map(Transitions::note_repeat);
        }
        let options = execution.runnable(running);
        let (pick, preemption) = match (options.len(), running.filter(|&it| it == options[0])) {
            (1, _) => (0, None),
            (count, None) => (decisions.pick(count, execution.is_exploring())?, None),
            (count, Some(_)) => self.go_on_or_preempt(decisions, count)?,
        };
        let actor = options[pick];
        let cause = match execution.yielding.get() {
            Some(_) => Cause::Yield { is_below_bound: self.is_below_bound() },
            None if running == Some(options[0]) && pick != 0 => Cause::Preempts,
            None => Cause::Chosen,
        };
        self.close_if_explored(decisions, execution, actor, false);
        if let Some(transitions) = &mut self.transitions {
            let first_step = execution.steps.borrow().len();
            let locks = execution.locks.borrow();
            transitions.begin(actor, cause, preemption, first_step, locks.wanted_locks());
        }
        Ok(actor)
    }

    /// `actor` is about to go on. If it has done so from this state before, no later choice is explored.
    pub(crate) fn close_if_explored(
        &mut self,
        decisions: &mut Decisions,
        execution: &Execution,
        actor: usize,
        is_mid_transition: bool,
    ) {
        let cost = if self.bound == UNBOUNDED { 0 } else { self.preemptions as u8 };
        if let Some((visited, transitions)) = self.visited.as_mut().zip(self.transitions.as_mut())
            && let Some(state) = &transitions.state
            && !decisions.is_closed()
            && !visited.is_unchanged(state)
            && decisions.is_next_new()
            && execution.is_exploring()
            && visited.check_in(state, actor, cost)
        {
            transitions.note_explored(is_mid_transition);
            decisions.close_the_rest();
        }
    }

    /// Whether a point at which `running` could go on is no decision. A search that remembers states
    /// saves time so, once no preemption is left. Only such a search can then replay its picks.
    pub(crate) fn skips_point(&mut self, running: usize) -> bool {
        let skips = self.visited.is_some() && !self.is_below_bound();
        if skips && !self.was_cut_by_bound {
            let execution = Execution::current().expect("an actor is running");
            self.was_cut_by_bound = execution.runnable(Some(running)).len() > 1;
        }
        skips
    }

    /// Whether the current execution may have one more preemption.
    pub(crate) fn is_below_bound(&self) -> bool {
        self.preemptions < self.bound
    }

    /// Counts something else against the bound, as if it were a preemption.
    pub(crate) fn count_preemption(&mut self) {
        self.preemptions += 1;
    }

    /// The option to take and, if that is to go on, the preemption that it passes by.
    fn go_on_or_preempt(
        &mut self,
        decisions: &mut Decisions,
        options: usize,
    ) -> Result<(usize, Option<PassedPreemption>), NotDeterministic> {
        let preemption = match self.is_below_bound() {
            true => PassedPreemption::WithinBound(decisions.next_number()),
            false => PassedPreemption::PastBound,
        };
        let pick = decisions.pick(options, false)?;
        if pick != 0 {
            self.preemptions += 1;
            return Ok((pick, None));
        }
        // The automatic focus waits for the execution to show whether it is needed.
        if self.transitions.is_none() {
            self.plan(decisions, preemption);
        }
        Ok((pick, Some(preemption)))
    }

    /// Has a later execution take this preemption, at the present bound or a higher one.
    fn plan(&mut self, decisions: &mut Decisions, preemption: PassedPreemption) {
        match preemption {
            PassedPreemption::WithinBound(number) => decisions.open(number),
            PassedPreemption::PastBound => self.was_cut_by_bound = true,
        }
    }

    /// Learns from the execution that has ended, and moves to the next. False if there is none.
    pub(crate) fn advance(&mut self, decisions: &mut Decisions) -> Result<bool, NotDeterministic> {
        self.preemptions = 0;
        if let Some(transitions) = &mut self.transitions {
            let needed = transitions.needed_preemptions(!self.was_cut_by_bound);
            transitions.clear();
            needed.into_iter().for_each(|preemption| self.plan(decisions, preemption));
        }
        if decisions.advance()? {
            return Ok(true);
        }
        if !self.was_cut_by_bound || self.bound == self.last_bound {
            return Ok(false);
        }
        let is_done_with_short = self.last_bound == UNBOUNDED && self.bound == LAST_SHORT_BOUND;
        self.bound = if is_done_with_short { UNBOUNDED } else { self.bound + 1 };
        self.was_cut_by_bound = false;
        Ok(true)
    }
}
