//! Counts the actors that are doing some thing, to tell whether an error had a cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Rivals {
    /// Each member has a clone.
    members: Arc<()>,
    arrivals: AtomicUsize,
}

/// Its owner is counted until it is dropped.
pub(super) struct Member {
    _share: Arc<()>,
}

/// One member's look at the others.
#[derive(Clone, Copy)]
pub(super) struct Look {
    has_company: bool,
    arrivals: usize,
}

impl Rivals {
    pub(super) fn join(&self) -> Member {
        self.arrivals.fetch_add(1, Relaxed);
        Member { _share: Arc::clone(&self.members) }
    }

    /// For a member.
    pub(super) fn look(&self) -> Look {
        let members = Arc::strong_count(&self.members) - 1;
        Look { has_company: members > 1, arrivals: self.arrivals.load(Relaxed) }
    }

    pub(super) fn has_had_company_since(&self, look: Look) -> bool {
        look.has_company || self.arrivals.load(Relaxed) > look.arrivals
    }
}
