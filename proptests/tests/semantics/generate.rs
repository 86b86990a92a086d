//! Random values, drawn from few enough that they often meet, and often at an edge.

use fastrand::Rng;
use latchwork::serde_json::{Value as Json, json};
use latchwork::{Type, Value};

use crate::support::pick;

const EXACT: i64 = 1 << 53;

pub(crate) fn array_of(element: Type) -> Type {
    Type::Array(Box::new(element))
}

pub(crate) fn types() -> Vec<Type> {
    let names = "bool int float text bytes json bool[] int[] float[] text[] bytes[] json[] int[][]";
    names.split(' ').map(|name| name.parse().unwrap()).collect()
}

pub(crate) fn text_of(rng: &mut Rng, alphabet: &str, most: usize) -> String {
    let alphabet = Vec::from_iter(alphabet.chars());
    (0..rng.usize(..=most)).map(|_| pick(rng, &alphabet)).collect()
}

pub(crate) fn noise(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

pub(crate) fn key(rng: &mut Rng) -> String {
    pick(rng, &["a", "b", "c"]).into()
}

fn integer(rng: &mut Rng) -> i64 {
    let edges = [i64::MIN, i64::MIN + 1, i64::MAX, i64::MAX - 1, EXACT, EXACT + 1, -EXACT - 1];
    match rng.u8(..8) {
        0 => pick(rng, &edges),
        1 => pick(rng, &[63, 64, 255, 256, -129, (1 << 31) - 1, 1 << 31, -(1 << 31) - 1]),
        _ => rng.i64(-3..=4),
    }
}

fn float(rng: &mut Rng) -> f64 {
    let sign = pick(rng, &[1.0, -1.0]);
    match rng.u8(..8) {
        0 => sign * pick(rng, &[0.0, f64::INFINITY, f64::NAN, f64::MAX, 5e-324]),
        1 => sign * pick(rng, &[EXACT as f64, i64::MAX as f64, 1e15, 9e14, 1e-4, 9.5e-5, 1e100]),
        _ => f64::from(rng.i8(-6..=8)) / 2.0,
    }
}

pub(crate) fn json(rng: &mut Rng, depth: u8) -> Json {
    match rng.u8(..if depth == 0 { 6 } else { 16 }) {
        0 => pick(rng, &[json!(null), json!(true), json!(false)]),
        1 | 2 => key(rng).into(),
        3 | 4 => pick(rng, &[json!(1), json!(1.0), json!(2), json!(-2.5), json!(0), json!(-0.0)]),
        5 => {
            let whole = [json!(EXACT), json!(EXACT + 1), json!(u64::MAX), json!(u64::MAX - 1)];
            let other = [json!(EXACT as f64), json!(i64::MIN), json!(1e20), json!("\"\n\0é")];
            pick(rng, &[whole, other].concat())
        }
        6..11 => (0..rng.u8(..4)).map(|_| json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (key(rng), json(rng, depth - 1))).collect(),
    }
}

pub(crate) fn present(rng: &mut Rng, of: &Type) -> Value {
    match of {
        Type::Bool => rng.bool().into(),
        Type::Integer => integer(rng).into(),
        Type::Float => float(rng).into(),
        Type::Text => match rng.u8(..8) {
            0 => text_of(rng, "'\"\\{},\n\t\0\u{1}\u{10ffff}ß%_", 3).into(),
            1 => pick(rng, &["null", "NULL", " a ", "  ", "a\0\\\n"]).into(),
            2 | 3 => text_of(rng, "aAéÉ b", 5).into(),
            _ => text_of(rng, "ab", 4).into(),
        },
        Type::Bytes => {
            Vec::from_iter((0..rng.u8(..4)).map(|_| pick(rng, &[0u8, 1, 0xa7, 255]))).into()
        }
        Type::Json => json(rng, 2).into(),
        Type::Array(of) => Value::Array((0..rng.u8(..4)).map(|_| value(rng, of)).collect()),
        other => panic!("no generator for {other}"),
    }
}

pub(crate) fn value(rng: &mut Rng, of: &Type) -> Value {
    if rng.u8(..8) == 0 { Value::Null } else { present(rng, of) }
}
