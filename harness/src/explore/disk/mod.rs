//! The simulated disk, whose rules are on [`SimDisk`].

mod file_locks;
mod limits;
mod state;
mod survivors;
#[cfg(test)]
mod tests;
mod torn_read;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use latchwork_facade::disk::{Disk, File, LockMode, Mode, Ownership};
use latchwork_facade::model::{self, Object};
use latchwork_facade::sync::Label;

use super::execution::{DiskPart, Resource};
use super::hooks;
use crate::types::bug::Weakening;
use crate::types::disk_event::{DISK_LABEL, DiskEvent, Fault};
use limits::Limits;
use state::{Inode, Origin, State};
pub use survivors::Survivors;
use survivors::choose_survivors;
use torn_read::{ReadInProgress, SeenHalf};

impl Fault {
    /// Every fault. A later release may add to them.
    pub const ALL: &[Self] =
        &[Self::Stop, Self::ErrorOnce, Self::SyncErrorEvicts, Self::ErrorForGood, Self::Full];

    fn applies_to(self, kind: OperationKind) -> bool {
        match self {
            // Stopping at a read leaves the disk as stopping at the next change would.
            Self::Stop => kind != OperationKind::Reads,
            Self::ErrorOnce | Self::ErrorForGood => true,
            Self::SyncErrorEvicts => kind == OperationKind::Syncs,
            Self::Full => kind == OperationKind::Grows,
        }
    }

    fn error(self) -> io::Error {
        match self {
            Self::Full => io::Error::new(io::ErrorKind::StorageFull, "simulated full disk"),
            Self::Stop => io::Error::other("simulated stop"),
            _ => io::Error::other("simulated I/O error"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OperationKind {
    Reads,
    Changes,
    /// Changes a file up to this offset. It becomes `Grows` if the file is shorter when it runs.
    Reaches(u64),
    Grows,
    Syncs,
}

#[derive(Clone, Copy, Default)]
enum Plan {
    #[default]
    Healthy,
    Explore(&'static [Fault]),
    After(u64, Fault),
    Lasting(Fault),
}

#[derive(Default)]
struct Machine {
    state: State,
    limits: Limits,
    /// The file of each handle that is open.
    open_files: Vec<Inode>,
    plan: Plan,
    struck: Option<Fault>,
    failed: Vec<String>,
    /// How many syncs of each file have failed.
    failed_syncs: BTreeMap<Inode, u64>,
    is_owned: bool,
    /// One entry for each lock that is held on a file.
    file_locks: Vec<(Inode, LockMode)>,
    /// The reads that a write can still tear, each under a number of its own.
    reads_in_progress: BTreeMap<u64, ReadInProgress>,
    /// Of the operation in progress.
    origin: Origin,
}

/// A disk in memory that misbehaves as Linux allows a real one to. `docs/durability.md` gives the
/// source of each rule.
///
/// 1. A read sees every earlier write, as through a page cache.
/// 2. `sync` makes a file's bytes and length durable, and `sync_names` the directory's names.
///    Neither does anything for the other.
/// 3. At a power loss each 512-byte sector holds any one of the contents that it has had since it
///    was last synced, whatever other sectors hold. So writes are lost, reordered and torn.
/// 4. A file then has any length that it has had since it was last synced. Bytes within that
///    length that never arrived are zeros.
/// 5. Each unsynced creation, renaming and removal is kept or lost on its own. A renaming is
///    atomic, and so is an exchange.
/// 6. Any operation can fail, once or from then on. A failed write may have written its first half.
/// 7. A failed `sync` drops the unsynced sectors, and a later one succeeds without them. Reads
///    either still see them, until `evict`, or go back to the durable contents. Each other handle
///    that was open then fails its own next `sync` too.
/// 8. A full disk fails whatever would make a file longer, and any new file. At its
///    [capacity](Self::set_capacity), a write or an allocation first takes what room is left.
/// 9. A killed process loses nothing that it wrote, and makes nothing durable.
/// 10. A read that races with a write may see only a part of it. This happens only through a handle
///     from [`with_torn_reads`](Self::with_torn_reads), since it makes each read two steps.
/// 11. Only so many files can be open, if there is a [limit](Self::limit_descriptors).
///
/// This is a handle: clones share one disk.
#[derive(Clone)]
pub struct SimDisk {
    device: Arc<Device>,
    tears_reads: bool,
}

struct Device {
    machine: Mutex<Machine>,
    /// Loom and a scenario's focus take the whole disk as this one object.
    object: Object,
    /// The automatic focus tells disks apart by this, and the parts of each by [`DiskPart`].
    serial: u64,
}

impl Default for SimDisk {
    fn default() -> Self {
        Self::holding(State::default(), Limits::default())
    }
}

/// Of the limits and the contents, synced and unsynced: what a [`copy`](Self::copy) would have.
impl Hash for SimDisk {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let machine = self.read_everything();
        (&machine.state, machine.limits).hash(hasher);
    }
}

impl SimDisk {
    fn holding(state: State, limits: Limits) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let machine = Mutex::new(Machine { state, limits, ..Machine::default() });
        let object = Object::new(Label::new(DISK_LABEL));
        let device = Device { machine, object, serial: SERIALS.fetch_add(1, Relaxed) };
        Self { device: Arc::new(device), tears_reads: false }
    }

    /// The caller must also say which parts it uses.
    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.device.machine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_use(&self, part: DiskPart, writes: bool) {
        hooks::uses(Resource::Disk(self.device.serial, part), writes);
    }

    fn read_part(&self, part: DiskPart) -> MutexGuard<'_, Machine> {
        self.note_use(part, false);
        self.machine()
    }

    fn write_part(&self, part: DiskPart) -> MutexGuard<'_, Machine> {
        self.note_use(part, true);
        self.machine()
    }

    fn read_everything(&self) -> MutexGuard<'_, Machine> {
        let machine = self.read_part(DiskPart::Directory);
        machine.state.inodes().for_each(|inode| self.note_use(DiskPart::File(inode), false));
        machine
    }

