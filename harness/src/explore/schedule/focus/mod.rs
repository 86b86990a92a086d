//! The automatic focus: learns from each execution which preemptions can change an outcome.
//!
//! A *transition* is what an actor does from one scheduling point to the next. A *turn* is a run of
//! transitions by one actor. The *gap* after a turn is what the others do until that actor runs
//! again, together with the locks that they wait for meanwhile.
//!
//! 1. A search starts with every preemption closed.
//! 2. After each execution, for each turn, it finds the last transition that conflicts with the
//!    gap, and opens the preemption just before that transition, if the bound allows one there.
//! 3. If no other actor could run at that point, it goes on to the previous transition that
//!    conflicts.
//!
//! The search is depth first, so it has explored all that follows a point before it comes back to
//! it. No preemption is therefore opened too late, and nothing has to start again.
//!
//! # Why no outcome is lost
//!
//! Take a schedule that preempts an actor just before its transition `t`, lets the others do `w`,
//! and then runs `t`. If `t` conflicts with nothing in `w`, running `t` first leads to the same
//! state. That schedule has no more preemptions, since the one before `t` moves to after it, or is
//! not needed if the actor then blocks or ends. So the preemption before `t` adds nothing, unless
//! `t` conflicts with some `w`. The first step of that `w` to conflict is also reached when `t`
//! runs first, since the steps before it are unaffected. There it is either taken or, if `t` took
//! a lock, waited for. In both cases it is in a gap, and rule 2 opens the preemption. Moving a
//! transition earlier never takes a step out of another actor's gap, so the argument holds for the
//! preemptions inside `w` too.
//!
//! A load that the checker may make stale is left out of the gap. If `t` writes what it reads, the
//! load can read the same value after `t` as before it.
//!
//! The decisions are numbered as in a search with no focus, so a replay needs nothing that was
//! learned. `tests.rs` compares the two searches on random programs.

#[cfg(all(test, feature = "shuttle"))]
mod tests;
mod use_set;

use std::ops::Range;

use crate::explore::execution::{ObjectId, Resource, Use};
use use_set::UseSet;

/// A point at which the running actor went on, though another could have run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PassedPreemption {
    /// The search may take it, by opening the decision with this number.
    WithinBound(usize),
    PastBound,
}

struct Transition {
    actor: usize,
    /// The preemption that would have come just before it.
    preemption: Option<PassedPreemption>,
    /// How many steps were recorded before it.
    first_step: usize,
    /// Its part of [`Transitions::uses`].
    uses: Range<usize>,
    /// Whether a call of a `History` begins or ends in it, which is known only when the call ends.
    bounds_a_call: bool,
    /// If it ends a turn, each actor that then wants a lock, with the use that it would make.
    wanted: Vec<(usize, Use)>,
}

/// An actor's transitions from one on, which cannot come before a transition of another actor: the one
/// that spawned it, or ended the thread that it has joined. So they are no part of a gap before that.
#[derive(Clone, Copy)]
struct Dependent {
    actor: usize,
    from: usize,
    needs: usize,
}

/// The transitions of one execution.
#[derive(Default)]
pub(crate) struct Transitions {
    all: Vec<Transition>,
    uses: Vec<Use>,
    /// Only a loom test reports these.
    dependents: Vec<Dependent>,
    /// The object of each thread that has ended, with the transition in which it did.
    ends: Vec<(ObjectId, usize)>,
    /// Whether each is taken to conflict with every gap, so that no preemption is left out.
    pub all_conflict: bool,
}

impl Transitions {
    pub(crate) fn clear(&mut self) {
        self.all.clear();
        self.uses.clear();
        self.dependents.clear();
        self.ends.clear();
        self.all_conflict = false;
    }

