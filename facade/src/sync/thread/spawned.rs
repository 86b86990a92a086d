//! Spawning and joining in builds with `model`. A new thread is an actor if a scheduler is running,
//! and a real thread otherwise.
#![allow(unsafe_code)]

use std::io;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::{Result, Thread};
use crate::model::{self, Body, Commuting, Monitor, Object, PanicId, Site};

/// See [`std::thread::Builder`]. The name is also the actor's.
#[derive(Debug)]
pub struct Builder {
    real: std::thread::Builder,
    name: Option<String>,
}

/// See [`std::thread::JoinHandle`].
pub struct JoinHandle<T> {
    thread: Thread,
    real: Option<std::thread::JoinHandle<()>>,
    result: Arc<Mutex<Option<Result<T>>>>,
    pub(super) completion: Arc<Completion>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Running,
    /// The body has returned, but the thread-locals have not been dropped. As in std, a scope waits
    /// only for this stage, and a join waits for the next.
    Returned,
    Ended,
}

/// How far a thread has got, for a join or a scope to wait on. It borrows nothing, so the thread
/// may still hold it after its scope has ended.
pub(super) struct Completion {
    stage: Monitor<Stage>,
    /// Released after the thread-locals' destructors have run, if there are any. A join acquires it
    /// and a scope does not, so only a join is ordered after them.
    locals: OnceLock<Object>,
    /// Set if the body panicked, with the backend's number for that panic.
    pub panic: OnceLock<Option<PanicId>>,
    pub is_joined: AtomicBool,
}

impl Completion {
    fn announce(&self, site: Site) {
        if model::has_thread_locals() {
            self.reach(Stage::Returned, &self.stage.object, "returns from", site);
            model::drop_thread_locals();
            let locals = self.locals.get_or_init(|| incidental_object(site));
            self.reach(Stage::Ended, locals, "ends", site);
        } else {
            self.reach(Stage::Ended, &self.stage.object, "ends", site);
        }
    }

    fn reach(&self, stage: Stage, ordered_by: &Object, action: &'static str, site: Site) {
        *self.stage.arrive_to_end(site) = stage;
        ordered_by.release();
        self.stage.note(site, || action);
        self.stage.wake();
    }

    fn wait_for(&self, wanted: Stage, site: Site) {
        self.stage.follow("for the end of", site, |stage| *stage >= wanted);
        self.stage.object.acquire();
        self.locals.get().filter(|_| wanted == Stage::Ended).inspect(|locals| locals.acquire());
        self.stage.note(site, || "joins");
    }

    pub(super) fn wait_for_return(&self, site: Site) {
        self.wait_for(Stage::Returned, site);
    }
}

fn incidental_object(site: Site) -> Object {
    let object = Object::made_at("thread", site);
    object.set_incidental(true);
    object
}

impl Builder {
    /// See [`std::thread::Builder::new`].
    #[expect(clippy::new_without_default, reason = "std's has none")]
    pub fn new() -> Self {
        Self { real: std::thread::Builder::new(), name: None }
    }

    /// See [`std::thread::Builder::name`].
    pub fn name(self, name: String) -> Self {
        Self { real: self.real.name(name.clone()), name: Some(name) }
    }

