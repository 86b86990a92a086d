//! What the values of a delimited file's column say about its type.

use latchwork::Type;

use super::number::{self, Mark, Number};
use crate::output::excerpt;

#[derive(Clone)]
pub(super) struct Example {
    pub line: u64,
    pub text: String,
}

/// The first value of each sort.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    boolean: Option<Example>,
    integer: Option<Example>,
    /// An integer that no float equals.
    long_integer: Option<Example>,
    /// By their [`Mark`].
    decimal: [Option<Example>; 2],
    ambiguous: [Option<Example>; 2],
    scientific: Option<Example>,
    doubtful: Option<Example>,
    text: Option<Example>,
    /// One that is outside quotes.
    pub has_bare_value: bool,
    /// One that is in quotes though it would read the same without.
    pub has_idle_quotes: bool,
    /// One that needed its quotes, and that `--decimal` says how to read.
    pub has_separator: bool,
    has_value: bool,
}

impl Evidence {
    /// `text` is trimmed, and not empty.
    #[inline]
    pub(super) fn observe(&mut self, text: &str, line: u64) {
        self.has_value = true;
        // In a column of text, all that is left to learn is whether it has numbers too.
        if self.text.is_some() && (self.integer.is_some() || text.starts_with(char::is_alphabetic))
        {
            return;
        }
        let sort = match number::read(text) {
            Some(whole @ Number::Integer(_)) if whole.float().is_none() => &mut self.long_integer,
            Some(Number::Integer(_)) => &mut self.integer,
            Some(Number::Decimal { mark, .. }) => &mut self.decimal[mark as usize],
            Some(Number::Ambiguous { mark, .. }) => &mut self.ambiguous[mark as usize],
            Some(Number::Scientific(_)) => &mut self.scientific,
            Some(Number::Doubtful(_)) => &mut self.doubtful,
            None if is_boolean(text) => &mut self.boolean,
            None => &mut self.text,
        };
        sort.get_or_insert_with(|| Example { line, text: excerpt(text) });
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_value
    }

    /// Whether nothing but numbers has been seen.
    pub(super) fn is_numeric(&self) -> bool {
        self.text.is_none() && self.boolean.is_none()
    }

    /// Whether some value can be read only with this decimal mark.
    pub(super) fn proves(&self, mark: Mark) -> bool {
        self.decimal[mark as usize].is_some()
    }

    pub(super) fn ambiguous(&self, mark: Mark) -> Option<&Example> {
        self.ambiguous[mark as usize].as_ref()
    }

    /// With the value that keeps a column of numbers as text, if there is one.
    pub(super) fn infer(&self, mark: Mark) -> (Type, Option<&Example>) {
        let [ours, other] = if mark == Mark::Point { [0, 1] } else { [1, 0] };
        let marked = |at: usize| self.decimal[at].as_ref().or(self.ambiguous[at].as_ref());
        let has_floats = marked(ours).is_some() || self.scientific.is_some();
        let has_numbers = has_floats || self.integer.is_some() || self.long_integer.is_some();
        let obstacle = (self.text.as_ref().or(marked(other)))
            .or(self.boolean.as_ref().filter(|_| has_numbers))
            .or(self.doubtful.as_ref().filter(|_| !has_floats))
            .or(self.long_integer.as_ref().filter(|_| has_floats));
        match obstacle {
            Some(obstacle) => (Type::Text, Some(obstacle).filter(|_| has_numbers)),
            None if has_floats => (Type::Float, None),
            None if has_numbers => (Type::Integer, None),
            None if self.boolean.is_some() => (Type::Bool, None),
            None => (Type::Text, None),
        }
    }
}

fn is_boolean(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

/// Whether a column of such text would be taken for another type.
pub(crate) fn looks_typed(text: &str) -> bool {
    let text = text.trim_ascii();
    is_boolean(text) || number::read(text).is_some()
}
