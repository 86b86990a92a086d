//! Proves that a filter passes only rows that a partial index holds.

use super::node::{Constant, ExprNode, Op};
use super::spans::KeyRanges;
use crate::value::Value;

/// Whether `goal` is true for every row for which `known` is. It is conservative: it may return
/// false for an implication that holds, but never true for one that does not.
pub(super) fn implies(known: &ExprNode, goal: &ExprNode) -> bool {
    if goal.op == Op::And {
        return goal.args.iter().all(|goal| implies(known, goal));
    }
    // Only one side is taken apart at a time, so that no pair of nodes is visited twice.
    let proves = |goal| follows(known, goal) || is_narrower(known, goal);
    proves(goal) || goal.op == Op::Or && goal.args.iter().any(|goal| implies(known, goal))
}

/// Tries to prove `goal` from the structure of the two conditions, without comparing constants.
fn follows(known: &ExprNode, goal: &ExprNode) -> bool {
    match (&known.op, &goal.op, &goal.args[..]) {
        _ if known == goal || goal.as_constant() == Some(&Value::Bool(true)) => true,
        (Op::And, ..) => known.args.iter().any(|known| follows(known, goal)),
        (Op::Or, ..) => known.args.iter().all(|known| follows(known, goal)),
        (_, Op::Or, choices) => choices.iter().any(|goal| follows(known, goal)),
        (_, Op::Not, [test]) if test.op == Op::IsNull => rules_out_null(known, &test.args[0]),
        _ => false,
    }
}

/// Whether both conditions restrict the same expression, and every value that `known` allows
/// satisfies `goal`. For example, `i > 9` is narrower than `i > 5`.
fn is_narrower(known: &ExprNode, goal: &ExprNode) -> bool {
    let mut test = goal;
    while matches!(test.op, Op::And | Op::Or | Op::Not) {
        test = &test.args[0];
    }
    [test].into_iter().chain(test.args.first()).any(|subject| {
        let Some(allowed) = KeyRanges::of(subject, goal).filter(|spans| spans.is_exact) else {
            return false;
        };
        KeyRanges::of(subject, known).is_some_and(|spans| spans.is_within(&allowed))
    })
}

/// Whether `known` cannot be true while `subject` is null.
fn rules_out_null(known: &ExprNode, subject: &ExprNode) -> bool {
    let spreads = |node| is_null_with(node, subject);
    match (&known.op, &known.args[..]) {
        (Op::Between | Op::Any(_) | Op::Is(_), args) => args.iter().any(spreads),
        (Op::Not, [test]) if test.op == Op::IsNull => spreads(&test.args[0]),
        _ => spreads(known),
    }
}

/// Whether `node` is null whenever `subject` is.
fn is_null_with(node: &ExprNode, subject: &ExprNode) -> bool {
    let deciding = match &node.op {
        _ if node == subject => return true,
        Op::Not | Op::Compare(_) | Op::Cast(_) => &node.args[..],
        Op::Call(form) if form.is_strict => &node.args[..],
        Op::InSorted(Constant(Value::Array(values))) if !values.is_empty() => &node.args[..],
        Op::Between | Op::In => &node.args[..1],
        _ => &[],
    };
    deciding.iter().any(|arg| is_null_with(arg, subject))
}
