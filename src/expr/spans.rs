//! Works out which values an expression, the *subject*, can have in the rows for which a condition
//! holds. The answer is a set of ranges of encoded keys, ready for an index on the subject.
//!
//! For example, with the subject `i`, the condition `i = 1 OR i > 5` gives two ranges. The
//! condition `i > 5 AND b` gives one, which is not *exact*: a row can be in it and still fail the
//! condition.

use std::ops::Range;

use super::like::Pattern;
use super::node::{Comparison, Constant, ExprNode, Op};
use crate::value::{Type, Value, exact_float};
use latchwork_storage::sortable::{AFTER_ALL, after_prefix};

/// Half-open ranges of one column's encoded keys. They are sorted and disjoint, and none is empty.
#[derive(Debug, PartialEq)]
pub(super) struct KeyRanges {
    pub ranges: Vec<Range<Vec<u8>>>,
    /// Whether the condition is sure to hold for every key in the ranges.
    pub is_exact: bool,
}

/// Returns bytes that sort after `key` and any key that adds columns to it, and before all later
/// keys.
pub(super) fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[AFTER_ALL]].concat()
}

/// Returns the range that holds only the key of `value`.
fn point(value: &Value) -> Range<Vec<u8>> {
    let key = value.key();
    let end = just_after(&key);
    key..end
}

fn not_null() -> Range<Vec<u8>> {
    point(&Value::Null).end..vec![AFTER_ALL]
}

/// Returns the range of the keys of type `of` that equal `value`. If there are none, as for 2.5
/// among the integers, the range is empty and lies where `value` would sort.
fn place(value: &Value, of: &Type) -> Option<Range<Vec<u8>>> {
    let nearest = match (value, of) {
        (Value::Float(float), Type::Integer) if float.is_nan() => Value::Integer(i64::MAX),
        (&Value::Float(float), Type::Integer) => Value::Integer(float as i64),
        (&Value::Integer(integer), Type::Float) => Value::Float(integer as f64),
        (Value::Array(_), _) => same_as(value, of)?,
        _ => return Some(point(value)),
    };
    let Range { start, end } = point(&nearest);
    Some(match value.compare(&nearest) {
        std::cmp::Ordering::Less => start.clone()..start,
        std::cmp::Ordering::Equal => start..end,
        std::cmp::Ordering::Greater => end.clone()..end,
    })
}

/// The value of this type that equals `value`, if there is one.
pub(super) fn same_as(value: &Value, of: &Type) -> Option<Value> {
    match (value, of) {
        (&Value::Integer(integer), Type::Float) => exact_float(integer).map(Value::Float),
        (&Value::Float(float), Type::Integer) => {
            Some(Value::Integer(float as i64)).filter(|integer| integer.compare(value).is_eq())
        }
        (Value::Array(elements), Type::Array(of)) => {
            elements.iter().map(|e| same_as(e, of)).collect::<Option<_>>().map(Value::Array)
        }
        _ => Some(value.clone()),
    }
}

impl KeyRanges {
    /// Returns the ranges that `subject` lies in whenever `condition` is true, or `None` if no
    /// restriction can be derived.
    pub(super) fn of(subject: &ExprNode, condition: &ExprNode) -> Option<Self> {
        if condition == subject {
            return Some(Self::exactly([point(&true.into())]));
        }
        let each = condition.args.iter().map(|arg| Self::of(subject, arg));
        match (&condition.op, &condition.args[..]) {
            (Op::And, _) => Self::intersection(each),
            (Op::Or, _) => Self::union(each),
            (Op::Not, [inner]) => Self::of_negation(subject, inner),
            (_, [first, ..]) if first == subject => Self::of_test(condition),
            _ => None,
        }
    }

    /// Like `of`, for a single test whose first argument is the subject.
    fn of_test(condition: &ExprNode) -> Option<Self> {
        let of = condition.args[0].of.as_ref()?;
        let constant = |at: usize| condition.args.get(at)?.as_constant();
        let compared = |how, at| Self::compared(of, how, constant(at)?);
        let text = |at| if let Value::Text(text) = constant(at)? { Some(text) } else { None };
        match &condition.op {
            Op::IsNull => Some(Self::exactly([point(&Value::Null)])),
            Op::Is(truth) => Some(Self::exactly([point(&(*truth).into())])),
            Op::Compare(how) => compared(*how, 1),
            Op::Between => {
                let bounds = [compared(Comparison::AtLeast, 1), compared(Comparison::AtMost, 2)];
                Self::intersection(bounds.into_iter())
            }
            Op::InSorted(Constant(Value::Array(values))) => {
                Self::union(values.iter().map(|value| Self::compared(of, Comparison::Equal, value)))
            }
            Op::Call(form) if form.name() == "starts_with" => Self::starting_with(text(1)?),
            Op::Call(form) if form.name() == "LIKE" => {
                match Pattern::new(text(1)?, text(2)?).ok()?.prefix() {
                    (whole, true) => Self::compared(of, Comparison::Equal, &whole.into()),
                    (prefix, false) => {
                        Some(Self { is_exact: false, ..Self::starting_with(&prefix)? })
                    }
                }
            }
            _ => None,
        }
    }

