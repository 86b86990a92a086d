//! Stand-ins for [`std::thread`].

mod local;

pub use std::thread::panicking;
use std::{fmt, io};

use latchwork_facade::{model, thread as facade};
pub use local::{AccessError, LocalKey};
pub(crate) use local::{drop_all_locals, drop_locals};

use crate::execution;

/// A handle to a thread of the model.
#[derive(Clone, Debug)]
pub struct Thread(facade::Thread);

/// Tells a thread from the others of its execution. The first is `ThreadId(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(usize);

/// The settings of a new thread.
#[derive(Debug)]
pub struct Builder(facade::Builder);

/// The right to wait for a thread's result.
pub struct JoinHandle<T> {
    handle: facade::JoinHandle<OnOneThread<T>>,
    thread: Thread,
}

impl<T> std::panic::UnwindSafe for JoinHandle<T> {}
impl<T> std::panic::RefUnwindSafe for JoinHandle<T> {}

/// A thread's body or its result. Loom does not ask them to be `Send`.
struct OnOneThread<T>(T);

// SAFETY: it is made only inside a model, where a new thread is a coroutine on the same OS thread.
#[expect(unsafe_code)]
unsafe impl<T> Send for OnOneThread<T> {}

impl<T> OnOneThread<T> {
    fn into_inner(self) -> T {
        self.0
    }
}

impl Thread {
    /// See [`std::thread::Thread::id`].
    pub fn id(&self) -> ThreadId {
        ThreadId(self.0.actor().unwrap_or_default())
    }

    /// The name that a [`Builder`] gave it.
    pub fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// See [`std::thread::Thread::unpark`].
    #[track_caller]
    pub fn unpark(&self) {
        execution::require();
        self.0.unpark();
    }
}

impl Builder {
    /// The settings of a thread with no name.
    #[expect(clippy::new_without_default, reason = "std's has none")]
    pub fn new() -> Self {
        Self(facade::Builder::new())
    }

    /// Names the thread, in counterexamples too.
    pub fn name(self, name: String) -> Self {
        Self(self.0.name(name))
    }

    /// It changes nothing: every thread has 8 MiB.
    pub fn stack_size(self, size: usize) -> Self {
        Self(self.0.stack_size(size))
    }

    /// As [`spawn`]. It never returns an error.
    #[track_caller]
    pub fn spawn<F, T>(self, body: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        Ok(self.start(body))
    }

    #[track_caller]
    fn start<T: 'static>(self, body: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
        execution::require();
        assert!(model::scheduled_actor().is_some(), "a static's destructor cannot start a thread");
        let body = OnOneThread(body);
        let whole = move || {
            let result = body.into_inner()();
            drop_locals();
            OnOneThread(result)
        };
        let handle = self.0.spawn(whole).expect("a coroutine needs nothing that can run out");
        JoinHandle { thread: Thread(handle.thread().clone()), handle }
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the thread to end. It never returns an error, since a thread's panic fails the test.
    #[track_caller]
    pub fn join(self) -> std::thread::Result<T> {
        execution::require();
        self.handle.join().map(OnOneThread::into_inner)
    }

    /// The thread that this waits for.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}

/// Starts a thread. It must end, whether or not it is joined.
#[track_caller]
pub fn spawn<F: FnOnce() -> T + 'static, T: 'static>(body: F) -> JoinHandle<T> {
    Builder::new().start(body)
}

/// Returns a handle to the calling thread.
#[track_caller]
pub fn current() -> Thread {
    execution::require();
    Thread(facade::current())
}

/// Blocks until this thread is unparked, or wakes spuriously.
#[track_caller]
pub fn park() {
    execution::require();
    facade::park();
}

/// Lets another thread run, if one can. A loop that waits should call it in each turn.
#[track_caller]
pub fn yield_now() {
    execution::require();
    facade::yield_now();
}
