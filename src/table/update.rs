//! Updates, and the decision whether one is heap-only.
//!
//! The decision starts from the values that changed, and not from the columns that were assigned.
//! An index is *touched* if it reads a changed column, and only then are its expressions evaluated,
//! for the old row and the new. If every touched index finds the two the same, the update is heap-only.

use latchwork_facade::{mark, seeded_bug};

use super::catalog::{IndexDef, TableDef, not_found};
use super::definition::IndexKind;
use super::entries::Entries;
use super::field::Field;
use super::keyed::Keyed;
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
    /// All that matched, whether or not their values changed.
    pub rows: u64,
    /// Those that needed no new entry in any index.
    pub heap_only: u64,
}

/// New values by column, in order of column.
type Assignments<T> = Vec<(usize, T)>;
/// The new entries of each touched index, and whether they are the same as the old.
type Touched = Vec<(usize, Entries, bool)>;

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
        let mut placed = Vec::with_capacity(assignments.size_hint().0);
        for assignment in assignments {
            placed.push(place(assignment)?);
        }
        let mut assignments = def.in_order(placed)?;
        let mut table = claimant.claim(def)?;
        let mut rows = Keyed::new(&mut table, index, key)?;
        table
            .update_each(|table| rows.next(table), |table, row| table.update(row, &mut assignments))
    }

    pub(crate) fn update_where<'a>(
        &mut self,
        query: &Query,
        assignments: impl Iterator<Item = &'a str>,
    ) -> Result<Updated> {
        let (catalog, claimant) = self.parts();
        let (prepared, assignments) = query.prepare_update(catalog, assignments)?;
        let assignments = prepared.table.in_order(assignments)?;
        let mut table = claimant.claim(prepared.table)?;
        let mut source = Source::querying(&mut table, prepared)?;
        table.update_each(
            |table| source.next(table, Direction::Forward),
            |table, mut row| {
                let evaluate = |(column, expression): &(usize, Expr)| {
                    table.decode(&mut row, expression.columns())?;
                    Ok((*column, expression.evaluate(&row.values)?.into_owned()))
                };
                let mut values = assignments.iter().map(evaluate).collect::<Result<Vec<_>>>()?;
                table.update(row, &mut values)
            },
        )
    }

    /// True if it inserted.
    pub(crate) fn upsert(&mut self, index: &str, mut values: Vec<Value>) -> Result<bool> {
        let (catalog, claimant) = self.parts();
        let (def, index) = catalog.index(index)?;
        let name = &index.index.name;
        if !index.index.is_unique {
            return Err(Error::InvalidOption(format!(
                "an upsert needs a unique index, and {name:?} is not"
            )));
        }
        let given = values.len();
        def.admit_row(&mut values)?;
        let mut table = claimant.claim(def)?;
        let entries = index.entries(&values)?;
        let existing = match entries.unique_key(index) {
            Some(key) => Source::of_key(&mut table, index, key.into())?
                .next(&mut table, Direction::Forward)?,
            None => None,
        };
        if let Some(row) = existing {
            return table.update(row, &mut Vec::from_iter((0..given).zip(values))).map(|_| false);
        }
        table.insert(values).map(|()| true)
    }
}

