use std::io::{ErrorKind, Read};
use std::path::Path;

use latchwork_facade::disk::{Directory, Disk};
use latchwork_facade::sync::Arc;

use super::{BTree, HashIndex, Shared, Store};
use crate::error::{Doing, Result};
use crate::options::Options;
use crate::page::FileId;
use crate::recovery::{self, Receiver, Role};

/// A [`backup`](crate::backup) that follows its primary's log, and serves reads meanwhile.
pub struct Standby {
    pub(crate) shared: Arc<Shared>,
}

impl Standby {
    /// Opens a backup, or a standby that has stopped or crashed.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let directory = Directory::at(path);
        recovery::require_database(&directory)?;
        Self::on_disk(Arc::new(directory), options)
    }

    pub(crate) fn on_disk(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        Shared::open(disk, options, Role::Standby).map(|shared| Self { shared })
    }

    /// A handle for reading, which other threads can use during [`receive`](Self::receive). Once the
    /// primary has removed the index, the handle answers [`NotFound`](crate::Error::NotFound).
    pub fn hash_index(&self, id: u32) -> Result<HashIndex> {
        HashIndex::open(&self.shared, FileId(id), None)
    }

    /// As [`hash_index`](Self::hash_index). A read that lasts until the primary has deleted and
    /// reused a page fails with [`ReadTooOld`](crate::Error::ReadTooOld).
    pub fn btree(&self, id: u32) -> Result<BTree> {
        BTree::open(&self.shared, FileId(id), None)
    }

    /// The log position from which the next stream is needed.
    pub fn position(&self) -> u64 {
        self.shared.engine.replayed().0
    }

    /// Replays what a [`LogSender`](crate::LogSender) sends, until the stream ends. What was
    /// replayed before an error stands, and another stream can carry on from there.
    pub fn receive(&mut self, mut stream: impl Read) -> Result<()> {
        let (mut receiver, mut bytes) = (Receiver::new(&self.shared.engine), vec![0; 64 << 10]);
        loop {
            match stream.read(&mut bytes) {
                Ok(0) => return receiver.finish().and_then(|()| self.shared.engine.sync()),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => receiver.push(&bytes[..read.doing("read", "the log stream")?]),
            }
            while receiver.step()? {}
        }
    }

    /// Ends the following, and starts a new timeline that takes writes. Index handles from before
    /// keep reading; open the index again to write.
    pub fn promote(self) -> Result<Store> {
        self.shared.engine.promote().map(|()| Store { shared: self.shared })
    }

    /// Does what dropping the last handle does, and reports any error.
    pub fn close(self) -> Result<()> {
        self.shared.close_last()
    }
}
