//! Helpers that treat JSON the same way whichever features of serde_json are on.
//!
//! Any crate in the user's build can turn on `preserve_order` or `arbitrary_precision`. Stored
//! bytes and index keys must not depend on that.

use super::Json;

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

/// Formats JSON with a space after each comma and colon, as PostgreSQL does. An index on an
/// expression may store this text, so the format must never change.
pub(crate) fn json_text(json: &Json) -> String {
    let mut text = String::new();
    push_text(&mut text, json);
    text
}

fn push_text(text: &mut String, json: &Json) {
    match json {
        Json::Number(number) => text.push_str(&match number.into() {
            Number::Signed(number) => number.to_string(),
            Number::Unsigned(number) => number.to_string(),
            Number::Float(number) => format!("{number:?}"),
        }),
        Json::Array(elements) => {
            text.push('[');
            for (at, element) in elements.iter().enumerate() {
                text.push_str(if at == 0 { "" } else { ", " });
                push_text(text, element);
            }
            text.push(']');
        }
        Json::Object(object) => {
            text.push('{');
            for (at, (key, value)) in members(object).into_iter().enumerate() {
                text.push_str(if at == 0 { "" } else { ", " });
                push_text(text, &key.as_str().into());
                text.push_str(": ");
                push_text(text, value);
            }
            text.push('}');
        }
        _ => text.push_str(&json.to_string()),
    }
}
