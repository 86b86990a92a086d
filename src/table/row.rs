//! Fetching a table's rows from its heaps, and decoding their values as they are needed.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::buffer::Session;
use latchwork_storage::codec::{Fields, RowBytes};
use latchwork_storage::damage::Rule;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::{Fetched, Heap, RowId, RowLocation};
use latchwork_storage::txn::Txn;
use smallvec::SmallVec;

use super::catalog::TableDef;
use super::drained::DrainedPages;
use super::field::{Field, FieldList, LargeValuePointer, spill_of};
use super::undo::UndoLog;
use crate::value::Value;

/// The best compression ratio that LZ4 can reach. A stored length that implies a better one is
/// damage, and is refused before that much memory is allocated.
const MAX_COMPRESSION_RATIO: usize = 255;

/// A version of a row, whose values are decoded as they are needed.
pub struct StoredRow {
    pub place: RowLocation,
    pub(super) image: RowBytes,
    /// For a spilled row whose real image has been loaded into `image`, where that is stored.
    pub(super) spill: Option<LargeValuePointer>,
    /// Empty until the first `decode`. After that it has a value for each column, with null
    /// standing in for those not yet decoded.
    pub values: Vec<Value>,
    is_decoded: SmallVec<[bool; 16]>,
}

impl StoredRow {
    #[inline]
    pub fn new(place: RowLocation, image: &[u8]) -> Self {
        Self {
            place,
            image: RowBytes::from_slice(image),
            spill: None,
            values: Vec::new(),
            is_decoded: SmallVec::new(),
        }
    }

    /// Makes a row from an index's entry. Only the columns that the index holds may be read from
    /// it, and it cannot be changed, since its version is not known.
    pub(super) fn of_entry(root: RowId, values: Vec<Value>) -> Self {
        let is_decoded = SmallVec::from_elem(true, values.len());
        Self { values, is_decoded, ..Self::new(RowLocation { root, version: root }, &[]) }
    }
}

/// A table's two heaps, with what one connection remembers from reading them.
pub(super) struct OpenHeaps {
    pub rows: Arc<Heap>,
    pub large_values: Arc<Heap>,
    /// The size of the last row fetched, used to guess how much of the next one to prefetch.
    last_image_bytes: Cell<usize>,
    pub drained: DrainedPages,
    /// The column names, shared by all the rows that are returned to the user. Each connection has
    /// its own copy, so that threads do not contend for one reference count.
    pub column_names: OnceCell<Arc<[String]>>,
}

impl OpenHeaps {
    pub(super) fn new(rows: Arc<Heap>, large_values: Arc<Heap>) -> Self {
        Self {
            rows,
            large_values,
            last_image_bytes: Cell::new(0),
            drained: DrainedPages::default(),
            column_names: OnceCell::new(),
        }
    }
}

/// Reads one table's rows, as one transaction sees them.
#[derive(Clone, Copy)]
pub struct RowReader<'a> {
    pub(super) def: &'a TableDef,
    pub(super) session: &'a Session,
    pub(super) txn: &'a Txn,
    pub(super) heaps: &'a OpenHeaps,
    pub(super) undo: &'a UndoLog,
}

