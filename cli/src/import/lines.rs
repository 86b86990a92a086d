//! Bytes to lines of text. No byte is ever replaced: what does not decode is an error.

use std::io::Read;

use anyhow::{Context, Result, bail};
use encoding_rs::{Decoder, DecoderResult, Encoding};

const CHUNK_BYTES: u64 = 64 << 10;
/// Of a row, and so of a field.
const MAX_ROW_BYTES: usize = 128 << 20;

/// Why a line cannot be read.
#[derive(Debug, thiserror::Error)]
pub(super) enum LineError {
    #[error(
        "the bytes here are not {}: name the file's encoding with --encoding, \
         such as windows-1252, shift_jis or utf-16le",
        .0.name()
    )]
    Undecodable(&'static Encoding),
    #[error("a field, and a whole row, is limited to {} MiB", MAX_ROW_BYTES >> 20)]
    TooLong,
}

pub(super) struct Lines<R> {
    source: R,
    decoder: Decoder,
    has_ended: bool,
    bytes: Vec<u8>,
    text: String,
    consumed: usize,
    /// The bytes that come after `text` do not decode.
    is_malformed: bool,
    /// Of the last line that was read, or that failed.
    pub number: u64,
}

impl<R: Read> Lines<R> {
    /// A byte-order mark takes precedence over `encoding`.
    pub(super) fn new(source: R, encoding: &'static Encoding) -> Self {
        Self {
            source,
            decoder: encoding.new_decoder(),
            has_ended: false,
            bytes: Vec::new(),
            text: String::new(),
            consumed: 0,
            is_malformed: false,
            number: 0,
        }
    }

    /// Passes over the lines above `line`.
    pub(super) fn skip_to(&mut self, line: u64) -> Result<()> {
        while self.number + 1 < line {
            let has_line = self.append_to(&mut String::new());
            if !has_line.with_context(|| format!("line {}", self.number))? {
                break;
            }
        }
        Ok(())
    }

    /// Adds the next line to `row`, with its ending: LF, CRLF or CR. False if there is none.
    pub(super) fn append_to(&mut self, row: &mut String) -> Result<bool> {
        let before = row.len();
        self.number += 1;
        loop {
            let rest = &self.text[self.consumed..];
            let ending = memchr::memchr2(b'\n', b'\r', rest.as_bytes());
            let taken = ending.map_or(rest.len(), |at| at + 1);
            if row.len() + taken > MAX_ROW_BYTES {
                bail!(LineError::TooLong);
            }
            row.push_str(&rest[..taken]);
            self.consumed += taken;
            if ending.is_some() {
                if row.ends_with('\r') && self.fill()? && self.unread().starts_with('\n') {
                    row.push('\n');
                    self.consumed += 1;
                }
                return Ok(true);
            }
            if !self.fill()? {
                if self.is_malformed {
                    bail!(LineError::Undecodable(self.decoder.encoding()));
                }
                return Ok(row.len() > before);
            }
        }
    }

    fn unread(&self) -> &str {
        &self.text[self.consumed..]
    }

    /// False if there is no more text.
    fn fill(&mut self) -> Result<bool> {
        while self.unread().is_empty() && !self.has_ended && !self.is_malformed {
            self.decode_chunk()?;
        }
        Ok(!self.unread().is_empty())
    }

    fn decode_chunk(&mut self) -> Result<()> {
        self.bytes.clear();
        self.has_ended = (&mut self.source).take(CHUNK_BYTES).read_to_end(&mut self.bytes)? == 0;
        self.consumed = 0;
        self.text.clear();
        let room = self.decoder.max_utf8_buffer_length_without_replacement(self.bytes.len());
        self.text.reserve(room.expect("a chunk is small"));
        let (outcome, _) = self.decoder.decode_to_string_without_replacement(
            &self.bytes,
            &mut self.text,
            self.has_ended,
        );
        self.is_malformed = outcome != DecoderResult::InputEmpty;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8]) -> Result<Vec<String>> {
        let mut lines = Lines::new(bytes, encoding_rs::UTF_8);
        let mut all = Vec::new();
        let mut line = String::new();
        while lines.append_to(&mut line)? {
            all.push(std::mem::take(&mut line));
        }
        Ok(all)
    }

    #[test]
    fn a_character_or_a_line_ending_may_straddle_two_chunks() {
        for short_by in 1..5 {
            let first = format!("{}\u{20ac}\r\n", "a".repeat(CHUNK_BYTES as usize - short_by));
            assert_eq!(lines(format!("{first}b\rc").as_bytes()).unwrap(), [&first, "b\r", "c"]);
        }
    }
}
