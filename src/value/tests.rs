//! Tests of values' order, encodings and conversions, and random values for other tests to use.

use fastrand::Rng;
use serde_json::json;

use super::limits::MAX_LEVELS;
use super::*;
use latchwork_storage::error::Error;
use latchwork_storage::sortable::encoded_columns;

const INTEGERS: [i64; 9] = [i64::MIN, -1, 0, 1, 2, 3, 1 << 53, (1 << 53) + 1, i64::MAX];
const FLOATS: [f64; 10] =
    [-1e300, i64::MIN as f64, -0.0, 0.0, 0.1, 1.0, 2.5, 3.0, (1u64 << 53) as f64, i64::MAX as f64];

pub(crate) fn pick<T: Clone>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}

fn random_text(rng: &mut Rng) -> String {
    let long = "x".repeat(70);
    (0..rng.usize(..3))
        .map(|_| pick(rng, &["a", "a", "b", "\0", "\u{1}", "é", "%", &long]))
        .collect()
}

fn random_json(rng: &mut Rng, levels: u8) -> Json {
    let count = rng.usize(..3);
    match rng.u8(..if levels == 0 { 5 } else { 10 }) {
        0 => pick(rng, &[json!(null), json!(true), json!(false), json!(u64::MAX)]),
        1 => pick(rng, &INTEGERS).into(),
        2 => pick(rng, &FLOATS).into(),
        3 | 4 => random_text(rng).into(),
        5 | 6 => (0..count).map(|_| random_json(rng, levels - 1)).collect(),
        _ => (0..count).map(|_| (random_text(rng), random_json(rng, levels - 1))).collect(),
    }
}

/// Returns a random value of type `of`, drawn from so few that two are often equal.
pub(crate) fn random_value(rng: &mut Rng, of: &Type) -> Value {
    match of {
        _ if rng.u8(..10) == 0 => Value::Null,
        Type::Bool => rng.bool().into(),
        Type::Integer => pick(rng, &INTEGERS).into(),
        Type::Float if rng.u8(..5) == 0 => pick(rng, &[f64::NAN, -f64::NAN, f64::INFINITY]).into(),
        Type::Float => pick(rng, &FLOATS).into(),
        Type::Text => random_text(rng).into(),
        Type::Bytes => Value::Bytes((0..rng.u8(..4)).map(|_| pick(rng, &[0, 1, 255])).collect()),
        Type::Json => random_json(rng, 2).into(),
        Type::Array(of) => Value::Array((0..rng.u8(..4)).map(|_| random_value(rng, of)).collect()),
    }
}

fn random_type(rng: &mut Rng) -> Type {
    let name = pick(rng, &["bool", "integer", "float", "text", "bytes", "json"]);
    (name.to_owned() + pick(rng, &["", "", "[]", "[][]"])).parse().unwrap()
}

#[test]
fn keys_sort_as_values_do() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..50_000 {
        let of = random_type(rng);
        let left = random_value(rng, &of);
        let right = random_value(rng, &of);
        let order = right.is_null().cmp(&left.is_null()).then_with(|| left.compare(&right));
        assert_eq!(left.key().cmp(&right.key()), order, "{left} and {right}");
        let both = [left.key(), right.key()];
        assert_eq!(encoded_columns(&both.concat()).collect::<Vec<_>>(), both);
    }
}

#[test]
fn the_order_is_postgresqls() {
    let json = json!([
        null, "", "a", -1, 0.5, 9007199254740992.0, 9007199254740993u64, u64::MAX, 1e20, false,
        true, [9], [1, 1], {}, {"b": 1}, {"a": 1, "b": 1}
    ]);
    let lists: [Vec<Value>; 3] = [
        json.as_array().unwrap().iter().cloned().map(Value::Json).collect(),
        [f64::NEG_INFINITY, -1.0, -0.0, 1.0, f64::INFINITY, -f64::NAN].map(Value::from).into(),
        [vec![], vec![Some(1)], vec![Some(1), Some(9)], vec![Some(1), None], vec![Some(2)]]
            .map(Value::from)
            .into(),
    ];
    for list in lists {
        assert!(list.is_sorted_by(|left, right| left.key() < right.key()), "{list:?}");
    }
    assert_eq!(Value::from(json!([1, 0])).key(), Value::from(json!([1.0, -0.0])).key());
}

#[test]
fn stored_bytes_never_change() {
    let json = Value::from(json!({"b": [-1, null], "a": "x"}));
    assert_eq!(*json.body(), *b"\x08\x02\x01a\x06\x01x\x01b\x07\x02\x03\x01\x00");
    assert_eq!(*Value::from([Some(true), None]).body(), [7, 2, 2, 0]);
    assert_eq!(Value::from("a\0").key(), b"\x05a\x00\xff\x00\x01");
    assert_eq!(Value::from([true]).key(), [5, 2, 2, 1, 1, 0, 1]);
    assert_eq!(
        Value::from(json!({"a": true, "b": ["a", null]})).elements(),
        [&b"\x01"[..], b"\x10a", b"\x10b", b"\x11\x05a\x00\x01\x04\x01"]
    );
    let lengths = Value::from(["x".repeat(61), "x".repeat(62)]).elements();
    assert_eq!(lengths.iter().map(Vec::len).collect::<Vec<_>>(), [64, 17]);
}

