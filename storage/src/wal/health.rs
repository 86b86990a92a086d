//! The halt flag, which stops all further changes after a failure that cannot be retried safely.

use latchwork_facade::sync::{AtomicBool, Label, Mutex, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::rank;

/// Records whether the database has *halted*, and why. A halted database refuses every write until
/// it is reopened, when recovery brings it back to a known state.
///
/// After a halt, no change to a page, write or sync of the log, or checkpoint can begin. Two
/// harmless things go on: eviction writes back pages whose log is already durable, and aborts
/// append their records to the tail, which is never written.
pub struct Health {
    /// Relaxed ordering is enough. A thread that must not miss a halt first takes the lock or latch
    /// under which the failure happened, and that orders its load after the store. A sync of the
    /// log holds no lock, but its leader sets the flag before `SyncLeader::drop` takes
    /// `is_syncing`, which the next leader takes too.
    is_halted: AtomicBool,
    cause: Mutex<Option<String>>,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            is_halted: AtomicBool::new(false).labelled(Label::new("halt flag")),
            cause: Mutex::new(None).labelled(rank::HALT_CAUSE),
        }
    }
}

impl Health {
    /// Fails with [`Error::Halted`] if the database has halted.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_halted.load(Relaxed) { Err(self.halted()) } else { Ok(()) }
    }

    /// Returns the error that reports the halt.
    #[cold]
    pub fn halted(&self) -> Error {
        Error::Halted { cause: self.cause.lock().clone().unwrap_or_default() }
    }

    /// Halts the database. If it has already halted, the first cause is kept.
    #[cold]
    pub fn halt(&self, cause: impl ToString) {
        let mut first = self.cause.lock();
        first.get_or_insert_with(|| cause.to_string());
        self.is_halted.store(true, Relaxed);
    }

    /// Halts the database if `result` is an error, and passes `result` on. Use it for a step that
    /// must not be retried. A second sync, for example, may succeed although the first lost the
    /// data.
    pub fn halt_on_error<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.halt(error))
    }
}
