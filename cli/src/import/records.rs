//! Lines to records of cells, by RFC 4180. A quote that could mean two things is an error.

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, bail};

use super::MAX_COLUMNS;
use super::lines::Lines;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// ASCII.
    pub separator: u8,
    pub has_quotes: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    /// Where it starts.
    pub line: u64,
    /// As in the file.
    raw: String,
    /// The contents of the quoted cells.
    unquoted: String,
    /// Each one's place, and whether that is in `unquoted`.
    cells: Vec<(Range<usize>, bool)>,
}

impl Record {
    pub(super) fn bytes(&self) -> usize {
        self.raw.len()
    }

    pub(super) fn width(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub(super) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.cells.iter().map(|(place, is_quoted)| Cell {
            text: &(if *is_quoted { &self.unquoted } else { &self.raw })[place.clone()],
            is_quoted: *is_quoted,
        })
    }

    /// Leaves it with no cells, which is a row of nulls.
    pub(super) fn clear(&mut self) {
        self.raw.clear();
        self.unquoted.clear();
        self.cells.clear();
    }

    /// Up to the last cell that has something in it.
    pub(super) fn filled_width(&self) -> usize {
        let filled = self.cells().zip(1..).filter(|(cell, _)| !cell.text.trim().is_empty());
        filled.last().map_or(0, |(_, width)| width)
    }
}

pub(super) struct Records<R> {
    pub lines: Lines<R>,
    dialect: Dialect,
    /// For messages.
    pub names: Vec<String>,
}

impl<R: Read> Records<R> {
    pub(super) fn new(lines: Lines<R>, dialect: Dialect) -> Self {
        Self { lines, dialect, names: Vec::new() }
    }

    pub(super) fn place(&self, line: u64, column: usize) -> String {
        super::place(line, column, self.names.get(column).map_or("", String::as_str))
    }

    /// False at the end.
    pub(super) fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.clear();
        let has_line = self.lines.append_to(&mut record.raw);
        record.line = self.lines.number;
        let outcome = match has_line {
            Ok(false) => return Ok(false),
            Ok(true) => self.split(record),
            Err(error) => {
                // What there is of the line shows which column the fault is in.
                if self.split(record).is_ok() {
                    record.cells.pop();
                }
                Err(error)
            }
        };
        outcome.map(|()| true).map_err(|it| it.context(self.place(record.line, record.width())))
    }

    fn split(&mut self, record: &mut Record) -> Result<()> {
        let separator = self.dialect.separator;
        let mut at = 0;
        let ends_cell = |&byte: &u8| byte == separator || byte == b'\n' || byte == b'\r';
        let past_spaces = |raw: &str, at: usize| {
            at + raw.as_bytes()[at..]
                .iter()
                .take_while(|&&it| it == b' ' && it != separator)
                .count()
        };
        loop {
            if record.width() == MAX_COLUMNS {
                bail!("a table is limited to {MAX_COLUMNS} columns");
            }
            let first = past_spaces(&record.raw, at);
            if self.dialect.has_quotes && record.raw.as_bytes().get(first) == Some(&b'"') {
                let start = record.unquoted.len();
                at = self.read_quoted(record, first + 1)?;
                at = past_spaces(&record.raw, at);
                if !record.raw.as_bytes().get(at).is_none_or(ends_cell) {
                    bail!(
                        "text follows the closing quote, on line {}: double any quote inside \
                         quotes, or pass --no-quotes if they are ordinary characters",
                        self.lines.number
                    );
                }
                record.cells.push((start..record.unquoted.len(), true));
            } else {
                let rest = &record.raw.as_bytes()[at..];
                // Outside quotes, only the last line's ending can follow.
                let end = memchr::memchr(separator, rest)
                    .map_or_else(|| record.raw.trim_end_matches(['\r', '\n']).len(), |it| at + it);
                record.cells.push((at..end, false));
                at = end;
            }
            if record.raw.as_bytes().get(at) != Some(&separator) {
                return Ok(());
            }
            at += 1;
        }
    }

    /// Returns the place after the closing quote.
    fn read_quoted(&mut self, record: &mut Record, mut at: usize) -> Result<usize> {
        const ADVICE: &str = "close it, or pass --no-quotes if quotes are ordinary characters";
        loop {
            let rest = &record.raw[at..];
            let Some(length) = memchr::memchr(b'"', rest.as_bytes()) else {
                record.unquoted.push_str(rest);
                at = record.raw.len();
                let more = self.lines.append_to(&mut record.raw).with_context(|| {
                    format!("a quote is still open on line {}", self.lines.number)
                });
                if !more? {
                    bail!("the quote that opens here is never closed: {ADVICE}");
                }
                continue;
            };
            record.unquoted.push_str(&rest[..length]);
            at += length + 1;
            if !record.raw[at..].starts_with('"') {
                return Ok(at);
            }
            record.unquoted.push('"');
            at += 1;
        }
    }
}
