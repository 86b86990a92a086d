//! Who holds and who wants each lock, in plain memory. All the engines share this one table.

use latchwork_facade::model::{Conditions, Hold, Site, WaitLimit};
use latchwork_facade::sync::Label;

use super::{ObjectId, Resource, Use};

const CAN_LOCK: Conditions = 1;
const CAN_SHARE: Conditions = 2;
const CAN_SHARE_UPGRADABLY: Conditions = 4;
const HAS_ONE_HOLDER: Conditions = 8;
const HAS_TOKEN: Conditions = 16;

#[derive(Clone, Copy)]
pub(crate) enum Want {
    Lock(ObjectId, Hold, Label),
    /// For the others who share this lock to leave it.
    Upgrade(ObjectId, Label),
    /// For no writer to be waiting for this lock's readers.
    Turn(ObjectId, Label),
    ParkToken,
    /// A wake-up on this object, with the words between "waits" and its label.
    Wake(ObjectId, &'static str, Label),
    /// A change to something that the loop at this site reads.
    Change(Site),
}

impl Want {
    /// The one of [`Locks::conditions`] under which it is met, if it is among those.
    pub(crate) fn condition(self) -> Option<Conditions> {
        match self {
            Self::Lock(_, Hold::Exclusive | Hold::Spinning, _) => Some(CAN_LOCK),
            Self::Lock(_, Hold::Shared, _) => Some(CAN_SHARE),
            Self::Lock(_, Hold::Upgradable, _) => Some(CAN_SHARE_UPGRADABLY),
            Self::Upgrade(..) => Some(HAS_ONE_HOLDER),
            Self::ParkToken => Some(HAS_TOKEN),
            Self::Turn(..) | Self::Wake(..) | Self::Change(_) => None,
        }
    }

    /// As in "left waits to receive from channel".
    pub(crate) fn in_words(self) -> String {
        match self {
            Self::Lock(.., label) => format!("waits for {label}"),
            Self::Upgrade(_, label) => format!("waits to upgrade {label}"),
            Self::Turn(_, label) => format!("waits to read {label}"),
            Self::ParkToken => "is parked".into(),
            Self::Wake(_, what, label) => format!("waits {what} {label}"),
            Self::Change(site) => format!("spins at {}:{}", site.file(), site.line()),
        }
    }
}

/// Whether a waiting actor would go on by itself in the end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Timer {
    #[default]
    None,
    Running,
    Expired,
}

#[derive(Default)]
struct ActorState {
    held: Vec<(ObjectId, Hold)>,
    want: Option<Want>,
    timer: Timer,
    expiries: u32,
    /// The lock whose new readers it keeps out, as it waits to write.
    queued_for: Option<ObjectId>,
    /// The object that stands for its park token, once somebody has used that.
    parker: Option<ObjectId>,
    has_token: bool,
    reason_to_park: Option<String>,
    is_joining: bool,
    has_ended: bool,
}

#[derive(Default)]
pub(crate) struct Locks {
    actors: Vec<ActorState>,
    /// How many there are, on all locks.
    holds: usize,
}

impl Locks {
    pub(crate) fn add_actor(&mut self) {
        self.actors.push(ActorState::default());
    }

    /// An actor whose hold on `lock` keeps out one that asks for `hold`.
    pub(crate) fn blocker(&self, lock: ObjectId, hold: Hold) -> Option<usize> {
        let conflicts = |&(held, how): &(ObjectId, Hold)| {
            let can_share = matches!(
                (how, hold),
                (Hold::Shared, Hold::Shared | Hold::Upgradable) | (Hold::Upgradable, Hold::Shared)
            );
            held == lock && !can_share
        };
        if self.holds == 0 {
            return None;
        }
        let holder = self.actors.iter().position(|actor| actor.held.iter().any(conflicts));
        holder.or_else(|| self.queued_writer(lock).filter(|_| !hold.is_exclusive()))
    }

    /// A writer that keeps new readers out. It does that only while it has a holder to wait for.
    fn queued_writer(&self, lock: ObjectId) -> Option<usize> {
        let writer = self.actors.iter().position(|actor| actor.queued_for == Some(lock))?;
        self.sharer_besides(writer, lock).map(|_| writer)
    }

    pub(crate) fn join_queue(&mut self, actor: usize, lock: ObjectId) {
        self.actors[actor].queued_for = Some(lock);
    }

