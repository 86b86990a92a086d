//! Thread-local values for actors.
//!
//! std's would not do: all the actors share one OS thread, and that thread lives on from one
//! execution to the next.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use super::{backend, current_actor};

struct Local {
    actor: usize,
    key: usize,
    value: Rc<dyn Any>,
}

thread_local! {
    static LOCALS: RefCell<Vec<Local>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn has_thread_locals() -> bool {
    let actor = current_actor();
    LOCALS.with_borrow(|locals| locals.iter().any(|local| local.actor == actor))
}

/// Drops the current actor's values, newest first. A harness calls it at the end of each actor,
/// set-up and final check.
pub fn drop_thread_locals() {
    let actor = current_actor();
    let take_one = |locals: &mut Vec<Local>| {
        locals.iter().rposition(|local| local.actor == actor).map(|at| locals.remove(at))
    };
    while let Some(local) = LOCALS.with_borrow_mut(take_one) {
        drop(local);
    }
}

/// Returns the current actor's value for `key`, and makes it on first use. Returns `None` if no
/// backend is installed, in which case the caller uses a real thread-local.
pub(crate) fn local_value(key: usize, make: impl FnOnce() -> Rc<dyn Any>) -> Option<Rc<dyn Any>> {
    let actor = backend()?.actor();
    let known = LOCALS.with_borrow(|locals| {
        let local = locals.iter().find(|local| (local.actor, local.key) == (actor, key));
        local.map(|local| Rc::clone(&local.value))
    });
    Some(known.unwrap_or_else(|| {
        let value = make();
        LOCALS.with_borrow_mut(|locals| locals.push(Local { actor, key, value: value.clone() }));
        value
    }))
}
