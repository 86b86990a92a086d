//! Chooses an index for a filter. An access may find too many rows, and never too few.

use std::cmp::Reverse;

use super::Expr;
use super::implication::implies;
use super::node::{Comparison, ExprNode, Op};
use super::spans::{Spans, just_after, same_as};
use crate::value::{Value, member_element};
use latchwork_storage::sortable::AFTER_ALL;

/// Of the keys made by combining the lists of several columns.
const MAX_COMBINED_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    BTree,
    /// Holds no row with a null in its key.
    Hash,
    /// Has one expression.
    Inverted,
}

pub(crate) struct Candidate<'a> {
    pub method: Method,
    pub keys: &'a [Expr],
    pub predicate: Option<&'a Expr>,
    pub is_unique: bool,
}

/// What to read from an index. An empty list means that no row passes the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Of a B-tree: half-open, sorted and disjoint. `None` is unbounded.
    Ranges(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    /// Of a hash index: whole and distinct.
    Keys(Vec<Vec<u8>>),
    /// Of an inverted index's elements. It is never empty.
    AllOf(Vec<Vec<u8>>),
    AnyOf(Vec<Vec<u8>>),
}

/// How few rows an access is likely to find, from the most to the fewest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    WholePartialIndex,
    Range { bounds: u8 },
    Elements,
    Equality { columns: usize, then_bounds: u8, searches: Reverse<usize> },
    Unique,
    NoRows,
}

/// The position of the best candidate that applies, and what to read from it.
pub(crate) fn choose(filter: &Expr, candidates: &[Candidate]) -> Option<(usize, Access)> {
    let filter = &filter.root;
    let usable = candidates.iter().enumerate().filter_map(|(at, candidate)| {
        let (merit, access) = match candidate.method {
            Method::BTree => search_tree(filter, candidate),
            Method::Hash => search_hash(filter, candidate),
            Method::Inverted => search_elements(filter, &candidate.keys.first()?.root)
                .map(|access| (Merit::Elements, access)),
        }?;
        let is_partial = candidate.predicate.is_some();
        let rank = (merit, is_partial, candidate.method == Method::Hash, Reverse(at));
        let applies = candidate.predicate.is_none_or(|predicate| implies(filter, &predicate.root));
        applies.then_some((rank, at, access))
    });
    usable.max_by(|left, right| left.0.cmp(&right.0)).map(|(_, at, access)| (at, access))
}

/// What a filter says of the leading columns of a key.
struct Leading {
    /// Each combination of values of the columns that it fixes, in order.
    prefixes: Vec<Vec<u8>>,
    fixed: usize,
    has_null: bool,
    /// Of the column after those.
    next: Option<Spans>,
}

impl Leading {
    fn of(filter: &ExprNode, candidate: &Candidate) -> Self {
        let mut this = Self { prefixes: vec![Vec::new()], fixed: 0, has_null: false, next: None };
        for key in candidate.keys {
            let Some(spans) = Spans::of(&key.root, filter).filter(|spans| this.can_add(spans))
            else {
                break;
            };
            if !spans.are_points() {
                this.next = Some(spans);
                break;
            }
            let points = || spans.ranges.iter().map(|range| &range.start[..]);
            let extend = |prefix| points().map(move |point| [prefix, point].concat());
            this.prefixes = this.prefixes.iter().map(Vec::as_slice).flat_map(extend).collect();
            this.has_null |= spans.has_null();
            this.fixed += 1;
        }
        this
    }

    fn can_add(&self, spans: &Spans) -> bool {
        let prefix_bytes: usize = self.prefixes.iter().map(Vec::len).sum();
        let added_bytes: usize = spans.ranges.iter().map(|range| range.start.len()).sum();
        let combined = (prefix_bytes.saturating_mul(spans.ranges.len()))
            .saturating_add(added_bytes.saturating_mul(self.prefixes.len()));
        combined <= MAX_COMBINED_BYTES.max(2 * (prefix_bytes + added_bytes))
    }

    fn merit(&self, candidate: &Candidate) -> Option<Merit> {
        let bounds = self.next.as_ref().map_or(0, Spans::bounds);
        Some(match self.fixed {
            _ if self.prefixes.is_empty() => Merit::NoRows,
            0 if bounds > 0 => Merit::Range { bounds },
            0 => candidate.predicate.map(|_| Merit::WholePartialIndex)?,
            all if all == candidate.keys.len() && candidate.is_unique && !self.has_null => {
                Merit::Unique
            }
            columns => Merit::Equality {
                columns,
                then_bounds: bounds,
                searches: Reverse(self.prefixes.len()),
            },
        })
    }
}

