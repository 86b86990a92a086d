//! Which texts are numbers, and which of those a number would hold unchanged.

use std::borrow::Cow;
use std::ops::RangeInclusive;

/// A float keeps any number of this many digits.
pub(super) const SAFE_DIGITS: usize = 15;
/// Programs print a float with up to this many digits, of which the last may not read back.
const PRINTED_DIGITS: usize = 17;
/// A plus sign before this many digits starts a telephone number.
const TELEPHONE_DIGITS: usize = 8;
/// How many digits follow the point in a telephone number such as `+47.22334455`.
const SUBSCRIBER_DIGITS: RangeInclusive<usize> = 8..=12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mark {
    #[value(name = ".", alias = "point")]
    Point,
    #[value(name = ",", alias = "comma")]
    Comma,
}

impl Mark {
    pub(super) fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    pub(super) fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// A way of writing a sign that also has other meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// As `+5`.
    Plus,
    /// A negative number as `(5)` or `5-`.
    Accounting,
}

/// How a column writes its numbers.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    pub mark: Mark,
    /// Whether `1,234` or `1 234` has a thousands separator.
    pub has_groups: bool,
    /// Whether `+5` is the number 5.
    pub has_plus: bool,
}

impl Notation {
    pub(super) const JSON: Self = Self { mark: Mark::Point, has_groups: false, has_plus: false };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i64),
    Decimal {
        value: f64,
        mark: Mark,
    },
    /// As `1,234`, whose mark may only group thousands.
    Ambiguous {
        value: f64,
        mark: Mark,
    },
    /// As `1e-5`.
    Scientific(f64),
    /// As `12E3`, `NaN` or `-0`, which may be a code or a word unless other floats are beside it.
    Doubtful(f64),
}

impl Number {
    pub(super) fn mark(self) -> Option<Mark> {
        match self {
            Self::Decimal { mark, .. } | Self::Ambiguous { mark, .. } => Some(mark),
            _ => None,
        }
    }

    /// `None` for an integer that no float equals.
    pub(super) fn float(self) -> Option<f64> {
        match self {
            Self::Integer(whole) if whole.unsigned_abs() <= 1 << 53 => Some(whole as f64),
            Self::Integer(whole) => Some(whole as f64).filter(|&it| it as i128 == whole.into()),
            Self::Decimal { value, .. } | Self::Ambiguous { value, .. } => Some(value),
            Self::Scientific(value) | Self::Doubtful(value) => Some(value),
        }
    }
}

pub(super) fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits with marks among them, whether or not a number would keep them.
pub(super) fn is_numeral(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    unsigned.starts_with(|it: char| it.is_ascii_digit())
        && unsigned.split(['.', ',']).all(is_digits)
}

/// `None` unless a number says all that `text` does: not for `007`, `+1` or too many digits.
#[inline]
pub(super) fn read(text: &str) -> Option<Number> {
    read_short(text).or_else(|| read_plain(text)).or_else(|| read_typeset(text))
}

/// The usual numbers in one pass. The quotient of two exact floats is correctly rounded.
#[inline]
fn read_short(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if unsigned.len() > SAFE_DIGITS || !matches!(unsigned, [b'1'..=b'9', ..] | [b'0', b'.', ..]) {
        return None;
    }
    let mut digits = 0;
    let mut point = None;
    for (at, &byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(at),
            _ => return None,
        }
    }
    let sign = if unsigned.len() < text.len() { -1 } else { 1 };
    let Some(point) = point else { return Some(Number::Integer(sign * digits)) };
    let places = (unsigned.len() - point - 1) as u32;
    let value = sign as f64 * (digits as f64 / 10_i64.pow(places) as f64);
    // Three places may be a group of thousands.
    (places != 0 && places != 3).then_some(Number::Decimal { value, mark: Mark::Point })
}

/// With typographic characters, or with thousands separators that are beyond doubt.
fn read_typeset(text: &str) -> Option<Number> {
    if text.starts_with(|it| to_ascii(it).is_some()) {
        return read(&String::from_iter(text.chars().map(|it| to_ascii(it).unwrap_or(it))));
    }
    // Only a program that formats numbers puts these between digits.
    if text.contains(['\u{a0}', '\u{202f}', '\u{2019}']) && !text.contains(['.', ',']) {
        return read_plain(&ungrouped(text, Mark::Point));
    }
    let mark = match text.trim_end_matches(|it: char| it.is_ascii_digit()).as_bytes().last()? {
        b'.' => Mark::Point,
        b',' => Mark::Comma,
        _ => return None,
    };
    Some(Number::Decimal { value: read_plain(&ungrouped(text, mark))?.float()?, mark })
}

/// For a true minus sign, an en dash, and the full-width forms of East Asian keyboards.
fn to_ascii(character: char) -> Option<char> {
    match character {
        '\u{2212}' | '\u{2013}' => Some('-'),
        '０'..='９' | '－' | '．' | '，' => char::from_u32(u32::from(character) - 0xfee0),
        _ => None,
    }
}

/// Rewrites `+5` as `5`, and `(5)` or `5-` as `-5`.
#[inline]
pub(super) fn with_plain_sign(text: &str) -> (Option<Sign>, Cow<'_, str>) {
    let (sign, unsigned) = match text.as_bytes() {
        [b'+', b'0'..=b'9', ..] if !is_telephone_number(text) => (Sign::Plus, &text[1..]),
        [b'(', b'0'..=b'9', .., b')'] => (Sign::Accounting, &text[1..text.len() - 1]),
        [b'0'..=b'9', .., b'-'] => (Sign::Accounting, &text[..text.len() - 1]),
        _ => return (None, text.into()),
    };
    (Some(sign), if sign == Sign::Plus { unsigned.into() } else { format!("-{unsigned}").into() })
}

