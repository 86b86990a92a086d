//! Atomics with the names of [`std::sync::atomic`].
//!
//! Without `model` each is std's atomic in a transparent wrapper. With it, each operation is first
//! offered to the scheduler, and goes to std's atomic only if there is none. A checker counts
//! dropping an atomic as a write that is not atomic.

pub use std::sync::atomic::Ordering;

use super::Label;
#[cfg(feature = "model")]
use crate::model::{self, AtomicOp, DataObject, Word};

/// See [`std::sync::atomic::fence`].
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn fence(order: Ordering) {
    #[cfg(feature = "model")]
    if let Some(scheduler) = model::scheduler() {
        return scheduler.fence(order, std::panic::Location::caller());
    }
    std::sync::atomic::fence(order);
}

/// See [`std::sync::atomic::compiler_fence`]. It orders nothing between threads, so a checker
/// ignores it.
#[inline]
pub fn compiler_fence(order: Ordering) {
    std::sync::atomic::compiler_fence(order);
}

/// The older name of [`spin_loop`](crate::hint::spin_loop).
#[deprecated = "use `hint::spin_loop`"]
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn spin_loop_hint() {
    crate::hint::spin_loop();
}

/// Defines a read-modify-write that always writes.
macro_rules! modifier {
    ($method:ident, $value:ty, $combine:expr) => {
        modifier!($method, $value, $value, $combine);
    };
    ($method:ident, $value:ty, $operand:ty, $combine:expr) => {
        /// As in std. Returns the old value.
        #[inline]
        #[cfg_attr(feature = "model", track_caller)]
        pub fn $method(&self, operand: $operand, order: Ordering) -> $value {
            #[cfg(feature = "model")]
            if let Some(old) = self.modify(order, order, None, |v| Some($combine(v, operand))) {
                return old;
            }
            self.real.$method(operand, order)
        }
    };
}

/// Converts an atomic's value to and from the 64 bits that a checker works with.
#[cfg(feature = "model")]
trait Bits: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;

    fn shown(bits: u64) -> u64 {
        bits
    }
}

#[cfg(feature = "model")]
impl Bits for bool {
    fn to_bits(self) -> u64 {
        self.into()
    }

    fn from_bits(bits: u64) -> Self {
        bits != 0
    }
}

#[cfg(feature = "model")]
impl<T> Bits for *mut T {
    fn to_bits(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn from_bits(bits: u64) -> Self {
        std::ptr::with_exposed_provenance_mut(bits as usize)
    }

    fn shown(bits: u64) -> u64 {
        model::memory().map_or(bits, |memory| memory.number(bits as usize).into())
    }
}

macro_rules! atomic {
    ($name:ident $(<$pointee:ident>)?, $value:ty, $zero:expr) => {
        #[doc = concat!("See [`std::sync::atomic::", stringify!($name), "`].")]
        #[cfg_attr(not(feature = "model"), repr(transparent))]
        pub struct $name$(<$pointee>)? {
            real: std::sync::atomic::$name$(<$pointee>)?,
            #[cfg(feature = "model")]
            object: DataObject,
        }

        #[cfg(feature = "model")]
        impl$(<$pointee>)? Word for std::sync::atomic::$name$(<$pointee>)? {
            fn get(&self) -> u64 {
                self.load(Ordering::Relaxed).to_bits()
            }

            fn set(&self, bits: u64) {
                self.store(Bits::from_bits(bits), Ordering::Relaxed);
            }

            fn shown(&self, bits: u64) -> u64 {
                <$value>::shown(bits)
            }
        }

        impl$(<$pointee>)? Default for $name$(<$pointee>)? {
            #[cfg_attr(feature = "model", track_caller)]
            fn default() -> Self {
                Self::new($zero)
            }
        }

        impl$(<$pointee>)? From<$value> for $name$(<$pointee>)? {
            #[cfg_attr(feature = "model", track_caller)]
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }

        impl$(<$pointee>)? std::fmt::Debug for $name$(<$pointee>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.real.fmt(f)
            }
        }

        impl$(<$pointee>)? $name$(<$pointee>)? {
            /// An atomic that holds `value`.
            #[cfg_attr(feature = "model", track_caller)]
            pub const fn new(value: $value) -> Self {
                Self {
                    real: std::sync::atomic::$name::new(value),
                    #[cfg(feature = "model")]
                    object: DataObject::unlabelled(stringify!($name)),
                }
            }

            /// Gives the atomic a name. Counterexamples show it, and a focus or a seeded bug
            /// selects by it.
            #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
            pub const fn labelled(mut self, label: Label) -> Self {
                #[cfg(feature = "model")]
                self.object.set_label(label);
                self
            }

            /// As in std. A checker counts this as a write that is not atomic.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn get_mut(&mut self) -> &mut $value {
                #[cfg(feature = "model")]
                {
                    self.prepare();
                    self.object.borrow_exclusively();
                }
                self.real.get_mut()
            }

            /// As in std. A checker counts this as a write that is not atomic.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn into_inner(self) -> $value {
                #[cfg(feature = "model")]
                self.object.consume();
                self.real.into_inner()
            }

