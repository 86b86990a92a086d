//! JSON Lines: one pass to learn the columns, and one to give the rows.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use latchwork::{Type, Value};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::columns::{FileColumn, Plan, Survey};
use super::convert::inexact_number;
use super::evidence::Example;
use super::infer::Inference;
use super::json_parts::parts;
use super::lines::Lines;
use super::number::{self, Number};
use super::pipeline::{Emit, ParsedRow};
use super::{MAX_COLUMNS, place};
use crate::output::excerpt;

/// An object's members in their order, with each value as it was written.
type Members<'a> = Vec<(String, &'a str)>;

/// An object's keys in their order.
struct Keys(Vec<String>);

impl<'a> Deserialize<'a> for Keys {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((key, IgnoredAny)) = map.next_entry()? {
            self.0.push(key);
            if self.0.len() > MAX_COLUMNS {
                let limit = format!("a table is limited to {MAX_COLUMNS} columns");
                return Err(serde::de::Error::custom(limit));
            }
        }
        Ok(self)
    }
}

fn each_object<R: Read>(
    lines: &mut Lines<R>,
    skipped: &[u64],
    mut visit: impl FnMut(u64, Members<'_>) -> Result<()>,
) -> Result<()> {
    let mut line = String::new();
    loop {
        line.clear();
        let has_line = lines.append_to(&mut line);
        let number = lines.number;
        if !has_line.with_context(|| place(number, line.chars().count(), ""))? {
            return Ok(());
        }
        if line.trim_ascii().is_empty() || skipped.contains(&number) {
            continue;
        }
        let Keys(keys) = serde_json::from_str(line.trim_ascii_end()).map_err(|error| {
            let cause = error.to_string();
            let cause = excerpt(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause));
            let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default().trim_end();
            let found = if error.is_eof() { String::new() } else { format!(" at `{}`", excerpt(rest)) };
            anyhow!(
                "line {number}, column {}: invalid JSON ({cause}){found}: JSON Lines has one whole object on each line, \
                 as `jq -c '.[]'` makes of an array; leave it out with --skip-line, or see --format",
                error.column().max(1)
            )
        })?;
        let values = parts(&line).skip(1).step_by(2);
        visit(number, keys.into_iter().zip(values).collect())?;
    }
}

/// The narrowest type that holds some values unchanged.
#[derive(Clone, Debug, PartialEq)]
enum Shape {
    Null,
    Bool,
    Integer {
        fits_float: bool,
    },
    Float,
    Text,
    Array(Box<Shape>),
    Json,
    /// It has a number that only text can keep.
    Verbatim,
}

impl Shape {
    fn of(json: &str) -> Result<Self> {
        Ok(match json.as_bytes()[0] {
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool,
            b'"' => Self::Text,
            b'{' | b'[' if inexact_number(json)?.is_some() => Self::Verbatim,
            b'{' => Self::Json,
            b'[' => {
                let mut shape = Self::Null;
                for element in parts(json) {
                    let is_nested = element.starts_with(['[', '{']);
                    shape = shape.with(if is_nested { Self::Json } else { Self::of(element)? });
                }
                match shape {
                    Self::Json | Self::Verbatim => Self::Json,
                    scalar => Self::Array(Box::new(scalar)),
                }
            }
            _ => match number::read(json) {
                Some(it @ Number::Integer(_)) => Self::Integer { fits_float: it.float().is_some() },
                Some(_) => Self::Float,
                None => Self::Verbatim,
            },
        })
    }

    fn with(self, other: Self) -> Self {
        use Shape::{Array, Float, Integer, Json, Null, Verbatim};
        match (self, other) {
            (Null, shape) | (shape, Null) => shape,
            (Verbatim, _) | (_, Verbatim) => Verbatim,
            (Integer { fits_float: one }, Integer { fits_float }) => {
                Integer { fits_float: one && fits_float }
            }
            (Integer { fits_float: true }, Float) | (Float, Integer { fits_float: true }) => Float,
            (Array(one), Array(other)) => match one.with(*other) {
                Json => Json,
                scalar => Array(Box::new(scalar)),
            },
            (one, other) if one == other => one,
            _ => Json,
        }
    }

    fn column_type(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Integer { .. } => Type::Integer,
            Self::Float => Type::Float,
            Self::Null | Self::Text | Self::Verbatim => Type::Text,
            Self::Array(element) => Type::Array(Box::new(element.column_type())),
            Self::Json => Type::Json,
        }
    }
}

pub(super) fn survey<R: Read>(mut lines: Lines<R>, skipped: &[u64]) -> Result<Survey> {
    let mut places = HashMap::<String, usize>::new();
    let mut columns = Vec::new();
    // With the last line that had the key.
    let mut shapes = Vec::<(Shape, u64)>::new();
    each_object(&mut lines, skipped, |line, members| {
        for (key, value) in members {
            let at = places.get(&key).copied().unwrap_or(columns.len());
            let here = || place(line, at, &key);
            if at == columns.len() {
                ensure!(
                    at < MAX_COLUMNS,
                    "{}: a table is limited to {MAX_COLUMNS} columns",
                    here()
                );
                places.insert(key.clone(), at);
                columns.push(FileColumn {
                    name: key.clone(),
                    line,
                    is_empty: true,
                    may_have_two_spellings: false,
                    inferred: Inference::TEXT,
                });
                shapes.push((Shape::Null, 0));
            }
            let (shape, last_line) = &mut shapes[at];
            if std::mem::replace(last_line, line) == line {
                bail!("{}: the object has this key twice: remove one", here());
            }
            let seen = Shape::of(value).with_context(here)?;
            if seen == Shape::Verbatim && *shape != seen {
                columns[at].inferred.obstacle = Some(Example::new(line, value));
            }
            *shape = std::mem::replace(shape, Shape::Null).with(seen);
        }
        Ok(())
    })?;
    for (column, (shape, _)) in columns.iter_mut().zip(shapes) {
        column.inferred.of = shape.column_type();
        column.is_empty = shape == Shape::Null;
    }
    Ok(Survey { columns, notes: Vec::new() })
}

pub(super) fn load<R: Read>(
    mut lines: Lines<R>,
    skipped: &[u64],
    plan: &Plan,
    emit: Emit<'_>,
) -> Result<()> {
    let places: HashMap<_, _> = plan.file_names.iter().map(String::as_str).zip(0..).collect();
    each_object(&mut lines, skipped, |line, members| {
        let mut row = plan.default_row();
        for (key, value) in members.iter() {
            let column: usize =
                *places.get(&**key).context("the file changed while it was read")?;
            let Some(target) = &plan.targets[column] else { continue };
            row[target.place] = match *value {
                "null" => Value::Null,
                json => (target.conversion.read_json(json))
                    .map_err(|cause| plan.misfit(line, column, &cause))?,
            };
        }
        let bytes = members.iter().map(|(_, value)| value.len()).sum();
        emit(ParsedRow { line, bytes, values: row })
    })
}