#[test]
fn bodies_round_trip_and_damaged_ones_are_harmless() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..30_000 {
        let of = random_type(rng);
        let value = random_value(rng, &of);
        let other = random_value(rng, &of);
        if value.is_null() || other.is_null() {
            continue;
        }
        let mut body = value.body().into_owned();
        assert!(Value::from_body(&of, (&body).into()).unwrap().is_identical(&value), "{value}");
        assert_eq!(value.is_identical(&other), *other.body() == body, "{value} and {other}");
        assert!(value.measure().unwrap() >= body.len() || value.measure().unwrap() == 0);

        let at = rng.usize(..=body.len());
        let noise: Vec<_> = (0..rng.u8(..12)).map(|_| pick(rng, &[0, 3, 6, 7, 8, 255])).collect();
        body.splice(at..rng.usize(at..=body.len()), noise);
        if let Some(read) = Value::from_body(&of, body.into()) {
            of.admit(read).unwrap();
        }
    }
    assert_eq!(Value::from_body(&Type::Json, [7, 1].repeat(1 << 20).into()), None);
    assert_eq!(Value::from_body(&Type::Json, b"\x07\xff\xff\xff\xff\xff\xff\x7f".into()), None);
}

#[test]
fn a_column_changes_nothing_silently() {
    let refusal =
        |of: &str, value| of.parse::<Type>().unwrap().admit(value).unwrap_err().to_string();
    assert_eq!(
        Type::Float.array().admit([Some(1), None].into()).unwrap(),
        [Some(1.0), None].into()
    );
    assert_eq!(refusal("real", i64::MAX.into()), "no float is exactly 9223372036854775807");
    assert_eq!(refusal("INT", 1.0.into()), "expected integer, found a float");
    assert_eq!(refusal("jsonb", "{}".into()), "expected json, found text");
    assert_eq!(refusal("text []", [1].into()), "expected text, found an integer");
    assert_eq!(refusal("blob", vec![0u8; MAX_BYTES + 1].into()), "a value is limited to 512 MiB");
}

#[test]
fn whatever_depth_is_admitted_can_be_read() {
    let nested = |levels| Value::Json((0..levels).fold(Json::Null, |inner, _| vec![inner].into()));
    let deepest = Type::Json.admit(nested(MAX_LEVELS)).unwrap();
    assert_eq!(Value::from_body(&Type::Json, deepest.body()), Some(deepest));
    for levels in [MAX_LEVELS + 1, 200_000] {
        assert!(matches!(Type::Json.admit(nested(levels)), Err(Error::LimitReached(_))));
    }
}

#[test]
fn rust_values_convert_exactly_or_not_at_all() {
    let row = (1u8, "a", b"b", None::<f64>, vec![1.5]).into_values();
    assert_eq!(Value::from(row.clone()).to_string(), "ARRAY[1, 'a', X'62', NULL, ARRAY[1.5]]");
    assert_eq!(f64::from_value(&row[0]).unwrap(), 1.0);
    assert_eq!(<[u8; 1]>::from_value(&row[2]).unwrap(), *b"b");
    assert_eq!(Option::<String>::from_value(&row[3]).unwrap(), None);
    assert_eq!(Vec::<f64>::from_value(&row[4]).unwrap(), [1.5]);
    assert_eq!(u8::from_value(&256.into()).unwrap_err().to_string(), "cannot read 256 as u8");
    assert_eq!(f32::from_value(&0.1.into()).unwrap_err().to_string(), "cannot read 0.1 as f32");
    assert_eq!(i64::from_value(&row[3]).unwrap_err().to_string(), "cannot read null as i64");
}

#[test]
fn a_body_may_be_exactly_as_long_as_the_limit() {
    // Zeroed memory that is never touched costs nothing.
    let read = |length| Value::from_body(&Type::Bytes, vec![0; length].into()).is_some();
    assert_eq!([super::MAX_BYTES, super::MAX_BYTES + 1].map(read), [true, false]);
}

#[test]
fn json_text_is_accepted_and_read_as_serde_json_does() {
    let pieces = [
        "[",
        "[",
        "]",
        "]",
        "{\"a\":",
        "{",
        "}",
        "}",
        ",",
        ",",
        ":",
        " ",
        "\n",
        "\u{c}",
        "\"a\"",
        "\"",
        "\"é\\n\"",
        "\"\\ud83d\\ude00\"",
        "\"\\ud83d\"",
        "\"\t\"",
        "null",
        "true",
        "false",
        "nul",
        "0",
        "1",
        "-",
        "+",
        ".5",
        ".",
        "e2",
        "E-2",
        "18446744073709551615",
    ];
    let rng = &mut Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..100_000 {
        let text =
            String::from_iter((0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]));
        let expected = serde_json::from_str(&text).ok().map(Value::Json);
        match (Value::parse_json_rounding(&text), expected.filter(|json| json.measure().is_ok())) {
            (Ok(found), Some(expected)) if found.is_identical(&expected) => accepted += 1,
            // These can be integers to us, and are floats to serde_json.
            (Ok(found), Some(expected))
                if (text.contains("e2") || text.contains("-0"))
                    && found.compare(&expected).is_eq() => {}
            (Err(_), None) => {}
            (found, expected) => panic!("{text:?} is {found:?}, not {expected:?}"),
        }
    }
    assert!(accepted > 1000, "{accepted}");
}
