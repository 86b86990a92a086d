//! The simulated disk's limits: its capacity, and how many files may be open at once.

use std::io;

use latchwork_facade::disk::out_of_descriptors;

use super::state::Inode;
use super::{DiskPart, Machine, SimDisk};
use crate::explore::hooks;
use crate::types::disk_event::{DiskEvent, Fault};

#[derive(Clone, Copy, Default, Hash)]
pub(super) struct Limits {
    capacity: Option<u64>,
    descriptors: Option<usize>,
}

impl Machine {
    fn used_bytes(&self) -> u64 {
        self.state.used_bytes(self.open_files.iter().copied())
    }
}

impl SimDisk {
    /// Limits the total length of the files to `bytes`, or with `None` lifts the limit.
    ///
    /// Unlike after [`Fault::Full`], space that is freed can be used again. The limit passes to
    /// copies of the disk, and outlasts [`heal`](Self::heal) and restarts. An operation that it
    /// refuses counts as [`struck`](Self::struck) by `Fault::Full`.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.write_part(DiskPart::Faults).limits.capacity = bytes;
    }

    /// Returns what [`set_capacity`](Self::set_capacity) has set.
    pub fn capacity(&self) -> Option<u64> {
        self.read_part(DiskPart::Faults).limits.capacity
    }

    /// Limits how many files may be open at once, or with `None` lifts the limit.
    ///
    /// A listing needs a free descriptor too, and so does a sync of the names unless the disk is
    /// owned. The limit lasts as a [capacity](Self::set_capacity) does. An operation that it refuses
    /// counts as [`struck`](Self::struck) by [`Fault::ErrorOnce`].
    pub fn limit_descriptors(&self, count: Option<usize>) {
        self.write_part(DiskPart::Faults).limits.descriptors = count;
    }

    /// Returns the total length of the files. One that has been removed counts until it is closed.
    pub fn used_bytes(&self) -> u64 {
        self.read_everything().used_bytes()
    }

    /// Returns how many handles to files are open.
    pub fn open_files(&self) -> usize {
        self.read_part(DiskPart::Faults).open_files.len()
    }

    /// Tells the search that free space or a descriptor is taken or given back. Under a limit,
    /// that makes operations on different files conflict.
    pub(super) fn note_use_of_limits(&self) {
        let Limits { capacity, descriptors } = self.read_part(DiskPart::Faults).limits;
        if capacity.is_some() || descriptors.is_some() {
            self.note_use(DiskPart::Faults, true);
        }
    }

    /// Returns how many more bytes the files may take.
    pub(super) fn free_bytes(&self) -> u64 {
        self.note_use_of_limits();
        let machine = self.machine();
        machine.limits.capacity.map_or(u64::MAX, |all| all.saturating_sub(machine.used_bytes()))
    }

    /// Returns how far towards `end` a file may reach.
    pub(super) fn reach(&self, inode: Inode, end: u64) -> u64 {
        let size = self.machine().state.file(inode).size();
        if end <= size { end } else { end.min(size.saturating_add(self.free_bytes())) }
    }

    /// Records that the capacity has refused an operation, and returns the error.
    #[track_caller]
    pub(super) fn refuse_as_full(&self, operation: String) -> io::Error {
        self.note_refusal(Fault::Full, &operation);
        DiskEvent::Fault(Fault::Full, operation).record();
        Fault::Full.error()
    }

    /// Fails if the limit leaves no descriptor for the operation.
    #[track_caller]
    pub(super) fn require_descriptor(&self, describe: impl Fn() -> String) -> io::Result<()> {
        self.note_use_of_limits();
        let machine = self.machine();
        if machine.limits.descriptors.is_none_or(|limit| machine.open_files.len() < limit) {
            return Ok(());
        }
        drop(machine);
        self.note_refusal(Fault::ErrorOnce, &describe());
        DiskEvent::OutOfDescriptors(describe()).record();
        Err(out_of_descriptors())
    }

    /// An injected fault that has struck is not forgotten, since it may have done more harm.
    fn note_refusal(&self, fault: Fault, operation: &str) {
        let mut machine = self.write_part(DiskPart::Faults);
        machine.struck.get_or_insert(fault);
        machine.failed.push(operation.to_owned());
        hooks::saw_fault();
    }
}
