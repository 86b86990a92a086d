//! The reference implementation of the operators and functions on text and bytes, and of how
//! values are shown as text.

use latchwork::Value;

use super::Meaning::{Strict, TakingNulls};
use super::{Answer, Args, Form, at_positions, json, ok};
use crate::support::{ARITHMETIC, INVALID};

pub(crate) const FORMS: &[Form] = &[
    ("{0} || {1}", "tt>t", Strict(concat)),
    ("{0} || {1}", "ti>t", Strict(concat)),
    ("{0} || {1}", "ft>t", Strict(concat)),
    ("'no. ' || {0}", "i>t", Strict(|a| ok(format!("no. {}", a.int(0))))),
    ("{0} || '{1}'", "f>t", Strict(|a| ok(shown(&a.0[0]) + "{1}"))),
    ("concat({0}, {1}, {2})", "EtA>t", TakingNulls(|a| ok(joined(&a.0, "")))),
    ("{0}::text; CAST({0} AS varchar); {0}::character varying", "E>t", Strict(concat)),
    ("{0}::text", "A>t", Strict(concat)),
    ("{0} || {1}", "yy>y", Strict(|a| ok([a.bytes(0), a.bytes(1)].concat()))),
    ("{0} LIKE {1}", "wp>b", Strict(|a| like(a.text(0), a.text(1), Some('\\')))),
    (
        "NOT ({0} NOT LIKE {1} ESCAPE 'b')",
        "wp>b",
        Strict(|a| like(a.text(0), a.text(1), Some('b'))),
    ),
    ("{0} LIKE {1} ESCAPE ''", "pp>b", Strict(|a| like(a.text(0), a.text(1), None))),
    ("{0} ILIKE {1}; NOT ({0} NOT ILIKE {1})", "tp>b", Strict(like_in_any_case)),
    ("lower({0}); LOWER({0})", "t>t", Strict(|a| ok(a.text(0).to_lowercase()))),
    ("upper({0})", "t>t", Strict(upper)),
    ("length({0})", "t>i", Strict(|a| ok(a.chars(0).len() as i64))),
    ("octet_length({0})", "t>i", Strict(|a| ok(a.text(0).len() as i64))),
    ("length({0})", "y>i", Strict(|a| ok(a.bytes(0).len() as i64))),
    ("trim({0}); trim(BOTH FROM {0})", "t>t", Strict(|a| trim(a, " ", true, true))),
    ("ltrim({0}); trim(LEADING FROM {0})", "t>t", Strict(|a| trim(a, " ", true, false))),
    ("rtrim({0}); trim(TRAILING FROM {0})", "t>t", Strict(|a| trim(a, " ", false, true))),
    ("trim({0}, {1}); trim({1} FROM {0})", "tt>t", Strict(|a| trim(a, a.text(1), true, true))),
    ("ltrim({0}, {1})", "tt>t", Strict(|a| trim(a, a.text(1), true, false))),
    (
        "rtrim({0}, {1}); trim(TRAILING {1} FROM {0})",
        "tt>t",
        Strict(|a| trim(a, a.text(1), false, true)),
    ),
    ("substr({0}, {1}); substring({0} FROM {1})", "ti>t", Strict(substring)),
    ("substr({0}, {1}, {2}); substring({0} FROM {1} FOR {2})", "tnn>t", Strict(substring)),
    ("substring({0} FOR 2)", "t>t", Strict(|a| kept(a, |at| at <= 2))),
    ("substr({0}, {1})", "yi>y", Strict(substring)),
    ("substr({0}, {1}, {2})", "ynn>y", Strict(substring)),
    ("left({0}, {1})", "ti>t", Strict(|a| kept(a, |at| at <= how_many(a)))),
    ("right({0}, {1})", "ti>t", Strict(|a| kept(a, |at| length(a) - at < how_many(a)))),
    (
        "replace({0}, {1}, {2})",
        "wst>t",
        Strict(|a| ok(split(a.text(0), a.text(1)).join(a.text(2)))),
    ),
    (
        "repeat({0}, {1})",
        "tn>t",
        Strict(|a| ok(String::from_iter((0..a.int(1)).map(|_| a.text(0))))),
    ),
    ("reverse({0})", "t>t", Strict(|a| ok(String::from_iter(a.chars(0).iter().rev())))),
    (
        "starts_with({0}, {1}); {0} ^@ {1}",
        "ts>b",
        Strict(|a| ok(a.chars(0).starts_with(&a.chars(1)))),
    ),
    ("ends_with({0}, {1})", "ts>b", Strict(|a| ok(a.chars(0).ends_with(&a.chars(1))))),
    ("strpos({0}, {1}); instr({0}, {1}); position({1} IN {0})", "ts>i", Strict(position)),
    ("split_part({0}, {1}, {2})", "wsn>t", Strict(split_part)),
    ("hex({0})", "y>t", Strict(|a| ok(shown(&a.0[0])[2..].to_uppercase()))),
];

