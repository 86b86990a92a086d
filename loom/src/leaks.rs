//! Finds what an execution makes and never drops.

use std::cell::RefCell;
use std::panic::Location;

use crate::execution;

type Entry = (Leak, &'static Location<'static>);

std::thread_local! {
    /// By the number of each ticket, in the order of their making. `None` once it is dropped.
    static TICKETS: RefCell<Vec<Option<Entry>>> = const { RefCell::new(Vec::new()) };
}

/// What a ticket stands for.
#[derive(Clone, Copy)]
pub(crate) enum Leak {
    Allocation,
    Message,
    #[cfg(feature = "futures")]
    Waker,
}

/// The execution fails unless this is dropped before it ends.
#[derive(Debug)]
pub(crate) struct Ticket(usize);

impl Ticket {
    #[track_caller]
    pub(crate) fn new(kind: Leak) -> Self {
        execution::require();
        let entry = Some((kind, Location::caller()));
        TICKETS.with_borrow_mut(|tickets| {
            tickets.push(entry);
            Self(tickets.len() - 1)
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        _ = TICKETS.try_with(|tickets| tickets.borrow_mut().get_mut(self.0).map(Option::take));
    }
}

/// Forgets this execution's tickets, and describes the oldest that is left. It starts with loom's words.
pub(crate) fn take_first() -> Option<String> {
    let (kind, site) = TICKETS.with_borrow_mut(|tickets| tickets.drain(..).flatten().next())?;
    Some(match kind {
        Leak::Allocation => format!("Allocation leaked: the one made at {site} is never freed"),
        Leak::Message => {
            format!("Messages leaked: the one sent at {site} is never received or dropped")
        }
        #[cfg(feature = "futures")]
        Leak::Waker => format!("Arc leaked: a waker of the `block_on` at {site} is never dropped"),
    })
}
