//! Who holds and who wants each lock, in plain memory. Both engines share this one table.

use latchwork_facade::model::Hold;
use latchwork_facade::sync::Label;

/// An object's number within one execution.
pub(super) type ObjectId = usize;

#[derive(Clone, Copy)]
pub(super) enum Want {
    Lock(ObjectId, Hold, Label),
    ParkToken,
}

#[derive(Clone, Default)]
struct ActorState {
    held: Vec<(ObjectId, Hold)>,
    want: Option<Want>,
    has_token: bool,
    has_ended: bool,
}

#[derive(Default)]
pub(super) struct Locks {
    actors: Vec<ActorState>,
}

impl Locks {
    pub(super) fn new(actors: usize) -> Self {
        Self { actors: vec![ActorState::default(); actors] }
    }

    /// An actor whose hold on `lock` keeps out one that asks for `hold`.
    pub(super) fn blocker(&self, lock: ObjectId, hold: Hold) -> Option<usize> {
        let conflicts = |&(held, how): &(ObjectId, Hold)| {
            held == lock && (how != Hold::Shared || hold != Hold::Shared)
        };
        self.actors.iter().position(|actor| actor.held.iter().any(conflicts))
    }

    pub(super) fn take(&mut self, actor: usize, lock: ObjectId, hold: Hold) {
        self.actors[actor].held.push((lock, hold));
    }

    /// False if the actor did not take the lock under the schedule.
    pub(super) fn release(&mut self, actor: usize, lock: ObjectId) -> bool {
        let held = &mut self.actors[actor].held;
        held.iter().rposition(|&(held, _)| held == lock).map(|at| held.remove(at)).is_some()
    }

    pub(super) fn set_want(&mut self, actor: usize, want: Option<Want>) {
        self.actors[actor].want = want;
    }

    pub(super) fn set_token(&mut self, actor: usize, has_token: bool) {
        self.actors[actor].has_token = has_token;
    }

    pub(super) fn end(&mut self, actor: usize) {
        self.actors[actor].has_ended = true;
    }

    pub(super) fn has_ended(&self, actor: usize) -> bool {
        self.actors[actor].has_ended
    }

    pub(super) fn all_ended(&self) -> bool {
        self.actors.iter().all(|actor| actor.has_ended)
    }

    pub(super) fn can_run(&self, actor: usize) -> bool {
        let state = &self.actors[actor];
        match state.want {
            None => !state.has_ended,
            Some(Want::Lock(lock, hold, _)) => self.blocker(lock, hold).is_none(),
            Some(Want::ParkToken) => state.has_token,
        }
    }

    /// Who waits for whom, if nobody can run and somebody has not ended.
    pub(super) fn deadlock(&self, names: &[&str]) -> Option<String> {
        if self.all_ended() || (0..self.actors.len()).any(|actor| self.can_run(actor)) {
            return None;
        }
        let waits = self.actors.iter().zip(names).filter_map(|(actor, name)| match actor.want? {
            Want::Lock(lock, hold, label) => {
                let holder = names[self.blocker(lock, hold)?];
                Some(format!("{name} waits for {label}, which {holder} holds"))
            }
            Want::ParkToken => Some(format!("{name} is parked")),
        });
        Some(waits.collect::<Vec<_>>().join("; "))
    }
}
