//! Rows as JSON Lines.

use std::io::{self, Write};

use latchwork::Value;
use serde_json::Value as Json;

use super::text;

/// What JSON has no form for becomes a string: bytes, NaN and the infinities.
pub(super) fn of_value(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(value) => (*value).into(),
        Value::Integer(value) => (*value).into(),
        Value::Float(value) if value.is_finite() => (*value).into(),
        Value::Float(_) | Value::Text(_) | Value::Bytes(_) => text::of_value(value).into(),
        Value::Json(json) => json.clone(),
        Value::Array(elements) => elements.iter().map(of_value).collect(),
        other => other.to_string().into(),
    }
}

pub(crate) struct JsonLines {
    /// In quotes.
    keys: Vec<String>,
}

impl JsonLines {
    pub(crate) fn new(names: &[&str]) -> Self {
        Self { keys: names.iter().map(|&name| Json::from(name).to_string()).collect() }
    }

    /// The members are in the order of the columns.
    pub(crate) fn write_row(&self, out: &mut impl Write, row: &[Value]) -> io::Result<()> {
        let mut line = Vec::new();
        for (key, value) in self.keys.iter().zip(row) {
            write!(line, "{}{key}:", if line.is_empty() { '{' } else { ',' })?;
            serde_json::to_writer(&mut line, &of_value(value))?;
        }
        writeln!(out, "{}}}", text::harmless_json(&String::from_utf8_lossy(&line)))
    }
}
