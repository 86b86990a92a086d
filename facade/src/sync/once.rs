#[cfg(feature = "model")]
use super::{AtomicBool, Label, Ordering};

/// A value that is set once and then read without a lock. See [`std::sync::OnceLock`].
pub struct OnceLock<T> {
    real: std::sync::OnceLock<T>,
    /// What a checker sees of it.
    #[cfg(feature = "model")]
    is_set: AtomicBool,
}

impl<T> OnceLock<T> {
    pub const fn new() -> Self {
        Self {
            real: std::sync::OnceLock::new(),
            #[cfg(feature = "model")]
            is_set: AtomicBool::new(false).labelled(Label::new("once")),
        }
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn get(&self) -> Option<&T> {
        #[cfg(feature = "model")]
        if !self.is_set.load(Ordering::Acquire) {
            return None;
        }
        self.real.get()
    }

    /// Gives the value back if there is one already.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn set(&self, value: T) -> Result<(), T> {
        let outcome = self.real.set(value);
        #[cfg(feature = "model")]
        self.is_set.swap(true, Ordering::AcqRel);
        outcome
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}
