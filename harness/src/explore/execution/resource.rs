//! The shared state that an operation can depend on, for a checker that needs to know which
//! operations commute.
//!
//! Whatever one actor can change and another can observe must be a resource here, and each use of
//! it must be reported with `Execution::uses`, after any scheduling point that comes before
//! it. A use that is left out hides schedules from the automatic focus.

use super::ObjectId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    /// An atomic's value, who holds a lock, or the state of a channel, a park token or the like.
    Object(ObjectId),
    /// The plain memory in a cell or an allocation, or under a lock.
    Data(ObjectId),
    /// Whether a lock is held. Only a loom test tells this from the lock's other uses: an unlock
    /// conflicts only with a try-lock, so the first counts as a read and the second as a write.
    Held(ObjectId),
    /// A part of the simulated disk that has this serial number.
    Disk(u64, DiskPart),
    Clock,
    /// The series of random numbers that the actors draw from.
    Random,
    /// The list that gives a new thread its number and its name.
    Actors,
    /// The one order of all `SeqCst` fences.
    SeqCstFences,
    /// The order in which the calls of a [`History`](crate::History) begin and end.
    CallOrder,
    /// All the state that a scenario shares outside the facade and has declared.
    Unmodelled,
    /// What any operation may change, such as who can run. A use conflicts with every operation.
    Everything,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DiskPart {
    /// The names, and the lock on them.
    Directory,
    /// The contents and the length of the file with this inode.
    File(usize),
    /// The faults that are planned, and those that have struck.
    Faults,
}

/// Two uses conflict if they are of one resource and either writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Use {
    pub resource: Resource,
    pub writes: bool,
    /// It is a load, for which the checker also tries every older value that it could return.
    pub may_be_stale: bool,
}

impl Use {
    pub(crate) fn new(resource: Resource, writes: bool) -> Self {
        Self { resource, writes, may_be_stale: false }
    }
}
