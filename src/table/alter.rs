//! Changing definitions. Each change is an update of the catalog's row, and then whatever files
//! the new version names (rule 5).

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::unmodelled::Arc;

use super::catalog::Catalog;
use super::definition::{Column, Index, Table, require_name};
use super::open::Io;
use super::schema::{Heaps, Schema, StoredTable};
use super::worker::{Mode, Worker};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::heap::Heap;
use crate::page::FileId;
use crate::txn::{CatalogVersion, Claim, KeyRange, Part, TableId};
use crate::value::{Type, Value};

const MOST_TABLES: usize = 10_000;
const MOST_INDEXES_OF_A_TABLE: usize = 256;

impl Worker {
    /// Waits for the right to change the catalog, and the table that `choose` picks. Returns the
    /// schema, and the table's place in it.
    fn begin_altering(
        &mut self,
        choose: impl FnOnce(&Catalog) -> Result<TableId>,
    ) -> Result<(Schema, usize)> {
        if matches!(self.mode, Mode::Serializable | Mode::Snapshot) {
            let mistake =
                "definitions change only in an exclusive transaction, or through the connection";
            return Err(Error::InvalidOption(mistake.into()));
        }
        self.claim_to_alter(TableId::CATALOG)?;
        let id = choose(&self.catalog)?;
        if id != TableId::CATALOG {
            self.claim_to_alter(id)?;
        }
        let schema = self.catalog.schema();
        let place = schema.tables.iter().take_while(|table| table.id != id).count();
        Ok((schema, place))
    }

    fn claim_to_alter(&mut self, table: TableId) -> Result<()> {
        if self.mode == Mode::Altering {
            self.io.get_mut().claim(Claim::Alter(table))?;
            self.catch_up()?;
        }
        Ok(())
    }

    fn begin_altering_table(&mut self, name: &str) -> Result<(Schema, usize)> {
        self.begin_altering(|catalog| Ok(catalog.table(name)?.stored.id))
    }

    /// Nothing is written if the schema is not valid.
    fn store(&mut self, schema: Schema) -> Result<()> {
        let bytes = Value::Bytes(schema.encode());
        let io = self.io.get_mut();
        let catalog = Catalog::compile(schema, None, &self.catalog)?;
        let tables = Arc::clone(&io.tables);
        if !io.has_catalog_files()? {
            io.create_heaps(Heaps::OF_CATALOG, 100)?;
        }
        let mut table = io.table(&tables.catalog_table)?;
        match table.only_row()? {
            Some(row) => table.update(row, &mut [(0, bytes)]).map(drop)?,
            None => table.insert(vec![bytes])?,
        }
        io.forget_headings();
        self.catalog = Arc::new(catalog);
        Ok(())
    }

    /// Fails the serializable transactions that have read the table. Later writers will not note the
    /// keys that those know it by, or will use its name for another.
    fn invalidate_reads_of(&mut self, table: TableId) {
        if !seeded_bug!("txn/dropped-index-keeps-its-readers") {
            self.io.get_mut().txn.writes().add(KeyRange::all_of(table, Part::Whole));
        }
    }

    fn note_new_name(&mut self, name: &str) {
        self.io.get_mut().txn.writes().add_key(TableId::CATALOG, Part::Names, name.as_bytes());
    }

    fn allocate(&mut self, schema: &mut Schema, count: u32) -> Result<FileId> {
        schema.allocate(count, &self.io.get_mut().session.pool.files.list()?)
    }

    pub(crate) fn create_table(&mut self, table: &Table) -> Result<()> {
        table.validate()?;
        let (mut schema, count) = self.begin_altering(|_| Ok(TableId::CATALOG))?;
        if count >= MOST_TABLES {
            return Err(Error::LimitReached(format!(
                "a database has at most {MOST_TABLES} tables"
            )));
        }
        let heaps = Heaps(self.allocate(&mut schema, 2)?);
        let id = TableId(heaps.rows().0);
        let indexes = Vec::new();
        schema.tables.push(StoredTable { id, heaps, table: table.clone(), indexes });
        self.store(schema)?;
        self.note_new_name(&table.name);
        self.io.get_mut().create_heaps(heaps, table.fillfactor)
    }

