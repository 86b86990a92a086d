//! Inserting and deleting rows.

use smallvec::SmallVec;

use super::catalog::TableDef;
use super::entries::Entries;
use super::field::{Field, FieldList, Pointer};
use super::keyed::Keyed;
use super::open::TableIo;
use super::query::Query;
use super::row::StoredRow;
use super::source::Source;
use super::worker::Worker;
use crate::error::{Error, Result};
use crate::heap::{RowId, RowSet};
use crate::index::btree::Direction;
use crate::value::Value;

impl TableDef {
    /// Turns `value` into what the column stores for it.
    #[inline]
    pub(super) fn admit(&self, column: usize, value: &mut Value) -> Result<()> {
        let column = &self.stored.table.columns[column];
        let place = || format!("column {:?} of {:?}", column.name, self.name());
        if !column.is_nullable && matches!(value, Value::Null) {
            return Err(Error::NullRefused(place()));
        }
        column.of.admit_in_place(value).map_err(|error| match error {
            Error::TypeMismatch(what) => Error::TypeMismatch(format!("{}: {what}", place())),
            Error::LimitReached(what) => Error::LimitReached(format!("{}: {what}", place())),
            other => other,
        })
    }

    /// Columns that are left off the end are null.
    #[inline]
    pub(super) fn admit_row(&self, values: &mut Vec<Value>) -> Result<()> {
        let given = values.len();
        let columns = self.columns.len();
        if given > columns {
            let name = self.name();
            return Err(Error::TypeMismatch(format!(
                "{name:?} has {columns} columns, not {given}"
            )));
        }
        if given < columns {
            values.resize(columns, Value::Null);
        }
        for (column, value) in values.iter_mut().enumerate() {
            self.admit(column, value)?;
        }
        Ok(())
    }
}

impl Worker {
    #[inline]
    pub(crate) fn insert(&mut self, table: &str, values: Vec<Value>) -> Result<()> {
        let (catalog, claimant) = self.parts();
        claimant.claim(catalog.table(table)?)?.insert(values)
    }

    pub(crate) fn delete(&mut self, index: &str, key: Vec<Value>) -> Result<u64> {
        let (catalog, claimant) = self.parts();
        let (table, index) = catalog.index(index)?;
        let mut table = claimant.claim(table)?;
        let mut rows = Keyed::new(&mut table, index, key)?;
        table.for_each(|table| rows.next(table), TableIo::delete)
    }

    pub(crate) fn delete_where(&mut self, query: &Query) -> Result<u64> {
        let (catalog, claimant) = self.parts();
        let prepared = query.prepare(catalog)?;
        let mut table = claimant.claim(prepared.table)?;
        let mut source = Source::querying(&mut table, prepared)?;
        table.for_each(|table| source.next(table, Direction::Forward), TableIo::delete)
    }
}

impl TableIo<'_> {
    /// Finds all the rows before it changes any, so that it never meets its own work.
    pub(super) fn for_each(
        &mut self,
        mut next: impl FnMut(&mut Self) -> Result<Option<StoredRow>>,
        mut change: impl FnMut(&mut Self, StoredRow) -> Result<()>,
    ) -> Result<u64> {
        let Some(first) = next(self)? else { return Ok(0) };
        let mut others = RowSet::default();
        let mut count = 1;
        while let Some(row) = next(self)? {
            others.insert(row.place.root.0);
        }
        change(self, first)?;
        for root in others.map(RowId) {
            let row = self.fetch(root)?.ok_or_else(|| self.undecodable(root))?;
            self.txn.note_progress();
            change(self, row)?;
            count += 1;
        }
        Ok(count)
    }

    /// Returns whether the statement had changed anything before.
    #[inline]
    pub(super) fn begin_change(&mut self) -> Result<bool> {
        self.tables.engine.before_write()?;
        Ok(std::mem::replace(&mut self.effort.has_changed_rows, true))
    }

    #[inline]
    pub(super) fn insert(&mut self, mut values: Vec<Value>) -> Result<()> {
        let def = self.def;
        def.admit_row(&mut values)?;
        let mut entries = SmallVec::<[_; 2]>::new();
        for index in &def.indexes {
            entries.push((self.entries_for(index, &values)?, false));
        }
        let mut fields = FieldList::new();
        let mut written = Vec::new();
        values.iter().for_each(|value| fields.push(Field::of(value)));
        self.require_fit(&fields)?;
        self.give_way(None, def.indexes.iter().zip(entries.iter().map(|it| &it.0)))?;
        let had_changed = self.begin_change()?;
        let image = self.shrink(&mut fields, self.txn.id(), &mut written)?;
        let outcome = self.add_root((&image, &values), &entries, &written);
        if let Err(Error::DuplicateKey { .. }) = outcome {
            self.effort.has_changed_rows = had_changed;
        }
        outcome
    }

    /// Inserts a version, with its entries for each index and whether they are unchanged. After a
    /// duplicate key, the version and the large values `written` for it are deleted again.
    #[inline]
    pub(super) fn add_root(
        &mut self,
        (image, values): (&[u8], &[Value]),
        entries: &[(Entries, bool)],
        written: &[Pointer],
    ) -> Result<()> {
        let root = self.open.rows.insert(self.session, self.txn, self.txn.id(), image)?;
        let outcome = self.def.indexes.iter().zip(entries).try_for_each(
            |(index, (entries, is_unchanged))| {
                self.add_entries(index, entries, (root, values), *is_unchanged)
            },
        );
        if let Err(Error::DuplicateKey { .. }) = outcome {
            self.open.rows.delete(self.session, self.txn, root)?;
            self.delete_large(written)?;
        }
        outcome?;
        self.note_new_rows();
        for (index, (entries, is_unchanged)) in self.def.indexes.iter().zip(entries) {
            if !is_unchanged {
                self.note_new_entries(index, entries);
            }
        }
        Ok(())
    }

    fn delete(&mut self, mut row: StoredRow) -> Result<()> {
        self.unspill(&mut row)?;
        self.give_way(Some(&mut row), [])?;
        let fields = self.fields_of(&row.image, row.place.version)?;
        let pointers = Vec::from_iter(fields.iter().filter_map(Field::pointer).chain(row.spill));
        self.begin_change()?;
        self.open.rows.delete(self.session, self.txn, row.place.version)?;
        self.note_changed_row(row.place.root);
        self.delete_large(&pointers)
    }
}
