//! Functions of text and bytes.

use std::collections::BTreeSet;
use std::ops::Range;

use super::ArgumentType::{Bool, Bytes, Integer, NoArray, Text};
use super::{Args, Builtin, clamped, count, form};
use crate::expr::cast::{hex, to_text};
use crate::expr::like::Pattern;
use crate::expr::out_of_range;
use crate::value::{MAX_BYTES, Value, too_large};
use latchwork_storage::error::Result;

pub(super) const FORMS: &[Builtin] = &[
    form("||", &[Text, Text], Text, |a| concatenate(a.text(0), a.text(1))),
    form("||", &[Text, NoArray], Text, |a| concatenate(a.text(0), &to_text(a.value(1))?)),
    form("||", &[NoArray, Text], Text, |a| concatenate(&to_text(a.value(0))?, a.text(1))),
    form("||", &[Bytes, Bytes], Bytes, |a| {
        room_for(a.bytes(0).len() + a.bytes(1).len())?;
        Ok([a.bytes(0), a.bytes(1)].concat().into())
    }),
    form("LIKE", &[Text, Text, Text], Bool, |a| like(a, |left, right| left == right)),
    form("ILIKE", &[Text, Text, Text], Bool, |a| like(a, |l, r| lower(l) == lower(r))),
    form("lower", &[Text], Text, |a| Ok(Value::Text(a.text(0).chars().map(lower).collect()))),
    form("upper", &[Text], Text, |a| Ok(Value::Text(a.text(0).chars().map(upper).collect()))),
    form("length char_length character_length", &[Text], Integer, |a| {
        Ok(count(a.text(0).chars().count()))
    }),
    form("octet_length", &[Text], Integer, |a| Ok(count(a.text(0).len()))),
    form("length octet_length", &[Bytes], Integer, |a| Ok(count(a.bytes(0).len()))),
    form("trim btrim", &[Text], Text, |a| Ok(a.text(0).trim_matches(' ').into())),
    form("ltrim", &[Text], Text, |a| Ok(a.text(0).trim_start_matches(' ').into())),
    form("rtrim", &[Text], Text, |a| Ok(a.text(0).trim_end_matches(' ').into())),
    form("trim btrim", &[Text, Text], Text, |a| Ok(a.text(0).trim_matches(among(a)).into())),
    form("ltrim", &[Text, Text], Text, |a| Ok(a.text(0).trim_start_matches(among(a)).into())),
    form("rtrim", &[Text, Text], Text, |a| Ok(a.text(0).trim_end_matches(among(a)).into())),
    form("substr substring", &[Text, Integer], Text, |a| Ok(characters(a.text(0), part(a)?))),
    form("substr substring", &[Text, Integer, Integer], Text, |a| {
        Ok(characters(a.text(0), part(a)?))
    }),
    form("substr substring", &[Bytes, Integer], Bytes, part_of_bytes),
    form("substr substring", &[Bytes, Integer, Integer], Bytes, part_of_bytes),
    form("left", &[Text, Integer], Text, |a| Ok(characters(a.text(0), 0..kept(a).0))),
    form("right", &[Text, Integer], Text, |a| {
        let (kept, length) = kept(a);
        Ok(characters(a.text(0), length - kept..length))
    }),
    form("replace", &[Text, Text, Text], Text, replace),
    form("repeat", &[Text, Integer], Text, |a| {
        room_for(a.text(0).len().saturating_mul(clamped(a.integer(1))))?;
        Ok(a.text(0).repeat(clamped(a.integer(1))).into())
    }),
    form("reverse", &[Text], Text, |a| Ok(Value::Text(a.text(0).chars().rev().collect()))),
    form("starts_with ^@", &[Text, Text], Bool, |a| Ok(a.text(0).starts_with(a.text(1)).into())),
    form("ends_with", &[Text, Text], Bool, |a| Ok(a.text(0).ends_with(a.text(1)).into())),
    form("strpos instr", &[Text, Text], Integer, |a| {
        let text = a.text(0);
        Ok(count(text.find(a.text(1)).map_or(0, |at| text[..at].chars().count() + 1)))
    }),
    form("split_part", &[Text, Text, Integer], Text, split_part),
    form("hex", &[Bytes], Text, |a| Ok(hex(a.bytes(0))?.to_ascii_uppercase().into())),
];

/// Fails if a result of this many bytes would be over the limit on a value's size.
pub(super) fn room_for(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
}

fn concatenate(left: &str, right: &str) -> Result<Value> {
    room_for(left.len() + right.len())?;
    Ok([left, right].concat().into())
}

/// Lowercases to exactly one character, so that `_` matches the same in ILIKE as it does in LIKE.
fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

/// Uppercases to exactly one character, by Unicode's simple mapping. That leaves `ß` as it is.
fn upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    if upper.len() == 1 {
        return upper.next().unwrap_or(character);
    }
    // Rust has only the full mapping. Of the letters that it expands, only the Greek ones with an
    // iota below have a simple mapping, which is to a letter eight or nine places on.
    let capital = |distance| char::from_u32(u32::from(character) + distance);
    let mut capitals = [8, 9].into_iter().filter_map(capital);
    capitals.find(|&it| lower(it) == character).unwrap_or(character)
}

fn like(args: Args, same: impl Fn(char, char) -> bool) -> Result<Value> {
    Ok(Pattern::new(args.text(1), args.text(2))?.matches(args.text(0), same)?.into())
}

/// Returns a test of whether a character is in the second argument.
fn among(args: Args) -> impl Fn(char) -> bool {
    let mut set = BTreeSet::new();
    set.extend(args.text(1).chars());
    move |character| set.contains(&character)
}

fn characters(text: &str, range: Range<usize>) -> Value {
    Value::Text(text.chars().skip(range.start).take(range.len()).collect())
}

/// Returns the range of positions that `substr` selects, counted from 0.
fn part(args: Args) -> Result<Range<usize>> {
    let start = args.integer(1).saturating_sub(1);
    let end = match (args.0.len() > 2).then(|| args.integer(2)) {
        Some(..0) => return Err(out_of_range("a substring cannot have a negative length")),
        Some(length) => start.saturating_add(length),
        None => i64::MAX,
    };
    Ok(clamped(start)..clamped(end))
}

fn part_of_bytes(args: Args) -> Result<Value> {
    let bytes = args.bytes(0);
    let part = part(args)?;
    Ok(bytes[part.start.min(bytes.len())..part.end.min(bytes.len())].into())
}

/// Returns how many characters `left` or `right` keeps, and the text's length in characters.
fn kept(args: Args) -> (usize, usize) {
    let length = args.text(0).chars().count();
    let wanted = args.integer(1);
    (clamped(if wanted < 0 { length as i64 + wanted } else { wanted }).min(length), length)
}

fn replace(args: Args) -> Result<Value> {
    let text = args.text(0);
    let old = args.text(1);
    let new = args.text(2);
    if old.is_empty() {
        return Ok(text.into());
    }
    let growth = text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    room_for(growth.saturating_add(text.len()))?;
    Ok(text.replace(old, new).into())
}

fn split_part(args: Args) -> Result<Value> {
    let text = args.text(0);
    let separator = args.text(1);
    let parts = || text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator);
    let at = match args.integer(2) {
        0 => return Err(out_of_range("split_part counts from 1, or back from -1")),
        back @ ..0 => parts().count() as i64 + back,
        forward => forward - 1,
    };
    Ok(usize::try_from(at).ok().and_then(|at| parts().nth(at)).unwrap_or_default().into())
}
