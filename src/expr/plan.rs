//! Chooses an index for a filter, and works out which of its keys to read.
//!
//! The choice goes by the shape of the filter alone, with no statistics. What is read may include
//! rows that fail the filter, but never leaves out one that passes.

use std::cmp::Reverse;

use super::Expr;
use super::implication::implies;
use super::node::{Comparison, ExprNode, Op};
use super::spans::{KeyRanges, just_after, same_as};
use crate::value::{Value, member_element};
use latchwork_storage::sortable::AFTER_ALL;

/// Limits the total size of the keys that are made by combining several columns' lists of values,
/// as for `a IN (...) AND b IN (...)`.
const MAX_COMBINED_BYTES: usize = 4 << 20;

/// The kind of an index, as far as planning is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    BTree,
    /// A hash index, which holds no row with a null in its key.
    Hash,
    /// An inverted index, which has exactly one key expression.
    Inverted,
}

/// An index that the planner may choose.
pub(crate) struct Candidate<'a> {
    pub method: Method,
    pub keys: &'a [Expr],
    pub predicate: Option<&'a Expr>,
    pub is_unique: bool,
}

/// What to read from an index. An empty list means that no row passes the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Ranges of a B-tree's keys: half-open, sorted and disjoint. An end of `None` is unbounded.
    Ranges(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    /// Complete, distinct keys of a hash index.
    Keys(Vec<Vec<u8>>),
    /// The rows that have all of these elements in an inverted index. This list is never empty.
    AllOf(Vec<Vec<u8>>),
    /// The rows that have any of these elements in an inverted index.
    AnyOf(Vec<Vec<u8>>),
}

/// A rough rank of how selective an access is. Later variants are expected to find fewer rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Selectivity {
    WholePartialIndex,
    Range { bounds: u8 },
    Elements,
    Equality { columns: usize, then_bounds: u8, searches: Reverse<usize> },
    Unique,
    NoRows,
}

/// Returns the position of the best candidate that applies to `filter`, and what to read from it.
/// Ties go to a partial index, then to a hash index, and then to the earlier candidate.
pub(crate) fn choose(filter: &Expr, candidates: &[Candidate]) -> Option<(usize, Access)> {
    let filter = &filter.root;
    let usable = candidates.iter().enumerate().filter_map(|(at, candidate)| {
        let (selectivity, access) = match candidate.method {
            Method::BTree => search_tree(filter, candidate),
            Method::Hash => search_hash(filter, candidate),
            Method::Inverted => search_elements(filter, &candidate.keys.first()?.root)
                .map(|access| (Selectivity::Elements, access)),
        }?;
        let is_partial = candidate.predicate.is_some();
        let rank = (selectivity, is_partial, candidate.method == Method::Hash, Reverse(at));
        let applies = candidate.predicate.is_none_or(|predicate| implies(filter, &predicate.root));
        applies.then_some((rank, at, access))
    });
    usable.max_by(|left, right| left.0.cmp(&right.0)).map(|(_, at, access)| (at, access))
}

/// What a filter says about the leading columns of an index's key.
///
/// For a key `(a, b)` and the filter `a IN (1, 2) AND b > 5`, one column is *fixed*, the prefixes
/// are the encodings of 1 and 2, and `next` is the range above 5.
struct LeadingColumns {
    /// The encoding of each combination of values that the fixed columns can have, in key order.
    prefixes: Vec<Vec<u8>>,
    /// How many leading columns the filter restricts to lists of single values.
    fixed: usize,
    /// Whether any of those values is null.
    has_null: bool,
    /// The ranges allowed for the first column that is not fixed, if the filter restricts it.
    next: Option<KeyRanges>,
}

impl LeadingColumns {
    fn of(filter: &ExprNode, candidate: &Candidate) -> Self {
        let mut this = Self { prefixes: vec![Vec::new()], fixed: 0, has_null: false, next: None };
        for key in candidate.keys {
            let Some(spans) = KeyRanges::of(&key.root, filter).filter(|spans| this.can_add(spans))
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

    /// Whether combining the prefixes with another column's ranges keeps their size within bounds.
    fn can_add(&self, spans: &KeyRanges) -> bool {
        let prefix_bytes: usize = self.prefixes.iter().map(Vec::len).sum();
        let added_bytes: usize = spans.ranges.iter().map(|range| range.start.len()).sum();
        let combined = (prefix_bytes.saturating_mul(spans.ranges.len()))
            .saturating_add(added_bytes.saturating_mul(self.prefixes.len()));
        combined <= MAX_COMBINED_BYTES.max(2 * (prefix_bytes + added_bytes))
    }

    /// Ranks the access, or returns `None` if it would be no better than scanning the table.
    fn selectivity(&self, candidate: &Candidate) -> Option<Selectivity> {
        let bounds = self.next.as_ref().map_or(0, KeyRanges::bounds);
        Some(match self.fixed {
            _ if self.prefixes.is_empty() => Selectivity::NoRows,
            0 if bounds > 0 => Selectivity::Range { bounds },
            0 => candidate.predicate.map(|_| Selectivity::WholePartialIndex)?,
            all if all == candidate.keys.len() && candidate.is_unique && !self.has_null => {
                Selectivity::Unique
            }
            columns => Selectivity::Equality {
                columns,
                then_bounds: bounds,
                searches: Reverse(self.prefixes.len()),
            },
        })
    }
}

fn search_tree(filter: &ExprNode, candidate: &Candidate) -> Option<(Selectivity, Access)> {
    let leading = LeadingColumns::of(filter, candidate);
    let selectivity = leading.selectivity(candidate)?;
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
    Some((selectivity, Access::Ranges(ranges.into_iter().map(open_ended).collect())))
}

fn search_hash(filter: &ExprNode, candidate: &Candidate) -> Option<(Selectivity, Access)> {
    let leading = LeadingColumns::of(filter, candidate);
    (leading.fixed == candidate.keys.len() && !leading.has_null).then_some(())?;
    Some((leading.selectivity(candidate)?, Access::Keys(leading.prefixes)))
}

/// Works out which elements to look up for `condition` in an inverted index on `subject`. Returns
/// `None` if the index cannot find every row that passes.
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
                    // A row that has all these elements has any one of them, so one is enough. The
                    // longest is likely to be the rarest.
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

/// Returns an `AllOf` access, or `None` if there are no elements. Every array or object contains an
/// empty one, even in a row that has no entries, so the index cannot answer that search.
fn all_of(elements: Vec<Vec<u8>>) -> Option<Access> {
    (!elements.is_empty()).then_some(Access::AllOf(elements))
}

/// Like `search_elements`, for a single operator between `subject` and a constant.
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
