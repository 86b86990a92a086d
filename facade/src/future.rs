//! Runs futures, on the calling thread or as tasks, so that async code can be checked without a runtime.
//!
//! ```
//! use latchwork_facade::future::{block_on, spawn};
//!
//! let task = spawn(async { 1 + 1 });
//! assert_eq!(block_on(async { task.await.unwrap() + 1 }), 3);
//! ```

mod task;
mod waker;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

pub use task::{JoinHandle, spawn};
pub use waker::{ArcWake, waker};

/// Runs `future` to its end. A checker reports a lost wake-up as a deadlock. It also polls the future
/// when nothing has woken it, as `join!` and `select!` do.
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

    use crate::model::{Chance, Conditions, Monitor, Object, WaitKind, current_actor, scheduler};

    const RAISED: Conditions = 1;

    /// A flag that the waker raises and `block_on` waits for, in steps that a checker sees.
    pub(super) struct Signal {
        flag: Monitor<Flag>,
        waiter: usize,
    }

    #[derive(Default)]
    struct Flag {
        is_raised: bool,
        is_raised_by_waiter: bool,
    }

    impl Signal {
        #[track_caller]
        pub(super) fn new() -> Self {
            let conditions = |flag: &Flag| if flag.is_raised { RAISED } else { 0 };
            let object = Object::unlabelled("Waker");
            let flag = Monitor::with_conditions(object, Flag::default(), conditions);
            Self { flag, waiter: current_actor() }
        }

        pub(super) fn raise(&self) {
            let site = self.flag.object.access_where_made().site;
            let mut flag = self.flag.arrive(site);
            flag.is_raised = true;
            flag.is_raised_by_waiter |= current_actor() == self.waiter;
            drop(flag);
            self.flag.object.release();
            self.flag.note(site, || "wakes");
            self.flag.wake();
        }

        #[track_caller]
        pub(super) fn wait(&self) {
            let site = Location::caller();
            if let Some(scheduler) = scheduler() {
                if self.flag.state().is_raised_by_waiter {
                    // A future that wakes itself may be polling in a loop, so let other actors run.
                    scheduler.spin(site);
                } else if scheduler.chances(Chance::Spurious, site) {
                    return self.flag.note(site, || "polls again with no wake-up from");
                }
            }
            let lower = |flag: &mut Flag| Some(std::mem::take(flag));
            let wait = ("for", WaitKind::Competes(RAISED));
            self.flag.wait_for(wait, None, site, |flag| flag.is_raised, lower);
            self.flag.object.acquire();
        }
    }
}
