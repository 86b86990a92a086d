//! Finds where the table starts, in a file that may have a title above it.

use std::collections::BTreeMap;

use super::records::Record;
use super::shape::Shape;
use super::{header, number};

const MAX_TITLE_RECORDS: usize = 20;

fn is_label(text: &str) -> bool {
    text.trim_end().ends_with(':') || text.starts_with('#')
}

fn is_number(text: &str) -> bool {
    number::is_numeral(text.trim())
}

/// A header may name years, but not in its first cell.
pub(super) fn starts_with_number(record: &Record) -> bool {
    record.cells().next().is_some_and(|cell| is_number(cell.text))
}

fn has_prose_commas(record: &Record) -> bool {
    record.cells().skip(1).all(|cell| cell.text.starts_with(' '))
}

/// As opposed to a header, which has several plain names.
fn reads_as_title(record: &Record) -> bool {
    record.filled_width() == 1
        || has_prose_commas(record)
        || record.cells().any(|cell| {
            is_label(cell.text) || cell.text.trim().starts_with(|it: char| it.is_ascii_digit())
        })
}

/// As `Details,,2024,`, where each heading spans some columns. Any number but a year is a value.
fn heads_groups(record: &Record) -> bool {
    record.cells().take(record.filled_width()).skip(1).any(|it| it.text.is_empty())
        && record.cells().all(|it| !is_number(it.text) || header::is_year(&it))
}

/// The line of a second record that could be the header, under a title as wide as the table.
pub(super) fn rival_header(records: &[Record]) -> Option<u64> {
    let is_labelled = |it: &Record| it.cells().next().is_some_and(|cell| is_label(cell.text));
    let ends_title = |&at: &usize| {
        records[at].line > records[at - 1].last_line + 1
            || is_labelled(&records[at - 1]) && !is_labelled(&records[at])
    };
    let at = (1..records.len().min(MAX_TITLE_RECORDS)).find(ends_title)?;
    let (title, table @ [rival, next, ..]) = records.split_at(at) else { return None };
    let is_phrase = |it: &Record| it.raw().trim().contains(' ');
    // A word such as `unknown` counts as a name only next to the first record.
    let has_names = names_numbers(table) || at == 1 && words_over_numbers(table).next().is_some();
    let is_header = has_names && !names_numbers(title)
        || rival.width() == 1 && title.iter().all(is_phrase) && !is_phrase(rival);
    let is_all_words = rival.cells().all(|cell| !is_number(cell.text));
    (is_header && is_all_words && next.line == rival.last_line + 1).then_some(rival.line)
}

/// Lines are taken for a title only on evidence. Without it, a ragged file is refused later.
pub(super) fn header_among(records: &[Record]) -> usize {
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
    if is_header && !starts_with_number(header) { at } else { 0 }
}

/// Whether the first record has a word above a column of numbers, other than one such as `NA`.
fn names_numbers(records: &[Record]) -> bool {
    words_over_numbers(records).any(|word| Shape::of(word) != Shape::Missing)
}

fn words_over_numbers(records: &[Record]) -> impl Iterator<Item = &str> {
    records[0].cells().enumerate().filter_map(|(column, name)| {
        let below = records[1..].iter().filter_map(|record| record.cells().nth(column));
        let mut below = below.filter(|cell| !cell.text.is_empty()).peekable();
        let is_over_numbers = name.text.contains(char::is_alphabetic)
            && below.peek().is_some()
            && below.all(|cell| is_number(cell.text));
        is_over_numbers.then_some(name.text)
    })
}
