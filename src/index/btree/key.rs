//! Keys of several columns, as bytes that sort as the columns do.

use std::ops::Range;

const NULL: u8 = 1;
const BOOL: u8 = 2;
const INTEGER: u8 = 3;
const FLOAT: u8 = 4;
const BYTES: u8 = 5;
/// A zero within bytes is followed by this, and the zero that ends them by a 1.
const ESCAPED: u8 = 0xff;
const SIGN: u64 = 1 << 63;

/// One column of a [`Key`]. Different kinds sort in the order listed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Column {
    Null,
    Bool(bool),
    Integer(i64),
    /// In the order of [`f64::total_cmp`].
    Float(f64),
    Bytes(Vec<u8>),
}

/// A list of columns. Keys compare column by column, and a key sorts before any that extends it.
///
/// ```
/// use latchwork::Key;
///
/// assert!(Key::new().bytes("apple").integer(9) < Key::new().bytes("apples").integer(-1));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(crate) Vec<u8>);

impl Key {
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, tag: u8, bytes: &[u8]) -> Self {
        self.0.reserve(1 + bytes.len());
        self.0.push(tag);
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn null(self) -> Self {
        self.with(NULL, &[])
    }

    pub fn bool(self, value: bool) -> Self {
        self.with(BOOL, &[value.into()])
    }

    pub fn integer(self, value: i64) -> Self {
        self.with(INTEGER, &(value as u64 ^ SIGN).to_be_bytes())
    }

    pub fn float(self, value: f64) -> Self {
        let bits = value.to_bits();
        self.with(FLOAT, &if bits & SIGN == 0 { bits | SIGN } else { !bits }.to_be_bytes())
    }

    /// Also for text, since UTF-8 sorts as its code points do.
    pub fn bytes(mut self, value: impl AsRef<[u8]>) -> Self {
        self.0.push(BYTES);
        for &byte in value.as_ref() {
            self.0.push(byte);
            self.0.extend((byte == 0).then_some(ESCAPED));
        }
        self.with(0, &[1])
    }

    /// The range of this key and all those that extend it.
    pub fn extensions(&self) -> Range<Self> {
        self.clone()..self.clone().with(u8::MAX, &[])
    }

    pub fn columns(&self) -> Vec<Column> {
        let decode = |column: &[u8]| {
            let word = || Some(u64::from_be_bytes(*column[1..].first_chunk()?));
            Some(match column[0] {
                NULL => Column::Null,
                BOOL => Column::Bool(*column.get(1)? != 0),
                INTEGER => Column::Integer((word()? ^ SIGN) as i64),
                FLOAT => Column::Float(
                    word().map(|w| f64::from_bits(if w & SIGN == 0 { !w } else { w ^ SIGN }))?,
                ),
                BYTES => {
                    let pairs = column[..column.len().checked_sub(2)?].windows(2);
                    Column::Bytes(pairs.filter(|pair| pair[0] != 0).map(|pair| pair[1]).collect())
                }
                _ => return None,
            })
        };
        encoded_columns(&self.0).map_while(decode).collect()
    }
}

/// Cuts any bytes at all into non-empty pieces, which for a key are its columns.
fn encoded_columns(mut key: &[u8]) -> impl Iterator<Item = &[u8]> {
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

/// How many columns it takes to tell two different keys apart.
pub(super) fn columns_to_separate(left: &[u8], right: &[u8]) -> u32 {
    1 + encoded_columns(left)
        .zip(encoded_columns(right))
        .take_while(|(left, right)| left == right)
        .count() as u32
}
