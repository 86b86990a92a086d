//! Parsing and matching of `LIKE` patterns.

use std::str::Chars;

use super::invalid;
use super::steps::StepBudget;
use latchwork_storage::error::Result;

/// The unread part of a pattern, as an iterator over its pieces.
#[derive(Clone)]
pub(super) struct Pattern<'a> {
    rest: Chars<'a>,
    escape: Option<char>,
}

#[derive(PartialEq)]
pub(super) enum Piece {
    Exactly(char),
    /// `_`, which matches any one character.
    AnyOne,
    /// `%`, which matches any number of characters.
    AnyRun,
    /// An escape character with nothing after it, which makes the pattern invalid.
    DanglingEscape,
}

impl Iterator for Pattern<'_> {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        Some(match self.rest.next()? {
            mark if Some(mark) == self.escape => {
                self.rest.next().map_or(Piece::DanglingEscape, Piece::Exactly)
            }
            '_' => Piece::AnyOne,
            '%' => Piece::AnyRun,
            character => Piece::Exactly(character),
        })
    }
}

impl<'a> Pattern<'a> {
    pub(super) fn new(pattern: &'a str, escape: &str) -> Result<Self> {
        if escape.chars().nth(1).is_some() {
            return invalid("the ESCAPE of a LIKE must be one character, or none");
        }
        let this = Self { rest: pattern.chars(), escape: escape.chars().next() };
        if pattern.ends_with(escape) && this.clone().last() == Some(Piece::DanglingEscape) {
            return invalid("a LIKE pattern cannot end with its escape character");
        }
        Ok(this)
    }

    /// Returns the literal text before the first wildcard, and whether that is the whole pattern.
    pub(super) fn prefix(self) -> (String, bool) {
        let mut prefix = String::new();
        for piece in self {
            let Piece::Exactly(character) = piece else { return (prefix, false) };
            prefix.push(character);
        }
        (prefix, true)
    }

    /// Whether `text` matches, comparing characters with `same`. After a mismatch it backtracks
    /// only to the latest `%`, so the steps are at most the product of the two lengths.
    pub(super) fn matches(mut self, text: &str, same: impl Fn(char, char) -> bool) -> Result<bool> {
        let mut steps = StepBudget::for_bytes(text.len() + self.rest.as_str().len(), "this LIKE");
        let mut text = text.chars();
        let mut retry: Option<(Self, Chars)> = None;
        loop {
            steps.take(1)?;
            let piece = self.next();
            if piece == Some(Piece::AnyRun) {
                if self.rest.as_str().is_empty() {
                    return Ok(true);
                }
                retry = Some((self.clone(), text.clone()));
                continue;
            }
            match (piece, text.next(), &mut retry) {
                (piece, None, _) => return Ok(piece.is_none()),
                (Some(Piece::AnyOne), ..) => {}
                (Some(Piece::Exactly(wanted)), Some(found), _) if same(wanted, found) => {}
                (.., Some((pattern, start))) => {
                    start.next();
                    self = pattern.clone();
                    text = start.clone();
                }
                (.., None) => return Ok(false),
            }
        }
    }
}
