//! SQL expressions over the columns of a row, and the indexes that can serve a filter.
//!
//! # From text to value
//!
//! 1. `lexer` splits the text into tokens.
//! 2. `parse` checks their grammar, and puts them in postfix order (see `syntax`).
//! 3. `bind` resolves names and parameters, checks types and folds constants. The result is a tree
//!    of `ExprNode`s. `typing` and `overload` hold its rules.
//! 4. `evaluate` computes that tree's value for a row, calling the functions in `builtin`.
//!
//! `plan` lists the indexes that can serve a bound filter. It uses `spans` and `elements` to find
//! the keys that can match, and `implication` to decide whether a partial index applies. `dispatch`
//! then prepares the filter's long runs of ANDs and ORs for testing many rows. `order` lists the
//! indexes that give rows in a query's order.
//!
//! For example, with an integer column `age`, the filter `'17' + 1 <= age` is bound as `age >= 18`.
//! A B-tree on `age` is then read from the key of 18 to its end.
//!
//! # Words
//!
//! - A *bare null* is a `NULL` that has not been given a type.
//! - An *untyped* constant is a string literal, or an array with only nulls, that takes its type
//!   from its context, as `'17'` does above.
//! - A *form* is one overload of a function or an operator.
//!
//! # Rules
//!
//! 1. Indexes store an expression's results. So its result for a row must be the same on every
//!    platform and in every build, apart from what `versions` records. A change to any result needs
//!    a new revision there.
//! 2. The text may come from anyone. Its length, its depth, the size of the values that it computes
//!    and the steps of its searches are all limited, so that it fails with an error instead of
//!    exhausting the stack, memory or time.
//! 3. A plan may find rows that do not pass the filter, but must never miss one that does. The
//!    caller applies the filter to every row that is found.

mod bind;
mod builtin;
mod cast;
mod dispatch;
pub(crate) mod elements;
mod evaluate;
mod implication;
mod lexer;
mod like;
mod names;
mod node;
pub(crate) mod order;
mod overload;
mod parameters;
mod parse;
pub(crate) mod plan;
mod read_text;
mod spans;
mod statement;
mod steps;
mod stored;
mod syntax;
#[cfg(test)]
mod tests;
mod typing;
mod versions;

use std::borrow::Cow;

use evaluate::Evaluator;
pub(crate) use names::rename_column;
use node::{ExprNode, Op};
pub use statement::Statement;
pub(crate) use stored::respell_stored;
use syntax::{Name, Syntax};
use versions::Dependencies;
pub use versions::Versions;

use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Details, Error, Result};

/// The columns that an expression's names refer to, and the values of its parameters `$1`, `$2`,
/// ...
pub struct Scope<'a> {
    pub columns: &'a [(String, Type)],
    pub parameters: &'a [Value],
}

/// An expression whose types are checked, and whose parameters have become constants.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    root: ExprNode,
    columns: Vec<usize>,
    dependencies: Dependencies,
}

impl Expr {
    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        Unbound::read(text, scope)?
            .bind(scope)
            .map(|(root, dependencies)| Self::new(root, dependencies))
    }

    /// Parses an expression whose type must be boolean.
    pub(crate) fn parse_predicate(text: &str, scope: &Scope) -> Result<Self> {
        Self::predicate(Unbound::read(text, scope)?, scope)
    }

    fn predicate(unbound: Unbound, scope: &Scope) -> Result<Self> {
        let (root, dependencies) = unbound.bind(scope)?;
        Ok(Self::new(root.into_condition()?, dependencies))
    }

    /// Binds the assignment `target = syntax`. Returns the column's position, and an expression
    /// whose values are of the column's type.
    fn assignment(target: &Name, syntax: Syntax, scope: &Scope) -> Result<(usize, Self)> {
        let column = names::column(scope, target)?;
        let (name, of) = &scope.columns[column];
        let (value, dependencies) = bind::bind(syntax, scope)?;
        let value = value.resolved_as(of)?;
        let value = match &value.of {
            Some(found) if typing::common(found, of).as_ref() != Some(of) => {
                let name = excerpt(name);
                let message = format!("column \"{name}\" is {of}, and cannot be set to {found}");
                return Err(Error::TypeMismatch(Details::new(message)));
            }
            Some(found) if found != of => {
                ExprNode::new(Op::Admit(of.clone()), vec![value], of.clone())?
            }
            _ => value,
        };
        Ok((column, Self::new(value, dependencies)))
    }

    fn new(root: ExprNode, dependencies: Dependencies) -> Self {
        let mut columns = Vec::new();
        let mut rest = vec![&root];
        while let Some(node) = rest.pop() {
            if let Op::Column(column) = node.op {
                columns.push(column);
            }
            rest.extend(&node.args);
        }
        columns.sort_unstable();
        columns.dedup();
        Self { root, columns, dependencies }
    }

    /// Computes the expression's value. `row` must have a value for each column in scope, but only
    /// the columns that the expression names are read.
    #[inline]
    pub fn evaluate<'a>(&'a self, row: &'a [Value]) -> Result<Cow<'a, Value>> {
        Evaluator::new(row).value(&self.root)
    }

    /// Returns the column's position, if the whole expression is just a column.
    #[inline]
    pub(crate) fn as_column(&self) -> Option<usize> {
        if let Op::Column(column) = self.root.op { Some(column) } else { None }
    }

    /// Prepares a filter for testing many rows. The result is good only for `is_true`, and can no
    /// longer be planned.
    pub(crate) fn into_row_test(mut self) -> Self {
        dispatch::install(&mut self.root, true);
        self
    }

    pub(crate) fn is_true(&self, row: &[Value]) -> Result<bool> {
        Ok(matches!(*self.evaluate(row)?, Value::Bool(true)))
    }

    /// Returns the positions of the columns that the expression reads, sorted and distinct.
    pub(crate) fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// Whether a build with these `versions` gives the same results as this one.
    pub(crate) fn is_same_under(&self, versions: Versions) -> bool {
        self.dependencies.are_met_by(versions)
    }

    /// Returns the type of the result, or `None` if the expression is a null with no type.
    pub fn value_type(&self) -> Option<&Type> {
        self.root.of.as_ref()
    }
}

/// An expression whose names and parameters have not been looked up yet.
enum Unbound {
    /// The text is exactly the name of this column, and so needs no quotes.
    Column(usize),
    Syntax(Syntax),
}

impl Unbound {
    fn read(text: &str, scope: &Scope) -> Result<Self> {
        match scope.columns.iter().position(|(name, _)| name == text) {
            Some(column) => Ok(Self::Column(column)),
            None => parse::expression(text).map(Self::Syntax),
        }
    }

    fn bind(self, scope: &Scope) -> Result<(ExprNode, Dependencies)> {
        match self {
            Self::Column(column) => Ok((ExprNode::column(column, scope), Dependencies::default())),
            Self::Syntax(syntax) => bind::bind(syntax, scope),
        }
    }
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::InvalidExpression(Details::new(message)))
}

fn mismatch<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::TypeMismatch(Details::new(message)))
}

fn out_of_range(message: impl Into<String>) -> Error {
    Error::Arithmetic(Details::new(message))
}
