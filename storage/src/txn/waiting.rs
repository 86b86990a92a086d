//! Waiting for another transaction. Every wait ends, in one of these ways:
//!
//! 1. The blocker ends.
//! 2. The wait would close a cycle. If the cycle has a *soft* wait, which is only for fairness, that
//!    waiter goes ahead. Otherwise whoever would close it gets an error.
//! 3. The time limit passes. It starts again while the blocker, or whatever that waits for, is
//!    working through a long statement.
//!
//! A cycle can also run through a thread, which holds a transaction on one connection while it waits
//! on another. That is certain only for a *confined* transaction, which cannot end until a call on
//! its thread returns. Any other may have been sent to another thread since it was last used. So a
//! cycle through one of those is reason enough to cut a soft wait, but not to fail.

use std::time::Duration;

use latchwork_facade::mark;
use latchwork_facade::sync::thread::{self, Thread, ThreadId};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_facade::time::Instant;

use super::progress::{Activity, Progress, ProgressChange};
use super::registry::{Locked, Registry, RegistryState};
use super::reservation::Ticket;
use super::{TableId, Txn, Xid};
use crate::error::{Awaited, Conflict, Error, Result};

/// How often a waiter looks at its blocker's progress.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a transaction waits for another.
#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    /// [`Duration::MAX`] is no limit.
    pub length: Duration,
    pub restarts_on_progress: bool,
}

/// Who has a claim or a reservation.
#[derive(Clone)]
pub(super) struct Holder {
    /// There is one for each connection, so it also tells them apart.
    progress: Arc<Progress>,
    thread: ThreadId,
    is_confined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blocker {
    Transaction(Xid),
    Reservation(Ticket),
}

/// A reason to wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Obstacle {
    pub blocker: Blocker,
    pub is_soft: bool,
    /// If it is not the table of the statement that waits.
    pub table: Option<TableId>,
    pub awaited: Awaited,
}

struct Wait {
    connection: Arc<Progress>,
    thread: Thread,
    obstacle: Obstacle,
    /// The waiter has been told to go ahead, and has not yet woken.
    is_waived: bool,
}

#[derive(Default)]
pub(super) struct Waits {
    waits: Vec<Wait>,
    /// To be unparked once the lock is released.
    woken: Vec<Thread>,
}

impl Waits {
    #[inline]
    pub(super) fn release(&mut self, ended: Blocker) {
        if !self.waits.is_empty() {
            let released = self.waits.extract_if(.., |wait| wait.obstacle.blocker == ended);
            self.woken.extend(released.map(|wait| wait.thread));
        }
    }

    fn place_of(&self, connection: &Arc<Progress>) -> Option<usize> {
        self.waits.iter().position(|wait| Arc::ptr_eq(&wait.connection, connection))
    }
}

/// The waits that lead from a blocker back to the one who is about to wait for it.
struct Cycle {
    places: Vec<usize>,
    /// It comes back to the thread, and not to the connection.
    is_through_own_thread: bool,
    is_certain: bool,
}

impl RegistryState {
    fn holder_of(&self, blocker: Blocker) -> Option<&Holder> {
        match blocker {
            Blocker::Transaction(xid) => self.claims.holder_of(xid),
            Blocker::Reservation(ticket) => self.reservations.holder_of(ticket),
        }
    }

    fn find_cycle(&self, mut blocker: Blocker, own: &Arc<Progress>) -> Option<Cycle> {
        let waits = &self.waits.waits;
        let own_thread = thread::current().id();
        let mut cycle =
            Cycle { places: Vec::new(), is_through_own_thread: false, is_certain: true };
        // Others may be in a cycle that is not certain, which this must not follow for ever.
        while cycle.places.len() <= waits.len() {
            let holder = self.holder_of(blocker)?;
            if Arc::ptr_eq(&holder.progress, own) {
                return Some(cycle);
            }
            let mut place = self.waits.place_of(&holder.progress);
            if place.is_none() {
                cycle.is_certain &= holder.is_confined;
                if holder.thread == own_thread {
                    return Some(Cycle { is_through_own_thread: true, ..cycle });
                }
                place = waits.iter().position(|wait| wait.thread.id() == holder.thread);
            }
            let place = place.filter(|&place| !waits[place].is_waived)?;
            cycle.places.push(place);
            blocker = waits[place].obstacle.blocker;
        }
        None
    }

