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
//! A loom test's yield switches threads for free, and forces a transition on the next. So its gaps go
//! on through such turns, and a preemption is also opened if it would put off a forced transition that
//! conflicts. With three threads and several yields that does not reach every schedule in the bound.
//!
//! The decisions are numbered as in a search with no focus, so a replay needs nothing that was
//! learned. `tests.rs` compares the two searches on random programs.

mod gaps;
#[cfg(all(test, feature = "shuttle"))]
mod tests;
mod use_set;

use std::ops::Range;

use super::visited::{AccessKind, StateHash};
use crate::explore::execution::{ObjectId, Use};

/// A point at which the running actor went on, though another could have run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PassedPreemption {
    /// The search may take it, by opening the decision with this number.
    WithinBound(usize),
    PastBound,
}

/// Why a transition's actor is the one that runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It goes on, or the actor before it has blocked or ended.
    Chosen,
    Preempts,
    /// Another actor has yielded. The flag tells that the bound allows one more preemption.
    Yield {
        is_below_bound: bool,
    },
    /// It runs at once, because the thread that it joins has ended.
    Join,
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
    cause: Cause,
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
    /// Kept if the search remembers its states.
    pub state: Option<StateHash>,
    /// The first transition from a state that has been explored, if there is one.
    explored_from: Option<usize>,
    is_explored_mid_transition: bool,
    /// How many are as in the execution before, which has shown what they need. Only a search that
    /// remembers its states counts them, since a call's bounds can change after the event.
    repeated: usize,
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
        self.state.as_mut().map(StateHash::clear);
        self.explored_from = None;
        self.repeated = 0;
        self.all_conflict = false;
    }

    /// The scheduler has chosen `actor`. `wanted` lists who wants which lock at this moment.
    pub(crate) fn begin(
        &mut self,
        actor: usize,
        cause: Cause,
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
            cause,
            wanted: Vec::new(),
        });
    }

    /// The execution has so far been the same as the one before it.
    pub(super) fn note_repeat(&mut self) {
        if self.state.is_some() {
            self.repeated = self.all.len();
        }
    }

    /// The search has explored all that follows. If that is found in the middle of a transition, it has
    /// explored the rest of that one too.
    pub(super) fn note_explored(&mut self, is_mid_transition: bool) {
        self.explored_from = Some(self.all.len());
        self.is_explored_mid_transition = is_mid_transition;
    }

    fn update_state(&mut self, update: impl FnOnce(&mut StateHash, usize)) {
        if let Some(state) = self.state.as_mut().filter(|_| self.explored_from.is_none()) {
            update(state, self.all.last().expect("an actor is running").actor);
        }
    }

    /// The running actor has got further, in a way that depends on no other: by a choice, say.
    pub(crate) fn note_progress(&mut self, how: usize) {
        self.update_state(|state, actor| _ = state.note(actor, how as u64));
    }

    /// As `note_use`, for an atomic. It reads or follows the write of this rank.
    pub(crate) fn note_access(
        &mut self,
        object: ObjectId,
        rank: usize,
        kind: AccessKind,
        used: Use,
    ) {
        self.update_state(|state, actor| state.note_access(actor, object, rank, kind));
        self.add_use(used);
    }

    pub(crate) fn note_use(&mut self, used: Use) {
        self.update_state(|state, actor| state.note_use(actor, used));
        self.add_use(used);
    }

    /// As `note_use`, for a use that is no part of the state.
    pub(crate) fn add_use(&mut self, used: Use) {
        self.uses.push(used);
        self.all.last_mut().expect("an actor is running").uses.end = self.uses.len();
    }

    pub(crate) fn note_spawn(&mut self, child: usize) {
        self.update_state(|state, parent| state.note_spawn(parent, child));
        self.dependents.push(Dependent { actor: child, from: 0, needs: self.all.len() - 1 });
    }

    pub(crate) fn note_end(&mut self, thread: ObjectId) {
        self.note_progress(0);
        self.ends.push((thread, self.all.len() - 1));
    }

    /// It starts a new transition, so that the uses before the join stay apart from those after it.
    pub(crate) fn note_join(&mut self, thread: ObjectId) {
        self.note_progress(0);
        let Some(&(_, needs)) = self.ends.iter().find(|it| it.0 == thread) else { return };
        let last = self.all.last().expect("an actor is running");
        let Transition { actor, first_step, cause, .. } = *last;
        if cause != Cause::Join {
            self.begin(actor, Cause::Chosen, None, first_step, std::iter::empty());
        }
        self.dependents.push(Dependent { actor, from: self.all.len() - 1, needs });
    }

    pub(crate) fn note_call_boundary(&mut self, step: usize) {
        let later = self.all.partition_point(|transition| transition.first_step <= step);
        self.all[later - 1].bounds_a_call = true;
    }
}
