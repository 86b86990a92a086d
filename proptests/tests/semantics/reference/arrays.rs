//! The reference implementation of the operators and functions on arrays.

use latchwork::Value;

use super::Meaning::{Strict, TakingNulls};
use super::numbers::nearest_integer;
use super::order::{order, same};
use super::text::{joined, shown, split};
use super::{Answer, Args, Form, at_positions, ok};

pub(crate) const FORMS: &[Form] = &[
    ("ARRAY[{0}, {1}]", "EE>A", TakingNulls(|a| ok(a.0.clone()))),
    ("{0}[{1}]", "Ai>E", Strict(|a| ok(slice(a, a.int(1), a.int(1)).pop()))),
    ("{0}[{1}:{2}]", "Ann>A", Strict(|a| ok(slice(a, a.int(1), a.int(2))))),
    ("{0}[:{1}]", "Ai>A", Strict(|a| ok(slice(a, 1, a.int(1))))),
    ("{0}[{1}:]", "Ai>A", Strict(|a| ok(slice(a, a.int(1), i128::MAX)))),
    (
        "{0} @> {1}; {1} <@ {0}",
        "AA>b",
        Strict(|a| ok(a.list(1).iter().all(|it| has(a.list(0), it)))),
    ),
    ("{0} && {1}", "AA>b", Strict(|a| ok(a.list(1).iter().any(|it| has(a.list(0), it))))),
    ("{0} || {1}; array_cat({0}, {1})", "AA>A", TakingNulls(join)),
    (
        "{0} || {1}; array_append({0}, {1})",
        "AE>A",
        TakingNulls(|a| ok([a.list(0), &a.0[1..]].concat())),
    ),
    (
        "{0} || {1}; array_prepend({0}, {1})",
        "EA>A",
        TakingNulls(|a| ok([&a.0[..1], a.list(1)].concat())),
    ),
    ("array_remove({0}, {1})", "AE>A", TakingNulls(remove)),
    ("array_position({0}, {1})", "AE>i", TakingNulls(position)),
    ("cardinality({0}); array_length({0})", "A>i", Strict(|a| ok(a.list(0).len() as i64))),
    ("array_length({0}, {1})", "An>i", Strict(length_of_dimension)),
    ("array_reverse({0})", "A>A", Strict(|a| ok(Vec::from_iter(a.list(0).iter().rev().cloned())))),
    ("array_sort({0})", "A>A", Strict(sort)),
    ("array_to_string({0}, {1})", "At>t", Strict(to_text)),
    ("string_to_array({0}, {1})", "ws>T", TakingNulls(from_text)),
    ("{0}::int[]", "F>I", Strict(|a| each(a, |a| nearest_integer(a.float(0))))),
    ("{0}::float[]", "I>F", Strict(|a| each(a, |a| ok(a.float(0))))),
    ("{0}::text[]", "F>T", Strict(|a| each(a, |a| ok(shown(&a.0[0]))))),
];

pub(crate) fn has(elements: &[Value], wanted: &Value) -> bool {
    *wanted != Value::Null && elements.iter().any(|element| same(element, wanted))
}

fn slice(a: &Args, first: i128, last: i128) -> Vec<Value> {
    at_positions(a.list(0), |at| first <= at && at <= last)
}

fn join(a: &Args) -> Answer {
    ok((a.0 != [Value::Null, Value::Null]).then(|| [a.list(0), a.list(1)].concat()))
}

fn remove(a: &Args) -> Answer {
    let mut array = a.0[0].clone();
    if let Value::Array(elements) = &mut array {
        elements.retain(|element| !same(element, &a.0[1]));
    }
    Ok(array)
}

fn position(a: &Args) -> Answer {
    ok((1..).zip(a.list(0)).find(|(_, element)| same(element, &a.0[1])).map(|(at, _)| at as i64))
}

/// An empty array has no dimensions.
fn length_of_dimension(a: &Args) -> Answer {
    ok(Some(a.list(0).len() as i64).filter(|&length| length != 0 && a.int(1) == 1))
}

fn sort(a: &Args) -> Answer {
    let mut elements = a.list(0).to_vec();
    elements.sort_by(order);
    ok(elements)
}

fn to_text(a: &Args) -> Answer {
    ok(joined(a.list(0), a.text(1)))
}

fn from_text(a: &Args) -> Answer {
    match &a.0[..] {
        [Value::Null, _] => ok(Value::Null),
        [_, Value::Null] => ok(Vec::from_iter(a.text(0).chars().map(String::from))),
        _ => ok(if a.text(0).is_empty() { Vec::new() } else { split(a.text(0), a.text(1)) }),
    }
}

fn each(a: &Args, convert: fn(&Args) -> Answer) -> Answer {
    let converted = a.list(0).iter().map(|element| Strict(convert).of(&[Ok(element.clone())]));
    converted.collect::<Result<_, _>>().map(Value::Array)
}
