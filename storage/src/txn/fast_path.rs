//! The fast path: getting an id, locking a table for writing and making a commit visible, all
//! without the registry's lock.
//!
//! Writers' table locks never conflict with each other, so they need to be in the shared list only
//! while somebody may look for them. Until then a connection has a *permit* to keep them to itself,
//! under a mutex that no other connection normally touches.
//!
//! # Rules
//!
//! 1. Permits exist only while the registry is *uncontended*: no transaction waits, has a
//!    reservation, or has asked for more than `TableLock::Write`, and no commit has been abandoned.
//!    So the holder of a permit has nothing to wait for and nobody to wake, and the catalog is as
//!    it was when the permit was given.
//! 2. Whoever is about to end that state first *revokes* every permit, which moves the connections'
//!    table locks to the shared list. A connection uses its permit only under its own mutex, so each
//!    use is either seen by the revocation or finds the permit gone.
//! 3. The fast path changes only two shared counters: the next id, and the last visible commit.
//!    Whoever takes the registry's lock first brings the running set up to date with them.

use latchwork_facade::mark;
use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::{Mutex, unmodelled::Arc};

use super::recent_commits::CommitNumber;
use super::registry::{Registry, RegistryState};
use super::waiting::Holder;
use super::{CatalogVersion, TableId, Txn, Xid};
use crate::rank;

#[derive(Clone, Copy)]
struct Permit {
    catalog: CatalogVersion,
    /// The ids before this one can be given out without passing a limit.
    id_limit: Xid,
}

/// The table locks that one transaction has taken on the fast path.
struct FastLocks {
    xid: Xid,
    holder: Holder,
    tables: Vec<TableId>,
}

#[derive(Default)]
struct FastPathState {
    permit: Option<Permit>,
    /// Those of the last transaction to take any, which may have ended since.
    locks: Option<FastLocks>,
}

/// One connection's permit, and the locks that it has taken with it.
pub(super) struct FastPath(CachePadded<Mutex<FastPathState>>);

impl FastPath {
    pub(super) fn new() -> Self {
        Self(CachePadded(Mutex::new(FastPathState::default()).labelled(rank::FAST_PATH)))
    }
}

impl RegistryState {
    fn is_uncontended(&self) -> bool {
        self.waits.is_empty()
            && self.reservations.is_empty()
            && self.table_locks.has_only_writers()
            && self.first_abandoned.is_none()
    }
}

impl Registry {
    /// Gives a connection a permit or renews it, if rule 1 allows.
    pub(super) fn offer_permit(&self, state: &mut RegistryState, fast_path: &Arc<FastPath>) {
        if state.is_uncontended() && !state.is_standby {
            let permit = Permit { catalog: state.catalog, id_limit: self.id_limit(state) };
            if fast_path.0.lock().permit.replace(permit).is_none() {
                state.permit_holders.push(Arc::clone(fast_path));
            }
        }
    }

    /// Revokes every permit (rule 2). No new one is given while the caller keeps the lock.
    pub(super) fn revoke_permits(&self, state: &mut RegistryState) {
        let mut taken = Vec::new();
        for fast_path in state.permit_holders.drain(..) {
            taken.extend(std::mem::take(&mut *fast_path.0.lock()).locks);
        }
        // The permits may have been used since the registry was locked.
        self.absorb_fast_path(state);
        for FastLocks { xid, holder, tables } in taken {
            if state.place_of(xid).is_some() {
                mark!("fast-path locks moved");
                state.table_locks.add_granted_writes(xid, &holder, &tables);
            }
        }
    }
}

impl Txn {
    /// Locks `table` for writing, with an id if the transaction has none, and returns the latest
    /// version of the catalog. Returns `None` if that needs the registry's lock.
    #[inline]
    pub(super) fn lock_on_fast_path(&mut self, table: TableId) -> Option<CatalogVersion> {
        let holder = self.holder();
        let mut fast_path = self.fast_path.0.lock();
        let permit = fast_path.permit?;
        let xid = match self.id {
            Some(xid) => xid,
            None => *self.id.insert(self.registry.take_id(permit.id_limit)?),
        };
        let mut tables = Vec::new();
        if let Some(earlier) = fast_path.locks.take() {
            tables = earlier.tables;
            if earlier.xid != xid {
                tables.clear();
            }
        }
        tables.push(table);
        fast_path.locks = Some(FastLocks { xid, holder, tables });
        mark!("table locked on the fast path");
        Some(permit.catalog)
    }

    /// Makes the commits up to `through` visible, and returns true. Returns false if that needs the
    /// registry's lock.
    #[inline]
    pub(super) fn publish_on_fast_path(&self, through: CommitNumber) -> bool {
        let fast_path = self.fast_path.0.lock();
        if fast_path.permit.is_some() {
            self.registry.commits.make_visible(through);
        }
        fast_path.permit.is_some()
    }
}
