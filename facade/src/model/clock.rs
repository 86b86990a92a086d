//! The virtual clock that a checker may offer, and the timers that move it.

use std::rc::Rc;
use std::time::Duration;

use super::{Site, backend};

/// A time on a clock, in nanoseconds. It has room for billions of waits of `Duration::MAX`.
pub type Nanos = i128;

pub const fn nanos(length: Duration) -> Nanos {
    length.as_nanos().cast_signed()
}

/// One execution's time, which starts at zero and never goes back. Only `read` switches actors.
pub trait Clock {
    /// Returns the time to the checked code. The checker may first make it leap forward.
    fn read(&self, site: Site) -> Nanos;
    /// Returns the time, without a leap or a step.
    fn peek(&self) -> Nanos;
    /// Moves the clock past `end`, because a sleep or a wait has lasted until then.
    fn pass(&self, end: Nanos);
    /// Reports a time that the checked code has computed, and may compare the clock with.
    fn note_deadline(&self, deadline: Nanos, site: Site);
    /// Reports that the checked code has measured a `Duration` that ends at `end`. No checker can
    /// see what it then compares that `Duration` with.
    fn note_measurement(&self, end: Nanos);
}

/// Returns the virtual clock, or `None` if the real one is in use.
pub(crate) fn clock() -> Option<Rc<dyn Clock>> {
    backend()?.clock()
}

/// The virtual time at which a sleep or a timed wait ends. It does nothing if there is no virtual
/// clock.
pub(crate) struct Timer(Option<Nanos>);

impl Timer {
    pub(crate) fn start(length: Duration) -> Self {
        Self(clock().map(|clock| clock.peek() + nanos(length)))
    }

    /// Moves the virtual clock past the end, because the time has run out.
    pub(crate) fn expire(self) {
        if let Some((clock, end)) = clock().zip(self.0) {
            clock.pass(end);
        }
    }

    /// Runs `wait`, which returns `None` if it times out. In that case, moves the virtual clock on
    /// by `limit`.
    pub(crate) fn around<T>(limit: Duration, wait: impl FnOnce() -> Option<T>) -> Option<T> {
        let timer = Self::start(limit);
        let answer = wait();
        if answer.is_none() {
            timer.expire();
        }
        answer
    }
}
