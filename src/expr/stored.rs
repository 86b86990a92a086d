//! Keeps a stored index's casts to `numeric` and `decimal` meaning what they meant when it was built.
//!
//! The parser refuses such casts, but a catalog written by an earlier release may hold them, with
//! the meaning of `float`. They are rewritten as `float` when the catalog is decoded, so no other
//! code meets them.

use super::lexer::{Kind, Token};
use crate::value::EXACT_DECIMAL_NAMES;

/// Rewrites each cast to `numeric` or `decimal` in `text` as a cast to `float`. Only type names
/// change: never a column's name, a string or a comment.
pub(crate) fn respell_stored(text: &mut String, is_column: impl Fn(&str) -> bool) {
    // Text that is exactly a column's name is not parsed as SQL, whatever it looks like.
    if is_column(text) {
        return;
    }
    let mut respelt = String::new();
    let mut copied = 0;
    let mut from = 0;
    let mut expects_type = false;
    // Text that does not split into tokens is reported when it is parsed.
    while let Ok(token) = Token::at(text, from)
        && token.kind != Kind::End
    {
        // The name may be in quotes, with the brackets of an array type.
        let word = token.text.trim_start_matches(['"', ' ']);
        let name = word.split(['"', '[', ' ']).next().unwrap_or_default();
        if expects_type && EXACT_DECIMAL_NAMES.iter().any(|it| name.eq_ignore_ascii_case(it)) {
            let start = token.end() - word.len();
            respelt += &text[copied..start];
            respelt += "float";
            copied = start + name.len();
        }
        expects_type = token.is("::") || token.is("AS");
        from = token.end();
    }
    respelt += &text[copied..];
    // Pad the new text if it would otherwise be mistaken for a column's name.
    while is_column(&respelt) {
        respelt.push(' ');
    }
    *text = respelt;
}
