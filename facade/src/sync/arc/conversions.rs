//! The traits that make an `Arc` out of something else.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync as real;

use super::Arc;

/// The types that `Arc::make_mut` accepts. It stands in for std's unstable `CloneToUninit`.
pub trait CloneOnWrite {
    /// Clones the value into an allocation of its own.
    fn clone_to_arc(&self) -> real::Arc<Self>;
    /// Calls std's `make_mut`.
    fn make_mut(this: &mut real::Arc<Self>) -> &mut Self;
}

impl<T: Clone> CloneOnWrite for T {
    fn clone_to_arc(&self) -> real::Arc<Self> {
        real::Arc::new(self.clone())
    }

    fn make_mut(this: &mut real::Arc<Self>) -> &mut Self {
        real::Arc::make_mut(this)
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $from:ty => $to:ty),+) => {$(
        impl<$($generics)*> From<$from> for Arc<$to> {
            #[track_caller]
            fn from(value: $from) -> Self {
                Self::fresh(value.into())
            }
        }
    )+};
}

/// Implements what slices and the kinds of string have in common.
macro_rules! unsized_values {
    ($([$($generics:tt)*] $value:ty),+) => {$(
        conversions!([$($generics)*] &$value => $value, [$($generics)*] &mut $value => $value);

        impl<$($generics)*> CloneOnWrite for $value {
            fn clone_to_arc(&self) -> real::Arc<Self> {
                self.into()
            }

            fn make_mut(this: &mut real::Arc<Self>) -> &mut Self {
                real::Arc::make_mut(this)
            }
        }
    )+};
}

unsized_values!([T: Clone] [T], [] str, [] CStr, [] OsStr, [] Path);
conversions!([T] T => T, [T: ?Sized] Box<T> => T);
conversions!([T] Vec<T> => [T], [T, const N: usize] [T; N] => [T]);
conversions!([] String => str, [] CString => CStr, [] OsString => OsStr, [] PathBuf => Path);

impl<'a, B: ToOwned + ?Sized> From<Cow<'a, B>> for Arc<B>
where
    Self: From<&'a B> + From<B::Owned>,
{
    #[track_caller]
    fn from(value: Cow<'a, B>) -> Self {
        match value {
            Cow::Borrowed(borrowed) => Self::from(borrowed),
            Cow::Owned(owned) => Self::from(owned),
        }
    }
}

impl From<Arc<str>> for Arc<[u8]> {
    fn from(text: Arc<str>) -> Self {
        Self(Arc::into_real(text).into())
    }
}

impl<T, const N: usize> TryFrom<Arc<[T]>> for Arc<[T; N]> {
    type Error = Arc<[T]>;

    fn try_from(slice: Arc<[T]>) -> Result<Self, Arc<[T]>> {
        Arc::into_real(slice).try_into().map(Self).map_err(Arc)
    }
}

impl<T> FromIterator<T> for Arc<[T]> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::fresh(real::Arc::from_iter(elements))
    }
}

impl<T: Default> Default for Arc<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// std's empty values share one allocation. These have one each, since a checker knows an `Arc` by
/// its address.
macro_rules! empty_defaults {
    ($([$($generics:tt)*] $value:ty),+) => {$(
        impl<$($generics)*> Default for Arc<$value> {
            #[track_caller]
            fn default() -> Self {
                Self::from(Box::<$value>::default())
            }
        }
    )+};
}

empty_defaults!([T] [T], [] str, [] CStr);

impl<T: ?Sized> Default for Pin<Arc<T>>
where
    Arc<T>: Default,
{
    #[track_caller]
    fn default() -> Self {
        // SAFETY: each `default` above makes a new allocation, so this is as `Arc::pin`.
        unsafe { Pin::new_unchecked(Arc::default()) }
    }
}