            /// As in std. A checker cannot see the pointer's uses, and its verdict names this call.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn as_ptr(&self) -> *mut $value {
                #[cfg(feature = "model")]
                {
                    self.prepare();
                    DataObject::report_unchecked(concat!(stringify!($name), "::as_ptr"));
                }
                self.real.as_ptr()
            }

            /// As in std. Under `dpor` and loom the value may be stale.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn load(&self, order: Ordering) -> $value {
                #[cfg(feature = "model")]
                if let Some(value) = self.perform(AtomicOp::Load(order)) {
                    return value;
                }
                self.real.load(order)
            }

            /// As in std.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn store(&self, value: $value, order: Ordering) {
                #[cfg(feature = "model")]
                if self.perform(AtomicOp::Store(value.to_bits(), order)).is_some() {
                    return;
                }
                self.real.store(value, order);
            }

            /// As in std. Under `dpor` and loom it may fail on a stale value.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                #[cfg(feature = "model")]
                {
                    let change = |old| (old == current).then_some(new);
                    if let Some(old) = self.modify(success, failure, Some(current), change) {
                        return if old == current { Ok(old) } else { Err(old) };
                    }
                }
                self.real.compare_exchange(current, new, success, failure)
            }

            /// As in std.
            #[deprecated = "use `compare_exchange` or `compare_exchange_weak`"]
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn compare_and_swap(&self, current: $value, new: $value, order: Ordering) -> $value {
                let failure = match order {
                    Ordering::Release => Ordering::Relaxed,
                    Ordering::AcqRel => Ordering::Acquire,
                    other => other,
                };
                self.compare_exchange(current, new, order, failure).unwrap_or_else(|old| old)
            }

            /// As in std. A checker also makes it fail spuriously.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn compare_exchange_weak(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                #[cfg(feature = "model")]
                {
                    let has_failed = std::cell::Cell::new(false);
                    let op = AtomicOp::Modify {
                        success,
                        failure,
                        expected: Some(current.to_bits()),
                        change: &|old| (old == current.to_bits()).then(|| new.to_bits()),
                        has_failed_spuriously: Some(&has_failed),
                    };
                    if let Some(old) = self.perform(op) {
                        return if old == current && !has_failed.get() { Ok(old) } else { Err(old) };
                    }
                }
                self.real.compare_exchange_weak(current, new, success, failure)
            }

            /// As in std. To a checker, the load and each attempt are separate steps.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn try_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                if cfg!(not(feature = "model")) {
                    return self.real.try_update(set_order, fetch_order, change);
                }
                let mut old = self.load(fetch_order);
                while let Some(new) = change(old) {
                    match self.compare_exchange(old, new, set_order, fetch_order) {
                        Ok(old) => return Ok(old),
                        Err(newer) => old = newer,
                    }
                }
                Err(old)
            }

            /// The older name of [`try_update`](Self::try_update).
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn fetch_update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.try_update(set_order, fetch_order, change)
            }

            /// Replaces the value with `change(value)` and returns the old one. A checker sees the
            /// whole retry loop as one step, and may call `change` on any value that it could read.
            /// So the result must depend only on the argument, and `change` must not use the facade.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: impl FnMut($value) -> $value,
            ) -> $value {
                #[cfg(feature = "model")]
                let change = {
                    let change = std::cell::RefCell::new(change);
                    let changed = |old| Some(change.borrow_mut()(old));
                    if let Some(old) = self.modify(set_order, fetch_order, None, changed) {
                        return old;
                    }
                    change.into_inner()
                };
                self.real.update(set_order, fetch_order, change)
            }

            /// As [`new`](Self::new), and tells a checker of the write that this is.
            #[cfg(feature = "model")]
            #[doc(hidden)]
            #[track_caller]
            pub fn created(value: $value) -> Self {
                let atomic = Self::new(value);
                atomic.object.report_creation();
                atomic
            }

            /// Reads the value. A checker counts this as a read that is not atomic.
            #[cfg(feature = "model")]
            #[doc(hidden)]
            #[track_caller]
            pub fn unsync_load(&self) -> $value {
                let access = self.object.access();
                model::scheduler().inspect(|scheduler| scheduler.unsync_load(access));
                self.real.load(Ordering::Relaxed)
            }

            modifier!(swap, $value, |_, new| new);

            /// Must be called before each use, in case the atomic is in a static.
            #[cfg(feature = "model")]
            fn prepare(&self) {
                self.object.belongs_to(self);
                // A pointer may stand for a box or an `Arc` that the atomic's user owns.
                $(self.object.holds::<Box<$pointee>>();)?
            }

            /// Has the scheduler perform `op`, and returns the value read. Returns `None` if no
            /// scheduler is running this thread.
            #[cfg(feature = "model")]
            #[track_caller]
            fn perform(&self, op: AtomicOp<'_>) -> Option<$value> {
                self.prepare();
                model::atomic(&self.object, &self.real, op).map(Bits::from_bits)
            }

            #[cfg(feature = "model")]
            #[track_caller]
            fn modify(
                &self,
                success: Ordering,
                failure: Ordering,
                expected: Option<$value>,
                change: impl Fn($value) -> Option<$value>,
            ) -> Option<$value> {
                let expected = expected.map(Bits::to_bits);
                let change = &|bits| change(Bits::from_bits(bits)).map(Bits::to_bits);
                let has_failed_spuriously = None;
                self.perform(AtomicOp::Modify { success, failure, expected, change, has_failed_spuriously })
            }
        }
    };
}

