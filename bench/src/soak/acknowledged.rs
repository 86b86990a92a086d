//! How many of each writer's commits have returned, in a file that outlives the writing process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const COUNT_BYTES: u64 = 8;

pub(super) struct Acknowledged(File);

impl Acknowledged {
    pub fn create(path: &Path, writers: u64) -> io::Result<Self> {
        File::create(path)?.set_len(writers * COUNT_BYTES)?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).open(path).map(Self)
    }

    pub fn set(&self, writer: u64, commits: u64) -> io::Result<()> {
        self.0.write_all_at(&commits.to_le_bytes(), writer * COUNT_BYTES)
    }

    /// Fails unless `found` is what was acknowledged, or that and the one commit that was under way.
    pub fn expect(&self, writer: u64, found: u64) -> io::Result<()> {
        let mut bytes = [0; COUNT_BYTES as usize];
        self.0.read_exact_at(&mut bytes, writer * COUNT_BYTES)?;
        let acknowledged = u64::from_le_bytes(bytes);
        if (acknowledged..=acknowledged + 1).contains(&found) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "writer {writer} had {acknowledged} commits acknowledged, and the database has {found}"
        )))
    }
}