    /// Which waits for a lock or a park token could end now.
    pub(crate) fn conditions(&self, object: ObjectId) -> Conditions {
        let mut conditions = CAN_LOCK | CAN_SHARE | CAN_SHARE_UPGRADABLY;
        let mut holders = 0;
        for actor in &self.actors {
            for &(_, hold) in actor.held.iter().filter(|(held, _)| *held == object) {
                holders += 1;
                conditions &= match hold {
                    Hold::Shared => !CAN_LOCK,
                    Hold::Upgradable => !(CAN_LOCK | CAN_SHARE_UPGRADABLY),
                    Hold::Exclusive | Hold::Spinning => {
                        !(CAN_LOCK | CAN_SHARE | CAN_SHARE_UPGRADABLY)
                    }
                };
            }
            if actor.parker == Some(object) && actor.has_token {
                conditions |= HAS_TOKEN;
            }
        }
        if self.queued_writer(object).is_some() {
            conditions &= !(CAN_SHARE | CAN_SHARE_UPGRADABLY);
        }
        if holders == 1 { conditions | HAS_ONE_HOLDER } else { conditions }
    }

    pub(crate) fn set_joining(&mut self, actor: usize, is_joining: bool) {
        self.actors[actor].is_joining = is_joining;
    }

    /// An actor that has been waiting for a thread which has now ended.
    pub(crate) fn ready_joiner(&self) -> Option<usize> {
        (0..self.actors.len()).find(|&actor| self.actors[actor].is_joining && self.can_run(actor))
    }

    /// The locks that `actor` holds, and that others may share.
    pub(crate) fn shared_holds(&self, actor: usize) -> impl Iterator<Item = ObjectId> {
        let held = self.actors[actor].held.iter();
        held.filter(|(_, hold)| !hold.is_exclusive()).map(|&(lock, _)| lock)
    }

    fn sharer_besides(&self, actor: usize, lock: ObjectId) -> Option<usize> {
        let holds = |other: usize| self.actors[other].held.iter().any(|&(held, _)| held == lock);
        (0..self.actors.len()).find(|&other| other != actor && holds(other))
    }

    /// An actor that wants to write, and is kept out.
    fn waiting_writer(&self, lock: ObjectId) -> Option<usize> {
        (0..self.actors.len()).find(|&actor| match self.actors[actor].want {
            Some(Want::Lock(wanted, Hold::Exclusive, _) | Want::Upgrade(wanted, _)) => {
                wanted == lock && !self.can_run(actor)
            }
            _ => false,
        })
    }

    /// Whether a reader could join those who hold the lock, but only by passing a writer.
    pub(crate) fn is_contested_read(&self, lock: ObjectId, hold: Hold) -> bool {
        self.waiting_writer(lock).is_some() && self.blocker(lock, hold).is_none()
    }

    pub(crate) fn take(&mut self, actor: usize, lock: ObjectId, hold: Hold) {
        self.actors[actor].queued_for = None;
        self.actors[actor].held.push((lock, hold));
        self.holds += 1;
    }

    /// False if the actor did not take the lock under the schedule.
    pub(crate) fn release(&mut self, actor: usize, lock: ObjectId) -> bool {
        let held = &mut self.actors[actor].held;
        let Some(at) = held.iter().rposition(|&(held, _)| held == lock) else { return false };
        held.swap_remove(at);
        self.holds -= 1;
        true
    }

    pub(crate) fn begin_wait(&mut self, actor: usize, want: Want, patience: WaitLimit) {
        let timer = if patience == WaitLimit::Limited { Timer::Running } else { Timer::None };
        self.actors[actor].want = Some(want);
        self.actors[actor].timer = timer;
    }

    /// False if the actor timed out without getting what it wanted.
    pub(crate) fn end_wait(&mut self, actor: usize) -> bool {
        self.actors[actor].timer = Timer::None;
        let is_met = self.can_run(actor);
        self.actors[actor].want = None;
        is_met
    }

    /// Ends each wait that `is_met`, given the actor and what it wants.
    pub(crate) fn meet(&mut self, is_met: impl Fn(usize, Want) -> bool) {
        for (actor, state) in self.actors.iter_mut().enumerate() {
            state.want.take_if(|want| is_met(actor, *want));
        }
    }

    /// Time passes when nobody can run. The actors with timers take turns, so that none starves.
    pub(crate) fn expire_a_timer(&mut self) -> bool {
        let timed = self.actors.iter_mut().filter(|actor| actor.timer == Timer::Running);
        let Some(actor) = timed.min_by_key(|actor| actor.expiries) else { return false };
        actor.timer = Timer::Expired;
        actor.expiries += 1;
        true
    }

