//! Picks the form of a function or an operator that fits its arguments.

use super::builtin::{self, ArgumentType, Builtin};
use super::node::{ExprNode, Op};
use super::{mismatch, names, typing};
use crate::value::Type;
use latchwork_storage::error::Result;

/// The functions that the binder knows by itself.
pub(super) const SPECIAL_FORMS: [&str; 6] =
    ["coalesce", "ifnull", "nullif", "greatest", "least", "concat"];

pub(super) fn call(name: &str, args: Vec<ExprNode>) -> Result<ExprNode> {
    let forms = || builtin::all().filter(|form| form.is_named(name));
    if forms().next().is_none() {
        let known = builtin::all().flat_map(Builtin::names).chain(SPECIAL_FORMS);
        return names::unknown("function", name, known.filter(|name| is_word(name)));
    }
    let fitting = forms().filter_map(|form| Some((cost(form, &args)?, form)));
    let Some((_, form)) = fitting.min_by_key(|&(cost, _)| cost) else {
        let shown = args.iter().take(8).map(|arg| arg.of.as_ref());
        let types: Vec<_> = shown.map(|of| of.map_or("null".into(), Type::to_string)).collect();
        let what = if is_word(name) { "function" } else { "operator" };
        return mismatch(format!("{what} {name} does not take ({})", types.join(", ")));
    };
    let element = element_type(form, &args)?;
    let args = form.takes.iter().zip(args).map(|(slot, mut arg)| match slot.type_given(&element) {
        Some(of) => arg.widened_to(&of),
        None => {
            arg.is_untyped = false;
            Ok(arg)
        }
    });
    ExprNode::new(Op::Call(form), args.collect::<Result<_>>()?, form.gives.type_given(&element))
}

fn is_word(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
}

/// How far the arguments are from what the form takes, if it takes them at all.
fn cost(form: &Builtin, args: &[ExprNode]) -> Option<u32> {
    if form.takes.len() != args.len() {
        return None;
    }
    let element = element_type(form, args).ok()?;
    let cost = |(slot, arg): (&ArgumentType, &ExprNode)| {
        let Some(found) = &arg.of else { return Some(0) };
        let Some(wanted) = slot.type_given(&element) else {
            return (*slot == ArgumentType::Any || found.element().is_none()).then_some(3);
        };
        if *found == wanted && (!arg.is_untyped || *slot != ArgumentType::Element) {
            Some(0)
        } else if arg.is_untyped {
            (*found == Type::Text || wanted.element().is_some()).then_some(1)
        } else {
            (typing::common(found, &wanted)? == wanted).then_some(2)
        }
    };
    // `'row ' || 1` is text. A literal is an array only beside one, or if nothing else fits.
    let is_array = |arg: &ExprNode| matches!(arg.of, Some(Type::Array(_)));
    let lacks_array = form.takes.contains(&ArgumentType::Array) && !args.iter().any(is_array);
    form.takes.iter().zip(args).map(cost).chain(lacks_array.then_some(Some(4))).sum()
}

/// What [`ArgumentType::Element`] stands for in this call.
fn element_type(form: &Builtin, args: &[ExprNode]) -> Result<Type> {
    let typed = form.takes.iter().zip(args).filter(|(_, arg)| !arg.is_untyped);
    let mut elements = typed.filter_map(|(slot, arg)| match slot {
        ArgumentType::Element => arg.of.as_ref(),
        ArgumentType::Array => arg.of.as_ref()?.element(),
        _ => None,
    });
    let first = elements.next().unwrap_or(&Type::Text).clone();
    let shared = elements.try_fold(first, |shared, next| typing::common(&shared, next));
    shared.map_or_else(|| mismatch("the types of the elements do not match"), Ok)
}
