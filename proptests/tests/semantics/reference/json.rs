//! The reference implementation of the operators, functions and casts on JSON.

use latchwork::Value;
use latchwork::serde_json::{Value as Json, json};

use super::Meaning::Strict;
use super::numbers::nearest_integer;
use super::order::json_rank;
use super::{Answer, Args, Form, ok, text};
use crate::support::{Kind, MISMATCH};

const TWO_TO_63: f64 = (1u64 << 63) as f64;

pub(crate) const FORMS: &[Form] = &[
    ("{0} -> {1}", "jk>j", Strict(|a| ok(arrow(a)))),
    ("{0} -> {1}", "jn>j", Strict(|a| ok(arrow(a)))),
    ("{0} ->> {1}", "jk>t", Strict(|a| unquoted(arrow(a)))),
    ("{0} ->> {1}", "jn>t", Strict(|a| unquoted(arrow(a)))),
    ("{0}[{1}]", "jk>j", Strict(|a| ok(walk(a.json(0), &a.0[1..])))),
    ("{0}[{1}]", "jn>j", Strict(|a| ok(walk(a.json(0), &[a.int(1).to_string().into()])))),
    ("{0} #> {1}", "jP>j", Strict(|a| ok(walk(a.json(0), a.list(1))))),
    ("{0} #>> {1}", "jP>t", Strict(|a| unquoted(walk(a.json(0), a.list(1))))),
    ("{0} ? {1}", "jk>b", Strict(|a| ok(has(a.json(0), &a.0[1])))),
    ("{0} ?| {1}", "jP>b", Strict(|a| ok(a.list(1).iter().any(|it| has(a.json(0), it))))),
    ("{0} ?& {1}", "jP>b", Strict(|a| ok(has_all(a.json(0), a.list(1))))),
    ("{0} @> {1}; {1} <@ {0}", "jj>b", Strict(|a| ok(contains(a.json(0), a.json(1))))),
    ("{0} @> {1}; {1} <@ {0}", "jq>b", Strict(|a| ok(contains(a.json(0), a.json(1))))),
    ("{0} || {1}", "jj>j", Strict(join)),
    ("{0} - {1}", "jk>j", Strict(|a| without(a.json(0), &a.0[1..]))),
    ("{0} - {1}", "jP>j", Strict(|a| without(a.json(0), a.list(1)))),
    ("{0} - {1}", "jn>j", Strict(without_position)),
    ("{0} #- {1}", "jP>j", Strict(|a| change(a, None, false))),
    ("jsonb_set({0}, {1}, {2})", "jPj>j", Strict(|a| change(a, Some(a.json(2)), true))),
    (
        "jsonb_set({0}, {1}, {2}, {3})",
        "jPjb>j",
        Strict(|a| change(a, Some(a.json(2)), a.0[3] == true.into())),
    ),
    ("jsonb_typeof({0})", "j>t", Strict(type_of)),
    (
        "jsonb_array_length({0})",
        "j>i",
        Strict(|a| ok(a.json(0).as_array().ok_or(MISMATCH)?.len() as i64)),
    ),
    ("to_jsonb({0})", "E>j", Strict(|a| ok(from_value(&a.0[0])))),
    ("to_jsonb({0})", "A>j", Strict(|a| ok(from_value(&a.0[0])))),
    ("{0}::bool", "q>b", Strict(|a| cast(a, |it| it.as_bool().map(ok)))),
    ("{0}::float", "q>f", Strict(|a| cast(a, |it| it.as_f64().map(ok)))),
    (
        "{0}::int",
        "q>i",
        Strict(|a| cast(a, |it| it.as_i64().map(ok).or(it.as_f64().map(nearest_integer)))),
    ),
];

pub(super) fn shown(json: &Json) -> String {
    let member = |(key, value)| format!("{}: {}", json!(key), shown(value));
    match json {
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(shown)).join(", ")),
        Json::Object(it) => format!("{{{}}}", Vec::from_iter(it.iter().map(member)).join(", ")),
        // A whole float has a point unless it is beyond the integers.
        _ if json.is_f64() => match json.as_f64().unwrap() {
            float if float.fract() == 0.0 && (-TWO_TO_63..2.0 * TWO_TO_63).contains(&float) => {
                format!("{float}.0")
            }
            float => format!("{float}"),
        },
        _ => json.to_string(),
    }
}

fn type_of(a: &Args) -> Answer {
    ok(match a.json(0).to_string().as_bytes()[0] {
        b'n' => "null",
        b't' | b'f' => "boolean",
        b'"' => "string",
        b'[' => "array",
        b'{' => "object",
        _ => "number",
    })
}

fn cast(a: &Args, read: fn(&Json) -> Option<Answer>) -> Answer {
    if a.json(0).is_null() { ok(Value::Null) } else { read(a.json(0)).ok_or(MISMATCH)? }
}

fn from_value(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(bool) => json!(bool),
        Value::Integer(integer) => json!(integer),
        Value::Float(float) if float.is_finite() => {
            let digits = float.to_string();
            let signed = digits.parse::<i64>().map(Json::from);
            signed.or(digits.parse::<u64>().map(Json::from)).unwrap_or(json!(float))
        }
        Value::Json(json) => json.clone(),
        Value::Array(elements) => elements.iter().map(from_value).collect(),
        other => json!(text::shown(other)),
    }
}

