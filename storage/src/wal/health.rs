use latchwork_facade::sync::{AtomicBool, Label, Mutex, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::rank;

/// Whether the database may still be written. A halt lasts until it is reopened.
pub struct Health {
    /// Whoever must not miss a halt holds the lock that it was made under.
    is_halted: AtomicBool,
    cause: Mutex<Option<String>>,
}

impl Health {
    pub fn new() -> Self {
        Self {
            is_halted: AtomicBool::new(false).labelled(Label::new("halt flag")),
            cause: Mutex::new(None).labelled(rank::HALT_CAUSE),
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_halted.load(Relaxed) { Err(self.halted()) } else { Ok(()) }
    }

    #[cold]
    pub fn halted(&self) -> Error {
        Error::Halted { cause: self.cause.lock().clone().unwrap_or_default() }
    }

    /// The first cause is the one remembered.
    #[cold]
    pub fn halt(&self, cause: impl ToString) {
        let mut first = self.cause.lock();
        first.get_or_insert_with(|| cause.to_string());
        self.is_halted.store(true, Relaxed);
    }

    /// For steps that cannot be tried again, such as a sync: the retry may succeed with the data gone.
    pub fn halt_on_error<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.halt(error))
    }
}
