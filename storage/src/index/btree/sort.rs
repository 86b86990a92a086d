//! The external merge sort that feeds a tree's build.
//!
//! Entries collect in memory until they exceed a budget, and are then sorted and written out as a
//! *run*. The runs lie end to end in one scratch file, and are merged at the end, in several passes
//! if the budget cannot buffer all of them at once.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use latchwork_facade::disk::{Disk, File, Mode};
use zerocopy::little_endian::{U32, U64};

use super::scan::BTreeEntry;
use crate::codec::{Fields, Put};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result};
use crate::page::FileId;
use crate::wal::{Log, Need};

const SCRATCH_PREFIX: &str = "sort-";

/// A run is stored as blocks of `length, checksum, entries`. A block ends with the entry that takes
/// it to this size or beyond.
const BLOCK_BYTES: usize = 16 << 10;
/// The memory that reading or writing one run may need: a block, plus the largest entry that a tree
/// allows.
const BYTES_PER_RUN: usize = 2 * BLOCK_BYTES;

/// The entries that are in memory. Sorting moves only `index`, whose key prefixes settle most
/// comparisons without touching `bytes`.
#[derive(Default)]
struct EntryBuffer {
    index: Vec<BufferedEntry>,
    /// Each key, and then its payload.
    bytes: Vec<u8>,
}

/// One buffered entry. Its key and payload are at offset `start` in the buffer's bytes.
struct BufferedEntry {
    prefix: (u64, u64),
    row: u64,
    start: u32,
    key_bytes: u16,
    payload_bytes: u16,
}

/// Returns the key's first 16 bytes, padded with zeros, as numbers that sort as those bytes do.
#[inline]
fn prefix_of(key: &[u8]) -> (u64, u64) {
    let mut bytes = [0; 16];
    let length = key.len().min(16);
    bytes[..length].copy_from_slice(&key[..length]);
    let prefix = u128::from_be_bytes(bytes);
    ((prefix >> 64) as u64, prefix as u64)
}

/// A key, a row and a payload.
type EntryRef<'e> = (&'e [u8], u64, &'e [u8]);
type EntrySink<'t> = &'t mut dyn FnMut(EntryRef<'_>) -> Result<()>;

impl BufferedEntry {
    #[inline]
    fn entry<'e>(&self, bytes: &'e [u8]) -> EntryRef<'e> {
        let (key, rest) = bytes[self.start as usize..].split_at(self.key_bytes.into());
        (key, self.row, &rest[..self.payload_bytes.into()])
    }
}

impl EntryBuffer {
    fn push(&mut self, BTreeEntry { key, row, payload }: BTreeEntry) {
        let start = self.bytes.len() as u32;
        let key_bytes = key.len() as u16;
        let payload_bytes = payload.len() as u16;
        self.index.push(BufferedEntry {
            prefix: prefix_of(&key),
            row,
            start,
            key_bytes,
            payload_bytes,
        });
        self.bytes.put(&key[..]).put(&payload[..]);
    }

    /// Estimates the memory held as twice what is used, to allow for the vectors' spare capacity.
    fn memory(&self) -> usize {
        2 * (size_of_val(&self.index[..]) + self.bytes.len())
    }

    fn drain_sorted(&mut self, mut take: impl FnMut(EntryRef<'_>) -> Result<()>) -> Result<()> {
        let Self { index, bytes } = self;
        index.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| a.entry(bytes).cmp(&b.entry(bytes)))
        });
        index.drain(..).try_for_each(|indexed| take(indexed.entry(bytes))).map(|()| bytes.clear())
    }
}

pub(super) struct Sorter<'a> {
    /// Has the disk, and gives up spare files if the scratch file needs their space.
    log: &'a Log,
    name: String,
    budget: usize,
    held: EntryBuffer,
    file: Option<Box<dyn File>>,
    /// The byte range in the scratch file of each run that has yet to be merged.
    runs: VecDeque<Range<u64>>,
    file_end: u64,
}

