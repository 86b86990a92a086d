//! A fast CRC-32C for short inputs, such as log records.
//!
//! The `crc32c` crate is made for long inputs, and takes several times as long over short ones.
//! This module carries no promise.
#![allow(unsafe_code)]

/// Past this length the `crc32c` crate is faster, because it interleaves three streams.
const MAX_BYTES: usize = 512;

/// Continues the checksum `crc` over `bytes`. Returns `None` if the input is long, or if the
/// processor has no CRC instruction.
#[inline]
pub fn crc32c_of_few(crc: u32, bytes: &[u8]) -> Option<u32> {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() <= MAX_BYTES && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has SSE 4.2.
        return Some(unsafe { with_sse(crc, bytes) });
    }
    let _ = (crc, bytes, MAX_BYTES);
    None
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn with_sse(crc: u32, bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64};
    let (longs, rest) = bytes.as_chunks();
    let (words, rest) = rest.as_chunks();
    let crc =
        longs.iter().fold(u64::from(!crc), |crc, &it| _mm_crc32_u64(crc, u64::from_le_bytes(it)));
    let crc = words.iter().fold(crc as u32, |crc, &it| _mm_crc32_u32(crc, u32::from_le_bytes(it)));
    !rest.iter().fold(crc, |crc, &it| _mm_crc32_u8(crc, it))
}
