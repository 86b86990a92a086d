//! Binding: turns an expression's syntax into a tree of `ExprNode`s, by resolving names and
//! parameters, checking types and folding constants.

mod calls;
mod conditions;

use super::evaluate::{Evaluator, charge};
use super::node::{ExprNode, Op};
use super::syntax::{Syntax, Term};
use super::versions::Dependencies;
use super::{Scope, invalid, names, overload, parameters, read_text, typing};
use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Error, Result};

/// Returns the tree for `syntax`, and what its results depend on.
pub(super) fn bind(syntax: Syntax, scope: &Scope) -> Result<(ExprNode, Dependencies)> {
    let mut binder = Binder { scope, bytes_made: 0, dependencies: Dependencies::default() };
    let mut stack = Vec::new();
    for (term, operands) in syntax.terms {
        let args = stack.split_off(stack.len() - operands);
        let node = binder.translate(term, args)?;
        binder.dependencies.add_node(&node);
        stack.push(binder.fold(node)?);
    }
    Ok((stack.pop().expect("an expression has a term"), binder.dependencies))
}

struct Binder<'a> {
    scope: &'a Scope<'a>,
    /// The total size of the parameters and folded constants so far, which is limited.
    bytes_made: usize,
    dependencies: Dependencies,
}

impl Binder<'_> {
    /// Replaces a node whose arguments are all constants with its value.
    fn fold(&mut self, node: ExprNode) -> Result<ExprNode> {
        if node.args.is_empty() || node.args.iter().any(|arg| arg.as_constant().is_none()) {
            return Ok(node);
        }
        match Evaluator::new(&[]).value(&node).map(|value| value.into_owned()) {
            Ok(value) => {
                charge(&mut self.bytes_made, &value)?;
                Ok(ExprNode::constant(value, node.of))
            }
            Err(error @ Error::LimitReached(_)) => Err(error),
            // Leave an error such as division by zero until the node is evaluated, since it may be
            // in a branch that no row takes.
            Err(_) => Ok(node),
        }
    }

    fn translate(&mut self, term: Term, mut args: Vec<ExprNode>) -> Result<ExprNode> {
        match term {
            Term::Column(name) => {
                Ok(ExprNode::column(names::column(self.scope, &name)?, self.scope))
            }
            Term::Parameter(name) => self.parameter(&name),
            Term::Number(digits) => number(&digits),
            Term::String(text) => Ok(ExprNode::untyped(text.into(), Type::Text)),
            Term::Constant(value) => ExprNode::parameter(&value),
            Term::And => conditions::connective(Op::And, args),
            Term::Or => conditions::connective(Op::Or, args),
            Term::Not | Term::Negated => conditions::not(args.remove(0).into_condition()?),
            Term::IsNull => conditions::test(Op::IsNull, args),
            Term::Is(truth) => {
                let operand = args.remove(0).into_condition()?;
                ExprNode::new(truth.map_or(Op::IsNull, Op::Is), vec![operand], Type::Bool)
            }
            Term::IsDistinct => conditions::test(Op::IsDistinct, args),
            Term::Compare(how) => conditions::compare(how, args),
            Term::Any(how) => conditions::any(how, args.remove(0), args.remove(0)),
            Term::Between => conditions::test(Op::Between, args),
            Term::In => conditions::in_list(args),
            Term::Call(name) => calls::function(&name, args),
            Term::Position => overload::call("strpos", args.into_iter().rev().collect()),
            Term::Trim(name) => overload::call(name, args.into_iter().rev().collect()),
            Term::Subscript => calls::subscript(args),
            Term::Cast(to) => {
                self.dependencies.add_cast(args[0].of.as_ref(), &to);
                args.remove(0).cast_to(&to)
            }
            Term::Array => array(args),
            Term::Case => case(args),
        }
    }

    fn parameter(&mut self, name: &str) -> Result<ExprNode> {
        let number = parameters::number_of(name);
        let given = self.scope.parameters;
        let Some(value) = number.and_then(|number| given.get(number.checked_sub(1)?)) else {
            return invalid(format!(
                "there is no parameter {} among the {} given: {}",
                excerpt(name),
                given.len(),
                parameters::ADVICE
            ));
        };
        charge(&mut self.bytes_made, value)?;
        ExprNode::parameter(value)
    }
}

fn number(digits: &str) -> Result<ExprNode> {
    let of = if digits.contains(['.', 'e', 'E']) { Type::Float } else { Type::Integer };
    Ok(ExprNode::constant(read_text::value(&digits.replace('_', ""), &of)?, of))
}

fn array(elements: Vec<ExprNode>) -> Result<ExprNode> {
    match typing::unified(elements)? {
        (elements, Some(of)) => ExprNode::new(Op::Array, elements, of.array()),
        (nulls, None) => {
            Ok(ExprNode::untyped(vec![Value::Null; nulls.len()].into(), Type::Text.array()))
        }
    }
}

/// Binds a `CASE`, given the operands that [`Term::Case`] describes.
fn case(operands: Vec<ExprNode>) -> Result<ExprNode> {
    let last = operands.len() - 1;
    let has_subject = last % 2 == 1;
    let is_result = |at: usize| at == last || at > 0 && (last - at) % 2 == 1;
    let mut tests = Vec::new();
    let mut results = Vec::new();
    for (at, operand) in operands.into_iter().enumerate() {
        if is_result(at) { results.push(operand) } else { tests.push(operand) }
    }
    let (op, tests) = if has_subject {
        (Op::Switch, typing::comparable(tests)?)
    } else {
        (Op::Case, tests.into_iter().map(ExprNode::into_condition).collect::<Result<_>>()?)
    };
    let (results, of) = typing::unified(results)?;

    let mut tests = tests.into_iter();
    let mut results = results.into_iter();
    let args =
        (0..=last).filter_map(|at| if is_result(at) { results.next() } else { tests.next() });
    ExprNode::new(op, args.collect(), of)
}
