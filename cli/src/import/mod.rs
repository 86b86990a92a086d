//! `latchwork import`: reads the whole file to learn its columns, and then again to load it.
//!
//! A column that may hold versions, such as `1.1` and `1.10`, takes a further reading in between.
//!
//! The database is opened only after the first pass, so a broken file touches nothing, and the
//! input may come from a `query` of the same database.

mod args;
mod columns;
mod convert;
mod delimited;
mod doubt;
mod evidence;
mod footer;
mod header;
mod infer;
mod input;
mod json_lines;
mod json_parts;
mod layout;
mod lines;
mod number;
mod pipeline;
mod records;
mod sample;
mod shape;
mod spellings;
mod stray_quote;
mod title;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use latchwork::{Column, ColumnDefault, Database, Error, Table, Value};

use crate::open::{self, NewDirectory};
use crate::output::{self, counted, excerpt, note, progress};
pub(crate) use args::{Format, ImportArgs};
use columns::{FileColumn, Plan, Survey};
pub(crate) use convert::read_value;
use delimited::Delimited;
use doubt::Doubt;
pub(crate) use evidence::looks_typed;
use input::Input;
use layout::Layout;
use lines::Lines;
use pipeline::{Emit, ParsedRow};
use sample::Sample;
use spellings::{MAX_REMEMBERED, Search};

/// The kernel's limit, which is checked here so that a file is refused at its first line.
const MAX_COLUMNS: usize = 4096;

/// `column` counts from zero.
fn place(line: u64, column: usize, name: &str) -> String {
    let name = if name.is_empty() { String::new() } else { format!(" (\"{}\")", excerpt(name)) };
    format!("line {line}, column {}{name}", column + 1)
}

/// The first few `names`, in quotes.
fn listed(names: &[String]) -> String {
    const MAX_SHOWN: usize = 5;
    let shown = names.iter().take(MAX_SHOWN).map(|name| format!("\"{}\"", excerpt(name)));
    let rest = (names.len() > MAX_SHOWN).then(|| format!("and {} more", names.len() - MAX_SHOWN));
    Vec::from_iter(shown.chain(rest)).join(", ")
}

struct Source<'a> {
    args: &'a ImportArgs,
    input: Input,
    /// `None` for JSON Lines.
    layout: Option<Layout>,
}

impl<'a> Source<'a> {
    /// Finds the file's format, and makes the first pass.
    fn open(args: &'a ImportArgs, mut input: Input) -> Result<(Self, Survey)> {
        let sample = Sample::read(&mut input, args)?;
        let first_pass = || {
            let layout = match sample.format(args) {
                Some(Format::Jsonl) => None,
                format => Some(layout::detect(&sample.text, args, format)?),
            };
            let mut source = Self { args, input, layout };
            let survey = source.survey()?;
            Ok((source, survey))
        };
        first_pass().map_err(|error| sample.root_cause(error))
    }

    fn survey(&mut self) -> Result<Survey> {
        let bar = progress::bytes("Reading", self.input.size());
        let lines = Lines::new(self.input.rewound(&bar)?, self.args.encoding);
        let Some(layout) = self.layout else {
            return json_lines::survey(lines, &self.args.skip_line);
        };
        let mut survey = Delimited::start(lines, layout, self.args)?.survey()?;
        drop(bar);
        self.find_two_spellings(layout, &mut survey.columns)?;
        Ok(survey)
    }

    /// Reads the file again, if some column could have both `1.1` and `1.10`.
    fn find_two_spellings(&mut self, layout: Layout, columns: &mut [FileColumn]) -> Result<()> {
        let suspects = BTreeSet::from_iter(
            (0..columns.len()).filter(|&at| columns[at].may_have_two_spellings),
        );
        let mut search = Search::new(MAX_REMEMBERED);
        while search.found.len() < suspects.len() {
            let bar = progress::bytes("Comparing", self.input.size());
            let lines = Lines::new(self.input.rewound(&bar)?, self.args.encoding);
            Delimited::start(lines, layout, self.args)?.search(&suspects, &mut search)?;
            if !search.needs_another_pass() {
                break;
            }
        }
        for (at, (first, second)) in search.found {
            columns[at].inferred.doubt.get_or_insert(Doubt::Spellings(first, second));
        }
        Ok(())
    }

    fn note_assumed_header(&self, plan: &Plan) {
        let has_known_names = !plan.is_new && self.args.columns.is_empty();
        if let Some(layout) = self.layout.filter(|it| it.is_header_assumed && !has_known_names) {
            note(format!(
                "took line {} ({}) as the header: if it is a row, this import left it out, \
                 and --no-header would keep it",
                layout.first_line,
                listed(&plan.file_names)
            ));
        }
    }

