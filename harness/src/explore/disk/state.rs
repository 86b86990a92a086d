//! What the simulated disk holds: each file and the directory, as cached and as durable.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use crate::types::disk_event::{Loss, Lost};

const SECTOR: usize = 512;

pub(super) type Inode = usize;

/// The step that made a change, if an actor did. It is no part of the disk's state.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin(pub Option<usize>);

impl Hash for Origin {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Hash)]
enum Unsynced {
    Sector { start: usize, bytes: Arc<[u8]> },
    Length(usize),
    Truncation(usize),
}

/// The contents are shared until written, since every execution copies a fixture's disk.
#[derive(Clone, Default, Hash)]
pub(super) struct Contents {
    cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<(Unsynced, Origin)>,
}

impl Contents {
    pub(super) fn size(&self) -> u64 {
        self.cached.len() as u64
    }

    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let rest = self.cached.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    }

    pub(super) fn grow(&mut self, size: u64, origin: Origin) {
        if size > self.size() {
            Arc::make_mut(&mut self.cached).resize(size as usize, 0);
            self.unsynced.push((Unsynced::Length(size as usize), origin));
        }
    }

    pub(super) fn truncate(&mut self, size: u64, origin: Origin) {
        if size < self.size() {
            Arc::make_mut(&mut self.cached).truncate(size as usize);
            self.unsynced.push((Unsynced::Truncation(size as usize), origin));
        }
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8], origin: Origin) {
        if bytes.is_empty() {
            return;
        }
        let offset = offset as usize;
        let end = offset + bytes.len();
        self.grow(end as u64, origin);
        Arc::make_mut(&mut self.cached)[offset..end].copy_from_slice(bytes);
        for start in (offset / SECTOR * SECTOR..end).step_by(SECTOR) {
            let bytes = self.cached[start..self.cached.len().min(start + SECTOR)].into();
            self.unsynced.push((Unsynced::Sector { start, bytes }, origin));
        }
    }

    pub(super) fn sync(&mut self) {
        self.settle(|_, _| true);
    }

    pub(super) fn sync_without_length(&mut self) {
        self.settle(|change, _| matches!(change, Unsynced::Sector { .. }));
    }

    pub(super) fn drop_unsynced(&mut self, evict: bool) {
        self.unsynced.retain(|(change, _)| !matches!(change, Unsynced::Sector { .. }));
        if evict {
            let size = self.cached.len();
            self.cached = Arc::clone(&self.durable);
            Arc::make_mut(&mut self.cached).resize(size, 0);
        }
    }

    /// Reads no longer see what a failed sync has dropped.
    pub(super) fn evict(&mut self) {
        let mut synced = self.clone();
        synced.sync();
        self.cached = synced.durable;
    }

    /// Makes the chosen unsynced changes durable, and forgets the others.
    fn settle(&mut self, mut keeps: impl FnMut(&Unsynced, Origin) -> bool) {
        let mut length = self.durable.len();
        for (change, _) in self.unsynced.drain(..).filter(|(change, from)| keeps(change, *from)) {
            match change {
                Unsynced::Length(grown) => length = grown,
                Unsynced::Truncation(shortened) => {
                    length = length.min(shortened);
                    Arc::make_mut(&mut self.durable).truncate(shortened);
                }
                Unsynced::Sector { start, bytes } => {
                    let durable = Arc::make_mut(&mut self.durable);
                    let end = start + bytes.len();
                    durable.resize(durable.len().max(end), 0);
                    durable[start..end].copy_from_slice(&bytes);
                }
            }
        }
        if length != self.durable.len() {
            Arc::make_mut(&mut self.durable).resize(length, 0);
        }
    }
}

/// A creation has no `from`, and a removal no `to`.
#[derive(Clone, Hash)]
struct Renaming {
    inode: Inode,
    from: Option<String>,
    to: Option<String>,
    /// In an exchange, the file that takes the name `from`.
    displaced: Option<Inode>,
    origin: Origin,
}

type Names = BTreeMap<String, Inode>;

impl Renaming {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = self.from.as_ref().filter(|&from| names.get(from) == Some(&self.inode))
        {
            names.remove(from);
        }
        if let Some(to) = &self.to {
            // An earlier renaming may have been lost, and a file still has only one name.
            names.retain(|_, inode| *inode != self.inode);
            names.insert(to.clone(), self.inode);
        }
        if let (Some(from), Some(displaced)) = (&self.from, self.displaced) {
            names.retain(|_, inode| *inode != displaced);
            names.insert(from.clone(), displaced);
        }
    }
}

