//! The order that a query asks for: its sort keys, and the indexes that hold rows in that order.

use super::implication::implies;
use super::plan::{AccessPath, Candidate, Method, whole_or_searched_tree};
use super::spans::KeyRanges;
use super::syntax::SortDirection;
use super::{Expr, Scope, Unbound, invalid, parse};
use crate::value::Value;
use latchwork_storage::error::{Details, Error, Result};

const MAX_TERMS: usize = 32;

/// One expression of an order, with its direction.
#[derive(Clone, Debug)]
pub struct OrderTerm {
    pub expression: Expr,
    pub direction: SortDirection,
}

impl OrderTerm {
    /// Parses the `texts`, each of which has one or more terms.
    pub(super) fn read(texts: &[String], scope: &Scope) -> Result<Vec<(Unbound, SortDirection)>> {
        let mut terms = Vec::new();
        for text in texts {
            match scope.columns.iter().position(|(name, _)| name == text) {
                Some(column) => terms.push((Unbound::Column(column), SortDirection::default())),
                None => terms.extend(
                    (parse::order(text)?.into_iter())
                        .map(|(syntax, direction)| (Unbound::Syntax(syntax), direction)),
                ),
            }
            if terms.len() > MAX_TERMS {
                let text = format!("an order has at most {MAX_TERMS} terms");
                return Err(Error::LimitReached(Details::new(text).with_limit(MAX_TERMS)));
            }
        }
        Ok(terms)
    }

    pub(super) fn bind(unbound: Unbound, direction: SortDirection, scope: &Scope) -> Result<Self> {
        let (root, dependencies) = unbound.bind(scope)?;
        let expression = Expr::new(root, dependencies);
        // In SQL a number here stands for a column, so a constant must not quietly sort nothing.
        if expression.columns().is_empty() {
            return invalid("each term of an order must read a column: write the column's name");
        }
        Ok(Self { expression, direction })
    }

    /// Appends to `key` bytes that sort as this term orders `row`.
    pub(crate) fn push_sort_key(&self, row: &[Value], key: &mut Vec<u8>) -> Result<()> {
        let start = key.len();
        let value = self.expression.evaluate(row)?;
        key.push((value.is_null() && self.direction.is_null_greatest).into());
        value.push_key(key);
        // No value's key starts with another's, so inverting the bytes reverses their order.
        if self.direction.is_descending {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        Ok(())
    }
}

/// Whether `expression` has the same value in all the rows that pass `filter`.
pub(crate) fn is_fixed(expression: &Expr, filter: Option<&Expr>) -> bool {
    let allowed = filter.and_then(|filter| KeyRanges::of(&expression.root, &filter.root));
    allowed.is_some_and(|allowed| allowed.ranges.len() <= 1 && allowed.are_points())
}

/// Returns a path for each candidate that holds all the rows that pass `filter`, and gives them in
/// `order` when it is read forwards or, if the order is descending, backwards. No term of the order
/// may be [fixed](is_fixed).
pub(crate) fn ordered_paths(
    filter: Option<&Expr>,
    order: &[OrderTerm],
    candidates: &[Candidate],
) -> Vec<AccessPath> {
    let suits_an_index = |term: &OrderTerm| {
        !term.direction.is_null_greatest
            && term.direction.is_descending == order[0].direction.is_descending
    };
    let has_order = |candidate: &Candidate| {
        let mut keys = candidate.keys.iter().filter(|key| !is_fixed(key, filter));
        order.iter().all(|term| keys.next().is_some_and(|key| key.root == term.expression.root))
    };
    let has_rows = |candidate: &Candidate| {
        let is_implied = |it: &Expr| filter.is_some_and(|filter| implies(&filter.root, &it.root));
        candidate.predicate.is_none_or(is_implied)
    };
    if !order.iter().all(suits_an_index) {
        return Vec::new();
    }
    let mut usable = Vec::from_iter(candidates.iter().enumerate().filter(|(_, candidate)| {
        candidate.method == Method::BTree && has_order(candidate) && has_rows(candidate)
    }));
    usable.sort_by_key(|(_, candidate)| (candidate.predicate.is_none(), !candidate.is_covering));
    let path = |(at, candidate)| AccessPath {
        candidate: at,
        access: whole_or_searched_tree(filter, candidate),
        is_one_row: false,
    };
    usable.into_iter().map(path).collect()
}
