//! Reservations: how a transaction that keeps meeting conflicts gets through.
//!
//! It reserves the keys and ranges that its last attempt read, and keeps them from one attempt to
//! the next. Only its rivals, who want to write those keys, are held up.
//!
//! 1. A writer *heeds* the reservations that there are when it claims a table. It waits for one to
//!    end before it changes a row that has a reserved key, old or new.
//! 2. A transaction that has a reservation heeds only the earlier ones.
//! 3. If a failed attempt has read outside its reservation, that grows: first by the new keys, and
//!    after that by their whole tables.
//! 4. An attempt can also fail over a key that it never read, since key sets and the history are
//!    coarsened at their limits. No reservation by key keeps that writer out. So if the earliest
//!    reservation keeps failing with nothing to add, it grows to the whole tables too.
//!
//! So the earliest reservation can be defeated only by a writer that claimed its table before the
//! reservation covered it. Each of those commits once, and a reservation can grow only so often.
//!
//! Reservations decide who goes first, and nothing else. Every commit is validated all the same.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;

use super::keys::{KeyRange, KeySet, KeySpace, SortedKeys};
use super::registry::{Registry, RegistryState};
use super::waiting::{Blocker, Holder, Obstacle};
use super::{TableId, Txn};
use crate::error::{Awaited, Result};

/// How often a reservation is made of keys, before it grows by tables.
const TIMES_BY_KEY: u32 = 2;
/// For rule 4. The first few are more likely the work of writers that began before the reservation.
const MAX_UNEXPLAINED_CONFLICTS: u32 = 4;

/// A reservation's place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(pub u64);

impl Ticket {
    pub(super) const LAST: Self = Self(u64::MAX);
}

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
    /// Earliest first.
    held: Vec<Reservation>,
    next_ticket: Ticket,
}

impl Reservations {
    #[inline]
    pub(super) fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    #[inline]
    pub(super) fn before(&self, ticket: Ticket) -> impl Iterator<Item = &Reservation> {
        self.held.iter().take_while(move |reservation| reservation.ticket < ticket)
    }

    pub(super) fn holder_of(&self, ticket: Ticket) -> Option<&Holder> {
        self.held.iter().find(|it| it.ticket == ticket).map(|reservation| &reservation.holder)
    }
}

impl Txn {
    /// After a conflict: reserves what the failed transaction read, until [`unreserve`](Self::unreserve).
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

        let Reservations { held, next_ticket } = &mut self.registry.state.lock().reservations;
        let ticket = old.map_or(*next_ticket, |old| old.ticket);
        next_ticket.0 += 1;
        let reservation = Reservation { ticket, holder, keys, times_grown: times_grown + 1 };
        match held.binary_search_by_key(&ticket, |it| it.ticket) {
            Ok(place) => held[place] = reservation.clone(),
            Err(_) => held.push(reservation.clone()),
        }
        self.reservation = Some(reservation);
    }

    /// Rules 3 and 4.
    fn unreserved_reads(&mut self) -> KeySet {
        let own = self.reservation.as_ref();
        let is_new = |range: &KeyRange<'_>| own.is_none_or(|own| !own.keys.covers(*range));
        let whole = |table| KeyRange::all_of(table, KeySpace::Whole);
        let is_by_key = own.is_none_or(|own| own.times_grown < TIMES_BY_KEY);
        let reads = self.reads.get_mut();
        let mut added = KeySet::new(self.limits.key_set_bytes);
        // An update may give a row a new id, so rows are reserved by the keys that found them.
        for range in reads.ranges().filter(|range| range.part != KeySpace::Rows).filter(is_new) {
            added.add(if is_by_key { range } else { whole(range.table) });
        }
        if added.len() > 0 {
            return added;
        }
        let is_first = own.is_none_or(|own| {
            self.registry.state.lock().reservations.before(own.ticket).next().is_none()
        });
        self.unexplained_conflicts += u32::from(is_first);
        if self.unexplained_conflicts >= MAX_UNEXPLAINED_CONFLICTS {
            mark!("reservation widened");
            let tables = reads.ranges().map(|range| range.table).chain(self.subject.get());
            tables.map(whole).filter(is_new).for_each(|range| added.add(range));
        }
        added
    }

    #[inline]
    pub fn unreserve(&mut self) {
        self.unexplained_conflicts = 0;
        if let Some(Reservation { ticket, .. }) = self.reservation.take() {
            let mut state = self.registry.state.lock();
            state.reservations.held.retain(|other| other.ticket != ticket);
            state.waits.release(Blocker::Reservation(ticket));
            Registry::unlock_and_wake(state);
        }
    }

    /// Whether [`yield_to_reservations`](Self::yield_to_reservations) could have anything to wait for.
    #[inline]
    pub fn heeds_reservations(&self) -> bool {
        !self.heeded.borrow().is_empty()
    }

    /// With no latch held: waits for the end of the reservations that have any of the `written` keys.
    pub fn yield_to_reservations(&self, table: TableId, written: &KeySet) -> Result<()> {
        let mut heeded = self.heeded.borrow_mut();
        let is_rival = |it: &mut Reservation| written.ranges().any(|range| it.keys.overlaps(range));
        let rivals = Vec::from_iter(heeded.extract_if(.., is_rival));
        if rivals.is_empty() {
            return Ok(());
        }
        let state = self.registry.state.lock();
        let waited = self.wait_while(state, |state: &RegistryState, is_waived| {
            // The latest first, so that the end of one reservation wakes only the next in the queue.
            let held =
                rivals.iter().rev().filter(|it| state.reservations.holder_of(it.ticket).is_some());
            held.map(|it| it.obstacle(Some(table))).find(|it| !is_waived(it))
        });
        waited.map(drop)
    }
}
