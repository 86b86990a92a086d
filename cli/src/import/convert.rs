//! Text to a value of a column's type.

use anyhow::{Result, anyhow, bail, ensure};
use latchwork::{Type, Value};

use super::json_parts::{is_valid, parts};
use super::number::{self, Mark, Notation, Number, Sign};
use crate::output::excerpt;

/// As deep as the kernel stores.
const MAX_LEVELS: usize = 127;

/// A value that its type could hold, though not as it was written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Inexact(String);

#[derive(Clone)]
pub(super) struct Conversion {
    pub of: Type,
    /// The user named the type, and so accepts that `007` becomes 7.
    pub is_forced: bool,
    pub notation: Notation,
}

/// Reads one value that is given on the command line, as a cell with no doubt about it is read.
pub(crate) fn read_value(text: &str, of: &Type) -> Result<Value> {
    Conversion { of: of.clone(), is_forced: false, notation: Notation::JSON }.read_text(text)
}

impl Conversion {
    #[inline]
    pub(super) fn read_text(&self, text: &str) -> Result<Value> {
        self.text_as(&self.of, text)
    }

    /// `json` is valid, and is not `null`.
    pub(super) fn read_json(&self, json: &str) -> Result<Value> {
        self.json_as(&self.of, json)
    }

    #[inline]
    fn text_as(&self, of: &Type, text: &str) -> Result<Value> {
        if *of == Type::Text {
            return Ok(text.into());
        }
        let trimmed = text.trim();
        let value = match of {
            _ if trimmed.is_empty() => Some(Value::Null),
            Type::Integer | Type::Float => self.number(of, trimmed)?,
            Type::Bool => boolean(trimmed).map(Value::Bool),
            Type::Bytes => text.strip_prefix("\\x").map_or(Some(text.as_bytes().into()), hex),
            _ if !is_valid(trimmed) => None,
            _ => Some(self.json_as(of, trimmed)?),
        };
        value.ok_or_else(|| anyhow!("\"{}\" is not a valid {of}", excerpt(text)))
    }

    #[inline]
    fn number(&self, of: &Type, written: &str) -> Result<Option<Value>> {
        let Notation { mark, has_groups, has_plus } = self.notation;
        let (sign, signed) = number::with_plain_sign(written);
        let text = if has_groups { number::ungrouped(&signed, mark) } else { (&*signed).into() };
        let exact = number::read(&text).filter(|it| it.mark().is_none_or(|it| it == mark));
        let exact = match (of, exact) {
            (Type::Integer, Some(Number::Integer(whole))) => Some(Value::Integer(whole)),
            (Type::Integer, Some(number)) => number.float().and_then(whole_float),
            (_, number) => number.and_then(Number::float).map(Value::Float),
        };
        if exact.is_some() && sign.is_none_or(|sign| sign == Sign::Plus && has_plus) {
            return Ok(exact);
        }
        let near = exact.or_else(|| match of {
            _ if mark == Mark::Comma && text.contains('.') => None,
            Type::Integer => text.parse().ok().map(Value::Integer),
            _ => (number::with_point(&text, mark).parse::<f64>().ok())
                .filter(|float| float.is_finite())
                .map(Value::Float),
        });
        match near {
            Some(near) if !self.is_forced => {
                bail!(Inexact(format!("\"{}\" would become the {of} {near}", excerpt(written))))
            }
            near => Ok(near),
        }
    }

    fn json_as(&self, of: &Type, json: &str) -> Result<Value> {
        match of {
            Type::Json => {
                if let Some(number) = inexact_number(json)?.filter(|_| !self.is_forced) {
                    bail!(Inexact(format!("JSON would round the number {}", excerpt(number))));
                }
                Ok(Value::parse_json_rounding(json)?)
            }
            _ if json == "null" => Ok(Value::Null),
            _ if json.starts_with('"') => self.text_as(of, &serde_json::from_str::<String>(json)?),
            Type::Array(element) if json.starts_with('[') => {
                let convert = |part| match part {
                    "null" => Ok(Value::Null),
                    json => self.json_as(element, json),
                };
                parts(json).map(convert).collect::<Result<_>>().map(Value::Array)
            }
            Type::Array(_) => bail!("{} is not an array", excerpt(json)),
            _ => Self { notation: Notation::JSON, ..self.clone() }.text_as(of, json),
        }
    }
}

/// Spreadsheets and data frames write whole numbers as `3.0`.
fn whole_float(float: f64) -> Option<Value> {
    (float.fract() == 0.0 && float.abs() < 2f64.powi(53)).then_some(Value::Integer(float as i64))
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
}

fn hex(digits: &str) -> Option<Value> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
    digits.as_bytes().chunks(2).map(byte).collect::<Option<_>>().map(Value::Bytes)
}

/// The first number in valid `json` that storing it would round. Fails if it nests too deeply.
pub(super) fn inexact_number(json: &str) -> Result<Option<&str>> {
    let bytes = json.as_bytes();
    let mut at = 0;
    let mut depth = 0;
    let mut inexact = None;
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => {
                while bytes[at] != b'"' {
                    at += 1 + usize::from(bytes[at] == b'\\');
                }
                at += 1;
            }
            b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|it| b"0123456789.eE+-".contains(it)).count();
                let text = &json[start..at];
                let is_exact = text.parse::<u64>().is_ok() || number::read(text).is_some();
                inexact = inexact.or((!is_exact).then_some(text));
            }
            _ => {}
        }
        ensure!(depth <= MAX_LEVELS, "JSON is limited to {MAX_LEVELS} levels of nesting");
    }
    Ok(inexact)
}
