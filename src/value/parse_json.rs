//! Parses JSON text, with the same result whichever features of serde_json are on.
//!
//! serde_json's own parser for a `Value` cannot be used. With `raw_value` or `arbitrary_precision`,
//! it gives a special meaning to an object whose first key is `$serde_json::private::RawValue` or
//! `$serde_json::private::Number`, and any crate in the user's build can turn those features on. So
//! this module parses arrays and objects itself, and leaves only strings and numbers to serde_json.

use std::fmt::Display;

use super::json::float_as_json;
use super::limits::{MAX_LEVELS, too_deep};
use super::{Json, Value, excerpt};
use latchwork_storage::error::{Details, Error, Result};

impl Value {
    /// Reads JSON text, as the cast `::json` does. Unlike that of `serde_json::from_str`, the
    /// result does not depend on which features of serde_json are on, and an integer that would
    /// lose digits is refused.
    ///
    /// ```
    /// use latchwork::{Value, serde_json::json};
    ///
    /// assert_eq!(Value::parse_json(r#"{"a": [1, 2.50]}"#)?, Value::Json(json!({"a": [1, 2.5]})));
    /// # Ok::<(), latchwork::Error>(())
    /// ```
    pub fn parse_json(text: &str) -> Result<Self> {
        parse_json(text).map(Self::Json)
    }

    /// Like `parse_json`, but rounds an integer that would lose digits. The `latchwork` command
    /// uses it, having made its own check.
    #[doc(hidden)]
    pub fn parse_json_rounding(text: &str) -> Result<Self> {
        JsonParser { text, rest: text, rounds_integers: true }.document().map(Self::Json)
    }
}

pub(crate) fn parse_json(text: &str) -> Result<Json> {
    JsonParser { text, rest: text, rounds_integers: false }.document()
}

/// Returns the value of a well-formed JSON number, if it has no digits after the point once its
/// exponent is applied, and fits 64 bits. So `1.5e1` is an integer and `15.0` is not.
fn integer(number: &str) -> Option<Json> {
    let whole: i128 = number.parse().ok().or_else(|| {
        let (mantissa, power) = number.split_once(['e', 'E'])?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let zeros = power.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros)?)
    })?;
    i64::try_from(whole).map(Json::from).or(u64::try_from(whole).map(Json::from)).ok()
}

struct JsonParser<'a> {
    text: &'a str,
    /// The end of `text`, which has not been read yet.
    rest: &'a str,
    rounds_integers: bool,
}

impl JsonParser<'_> {
    fn document(mut self) -> Result<Json> {
        let json = self.value(MAX_LEVELS)?;
        self.skip_white_space();
        if self.rest.is_empty() { Ok(json) } else { Err(self.expected("the end")) }
    }

    /// Parses one value, which may nest at most `levels` deep.
    fn value(&mut self, levels: usize) -> Result<Json> {
        let inner = || levels.checked_sub(1).ok_or_else(too_deep);
        if self.take("[") {
            let levels = inner()?;
            self.list("]", |reader| reader.value(levels)).map(Json::Array)
        } else if self.take("{") {
            let levels = inner()?;
            self.list("}", |reader| reader.member(levels)).map(Json::Object)
        } else if self.take("null") {
            Ok(Json::Null)
        } else if self.take("true") {
            Ok(Json::Bool(true))
        } else if self.take("false") {
            Ok(Json::Bool(false))
        } else if self.rest.starts_with('"') {
            self.string().map(Json::String)
        } else {
            self.number()
        }
    }

    /// Reads items that have commas between them, and then `end`.
    fn list<T, C: Default + Extend<T>>(
        &mut self,
        end: &str,
        item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<C> {
        let mut items = C::default();
        if self.take(end) {
            return Ok(items);
        }
        loop {
            items.extend([item(self)?]);
            if self.take(end) {
                return Ok(items);
            }
            if !self.take(",") {
                return Err(self.expected(format_args!("a comma or {end}")));
            }
        }
    }

    fn member(&mut self, levels: usize) -> Result<(String, Json)> {
        let key = self.string()?;
        if !self.take(":") {
            return Err(self.expected("a colon"));
        }
        Ok((key, self.value(levels)?))
    }

    fn string(&mut self) -> Result<String> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let Some(Ok(string)) = strings.next() else {
            return Err(self.expected("a well-formed string"));
        };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(string)
    }

    /// Parses a number. An integer that fits 64 bits is kept exactly, and any other number becomes
    /// the nearest float. A longer integer must print back as it was written, or two that differ
    /// could be equal.
    fn number(&mut self) -> Result<Json> {
        let rest = self
            .rest
            .trim_start_matches(|it| matches!(it, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let Ok(float) = serde_json::from_str::<f64>(digits) else {
            let wanted = if digits.is_empty() { "a value" } else { "a number in a float's range" };
            return Err(self.expected(wanted));
        };
        self.rest = rest;
        if let Some(integer) = integer(digits) {
            return Ok(integer);
        }
        let is_integer = !digits.contains(['.', 'e', 'E']);
        if is_integer && !self.rounds_integers && float_as_json(float) != digits {
            return Err(Error::Arithmetic(Details::new(format!(
                "the JSON integer {} is past 64 bits, and would lose digits: write it as a string",
                excerpt(digits)
            ))));
        }
        Ok(float.into())
    }

    /// Skips white space, and then takes `token` if that is next.
    fn take(&mut self, token: &str) -> bool {
        self.skip_white_space();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn skip_white_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn expected(&self, what: impl Display) -> Error {
        let text = excerpt(self.text);
        let byte = self.text.len() - self.rest.len() + 1;
        Error::TypeMismatch(Details::new(format!(
            "'{text}' is not valid JSON: expected {what} at byte {byte}"
        )))
    }
}