    /// A separate, healthy disk with the same limits and contents, synced and unsynced.
    pub fn copy(&self) -> Self {
        let machine = self.read_everything();
        Self::holding(machine.state.clone(), machine.limits)
    }

    /// Another handle on this disk, for a reader that takes none of the writers' locks, as a backup
    /// does. Each of its reads begins in one step and returns in the next, and sees half of the
    /// change that each write in between makes.
    ///
    /// The crash checker tries the first half and the second. Other checkers give the first.
    pub fn with_torn_reads(&self) -> Self {
        Self { device: Arc::clone(&self.device), tears_reads: true }
    }

    /// Under the crash checker, makes each of `faults` strike at each later operation in turn.
    /// One strikes in an execution, unless this is called again.
    pub fn explore_faults(&self, faults: &'static [Fault]) {
        self.write_part(DiskPart::Faults).plan = Plan::Explore(faults);
    }

    /// Makes `fault` strike after `operations` more of those that it applies to.
    pub fn inject(&self, fault: Fault, operations: u64) {
        self.write_part(DiskPart::Faults).plan = Plan::After(operations, fault);
    }

    /// Ends a lasting fault, and cancels one that has not struck.
    pub fn heal(&self) {
        self.write_part(DiskPart::Faults).plan = Plan::Healthy;
    }

    /// The last fault to have struck.
    pub fn struck(&self) -> Option<Fault> {
        self.read_part(DiskPart::Faults).struck
    }

    #[doc(hidden)]
    pub fn forget_faults(&self) {
        self.write_part(DiskPart::Faults).struck = None;
    }

    /// Each operation that has failed, in the words of a step, such as "syncs data-1".
    #[doc(hidden)]
    pub fn failed_operations(&self) -> Vec<String> {
        self.read_part(DiskPart::Faults).failed.clone()
    }

    /// A file's bytes, without a step or a fault.
    pub fn peek(&self, name: &str) -> Option<Vec<u8>> {
        let state = &mut self.read_part(DiskPart::Directory).state;
        let inode = state.find(name).ok()?;
        self.note_use(DiskPart::File(inode), false);
        let file = state.file(inode);
        let mut bytes = vec![0; file.size() as usize];
        file.read(0, &mut bytes);
        Some(bytes)
    }

