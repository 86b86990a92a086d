//! An order-preserving encoding of keys: comparing two encoded keys byte by byte gives the same
//! result as comparing their columns in turn.
//!
//! A key is its columns end to end. Each column starts with a tag for its type, and shows where it
//! ends, so no lengths are stored.
//!
//! | Tag | What follows |
//! |---|---|
//! | `NULL` | Nothing |
//! | `BOOL` | One byte, 0 or 1 |
//! | `INTEGER` | Eight bytes, big-endian, with the sign bit flipped |
//! | `FLOAT` | Eight bytes, big-endian, with the sign bit flipped, or every bit if it is negative |
//! | `BYTES` | The bytes, with each `00` written as `00 ff`, and then `00 01` |

use crate::codec::Put;

pub const NULL: u8 = 1;
pub const BOOL: u8 = 2;
pub const INTEGER: u8 = 3;
pub const FLOAT: u8 = 4;
pub const BYTES: u8 = 5;
/// A byte above every tag. A key followed by it sorts after every key that has the same columns and
/// then more, which makes it an upper bound for a range.
pub const AFTER_ALL: u8 = 0xff;
/// Follows each zero within a `BYTES` column, to tell it from the `00 01` that ends the column.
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

/// Appends a float. Floats sort in the order of [`f64::total_cmp`].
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

/// Appends a `BYTES` column without its terminator. The result is a prefix of the encoding of every
/// value that starts with `prefix`.
pub fn push_unterminated(key: &mut impl Put, prefix: &[u8]) {
    key.put(&BYTES);
    for run in prefix.split_inclusive(|&byte| byte == 0) {
        key.put(run).put(run.ends_with(&[0]).then_some(ESCAPED).as_slice());
    }
}

/// Decodes an `INTEGER` column, or returns `None` if this is not one.
pub fn integer_in(column: &[u8]) -> Option<i64> {
    let word = column.strip_prefix(&[INTEGER])?.try_into().ok()?;
    Some((u64::from_be_bytes(word) ^ SIGN) as i64)
}

/// Decodes a `BYTES` column, or returns `None` if this is not one.
pub fn bytes_in(column: &[u8]) -> Option<Vec<u8>> {
    let mut escaped = column.strip_prefix(&[BYTES])?.strip_suffix(&[0, 1])?.iter();
    let mut bytes = Vec::with_capacity(escaped.len());
    while let Some(&byte) = escaped.next() {
        (byte != 0 || escaped.next() == Some(&ESCAPED)).then_some(())?;
        bytes.push(byte);
    }
    Some(bytes)
}

/// Returns the smallest byte string that sorts after every string that starts with `prefix`. There
/// is none if `prefix` is empty or all `ff`.
pub fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// Splits an encoded key into its columns. Bytes that are not a valid key are still split into
/// non-empty pieces, so it is safe on damaged data.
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
