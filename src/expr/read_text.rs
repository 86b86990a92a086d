//! Reads a value of a known type from text.

use std::num::IntErrorKind;

use super::{mismatch, out_of_range};
use crate::value::{Json, Type, Value, excerpt, parse_json};
use latchwork_storage::error::Result;

pub(super) fn value(text: &str, of: &Type) -> Result<Value> {
    let trimmed = text.trim_matches(is_space);
    let value = match of {
        Type::Text => Some(text.into()),
        Type::Bool => bool(trimmed).map(Value::Bool),
        Type::Integer => integer(trimmed)?.map(Value::Integer),
        Type::Float => float(trimmed)?.map(Value::Float),
        Type::Bytes => bytes(text).map(Value::Bytes),
        Type::Json => Some(Value::parse_json(text)?),
        Type::Array(_) if trimmed.starts_with('[') => Some(from_json(parse_json(text)?, of)?),
        Type::Array(element) => {
            let mut rest = trimmed;
            braces(&mut rest, element)?.filter(|_| rest.is_empty())
        }
    };
    let invalid = || mismatch(format!("'{}' is not a valid {of}", excerpt(text)));
    value.map_or_else(invalid, |value| of.admit(value))
}

/// Whether this is white space in SQL. Unlike Rust's, that includes the vertical tab.
pub(super) fn is_space(character: char) -> bool {
    character.is_ascii_whitespace() || character == '\x0b'
}

fn bool(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
}

fn integer(text: &str) -> Result<Option<i64>> {
    match text.parse::<i64>() {
        Err(error)
            if matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) =>
        {
            Err(out_of_range(format!("{} is out of range for an integer", excerpt(text))))
        }
        parsed => Ok(parsed.ok()),
    }
}

fn float(text: &str) -> Result<Option<f64>> {
    match text.parse::<f64>() {
        Ok(float) if float.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err(out_of_range(format!("{} is out of range for a float", excerpt(text))))
        }
        parsed => Ok(parsed.ok()),
    }
}

/// Reads `\x` and pairs of hex digits, or else text in which `\\` is a backslash and `\101` is a
/// byte in octal.
fn bytes(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return digits.split([' ', '\t', '\n', '\r']).try_fold(Vec::new(), |mut bytes, pairs| {
            bytes.extend(hex(pairs)?);
            Some(bytes)
        });
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return Some(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, 4)
            }
            [b'\\', ..] => return None,
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub(super) fn hex(digits: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
    digits.as_bytes().chunks(2).map(byte).collect()
}

/// Converts an array that was written as JSON to a SQL array. The caller checks the types of its
/// elements.
fn from_json(json: Json, of: &Type) -> Result<Value> {
    Ok(match (json, of) {
        (Json::Null, _) => Value::Null,
        (Json::Array(elements), Type::Array(of)) => {
            Value::Array(elements.into_iter().map(|e| from_json(e, of)).collect::<Result<_>>()?)
        }
        (json, Type::Json) => Value::Json(json),
        (Json::Bool(bool), _) => Value::Bool(bool),
        (Json::Number(number), _) => number.as_i64().map_or(number.as_f64().into(), Value::Integer),
        (Json::String(text), _) => value(&text, of)?,
        (json, _) => Value::Json(json),
    })
}

/// Parses an array in PostgreSQL's syntax, such as `{1,"two",NULL}`, from the front of `rest`. `of`
/// is the type of its elements. Returns `None` if it is malformed.
fn braces(rest: &mut &str, of: &Type) -> Result<Option<Value>> {
    if !skip(rest, '{') {
        return Ok(None);
    }
    let mut elements = Vec::new();
    while !skip(rest, '}') {
        if !elements.is_empty() && !skip(rest, ',') {
            return Ok(None);
        }
        let element = match of {
            Type::Array(inner) if rest.starts_with('{') => braces(rest, inner)?,
            _ => match item(rest) {
                Some((text, false)) if text.eq_ignore_ascii_case("null") => Some(Value::Null),
                Some((text, _)) => Some(value(&text, of)?),
                None => None,
            },
        };
        let Some(element) = element else { return Ok(None) };
        elements.push(element);
    }
    Ok(Some(Value::Array(elements)))
}

/// Consumes `mark` and the white space around it, if it comes next. Returns whether it did.
fn skip(rest: &mut &str, mark: char) -> bool {
    let after = rest.trim_start_matches(is_space).strip_prefix(mark);
    after.inspect(|after| *rest = after.trim_start_matches(is_space)).is_some()
}

/// Consumes one element of an array, and returns its text and whether it was quoted.
fn item(rest: &mut &str) -> Option<(String, bool)> {
    let Some(quoted) = rest.strip_prefix('"') else {
        let (text, after) = rest.split_at(rest.find([',', '{', '}', '"', '\\'])?);
        *rest = after;
        return (!text.is_empty()).then(|| (text.trim_end_matches(is_space).into(), false));
    };
    let mut text = String::new();
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => text.push(characters.next()?),
            character => text.push(character),
        }
    }
    *rest = characters.as_str();
    Some((text, true))
}