    fn load(&mut self, plan: &Plan, emit: Emit<'_>) -> Result<()> {
        let bar = progress::bytes("Importing", self.input.size());
        let lines = Lines::new(self.input.rewound(&bar)?, self.args.encoding);
        match self.layout {
            Some(layout) => Delimited::start(lines, layout, self.args)?.load(plan, emit),
            None => json_lines::load(lines, &self.args.skip_line, plan, emit),
        }
    }
}

pub(crate) fn run(args: &ImportArgs) -> Result<()> {
    let input = Input::open(&args.file)?;
    let name =
        if args.file == *"-" { "standard input".into() } else { args.file.to_string_lossy() };
    let failed = || format!("nothing was imported from {name}");
    let (mut source, survey) = Source::open(args, input).with_context(failed)?;

    let (database, created) = open::for_import(&args.database, &args.table, args.page_size)?;
    let (plan, rows) = match load(&database, &mut source, &survey) {
        Ok(loaded) => loaded,
        Err(error) => {
            drop(database);
            let is_unknown = matches!(error.downcast_ref(), Some(Error::OutcomeUnknown { .. }));
            return Err(if is_unknown { error } else { error.context(failed()) });
        }
    };
    created.into_iter().for_each(NewDirectory::keep);
    open::close(database);
    source.note_assumed_header(&plan);
    report(args, &survey, &plan, rows)
}

/// Both passes over `file`, with no database: the table that would be made or appended to, and its rows.
pub fn read_rows(
    flags: &[String],
    file: std::fs::File,
    existing: Option<Table>,
) -> Result<(Table, Vec<Vec<Value>>)> {
    let command = ["import", "db", "t", "-"].into_iter().chain(flags.iter().map(String::as_str));
    let parser = ImportArgs::augment_args(clap::Command::new("import"));
    let args = ImportArgs::from_arg_matches(&parser.try_get_matches_from(command)?)?;
    let (mut source, survey) = Source::open(&args, Input::of_file(file))?;
    let plan = Plan::new(&args, &survey.columns, existing)?;
    let mut rows = Vec::new();
    source.load(&plan, &mut |row| {
        rows.push(row.values);
        Ok(())
    })?;
    Ok((plan.table, rows))
}

fn load(database: &Database, source: &mut Source<'_>, survey: &Survey) -> Result<(Plan, u64)> {
    let args = source.args;
    let mut connection = database.connect();
    let mut transaction = connection.begin_exclusive()?;
    let tables = transaction.tables();
    let existing = tables.iter().find(|table| table.name == args.table).cloned();
    let plan = Plan::new(args, &survey.columns, existing)?;
    let mut rows = 0;
    if plan.is_new {
        let hint = crate::names::nearest(&args.table, tables.iter().map(|table| &*table.name));
        if !hint.is_empty() {
            note(format!("table {:?} is new{hint}", args.table));
        }
        transaction.create_table(&plan.table)?;
    }
    let insert = |row: ParsedRow| {
        rows += 1;
        transaction.insert(&args.table, row.values).with_context(|| format!("line {}", row.line))
    };
    pipeline::run(|emit| source.load(&plan, emit), insert)?;
    transaction.commit()?;
    Ok((plan, rows))
}

fn report(args: &ImportArgs, survey: &Survey, plan: &Plan, rows: u64) -> Result<()> {
    survey.notes.iter().chain(&plan.notes).for_each(note);
    if !plan.possible_lists.is_empty() {
        note(format!(
            "took the comma as a decimal mark in {}: for lists, pass --type COLUMN=text",
            listed(&plan.possible_lists)
        ));
    }
    if args.fillfactor.is_some_and(|percent| percent != plan.table.fillfactor) {
        note(format!("the table keeps its fillfactor of {}", plan.table.fillfactor));
    }
    let absent = |column: &Column| match column.default {
        ColumnDefault::Generated => String::from("generated"),
        _ => String::from("not in the file"),
    };
    let mut remarks = Vec::from_iter(plan.table.columns.iter().map(absent));
    let mut has_obstacles = false;
    for (column, target) in survey.columns.iter().zip(&plan.targets) {
        let Some(target) = target else { continue };
        let obstacle = column
            .inferred
            .obstacle
            .as_ref()
            .filter(|_| plan.is_new && !target.conversion.is_forced);
        has_obstacles |= obstacle.is_some();
        remarks[target.place] =
            obstacle.map_or(String::new(), |it| format!("line {} has \"{}\"", it.line, it.text));
    }
    if has_obstacles {
        note("some numbers were kept as text: see --type, --null, --decimal and --skip-line");
    }
    let mut out = output::stdout();
    let table = if plan.is_new { "the new table" } else { "table" };
    writeln!(out, "Imported {} into {table} {:?}", counted(rows, "row"), args.table)?;
    let columns = plan.table.columns.iter().zip(remarks);
    let lines =
        columns.map(|(it, remark)| vec![String::new(), it.name.clone(), it.of.to_string(), remark]);
    output::write_aligned(&mut out, &Vec::from_iter(lines))?;
    Ok(out.flush()?)
}
