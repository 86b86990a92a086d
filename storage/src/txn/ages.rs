//! Finds the oldest snapshot, and how long it has been held.
//!
//! Transactions read no clock. Instead the announcements are looked at from time to time, and a
//! snapshot's age counts from the first look that found it.

use std::collections::BTreeMap;

use latchwork_facade::sync::{Ordering::Relaxed, unmodelled::Arc};
use latchwork_facade::time::{Duration, Instant};

use super::{Registry, Txn, Xid};

/// A snapshot that a transaction holds.
#[derive(Clone, Copy, Debug)]
pub struct HeldSnapshot {
    pub age: Duration,
    /// How many ids have been given out, from the first that had not ended in the snapshot.
    pub later_writers: u64,
    /// How many row versions have been deleted or replaced by commits since it was taken.
    pub superseded: u64,
}

/// When each held snapshot was first seen, by the address of its slot. A database must have only
/// one of these, since looking marks the slots.
#[derive(Default)]
pub struct SnapshotAges(BTreeMap<usize, Instant>);

impl SnapshotAges {
    /// Looks at every snapshot that is held, and returns the oldest.
    pub fn oldest(&mut self, registry: &Registry) -> Option<HeldSnapshot> {
        let state = registry.lock();
        let mut held = Vec::new();
        for slot in &state.snapshot_slots {
            let Some((oldest, is_known)) = slot.watch() else { continue };
            let address = Arc::as_ptr(slot).addr();
            let since = self.0.get(&address).copied().filter(|_| is_known);
            held.push((address, since, oldest, slot.superseded_before.load(Relaxed)));
        }
        let next = state.next;
        let superseded = registry.commits.superseded();
        drop(state);

        self.0.clear();
        let now = (!held.is_empty()).then(Instant::now)?;
        let mut first: Option<(Xid, u64, Instant)> = None;
        for (address, since, oldest, superseded_before) in held {
            let since = since.unwrap_or(now);
            self.0.insert(address, since);
            let this = (oldest, superseded_before, since);
            first = Some(first.map_or(this, |first| first.min(this)));
        }
        first.map(|(oldest, superseded_before, since)| HeldSnapshot {
            age: now - since,
            later_writers: next.0 - oldest.0,
            superseded: superseded - superseded_before,
        })
    }
}

impl Txn {
    /// Notes that the transaction has deleted or replaced a row version.
    #[inline]
    pub fn count_superseded(&self) {
        self.superseded.set(self.superseded.get() + 1);
    }
}