/// Each item answers to its place from the start, and to its place from the end.
fn place(items: &[Json], wanted: i64) -> Option<usize> {
    (0..items.len()).find(|&at| [at as i64, at as i64 - items.len() as i64].contains(&wanted))
}

fn step(json: &Json, by: &Value) -> Option<Json> {
    match (json, by) {
        (Json::Object(members), Value::Text(key)) => members.get(key).cloned(),
        (Json::Array(items), Value::Integer(at)) => Some(items[place(items, *at)?].clone()),
        _ => None,
    }
}

/// A scalar answers to a position as a list of itself does.
fn arrow(a: &Args) -> Option<Json> {
    let json = a.json(0);
    step(&if json.is_object() { json.clone() } else { as_list(json).into() }, &a.0[1])
}

fn walk(json: &Json, path: &[Value]) -> Option<Json> {
    let [first, rest @ ..] = path else { return Some(json.clone()) };
    let by_number = || step(json, &Value::Integer(text::shown(first).parse().ok()?));
    walk(&step(json, first).or_else(by_number)?, rest)
}

fn unquoted(json: Option<Json>) -> Answer {
    ok(json.filter(|it| !it.is_null()).map(|it| it.as_str().map_or(shown(&it), String::from)))
}

fn as_list(json: &Json) -> Vec<Json> {
    json.as_array().cloned().unwrap_or_else(|| vec![json.clone()])
}

pub(crate) fn has(json: &Json, name: &Value) -> bool {
    let Value::Text(name) = name else { return false };
    json.get(name).is_some() || as_list(json).contains(&json!(name))
}

pub(crate) fn has_all(json: &Json, names: &[Value]) -> bool {
    names.iter().all(|name| *name == Value::Null || has(json, name))
}

/// Only at the top may an array contain a bare scalar.
pub(crate) fn contains(whole: &Json, part: &Json) -> bool {
    is_inside(part, whole)
        || !part.is_array() && !part.is_object() && is_inside(&json!([part]), whole)
}

fn is_inside(part: &Json, whole: &Json) -> bool {
    if let (Some(parts), Some(items)) = (part.as_array(), whole.as_array()) {
        !parts.iter().any(|part| !items.iter().any(|item| is_inside(part, item)))
    } else if let (Some(parts), Some(members)) = (part.as_object(), whole.as_object()) {
        parts.keys().all(|key| members.contains_key(key) && is_inside(&parts[key], &members[key]))
    } else {
        json_rank(part) == json_rank(whole)
    }
}

fn join(a: &Args) -> Answer {
    let (Some(left), Some(right)) = (a.json(0).as_object(), a.json(1).as_object()) else {
        return ok(json!([as_list(a.json(0)), as_list(a.json(1))].concat()));
    };
    let mut joined = left.clone();
    joined.append(&mut right.clone());
    ok(Json::Object(joined))
}

fn without(json: &Json, names: &[Value]) -> Answer {
    let stays = |name: Option<&str>| name.is_none_or(|name| !names.contains(&name.into()));
    ok(match json.clone() {
        Json::Object(members) => {
            Json::from_iter(members.into_iter().filter(|it| stays(Some(&it.0))))
        }
        Json::Array(items) => items.into_iter().filter(|it| stays(it.as_str())).collect(),
        _ => return Err(MISMATCH),
    })
}

fn without_position(a: &Args) -> Answer {
    a.json(0).as_array().ok_or(MISMATCH)?;
    changed(a.json(0), &[a.int(1).to_string()], None, false).map(Value::Json)
}

fn change(a: &Args, new: Option<&Json>, adds: bool) -> Answer {
    if !(a.json(0).is_array() || a.json(0).is_object()) || a.list(1).contains(&Value::Null) {
        return Err(MISMATCH);
    }
    let path = Vec::from_iter(a.list(1).iter().map(text::shown));
    changed(a.json(0), &path, new, adds).map(Value::Json)
}

/// With no `new`, it removes what the path leads to.
fn changed(json: &Json, path: &[String], new: Option<&Json>, adds: bool) -> Result<Json, Kind> {
    let [first, rest @ ..] = path else { return Ok(json.clone()) };
    let successor = |old: Option<&Json>| match old {
        Some(old) if !rest.is_empty() => changed(old, rest, new, adds).map(Some),
        _ => Ok(new.filter(|_| old.is_some() || adds && rest.is_empty()).cloned()),
    };
    let mut json = json.clone();
    if let Some(members) = json.as_object_mut() {
        let new = successor(members.remove(first).as_ref())?;
        members.extend(new.map(|new| (first.clone(), new)));
    } else if let Some(items) = json.as_array_mut() {
        let wanted = first.parse().or(Err(MISMATCH))?;
        let end = if wanted < 0 { 0 } else { items.len() };
        let span = place(items, wanted).map_or(end..end, |at| at..at + 1);
        let new = successor(items[span.clone()].first())?;
        items.splice(span, new);
    }
    Ok(json)
}
