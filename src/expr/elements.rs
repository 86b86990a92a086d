//! Works out which elements an array or a JSON value, the *subject*, must have in the rows for which
//! a condition holds. These are the keys to look up in an inverted index on the subject.
//!
//! For example, `tags @> '{a,b}' OR tags && '{c}'` needs both `a` and `b`, or else `c`.

use super::node::{Comparison, ExprNode, Op};
use super::spans::same_as;
use crate::value::{Value, member_element};

/// A requirement on a value's elements.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Elements {
    One(Vec<u8>),
    /// Every part is met. There are at least two.
    All(Vec<Elements>),
    /// Some part is met. With no parts, no value meets it.
    Any(Vec<Elements>),
}

impl Elements {
    /// Returns what `subject` has whenever `condition` is true, or `None` if it need have nothing.
    pub(super) fn of(subject: &ExprNode, condition: &ExprNode) -> Option<Self> {
        let parts = condition.args.iter().map(|arg| Self::of(subject, arg));
        match condition.op {
            Op::And => Self::all(parts.flatten()),
            Op::Or => parts.collect::<Option<Vec<_>>>().map(Self::any),
            _ => Self::of_test(subject, condition),
        }
    }

    /// Like `of`, for a single operator between `subject` and a constant.
    fn of_test(subject: &ExprNode, test: &ExprNode) -> Option<Self> {
        let (is_on_left, constant) = match &test.args[..] {
            [left, right] if left == subject => (true, right.as_constant()?),
            [left, right] if right == subject => (false, left.as_constant()?),
            _ => return None,
        };
        let elements = |value: &Value| {
            Some(same_as(value, subject.of.as_ref()?)?.elements().into_iter().map(Self::One))
        };
        let members = || {
            let names = match constant {
                Value::Array(names) => names,
                name => std::slice::from_ref(name),
            };
            names.iter().filter_map(|name| match name {
                Value::Text(name) => Some(Self::One(member_element(name))),
                _ => None,
            })
        };
        match (&test.op, is_on_left) {
            (Op::Compare(Comparison::Equal), _) => Self::all(elements(constant)?),
            (Op::Any(Comparison::Equal), false) => Self::all(elements(&[constant.clone()].into())?),
            (Op::Call(form), _) => match (form.name(), is_on_left) {
                ("@>", true) | ("<@", false) => Self::all(elements(constant)?),
                ("&&", _) => elements(constant).map(Self::any),
                ("?" | "?&", true) => Self::all(members()),
                ("?|", true) => Some(Self::any(members())),
                _ => None,
            },
            _ => None,
        }
    }

    /// Returns `None` if there are no parts. Every array or object contains an empty one, even in a
    /// row that has no entries, so an index cannot answer that search.
    fn all(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut parts = distinct(parts.into_iter().flat_map(|part| match part {
            Self::All(inner) => inner,
            other => vec![other],
        }));
        if parts.len() > 1 { Some(Self::All(parts)) } else { parts.pop() }
    }

    fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::Any(inner) => flat.extend(inner),
                other => flat.push(other),
            }
        }
        let mut parts = distinct(flat);
        if parts.len() == 1 { parts.remove(0) } else { Self::Any(parts) }
    }

    /// Returns how many elements it names, with repeats.
    pub(crate) fn count(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::count).sum(),
        }
    }

    /// Adds to `found` some elements, of which a value that meets the requirement has at least one.
    /// They come from the first part of each `All`.
    pub(crate) fn cover<'a>(&'a self, found: &mut Vec<&'a [u8]>) {
        match self {
            Self::One(element) => found.push(element),
            Self::All(parts) => parts[0].cover(found),
            Self::Any(parts) => parts.iter().for_each(|part| part.cover(found)),
        }
    }
}

fn distinct(parts: impl IntoIterator<Item = Elements>) -> Vec<Elements> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_unstable();
    parts.dedup();
    parts
}
