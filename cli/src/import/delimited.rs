//! CSV and TSV: one pass to learn the columns, and one to give the rows.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Result, bail};
use latchwork::Type;

use super::ImportArgs;
use super::columns::{FileColumn, Plan, Survey};
use super::evidence::{Evidence, looks_typed};
use super::layout::Layout;
use super::lines::Lines;
use super::number::{self, Mark};
use super::pipeline::{Emit, ParsedRow};
use super::records::{Cell, Record, Records};
use crate::output::{NULL_ROW_MARK, counted, is_formula, is_special};

pub(super) struct Delimited<'a, R> {
    args: &'a ImportArgs,
    layout: Layout,
    records: Records<R>,
    /// Unless the header has them for no reason, quotes around a cell say something.
    quotes_matter: bool,
    /// The file puts a space after each separator.
    is_spaced: bool,
    /// The cells that a row must have.
    width: usize,
    blank_rows: u64,
}

fn is_guarded(text: &str) -> bool {
    text.strip_prefix('\'').is_some_and(is_formula)
}

fn has_idle_quotes(cell: Cell<'_>) -> bool {
    cell.is_quoted && !is_special(cell.text) && !looks_typed(cell.text) && !is_guarded(cell.text)
}

impl<'a, R: Read> Delimited<'a, R> {
    /// Reads up to the first row.
    pub(super) fn start(mut lines: Lines<R>, layout: Layout, args: &'a ImportArgs) -> Result<Self> {
        lines.skip_to(layout.first_line)?;
        let mut records = Records::new(lines, layout.dialect);
        let mut header = Record::default();
        if !args.no_header && (!records.read(&mut header)? || header.filled_width() == 0) {
            bail!("line {}: there is no header: the file is empty from here", layout.first_line);
        }
        let is_spaced = header.width() > 1
            && header.cells().next().is_some_and(|cell| !cell.text.starts_with(' '))
            && header.cells().skip(1).all(|it| it.text.starts_with(' ') && !it.text.ends_with(' '));
        // `query` writes commas, and quotes a name that has any separator in it.
        let needs_quotes = |name: &str| {
            is_guarded(name)
                || looks_typed(name)
                || layout.dialect.separator == b',' && !name.is_empty() && is_special(name)
        };
        let quotes_matter = header.cells().any(|cell| !cell.is_quoted && !cell.text.is_empty())
            || header.width() > 0 && header.cells().all(|cell| needs_quotes(cell.text));
        let width = header.filled_width();
        let mut file =
            Self { args, layout, records, quotes_matter, is_spaced, width, blank_rows: 0 };
        let name = |cell| file.unguarded(cell).unwrap_or(cell.text).trim().to_owned();
        let names: Vec<_> = header.cells().map(name).collect();
        if let Some(column) = names.iter().position(|name| name.contains('\0')) {
            let place = super::place(header.line, column, "");
            bail!("{place}: this is binary data, or text that needs --encoding");
        }
        file.records.names = names;
        Ok(file)
    }

