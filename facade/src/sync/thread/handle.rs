//! The `Thread` and `ThreadId` of builds with `model`, which can stand for an actor as well as for
//! a real thread.

use crate::model;

/// A handle for waking a thread, or an actor under a scheduler.
#[derive(Clone, Debug)]
pub struct Thread {
    real: std::thread::Thread,
    /// The actor's number, or `None` if no scheduler runs the thread.
    actor: Option<usize>,
}

/// See [`std::thread::ThreadId`]. Each actor has its own, although they share an OS thread. A
/// set-up and a final check have that OS thread's, which differs from every actor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(std::thread::ThreadId, Option<usize>);

impl Thread {
    pub(super) fn new(real: std::thread::Thread, actor: Option<usize>) -> Self {
        Self { real, actor }
    }

    /// See [`std::thread::Thread::id`].
    pub fn id(&self) -> ThreadId {
        ThreadId(self.real.id(), self.actor)
    }

    /// See [`std::thread::Thread::name`]. For an actor, it is the name of the OS thread that it
    /// runs on.
    pub fn name(&self) -> Option<&str> {
        self.real.name()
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
