//! CSV and TSV: one pass to learn the columns, and one to give the rows.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Result, bail};
use latchwork::{Type, Value};

use super::ImportArgs;
use super::columns::{FileColumn, Plan, Survey};
use super::evidence::{Evidence, Example, looks_typed};
use super::footer::Footer;
use super::infer::Conventions;
use super::layout::Layout;
use super::lines::Lines;
use super::pipeline::{Emit, ParsedRow};
use super::records::{Cell, Record, Records};
use super::spellings::Search;
use super::stray_quote;
use crate::output::{NULL_ROW_MARK, counted, excerpt, is_formula, is_special};

pub(super) struct Delimited<'a, R> {
    args: &'a ImportArgs,
    layout: Layout,
    records: Records<R>,
    /// Unless the header has them for no reason, quotes around a cell say something.
    quotes_matter: bool,
    header: Record,
    /// The header has a space beside each separator, so those around a cell are not part of it.
    is_spaced: bool,
    /// The cells that a row must have.
    width: usize,
    blank_rows: u64,
    repeated_headers: u64,
    /// The lines of the first cell that may be several rows, in a file of one column.
    joined_lines: Option<(u64, u64)>,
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
        let separator = char::from(layout.dialect.separator);
        let headings = Vec::from_iter(header.raw().trim().trim_matches(separator).split(separator));
        let is_spaced = headings.len() > 1
            && headings.windows(2).all(|pair| pair[0].ends_with(' ') || pair[1].starts_with(' '));
        // `query` writes commas, and quotes a name that has any separator in it.
        let needs_quotes = |name: &str| {
            is_guarded(name)
                || looks_typed(name)
                || layout.dialect.separator == b',' && !name.is_empty() && is_special(name)
        };
        let quotes_matter = header.cells().any(|cell| !cell.is_quoted && !cell.text.is_empty())
            || header.width() > 0 && header.cells().all(|cell| needs_quotes(cell.text));
        let width = header.filled_width();
        let mut file = Self {
            args,
            layout,
            records,
            quotes_matter,
            header,
            is_spaced,
            width,
            blank_rows: 0,
            repeated_headers: 0,
            joined_lines: None,
        };
        let header = &file.header;
        let name = |cell| file.unguarded(cell).unwrap_or(cell.text).trim().to_owned();
        let names: Vec<_> = header.cells().map(name).collect();
        if let Some(column) = names.iter().position(|name| name.contains('\0')) {
            let place = super::place(header.line, column, "");
            bail!("{place}: this is binary data, or text that needs --encoding");
        }
        file.refuse_joined_rows(header)?;
        file.records.names = names;
        Ok(file)
    }

    fn next(&mut self, record: &mut Record) -> Result<bool> {
        while self.records.read(record)? {
            self.refuse_joined_rows(record)?;
            if self.args.skip_line.contains(&record.line) {
                continue;
            }
            if self.is_repeated_header(record)? {
                self.repeated_headers += 1;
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

    #[inline]
    fn refuse_joined_rows(&self, record: &Record) -> Result<()> {
        let separator = char::from(self.layout.dialect.separator);
        match stray_quote::joining_column(record, separator) {
            Some(column) if !self.args.quotes => bail!(
                "{}: the quote that opens here closes on line {}, and each line up to there could \
                 be a row: pass --no-quotes if they are rows, or --quotes if they are one cell",
                self.records.place(record.line, column),
                record.last_line
            ),
            _ => Ok(()),
        }
    }

    #[inline]
    fn is_repeated_header(&self, record: &Record) -> Result<bool> {
        let line = record.line;
        if !record.repeats(&self.header) || self.args.keep_line.contains(&line) {
            return Ok(false);
        }
        if !self.layout.has_distinct_header && self.width > 1 {
            bail!(
                "line {line}, column 1: this repeats the header: \
                 pass --skip-line {line} to leave it out, or --keep-line {line} if it is a row"
            );
        }
        Ok(self.layout.has_distinct_header)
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
        let detail = if record.last_line > record.line {
            format!(", where a quote carries it on to line {} (--no-quotes)", record.last_line)
        } else if found == 1 {
            format!(", \"{}\"", excerpt(record.raw().trim()))
        } else {
            String::new()
        };
        bail!(
            "{}: the row has {}{detail}, and line {} has {most} between {:?}: {advice}, \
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
        let is_padded = self.is_spaced && !cell.is_quoted;
        let text = if is_padded { cell.text.trim_matches(' ') } else { cell.text };
        Some(text).filter(|it| !it.is_empty() && !self.args.null.iter().any(|null| null == it))
    }

    pub(super) fn survey(mut self) -> Result<Survey> {
        let mut record = Record::default();
        let mut evidence = Vec::new();
        let mut guarded = 0;
        let mut footer = Footer::default();
        let separator = char::from(self.layout.dialect.separator);
        while self.next(&mut record)? {
            evidence.resize(self.records.names.len(), Evidence::default());
            footer.observe(&record, &evidence);
            if stray_quote::may_join_one_column(&record) && !self.args.quotes {
                self.joined_lines.get_or_insert((record.line, record.last_line));
            }
            for (cell, evidence) in record.cells().zip(&mut evidence) {
                let Some(text) = self.text_of(cell).map(str::trim) else { continue };
                guarded += u64::from(self.unguarded(cell).is_some());
                if !text.is_empty() {
                    evidence.has_bare_value |= !cell.is_quoted;
                    evidence.has_idle_quotes = evidence.has_idle_quotes || has_idle_quotes(cell);
                    if cell.is_quoted
                        && evidence.with_separator.is_none()
                        && text.contains(separator)
                    {
                        evidence.with_separator = Some(Example::new(record.line, text));
                    }
                    evidence.observe(text, record.line, self.args.decimal);
                }
            }
        }
        if let Some(line) = footer.first_line.filter(|line| !self.args.keep_line.contains(line)) {
            bail!(
                "line {line}, column 1: this looks like a total or a note under the table: \
                 pass --skip-line {line} to leave it out, or --keep-line {line} if it is a row"
            );
        }
        evidence.resize(self.records.names.len(), Evidence::default());
        Ok(Survey { columns: self.columns(&evidence), notes: self.notes(guarded) })
    }

    fn notes(&self, guarded: u64) -> Vec<String> {
        let mut notes = Vec::new();
        if self.layout.has_title {
            let line = self.layout.first_line;
            notes.push(format!("took line {line} as the header, under a title (--header-line)"));
        }
        if self.blank_rows > 0 {
            let rows = counted(self.blank_rows, "blank row");
            notes.push(format!("skipped {rows} (--keep-blank-rows)"));
        }
        if self.repeated_headers > 0 {
            let lines = counted(self.repeated_headers, "line");
            notes.push(format!("skipped {lines} that repeated the header (--keep-line)"));
        }
        if let Some((first, last)) = self.joined_lines {
            notes.push(format!(
                "the quotes from line {first} to line {last} made one cell of those lines: \
                 if they are rows, pass --no-quotes"
            ));
        }
        if guarded > 0 {
            let cells = counted(guarded, "cell");
            notes.push(format!("removed the apostrophe that guards a formula in {cells} (--raw)"));
        }
        notes
    }

    fn columns(&self, evidence: &[Evidence]) -> Vec<FileColumn> {
        let quotes_selectively = self.quotes_matter
            && (evidence.iter().any(|it| it.has_bare_value)
                || !evidence.iter().any(|it| it.has_idle_quotes));
        let conventions =
            Conventions::of(evidence, self.layout.dialect.separator, self.args.decimal);
        let column = |(name, evidence): (&String, &Evidence)| {
            let mut inferred = conventions.infer(evidence);
            let is_told = self.args.decimal.is_some() && evidence.with_separator.is_some();
            if quotes_selectively
                && !evidence.has_bare_value
                && !is_told
                && inferred.of != Type::Text
            {
                inferred.of = Type::Text;
                inferred.obstacle = evidence.with_separator.clone();
            }
            FileColumn {
                name: name.clone(),
                line: self.layout.first_line,
                is_empty: evidence.is_empty(),
                may_have_two_spellings: inferred.of == Type::Float
                    && evidence.padding.may_have_two_spellings(),
                inferred,
            }
        };
        self.records.names.iter().zip(evidence).map(column).collect()
    }

    /// One pass that shows `search` the values of `columns`.
    pub(super) fn search(mut self, columns: &BTreeSet<usize>, search: &mut Search) -> Result<()> {
        let mut record = Record::default();
        while search.found.len() < columns.len() && self.next(&mut record)? {
            for (column, cell) in record.cells().enumerate().filter(|(at, _)| columns.contains(at))
            {
                if let Some(text) = self.text_of(cell) {
                    search.observe(column, text.trim(), record.line);
                }
            }
        }
        Ok(())
    }

    pub(super) fn load(mut self, plan: &Plan, emit: Emit<'_>) -> Result<()> {
        let mut record = Record::default();
        while self.next(&mut record)? {
            // Only a column that the file lacks gets its default. An empty cell is null.
            let mut row = plan.default_row();
            plan.targets.iter().flatten().for_each(|target| row[target.place] = Value::Null);
            for (column, (cell, target)) in record.cells().zip(&plan.targets).enumerate() {
                let (Some(target), Some(text)) = (target, self.text_of(cell)) else { continue };
                row[target.place] = (target.conversion.read_text(text))
                    .map_err(|cause| plan.misfit(record.line, column, &cause))?;
            }
            emit(ParsedRow { line: record.line, bytes: record.raw().len(), values: row })?;
        }
        Ok(())
    }
}
