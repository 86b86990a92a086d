//! The encoding of a row, called its *image*: one field for each column, end to end.
//!
//! Each field starts with a tag byte. Trailing nulls are left out, and a field past the end reads
//! as null, which is why adding a column rewrites no rows.
//!
//! ```text
//! (7, 'hi', NULL)    03 07 00 00 00    12 68 69
//!                    INTEGER_32, 7     SHORT + 2, "hi"
//! ```

use std::borrow::Cow;

use zerocopy::little_endian::{F64, I32, I64};

use crate::value::{MAX_BYTES, Type, Value};
use latchwork_storage::codec::{Fields, Put, RowBytes};
use latchwork_storage::heap::RowId;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
/// Integers have only two widths, so that an updated counter seldom outgrows its space in the page.
const INTEGER_32: u8 = 3;
const INTEGER_64: u8 = 4;
const FLOAT: u8 = 5;
const PLAIN: u8 = 6;
const COMPRESSED: u8 = 7;
const OUT_OF_LINE: u8 = 8;
const WHOLE_ROW: u8 = 9;
/// A plain body that is short enough has this plus its length as its tag, and no length field.
const SHORT: u8 = 16;

/// Points to bytes that are stored out of line, as a chain of chunks in the table's large-value
/// heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LargeValuePointer {
    /// The length before any compression.
    pub length: usize,
    /// The length as stored. The bytes are compressed if this is less than `length`.
    pub stored: usize,
    /// The first chunk.
    pub first: RowId,
}

/// One column's value, in the form in which it is stored.
#[derive(Clone, Debug)]
pub(super) enum Field<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    /// The body of text, bytes, JSON or an array.
    Plain(Cow<'a, [u8]>),
    /// A body of `length` bytes, compressed with LZ4 and kept in the row.
    Compressed {
        length: usize,
        bytes: Cow<'a, [u8]>,
    },
    /// A body that is stored in the large-value heap.
    OutOfLine(LargeValuePointer),
    /// The only field of a *spilled* row, which has too many fields to fit in a page. It points to
    /// the real image, in the large-value heap.
    WholeRow(LargeValuePointer),
}

/// A row's fields. Up to four are held without allocating.
pub(super) type FieldList<'a> = smallvec::SmallVec<[Field<'a>; 4]>;

fn take_length(fields: &mut Fields<'_>) -> Option<usize> {
    usize::try_from(fields.take_varint()?).ok().filter(|&length| length <= MAX_BYTES)
}

