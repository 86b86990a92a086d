//! Where the kernel's bytes lie, and how they reach the processor's caches. It carries no promise.
#![allow(unsafe_code)]

use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use memmap2::{MmapMut, MmapOptions};

const LINE_BYTES: usize = 64;
/// Two huge pages. A smaller region would not contain a whole one.
const LEAST_MAPPED_BYTES: usize = 4 << 20;

/// Shares no cache line with its neighbours, even on processors that fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
pub struct OwnLine<T>(pub T);

impl<T> Deref for OwnLine<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Starts fetching all of `value`, so that its cache misses overlap with other work.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).addr();
    prefetch_addresses(start..start + size_of_val(value));
}

#[inline]
fn prefetch_addresses(range: Range<usize>) {
    let mut line = range.start & !(LINE_BYTES - 1);
    while cfg!(target_arch = "x86_64") && line < range.end {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line));
        }
        line += LINE_BYTES;
    }
}

/// Where a run of blocks lies, for fetching part of one before its owner hands it over.
pub struct Addresses {
    first: usize,
    stride: usize,
    /// For each block, two places in units of `1 << unit_bits` bytes. No checker sees them, so they
    /// may decide nothing but what to prefetch.
    landmarks: Box<[AtomicU16]>,
    unit_bits: u32,
}

impl Addresses {
    #[inline]
    pub fn prefetch(&self, block: usize, bytes: Range<usize>) {
        let start = self.first + block * self.stride;
        prefetch_addresses(start + bytes.start..start + bytes.end.min(self.stride));
    }

    /// Remembers roughly two places in the block, whose own bytes would take a cache miss to ask.
    #[inline]
    pub fn set_landmarks(&self, block: usize, places: [usize; 2]) {
        let new = u16::from_le_bytes(places.map(|place| (place >> self.unit_bits) as u8));
        if self.landmarks[block].load(Relaxed) != new {
            self.landmarks[block].store(new, Relaxed);
        }
    }

    /// Each is rounded down, to a cache line or to a 128th of the block.
    #[inline]
    pub fn landmarks(&self, block: usize) -> [usize; 2] {
        let units = self.landmarks[block].load(Relaxed).to_le_bytes();
        units.map(|units| usize::from(units) << self.unit_bits)
    }
}

enum Region {
    Allocated(Vec<u8>),
    Mapped(MmapMut),
}

impl Region {
    /// Takes memory only where it is written.
    fn zeroed(bytes: usize) -> io::Result<Self> {
        if bytes < LEAST_MAPPED_BYTES {
            return Ok(Self::Allocated(vec![0; bytes]));
        }
        let mapped = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        // With small pages, nearly every visit to a block would miss the TLB too.
        #[cfg(target_os = "linux")]
        let _ = mapped.advise(memmap2::Advice::HugePage);
        Ok(Self::Mapped(mapped))
    }

    fn start(&mut self) -> *mut u8 {
        match self {
            Self::Allocated(bytes) => bytes.as_mut_ptr(),
            Self::Mapped(bytes) => bytes.as_mut_ptr(),
        }
    }
}

/// Like a `Box<[u8]>`, but cut from a region that it shares with others.
pub struct Block {
    bytes: NonNull<[u8]>,
    _region: Arc<Region>,
}

// SAFETY: no other block overlaps this one's bytes, and any thread may drop the region.
unsafe impl Send for Block {}
// SAFETY: a shared block gives only `&[u8]`.
unsafe impl Sync for Block {}

impl Block {
    /// `count` blocks of zeros. A spare line follows each, or their first lines would all compete
    /// for the same few places in each cache.
    pub fn many(count: usize, size: usize) -> io::Result<(Addresses, impl Iterator<Item = Self>)> {
        let stride = size.saturating_add(LINE_BYTES);
        let mut region = Region::zeroed(count.saturating_mul(stride))?;
        let start = region.start();
        let region = Arc::new(region);
        let block = move |place| Self::at(start.wrapping_add(place * stride), size, region.clone());
        let landmarks = std::iter::repeat_with(AtomicU16::default).take(count).collect();
        let unit_bits = (size.next_power_of_two() / 128).max(LINE_BYTES).ilog2();
        let addresses = Addresses { first: start.addr(), stride, landmarks, unit_bits };
        Ok((addresses, (0..count).map(block)))
    }

    pub fn zeroed(size: usize) -> Self {
        let mut region = Region::Allocated(vec![0; size]);
        Self::at(region.start(), size, Arc::new(region))
    }

    fn at(start: *mut u8, size: usize, region: Arc<Region>) -> Self {
        let bytes = NonNull::new(std::ptr::slice_from_raw_parts_mut(start, size));
        Self { bytes: bytes.expect("it is in the region"), _region: region }
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes lie within the region, which starts as zeros and lives as long as this
        // block. No other block overlaps them, and nothing else refers to the region's bytes.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Block {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and the block is borrowed exclusively.
        unsafe { self.bytes.as_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_the_address_space_is_an_error() {
        assert!(Block::many(usize::MAX / 4, 1024).is_err());
    }

    #[test]
    fn landmarks_come_back_rounded_down() {
        for (size, rounded) in [(1024, 960), (32768, 768)] {
            let (addresses, _) = Block::many(2, size).unwrap();
            addresses.set_landmarks(1, [1000, size]);
            assert_eq!([0, 1].map(|block| addresses.landmarks(block)), [[0, 0], [rounded, size]]);
        }
    }

    #[test]
    fn blocks_start_as_zeros_do_not_overlap_and_outlive_each_other() {
        for size in [100, LEAST_MAPPED_BYTES / 2] {
            let mut blocks = Vec::from_iter(Block::many(3, size).unwrap().1);
            for (block, value) in blocks.iter_mut().zip(1..) {
                assert!(block.len() == size && block.iter().all(|&byte| byte == 0));
                block.fill(value);
            }
            for (block, value) in blocks.into_iter().zip(1..) {
                assert!(block.iter().all(|&byte| byte == value));
            }
        }
    }
}
