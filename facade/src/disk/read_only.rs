//! A disk for opening a database without changing its directory.
//!
//! Opening may need a recovery, which writes. Those writes go to an overlay in memory, and reads
//! see the overlay on top of the real files.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::lock::LockMode;
use super::{Directory, Disk, File, Mode, Ownership};

const BLOCK_BYTES: u64 = 4096;

/// A view of a [`Directory`] that never changes it. Its `try_own` takes a shared lock, so any
/// number of these can use the directory at once, and a writer cannot.
pub struct ReadOnly {
    directory: Directory,
    /// The files that have an overlay, by name. `None` marks a file that has been removed.
    opened: Mutex<BTreeMap<String, Option<SharedOverlay>>>,
}

impl ReadOnly {
    /// Wraps `directory`, without touching it yet.
    pub fn new(directory: Directory) -> Self {
        Self { directory, opened: Mutex::default() }
    }

    fn opened(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Option<SharedOverlay>>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Disk for ReadOnly {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let mut opened = self.opened();
        let real = match opened.get(name) {
            Some(Some(overlay)) => {
                let has_real = overlay.read().unwrap_or_else(PoisonError::into_inner).has_real;
                let real = has_real.then(|| self.directory.open(name, Mode::Read)).transpose()?;
                return Ok(Box::new(OverlayFile { real, overlay: Arc::clone(overlay) }));
            }
            Some(None) => Err(io::ErrorKind::NotFound.into()),
            // A file that is only read needs no overlay.
            None if mode == Mode::Read => return self.directory.open(name, Mode::Read),
            None => self.directory.open(name, Mode::Read),
        };
        let real = match real {
            Err(error) if error.kind() == io::ErrorKind::NotFound && mode == Mode::Create => None,
            real => Some(real?),
        };
        let size = real.as_ref().map_or(Ok(0), |file| file.size())?;
        let overlay = Overlay { has_real: real.is_some(), size, blocks: BTreeMap::new() };
        let overlay = Arc::new(RwLock::new(overlay));
        opened.insert(name.into(), Some(Arc::clone(&overlay)));
        Ok(Box::new(OverlayFile { real, overlay }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = self.directory.list()?;
        let opened = self.opened();
        names.retain(|name| !opened.contains_key(name));
        names.extend(opened.iter().filter(|(_, file)| file.is_some()).map(|it| it.0.clone()));
        names.sort();
        Ok(names)
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.open(name, Mode::Read)?;
        self.opened().insert(name.into(), None);
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.directory.try_lock(LockMode::Shared)
    }

    fn location(&self) -> String {
        self.directory.location()
    }
}

/// A file whose writes stay in memory.
struct OverlayFile {
    /// The file underneath, if it has one. Each handle has its own, so that closing the handle
    /// frees the file descriptor.
    real: Option<Box<dyn File>>,
    overlay: SharedOverlay,
}

/// All the handles to one name share an overlay, which outlives them.
type SharedOverlay = Arc<RwLock<Overlay>>;

struct Overlay {
    /// False if the file was created in memory.
    has_real: bool,
    size: u64,
    /// The blocks that have been written to, by their offsets in the file.
    blocks: BTreeMap<u64, Vec<u8>>,
}

impl OverlayFile {
    /// Reads from the file underneath, and fills with zeros whatever lies past its end.
    fn read_real(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let count = self.real.as_ref().map_or(Ok(0), |file| file.read_at(offset, buffer))?;
        buffer[count..].fill(0);
        Ok(())
    }
}

impl File for OverlayFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let overlay = self.overlay.read().unwrap_or_else(PoisonError::into_inner);
        let count = overlay.size.saturating_sub(offset).min(buffer.len() as u64);
        self.read_real(offset, &mut buffer[..count as usize])?;
        let end = offset + count;
        for (&start, block) in overlay.blocks.range(offset - offset % BLOCK_BYTES..end) {
            let from = start.max(offset);
            let length = (end.min(start + BLOCK_BYTES) - from) as usize;
            buffer[(from - offset) as usize..][..length]
                .copy_from_slice(&block[(from - start) as usize..][..length]);
        }
        Ok(count as usize)
    }

    fn write_at(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        let mut overlay = self.overlay.write().unwrap_or_else(PoisonError::into_inner);
        while !bytes.is_empty() {
            let within = offset % BLOCK_BYTES;
            let start = offset - within;
            let length = bytes.len().min((BLOCK_BYTES - within) as _);
            let mut block = overlay.blocks.remove(&start).unwrap_or_default();
            if block.is_empty() {
                block.resize(BLOCK_BYTES as usize, 0);
                // A block that is replaced whole is not read, in case it cannot be.
                if length < block.len() {
                    self.read_real(start, &mut block)?;
                }
            }
            block[within as usize..][..length].copy_from_slice(&bytes[..length]);
            overlay.blocks.insert(start, block);
            offset += length as u64;
            bytes = &bytes[length..];
            overlay.size = overlay.size.max(offset);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.overlay.read().unwrap_or_else(PoisonError::into_inner).size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut overlay = self.overlay.write().unwrap_or_else(PoisonError::into_inner);
        overlay.size = overlay.size.max(size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_read_back_and_never_reach_the_directory() {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("old"), [1; 5000]).unwrap();
        let disk = ReadOnly::new(Directory::at(scratch.path()));
        let file = disk.open("old", Mode::Write).unwrap();
        file.write_at(4094, &[2; 4]).unwrap();
        file.allocate(5002).unwrap();
        let mut seen = vec![9; 2000];
        assert_eq!(disk.open("old", Mode::Read).unwrap().read_at(4093, &mut seen).unwrap(), 909);
        assert_eq!((&seen[..6], &seen[906..909]), (&[1, 2, 2, 2, 2, 1][..], &[1, 0, 0][..]));

        disk.open("new", Mode::Create).unwrap();
        disk.remove("old").unwrap();
        assert_eq!(disk.list().unwrap(), ["new"]);
        assert_eq!(Directory::at(scratch.path()).list().unwrap(), ["old"]);
        assert_eq!(std::fs::read(scratch.path().join("old")).unwrap(), [1; 5000]);
    }

    #[test]
    fn readers_share_a_directory_with_each_other_and_not_with_an_owner() {
        let scratch = tempfile::tempdir().unwrap();
        let read = || ReadOnly::new(Directory::at(scratch.path())).try_own().unwrap();
        let own = || Directory::at(scratch.path()).try_own().unwrap();
        let readers = [read(), read()];
        assert!(readers.iter().all(Option::is_some) && own().is_none());
        drop(readers);
        let owner = own();
        assert!(owner.is_some() && read().is_none());
    }
}
