//! Decides which of the table's columns each of the file's goes to, and as what type.

use std::collections::{HashMap, HashSet};

use anyhow::{Error, Result, anyhow, bail, ensure};
use latchwork::{ColumnDefault, Table, Type, Value};

use super::convert::{Conversion, Inexact};
use super::infer::Inference;
use super::{ImportArgs, place};
use crate::names;
use crate::output::excerpt;

/// What the first pass learns.
pub(super) struct Survey {
    pub columns: Vec<FileColumn>,
    /// Each guess that was made, with the flag that overrides it.
    pub notes: Vec<String>,
}

pub(super) struct FileColumn {
    /// Empty if it has none.
    pub name: String,
    /// Where it is named.
    pub line: u64,
    pub is_empty: bool,
    /// The first pass could not rule out that it has both `1.1` and `1.10`.
    pub may_have_two_spellings: bool,
    pub inferred: Inference,
}

pub(super) struct Target {
    /// In the table.
    pub place: usize,
    pub conversion: Conversion,
}

pub(super) struct Plan {
    pub table: Table,
    pub is_new: bool,
    pub file_names: Vec<String>,
    /// For each of the file's columns. `None` if it is left out.
    pub targets: Vec<Option<Target>>,
    /// One for each column that was renamed.
    pub notes: Vec<String>,
    /// The columns that were inferred to be floats from values such as `3,4`.
    pub possible_lists: Vec<String>,
}

impl Plan {
    pub(super) fn new(args: &ImportArgs, file: &[FileColumn], old: Option<Table>) -> Result<Self> {
        let new = || args.fillfactor.into_iter().fold(Table::new(&args.table), Table::fillfactor);
        let mut plan = Self {
            is_new: old.is_none(),
            table: old.unwrap_or_else(new),
            file_names: file.iter().map(|column| column.name.clone()).collect(),
            targets: Vec::new(),
            notes: Vec::new(),
            possible_lists: Vec::new(),
        };
        let names = plan.names_for(args, file)?;
        let find = |flag: &str, name: &str| {
            let among = || names.iter().map(String::as_str);
            let hint = || names::nearest(name, among());
            names::find(name, among())
                .ok_or_else(|| anyhow!("{flag}: the file has no column {name:?}{}", hint()))
        };
        let mut forced = vec![None; file.len()];
        for (name, of) in &args.types {
            forced[find("--type", name)?] = Some(of);
        }
        let ignored = args.ignore.iter().map(|name| find("--ignore", name));
        let ignored = ignored.collect::<Result<Vec<_>>>()?;
        for (at, (column, name)) in file.iter().zip(&names).enumerate() {
            // A separator at the end of each line makes a column of nothing.
            let is_padding = column.name.is_empty() && column.is_empty && args.columns.is_empty();
            let is_wanted = !ignored.contains(&at) && (!is_padding || args.no_header);
            let target = is_wanted.then(|| plan.target(at, column, name, forced[at]));
            plan.targets.push(target.transpose()?);
        }
        ensure!(
            !plan.table.columns.is_empty(),
            "the file is empty, or has no columns to make a table of"
        );
        args.generate_id.iter().try_for_each(|name| plan.generate_ids_in(name))?;
        Ok(plan)
    }

    /// Has the table generate ids in the file's column of this name, or else in a new first column.
    fn generate_ids_in(&mut self, name: &str) -> Result<()> {
        let found = names::find(name, self.table.columns.iter().map(|it| it.name.as_str()));
        match found.map(|place| &mut self.table.columns[place]) {
            Some(column) if column.default == ColumnDefault::Generated => {}
            _ if !self.is_new => {
                bail!(
                    "--generate-id: table {:?} exists, and does not generate {name:?}",
                    self.table.name
                )
            }
            Some(column) => {
                let of = &column.of;
                ensure!(
                    *of == Type::Integer,
                    "--generate-id: column {name:?} is {of}, and not integer"
                );
                column.default = ColumnDefault::Generated;
                column.is_nullable = false;
            }
            None => {
                self.table = self.table.clone().generated(name);
                self.table.columns.rotate_right(1);
                self.targets.iter_mut().flatten().for_each(|target| target.place += 1);
            }
        }
        Ok(())
    }

