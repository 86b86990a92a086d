//! The values of columns: their types, their order, and their bytes in rows and in indexes.

mod body;
mod convert;
mod json;
mod key;
mod limits;
mod order;
mod parse_json;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod types;

pub use convert::{FromValue, IntoValues};
pub(crate) use json::{json_text, members};
pub(crate) use key::member_element;
pub(crate) use limits::{MAX_BYTES, too_large};
pub(crate) use order::{compare_json, exact_float};
pub(crate) use parse_json::parse_json;
pub(crate) use text::excerpt;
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
    /// No value, of any type.
    #[default]
    Null,
    /// Of [`Type::Bool`].
    Bool(bool),
    /// Of [`Type::Integer`].
    Integer(i64),
    /// Of [`Type::Float`].
    Float(f64),
    /// Of [`Type::Text`].
    Text(String),
    /// Of [`Type::Bytes`].
    Bytes(Vec<u8>),
    /// Of [`Type::Json`].
    Json(serde_json::Value),
    /// Its elements are of one type, or null.
    Array(Vec<Value>),
}

impl Value {
    /// False for JSON's own null.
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

    /// For messages, which leave out the value since it may be huge.
    fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Integer(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Json(_) => "JSON",
            Self::Array(_) => "an array",
        }
    }
}
