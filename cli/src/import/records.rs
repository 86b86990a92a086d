//! Lines to records of cells. `csv_core` splits them, and this module reports their quoting.
//!
//! The library accepts any input, and does not say which cells were quoted. Here each cell keeps
//! that fact, and a quote that is left open or is followed by text is an error.

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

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
    /// Where it ends, which is later if a quoted cell has a line break.
    pub last_line: u64,
    raw: String,
    /// The cells' contents, end to end.
    text: String,
    /// Each one's place in `text`, and whether it was quoted.
    cells: Vec<(Range<usize>, bool)>,
}

impl Record {
    /// As it is in the file, with a line ending.
    pub(super) fn raw(&self) -> &str {
        &self.raw
    }

    pub(super) fn width(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub(super) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.cells.iter().map(|(place, is_quoted)| Cell {
            text: &self.text[place.clone()],
            is_quoted: *is_quoted,
        })
    }

    /// Whether it has the cells of `header`, as where files were joined end to end.
    pub(super) fn repeats(&self, header: &Self) -> bool {
        let is_same = |(one, other): (Cell<'_>, Cell<'_>)| {
            one.text.trim_start_matches('\u{feff}') == other.text
        };
        self.width() == header.width() && self.cells().zip(header.cells()).all(is_same)
    }

    /// Leaves it with no cells, which is a row of nulls.
    pub(super) fn clear(&mut self) {
        self.raw.clear();
        self.text.clear();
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
    splitter: Reader,
    /// Where `splitter` writes a record's cells.
    buffer: Vec<u8>,
    /// For messages.
    pub names: Vec<String>,
}

impl<R: Read> Records<R> {
    pub(super) fn new(lines: Lines<R>, dialect: Dialect) -> Self {
        let splitter =
            ReaderBuilder::new().delimiter(dialect.separator).quoting(dialect.has_quotes).build();
        let mut records = Self { lines, dialect, splitter, buffer: Vec::new(), names: Vec::new() };
        records.reset_splitter();
        records
    }

    fn reset_splitter(&mut self) {
        self.splitter.reset();
        // It would drop a U+FEFF from the start of its first input, so that is a blank line.
        self.splitter.read_field(b"\n", &mut [0]);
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
        record.last_line = self.lines.number;
        outcome.map(|()| true).map_err(|error| {
            self.reset_splitter();
            error.context(self.place(record.line, record.width()))
        })
    }

    fn split(&mut self, record: &mut Record) -> Result<()> {
        end_line(&mut record.raw);
        // The library passes over a blank line, which we count or keep.
        if record.raw.starts_with(['\r', '\n']) {
            record.cells.push((0..0, false));
            return Ok(());
        }
        let mut cursor = Cursor { read: 0, written: 0 };
        loop {
            ensure!(record.width() < MAX_COLUMNS, "a table is limited to {MAX_COLUMNS} columns");
            let opening_quote = self.opening_quote(&record.raw.as_bytes()[cursor.read..]);
            cursor.read += opening_quote.unwrap_or(0);
            let start = cursor;
            let is_last = self.read_field(&mut record.raw, &mut cursor)?;
            if opening_quote.is_some() {
                let raw = &record.raw[start.read..cursor.read - 1];
                let quoted = raw.trim_end_matches(' ');
                cursor.written -= raw.len() - quoted.len();
                ensure!(
                    is_quoting_of(quoted, &self.buffer[start.written..cursor.written]),
                    "text follows the closing quote, on line {}: double any quote inside \
                     quotes, or pass --no-quotes if they are ordinary characters",
                    self.lines.number
                );
            }
            record.cells.push((start.written..cursor.written, opening_quote.is_some()));
            if is_last {
                record.text.push_str(str::from_utf8(&self.buffer[..cursor.written])?);
                return Ok(());
            }
        }
    }

    /// Where the quote is, if a field opens with one. People type spaces before it.
    #[inline]
    fn opening_quote(&self, field: &[u8]) -> Option<usize> {
        let Dialect { separator, has_quotes } = self.dialect;
        let first = field.iter().position(|&byte| byte != b' ' || byte == separator)?;
        (has_quotes && field[first] == b'"').then_some(first)
    }

    /// Adds lines to `raw` while a quote is open. True if the field is the last of its record.
    #[inline]
    fn read_field(&mut self, raw: &mut String, cursor: &mut Cursor) -> Result<bool> {
        loop {
            if self.buffer.len() < raw.len() {
                self.buffer.resize(raw.len(), 0);
            }
            let input = &raw.as_bytes()[cursor.read..];
            let (outcome, read, written) =
                self.splitter.read_field(input, &mut self.buffer[cursor.written..]);
            cursor.read += read;
            cursor.written += written;
            if let ReadFieldResult::Field { record_end } = outcome {
                return Ok(record_end);
            }
            let has_line = self.lines.append_to(raw);
            let line = self.lines.number;
            if !has_line.with_context(|| format!("a quote is still open on line {line}"))? {
                bail!(
                    "the quote that opens here is never closed: \
                     close it, or pass --no-quotes if quotes are ordinary characters"
                );
            }
            end_line(raw);
        }
    }
}

/// How far the splitter has come in a record's lines, and in its cells' contents.
#[derive(Clone, Copy)]
struct Cursor {
    read: usize,
    written: usize,
}

/// Gives a file's last line an ending, so that only an open quote leaves a field unfinished.
fn end_line(raw: &mut String) {
    if !raw.ends_with(['\r', '\n']) {
        raw.push('\n');
    }
}

/// Whether `raw`, which the library read as `text`, ends at its closing quote.
fn is_quoting_of(raw: &str, text: &[u8]) -> bool {
    let doubled = memchr::memchr_iter(b'"', text).count();
    raw.ends_with('"') && raw.len() == text.len() + doubled + 2
}
