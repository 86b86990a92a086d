//! Binds conditions: comparisons, `AND`, `OR`, `NOT`, `IN` and `ANY`.

use crate::expr::builtin::sort_list;
use crate::expr::node::{Comparison, Constant, ExprNode, Op};
use crate::expr::{mismatch, typing};
use crate::value::{Type, Value};
use latchwork_storage::error::Result;

/// Negates a condition. A comparison becomes the opposite comparison, which the planner
/// understands.
pub(super) fn not(mut node: ExprNode) -> Result<ExprNode> {
    let Op::Compare(comparison) = &mut node.op else {
        return ExprNode::new(Op::Not, vec![node], Type::Bool);
    };
    *comparison = comparison.negated();
    Ok(node)
}

fn in_sorted(subject: ExprNode, values: Vec<Value>) -> Result<ExprNode> {
    let mut list = values.into();
    sort_list(&mut list);
    ExprNode::new(Op::InSorted(Constant(list)), vec![subject], Type::Bool)
}

/// Returns the least and the greatest of `values`, and a null if there is one. These alone decide
/// `ANY` for every comparison but `=`.
fn extremes(values: &[Value]) -> Value {
    let present = || values.iter().filter(|value| !value.is_null());
    let least = present().min_by(|left, right| left.compare(right));
    let greatest = present().max_by(|left, right| left.compare(right));
    let null = values.iter().find(|value| value.is_null());
    Value::Array([least, greatest, null].into_iter().flatten().cloned().collect())
}

/// Binds a run of ANDs or of ORs. An operand that is such a run itself joins it.
pub(super) fn connective(op: Op, operands: Vec<ExprNode>) -> Result<ExprNode> {
    let mut args = Vec::new();
    for operand in operands {
        if operand.op == op {
            args.extend(operand.args);
        } else {
            args.push(operand.into_condition()?);
        }
    }
    ExprNode::new(op, args, Type::Bool)
}

/// Binds a condition whose operands are compared with each other.
pub(super) fn test(op: Op, operands: Vec<ExprNode>) -> Result<ExprNode> {
    ExprNode::new(op, typing::comparable(operands)?, Type::Bool)
}

/// Binds a comparison, and puts any constant on the right, so that `1 < a` and `a > 1` give the same
/// tree.
pub(super) fn compare(how: Comparison, operands: Vec<ExprNode>) -> Result<ExprNode> {
    let mut node = test(Op::Compare(how), operands)?;
    if node.args[0].as_constant().is_some() {
        node.args.reverse();
        node.op = Op::Compare(how.mirrored());
    }
    Ok(node)
}

/// Binds `IN`, whose operands are the subject and then the list.
pub(super) fn in_list(operands: Vec<ExprNode>) -> Result<ExprNode> {
    let mut node = test(Op::In, operands)?;
    match node.args[1..].iter().map(|item| item.as_constant().cloned()).collect() {
        Some(values) => in_sorted(node.args.swap_remove(0), values),
        None => Ok(node),
    }
}

pub(super) fn any(how: Comparison, left: ExprNode, array: ExprNode) -> Result<ExprNode> {
    let array = array.resolved_as(&left.of.clone().unwrap_or(Type::Text).array())?;
    let Some(element) = array.of.as_ref().and_then(Type::element) else {
        return mismatch("ANY and ALL take an array");
    };
    let left = left.resolved_as(element)?.matching(element)?;
    match (how, array.as_constant()) {
        (Comparison::Equal, Some(Value::Array(values))) => in_sorted(left, values.clone()),
        (_, Some(Value::Array(values))) => {
            let array = ExprNode::constant(extremes(values), array.of.clone());
            ExprNode::new(Op::Any(how), vec![left, array], Type::Bool)
        }
        _ => ExprNode::new(Op::Any(how), vec![left, array], Type::Bool),
    }
}
