//! Finds a delimited file's separator and header from its first lines.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::lines::Lines;
use super::number;
use super::records::{Dialect, Record, Records};
use super::{Format, ImportArgs};

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub dialect: Dialect,
    /// Of the header, or else of the first row.
    pub first_line: u64,
    /// Whether there is text above that.
    pub has_title: bool,
}

/// The sample as one separator reads it.
struct Reading {
    layout: Layout,
    /// How many records are as wide as the header. None count if it has one cell.
    agreement: usize,
    width: usize,
    lacks_header: bool,
    /// A second line that may be the header too.
    rival_header: Option<u64>,
    /// Where a table seems to start, under a header of one cell.
    table_below: Option<u64>,
}

pub(super) fn detect(sample: &str, args: &ImportArgs, format: Option<Format>) -> Result<Layout> {
    let first_line = sample.lines().next().unwrap_or_default();
    let declared = match first_line.strip_prefix("sep=").map(str::as_bytes) {
        Some(&[separator]) => Some(separator),
        _ => None,
    };
    let told = args.separator.or(declared).or((args.format == Some(Format::Tsv)).then_some(b'\t'));
    let skipped = args.header_line.map_or(declared.is_some().into(), |line| line.get() - 1);
    let read =
        |separator| read(sample, Dialect { separator, has_quotes: !args.no_quotes }, skipped, args);
    let mut readings = told.map_or(SEPARATORS.map(read).into(), |it| vec![read(it)]);
    // Stable, so a file of one column keeps the comma.
    let is_tab = |it: &Reading| it.layout.dialect.separator == b'\t';
    let rank = |it: &Reading| {
        (it.agreement, is_tab(it) && (it.agreement > 0 || format == Some(Format::Tsv)), it.width)
    };
    readings.sort_by_key(|reading| std::cmp::Reverse(rank(reading)));
    let best = &readings[0];
    let line = readings[0].layout.first_line;
    if let Some(rival) = readings.get(1).filter(|it| it.agreement > 0 && rank(it) == rank(best)) {
        let [one, other] = [best, rival].map(|it| char::from(it.layout.dialect.separator));
        bail!(
            "line {line}, column 1: {one:?} and {other:?} both fit as the separator: choose with --separator"
        );
    }
    let hidden = |it: &Reading| Some((it.table_below?, char::from(it.layout.dialect.separator)));
    if let (0, None, Some((below, separator))) =
        (best.agreement, told, readings.iter().find_map(hidden))
    {
        bail!(
            "line {below}, column 1: from here {separator:?} splits every line, though not line \
             {line}: pass --header-line {below} if that is a title, or --separator with an unused \
             character if the file has one column"
        );
    }
    if best.lacks_header {
        bail!(
            "line {line}, column 1: this looks like a row and not a header: \
             pass --no-header if it is a row, or --header-line {line} if it is the header"
        );
    }
    if let Some(rival) = best.rival_header {
        bail!(
            "line {rival}, column 1: this or line {line} could be the header: \
             pass --header-line {rival} or --header-line {line}"
        );
    }
    Ok(best.layout)
}

fn read(sample: &str, dialect: Dialect, skipped: u64, args: &ImportArgs) -> Reading {
    let mut reader = Records::new(Lines::new(sample.as_bytes(), encoding_rs::UTF_8), dialect);
    while reader.lines.number < skipped
        && reader.lines.append_to(&mut String::new()).unwrap_or(false)
    {}
    let mut records = Vec::new();
    let mut record = Record::default();
    let mut first_fault = None;
    loop {
        match reader.read(&mut record) {
            Ok(false) => break,
            Ok(true) => records.extend((record.filled_width() > 0).then(|| record.clone())),
            Err(_) => first_fault = first_fault.or(Some(record.line)),
        }
    }
    let is_told = args.header_line.is_some() || args.no_header;
    let at = if is_told { 0 } else { header_among(&records) };
    let header = records.get(at);
    let width = header.map_or(0, Record::width);
    let is_as_wide = |it: &&Record| it.width() == width || it.filled_width() == width;
    let agreement = records.iter().skip(at).filter(is_as_wide).filter(|_| width > 1).count();
    // A line that does not parse is not passed over: the real reading must meet it.
    let first_line = header.map(|it| it.line).into_iter().chain(first_fault).min();
    let below = records.get(at + 1..).unwrap_or_default();
    let is_table =
        below.len() > 1 && below.iter().all(|it| it.width() > 1 && it.width() == below[0].width());
    let has_bare_cell = |row: &Record| row.cells().any(|it| !it.is_quoted && !it.text.is_empty());
    let is_marked = |header: &Record| !has_bare_cell(header) && below.iter().any(has_bare_cell);
    Reading {
        table_below: (!is_told && is_table).then(|| below[0].line),
        layout: Layout {
            dialect,
            first_line: first_line.unwrap_or(skipped + 1),
            has_title: at > 0,
        },
        agreement,
        width: if agreement > 0 { width } else { 0 },
        lacks_header: !is_told
            && first_fault.is_none()
            && header.is_some_and(|it| is_row(it) && !is_marked(it)),
        rival_header: (!is_told && at == 0 && is_set_apart(&records)).then(|| records[1].line),
    }
}

