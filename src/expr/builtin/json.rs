//! Functions of JSON, which behave as those of PostgreSQL's `jsonb`.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::slice;

use super::ArgumentType::{self, Any, Bool, Integer, Text, Texts};
use super::{Args, Builtin, SortedForm, count, form};
use crate::expr::cast::to_json;
use crate::expr::mismatch;
use crate::expr::read_text::is_space;
use crate::expr::steps::StepBudget;
use crate::value::{Json, Value, compare_json, excerpt, json_text, members};
use latchwork_storage::error::Result;

const JSON: ArgumentType = ArgumentType::Json;
/// Comparing this many bytes of text counts as one step of a search.
const BYTES_IN_A_STEP: usize = 64;
/// To look for more elements than this in an array, its scalars are sorted first.
const MAX_UNSORTED_SEARCHES: usize = 8;

const HAS_ALL: Builtin =
    form("?&", &[JSON, Texts], Bool, |a| Ok(names(a).all(has_each(a.json(0))).into()));

pub(super) const FORMS: &[Builtin] = &[
    form("->", &[JSON, Text], JSON, |a| Ok(a.json(0).get(a.text(1)).cloned().into())),
    form("->", &[JSON, Integer], JSON, |a| Ok(element(a.json(0), a.integer(1)).cloned().into())),
    form("->>", &[JSON, Text], Text, |a| as_text(a.json(0).get(a.text(1)))),
    form("->>", &[JSON, Integer], Text, |a| as_text(element(a.json(0), a.integer(1)))),
    form("[]", &[JSON, Text], JSON, |a| Ok(step(a.json(0), a.text(1)).cloned().into())),
    form("[]", &[JSON, Integer], JSON, |a| {
        Ok(step(a.json(0), &a.integer(1).to_string()).cloned().into())
    }),
    form("#>", &[JSON, Texts], JSON, |a| Ok(follow(a.json(0), a.array(1)).cloned().into())),
    form("#>>", &[JSON, Texts], Text, |a| as_text(follow(a.json(0), a.array(1)))),
    form("?", &[JSON, Text], Bool, |a| Ok(has(a.json(0), a.text(1)).into())),
    form("?|", &[JSON, Texts], Bool, |a| Ok(names(a).any(has_each(a.json(0))).into())),
    HAS_ALL,
    form("@>", &[JSON, JSON], Bool, |a| contains_at_top(a, 0, Arrays::Unsorted)),
    form("<@", &[JSON, JSON], Bool, |a| contains_at_top(a, 1, Arrays::Unsorted)),
    form("||", &[JSON, JSON], JSON, |a| Ok(merge(a.json(0).clone(), a.json(1).clone()).into())),
    form("-", &[JSON, Text], JSON, |a| without_names(a.json(0), [a.text(1)].into())),
    form("-", &[JSON, Texts], JSON, |a| without_names(a.json(0), names(a).collect())),
    form("-", &[JSON, Integer], JSON, without_element),
    form("#-", &[JSON, Texts], JSON, |a| edit(a, JsonEdit::Remove)),
    form("jsonb_set", &[JSON, Texts, JSON], JSON, |a| edit(a, JsonEdit::Put(a.json(2)))),
    form("jsonb_set", &[JSON, Texts, JSON, Bool], JSON, |a| match a.value(3) {
        Value::Bool(true) => edit(a, JsonEdit::Put(a.json(2))),
        _ => edit(a, JsonEdit::Replace(a.json(2))),
    }),
    form("jsonb_typeof json_typeof", &[JSON], Text, |a| Ok(kind(a.json(0)).into())),
    form("jsonb_array_length json_array_length", &[JSON], Integer, |a| match a.json(0) {
        Json::Array(elements) => Ok(count(elements.len())),
        other => mismatch(format!("a JSON {} has no array length", kind(other))),
    }),
    form("to_jsonb to_json", &[Any], JSON, |a| to_json(a.value(0)).map(Value::Json)),
];

pub(super) const SORTED_FORMS: &[SortedForm] = &[
    form("?|", &[JSON, Texts], Bool, |a| Ok(has_any_sorted(a).into())).given_sorted(1),
    // This stops at the first name that the row lacks, so it is enough that none repeats.
    HAS_ALL.given_sorted(1),
    form("@>", &[JSON, JSON], Bool, |a| contains_at_top(a, 0, Arrays::Sorted)).given_sorted(0),
    form("<@", &[JSON, JSON], Bool, |a| contains_at_top(a, 1, Arrays::Sorted)).given_sorted(1),
];

/// Whether the containing side of a containment has been through [`sort_arrays`].
#[derive(Clone, Copy, PartialEq)]
enum Arrays {
    Sorted,
    Unsorted,
}

/// Moves the scalars of each array, at every depth, to its front, in order. Containment takes no
/// notice of an array's order.
pub(super) fn sort_arrays(json: &mut Json) {
    match json {
        Json::Array(elements) => {
            elements.iter_mut().for_each(sort_arrays);
            elements.sort_by(|left, right| match (is_scalar(left), is_scalar(right)) {
                (true, true) => compare_json(left, right),
                (left, right) => right.cmp(&left),
            });
        }
        Json::Object(object) => object.values_mut().for_each(sort_arrays),
        _ => {}
    }
}

