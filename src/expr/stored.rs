//! Keeps the expressions of a stored index meaning what they meant when the index was built.
//!
//! The parser refuses casts to `numeric` and `decimal`, but a catalog written by an earlier release
//! may hold them, with the meaning of `float`. They are rewritten as `float` when the catalog is
//! decoded, so no other code meets them.

use std::collections::BTreeSet;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, Word};

use super::tokens::tokenize;
use crate::value::EXACT_DECIMAL_NAMES;

/// Rewrites each cast to `numeric` or `decimal` in `text` as a cast to `float`. Only type names
/// change: never a column's name, a string or a comment.
pub(crate) fn respell_stored(text: &mut String, is_column: impl Fn(&str) -> bool) {
    // Text that is exactly a column's name is not parsed as SQL, whatever it looks like.
    if is_column(text) {
        return;
    }
    let casts = exact_decimal_casts(text);
    if casts.is_empty() {
        return;
    }
    let mut respelt = String::new();
    let mut copied = 0;
    for (offset, _) in locations(text).filter(|(_, location)| casts.contains(location)) {
        // The name may be in quotes.
        let word = text[offset..].trim_start_matches(|it: char| !it.is_ascii_alphabetic());
        let rest = word.trim_start_matches(|it: char| it.is_ascii_alphabetic());
        respelt += &text[copied..text.len() - word.len()];
        respelt += "float";
        copied = text.len() - rest.len();
    }
    respelt += &text[copied..];
    // Pad the new text if it would otherwise be mistaken for a column's name.
    while is_column(&respelt) {
        respelt.push(' ');
    }
    *text = respelt;
}

/// Returns where the type's name starts, in each cast to `numeric`, `decimal` or an array of them.
fn exact_decimal_casts(text: &str) -> BTreeSet<Location> {
    let lowercase = text.to_ascii_lowercase();
    if !EXACT_DECIMAL_NAMES.iter().any(|name| lowercase.contains(name)) {
        return BTreeSet::new();
    }
    // Text that does not tokenize is reported when it is compiled.
    let last_first = tokenize(text).unwrap_or_default();
    let casts = last_first.windows(2).filter(|pair| match (&pair[1].token, &pair[0].token) {
        (
            Token::DoubleColon | Token::Word(Word { keyword: Keyword::AS, .. }),
            Token::Word(name),
        ) => {
            let element = name.value.split('[').next().unwrap_or_default().trim();
            EXACT_DECIMAL_NAMES.iter().any(|name| element.eq_ignore_ascii_case(name))
        }
        _ => false,
    });
    casts.map(|pair| pair[0].span.start).collect()
}

/// The byte offset of each character, with its line and column as the tokenizer counts them.
fn locations(text: &str) -> impl Iterator<Item = (usize, Location)> {
    text.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
        let location = *next;
        *next = match character {
            '\n' => Location::new(location.line + 1, 1),
            _ => Location::new(location.line, location.column + 1),
        };
        Some((offset, location))
    })
}