    /// Like `of`, for the condition `NOT negated`.
    fn of_negation(subject: &ExprNode, negated: &ExprNode) -> Option<Self> {
        let only = |value: &Value| Self::exactly([point(value)]);
        match (&negated.op, &negated.args[..]) {
            _ if negated == subject => Some(only(&false.into())),
            (Op::IsNull, [operand]) if operand == subject => Some(Self::exactly([not_null()])),
            (&Op::Is(truth), [operand]) if operand == subject => {
                Some(Self::exactly([point(&Value::Null), point(&(!truth).into())]))
            }
            (Op::IsDistinct, [left, right] | [right, left]) if left == subject => {
                match right.as_constant()? {
                    Value::Null => Some(only(&Value::Null)),
                    value => Self::compared(subject.of.as_ref()?, Comparison::Equal, value),
                }
            }
            _ => None,
        }
    }

    fn compared(of: &Type, how: Comparison, value: &Value) -> Option<Self> {
        if value.is_null() {
            return Some(Self::exactly([]));
        }
        let equal = place(value, of)?;
        let all = not_null();
        Some(match how {
            Comparison::Equal => Self::exactly([equal]),
            Comparison::Unequal => Self::exactly([all.start..equal.start, equal.end..all.end]),
            Comparison::Less => Self::exactly([all.start..equal.start]),
            Comparison::AtMost => Self::exactly([all.start..equal.end]),
            Comparison::Greater => Self::exactly([equal.end..all.end]),
            Comparison::AtLeast => Self::exactly([equal.start..all.end]),
        })
    }

    fn starting_with(prefix: &str) -> Option<Self> {
        let mut start = Vec::new();
        (!prefix.is_empty() && Value::from(prefix).push_key_prefix(&mut start)).then_some(())?;
        let end = after_prefix(&start)?;
        Some(Self::exactly([start..end]))
    }

    fn exactly<const N: usize>(ranges: [Range<Vec<u8>>; N]) -> Self {
        Self {
            ranges: ranges.into_iter().filter(|range| !range.is_empty()).collect(),
            is_exact: true,
        }
    }

    /// Combines the operands of an OR. If any is unrestricted, so is the result.
    fn union(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let mut all = Self::exactly([]);
        for part in parts {
            let part = part?;
            all.is_exact &= part.is_exact;
            all.ranges.extend(part.ranges);
        }
        all.ranges.sort_by(|left, right| left.start.cmp(&right.start));
        all.ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches && next.end > kept.end {
                kept.end = std::mem::take(&mut next.end);
            }
            touches
        });
        Some(all)
    }

    /// Combines the operands of an AND. An unrestricted one is skipped, and makes the result
    /// inexact.
    pub(super) fn intersection(parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let mut is_exact = true;
        let known = parts.inspect(|part| is_exact &= part.as_ref().is_some_and(|p| p.is_exact));
        let mut lists: Vec<_> = known.flatten().map(|part| part.ranges).collect();
        // Merge in pairs. Merging one at a time would take quadratic time for a long run of `<>`.
        while lists.len() > 1 {
            lists = lists.chunks(2).map(|pair| overlap(&pair[0], &pair[pair.len() - 1])).collect();
        }
        Some(Self { ranges: lists.pop()?, is_exact })
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        overlap(&self.ranges, &other.ranges) == self.ranges
    }

    /// Whether each range holds one key, which is then its start.
    pub(super) fn are_points(&self) -> bool {
        self.ranges.iter().all(|range| range.end.strip_suffix(&[AFTER_ALL]) == Some(&range.start))
    }

    pub(super) fn has_null(&self) -> bool {
        self.ranges.first().is_some_and(|first| first.start < not_null().start)
    }

    /// Returns 2 if the ranges are bounded both below and above, 1 if on one side only, and
    /// otherwise 0. Merely leaving out null does not count as a bound.
    pub(super) fn bounds(&self) -> u8 {
        let all = not_null();
        u8::from(self.ranges.first().is_none_or(|first| first.start > all.start))
            + u8::from(self.ranges.last().is_none_or(|last| last.end < all.end))
    }
}

/// Intersects two sorted lists of ranges.
fn overlap(mut left: &[Range<Vec<u8>>], mut right: &[Range<Vec<u8>>]) -> Vec<Range<Vec<u8>>> {
    let mut shared = Vec::new();
    while let ([l, ..], [r, ..]) = (left, right) {
        let start = (&l.start).max(&r.start);
        let end = (&l.end).min(&r.end);
        if start < end {
            shared.push(start.clone()..end.clone());
        }
        if l.end <= r.end { left = &left[1..] } else { right = &right[1..] }
    }
    shared
}
