//! The `Instant` of builds with `model`. It reads the checker's virtual clock if there is one, and
//! the real clock otherwise.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::panic::Location;
use std::sync::LazyLock;

use super::Duration;
use super::sealed::TimeLeft;
use crate::model::{self, Nanos};

/// The real clock's first reading. A virtual clock starts at zero, and this is a century earlier,
/// so that an instant which a fixture took before an execution lies in that execution's past.
const REAL_START: Nanos = -model::nanos(Duration::from_secs(100 * 365 * 24 * 60 * 60));

/// See [`std::time::Instant`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    nanos: Nanos,
}

fn real_time() -> Nanos {
    static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    REAL_START + model::nanos(START.elapsed())
}

/// Converts `length` to nanoseconds. Returns `None` if it would overflow std's `Instant`, which
/// keeps its seconds in an `i64`.
fn offset(length: Duration) -> Option<Nanos> {
    (length.as_secs() < i64::MAX.cast_unsigned()).then(|| model::nanos(length))
}

impl Instant {
    /// See [`std::time::Instant::now`].
    #[must_use]
    #[track_caller]
    pub fn now() -> Self {
        let site = Location::caller();
        Self { nanos: model::clock().map_or_else(real_time, |clock| clock.read(site)) }
    }

    /// Returns the time without recording a step, and without letting a virtual clock leap.
    pub(super) fn peek() -> Self {
        Self { nanos: model::clock().map_or_else(real_time, |clock| clock.peek()) }
    }

    /// Returns the time from `self` to `later`, or `None` if `later` is earlier. The result
    /// saturates, because a virtual clock can pass the end of a wait of `Duration::MAX`.
    pub(super) fn until(self, later: Self) -> Option<Duration> {
        let nanos = u128::try_from(later.nanos - self.nanos).ok()?;
        let Ok(seconds) = u64::try_from(nanos / 1_000_000_000) else { return Some(Duration::MAX) };
        Some(Duration::new(seconds, (nanos % 1_000_000_000) as u32))
    }

    /// See [`std::time::Instant::elapsed`].
    #[must_use]
    #[track_caller]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// See [`std::time::Instant::duration_since`].
    #[must_use]
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.saturating_duration_since(earlier)
    }

    /// See [`std::time::Instant::saturating_duration_since`].
    #[must_use]
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.checked_duration_since(earlier).unwrap_or_default()
    }

    /// See [`std::time::Instant::checked_duration_since`].
    #[must_use]
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        if let Some(clock) = model::clock() {
            clock.note_measurement(self.nanos);
        }
        earlier.until(*self)
    }

    /// See [`std::time::Instant::checked_add`].
    #[track_caller]
    pub fn checked_add(&self, length: Duration) -> Option<Self> {
        let nanos = self.nanos.checked_add(offset(length)?)?;
        if let Some(clock) = model::clock() {
            clock.note_deadline(nanos, Location::caller());
        }
        Some(Self { nanos })
    }

    /// See [`std::time::Instant::checked_sub`].
    #[track_caller]
    pub fn checked_sub(&self, length: Duration) -> Option<Self> {
        let nanos = self.nanos.checked_sub(offset(length)?)?;
        // Code that subtracts a margin from a deadline may compare the clock with the result, so
        // that counts as a deadline too.
        if let Some(clock) = model::clock() {
            clock.note_deadline(nanos, Location::caller());
        }
        Some(Self { nanos })
    }
}

impl TimeLeft for Instant {
    fn time_left(self) -> Duration {
        Self::peek().until(self).unwrap_or_default()
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[track_caller]
    fn add(self, length: Duration) -> Self {
        self.checked_add(length).expect("overflow when adding duration to instant")
    }
}

impl AddAssign<Duration> for Instant {
    #[track_caller]
    fn add_assign(&mut self, length: Duration) {
        *self = *self + length;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    #[track_caller]
    fn sub(self, length: Duration) -> Self {
        self.checked_sub(length).expect("overflow when subtracting duration from instant")
    }
}

impl SubAssign<Duration> for Instant {
    #[track_caller]
    fn sub_assign(&mut self, length: Duration) {
        *self = *self - length;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}
