//! How large and how deep a value may be.

use super::{Json, Value};
use latchwork_storage::error::{Details, Error, Result};

pub(crate) const MAX_BYTES: usize = 512 << 20;
/// The deepest nesting of arrays and JSON, counted together. It matches serde_json's own limit.
pub(super) const MAX_LEVELS: usize = 127;
/// An upper bound on a body's overhead for one element or object key: a tag and a varint.
const ELEMENT_BYTES: usize = 11;

pub(crate) fn too_large() -> Error {
    Error::LimitReached(
        Details::new(format!("a value is limited to {} MiB", MAX_BYTES >> 20))
            .with_limit(MAX_BYTES),
    )
}

pub(crate) fn integer_out_of_range(integer: impl std::fmt::Display) -> Error {
    let text =
        format!("{integer} is out of range: an integer is from {} to {}", i64::MIN, i64::MAX);
    Error::TypeMismatch(Details::new(text))
}

pub(super) fn too_deep() -> Error {
    Error::LimitReached(
        Details::new(format!("arrays and JSON are limited to {MAX_LEVELS} levels of nesting"))
            .with_limit(MAX_LEVELS),
    )
}

impl Value {
    /// Returns an upper bound on the length of a variable-length value's body, and zero for any
    /// other value. Fails if the value is too large, too deeply nested or out of range.
    #[inline]
    pub(crate) fn measure(&self) -> Result<usize> {
        let size = size(self, MAX_LEVELS)?;
        if size > MAX_BYTES { Err(too_large()) } else { Ok(size) }
    }

    /// Drops the value without recursion. The ordinary drop could overflow the stack on a value
    /// that was refused for being too deep.
    #[cold]
    pub(super) fn drop_iteratively(self) {
        let mut rest = vec![self];
        while let Some(value) = rest.pop() {
            match value {
                Self::Array(elements) => rest.extend(elements),
                Self::Json(Json::Array(items)) => rest.extend(items.into_iter().map(Self::Json)),
                Self::Json(Json::Object(object)) => {
                    rest.extend(object.into_values().map(Self::Json));
                }
                _ => {}
            }
        }
    }
}

fn size(value: &Value, levels: usize) -> Result<usize> {
    match value {
        Value::Text(text) => Ok(text.len()),
        Value::Bytes(bytes) => Ok(bytes.len()),
        Value::Json(json) => json_size(json, levels),
        Value::Array(elements) => {
            let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
            let add = |sum, element| Ok(sum + ELEMENT_BYTES + size(element, levels)?);
            elements.iter().try_fold(ELEMENT_BYTES, add)
        }
        Value::OutOfRange(integer) => Err(integer_out_of_range(integer)),
        _ => Ok(0),
    }
}

fn json_size(json: &Json, levels: usize) -> Result<usize> {
    let inner = || levels.checked_sub(1).ok_or_else(too_deep);
    match json {
        Json::String(text) => Ok(ELEMENT_BYTES + text.len()),
        Json::Number(number) if number.as_f64().is_none() => {
            Err(Error::LimitReached(Details::new("a JSON number is beyond the range of a float")))
        }
        Json::Array(elements) => {
            let levels = inner()?;
            elements.iter().try_fold(ELEMENT_BYTES, |sum, item| Ok(sum + json_size(item, levels)?))
        }
        Json::Object(object) => {
            let levels = inner()?;
            object.iter().try_fold(ELEMENT_BYTES, |sum, (key, value)| {
                Ok(sum + ELEMENT_BYTES + key.len() + json_size(value, levels)?)
            })
        }
        _ => Ok(ELEMENT_BYTES),
    }
}
