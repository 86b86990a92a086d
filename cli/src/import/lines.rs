//! Bytes to lines of text. No byte is ever replaced: what does not decode is an error.

use std::io::Read;

use anyhow::{Result, anyhow, bail};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const CHUNK_BYTES: u64 = 64 << 10;
/// Of a row, and so of a field.
const MAX_ROW_BYTES: usize = 128 << 20;

const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a workbook or a zip archive: save it as CSV"),
    (b"\xd0\xcf\x11\xe0\xa1", "an Excel workbook: save it as CSV"),
    (b"\x1f\x8b", "compressed: pipe it through `gunzip` and import `-`"),
    (b"\x28\xb5\x2f\xfd", "compressed: pipe it through `unzstd` and import `-`"),
    (b"SQLite format 3\0", "an SQLite database: export a table with `sqlite3 -csv -header`"),
];

pub(super) struct Lines<R> {
    source: R,
    /// `None` while all has been ASCII, on which UTF-8 and Windows-1252 agree.
    decoder: Option<Decoder>,
    is_guessed: bool,
    has_started: bool,
    has_ended: bool,
    bytes: Vec<u8>,
    text: String,
    consumed: usize,
    /// What comes after `text`.
    fault: Option<String>,
    /// Of the last line that was read, or that failed.
    pub number: u64,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(source: R, encoding: Option<&'static Encoding>) -> Self {
        Self {
            source,
            decoder: encoding.map(Encoding::new_decoder),
            is_guessed: false,
            has_started: false,
            has_ended: false,
            bytes: Vec::new(),
            text: String::new(),
            consumed: 0,
            fault: None,
            number: 0,
        }
    }

    pub(super) fn has_guessed_windows_1252(&self) -> bool {
        self.is_guessed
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
                bail!("a field, and a whole row, is limited to {} MiB", MAX_ROW_BYTES >> 20);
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
                return self.fault.clone().map_or(Ok(row.len() > before), |it| Err(anyhow!(it)));
            }
        }
    }

    fn unread(&self) -> &str {
        &self.text[self.consumed..]
    }

    /// False if there is no more text.
    fn fill(&mut self) -> Result<bool> {
        while self.unread().is_empty() && !self.has_ended && self.fault.is_none() {
            self.decode_chunk()?;
        }
        Ok(!self.unread().is_empty())
    }

    fn decode_chunk(&mut self) -> Result<()> {
        self.has_ended = (&mut self.source).take(CHUNK_BYTES).read_to_end(&mut self.bytes)? == 0;
        if !std::mem::replace(&mut self.has_started, true) && self.decoder.is_none() {
            self.decoder = encoding_of_start(&self.bytes)?.map(Encoding::new_decoder);
        }
        // A character that is cut in two would spoil the guess, so it waits for the next chunk.
        let whole = self.bytes.iter().rposition(u8::is_ascii).filter(|_| !self.has_ended);
        let mut chunk = &self.bytes[..whole.map_or(self.bytes.len(), |last| last + 1)];
        let taken = chunk.len();
        if (self.decoder.is_none() || self.is_guessed) && !chunk.is_ascii() {
            match (is_mostly_utf8(chunk), self.is_guessed) {
                (true, false) => self.decoder = Some(UTF_8.new_decoder_without_bom_handling()),
                (false, _) => {
                    self.decoder = Some(WINDOWS_1252.new_decoder_without_bom_handling());
                    self.is_guessed = true;
                }
                (true, true) => {
                    chunk = &chunk[..Encoding::ascii_valid_up_to(chunk)];
                    let mixed = "this is UTF-8, and earlier text is not: choose with --encoding";
                    self.fault = Some(mixed.into());
                }
            }
        }
        let mut ascii = UTF_8.new_decoder_without_bom_handling();
        let decoder = self.decoder.as_mut().unwrap_or(&mut ascii);
        self.consumed = 0;
        self.text.clear();
        self.text.reserve(3 * chunk.len() + 16);
        let (outcome, _) =
            decoder.decode_to_string_without_replacement(chunk, &mut self.text, self.has_ended);
        if outcome != DecoderResult::InputEmpty {
            self.fault = Some(format!(
                "the bytes here are not {}: name the file's encoding with --encoding, \
                 such as --encoding windows-1252",
                decoder.encoding().name()
            ));
        }
        self.bytes.drain(..taken);
        Ok(())
    }
}

/// By a byte-order mark, or by the zeros that UTF-16 puts beside each Latin letter.
fn encoding_of_start(bytes: &[u8]) -> Result<Option<&'static Encoding>> {
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        bail!("this is not text, but {what}");
    }
    let zeros = |first| bytes.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let outnumbers =
        |these: usize, those: usize| these > (bytes.len() / 8).max(1) && these > 8 * those;
    Ok(match (Encoding::for_bom(bytes), zeros(0), zeros(1)) {
        (Some((encoding, _)), ..) => Some(encoding),
        (_, even, odd) if outnumbers(odd, even) => Some(UTF_16LE),
        (_, even, odd) if outnumbers(even, odd) => Some(UTF_16BE),
        _ => None,
    })
}

/// Windows-1252 text has a valid UTF-8 sequence only now and then, and hardly ever a whole line.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let mut valid = 0;
    let mut invalid = 0;
    for run in bytes.utf8_chunks() {
        valid += run.valid().chars().filter(|character| !character.is_ascii()).count();
        invalid += usize::from(!run.invalid().is_empty());
    }
    let is_utf8 = |line: &[u8]| !line.is_ascii() && str::from_utf8(line).is_ok();
    valid >= invalid || bytes.split(|byte| b"\r\n".contains(byte)).any(is_utf8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8]) -> Result<Vec<String>> {
        let mut lines = Lines::new(bytes, None);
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

    #[test]
    fn a_mixture_of_encodings_is_refused_in_either_order() {
        let padding = vec![b'\n'; 2 * CHUNK_BYTES as usize];
        for [first, last] in [[&b"\xe9"[..], "é".as_bytes()], ["é".as_bytes(), b"\xe9"]] {
            let error = lines(&[first, &padding, last].concat()).unwrap_err();
            assert!(error.to_string().contains("--encoding"), "{error}");
        }
        assert_eq!(lines(&[&padding[..], b"\xe9"].concat()).unwrap().last().unwrap(), "é");
    }
}
