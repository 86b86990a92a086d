//! Formats values as SQL literals, and shortens users' text for error messages.

use std::fmt::{self, Write};

use super::Value;
use super::float_text::float_literal;
use super::json::text_up_to;

/// Returns the start of `text`, with control characters escaped so that it is safe to print on a
/// terminal.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARACTERS: usize = 120;
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_CHARACTERS) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown.extend(characters.next().map(|_| "..."));
    shown
}

/// Writes `text` as a SQL string literal, using an escaped form if it has control characters.
fn write_quoted(out: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let has_escapes = text.contains(char::is_control);
    // An `E'...'` string cannot hold a NUL character, so that needs the `U&'...'` form.
    let has_zero = text.contains('\0');
    out.write_str(if has_zero {
        "U&'"
    } else if has_escapes {
        "E'"
    } else {
        "'"
    })?;
    for character in text.chars() {
        match character {
            '\'' => out.write_str("''")?,
            '\\' if has_escapes => out.write_str("\\\\")?,
            _ if has_zero && character.is_control() => {
                write!(out, "\\{:04x}", u32::from(character))?
            }
            '\n' => out.write_str("\\n")?,
            '\t' => out.write_str("\\t")?,
            _ if character.is_control() => write!(out, "\\u{:04x}", u32::from(character))?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char('\'')
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("NULL"),
            Self::Bool(value) => out.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Integer(value) => write!(out, "{value}"),
            Self::OutOfRange(value) => write!(out, "{value}"),
            Self::Float(value) if value.is_finite() => out.write_str(&float_literal(*value)),
            Self::Float(value) if value.is_nan() => out.write_str("'NaN'::float"),
            Self::Float(value) if *value > 0.0 => out.write_str("'Infinity'::float"),
            Self::Float(_) => out.write_str("'-Infinity'::float"),
            Self::Text(text) => write_quoted(out, text),
            Self::Bytes(bytes) => {
                out.write_str("X'")?;
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
                out.write_char('\'')
            }
            Self::Json(json) => {
                write_quoted(out, &text_up_to(json, usize::MAX))?;
                out.write_str("::json")
            }
            Self::Array(elements) => {
                out.write_str("ARRAY[")?;
                for (at, element) in elements.iter().enumerate() {
                    write!(out, "{}{element}", if at == 0 { "" } else { ", " })?;
                }
                out.write_char(']')
            }
        }
    }
}
