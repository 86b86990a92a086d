//! The expressions of one statement, which share its bound values.

use super::parameters::Parameters;
use super::{Expr, Scope, Unbound, parse};
use latchwork_storage::error::Result;

pub struct Statement {
    pub filter: Option<Expr>,
    /// The position of each column that is set, and the expression for its new value.
    pub assignments: Vec<(usize, Expr)>,
}

impl Statement {
    /// Parses a statement's filter and its assignments, each of which is `COLUMN = EXPR`. Fails if
    /// a parameter is ambiguous or a bound value is unused.
    pub fn parse<'a>(
        filter: Option<&str>,
        assignments: impl Iterator<Item = &'a str>,
        scope: &Scope,
    ) -> Result<Self> {
        let filter = filter.map(|text| Unbound::read(text, scope)).transpose()?;
        let assignments = assignments.map(parse::assignment).collect::<Result<Vec<_>>>()?;

        // This comes before types are checked: a `?` that took the wrong value would otherwise be
        // reported as a mismatch of types, which hides the cause.
        let mut parameters = Parameters::default();
        if let Some(Unbound::Syntax(syntax)) = &filter {
            parameters.merge(&syntax.parameters)?;
        }
        for (_, syntax) in &assignments {
            parameters.merge(&syntax.parameters)?;
        }

        let filter = filter.map(|filter| Expr::predicate(filter, scope)).transpose()?;
        let assignments = assignments
            .into_iter()
            .map(|(target, syntax)| Expr::assignment(&target, syntax, scope))
            .collect::<Result<_>>()?;
        parameters.require_all_used(scope.parameters.len())?;
        Ok(Self { filter, assignments })
    }
}
