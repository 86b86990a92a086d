//! Recognises the totals and the notes that a report puts under its table.

use super::evidence::Evidence;
use super::number::{self, Mark, Number};
use super::records::Record;
use super::shape::Shape;

const LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合計"];
/// How far a total may be from the sum of values that were rounded, as a share of it.
const TOLERANCE: f64 = 1e-3;

const NOTE_STARTS: [&str; 4] = ["Source:", "Sources:", "Note:", "Notes:"];

/// The totals and notes, if any, that end the rows seen so far.
#[derive(Default)]
pub(super) struct Footer {
    pub first_line: Option<u64>,
}

impl Footer {
    /// `above` has the rows before `record`.
    #[inline]
    pub(super) fn observe(&mut self, record: &Record, above: &[Evidence]) {
        let is_continued = self.first_line.is_some() && lone_cell(record).is_some();
        self.first_line = (is_continued || is_total(record, above) || is_note(record, above))
            .then(|| self.first_line.unwrap_or(record.line));
    }
}

/// The first cell of a record whose other cells are empty.
#[inline]
fn lone_cell(record: &Record) -> Option<&str> {
    let mut cells = record.cells();
    let first = cells.next()?;
    (record.width() > 1 && cells.all(|cell| cell.text.is_empty())).then_some(first.text)
}

/// Whether `record` is only a phrase, which is labelled as a note or stands under numbers.
#[inline]
fn is_note(record: &Record, above: &[Evidence]) -> bool {
    lone_cell(record).is_some_and(|text| {
        let is_phrase = text.trim().contains(' ') && text.contains(char::is_alphabetic);
        NOTE_STARTS.iter().any(|start| text.starts_with(start))
            || is_phrase && above[0].has_only_numbers()
    })
}

/// Whether `record` is labelled as a total, and the rows `above` it bear that out.
#[inline]
fn is_total(record: &Record, above: &[Evidence]) -> bool {
    let mut filled = record.cells().zip(above).filter(|(cell, _)| !cell.text.is_empty());
    let Some((label, column)) = filled.next() else { return false };
    let label = label.text.trim_ascii().trim_end_matches(':');
    if !LABELS.iter().any(|it| it.eq_ignore_ascii_case(label)) {
        return false;
    }
    let mut has_figure = false;
    let mut has_sum = false;
    for (cell, column) in filled {
        match Shape::of(cell.text) {
            Shape::Missing => continue,
            Shape::Number | Shape::Amount => has_figure = true,
            _ => return false,
        }
        has_sum |= column.count > 1 && is_near(cell.text.trim(), column.sum);
    }
    has_sum || has_figure && column.has_only_numbers()
}

fn is_near(text: &str, sum: f64) -> bool {
    [Mark::Point, Mark::Comma].into_iter().any(|mark| {
        let total = number::read(&number::ungrouped(text, mark)).and_then(Number::float);
        total.is_some_and(|total| (total - sum).abs() < TOLERANCE * total.abs())
    })
}
