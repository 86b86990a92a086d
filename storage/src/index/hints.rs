//! What an index remembers, in memory, of the entries that lookups need not visit.
//!
//! An entry cannot be removed while any snapshot may see its row. So beside an old snapshot, the
//! entries of a busy row or of a queue pile up, and every lookup would fetch them all. A lookup
//! that has passed many [obsolete](crate::heap) rows therefore leaves a *hint*, by which
//! transactions that see at least as much skip them. A B-tree's hints are ranges of entries
//! (`btree::obsolete`), and a hash index's are lists of rows (`hash::shortlist`).
//!
//! # Rules
//!
//! 1. Rows are judged, and the hint is recorded, under one exclusive latch on their leaf or bucket.
//! 2. An insert corrects the hints under the same latch, before it adds its entry. So a hint never
//!    hides an entry that was not judged.
//! 3. A hint names the [`Viewpoint`] from which its rows are obsolete, and only transactions whose
//!    own viewpoints include that one use it.
//! 4. Vacuum forgets an index's hints once it has been through the index. Any of them may also be
//!    forgotten at any time, which costs the next lookup the work of finding it again.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicBool, Label, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::error::Result;
use crate::rank;
use crate::txn::Viewpoint;

/// Roughly the most memory that one index's hints take.
pub(super) const MAX_BYTES: usize = 8 << 20;

/// The rows, among some that were asked about, which lookups need not visit. Both lists are sorted.
#[derive(Default)]
pub struct Garbage {
    /// No snapshot can see these, so their entries can be removed.
    pub dead: Vec<u64>,
    /// An old snapshot may see these. Each comes with the viewpoint from which it is obsolete.
    pub obsolete: Vec<(u64, Viewpoint)>,
}

/// A callback that judges the rows that it is given, which are sorted.
pub type GarbageAmong<'a> = &'a mut dyn FnMut(&[u64]) -> Result<Garbage>;

/// Holds an index's hints. While there are none, which is usual, using it takes no lock.
pub(super) struct Hints<T> {
    /// Relaxed ordering is enough. The page's latch orders an insert after the recording of any
    /// hint that concerns it, and a lookup that overlooks a hint is only slower.
    is_in_use: AtomicBool,
    hints: RwLock<T>,
}

impl<T: Default> Hints<T> {
    pub(super) fn new() -> Self {
        Self {
            is_in_use: AtomicBool::new(false).labelled(Label::new("hints flag")),
            hints: RwLock::new(T::default()).labelled(rank::INDEX_HINTS),
        }
    }

    /// Returns `None` if there are no hints.
    #[inline]
    pub(super) fn read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.is_in_use.load(Relaxed).then(|| self.hints.read())
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, T> {
        let hints = self.hints.write();
        self.is_in_use.store(true, Relaxed);
        hints
    }

    pub(super) fn forget(&self) {
        if self.is_in_use.load(Relaxed) {
            let mut hints = self.hints.write();
            *hints = T::default();
            self.is_in_use.store(false, Relaxed);
        }
    }
}
