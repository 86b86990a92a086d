//! Reservations, which keep a transaction that is retried after conflicts from starving.
//!
//! After a conflict, the connection *reserves* the keys and ranges that the failed attempt read,
//! and keeps them reserved from one attempt to the next. Only the writers of those keys are held
//! up. Reservations form a queue, in the order in which they were first made.
//!
//! 1. When a writer locks a table, it notes the reservations that cover any of that table. Before
//!    it changes a row whose old or new key is in one of them, it waits for that reservation to
//!    end.
//! 2. A transaction that has a reservation of its own gives way only to the earlier ones.
//! 3. If a failed attempt has read outside its reservation, the reservation grows: the first time
//!    by the new keys, and after that by their whole tables.
//! 4. An attempt can also fail over a key that it never read, because key sets and the commit
//!    history lose precision at their memory limits. Reserving keys does not keep the writer of
//!    such a key out. So if the earliest reservation keeps failing with no key to add, it too grows
//!    to cover whole tables.
//!
//! So the holder of the earliest reservation can lose only to a writer that locked its table before
//! the reservation covered it. Each such writer commits only once, and a reservation can grow only
//! a limited number of times, so the holder gets through in the end.
//!
//! Reservations only decide who goes first. Correctness does not depend on them, because every
//! commit is still validated.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;

use super::keys::{KeyRange, KeySet, KeySpace, SortedKeys};
use super::registry::{Registry, RegistryState};
use super::waiting::{Blocker, Holder, Obstacle};
use super::{TableId, Txn};
use crate::error::{Awaited, Result};

/// How many times keys are added to a reservation, counting its creation, before it grows by whole
/// tables instead (rule 3).
const MAX_GROWTHS_BY_KEY: u32 = 2;
/// How many conflicts with no key to add it takes to apply rule 4. The first few are more likely
/// caused by writers that began before the reservation was made.
const MAX_UNEXPLAINED_CONFLICTS: u32 = 4;

/// A reservation's place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(pub u64);

impl Ticket {
    pub(super) const LAST: Self = Self(u64::MAX);
}

/// The keys that one connection has reserved, and its place in the queue.
#[derive(Clone)]
pub(super) struct Reservation {
    pub ticket: Ticket,
    holder: Holder,
    keys: Arc<SortedKeys<Box<KeySet>>>,
    times_grown: u32,
}

impl Reservation {
    pub(super) fn has_table(&self, table: TableId) -> bool {
        self.keys.has_table(table)
    }

    /// Describes a wait for this reservation. An error from that wait names `table`, or else the
    /// first reserved table.
    pub(super) fn obstacle(&self, table: Option<TableId>) -> Obstacle {
        Obstacle {
            blocker: Blocker::Reservation(self.ticket),
            is_soft: true,
            table: table.or_else(|| self.keys.keys().ranges().next().map(|range| range.table)),
            awaited: Awaited::RetriedTransaction,
        }
    }
}

#[derive(Default)]
pub(super) struct Reservations {
    /// The reservations in force, earliest first.
    held: Vec<Reservation>,
    next_ticket: Ticket,
}

impl Reservations {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    #[inline]
    pub(super) fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    /// Returns the reservations that are ahead of `ticket` in the queue.
    #[inline]
    pub(super) fn before(&self, ticket: Ticket) -> impl Iterator<Item = &Reservation> {
        self.held.iter().take_while(move |reservation| reservation.ticket < ticket)
    }

    /// Returns the holder of a reservation, or `None` if the reservation has ended.
    pub(super) fn holder_of(&self, ticket: Ticket) -> Option<&Holder> {
        self.held.iter().find(|it| it.ticket == ticket).map(|reservation| &reservation.holder)
    }
}

