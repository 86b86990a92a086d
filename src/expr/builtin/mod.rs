//! The built-in functions and operators, as tables of *forms*: one for each overload.
//!
//! An index on an expression stores the results of these functions. So a change to an answer
//! needs a new revision in `versions`, or existing indexes would disagree with their tables.

mod array;
mod json;
mod number;
mod text;

use std::borrow::Cow;
use std::fmt;

use crate::value::{Json, Type, Value};
pub(super) use json::array_index;
use latchwork_storage::error::Result;

pub(super) const MAX_ARGUMENTS: usize = 4;

/// The type of an argument or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ArgumentType {
    Bool,
    Integer,
    Float,
    Text,
    Bytes,
    Json,
    /// An array of text.
    Texts,
    /// A type variable: any type, but the same one throughout a call.
    Element,
    /// An array of [`Self::Element`].
    Array,
    /// Any type but an array.
    NoArray,
    Any,
}

impl ArgumentType {
    /// Returns the concrete type, given what `Element` stands for in this call. Returns `None` for
    /// `NoArray` and `Any`, which leave an argument's type as it is.
    pub(super) fn type_given(self, element: &Type) -> Option<Type> {
        Some(match self {
            Self::Bool => Type::Bool,
            Self::Integer => Type::Integer,
            Self::Float => Type::Float,
            Self::Text => Type::Text,
            Self::Bytes => Type::Bytes,
            Self::Json => Type::Json,
            Self::Texts => Type::Text.array(),
            Self::Element => element.clone(),
            Self::Array => element.clone().array(),
            Self::NoArray | Self::Any => return None,
        })
    }
}

/// One form of a function or an operator. Of two that fit equally well, the first is chosen.
pub(super) struct Builtin {
    /// The form's name and any aliases, separated by spaces.
    names: &'static str,
    pub takes: &'static [ArgumentType],
    pub gives: ArgumentType,
    /// Whether any null argument makes the result null.
    pub is_strict: bool,
    run: fn(Args) -> Result<Value>,
}

/// Defines a strict form: `run` is not called if any argument is null.
const fn form(
    names: &'static str,
    takes: &'static [ArgumentType],
    gives: ArgumentType,
    run: fn(Args) -> Result<Value>,
) -> Builtin {
    assert!(takes.len() <= MAX_ARGUMENTS);
    Builtin { names, takes, gives, is_strict: true, run }
}

pub(super) fn all() -> impl Iterator<Item = &'static Builtin> {
    [number::FORMS, text::FORMS, json::FORMS, array::FORMS].into_iter().flatten()
}

/// A replacement for the form with the same names and types, for a call in which the argument at
/// `constant` is a constant list. The list is sorted once, by [`sort_list`], so that each row costs
/// a search of it and not a pass over it. The result is the same.
struct SortedForm {
    constant: usize,
    form: Builtin,
}

/// Sorts an array, with any null last, and removes its duplicates. In JSON, it sorts every array.
pub(super) fn sort_list(list: &mut Value) {
    match list {
        Value::Array(elements) => {
            elements.sort_by(Value::compare);
            elements.dedup_by(|left, right| left.compare(right).is_eq());
        }
        Value::Json(json) => json::sort_arrays(json),
        _ => {}
    }
}

impl Builtin {
    /// Returns the form to call instead if the argument at `constant` has been through
    /// [`sort_list`], or `None` if sorting it gains nothing.
    pub(super) fn for_sorted(&self, constant: usize) -> Option<&'static Self> {
        let mut all = array::SORTED_FORMS.iter().chain(json::SORTED_FORMS);
        all.find(|it| it.constant == constant && it.form == *self).map(|it| &it.form)
    }

    /// Makes this a [`SortedForm`].
    const fn given_sorted(self, constant: usize) -> SortedForm {
        SortedForm { constant, form: self }
    }

    /// Makes the form non-strict, so that `run` is called with null arguments too.
    const fn taking_nulls(self) -> Self {
        Self { is_strict: false, ..self }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_ascii_whitespace()
    }

    pub(super) fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub(super) fn is_named(&self, wanted: &str) -> bool {
        self.names().any(|name| name == wanted)
    }

    pub(super) fn apply(&self, args: Args) -> Result<Value> {
        if self.is_strict && args.0.iter().any(|arg| arg.is_null()) {
            return Ok(Value::Null);
        }
        (self.run)(args)
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        (self.names, self.takes) == (other.names, other.takes)
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{:?}", self.name(), self.takes)
    }
}

/// The arguments of a call. The typed accessors return zero or an empty value for an argument of
/// another type. Types have been checked already, so that happens only for a null.
#[derive(Clone, Copy)]
pub(super) struct Args<'a>(pub &'a [Cow<'a, Value>]);

impl<'a> Args<'a> {
    fn value(self, at: usize) -> &'a Value {
        &self.0[at]
    }

    fn integer(self, at: usize) -> i64 {
        if let Value::Integer(integer) = self.value(at) { *integer } else { 0 }
    }

    fn float(self, at: usize) -> f64 {
        if let Value::Float(float) = self.value(at) { *float } else { 0.0 }
    }

    fn text(self, at: usize) -> &'a str {
        if let Value::Text(text) = self.value(at) { text } else { "" }
    }

    fn bytes(self, at: usize) -> &'a [u8] {
        if let Value::Bytes(bytes) = self.value(at) { bytes } else { self.text(at).as_bytes() }
    }

    fn json(self, at: usize) -> &'a Json {
        if let Value::Json(json) = self.value(at) { json } else { &Json::Null }
    }

    fn array(self, at: usize) -> &'a [Value] {
        if let Value::Array(elements) = self.value(at) { elements } else { &[] }
    }
}

fn count(count: usize) -> Value {
    Value::Integer(count as i64)
}

/// Converts a position or a length to `usize`, treating a negative one as zero.
fn clamped(integer: i64) -> usize {
    usize::try_from(integer.max(0)).unwrap_or(usize::MAX)
}
