//! Chooses a delimited column's type and notation from its own values and its neighbours'.

use latchwork::Type;

use super::doubt::Doubt;
use super::evidence::{Evidence, Example};
use super::number::{self, Mark, Notation, Sign};

pub(super) struct Inference {
    pub of: Type,
    pub notation: Notation,
    /// The value that keeps the column's numbers as text.
    pub obstacle: Option<Example>,
    pub doubt: Option<Doubt>,
    /// It has `3,4`, and no value of its own shows that the comma is a decimal mark.
    pub may_be_lists: bool,
}

impl Inference {
    pub(super) const TEXT: Self = Self {
        of: Type::Text,
        notation: Notation::JSON,
        obstacle: None,
        doubt: None,
        may_be_lists: false,
    };
}

/// What a whole file says about its decimal mark.
pub(super) struct Conventions {
    separator: u8,
    /// By `--decimal`.
    told: Option<Mark>,
    /// Whether some column of numbers has a decimal point.
    has_points: bool,
    /// Whether some column of numbers has a decimal comma.
    has_commas: bool,
    /// Whether some column of numbers has a comma that may be decimal, as in `3,4`.
    has_pairs: bool,
}

impl Conventions {
    pub(super) fn of(columns: &[Evidence], separator: u8, told: Option<Mark>) -> Self {
        let numeric = || columns.iter().filter(|it| it.has_only_numbers());
        let is_proved = |mark| numeric().any(|it| it.decimal(mark).is_some());
        let has_pairs = separator != b',' && numeric().any(|it| it.pair.is_some());
        let has_lists = columns.iter().filter_map(|it| it.text.as_ref()).any(is_long_list);
        // Spreadsheets write semicolons where the comma is the decimal mark.
        let has_commas = is_proved(Mark::Comma) || has_pairs && separator == b';' && !has_lists;
        Self { separator, told, has_points: is_proved(Mark::Point), has_commas, has_pairs }
    }

    /// The column's decimal mark. With a doubt, it is only the likelier one.
    fn mark_of(&self, column: &Evidence) -> (Mark, Option<Doubt>) {
        let has_only_commas = self.has_commas && !self.has_points;
        let unless = |is_sure: bool, doubt: Doubt| (!is_sure).then_some(doubt);
        if let Some(mark) = self.told {
            (mark, None)
        } else if column.decimal(Mark::Point).is_some() {
            (Mark::Point, None)
        } else if column.decimal(Mark::Comma).is_some() {
            (Mark::Comma, None)
        } else if self.separator == b',' {
            (Mark::Point, None)
        } else if let Some(pair) = &column.pair {
            (Mark::Comma, unless(has_only_commas, Doubt::List(pair.clone())))
        } else if let Some(value) = column.ambiguous(Mark::Comma) {
            match has_only_commas && column.ambiguous(Mark::Point).is_none() {
                true => (Mark::Comma, None),
                false => (Mark::Point, Some(Doubt::Mark(value.clone()))),
            }
        } else if let Some(value) = column.ambiguous(Mark::Point) {
            let is_sure =
                !self.has_commas && !self.has_pairs && (self.has_points || self.separator != b';');
            (Mark::Point, unless(is_sure, Doubt::Mark(value.clone())))
        } else {
            (Mark::Point, None)
        }
    }

    /// Whether the file leaves no doubt that the column's `1,234` or `1 234` is over a thousand.
    fn has_groups(&self, column: &Evidence, mark: Mark) -> bool {
        let has_only_points = self.has_points && !self.has_commas && !self.has_pairs;
        self.told.is_some()
            || column.decimal(mark).is_some()
            || mark == Mark::Comma && column.pair.is_some()
            || self.separator == b',' && has_only_points && column.has_thousands
    }

    pub(super) fn infer(&self, column: &Evidence) -> Inference {
        let (mark, mark_doubt) = self.mark_of(column);
        let other = mark.other();
        let pair = |with: Mark| column.pair.as_ref().filter(|_| with == Mark::Comma);
        let has_floats = column.decimal(mark).or(column.ambiguous(mark)).or(pair(mark)).is_some()
            || column.scientific.is_some();
        let has_plain_numbers =
            has_floats || column.integer.is_some() || column.long_integer.is_some();
        let notation = Notation {
            mark,
            has_groups: self.has_groups(column, mark),
            has_plus: column.has_negative || has_floats,
        };
        let grouped = column.ambiguous(other).or(column.grouped(other)).or(column.spaced.as_ref());
        // With no other number beside them, groups between spaces may be a telephone number.
        let has_numbers =
            has_plain_numbers || column.ambiguous(other).or(column.grouped(other)).is_some();
        let obstacle = (column.text.as_ref())
            .or(column.decimal(other).or(pair(other)))
            .or(column.grouped(mark))
            .or(column.signed(Sign::Plus).filter(|_| !notation.has_plus))
            .or(column.boolean.as_ref().filter(|_| has_numbers))
            .or(column.doubtful.as_ref().filter(|_| !has_floats))
            .or(column.long_integer.as_ref().filter(|_| has_floats));
        // A column of nothing but `+47` or `(1)` is of codes.
        let has_plus_numbers = notation.has_plus && column.signed(Sign::Plus).is_some();
        let has_numbers = has_numbers && (column.has_plain_sign || has_plus_numbers);
        let of = match obstacle {
            Some(_) => Type::Text,
            None if has_numbers && has_floats => Type::Float,
            None if has_numbers => Type::Integer,
            None if column.boolean.is_some() && column.spaced.is_none() => Type::Bool,
            None => Type::Text,
        };
        let value_doubt = || {
            let grouped = grouped.filter(|_| !notation.has_groups).cloned().map(Doubt::Groups);
            grouped.or(column.signed(Sign::Accounting).cloned().map(Doubt::Negative))
        };
        let is_number = matches!(of, Type::Integer | Type::Float);
        let mark_doubt = mark_doubt
            .filter(|it| is_number || matches!(it, Doubt::Mark(_)) && column.has_only_numbers());
        Inference {
            doubt: mark_doubt.or_else(|| value_doubt().filter(|_| is_number)),
            obstacle: obstacle.filter(|_| has_numbers).cloned(),
            may_be_lists: self.told.is_none()
                && column.pair.is_some()
                && column.decimal(Mark::Comma).is_none(),
            notation,
            of,
        }
    }
}

/// As `1,2,3`.
fn is_long_list(value: &Example) -> bool {
    value.text.split(',').count() > 2 && value.text.split(',').all(number::is_digits)
}
