//! Replay tokens with good checksums, parsed and checked against the kernel's suite.

use std::fmt::Write;

use arbitrary::Arbitrary;

use crate::Seen;
use crate::patch::{Number, pick};
use crate::schedules::SUITE;

const CHECKERS: [&str; 6] =
    ["loom", "shuttle-dfs", "shuttle-pct", "crash", "threads", "shuttle-random"];
const KEYS: [&str; 10] =
    ["bug", "variant", "k", "allow", "deep", "focus", "weaken", "seed", "run", "picks"];
const WORDS: [&str; 6] = [
    "wal/no-page-image",
    "lock-order",
    "data-race",
    "src/wal/mod.rs:1:2:",
    "skip-lock",
    "pin-first",
];

#[derive(Arbitrary, Debug)]
pub(crate) enum Input<'a> {
    Unsealed(&'a str),
    Body(&'a str),
    Fields { scenario: u8, checker: u8, fields: Vec<(u8, Vec<Piece<'a>>)> },
}

#[derive(Arbitrary, Debug)]
pub(crate) enum Piece<'a> {
    Number(Number),
    Word(u8),
    Mark(u8),
    Text(&'a str),
}

fn sealed(body: &str) -> String {
    format!("{body}{:08x}", crc32c::crc32c(body.as_bytes()))
}

pub(crate) fn run(input: Input<'_>, seen: &mut Seen) {
    let token = match input {
        Input::Unsealed(text) => text.to_owned(),
        Input::Body(body) => sealed(body),
        Input::Fields { scenario, checker, fields } => {
            let scenario = pick(SUITE.scenarios(), scenario).name();
            let mut body = format!("{scenario},{}", pick(&CHECKERS, checker));
            for (key, pieces) in fields {
                write!(body, ",{}=", pick(&KEYS, key)).expect("a string has room");
                body.extend(pieces.into_iter().map(|piece| match piece {
                    Piece::Number(Number(number)) => number.to_string(),
                    Piece::Word(word) => pick(&WORDS, word).to_string(),
                    Piece::Mark(mark) => pick(&['.', '-', ':', '@'], mark).to_string(),
                    Piece::Text(text) => text.to_owned(),
                }));
            }
            sealed(&format!("{body},0000beef"))
        }
    };
    match SUITE.check_token(&token) {
        Ok(()) => {
            let cut = token.trim().strip_suffix(|_| true).expect("it has a checksum");
            assert!(SUITE.check_token(cut).is_err(), "{token:?} passes without its last digit");
            seen.note("accepted a token");
        }
        Err(message) => {
            assert!(!message.contains(char::is_control), "{message:?}");
            seen.note(message);
        }
    }
}
