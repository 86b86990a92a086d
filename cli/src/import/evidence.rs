//! What the values of a delimited file's column say about its type.

use super::number::{self, Mark, Number, Sign};
use super::spellings::{Padding, Spelling};
use crate::output::excerpt;

#[derive(Clone)]
pub(super) struct Example {
    pub line: u64,
    pub text: String,
}

impl Example {
    pub(super) fn new(line: u64, text: &str) -> Self {
        Self { line, text: excerpt(text) }
    }
}

/// The first value of each sort.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    pub boolean: Option<Example>,
    pub integer: Option<Example>,
    /// An integer that no float equals.
    pub long_integer: Option<Example>,
    /// By their [`Mark`].
    decimal: [Option<Example>; 2],
    ambiguous: [Option<Example>; 2],
    /// As `1,234,567`, by the mark that is between their groups.
    grouped: [Option<Example>; 2],
    /// As `1 234` or `1'234`.
    pub spaced: Option<Example>,
    /// As `3,4`, which may be a decimal or a list.
    pub pair: Option<Example>,
    pub scientific: Option<Example>,
    pub doubtful: Option<Example>,
    pub text: Option<Example>,
    /// By their [`Sign`]. Each is also counted under the sort of its digits.
    signed: [Option<Example>; 2],
    /// One with no [`Sign`].
    pub has_plain_sign: bool,
    pub has_negative: bool,
    /// One such as `1,200` or `450,000`, which would make an odd list.
    pub has_thousands: bool,
    /// One that is outside quotes.
    pub has_bare_value: bool,
    /// One that is in quotes though it would read the same without.
    pub has_idle_quotes: bool,
    /// One that needed its quotes, as `1,234.5` does between commas.
    pub with_separator: Option<Example>,
    pub padding: Padding,
    /// Of the numbers so far.
    pub sum: f64,
    /// Of all values.
    pub count: u64,
}

impl Evidence {
    /// `written` is trimmed, and not empty. `told` is the mark that `--decimal` names.
    #[inline]
    pub(super) fn observe(&mut self, written: &str, line: u64, told: Option<Mark>) {
        self.count += 1;
        // In a column of text, all that is left to learn is whether it has numbers too.
        if self.text.is_some()
            && (self.integer.is_some() || written.starts_with(char::is_alphabetic))
        {
            return;
        }
        let (sign, signed) = number::with_plain_sign(written);
        let text = told.map_or((&*signed).into(), |mark| number::ungrouped(&signed, mark));
        let number = number::read(&text);
        self.sum += number.and_then(Number::float).unwrap_or(0.0);
        self.has_plain_sign |= sign.is_none();
        self.has_negative |= text.starts_with('-');
        if let Some(Number::Decimal { .. } | Number::Ambiguous { .. } | Number::Scientific(_)) =
            number
        {
            self.padding.observe(Spelling::of(written));
        }
        let example = || Example::new(line, written);
        let sort = match number {
            Some(whole @ Number::Integer(_)) if whole.float().is_none() => &mut self.long_integer,
            Some(Number::Integer(_)) => &mut self.integer,
            Some(Number::Decimal { mark: Mark::Comma, .. }) if may_be_list(&text) => &mut self.pair,
            Some(Number::Decimal { mark, .. }) => &mut self.decimal[mark as usize],
            Some(Number::Ambiguous { mark, .. }) => {
                self.has_thousands |= is_odd_list(&text);
                &mut self.ambiguous[mark as usize]
            }
            Some(Number::Scientific(_)) => &mut self.scientific,
            Some(Number::Doubtful(_)) => &mut self.doubtful,
            None if is_boolean(&text) => &mut self.boolean,
            None if self.text.is_none() && told.is_none() && is_grouped(&text) => {
                self.has_thousands |= is_odd_list(&text);
                match [Mark::Point, Mark::Comma].into_iter().find(|it| text.contains(it.symbol())) {
                    Some(mark) => &mut self.grouped[mark as usize],
                    None => &mut self.spaced,
                }
            }
            None => &mut self.text,
        };
        sort.get_or_insert_with(example);
        if let Some(sign) = sign {
            self.signed[sign as usize].get_or_insert_with(example);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether there are values, and all of them are numbers.
    pub(super) fn has_only_numbers(&self) -> bool {
        !self.is_empty() && self.text.is_none() && self.boolean.is_none()
    }

    /// A value that can be read only with this decimal mark.
    pub(super) fn decimal(&self, mark: Mark) -> Option<&Example> {
        self.decimal[mark as usize].as_ref()
    }

    pub(super) fn ambiguous(&self, mark: Mark) -> Option<&Example> {
        self.ambiguous[mark as usize].as_ref()
    }

    pub(super) fn grouped(&self, mark: Mark) -> Option<&Example> {
        self.grouped[mark as usize].as_ref()
    }

    pub(super) fn signed(&self, sign: Sign) -> Option<&Example> {
        self.signed[sign as usize].as_ref()
    }
}

/// Whether a number with a decimal comma could be two numbers. `0,25`, `3,05` and `-3,4` could not.
fn may_be_list(text: &str) -> bool {
    text.split_once(',').is_some_and(|(first, second)| {
        let is_padded = second.len() > 1 && (first == "0" || second.starts_with('0'));
        !first.is_empty() && number::is_digits(first) && number::is_digits(second) && !is_padded
    })
}

/// Whether `text` is a whole number with thousands separators, which a float could hold.
fn is_grouped(text: &str) -> bool {
    [Mark::Point, Mark::Comma].into_iter().any(|mark| {
        let number = number::read(&number::ungrouped(text, mark));
        number.is_some_and(|it| matches!(it, Number::Integer(_)) && it.float().is_some())
    })
}

fn is_odd_list(grouped: &str) -> bool {
    grouped.find(',').is_some_and(|first| first < 3) || grouped.contains(",0")
}

fn is_boolean(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

/// Whether a column of such text would be taken for another type.
pub(crate) fn looks_typed(text: &str) -> bool {
    let text = text.trim_ascii();
    is_boolean(text) || number::read(text).is_some()
}
