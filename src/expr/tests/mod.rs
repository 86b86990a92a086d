//! Tests of expressions, and the sample columns and row that they share.

mod limits;
mod lists;
mod meaning;
mod plans;
mod versions;

use serde_json::json;

use super::{Expr, Scope};
use crate::value::{IntoValues, Type, Value};
use latchwork_storage::error::Result;

fn columns_of(list: &[(&str, &str)]) -> Vec<(String, Type)> {
    list.iter().map(|&(name, of)| (name.into(), of.parse().unwrap())).collect()
}

fn columns() -> Vec<(String, Type)> {
    columns_of(&[
        ("i", "integer"),
        ("n", "integer"),
        ("f", "float"),
        ("t", "text"),
        ("b", "bool"),
        ("y", "bytes"),
        ("doc", "json"),
        ("arr", "integer[]"),
        ("tags", "text[]"),
    ])
}

fn row() -> Vec<Value> {
    let doc = json!({"a": 1, "b": [1, "x", {"c": null}], "s": "hi"});
    (7, None::<i64>, 2.5, "Héllo", true, [0u8, 255], doc, [3, 1, 2], [Some("x"), None])
        .into_values()
}

fn parse_with(text: &str, parameters: impl IntoValues) -> Result<Expr> {
    Expr::parse(text, &Scope { columns: &columns(), parameters: &parameters.into_values() })
}

/// Evaluates the expression for [`row`]. Returns its value as a SQL literal, or its error as
/// `Kind: message`.
fn outcome(expr: Result<Expr>) -> String {
    let value = expr.and_then(|expr| {
        let value = expr.evaluate(&row())?.into_owned();
        let admitted = expr.value_type().map_or(Value::Null, |of| of.admit(value.clone()).unwrap());
        assert!(admitted.is_identical(&value), "{value} is not of the type declared");
        Ok(value)
    });
    match value {
        Ok(value) => value.to_string(),
        Err(error) => format!("{}: {error}", format!("{error:?}").split('(').next().unwrap()),
    }
}
