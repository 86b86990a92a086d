//! An access to a cell that is in progress. No write may overlap another access, even on one thread.

use std::cell::RefCell;
use std::fmt;

use latchwork_facade::model::{OpenAccess, Watched};

use crate::execution;

std::thread_local! {
    /// For each access in progress, its cell and whether it writes.
    static OPEN: RefCell<Vec<(u64, bool)>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Access {
    open: OpenAccess,
    writes: bool,
}

impl Access {
    #[track_caller]
    pub(super) fn begin(cell: &Watched, writes: bool) -> Self {
        execution::require();
        let open = cell.open(writes);
        let cell = open.memory_id();
        let other_writes =
            OPEN.with_borrow(|all| all.iter().find(|it| it.0 == cell).map(|it| it.1));
        assert!(other_writes != Some(true), "currently writing to cell");
        assert!(!writes || other_writes.is_none(), "currently reading from cell");
        OPEN.with_borrow_mut(|all| all.push((cell, writes)));
        Self { open, writes }
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        let own = (self.open.memory_id(), self.writes);
        _ = OPEN.try_with(|all| {
            let mut all = all.borrow_mut();
            all.iter().rposition(|&it| it == own).map(|at| all.remove(at))
        });
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.writes { "Writing" } else { "Reading" })
    }
}

/// Forgets the accesses whose pointers an execution has leaked.
pub(crate) fn forget_open_accesses() {
    OPEN.with_borrow_mut(Vec::clear);
}
