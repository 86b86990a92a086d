//! Finds a delimited file's separator and header from its first lines.

use std::cmp::Reverse;

use anyhow::{Result, bail};

use super::header::FirstRecord;
use super::lines::Lines;
use super::records::{Dialect, Record, Records};
use super::shape::Shape;
use super::{Format, ImportArgs, title};
use crate::output::excerpt;

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// These are too common in text, or too rare as separators, to be chosen unasked.
const UNUSUAL_SEPARATORS: [char; 8] = [':', '^', '~', '\x01', '\x1f', '，', '；', ' '];

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// Of the header, or else of the first row.
    pub first_line: u64,
    /// Whether there is text above that.
    pub has_title: bool,
    /// Whether the header could not be a row, as `age` could not in a column of numbers.
    pub has_distinct_header: bool,
    /// Whether the first line is the header only because most files have one.
    pub is_header_assumed: bool,
}

/// The sample as one separator reads it.
struct Reading {
    dialect: Dialect,
    /// Without the blank ones.
    records: Vec<Record>,
    /// Where in `records` the table starts.
    start: usize,
    /// The first line that does not parse.
    first_fault: Option<u64>,
    /// How many records are as wide as the header. None count if it has one cell.
    agreement: usize,
}

pub(super) fn detect(sample: &str, args: &ImportArgs, format: Option<Format>) -> Result<Layout> {
    let first_line = sample.split(['\r', '\n']).next().unwrap_or_default();
    let declared = match first_line.trim_matches('"').strip_prefix("sep=").map(str::as_bytes) {
        Some(&[separator]) => Some(separator),
        _ => None,
    };
    let told = args.separator.or(declared).or((args.format == Some(Format::Tsv)).then_some(b'\t'));
    let top_line = args.header_line.map_or(1 + u64::from(declared.is_some()), u64::from);
    let read = |separator| Reading::new(sample, separator, top_line, args);
    let reading = match told {
        Some(separator) => read(separator),
        None => choose(SEPARATORS.map(read), format, args)?,
    };
    let mut layout = Layout {
        dialect: reading.dialect,
        first_line: reading.first_line().unwrap_or(top_line),
        has_title: reading.start > 0,
        has_distinct_header: false,
        is_header_assumed: false,
    };
    if let [header, below @ ..] = reading.table()
        && !args.no_header
    {
        let rows = Vec::from_iter(below.iter().filter(|it| !args.skip_line.contains(&it.line)));
        let first = FirstRecord::new(header, &rows);
        layout.has_distinct_header = first.has_heading();
        if args.header_line.is_none() {
            reading.require_header(&first)?;
            layout.is_header_assumed = !layout.has_title && !first.is_clearly_header();
        }
        refuse_subheading(header, &rows, args)?;
    }
    Ok(layout)
}

/// The reading whose separator splits the sample most evenly.
fn choose(
    mut readings: [Reading; 4],
    format: Option<Format>,
    args: &ImportArgs,
) -> Result<Reading> {
    let rank = |it: &Reading| {
        let is_tab = it.dialect.separator == b'\t';
        let width = it.table().first().filter(|_| it.agreement > 0).map_or(0, Record::width);
        (it.agreement, is_tab && (it.agreement > 0 || format == Some(Format::Tsv)), width)
    };
    // Stable, so a file of one column keeps the comma.
    readings.sort_by_key(|reading| Reverse(rank(reading)));
    let [best, rival, ..] = &readings;
    let line = best.first_line().unwrap_or(1);
    if rival.agreement > 0 && rank(rival) == rank(best) {
        let [one, other] = [best, rival].map(Reading::separator);
        bail!(
            "line {line}, column 1: {one:?} and {other:?} both fit as the separator: choose with --separator"
        );
    }
    if best.agreement == 0 {
        const ONE_COLUMN: &str = "--separator with an unused character if the file has one column";
        let hidden = readings.iter().find_map(|it| Some((it.table_below()?, it.separator())));
        if let Some((below, separator)) = hidden.filter(|_| !is_header_told(args)) {
            bail!(
                "line {below}, column 1: from here {separator:?} splits every line, though not line \
                 {line}: pass --header-line {below} if that is a title, or {ONE_COLUMN}"
            );
        }
        if let Some(separator) = UNUSUAL_SEPARATORS.into_iter().find(|&it| best.splits_at(it)) {
            bail!(
                "line {line}, column 1: {separator:?} seems to be the separator: name it with \
                 --separator if one ASCII character is between fields, or else replace it with commas, \
                 or pass {ONE_COLUMN}"
            );
        }
    }
    let [best, ..] = readings;
    Ok(best)
}

fn is_header_told(args: &ImportArgs) -> bool {
    args.header_line.is_some() || args.no_header
}

/// As `|---|---|`, under the header of a table that was typed or printed.
fn is_rule(record: &Record) -> bool {
    record.width() > 1
        && record.cells().all(|it| it.text.trim_matches([' ', '-', '=', ':']).is_empty())
        && ["---", "==="].iter().any(|dashes| record.raw().contains(dashes))
}

