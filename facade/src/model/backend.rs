//! The traits that a checker implements, [`Backend`] and [`Scheduler`], and the types in which the
//! facade describes an operation to them.
#![allow(unsafe_code)]

use std::any::Any;
use std::borrow::Cow;
use std::cell::Cell;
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
    /// Called before each operation. If it returns `None`, the operation goes to the real atomic or
    /// lock.
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>>;
    /// Returns the number of the running actor, which tells apart the actors on this OS thread.
    fn actor(&self) -> usize;
    fn is_armed(&self, bug: &str) -> bool;
    fn mark(&self, name: &'static str, site: Site);
    fn random(&self) -> u64;
    /// Reports a broken house rule. It returns only if the run allows that rule to be broken.
    fn house_rule_broken(&self, rule: &'static str, message: String);

    /// Called for each atomic operation and lock acquisition that runs without a scheduler.
    fn let_through(&self, _access: Access<'_>, _touch: Touch) {}

    /// Called where the checked code gets a way to memory whose uses no checker sees, such as a raw
    /// pointer. `what` names the call, and the verdict repeats it.
    fn unchecked_access(&self, _what: &'static str, _site: Site) {}

    /// Returns the record of this execution's statics and tracked allocations, if one is kept.
    fn memory(&self) -> Option<&Arc<Memory>> {
        None
    }

    /// Reports that `panic` has ended the body of a spawned thread or of a scope. It is a failure
    /// unless somebody [claims](Self::claim_panics) it.
    fn hold_panic(&self, _panic: &(dyn Any + Send)) -> Option<PanicId> {
        None
    }

    /// Reports that a join or a scope hands these panics to the running thread, as one panic.
    fn claim_panics(&self, _panics: &[PanicId]) {}

    /// Returns the [tag](Object::tag) for an object that the running actor has just made. Most
    /// constructors are `const`, and cannot ask.
    fn creation_tag(&self) -> u64 {
        0
    }

    /// Implements [`set_exploration`](super::set_exploration).
    fn set_exploration(&self, _: Exploration) {}

    /// Called before and after a wait with no time limit that no scheduler takes part in.
    fn set_blocked(&self, _blocked: Option<Blocked>) {}

    /// Whether `scheduler` ever returns one.
    fn schedules(&self) -> bool {
        false
    }

    /// Whether the set-up is running. A thread spawned then would be outside the schedule, and a
    /// wait would never end, so the facade refuses both.
    fn is_setting_up(&self) -> bool {
        false
    }

    /// Whether a scheduler is running the actors. Unlike a call of `scheduler`, this call does not
    /// mean that an operation is about to happen.
    fn is_acting(&self) -> bool {
        false
    }

    /// Returns the virtual clock, or `None` if the real one is to be used.
    fn clock(self: Rc<Self>) -> Option<Rc<dyn Clock>> {
        None
    }

    /// Called in place of `scheduler` for spawning, spinning and changing a reference count. A
    /// checker refuses a scenario whose actors never interact, and these do not count as
    /// interaction.
    fn incidental_scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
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

/// Whether a checker tries the alternatives at the choices that an execution comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exploration {
    On,
    Off,
    /// For the rest of this execution, whatever is asked later.
    OffForGood,
}

/// A backend's number for a panic. See [`Backend::hold_panic`].
pub type PanicId = usize;

/// What a real thread waits for. See [`Backend::set_blocked`].
#[derive(Clone, Copy)]
pub struct Blocked {
    /// As [`Wait::what`].
    pub what: &'static str,
    pub label: Label,
    pub site: Site,
}

/// The kind of operation that [`Backend::let_through`] is told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Load,
    Write,
    Lock(Hold),
}

/// The code that a spawned thread runs.
pub type Body = Box<dyn FnOnce() + Send>;

/// Runs a [`Body`] on a newly spawned real thread. See [`Backend::adopt`].
pub type BodyRunner = Box<dyn FnOnce(Body) + Send>;

/// A checker that runs every actor on this OS thread, and may switch between them in any method.
///
/// # Safety
///
/// The facade's scoped threads rely on the following.
///
/// 1. If [`spawn`](Self::spawn) does not return, its body must never run.
/// 2. An actor's stack must stay in place for as long as any actor that it spawned can still run.
/// 3. A [`wait`](Self::wait) with no limit must not return until it is ready.
pub unsafe trait Scheduler {
    /// Performs `op` on `word`, and returns the value read.
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64;
    fn fence(&self, order: Ordering, site: Site);
    /// Records a request for a lock that a house rule is about to refuse, so that the trace ends
    /// with it.
    fn refused(&self, access: Access<'_>, hold: Hold);
    fn lock(&self, access: Access<'_>, hold: Hold) -> Grant;
    fn try_lock(&self, access: Access<'_>, hold: Hold) -> Option<Grant>;
    /// Waits for a lock with a timeout. Returns `None` if it timed out.
    fn lock_in_time(&self, access: Access<'_>, hold: Hold) -> Option<Grant>;
    /// Turns the actor's upgradable hold into an exclusive one.
    fn upgrade(&self, access: Access<'_>);
    /// Turns the actor's exclusive hold into a shared one.
    fn downgrade(&self, access: Access<'_>);
    fn unlock(&self, access: Access<'_>, hold: Hold);
    /// Checks for a data race on an access to data that is guarded by a lock, or is in a cell or a
    /// tracked allocation.
    fn guarded(&self, access: Access<'_>, writes: bool);
    /// Fails the execution, because the guard of a weakened lock is about to give out a reference
    /// that conflicts with another guard's.
    fn refuse_alias(&self, access: Access<'_>, writes: bool) -> !;
    /// Checks for a data race on an object that the actor is treating as its own, which is a write.
    /// This is no scheduling point, and no step.
    fn exclusive_access(&self, access: Access<'_>, purpose: Exclusive);
    /// Checks for a data race on a read of an atomic that is not itself atomic.
    fn unsync_load(&self, access: Access<'_>);
    /// A [`Plain`](super::Plain) cell is about to be read or written.
    fn plain(&self, access: Access<'_>, writes: bool);
    /// As `guarded`, at the end of an access to a [`Watched`](super::Watched). The end counts as coming
    /// just before the actor's last operation, since a guard often releases its lock before its pointer.
    fn end_access(&self, access: Access<'_>, writes: bool);
    /// Records an operation on a simulated device, such as a disk.
    fn device(&self, access: Access<'_>, action: String);
    /// Parks the actor. Returns false if it timed out.
    fn park(&self, patience: WaitLimit, reason: Option<String>, site: Site) -> bool;
    fn unpark(&self, actor: usize, site: Site);
    /// Ends a wait that std implements by parking, and that may therefore have used up the token of an
    /// `unpark` that was meant for a later `park`. The checker explores both.
    fn may_consume_park_token(&self, site: Site);
    /// Starts another actor, and returns its number.
    fn spawn(&self, name: Option<&str>, body: Body, site: Site) -> usize;
    /// Reports that the actor may be in a loop which only another actor can end.
    fn spin(&self, site: Site);
    /// As `spin`, for a sleep. The caller then moves the clock past the end of the sleep.
    fn sleep(&self, site: Site);
    /// Returns a number in `0..options`, for an operation on an object at which the actor has just
    /// arrived. The checker explores each of them.
    fn choose(&self, access: Access<'_>, options: usize) -> usize;
    /// Decides whether a wait on loom's `Notify` ends for no reason, and if so gives way to another actor.
    /// If that `must_come_first`, the checker has it take a step before this one does, as loom would.
    fn polls_spuriously(&self, access: Access<'_>, must_come_first: bool) -> bool;
    /// Decides whether `chance` happens now. The checker explores both answers, the first few times
    /// that each site asks.
    fn chances(&self, chance: Chance, site: Site) -> bool;

    // Channels, condition variables and the like are built from the methods below. Of these, only
    // the two that arrive and `wait` may switch to another actor.

    /// A scheduling point: other actors may run before this one goes on to use the object.
    fn arrive(&self, access: Access<'_>);
    /// As `arrive`, for an operation whose order among the others on the object does not matter
    /// unless somebody [observes](Self::observe) its effect. A checker may then try only one order.
    fn arrive_commuting(&self, access: Access<'_>, effect: Commuting);
    /// Reports that what the actor does next depends on which operations with this effect have
    /// happened to the object.
    fn observe(&self, object: &Object, effect: Commuting);
    /// Reports which waits on the object could have ended just before the operation at which the
    /// actor has arrived.
    fn note_conditions(&self, object: &Object, conditions: &dyn Fn() -> Conditions);
    /// Records a step, which `action` describes.
    fn note(&self, access: Access<'_>, action: Cow<'static, str>);
    /// Records a step that adds `change` references to the object. A loop that adds more than it
    /// drops is making progress, and is not taken for one that only waits.
    fn note_count(&self, access: Access<'_>, action: &'static str, change: i8);
    /// Orders what the actor did so far before every later `acquire` of `object`.
    fn release(&self, object: &Object);
    fn acquire(&self, object: &Object);
    /// Reports that the actor got here because of a `release` of `object`. Unlike `acquire`, this
    /// orders no memory.
    fn depend_on(&self, object: &Object);
    /// A scheduling point that returns true once the wait is ready, or false if it times out first.
    /// The scheduler asks again after each `wake` of the object.
    fn wait(&self, access: Access<'_>, wait: Wait<'_>) -> bool;
    fn wake(&self, object: &Object);
}

/// Why an actor treats an object as its own. See [`Scheduler::exclusive_access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive {
    /// As `get_mut` and `into_inner` do.
    Borrow,
    /// As `Borrow`, for the data of a lock.
    BypassLock,
    Drop,
}

/// The effect of an operation that commutes with others. See [`Scheduler::arrive_commuting`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commuting {
    /// Something ends: a thread, or a reference that keeps a value or a channel alive.
    Ending,
    /// Only a count changes, as when an `Arc` is cloned.
    Counting,
}

/// A set of conditions on an object, such as "there is room". Each kind of object gives the bits
/// their meaning.
pub type Conditions = u8;

/// What an actor waits for.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// Goes between "waits" and the object's name in a step, as "to receive from" does.
    pub what: &'static str,
    pub limit: WaitLimit,
    pub kind: WaitKind,
    /// Whether the wait can end now. It must change nothing.
    pub is_ready: &'a dyn Fn() -> bool,
}

/// How the end of a wait relates to other operations on its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// Once ready, it stays ready, and its outcome is the same whenever it ends: a join, say. The
    /// waiter must then acquire, or depend on, whatever made it ready.
    Follows,
    /// It competes with other operations, and is ready whenever this condition holds.
    Competes(Conditions),
}

/// Whether a wait can time out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitLimit {
    Endless,
    /// The wait has a timeout, of whatever length.
    Limited,
}

/// An event that may or may not happen, so that correct code must handle both cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chance {
    /// A wait times out while others could still run.
    Timeout,
    /// A waiter wakes, or a weak compare-and-swap fails, for no reason.
    Spurious,
    /// Under loom, a compare-and-swap fails on a value that is no longer the newest.
    Stale,
}

/// Describes one operation: the object, the label that it has in this operation, and the line that
/// asked for it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub object: &'a Object,
    pub label: &'a Label,
    pub site: Site,
}

/// Gives a scheduler an atomic's newest value as 64 bits, whatever the atomic's type.
pub trait Word {
    fn get(&self) -> u64;
    fn set(&self, bits: u64);

    /// Returns the number that steps show for `bits`. It must be the same in every process, so a
    /// pointer is not shown as its address.
    fn shown(&self, bits: u64) -> u64 {
        bits
    }

    /// Whether the atomic is a part of one of the facade's own types. Such an atomic is never
    /// weakened, and its owner records the steps.
    fn is_internal(&self) -> bool {
        false
    }
}

/// An operation on an atomic, with its orderings.
#[derive(Clone, Copy)]
pub enum AtomicOp<'a> {
    Load(Ordering),
    Store(u64, Ordering),
    /// A read-modify-write. `change` maps the old value to the new one, or to `None` if a
    /// compare-and-swap fails.
    Modify {
        success: Ordering,
        failure: Ordering,
        /// The value that a compare-and-swap expects.
        expected: Option<u64>,
        change: &'a dyn Fn(u64) -> Option<u64>,
        /// Given for a weak compare-and-swap. The scheduler sets it if it does not write, although
        /// `change` would.
        has_failed_spuriously: Option<&'a Cell<bool>>,
    },
}

/// The mode in which a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Shared,
    /// Compatible with shared holds, but not with another upgradable one.
    Upgradable,
    Exclusive,
    /// An exclusive hold on a spinlock, to which the rule `short-spinlock` applies.
    Spinning,
}

impl Hold {
    pub fn is_exclusive(self) -> bool {
        matches!(self, Self::Exclusive | Self::Spinning)
    }
}

/// A scheduler's answer to a request for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The request is granted. The real lock is free, and the caller takes it too.
    AsAsked,
    /// A seeded bug or the audit has skipped the lock or made it shared. The caller must not take
    /// the real lock, which another actor may hold.
    Weakened,
}
