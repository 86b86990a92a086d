//! Binds functions, operators and subscripts.

use std::cmp::Ordering;

use crate::expr::builtin::array_index;
use crate::expr::node::{ExprNode, Op};
use crate::expr::{invalid, mismatch, overload, typing};
use crate::value::{Type, Value};
use latchwork_storage::error::Result;

/// Binds a call of a function or an operator.
pub(super) fn function(name: &str, args: Vec<ExprNode>) -> Result<ExprNode> {
    let is_text = |arg: &ExprNode| arg.of == Some(Type::Text);
    let op = match (name, args.len()) {
        ("coalesce", 1..) | ("ifnull", 2) => Op::Coalesce,
        ("greatest", 1..) => Op::Extreme(Ordering::Greater),
        ("least", 1..) => Op::Extreme(Ordering::Less),
        ("concat", 1..) => return ExprNode::new(Op::Concat, args, Type::Text),
        ("nullif", 2) => return null_if(args),
        (name, count) if overload::SPECIAL_FORMS.contains(&name) => {
            return mismatch(format!("function {name} does not take {count} arguments"));
        }
        // PostgreSQL reads `substring(t FROM '1')` as a search, so it must not mean position 1.
        ("substring", _) if args.iter().all(is_text) => {
            return invalid(
                "substring by a pattern is not supported: give a position as an integer",
            );
        }
        _ => return overload::call(name, args),
    };
    let (args, of) = typing::unified(args)?;
    ExprNode::new(op, args, of)
}

/// The result is the first argument, as a float if it is an integer that is compared with one.
fn null_if(args: Vec<ExprNode>) -> Result<ExprNode> {
    let mut args = typing::comparable(args)?;
    if args[1].of == Some(Type::Float) {
        let first = args.remove(0).widened_to(&Type::Float)?;
        args.insert(0, first);
    }
    let of = args[0].of.clone();
    ExprNode::new(Op::NullIf, args, of)
}

/// Binds `value[index]`. In JSON, a name that cannot be a position gives the same tree as `->` does,
/// so that an index on either serves both.
pub(super) fn subscript(args: Vec<ExprNode>) -> Result<ExprNode> {
    let is_member = args[0].of == Some(Type::Json)
        && matches!(args[1].as_constant(), Some(Value::Text(name)) if array_index(name).is_none());
    overload::call(if is_member { "->" } else { "[]" }, args)
}
