//! The `Thread` and `ThreadId` of builds with `model`, which can stand for an actor as well as for
//! a real thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model;

thread_local! {
    /// The name of each running actor on this OS thread that a `Builder` has named.
    static NAMES: RefCell<BTreeMap<usize, Arc<str>>> = const { RefCell::new(BTreeMap::new()) };
}

/// A handle for waking a thread, or an actor under a scheduler.
#[derive(Clone, Debug)]
pub struct Thread {
    real: std::thread::Thread,
    actor: Option<usize>,
    actor_name: Option<Arc<str>>,
}

/// See [`std::thread::ThreadId`]. Each actor has its own, although they share an OS thread. A
/// set-up and a final check have that OS thread's, which differs from every actor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(std::thread::ThreadId, Option<usize>);

impl Thread {
    pub(super) fn real(real: std::thread::Thread) -> Self {
        Self { real, actor: None, actor_name: None }
    }

    pub(super) fn current() -> Self {
        let actor = model::scheduled_actor();
        let actor_name = actor.and_then(|actor| NAMES.with_borrow(|all| all.get(&actor).cloned()));
        Self { real: std::thread::current(), actor, actor_name }
    }

    /// Makes the handle of an actor that has just been spawned.
    pub(super) fn of_actor(actor: usize, actor_name: Option<Arc<str>>) -> Self {
        Self { real: std::thread::current(), actor: Some(actor), actor_name }
    }

    /// Runs the body of a spawned actor, which knows itself by `name`.
    pub(super) fn run_named(name: Arc<str>, body: impl FnOnce()) {
        let actor = model::current_actor();
        NAMES.with_borrow_mut(|all| all.insert(actor, name));
        body();
        NAMES.with_borrow_mut(|all| all.remove(&actor));
    }

    /// The actor's number, or `None` if no scheduler runs the thread.
    #[doc(hidden)]
    pub fn actor(&self) -> Option<usize> {
        self.actor
    }

    /// See [`std::thread::Thread::id`].
    pub fn id(&self) -> ThreadId {
        ThreadId(self.real.id(), self.actor)
    }

    /// See [`std::thread::Thread::name`]. An actor has one only if a `Builder` gave it one.
    pub fn name(&self) -> Option<&str> {
        if self.actor.is_some() { self.actor_name.as_deref() } else { self.real.name() }
    }

    /// See [`std::thread::Thread::unpark`].
    #[track_caller]
    pub fn unpark(&self) {
        match model::scheduler().zip(self.actor) {
            Some((scheduler, actor)) => scheduler.unpark(actor, std::panic::Location::caller()),
            None => self.real.unpark(),
        }
    }
}