/// As PostgreSQL prints it.
pub(crate) fn shown(value: &Value) -> String {
    match value {
        Value::Bool(bool) => format!("{bool}"),
        Value::Integer(integer) => format!("{integer}"),
        Value::Float(float) if !float.is_finite() => format!("{float}").replace("inf", "Infinity"),
        Value::Float(float) if *float == 0.0 || (1e-4..1e15).contains(&float.abs()) => {
            format!("{float}")
        }
        Value::Float(float) => {
            let text = format!("{float:e}");
            let (digits, power) = text.split_once('e').unwrap();
            let (sign, power) = power.strip_prefix('-').map_or(('+', power), |power| ('-', power));
            format!("{digits}e{sign}{power:0>2}")
        }
        Value::Text(text) => text.clone(),
        Value::Bytes(bytes) => {
            bytes.iter().fold("\\x".into(), |text, it| format!("{text}{it:02x}"))
        }
        Value::Json(value) => json::shown(value),
        Value::Array(elements) => {
            format!("{{{}}}", Vec::from_iter(elements.iter().map(shown_in_array)).join(","))
        }
        _ => "NULL".into(),
    }
}

fn shown_as_item(item: &Value) -> String {
    if let Value::Bool(_) = item { shown(item)[..1].into() } else { shown(item) }
}

/// Nulls are skipped.
pub(super) fn joined(items: &[Value], separator: &str) -> String {
    Vec::from_iter(items.iter().filter(|it| **it != Value::Null).map(shown_as_item)).join(separator)
}

fn shown_in_array(element: &Value) -> String {
    let text = shown_as_item(element);
    let is_plain = !text.contains([' ', '\n', '\t', '{', '}', ',', '"', '\\'])
        && !["", "null"].contains(&&*text.to_lowercase());
    if is_plain || matches!(element, Value::Null | Value::Array(_)) {
        return text;
    }
    let escape = |it| if it == '"' || it == '\\' { vec!['\\', it] } else { vec![it] };
    format!("\"{}\"", String::from_iter(text.chars().flat_map(escape)))
}

fn concat(a: &Args) -> Answer {
    ok(String::from_iter(a.0.iter().map(shown)))
}

fn upper(a: &Args) -> Answer {
    ok(Vec::from_iter(a.text(0).split('ß').map(str::to_uppercase)).join("ß"))
}

fn like_in_any_case(a: &Args) -> Answer {
    like(&a.text(0).to_lowercase(), &a.text(1).to_lowercase(), Some('\\'))
}

/// Keeps the set of the text's prefixes that the pattern so far matches.
pub(crate) fn like(text: &str, pattern: &str, escape: Option<char>) -> Answer {
    let text = Vec::from_iter(text.chars());
    let mut pattern = pattern.chars();
    let mut ends = vec![0];
    while let Some(mark) = pattern.next() {
        let wanted = if Some(mark) == escape { pattern.next().ok_or(INVALID)? } else { mark };
        let is_wild = |wild| mark == wild && Some(mark) != escape;
        ends = if is_wild('%') {
            ends.first().map_or(Vec::new(), |&first| (first..=text.len()).collect())
        } else {
            let fits = |end: &usize| text.get(*end).is_some_and(|&it| is_wild('_') || it == wanted);
            ends.into_iter().filter(fits).map(|end| end + 1).collect()
        };
    }
    ok(ends.contains(&text.len()))
}

fn kept(a: &Args, is_wanted: impl Fn(i128) -> bool) -> Answer {
    match a.0[0] {
        Value::Text(_) => ok(at_positions::<_, String>(&a.chars(0), is_wanted)),
        _ => ok(at_positions::<_, Vec<u8>>(a.bytes(0), is_wanted)),
    }
}

fn trim(a: &Args, unwanted: &str, at_start: bool, at_end: bool) -> Answer {
    let stays = |part: &[char]| part.iter().any(|&it| !unwanted.contains(it));
    let text = a.chars(0);
    kept(a, |at| {
        (!at_start || stays(&text[..at as usize])) && (!at_end || stays(&text[at as usize - 1..]))
    })
}

fn substring(a: &Args) -> Answer {
    let count = if a.0.len() == 3 { a.int(2) } else { 1 << 100 };
    if count < 0 {
        Err(ARITHMETIC)
    } else {
        kept(a, |at| (a.int(1)..a.int(1) + count).contains(&at))
    }
}

fn length(a: &Args) -> i128 {
    a.chars(0).len() as i128
}

/// A negative count means all but that many.
fn how_many(a: &Args) -> i128 {
    a.int(1) + if a.int(1) < 0 { length(a) } else { 0 }
}

pub(super) fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    if separator.is_empty() { vec![text] } else { text.split(separator).collect() }
}

fn position(a: &Args) -> Answer {
    let text = a.chars(0);
    let part = a.chars(1);
    ok((0..=text.len()).find(|&at| text[at..].starts_with(&part)).map_or(0, |at| at as i64 + 1))
}

fn split_part(a: &Args) -> Answer {
    let mut parts = split(a.text(0), a.text(1));
    if a.int(2) < 0 {
        parts.reverse();
    }
    let at = (a.int(2).unsigned_abs() as usize).checked_sub(1).ok_or(ARITHMETIC)?;
    ok(*parts.get(at).unwrap_or(&""))
}
