//! Splits an expression's text into tokens.
//!
//! Two things are left to the parser, because they depend on where a token stands: whether a word
//! is a keyword or a name, and where one operator ends in a run of symbols such as `<-` or `-?*`.

use super::{invalid, read_text};
use crate::value::excerpt;
use latchwork_storage::error::Result;

const SYMBOLS: &str = "+-*/<>=~!@#%^&|`?";
/// A longer run of symbols is cut here, since the parser reads the rest again after each operator.
const MAX_RUN_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// A keyword, or a name with no quotes.
    Word,
    QuotedName(String),
    Number,
    String(String),
    Bytes(Vec<u8>),
    /// `$1` and the like.
    Parameter,
    /// A run of the characters that operators are made of.
    Symbols,
    /// `::`, or any one other character, such as a bracket or a comma.
    Punctuation,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    /// The token as it is written.
    pub text: &'t str,
    /// Its offset in the expression, in bytes.
    pub start: usize,
}

impl<'t> Token<'t> {
    /// Returns the first token of `source` at or after the offset `from`.
    pub(super) fn at(source: &'t str, from: usize) -> Result<Self> {
        let rest = skip_blanks(&source[from..])?;
        let (kind, after) = scan(rest)?;
        Ok(Self { kind, text: &rest[..rest.len() - after.len()], start: source.len() - rest.len() })
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether this is the given punctuation, or the given keyword in any letter case.
    pub(super) fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }
}

/// Skips white space and comments.
fn skip_blanks(mut rest: &str) -> Result<&str> {
    loop {
        rest = rest.trim_start_matches(read_text::is_space);
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|it| it != '\n' && it != '\r');
        } else if rest.starts_with("/*") {
            rest = skip_block_comment(rest)?;
        } else {
            return Ok(rest);
        }
    }
}

/// Skips the comment that `text` starts with, and the comments nested in it.
fn skip_block_comment(text: &str) -> Result<&str> {
    let mut depth = 0;
    let mut rest = text.as_bytes();
    loop {
        rest = match rest {
            [b'*', b'/', after @ ..] if depth == 1 => return Ok(&text[text.len() - after.len()..]),
            [b'*', b'/', after @ ..] => {
                depth -= 1;
                after
            }
            [b'/', b'*', after @ ..] => {
                depth += 1;
                after
            }
            [_, after @ ..] => after,
            [] => return not_closed("comment"),
        };
    }
}

fn not_closed<T>(what: &str) -> Result<T> {
    invalid(format!("syntax error: a {what} is not closed"))
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

/// Returns the kind of the token that `text` starts with, and the text after it.
fn scan(text: &str) -> Result<(Kind, &str)> {
    Ok(match text.as_bytes() {
        [] => (Kind::End, text),
        [b'"', ..] => {
            let (name, rest) = quoted(text, '"', false)?;
            (Kind::QuotedName(name), rest)
        }
        [b'\'', ..] => {
            let (string, rest) = quoted(text, '\'', false)?;
            (Kind::String(string), rest)
        }
        [b'e' | b'E', b'\'', ..] => {
            let (string, rest) = quoted(&text[1..], '\'', true)?;
            (Kind::String(unescape(&string, c_escape)?), rest)
        }
        [b'u' | b'U', b'&', b'\'', ..] => {
            let (string, rest) = quoted(&text[2..], '\'', false)?;
            (Kind::String(unescape(&string, unicode_escape)?), rest)
        }
        [b'x' | b'X', b'\'', ..] => {
            let (digits, rest) = quoted(&text[1..], '\'', false)?;
            let Some(bytes) = read_text::hex(&digits) else {
                return invalid(format!("'{}' is not pairs of hex digits", excerpt(&digits)));
            };
            (Kind::Bytes(bytes), rest)
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, skip_number(text)),
        [b'$', ..] => dollar(text)?,
        [b':', b':', ..] => (Kind::Punctuation, &text[2..]),
        _ if text.starts_with(is_in_word) => {
            (Kind::Word, text.trim_start_matches(|it| is_in_word(it) || it == '$'))
        }
        _ if text.starts_with(|it| SYMBOLS.contains(it)) => (Kind::Symbols, skip_symbols(text)),
        _ => (Kind::Punctuation, &text[1..]),
    })
}

fn skip_symbols(text: &str) -> &str {
    let is_end = |rest: &&str| {
        !rest.starts_with(|it| SYMBOLS.contains(it))
            || rest.starts_with("--")
            || rest.starts_with("/*")
    };
    let end = (1..MAX_RUN_BYTES).map(|at| &text[at..]).find(is_end);
    end.unwrap_or_else(|| &text[MAX_RUN_BYTES..])
}

fn skip_number(text: &str) -> &str {
    let mut rest = skip_digits(text);
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = skip_digits(fraction);
    }
    let power = rest.strip_prefix(['e', 'E']).map(|it| it.strip_prefix(['+', '-']).unwrap_or(it));
    power.filter(|it| it.starts_with(is_digit)).map_or(rest, skip_digits)
}