    /// The disk as a new process finds it. This handle's process is dead from here on.
    pub fn after_restart(&self) -> Self {
        self.write_part(DiskPart::Faults).plan = Plan::Lasting(Fault::Stop);
        self.copy()
    }

    /// The disk as it is when the power comes back. This handle's process is dead from here on.
    #[track_caller]
    pub fn after_power_loss(&self, survivors: Survivors) -> Self {
        let disk = self.after_restart();
        let mut machine = disk.machine();
        let keeps = choose_survivors(survivors, machine.state.unsynced_changes());
        let loss = machine.state.lose_power(&keeps);
        drop(machine);
        hooks::saw_power_loss();
        DiskEvent::PowerLoss(Box::new(loss)).record();
        disk
    }

    /// The scheduling point of an operation, and then the fault that strikes it, if any.
    #[track_caller]
    fn begin(
        &self,
        part: DiskPart,
        kind: OperationKind,
        describe: impl Fn() -> String,
    ) -> Option<Fault> {
        let is_a_step = Cell::new(false);
        model::device_operation(&self.device.object, || {
            is_a_step.set(true);
            describe()
        });
        self.machine().origin = Origin(is_a_step.get().then(DiskEvent::last_step).flatten());
        self.note_use(part, kind != OperationKind::Reads);
        let kind = match (kind, part) {
            (OperationKind::Reaches(end), DiskPart::File(inode))
                if end > self.machine().state.file(inode).size() =>
            {
                OperationKind::Grows
            }
            _ => kind,
        };
        let fault = self.strike(kind, &describe);
        fault.inspect(|_| self.write_part(DiskPart::Faults).failed.push(describe()))
    }

    #[track_caller]
    fn strike(&self, kind: OperationKind, describe: impl Fn() -> String) -> Option<Fault> {
        let mut machine = self.read_part(DiskPart::Faults);
        let fault = match machine.plan {
            Plan::Healthy => return None,
            Plan::Lasting(Fault::Full) if kind != OperationKind::Grows => return None,
            Plan::Lasting(fault) => return Some(fault),
            Plan::After(_, fault) if !fault.applies_to(kind) => return None,
            Plan::After(0, fault) => fault,
            Plan::After(count, fault) => {
                self.note_use(DiskPart::Faults, true);
                machine.plan = Plan::After(count - 1, fault);
                return None;
            }
            Plan::Explore(faults) => {
                let mut faults = faults.iter().filter(|fault| fault.applies_to(kind));
                let choice = hooks::choose_fault(faults.clone().count() + 1)?;
                *faults.nth(choice.checked_sub(1)?)?
            }
        };
        let is_once = matches!(fault, Fault::ErrorOnce | Fault::SyncErrorEvicts);
        machine.plan = if is_once { Plan::Healthy } else { Plan::Lasting(fault) };
        machine.struck = Some(fault);
        hooks::saw_fault();
        DiskEvent::Fault(fault, describe()).record();
        Some(fault)
    }

    /// For operations that either happen or do not.
    #[track_caller]
    fn attempt(
        &self,
        part: DiskPart,
        kind: OperationKind,
        describe: impl Fn() -> String,
    ) -> io::Result<MutexGuard<'_, Machine>> {
        self.begin(part, kind, describe)
            .map_or_else(|| Ok(self.machine()), |fault| Err(fault.error()))
    }

    /// Begins a renaming or a removal, either of which can free space.
    #[track_caller]
    fn change_names(&self, describe: impl Fn() -> String) -> io::Result<MutexGuard<'_, Machine>> {
        drop(self.attempt(DiskPart::Directory, OperationKind::Changes, describe)?);
        self.note_use_of_limits();
        Ok(self.machine())
    }
}

