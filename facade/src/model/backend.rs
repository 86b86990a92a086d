use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use super::Object;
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
}

/// A checker that runs every actor on this OS thread, and may switch between them in any method.
pub trait Scheduler {
    /// Performs `op` on `word`, and returns the value read.
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64;
    fn fence(&self, order: Ordering, site: Site);
    /// Notes a request that a house rule is about to refuse, so that the trace ends with it.
    fn refused(&self, access: Access<'_>, hold: Hold);
    fn lock(&self, access: Access<'_>, hold: Hold) -> Grant;
    fn try_lock(&self, access: Access<'_>, hold: Hold) -> Option<Grant>;
    fn unlock(&self, access: Access<'_>, hold: Hold);
    /// A guard was dereferenced.
    fn guarded(&self, access: Access<'_>, writes: bool);
    /// A [`Plain`](super::Plain) cell is about to be read or written.
    fn plain(&self, access: Access<'_>, writes: bool);
    fn device(&self, access: Access<'_>, action: String);
    fn park(&self, site: Site);
    fn unpark(&self, actor: usize, site: Site);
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
}

#[derive(Clone, Copy)]
pub enum AtomicOp<'a> {
    Load(Ordering),
    Store(u64, Ordering),
    /// `change` returns `None` where a compare-and-swap fails.
    Modify {
        success: Ordering,
        failure: Ordering,
        change: &'a dyn Fn(u64) -> Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Shared,
    Exclusive,
    /// Exclusive, and under the spinlock rule.
    Spinning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The production lock is free, and is taken too.
    AsAsked,
    /// A seeded bug gave less than was asked for, so the production lock is left alone.
    Weakened,
}
