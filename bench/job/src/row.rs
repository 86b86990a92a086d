//! Rows follow from their numbers, so nothing has to remember them.

/// Two little-endian words. The first follows from the key, and the second is what writes change.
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
        Self::keyed(scramble(number).cast_signed(), version)
    }

    #[inline]
    pub fn keyed(key: i64, version: u64) -> Self {
        let low = scramble(key.cast_unsigned());
        let high = scramble(!key.cast_unsigned() ^ version);
        Self { key, payload: (u128::from(high) << 64 | u128::from(low)).to_le_bytes() }
    }

    /// Adds to the payload's second word, taken as a balance that wraps around.
    #[inline]
    pub fn credited(self, amount: i64) -> Self {
        let payload = i128::from_le_bytes(self.payload).wrapping_add(i128::from(amount) << 64);
        Self { payload: payload.to_le_bytes(), ..self }
    }

    /// Whether `payload` can belong to some version of this row.
    #[inline]
    pub fn could_have(self, payload: Payload) -> bool {
        self.payload[..8] == payload[..8]
    }
}

/// Moves an amount from one row's balance to another's. The keys differ.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The row that pays, and the row that is paid.
    pub keys: [i64; 2],
    pub amount: i64,
}

impl Transfer {
    /// Returns the rows to write, given the payloads that were read for `keys`.
    #[inline]
    pub fn applied_to(self, [from, to]: [Payload; 2]) -> [Row; 2] {
        [
            Row { key: self.keys[0], payload: from }.credited(-self.amount),
            Row { key: self.keys[1], payload: to }.credited(self.amount),
        ]
    }
}
