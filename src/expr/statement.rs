//! The expressions of one statement, which share its bound values.

use super::order::OrderTerm;
use super::parameters::Parameters;
use super::{Expr, Scope, Unbound, parse};
use latchwork_storage::error::Result;

pub struct Statement {
    pub filter: Option<Expr>,
    pub order: Vec<OrderTerm>,
    /// The position of each column that is set, and the expression for its new value.
    pub assignments: Vec<(usize, Expr)>,
}

impl Statement {
    /// Parses a statement's filter, its order and its assignments, each of which is
    /// `COLUMN = EXPR`. Fails if a parameter is ambiguous or a bound value is unused.
    pub fn parse<'a>(
        filter: Option<&str>,
        order: &[String],
        assignments: impl Iterator<Item = &'a str>,
        scope: &Scope,
    ) -> Result<Self> {
        let filter = filter.map(|text| Unbound::read(text, scope)).transpose()?;
        let order = OrderTerm::read(order, scope)?;
        let assignments = assignments.map(parse::assignment).collect::<Result<Vec<_>>>()?;

        // This comes before types are checked: a `?` that took the wrong value would otherwise be
        // reported as a mismatch of types, which hides the cause.
        let mut parameters = Parameters::default();
        for unbound in filter.iter().chain(order.iter().map(|(unbound, _)| unbound)) {
            if let Unbound::Syntax(syntax) = unbound {
                parameters.merge(&syntax.parameters)?;
            }
        }
        for (_, syntax) in &assignments {
            parameters.merge(&syntax.parameters)?;
        }

        let filter = filter.map(|filter| Expr::predicate(filter, scope)).transpose()?;
        let order = order
            .into_iter()
            .map(|(unbound, direction)| OrderTerm::bind(unbound, direction, scope))
            .collect::<Result<_>>()?;
        let assignments = assignments
            .into_iter()
            .map(|(target, syntax)| Expr::assignment(&target, syntax, scope))
            .collect::<Result<_>>()?;
        parameters.require_all_used(scope.parameters.len())?;
        Ok(Self { filter, order, assignments })
    }
}