pub(super) fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

/// Skips digits, and single underscores between them.
fn skip_digits(mut rest: &str) -> &str {
    while rest.starts_with(is_digit) {
        rest = rest.trim_start_matches(is_digit);
        rest = rest.strip_prefix('_').filter(|it| it.starts_with(is_digit)).unwrap_or(rest);
    }
    rest
}

/// Scans a parameter, or a string of the form `$tag$...$tag$`.
fn dollar(text: &str) -> Result<(Kind, &str)> {
    let after_name = text[1..].trim_start_matches(is_in_word);
    let Some(body) = after_name.strip_prefix('$') else { return Ok((Kind::Parameter, after_name)) };
    match body.split_once(&text[..text.len() - body.len()]) {
        Some((string, rest)) => Ok((Kind::String(string.into()), rest)),
        None => not_closed("string"),
    }
}

/// Returns what is between the `quote` that `text` starts with and its partner, and the text after
/// that. A doubled quote stands for one. If `has_escapes`, a backslash hides the next character,
/// and both are kept.
fn quoted(text: &str, quote: char, has_escapes: bool) -> Result<(String, &str)> {
    let mut inside = String::new();
    let mut characters = text[1..].chars();
    while let Some(character) = characters.next() {
        if character == quote && !characters.as_str().starts_with(quote) {
            return Ok((inside, characters.as_str()));
        }
        inside.push(character);
        if character == quote {
            characters.next();
        } else if character == '\\' && has_escapes {
            inside.extend(characters.next());
        }
    }
    not_closed(if quote == '"' { "quoted name" } else { "string" })
}

/// What follows a backslash in a string stands for one of these.
enum Escape {
    Byte(u8),
    CodePoint(u32),
}

/// Replaces each backslash, and what `read` takes from the text after it.
fn unescape(string: &str, read: fn(&mut &str) -> Option<Escape>) -> Result<String> {
    let replace = || {
        let mut bytes = Vec::new();
        let mut rest = string;
        while let Some((plain, after)) = rest.split_once('\\') {
            bytes.extend(plain.bytes());
            rest = after;
            match read(&mut rest)? {
                Escape::Byte(byte) => bytes.push(byte),
                Escape::CodePoint(code) => {
                    bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
                }
            }
        }
        bytes.extend(rest.bytes());
        String::from_utf8(bytes).ok()
    };
    let refuse = || invalid(format!("syntax error: '{}' has an invalid escape", excerpt(string)));
    replace().map_or_else(refuse, Ok)
}

/// Reads an escape of an `E'...'` string, which cannot stand for NUL.
fn c_escape(rest: &mut &str) -> Option<Escape> {
    let byte = |code| u8::try_from(code).ok().map(Escape::Byte);
    let escape = if let Some(code) = take_digits(rest, 8, 1, 3) {
        byte(code % 256)?
    } else {
        let mut characters = rest.chars();
        let letter = characters.next()?;
        *rest = characters.as_str();
        match letter {
            'x' => byte(take_digits(rest, 16, 1, 2).unwrap_or('x'.into()))?,
            'u' => Escape::CodePoint(take_digits(rest, 16, 4, 4)?),
            'U' => Escape::CodePoint(take_digits(rest, 16, 8, 8)?),
            'b' => Escape::Byte(8),
            't' => Escape::Byte(9),
            'n' => Escape::Byte(10),
            'v' => Escape::Byte(11),
            'f' => Escape::Byte(12),
            'r' => Escape::Byte(13),
            other => Escape::CodePoint(other.into()),
        }
    };
    (!matches!(escape, Escape::Byte(0) | Escape::CodePoint(0))).then_some(escape)
}

/// Reads an escape of a `U&'...'` string.
fn unicode_escape(rest: &mut &str) -> Option<Escape> {
    if let Some(after) = rest.strip_prefix('\\') {
        *rest = after;
        return Some(Escape::Byte(b'\\'));
    }
    let (digits, count) = rest.strip_prefix('+').map_or((*rest, 4), |digits| (digits, 6));
    *rest = digits;
    take_digits(rest, 16, count, count).map(Escape::CodePoint)
}

/// Takes a number of `min` to `max` digits from the front of `rest`, if it has one.
fn take_digits(rest: &mut &str, radix: u32, min: usize, max: usize) -> Option<u32> {
    let count = rest.chars().take(max).take_while(|it| it.is_digit(radix)).count();
    let (digits, after) = (count >= min).then(|| rest.split_at(count))?;
    *rest = after;
    u32::from_str_radix(digits, radix).ok()
}
