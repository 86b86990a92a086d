//! Filling new files from a table's rows, while nobody else writes it.

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::random_u64;

use super::catalog::{IndexDef, TableDef};
use super::definition::IndexKind;
use super::entries::Entries;
use super::field::Field;
use super::open::{IndexIo, Io, TableIo};
use super::row::StoredRow;
use super::source::Source;
use crate::codec::ShortBytes;
use crate::error::Result;
use crate::heap::RowId;
use crate::index::btree::{self, BTreeOptions, Direction, Entry, Key, Span};
use crate::index::hash::{self, HashShape};
use crate::txn::Xid;

impl Io {
    /// The copies are frozen: whoever knows of the new files has seen this transaction commit.
    pub(super) fn copy_rows(&mut self, from: &TableDef, to: &TableDef) -> Result<()> {
        let mut source = Source::everything(&self.table(from)?)?;
        while let Some(row) = source.next(&mut self.table(from)?, Direction::Forward)? {
            let values = self.table(from)?.decode_all(row)?;
            let mut table = self.table(to)?;
            table.begin_change()?;
            let image = table.shrink(
                &mut Vec::from_iter(values.iter().map(Field::of)),
                Xid::NONE,
                &mut Vec::new(),
            )?;
            table.open.rows.insert(table.session, table.txn, Xid::NONE, &image)?;
        }
        Ok(())
    }
}

impl TableIo<'_> {
    pub(super) fn build(&mut self, index: &IndexDef) -> Result<()> {
        let _building = self.txn.begin_building();
        if index.index.kind == IndexKind::Hash {
            self.build_hash(index)
        } else {
            self.build_tree(index)
        }
    }

    pub(super) fn next_with_entries(
        &mut self,
        source: &mut Source<'_>,
        index: &IndexDef,
    ) -> Result<Option<(StoredRow, Entries)>> {
        let Some(mut row) = source.next(self, Direction::Forward)? else { return Ok(None) };
        if seeded_bug!("heap/index-built-on-version") {
            row.place.root = row.place.version;
        }
        self.decode(&mut row, &index.columns)?;
        index.entries(&row.values).map(|entries| Some((row, entries)))
    }

    fn build_hash(&mut self, index: &IndexDef) -> Result<()> {
        let engine = &self.tables.engine;
        let shape = engine.options.tuning.hash_shape.clone();
        let shape = shape.unwrap_or_else(|| HashShape::new(index.index.fillfactor, random_u64()));
        hash::Index::create(&engine.pool, index.file, &shape)?;
        let mut source = Source::everything(self)?;
        while let Some((row, entries)) = self.next_with_entries(&mut source, index)? {
            self.begin_change()?;
            self.add_entries(index, &entries, (row.place.root, &row.values), false)?;
        }
        Ok(())
    }

    fn build_tree(&mut self, index: &IndexDef) -> Result<()> {
        let engine = &self.tables.engine;
        let mut source = Source::everything(self)?;
        let mut options = BTreeOptions::default().fillfactor(index.index.fillfactor);
        options.items_per_node = engine.options.tuning.items_per_node;
        options.sort_bytes = engine.options.tuning.sort_bytes;
        let mut ready = Vec::new();
        let mut next = || {
            while ready.is_empty() {
                let Some((row, entries)) = self.next_with_entries(&mut source, index)? else {
                    break;
                };
                let entry = |key: ShortBytes, payload| {
                    Entry::new(Key(key.into_vec()), row.place.root.0, payload)
                };
                match entries {
                    Entries::None => {}
                    Entries::Key { key, payload, .. } => ready.push(entry(key, payload)),
                    Entries::Elements(keys) => {
                        ready.extend(keys.into_iter().map(|key| entry(key, Vec::new())))
                    }
                }
            }
            Ok(ready.pop())
        };
        let entries = std::iter::from_fn(|| next().transpose());
        btree::build(&engine.pool, index.file, &options, entries, &|| engine.before_write())
            .map_err(|error| index.too_large(error))?;
        if !index.index.is_unique {
            return Ok(());
        }
        let duplicate = self.find_duplicate(index)?;
        duplicate.map_or(Ok(()), |row| Err(index.duplicate(&row.values)))
    }

    /// In a tree that has an entry for each visible row, and no others.
    fn find_duplicate(&mut self, index: &IndexDef) -> Result<Option<StoredRow>> {
        let mut span = Span::new(&[], None);
        let mut last_key = ShortBytes::new();
        let mut run = 0;
        let mut has_more = true;
        while has_more {
            let IndexIo::Tree(tree) = self.open.indexes.get(self.tables, index)? else {
                unreachable!("it was built as a tree");
            };
            let mut seconds = Vec::new();
            has_more = tree.read_leaf(&mut span, Direction::Forward, &mut |item, row| {
                let key = item.key();
                run = if key == last_key { run + 1 } else { 1 };
                seconds.extend((run == 2).then_some(RowId(row)));
                last_key = key;
            })?;
            // Keys with a null in them are all different.
            for root in seconds {
                let mut row = self.fetch(root)?.ok_or_else(|| self.undecodable(root))?;
                self.decode(&mut row, &index.columns)?;
                if index.entries(&row.values)?.unique_key(index).is_some() {
                    return Ok(Some(row));
                }
            }
        }
        Ok(None)
    }
}