fn kind(json: &Json) -> &'static str {
    match json {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}

fn is_scalar(json: &Json) -> bool {
    !json.is_array() && !json.is_object()
}

fn as_text(json: Option<&Json>) -> Result<Value> {
    Ok(match json {
        None | Some(Json::Null) => Value::Null,
        Some(Json::String(text)) => text.into(),
        Some(json) => json_text(json)?.into(),
    })
}

fn text(value: &Value) -> Option<&str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

/// Yields the texts in the second argument, which is an array, skipping its nulls.
fn names<'a>(args: Args<'a>) -> impl Iterator<Item = &'a str> {
    args.array(1).iter().filter_map(text)
}

/// Returns the position that `index` refers to, if it is in range. A negative index counts from the
/// end.
fn position(elements: &[Json], index: i64) -> Option<usize> {
    let from_start = if index < 0 { index + elements.len() as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&at| at < elements.len())
}

/// The `->` operator with a position. As in PostgreSQL, a scalar counts as an array of itself.
fn element(json: &Json, index: i64) -> Option<&Json> {
    let elements = match json {
        Json::Array(elements) => elements,
        Json::Object(_) => return None,
        scalar => slice::from_ref(scalar),
    };
    elements.get(position(elements, index)?)
}

/// Reads a step of a path as a position in an array.
pub(crate) fn array_index(step: &str) -> Option<i64> {
    step.trim_start_matches(is_space).parse().ok()
}

/// Takes one step of a path, which is a position in an array and a name in an object.
fn step<'a>(json: &'a Json, step: &str) -> Option<&'a Json> {
    if json.is_array() { element(json, array_index(step)?) } else { json.get(step) }
}

fn follow<'a>(json: &'a Json, path: &[Value]) -> Option<&'a Json> {
    path.iter().try_fold(json, |json, next| step(json, text(next)?))
}

/// The `?` operator: whether `name` is a key of the object, a string in the array, or the string
/// itself.
fn has(json: &Json, name: &str) -> bool {
    match json {
        Json::Object(object) => object.contains_key(name),
        Json::Array(elements) => elements.iter().any(|element| element == name),
        _ => json == name,
    }
}

/// Returns a test like [`has`] that is quick to call many times.
fn has_each(json: &Json) -> impl Fn(&str) -> bool {
    let listed =
        json.as_array().map(|all| BTreeSet::from_iter(all.iter().filter_map(Json::as_str)));
    move |name| listed.as_ref().map_or_else(|| has(json, name), |listed| listed.contains(name))
}

/// The `?|` operator, for a sorted list of names.
fn has_any_sorted(args: Args) -> bool {
    let list = args.array(1);
    let is_listed = |name: &str| {
        list.binary_search_by(|it| text(it).map_or(Ordering::Greater, |it| it.cmp(name))).is_ok()
    };
    match args.json(0) {
        Json::Object(object) if object.len() > list.len() => {
            names(args).any(|name| object.contains_key(name))
        }
        Json::Object(object) => object.keys().any(|name| is_listed(name)),
        Json::Array(elements) => elements.iter().filter_map(Json::as_str).any(is_listed),
        scalar => scalar.as_str().is_some_and(is_listed),
    }
}

/// Whether the argument at `whole` contains the other. Only at the top level does an array contain
/// a bare scalar that is among its elements.
fn contains_at_top(args: Args, whole: usize, arrays: Arrays) -> Result<Value> {
    // No extra steps are allowed for size: even the largest value has too few elements for one pass
    // over them to reach the limit.
    let steps = &mut StepBudget::for_bytes(0, "this JSON containment");
    let found = match (args.json(whole), args.json(1 - whole)) {
        (Json::Array(whole), part) if is_scalar(part) && arrays == Arrays::Sorted => {
            contains_each(whole, slice::from_ref(part), arrays, steps)?
        }
        (Json::Array(whole), part) if is_scalar(part) => {
            whole.iter().any(|element| compare_json(element, part).is_eq())
        }
        (whole, part) => contains(whole, part, arrays, steps)?,
    };
    Ok(found.into())
}

