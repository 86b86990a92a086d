//! The *body* of a variable-length value: the bytes that a row stores for it.
//!
//! Text and bytes are their own bodies. Arrays and JSON are stored as a tree, in which each node is
//! a tag byte followed by its contents. Lengths and counts are varints, and signed integers are
//! zigzag-encoded varints.

use std::borrow::Cow;

use super::json::{Number, members};
use super::limits::MAX_LEVELS;
use super::{Json, MAX_BYTES, Type, Value};
use latchwork_storage::codec::{Fields, Put};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const SIGNED: u8 = 3;
const UNSIGNED: u8 = 4;
const FLOAT: u8 = 5;
const STRING: u8 = 6;
const ARRAY: u8 = 7;
const OBJECT: u8 = 8;
/// Precedes a JSON element of a SQL array, so that JSON's null can be told from SQL's.
const JSON: u8 = 9;

impl Value {
    /// Returns the value's body. Text and bytes are borrowed as they are, and anything else is
    /// encoded as a tag followed by its contents.
    #[inline]
    #[doc(hidden)]
    pub fn body(&self) -> Cow<'_, [u8]> {
        let mut body = Vec::new();
        match self {
            Self::Text(text) => return text.as_bytes().into(),
            Self::Bytes(bytes) => return bytes.into(),
            Self::Json(json) => put_json(&mut body, json),
            _ => put_value(&mut body, self),
        }
        body.into()
    }

    /// Decodes a body. Returns `None` if the bytes are not the body of a value of type `of`.
    #[inline]
    #[doc(hidden)]
    pub fn from_body(of: &Type, body: Cow<'_, [u8]>) -> Option<Self> {
        if body.len() > MAX_BYTES {
            return None;
        }
        let mut fields = Fields(&body);
        let value = match of {
            Type::Text => return String::from_utf8(body.into_owned()).ok().map(Self::Text),
            Type::Bytes => return Some(Self::Bytes(body.into_owned())),
            Type::Json => Self::Json(take_json(&mut fields, MAX_LEVELS)?),
            _ => take_value(&mut fields, of, MAX_LEVELS).filter(|value| !value.is_null())?,
        };
        fields.finish(value)
    }
}

fn put_signed(body: &mut Vec<u8>, value: i64) {
    body.put(&SIGNED).put_varint((value << 1 ^ value >> 63) as u64);
}

fn put_float(body: &mut Vec<u8>, value: f64) {
    body.put(&FLOAT).put(&value.to_le_bytes());
}

fn put_counted(body: &mut Vec<u8>, bytes: &[u8]) {
    body.put_varint(bytes.len() as u64).put(bytes);
}

fn put_value(body: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => body.push(NULL),
        Value::Bool(value) => body.push(if *value { TRUE } else { FALSE }),
        Value::Integer(value) => put_signed(body, *value),
        Value::Float(value) => put_float(body, *value),
        Value::Text(text) => put_counted(body.put(&STRING), text.as_bytes()),
        Value::Bytes(bytes) => put_counted(body.put(&STRING), bytes),
        Value::Json(json) => put_json(body.put(&JSON), json),
        Value::OutOfRange(_) => unreachable!("a value is measured before it is stored"),
        Value::Array(elements) => {
            body.put(&ARRAY).put_varint(elements.len() as u64);
            elements.iter().for_each(|element| put_value(body, element));
        }
    }
}

fn put_json(body: &mut Vec<u8>, json: &Json) {
    match json {
        Json::Null => body.push(NULL),
        Json::Bool(value) => body.push(if *value { TRUE } else { FALSE }),
        Json::Number(number) => match number.into() {
            Number::Signed(value) => put_signed(body, value),
            Number::Unsigned(value) => _ = body.put(&UNSIGNED).put_varint(value),
            Number::Float(value) => put_float(body, value),
        },
        Json::String(text) => put_counted(body.put(&STRING), text.as_bytes()),
        Json::Array(elements) => {
            body.put(&ARRAY).put_varint(elements.len() as u64);
            elements.iter().for_each(|element| put_json(body, element));
        }
        Json::Object(object) => {
            body.put(&OBJECT).put_varint(object.len() as u64);
            for (key, value) in members(object) {
                put_counted(body, key.as_bytes());
                put_json(body, value);
            }
        }
    }
}

fn take_signed(fields: &mut Fields) -> Option<i64> {
    fields.take_varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_counted<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let length = usize::try_from(fields.take_varint()?).ok()?;
    fields.0.split_off(..length)
}

fn take_text(fields: &mut Fields) -> Option<String> {
    str::from_utf8(take_counted(fields)?).ok().map(String::from)
}

/// Reads a count, and then that many items one level deeper. Memory grows only as items are read,
/// so a damaged count cannot cause a huge allocation.
fn take_many<T, C: FromIterator<T>>(
    fields: &mut Fields,
    levels: usize,
    take: impl Fn(&mut Fields, usize) -> Option<T>,
) -> Option<C> {
    let levels = levels.checked_sub(1)?;
    (0..fields.take_varint()?).map(|_| take(fields, levels)).collect()
}

fn take_value(fields: &mut Fields, of: &Type, levels: usize) -> Option<Value> {
    Some(match (fields.take::<u8>()?, of) {
        (NULL, _) => Value::Null,
        (tag @ (FALSE | TRUE), Type::Bool) => Value::Bool(tag == TRUE),
        (SIGNED, Type::Integer) => Value::Integer(take_signed(fields)?),
        (FLOAT, Type::Float) => Value::Float(f64::from_le_bytes(fields.take()?)),
        (STRING, Type::Text) => Value::Text(take_text(fields)?),
        (STRING, Type::Bytes) => Value::Bytes(take_counted(fields)?.to_vec()),
        (JSON, Type::Json) => Value::Json(take_json(fields, levels)?),
        (ARRAY, Type::Array(of)) => Value::Array(take_many(fields, levels, |fields, levels| {
            take_value(fields, of, levels)
        })?),
        _ => return None,
    })
}

fn take_json(fields: &mut Fields, levels: usize) -> Option<Json> {
    Some(match fields.take::<u8>()? {
        NULL => Json::Null,
        tag @ (FALSE | TRUE) => Json::Bool(tag == TRUE),
        SIGNED => take_signed(fields)?.into(),
        UNSIGNED => fields.take_varint()?.into(),
        FLOAT => serde_json::Number::from_f64(f64::from_le_bytes(fields.take()?))?.into(),
        STRING => Json::String(take_text(fields)?),
        ARRAY => Json::Array(take_many(fields, levels, take_json)?),
        OBJECT => Json::Object(take_many(fields, levels, |fields, levels| {
            Some((take_text(fields)?, take_json(fields, levels)?))
        })?),
        _ => return None,
    })
}
