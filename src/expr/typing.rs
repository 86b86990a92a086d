//! Gives literals the types that their contexts need, and finds the type that operands share.

use super::node::{ExprNode, Op};
use super::{cast, mismatch};
use crate::value::{Type, Value, integer_out_of_range};
use latchwork_storage::error::Result;

/// Returns the type that can hold values of both types, if any. Integers widen to floats.
pub(super) fn common(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        (Type::Integer, Type::Float) | (Type::Float, Type::Integer) => Some(Type::Float),
        (Type::Array(left), Type::Array(right)) => common(left, right).map(Type::array),
        _ => (left == right).then(|| left.clone()),
    }
}

/// Returns the common type of `nodes`, or `None` if all are bare nulls. The default types of
/// untyped constants count only if no node has a type of its own.
pub(super) fn shared_type<'a>(
    nodes: impl Iterator<Item = &'a ExprNode> + Clone,
) -> Result<Option<Type>> {
    let mut typed = nodes.clone().filter(|node| !node.is_untyped).filter_map(|n| n.of.as_ref());
    let Some(first) = typed.next() else {
        let defaults = nodes.filter_map(|node| node.of.as_ref());
        return Ok(defaults.max_by_key(|of| of.element().is_some()).cloned());
    };
    let widen = |shared: Type, next: &Type| match common(&shared, next) {
        Some(wider) => Ok(wider),
        None if shared == Type::Json || *next == Type::Json => {
            mismatch(format!("{shared} and {next} do not match: use ->>, a cast or to_jsonb"))
        }
        None => mismatch(format!("{shared} and {next} do not match: add a cast")),
    };
    typed.try_fold(first.clone(), widen).map(Some)
}

/// Gives types to the untyped `nodes`, and checks that all can be compared with each other.
/// Integers are not widened, so that they compare exactly with floats.
pub(super) fn comparable(nodes: Vec<ExprNode>) -> Result<Vec<ExprNode>> {
    match shared_type(nodes.iter())? {
        Some(of) => nodes.into_iter().map(|node| node.resolved_as(&of)?.matching(&of)).collect(),
        None => Ok(nodes),
    }
}

/// Converts all the `nodes` to their common type, and returns them with that type.
pub(super) fn unified(nodes: Vec<ExprNode>) -> Result<(Vec<ExprNode>, Option<Type>)> {
    let Some(of) = shared_type(nodes.iter())? else { return Ok((nodes, None)) };
    let nodes = nodes.into_iter().map(|node| node.widened_to(&of)).collect::<Result<_>>()?;
    Ok((nodes, Some(of)))
}

impl ExprNode {
    /// Makes the constant for a bound value. It has the value's own type, so text is never read as
    /// a number. Only a null, or an array with no element that shows a type, leaves the type open.
    pub(super) fn parameter(value: &Value) -> Result<Self> {
        let (of, is_open) = type_of(&[value])?;
        Ok(match of {
            Some(of) if is_open => Self::untyped(value.clone(), of),
            Some(of) => Self::constant(of.admit(value.clone())?, of),
            None => Self::constant(Value::Null, None),
        })
    }

    /// Gives the type `of` to a bare null or an untyped constant, and fails if a string literal
    /// does not parse as that type. An array that does not fit, like any other node, keeps its own
    /// type.
    pub(super) fn resolved_as(mut self, of: &Type) -> Result<Self> {
        let is_untyped = std::mem::take(&mut self.is_untyped);
        Ok(match self.as_constant() {
            Some(Value::Null) if self.of.is_none() => Self::constant(Value::Null, of.clone()),
            Some(text @ Value::Text(_)) if is_untyped => {
                Self::constant(cast::apply(text, of)?, of.clone())
            }
            Some(array) if is_untyped => match of.admit(array.clone()) {
                Ok(array) => Self::constant(array, of.clone()),
                Err(_) => self,
            },
            _ => self,
        })
    }

    /// Returns the node unchanged, or fails if its type has no common type with `of`.
    pub(super) fn matching(self, of: &Type) -> Result<Self> {
        match &self.of {
            Some(found) if common(found, of).is_none() => {
                mismatch(format!("expected {of}, found {found}"))
            }
            _ => Ok(self),
        }
    }

    /// Converts the node to `of` implicitly, which is allowed only if their types have a common
    /// type.
    pub(super) fn widened_to(self, of: &Type) -> Result<Self> {
        self.resolved_as(of)?.matching(of)?.cast_to(of)
    }

    /// Converts the node as an explicit cast does. A constant is converted at once.
    pub(super) fn cast_to(self, to: &Type) -> Result<Self> {
        let node = self.resolved_as(to)?;
        match (&node.of, node.as_constant()) {
            (Some(from), _) if from == to => Ok(node),
            (Some(from), _) if !cast::exists(from, to) => {
                mismatch(format!("there is no cast from {from} to {to}"))
            }
            (_, Some(value)) => Ok(Self::constant(to.admit(cast::apply(value, to)?)?, to.clone())),
            _ => Self::new(Op::Cast(to.clone()), vec![node], to.clone()),
        }
    }

    pub(super) fn into_condition(self) -> Result<Self> {
        self.widened_to(&Type::Bool)
    }
}

/// Returns the common type of `values`, and whether it is still open because they hold nothing but
/// nulls and arrays of nulls.
fn type_of(values: &[&Value]) -> Result<(Option<Type>, bool)> {
    let mut shared = None;
    let mut elements = Vec::new();
    let mut has_arrays = false;
    let mixed = || mismatch("the elements of an array must be of one type");
    for value in values {
        let of = match value {
            Value::Null => continue,
            Value::Array(inner) => {
                elements.extend(inner);
                has_arrays = true;
                continue;
            }
            Value::Bool(_) => Type::Bool,
            Value::Integer(_) => Type::Integer,
            Value::Float(_) => Type::Float,
            Value::Text(_) => Type::Text,
            Value::Bytes(_) => Type::Bytes,
            Value::Json(_) => Type::Json,
            Value::OutOfRange(integer) => return Err(integer_out_of_range(integer)),
        };
        let Some(wider) = common(shared.as_ref().unwrap_or(&of), &of) else { return mixed() };
        shared = Some(wider);
    }
    match (shared, has_arrays) {
        (Some(_), true) => mixed(),
        (Some(of), false) => Ok((Some(of), false)),
        (None, false) => Ok((None, true)),
        (None, true) => {
            let (element, is_open) = type_of(&elements)?;
            Ok((Some(element.unwrap_or(Type::Text).array()), is_open))
        }
    }
}
