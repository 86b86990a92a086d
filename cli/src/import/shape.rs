//! What a cell looks like, for telling headings from values. It has no say in a column's type.

use super::number::{self, Mark};

const MISSING_MARKS: [&str; 15] = [
    "", "-", "--", "?", ".", "\\N", "NA", "N/A", "#N/A", "NaN", "null", "none", "unknown",
    "missing", "TBD",
];
const UNIT_SYMBOLS: [char; 7] = ['$', '€', '£', '¥', '₹', '%', ' '];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    /// Empty, or a usual mark for a missing value.
    Missing,
    Number,
    /// A number with a currency or a percent sign.
    Amount,
    Bool,
    Email,
    Url,
    /// A UUID or a hash.
    Hex,
    /// Other text with digits, such as a date or a code. `2024-01-02` gives `9-9-9`.
    Pattern(String),
    Words,
}

impl Shape {
    pub(super) fn of(text: &str) -> Self {
        let text = text.trim();
        let is_among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        if is_among(&MISSING_MARKS) {
            Self::Missing
        } else if is_among(&["true", "false"]) {
            Self::Bool
        } else if text.contains("://") {
            Self::Url
        } else if text
            .split_once('@')
            .is_some_and(|(user, host)| !user.is_empty() && host.contains('.'))
        {
            Self::Email
        } else if !text.contains(char::is_numeric) {
            Self::Words
        } else if is_number(text) {
            Self::Number
        } else if is_number(&text.replace(UNIT_SYMBOLS, "")) {
            Self::Amount
        } else if text.len() >= 16 && text.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-') {
            Self::Hex
        } else {
            Self::Pattern(pattern(text))
        }
    }

    /// The shape of most of the `texts` that are not missing.
    pub(super) fn of_most<'a>(texts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut shapes = Vec::from_iter(texts.map(Self::of).filter(|it| *it != Self::Missing));
        shapes.sort();
        let middle = shapes.get(shapes.len() / 2)?;
        let count = shapes.iter().filter(|it| *it == middle).count();
        (2 * count > shapes.len()).then(|| middle.clone())
    }
}

/// Whether two texts are of one sort that headings seldom are, though their shapes do not show it.
pub(super) fn are_alike(one: &str, other: &str) -> bool {
    let share =
        |part: fn(&str) -> Option<&str>| part(one).is_some_and(|it| part(other) == Some(it));
    let are_both = |is_of_sort: fn(&str) -> bool| is_of_sort(one) && is_of_sort(other);
    share(top_directory)
        || share(extension)
        || are_both(|it| it.starts_with('@'))
        || are_both(|it| it.eq_ignore_ascii_case("yes") || it.eq_ignore_ascii_case("no"))
        || are_both(|it| it.ends_with(['.', '!']) && it.split(' ').count() > 3)
}

fn top_directory(path: &str) -> Option<&str> {
    path.split_once(['/', '\\']).map(|(directory, _)| directory)
}

/// Of a file or a host.
fn extension(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(_, end)| end).filter(|end| end.starts_with(char::is_alphabetic))
}

fn is_number(text: &str) -> bool {
    let (_, text) = number::with_plain_sign(text);
    [Mark::Point, Mark::Comma].into_iter().any(|mark| {
        let text = number::ungrouped(&text, mark);
        number::read(&text).is_some()
            || number::is_numeral(&text) && text.matches(['.', ',']).count() < 2
    })
}

/// Writes each number as `9`. Each run of words is `a`, unless `text` could be a numbered heading:
/// `col1` above `val1` is no likeness, and `SKU-1` above `SKU-2` is one.
fn pattern(text: &str) -> String {
    let numbers = text.split(|it: char| !it.is_numeric()).filter(|it| !it.is_empty()).count();
    let is_code = !text.contains(char::is_lowercase) && text.matches(char::is_numeric).count() > 2;
    let keeps_words = text.starts_with(char::is_alphabetic) && numbers == 1 && !is_code;
    let mut pattern = String::new();
    for character in text.chars().filter(|it| !it.is_whitespace()) {
        let class = match character {
            digit if digit.is_numeric() => '9',
            '.' | ',' if pattern.ends_with('9') => '9',
            letter if letter.is_alphabetic() && !keeps_words => 'a',
            other => other,
        };
        if !pattern.ends_with(class) {
            pattern.push(class);
        }
    }
    pattern
}
