#[cfg(feature = "model")]
use super::{AtomicBool, Label, Ordering};

/// A value that is set once and then read without a lock. See [`std::sync::OnceLock`].
pub struct OnceLock<T> {
    real: std::sync::OnceLock<T>,
    /// What a checker sees of it.
    #[cfg(feature = "model")]
    is_set: AtomicBool,
    /// One that a set-up filled is a constant, and reading it is no step.
    #[cfg(feature = "model")]
    predates_actors: std::sync::atomic::AtomicBool,
}

impl<T> OnceLock<T> {
    pub const fn new() -> Self {
        Self {
            real: std::sync::OnceLock::new(),
            #[cfg(feature = "model")]
            is_set: AtomicBool::new(false).labelled(Label::new("once")),
            #[cfg(feature = "model")]
            predates_actors: std::sync::atomic::AtomicBool::new(false),
        }
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn get(&self) -> Option<&T> {
        #[cfg(feature = "model")]
        if !self.predates_actors.load(Ordering::Relaxed) && !self.is_set.load(Ordering::Acquire) {
            return None;
        }
        self.real.get()
    }

    /// Gives the value back if there is one already.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn set(&self, value: T) -> Result<(), T> {
        let outcome = self.real.set(value);
        #[cfg(feature = "model")]
        if !self.is_set.swap(true, Ordering::AcqRel) {
            self.predates_actors.store(crate::model::scheduler().is_none(), Ordering::Relaxed);
        }
        outcome
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}
