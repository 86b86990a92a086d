//! Functions of arrays.

use std::borrow::Borrow;
use std::convert::identity;
use std::slice;

use super::ArgumentType::{Array, Bool, Element, Integer, Text, Texts};
use super::text::room_for;
use super::{Args, Builtin, SortedForm, clamped, count, form};
use crate::expr::cast::to_item_text;
use crate::value::Value;
use latchwork_storage::error::Result;

const CONTAINS: Builtin =
    form("@>", &[Array, Array], Bool, |a| Ok(a.array(1).iter().all(among(a.array(0))).into()));
const IS_CONTAINED: Builtin =
    form("<@", &[Array, Array], Bool, |a| Ok(a.array(0).iter().all(among(a.array(1))).into()));

pub(super) const FORMS: &[Builtin] = &[
    form("[]", &[Array, Integer], Element, |a| {
        let at = clamped(a.integer(1)).checked_sub(1);
        Ok(at.and_then(|at| a.array(0).get(at)).into())
    }),
    form("[:]", &[Array, Integer, Integer], Array, |a| {
        let through_last = a.array(0).iter().take(clamped(a.integer(2)));
        Ok(collect(through_last.skip(clamped(a.integer(1)).saturating_sub(1))))
    }),
    CONTAINS,
    IS_CONTAINED,
    form("&&", &[Array, Array], Bool, |a| Ok(a.array(0).iter().any(among(a.array(1))).into())),
    form("|| array_cat", &[Array, Array], Array, |a| {
        let is_null = a.value(0).is_null() && a.value(1).is_null();
        Ok((!is_null).then(|| [a.array(0), a.array(1)].concat()).into())
    })
    .taking_nulls(),
    form("|| array_append", &[Array, Element], Array, |a| {
        Ok([a.array(0), slice::from_ref(a.value(1))].concat().into())
    })
    .taking_nulls(),
    form("|| array_prepend", &[Element, Array], Array, |a| {
        Ok([slice::from_ref(a.value(0)), a.array(1)].concat().into())
    })
    .taking_nulls(),
    form("array_remove", &[Array, Element], Array, |a| {
        let kept = a.array(0).iter().filter(|element| element.compare(a.value(1)).is_ne());
        Ok((!a.value(0).is_null()).then(|| collect(kept)).into())
    })
    .taking_nulls(),
    form("array_position", &[Array, Element], Integer, |a| {
        let at = a.array(0).iter().position(|element| element.compare(a.value(1)).is_eq());
        Ok(at.map(|at| count(at + 1)).into())
    })
    .taking_nulls(),
    form("cardinality array_length", &[Array], Integer, |a| Ok(count(a.array(0).len()))),
    form("array_length", &[Array, Integer], Integer, |a| {
        let length = a.array(0).len();
        Ok((a.integer(1) == 1 && length > 0).then(|| count(length)).into())
    }),
    form("array_reverse", &[Array], Array, |a| Ok(collect(a.array(0).iter().rev()))),
    form("array_sort", &[Array], Array, |a| Ok(collect(sorted(a.array(0)).into_iter()))),
    form("array_to_string", &[Array, Text], Text, join),
    form("string_to_array", &[Text, Text], Texts, split).taking_nulls(),
];

pub(super) const SORTED_FORMS: &[SortedForm] = &[
    form("@>", &[Array, Array], Bool, |a| Ok(in_sorted(a, 0).all(identity).into())).given_sorted(0),
    form("<@", &[Array, Array], Bool, |a| Ok(in_sorted(a, 1).all(identity).into())).given_sorted(1),
    form("&&", &[Array, Array], Bool, |a| Ok(in_sorted(a, 0).any(identity).into())).given_sorted(0),
    form("&&", &[Array, Array], Bool, |a| Ok(in_sorted(a, 1).any(identity).into())).given_sorted(1),
    // These stop at the first element that the row lacks, so it is enough that none repeats.
    CONTAINS.given_sorted(1),
    IS_CONTAINED.given_sorted(0),
];

/// Yields, for each element of the other argument, whether it is in the sorted one at `constant`.
fn in_sorted(args: Args<'_>, constant: usize) -> impl Iterator<Item = bool> {
    args.array(1 - constant).iter().map(move |wanted| has(args.array(constant), wanted))
}

/// Whether `wanted` equals one of the `sorted` elements. A null never does.
fn has(sorted: &[impl Borrow<Value>], wanted: &Value) -> bool {
    !wanted.is_null() && sorted.binary_search_by(|it| it.borrow().compare(wanted)).is_ok()
}

fn collect<'a>(elements: impl Iterator<Item = &'a Value>) -> Value {
    Value::Array(elements.cloned().collect())
}

fn sorted(elements: &[Value]) -> Vec<&Value> {
    let mut sorted: Vec<_> = elements.iter().collect();
    sorted.sort_by(|left, right| left.compare(right));
    sorted
}

/// Returns a test of whether a value equals one of `elements`.
fn among(elements: &[Value]) -> impl Fn(&Value) -> bool {
    let sorted = sorted(elements);
    move |wanted| has(&sorted, wanted)
}

fn join(args: Args) -> Result<Value> {
    let mut text = String::new();
    for (at, element) in args.array(0).iter().filter(|element| !element.is_null()).enumerate() {
        text.push_str(if at == 0 { "" } else { args.text(1) });
        text.push_str(&to_item_text(element)?);
        room_for(text.len())?;
    }
    Ok(text.into())
}

/// Roughly the memory that each part of a split takes besides its text. It is a constant because
/// the true size of a [`Value`] depends on the features of serde_json, and whether an index's
/// expression fails must not depend on those.
const PART_BYTES: usize = 32;

/// Splits at each separator, or into characters if the separator is null.
fn split(args: Args) -> Result<Value> {
    if args.value(0).is_null() {
        return Ok(Value::Null);
    }
    let text = args.text(0);
    if args.value(1).is_null() {
        return array_of(text.split_inclusive(|_| true));
    }
    let separator = args.text(1);
    let most = match (text, separator) {
        ("", _) => 0,
        (_, "") => 1,
        _ => usize::MAX,
    };
    array_of(text.splitn(most, separator))
}

fn array_of<'a>(parts: impl Iterator<Item = &'a str> + Clone) -> Result<Value> {
    room_for(parts.clone().count().saturating_mul(PART_BYTES))?;
    Ok(Value::Array(parts.map(Value::from).collect()))
}