    /// The scheduler has chosen `actor`. `wanted` lists who wants which lock at this moment.
    pub(crate) fn begin(
        &mut self,
        actor: usize,
        preemption: Option<PassedPreemption>,
        first_step: usize,
        wanted: impl Iterator<Item = (usize, Use)>,
    ) {
        if let Some(last) = self.all.last_mut().filter(|last| last.actor != actor) {
            last.wanted.extend(wanted);
        }
        self.all.push(Transition {
            actor,
            preemption,
            first_step,
            uses: self.uses.len()..self.uses.len(),
            bounds_a_call: false,
            wanted: Vec::new(),
        });
    }

    pub(crate) fn note_use(&mut self, used: Use) {
        self.uses.push(used);
        self.all.last_mut().expect("an actor is running").uses.end = self.uses.len();
    }

    pub(crate) fn note_spawn(&mut self, child: usize) {
        self.dependents.push(Dependent { actor: child, from: 0, needs: self.all.len() - 1 });
    }

    pub(crate) fn note_end(&mut self, thread: ObjectId) {
        self.ends.push((thread, self.all.len() - 1));
    }

    /// It starts a new transition, so that the uses before the join stay apart from those after it.
    pub(crate) fn note_join(&mut self, thread: ObjectId) {
        let Some(&(_, needs)) = self.ends.iter().find(|it| it.0 == thread) else { return };
        let last = self.all.last().expect("an actor is running");
        let (actor, first_step) = (last.actor, last.first_step);
        self.begin(actor, None, first_step, std::iter::empty());
        self.dependents.push(Dependent { actor, from: self.all.len() - 1, needs });
    }

    pub(crate) fn note_call_boundary(&mut self, step: usize) {
        let later = self.all.partition_point(|transition| transition.first_step <= step);
        self.all[later - 1].bounds_a_call = true;
    }

    /// Rules 2 and 3: the preemptions that this execution shows to be needed. The turns that are
    /// past the bound are skipped, unless the caller asks for them with `includes_past_bound`.
    pub(crate) fn needed_preemptions(&self, includes_past_bound: bool) -> Vec<PassedPreemption> {
        let is_wanted =
            |preemption| includes_past_bound || preemption != PassedPreemption::PastBound;
        let mut needed = Vec::new();
        let mut turn_end = 0;
        for turn in self.all.chunk_by(|one, next| one.actor == next.actor) {
            turn_end += turn.len();
            if !turn.iter().any(|it| it.preemption.is_some_and(is_wanted)) {
                continue;
            }
            let last = turn_end - 1;
            let mut gap = self.gap_after(last, last);
            for (transition, index) in turn.iter().rev().zip((0..=last).rev()) {
                if index < last && self.dependents.iter().any(|it| it.needs == index) {
                    gap = self.gap_after(last, index);
                }
                if let Some(preemption) = transition.preemption.filter(|_| self.conflicts(transition, &gap)) {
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

    /// The uses in the gap after the turn that ends with the transition `last`, without those that
    /// need a transition of that turn from `first` on.
    fn gap_after(&self, last: usize, first: usize) -> UseSet {
        let actor = self.all[last].actor;
        let could_come_before = |&(index, transition): &(usize, &Transition)| {
            let holds_it_back = |it: &Dependent| it.actor == transition.actor && it.from <= index && (first..=last).contains(&it.needs);
            !self.dependents.iter().any(holds_it_back)
        };
        let others = self.all.iter().enumerate().skip(last + 1).take_while(|it| it.1.actor != actor);
        let others = others.filter(could_come_before).map(|it| it.1);
        let wanted = others.clone().chain([&self.all[last]]).flat_map(|it| &it.wanted);
        let wanted = wanted.filter(|(waiter, _)| *waiter != actor).map(|&(_, wanted)| wanted);
        let mut gap = UseSet::default();
        let uses = others.flat_map(|it| self.uses_of(it)).filter(|used| !used.may_be_stale);
        uses.chain(wanted).for_each(|used| gap.insert(used));
        gap
    }

    fn conflicts(&self, transition: &Transition, gap: &UseSet) -> bool {
        self.all_conflict
            || gap.contains(Resource::Everything)
            || self
                .uses_of(transition)
                .any(|used| used.resource == Resource::Everything || gap.conflicts_with(used))
    }
}
