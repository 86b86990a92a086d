//! The order of values, by way of a type whose derived order is the documented one.

use std::cmp::Ordering;

use latchwork::Value;
use latchwork::serde_json::Value as Json;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Rank {
    JsonNull,
    Text(Vec<u32>),
    /// The whole part as far as it fits, and then the rest.
    Number(i128, f64),
    NotANumber,
    Bool(bool),
    Array(Vec<Rank>),
    JsonArray(usize, Vec<Rank>),
    Object(usize, Vec<(String, Rank)>),
    Null,
}

fn float(float: f64) -> Rank {
    match float {
        _ if float.is_nan() => Rank::NotANumber,
        -1e30..1e30 => Rank::Number(float as i128, float.fract()),
        _ => Rank::Number(float.signum() as i128 * i128::MAX, float),
    }
}

pub(crate) fn json_rank(json: &Json) -> Rank {
    match json {
        Json::Null => Rank::JsonNull,
        Json::Bool(bool) => Rank::Bool(*bool),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => Rank::Number(whole, 0.0),
            None => float(number.as_f64().unwrap()),
        },
        Json::String(text) => rank(&text.into()),
        Json::Array(items) => Rank::JsonArray(items.len(), items.iter().map(json_rank).collect()),
        Json::Object(members) => {
            let ranked = members.iter().map(|(key, value)| (key.clone(), json_rank(value)));
            Rank::Object(members.len(), ranked.collect())
        }
    }
}

pub(crate) fn rank(value: &Value) -> Rank {
    match value {
        Value::Bool(bool) => Rank::Bool(*bool),
        Value::Integer(integer) => Rank::Number((*integer).into(), 0.0),
        Value::Float(value) => float(*value),
        Value::Text(text) => Rank::Text(text.chars().map(u32::from).collect()),
        Value::Bytes(bytes) => Rank::Text(bytes.iter().copied().map(u32::from).collect()),
        Value::Json(json) => json_rank(json),
        Value::Array(elements) => Rank::Array(elements.iter().map(rank).collect()),
        _ => Rank::Null,
    }
}

/// Nulls are last.
pub(crate) fn order(left: &Value, right: &Value) -> Ordering {
    rank(left).partial_cmp(&rank(right)).unwrap()
}

pub(crate) fn same(left: &Value, right: &Value) -> bool {
    rank(left) == rank(right)
}

/// SQL's comparison, which is unknown for a null.
pub(crate) fn holds(left: &Value, test: fn(Ordering) -> bool, right: &Value) -> Option<bool> {
    (*left != Value::Null && *right != Value::Null).then(|| test(order(left, right)))
}
