//! The values that have two readings, and what settles each.

use latchwork::Type;

use super::evidence::Example;

pub(super) enum Doubt {
    /// `1,234`, in a file that does not show its decimal mark.
    Mark(Example),
    /// `1,234,567` or `1 234`, which may be one number or several.
    Groups(Example),
    /// `3,4`.
    List(Example),
    /// `(5)` or `5-`.
    Negative(Example),
    /// `1.1` and, later, `1.10`.
    Spellings(Example, Example),
}

impl Doubt {
    /// Whether it remains once the user, or an existing table, has said that the type is `of`.
    pub(super) fn remains_for(&self, of: &Type) -> bool {
        matches!(self, Self::Mark(_) | Self::Groups(_)) && matches!(of, Type::Integer | Type::Float)
    }

    pub(super) fn line(&self) -> u64 {
        let (Self::Mark(value)
        | Self::Groups(value)
        | Self::List(value)
        | Self::Negative(value)
        | Self::Spellings(_, value)) = self;
        value.line
    }

    /// The two readings and the flag for each, in a column named `name` whose numbers would be `of`.
    pub(super) fn explain(&self, name: &str, of: &Type) -> String {
        let as_number = format!("pass --type '{name}={of}' for numbers");
        let by_mark = "name the decimal mark with --decimal , or --decimal .";
        let (value, readings, advice) = match self {
            Self::Mark(value) => {
                (value, "may have a decimal mark or a thousands separator", by_mark)
            }
            Self::Groups(value) => (value, "may be one number with thousands separators", by_mark),
            Self::List(value) => (
                value,
                "may have a comma as its decimal mark, or be a list",
                "pass --decimal , for numbers",
            ),
            Self::Negative(value) => (value, "may be a negative number", &*as_number),
            Self::Spellings(Example { line, text }, value) => (
                value,
                &*format!("and \"{text}\" on line {line} would become the same float"),
                &*as_number,
            ),
        };
        format!(
            "\"{}\" {readings}: {advice}, or keep the text with --type '{name}=text'",
            value.text
        )
    }
}
