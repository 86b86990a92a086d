//! Holds a standby's new transactions back while replay catches up (rule 4 in `replay`).

use latchwork_facade::mark;
use latchwork_facade::sync::{AtomicBool, Condvar, Label, Mutex, Ordering::Relaxed};
use latchwork_facade::time::{Duration, Instant};
use latchwork_storage::rank;

pub(crate) struct ReaderGate {
    /// When the gate opens by itself, or `None` if replay has opened it.
    closed_until: Mutex<Option<Instant>>,
    has_opened: Condvar,
    /// Spares readers the lock while the gate is open. It is only a hint: a reader that slips
    /// through costs replay one more wait.
    may_be_closed: AtomicBool,
}

impl ReaderGate {
    pub(crate) fn new() -> Self {
        Self {
            closed_until: Mutex::new(None).labelled(rank::READER_GATE),
            has_opened: Condvar::new().labelled(Label::new("opening of the reader gate")),
            may_be_closed: AtomicBool::new(false).labelled(Label::new("closed-gate flag")),
        }
    }

    /// Waits until the gate is open. One that closes again meanwhile does not lengthen the wait.
    #[inline]
    pub(crate) fn pass(&self) {
        if self.may_be_closed.load(Relaxed) {
            self.wait();
        }
    }

    #[cold]
    fn wait(&self) {
        let mut closed_until = self.closed_until.lock();
        let Some(deadline) = *closed_until else { return };
        mark!("reader held back");
        while closed_until.is_some() {
            if self.has_opened.wait_until(&mut closed_until, deadline).timed_out() {
                return;
            }
        }
    }

    /// Closes the gate from `now`, unless it is closed already.
    pub(super) fn close_for(&self, now: Instant, length: Duration) {
        let mut closed_until = self.closed_until.lock();
        if closed_until.is_none_or(|until| until <= now) {
            *closed_until = Some(now + length);
            self.may_be_closed.store(true, Relaxed);
        }
    }

    pub(super) fn open(&self) {
        if self.closed_until.lock().take().is_some() {
            self.may_be_closed.store(false, Relaxed);
            self.has_opened.notify_all();
        }
    }
}
