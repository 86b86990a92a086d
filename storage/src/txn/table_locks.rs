//! The locks that transactions hold on tables, and the queue for them. Readers take none.
//!
//! A request waits for the granted locks that it conflicts with. For fairness, it may also wait for
//! earlier requests that it conflicts with, and for earlier reservations. Those waits are *soft*:
//! the request skips one that would cause a deadlock. See `waiting`.
//!
//! While there are only writers, their locks are usually not in the queue: see `fast_path`.

use super::registry::RegistryState;
use super::reservation::Ticket;
use super::waiting::{Blocker, Holder, Obstacle};
use super::{CatalogVersion, TableId, Txn, TxnRecord, Xid};
use crate::error::{Awaited, Error, Result};

/// A lock on one table or on all of them. It is held until the transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableLock {
    /// Allows changes to the table's rows. It is the shared lock: any number of transactions can
    /// hold it at once.
    Write(TableId),
    /// Allows changes to the table's definition, and keeps the table's other writers out.
    Alter(TableId),
    /// Keeps every other writer out of the database. It must be a transaction's first lock.
    Everything,
}

impl TableLock {
    fn table(self) -> Option<TableId> {
        match self {
            Self::Write(table) | Self::Alter(table) => Some(table),
            Self::Everything => None,
        }
    }

    #[inline]
    fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Write(_), Self::Write(_)) => false,

            (Self::Everything, _) | (_, Self::Everything) => true,
            _ => self.table() == other.table(),
        }
    }
}

struct Request {
    xid: Xid,
    holder: Holder,
    lock: TableLock,
    is_granted: bool,
}

#[derive(Default)]
pub(super) struct TableLocks {
    /// Every request, granted or waiting, in the order of arrival.
    requests: Vec<Request>,
    /// The transactions that have asked for more than `Write`. Only they can hold up a writer, so
    /// one that locks many tables need not search its own requests each time.
    altering: Vec<Xid>,
}

impl TableLocks {
    #[inline]
    fn add(&mut self, request: Request) {
        if !matches!(request.lock, TableLock::Write(_)) {
            self.altering.push(request.xid);
        }
        self.requests.push(request);
    }

    /// Adds the locks that `xid` has taken on the fast path.
    pub(super) fn add_granted_writes(&mut self, xid: Xid, holder: &Holder, tables: &[TableId]) {
        for &table in tables {
            let lock = TableLock::Write(table);
            self.add(Request { xid, holder: holder.clone(), lock, is_granted: true });
        }
    }

    pub(super) fn has_only_writers(&self) -> bool {
        self.altering.is_empty()
    }

    #[inline]
    pub(super) fn release(&mut self, ended: Xid) {
        self.requests.retain(|request| request.xid != ended);
        self.altering.retain(|&xid| xid != ended);
    }

    /// Returns the connection and thread of `xid`, as of its latest request.
    pub(super) fn holder_of(&self, xid: Xid) -> Option<&Holder> {
        self.requests.iter().rfind(|request| request.xid == xid).map(|request| &request.holder)
    }

