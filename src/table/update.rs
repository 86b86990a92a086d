//! Updates, and the decision whether one is heap-only.
//!
//! The decision starts from the values that changed, and not from the columns that were assigned.
//! An index is *touched* if it reads a changed column, and only then are its expressions evaluated,
//! for the old row and the new. If every touched index finds the two the same, the update is heap-only.

use latchwork_facade::{mark, seeded_bug};

use super::catalog::{IndexDef, TableDef, not_found};
use super::entries::Entries;
use super::field::Field;
use super::lookup::Lookup;
use super::open::TableIo;
use super::query::Query;
use super::row::StoredRow;
use super::source::Source;
use super::worker::Worker;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::heap::Replaced;
use crate::index::btree::Direction;
use crate::value::Value;

/// What an update did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    pub rows: u64,
    /// Those that needed no new entry in any index.
    pub heap_only: u64,
}

/// New values by column, in order of column.
type Assignments<T> = Vec<(usize, T)>;

impl TableDef {
    fn in_order<T>(&self, mut assignments: Assignments<T>) -> Result<Assignments<T>> {
        assignments.sort_by_key(|assignment| assignment.0);
        if let Some(pair) = assignments.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let name = &self.columns[pair[0].0].0;
            return Err(Error::InvalidExpression(format!("column {name:?} is assigned twice")));
        }
        Ok(assignments)
    }
}

impl IndexDef {
    fn is_touched_by(&self, changes: &Assignments<Value>) -> bool {
        let is_read = |column: &usize| {
            let is_predicate_only = || {
                !self.included.contains(column)
                    && !self.keys.iter().any(|key| key.columns().contains(column))
            };
            self.columns.contains(column)
                && !(seeded_bug!("heap/predicate-ignored") && is_predicate_only())
        };
        changes.iter().any(|change| is_read(&change.0))
    }
}

impl Worker {
    pub(crate) fn update<'n>(
        &mut self,
        index: &str,
        key: Vec<Value>,
        assignments: impl Iterator<Item = (&'n str, Value)>,
    ) -> Result<Updated> {
        let (catalog, claimant) = self.parts();
        let (def, index) = catalog.index(index)?;
        let names = || def.columns.iter().map(|column| &*column.0);
        let place = |(name, value)| match names().position(|known| known == name) {
            Some(column) => Ok((column, value)),
            None => Err(not_found("column", name, names())),
        };
        let assignments = def.in_order(assignments.map(place).collect::<Result<_>>()?)?;
        let mut table = claimant.claim(def)?;
        let source = Source::looking_up(&mut table, index, Lookup::Whole(key))?;
        table.update_each(source, |_, _| Ok(assignments.clone()))
    }

    pub(crate) fn update_where<'a>(
        &mut self,
        query: &Query,
        assignments: impl Iterator<Item = &'a str>,
    ) -> Result<Updated> {
        let (catalog, claimant) = self.parts();
        let prepared = query.prepare(catalog)?;
        let scope = prepared.table.scope(&query.parameters);
        let assignments = assignments.map(|text| Expr::parse_assignment(text, &scope));
        let assignments = prepared.table.in_order(assignments.collect::<Result<_>>()?)?;
        let mut table = claimant.claim(prepared.table)?;
        let source = Source::querying(&mut table, prepared)?;
        table.update_each(source, |table, row| {
            let evaluate = |(column, expression): &(usize, Expr)| {
                table.decode(row, expression.columns())?;
                Ok((*column, expression.evaluate(&row.values)?.into_owned()))
            };
            assignments.iter().map(evaluate).collect()
        })
    }

    /// True if it inserted.
    pub(crate) fn upsert(&mut self, index: &str, values: Vec<Value>) -> Result<bool> {
        let (catalog, claimant) = self.parts();
        let (def, index) = catalog.index(index)?;
        let name = &index.index.name;
        if !index.index.is_unique {
            return Err(Error::InvalidOption(format!(
                "an upsert needs a unique index, and {name:?} is not"
            )));
        }
        let (given, values) = (values.len(), def.admit_row(values)?);
        let (mut table, entries) = (claimant.claim(def)?, index.entries(&values)?);
        let existing = match entries.unique_key(index) {
            Some(key) => Source::of_key(&mut table, index, key.to_vec())?
                .next(&mut table, Direction::Forward)?,
            None => None,
        };
        if let Some(row) = existing {
            return table.update(row, (0..given).zip(values).collect()).map(|_| false);
        }
        table.insert(values).map(|()| true)
    }
}

