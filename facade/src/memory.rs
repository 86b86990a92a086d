//! Memory for the kernel's page frames, and tools for using the processor's caches well: padding
//! and prefetching. This module carries no promise.
#![allow(unsafe_code)]

use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicUsize, Ordering::Relaxed};

use memmap2::{MmapMut, MmapOptions};

const CACHE_LINE_BYTES: usize = 64;
/// A region of at least this size is mapped with huge pages. It is the size of two of them, since a
/// smaller region might not contain an aligned one.
const MIN_MAPPED_BYTES: usize = 4 << 20;
/// The most memory that is faulted in before it is needed.
const MAX_POPULATED_BYTES: usize = 16 << 20;

/// Pads and aligns a value so that it shares no cache line with its neighbours. It uses 128 bytes,
/// because some processors fetch lines in pairs.
#[derive(Default)]
#[repr(align(128))]
pub struct CachePadded<T>(pub T);

impl<T> Deref for CachePadded<T> {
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
    let mut line = range.start & !(CACHE_LINE_BYTES - 1);
    while cfg!(target_arch = "x86_64") && line < range.end {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the
        // address.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(line));
        }
        line += CACHE_LINE_BYTES;
    }
}

/// The addresses of the blocks from one call of [`Block::many`]. They let a thread prefetch part of
/// a block before it has taken the lock that guards the block.
pub struct BlockPrefetcher {
    first: usize,
    stride: usize,
    /// Two offsets for each block, a byte each, in units of `1 << unit_bits` bytes. These are std's
    /// atomics, which no checker sees, so they must decide nothing except what to prefetch.
    landmarks: Box<[AtomicU16]>,
    unit_bits: u32,
    _region: Arc<Region>,
    /// How many blocks were in use at the last call of `populate_after`.
    used_before: AtomicUsize,
}

impl BlockPrefetcher {
    /// Starts fetching a range of bytes of the block with this index.
    #[inline]
    pub fn prefetch(&self, block: usize, bytes: Range<usize>) {
        let start = self.first + block * self.stride;
        prefetch_addresses(start + bytes.start..start + bytes.end.min(self.stride));
    }

    /// Faults in the memory after the first `used` blocks: twice as much as has come into use since
    /// the last call. It is for a background thread, since the system can take milliseconds to zero
    /// a huge page.
    pub fn populate_after(&self, used: usize) {
        let growth = used.saturating_sub(self.used_before.swap(used, Relaxed));
        let ahead = growth.saturating_mul(2).min(MAX_POPULATED_BYTES / self.stride);
        // `madvise` could do this, but no other thread could map or unmap anything meanwhile.
        for block in (used..self.landmarks.len()).take(ahead) {
            let spare = self.first + (block + 1) * self.stride - 1;
            // SAFETY: the byte is in the spare line that follows a block, so it is in the region,
            // which `self` keeps alive, and no block includes it. This is the only access to it.
            unsafe { AtomicU8::from_ptr(std::ptr::with_exposed_provenance_mut(spare)) }
                .store(0, Relaxed);
        }
    }

    /// Remembers two offsets in the block that are worth prefetching. They are kept outside the
    /// block, because reading them from it would cost the very cache miss that prefetching is to
    /// hide.
    #[inline]
    pub fn set_landmarks(&self, block: usize, places: [usize; 2]) {
        let new = u16::from_le_bytes(places.map(|place| (place >> self.unit_bits) as u8));
        if self.landmarks[block].load(Relaxed) != new {
            self.landmarks[block].store(new, Relaxed);
        }
    }

    /// Returns the offsets last set for the block. Each is rounded down to a cache line or to a
    /// 128th of the block, whichever is larger.
    #[inline]
    pub fn landmarks(&self, block: usize) -> [usize; 2] {
        let units = self.landmarks[block].load(Relaxed).to_le_bytes();
        units.map(|units| usize::from(units) << self.unit_bits)
    }
}

/// The memory that blocks are cut from.
enum Region {
    Allocated(Vec<u8>),
    Mapped(MmapMut),
}

impl Region {
    /// Makes a region of zeros. A large one takes physical memory only where it is written.
    fn zeroed(bytes: usize) -> io::Result<Self> {
        if bytes < MIN_MAPPED_BYTES {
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

/// An owned run of bytes, like a `Box<[u8]>`, that is cut from a region which it shares with
/// others.
pub struct Block {
    bytes: NonNull<[u8]>,
    _region: Arc<Region>,
}

// SAFETY: no other block overlaps this one's bytes, and any thread may drop the region.
unsafe impl Send for Block {}
// SAFETY: a shared block gives only `&[u8]`.
unsafe impl Sync for Block {}

impl Block {
    /// Makes `count` blocks of `size` zeros in one region.
    ///
    /// A spare cache line follows each block. Without it, blocks whose size is a power of two would
    /// all have their first lines in the same few cache sets, and would evict each other.
    pub fn many(
        count: usize,
        size: usize,
    ) -> io::Result<(BlockPrefetcher, impl Iterator<Item = Self>)> {
        let stride = size.saturating_add(CACHE_LINE_BYTES);
        let mut region = Region::zeroed(count.saturating_mul(stride))?;
        let start = region.start();
        let region = Arc::new(region);
        let addresses = BlockPrefetcher {
            first: start.expose_provenance(),
            stride,
            landmarks: std::iter::repeat_with(AtomicU16::default).take(count).collect(),
            unit_bits: (size.next_power_of_two() / 128).max(CACHE_LINE_BYTES).ilog2(),
            _region: Arc::clone(&region),
            used_before: AtomicUsize::new(0),
        };
        let block = move |place| Self::at(start.wrapping_add(place * stride), size, region.clone());
        Ok((addresses, (0..count).map(block)))
    }

    /// Makes one block of `size` zeros, in a region of its own.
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
        for size in [100, MIN_MAPPED_BYTES / 2] {
            let (addresses, blocks) = Block::many(3, size).unwrap();
            let mut blocks = Vec::from_iter(blocks);
            for (block, value) in blocks.iter_mut().zip(1..) {
                assert!(block.len() == size && block.iter().all(|&byte| byte == 0));
                block.fill(value);
            }
            (0..5).for_each(|used| addresses.populate_after(used));
            for (block, value) in blocks.into_iter().zip(1..) {
                assert!(block.iter().all(|&byte| byte == value));
            }
        }
    }
}