impl Disk for SimDisk {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let creates =
            mode == Mode::Create && self.read_part(DiskPart::Directory).state.find(name).is_err();
        let (kind, verb) = if creates {
            (OperationKind::Grows, "creates")
        } else {
            (OperationKind::Reads, "opens")
        };
        let describe = || format!("{verb} {name}");
        drop(self.attempt(DiskPart::Directory, kind, describe)?);
        self.require_descriptor(describe)?;
        if creates && self.free_bytes() == 0 {
            return Err(self.refuse_as_full(describe()));
        }
        let Machine { state, origin, failed_syncs, open_files, .. } = &mut *self.machine();
        let inode = match state.find(name) {
            Err(_) if mode == Mode::Create => {
                // Another actor may have removed the file since `creates` was decided.
                self.note_use(DiskPart::Directory, true);
                state.create(name, *origin)
            }
            found => found?,
        };
        open_files.push(inode);
        let known_failures = AtomicU64::new(failed_syncs.get(&inode).copied().unwrap_or(0));
        Ok(Box::new(SimFile {
            disk: self.clone(),
            inode,
            name: name.to_owned(),
            mode,
            known_failures,
        }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let describe = || "lists the names".into();
        drop(self.attempt(DiskPart::Directory, OperationKind::Reads, describe)?);
        self.require_descriptor(describe)?;
        Ok(self.machine().state.names())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let Machine { state, origin, .. } =
            &mut *self.change_names(|| format!("renames {from} to {to}"))?;
        state.rename(from, Some(to), *origin)
    }

    fn exchange(&self, one: &str, other: &str) -> io::Result<()> {
        let Machine { state, origin, .. } =
            &mut *self.change_names(|| format!("exchanges {one} and {other}"))?;
        state.exchange(one, other, *origin)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let Machine { state, origin, .. } =
            &mut *self.change_names(|| format!("removes {name}"))?;
        state.rename(name, None, *origin)
    }

    fn sync_names(&self) -> io::Result<()> {
        let describe = || "syncs the names".into();
        if !self.attempt(DiskPart::Directory, OperationKind::Changes, describe)?.is_owned {
            self.require_descriptor(describe)?;
        }
        let mut machine = self.machine();
        if !hooks::ignores_sync() && hooks::weakening() != Some(Weakening::IgnoreNameSync) {
            machine.state.sync_names();
        }
        Ok(())
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        let mut machine = self
            .attempt(DiskPart::Directory, OperationKind::Reads, || "locks the directory".into())?;
        self.note_use(DiskPart::Directory, true);
        let was_owned = std::mem::replace(&mut machine.is_owned, true);
        Ok((!was_owned).then(|| Box::new(Owner(self.clone())) as Ownership))
    }

    fn try_lock_file(&self, name: &str, mode: LockMode) -> io::Result<Option<Ownership>> {
        file_locks::try_lock(self, name, mode)
    }

    fn location(&self) -> String {
        "a simulated disk".into()
    }
}

struct Owner(SimDisk);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.write_part(DiskPart::Directory).is_owned = false;
    }
}

struct SimFile {
    disk: SimDisk,
    inode: Inode,
    name: String,
    mode: Mode,
    /// The file's failed syncs that this handle has reported, or that came before it was opened.
    known_failures: AtomicU64,
}

impl SimFile {
    fn part(&self) -> DiskPart {
        DiskPart::File(self.inode)
    }

    fn kind_of_reaching(&self, end: u64) -> io::Result<OperationKind> {
        if self.mode == Mode::Read {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "opened for reading"));
        }
        Ok(OperationKind::Reaches(end))
    }

    /// The second step of a read that can be torn. `bytes` are what its first step found.
    #[track_caller]
    fn finish_read(&self, offset: u64, bytes: &mut [u8]) {
        let mut machine = self.disk.machine();
        let reads = &mut machine.reads_in_progress;
        let number = reads.last_key_value().map_or(0, |(last, _)| last + 1);
        reads.insert(number, ReadInProgress::new(self.inode, offset, bytes.to_vec()));
        drop(machine);
        model::device_operation(&self.disk.device.object, || {
            format!("finishes reading {} at {offset}", self.name)
        });
        let read = self.disk.read_part(self.part()).reads_in_progress.remove(&number);
        bytes.copy_from_slice(&read.expect("only this call removes it").bytes);
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.disk.note_use_of_limits();
        let open_files = &mut self.disk.machine().open_files;
        let place = open_files.iter().position(|&inode| inode == self.inode);
        open_files.swap_remove(place.expect("opening listed it"));
    }
}