fn is_number(text: &str) -> bool {
    number::is_numeral(text.trim())
}

/// A header may name years, but not in its first cell.
fn is_row(record: &Record) -> bool {
    record.cells().next().is_some_and(|cell| is_number(cell.text))
}

fn has_prose_commas(record: &Record) -> bool {
    record.cells().skip(1).all(|cell| cell.text.starts_with(' '))
}

/// As opposed to a header, which has several plain names.
fn reads_as_title(record: &Record) -> bool {
    let is_label = |text: &str| text.trim_end().ends_with(':') || text.starts_with('#');
    record.filled_width() == 1
        || has_prose_commas(record)
        || record.cells().any(|cell| {
            is_label(cell.text) || cell.text.trim().starts_with(|it: char| it.is_ascii_digit())
        })
}

/// Whether the first record stands alone, above what could be a header and its rows.
fn is_set_apart(records: &[Record]) -> bool {
    let [first, second, third, ..] = records else { return false };
    second.line > first.line + 1
        && third.line == second.line + 1
        && second.cells().all(|cell| !is_number(cell.text))
        && names_numbers(&records[1..])
}

/// Lines are taken for a title only on evidence. Without it, a ragged file is refused later.
fn header_among(records: &[Record]) -> usize {
    let mut widths = BTreeMap::<usize, usize>::new();
    records.iter().for_each(|record| *widths.entry(record.width()).or_default() += 1);
    let has_many = |(width, _): &(usize, usize)| *width > 1;
    let usual = widths.into_iter().filter(has_many).max_by_key(|&(width, count)| (count, width));
    let usual = usual.map_or(1, |(width, _)| width);
    let widest = records.iter().filter(|it| it.width() == usual).map(Record::filled_width).max();
    let is_full = |it: &Record| it.width() == usual && Some(it.filled_width()) == widest;
    let Some(at) = records.iter().position(is_full) else { return 0 };
    let follows_gap = |at: usize| records[at].line > records[at - 1].line + 1;
    if at == 0 {
        // A title with a separator in it can be just as wide as the table.
        let is_heading =
            |it: &Record| !has_prose_commas(it) && it.cells().all(|it| !is_number(it.text));
        let is_above_header =
            records.len() > 2 && is_heading(&records[1]) && names_numbers(&records[1..]);
        let heads_groups =
            |it: &Record| it.cells().take(it.filled_width()).skip(1).any(|it| it.text.is_empty());
        let is_title =
            |it| heads_groups(it) || reads_as_title(it) && (has_prose_commas(it) || follows_gap(1));
        return usize::from(is_above_header && widest > Some(1) && is_title(&records[0]));
    }
    let title = &records[..at];
    let header = &records[at];
    // One that is padded to the full width heads groups of columns.
    let above = &records[at - 1];
    let is_lone = title.iter().all(|line| line.filled_width() == 1);
    let is_prose = |it: &Record| it.cells().any(|cell| cell.text.trim().contains([' ', ':', '#']));
    let is_all_words = header.cells().all(|cell| !is_number(cell.text));
    let is_header = names_numbers(&records[at..])
        && is_all_words
        && (above.width() == usual || reads_as_title(above))
        || follows_gap(at) && (is_all_words || is_lone)
        || is_lone
            && !has_prose_commas(header)
            && (title.iter().any(is_prose) || usual > 2 || title[0].width() > 1);
    if is_header && !is_row(header) { at } else { 0 }
}

/// Whether the first record has a word above a column of numbers.
fn names_numbers(records: &[Record]) -> bool {
    records[0].cells().enumerate().any(|(column, name)| {
        let below = records[1..].iter().filter_map(|record| record.cells().nth(column));
        let mut below = below.filter(|cell| !cell.text.is_empty()).peekable();
        name.text.contains(char::is_alphabetic)
            && below.peek().is_some()
            && below.all(|cell| is_number(cell.text))
    })
}
