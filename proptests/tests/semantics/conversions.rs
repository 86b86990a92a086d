//! Between values, Rust types, literals and text.

use latchwork::serde_json::{Value as Json, json};
use latchwork::{FromValue, IntoValues, Query, Type, Value};

use crate::generate::{self, types};
use crate::support::{
    ARITHMETIC, INVALID, MISMATCH, OK, cases, count, exactly, filled, filter, kind, pick,
};

/// `expected` is what the value should read as, if it should.
fn reads<T: FromValue + std::fmt::Debug>(value: &Value, expected: Option<T>) {
    let found = T::from_value(value);
    assert_eq!(kind(&found), if expected.is_some() { OK } else { MISMATCH }, "{value:?}");
    assert_eq!(exactly(&found.ok()), exactly(&expected), "{value:?}");
}

#[test]
fn a_value_reads_only_as_a_type_that_holds_it_exactly() {
    let seen = cases(600, |rng, seen| {
        let of = pick(rng, &types()[..8]);
        let value = &generate::value(rng, &of);
        let whole = if let Value::Integer(it) = *value { Some(it) } else { None };
        let fits_in = |bits: u32| {
            whole.filter(|it| 64 - it.unsigned_abs().leading_zeros() <= bits + it.trailing_zeros())
        };
        let float = if let Value::Float(it) = *value { Some(it) } else { None };
        reads(value, whole);
        reads(value, whole.and_then(|it| u8::try_from(it).ok()));
        reads(value, whole.and_then(|it| i32::try_from(it).ok()));
        reads(value, whole.and_then(|it| u64::try_from(it).ok()));
        reads(value, float.or(fits_in(53).map(|it| it as f64)));
        let is_short =
            |it: &f64| !it.is_finite() || *it == 0.0 || it.to_bits().trailing_zeros() >= 29;
        reads(
            value,
            float.filter(is_short).map(|it| it as f32).or(fits_in(24).map(|it| it as f32)),
        );
        reads(value, if let Value::Bool(it) = value { Some(*it) } else { None });
        reads(value, if let Value::Text(it) = value { Some(it.clone()) } else { None });
        reads(value, if let Value::Json(it) = value { Some(it.clone()) } else { None });
        let bytes = if let Value::Bytes(it) = value { Some(it.clone()) } else { None };
        reads(value, bytes.clone().and_then(|it| <[u8; 2]>::try_from(it).ok()));
        reads(value, bytes);
        reads(value, if let Value::Array(it) = value { Some(it.clone()) } else { None });
        reads(value, Some(value.clone()));
        reads(value, if value.is_null() { Some(None) } else { whole.map(Some) });
        seen.note(format!("{of} {}", whole.is_some() && fits_in(53).is_none()));
    });
    seen.expect(&[
        "integer true",
        "integer false",
        "float false",
        "bytes false",
        "integer[] false",
    ]);
}

#[test]
fn rust_values_become_the_values_that_they_spell() {
    use Value::{Array, Bytes, Integer, Null, Text};
    cases(20, |rng, _| {
        let n = rng.i64(..);
        let bytes = [rng.u8(..), rng.u8(..)];
        let one = vec![Integer(n)];
        let list = [Integer(n), Null];
        for values in [
            n.into_values(),
            Some(n).into_values(),
            (n,).into_values(),
            Integer(n).into_values(),
            (&one[0]).into_values(),
            (&one).into_values(),
            one[..].into_values(),
        ] {
            assert_eq!(values, one);
        }
        for value in
            [bytes.into(), (&bytes).into(), bytes[..].into(), bytes.into_values().remove(0)]
        {
            assert_eq!(Bytes(bytes.to_vec()), value);
        }
        assert_eq!((n, None::<bool>).into_values(), list);
        assert_eq!(Value::from([Some(n), None]), Array(list.to_vec()));
        assert_eq!(Vec::<Option<i64>>::from_value(&Array(list.to_vec())).unwrap(), [Some(n), None]);
        assert_eq!(
            (n.to_string(), json!(n)).into_values(),
            [Text(n.to_string()), Value::Json(Json::from(n))]
        );
        assert_eq!(().into_values(), []);
    });
}

#[test]
fn a_column_admits_its_own_type_and_names_what_it_refuses() {
    let nouns = ["a bool", "an integer", "a float", "text", "bytes", "JSON", "an array"];
    let samples: [Value; 7] = [
        true.into(),
        7.into(),
        7.5.into(),
        "7".into(),
        [7u8].into(),
        json!(7).into(),
        [true].into(),
    ];
    for (place, of) in types()[..7].iter().enumerate() {
        let mut connection = filled(&[("k", of.clone())], &[]);
        let mut transaction = connection.begin().unwrap();
        for (at, value) in samples.iter().enumerate() {
            let outcome = transaction.insert("t", (0, value));
            assert_eq!(
                outcome.is_ok(),
                at == place || (at, of) == (1, &Type::Float),
                "{value} in {of}"
            );
            let is_named = |text: String| text.contains("\"k\"") && text.ends_with(nouns[at]);
            assert!(
                outcome.err().is_none_or(|error| is_named(error.to_string())),
                "{value} in {of}"
            );
        }
        let row = transaction.query(&Query::new("t")).unwrap().next().unwrap().unwrap();
        assert!(
            row.get::<Vec<String>>("id")
                .unwrap_err()
                .to_string()
                .contains("\"id\": cannot read 0 ")
        );
        assert_eq!(kind(&row.get::<Value>("K")), "NotFound");
        assert_eq!(exactly(&row), format!("{{\"id\": Integer(0), \"k\": {:?}}}", row.values()[1]));
    }
    let mut connection = filled(&[("k", Type::Float)], &[vec![Value::Null]]);
    let mut transaction = connection.begin().unwrap();
    for (integer, expected) in
        [(1i64 << 53, OK), ((1 << 53) + 1, MISMATCH), (i64::MIN, OK), (i64::MAX, MISMATCH)]
    {
        assert_eq!(kind(&transaction.insert("t", (1, integer))), expected);
        let query = filter("id = 0").bind(integer);
        assert_eq!(kind(&transaction.update_where(&query, ["k = id + $1"])), expected);
    }
}