impl TableIo<'_> {
    fn update_each(
        &mut self,
        source: Source<'_>,
        mut assign: impl FnMut(&Self, &mut StoredRow) -> Result<Assignments<Value>>,
    ) -> Result<Updated> {
        let mut heap_only = 0;
        let rows = self.for_each(source, |table, mut row| {
            let assignments = assign(table, &mut row)?;
            table.update(row, assignments).map(|is_heap_only| heap_only += u64::from(is_heap_only))
        })?;
        Ok(Updated { rows, heap_only })
    }

    /// Those of the assignments that change a value. How the old one is stored does not matter.
    fn changes(
        &self,
        row: &mut StoredRow,
        mut assignments: Assignments<Value>,
    ) -> Result<Assignments<Value>> {
        for (column, value) in &mut assignments {
            *value = self.def.admit(*column, std::mem::take(value))?;
        }
        self.decode(row, &Vec::from_iter(assignments.iter().map(|assignment| assignment.0)))?;
        assignments.retain(|(column, value)| !value.is_identical(&row.values[*column]));
        Ok(assignments)
    }

    /// Puts the changes into `row`. Returns, for each touched index, its new entries and whether
    /// they are the same as the old.
    fn compare(
        &mut self,
        row: &mut StoredRow,
        changes: Assignments<Value>,
    ) -> Result<Vec<Option<(Entries, bool)>>> {
        let (indexes, mut olds) = (&self.def.indexes, Vec::with_capacity(self.def.indexes.len()));
        let is_null =
            |(column, new): &(usize, Value)| [new, &row.values[*column]].contains(&&Value::Null);
        let is_overlooked =
            seeded_bug!("heap/null-taken-as-unchanged") && changes.iter().all(is_null);
        for index in indexes {
            let is_touched = index.is_touched_by(&changes) && !is_overlooked;
            olds.push(is_touched.then(|| self.entries_of(index, row)).transpose()?);
        }
        changes.into_iter().for_each(|(column, value)| row.values[column] = value);
        let compare = |(index, old): (&IndexDef, Option<Entries>)| {
            let Some(old) = old else { return Ok(None) };
            let new = self.entries_for(index, &row.values)?;
            self.are_same(index, &old, &new).map(|is_same| Some((new, is_same)))
        };
        indexes.iter().zip(olds).map(compare).collect()
    }

    fn entries_of(&mut self, index: &IndexDef, row: &mut StoredRow) -> Result<Entries> {
        self.decode(row, &index.columns)?;
        self.entries_for(index, &row.values)
    }

    /// True if it was heap-only.
    pub(super) fn update(
        &mut self,
        mut row: StoredRow,
        assignments: Assignments<Value>,
    ) -> Result<bool> {
        self.unspill(&mut row)?;
        let (changes, old) = (self.changes(&mut row, assignments)?, row.place.version);
        let changed = Vec::from_iter(changes.iter().map(|change| change.0));
        let compared = self.compare(&mut row, changes)?;

        let (mut fields, mut replaced) =
            (self.fields_of(&row.image, old)?, Vec::from_iter(row.spill));
        for column in changed {
            replaced.extend(
                std::mem::replace(&mut fields[column], Field::of(&row.values[column])).pointer(),
            );
        }
        self.require_fit(&fields)?;
        let (had_changed, mut written) = (self.begin_change()?, Vec::new());
        let image = self.shrink(fields, self.txn.id(), &mut written)?;

        let (rows, tuning) = (&mut self.open.rows, &self.tables.engine.options.tuning);
        let is_heap_only = if tuning.heap_only_updates && compared.iter().flatten().all(|it| it.1) {
            rows.replace(self.session, self.txn, old, &image)? == Replaced::HeapOnly
        } else {
            rows.delete(self.session, self.txn, old).map(|()| false)?
        };
        if is_heap_only {
            mark!("heap-only update");
        } else {
            let entries = self.def.indexes.iter().zip(compared).map(|(index, compared)| {
                compared.map_or_else(|| self.entries_of(index, &mut row).map(|it| (it, true)), Ok)
            });
            let entries = entries.collect::<Result<Vec<_>>>()?;
            let outcome = self.add_root((&image, &row.values), &entries, &written);
            if let Err(Error::DuplicateKey { .. }) = outcome {
                self.open.rows.undelete(self.session, old)?;
                self.effort.has_changed_rows = had_changed;
            }
            outcome?;
        }
        self.open.rows.current.updates += 1;
        self.open.rows.current.heap_only_updates += u64::from(is_heap_only);
        self.delete_large(&replaced).map(|()| is_heap_only)
    }
}
