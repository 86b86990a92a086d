//! Memory whose accesses last from one call to another, and are checked for races at both ends.

use std::panic::Location;

use super::{DataObject, Object, Site, scheduler};

/// Stands for some memory. Making it and dropping it are writes.
pub struct Watched(DataObject);

/// An access that has begun. It may outlive the [`Watched`] that it came from.
pub struct OpenAccess {
    object: Object,
    site: Site,
    writes: bool,
}

impl Watched {
    /// Steps name it by its `kind` and the caller's line.
    #[track_caller]
    pub fn new(kind: &'static str) -> Self {
        let object = DataObject::unlabelled(kind);
        object.report_creation();
        Self(object)
    }

    /// Begins a read or a write, which ends when the result is dropped.
    #[track_caller]
    pub fn open(&self, writes: bool) -> OpenAccess {
        let site = Location::caller();
        scheduler().inspect(|scheduler| scheduler.plain(self.0.access_at(site), writes));
        OpenAccess { object: self.0.alias(), site, writes }
    }
}

impl OpenAccess {
    /// Tells its memory from all other, in this execution and in any other.
    pub fn memory_id(&self) -> u64 {
        self.object.tag()
    }
}

impl Drop for OpenAccess {
    fn drop(&mut self) {
        if let Some(scheduler) = scheduler() {
            scheduler.end_access(self.object.access_at(self.site), self.writes);
        }
    }
}
