//! Spawned tasks. Each has a thread of its own, so a checker tries every way in which an executor
//! with many threads could interleave them.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::block_on;
use crate::sync::{Mutex, unmodelled::Arc};
use crate::thread;

/// A future for a task's output, or for its panic. Dropping it lets the task run on.
pub struct JoinHandle<T> {
    /// `None` once the output has been taken.
    thread: Option<thread::JoinHandle<T>>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    has_ended: bool,
    /// The waker from the handle's latest poll.
    waker: Option<Waker>,
}

/// Starts running `future` beside the caller. In a scenario a task is an actor, so it must end, and
/// the set-up may not spawn one.
#[cfg_attr(feature = "model", track_caller)]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let progress = Arc::new(Mutex::new(Progress::default()));
    let own_progress = Arc::clone(&progress);
    let run = move || {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| block_on(future)));
        let mut progress = own_progress.lock();
        progress.has_ended = true;
        let waker = progress.waker.take();
        drop(progress);
        waker.into_iter().for_each(Waker::wake);
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
    };
    let thread = thread::Builder::new().name("task".to_owned()).spawn(run);
    JoinHandle { thread: Some(thread.expect("failed to spawn a task's thread")), progress }
}

impl<T> Future for JoinHandle<T> {
    type Output = thread::Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut progress = self.progress.lock();
        if !progress.has_ended {
            progress.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(progress);
        // The future has ended, so this waits only for its thread to exit.
        Poll::Ready(self.thread.take().expect("a task's handle was polled after its end").join())
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
