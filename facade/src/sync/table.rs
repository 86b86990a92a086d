//! Large arrays of atomics that take up memory only where they have been written. They are for
//! the kernel, and carry no promise.
#![allow(unsafe_code)]

use super::{Label, Ordering};
#[cfg(feature = "model")]
use crate::model::{self, AtomicOp, Object};

/// The identities of a table's elements. Each is made when a scheduler first needs it, since a
/// table is large and an execution uses little of it.
#[cfg(feature = "model")]
struct ElementObjects {
    label: Label,
    made: std::sync::Mutex<std::collections::BTreeMap<usize, std::sync::Arc<Object>>>,
}

#[cfg(feature = "model")]
impl ElementObjects {
    #[track_caller]
    fn perform(&self, index: usize, word: &dyn model::Word, op: AtomicOp<'_>) -> Option<u64> {
        if model::scheduler().is_none() {
            model::rules::after_shared_access(&self.label);
            return None;
        }
        let make = || Object::new(self.label.at(index as u32)).into();
        let object =
            self.made.lock().expect("it cannot panic").entry(index).or_insert_with(make).clone();
        model::atomic(&object, word, op)
    }
}

macro_rules! table {
    ($name:ident, $atomic:ident, $value:ty) => {
        #[doc = concat!("A fixed number of [`", stringify!($atomic), "`](super::", stringify!($atomic), "), all zero at first.")]
        pub struct $name {
            real: Box<[std::sync::atomic::$atomic]>,
            #[cfg(feature = "model")]
            objects: ElementObjects,
        }

        impl $name {
            /// Makes a table of `length` zeros. Steps name each element by `label` and its index.
            #[cfg_attr(not(feature = "model"), allow(unused_variables))]
            pub fn zeroed(length: usize, label: Label) -> Self {
                Self {
                    // SAFETY: an atomic integer is laid out as its integer, for which zero is
                    // valid.
                    real: unsafe { Box::new_zeroed_slice(length).assume_init() },
                    #[cfg(feature = "model")]
                    objects: ElementObjects { label, made: Default::default() },
                }
            }

            /// Loads an element. Returns `None` if `index` is out of bounds.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn load(&self, index: usize, order: Ordering) -> Option<$value> {
                let word = self.real.get(index)?;
                #[cfg(feature = "model")]
                if let Some(bits) = self.objects.perform(index, word, AtomicOp::Load(order)) {
                    return Some(bits as $value);
                }
                Some(word.load(order))
            }

            /// Stores to an element. Panics if `index` is out of bounds.
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            pub fn store(&self, index: usize, value: $value, order: Ordering) {
                let word = &self.real[index];
                #[cfg(feature = "model")]
                if self.objects.perform(index, word, AtomicOp::Store(value.into(), order)).is_some() {
                    return;
                }
                word.store(value, order);
            }
        }
    };
}

table!(AtomicU32Table, AtomicU32, u32);
table!(AtomicU64Table, AtomicU64, u64);
