//! What the compiler put in the program's statics, read from its executable file.
//!
//! The file is found through `/proc`, and must be a 64-bit ELF file with a symbol table. Of any
//! other program nothing is known.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

const WORD: usize = 8;

/// The initial contents of the program's writable statics.
pub(super) struct DataSegment {
    start: usize,
    file_offset: usize,
    bytes: Vec<u8>,
    layout: OnceLock<Option<Layout>>,
}

/// Where the parts of the program are in memory.
struct Layout {
    program: Range<usize>,
    statics: Vec<Range<usize>>,
}

impl DataSegment {
    pub(super) fn of_this_program() -> Option<Self> {
        static LANDMARK: AtomicU64 = AtomicU64::new(1);
        let hex = |text| usize::from_str_radix(text, 16).ok();
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let (range, file_offset) = maps.lines().find_map(|line| {
            let mut fields = line.split(' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let range = hex(start)?..hex(end)?;
            let offset = hex(fields.nth(1)?)?;
            range.contains(&LANDMARK.as_ptr().addr()).then_some((range, offset))
        })?;
        let bytes = read("/proc/self/exe", file_offset, range.len())?;
        Some(Self { start: range.start, file_offset, bytes, layout: OnceLock::new() })
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len()
    }

    /// Whether the compiler put `bytes` at `address`.
    pub(super) fn began_with(&self, address: usize, bytes: &[u8]) -> bool {
        let from_there = address.checked_sub(self.start).and_then(|at| self.bytes.get(at..));
        from_there.is_some_and(|there| there.starts_with(bytes))
    }

    /// Whether the whole static around `address` is known to be as it was compiled, apart from the
    /// `excepted` places. The static and those places must be aligned to words.
    pub(super) fn is_as_compiled(&self, address: usize, excepted: &[Range<usize>]) -> bool {
        let Some(layout) = self.layout.get_or_init(|| self.read_layout()) else { return false };
        let Some(whole) = layout.statics.iter().find(|it| it.contains(&address)) else {
            return false;
        };
        // Reading through a pointer would race with other threads, and would meet padding.
        let now = read("/proc/self/mem", whole.start, whole.len()).unwrap_or_default();
        let is_unchanged = |(place, word): (usize, &[u8])| {
            // The loader fills in each pointer to another part of the program.
            let is_relocated = number(word, 0, WORD).is_some_and(|it| layout.program.contains(&it));
            self.began_with(place, word)
                || is_relocated
                || excepted.iter().any(|it| it.contains(&place))
        };
        let mut words = whole.clone().step_by(WORD).zip(now.chunks(WORD));
        now.len() == whole.len() && words.all(is_unchanged)
    }

    /// The numbers are the offsets and sizes of fields, as `elf(5)` gives them.
    fn read_layout(&self) -> Option<Layout> {
        const LOADED_SEGMENT: usize = 1;
        const SYMBOL_TABLE: usize = 2;
        const SYMBOL_BYTES: usize = 24;
        const DATA_SYMBOL: u8 = 1;
        let read = |offset, length| read("/proc/self/exe", offset, length);
        let header = read(0, 64).filter(|it| it.starts_with(b"\x7fELF\x02\x01"))?;
        let table = |offset_field, size_field| {
            let entry_bytes = number(&header, size_field, 2)?;
            let count = number(&header, size_field + 2, 2)?;
            let bytes = read(number(&header, offset_field, 8)?, entry_bytes * count)?;
            Some(Vec::from_iter(bytes.chunks(entry_bytes.max(1)).map(<[u8]>::to_vec)))
        };

        // The loader adds one bias to every address in the file.
        let mut bias = None;
        let mut linked = Vec::new();
        for segment in table(32, 54)?.iter().filter(|it| number(it, 0, 4) == Some(LOADED_SEGMENT)) {
            let offset = number(segment, 8, 8)?;
            let address = number(segment, 16, 8)?;
            linked.extend([address, address + number(segment, 40, 8)?]);
            // Segments may share a page of the file. The statics are in the last that begins here.
            if offset < self.file_offset + self.bytes.len() {
                bias = (self.start + offset).checked_sub(address + self.file_offset);
            }
        }
        let bias = bias?;

        let sections = table(40, 58)?;
        let section = sections.iter().find(|it| number(it, 4, 4) == Some(SYMBOL_TABLE))?;
        let symbols = read(number(section, 24, 8)?, number(section, 32, 8)?)?;
        let place = |symbol: &[u8]| {
            let start = bias + number(symbol, 8, 8)?;
            let is_static = symbol[4] & 0xf == DATA_SYMBOL && self.contains(start);
            is_static.then_some(start..start + number(symbol, 16, 8)?)
        };
        Some(Layout {
            program: bias + linked.iter().min()?..bias + linked.iter().max()?,
            statics: symbols.chunks_exact(SYMBOL_BYTES).filter_map(place).collect(),
        })
    }
}

/// Reads up to `length` bytes of a file.
fn read(path: &str, offset: usize, length: usize) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset as u64)).ok()?;
    file.take(length as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The little-endian number of `length` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, length: usize) -> Option<usize> {
    let field = bytes.get(offset..offset + length)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
