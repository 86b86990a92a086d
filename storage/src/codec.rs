//! Reads and writes the little-endian fields of records. Reading never trusts its input.

use smallvec::SmallVec;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Bytes that are seldom long enough to need the allocator, such as a key.
pub type ShortBytes = SmallVec<[u8; 16]>;
/// The same, for a row.
pub type RowBytes = SmallVec<[u8; 64]>;

pub trait Put: std::ops::DerefMut<Target = [u8]> {
    fn put<T: IntoBytes + Immutable + ?Sized>(&mut self, value: &T) -> &mut Self;

    /// Seven bits to a byte, lowest first.
    #[inline]
    fn put_varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.put(&(value as u8 | 0x80));
            value >>= 7;
        }
        self.put(&(value as u8))
    }

    /// Puts a length, and then whatever `fill` puts.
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

/// The bytes not yet read.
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

    pub fn take_sized(&mut self) -> Option<&'a [u8]> {
        let length = self.take::<U16>()?;
        self.0.split_off(..usize::from(length))
    }

    pub fn take_rest<T: FromBytes + Immutable>(&mut self) -> Option<&'a [T]> {
        <[T]>::ref_from_bytes(std::mem::take(&mut self.0)).ok()
    }

    /// `value`, if nothing is left over.
    pub fn finish<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

/// A fixed-size value followed by its checksum.
pub fn sealed<T: IntoBytes + Immutable>(value: &T) -> Vec<u8> {
    [value.as_bytes(), &crc32c::crc32c(value.as_bytes()).to_le_bytes()].concat()
}

pub const fn sealed_size<T>() -> usize {
    size_of::<T>() + size_of::<u32>()
}

pub fn unseal<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    let mut fields = Fields(bytes);
    let value = fields.take()?;
    let checksum = fields.take_u32()?;
    fields.finish(value).filter(|_| checksum == crc32c::crc32c(&bytes[..size_of::<T>()]))
}
