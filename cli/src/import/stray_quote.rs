//! Tells a cell of several lines from rows that two stray quotes have joined.
//!
//! Many programs write text with no quoting. In their files, a cell that starts with `"` and a
//! later one that ends with `"` are also, by RFC 4180, one cell that holds the rows between them.

use super::records::Record;
use super::shape::Shape;

/// The column whose quotes span lines that would make good rows without them.
pub(super) fn joining_column(record: &Record, separator: char) -> Option<usize> {
    if record.last_line == record.line || record.width() == 1 && separator != '\t' {
        return None;
    }
    let (column, cell) =
        record.cells().enumerate().find(|(_, it)| it.text.contains(['\r', '\n']))?;
    let mut lines =
        record.raw().split(['\r', '\n']).filter(|line| !line.trim_matches(' ').is_empty());
    let is_row = |line: &str| line.split(separator).count() == record.width();
    let may_be_rows = if separator == '\t' {
        // A tab is rare in text, so it is enough that the lines with the two quotes fit.
        lines.next().is_some_and(is_row) && lines.next_back().is_some_and(is_row)
    } else {
        // Only a program that quotes its cells doubles a quote.
        lines.clone().all(is_row)
            && !cell.text.contains('"')
            && !is_prose(record, cell.text, separator)
            && !has_words_among_numbers(record, column, lines, separator)
    };
    may_be_rows.then_some(column)
}

/// Whether `record` is one cell of several lines, each of which could be a row.
///
/// That is too little to refuse a CSV file for, since `query` writes such a cell in the same way.
#[inline]
pub(super) fn may_join_one_column(record: &Record) -> bool {
    record.last_line > record.line && record.width() == 1
}

/// Whether a space follows each separator in `text`, and none of those between the record's cells.
fn is_prose(record: &Record, text: &str, separator: char) -> bool {
    let spaced = format!("{separator} ");
    let inside = text.matches(&spaced).count();
    inside == text.matches(separator).count() && inside == record.raw().matches(&spaced).count()
}

/// Whether `lines`, as rows, would have only words in a column where `record` has a number.
fn has_words_among_numbers<'a>(
    record: &Record,
    quoted_column: usize,
    lines: impl Iterator<Item = &'a str>,
    separator: char,
) -> bool {
    let mut not_words = vec![0_u64; record.width()];
    for (column, field) in lines.flat_map(|line| line.split(separator).enumerate()) {
        not_words[column] += u64::from(Shape::of(field) != Shape::Words);
    }
    record.cells().enumerate().any(|(column, cell)| {
        column != quoted_column && Shape::of(cell.text) == Shape::Number && not_words[column] == 1
    })
}