    /// What is being done by the blocker or, if that waits too, by the one at the front of the queue.
    fn activity_behind(&self, mut blocker: Blocker) -> Option<Activity> {
        let waits = &self.waits.waits;
        for _ in 0..=waits.len() {
            let progress = &self.holder_of(blocker)?.progress;
            match self.waits.place_of(progress) {
                Some(place) => blocker = waits[place].obstacle.blocker,
                None => return Some(progress.activity()),
            }
        }
        None
    }
}

impl Registry {
    #[inline]
    pub(super) fn unlock_and_wake(mut state: Locked<'_>) {
        let woken = std::mem::take(&mut state.waits.woken);
        drop(state);
        woken.iter().for_each(|waiter| waiter.unpark());
    }
}

/// What to do about an obstacle.
enum Decision {
    Wait { may_be_own: bool },
    GoAhead,
    Fail(Error),
}

/// What a waiter remembers of its blocker.
#[derive(Default)]
struct Watch {
    activity: Option<Activity>,
    /// The time is up, and it is taking one more look at a call that had just begun.
    is_overdue: bool,
}

/// How a wait has ended.
enum Wakening {
    Released,
    Waived,
    TimedOut,
}

impl Txn {
    #[inline]
    pub(super) fn holder(&self) -> Holder {
        Holder {
            progress: Arc::clone(&self.progress),
            thread: self.confined_to.unwrap_or_else(|| thread::current().id()),
            is_confined: self.confined_to.is_some(),
        }
    }

    /// With no latch held: waits for `other` to end.
    pub fn wait_for(&self, other: Xid, awaited: Awaited) -> Result<()> {
        let blocker = Blocker::Transaction(other);
        let obstacle = Obstacle { blocker, is_soft: false, table: None, awaited };
        let state = self.registry.state.lock();
        self.wait_while(state, |state, _| state.place_of(other).map(|_| obstacle)).map(drop)
    }

