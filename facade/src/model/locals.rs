//! Thread-locals for actors, which share one OS thread and outlast no execution.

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

/// For a harness to call as each actor, set-up and final check ends.
pub fn drop_thread_locals() {
    let actor = current_actor();
    let take_one = |locals: &mut Vec<Local>| {
        locals.iter().rposition(|local| local.actor == actor).map(|at| locals.remove(at))
    };
    while let Some(local) = LOCALS.with_borrow_mut(take_one) {
        drop(local);
    }
}

/// The current actor's value for `key`. `None` with no backend, when a real thread-local will do.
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