    fn names_for(&mut self, args: &ImportArgs, file: &[FileColumn]) -> Result<Vec<String>> {
        if !args.columns.is_empty() {
            let used = file.iter().rposition(|it| !it.is_empty || !it.name.is_empty());
            let given = args.columns.len();
            let used = used.map_or(0, |last| last + 1);
            ensure!(
                (used..=file.len()).contains(&given),
                "--columns gives {given} names, and the file has {used} columns"
            );
            return Ok(args.columns.iter().map(|name| name.trim().into()).collect());
        }
        let name = |(at, column): (usize, &FileColumn)| match self.table.columns.get(at) {
            Some(known) if args.no_header => known.name.clone(),
            _ if column.name.is_empty() => format!("column_{}", at + 1),
            _ => column.name.clone(),
        };
        let mut names = Vec::from_iter(file.iter().enumerate().map(name));
        self.rename_repeats(&mut names);
        Ok(names)
    }

    /// Names a second `price` `price_2`, or the next such name that the file does not have.
    fn rename_repeats(&mut self, names: &mut [String]) {
        let in_file = HashSet::<String>::from_iter(names.iter().cloned());
        let mut last_suffixes = HashMap::new();
        for (at, name) in names.iter_mut().enumerate() {
            let suffix = last_suffixes.entry(name.clone()).and_modify(|it| *it += 1).or_insert(1);
            if *suffix == 1 {
                continue;
            }
            while in_file.contains(&format!("{name}_{suffix}")) {
                *suffix += 1;
            }
            let old = excerpt(name);
            *name = format!("{name}_{suffix}");
            self.notes.push(format!(
                "column {} repeats the name \"{old}\", and was renamed \"{old}_{suffix}\" (--columns)",
                at + 1
            ));
        }
    }

    fn target(
        &mut self,
        at: usize,
        column: &FileColumn,
        name: &str,
        forced: Option<&Type>,
    ) -> Result<Target> {
        let here = || place(column.line, at, name);
        let known = || self.table.columns.iter().map(|column| column.name.as_str());
        let found = if self.is_new {
            known().position(|it| it == name)
        } else {
            names::find(name, known())
        };
        let is_taken = |place| self.targets.iter().flatten().any(|it| it.place == place);
        let target = match found {
            Some(place) if is_taken(place) => {
                bail!("{}: an earlier column has this name: name them all with --columns", here())
            }
            Some(place) => place,
            None if self.is_new => {
                let table = std::mem::replace(&mut self.table, Table::new(""));
                self.table = table.column(name, forced.unwrap_or(&column.inferred.of).clone());
                self.table.columns.len() - 1
            }
            None => bail!(
                "{}: table {:?} has no such column{}: leave it out with --ignore, \
                 or rename the file's columns with --columns",
                here(),
                self.table.name,
                names::nearest(name, known())
            ),
        };
        let of = self.table.columns[target].of.clone();
        if let Some(forced) = forced.filter(|&forced| *forced != of) {
            bail!(
                "--type: column {name:?} of {:?} is {of}, and cannot become {forced}",
                self.table.name
            );
        }
        let is_inferred = self.is_new && forced.is_none();
        let Inference { notation, doubt, .. } = &column.inferred;
        if let Some(doubt) = doubt
            && (doubt.remains_for(&of) || is_inferred && of != Type::Text)
        {
            bail!("{}: {}", place(doubt.line(), at, name), doubt.explain(name, &of));
        }
        if is_inferred && of == Type::Float && column.inferred.may_be_lists {
            self.possible_lists.push(name.into());
        }
        let conversion = Conversion { of, is_forced: forced.is_some(), notation: *notation };
        Ok(Target { place: target, conversion })
    }

    /// A row that has no value from the file yet.
    #[inline]
    pub(super) fn default_row(&self) -> Vec<Value> {
        self.table.columns.iter().map(|column| column.default.to_value()).collect()
    }

    /// The error for a value that its column cannot take.
    #[cold]
    pub(super) fn misfit(&self, line: u64, column: usize, cause: &Error) -> Error {
        let target = self.targets[column].as_ref().map(|it| &self.table.columns[it.place]);
        let (name, of) = target.map_or(("", &Type::Text), |it| (&it.name, &it.of));
        let advice = if cause.is::<Inexact>() {
            format!("accept that with --type '{name}={of}'")
        } else if self.is_new {
            format!("keep it with --type '{name}=text', or see --null and --decimal")
        } else {
            "correct it, or see --null, --decimal and --ignore".into()
        };
        anyhow!("{}: {cause}: {advice}", place(line, column, name))
    }
}
