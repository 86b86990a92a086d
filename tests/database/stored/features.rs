//! What is stored does not depend on the features of serde_json, which any crate in the user's build
//! can turn on. `.ci/check-features` runs these tests with all of them on.

use latchwork::serde_json;

use super::*;

/// Each stored row of `documents`, in the order of its id: JSON as it may be written, and as text.
const DOCUMENTS: [(&str, &str); 8] = [
    (r#"{"$serde_json::private::RawValue":"[1]"}"#, r#"{"$serde_json::private::RawValue": "[1]"}"#),
    (
        r#"[{"\u0024serde_json::private::RawValue":7,"a":1}]"#,
        r#"[{"a": 1, "$serde_json::private::RawValue": 7}]"#,
    ),
    (r#"{"$serde_json::private::Number":"1"}"#, r#"{"$serde_json::private::Number": "1"}"#),
    (
        r#"{"a":{"$serde_json::private::Number":"x"}}"#,
        r#"{"a": {"$serde_json::private::Number": "x"}}"#,
    ),
    (
        r#"{"b":2,"a":{"z":null,"é":true,"y":"\n"},"b":3}"#,
        r#"{"a": {"y": "\n", "z": null, "é": true}, "b": 3}"#,
    ),
    ("[-0, 0, 1.10, 1E2, 1e-999]", "[-0.0, 0, 1.1, 100.0, 0.0]"),
    (
        "[18446744073709551615, -9223372036854775808, 18446744073709551616, -9223372036854775809]",
        "[18446744073709551615, -9223372036854775808, 18446744073709552000, -9223372036854776000.0]",
    ),
    (
        "[0.1000000000000000000001, 1000000000000000000000000000001, 9007199254740993.0]",
        "[0.1, 1000000000000000000000000000000, 9007199254740992.0]",
    ),
];

fn connect() -> (TempDir, Connection) {
    let directory = copy_of(EXPRESSIONS);
    let connection = Database::open(&directory, &quick()).unwrap().connect();
    (directory, connection)
}

fn documents(filter: &str) -> Query {
    Query::new("documents").filter(filter)
}

#[test]
fn json_has_the_stored_keys_and_hash_codes_however_it_was_read() {
    let (_directory, mut connection) = connect();
    let mut transaction = connection.begin().unwrap();
    for (id, (written, text)) in (0..).zip(DOCUMENTS) {
        // These numbers were stored as floats, but are now read as integers or refused.
        let readable = if id < 5 { written } else { text };
        let mut readings = vec![Value::parse_json(readable).unwrap()];
        // The user's own reading has the order and the digits that the features keep.
        if !written.contains("serde_json") {
            readings.push(Value::Json(serde_json::from_str(written).unwrap()));
        }
        for doc in readings {
            for index in ["doc_tree", "doc_hash"] {
                assert_eq!(values_of(transaction.get(index, &doc))[0], id.into(), "{written}");
            }
            let alike = documents("doc @> $1 AND $1::text = $2").bind(&doc).bind(text);
            assert_eq!(column(transaction.query(&alike).unwrap(), "id"), [id], "{written}");
            assert_eq!(transaction.update("doc_hash", &doc, [("doc", &doc)]).unwrap().rows, 1);
            assert_eq!(values_of(transaction.get("doc_text", text))[0], id.into(), "{written}");
        }
        let row = documents("doc = $1::json").bind(readable);
        transaction.update_where(&row, ["doc = (('[' || $1 || ']')::json[])[1]"]).unwrap();
        assert_eq!(values_of(transaction.get("doc_text", text))[0], id.into(), "{written}");
    }
    transaction.commit().unwrap();
    assert_eq!(connection.check().unwrap(), []);
}

#[test]
fn a_number_beyond_a_float_is_never_stored() {
    let (_directory, mut connection) = connect();
    let mut transaction = connection.begin().unwrap();
    let cast = documents("doc = $1::json").bind("[1e999]");
    assert!(matches!(transaction.count(&cast), Err(Error::TypeMismatch(_))));
    // Only `arbitrary_precision` can hold it.
    if let Ok(doc) = serde_json::from_str::<serde_json::Value>("[1e999]") {
        assert_fails(transaction.insert("documents", (9, doc)), "beyond the range of a float");
    }
}

#[test]
fn a_literal_and_an_edit_of_json_have_one_text() {
    let (_directory, mut connection) = connect();
    let transaction = connection.begin().unwrap();
    for (expression, text) in [
        ("7 / 2", "3"),
        ("7. / 2", "3.5"),
        ("7e0 / 2", "3.5"),
        ("1_000 + .5", "1000.5"),
        ("-0.0", "-0"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("(ARRAY[1, 2, 3])[2:3]", "{2,3}"),
        ("'[-0, 1.10, 1E2, 1e-999, 0.1000000000000000000001]'::json", "[0, 1.1, 100, 0.0, 0.1]"),
        ("to_jsonb(1e2)", "100"),
        (r#"'{"c": 1, "b": 2}'::json || '{"a": 3}'"#, r#"{"a": 3, "b": 2, "c": 1}"#),
        (r#"'{"a": 1, "b": 2, "c": 3}'::json #- '{a}'"#, r#"{"b": 2, "c": 3}"#),
    ] {
        let query = documents(&format!("id = 0 AND ({expression})::text = $1")).bind(text);
        assert_eq!(transaction.count(&query).unwrap(), 1, "{expression}");
    }
}
