//! Values and users' words as text that is safe to show.

use std::borrow::Cow;
use std::fmt::Write;

use latchwork::Value;

/// Controls, and what reorders or breaks a line.
fn is_harmful(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        match is_harmful(character) {
            true => shown.push_str(&escape(character)),
            false => shown.push(character),
        }
    }
    shown.into()
}

/// With `\n` or `\u{1b}` in place of each character that a terminal would act on.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    escaped(text, |character| character.escape_default().to_string())
}

/// The same value, for JSON on one line. Its encoder leaves some controls as they are.
pub(crate) fn harmless_json(json: &str) -> Cow<'_, str> {
    escaped(json, |character| format!("\\u{:04x}", u32::from(character)))
}

/// The start of `text`, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARACTERS: usize = 80;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As `import` reads it back. Null is empty.
pub(super) fn of_value(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Text(text) => text.into(),
        Value::Bool(value) => value.to_string().into(),
        Value::Integer(value) => value.to_string().into(),
        Value::Float(value) => of_float(*value).into(),
        Value::Bytes(bytes) => {
            let mut text = String::from("\\x");
            bytes.iter().for_each(|byte| _ = write!(text, "{byte:02x}"));
            text.into()
        }
        other => super::json::of_value(other).to_string().into(),
    }
}

/// Always with a point, so that it is not taken for an integer or a code.
fn of_float(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().replace("inf", "Infinity");
    }
    let text = Value::Float(value).to_string();
    if text.contains('.') { text } else { text.replace('e', ".0e") }
}