    pub(crate) fn create_index(&mut self, table: &str, index: &Index) -> Result<()> {
        index.validate()?;
        let (mut schema, place) = self.begin_altering_table(table)?;
        if schema.tables[place].indexes.len() >= MOST_INDEXES_OF_A_TABLE {
            return Err(Error::LimitReached(format!(
                "a table has at most {MOST_INDEXES_OF_A_TABLE} indexes"
            )));
        }
        let file = self.allocate(&mut schema, 1)?;
        schema.tables[place].indexes.push((file, index.clone()));
        self.store(schema)?;
        self.note_new_name(&index.name);
        let (table, index) = self.catalog.index(&index.name)?;
        self.io.get_mut().table(table)?.build(index)
    }

    pub(crate) fn add_column(&mut self, table: &str, name: &str, of: Type) -> Result<()> {
        let (mut schema, place) = self.begin_altering_table(table)?;
        let table = &mut schema.tables[place].table;
        table.columns.push(Column { name: name.into(), of, is_nullable: true });
        table.validate()?;
        // An index's text is parsed again at each opening, and must go on meaning the same.
        let after = Catalog::compile(schema.clone(), None, &self.catalog)?;
        let indexes = self.catalog.tables[place].indexes.iter().zip(&after.tables[place].indexes);
        if let Some((old, _)) = indexes
            .into_iter()
            .find(|(old, new)| (&old.keys, &old.predicate) != (&new.keys, &new.predicate))
        {
            let mistake =
                format!("a column {name:?} would change what index {:?} means", old.index.name);
            return Err(Error::InvalidOption(mistake));
        }
        self.store(schema)
    }

    pub(crate) fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        require_name(new_name)?;
        let (mut schema, place) =
            self.begin_altering(|catalog| Ok(catalog.owner(name)?.0.stored.id))?;
        let StoredTable { id, table, indexes, .. } = &mut schema.tables[place];
        self.note_new_name(new_name);
        // Together with other changes, a renaming may be how one table is replaced by another.
        if self.mode == Mode::Exclusive {
            self.invalidate_reads_of(*id);
        }
        let names = indexes.iter_mut().map(|index| &mut index.1.name).chain([&mut table.name]);
        names.filter(|old| *old == name).for_each(|old| *old = new_name.into());
        self.store(schema)
    }

    pub(crate) fn drop_table(&mut self, name: &str) -> Result<()> {
        let (mut schema, place) = self.begin_altering_table(name)?;
        self.invalidate_reads_of(schema.tables.remove(place).id);
        self.store(schema)
    }

    pub(crate) fn drop_index(&mut self, name: &str) -> Result<()> {
        let (mut schema, place) =
            self.begin_altering(|catalog| Ok(catalog.index(name)?.0.stored.id))?;
        schema.tables[place].indexes.retain(|index| index.1.name != name);
        self.invalidate_reads_of(schema.tables[place].id);
        self.store(schema)
    }

    /// Copies the table and its indexes to new files. Older snapshots go on reading the old ones.
    pub(crate) fn rewrite(&mut self, name: &str) -> Result<()> {
        let (mut schema, place) = self.begin_altering_table(name)?;
        let old = Arc::clone(&self.catalog.tables[place]);
        self.invalidate_reads_of(old.stored.id);
        let heaps = Heaps(self.allocate(&mut schema, 2 + old.indexes.len() as u32)?);
        let stored = &mut schema.tables[place];
        stored.heaps = heaps;
        for (index, file) in stored.indexes.iter_mut().zip(heaps.large_values().0 + 1..) {
            index.0 = FileId(file);
        }
        self.store(schema)?;
        let new = &self.catalog.tables[place];
        let io = self.io.get_mut();
        io.create_heaps(heaps, new.stored.table.fillfactor)?;
        io.copy_rows(&old, new)?;
        new.indexes.iter().try_for_each(|index| io.table(new)?.build(index))
    }
}

impl Io {
    fn create_heaps(&self, heaps: Heaps, fillfactor: u8) -> Result<()> {
        Heap::create(&self.session, heaps.rows(), fillfactor)?;
        Heap::create(&self.session, heaps.large_values(), 100)
    }

    /// They are made by the first change to a definition, and a crash can leave them blank.
    pub(super) fn has_catalog_files(&self) -> Result<bool> {
        let is_due = self.txn.snapshot.catalog > CatalogVersion(0);
        match self.tables.open_heaps(&self.session, Heaps::OF_CATALOG) {
            Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists && !is_due => Ok(false),
            opened => opened.map(|_| true),
        }
    }
}
