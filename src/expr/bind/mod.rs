//! Binding: turns sqlparser's syntax tree into a tree of `ExprNode`s, by resolving names and
//! parameters, checking types and folding constants.

mod calls;
mod conditions;

use sqlparser::ast::{self, BinaryOperator, Expr as Syntax, UnaryOperator};

use super::evaluate::{Evaluator, charge};
use super::node::{ExprNode, MAX_DEPTH, Op, too_deep};
use super::{Scope, invalid, names, parameters, read_text, typing};
use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Error, Result};

pub(super) struct Binder<'a> {
    scope: &'a Scope<'a>,
    depth: usize,
    /// The total size of the parameters and folded constants so far, which is limited.
    bytes_made: usize,
}

fn unsupported<T>(what: &impl ToString) -> Result<T> {
    invalid(format!("this is not supported in an expression: {}", excerpt(&what.to_string())))
}

impl<'a> Binder<'a> {
    pub(super) fn new(scope: &'a Scope<'a>) -> Self {
        Self { scope, depth: 0, bytes_made: 0 }
    }

    pub(super) fn bind(&mut self, mut syntax: &Syntax) -> Result<ExprNode> {
        while let Syntax::Nested(inner) = syntax {
            syntax = inner;
        }
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let node = self.translate(syntax)?;
        self.depth -= 1;
        self.fold(node)
    }

    fn bind_all<'s>(
        &mut self,
        list: impl IntoIterator<Item = &'s Syntax>,
    ) -> Result<Vec<ExprNode>> {
        list.into_iter().map(|syntax| self.bind(syntax)).collect()
    }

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

    fn translate(&mut self, syntax: &Syntax) -> Result<ExprNode> {
        match syntax {
            Syntax::Identifier(name) => {
                let column = names::column(self.scope, &name.value, name.quote_style.is_some())?;
                Ok(ExprNode::column(column, self.scope))
            }
            Syntax::Value(literal) => self.literal(&literal.value),
            Syntax::UnaryOp { op, expr } => self.unary(op, expr),
            Syntax::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.connective(op, syntax)
            }
            Syntax::BinaryOp { left, op, right } => self.binary(left, op, right),
            Syntax::Cast {
                expr, data_type: ast::DataType::Custom(name, _), format: None, ..
            } => {
                let name = name.0.first().and_then(|part| part.as_ident());
                let to = name.map_or("", |name| &name.value).parse()?;
                self.bind(expr)?.cast_to(&to)
            }
            Syntax::Array(array) => self.array(&array.elem),
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Syntax::CompoundFieldAccess { root, access_chain } => {
                self.subscripts(root, access_chain)
            }
            Syntax::Function(function) => self.function(function),
            Syntax::Substring { .. } | Syntax::Trim { .. } | Syntax::Position { .. } => {
                self.function_with_keywords(syntax)
            }
            _ => self.condition(syntax),
        }
    }

    fn literal(&mut self, literal: &ast::Value) -> Result<ExprNode> {
        match literal {
            ast::Value::Null => Ok(ExprNode::constant(Value::Null, None)),
            ast::Value::Boolean(bool) => Ok(ExprNode::constant((*bool).into(), Type::Bool)),
            ast::Value::Placeholder(digits) if is_number(digits) => number(digits),
            ast::Value::SingleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                Ok(ExprNode::untyped(text.into(), Type::Text))
            }
            ast::Value::HexStringLiteral(digits) => match read_text::hex(digits) {
                Some(bytes) => Ok(ExprNode::constant(bytes.into(), Type::Bytes)),
                None => invalid(format!("'{}' is not pairs of hex digits", excerpt(digits))),
            },
            ast::Value::Placeholder(name) => self.parameter(name),
            _ => unsupported(literal),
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

    fn unary(&mut self, op: &UnaryOperator, operand: &Syntax) -> Result<ExprNode> {
        match (op, operand) {
            // Parse the sign with the digits, since `i64::MIN` has no positive counterpart.
            (
                UnaryOperator::Minus,
                Syntax::Value(ast::ValueWithSpan {
                    value: ast::Value::Placeholder(digits), ..
                }),
            ) if is_number(digits) => number(&format!("-{digits}")),
            (UnaryOperator::Not, _) => conditions::not(self.bind(operand)?.into_condition()?),
            _ => self.operator(&op.to_string(), [operand]),
        }
    }

    fn array(&mut self, elements: &[Syntax]) -> Result<ExprNode> {
        match typing::unified(self.bind_all(elements)?)? {
            (elements, Some(of)) => ExprNode::new(Op::Array, elements, of.array()),
            (nulls, None) => {
                Ok(ExprNode::untyped(vec![Value::Null; nulls.len()].into(), Type::Text.array()))
            }
        }
    }

    fn case(
        &mut self,
        subject: Option<&Syntax>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
    ) -> Result<ExprNode> {
        let tests =
            self.bind_all(subject.into_iter().chain(branches.iter().map(|b| &b.condition)))?;
        let (op, tests) = match subject {
            Some(_) => (Op::Switch, typing::comparable(tests)?),
            None => {
                (Op::Case, tests.into_iter().map(ExprNode::into_condition).collect::<Result<_>>()?)
            }
        };
        let mut results = self.bind_all(branches.iter().map(|b| &b.result).chain(otherwise))?;
        results.resize(branches.len() + 1, ExprNode::constant(Value::Null, None));
        let (results, of) = typing::unified(results)?;

        let mut tests = tests.into_iter();
        let mut args: Vec<_> = subject.and_then(|_| tests.next()).into_iter().collect();
        for result in results {
            args.extend(tests.next());
            args.push(result);
        }
        ExprNode::new(op, args, of)
    }
}

/// Whether a placeholder stands for a number (see [`super::tokens`]), and not for a parameter.
fn is_number(placeholder: &str) -> bool {
    placeholder.starts_with(|first: char| first.is_ascii_digit() || first == '.')
}

fn number(digits: &str) -> Result<ExprNode> {
    let of = if digits.contains(['.', 'e', 'E']) { Type::Float } else { Type::Integer };
    Ok(ExprNode::constant(read_text::value(&digits.replace('_', ""), &of)?, of))
}
