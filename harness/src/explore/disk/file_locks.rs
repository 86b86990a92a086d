//! Advisory locks on the simulated disk's files. A copy of the disk has none, as after a restart.

use std::io;

use latchwork_facade::disk::{LockMode, Ownership};

use super::state::Inode;
use super::{DiskPart, OperationKind, SimDisk};

/// Opens the file and then locks it. These are two steps, as on a real disk, so the file may have
/// lost its name by the time that it is locked.
#[track_caller]
pub(super) fn try_lock(
    disk: &SimDisk,
    name: &str,
    mode: LockMode,
) -> io::Result<Option<Ownership>> {
    let opening = || format!("opens {name} to lock it");
    let inode =
        disk.attempt(DiskPart::Directory, OperationKind::Reads, opening)?.state.find(name)?;
    let mut machine =
        disk.attempt(DiskPart::File(inode), OperationKind::Reads, || format!("locks {name}"))?;
    disk.note_use(DiskPart::File(inode), true);
    let conflicts = |&(locked, held): &(Inode, LockMode)| {
        locked == inode && (held == LockMode::Exclusive || mode == LockMode::Exclusive)
    };
    if machine.file_locks.iter().any(conflicts) {
        return Ok(None);
    }
    machine.file_locks.push((inode, mode));
    Ok(Some(Box::new(Locked { disk: disk.clone(), inode })))
}

struct Locked {
    disk: SimDisk,
    inode: Inode,
}

impl Drop for Locked {
    fn drop(&mut self) {
        let locks = &mut self.disk.write_part(DiskPart::File(self.inode)).file_locks;
        let place = locks.iter().position(|&(locked, _)| locked == self.inode);
        locks.swap_remove(place.expect("only this removes it"));
    }
}
