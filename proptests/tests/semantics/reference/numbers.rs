//! The reference implementation of the operators and functions on integers and floats.

use latchwork::Value;

use super::Meaning::{Approximate, Strict};
use super::{Answer, Args, Form, ok};
use crate::support::ARITHMETIC;

pub(crate) const FORMS: &[Form] = &[
    ("{0} + {1}; {0}+{1}", "ii>i", Strict(|a| whole(a.int(0) + a.int(1)))),
    ("{0} - {1}", "ii>i", Strict(|a| whole(a.int(0) - a.int(1)))),
    ("{0} * {1}", "ii>i", Strict(|a| whole(a.int(0) * a.int(1)))),
    ("{0} / {1}", "ii>i", Strict(|a| whole(a.int(0).checked_div(a.int(1)).ok_or(ARITHMETIC)?))),
    ("{0} % {1}; mod({0}, {1})", "ii>i", Strict(remainder)),
    ("{0} & {1}", "ii>i", Strict(|a| whole(a.int(0) & a.int(1)))),
    ("{0} | {1}", "ii>i", Strict(|a| whole(a.int(0) | a.int(1)))),
    ("{0} # {1}", "ii>i", Strict(|a| whole(a.int(0) ^ a.int(1)))),
    ("{0} << {1}", "ii>i", Strict(|a| ok((a.int(0) * power_of_two(a)?) as i64))),
    ("{0} >> {1}", "ii>i", Strict(|a| whole(a.int(0).div_euclid(power_of_two(a)?)))),
    ("~{0}", "i>i", Strict(|a| whole(-1 - a.int(0)))),
    ("-{0}", "i>i", Strict(|a| whole(-a.int(0)))),
    ("+{0}; round({0}); floor({0}); ceil({0}); trunc({0})", "i>i", Strict(|a| whole(a.int(0)))),
    ("abs({0})", "i>i", Strict(|a| whole(a.int(0).abs()))),
    ("sign({0})", "i>i", Strict(|a| whole(a.int(0).clamp(-1, 1)))),
    ("{0} + {1}", "ff>f", Strict(|a| real(a, a.float(0) + a.float(1)))),
    ("{0} + {1}", "if>f", Strict(|a| real(a, a.float(0) + a.float(1)))),
    ("{0} - {1}", "ff>f", Strict(|a| real(a, a.float(0) - a.float(1)))),
    ("{0} * {1}", "ff>f", Strict(|a| real(a, a.float(0) * a.float(1)))),
    ("{0} / {1}", "ff>f", Strict(|a| real(a, a.float(0) / divisor(a)?))),
    ("{0} / {1}", "fi>f", Strict(|a| real(a, a.float(0) / divisor(a)?))),
    ("{0} % {1}; mod({0}, {1})", "ff>f", Strict(|a| real(a, a.float(0) % divisor(a)?))),
    ("-{0}", "f>f", Strict(|a| ok(-a.float(0)))),
    ("+{0}", "f>f", Strict(|a| ok(a.float(0)))),
    ("abs({0})", "f>f", Strict(|a| ok(a.float(0).abs()))),
    ("sign({0})", "f>f", Strict(sign)),
    ("round({0})", "f>f", Strict(|a| ok(a.float(0).round()))),
    ("round({0}, {1})", "dn>f", Strict(round_thousandths)),
    ("round({0}, 1000)", "f>f", Strict(|a| ok(a.float(0)))),
    ("floor({0})", "f>f", Strict(|a| ok(a.float(0).floor()))),
    ("ceil({0})", "f>f", Strict(|a| ok(a.float(0).ceil()))),
    ("trunc({0})", "f>f", Strict(|a| ok(a.float(0).trunc()))),
    ("sqrt({0})", "f>f", Strict(|a| unless(a.float(0) < 0.0, real(a, a.float(0).sqrt())))),
    ("exp({0})", "f>f", Approximate(|a| real(a, a.float(0).exp()))),
    ("ln({0})", "f>f", Approximate(|a| unless(a.float(0) <= 0.0, ok(a.float(0).ln())))),
    ("log({0})", "f>f", Approximate(|a| unless(a.float(0) <= 0.0, ok(a.float(0).log10())))),
    ("{0} ^ {1}; power({0}, {1})", "ff>f", Approximate(power)),
    ("{0}::float; CAST({0} AS double precision)", "i>f", Strict(|a| ok(a.float(0)))),
    ("{0}::int", "f>i", Strict(|a| nearest_integer(a.float(0)))),
    ("{0}::bool", "i>b", Strict(|a| ok(a.int(0) != 0))),
    ("{0}::int", "b>i", Strict(|a| ok(i64::from(a.0[0] == Value::Bool(true))))),
];

fn whole(exact: i128) -> Answer {
    i64::try_from(exact).map(Value::Integer).or(Err(ARITHMETIC))
}

fn remainder(a: &Args) -> Answer {
    whole(a.int(0).checked_rem(a.int(1)).ok_or(ARITHMETIC)?)
}

fn unless(is_undefined: bool, answer: Answer) -> Answer {
    if is_undefined { Err(ARITHMETIC) } else { answer }
}

/// An infinity that no operand explains is an overflow.
fn real(a: &Args, result: f64) -> Answer {
    let is_explained = (0..a.0.len()).any(|at| !a.float(at).is_finite());
    unless(result.is_infinite() && !is_explained, ok(result))
}

fn divisor(a: &Args) -> Result<f64, &'static str> {
    Some(a.float(1)).filter(|&it| it != 0.0).ok_or(ARITHMETIC)
}

fn power_of_two(a: &Args) -> Result<i128, &'static str> {
    (0..=63).contains(&a.int(1)).then(|| 2i128.pow(a.int(1) as u32)).ok_or(ARITHMETIC)
}

fn sign(a: &Args) -> Answer {
    ok(a.float(0).partial_cmp(&0.0).map_or(0.0, |order| f64::from(order as i8)))
}

fn power(a: &Args) -> Answer {
    let base = a.float(0);
    let exponent = a.float(1);
    let is_complex = base < 0.0 && exponent.is_finite() && exponent != exponent.floor();
    unless(is_complex || base == 0.0 && exponent < 0.0, real(a, base.powf(exponent)))
}

fn round_thousandths(a: &Args) -> Answer {
    let thousandths = (a.float(0).abs() * 1000.0).round() as i128;
    let unit = 10i128.pow((3 - a.int(1)).max(0) as u32);
    ok((((thousandths + unit / 2) / unit * unit) as f64 / 1000.0).copysign(a.float(0)))
}

pub(super) fn nearest_integer(float: f64) -> Answer {
    unless(float.is_nan(), whole(float.round() as i128))
}
