//! Columns as self-delimiting bytes that sort as the columns do.

use crate::codec::Put;

pub const NULL: u8 = 1;
pub const BOOL: u8 = 2;
pub const INTEGER: u8 = 3;
pub const FLOAT: u8 = 4;
pub const BYTES: u8 = 5;
/// Starts no column, so a key followed by it sorts after all that extend the key.
pub const AFTER_ALL: u8 = 0xff;
/// A zero within bytes is followed by this, and the zero that ends them by a 1.
const ESCAPED: u8 = 0xff;
pub const SIGN: u64 = 1 << 63;

pub fn push_null(key: &mut impl Put) {
    key.put(&NULL);
}

pub fn push_bool(key: &mut impl Put, value: bool) {
    key.put(&[BOOL, value.into()]);
}

pub fn push_integer(key: &mut impl Put, value: i64) {
    push_word(key, INTEGER, value as u64 ^ SIGN);
}

/// In the order of [`f64::total_cmp`].
pub fn push_float(key: &mut impl Put, value: f64) {
    let bits = value.to_bits();
    push_word(key, FLOAT, if bits & SIGN == 0 { bits | SIGN } else { !bits });
}

#[inline]
fn push_word(key: &mut impl Put, tag: u8, word: u64) {
    let mut column = [tag; 9];
    column[1..].copy_from_slice(&word.to_be_bytes());
    key.put(&column);
}

pub fn push_bytes(key: &mut impl Put, value: &[u8]) {
    push_unterminated(key, value);
    key.put(&[0u8, 1]);
}

/// What the columns of all bytes that start with `prefix` start with.
pub fn push_unterminated(key: &mut impl Put, prefix: &[u8]) {
    key.put(&BYTES);
    for run in prefix.split_inclusive(|&byte| byte == 0) {
        key.put(run).put(run.ends_with(&[0]).then_some(ESCAPED).as_slice());
    }
}

/// The least bytes that sort after all those that start with `prefix`, if there are any.
pub fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// Cuts any bytes at all into non-empty pieces, which for a key are its columns.
pub fn encoded_columns(mut key: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = match *key.first()? {
            BOOL => 2,
            INTEGER | FLOAT => 9,
            BYTES => {
                key.windows(2).position(|pair| pair == [0, 1]).map_or(key.len(), |end| end + 2)
            }
            _ => 1,
        };
        key.split_off(..length.min(key.len()))
    })
}
