//! Encoding rows, and storing them in a table's heaps.
//!
//! A row must fit in a page. While it is too large, its largest remaining value is compressed, and
//! is moved out of line, to the large-value heap, if that is not enough. If the row is still too
//! large because it has many small values, its whole image is moved out of line: it is *spilled*.

use latchwork_facade::mark;
use latchwork_storage::buffer::Session;
use latchwork_storage::codec::RowBytes;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::heap::{HeapWriter, Replaced, RowId, RowLocation};
use latchwork_storage::recovery::Engine;
use latchwork_storage::txn::{Txn, Xid};

use super::catalog::TableDef;
use super::drained::DrainedPages;
use super::field::{Field, FieldList, LargeValuePointer, image_of, without_last_nulls};
use super::undo::UndoLog;
use crate::value::{MAX_BYTES, Value};

/// A field no longer than this stays in the row, since a pointer to it would be hardly smaller.
const MIN_MOVED_BYTES: usize = 32;

/// A version of a row that is ready for the heap.
pub(super) struct EncodedRow {
    pub image: RowBytes,
    /// The values that were stored out of line to make it fit.
    pub large_values: Vec<LargeValuePointer>,
}

/// Changes one table's heaps, on behalf of one statement.
pub(super) struct RowWriter<'a> {
    pub engine: &'a Engine,
    pub session: &'a Session,
    pub txn: &'a Txn,
    pub undo: &'a UndoLog,
    pub drained: &'a DrainedPages,
    pub rows: &'a mut HeapWriter,
    pub large_values: &'a mut HeapWriter,
    /// Whether the statement has changed anything, so that its failure must roll back the
    /// transaction.
    pub has_changed: &'a mut bool,
}

