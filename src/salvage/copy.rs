//! Writes the salvaged tables and their indexes to the new database.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_storage::damage::Damage;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::LoneVersion;
use latchwork_storage::recovery::salvage::Remains;

use super::report::{Loss, Salvage, SalvagedTable};
use crate::store::{Connection, Database};
use crate::table::salvage::{FoundTable, SalvageReader};
use crate::table::{Index, Table};

/// How much of a name is kept in one that is made from it, so that the result is not too long.
const MAX_STEM_BYTES: usize = 1000;

pub(super) struct Copier<'a> {
    remains: &'a Remains,
    reader: SalvageReader,
    target: Connection,
    /// The names of all the tables and indexes that the copy has or will have.
    names: BTreeSet<String>,
    report: Salvage,
}

/// What is uncertain about one table's rows.
#[derive(Default)]
struct Doubts {
    /// The transactions whose outcome is unknown.
    transactions: BTreeSet<u64>,
    /// How many rows are in the table, and how many aside, on the strength of those.
    rows_kept: u64,
    rows_set_aside: u64,
    /// For each column, how many of its values cannot be read, and why the first cannot.
    values: BTreeMap<usize, (u64, Damage)>,
}

impl Doubts {
    /// Returns whether a version that is not garbage is taken to be visible, and counts it if that
    /// rests on an unknown outcome.
    fn judge(&mut self, remains: &Remains, version: &LoneVersion<'_>) -> bool {
        let is_visible = remains.outcomes.is_visible(version);
        let mut unknown = remains.outcomes.unknown_in(version).peekable();
        if unknown.peek().is_some() {
            self.transactions.extend(unknown.map(|xid| xid.0));
            *if is_visible { &mut self.rows_kept } else { &mut self.rows_set_aside } += 1;
        }
        is_visible
    }
}

impl<'a> Copier<'a> {
    pub(super) fn new(
        remains: &'a Remains,
        reader: SalvageReader,
        target: &Database,
        losses: Vec<Loss>,
    ) -> Self {
        let report = Salvage { tables: Vec::new(), losses };
        Self { remains, reader, target: target.connect(), names: BTreeSet::new(), report }
    }

    pub(super) fn copy(
        mut self,
        defined: &[FoundTable],
        undefined: &[FoundTable],
    ) -> Result<Salvage> {
        for table in defined {
            self.names.insert(table.definition().name.clone());
            self.names.extend(table.indexes().map(|index| index.name.clone()));
        }
        for table in defined {
            let name = &table.definition().name;
            self.copy_rows(table, name)?;
            table.indexes().try_for_each(|index| self.build_index(name, index))?;
        }
        for table in undefined {
            let name = self.new_name(&table.definition().name, "");
            let file = table.file().to_string();
            self.report.losses.push(Loss::Definition { table: name.clone(), file });
            self.copy_rows(table, &name)?;
        }
        Ok(self.report)
    }

    fn new_name(&mut self, stem: &str, suffix: &str) -> String {
        let wanted = format!("{}{suffix}", &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)]);
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = std::iter::once(wanted.clone()).chain(numbered);
        names.find(|name| self.names.insert(name.clone())).expect("there is no end of names")
    }

    fn copy_rows(&mut self, table: &FoundTable, name: &str) -> Result<()> {
        let definition = Table { name: name.into(), ..table.definition().clone() };
        let aside = Table::new(self.new_name(name, "_doubtful"));
        let aside = (definition.columns.iter())
            .fold(aside, |aside, column| aside.column(&column.name, column.of.clone()));
        let mut copied = SalvagedTable { name: name.into(), rows: 0, aside: None, rows_aside: 0 };
        let mut doubts = Doubts::default();
        let mut transaction = self.target.begin_exclusive()?;
        transaction.create_table(&definition)?;
        if let Some(last_id) = self.reader.last_id(table)? {
            transaction.skip_ids_through(name, last_id)?;
        }
        let flaws = self.remains.read_heap(table.file(), |version, is_verified| {
            if self.remains.outcomes.is_garbage(&version) {
                return Ok(());
            }
            let is_visible = is_verified && doubts.judge(self.remains, &version);
            let row = self.reader.decode(table, &version)?;
            // Only a definition from a damaged page can require a value that a row lacks.
            let mut columns = definition.columns.iter().zip(&row.values);
            let is_whole = columns.all(|(column, value)| column.is_nullable || !value.is_null());
            if is_visible && is_whole && row.lost.is_empty() {
                copied.rows += 1;
                return transaction.insert(name, row.values);
            }
            let has_values = row.lost.len() < row.values.len();
            for (column, damage) in row.lost {
                doubts.values.entry(column).or_insert((0, damage)).0 += 1;
            }
            if !has_values {
                return Ok(());
            }
            if copied.aside.replace(aside.name.clone()).is_none() {
                transaction.create_table(&aside)?;
            }
            copied.rows_aside += 1;
            transaction.insert(&aside.name, row.values)
        })?;
        transaction.commit()?;

        let table = || name.to_owned();
        let losses = &mut self.report.losses;
        losses.extend(flaws.of_length.map(|damage| Loss::Length { table: table(), damage }));
        for (pages, damage) in flaws.of_pages {
            losses.push(Loss::Pages { table: table(), pages, damage });
        }
        for (column, (rows, damage)) in doubts.values {
            let column = definition.columns[column].name.clone();
            losses.push(Loss::Values { table: table(), column, rows, damage });
        }
        if !doubts.transactions.is_empty() {
            losses.push(Loss::Outcomes {
                table: table(),
                transactions: doubts.transactions.into_iter().collect(),
                rows_kept: doubts.rows_kept,
                rows_set_aside: doubts.rows_set_aside,
            });
        }
        self.report.tables.push(copied);
        Ok(())
    }

    /// Builds an index. If the salvaged rows do not suit it, it is built without being unique, or
    /// else left out.
    fn build_index(&mut self, table: &str, index: &Index) -> Result<()> {
        let loss = match self.target.create_index(table, index) {
            Err(Error::DuplicateKey { key, .. }) => {
                self.build_index(table, &Index { is_unique: false, ..index.clone() })?;
                Loss::Uniqueness { table: table.into(), index: index.name.clone(), key }
            }
            Err(
                error @ (Error::Arithmetic(_)
                | Error::InvalidExpression(_)
                | Error::TypeMismatch(_)
                | Error::LimitReached(_)),
            ) => Loss::Index {
                table: table.into(),
                index: index.name.clone(),
                cause: error.to_string(),
            },
            built => return built,
        };
        self.report.losses.push(loss);
        Ok(())
    }
}