impl File for SimFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let describe = || format!("reads {} at {offset}", self.name);
        let mut machine = self.disk.attempt(self.part(), OperationKind::Reads, describe)?;
        let count = machine.state.file(self.inode).read(offset, buffer);
        drop(machine);
        if self.disk.tears_reads {
            self.finish_read(offset, &mut buffer[..count]);
        }
        Ok(count)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        let kind = self.kind_of_reaching(end)?;
        let describe = || format!("writes {} at {offset}..{end}", self.name);
        let fault = self.disk.begin(self.part(), kind, describe);
        let fitting = self.disk.reach(self.inode, end).saturating_sub(offset) as usize;
        let mut outcome = fault.map_or(Ok(()), |fault| Err(fault.error()));
        if outcome.is_ok() && fitting < bytes.len() {
            outcome = Err(self.disk.refuse_as_full(describe()));
        }
        let bytes = &bytes[..fitting];
        let written = match fault {
            None => bytes,
            Some(Fault::Full | Fault::Stop) => &[],
            Some(_) => &bytes[..bytes.len() / 2],
        };
        let Machine { state, origin, reads_in_progress, .. } = &mut *self.disk.machine();
        state.file(self.inode).write(offset, written, *origin);
        for read in reads_in_progress.values_mut() {
            read.meet_write(self.inode, offset, written, || {
                hooks::saw_fault();
                [SeenHalf::First, SeenHalf::Second][hooks::choose_fault(2).unwrap_or(0)]
            });
        }
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        let describe = || format!("measures {}", self.name);
        Ok(self
            .disk
            .attempt(self.part(), OperationKind::Reads, describe)?
            .state
            .file(self.inode)
            .size())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let describe = || format!("grows {} to {size}", self.name);
        drop(self.disk.attempt(self.part(), self.kind_of_reaching(size)?, describe)?);
        let reached = self.disk.reach(self.inode, size);
        let outcome =
            if reached < size { Err(self.disk.refuse_as_full(describe())) } else { Ok(()) };
        let Machine { state, origin, .. } = &mut *self.disk.machine();
        state.file(self.inode).grow(reached, *origin);
        outcome
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let describe = || format!("truncates {} to {size}", self.name);
        drop(self.disk.attempt(self.part(), self.kind_of_reaching(0)?, describe)?);
        self.disk.note_use_of_limits();
        let Machine { state, origin, .. } = &mut *self.disk.machine();
        state.file(self.inode).truncate(size, *origin);
        Ok(())
    }

    /// It evicts the whole file.
    fn evict(&self, _: Range<u64>) -> io::Result<()> {
        let describe = || format!("evicts {} from the cache", self.name);
        self.disk
            .attempt(self.part(), OperationKind::Changes, describe)?
            .state
            .file(self.inode)
            .evict();
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let fault =
            self.disk.begin(self.part(), OperationKind::Syncs, || format!("syncs {}", self.name));
        let mut machine = self.disk.machine();
        let file = machine.state.file(self.inode);
        match (fault, hooks::weakening()) {
            (None, _) if hooks::ignores_sync() => {}
            (None, Some(Weakening::IgnoreSync(start))) if self.name.starts_with(start) => {}
            (None, Some(Weakening::IgnoreLengthSync(start))) if self.name.starts_with(start) => {
                file.sync_without_length();
            }
            (None, _) => file.sync(),
            (Some(Fault::Stop), _) => {}
            (Some(fault), _) => {
                file.drop_unsynced(fault == Fault::SyncErrorEvicts);
                *machine.failed_syncs.entry(self.inode).or_default() += 1;
            }
        }
        let failures = machine.failed_syncs.get(&self.inode).copied().unwrap_or(0);
        let has_news = self.known_failures.swap(failures, Relaxed) < failures;
        fault.or(has_news.then_some(Fault::ErrorOnce)).map_or(Ok(()), |fault| Err(fault.error()))
    }
}
