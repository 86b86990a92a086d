//! The values of columns: their types, their order, and their bytes in rows and in indexes.
//!
//! A value has up to three encodings. All are stored on disk, so none may ever change.
//!
//! | Encoding | Module | Used for | Property |
//! |---|---|---|---|
//! | *Body* | `body` | A row's variable-length fields | Decodes to an identical value |
//! | *Key* | `key` | B-tree and hash indexes | Its bytes sort as the values do |
//! | *Elements* | `key` | Inverted indexes | A value has the elements of all that it contains |
//!
//! Values are *equal* if SQL compares them so, and *identical* if they are stored as the same
//! bytes. For example, `0.0` and `-0.0` are equal and have one key, but are not identical.
//!
//! A type *admits* a value if a column of that type can store it without loss (see `types`).

mod body;
mod convert;
mod float_text;
#[cfg(feature = "serde")]
mod from_serde;
mod json;
mod key;
mod limits;
mod order;
mod parse_json;
#[cfg(test)]
pub(crate) mod tests;
mod text;
#[cfg(feature = "serde")]
mod to_serde;
mod types;

pub use convert::{FromValue, IntoValues};
pub(crate) use float_text::{float_text, round_decimal};
#[cfg(feature = "serde")]
pub(crate) use from_serde::fields_of_struct;
pub(crate) use json::{json_text, members};
pub(crate) use key::member_element;
pub(crate) use limits::{MAX_BYTES, integer_out_of_range, too_large};
pub(crate) use order::{compare_json, exact_float};
pub(crate) use parse_json::parse_json;
pub(crate) use text::excerpt;
#[cfg(feature = "serde")]
pub(crate) use to_serde::struct_of_fields;
pub(crate) use types::EXACT_DECIMAL_NAMES;
pub use types::Type;

pub(crate) type Json = serde_json::Value;

/// What a column holds. It displays as a SQL literal.
///
/// ```
/// use latchwork::Value;
///
/// assert_eq!(Value::from(vec!["it's", "here"]).to_string(), "ARRAY['it''s', 'here']");
/// assert_eq!(Value::from(None::<i64>), Value::Null);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's null, which belongs to every type.
    #[default]
    Null,
    /// A value of [`Type::Bool`].
    Bool(bool),
    /// A value of [`Type::Integer`].
    Integer(i64),
    /// A value of [`Type::Float`].
    Float(f64),
    /// A value of [`Type::Text`].
    Text(String),
    /// A value of [`Type::Bytes`].
    Bytes(Vec<u8>),
    /// A value of [`Type::Json`].
    Json(serde_json::Value),
    /// A value of [`Type::Array`]. Its elements are all of one type, or null.
    Array(Vec<Value>),
    /// A `u64` or a `usize` that is too large for [`Type::Integer`]. A statement that is given one
    /// fails with [`Error::TypeMismatch`](crate::Error::TypeMismatch), and none returns one.
    OutOfRange(u64),
}

impl Value {
    /// Whether this is SQL's null. JSON's `null` is an ordinary value, and gives false.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether the two are stored as the same bytes.
    #[doc(hidden)]
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(left), Self::Float(right)) => left.to_bits() == right.to_bits(),
            (Self::Json(left), Self::Json(right)) => json::is_identical(left, right),
            (Self::Array(left), Self::Array(right)) => {
                left.len() == right.len() && left.iter().zip(right).all(|(l, r)| l.is_identical(r))
            }
            _ => self == other,
        }
    }

    /// Names the kind of value, for error messages. They leave out the value itself, which may be
    /// huge.
    fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Integer(_) | Self::OutOfRange(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Json(_) => "JSON",
            Self::Array(_) => "an array",
        }
    }
}