impl Txn {
    /// Reserves what the transaction read, after it has failed with a conflict. An existing
    /// reservation grows, and keeps its place in the queue. It lasts until
    /// [`unreserve`](Self::unreserve).
    pub fn reserve_reads(&mut self) {
        let added = self.unreserved_reads();
        if added.len() == 0 {
            return;
        }
        mark!("keys reserved");
        let holder = self.holder();
        let old = self.reservation.as_ref();
        let times_grown = old.map_or(0, |old| old.times_grown);
        let mut keys = old
            .map_or_else(|| KeySet::new(self.limits.key_set_bytes), |old| old.keys.keys().clone());
        added.ranges().for_each(|range| keys.add(range));
        let keys = Arc::new(keys.into_sorted());

        let mut state = self.registry.lock();
        self.registry.revoke_permits(&mut state);
        let Reservations { held, next_ticket } = &mut state.reservations;
        let ticket = old.map_or(*next_ticket, |old| old.ticket);
        next_ticket.0 += 1;
        let reservation = Reservation { ticket, holder, keys, times_grown: times_grown + 1 };
        match held.binary_search_by_key(&ticket, |it| it.ticket) {
            Ok(place) => held[place] = reservation.clone(),
            Err(_) => held.push(reservation.clone()),
        }
        self.reservation = Some(reservation);
    }

    /// Returns the ranges to add to the reservation after a failed attempt (rules 3 and 4).
    fn unreserved_reads(&mut self) -> KeySet {
        let own = self.reservation.as_ref();
        let is_new = |range: &KeyRange<'_>| own.is_none_or(|own| !own.keys.covers(*range));
        let whole = |table| KeyRange::all_of(table, KeySpace::Whole);
        let is_by_key = own.is_none_or(|own| own.times_grown < MAX_GROWTHS_BY_KEY);
        let reads = self.reads.get_mut();
        let mut added = KeySet::new(self.limits.key_set_bytes);
        // Row ids are left out, since an update may give a row a new one. A row is reserved by the
        // key that found it.
        for range in reads.ranges().filter(|range| range.part != KeySpace::Rows).filter(is_new) {
            added.add(if is_by_key { range } else { whole(range.table) });
        }
        if added.len() > 0 {
            return added;
        }
        let is_first = own.is_none_or(|own| {
            self.registry.lock().reservations.before(own.ticket).next().is_none()
        });
        self.unexplained_conflicts += u32::from(is_first);
        if self.unexplained_conflicts >= MAX_UNEXPLAINED_CONFLICTS {
            mark!("reservation widened");
            let tables = reads.ranges().map(|range| range.table).chain(self.subject.get());
            tables.map(whole).filter(is_new).for_each(|range| added.add(range));
        }
        added
    }

    /// Ends the connection's reservation, if it has one, and wakes those who wait for it.
    #[inline]
    pub fn unreserve(&mut self) {
        self.unexplained_conflicts = 0;
        if let Some(Reservation { ticket, .. }) = self.reservation.take() {
            let mut state = self.registry.lock();
            state.reservations.held.retain(|other| other.ticket != ticket);
            state.waits.release(Blocker::Reservation(ticket));
            Registry::unlock_and_wake(state);
        }
    }

    /// Whether [`yield_to_reservations`](Self::yield_to_reservations) could have anything to wait
    /// for.
    #[inline]
    pub fn has_reservations_ahead(&self) -> bool {
        !self.reservations_ahead.borrow().is_empty()
    }

    /// Waits for the end of each reservation that this transaction must give way to and that
    /// overlaps `written` (rule 1). The caller must hold no latch.
    pub fn yield_to_reservations(&self, table: TableId, written: &KeySet) -> Result<()> {
        let mut reservations_ahead = self.reservations_ahead.borrow_mut();
        let is_rival = |it: &mut Reservation| written.ranges().any(|range| it.keys.overlaps(range));
        let rivals = Vec::from_iter(reservations_ahead.extract_if(.., is_rival));
        if rivals.is_empty() {
            return Ok(());
        }
        let state = self.registry.lock();
        let waited = self.wait_while(state, |state: &RegistryState, is_waived| {
            // Wait for the latest first. Each waiter then waits for the one just ahead of it, so
            // the end of a reservation wakes only the next in the queue.
            let held =
                rivals.iter().rev().filter(|it| state.reservations.holder_of(it.ticket).is_some());
            held.map(|it| it.obstacle(Some(table))).find(|it| !is_waived(it))
        });
        waited.map(drop)
    }
}