fn refuse_subheading(header: &Record, rows: &[&Record], args: &ImportArgs) -> Result<()> {
    if let [first, rest @ ..] = rows
        && first.filled_width() <= header.width()
        && !args.keep_line.contains(&first.line)
        && !first.cells().any(|cell| args.null.iter().any(|null| null == cell.text))
        && (is_rule(first) || FirstRecord::new(first, rest).is_subheading())
    {
        let line = first.line;
        bail!(
            "line {line}, column 1: this looks like units or more of the header, and not a row: \
             pass --skip-line {line} to leave it out, or --keep-line {line} if it is a row"
        );
    }
    Ok(())
}

impl Reading {
    fn new(sample: &str, separator: u8, top_line: u64, args: &ImportArgs) -> Self {
        let dialect = Dialect { separator, has_quotes: !args.no_quotes };
        let mut lines = Lines::new(sample.as_bytes(), encoding_rs::UTF_8);
        lines.skip_to(top_line).expect("the sample is made of lines that were read");
        let mut reader = Records::new(lines, dialect);
        let mut records = Vec::new();
        let mut record = Record::default();
        let mut first_fault = None;
        loop {
            match reader.read(&mut record) {
                Ok(false) => break,
                Ok(true) if args.no_header && args.skip_line.contains(&record.line) => {}
                Ok(true) => records.extend((record.filled_width() > 0).then(|| record.clone())),
                Err(_) => first_fault = first_fault.or(Some(record.line)),
            }
        }
        let start = if is_header_told(args) { 0 } else { title::header_among(&records) };
        let width = records.get(start).map_or(0, Record::width);
        let agrees =
            |it: &&Record| width > 1 && (it.width() == width || it.filled_width() == width);
        let agreement = records[start..].iter().filter(agrees).count();
        Self { dialect, records, start, first_fault, agreement }
    }

    fn separator(&self) -> char {
        self.dialect.separator.into()
    }

    fn table(&self) -> &[Record] {
        &self.records[self.start..]
    }

    /// A line that does not parse is not passed over: the real reading must meet it.
    fn first_line(&self) -> Option<u64> {
        self.table().first().map(|it| it.line).into_iter().chain(self.first_fault).min()
    }

    /// Where a table seems to start, under a header of one cell.
    fn table_below(&self) -> Option<u64> {
        let [_, first, rest @ ..] = self.table() else { return None };
        let is_even = !rest.is_empty() && rest.iter().all(|it| it.width() == first.width());
        (is_even && first.width() > 1).then_some(first.line)
    }

    /// Whether a table of one column splits evenly at `separator`, with a word above numbers.
    fn splits_at(&self, separator: char) -> bool {
        let lines = Vec::from_iter(self.table().iter().map(|record| {
            let fields = record.raw().trim().split(separator);
            Vec::from_iter(fields.filter(|it| separator != ' ' || !it.is_empty()))
        }));
        let [header, rows @ ..] = &lines[..] else { return false };
        let names_numbers = |(at, name): (usize, &&str)| {
            Shape::of(name) == Shape::Words
                && rows.iter().all(|it| Shape::of(it[at]) == Shape::Number)
        };
        // `Room 1` and `Room 2` are one column.
        let varies =
            |at: &usize| rows.len() == 1 || rows.iter().any(|row| row[*at] != rows[0][*at]);
        header.len() > 1
            && !rows.is_empty()
            && rows.iter().all(|row| row.len() == header.len())
            && (0..header.len()).filter(varies).count() > 1
            && header.iter().enumerate().any(names_numbers)
    }

    /// Fails if the first record of the table may be a row, or a title.
    fn require_header(&self, first: &FirstRecord<'_>) -> Result<()> {
        let [header, below @ ..] = self.table() else { return Ok(()) };
        let line = header.line;
        let has_bare_cell =
            |row: &Record| row.cells().any(|it| !it.is_quoted && !it.text.is_empty());
        let is_set_off_by_quotes = !has_bare_cell(header) && below.iter().any(has_bare_cell);
        let value_column = title::starts_with_number(header).then_some(0).or(first.value_column());
        if let Some((column, cell)) = value_column.and_then(|at| header.cells().enumerate().nth(at))
            && !is_set_off_by_quotes
            && self.first_fault.is_none_or(|fault| fault > line)
        {
            let skip = if self.start > 0 { " and --skip-line for the title" } else { "" };
            bail!(
                "line {line}, column {}: with \"{}\" here, this looks like a row and not a header: \
                 pass --no-header{skip} if it is a row, or --header-line {line} if it is the header",
                column + 1,
                excerpt(cell.text)
            );
        }
        if let Some(rival) = title::rival_header(&self.records).filter(|_| self.start == 0) {
            bail!(
                "line {rival}, column 1: this or line {line} could be the header: \
                 pass --header-line {rival} or --header-line {line}"
            );
        }
        Ok(())
    }
}