    /// Returns an obstacle for each request that keeps `lock`, the latest request of transaction
    /// `own`, from being granted.
    #[inline]
    fn obstacles(&self, own: Xid, lock: TableLock) -> impl Iterator<Item = Obstacle> {
        let own_place = self.requests.iter().rposition(|request| request.xid == own);
        let holds_a_lock = move || self.requests.iter().any(|it| it.xid == own && it.is_granted);
        let is_in_the_way = move |&(place, other): &(usize, &Request)| {
            // Whether `other`, if it came earlier and is still waiting, keeps its place ahead.
            let goes_first = || match other.lock {
                // An `Alter` overtakes waiting writers, so that a stream of them cannot starve it.
                TableLock::Write(_) => lock == TableLock::Everything,
                TableLock::Alter(_) => true,
                // That request is waiting for every transaction that holds a lock. If this is one
                // of them, queueing behind it would deadlock.
                TableLock::Everything => !holds_a_lock(),
            };
            lock.conflicts_with(other.lock)
                && other.xid != own
                && (other.is_granted || Some(place) < own_place && goes_first())
        };
        let is_clear =
            matches!(lock, TableLock::Write(_)) && self.altering.iter().all(|&xid| xid == own);
        let searched = if is_clear { &[] } else { &self.requests[..] };
        searched.iter().enumerate().filter(is_in_the_way).map(move |(_, other)| Obstacle {
            blocker: Blocker::Transaction(other.xid),
            is_soft: !other.is_granted,
            table: lock.table().filter(|&it| it != TableId::CATALOG).or(other.lock.table()),
            awaited: match other.lock {
                TableLock::Write(_) => Awaited::Writer,
                TableLock::Alter(_) => Awaited::DefinitionChange,
                TableLock::Everything => Awaited::ExclusiveTransaction,
            },
        })
    }
}

impl RegistryState {
    /// Returns an obstacle for each reservation ahead of `before` that `lock` must wait for.
    ///
    /// A `Write` lock waits for none, because a writer gives way key by key, in
    /// `yield_to_reservations`. The holder of any other lock could change all the reserved keys at
    /// once, so it waits for every reservation on the tables that it locks.
    fn reservations_against(
        &self,
        lock: TableLock,
        before: Ticket,
    ) -> impl Iterator<Item = Obstacle> {
        let is_writer = matches!(lock, TableLock::Write(_));
        let reservations = self.reservations.before(before).filter(move |reservation| {
            !is_writer && lock.table().is_none_or(|table| reservation.has_table(table))
        });
        reservations.map(move |reservation| reservation.obstacle(lock.table()))
    }
}

impl Txn {
    /// Waits until the lock is granted, and returns the latest version of the catalog. Gives the
    /// transaction an id first, if it has none.
    pub fn lock_table(&mut self, lock: TableLock) -> Result<CatalogVersion> {
        if self.snapshot.is_on_standby {
            return Err(Error::IsStandby);
        }
        if self.id.is_none() {
            // Secure room for the commit or abort record before there is an id, so that ending the
            // transaction cannot fail on a full disk.
            self.pool.log.secure(&mut self.credit, TxnRecord::MAX_BYTES)?;
        }
        if let TableLock::Write(table) = lock
            && let Some(catalog) = self.lock_on_fast_path(table)
        {
            return Ok(catalog);
        }
        self.is_exclusive |= lock == TableLock::Everything;
        let holder = self.holder();
        let mut state = self.registry.lock();
        if !matches!(lock, TableLock::Write(_)) {
            self.registry.revoke_permits(&mut state);
        }
        let xid = match self.id {
            Some(xid) => xid,
            None => *self.id.insert(self.registry.assign(&mut state)?),
        };
        state.table_locks.add(Request { xid, holder, lock, is_granted: false });
        let own_ticket = self.reservation.as_ref().map(|own| own.ticket);
        let arrival = own_ticket.unwrap_or(state.reservations.next_ticket());
        let mut state = self.wait_while(state, |state, is_waived| {
            let table_locks = state.table_locks.obstacles(xid, lock);
            table_locks.chain(state.reservations_against(lock, arrival)).find(|it| !is_waived(it))
        })?;
        let request = state.table_locks.requests.iter_mut().rfind(|request| request.xid == xid);
        request.expect("it was added").is_granted = true;

        // Note the reservations that this writer must give way to (rules 1 and 2 in `reservation`).
        if let (TableLock::Write(table), false) = (lock, self.is_exclusive) {
            let earlier = state.reservations.before(own_ticket.unwrap_or(Ticket::LAST));
            self.reservations_ahead
                .borrow_mut()
                .extend(earlier.filter(|it| it.has_table(table)).cloned());
        }
        self.registry.offer_permit(&mut state, &self.fast_path);
        Ok(state.catalog)
    }
}
