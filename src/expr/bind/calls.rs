//! Binds functions, operators and subscripts.

use std::cmp::Ordering;

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Expr as Syntax, FunctionArg, FunctionArgExpr,
    FunctionArguments, Subscript, TrimWhereField,
};

use super::conditions::comparison;
use super::{Binder, unsupported};
use crate::expr::node::{ExprNode, Op};
use crate::expr::{builtin, invalid, mismatch, overload, typing};
use crate::value::{Type, excerpt};
use latchwork_storage::error::Result;

impl Binder<'_> {
    pub(super) fn binary(
        &mut self,
        left: &Syntax,
        op: &BinaryOperator,
        right: &Syntax,
    ) -> Result<ExprNode> {
        match comparison(op) {
            Some(how) => self.compare(how, [left, right]),
            None => self.operator(&op.to_string(), [left, right]),
        }
    }

    pub(super) fn operator<const N: usize>(
        &mut self,
        name: &str,
        operands: [&Syntax; N],
    ) -> Result<ExprNode> {
        if !builtin::all().any(|form| form.is_named(name) && form.takes.len() == N) {
            let place = if N == 1 { "before a value" } else { "between two values" };
            return invalid(format!("there is no operator {} {place}", excerpt(name)));
        }
        overload::call(name, self.bind_all(operands)?)
    }

    pub(super) fn function(&mut self, function: &ast::Function) -> Result<ExprNode> {
        let FunctionArguments::List(list) = &function.args else { return unsupported(function) };
        if !list.clauses.is_empty()
            || list.duplicate_treatment.is_some()
            || function.parameters != FunctionArguments::None
            || function.uses_odbc_syntax
        {
            return unsupported(function);
        }
        let args = list.args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => self.bind(arg),
            _ => unsupported(function),
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let name = function.name.to_string().to_ascii_lowercase();
        let op = match (name.as_str(), args.len()) {
            ("coalesce", 1..) | ("ifnull", 2) => Op::Coalesce,
            ("greatest", 1..) => Op::Extreme(Ordering::Greater),
            ("least", 1..) => Op::Extreme(Ordering::Less),
            ("concat", 1..) => return ExprNode::new(Op::Concat, args, Type::Text),
            ("nullif", 2) => {
                let args = typing::comparable(args)?;
                let of = args[0].of.clone();
                return ExprNode::new(Op::NullIf, args, of);
            }
            (name, count) if overload::SPECIAL_FORMS.contains(&name) => {
                return mismatch(format!("function {name} does not take {count} arguments"));
            }
            _ => return overload::call(&name, args),
        };
        let (args, of) = typing::unified(args)?;
        ExprNode::new(op, args, of)
    }

    /// Binds `position`, `substring` and `trim`, whose arguments can be separated by keywords.
    pub(super) fn function_with_keywords(&mut self, syntax: &Syntax) -> Result<ExprNode> {
        match syntax {
            Syntax::Position { expr, r#in } => self.operator("strpos", [r#in, expr]),
            Syntax::Substring { expr, substring_from: from, substring_for: count, .. } => {
                let mut args = self.bind_all([&**expr].into_iter().chain(from.as_deref()))?;
                args.resize(2, ExprNode::constant(1.into(), Type::Integer));
                args.extend(self.bind_all(count.as_deref())?);
                overload::call("substr", args)
            }
            Syntax::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                overload::call(name, self.bind_all([&**expr].into_iter().chain(characters))?)
            }
            _ => unsupported(syntax),
        }
    }

    pub(super) fn subscripts(&mut self, root: &Syntax, chain: &[AccessExpr]) -> Result<ExprNode> {
        let mut node = self.bind(root)?;
        for access in chain {
            let call = match access {
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let name = if node.of == Some(Type::Json) { "->" } else { "[]" };
                    overload::call(name, vec![node, self.bind(index)?])
                }
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => {
                    let mut args = vec![node];
                    for (bound, by_default) in [(lower_bound, 1), (upper_bound, i64::MAX)] {
                        args.push(match bound {
                            Some(bound) => self.bind(bound)?,
                            None => ExprNode::constant(by_default.into(), Type::Integer),
                        });
                    }
                    overload::call("[:]", args)
                }
                _ => unsupported(access),
            };
            node = self.fold(call?)?;
        }
        Ok(node)
    }
}
