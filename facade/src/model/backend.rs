#![allow(unsafe_code)]

use std::any::Any;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Clock, Memory, Object};
use crate::sync::Label;

/// A place in the checked source.
pub type Site = &'static Location<'static>;

/// What every checker provides, including the one that runs real threads.
pub trait Backend {
    /// Asked before each operation. `None` lets it through to the real atomic or lock.
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>>;
    /// Tells apart the actors that share this OS thread.
    fn actor(&self) -> usize;
    fn is_armed(&self, bug: &str) -> bool;
    fn mark(&self, name: &'static str, site: Site);
    fn random(&self) -> u64;
    /// A house rule was broken. Returns only if the run is to explore past it.
    fn house_rule_broken(&self, rule: &'static str, message: String);

    /// Hears of each atomic operation and each acquisition that no scheduler has taken.
    fn let_through(&self, _access: Access<'_>, _touch: Touch) {}

    /// Where this execution's statics and tracked allocations are accounted for.
    fn memory(&self) -> Option<&Arc<Memory>> {
        None
    }

    /// Whether the actors are yet to start, so that a thread would escape and a wait never end.
    fn is_setting_up(&self) -> bool {
        false
    }

    /// Whether a scheduler is running the actors. Unlike `scheduler`, asking counts as no operation.
    fn is_acting(&self) -> bool {
        false
    }

    /// `None` leaves time real.
    fn clock(self: Rc<Self>) -> Option<Rc<dyn Clock>> {
        None
    }

    /// Asked in place of `scheduler` for spawning, spinning and counting references, which alone do
    /// not show that a scenario explores anything.
    fn scheduler_in_passing(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.scheduler()
    }

    /// Called before a real thread is spawned from this one. The new thread passes its body to the
    /// function returned, which may install a backend around it.
    ///
    /// The body may borrow from a scope, so the backend gets it only once the thread has started
    /// and the scope is certain to wait for it.
    fn adopt(&self) -> Option<BodyRunner> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Load,
    Write,
    Lock(Hold),
}

/// All that a spawned thread does.
pub type Body = Box<dyn FnOnce() + Send>;

/// Runs a [`Body`] on a newly spawned real thread. See [`Backend::adopt`].
pub type BodyRunner = Box<dyn FnOnce(Body) + Send>;

/// A checker that runs every actor on this OS thread, and may switch between them in any method.
///
/// # Safety
///
/// The facade's locks and scoped threads rely on the following.
///
/// 1. [`Grant::Weakened`] gives a guard that excludes nobody. A scheduler may return it only in a
///    process that exists to find the resulting race, and must check for it in
///    [`guarded`](Self::guarded).
/// 2. If [`spawn`](Self::spawn) does not return, its body must never run.
/// 3. An actor's stack must stay in place for as long as any actor that it spawned can still run.
pub unsafe trait Scheduler {
    /// Performs `op` on `word`, and returns the value read.
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64;
    fn fence(&self, order: Ordering, site: Site);
    /// Notes a request that a house rule is about to refuse, so that the trace ends with it.
    fn refused(&self, access: Access<'_>, hold: Hold);
    fn lock(&self, access: Access<'_>, hold: Hold) -> Grant;
    fn try_lock(&self, access: Access<'_>, hold: Hold) -> Option<Grant>;
    /// `None` if it timed out.
    fn lock_in_time(&self, access: Access<'_>, hold: Hold) -> Option<Grant>;
    /// Turns the actor's upgradable hold into an exclusive one.
    fn upgrade(&self, access: Access<'_>);
    fn unlock(&self, access: Access<'_>, hold: Hold);
    /// A guard was dereferenced.
    fn guarded(&self, access: Access<'_>, writes: bool);
    /// A [`Plain`](super::Plain) cell is about to be read or written.
    fn plain(&self, access: Access<'_>, writes: bool);
    fn device(&self, access: Access<'_>, action: String);
    /// False if it timed out.
    fn park(&self, patience: Patience, reason: Option<String>, site: Site) -> bool;
    fn unpark(&self, actor: usize, site: Site);
    /// Starts another actor, and returns its number.
    fn spawn(&self, name: Option<&str>, body: Body, site: Site) -> usize;
    /// Fails the execution. No actor runs again, and this one unwinds no further.
    fn panicked(&self, panic: &(dyn Any + Send)) -> !;
    /// The actor may be in a loop that only another can end.
    fn spin(&self, site: Site);
    /// As `spin`, just before the clock passes the end of a sleep.
    fn sleep(&self, site: Site);
    /// Each of `0..options` in turn.
    fn choose(&self, options: usize) -> usize;
    /// Whether this happens now. Both answers are explored, the first few times at each site.
    fn chances(&self, chance: Chance, site: Site) -> bool;

    // Channels, condition variables and the like are made of the rest. Only `arrive` and `wait`
    // switch actors.

    /// A scheduling point.
    fn arrive(&self, access: Access<'_>);
    /// Records a step in these words.
    fn note(&self, access: Access<'_>, action: String);
    /// Orders what the actor did so far before every later `acquire` of `object`.
    fn release(&self, object: &Object);
    fn acquire(&self, object: &Object);
    /// Blocks until `wake`, and returns false if it timed out. `what` is as in "waits to receive from".
    fn wait(&self, access: Access<'_>, what: &'static str, patience: Patience) -> bool;
    fn wake(&self, object: &Object);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Endless,
    /// The wait has a timeout, of whatever length.
    Limited,
}

/// What may happen at any time, and must not be counted on either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chance {
    /// A wait times out while others could still run.
    Timeout,
    /// A waiter wakes, or a weak compare-and-swap fails, for no reason.
    Spurious,
    /// A compare-and-swap fails on a value that is no longer the newest.
    Stale,
}

/// One operation's object, the role it has in that operation, and where it was asked for.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub object: &'a Object,
    pub label: Label,
    pub site: Site,
}

/// An atomic's newest value, whatever its type.
pub trait Word {
    fn get(&self) -> u64;
    fn set(&self, bits: u64);

    /// The value as steps show it, which must be the same in every process.
    fn shown(&self, bits: u64) -> u64 {
        bits
    }

    /// True inside one of the facade's own types: it is never weakened, and notes its own steps.
    fn is_internal(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub enum AtomicOp<'a> {
    Load(Ordering),
    Store(u64, Ordering),
    /// `change` returns `None` where a compare-and-swap fails.
    Modify {
        success: Ordering,
        failure: Ordering,
        /// What a compare-and-swap compares with.
        expected: Option<u64>,
        change: &'a dyn Fn(u64) -> Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Shared,
    /// Shared, but not with another of its kind.
    Upgradable,
    Exclusive,
    /// Exclusive, and under the spinlock rule.
    Spinning,
}

impl Hold {
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Exclusive | Self::Spinning)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The production lock is free, and is taken too.
    AsAsked,
    /// A seeded bug gave less than was asked for, so the production lock is left alone.
    Weakened,
}
