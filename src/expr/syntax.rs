//! An expression as the parser gives it to the binder.

use std::ops::Range;

use super::node::Comparison;
use super::parameters::Parameters;
use crate::value::{Type, Value};

/// A syntax tree in postfix order: `-a + 1` is `a`, `-` of one operand, `1`, `+` of two. So it is
/// bound and dropped without recursion.
#[derive(Default)]
pub(super) struct Syntax {
    /// Each term, with how many of the expressions before it are its operands.
    pub terms: Vec<(Term, usize)>,
    pub parameters: Parameters,
}

/// The name of a column.
pub(super) struct Name {
    pub text: String,
    pub is_quoted: bool,
    /// Where it is written in the expression, with any quotes.
    pub span: Range<usize>,
}

/// What follows an expression in a query's order.
#[derive(Clone, Copy, Debug, Default)]
pub struct SortDirection {
    pub is_descending: bool,
    /// Whether null counts as greater than every value. In an index it is less.
    pub is_null_greatest: bool,
}

pub(super) enum Term {
    Column(Name),
    /// A parameter's name, such as `$1`.
    Parameter(String),
    /// A number as it is written, with any minus sign.
    Number(String),
    /// A string literal, which takes its type from its context.
    String(String),
    /// Any other literal, or the default for an operand that was left out.
    Constant(Value),
    And,
    Or,
    Not,
    IsNull,
    /// `IS TRUE`, `IS FALSE`, or for `None`, `IS UNKNOWN`.
    Is(Option<bool>),
    IsDistinct,
    Compare(Comparison),
    Any(Comparison),
    Between,
    In,
    /// A function or an operator that is looked up by name. An operator's name has no letters, or
    /// is `LIKE` or `ILIKE`.
    Call(String),
    /// `position(part IN text)`.
    Position,
    /// `trim(characters FROM text)`, with the name of the function that it stands for.
    Trim(&'static str),
    /// `value[index]`.
    Subscript,
    Cast(Type),
    Array,
    /// Its operands are the subject if there is one, pairs of a test and a result, and the `ELSE`
    /// result.
    Case,
    /// Negates the condition before it, as in `NOT IN`. Unlike `Not`, it is no level of nesting.
    Negated,
}
