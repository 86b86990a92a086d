//! Arithmetic operators and mathematical functions.

use super::ArgumentType::{Float, Integer};
use super::{Args, ArgumentType, Builtin, form};
use crate::expr::out_of_range;
use crate::value::{Value, round_decimal};
use latchwork_storage::error::Result;

const INTEGERS: &[ArgumentType] = &[Integer, Integer];
const FLOATS: &[ArgumentType] = &[Float, Float];

pub(super) const FORMS: &[Builtin] = &[
    form("+", INTEGERS, Integer, |a| whole(a.integer(0).checked_add(a.integer(1)))),
    form("-", INTEGERS, Integer, |a| whole(a.integer(0).checked_sub(a.integer(1)))),
    form("*", INTEGERS, Integer, |a| whole(a.integer(0).checked_mul(a.integer(1)))),
    form("/", INTEGERS, Integer, |a| whole(a.integer(0).checked_div(divisor(a.integer(1))?))),
    form("% mod", INTEGERS, Integer, |a| {
        Ok(a.integer(0).wrapping_rem(divisor(a.integer(1))?).into())
    }),
    form("&", INTEGERS, Integer, |a| Ok((a.integer(0) & a.integer(1)).into())),
    form("|", INTEGERS, Integer, |a| Ok((a.integer(0) | a.integer(1)).into())),
    form("#", INTEGERS, Integer, |a| Ok((a.integer(0) ^ a.integer(1)).into())),
    form("<<", INTEGERS, Integer, |a| Ok((a.integer(0) << shift(a.integer(1))?).into())),
    form(">>", INTEGERS, Integer, |a| Ok((a.integer(0) >> shift(a.integer(1))?).into())),
    form("~", &[Integer], Integer, |a| Ok((!a.integer(0)).into())),
    form("-", &[Integer], Integer, |a| whole(a.integer(0).checked_neg())),
    form("+ round floor ceil ceiling trunc", &[Integer], Integer, |a| Ok(a.integer(0).into())),
    form("abs", &[Integer], Integer, |a| whole(a.integer(0).checked_abs())),
    form("sign", &[Integer], Integer, |a| Ok(a.integer(0).signum().into())),
    form("+", FLOATS, Float, |a| real(a, a.float(0) + a.float(1))),
    form("-", FLOATS, Float, |a| real(a, a.float(0) - a.float(1))),
    form("*", FLOATS, Float, |a| real(a, a.float(0) * a.float(1))),
    form("/", FLOATS, Float, |a| real(a, a.float(0) / divisor(a.float(1))?)),
    form("% mod", FLOATS, Float, |a| real(a, a.float(0) % divisor(a.float(1))?)),
    form("^ power pow", FLOATS, Float, power),
    form("-", &[Float], Float, |a| Ok((-a.float(0)).into())),
    form("+", &[Float], Float, |a| Ok(a.float(0).into())),
    form("abs", &[Float], Float, |a| Ok(a.float(0).abs().into())),
    form("sign", &[Float], Float, |a| Ok(sign(a.float(0)).into())),
    form("round", &[Float], Float, |a| real(a, a.float(0).round())),
    form("round", &[Float, Integer], Float, |a| real(a, round_decimal(a.float(0), a.integer(1)))),
    form("floor", &[Float], Float, |a| real(a, a.float(0).floor())),
    form("ceil ceiling", &[Float], Float, |a| real(a, a.float(0).ceil())),
    form("trunc", &[Float], Float, |a| real(a, a.float(0).trunc())),
    form("exp", &[Float], Float, |a| real(a, libm::exp(a.float(0)))),
    form("ln", &[Float], Float, |a| logarithm(a, libm::log)),
    form("log log10", &[Float], Float, |a| logarithm(a, libm::log10)),
    form("sqrt", &[Float], Float, |a| match a.float(0) {
        ..0.0 => Err(out_of_range("a negative number has no square root")),
        float => real(a, float.sqrt()),
    }),
];

/// Turns the result of checked integer arithmetic into a value, or an overflow error.
fn whole(result: Option<i64>) -> Result<Value> {
    result.map(Value::Integer).ok_or_else(|| out_of_range("integer overflow"))
}

/// Turns a float result into a value. An infinite result from finite arguments is an overflow
/// error.
fn real(args: Args, result: f64) -> Result<Value> {
    if result.is_infinite() && (0..args.0.len()).all(|at| args.float(at).is_finite()) {
        return Err(out_of_range("float overflow"));
    }
    // Processors differ in which NaN they produce, so always return the same one.
    Ok(Value::Float(if result.is_nan() { f64::NAN } else { result }))
}

fn divisor<T: Default + PartialEq>(number: T) -> Result<T> {
    if number == T::default() { Err(out_of_range("division by zero")) } else { Ok(number) }
}

fn shift(bits: i64) -> Result<i64> {
    if (0..64).contains(&bits) { Ok(bits) } else { Err(out_of_range("a shift is by 0 to 63 bits")) }
}

fn sign(float: f64) -> f64 {
    if float == 0.0 || float.is_nan() { 0.0 } else { float.signum() }
}

/// Raises to a power. It uses `libm`, because the last digit of `powf` differs between platforms.
fn power(args: Args) -> Result<Value> {
    let base = args.float(0);
    let exponent = args.float(1);
    if base == 0.0 && exponent < 0.0 || base < 0.0 && exponent.fract().abs() > 0.0 {
        return Err(out_of_range("the power is undefined"));
    }
    real(args, libm::pow(base, exponent))
}

fn logarithm(args: Args, log: fn(f64) -> f64) -> Result<Value> {
    match args.float(0) {
        ..=0.0 => Err(out_of_range("only a positive number has a logarithm")),
        float => real(args, log(float)),
    }
}
