//! Waiting for another transaction, with deadlock detection and timeouts.
//!
//! What a connection waits for is its *blocker*: a transaction or a reservation. A wait is *soft*
//! if it is only for fairness, so that the waiter could safely go ahead. To let it do so is to
//! *waive* the wait. Every wait ends in one of these ways:
//!
//! 1. The blocker ends.
//! 2. A new wait would close a cycle of waits. If the cycle has a soft wait, that one is waived.
//!    Otherwise the connection that would close the cycle gets an error.
//! 3. The timeout passes. It normally restarts while the blocker, or whatever the blocker is
//!    waiting for, is working through a long statement: see `progress`.
//!
//! A cycle can also run through a thread, which has a transaction open on one connection while it
//! waits on another. Such a cycle is certain only if the open transaction is *confined*: it cannot
//! end until a call on that thread returns. Any other transaction may have been sent to another
//! thread since it was last used, and may yet end there. So an uncertain cycle is reason enough to
//! waive a soft wait, but not to fail.

use std::time::Duration;

use latchwork_facade::mark;
use latchwork_facade::sync::thread::{self, Thread, ThreadId};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_facade::time::Instant;

use super::progress::{Progress, ProgressChange, ProgressReading};
use super::registry::{Registry, RegistryGuard, RegistryState};
use super::reservation::Ticket;
use super::{TableId, Txn, Xid};
use crate::error::{Awaited, Conflict, Error, Result};

/// The longest that a waiter with a timeout sleeps between checks of its blocker's progress.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// How long a transaction waits for another.
#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    /// The time limit. [`Duration::MAX`] means that there is none.
    pub length: Duration,
    /// Whether the time starts again when the blocker makes progress or the queue moves up.
    pub restarts_on_progress: bool,
}

/// The connection and the thread that hold a table lock or a reservation.
#[derive(Clone)]
pub(super) struct Holder {
    /// The connection's progress counter. Its address also identifies the connection.
    progress: Arc<Progress>,
    /// The thread that asked for the lock or the reservation, or that it is confined to.
    thread: ThreadId,
    is_confined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blocker {
    Transaction(Xid),
    Reservation(Ticket),
}

/// One reason why a connection must wait.
#[derive(Clone, Copy, Debug)]
pub(super) struct Obstacle {
    pub blocker: Blocker,
    pub is_soft: bool,
    /// The table for an error to name. With `None`, it names the waiting statement's own table.
    pub table: Option<TableId>,
    /// How an error describes what was waited for.
    pub awaited: Awaited,
}

/// A waiting connection: one edge of the waits-for graph.
struct Wait {
    connection: Arc<Progress>,
    thread: Thread,
    obstacle: Obstacle,
    /// Set if the waiter has been told to go ahead, and has not woken yet.
    is_waived: bool,
}

#[derive(Default)]
pub(super) struct Waits {
    waits: Vec<Wait>,
    /// The threads to unpark once the registry's lock is released.
    woken: Vec<Thread>,
}

impl Waits {
    pub(super) fn is_empty(&self) -> bool {
        self.waits.is_empty()
    }

    /// Removes the waits for `ended`, and queues their threads for waking.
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

/// The chain of waits that leads from a blocker back to the connection that is about to wait for
/// it.
struct Cycle {
    /// The waits on the chain, as indexes into `Waits::waits`.
    places: Vec<usize>,
    /// Set if the chain ends at another connection of the same thread, and not at this connection.
    is_through_own_thread: bool,
    /// False if the chain relies on an unconfined transaction still being on its last known thread.
    is_certain: bool,
}

impl RegistryState {
    fn holder_of(&self, blocker: Blocker) -> Option<&Holder> {
        match blocker {
            Blocker::Transaction(xid) => self.table_locks.holder_of(xid),
            Blocker::Reservation(ticket) => self.reservations.holder_of(ticket),
        }
    }

