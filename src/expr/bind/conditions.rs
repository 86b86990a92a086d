//! Binds conditions: comparisons, `AND`, `OR`, `NOT`, `IS`, `IN`, `BETWEEN`, `ANY`, `ALL` and
//! `LIKE`.

use sqlparser::ast::{BinaryOperator, Expr as Syntax, InTarget};

use super::{Binder, unsupported};
use crate::expr::builtin::sort_list;
use crate::expr::node::{Comparison, Constant, ExprNode, Op};
use crate::expr::{invalid, mismatch, overload, typing};
use crate::value::{Type, Value};
use latchwork_storage::error::Result;

pub(super) fn comparison(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::Unequal,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::AtMost,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::AtLeast,
        _ => return None,
    })
}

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

impl Binder<'_> {
    /// Flattens a run of ANDs or of ORs, without recursion.
    pub(super) fn connective(&mut self, wanted: &BinaryOperator, run: &Syntax) -> Result<ExprNode> {
        let mut args = Vec::new();
        let mut rest = vec![run];
        while let Some(syntax) = rest.pop() {
            match syntax {
                Syntax::Nested(inner) => rest.push(inner),
                Syntax::BinaryOp { left, op, right } if op == wanted => {
                    rest.extend([&**right, &**left]);
                }
                _ => args.push(self.bind(syntax)?.into_condition()?),
            }
        }
        ExprNode::new(
            if *wanted == BinaryOperator::And { Op::And } else { Op::Or },
            args,
            Type::Bool,
        )
    }

    /// Binds a comparison, and puts any constant on the right, so that `1 < a` and `a > 1` give the
    /// same tree.
    pub(super) fn compare(&mut self, how: Comparison, operands: [&Syntax; 2]) -> Result<ExprNode> {
        let mut node = self.test(Op::Compare(how), operands)?;
        if node.args[0].as_constant().is_some() {
            node.args.reverse();
            node.op = Op::Compare(how.mirrored());
        }
        Ok(node)
    }

    /// Binds the remaining kinds of condition. A negative one becomes `NOT` of its positive form,
    /// and `x < ALL (a)` becomes `NOT (x >= ANY (a))`.
    pub(super) fn condition(&mut self, syntax: &Syntax) -> Result<ExprNode> {
        use Syntax::*;
        let node = match syntax {
            IsNull(operand) | IsNotNull(operand) => self.test(Op::IsNull, [&**operand]),
            IsUnknown(operand) | IsNotUnknown(operand) => self.test_truth(Op::IsNull, operand),
            IsTrue(operand) | IsNotTrue(operand) => self.test_truth(Op::Is(true), operand),
            IsFalse(operand) | IsNotFalse(operand) => self.test_truth(Op::Is(false), operand),
            IsDistinctFrom(left, right) | IsNotDistinctFrom(left, right) => {
                self.test(Op::IsDistinct, [&**left, right])
            }
            Between { expr, low, high, .. } => self.test(Op::Between, [&**expr, low, high]),
            In { expr, target: InTarget::List(list), .. } => self.in_list(expr, list),
            AnyOp { left, compare_op, right, .. } => self.any(left, comparison(compare_op), right),
            AllOp { left, compare_op, right } => {
                self.any(left, comparison(compare_op).map(Comparison::negated), right)
            }
            Like { any: false, expr, pattern, escape_char, .. } => {
                self.like("LIKE", [expr, pattern], escape_char.as_deref())
            }
            ILike { any: false, expr, pattern, escape_char, .. } => {
                self.like("ILIKE", [expr, pattern], escape_char.as_deref())
            }
            _ => unsupported(syntax),
        }?;
        match syntax {
            IsNotNull(_)
            | IsNotUnknown(_)
            | IsNotTrue(_)
            | IsNotFalse(_)
            | IsNotDistinctFrom(..)
            | AllOp { .. }
            | Between { negated: true, .. }
            | In { negated: true, .. }
            | Like { negated: true, .. }
            | ILike { negated: true, .. } => not(self.fold(node)?),
            _ => Ok(node),
        }
    }

    fn test<'s>(
        &mut self,
        op: Op,
        operands: impl IntoIterator<Item = &'s Syntax>,
    ) -> Result<ExprNode> {
        ExprNode::new(op, typing::comparable(self.bind_all(operands)?)?, Type::Bool)
    }

    fn test_truth(&mut self, op: Op, operand: &Syntax) -> Result<ExprNode> {
        ExprNode::new(op, vec![self.bind(operand)?.into_condition()?], Type::Bool)
    }

    fn in_list(&mut self, subject: &Syntax, list: &[Syntax]) -> Result<ExprNode> {
        let mut node = self.test(Op::In, [subject].into_iter().chain(list))?;
        match node.args[1..].iter().map(|item| item.as_constant().cloned()).collect() {
            Some(values) => in_sorted(node.args.swap_remove(0), values),
            None => Ok(node),
        }
    }

    fn any(&mut self, left: &Syntax, how: Option<Comparison>, array: &Syntax) -> Result<ExprNode> {
        let Some(how) = how else { return invalid("ANY and ALL take only =, <>, <, <=, > and >=") };
        let left = self.bind(left)?;
        let array = self.bind(array)?;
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

    fn like(
        &mut self,
        name: &str,
        operands: [&Syntax; 2],
        escape: Option<&Syntax>,
    ) -> Result<ExprNode> {
        let mut args = self.bind_all(operands.into_iter().chain(escape))?;
        args.resize(3, ExprNode::constant("\\".into(), Type::Text));
        overload::call(name, args)
    }
}
