//! The statics that [`lazy_static!`](crate::lazy_static!) declares. Each execution has its own values.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use latchwork_facade::sync::OnceLock;

use crate::execution::{self, Stage};
use crate::thread::{self, ThreadId};
pub use crate::thread::{AccessError, panicking, yield_now};

std::thread_local! {
    /// A `OnceLock` for each static that this execution has used, with that static's address.
    static VALUES: RefCell<Vec<(usize, Rc<dyn Any>)>> = const { RefCell::new(Vec::new()) };
    /// Each thread that has used a static, with that static's address and the value. Only a thread's
    /// first use can race, so the later ones are no operations.
    static USES: RefCell<Vec<(ThreadId, usize, *const ())>> = const { RefCell::new(Vec::new()) };
}

/// A value that is made on its first use in each execution, and dropped when that execution ends.
pub struct Lazy<T> {
    make: fn() -> T,
}

impl<T: 'static> Lazy<T> {
    #[doc(hidden)]
    pub const fn new(make: fn() -> T) -> Self {
        Self { make }
    }

    /// Returns the value. As under loom, the reference must not be kept past the execution's end.
    ///
    /// # Panics
    ///
    /// As under loom, if the first use comes after the model's closure has returned.
    #[track_caller]
    pub fn get(&'static self) -> &'static T {
        let (me, key) = (thread::current().id(), std::ptr::from_ref(self).addr());
        let used = USES.with_borrow(|all| all.iter().find(|it| (it.0, it.1) == (me, key)).copied());
        let value = match used {
            Some((.., value)) => value.cast(),
            None => {
                let value = self.get_or_make(key);
                USES.with_borrow_mut(|all| all.push((me, key, value.cast())));
                value
            }
        };
        // SAFETY: `VALUES` keeps the value until every thread of the execution has ended. Loom's
        // signature promises more than that, and a test that relies on it is wrong under loom too.
        unsafe { &*value }
    }

    #[track_caller]
    fn get_or_make(&self, key: usize) -> *const T {
        let known =
            VALUES.with_borrow(|all| all.iter().find(|it| it.0 == key).map(|it| Rc::clone(&it.1)));
        let cell = match known {
            Some(cell) => cell,
            None => {
                assert!(
                    execution::stage() == Stage::Running,
                    "attempted to access lazy_static during shutdown: join the thread that uses it"
                );
                let cell: Rc<dyn Any> = Rc::new(OnceLock::<T>::new());
                VALUES.with_borrow_mut(|all| all.push((key, Rc::clone(&cell))));
                cell
            }
        };
        let cell: &OnceLock<T> = cell.downcast_ref().expect("a static has one type");
        cell.get_or_init(self.make)
    }
}

impl<T> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").finish_non_exhaustive()
    }
}

/// Drops the values, newest first. A destructor may use those that are left.
pub(crate) fn drop_all() {
    while let Some(value) = VALUES.with_borrow_mut(Vec::pop) {
        USES.with_borrow_mut(|all| all.retain(|it| it.1 != value.0));
        drop(value);
    }
}

/// Declares statics as the crate `lazy_static` does. Each execution makes their values anew.
#[macro_export]
macro_rules! lazy_static {
    ($($(#[$meta:meta])* $vis:vis static ref $name:ident: $type:ty = $value:expr;)*) => {$(
        $(#[$meta])*
        #[allow(non_camel_case_types, missing_copy_implementations, dead_code)]
        $vis struct $name {
            _private: (),
        }

        #[doc(hidden)]
        $vis static $name: $name = $name { _private: () };

        impl ::core::ops::Deref for $name {
            type Target = $type;

            #[track_caller]
            fn deref(&self) -> &$type {
                static __LAZY: $crate::lazy_static::Lazy<$type> = $crate::lazy_static::Lazy::new(|| $value);
                __LAZY.get()
            }
        }
    )*};
}
