//! What the simulated disk holds: each file and the directory, as cached and as durable.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

const SECTOR: usize = 512;

pub(super) type Inode = usize;

#[derive(Clone, Hash)]
enum Unsynced {
    Sector { start: usize, bytes: Arc<[u8]> },
    Length(usize),
}

/// The contents are shared until written, since every execution copies a fixture's disk.
#[derive(Clone, Default, Hash)]
pub(super) struct Contents {
    cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    unsynced: Vec<Unsynced>,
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

    pub(super) fn grow(&mut self, size: u64) {
        if size > self.size() {
            Arc::make_mut(&mut self.cached).resize(size as usize, 0);
            self.unsynced.push(Unsynced::Length(size as usize));
        }
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let (offset, end) = (offset as usize, offset as usize + bytes.len());
        self.grow(end as u64);
        Arc::make_mut(&mut self.cached)[offset..end].copy_from_slice(bytes);
        for start in (offset / SECTOR * SECTOR..end).step_by(SECTOR) {
            let bytes = self.cached[start..self.cached.len().min(start + SECTOR)].into();
            self.unsynced.push(Unsynced::Sector { start, bytes });
        }
    }

    pub(super) fn sync(&mut self) {
        self.settle(|_| true);
    }

    pub(super) fn sync_without_length(&mut self) {
        self.settle(|change| matches!(change, Unsynced::Sector { .. }));
    }

    pub(super) fn drop_unsynced(&mut self, evict: bool) {
        self.unsynced.retain(|change| matches!(change, Unsynced::Length(_)));
        if evict {
            let size = self.cached.len();
            self.cached = Arc::clone(&self.durable);
            Arc::make_mut(&mut self.cached).resize(size, 0);
        }
    }

    /// Makes the chosen unsynced changes durable, and forgets the others.
    fn settle(&mut self, mut keeps: impl FnMut(&Unsynced) -> bool) {
        let mut length = self.durable.len();
        for change in self.unsynced.drain(..).filter(|change| keeps(change)) {
            match change {
                Unsynced::Length(grown) => length = grown,
                Unsynced::Sector { start, bytes } => {
                    let (durable, end) = (Arc::make_mut(&mut self.durable), start + bytes.len());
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

    pub(super) fn names(&self) -> Vec<String> {
        self.cached.keys().cloned().collect()
    }

    pub(super) fn find(&self, name: &str) -> io::Result<Inode> {
        self.cached.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    pub(super) fn create(&mut self, name: &str) -> Inode {
        let inode = self.files.len();
        self.files.push(Contents::default());
        self.change_names(Renaming { inode, from: None, to: Some(name.to_owned()) });
        inode
    }

    pub(super) fn rename(&mut self, from: &str, to: Option<&str>) -> io::Result<()> {
        let (inode, from) = (self.find(from)?, Some(from.to_owned()));
        self.change_names(Renaming { inode, from, to: to.map(str::to_owned) });
        Ok(())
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

    /// `keeps` has an answer for each unsynced change. Returns the lost ones in words.
    pub(super) fn lose_power(&mut self, keeps: &[bool]) -> Vec<String> {
        let (mut keeps, mut lost) = (keeps.iter().copied(), Vec::new());
        for (inode, file) in self.files.iter_mut().enumerate() {
            let name = self.cached.iter().find(|(_, named)| **named == inode);
            let name = name.map_or("a removed file", |(name, _)| name);
            file.settle(|change| {
                let is_kept = keeps.next() == Some(true);
                lost.extend((!is_kept).then(|| match change {
                    Unsynced::Sector { start, .. } => format!("{name} at {start}"),
                    Unsynced::Length(length) => format!("{name} growing to {length}"),
                }));
                is_kept
            });
            file.cached = Arc::clone(&file.durable);
        }
        for renaming in self.unsynced.drain(..) {
            match (keeps.next() == Some(true), &renaming.to) {
                (true, _) => renaming.apply(&mut self.durable),
                (false, Some(name)) => lost.push(format!("the name {name}")),
                (false, None) => lost.extend(renaming.from.map(|name| format!("removing {name}"))),
            }
        }
        self.cached = self.durable.clone();
        lost
    }
}
