//! Picks the form of a function or an operator that fits its arguments.

use super::builtin::{self, ArgumentType, Builtin};
use super::node::{Constant, ExprNode, Op};
use super::{mismatch, names, typing};
use crate::value::Type;
use latchwork_storage::error::Result;

/// The functions that the binder handles itself, and that are not in the table of builtins.
pub(super) const SPECIAL_FORMS: [&str; 6] =
    ["coalesce", "ifnull", "nullif", "greatest", "least", "concat"];

/// Binds a call of `name` to its cheapest form, and converts the arguments to that form's types.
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
    let mut args = args.collect::<Result<Vec<_>>>()?;
    let form = sort_constant(form, &mut args).unwrap_or(form);
    ExprNode::new(Op::Call(form), args, form.gives.type_given(&element))
}

/// If one of two arguments is a constant list that `form` would search for each row, sorts it and
/// returns the form that relies on that.
fn sort_constant(form: &Builtin, args: &mut [ExprNode]) -> Option<&'static Builtin> {
    let (at, list) = match args {
        [ExprNode { op: Op::Constant(_), .. }, ExprNode { op: Op::Constant(_), .. }] => {
            return None;
        }
        [ExprNode { op: Op::Constant(Constant(list)), .. }, _] => (0, list),
        [_, ExprNode { op: Op::Constant(Constant(list)), .. }] => (1, list),
        _ => return None,
    };
    form.for_sorted(at).inspect(|_| builtin::sort_list(list))
}

fn is_word(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
}

/// Returns how much conversion the arguments need to fit `form`, or `None` if they cannot fit.
///
/// An argument costs 0 for an exact match, 1 for giving a type to an untyped constant, 2 for
/// widening integers to floats, and 3 where the form takes any type.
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
        } else if arg.is_untyped && form.takes == [ArgumentType::Integer] && form.name() != "-" {
            // With nothing else to go by, a quoted number is a float, as in `abs('7')`.
            (*found == Type::Text).then_some(2)
        } else if arg.is_untyped {
            (*found == Type::Text || wanted.element().is_some()).then_some(1)
        } else {
            (typing::common(found, &wanted)? == wanted).then_some(2)
        }
    };
    // Penalise an array form if no argument is an array, so that `'row ' || 1` is text. A string
    // literal is read as an array only beside another array, or if no other form fits.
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
