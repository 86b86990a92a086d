//! Helpers that treat JSON the same way whichever features of serde_json are on.
//!
//! Any crate in the user's build can turn on `preserve_order` or `arbitrary_precision`. Stored
//! bytes and index keys must not depend on that.

use super::float_text::Decimal;
use super::{Json, MAX_BYTES, too_large};
use latchwork_storage::error::Result;

/// A JSON number, as one of the three kinds that are stored.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Signed(i64),
    /// An integer above [`i64::MAX`].
    Unsigned(u64),
    Float(f64),
}

impl From<&serde_json::Number> for Number {
    fn from(number: &serde_json::Number) -> Self {
        // Only `arbitrary_precision` has numbers beyond a float's range, and no column admits them.
        let float = || number.as_f64().unwrap_or(f64::INFINITY);
        match (number.as_i64(), number.as_u64()) {
            // `-0` is a float, though under `arbitrary_precision` it also reads as an integer.
            (Some(0), None) | (None, None) => Self::Float(float()),
            (Some(whole), _) => Self::Signed(whole),
            (None, Some(whole)) => Self::Unsigned(whole),
        }
    }
}

/// Returns an object's members sorted by key, even if `preserve_order` is on.
pub(crate) fn members(object: &serde_json::Map<String, Json>) -> Vec<(&String, &Json)> {
    let mut members: Vec<_> = object.iter().collect();
    members.sort_unstable_by_key(|&(key, _)| key);
    members
}

/// Whether the two have the same body. Unlike SQL's equality, this tells `1` from `1.0`.
pub(super) fn is_identical(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Number(left), Json::Number(right)) => match (left.into(), right.into()) {
            (Number::Signed(left), Number::Signed(right)) => left == right,
            (Number::Unsigned(left), Number::Unsigned(right)) => left == right,
            (Number::Float(left), Number::Float(right)) => left.to_bits() == right.to_bits(),
            _ => false,
        },
        (Json::Array(left), Json::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(l, r)| is_identical(l, r))
        }
        (Json::Object(left), Json::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, l)| right.get(key).is_some_and(|r| is_identical(l, r)))
        }
        _ => left == right,
    }
}

/// Formats JSON as PostgreSQL does: with a space after each comma and colon, shorter keys first, and
/// no exponents. Fails if the text is too large for a value, as it can be for `[1e300, ...]`.
pub(crate) fn json_text(json: &Json) -> Result<String> {
    Some(text_up_to(json, MAX_BYTES)).filter(|text| text.len() <= MAX_BYTES).ok_or_else(too_large)
}

/// Like `json_text`, but leaves out the values that would start past `max_bytes`.
pub(super) fn text_up_to(json: &Json, max_bytes: usize) -> String {
    let mut text = String::new();
    push_text(&mut text, json, max_bytes);
    text
}

/// Writes a float so that it reads back as one. That takes a point only within the range of the
/// integers.
pub(super) fn float_as_json(float: f64) -> String {
    let decimal = Decimal::of(float);
    let integers = i64::MIN as f64..u64::MAX as f64;
    if integers.contains(&float) { decimal.with_point() } else { decimal.plain() }
}

fn push_text(text: &mut String, json: &Json, max_bytes: usize) {
    match json {
        _ if text.len() > max_bytes => {}
        Json::Number(number) => text.push_str(&match number.into() {
            Number::Signed(number) => number.to_string(),
            Number::Unsigned(number) => number.to_string(),
            Number::Float(float) if float.is_finite() => float_as_json(float),
            Number::Float(_) => number.to_string(),
        }),
        Json::Array(elements) => {
            text.push('[');
            for (at, element) in elements.iter().enumerate() {
                text.push_str(if at == 0 { "" } else { ", " });
                push_text(text, element, max_bytes);
            }
            text.push(']');
        }
        Json::Object(object) => {
            let mut members = members(object);
            members.sort_by_key(|(key, _)| key.len());
            text.push('{');
            for (at, (key, value)) in members.into_iter().enumerate() {
                text.push_str(if at == 0 { "" } else { ", " });
                push_text(text, &key.as_str().into(), max_bytes);
                text.push_str(": ");
                push_text(text, value, max_bytes);
            }
            text.push('}');
        }
        _ => text.push_str(&json.to_string()),
    }
}