impl RowWriter<'_> {
    /// Must be called before the first change to each row, with no latch held. If a checkpoint is
    /// overdue, this thread runs it, or waits for the one in progress. It then marks the statement
    /// as having changed something. Returns the mark's previous value, for `take_back_change`.
    #[inline]
    pub(super) fn begin_change(&mut self) -> Result<bool> {
        self.engine.before_write()?;
        Ok(std::mem::replace(self.has_changed, true))
    }

    /// Records that a row's changes have been undone, so that the error need not abort the
    /// transaction. `had_changed` is what `begin_change` returned for that row.
    pub(super) fn take_back_change(&mut self, had_changed: bool) {
        *self.has_changed = had_changed;
    }

    /// Adds a version to the row heap, with `xid` as its creator, and returns its row id.
    #[inline]
    pub(super) fn insert(&mut self, image: &[u8], xid: Xid) -> Result<RowId> {
        let root = self.rows.insert(self.session, self.txn, xid, image)?;
        self.note_row_created(root);
        Ok(root)
    }

    #[inline]
    fn note_row_created(&self, root: RowId) {
        self.drained.note_visible(root);
        self.undo.note_created(self.rows.heap.file, root);
    }

    /// Inserts each of the length-prefixed `images`, and appends their row ids to `roots`.
    #[inline]
    pub(super) fn insert_all(&mut self, images: &[u8], roots: &mut Vec<RowId>) -> Result<()> {
        self.rows.insert_all(self.session, self.txn, self.txn.id(), images, roots)?;
        roots.iter().for_each(|&root| self.note_row_created(root));
        Ok(())
    }

    /// Tries a heap-only update: deletes `old` and, if its page has room, chains `image` to it and
    /// returns true. After false, `old` is still deleted, and the caller must insert the new
    /// version.
    #[inline]
    pub(super) fn replace_in_page(&mut self, old: RowLocation, image: &[u8]) -> Result<bool> {
        let file = self.rows.heap.file;
        let own_version = self.undo.fate_of(file, old.version);
        match self.rows.replace(self.session, self.txn, old.version, image, own_version)? {
            Replaced::HeapOnly(new) => {
                self.undo.note_deleted(file, old);
                self.undo.note_created(file, new);
                Ok(true)
            }
            Replaced::NoRoom => {
                self.note_row_deleted(old);
                Ok(false)
            }
        }
    }

    pub(super) fn delete(&mut self, row: RowLocation) -> Result<()> {
        self.rows.delete(self.session, self.txn, row.version).map(|()| self.note_row_deleted(row))
    }

    #[inline]
    fn note_row_deleted(&self, row: RowLocation) {
        self.rows.heap.forget_live(row.root);
        self.undo.note_deleted(self.rows.heap.file, row);
    }

    /// Undoes this statement's deletion of `version`.
    pub(super) fn undelete(&mut self, version: RowId) -> Result<()> {
        self.undo.note_undeleted(self.rows.heap.file, version);
        self.rows.undelete(self.session, self.txn, version)
    }

    /// Counts an update in the table's statistics.
    #[inline]
    pub(super) fn count_update(&mut self, is_heap_only: bool) {
        self.rows.current.updates += 1;
        self.rows.current.heap_only_updates += u64::from(is_heap_only);
    }

    /// Whether the row fits in a page with nothing compressed or moved out of line.
    #[inline]
    pub(super) fn fits_as_it_is(&self, fields: &[Field<'_>]) -> bool {
        image_bytes(fields) <= self.rows.heap.max_data_bytes()
    }

    /// Encodes `fields` as an image that fits in a page. Any values that must go out of line are
    /// written to the large-value heap, with `xid` as their creator.
    #[inline]
    pub(super) fn encode(&mut self, fields: &mut [Field<'_>], xid: Xid) -> Result<EncodedRow> {
        if self.fits_as_it_is(fields) {
            Ok(EncodedRow { image: image_of(fields), large_values: Vec::new() })
        } else {
            self.shrink(fields, xid)
        }
    }

    /// Encodes a row that is too large, by the steps in this module's header.
    fn shrink(&mut self, fields: &mut [Field<'_>], xid: Xid) -> Result<EncodedRow> {
        let limit = self.rows.heap.max_data_bytes();
        let mut total = image_bytes(fields);
        let mut large_values = Vec::new();
        let mut largest_first: Vec<_> =
            fields.iter_mut().filter(|it| it.max_bytes() > MIN_MOVED_BYTES).collect();
        largest_first.sort_by_key(|field| std::cmp::Reverse(field.max_bytes()));
        for field in largest_first {
            if total <= limit {
                break;
            }
            total -= field.max_bytes();
            compress(field);
            if total + field.max_bytes() > limit {
                let pointer = self.write_large_value(field, xid)?;
                large_values.push(pointer);
                *field = Field::OutOfLine(pointer);
            }
            total += field.max_bytes();
        }
        if total <= limit {
            return Ok(EncodedRow { image: image_of(fields), large_values });
        }
        mark!("whole row stored out of line");
        let mut whole = Field::Plain(image_of(fields).into_vec().into());
        compress(&mut whole);
        let pointer = self.write_large_value(&whole, xid)?;
        large_values.push(pointer);
        Ok(EncodedRow { image: image_of(&[Field::WholeRow(pointer)]), large_values })
    }

    fn write_large_value(&mut self, field: &Field<'_>, xid: Xid) -> Result<LargeValuePointer> {
        let (length, bytes) = match field {
            Field::Plain(bytes) => (bytes.len(), bytes),
            Field::Compressed { length, bytes } => (*length, bytes),
            _ => unreachable!("no other field is large"),
        };
        mark!("value stored out of line");
        let before_chunk = || self.engine.before_write();
        let by = (self.session, self.txn);
        let file = self.large_values.heap.file;
        let note = |chunk| self.undo.note_created(file, chunk);
        let first = self.large_values.insert_large(by, xid, bytes, &before_chunk, &note)?;
        Ok(LargeValuePointer { length, stored: bytes.len(), first })
    }

    pub(super) fn delete_large_values(&mut self, pointers: &[LargeValuePointer]) -> Result<()> {
        let before_chunk = || self.engine.before_write();
        let by = (self.session, self.txn);
        let file = self.large_values.heap.file;
        let note =
            |chunk| self.undo.note_deleted(file, RowLocation { root: chunk, version: chunk });
        pointers.iter().try_for_each(|pointer| {
            let value = (pointer.first, pointer.stored);
            self.large_values.delete_large(by, value, &before_chunk, &note)
        })
    }
}

#[inline]
pub(super) fn fields_of_values(values: &[Value]) -> FieldList<'_> {
    let mut fields = FieldList::new();
    values.iter().for_each(|value| fields.push(Field::of(value)));
    fields
}

/// Refuses a value that is too large to store even out of line.
#[inline]
pub(super) fn require_fit(table: &TableDef, fields: &[Field<'_>]) -> Result<()> {
    for (field, (name, _)) in fields.iter().zip(&table.columns) {
        if let Field::Plain(body) = field
            && body.len() > MAX_BYTES
        {
            let size = body.len();
            let text = format!(
                "column {name:?}: a value of {size} bytes is over the limit of {MAX_BYTES}"
            );
            return Err(Error::LimitReached(
                Details::new(text)
                    .in_table(table.name())
                    .in_column(name)
                    .with_limit(MAX_BYTES)
                    .with_actual(size),
            ));
        }
    }
    Ok(())
}

/// Returns an upper bound on the size of the image.
#[inline]
fn image_bytes(fields: &[Field<'_>]) -> usize {
    without_last_nulls(fields).iter().map(Field::max_bytes).sum()
}

/// Compresses a plain field in place, if that saves more than an eighth of its size.
fn compress(field: &mut Field<'_>) {
    if let Field::Plain(body) = field {
        let length = body.len();
        let bytes = lz4_flex::block::compress(body);
        if bytes.len() + 10 < length - length / 8 {
            *field = Field::Compressed { length, bytes: bytes.into() };
        }
    }
}
