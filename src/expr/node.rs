//! The tree of a checked expression.

use std::cmp::Ordering;

use super::Scope;
use super::builtin::Builtin;
use super::dispatch::Dispatch;
use crate::value::{Type, Value};
use latchwork_storage::error::{Details, Error, Result};

/// The greatest depth of a tree, which bounds every recursion over one. A run of ANDs or of ORs
/// counts as one level.
pub(super) const MAX_DEPTH: usize = 500;

pub(super) fn too_deep() -> Error {
    Error::LimitReached(
        Details::new(format!("an expression is limited to {MAX_DEPTH} levels of nesting"))
            .with_limit(MAX_DEPTH),
    )
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ExprNode {
    pub op: Op,
    pub args: Vec<ExprNode>,
    /// The type of the node's value, or `None` for a bare null.
    pub of: Option<Type>,
    /// Whether `of` is only a default that the context may change. That is so for a string literal,
    /// and for an array with only nulls.
    pub is_untyped: bool,
    depth: usize,
}

/// What a node computes from its arguments.
///
/// `Between`, `In`, `Switch` and the like are not rewritten as comparisons. That would repeat an
/// operand, and nesting could then double the tree's size at every level.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Op {
    Constant(Constant),
    Column(usize),
    And,
    Or,
    /// A long run of ANDs or of ORs in a filter, with the means to skip most of its branches.
    Dispatch(Box<Dispatch>),
    Not,
    IsNull,
    Is(bool),
    IsDistinct,
    Compare(Comparison),
    Between,
    /// Whether the first argument equals any of the others.
    In,
    /// Whether the argument is in a constant array, which is sorted and has no duplicates.
    InSorted(Constant),
    /// Whether the comparison holds between the first argument and any element of the second.
    Any(Comparison),
    /// `CASE WHEN`. The arguments are pairs of a condition and a result, and then the `ELSE`
    /// result.
    Case,
    /// `CASE x WHEN`. Like `Case`, but `x` comes first, and is compared with the first of each
    /// pair.
    Switch,
    Coalesce,
    NullIf,
    /// GREATEST or LEAST.
    Extreme(Ordering),
    Array,
    Concat,
    Cast(Type),
    /// Converts as storing in a column does.
    Admit(Type),
    Call(&'static Builtin),
}

/// A constant in a tree. Two are equal only if their values are identical, because values that SQL
/// finds equal are not interchangeable: a cast to text tells 0 from -0.
#[derive(Clone, Debug)]
pub(super) struct Constant(pub Value);

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_identical(&other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub(super) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    /// Returns the comparison that gives the same result when the operands are swapped.
    pub(super) fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::Unequal => self,
        }
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Greater => Self::AtMost,
            Self::AtLeast => Self::Less,
        }
    }
}

impl ExprNode {
    /// Returns the same operation on some of its arguments.
    pub(super) fn with_args(&self, args: Vec<Self>) -> Self {
        Self { op: self.op.clone(), args, of: self.of.clone(), ..*self }
    }

    pub(super) fn new(op: Op, args: Vec<Self>, of: impl Into<Option<Type>>) -> Result<Self> {
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(Self { op, args, of: of.into(), is_untyped: false, depth })
    }

    fn leaf(op: Op, of: Option<Type>) -> Self {
        Self { op, args: Vec::new(), of, is_untyped: false, depth: 0 }
    }

    pub(super) fn constant(value: Value, of: impl Into<Option<Type>>) -> Self {
        Self::leaf(Op::Constant(Constant(value)), of.into())
    }

    pub(super) fn untyped(value: Value, by_default: Type) -> Self {
        Self { is_untyped: true, ..Self::constant(value, by_default) }
    }

    pub(super) fn column(column: usize, scope: &Scope) -> Self {
        Self::leaf(Op::Column(column), Some(scope.columns[column].1.clone()))
    }

    pub(super) fn as_constant(&self) -> Option<&Value> {
        if let Op::Constant(Constant(value)) = &self.op { Some(value) } else { None }
    }
}