    /// See [`std::thread::Builder::stack_size`]. An actor ignores it, and gets at least 1 MiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { real: self.real.stack_size(bytes), ..self }
    }

    /// See [`std::thread::Builder::spawn`].
    #[track_caller]
    pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(
        self,
        body: F,
    ) -> io::Result<JoinHandle<T>> {
        // SAFETY: `body` and its result are `'static`, so they borrow nothing that could end.
        unsafe { self.spawn_borrowing(body) }
    }

    /// See [`std::thread::Builder::spawn_unchecked`].
    ///
    /// # Safety
    ///
    /// Whatever `body` and its result borrow must outlive the thread.
    #[track_caller]
    pub unsafe fn spawn_unchecked<F: FnOnce() -> T + Send, T: Send>(
        self,
        body: F,
    ) -> io::Result<JoinHandle<T>> {
        // SAFETY: the thread uses no borrow after it has returned, and the caller answers for the
        // time until then.
        unsafe { self.spawn_borrowing(body) }
    }

    /// Starts a thread whose body may borrow. If this fails or panics, the body never runs.
    ///
    /// # Safety
    ///
    /// Whatever `body` and its result borrow must stay valid until `wait_for_return` has returned
    /// on the handle's `completion`.
    #[track_caller]
    pub(super) unsafe fn spawn_borrowing<'a, T: Send + 'a>(
        self,
        body: impl FnOnce() -> T + Send + 'a,
    ) -> io::Result<JoinHandle<T>> {
        model::refuse_in_set_up("spawn a thread");
        let scheduler = model::incidental_scheduler();
        let site = Location::caller();
        let completion = Arc::new(Completion {
            stage: Monitor::new(incidental_object(site), Stage::Running),
            locals: OnceLock::new(),
            panic: OnceLock::new(),
            is_joined: AtomicBool::new(false),
        });
        let result = Arc::new(Mutex::new(None));
        let own_result = Arc::clone(&result);
        let own_completion = Arc::clone(&completion);
        let work: Box<dyn FnOnce() + Send + 'a> = Box::new(move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(body));
            if let Err(panic) = &outcome {
                own_completion.panic.get_or_init(|| model::backend()?.hold_panic(&**panic));
            }
            *own_result.lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
        });
        // SAFETY: only the lifetime changes. Calling `work` consumes it, and with it the body and
        // this thread's share of the result, before the thread announces its return. The caller
        // keeps what they borrow valid until then.
        let work = unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + 'a>, Body>(work) };
        let own_completion = Arc::clone(&completion);
        let whole: Body = Box::new(move || {
            work();
            own_completion.announce(site);
        });

        let (thread, real) = if let Some(scheduler) = scheduler {
            let access = completion.stage.object.access_at(site);
            scheduler.arrive_commuting(access, Commuting::Counting);
            let name = self.name.map(Arc::<str>::from);
            let whole = match name.clone() {
                Some(name) => Box::new(move || Thread::run_named(name, whole)),
                None => whole,
            };
            let actor = scheduler.spawn(name.as_deref(), whole, site);
            (Thread::of_actor(actor, name), None)
        } else {
            let real = match model::backend().and_then(|backend| backend.adopt()) {
                Some(run) => self.real.spawn(move || run(whole))?,
                None => self.real.spawn(whole)?,
            };
            (Thread::real(real.thread().clone()), Some(real))
        };
        Ok(JoinHandle { thread, real, result, completion })
    }
}

impl<T> JoinHandle<T> {
    /// See [`std::thread::JoinHandle::thread`].
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// See [`std::thread::JoinHandle::is_finished`].
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        let monitor = &self.completion.stage;
        let site = Location::caller();
        let has_ended = *monitor.arrive(site) != Stage::Running;
        monitor.observe_endings();
        monitor.note(site, || if has_ended { "sees the end of" } else { "sees no end of" });
        has_ended
    }

    /// See [`std::thread::JoinHandle::join`].
    #[track_caller]
    pub fn join(self) -> Result<T> {
        // A backend is told of this wait, and not of the real one that follows it. That one may go
        // on after the backend has seen the thread end, and would look like a deadlock.
        let backend = model::backend();
        if self.real.is_none() || backend.is_some() {
            self.completion.wait_for(Stage::Ended, Location::caller());
        }
        self.real.map_or(Ok(()), std::thread::JoinHandle::join)?;
        self.completion.is_joined.store(true, Relaxed);
        if let (Some(backend), Some(&Some(panic))) = (backend, self.completion.panic.get()) {
            backend.claim_panics(&[panic]);
        }
        let result = self.result.lock().unwrap_or_else(PoisonError::into_inner).take();
        result.expect("the thread has ended")
    }
}

impl<T> std::fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