fn contains(whole: &Json, part: &Json, arrays: Arrays, steps: &mut StepBudget) -> Result<bool> {
    steps.take(steps_to_compare(part))?;
    match (whole, part) {
        (Json::Object(whole), Json::Object(part)) if part.len() > whole.len() => Ok(false),
        (Json::Object(whole), Json::Object(part)) => {
            // Go in key order. The order decides whether a missing key or the step limit is met
            // first, and that must not depend on the features of serde_json.
            for (key, part) in members(part) {
                steps.take(key.len() / BYTES_IN_A_STEP)?;
                let Some(whole) = whole.get(key) else { return Ok(false) };
                if !contains(whole, part, arrays, steps)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Json::Array(whole), Json::Array(parts)) => contains_each(whole, parts, arrays, steps),
        _ => Ok(compare_json(whole, part).is_eq()),
    }
}

/// Whether each of `parts` is contained in some element of `whole`.
fn contains_each(
    whole: &[Json],
    parts: &[Json],
    arrays: Arrays,
    steps: &mut StepBudget,
) -> Result<bool> {
    let is_sorted = arrays == Arrays::Sorted;
    let (in_order, rest) =
        whole.split_at(if is_sorted { whole.partition_point(is_scalar) } else { 0 });
    let mut scalars = Vec::new();
    let sorts = !is_sorted && parts.len() > MAX_UNSORTED_SEARCHES;
    if sorts {
        steps.take(whole.iter().map(steps_to_compare).sum())?;
        scalars.extend(whole.iter().filter(|element| is_scalar(element)));
        scalars.sort_unstable_by(|left, right| compare_json(left, right));
    }
    for part in parts {
        let is_found = if (is_sorted || sorts) && is_scalar(part) {
            steps.take(steps_to_compare(part))?;
            in_order.binary_search_by(|element| compare_json(element, part)).is_ok()
                || scalars.binary_search_by(|element| compare_json(element, part)).is_ok()
        } else {
            let mut outcomes = rest.iter().map(|element| contains(element, part, arrays, steps));
            outcomes.find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))?
        };
        if !is_found {
            return Ok(false);
        }
    }
    Ok(true)
}

fn steps_to_compare(json: &Json) -> usize {
    1 + json.as_str().map_or(0, str::len) / BYTES_IN_A_STEP
}

fn merge(left: Json, right: Json) -> Json {
    let listed = |json| if let Json::Array(elements) = json { elements } else { vec![json] };
    match (left, right) {
        (Json::Object(left), Json::Object(right)) => left.into_iter().chain(right).collect(),
        (left, right) => listed(left).into_iter().chain(listed(right)).collect(),
    }
}

fn without_names(json: &Json, names: BTreeSet<&str>) -> Result<Value> {
    let mut json = json.clone();
    match &mut json {
        Json::Object(object) => object.retain(|key, _| !names.contains(key.as_str())),
        Json::Array(items) => {
            items.retain(|item| !item.as_str().is_some_and(|s| names.contains(s)))
        }
        scalar => return mismatch(format!("cannot delete from a JSON {}", kind(scalar))),
    }
    Ok(json.into())
}

fn without_element(args: Args) -> Result<Value> {
    let Json::Array(elements) = args.json(0) else {
        return mismatch(format!("cannot delete by position from a JSON {}", kind(args.json(0))));
    };
    let mut elements = elements.clone();
    if let Some(at) = position(&elements, args.integer(1)) {
        elements.remove(at);
    }
    Ok(Json::Array(elements).into())
}

#[derive(Clone, Copy)]
enum JsonEdit<'a> {
    Remove,
    Replace(&'a Json),
    /// Replaces, or adds if only the last step of the path is missing.
    Put(&'a Json),
}

fn edit(args: Args, edit: JsonEdit) -> Result<Value> {
    if is_scalar(args.json(0)) {
        return mismatch(format!("a JSON {} has no path to change", kind(args.json(0))));
    }
    let Some(path) = args.array(1).iter().map(text).collect::<Option<Vec<_>>>() else {
        return mismatch("a path to change cannot hold a null");
    };
    let mut json = args.json(0).clone();
    edit_at(&mut json, &path, edit)?;
    Ok(json.into())
}

fn edit_at(json: &mut Json, path: &[&str], edit: JsonEdit) -> Result<()> {
    let Some((&step, rest)) = path.split_first() else { return Ok(()) };
    match json {
        Json::Object(object) => match (object.get_mut(step), rest, edit) {
            (Some(inner), [_, ..], _) => edit_at(inner, rest, edit)?,
            (Some(_), [], JsonEdit::Remove) => _ = object.remove(step),
            (Some(old), [], JsonEdit::Replace(new) | JsonEdit::Put(new)) => *old = new.clone(),
            (None, [], JsonEdit::Put(new)) => _ = object.insert(step.into(), new.clone()),
            (None, ..) => {}
        },
        Json::Array(elements) => {
            let Some(index) = array_index(step) else {
                return mismatch(format!("'{}' is not a position in a JSON array", excerpt(step)));
            };
            match (position(elements, index), rest, edit) {
                (Some(at), [_, ..], _) => edit_at(&mut elements[at], rest, edit)?,
                (Some(at), [], JsonEdit::Remove) => _ = elements.remove(at),
                (Some(at), [], JsonEdit::Replace(new) | JsonEdit::Put(new)) => {
                    elements[at] = new.clone()
                }
                (None, [], JsonEdit::Put(new)) => {
                    elements.insert(if index < 0 { 0 } else { elements.len() }, new.clone());
                }
                (None, ..) => {}
            }
        }
        _ => {}
    }
    Ok(())
}
