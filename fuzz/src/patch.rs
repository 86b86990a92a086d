//! Small changes to sound bytes, which reach further than bytes made from nothing.

use arbitrary::{Arbitrary, Result, Unstructured};

/// Mostly small, or next to a power of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub u64);

impl Arbitrary<'_> for Number {
    fn arbitrary(input: &mut Unstructured<'_>) -> Result<Self> {
        let [form, byte] = input.arbitrary::<[u8; 2]>()?;
        let power = |bits: u8| 1u64.checked_shl(bits.into()).unwrap_or(0);
        let near = |power: u64| power.wrapping_add(u64::from(form >> 6)).wrapping_sub(2);
        Ok(Self(match form % 8 {
            0..=2 => (byte % 16).into(),
            3 => byte.into(),
            4 | 5 => near(power([7, 8, 15, 16, 31, 32, 63, 64][usize::from(byte % 8)])),
            6 => near(power(byte % 65)),
            _ => input.arbitrary()?,
        }))
    }
}

impl Number {
    pub(crate) fn varint(self) -> Vec<u8> {
        let mut left = self.0;
        let mut bytes = Vec::new();
        while left >= 0x80 {
            bytes.push(left as u8 | 0x80);
            left >>= 7;
        }
        bytes.push(left as u8);
        bytes
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(crate) enum Patch {
    Byte(u8),
    Nudge {
        is_up: bool,
    },
    FlipBit(u8),
    U16(Number),
    U32(Number),
    U64(Number),
    /// In place of the varint that starts there.
    Varint(Number),
    Insert(u8),
    Remove(u8),
    CutOff,
}

impl Patch {
    /// It may change the length. `at` wraps around.
    pub(crate) fn apply(self, bytes: &mut Vec<u8>, at: usize) {
        let Some(at) = at.checked_rem(bytes.len()) else { return bytes.push(0) };
        let rest = &mut bytes[at..];
        let mut write = |Number(number), width| {
            rest.iter_mut().zip(number.to_le_bytes()).take(width).for_each(|(to, new)| *to = new);
        };
        match self {
            Self::Byte(byte) => rest[0] = byte,
            Self::Nudge { is_up } => rest[0] = rest[0].wrapping_add(if is_up { 1 } else { 0xff }),
            Self::FlipBit(bit) => rest[0] ^= 1 << (bit % 8),
            Self::U16(number) => write(number, 2),
            Self::U32(number) => write(number, 4),
            Self::U64(number) => write(number, 8),
            Self::Varint(number) => {
                let old = rest.iter().position(|&byte| byte < 0x80).map_or(1, |last| last + 1);
                bytes.splice(at..at + old, number.varint());
            }
            Self::Insert(byte) => bytes.insert(at, byte),
            Self::Remove(count) => {
                _ = bytes.drain(at..bytes.len().min(at + 1 + usize::from(count % 8)))
            }
            Self::CutOff => bytes.truncate(at),
        }
    }

    /// For a structure of a fixed size.
    pub(crate) fn apply_in_place(self, bytes: &mut [u8], at: usize) {
        let mut changed = bytes.to_vec();
        self.apply(&mut changed, at);
        changed.resize(bytes.len(), 0);
        bytes.copy_from_slice(&changed);
    }
}

/// One of `items`, which are not empty.
pub(crate) fn pick<T>(items: &[T], number: impl Into<usize>) -> &T {
    &items[number.into() % items.len()]
}
