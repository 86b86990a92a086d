//! The monotonic clock, with the names of [`std::time`].
//!
//! Under every checker but `threads` the clock is virtual. It stands still, except that:
//!
//! - a sleep, or a wait that times out, leaves it past the end of that sleep or wait;
//! - at each reading the checker also tries a leap past each deadline that has been computed, and
//!   a leap of years.
//!
//! So a deadline loop ends without really waiting, and both sides of the deadline are explored.
//! On real threads, and with no checker running, the clock is the real one.
//!
//! ```
//! use latchwork_facade::thread;
//! use latchwork_facade::time::{Duration, Instant};
//!
//! let deadline = Instant::now() + Duration::from_millis(1);
//! while let Some(left) = deadline.checked_duration_since(Instant::now()) {
//!     thread::park_timeout(left);
//! }
//! assert!(Instant::now() >= deadline);
//! ```

#[cfg(feature = "model")]
mod instant;

pub use std::time::Duration;

#[cfg(feature = "model")]
pub use instant::Instant;

// This is an alias and not a re-export, which clippy's ban on std's type would apply to as well.
/// See [`std::time::Instant`].
#[cfg(not(feature = "model"))]
pub type Instant = std::time::Instant;

/// The time at which a wait gives up: either the facade's [`Instant`] or std's.
pub trait Deadline: sealed::TimeLeft {}

impl<T: sealed::TimeLeft> Deadline for T {}

pub(crate) mod sealed {
    pub trait TimeLeft: Copy {
        /// Returns the time until the deadline, or zero once it has passed.
        fn time_left(self) -> super::Duration;
    }
}

impl sealed::TimeLeft for std::time::Instant {
    fn time_left(self) -> Duration {
        // A scheduler tries both the timeout and the wake-up, whatever the wait's length. A length
        // taken from real time would move the virtual clock differently in each run, and then no
        // execution could be replayed.
        #[cfg(feature = "model")]
        if crate::model::scheduled_actor().is_some() {
            return Duration::ZERO;
        }
        self.saturating_duration_since(Self::now())
    }
}

/// Returns a function that tells how much of `limit` is left, counting from this call. It is for
/// the facade's own waits: a checker does not treat it as a reading of the clock.
pub(crate) fn countdown(limit: Duration) -> impl Fn() -> Duration {
    #[cfg(feature = "model")]
    let now = Instant::peek;
    #[cfg(not(feature = "model"))]
    let now = Instant::now;
    let start = now();
    #[cfg(feature = "model")]
    return move || limit.saturating_sub(start.until(now()).unwrap_or_default());
    #[cfg(not(feature = "model"))]
    move || limit.saturating_sub(now() - start)
}
