//! Conversions between `Value` and plain Rust types.

use super::{Json, Value, exact_float};
use latchwork_storage::error::{Details, Error, Result};

/// A Rust type that a [`Value`] can be read as. Only `Option` and `Value` take null, and a number
/// must fit exactly.
pub trait FromValue: Sized {
    /// Converts `value`, or fails with [`Error::TypeMismatch`].
    fn from_value(value: &Value) -> Result<Self>;
}

/// A row or a key: a tuple, a list of [`Value`]s, or one scalar.
///
/// ```
/// use latchwork::{IntoValues, Value};
///
/// assert_eq!((7, "Ada").into_values(), [Value::Integer(7), Value::from("Ada")]);
/// assert_eq!(7.into_values(), [Value::Integer(7)]);
/// ```
pub trait IntoValues {
    /// Returns the values, in the order of the columns.
    fn into_values(self) -> Vec<Value>;
}

macro_rules! scalars {
    ($($variant:ident: $($rust:ty),+;)+) => {$($(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }

        impl IntoValues for $rust {
            fn into_values(self) -> Vec<Value> {
                vec![self.into()]
            }
        }
    )+)+};
}

scalars! {
    Bool: bool;
    Integer: i8, i16, i32, i64, u8, u16, u32;
    Float: f32, f64;
    Text: &str, String, &String;
    Bytes: &[u8], Vec<u8>;
    Json: Json;
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        value.try_into().map_or(Self::OutOfRange(value), Self::Integer)
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl<const N: usize> From<[u8; N]> for Value {
    fn from(bytes: [u8; N]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl<const N: usize> From<&[u8; N]> for Value {
    fn from(bytes: &[u8; N]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Converts vectors and arrays to `Value::Array`. The element types are listed one by one, because
/// a blanket implementation would also cover lists of `u8`, which convert to `Value::Bytes`.
macro_rules! into_arrays {
    ($([$($generics:tt)*] $element:ty),+) => {$(
        impl<$($generics)*> From<Vec<$element>> for Value {
            fn from(elements: Vec<$element>) -> Self {
                Self::Array(elements.into_iter().map(Into::into).collect())
            }
        }

        impl<const N: usize, $($generics)*> From<[$element; N]> for Value {
            fn from(elements: [$element; N]) -> Self {
                Vec::from(elements).into()
            }
        }
    )+};
}

into_arrays!([] u64, [] usize);
into_arrays!([] bool, [] i32, [] i64, [] f64, [] String, [] &str, [] Value, [T: Into<Value>] Option<T>);

fn mismatch<T>(wanted: &str, found: &Value) -> Result<T> {
    Err(Error::TypeMismatch(Details::new(match found {
        Value::Integer(_) | Value::Float(_) => format!("cannot read {found} as {wanted}"),
        _ => format!("cannot read {} as {wanted}", found.kind()),
    })))
}

macro_rules! from_values {
    ($($($rust:ty),+: $pattern:pat => $read:expr;)+) => {$(
        from_values!(@each $pattern, $read, $($rust),+);
    )+};
    (@each $pattern:pat, $read:expr, $($rust:ty),+) => {$(
        impl FromValue for $rust {
            fn from_value(value: &Value) -> Result<Self> {
                let read = if let $pattern = value { $read } else { None };
                read.map_or_else(|| mismatch(stringify!($rust), value), Ok)
            }
        }
    )+};
}

from_values! {
    bool: Value::Bool(value) => Some(*value);
    i64: Value::Integer(value) => Some(*value);
    i8, i16, i32, isize, u8, u16, u32, u64, usize: Value::Integer(value) => (*value).try_into().ok();
    String: Value::Text(text) => Some(text.clone());
    Vec<u8>: Value::Bytes(bytes) => Some(bytes.clone());
    serde_json::Value: Value::Json(json) => Some(json.clone());
}

impl FromValue for f64 {
    fn from_value(value: &Value) -> Result<Self> {
        match *value {
            Value::Float(float) => Ok(float),
            Value::Integer(whole) => exact_float(whole).map_or_else(|| mismatch("f64", value), Ok),
            _ => mismatch("f64", value),
        }
    }
}

impl FromValue for f32 {
    fn from_value(value: &Value) -> Result<Self> {
        match f64::from_value(value) {
            Ok(float) if f64::from(float as f32) == float || float.is_nan() => Ok(float as f32),
            _ => mismatch("f32", value),
        }
    }
}

impl<const N: usize> FromValue for [u8; N] {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => bytes[..].try_into().map_err(|_| {
                Error::TypeMismatch(Details::new(format!(
                    "cannot read {} bytes as [u8; {N}]",
                    bytes.len()
                )))
            }),
            _ => mismatch("bytes", value),
        }
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        (!value.is_null()).then(|| T::from_value(value)).transpose()
    }
}

macro_rules! from_arrays {
    ($([$($generics:tt)*] $element:ty),+) => {$(
        impl<$($generics)*> FromValue for Vec<$element> {
            fn from_value(value: &Value) -> Result<Self> {
                match value {
                    Value::Array(elements) => elements.iter().map(FromValue::from_value).collect(),
                    _ => mismatch("an array", value),
                }
            }
        }
    )+};
}

from_arrays!([] u64, [] usize);
from_arrays!([] bool, [] i32, [] i64, [] f64, [] String, [] Value, [T: FromValue] Option<T>);

macro_rules! one_value {
    ($([$($generics:tt)*] $rust:ty),+) => {$(
        impl<$($generics)*> IntoValues for $rust {
            fn into_values(self) -> Vec<Value> {
                vec![self.into()]
            }
        }
    )+};
}

one_value!([] u64, [] usize, [] Value, [] &Value, [T: Into<Value>] Option<T>);
one_value!([const N: usize] [u8; N], [const N: usize] &[u8; N]);

macro_rules! lists {
    ($([$($generics:tt)*] $rust:ty),+) => {$(
        impl<$($generics)*> IntoValues for $rust {
            fn into_values(self) -> Vec<Value> {
                self.into()
            }
        }
    )+};
}

lists!([] Vec<Value>, [] &[Value], [const N: usize] [Value; N], [const N: usize] &[Value; N]);

impl IntoValues for &Vec<Value> {
    fn into_values(self) -> Vec<Value> {
        self.clone()
    }
}

impl IntoValues for () {
    fn into_values(self) -> Vec<Value> {
        Vec::new()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Into<Value>, $($rest: Into<Value>),*> IntoValues for ($first, $($rest),*) {
            #[allow(non_snake_case, reason = "each field is named after its type")]
            fn into_values(self) -> Vec<Value> {
                let ($first, $($rest),*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
