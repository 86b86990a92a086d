//! Atomics with std's names. There is no weak compare-and-swap, since no checker fails one
//! spuriously; `update` covers its use.

pub use std::sync::atomic::Ordering;

use super::Label;
#[cfg(feature = "model")]
use crate::model::{self, AtomicOp, Object, Word};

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

/// Defines a read-modify-write that always writes.
macro_rules! modifier {
    ($method:ident, $value:ty, $combine:expr) => {
        #[inline]
        #[cfg_attr(feature = "model", track_caller)]
        pub fn $method(&self, operand: $value, order: Ordering) -> $value {
            #[cfg(feature = "model")]
            if let Some(old) = self.modify(order, Ordering::Relaxed, |v| Some($combine(v, operand)))
            {
                return old;
            }
            self.real.$method(operand, order)
        }
    };
}

macro_rules! atomic {
    ($name:ident, $value:ty, $from_bits:expr) => {
        #[doc = concat!("See [`std::sync::atomic::", stringify!($name), "`].")]
        #[derive(Debug)]
        pub struct $name {
            real: std::sync::atomic::$name,
            #[cfg(feature = "model")]
            object: Object,
        }

        #[cfg(feature = "model")]
        impl Word for std::sync::atomic::$name {
            fn get(&self) -> u64 {
                self.load(Ordering::Relaxed) as u64
            }

            fn set(&self, bits: u64) {
                self.store($from_bits(bits), Ordering::Relaxed);
            }
        }

        impl $name {
            pub const fn new(value: $value) -> Self {
                Self {
                    real: std::sync::atomic::$name::new(value),
                    #[cfg(feature = "model")]
                    object: Object::new(Label::new("atomic")),
                }
            }

            #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
            pub const fn labelled(mut self, label: Label) -> Self {
                #[cfg(feature = "model")]
                {
                    self.object = Object::new(label);
                }
                self
            }

            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn load(&self, order: Ordering) -> $value {
                #[cfg(feature = "model")]
                if let Some(bits) = model::atomic(&self.object, &self.real, AtomicOp::Load(order)) {
                    return $from_bits(bits);
                }
                self.real.load(order)
            }

            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn store(&self, value: $value, order: Ordering) {
                #[cfg(feature = "model")]
                if model::atomic(&self.object, &self.real, AtomicOp::Store(value as u64, order))
                    .is_some()
                {
                    return;
                }
                self.real.store(value, order);
            }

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
                if let Some(old) = self.modify(success, failure, |v| (v == current).then_some(new))
                {
                    return if old == current { Ok(old) } else { Err(old) };
                }
                self.real.compare_exchange(current, new, success, failure)
            }

            /// Replaces the value with `change(value)` and returns the old one. `change` must be
            /// pure: a checker sees the whole retry loop as one step.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn update(
                &self,
                set_order: Ordering,
                fetch_order: Ordering,
                change: impl Fn($value) -> $value,
            ) -> $value {
                #[cfg(feature = "model")]
                if let Some(old) = self.modify(set_order, fetch_order, |v| Some(change(v))) {
                    return old;
                }
                self.real.update(set_order, fetch_order, change)
            }

            modifier!(swap, $value, |_, new| new);
            modifier!(fetch_and, $value, std::ops::BitAnd::bitand);
            modifier!(fetch_or, $value, std::ops::BitOr::bitor);

            /// The old value, or `None` when no scheduler is running this thread.
            #[cfg(feature = "model")]
            #[track_caller]
            fn modify(
                &self,
                success: Ordering,
                failure: Ordering,
                change: impl Fn($value) -> Option<$value>,
            ) -> Option<$value> {
                let change = &|bits| change($from_bits(bits)).map(|value| value as u64);
                let op = AtomicOp::Modify { success, failure, change };
                model::atomic(&self.object, &self.real, op).map($from_bits)
            }
        }
    };
}

macro_rules! atomic_integer {
    ($name:ident, $value:ty) => {
        atomic!($name, $value, |bits: u64| bits as $value);

        impl $name {
            modifier!(fetch_add, $value, <$value>::wrapping_add);
            modifier!(fetch_sub, $value, <$value>::wrapping_sub);
            modifier!(fetch_max, $value, Ord::max);
        }
    };
}

atomic!(AtomicBool, bool, |bits: u64| bits != 0);
atomic_integer!(AtomicU32, u32);
atomic_integer!(AtomicU64, u64);
atomic_integer!(AtomicI64, i64);
atomic_integer!(AtomicUsize, usize);