/// Removes leftover scratch files. A sort unlinks its file right after creating it, but a crash can
/// come before the unlink, or before the unlink is durable.
pub fn remove_scratch_files(disk: &dyn Disk) -> Result<()> {
    let is_scratch = |name: &&String| {
        name.strip_prefix(SCRATCH_PREFIX).is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let names = disk.list().io_context("list", disk.location())?;
    names
        .iter()
        .filter(is_scratch)
        .try_for_each(|name| disk.remove(name).io_context("remove", name))
}

impl<'a> Sorter<'a> {
    /// Makes a sorter that uses about `budget` bytes of memory. `tree` is the file being built,
    /// whose number names the scratch file.
    pub(super) fn new(log: &'a Log, tree: FileId, budget: usize) -> Self {
        Self {
            log,
            name: format!("{SCRATCH_PREFIX}{}", tree.0),
            budget: budget.min(u32::MAX as usize),
            held: EntryBuffer::default(),
            file: None,
            runs: VecDeque::new(),
            file_end: 0,
        }
    }

    pub(super) fn push(&mut self, entry: BTreeEntry) -> Result<()> {
        self.held.push(entry);
        if self.held.memory() + BYTES_PER_RUN > self.budget { self.spill() } else { Ok(()) }
    }

    /// Sorts the entries in memory and writes them out as a run.
    fn spill(&mut self) -> Result<()> {
        if self.file.is_none() {
            let disk = &self.log.segments.disk;
            self.file = Some(disk.open(&self.name, Mode::Create).io_context("create", &self.name)?);
            // Unlink the file at once. It stays usable through the open handle, and disappears with
            // that handle however the sort ends.
            disk.remove(&self.name).io_context("remove", &self.name)?;
        }
        let mut held = std::mem::take(&mut self.held);
        self.add_run(|_, write| held.drain_sorted(write))?;
        self.held = held;
        Ok(())
    }

    /// Appends a run to the scratch file. `fill` must pass the entries, in order, to the sink that
    /// it is given.
    fn add_run(&mut self, fill: impl FnOnce(&Self, EntrySink<'_>) -> Result<()>) -> Result<()> {
        let mut end = self.file_end;
        let mut block = Vec::new();
        let mut flush = |block: &mut Vec<u8>| {
            let mut framed = Vec::with_capacity(8 + block.len());
            framed.put(&[block.len() as u32, crc32c::crc32c(block)].map(U32::new)).append(block);
            let write = || self.file().write_at(end, &framed).io_context("write", &self.name);
            self.log.with_room(Need::Data(end), write).map(|()| end += framed.len() as u64)
        };
        fill(self, &mut |(key, row, payload)| {
            block
                .put(&U64::new(row))
                .put_sized(|out| out.extend_from_slice(key))
                .put_sized(|out| out.extend_from_slice(payload));
            if block.len() >= BLOCK_BYTES { flush(&mut block) } else { Ok(()) }
        })?;
        flush(&mut block)?;
        self.runs.push_back(std::mem::replace(&mut self.file_end, end)..end);
        Ok(())
    }

    fn file(&self) -> &dyn File {
        self.file.as_deref().expect("the first spill made it")
    }

    /// Passes every entry to `take`, in order.
    pub(super) fn finish(mut self, take: EntrySink<'_>) -> Result<()> {
        if self.runs.is_empty() {
            return self.held.drain_sorted(take);
        }
        self.spill()?;
        self.held = EntryBuffer::default();
        let fan_in = (self.budget / BYTES_PER_RUN).max(4) - 2;
        while self.runs.len() > fan_in {
            let merged: Vec<_> = self.runs.drain(..fan_in).collect();
            self.add_run(|sorter, write| sorter.merge(merged, write))?;
        }
        self.merge(self.runs.iter().cloned().collect(), take)
    }

    fn merge(&self, runs: Vec<Range<u64>>, take: EntrySink<'_>) -> Result<()> {
        let mut runs: Vec<_> =
            runs.into_iter().map(|unread| Run { unread, block: Vec::new(), used: 0 }).collect();
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter_mut().enumerate() {
            let mut head = RunHead { run: number, ..RunHead::default() };
            heads.extend(run.advance(self, &mut head)?.then_some(Reverse(head)));
        }
        while let Some(mut least) = heads.peek_mut() {
            let head = &mut least.0;
            take((&head.key, head.row, &head.payload))?;
            if !runs[head.run].advance(self, head)? {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

/// A run's next entry during a merge. The fields are in the order in which they are compared.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct RunHead {
    prefix: (u64, u64),
    key: Vec<u8>,
    row: u64,
    payload: Vec<u8>,
    run: usize,
}

/// Reads one run back, a block at a time.
struct Run {
    unread: Range<u64>,
    block: Vec<u8>,
    /// How many bytes of `block` have been consumed.
    used: usize,
}

impl Run {
    /// Reads the run's next entry into `head`. Returns false if the run has ended.
    fn advance(&mut self, sorter: &Sorter<'_>, head: &mut RunHead) -> Result<bool> {
        let damaged = || {
            Error::from(Damage::in_file(
                &sorter.name,
                Rule::Checksum,
                "a sorted run did not read back",
            ))
        };
        while self.used == self.block.len() {
            if self.unread.is_empty() {
                return Ok(false);
            }
            let mut header = [U32::ZERO; 2];
            let read = |offset, bytes: &mut [u8]| {
                sorter.file().read_at(offset, bytes).io_context("read", &sorter.name)
            };
            read(self.unread.start, zerocopy::IntoBytes::as_mut_bytes(&mut header))?;
            self.block.resize((header[0].get() as usize).min(BYTES_PER_RUN), 0);
            read(self.unread.start + 8, &mut self.block)?;
            if header[1] != crc32c::crc32c(&self.block) {
                return Err(damaged());
            }
            self.unread.start = self.unread.start + 8 + self.block.len() as u64;
            self.used = 0;
        }
        let mut fields = Fields(&self.block[self.used..]);
        let mut parse =
            || Some((fields.take::<U64>()?, fields.take_sized()?, fields.take_sized()?));
        let (row, key, payload) = parse().ok_or_else(damaged)?;
        head.prefix = prefix_of(key);
        head.row = row.get();
        key.clone_into(&mut head.key);
        payload.clone_into(&mut head.payload);
        self.used = self.block.len() - fields.0.len();
        Ok(true)
    }
}