    /// Follows the waits from `blocker`, and returns the cycle if they lead back to the connection
    /// `own` or to the current thread.
    fn find_cycle(&self, mut blocker: Blocker, own: &Arc<Progress>) -> Option<Cycle> {
        let waits = &self.waits.waits;
        let own_thread = thread::current().id();
        let mut cycle =
            Cycle { places: Vec::new(), is_through_own_thread: false, is_certain: true };
        // The bound is needed because other connections may form an uncertain cycle among
        // themselves, which the walk would follow for ever.
        while cycle.places.len() <= waits.len() {
            let holder = self.holder_of(blocker)?;
            if Arc::ptr_eq(&holder.progress, own) {
                return Some(cycle);
            }
            let mut place = self.waits.place_of(&holder.progress);
            if place.is_none() {
                // The holder's connection is not waiting, but its thread may be, on another one.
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

    /// Reads the progress of the blocker or, if that is waiting too, of the connection at the end
    /// of the chain of waits.
    fn activity_behind(&self, mut blocker: Blocker) -> Option<ProgressReading> {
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
    /// Releases the registry's lock, and then unparks the waiters that were released under it.
    #[inline]
    pub(super) fn unlock_and_wake(mut state: RegistryGuard<'_>) {
        let woken = std::mem::take(&mut state.waits.woken);
        drop(state);
        woken.iter().for_each(|waiter| waiter.unpark());
    }
}

/// What to do about an obstacle.
enum Decision {
    /// Sleep. `may_be_own` says that the blocker was last used on this very thread, for the error
    /// to mention if the wait times out.
    Wait { may_be_own: bool },
    /// Skip a soft wait, which would have closed a cycle.
    GoAhead,
    /// Give up, because waiting would certainly deadlock.
    Fail(Error),
}

/// What a waiter remembers from one check of its blocker's progress to the next.
#[derive(Default)]
struct BlockerWatch {
    activity: Option<ProgressReading>,
    /// Set if the time is up but the blocker had just begun a call. The waiter then checks once
    /// more, to see whether that call is a long one.
    is_overdue: bool,
}

/// How a wait has ended.
enum WaitOutcome {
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

    /// Waits for the transaction `other` to end. Fails on a deadlock or a timeout. The caller must
    /// hold no latch.
    pub fn wait_for(&self, other: Xid, awaited: Awaited) -> Result<()> {
        let blocker = Blocker::Transaction(other);
        let obstacle = Obstacle { blocker, is_soft: false, table: None, awaited };
        let mut state = self.registry.lock();
        self.registry.revoke_permits(&mut state);
        self.wait_while(state, |state, _| state.place_of(other).map(|_| obstacle)).map(drop)
    }

    /// Waits for one obstacle after another, until `next_obstacle` finds none. The registry's lock
    /// is released during each sleep, and is returned held.
    ///
    /// The second argument of `next_obstacle` tells whether an obstacle has been waived. It must
    /// skip those.
    #[inline]
    pub(super) fn wait_while<'a>(
        &'a self,
        mut state: RegistryGuard<'a>,
        next_obstacle: impl Fn(&RegistryState, &dyn Fn(&Obstacle) -> bool) -> Option<Obstacle>,
    ) -> Result<RegistryGuard<'a>> {
        let first_newcomer = state.next;
        let mut waived = Vec::new();
        let mut since = None;
        while let Some(obstacle) =
            next_obstacle(&state, &|it| it.is_soft && waived.contains(&it.blocker))
        {
            let wakening = match self.decide(&mut state, obstacle) {
                Decision::GoAhead => WaitOutcome::Waived,
                Decision::Fail(error) => return Err(self.failed_at(obstacle, error)),
                Decision::Wait { may_be_own } => {
                    let wakening;
                    (state, wakening) = self.sleep(state, obstacle, &mut since);
                    if matches!(wakening, WaitOutcome::TimedOut) {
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
            if matches!(wakening, WaitOutcome::Waived) {
                mark!("soft wait cut");
                waived.push(obstacle.blocker);
            }
            // One obstacle is gone, so the timeout restarts. It does not if the blocker got its id
            // after this wait began, since an endless stream of those would defeat the timeout.
            let is_newcomer =
                matches!(obstacle.blocker, Blocker::Transaction(xid) if xid >= first_newcomer);
            if self.timeout.restarts_on_progress && !is_newcomer {
                since = None;
            }
        }
        Ok(state)
    }

    /// Records the obstacle's table as the one that the error should name, and returns `error`.
    #[cold]
    fn failed_at(&self, obstacle: Obstacle, error: Error) -> Error {
        self.subject.set(obstacle.table.or(self.subject.get()));
        error
    }

    /// Looks for a deadlock, and decides whether to wait, go ahead or fail (rule 2). It may waive
    /// another connection's soft wait to break the cycle.
    #[cold]
    fn decide(&self, state: &mut RegistryState, obstacle: Obstacle) -> Decision {
        let Some(cycle) = state.find_cycle(obstacle.blocker, &self.progress) else {
            return Decision::Wait { may_be_own: false };
        };
        let is_direct = cycle.is_through_own_thread && cycle.places.is_empty();
        // A wait for a reservation that this same thread holds is not waived. The write would make
        // the reserving transaction fail, and would do so again on every retry.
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

    /// Registers the wait, and sleeps until the blocker ends, the wait is waived or the time is up.
    /// `since` is when the timeout started, or `None` if it has yet to start.
    #[cold]
    fn sleep<'a>(
        &'a self,
        mut state: RegistryGuard<'a>,
        obstacle: Obstacle,
        since: &mut Option<Instant>,
    ) -> (RegistryGuard<'a>, WaitOutcome) {
        mark!("waited for a transaction");
        let connection = Arc::clone(&self.progress);
        let wait = Wait { connection, thread: thread::current(), obstacle, is_waived: false };
        state.waits.waits.push(wait);
        let mut watch = BlockerWatch::default();
        while let Some(place) = state.waits.place_of(&self.progress) {
            let pause = if state.waits.waits[place].is_waived {
                Err(WaitOutcome::Waived)
            } else {
                self.next_pause(&state, obstacle.blocker, since, &mut watch)
            };
            match pause {
                Ok(pause) => {
                    Registry::unlock_and_wake(state);
                    self.park(pause, obstacle.blocker);
                    state = self.registry.lock();
                }
                Err(wakening) => {
                    state.waits.waits.remove(place);
                    // `decide` may have just waived another connection's wait. Wake that one here,
                    // since the caller unlocks without waking anybody.
                    state.waits.woken.drain(..).for_each(|waiter| waiter.unpark());
                    return (state, wakening);
                }
            }
        }
        (state, WaitOutcome::Released)
    }

    /// Applies rule 3. Returns how long to sleep before the next check, `None` to sleep until
    /// woken, or an error if the time is up.
    fn next_pause(
        &self,
        state: &RegistryState,
        blocker: Blocker,
        since: &mut Option<Instant>,
        watch: &mut BlockerWatch,
    ) -> Result<Option<Duration>, WaitOutcome> {
        if self.timeout.length == Duration::MAX {
            return Ok(None);
        }
        // The elapsed time is read before the blocker's progress is, and the timeout is restarted
        // after. So if this thread is descheduled in between, the delay never counts against the
        // blocker.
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
        if left.is_zero() { Err(WaitOutcome::TimedOut) } else { Ok(Some(left.min(POLL_INTERVAL))) }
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