    fn next(&mut self, record: &mut Record) -> Result<bool> {
        while self.records.read(record)? {
            if self.args.skip_line.contains(&record.line) {
                continue;
            }
            let is_blank = |cell: Cell<'_>| {
                let is_meant = cell.is_quoted && (self.quotes_matter || self.width == 1);
                !is_meant && cell.text.trim_ascii().is_empty()
            };
            if !record.cells().all(is_blank) {
                let is_mark = |cell: Cell<'_>| {
                    cell.text == NULL_ROW_MARK && !(cell.is_quoted && self.quotes_matter)
                };
                // It is written in the first column, but the columns may have been moved since.
                let mut filled = record.cells().filter(|&cell| !is_blank(cell));
                let is_null_row = filled.next().is_some_and(is_mark) && filled.next().is_none();
                drop(filled);
                self.require_width(record)?;
                if is_null_row {
                    record.clear();
                }
                return Ok(true);
            }
            if self.args.keep_blank_rows {
                return Ok(true);
            }
            self.blank_rows += 1;
        }
        Ok(false)
    }

    fn require_width(&mut self, record: &Record) -> Result<()> {
        if self.records.names.is_empty() {
            self.width = record.width();
            self.records.names.resize(self.width, String::new());
        }
        let found = record.width();
        let most = self.records.names.len();
        let (column, advice) = if found > most && record.filled_width() > most {
            (most, "quote any cell that holds the separator")
        } else if found < self.width && !self.args.pad_rows {
            (found, "pass --pad-rows to make the rest null")
        } else {
            return Ok(());
        };
        bail!(
            "{}: the row has {}, and line {} has {most} between {:?}: {advice}, \
             or see --separator, --header-line and --skip-line",
            self.records.place(record.line, column),
            counted(found as u64, "field"),
            self.layout.first_line,
            char::from(self.layout.dialect.separator),
        )
    }

    /// Without the apostrophe that `query` puts before what a spreadsheet would run.
    fn unguarded<'c>(&self, cell: Cell<'c>) -> Option<&'c str> {
        let may_be_guarded = cell.is_quoted && self.quotes_matter && !self.args.raw;
        (may_be_guarded && is_guarded(cell.text)).then(|| &cell.text[1..])
    }

    /// `None` for null.
    #[inline]
    fn text_of<'c>(&self, cell: Cell<'c>) -> Option<&'c str> {
        if cell.is_quoted && self.quotes_matter {
            return Some(self.unguarded(cell).unwrap_or(cell.text));
        }
        let unspaced = cell.text.strip_prefix(' ').filter(|_| self.is_spaced && !cell.is_quoted);
        let text = unspaced.unwrap_or(cell.text);
        Some(text).filter(|it| !it.is_empty() && !self.args.null.iter().any(|null| null == it))
    }

    #[inline]
    fn ungrouped<'c>(&self, text: &'c str) -> Cow<'c, str> {
        let Some(mark) = self.args.decimal else { return text.into() };
        number::ungrouped(text.trim_ascii(), mark)
    }

    pub(super) fn survey(mut self) -> Result<Survey> {
        let mut record = Record::default();
        let mut evidence = Vec::new();
        let mut guarded = 0;
        let separator = char::from(self.layout.dialect.separator);
        while self.next(&mut record)? {
            evidence.resize(self.records.names.len(), Evidence::default());
            for (cell, evidence) in record.cells().zip(&mut evidence) {
                let Some(text) = self.text_of(cell).map(str::trim_ascii) else { continue };
                guarded += u64::from(self.unguarded(cell).is_some());
                if !text.is_empty() {
                    evidence.has_bare_value |= !cell.is_quoted;
                    evidence.has_idle_quotes = evidence.has_idle_quotes || has_idle_quotes(cell);
                    evidence.has_separator |=
                        self.args.decimal.is_some() && cell.is_quoted && text.contains(separator);
                    evidence.observe(&self.ungrouped(text), record.line);
                }
            }
        }
        evidence.resize(self.records.names.len(), Evidence::default());
        let mut notes = Vec::new();
        if self.layout.has_title {
            let line = self.layout.first_line;
            notes.push(format!("took line {line} as the header, under a title (--header-line)"));
        }
        if self.blank_rows > 0 {
            let rows = counted(self.blank_rows, "blank row");
            notes.push(format!("skipped {rows} (--keep-blank-rows)"));
        }
        if guarded > 0 {
            let cells = counted(guarded, "cell");
            notes.push(format!("removed the apostrophe that guards a formula in {cells} (--raw)"));
        }
        Ok(Survey { columns: self.columns(&evidence), notes })
    }

    fn columns(&self, evidence: &[Evidence]) -> Vec<FileColumn> {
        let quotes_selectively = self.quotes_matter
            && (evidence.iter().any(|it| it.has_bare_value)
                || !evidence.iter().any(|it| it.has_idle_quotes));
        let is_used = |mark| evidence.iter().any(|it| it.is_numeric() && it.proves(mark));
        let used = [Mark::Point, Mark::Comma].map(is_used);
        let column = |(name, evidence): (&String, &Evidence)| {
            let mark = self.mark_of(evidence, used);
            let (mut of, obstacle) = evidence.infer(mark.unwrap_or(Mark::Point));
            if quotes_selectively && !evidence.has_bare_value && !evidence.has_separator {
                of = Type::Text;
            }
            let doubt = evidence.ambiguous(Mark::Comma).or(evidence.ambiguous(Mark::Point));
            FileColumn {
                name: name.clone(),
                line: self.layout.first_line,
                is_empty: evidence.is_empty(),
                obstacle: obstacle.cloned(),
                doubt: doubt.filter(|_| mark.is_none() && evidence.is_numeric()).cloned(),
                mark: mark.unwrap_or(Mark::Point),
                of,
            }
        };
        self.records.names.iter().zip(evidence).map(column).collect()
    }

    /// `None` if nothing in the file says whether its `1,234` is more than a thousand.
    fn mark_of(&self, column: &Evidence, [points, commas]: [bool; 2]) -> Option<Mark> {
        let separator = self.layout.dialect.separator;
        match self.args.decimal {
            Some(mark) => Some(mark),
            None if separator == b',' || column.proves(Mark::Point) => Some(Mark::Point),
            None if column.proves(Mark::Comma) => Some(Mark::Comma),
            None if column.ambiguous(Mark::Comma).is_some() => {
                (commas && !points && column.ambiguous(Mark::Point).is_none())
                    .then_some(Mark::Comma)
            }
            None => (!commas && (points || separator != b';')).then_some(Mark::Point),
        }
    }

    pub(super) fn load(mut self, plan: &Plan, emit: Emit<'_>) -> Result<()> {
        let mut record = Record::default();
        while self.next(&mut record)? {
            let mut row = plan.blank_row();
            for (column, (cell, target)) in record.cells().zip(&plan.targets).enumerate() {
                let (Some(target), Some(text)) = (target, self.text_of(cell)) else { continue };
                let is_number = matches!(target.conversion.of, Type::Integer | Type::Float);
                let text = if is_number { self.ungrouped(text) } else { text.into() };
                row[target.place] = (target.conversion.read_text(&text))
                    .map_err(|cause| plan.misfit(record.line, column, &cause))?;
            }
            emit(ParsedRow { line: record.line, bytes: record.bytes(), values: row })?;
        }
        Ok(())
    }
}