fn is_telephone_number(text: &str) -> bool {
    let is_decimal = text.split_once('.').is_some_and(|(whole, fraction)| {
        let is_country_code = whole != "+0" && whole.len() <= "+999".len();
        is_digits(fraction) && !(is_country_code && SUBSCRIBER_DIGITS.contains(&fraction.len()))
    });
    !is_decimal
        && !text.contains(['e', 'E', ','])
        && text.bytes().filter(u8::is_ascii_digit).count() >= TELEPHONE_DIGITS
}

fn read_plain(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    if whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    let mark = match rest.as_bytes().first() {
        None if text == "-0" => return Some(Number::Doubtful(-0.0)),
        None => return text.parse().ok().map(Number::Integer),
        Some(b'.') => Some(Mark::Point),
        Some(b',') => Some(Mark::Comma),
        Some(b'e' | b'E') if !whole.is_empty() => None,
        _ if matches!(unsigned, "NaN" | "nan" | "NAN" | "Infinity" | "inf" | "Inf" | "INF") => {
            return text.parse().ok().map(Number::Doubtful);
        }
        _ => return None,
    };
    let rest = &rest[mark.is_some().into()..];
    let (fraction, exponent) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let value: f64 = with_point(text, mark.unwrap_or(Mark::Point)).parse().ok()?;
    let is_short = exponent.is_empty() && whole.len() + fraction.len() <= SAFE_DIGITS;
    let is_kept =
        || is_printed_float(value, whole, fraction, exponent) || keeps(value, whole, fraction);
    if mark.is_some() && fraction.is_empty() || !is_short && !is_kept() {
        return None;
    }
    let may_group = (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3;
    Some(match mark {
        Some(mark) if may_group && exponent.is_empty() => Number::Ambiguous { value, mark },
        Some(mark) => Number::Decimal { value, mark },
        None if exponent.contains(['+', '-']) => Number::Scientific(value),
        None => Number::Doubtful(value),
    })
}

/// Whether the digits are few enough to be a float's, and `value` keeps those before the mark.
fn is_printed_float(value: f64, whole: &str, fraction: &str, exponent: &str) -> bool {
    let digits = [whole, fraction].concat().trim_matches('0').len();
    digits <= PRINTED_DIGITS
        && value.is_normal()
        && (!exponent.is_empty() || whole.len() <= SAFE_DIGITS)
}

/// Whether `value` prints as these digits again.
fn keeps(value: f64, whole: &str, fraction: &str) -> bool {
    let written = [whole, fraction].concat();
    let digits = written.trim_matches('0');
    let prints_so =
        |printed: String| printed.split('e').next().is_some_and(|it| it.replace('.', "") == digits);
    let value = value.abs();
    let places = digits.len().saturating_sub(1);
    digits.is_empty()
        || prints_so(format!("{value:e}"))
        || places < 32 && prints_so(format!("{value:.places$e}"))
}

pub(super) fn with_point(text: &str, mark: Mark) -> Cow<'_, str> {
    if mark == Mark::Point { text.into() } else { text.replace(',', ".").into() }
}

/// Takes the separators out of `1.234.567,8`, if they are all in their places.
pub(super) fn ungrouped(text: &str, mark: Mark) -> Cow<'_, str> {
    let separators = [mark.other().symbol(), ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
    let (whole, rest) = text.split_at(text.find(mark.symbol()).unwrap_or(text.len()));
    let mut groups = whole.strip_prefix('-').unwrap_or(whole).split(separators);
    let is_first = |it: &str| (1..=3).contains(&it.len()) && !it.starts_with('0') && is_digits(it);
    let is_grouped = whole.contains(separators)
        && groups.next().is_some_and(is_first)
        && groups.all(|group| group.len() == 3 && is_digits(group));
    if is_grouped { (whole.replace(separators, "") + rest).into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_number_would_change_is_not_a_number() {
        let texts = "007 9007199254740993.5 1.2345e-323 +1 00.5 1. - . 12345678901234567890 2024-01-02 1.2.3 1e999 1e-999 \
                     0.12345678901234567890 12,34.5 1.234.567 0x1f 1_000 e5 1e";
        for text in texts.split(' ').chain([""]) {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn any_float_reads_back_from_its_shortest_and_its_17_digit_forms() {
        for value in [0.1, -1.0 / 3.0, f64::MAX, f64::MIN_POSITIVE, 5e-324, 1e21, 123456.789] {
            for text in [format!("{value:?}"), format!("{value:.16e}")] {
                assert_eq!(read(&text).and_then(Number::float), Some(value), "{text}");
            }
        }
    }

    #[test]
    fn the_short_way_agrees_with_the_long_one() {
        for n in 0..100_000_u64 {
            let digits = (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (17 + n % 47)).to_string();
            let (whole, fraction) = digits.split_at(n as usize % (digits.len() + 1));
            for text in
                [format!("{whole}.{fraction}"), format!("-0.{fraction}"), format!("-{whole}")]
            {
                assert_eq!(read(&text), read_plain(&text), "{text}");
            }
        }
    }

    #[test]
    fn only_groups_of_three_are_thousands() {
        assert_eq!(ungrouped("-1.234.567,89", Mark::Comma), "-1234567,89");
        assert_eq!(read("\u{2212}1 234,5").and_then(Number::float), Some(-1234.5));
        assert_eq!(ungrouped("1,23", Mark::Point), "1,23");
        assert_eq!(ungrouped("0,123", Mark::Point), "0,123");
    }
}
