//! Runs a future on the calling thread, so that async code can be checked without a runtime.
//!
//! ```
//! assert_eq!(latchwork_facade::future::block_on(async { 1 + 1 }), 2);
//! ```

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

/// Runs `future` to its end. It is polled again only after it has been woken, so a checker reports
/// a lost wake-up as a deadlock.
#[cfg_attr(feature = "model", track_caller)]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let signal = Arc::new(Signal::new());
    let waker = Waker::from(Arc::clone(&signal));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => signal.wait(),
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.raise();
    }
}

#[cfg(feature = "model")]
use modelled::Signal;
#[cfg(not(feature = "model"))]
use real::Signal;

#[cfg(not(feature = "model"))]
mod real {
    use crate::sync::{Condvar, Mutex};

    /// A flag that the waker raises and `block_on` waits for. Parking the thread would not do,
    /// because the future may park too, and would consume the wake-up.
    pub(super) struct Signal {
        is_raised: Mutex<bool>,
        raised: Condvar,
    }

    impl Signal {
        pub(super) fn new() -> Self {
            Self { is_raised: Mutex::new(false), raised: Condvar::new() }
        }

        pub(super) fn raise(&self) {
            *self.is_raised.lock() = true;
            self.raised.notify_one();
        }

        pub(super) fn wait(&self) {
            self.raised.wait_while(&mut self.is_raised.lock(), |is| !std::mem::take(is));
        }
    }
}

#[cfg(feature = "model")]
mod modelled {
    use std::panic::Location;

    use crate::model::{Monitor, Object, scheduler};

    /// A flag that the waker raises and `block_on` waits for, in steps that a checker sees.
    pub(super) struct Signal(Monitor<bool>);

    impl Signal {
        #[track_caller]
        pub(super) fn new() -> Self {
            Self(Monitor::new(Object::unlabelled("Waker"), false))
        }

        pub(super) fn raise(&self) {
            let site = self.0.object.access_where_made().site;
            *self.0.arrive(site) = true;
            self.0.object.release();
            self.0.note(site, || "wakes".into());
            self.0.wake();
        }

        #[track_caller]
        pub(super) fn wait(&self) {
            let site = Location::caller();
            // If the flag is already up, the future may be waking itself in a loop. Report that as
            // spinning, so that the checker lets other actors run.
            if let Some(scheduler) = scheduler().filter(|_| *self.0.state()) {
                scheduler.spin(site);
            }
            self.0.wait_for("for", None, site, |is_raised| std::mem::take(is_raised).then_some(()));
            self.0.object.acquire();
        }
    }
}
