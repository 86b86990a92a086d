//! The types of columns, and which values each admits.

use std::fmt;
use std::str::FromStr;

use super::limits::{MAX_BYTES, MAX_LEVELS, too_deep};
use super::{Value, exact_float, excerpt};
use latchwork_storage::error::{Details, Error, Result};

/// SQL's names for an exact decimal type. There is no such type here, so they are refused with
/// advice.
pub(crate) const EXACT_DECIMAL_NAMES: [&str; 2] = ["numeric", "decimal"];

/// The type of a column. Every type has null.
///
/// ```
/// use latchwork::Type;
///
/// assert_eq!("BIGINT[]".parse::<Type>()?, Type::Array(Box::new(Type::Integer)));
/// # Ok::<(), latchwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// True or false. False sorts first.
    Bool,
    /// A signed 64-bit integer.
    Integer,
    /// A 64-bit floating-point number.
    Float,
    /// UTF-8, which sorts by code point.
    Text,
    /// Any bytes.
    Bytes,
    /// Any JSON value.
    Json,
    /// A list of one type. Its elements may be null.
    Array(Box<Type>),
}

impl Type {
    pub(crate) fn array(self) -> Self {
        Self::Array(Box::new(self))
    }

    pub(crate) fn element(&self) -> Option<&Self> {
        if let Self::Array(element) = self { Some(element) } else { None }
    }

    /// Returns what a column of this type stores for `value`, or fails if it cannot store it. The
    /// only conversion is from an integer to a float that equals it exactly.
    #[doc(hidden)]
    pub fn admit(&self, mut value: Value) -> Result<Value> {
        self.admit_in_place(&mut value).map(|()| value)
    }

    /// Like `admit`, but converts in place. After an error, `value` is null.
    #[inline]
    pub(crate) fn admit_in_place(&self, value: &mut Value) -> Result<()> {
        match (self, &*value) {
            (_, Value::Null)
            | (Self::Bool, Value::Bool(_))
            | (Self::Integer, Value::Integer(_))
            | (Self::Float, Value::Float(_)) => Ok(()),
            (Self::Text, Value::Text(text)) if text.len() <= MAX_BYTES => Ok(()),
            (Self::Bytes, Value::Bytes(bytes)) if bytes.len() <= MAX_BYTES => Ok(()),
            _ => {
                let admitted = value.measure().and_then(|_| self.conform(value));
                admitted.inspect_err(|_| std::mem::take(value).drop_iteratively())
            }
        }
    }

    /// Checks and converts a value whose size and depth are already known to be within the limits.
    fn conform(&self, value: &mut Value) -> Result<()> {
        match (self, &mut *value) {
            (_, Value::Null)
            | (Self::Bool, Value::Bool(_))
            | (Self::Integer, Value::Integer(_))
            | (Self::Float, Value::Float(_))
            | (Self::Text, Value::Text(_))
            | (Self::Bytes, Value::Bytes(_))
            | (Self::Json, Value::Json(_)) => Ok(()),
            (Self::Float, &mut Value::Integer(integer)) => {
                let inexact =
                    || Error::TypeMismatch(Details::new(format!("no float is exactly {integer}")));
                *value = Value::Float(exact_float(integer).ok_or_else(inexact)?);
                Ok(())
            }
            (Self::Array(of), Value::Array(elements)) => {
                elements.iter_mut().try_for_each(|element| of.conform(element))
            }
            _ => Err(Error::TypeMismatch(Details::new(format!(
                "expected {self}, found {}",
                value.kind()
            )))),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Bool => "bool",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Json => "json",
            Self::Array(element) => return out.pad(&format!("{element}[]")),
        })
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut name = text.trim();
        let mut levels = 0;
        while let Some(rest) = name.strip_suffix("[]") {
            name = rest.trim_end();
            levels += 1;
        }
        if levels > MAX_LEVELS {
            return Err(too_deep());
        }
        let element = match name.to_ascii_lowercase().as_str() {
            "bool" | "boolean" => Self::Bool,
            "integer" | "int" | "bigint" | "smallint" | "int2" | "int4" | "int8" => Self::Integer,
            "float" | "real" | "double" | "double precision" | "float4" | "float8" => Self::Float,
            "text" | "string" | "varchar" | "character varying" => Self::Text,
            "bytes" | "bytea" | "blob" => Self::Bytes,
            "json" | "jsonb" => Self::Json,
            other
                if EXACT_DECIMAL_NAMES
                    .iter()
                    .any(|it| other.split(['(', ' ']).next() == Some(it)) =>
            {
                let text = format!(
                    "there is no exact decimal type \"{}\": write float if rounding will do, \
                     integer for a count of the smallest unit, such as cents, \
                     or text to keep the digits",
                    excerpt(name)
                );
                return Err(Error::InvalidExpression(Details::new(text)));
            }
            _ => {
                let text = format!(
                    "there is no type \"{}\": use bool, integer, float, text, bytes or json, \
                     with [] for an array",
                    excerpt(name)
                );
                return Err(Error::InvalidExpression(Details::new(text)));
            }
        };
        Ok((0..levels).fold(element, |element, _| element.array()))
    }
}