impl<'a> Field<'a> {
    #[inline]
    pub(super) fn of(value: &'a Value) -> Self {
        match *value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Integer(value) => Self::Integer(value),
            Value::Float(value) => Self::Float(value),
            _ => Self::Plain(value.body()),
        }
    }

    /// Returns an upper bound on the field's encoded size.
    #[inline]
    pub(super) fn max_bytes(&self) -> usize {
        1 + match self {
            Self::Null | Self::Bool(_) => 0,
            Self::Integer(value) if i32::try_from(*value).is_ok() => 4,
            Self::Integer(_) | Self::Float(_) => 8,
            Self::Plain(bytes) if bytes.len() <= usize::from(u8::MAX - SHORT) => bytes.len(),
            Self::Plain(bytes) => 5 + bytes.len(),
            Self::Compressed { bytes, .. } => 10 + bytes.len(),
            Self::OutOfLine(_) | Self::WholeRow(_) => 17,
        }
    }

    #[inline]
    fn put<Out: Put>(&self, out: &mut Out) {
        let pointer = |out: &mut Out, tag: u8, LargeValuePointer { length, stored, first }| {
            out.put(&tag).put_varint(length as u64).put_varint(stored as u64).put_varint(first.0);
        };
        match *self {
            Self::Null => _ = out.put(&NULL),
            Self::Bool(value) => _ = out.put(&if value { TRUE } else { FALSE }),
            Self::Integer(value) => match i32::try_from(value) {
                Ok(narrow) => _ = out.put(&INTEGER_32).put(&I32::new(narrow)),
                Err(_) => _ = out.put(&INTEGER_64).put(&I64::new(value)),
            },
            Self::Float(value) => _ = out.put(&FLOAT).put(&F64::new(value)),
            Self::Plain(ref bytes) => match u8::try_from(usize::from(SHORT) + bytes.len()) {
                Ok(tag) => _ = out.put(&tag).put(&**bytes),
                Err(_) => _ = out.put(&PLAIN).put_varint(bytes.len() as u64).put(&**bytes),
            },
            Self::Compressed { length, ref bytes } => {
                out.put(&COMPRESSED)
                    .put_varint(length as u64)
                    .put_varint(bytes.len() as u64)
                    .put(&**bytes);
            }
            Self::OutOfLine(to) => pointer(out, OUT_OF_LINE, to),
            Self::WholeRow(to) => pointer(out, WHOLE_ROW, to),
        }
    }

    /// Decodes the next field. Returns `Field::Null` if the image has ended, and `None` if it is
    /// malformed.
    #[inline(always)]
    pub(super) fn take(fields: &mut Fields<'a>) -> Option<Self> {
        let bytes =
            |fields: &mut Fields<'a>, length| fields.0.split_off(..length).map(Cow::Borrowed);
        let pointer = |fields: &mut Fields<'_>| {
            let length = take_length(fields)?;
            let stored = take_length(fields)?;
            Some(LargeValuePointer { length, stored, first: RowId(fields.take_varint()?) })
        };
        Some(match fields.take().unwrap_or(NULL) {
            NULL => Self::Null,
            tag @ (FALSE | TRUE) => Self::Bool(tag == TRUE),
            INTEGER_32 => Self::Integer(fields.take::<I32>()?.get().into()),
            INTEGER_64 => Self::Integer(fields.take::<I64>()?.get()),
            FLOAT => Self::Float(fields.take::<F64>()?.get()),
            PLAIN => Self::Plain(take_length(fields).and_then(|length| bytes(fields, length))?),
            COMPRESSED => {
                let length = take_length(fields)?;
                let stored = take_length(fields)?;
                Self::Compressed { length, bytes: bytes(fields, stored)? }
            }
            OUT_OF_LINE => Self::OutOfLine(pointer(fields)?),
            WHOLE_ROW => Self::WholeRow(pointer(fields)?),
            tag => Self::Plain(bytes(fields, tag.checked_sub(SHORT)?.into())?),
        })
    }

    /// Returns the value of a field that is neither compressed nor out of line, if it is of this
    /// type.
    #[inline(always)]
    pub(super) fn into_plain_value(self, of: &Type) -> Option<Value> {
        match self {
            Self::Null => Some(Value::Null),
            Self::Bool(value) => (*of == Type::Bool).then_some(Value::Bool(value)),
            Self::Integer(value) => (*of == Type::Integer).then_some(Value::Integer(value)),
            Self::Float(value) => (*of == Type::Float).then_some(Value::Float(value)),
            Self::Plain(body) => Value::from_body(of, body),
            Self::Compressed { .. } | Self::OutOfLine(_) | Self::WholeRow(_) => None,
        }
    }

    pub(super) fn pointer(&self) -> Option<LargeValuePointer> {
        match *self {
            Self::OutOfLine(pointer) | Self::WholeRow(pointer) => Some(pointer),
            _ => None,
        }
    }
}

/// Returns the pointer to the real image, if `image` is only the stub of a spilled row.
#[inline]
pub(super) fn spill_of(image: &[u8]) -> Option<LargeValuePointer> {
    (image.first() == Some(&WHOLE_ROW)).then(|| Field::take(&mut Fields(image)))??.pointer()
}

#[inline]
pub(super) fn without_last_nulls<'f, 'a>(fields: &'f [Field<'a>]) -> &'f [Field<'a>] {
    &fields[..fields
        .iter()
        .rposition(|field| !matches!(field, Field::Null))
        .map_or(0, |last| last + 1)]
}

#[inline]
pub(super) fn put_image(fields: &[Field<'_>], out: &mut impl Put) {
    without_last_nulls(fields).iter().for_each(|field| field.put(out));
}

#[inline]
pub(super) fn image_of(fields: &[Field<'_>]) -> RowBytes {
    let mut image = RowBytes::new();
    put_image(fields, &mut image);
    image
}
