//! A store of one-byte pages, with a write-ahead log in the manner of SQLite's.
//!
//! A write appends a *frame* to the log. A checkpoint copies frames to the data file, and records
//! how many it has copied. Once all are, the next write restarts the log with a new *salt*, which
//! tells new frames from what is left of the old.
//!
//! The wrong version has the shape of SQLite's WAL-reset race. A checkpoint reads the log's length,
//! a writer restarts the log, and the checkpoint then records the old length as its progress. Later
//! checkpoints skip frames that nobody has copied, and the next restart loses them.

use std::io;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::sync::{Label, Mutex};
use latchwork_facade::{mark, seeded_bug};

/// The log's first byte is its salt, and frames of salt, page and value follow.
type Frame = [u8; 3];

#[derive(Clone, Copy)]
struct Header {
    /// Never zero, which is what unwritten space holds.
    salt: u8,
    frames: u64,
}

pub struct Store {
    log: Box<dyn File>,
    data: Box<dyn File>,
    header: Mutex<Header>,
    /// The number of frames that are in the data file. A checkpoint holds it throughout.
    copied: Mutex<u64>,
}

fn offset(frame: u64) -> u64 {
    1 + frame * size_of::<Frame>() as u64
}

fn read<const N: usize>(file: &dyn File, offset: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_at(offset, &mut bytes).map(|_| bytes)
}

impl Store {
    pub fn open(disk: &dyn Disk) -> io::Result<Self> {
        let log = disk.open("log", Mode::Create)?;
        let data = disk.open("data", Mode::Create)?;
        disk.sync_names()?;
        let mut header = Header { salt: read::<1>(&*log, 0)?[0].max(1), frames: 0 };
        while read::<1>(&*log, offset(header.frames))? == [header.salt] {
            header.frames += 1;
        }
        let header = Mutex::new(header).labelled(Label::new("log header"));
        Ok(Self { log, data, header, copied: Mutex::new(0).labelled(Label::new("progress")) })
    }

    /// Durable once it returns.
    pub fn write(&self, page: u8, value: u8) -> io::Result<()> {
        let mut header = self.header.lock();
        // Only a try, since a checkpoint takes these locks in the other order.
        if let Some(mut copied) = self.copied.try_lock()
            && *copied == header.frames
            && header.frames > 0
        {
            mark!("log restarted");
            *header = Header { salt: header.salt % u8::MAX + 1, frames: 0 };
            *copied = 0;
            self.log.write_at(0, &[header.salt])?;
        }
        self.log.write_at(offset(header.frames), &[header.salt, page, value])?;
        self.log.sync()?;
        header.frames += 1;
        Ok(())
    }

    pub fn read(&self, page: u8) -> io::Result<u8> {
        let header = self.header.lock();
        for frame in (0..header.frames).rev() {
            let [_, logged, value]: Frame = read(&*self.log, offset(frame))?;
            if logged == page {
                return Ok(value);
            }
        }
        Ok(read::<1>(&*self.data, page.into())?[0])
    }

    pub fn checkpoint(&self) -> io::Result<()> {
        let seen = *self.header.lock();
        let mut copied = self.copied.lock();
        // The wrong version leaves out this look at the salt.
        if !seeded_bug!("checkpointer/late-progress") && self.header.lock().salt != seen.salt {
            mark!("checkpoint gave up");
            return Ok(());
        }
        if *copied < seen.frames {
            for frame in *copied..seen.frames {
                let [_, page, value]: Frame = read(&*self.log, offset(frame))?;
                self.data.write_at(page.into(), &[value])?;
            }
            self.data.sync()?;
            *copied = seen.frames;
            mark!("progress recorded");
        }
        Ok(())
    }
}
