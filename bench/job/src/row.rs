//! Rows follow from their numbers, so nothing has to remember them.

pub type Payload = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: i64,
    pub payload: Payload,
}

/// SplitMix64's output function. It is a bijection, so distinct numbers give distinct keys.
#[inline]
pub fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Row {
    /// A row is inserted at version 0. Other versions have the same key.
    #[inline]
    pub fn numbered(number: u64, version: u64) -> Self {
        let key = scramble(number);
        let low = scramble(key);
        let high = scramble(!key ^ version);
        let payload = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
        Self { key: key.cast_signed(), payload }
    }
}
