//! An external merge sort of entries within a memory budget. Runs lie end to end in one scratch file.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use latchwork_facade::disk::{Disk, File, Mode};
use zerocopy::little_endian::{U32, U64};

use super::key::Key;
use super::scan::Entry;
use crate::codec::{Fields, Put};
use crate::damage::{Damage, Rule};
use crate::error::{Doing, Error, Result};

/// A block is `length, checksum, entries`, and ends with the entry that takes it past this.
const BLOCK_BYTES: usize = 16 << 10;
/// What an open run may take: a block, and an entry as large as a tree allows on top of it.
const BYTES_PER_RUN: usize = 2 * BLOCK_BYTES;
pub(super) const LEAST_BUDGET: usize = 4 * BYTES_PER_RUN;

pub(super) struct Sorter<'a> {
    disk: &'a dyn Disk,
    name: String,
    budget: usize,
    held: Vec<Entry>,
    held_bytes: usize,
    file: Option<Box<dyn File>>,
    runs: VecDeque<Range<u64>>,
    file_end: u64,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(disk: &'a dyn Disk, name: String, budget: usize) -> Self {
        Self {
            disk,
            name,
            budget,
            held: Vec::new(),
            held_bytes: 0,
            file: None,
            runs: VecDeque::new(),
            file_end: 0,
        }
    }

    pub(super) fn push(&mut self, entry: Entry) -> Result<()> {
        // Twice the entry for the vector's slack, and something for each allocation.
        self.held_bytes +=
            2 * size_of::<Entry>() + entry.key.0.capacity() + entry.payload.capacity() + 32;
        self.held.push(entry);
        if self.held_bytes + BYTES_PER_RUN > self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        if self.file.is_none() {
            self.file = Some(self.disk.open(&self.name, Mode::Create).doing("create", &self.name)?);
            // It lives on through its handle, and so a crash leaves nothing behind.
            self.disk.remove(&self.name).doing("remove", &self.name)?;
        }
        let mut held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        held.sort_unstable();
        self.add_run(|_, write| held.into_iter().try_for_each(write))
    }

    fn add_run(
        &mut self,
        fill: impl FnOnce(&Self, &mut dyn FnMut(Entry) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let (mut end, mut block) = (self.file_end, Vec::new());
        let mut flush = |block: &mut Vec<u8>| {
            let mut framed = Vec::with_capacity(8 + block.len());
            framed.put(&[block.len() as u32, crc32c::crc32c(block)].map(U32::new)).append(block);
            self.file()
                .write_at(end, &framed)
                .doing("write", &self.name)
                .map(|()| end += framed.len() as u64)
        };
        fill(self, &mut |entry| {
            block
                .put(&U64::new(entry.row))
                .put_sized(|out| out.extend(entry.key.0))
                .put_sized(|out| out.extend(entry.payload));
            if block.len() >= BLOCK_BYTES { flush(&mut block) } else { Ok(()) }
        })?;
        flush(&mut block)?;
        self.runs.push_back(std::mem::replace(&mut self.file_end, end)..end);
        Ok(())
    }

    fn file(&self) -> &dyn File {
        self.file.as_deref().expect("the first spill made it")
    }

    /// Hands over every entry in order.
    pub(super) fn finish(mut self, take: &mut dyn FnMut(Entry) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            self.held.sort_unstable();
            return self.held.into_iter().try_for_each(take);
        }
        self.spill()?;
        let fan_in = self.budget / BYTES_PER_RUN - 2;
        while self.runs.len() > fan_in {
            let merged: Vec<_> = self.runs.drain(..fan_in).collect();
            self.add_run(|sorter, write| sorter.merge(merged, write))?;
        }
        self.merge(self.runs.iter().cloned().collect(), take)
    }

    fn merge(
        &self,
        runs: Vec<Range<u64>>,
        take: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut runs: Vec<_> =
            runs.into_iter().map(|unread| Run { unread, block: Vec::new(), used: 0 }).collect();
        let mut heads = BinaryHeap::new();
        for (n, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next(self)?.map(|entry| Reverse((entry, n))));
        }
        while let Some(Reverse((entry, n))) = heads.pop() {
            heads.extend(runs[n].next(self)?.map(|entry| Reverse((entry, n))));
            take(entry)?;
        }
        Ok(())
    }
}

struct Run {
    unread: Range<u64>,
    block: Vec<u8>,
    used: usize,
}

impl Run {
    fn next(&mut self, sorter: &Sorter<'_>) -> Result<Option<Entry>> {
        let damaged = || {
            Error::from(Damage::in_file(
                &sorter.name,
                Rule::Checksum,
                "a sorted run did not read back",
            ))
        };
        while self.used == self.block.len() {
            if self.unread.is_empty() {
                return Ok(None);
            }
            let mut header = [U32::ZERO; 2];
            let read = |offset, bytes: &mut [u8]| {
                sorter.file().read_at(offset, bytes).doing("read", &sorter.name)
            };
            read(self.unread.start, zerocopy::IntoBytes::as_mut_bytes(&mut header))?;
            self.block.resize((header[0].get() as usize).min(BYTES_PER_RUN), 0);
            read(self.unread.start + 8, &mut self.block)?;
            if header[1] != crc32c::crc32c(&self.block) {
                return Err(damaged());
            }
            (self.unread.start, self.used) = (self.unread.start + 8 + self.block.len() as u64, 0);
        }
        let mut fields = Fields(&self.block[self.used..]);
        let mut parse =
            || Some((fields.take::<U64>()?, fields.take_sized()?, fields.take_sized()?));
        let (row, key, payload) = parse().ok_or_else(damaged)?;
        let entry = Entry::new(Key(key.to_vec()), row.get(), payload);
        self.used = self.block.len() - fields.0.len();
        Ok(Some(entry))
    }
}
