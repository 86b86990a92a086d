//! SQL's order of values.

use std::cmp::Ordering;

use super::json::{Number, members};
use super::{Json, Value};

/// Converts an integer to a float, or returns `None` if that would round it.
pub(crate) fn exact_float(integer: i64) -> Option<f64> {
    Some(integer as f64).filter(|&float| float as i128 == i128::from(integer))
}

impl Value {
    /// Compares two values of the same type, or an integer with a float. Null equals itself and
    /// sorts last, as it does within PostgreSQL's arrays.
    #[inline]
    #[doc(hidden)]
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => compare_floats(*left, *right),
            (&Self::Integer(left), &Self::Float(right)) => compare_mixed(left.into(), right),
            (&Self::Float(left), &Self::Integer(right)) => {
                compare_mixed(right.into(), left).reverse()
            }
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            (Self::Json(left), Self::Json(right)) => compare_json(left, right),
            (Self::Array(left), Self::Array(right)) => {
                first_difference(left.iter().zip(right).map(|(left, right)| left.compare(right)))
                    .then(left.len().cmp(&right.len()))
            }
            _ => (self.is_null(), self.kind()).cmp(&(other.is_null(), other.kind())),
        }
    }
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Orders floats totally: NaN equals itself, and is greater than every other value.
fn compare_floats(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

fn compare_mixed(integer: i128, float: f64) -> Ordering {
    // Rounding the integer cannot reverse the order, but can make a tie. The float is then a whole
    // number that fits an `i128`, so comparing as integers breaks the tie exactly.
    compare_floats(integer as f64, float).then_with(|| integer.cmp(&(float as i128)))
}

/// Returns the number by which JSON values of different kinds are ordered.
pub(super) fn json_rank(json: &Json) -> u8 {
    match json {
        Json::Null => 1,
        Json::String(_) => 2,
        Json::Number(_) => 3,
        Json::Bool(_) => 4,
        Json::Array(_) => 5,
        Json::Object(_) => 6,
    }
}

/// Splits a number into its nearest float and the remainder. Comparing these pairs orders any two
/// numbers exactly, even integers that no float can hold.
pub(super) fn split_number(number: &serde_json::Number) -> (f64, i64) {
    let whole = match number.into() {
        Number::Signed(whole) => i128::from(whole),
        Number::Unsigned(whole) => i128::from(whole),
        Number::Float(float) => return (float, 0),
    };
    (whole as f64, (whole - whole as f64 as i128) as i64)
}

/// Compares two JSON values. Arrays and objects compare by length first, as in PostgreSQL.
pub(crate) fn compare_json(left: &Json, right: &Json) -> Ordering {
    match (left, right) {
        (Json::String(left), Json::String(right)) => left.cmp(right),
        (Json::Bool(left), Json::Bool(right)) => left.cmp(right),
        (Json::Number(left), Json::Number(right)) => {
            let left = split_number(left);
            let right = split_number(right);
            compare_floats(left.0, right.0).then(left.1.cmp(&right.1))
        }
        (Json::Array(left), Json::Array(right)) => left.len().cmp(&right.len()).then_with(|| {
            first_difference(left.iter().zip(right).map(|(l, r)| compare_json(l, r)))
        }),
        (Json::Object(left), Json::Object(right)) => left.len().cmp(&right.len()).then_with(|| {
            let pairs = members(left).into_iter().zip(members(right));
            first_difference(pairs.map(|(l, r)| l.0.cmp(r.0).then_with(|| compare_json(l.1, r.1))))
        }),
        _ => json_rank(left).cmp(&json_rank(right)),
    }
}
