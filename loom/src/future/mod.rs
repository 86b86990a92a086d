//! Runs futures in a model. It needs the feature `futures`.

mod atomic_waker;

use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

pub use atomic_waker::AtomicWaker;
use latchwork_facade::model::Site;

use crate::leaks::{Leak, Ticket};
use crate::sync::{Notify, Waiter};

/// What a waker of [`block_on`] points to. Cloning and dropping one orders nothing, and is no step.
struct Task {
    notify: Notify,
    site: Site,
    _ticket: Ticket,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify.notify_at(self.site);
    }
}

/// Runs `future` to its end, on this thread. A lost wake-up is a deadlock. The future may also be
/// polled once when nothing has woken it.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let notify = Notify::of_kind("Waker");
    let task =
        Arc::new(Task { notify, site: Location::caller(), _ticket: Ticket::new(Leak::Waker) });
    let waker = Waker::from(Arc::clone(&task));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => task.notify.wait_as(Waiter::Executor),
        }
    }
}