impl RowReader<'_> {
    /// Follows the chain that starts at `root`, and returns the version that the snapshot sees, if
    /// any.
    #[inline]
    pub(super) fn fetch(&self, root: RowId) -> Result<Option<StoredRow>> {
        Ok(if let Fetched::Visible(row) = self.look_at(root)? { Some(row) } else { None })
    }

    /// Does as `fetch` does, but also says why there is no such version.
    #[inline]
    pub(super) fn look_at(&self, root: RowId) -> Result<Fetched<StoredRow>> {
        self.prefetch(root);
        let OpenHeaps { rows, last_image_bytes, .. } = self.heaps;
        rows.fetch(self.session, self.txn, root, |place, image| {
            last_image_bytes.set(image.len());
            StoredRow::new(place, image)
        })
    }

    /// Starts to bring the row into the CPU's cache.
    #[inline]
    pub(super) fn prefetch(&self, root: RowId) {
        self.heaps.rows.prefetch(self.session, self.txn, root, self.heaps.last_image_bytes.get());
    }

    /// Reads exactly this version, whether or not the snapshot sees it.
    pub(super) fn read_version(&self, version: RowId) -> Result<StoredRow> {
        let place = RowLocation { root: version, version };
        self.heaps
            .rows
            .read_version(self.session, self.txn, version, |it| StoredRow::new(place, it))
    }

    #[inline]
    pub(crate) fn column_names(&self) -> Arc<[String]> {
        let names = || self.def.columns.iter().map(|column| column.0.clone()).collect();
        Arc::clone(self.heaps.column_names.get_or_init(names))
    }

    /// Makes the damage error for a slot that should hold a row of this table and does not.
    #[cold]
    pub(super) fn undecodable(&self, version: RowId) -> Error {
        let detail = format!("slot {} is not a row of {:?}", version.slot(), self.def.name());
        self.heaps.rows.page_of(version).damage(Rule::RowDecodes, detail).into()
    }

    /// Decodes into `row.values` those of `columns` that are not there yet. `columns` must be
    /// sorted.
    pub fn decode(&self, row: &mut StoredRow, columns: &[usize]) -> Result<()> {
        if row.values.is_empty() {
            row.values = self.def.columns.iter().map(|_| Value::Null).collect();
            row.is_decoded = SmallVec::from_elem(false, row.values.len());
        }
        if columns.iter().all(|&column| row.is_decoded[column]) {
            return Ok(());
        }
        self.load_spilled_image(row)?;
        let mut fields = Fields(&row.image);
        let mut passed = 0;
        let version = row.place.version;
        for &column in columns {
            let field = (passed..=column).try_fold(Field::Null, |_, _| Field::take(&mut fields));
            let field = field.ok_or_else(|| self.undecodable(version))?;
            passed = column + 1;
            if !std::mem::replace(&mut row.is_decoded[column], true) {
                row.values[column] = self.value_of(field, column, version)?;
            }
        }
        Ok(())
    }

    /// Decodes and returns one column, without storing it in `row.values`.
    #[inline]
    pub(super) fn decode_one(&self, row: &mut StoredRow, column: usize) -> Result<Value> {
        self.load_spilled_image(row)?;
        let mut fields = Fields(&row.image);
        let version = row.place.version;
        let field = (0..column + 1).try_fold(Field::Null, |_, _| Field::take(&mut fields));
        self.value_of(field.ok_or_else(|| self.undecodable(version))?, column, version)
    }

    /// Returns the values of all the columns, reusing any that are already decoded.
    #[inline]
    pub fn decode_all(&self, mut row: StoredRow) -> Result<Vec<Value>> {
        self.load_spilled_image(&mut row)?;
        let mut fields = Fields(&row.image);
        let version = row.place.version;
        let mut values = Vec::with_capacity(self.def.columns.len());
        for column in 0..self.def.columns.len() {
            let field = Field::take(&mut fields).ok_or_else(|| self.undecodable(version))?;
            values.push(match row.is_decoded.get(column) {
                Some(true) => std::mem::take(&mut row.values[column]),
                _ => self.value_of(field, column, version)?,
            });
        }
        Ok(values)
    }

    /// Keeps the table from generating `id`, or any lower one.
    pub(crate) fn skip_ids_through(&self, id: u64) -> Result<()> {
        self.heaps.rows.skip_ids_through(self.session, id, 1)
    }

    /// Returns the values of `columns`, in that order.
    pub(crate) fn decode_some(&self, mut row: StoredRow, columns: &[usize]) -> Result<Vec<Value>> {
        let decode = |&column: &usize| match row.is_decoded.get(column) {
            Some(true) => Ok(row.values[column].clone()),
            _ => self.decode_one(&mut row, column),
        };
        columns.iter().map(decode).collect()
    }

    /// Splits an image into one field for each column, without decompressing or fetching any value.
    pub(super) fn fields_of<'r>(&self, image: &'r [u8], version: RowId) -> Result<FieldList<'r>> {
        let mut fields = Fields(image);
        let mut all = FieldList::new();
        for _ in &self.def.columns {
            all.push(Field::take(&mut fields).ok_or_else(|| self.undecodable(version))?);
        }
        Ok(all)
    }

    /// If the whole row is stored out of line, replaces its stub in `row.image` with the real
    /// image.
    #[inline]
    pub(super) fn load_spilled_image(&self, row: &mut StoredRow) -> Result<()> {
        if let (None, Some(pointer)) = (row.spill, spill_of(&row.image)) {
            let image = self.read_large(pointer)?;
            row.image = image.ok_or_else(|| self.undecodable(row.place.version))?.into();
            row.spill = Some(pointer);
        }
        Ok(())
    }

    /// Turns a field into a value, fetching and decompressing it if need be. A field that is not of
    /// the column's type is damage.
    #[inline(always)]
    pub(super) fn value_of(
        &self,
        field: Field<'_>,
        column: usize,
        version: RowId,
    ) -> Result<Value> {
        let of = &self.def.columns[column].1;
        let from_body = |body: Option<Vec<u8>>| Value::from_body(of, Cow::Owned(body?));
        let value = match field {
            Field::Compressed { length, bytes } => from_body(decompress(&bytes, length)),
            Field::OutOfLine(pointer) => from_body(self.read_large(pointer)?),
            plain => plain.into_plain_value(of),
        };
        value.ok_or_else(|| self.undecodable(version))
    }

    /// Reads bytes that are stored out of line. Returns `None` if they fail to decompress.
    fn read_large(
        &self,
        LargeValuePointer { length, stored, first }: LargeValuePointer,
    ) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let take = |_, chunk: &[u8]| bytes.extend_from_slice(chunk);
        self.heaps.large_values.read_large((self.session, self.txn), (first, stored), take)?;
        Ok(if stored < length { decompress(&bytes, length) } else { Some(bytes) })
    }
}

fn decompress(bytes: &[u8], length: usize) -> Option<Vec<u8>> {
    let is_possible = length / MAX_COMPRESSION_RATIO <= bytes.len();
    is_possible
        .then(|| lz4_flex::block::decompress(bytes, length).ok())?
        .filter(|body| body.len() == length)
}
