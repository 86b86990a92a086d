//! The `LocalKey` that `thread_local!` declares in builds with `model`. It keeps a value for each
//! actor if a backend is installed, and uses a real thread-local otherwise.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::thread::AccessError;

use crate::model;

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

    /// See [`std::thread::LocalKey::with`].
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.try_with(work).expect("the thread-local has not been dropped")
    }

    /// See [`std::thread::LocalKey::try_with`].
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        let key = std::ptr::from_ref(self).addr();
        let Some(value) = model::local_value(key, || Rc::new((self.make)())) else {
            return self.real.try_with(work);
        };
        Ok(work(value.downcast_ref().expect("a key has one type")))
    }

    /// Makes `value` the actor's first value, without running the initialiser. Gives it back if the
    /// actor has a value already, or if no backend is installed.
    fn initialise(&'static self, value: T) -> Option<T> {
        let mut value = Some(value);
        let key = std::ptr::from_ref(self).addr();
        model::local_value(key, || Rc::new(value.take().expect("it is called once")));
        value
    }
}

impl<T> std::fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.real.fmt(f)
    }
}

impl<T> LocalKey<Cell<T>> {
    /// See [`std::thread::LocalKey::get`].
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    /// See [`std::thread::LocalKey::set`].
    pub fn set(&'static self, value: T) {
        if let Some(value) = self.initialise(Cell::new(value)) {
            match model::backend() {
                Some(_) => self.with(|cell| cell.set(value.into_inner())),
                None => self.real.set(value.into_inner()),
            }
        }
    }

    /// See [`std::thread::LocalKey::replace`].
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    /// See [`std::thread::LocalKey::take`].
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(Cell::take)
    }
}

impl<T> LocalKey<RefCell<T>> {
    /// See [`std::thread::LocalKey::with_borrow`].
    pub fn with_borrow<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| work(&cell.borrow()))
    }

    /// See [`std::thread::LocalKey::with_borrow_mut`].
    pub fn with_borrow_mut<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| work(&mut cell.borrow_mut()))
    }

    /// See [`std::thread::LocalKey::set`].
    pub fn set(&'static self, value: T) {
        if let Some(value) = self.initialise(RefCell::new(value)) {
            match model::backend() {
                Some(_) => drop(self.replace(value.into_inner())),
                None => self.real.set(value.into_inner()),
            }
        }
    }

    /// See [`std::thread::LocalKey::replace`].
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    /// See [`std::thread::LocalKey::take`].
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(RefCell::take)
    }
}