macro_rules! bitwise {
    ($value:ty) => {
        modifier!(fetch_and, $value, std::ops::BitAnd::bitand);
        modifier!(fetch_nand, $value, |old: $value, mask: $value| !(old & mask));
        modifier!(fetch_or, $value, std::ops::BitOr::bitor);
        modifier!(fetch_xor, $value, std::ops::BitXor::bitxor);
    };
}

macro_rules! atomic_integers {
    ($($name:ident: $value:ty),+) => {$(
        atomic!($name, $value, 0);

        #[cfg(feature = "model")]
        impl Bits for $value {
            fn to_bits(self) -> u64 {
                self as u64
            }

            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }

        impl $name {
            bitwise!($value);
            modifier!(fetch_add, $value, <$value>::wrapping_add);
            modifier!(fetch_sub, $value, <$value>::wrapping_sub);
            modifier!(fetch_max, $value, Ord::max);
            modifier!(fetch_min, $value, Ord::min);
        }
    )+};
}

atomic!(AtomicBool, bool, false);
atomic!(AtomicPtr<T>, *mut T, std::ptr::null_mut());
atomic_integers!(AtomicU8: u8, AtomicU16: u16, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);
atomic_integers!(AtomicI8: i8, AtomicI16: i16, AtomicI32: i32, AtomicI64: i64, AtomicIsize: isize);

macro_rules! initial_values {
    ($($name:ident: $atomic:ident = $zero:expr),+) => {$(
        #[doc = concat!("The older way to write `", stringify!($atomic::new($zero)), "`.")]
        #[deprecated = "use `new`"]
        #[allow(clippy::declare_interior_mutable_const, reason = "std's is one")]
        pub const $name: $atomic = $atomic::new($zero);
    )+};
}

initial_values!(ATOMIC_BOOL_INIT: AtomicBool = false);
initial_values!(ATOMIC_ISIZE_INIT: AtomicIsize = 0, ATOMIC_USIZE_INIT: AtomicUsize = 0);

impl<T> AtomicPtr<T> {
    modifier!(fetch_ptr_add, *mut T, usize, <*mut T>::wrapping_add);
    modifier!(fetch_ptr_sub, *mut T, usize, <*mut T>::wrapping_sub);
    modifier!(fetch_byte_add, *mut T, usize, <*mut T>::wrapping_byte_add);
    modifier!(fetch_byte_sub, *mut T, usize, <*mut T>::wrapping_byte_sub);
    modifier!(fetch_and, *mut T, usize, |old: *mut T, mask: usize| old.map_addr(|it| it & mask));
    modifier!(fetch_or, *mut T, usize, |old: *mut T, mask: usize| old.map_addr(|it| it | mask));
    modifier!(fetch_xor, *mut T, usize, |old: *mut T, mask: usize| old.map_addr(|it| it ^ mask));
}

impl<T> std::fmt::Pointer for AtomicPtr<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Pointer::fmt(&self.real, f)
    }
}

impl AtomicBool {
    bitwise!(bool);

    /// As in std. Returns the old value.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn fetch_not(&self, order: Ordering) -> bool {
        self.fetch_xor(true, order)
    }
}
