//! Aligned columns.

use std::borrow::Cow;
use std::io::{self, Write};

use latchwork::{Column, Type, Value};
use unicode_width::UnicodeWidthStr;

use super::text::{self, harmless};

/// A longer value is shown whole, and pushes only its own row out of line.
const MAX_WIDTH: usize = 512;

/// A table's rows under its columns' names.
pub(crate) struct Grid<'a> {
    columns: &'a [Column],
    widths: Vec<usize>,
}

fn shown(value: &Value) -> String {
    if value.is_null() { "NULL".into() } else { harmless(&text::of_value(value)).into() }
}

fn padding(cell: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(cell.width()))
}

impl<'a> Grid<'a> {
    pub(crate) fn new(columns: &'a [Column]) -> Self {
        Self { columns, widths: columns.iter().map(|it| harmless(&it.name).width()).collect() }
    }

    pub(crate) fn make_room_for(&mut self, row: &[Value]) {
        for (width, value) in self.widths.iter_mut().zip(row) {
            *width = shown(value).width().min(MAX_WIDTH).max(*width);
        }
    }

    pub(crate) fn write_header(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_line(out, self.columns.iter().map(|column| harmless(&column.name)))?;
        let rules = Vec::from_iter(self.widths.iter().map(|&width| "-".repeat(width)));
        writeln!(out, "{}", rules.join("-+-"))
    }

    pub(crate) fn write_row(&self, out: &mut impl Write, row: &[Value]) -> io::Result<()> {
        self.write_line(out, row.iter().map(|value| shown(value).into()))
    }

    fn write_line<'c>(
        &self,
        out: &mut impl Write,
        cells: impl Iterator<Item = Cow<'c, str>>,
    ) -> io::Result<()> {
        for (at, cell) in cells.enumerate() {
            let rule = if at == 0 { "" } else { " | " };
            let padding = padding(&cell, self.widths[at]);
            match self.columns[at].of {
                Type::Integer | Type::Float => write!(out, "{rule}{padding}{cell}")?,
                _ if at + 1 == self.columns.len() => write!(out, "{rule}{cell}")?,
                _ => write!(out, "{rule}{cell}{padding}")?,
            }
        }
        writeln!(out)
    }
}

/// For a short report.
pub(crate) fn write_aligned(out: &mut impl Write, lines: &[Vec<String>]) -> io::Result<()> {
    let mut widths = vec![0; lines.iter().map(Vec::len).max().unwrap_or(0)];
    for cells in lines {
        widths.iter_mut().zip(cells).for_each(|(it, cell)| *it = harmless(cell).width().max(*it));
    }
    lines.iter().try_for_each(|cells| {
        let cells = cells.iter().map(|cell| harmless(cell)).zip(&widths);
        let padded = cells.map(|(cell, &width)| format!("{cell}{}", padding(&cell, width)));
        writeln!(out, "{}", Vec::from_iter(padded).join("  ").trim_end())
    })
}