#[derive(Clone, Default, Hash)]
pub(super) struct State {
    files: Vec<Contents>,
    cached: Names,
    durable: Names,
    unsynced: Vec<Renaming>,
}

impl State {
    pub(super) fn file(&mut self, inode: Inode) -> &mut Contents {
        &mut self.files[inode]
    }

    pub(super) fn inodes(&self) -> std::ops::Range<Inode> {
        0..self.files.len()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.cached.keys().cloned().collect()
    }

    pub(super) fn find(&self, name: &str) -> io::Result<Inode> {
        self.cached.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn create(&mut self, name: &str, origin: Origin) -> Inode {
        let inode = self.files.len();
        self.files.push(Contents::default());
        let to = Some(name.to_owned());
        self.change_names(Renaming { inode, from: None, to, displaced: None, origin });
        inode
    }

    pub(super) fn rename(
        &mut self,
        from: &str,
        to: Option<&str>,
        origin: Origin,
    ) -> io::Result<()> {
        let inode = self.find(from)?;
        let from = Some(from.to_owned());
        let to = to.map(str::to_owned);
        self.change_names(Renaming { inode, from, to, displaced: None, origin });
        Ok(())
    }

    pub(super) fn exchange(&mut self, one: &str, other: &str, origin: Origin) -> io::Result<()> {
        let inode = self.find(one)?;
        let displaced = Some(self.find(other)?);
        let [from, to] = [one, other].map(|name| Some(name.to_owned()));
        self.change_names(Renaming { inode, from, to, displaced, origin });
        Ok(())
    }

    /// Returns the total length of the files that have a name or are among `open`.
    pub(super) fn used_bytes(&self, open: impl Iterator<Item = Inode>) -> u64 {
        let inodes = BTreeSet::from_iter(self.cached.values().copied().chain(open));
        inodes.into_iter().map(|inode| self.files[inode].size()).sum()
    }

    fn change_names(&mut self, renaming: Renaming) {
        renaming.apply(&mut self.cached);
        self.unsynced.push(renaming);
    }

    pub(super) fn sync_names(&mut self) {
        self.unsynced.clear();
        self.durable = self.cached.clone();
    }

    pub(super) fn unsynced_changes(&self) -> usize {
        self.unsynced.len() + self.files.iter().map(|file| file.unsynced.len()).sum::<usize>()
    }

    /// `keeps` has an answer for each unsynced change.
    pub(super) fn lose_power(&mut self, keeps: &[bool]) -> Loss {
        let mut keeps = keeps.iter().copied();
        let mut loss = Loss::default();
        for (inode, file) in self.files.iter_mut().enumerate() {
            let mut lost = Vec::new();
            file.settle(|change, Origin(step)| {
                let change = match *change {
                    Unsynced::Sector { start, ref bytes } => {
                        Lost::Bytes(start..start + bytes.len())
                    }
                    Unsynced::Length(length) => Lost::Length(length),
                    Unsynced::Truncation(length) => Lost::Truncation(length),
                };
                let is_kept = keeps.next() == Some(true);
                if is_kept {
                    // A later version of a sector or a length holds the earlier ones.
                    let held = lost.extract_if(.., |(earlier, _)| change.replaces(earlier));
                    loss.kept_steps.extend(held.filter_map(|(_, step)| step).chain(step));
                } else {
                    lost.push((change, step));
                }
                is_kept
            });
            file.cached = Arc::clone(&file.durable);
            if !lost.is_empty() {
                let name = self.cached.iter().find(|(_, named)| **named == inode);
                loss.add(name.map_or("a removed file", |(name, _)| name), lost);
            }
        }
        for renaming in self.unsynced.drain(..) {
            if keeps.next() == Some(true) {
                renaming.apply(&mut self.durable);
                loss.kept_steps.extend(renaming.origin.0);
            } else {
                let Renaming { from, to, origin: Origin(step), .. } = renaming;
                loss.add("the directory", vec![(Lost::Name { from, to }, step)]);
            }
        }
        self.cached = self.durable.clone();
        loss
    }
}
