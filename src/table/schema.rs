//! The definitions of tables and indexes, as the catalog's rows store them.

use super::definition::{Column, ColumnDefault, Index, IndexKind, Table};
use super::field::{Field, image_of};
use crate::expr::{Versions, respell_stored};
use latchwork_storage::codec::{Fields, Put};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::TableId;

/// The index kinds, in the order of the numbers that are stored for them.
const KINDS: [IndexKind; 3] = [IndexKind::BTree, IndexKind::Hash, IndexKind::Inverted];

/// The files of a table's two heaps. It holds the row heap's id, and the large-value heap has the
/// next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Heaps(pub FileId);

impl Heaps {
    pub(super) const OF_CATALOG: Self = Self(FileId(0));

    pub(crate) fn rows(self) -> FileId {
        self.0
    }

    pub(crate) fn large_values(self) -> FileId {
        FileId(self.0.0.wrapping_add(1))
    }

    pub(crate) fn files(self) -> [FileId; 2] {
        [self.rows(), self.large_values()]
    }
}

/// A table's definition, with the files that hold its data.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredTable {
    /// Stays the same when the table is renamed or compacted.
    pub id: TableId,
    pub heaps: Heaps,
    pub table: Table,
    /// Each index's file, its definition and the versions that it was built with, oldest first.
    pub indexes: Vec<(FileId, Index, Versions)>,
}

impl StoredTable {
    pub(super) fn files(&self) -> impl Iterator<Item = FileId> {
        self.heaps.files().into_iter().chain(self.indexes.iter().map(|index| index.0))
    }
}

/// What one row of the catalog holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    /// When the row was written, no table or index had used this file number or a higher one.
    pub next_file: u32,
    pub(super) tables: Vec<StoredTable>,
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.put_varint(text.len() as u64).put(text.as_bytes());
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_varint(items.len() as u64);
    items.iter().for_each(|item| put(out, item));
}

/// Appends 0 for a generated id, or else one more than the length of the default's image, and that
/// image.
fn put_default(out: &mut Vec<u8>, column: &Column) {
    let ColumnDefault::Value(value) = &column.default else {
        out.put_varint(0);
        return;
    };
    let image = image_of(&[Field::of(value)]);
    out.put_varint(image.len() as u64 + 1).put(&image[..]);
}

fn take_default(fields: &mut Fields<'_>, column: &mut Column) -> Option<()> {
    column.default = match usize::try_from(fields.take_varint()?).ok()?.checked_sub(1) {
        None => ColumnDefault::Generated,
        Some(length) => {
            let mut image = Fields(fields.0.split_off(..length)?);
            let value = Field::take(&mut image)?.into_plain_value(&column.of)?;
            image.finish(ColumnDefault::Value(value))?
        }
    };
    Some(())
}

fn take_text(fields: &mut Fields<'_>) -> Option<String> {
    let length = fields.take_varint()?.try_into().ok()?;
    String::from_utf8(fields.0.split_off(..length)?.to_vec()).ok()
}

fn take_list<T>(
    fields: &mut Fields<'_>,
    take: impl Fn(&mut Fields<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    (0..fields.take_varint()?).map(|_| take(fields)).collect()
}

fn take_number(fields: &mut Fields<'_>) -> Option<u32> {
    fields.take_varint()?.try_into().ok()
}

impl Schema {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_list(out.put_varint(self.next_file.into()), &self.tables, |out, stored| {
            let Table { name, columns, fillfactor } = &stored.table;
            out.put_varint(stored.id.0.into()).put_varint(stored.heaps.0.0.into());
            put_text(out.put(fillfactor), name);
            put_list(out, columns, |out, column| {
                put_text(out, &column.name);
                put_text(out, &column.of.to_string());
                out.put(&column.is_nullable);
            });
            put_list(out, &stored.indexes, |out, (file, index, _)| {
                put_text(out.put_varint(file.0.into()), &index.name);
                out.put(&[index.kind as u8, index.is_unique.into(), index.fillfactor]);
                for texts in [&index.keys, index.predicate.as_slice(), &index.included] {
                    put_list(out, texts, |out, text| put_text(out, text));
                }
            });
        });
        for (_, _, versions) in self.tables.iter().flat_map(|table| &table.indexes) {
            out.put(&versions.revision).put(&versions.unicode).put(&versions.libm);
        }
        let columns = || self.tables.iter().flat_map(|stored| &stored.table.columns);
        if columns().any(|column| column.default != ColumnDefault::NULL) {
            columns().for_each(|column| put_default(&mut out, column));
        }
        out
    }

    /// Decodes what `encode` wrote. Returns `None` if it is malformed or a definition is invalid.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let column = |f: &mut Fields<'_>| {
            let name = take_text(f)?;
            let of = take_text(f)?.parse().ok()?;
            Some(Column::new(name, of, f.take::<u8>()? != 0))
        };
        let index = |f: &mut Fields<'_>| {
            let file = FileId(take_number(f)?);
            let name = take_text(f)?;
            let [kind, is_unique, fillfactor] = f.take::<[u8; 3]>()?;
            let index = Index {
                name,
                kind: *KINDS.get(usize::from(kind))?,
                keys: take_list(f, take_text)?,
                predicate: take_list(f, take_text)?.pop(),
                included: take_list(f, take_text)?,
                is_unique: is_unique != 0,
                fillfactor,
            };
            index.validate().ok().map(|()| (file, index, Versions::UNRECORDED))
        };
        let table = |f: &mut Fields<'_>| {
            let id = TableId(take_number(f)?);
            let heaps = Heaps(FileId(take_number(f)?));
            let table = Table {
                fillfactor: f.take()?,
                name: take_text(f)?,
                columns: take_list(f, column)?,
            };
            table.validate().ok()?;
            let mut indexes = take_list(f, index)?;
            for (_, index, _) in &mut indexes {
                for text in index.keys.iter_mut().chain(&mut index.predicate) {
                    respell_stored(text, |name| table.columns.iter().any(|it| it.name == name));
                }
            }
            Some(StoredTable { id, heaps, table, indexes })
        };
        let mut fields = Fields(bytes);
        let mut schema =
            Self { next_file: take_number(&mut fields)?, tables: take_list(&mut fields, table)? };
        // A row of format version 1 ends here.
        if !fields.0.is_empty() {
            for (_, _, versions) in schema.tables.iter_mut().flat_map(|table| &mut table.indexes) {
                let revision = fields.take()?;
                *versions = Versions { revision, unicode: fields.take()?, libm: fields.take()? };
            }
        }
        // So does one in which no column has a default.
        if !fields.0.is_empty() {
            for StoredTable { table, .. } in &mut schema.tables {
                table
                    .columns
                    .iter_mut()
                    .try_for_each(|column| take_default(&mut fields, column))?;
                table.validate().ok()?;
            }
        }
        fields.finish(schema)
    }
}
