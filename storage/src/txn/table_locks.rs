//! Claims: the locks that transactions hold on tables, and the queue for them.
//!
//! A request waits for the granted claims that it conflicts with. For fairness it also waits for
//! earlier requests that it conflicts with, and for earlier reservations. Those are *soft* waits:
//! see `waiting`.

use super::registry::RegistryState;
use super::reservation::Ticket;
use super::waiting::{Blocker, Holder, Obstacle};
use super::{CatalogVersion, TableId, Txn, TxnRecord, Xid};
use crate::error::{Awaited, Error, Result};

/// Held until the transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableLock {
    /// To change rows, as others may.
    Write(TableId),
    /// To change the definition, while nobody else writes the table.
    Alter(TableId),
    /// To be the only writer. It must be a transaction's first claim.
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
    claim: TableLock,
    is_granted: bool,
}

/// In the order that they were asked for.
#[derive(Default)]
pub(super) struct TableLocks(Vec<Request>);

impl TableLocks {
    #[inline]
    pub(super) fn release(&mut self, ended: Xid) {
        self.0.retain(|request| request.xid != ended);
    }

    /// As of the transaction's latest request.
    pub(super) fn holder_of(&self, xid: Xid) -> Option<&Holder> {
        self.0.iter().rfind(|request| request.xid == xid).map(|request| &request.holder)
    }

    /// The transactions that keep the latest request of `own` from being granted.
    #[inline]
    fn obstacles(&self, own: Xid, claim: TableLock) -> impl Iterator<Item = Obstacle> {
        let own_place = self.0.iter().rposition(|request| request.xid == own);
        let holds_a_claim = move || self.0.iter().any(|it| it.xid == own && it.is_granted);
        let is_in_the_way = move |&(place, other): &(usize, &Request)| {
            let goes_first = || match other.claim {
                // A stream of writers must not keep a change of definition out, so it passes them.
                TableLock::Write(_) => claim == TableLock::Everything,
                TableLock::Alter(_) => true,
                // That request is waiting for whoever holds a claim.
                TableLock::Everything => !holds_a_claim(),
            };
            claim.conflicts_with(other.claim)
                && other.xid != own
                && (other.is_granted || Some(place) < own_place && goes_first())
        };
        self.0.iter().enumerate().filter(is_in_the_way).map(move |(_, other)| Obstacle {
            blocker: Blocker::Transaction(other.xid),
            is_soft: !other.is_granted,
            table: claim.table().filter(|&it| it != TableId::CATALOG).or(other.claim.table()),
            awaited: match other.claim {
                TableLock::Write(_) => Awaited::Writer,
                TableLock::Alter(_) => Awaited::DefinitionChange,
                TableLock::Everything => Awaited::ExclusiveTransaction,
            },
        })
    }
}

impl RegistryState {
    /// A writer heeds reservations key by key. Any other claim could spoil all that they are for.
    fn reservations_against(
        &self,
        claim: TableLock,
        before: Ticket,
    ) -> impl Iterator<Item = Obstacle> {
        let is_writer = matches!(claim, TableLock::Write(_));
        let reservations = self.reservations.before(before).filter(move |reservation| {
            !is_writer && claim.table().is_none_or(|table| reservation.has_table(table))
        });
        reservations.map(move |reservation| reservation.obstacle(claim.table()))
    }
}

impl Txn {
    /// Gives the transaction an id if it has none, and waits until the claim is granted. Returns the
    /// latest version of the catalog.
    pub fn lock_table(&mut self, claim: TableLock) -> Result<CatalogVersion> {
        if self.snapshot.is_on_standby {
            return Err(Error::IsStandby);
        }
        if self.id.is_none() {
            self.pool.log.secure(&mut self.credit, TxnRecord::MAX_BYTES)?;
        }
        self.is_exclusive |= claim == TableLock::Everything;
        let holder = self.holder();
        let mut state = self.registry.state.lock();
        let xid = match self.id {
            Some(xid) => xid,
            None => *self.id.insert(self.registry.assign(&mut state)?),
        };
        state.claims.0.push(Request { xid, holder, claim, is_granted: false });
        let own_ticket = self.reservation.as_ref().map(|own| own.ticket);
        let arrival = own_ticket.unwrap_or(state.reservations.next_ticket());
        let mut state = self.wait_while(state, |state, is_waived| {
            let claims = state.claims.obstacles(xid, claim);
            claims.chain(state.reservations_against(claim, arrival)).find(|it| !is_waived(it))
        })?;
        let request = state.claims.0.iter_mut().rfind(|request| request.xid == xid);
        request.expect("it was added").is_granted = true;

        if let (TableLock::Write(table), false) = (claim, self.is_exclusive) {
            let earlier = state.reservations.before(own_ticket.unwrap_or(Ticket::LAST));
            self.heeded.borrow_mut().extend(earlier.filter(|it| it.has_table(table)).cloned());
        }
        Ok(state.catalog)
    }
}
