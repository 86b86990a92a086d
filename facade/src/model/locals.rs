//! Thread-locals for actors, which share one OS thread and outlast no execution.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::thread::AccessError;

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

/// See [`std::thread::LocalKey`].
pub struct LocalKey<T: 'static> {
    real: &'static std::thread::LocalKey<T>,
    make: fn() -> T,
}

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(real: &'static std::thread::LocalKey<T>, make: fn() -> T) -> Self {
        Self { real, make }
    }

    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.try_with(work).expect("the thread-local has not been dropped")
    }

    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        let Some(actor) = backend().map(|it| it.actor()) else { return self.real.try_with(work) };
        let key = std::ptr::from_ref(self).addr();
        let known = LOCALS.with_borrow(|locals| {
            let local = locals.iter().find(|local| (local.actor, local.key) == (actor, key));
            local.map(|local| Rc::clone(&local.value))
        });
        let value = known.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new((self.make)());
            LOCALS
                .with_borrow_mut(|locals| locals.push(Local { actor, key, value: value.clone() }));
            value
        });
        Ok(work(value.downcast_ref().expect("a key has one type")))
    }
}

impl<T> LocalKey<Cell<T>> {
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.set(value));
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(Cell::take)
    }
}

impl<T> LocalKey<RefCell<T>> {
    pub fn with_borrow<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| work(&cell.borrow()))
    }

    pub fn with_borrow_mut<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| work(&mut cell.borrow_mut()))
    }

    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.replace(value));
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(RefCell::take)
    }
}
