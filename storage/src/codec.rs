//! Encodes and decodes the little-endian fields of log records and other stored values.
//!
//! [`Put`] appends fields to a buffer, and [`Fields`] reads them back. Reading never trusts its
//! input: each `take` method returns `None` if the bytes are too short or malformed.

use smallvec::SmallVec;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A buffer for bytes that are usually short, such as a key. Up to 16 need no allocation.
pub type ShortBytes = SmallVec<[u8; 16]>;
/// A buffer for an encoded row. Up to 64 bytes need no allocation.
pub type RowBytes = SmallVec<[u8; 64]>;

/// A byte buffer that fields can be appended to.
pub trait Put: std::ops::DerefMut<Target = [u8]> {
    /// Appends the bytes of `value` as they are in memory.
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) -> &mut Self;

    /// Appends `value` seven bits to a byte, lowest first. Every byte but the last has its top bit
    /// set.
    #[inline]
    fn put_varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.put(&(value as u8 | 0x80));
            value >>= 7;
        }
        self.put(&(value as u8))
    }

    /// Appends whatever `fill` appends, preceded by its length as a 16-bit number.
    #[inline]
    fn put_sized(&mut self, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.put(&U16::ZERO).len();
        fill(self);
        let length = u16::try_from(self.len() - start).expect("a field is at most a page");
        self[start - 2..start].copy_from_slice(&length.to_le_bytes());
        self
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) -> &mut Self {
        self.extend_from_slice(value.as_bytes());
        self
    }
}

impl<A: smallvec::Array<Item = u8>> Put for SmallVec<A> {
    #[inline]
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) -> &mut Self {
        match value.as_bytes() {
            &[byte] => self.push(byte),
            bytes => self.extend_from_slice(bytes),
        }
        self
    }
}

/// A cursor for decoding. It holds the bytes that have not been read yet.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take<T: FromBytes>(&mut self) -> Option<T> {
        let (value, rest) = T::read_from_prefix(self.0).ok()?;
        self.0 = rest;
        Some(value)
    }

    pub fn take_u32(&mut self) -> Option<u32> {
        self.take().map(U32::get)
    }

    /// Reads a number that [`Put::put_varint`] wrote.
    #[inline]
    pub fn take_varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    /// Reads a length-prefixed field that [`Put::put_sized`] wrote.
    pub fn take_sized(&mut self) -> Option<&'a [u8]> {
        let length = self.take::<U16>()?;
        self.0.split_off(..usize::from(length))
    }

    /// Reads all the remaining bytes as a slice of `T`.
    pub fn take_rest<T: FromBytes + Immutable>(&mut self) -> Option<&'a [T]> {
        <[T]>::ref_from_bytes(std::mem::take(&mut self.0)).ok()
    }

    /// Ends decoding. Returns `value` if every byte has been read, and `None` otherwise.
    pub fn finish<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

/// Returns the bytes of a fixed-size value followed by their CRC-32C checksum.
pub fn sealed<T: IntoBytes + Immutable>(value: &T) -> Vec<u8> {
    [value.as_bytes(), &crc32c::crc32c(value.as_bytes()).to_le_bytes()].concat()
}

/// Returns the length of what [`sealed`] makes of a `T`.
pub const fn sealed_size<T>() -> usize {
    size_of::<T>() + size_of::<u32>()
}

/// Decodes what [`sealed`] made. Returns `None` if the length or the checksum is wrong.
pub fn unseal<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    let mut fields = Fields(bytes);
    let value = fields.take()?;
    let checksum = fields.take_u32()?;
    fields.finish(value).filter(|_| checksum == crc32c::crc32c(&bytes[..size_of::<T>()]))
}