    /// Ends the wait of `actor`, if it has a timer. Returns whether it had.
    pub(crate) fn expire_timer_of(&mut self, actor: usize) -> bool {
        let timer = &mut self.actors[actor].timer;
        let is_running = *timer == Timer::Running;
        if is_running {
            *timer = Timer::Expired;
        }
        is_running
    }

    pub(crate) fn has_expired(&self, actor: usize) -> bool {
        self.actors[actor].timer == Timer::Expired
    }

    pub(crate) fn set_parker(&mut self, actor: usize, parker: ObjectId) {
        self.actors[actor].parker = Some(parker);
    }

    pub(crate) fn has_token(&self, actor: usize) -> bool {
        self.actors[actor].has_token
    }

    pub(crate) fn set_token(&mut self, actor: usize, has_token: bool) {
        self.actors[actor].has_token = has_token;
    }

    pub(crate) fn set_reason_to_park(&mut self, actor: usize, reason: Option<String>) {
        self.actors[actor].reason_to_park = reason;
    }

    pub(crate) fn end(&mut self, actor: usize) {
        self.actors[actor].has_ended = true;
    }

    pub(crate) fn has_ended(&self, actor: usize) -> bool {
        self.actors[actor].has_ended
    }

    pub(crate) fn all_ended(&self) -> bool {
        self.actors.iter().all(|actor| actor.has_ended)
    }

    #[inline]
    pub(crate) fn can_run(&self, actor: usize) -> bool {
        let state = &self.actors[actor];
        match &state.want {
            None => !state.has_ended,
            Some(_) if state.timer == Timer::Expired => true,
            Some(want) => self.is_met(actor, want),
        }
    }

    fn is_met(&self, actor: usize, want: &Want) -> bool {
        match *want {
            Want::Wake(..) | Want::Change(_) => false,
            Want::Lock(lock, hold, _) => self.blocker(lock, hold).is_none(),
            Want::Upgrade(lock, _) => self.sharer_besides(actor, lock).is_none(),
            Want::Turn(lock, _) => !self.is_contested_read(lock, Hold::Shared),
            Want::ParkToken => self.actors[actor].has_token,
        }
    }

    /// Each actor that wants a lock, with the use that it would make. No other kind of wait can be
    /// made longer by what another actor does.
    pub(crate) fn wanted_locks(&self) -> impl Iterator<Item = (usize, Use)> {
        self.actors.iter().enumerate().filter_map(|(actor, state)| {
            let (resource, writes) = match state.want? {
                Want::Lock(lock, hold, _) => (Resource::Object(lock), hold != Hold::Shared),
                Want::Upgrade(lock, _) => (Resource::Object(lock), true),
                Want::Turn(..) => (Resource::Everything, false),
                Want::ParkToken | Want::Wake(..) | Want::Change(_) => return None,
            };
            Some((actor, Use::new(resource, writes)))
        })
    }

    /// Whether no other actor will take a step unless this one does.
    pub(crate) fn runs_alone(&self, actor: usize) -> bool {
        let mut others = (0..self.actors.len()).filter(|&other| other != actor);
        others.all(|other| !self.can_run(other) && self.actors[other].timer == Timer::None)
    }

    /// Nobody can run, and somebody has not ended.
    pub(crate) fn is_stuck(&self) -> bool {
        !self.all_ended() && !(0..self.actors.len()).any(|actor| self.can_run(actor))
    }

    /// Who waits for whom.
    pub(crate) fn waits_in_words(&self, names: &[&str]) -> String {
        let waits = self.actors.iter().enumerate().filter_map(|(actor, state)| {
            let held_by = |holder: usize| format!(", which {} holds", names[holder]);
            let behind = |writer: usize| format!(", behind {}", names[writer]);
            let why = match state.want? {
                Want::Lock(lock, hold, _) => self.blocker(lock, hold).map(|blocker| {
                    let is_queued = self.actors[blocker].queued_for == Some(lock);
                    if is_queued { behind(blocker) } else { held_by(blocker) }
                }),
                Want::Upgrade(lock, _) => self.sharer_besides(actor, lock).map(held_by),
                Want::Turn(lock, _) => self.waiting_writer(lock).map(behind),
                Want::ParkToken => state.reason_to_park.as_ref().map(|why| format!(": {why}")),
                Want::Wake(..) | Want::Change(_) => None,
            };
            Some(format!("{} {}{}", names[actor], state.want?.in_words(), why.unwrap_or_default()))
        });
        waits.collect::<Vec<_>>().join("; ")
    }
}
