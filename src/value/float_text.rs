//! Writes floats as text.
//!
//! Indexes store this text, so it must be the same under every release of Rust. The digits are fixed
//! by arithmetic: the fewest that read back as the float, and of those the nearest to it, with a tie
//! going to the even digit. The layout is our own.

use std::ops::Range;

/// A finite number in decimal: `digits` with a point after the first, times ten to the `power`.
#[derive(PartialEq)]
pub(super) struct Decimal {
    is_negative: bool,
    digits: String,
    power: i32,
}

impl Decimal {
    /// Returns the shortest decimal that reads back as `float`, which must be finite.
    pub(super) fn of(float: f64) -> Self {
        // This has the right length, but Rust does not say which it gives if several are as short.
        let shortest = Self::from_scientific(&format!("{float:e}"));
        Self::rounded(float, shortest.digits.len()).unwrap_or(shortest)
    }

    /// Rounds `float` to `count` digits. Returns `None` if that reads back as another float.
    fn rounded(float: f64, count: usize) -> Option<Self> {
        let text = format!("{float:.*e}", count - 1);
        (text.parse() == Ok(float)).then(|| Self::from_scientific(&text))
    }

    fn from_scientific(text: &str) -> Self {
        let (digits, power) = text.split_once('e').expect("the float is finite");
        Self {
            is_negative: digits.starts_with('-'),
            digits: digits.replace(['-', '.'], ""),
            power: power.parse().expect("the power is an integer"),
        }
    }

    /// Whether this lies exactly halfway between two floats, as 1e23 does. Such a number has one
    /// significant bit more than a float holds.
    fn is_halfway(&self) -> bool {
        let odd_part = || {
            let zeros = u32::try_from(self.power + 1 - self.digits.len() as i32).ok()?;
            let whole = 5u128.checked_pow(zeros)?.checked_mul(self.digits.parse().ok()?)?;
            whole.checked_shr(whole.trailing_zeros())
        };
        odd_part().is_some_and(|odd| odd >> f64::MANTISSA_DIGITS == 1)
    }

    fn sign(&self) -> &'static str {
        if self.is_negative { "-" } else { "" }
    }

    /// Writes the number with no exponent, and with no point if it is whole.
    pub(super) fn plain(&self) -> String {
        let sign = self.sign();
        let digits = &self.digits;
        match usize::try_from(self.power).map(|power| power + 1) {
            Ok(whole) if whole >= digits.len() => format!("{sign}{digits:0<whole$}"),
            Ok(whole) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
            Err(_) => format!("{sign}0.{}{digits}", "0".repeat((-1 - self.power) as usize)),
        }
    }

    /// Like `plain`, but always with a point.
    pub(super) fn with_point(&self) -> String {
        let text = self.plain();
        if text.contains('.') { text } else { text + ".0" }
    }

    /// Returns the part before the `e` in scientific notation, unless the power is among `plain`.
    fn mantissa_outside(&self, plain: Range<i32>) -> Option<String> {
        let (first, rest) = self.digits.split_at(1);
        let point = if rest.is_empty() { "" } else { "." };
        (!plain.contains(&self.power)).then(|| format!("{}{first}{point}{rest}", self.sign()))
    }

    /// Rounds to `places` digits after the point, with halves going away from zero.
    fn round(&self, places: i32) -> Option<f64> {
        let Ok(kept) = usize::try_from(self.power + 1 + places) else { return Some(0.0) };
        let carry = u64::from(*self.digits.as_bytes().get(kept)? >= b'5');
        let whole = self.digits[..kept].parse().unwrap_or(0) + carry;
        format!("{whole}e{}", -places).parse().ok()
    }
}

/// Rounds the decimal digits that the float prints as, so that 2.675 gives 2.68.
pub(crate) fn round_decimal(float: f64, places: i64) -> f64 {
    let places = places.clamp(-400, 400) as i32;
    let rounded = float.is_finite().then(|| Decimal::of(float).round(places)).flatten();
    rounded.map_or(float, |rounded| rounded.copysign(float))
}

/// Writes a finite float as a literal that cannot be taken for an integer: `3.0`, `1e16`.
pub(super) fn float_literal(float: f64) -> String {
    let decimal = Decimal::of(float);
    match decimal.mantissa_outside(-4..16) {
        Some(mantissa) => format!("{mantissa}e{}", decimal.power),
        None => decimal.with_point(),
    }
}

/// Writes a float as a cast to text does: `3`, `1e+16`, `NaN`. As in PostgreSQL, digits that lie
/// halfway to the next float are not enough.
pub(crate) fn float_text(float: f64) -> String {
    if float.is_nan() {
        return "NaN".into();
    }
    if float.is_infinite() {
        return if float > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    let mut decimal = Decimal::of(float);
    let mut count = decimal.digits.len();
    while decimal.is_halfway() {
        count += 1;
        decimal = Decimal::rounded(float, count).unwrap_or(decimal);
    }
    match decimal.mantissa_outside(-4..15) {
        Some(mantissa) => format!("{mantissa}e{:+03}", decimal.power),
        None => decimal.plain(),
    }
}
