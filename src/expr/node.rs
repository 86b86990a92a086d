//! The tree of a checked expression.

use std::cmp::Ordering;

use super::Scope;
use super::builtin::Builtin;
use crate::value::{Type, Value};
use latchwork_storage::error::{Details, Error, Result};

/// Bounds every recursion over a tree. A run of ANDs or of ORs is one level.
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
    /// `None` for a bare null.
    pub of: Option<Type>,
    /// A string literal or an array with only nulls, whose type its context may yet change.
    pub is_untyped: bool,
    depth: usize,
}

/// No operand appears twice in a tree, or nesting could double its size at every level.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Op {
    Constant(Constant),
    Column(usize),
    And,
    Or,
    Not,
    IsNull,
    Is(bool),
    IsDistinct,
    Compare(Comparison),
    Between,
    /// The first argument against each of the others.
    In,
    /// The argument against an array that is sorted and distinct.
    InSorted(Constant),
    /// The first argument against each element of the second.
    Any(Comparison),
    /// Pairs of a condition and a result, and then the result if none holds.
    Case,
    /// The same, after a value to compare with the first of each pair.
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

/// Equal only if identical, since a cast to text tells 0 from -0.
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

    /// With its operands swapped.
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
