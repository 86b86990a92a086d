//! Tracks which of a statement's bound values its expressions use.
//!
//! A statement is refused unless each of its parameters can mean only one value, and each of its
//! values is used. Both are judged from the text, before any constant is folded away.

use std::collections::BTreeSet;

use super::invalid;
use latchwork_storage::error::Result;

pub(super) const ADVICE: &str =
    "write $1 for the first bound value, $2 for the second, and so on through the whole statement";

/// The number in a name such as `$2`.
pub(super) fn number_of(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse().ok()
}

/// The parameters that are written in one or more expressions. JSON's `?` operator is not among
/// them.
#[derive(Default)]
pub(super) struct Parameters {
    /// How many are a bare `?`. These stand for the first values, in order.
    pub anonymous: usize,
    /// The numbers of those that are written as `$2` or `?2`.
    pub numbered: BTreeSet<usize>,
}

impl Parameters {
    /// Adds the parameters of another expression of the same statement. Fails if that makes it
    /// ambiguous which value a `?` stands for.
    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        if self.anonymous > 0 && other.anonymous > 0 {
            return invalid(format!(
                "a statement with ? in several expressions can be read in two ways: {ADVICE}"
            ));
        }
        self.anonymous += other.anonymous;
        self.numbered.extend(&other.numbered);
        self.require_one_style()
    }

    pub(super) fn require_one_style(&self) -> Result<()> {
        if self.anonymous > 0 && !self.numbered.is_empty() {
            return invalid(format!("a statement cannot mix ? with numbered parameters: {ADVICE}"));
        }
        Ok(())
    }

    /// Fails unless each of the `bound` values is used by some parameter.
    pub(super) fn require_all_used(&self, bound: usize) -> Result<()> {
        match (self.anonymous + 1..=bound).find(|number| !self.numbered.contains(number)) {
            Some(unused) => {
                invalid(format!("a value is bound to ${unused}, and nothing uses it: {ADVICE}"))
            }
            None => Ok(()),
        }
    }
}
