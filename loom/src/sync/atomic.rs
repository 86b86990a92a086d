//! Stand-ins for [`std::sync::atomic`]. A load may see any write that the RC11 memory model allows.
#![allow(unsafe_code)]

use std::fmt;
pub use std::sync::atomic::Ordering;

use latchwork_facade::sync::atomic as facade;

use crate::execution;

/// See [`std::sync::atomic::fence`].
#[track_caller]
pub fn fence(order: Ordering) {
    execution::require();
    assert!(order != Ordering::Relaxed, "there is no such thing as a relaxed fence");
    facade::fence(order);
}

/// The older name of [`spin_loop`](crate::hint::spin_loop).
#[track_caller]
pub fn spin_loop_hint() {
    crate::hint::spin_loop();
}

/// Defines methods that are the facade's of the same name.
macro_rules! as_in_std {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        /// As in std.
        #[track_caller]
        pub fn $method(&self, $($argument: $type),*) -> $result {
            execution::require();
            #[allow(deprecated)]
            self.0.$method($($argument),*)
        }
    )+};
}

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty, $zero:expr, [$($modifier:ident),*]) => {
        #[doc = concat!("See [`std::sync::atomic::", stringify!($name), "`].")]
        pub struct $name$(<$pointee>)?(facade::$name$(<$pointee>)?);

        impl$(<$pointee>)? $name$(<$pointee>)? {
            /// An atomic that holds `value`. Making it is a write that is not atomic.
            #[track_caller]
            pub fn new(value: $value) -> Self {
                execution::require();
                Self(facade::$name::created(value))
            }

            /// Lends the value to `change`, in place of std's `get_mut`. It is a write that is not atomic.
            #[track_caller]
            pub fn with_mut<R>(&mut self, change: impl FnOnce(&mut $value) -> R) -> R {
                let result = change(self.0.get_mut());
                // The write lasts until here, so what `change` has published does not order it.
                self.0.get_mut();
                result
            }

            /// A read that is not atomic. The test fails if it is unordered with a write.
            ///
            /// # Safety
            ///
            /// Every write must happen before it or after it.
            #[track_caller]
            pub unsafe fn unsync_load(&self) -> $value {
                self.0.unsync_load()
            }

            /// Consumes the atomic, and returns its value.
            #[track_caller]
            pub fn into_inner(self) -> $value {
                self.0.unsync_load()
            }

            as_in_std! {
                fn load(order: Ordering) -> $value;
                fn store(value: $value, order: Ordering) -> ();
                fn swap(value: $value, order: Ordering) -> $value;
                fn compare_and_swap(current: $value, new: $value, order: Ordering) -> $value;
                fn compare_exchange(current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value>;
                fn compare_exchange_weak(current: $value, new: $value, success: Ordering, failure: Ordering) -> Result<$value, $value>;
                fn try_update(set_order: Ordering, fetch_order: Ordering, change: impl FnMut($value) -> Option<$value>) -> Result<$value, $value>;
                $(fn $modifier(value: $value, order: Ordering) -> $value;)*
            }

            /// The older name of [`try_update`](Self::try_update).
            #[track_caller]
            pub fn fetch_update<F: FnMut($value) -> Option<$value>>(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: F,
            ) -> Result<$value, $value> {
                self.try_update(set_order, fetch_order, change)
            }

            /// As in std.
            #[track_caller]
            pub fn update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut change: impl FnMut($value) -> $value,
            ) -> $value {
                self.try_update(set_order, fetch_order, |old| Some(change(old))).unwrap_or_else(|old| old)
            }
        }

        impl$(<$pointee>)? Default for $name$(<$pointee>)? {
            #[track_caller]
            fn default() -> Self {
                Self::new($zero)
            }
        }

        impl$(<$pointee>)? From<$value> for $name$(<$pointee>)? {
            #[track_caller]
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        /// Shows the newest value, and is no step.
        impl$(<$pointee>)? fmt::Debug for $name$(<$pointee>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

macro_rules! integers {
    ($($name:ident: $value:ty),+) => {$(
        atomic!($name, $value, 0, [
            fetch_add, fetch_sub, fetch_max, fetch_min, fetch_and, fetch_nand, fetch_or, fetch_xor
        ]);
    )+};
}

atomic!(AtomicBool, bool, false, [fetch_and, fetch_nand, fetch_or, fetch_xor]);
atomic!(AtomicPtr<T>, *mut T, std::ptr::null_mut(), []);
integers!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
integers!(AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);

impl<T> std::panic::UnwindSafe for AtomicPtr<T> {}
