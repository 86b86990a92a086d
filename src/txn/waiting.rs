//! Claims on tables, waiting for a transaction to end, and deadlock detection.
//!
//! A transaction waits for one other at a time, and whoever would close a cycle is refused. An
//! exclusive transaction waits for all those with lower ids, and those with higher ids wait for it
//! before they hold anything. So it is never in a cycle, and writers are served in order.

use latchwork_facade::sync::MutexGuard;
use latchwork_facade::sync::thread::{self, Thread};
use latchwork_facade::{mark, seeded_bug};

use super::registry::{Registry, State};
use super::{CatalogVersion, TableId, Xid};
use crate::error::{Conflict, Error, Result};

/// Held until the transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// To change rows, as others may.
    Write(TableId),
    /// To change the definition, while nobody else writes the table.
    Alter(TableId),
    /// To be the only writer. It must be a transaction's first claim.
    Everything,
}

struct Wait {
    waiter: Xid,
    on: Xid,
    thread: Thread,
}

#[derive(Default)]
pub(super) struct Waiting {
    claims: Vec<(Xid, Claim)>,
    waits: Vec<Wait>,
}

impl Waiting {
    /// Returns those to wake.
    pub(super) fn release(&mut self, ended: Xid) -> Vec<Thread> {
        self.claims.retain(|&(holder, _)| holder != ended);
        self.waits.extract_if(.., |wait| wait.on == ended).map(|wait| wait.thread).collect()
    }

    fn holder(&self, claim: Claim, is_rival: impl Fn(Xid) -> bool) -> Option<Xid> {
        self.claims.iter().find(|held| held.1 == claim && is_rival(held.0)).map(|held| held.0)
    }

    fn awaited_by(&self, waiter: Xid) -> Option<Xid> {
        self.waits.iter().find(|wait| wait.waiter == waiter).map(|wait| wait.on)
    }
}

type Locked<'a> = MutexGuard<'a, State>;

impl Registry {
    /// Gives the transaction an id if it has none.
    pub(super) fn claim(&self, id: &mut Option<Xid>, claim: Claim) -> Result<CatalogVersion> {
        let mut state = self.state.lock();
        let own = match *id {
            Some(own) => own,
            None => *id.insert(self.assign(&mut state)?),
        };
        let holder_of = |claim| move |state: &State| state.waiting.holder(claim, |xid| xid != own);
        let (Claim::Write(table) | Claim::Alter(table)) = claim else {
            state.waiting.claims.push((own, claim));
            let earlier = |state: &State| Some(state.running[0].xid).filter(|&first| first != own);
            let waits = !seeded_bug!("txn/exclusive-does-not-wait");
            return Ok(self
                .wait_while(state, own, |state| earlier(state).filter(|_| waits))?
                .catalog);
        };
        state = self.wait_while(state, own, |state| {
            let exclusive = state.waiting.holder(Claim::Everything, |xid| xid < own);
            exclusive.or_else(|| holder_of(Claim::Alter(table))(state))
        })?;
        state.waiting.claims.push((own, claim));
        if claim == Claim::Alter(table) && !seeded_bug!("txn/alter-does-not-wait") {
            state = self.wait_while(state, own, holder_of(Claim::Write(table)))?;
        }
        Ok(state.catalog)
    }

    pub(super) fn wait_for(&self, own: Xid, other: Xid) -> Result<()> {
        let is_running = |state: &State| state.place_of(other).map(|_| other);
        self.wait_while(self.state.lock(), own, is_running).map(drop)
    }

    fn wait_while<'a>(
        &'a self,
        mut state: Locked<'a>,
        own: Xid,
        blocker: impl Fn(&State) -> Option<Xid>,
    ) -> Result<Locked<'a>> {
        while let Some(on) = blocker(&state) {
            let mut chain = std::iter::successors(Some(on), |&xid| state.waiting.awaited_by(xid));
            if chain.any(|xid| xid == own) && !seeded_bug!("txn/deadlock-undetected") {
                mark!("deadlock detected");
                return Err(Error::Conflict(Conflict::Deadlock));
            }
            mark!("waited for a transaction");
            state.waiting.waits.push(Wait { waiter: own, on, thread: thread::current() });
            while state.waiting.awaited_by(own).is_some() {
                drop(state);
                thread::park_because(|| format!("transaction {} waits for {}", own.0, on.0));
                state = self.state.lock();
            }
        }
        Ok(state)
    }
}
