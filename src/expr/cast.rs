//! Conversions between types.

use std::fmt::Write;

use super::{mismatch, out_of_range, read_text};
use crate::value::{
    Json, MAX_BYTES, Type, Value, excerpt, float_text, json_text, parse_json, too_large,
};
use latchwork_storage::error::Result;

/// Whether there is a cast from one type to the other. It may still fail for a particular value.
pub(super) fn exists(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => exists(from, to),
        (Type::Text, _)
        | (_, Type::Text)
        | (Type::Integer, Type::Float | Type::Bool)
        | (Type::Float | Type::Bool, Type::Integer)
        | (Type::Json, Type::Bool | Type::Integer | Type::Float) => true,
        _ => from == to,
    }
}

pub(super) fn apply(value: &Value, to: &Type) -> Result<Value> {
    Ok(match (value, to) {
        (Value::Null, _) => Value::Null,
        (_, Type::Text) => Value::Text(to_text(value)?),
        (Value::Text(text), _) => read_text::value(text, to)?,
        (&Value::Integer(integer), Type::Float) => Value::Float(integer as f64),
        (&Value::Integer(integer), Type::Bool) => Value::Bool(integer != 0),
        (&Value::Bool(bool), Type::Integer) => Value::Integer(bool.into()),
        (&Value::Float(float), Type::Integer) => Value::Integer(to_integer(float)?),
        (Value::Json(json), Type::Bool | Type::Integer | Type::Float) => from_json(json, to)?,
        (Value::Array(elements), Type::Array(to)) => {
            Value::Array(elements.iter().map(|element| apply(element, to)).collect::<Result<_>>()?)
        }
        _ => to.admit(value.clone())?,
    })
}

/// Rounds to the nearest integer, with halves going away from zero.
fn to_integer(float: f64) -> Result<i64> {
    let whole = i64::try_from(float.round() as i128).ok().filter(|_| !float.is_nan());
    whole.ok_or_else(|| {
        out_of_range(format!("{} is out of range for an integer", Value::Float(float)))
    })
}

fn from_json(json: &Json, to: &Type) -> Result<Value> {
    match (json, to, json.as_i64(), json.as_f64()) {
        (Json::Null, ..) => Ok(Value::Null),
        (Json::Bool(bool), Type::Bool, ..) => Ok(Value::Bool(*bool)),
        (_, Type::Integer, Some(integer), _) => Ok(Value::Integer(integer)),
        (_, Type::Integer | Type::Float, _, Some(float)) => apply(&Value::Float(float), to),
        _ => mismatch(format!("cannot cast JSON {} to {to}", excerpt(&json_text(json)?))),
    }
}

pub(super) fn to_json(value: &Value) -> Result<Json> {
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(bool) => (*bool).into(),
        Value::Integer(integer) => (*integer).into(),
        Value::OutOfRange(integer) => (*integer).into(),
        // Through text, so that a whole float becomes a JSON integer.
        Value::Float(float) if float.is_finite() => parse_json(&float_text(*float))?,
        Value::Json(json) => json.clone(),
        Value::Array(elements) => elements.iter().map(to_json).collect::<Result<_>>()?,
        Value::Float(_) | Value::Text(_) | Value::Bytes(_) => to_text(value)?.into(),
    })
}

/// Casts a value to text, in the format that PostgreSQL uses.
pub(super) fn to_text(value: &Value) -> Result<String> {
    Ok(match value {
        Value::Null => "NULL".into(),
        Value::Bool(bool) => bool.to_string(),
        Value::Integer(integer) => integer.to_string(),
        Value::OutOfRange(integer) => integer.to_string(),
        Value::Float(float) => float_text(*float),
        Value::Text(text) => text.clone(),
        Value::Bytes(bytes) => format!("\\x{}", hex(bytes)?),
        Value::Json(json) => json_text(json)?,
        Value::Array(elements) => array_text(elements)?,
    })
}

/// Like `to_text`, for an element of an array or an argument of `concat`, where a bool is `t` or `f`.
pub(super) fn to_item_text(value: &Value) -> Result<String> {
    match value {
        Value::Bool(bool) => Ok(if *bool { "t" } else { "f" }.into()),
        _ => to_text(value),
    }
}

pub(super) fn hex(bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_BYTES / 2 {
        return Err(too_large());
    }
    let mut text = String::with_capacity(2 * bytes.len());
    bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
    Ok(text)
}

fn array_text(elements: &[Value]) -> Result<String> {
    let is_special = |c: char| read_text::is_space(c) || "{},\"\\".contains(c);
    let mut text = String::from("{");
    for (at, element) in elements.iter().enumerate() {
        text.push_str(if at == 0 { "" } else { "," });
        let item = to_item_text(element)?;
        if !matches!(element, Value::Null | Value::Array(_))
            && (item.is_empty() || item.eq_ignore_ascii_case("null") || item.contains(is_special))
        {
            _ = write!(text, "\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
        } else {
            text.push_str(&item);
        }
        if text.len() > MAX_BYTES {
            return Err(too_large());
        }
    }
    Ok(text + "}")
}