impl TableIo<'_> {
    fn update_each(
        &mut self,
        next: impl FnMut(&mut Self) -> Result<Option<StoredRow>>,
        mut update: impl FnMut(&mut Self, StoredRow) -> Result<bool>,
    ) -> Result<Updated> {
        let mut heap_only = 0;
        let rows = self.for_each(next, |table, row| {
            update(table, row).map(|is_heap_only| heap_only += u64::from(is_heap_only))
        })?;
        Ok(Updated { rows, heap_only })
    }

    /// Those of the assignments that change a value which an index reads, however that is stored.
    #[inline]
    fn indexed_changes(
        &self,
        row: &mut StoredRow,
        assignments: &[(usize, Value)],
    ) -> Result<Assignments<Value>> {
        let mut changes = Vec::new();
        for &(column, ref value) in assignments {
            if self.def.indexes.iter().any(|index| index.columns.contains(&column)) {
                self.decode(row, &[column])?;
                if !value.is_identical(&row.values[column]) {
                    changes.push((column, value.clone()));
                }
            }
        }
        Ok(changes)
    }

    /// Puts the changes into `row`.
    fn compare(&mut self, row: &mut StoredRow, changes: Assignments<Value>) -> Result<Touched> {
        let indexes = &self.def.indexes;
        let mut olds = Vec::new();
        let is_null =
            |(column, new): &(usize, Value)| [new, &row.values[*column]].contains(&&Value::Null);
        let is_overlooked =
            seeded_bug!("heap/null-taken-as-unchanged") && changes.iter().all(is_null);
        for (place, index) in indexes.iter().enumerate() {
            if index.is_touched_by(&changes) && !is_overlooked {
                olds.push((place, self.entries_of(index, row)?));
            }
        }
        changes.into_iter().for_each(|(column, value)| row.values[column] = value);
        let mut touched = Touched::new();
        for (place, old) in olds {
            let new = self.entries_for(&indexes[place], &row.values)?;
            let is_same = self.are_same(&indexes[place], &old, &new)?;
            // A hash index may find two keys the same, and a reader of the new one must not.
            if is_same && indexes[place].index.kind == IndexKind::Hash {
                self.note_new_entries(&indexes[place], &new);
            }
            touched.push((place, new, is_same));
        }
        Ok(touched)
    }

    fn entries_of(&mut self, index: &IndexDef, row: &mut StoredRow) -> Result<Entries> {
        self.decode(row, &index.columns)?;
        self.entries_for(index, &row.values)
    }

    /// True if it was heap-only.
    pub(super) fn update(
        &mut self,
        mut row: StoredRow,
        assignments: &mut [(usize, Value)],
    ) -> Result<bool> {
        self.unspill(&mut row)?;
        for (column, value) in assignments.iter_mut() {
            self.def.admit(*column, value)?;
        }
        self.give_way(Some(&mut row), [])?;
        let changes = self.indexed_changes(&mut row, assignments)?;
        let old = row.place.version;
        let touched =
            if changes.is_empty() { Touched::new() } else { self.compare(&mut row, changes)? };
        self.give_way(None, touched.iter().map(|it| (&self.def.indexes[it.0], &it.1)))?;

        let mut fields = self.fields_of(&row.image, old)?;
        let mut replaced = Vec::from_iter(row.spill);
        for &(column, ref value) in assignments.iter() {
            // A large value that is written back is not compressed or stored again.
            let field = &mut fields[column];
            let is_large = matches!(field, Field::Compressed { .. } | Field::OutOfLine(_));
            if !(is_large && self.value_of(field.clone(), column, old)?.is_identical(value)) {
                replaced.extend(std::mem::replace(field, Field::of(value)).pointer());
            }
        }
        self.require_fit(&fields)?;
        let had_changed = self.begin_change()?;
        let mut written = Vec::new();
        let image = self.shrink(&mut fields, self.txn.id(), &mut written)?;
        drop(fields);

        let rows = &mut self.open.rows;
        let tuning = &self.tables.engine.options.tuning;
        let is_heap_only = if tuning.heap_only_updates && touched.iter().all(|it| it.2) {
            rows.replace(self.session, self.txn, old, &image)? == Replaced::HeapOnly
        } else {
            rows.delete(self.session, self.txn, old).map(|()| false)?
        };
        if is_heap_only {
            mark!("heap-only update");
        } else {
            let mut touched = touched.into_iter().peekable();
            let entries = self.def.indexes.iter().enumerate().map(|(place, index)| {
                match touched.next_if(|it| it.0 == place) {
                    Some((_, entries, is_same)) => Ok((entries, is_same)),
                    None => self.entries_of(index, &mut row).map(|entries| (entries, true)),
                }
            });
            let entries = entries.collect::<Result<Vec<_>>>()?;
            let outcome = self.add_root((&image, &row.values), &entries, &written);
            if let Err(Error::DuplicateKey { .. }) = outcome {
                self.open.rows.undelete(self.session, old)?;
                self.effort.has_changed_rows = had_changed;
            }
            outcome?;
        }
        self.note_changed_row(row.place.root);
        self.open.rows.current.updates += 1;
        self.open.rows.current.heap_only_updates += u64::from(is_heap_only);
        self.delete_large(&replaced).map(|()| is_heap_only)
    }
}