fn search_tree(filter: &ExprNode, candidate: &Candidate) -> Option<(Merit, Access)> {
    let leading = Leading::of(filter, candidate);
    let merit = leading.merit(candidate)?;
    let mut ranges = Vec::new();
    for prefix in &leading.prefixes {
        let within = |bound: &[u8]| [prefix, bound].concat();
        match &leading.next {
            Some(next) => {
                ranges.extend(next.ranges.iter().map(|r| (within(&r.start), within(&r.end))))
            }
            None => ranges.push((prefix.clone(), just_after(prefix))),
        }
    }
    let open_ended = |(start, end): (_, Vec<u8>)| (start, (end != [AFTER_ALL]).then_some(end));
    Some((merit, Access::Ranges(ranges.into_iter().map(open_ended).collect())))
}

fn search_hash(filter: &ExprNode, candidate: &Candidate) -> Option<(Merit, Access)> {
    let leading = Leading::of(filter, candidate);
    (leading.fixed == candidate.keys.len() && !leading.has_null).then_some(())?;
    Some((leading.merit(candidate)?, Access::Keys(leading.prefixes)))
}

fn search_elements(condition: &ExprNode, subject: &ExprNode) -> Option<Access> {
    let parts = condition.args.iter().map(|arg| search_elements(arg, subject));
    let mut access = match condition.op {
        Op::And => {
            let mut all = Vec::new();
            let mut shortest_any = None::<Vec<_>>;
            for part in parts.flatten() {
                match part {
                    Access::AllOf(elements) => all.extend(elements),
                    Access::AnyOf(any)
                        if shortest_any.as_ref().is_none_or(|s| any.len() < s.len()) =>
                    {
                        shortest_any = Some(any);
                    }
                    _ => {}
                }
            }
            all_of(all).or(shortest_any.map(Access::AnyOf))?
        }
        Op::Or => {
            let mut any = Vec::new();
            for part in parts {
                match part? {
                    // A row that has them all has this one, and a long one tends to be rare.
                    Access::AllOf(elements) => {
                        any.extend(elements.into_iter().max_by_key(Vec::len))
                    }
                    Access::AnyOf(elements) => any.extend(elements),
                    _ => return None,
                }
            }
            Access::AnyOf(any)
        }
        _ => elements_of_test(condition, subject)?,
    };
    if let Access::AllOf(elements) | Access::AnyOf(elements) = &mut access {
        elements.sort_unstable();
        elements.dedup();
    }
    Some(access)
}

/// Everything contains an empty array or object, even a row that the index does not list.
fn all_of(elements: Vec<Vec<u8>>) -> Option<Access> {
    (!elements.is_empty()).then_some(Access::AllOf(elements))
}

fn elements_of_test(test: &ExprNode, subject: &ExprNode) -> Option<Access> {
    let (is_on_left, constant) = match &test.args[..] {
        [left, right] if left == subject => (true, right.as_constant()?),
        [left, right] if right == subject => (false, left.as_constant()?),
        _ => return None,
    };
    let elements = |value: &Value| Some(same_as(value, subject.of.as_ref()?)?.elements());
    let members = || {
        let names =
            if let Value::Array(names) = constant { names } else { std::slice::from_ref(constant) };
        let element = |name: &Value| match name {
            Value::Text(name) => Some(member_element(name)),
            _ => None,
        };
        names.iter().filter_map(element).collect()
    };
    match (&test.op, is_on_left) {
        (Op::Compare(Comparison::Equal), _) => all_of(elements(constant)?),
        (Op::Any(Comparison::Equal), false) => all_of(elements(&[constant.clone()].into())?),
        (Op::Call(form), _) => match (form.name(), is_on_left) {
            ("@>", true) | ("<@", false) => all_of(elements(constant)?),
            ("&&", _) => elements(constant).map(Access::AnyOf),
            ("?" | "?&", true) => all_of(members()),
            ("?|", true) => Some(Access::AnyOf(members())),
            _ => None,
        },
        _ => None,
    }
}
