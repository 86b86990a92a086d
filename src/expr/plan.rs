//! Lists the indexes that can serve a filter, and works out which keys of each to read.
//!
//! This goes by the shape of the filter alone. The table layer then chooses among them by
//! estimates. What is read may include rows that fail the filter, but never leaves out one that
//! passes.

use std::cmp::Reverse;

use super::Expr;
use super::elements::Elements;
use super::implication::implies;
use super::node::{Constant, ExprNode, Op};
use super::spans::{KeyRanges, just_after};
use crate::value::Value;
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
    /// Whether it holds every column that the query reads.
    pub is_covering: bool,
}

/// What to read from an index. An empty list means that no row passes the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Ranges of a B-tree's keys: half-open, sorted and disjoint. An end of `None` is unbounded.
    Ranges(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    /// Complete, distinct keys of a hash index.
    Keys(Vec<Vec<u8>>),
    /// The elements that a row must have in an inverted index.
    Elements(Elements),
}

impl Access {
    /// Returns how many times the index must be searched.
    pub(crate) fn searches(&self) -> usize {
        match self {
            Self::Ranges(ranges) => ranges.len(),
            Self::Keys(keys) => keys.len(),
            Self::Elements(elements) => elements.count(),
        }
    }
}

/// One way to find a filter's rows.
pub(crate) struct AccessPath {
    /// The position of the index among the candidates.
    pub candidate: usize,
    pub access: Access,
    /// Whether it looks up at most one key of a unique index, which no other path can better.
    pub is_one_row: bool,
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

/// Returns a path for each candidate that applies to `filter`, with the most promising shape first.
/// Ties go to a partial index, then to a covering one, then to a hash index, and then to the earlier
/// candidate.
pub(crate) fn access_paths(filter: &Expr, candidates: &[Candidate]) -> Vec<AccessPath> {
    paths_for(&filter.root, candidates)
}

/// Does as `access_paths` does, but overlooks each condition that lists more than `max` values.
pub(crate) fn access_paths_for_short_lists(
    filter: &Expr,
    candidates: &[Candidate],
    max: usize,
) -> Vec<AccessPath> {
    let filter = &filter.root;
    if filter.listed_values() <= max {
        return paths_for(filter, candidates);
    }
    let Op::And = filter.op else { return Vec::new() };
    let short = filter.args.iter().filter(|condition| condition.listed_values() <= max);
    match Vec::from_iter(short.cloned()) {
        conditions if conditions.is_empty() => Vec::new(),
        conditions => paths_for(&filter.with_args(conditions), candidates),
    }
}

impl Expr {
    /// Returns about how many alternatives the filter's longest list or run of ORs has. An index
    /// would be searched once for each.
    pub(crate) fn listed_values(&self) -> usize {
        self.root.listed_values()
    }
}

impl ExprNode {
    fn listed_values(&self) -> usize {
        let length = |value: &Value| if let Value::Array(list) = value { list.len() } else { 1 };
        let of_args = self.args.iter().map(Self::listed_values);
        match &self.op {
            Op::And => of_args.max().unwrap_or(1),
            Op::Or => of_args.sum(),
            Op::InSorted(Constant(list)) => length(list),
            Op::Call(form) if matches!(form.name(), "&&" | "?|") => {
                self.args.iter().filter_map(Self::as_constant).map(length).max().unwrap_or(1)
            }
            _ => 1,
        }
    }
}

fn paths_for(filter: &ExprNode, candidates: &[Candidate]) -> Vec<AccessPath> {
    let usable = candidates.iter().enumerate().filter_map(|(at, candidate)| {
        let (selectivity, access) = match candidate.method {
            Method::BTree => search_tree(filter, candidate),
            Method::Hash => search_hash(filter, candidate),
            Method::Inverted => Elements::of(&candidate.keys.first()?.root, filter)
                .map(|elements| (Selectivity::Elements, Access::Elements(elements))),
        }?;
        let is_partial = candidate.predicate.is_some();
        let is_one_row = selectivity >= Selectivity::Unique && access.searches() <= 1;
        let is_hash = candidate.method == Method::Hash;
        let rank = (selectivity, is_partial, candidate.is_covering, is_hash, Reverse(at));
        let applies = candidate.predicate.is_none_or(|predicate| implies(filter, &predicate.root));
        applies.then_some((rank, AccessPath { candidate: at, access, is_one_row }))
    });
    let mut usable = Vec::from_iter(usable);
    usable.sort_unstable_by(|left, right| right.0.cmp(&left.0));
    usable.into_iter().map(|(_, path)| path).collect()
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

/// Returns the ranges of a B-tree that hold the rows that pass `filter`, even if that is all of it.
pub(super) fn whole_or_searched_tree(filter: Option<&Expr>, candidate: &Candidate) -> Access {
    let searched = filter.and_then(|filter| search_tree(&filter.root, candidate));
    searched.map_or_else(|| Access::Ranges(vec![(Vec::new(), None)]), |(_, access)| access)
}

fn search_hash(filter: &ExprNode, candidate: &Candidate) -> Option<(Selectivity, Access)> {
    let leading = LeadingColumns::of(filter, candidate);
    (leading.fixed == candidate.keys.len() && !leading.has_null).then_some(())?;
    Some((leading.selectivity(candidate)?, Access::Keys(leading.prefixes)))
}