#[test]
fn a_literal_is_printable_and_means_its_value() {
    let mut connection = filled(&[], &[vec![]]);
    let seen = cases(400, |rng, seen| {
        let of = if rng.bool() { Type::Text } else { pick(rng, &types()) };
        let value = generate::value(rng, &of);
        let literal = value.to_string();
        assert!(!literal.contains(char::is_control), "{literal:?}");
        let query = filter(format!("({literal})::{of}::text IS NOT DISTINCT FROM $1::{of}::text"));
        assert_eq!(count(&mut connection, &query.bind(&value)).unwrap(), 1, "{literal}");
        seen.note(literal.split('\'').next().unwrap());
    });
    seen.expect(&["U&", "E", "X", ""]);
}

#[test]
fn text_is_read_in_each_documented_spelling() {
    let mut connection = filled(&[], &[vec![]]);
    let mut read = |text: &str, of: &str, literal: &str| {
        let query = filter(format!("$1::{of}::text = ({literal})::text")).bind(text);
        let passed = count(&mut connection, &query);
        assert!(passed.as_ref().map_or(true, |&count| count == 1), "{text:?} is not {literal}");
        kind(&passed)
    };
    for (of, literal, texts) in [
        ("boolean", "TRUE", &["true", "T", " yes ", "y", "ON", "1"][..]),
        ("bool", "FALSE", &["FALSE", "f", "no", "N", "off", "0"]),
        ("bigint", "-1_000", &["-1000", " -01000\n"]),
        ("real", "1e3", &["1000", " +1E3 ", "1000.0"]),
        ("double precision", "'-Infinity'", &["-inf", "-Infinity"]),
        ("blob", "X'5cA0'", &["\\x5ca0", "\\x5CA0"]),
        ("bytea", "X'6162'", &["ab"]),
        (
            "int4[]",
            "ARRAY[1, NULL]",
            &["{1,NULL}", " { 1 , null } ", "[1, null]", "{\"1\",NULL}", "[\"1\", null]"],
        ),
        ("float8[]", "ARRAY[1, 2.5]", &["{1,2.5}", "[1, 2.5]"]),
        ("bool[]", "ARRAY[TRUE]", &["{t}", "[true]"]),
        (
            "string[]",
            "ARRAY['a b', 'null', '\"']",
            &["{ a b ,\"null\",\"\\\"\"}", "[\"a b\", \"null\", \"\\\"\"]"],
        ),
        ("jsonb[]", "ARRAY['\"a\"'::json, '[1]', 'true']", &["[\"a\", [1], true]"]),
        (
            "int2[][]",
            "ARRAY[ARRAY[1], ARRAY[], NULL]",
            &["{{1},{},NULL}", "[[1], [], null]", "{\"{1}\", { } ,NULL}"],
        ),
    ] {
        texts.iter().for_each(|text| assert_eq!(read(text, of, literal), OK, "{text:?} as {of}"));
    }
    for (of, expected, texts) in [
        ("bool", MISMATCH, &["", "2", "tr"][..]),
        ("int", MISMATCH, &["", "1.0", "1 1", "x"]),
        ("int", ARITHMETIC, &["9223372036854775808", "-9223372036854775809"]),
        ("float", MISMATCH, &["", "1e"]),
        ("float", ARITHMETIC, &["1e309", "-1e309"]),
        ("bytes", MISMATCH, &["\\x0", "\\xg0", "\\x0g"]),
        ("json", MISMATCH, &["", "{", "a"]),
        (
            "int[]",
            MISMATCH,
            &[
                "1",
                "{",
                "{1",
                "{1,}",
                "{,1}",
                "{1}}",
                "{\"1\"\"2\"}",
                "{{1}}",
                "[[1]]",
                "[1.5]",
                "[{}]",
            ],
        ),
        ("text[]", MISMATCH, &["{a,,b}", "{\"a}", "{{a}}", "[1]"]),
        ("date", INVALID, &[""]),
        ("numeric", INVALID, &["1"]),
        ("decimal[]", INVALID, &["{1}"]),
        ("varchar(3)", INVALID, &[""]),
    ] {
        texts
            .iter()
            .for_each(|text| assert_eq!(read(text, of, "NULL"), expected, "{text:?} as {of}"));
    }
}

#[test]
fn each_spelling_of_a_type_names_it() {
    for (of, spellings) in types().iter().zip([
        "bool,boolean",
        "integer,int,bigint,smallint,int2,int4,int8",
        "float,real,double precision,float4,float8",
        "text,varchar,string",
        "bytes,bytea,blob",
        "json,jsonb",
    ]) {
        assert_eq!(Some(&*of.to_string()), spellings.split(',').next());
        for spelling in spellings.split(',') {
            let array = format!(" {} [] ", spelling.to_uppercase()).parse::<Type>().unwrap();
            assert_eq!(
                (array.to_string(), array),
                (format!("{of}[]"), generate::array_of(of.clone()))
            );
        }
    }
}
