//! SQL expressions over the columns of a row, and the choice of an index for a filter.

mod bind;
mod builtin;
mod cast;
mod evaluate;
mod implication;
mod like;
mod names;
mod node;
mod overload;
mod parameters;
pub(crate) mod plan;
mod read_text;
mod spans;
mod statement;
mod steps;
mod stored;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;
mod typing;

use std::borrow::Cow;

use sqlparser::tokenizer::Word;

use bind::Binder;
use evaluate::Evaluator;
use node::{ExprNode, Op};
pub use statement::Statement;
pub(crate) use stored::respell_stored;
use tokens::Tokens;

use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Details, Error, Result};

/// What the names and the `$1`, `$2` of an expression mean.
pub struct Scope<'a> {
    pub columns: &'a [(String, Type)],
    pub parameters: &'a [Value],
}

/// An expression whose types are checked, and whose parameters have become constants.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    root: ExprNode,
    columns: Vec<usize>,
}

impl Expr {
    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        Unbound::read(text, scope)?.bind(scope).map(Self::new)
    }

    pub(crate) fn parse_predicate(text: &str, scope: &Scope) -> Result<Self> {
        Self::predicate(Unbound::read(text, scope)?, scope)
    }

    fn predicate(unbound: Unbound, scope: &Scope) -> Result<Self> {
        unbound.bind(scope)?.into_condition().map(Self::new)
    }

    /// The place of the column, and an expression that gives values which the column admits.
    fn assignment(target: &Word, tokens: Tokens, scope: &Scope) -> Result<(usize, Self)> {
        let column = names::column(scope, &target.value, target.quote_style.is_some())?;
        let (name, of) = &scope.columns[column];
        let value = bind_tokens(tokens, scope)?.resolved_as(of)?;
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
        Ok((column, Self::new(value)))
    }

    fn new(root: ExprNode) -> Self {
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
        Self { root, columns }
    }

    /// `row` has a value for each column in scope. Only those in [`Self::columns`] are read.
    #[inline]
    pub fn evaluate<'a>(&'a self, row: &'a [Value]) -> Result<Cow<'a, Value>> {
        Evaluator::new(row).value(&self.root)
    }

    /// `None` unless it is a column and nothing more.
    #[inline]
    pub(crate) fn as_column(&self) -> Option<usize> {
        if let Op::Column(column) = self.root.op { Some(column) } else { None }
    }

    pub(crate) fn is_true(&self, row: &[Value]) -> Result<bool> {
        Ok(matches!(*self.evaluate(row)?, Value::Bool(true)))
    }

    /// The columns that it reads, sorted and distinct.
    pub(crate) fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// `None` for a bare null.
    pub fn value_type(&self) -> Option<&Type> {
        self.root.of.as_ref()
    }
}

/// An expression whose names and parameters have not been looked up yet.
enum Unbound {
    /// The text is exactly the name of this column, and so needs no quotes.
    Column(usize),
    Tokens(Tokens),
}

impl Unbound {
    fn read(text: &str, scope: &Scope) -> Result<Self> {
        match scope.columns.iter().position(|(name, _)| name == text) {
            Some(column) => Ok(Self::Column(column)),
            None => Tokens::of(text).map(Self::Tokens),
        }
    }

    fn bind(self, scope: &Scope) -> Result<ExprNode> {
        match self {
            Self::Column(column) => Ok(ExprNode::column(column, scope)),
            Self::Tokens(tokens) => bind_tokens(tokens, scope),
        }
    }
}

fn bind_tokens(tokens: Tokens, scope: &Scope) -> Result<ExprNode> {
    syntax::with_tree(tokens, |tree| Binder::new(scope).bind(tree))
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
