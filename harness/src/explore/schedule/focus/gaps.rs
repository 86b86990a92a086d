//! Compares each turn of an execution with the gap after it.

use std::ops::Range;

use super::use_set::UseSet;
use super::{Cause, Dependent, PassedPreemption, Transition, Transitions};
use crate::explore::execution::{Resource, Use};

impl Transitions {
    /// Rules 2 and 3: the preemptions that this execution shows to be needed. The turns that are
    /// past the bound are skipped, unless the caller asks for them with `includes_past_bound`.
    pub(crate) fn needed_preemptions(&self, includes_past_bound: bool) -> Vec<PassedPreemption> {
        let is_wanted =
            |preemption| includes_past_bound || preemption != PassedPreemption::PastBound;
        let mut needed = Vec::new();
        let mut turn_end = 0;
        for turn in self.all.chunk_by(|one, next| one.actor == next.actor) {
            if self.explored_from.is_some_and(|it| it <= turn_end) {
                break;
            }
            turn_end += turn.len();
            if !turn.iter().any(|it| it.preemption.is_some_and(is_wanted)) {
                continue;
            }
            let last = turn_end - 1;
            let gap_end = self.gap_end(last);
            if gap_end < self.repeated && !self.all_conflict {
                continue;
            }
            let mut gap = self.uses_in_gap(turn_end..gap_end, last);
            for (transition, index) in turn.iter().rev().zip((0..=last).rev()) {
                if index < last && self.dependents.iter().any(|it| it.needs == index) {
                    gap = self.uses_in_gap(turn_end..gap_end, index);
                }
                let is_new = self.explored_from.is_none_or(|it| index <= it);
                let conflicts = || {
                    self.conflicts(transition, &gap)
                        || index == last && self.is_forced_too_far(turn_end..gap_end)
                };
                if let Some(preemption) = transition.preemption.filter(|_| is_new && conflicts()) {
                    needed.push(preemption);
                    break;
                }
            }
        }
        needed
    }

    fn uses_of(&self, transition: &Transition) -> impl Iterator<Item = Use> {
        let call_order = Use::new(Resource::CallOrder, true);
        let own = self.uses[transition.uses.clone()].iter().copied();
        own.chain(transition.bounds_a_call.then_some(call_order))
    }

    /// The first transition past the gap after the turn that ends with the transition `last`.
    fn gap_end(&self, last: usize) -> usize {
        let actor = self.all[last].actor;
        // In a loom test, another actor's yield may force a turn on this one. The gap goes on through
        // that turn if it could be as short as one transition, since an earlier preemption would then
        // leave the actor less far on. With no preemption to spare, it ends where it would have ended.
        let was_preempted = self.all.get(last + 1).is_some_and(|it| it.cause == Cause::Preempts);
        let may_be_short = |cause| match cause {
            Cause::Yield { is_below_bound } => is_below_bound || !was_preempted,
            _ => false,
        };
        let mut is_forced = false;
        let is_in_gap = |it: &&Transition| {
            is_forced = it.actor == actor && (is_forced || may_be_short(it.cause));
            it.actor != actor || is_forced || it.cause == Cause::Join && it.uses.is_empty()
        };
        last + 1 + self.all[last + 1..].iter().take_while(is_in_gap).count()
    }

    /// Whether a yield in this gap makes the actor take a transition that conflicts with the rest of the
    /// gap. If it were preempted one transition earlier, it would not have to take that one yet.
    fn is_forced_too_far(&self, gap: Range<usize>) -> bool {
        let actor = self.all[gap.start - 1].actor;
        gap.clone().any(|index| {
            let forced = &self.all[index];
            forced.actor == actor
                && matches!(forced.cause, Cause::Yield { .. })
                && self.conflicts(forced, &self.uses_in_gap(index + 1..gap.end, index))
        })
    }

    /// The uses in a gap, without those that need a transition of the turn before it from `first` on.
    fn uses_in_gap(&self, gap: Range<usize>, first: usize) -> UseSet {
        let last = gap.start - 1;
        let actor = self.all[last].actor;
        let could_come_before = |&(index, transition): &(usize, &Transition)| {
            let holds_it_back = |it: &Dependent| {
                it.actor == transition.actor
                    && it.from <= index
                    && (first..=last).contains(&it.needs)
            };
            !self.dependents.iter().any(holds_it_back)
        };
        // What follows a state that has been explored is seen in only one of its forms.
        let is_open = self
            .explored_from
            .is_some_and(|it| it < gap.end || it == gap.end && self.is_explored_mid_transition);
        let end = if is_open { self.all.len() } else { gap.end };
        let others = self.all[..end].iter().enumerate().skip(gap.start);
        let others =
            others.filter(|it| it.1.actor != actor && could_come_before(it)).map(|it| it.1);
        let wanted = others.clone().chain([&self.all[last]]).flat_map(|it| &it.wanted);
        let wanted = wanted.filter(|(waiter, _)| *waiter != actor).map(|&(_, wanted)| wanted);
        let mut all = UseSet::default();
        let uses = others.flat_map(|it| self.uses_of(it)).filter(|used| !used.may_be_stale);
        uses.chain(wanted).for_each(|used| all.insert(used));
        all
    }

    fn conflicts(&self, transition: &Transition, gap: &UseSet) -> bool {
        self.all_conflict
            || gap.contains(Resource::Everything)
            || self
                .uses_of(transition)
                .any(|used| used.resource == Resource::Everything || gap.conflicts_with(used))
    }
}
