//! What, besides its text and its row, decides an expression's result.
//!
//! An index stores results, so it records the [`Versions`] that computed them. It is good for
//! another build of the program only if the two agree on what its expressions depend on.

use super::builtin::ArgumentType;
use super::node::{ExprNode, Op};
use crate::value::{Type, Value};

/// The versions of the rules by which expressions are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions {
    /// Of our own rules. Raise it with any change to the result of an expression, and have
    /// `Dependencies` ask for the new revision wherever the change could show.
    pub revision: u8,
    /// Of the case mappings in Rust's standard library.
    pub unicode: [u8; 3],
    pub libm: [u8; 3],
}

impl Versions {
    /// A crate cannot ask for the version of another, so Cargo.toml pins libm to this one.
    pub const CURRENT: Self = {
        let (major, minor, update) = char::UNICODE_VERSION;
        Self { revision: 2, unicode: [major, minor, update], libm: [0, 2, 16] }
    };

    /// Those of release 0.1.0, which recorded none. Its Unicode and its libm may have been any.
    pub(crate) const UNRECORDED: Self = Self { revision: 1, unicode: [0; 3], libm: [0; 3] };

    /// No build has these, so no expression's dependencies are met by them.
    pub const NONE: Self = Self { revision: 0, ..Self::UNRECORDED };
}

/// Which of the [`Versions`] matter to an expression. They are gathered before constants are folded,
/// since `lower('É')` depends on Unicode as much as `lower(name)` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dependencies {
    /// The earliest revision that surely gives today's results.
    revision: u8,
    unicode: bool,
    libm: bool,
}

impl Default for Dependencies {
    fn default() -> Self {
        Self { revision: 1, unicode: false, libm: false }
    }
}

impl Dependencies {
    /// Whether the expression gave today's results under `versions`.
    pub(crate) fn are_met_by(self, versions: Versions) -> bool {
        let current = Versions::CURRENT;
        (self.revision..=current.revision).contains(&versions.revision)
            && (!self.unicode || versions.unicode == current.unicode)
            && (!self.libm || versions.libm == current.libm)
    }

    /// Adds what the node's own operation depends on.
    pub(super) fn add_node(&mut self, node: &ExprNode) {
        if let Op::Call(form) = node.op {
            self.unicode |= matches!(form.name(), "lower" | "upper" | "ILIKE");
            self.libm |= matches!(form.name(), "^" | "exp" | "ln" | "log");
        }
        if may_differ_in_revision_1(node) {
            self.revision = 2;
        }
    }

    /// Adds what an explicit cast depends on. That of a constant leaves no node to show it.
    pub(super) fn add_cast(&mut self, from: Option<&Type>, to: &Type) {
        let prints_float = from == Some(&Type::Float) && *to == Type::Text;
        if prints_float || from.into_iter().chain([to]).any(has_revised_text) {
            self.revision = 2;
        }
    }
}

/// Whether revision 2 changed how a value of this type is read from text, or written as text.
fn has_revised_text(of: &Type) -> bool {
    matches!(of, Type::Bytes | Type::Json | Type::Array(_))
}

/// It errs towards true, which costs only the rebuilding of an index.
fn may_differ_in_revision_1(node: &ExprNode) -> bool {
    let takes_revised_type = node.args.iter().flat_map(|arg| &arg.of).any(has_revised_text);
    match &node.op {
        // `E'\v'` was the letter.
        Op::Constant(_) => {
            matches!(node.as_constant(), Some(Value::Text(it)) if it.contains('\x0b'))
        }
        Op::IsNull => false,
        Op::Concat | Op::NullIf => true,
        Op::Call(form) => match form.name() {
            "->" if form.takes[1] == ArgumentType::Text => node.args[0].as_constant().is_some(),
            "~" | "sign" | "to_jsonb" | "string_to_array" => true,
            // A quoted argument was read as an integer.
            "+" | "abs" | "round" | "floor" | "ceil" | "trunc"
                if form.takes == [ArgumentType::Float] =>
            {
                node.args[0].as_constant().is_some()
            }
            _ => takes_revised_type || form.takes.contains(&ArgumentType::NoArray),
        },
        _ => takes_revised_type,
    }
}