    /// Waits for each obstacle in turn. `next_obstacle` must pass over those that its second
    /// argument says are waived.
    #[inline]
    pub(super) fn wait_while<'a>(
        &'a self,
        mut state: Locked<'a>,
        next_obstacle: impl Fn(&RegistryState, &dyn Fn(&Obstacle) -> bool) -> Option<Obstacle>,
    ) -> Result<Locked<'a>> {
        let first_newcomer = state.next;
        let mut waived = Vec::new();
        let mut since = None;
        while let Some(obstacle) =
            next_obstacle(&state, &|it| it.is_soft && waived.contains(&it.blocker))
        {
            let wakening = match self.decide(&mut state, obstacle) {
                Decision::GoAhead => Wakening::Waived,
                Decision::Fail(error) => return Err(self.failed_at(obstacle, error)),
                Decision::Wait { may_be_own } => {
                    let wakening;
                    (state, wakening) = self.sleep(state, obstacle, &mut since);
                    if matches!(wakening, Wakening::TimedOut) {
                        mark!("wait timed out");
                        let Obstacle { awaited, .. } = obstacle;
                        let timeout = self.timeout.length;
                        let error =
                            Error::LockTimeout { table: None, awaited, timeout, may_be_own };
                        return Err(self.failed_at(obstacle, error));
                    }
                    wakening
                }
            };
            if matches!(wakening, Wakening::Waived) {
                mark!("soft wait cut");
                waived.push(obstacle.blocker);
            }
            // The queue has moved up. Newcomers do not count, since there may be no end of them.
            let is_newcomer =
                matches!(obstacle.blocker, Blocker::Transaction(xid) if xid >= first_newcomer);
            if self.timeout.restarts_on_progress && !is_newcomer {
                since = None;
            }
        }
        Ok(state)
    }

    #[cold]
    fn failed_at(&self, obstacle: Obstacle, error: Error) -> Error {
        self.subject.set(obstacle.table.or(self.subject.get()));
        error
    }

    /// Rule 2.
    #[cold]
    fn decide(&self, state: &mut RegistryState, obstacle: Obstacle) -> Decision {
        let Some(cycle) = state.find_cycle(obstacle.blocker, &self.progress) else {
            return Decision::Wait { may_be_own: false };
        };
        let is_direct = cycle.is_through_own_thread && cycle.places.is_empty();
        // To go ahead of its own thread's reservation would spoil each attempt, for ever.
        let is_own_reservation = is_direct && matches!(obstacle.blocker, Blocker::Reservation(_));
        if !is_own_reservation {
            if obstacle.is_soft {
                return Decision::GoAhead;
            }
            let Waits { waits, woken } = &mut state.waits;
            if let Some(&soft) = cycle.places.iter().find(|&&place| waits[place].obstacle.is_soft) {
                waits[soft].is_waived = true;
                woken.push(waits[soft].thread.clone());
                return Decision::Wait { may_be_own: false };
            }
        }
        if !cycle.is_certain {
            return Decision::Wait { may_be_own: is_direct };
        }
        mark!("deadlock detected");
        Decision::Fail(if cycle.is_through_own_thread {
            Error::SelfDeadlock { table: None, awaited: obstacle.awaited }
        } else {
            Error::Conflict(Conflict::Deadlock)
        })
    }

    /// `since` is when the time limit started, if it has.
    #[cold]
    fn sleep<'a>(
        &'a self,
        mut state: Locked<'a>,
        obstacle: Obstacle,
        since: &mut Option<Instant>,
    ) -> (Locked<'a>, Wakening) {
        mark!("waited for a transaction");
        let connection = Arc::clone(&self.progress);
        let wait = Wait { connection, thread: thread::current(), obstacle, is_waived: false };
        state.waits.waits.push(wait);
        let mut watch = Watch::default();
        while let Some(place) = state.waits.place_of(&self.progress) {
            let pause = if state.waits.waits[place].is_waived {
                Err(Wakening::Waived)
            } else {
                self.next_pause(&state, obstacle.blocker, since, &mut watch)
            };
            match pause {
                Ok(pause) => {
                    Registry::unlock_and_wake(state);
                    self.park(pause, obstacle.blocker);
                    state = self.registry.state.lock();
                }
                Err(wakening) => {
                    state.waits.waits.remove(place);
                    // It may have just told another to go ahead.
                    state.waits.woken.drain(..).for_each(|waiter| waiter.unpark());
                    return (state, wakening);
                }
            }
        }
        (state, Wakening::Released)
    }

    /// Rule 3. How long to sleep before looking again, or `None` to sleep until woken.
    fn next_pause(
        &self,
        state: &RegistryState,
        blocker: Blocker,
        since: &mut Option<Instant>,
        watch: &mut Watch,
    ) -> Result<Option<Duration>, Wakening> {
        if self.timeout.length == Duration::MAX {
            return Ok(None);
        }
        // The time is read before the look at the blocker, and restarted after it. So if this thread
        // is held up in between, that never counts against the blocker.
        let waited = since.map_or(Duration::ZERO, |since| since.elapsed());
        let left = self.timeout.length.saturating_sub(waited);
        if self.timeout.restarts_on_progress {
            let before = std::mem::replace(&mut watch.activity, state.activity_behind(blocker));

            let pause = self.timeout.length.clamp(POLL_INTERVAL / 100, POLL_INTERVAL);
            match watch.activity.map_or(ProgressChange::None, |activity| activity.since(before)) {
                ProgressChange::Progress => {
                    mark!("blocker made progress");
                    *since = Some(Instant::now());
                    watch.is_overdue = false;
                    return Ok(Some(pause));
                }
                ProgressChange::NewCall if left.is_zero() && !watch.is_overdue => {
                    watch.is_overdue = true;
                    return Ok(Some(pause));
                }
                ProgressChange::NewCall | ProgressChange::None => {}
            }
        }
        since.get_or_insert_with(Instant::now);
        if left.is_zero() { Err(Wakening::TimedOut) } else { Ok(Some(left.min(POLL_INTERVAL))) }
    }

    fn park(&self, pause: Option<Duration>, blocker: Blocker) {
        match pause {
            Some(pause) => thread::park_timeout(pause),
            None => thread::park_because(|| match blocker {
                Blocker::Transaction(xid) => {
                    format!("transaction {} waits for {}", self.id().0, xid.0)
                }
                Blocker::Reservation(_) => {
                    format!("transaction {} waits for a reservation", self.id().0)
                }
            }),
        }
    }
}
