//! The random keys that the experiments share with `bench/postgres-figures`.

/// Returns the `n`th output of SplitMix64 seeded with zero, counting from one.
pub fn split_mix_64(n: u64) -> i64 {
    let word = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (word ^ word >> 31) as i64
}
