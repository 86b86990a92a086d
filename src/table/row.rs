//! Between values and what the heaps hold. While a row is too large, its largest value is
//! compressed, and moved out of line if that is not enough.

use std::borrow::Cow;

use latchwork_facade::mark;
use smallvec::SmallVec;

use super::field::{Field, FieldList, Pointer, image_of, spill_of, without_last_nulls};
use super::open::TableIo;
use crate::codec::{Fields, RowBytes};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::heap::{Place, RowId};
use crate::txn::Xid;
use crate::value::{MOST_BYTES, Type, Value};

/// A shorter value takes hardly more than a pointer to it.
const LEAST_MOVED_BYTES: usize = 32;
/// LZ4 cannot do better, so a damaged length is refused before it is allocated.
const BEST_RATIO: usize = 255;

/// A version of a row, whose values are decoded as they are needed.
pub(crate) struct StoredRow {
    pub place: Place,
    pub(super) image: RowBytes,
    /// Where `image` came from, once it has been fetched from out of line.
    pub(super) spill: Option<Pointer>,
    /// Empty, or one for each column with null for those not decoded.
    pub values: Vec<Value>,
    is_decoded: SmallVec<[bool; 16]>,
}

impl StoredRow {
    #[inline]
    pub(crate) fn new(place: Place, image: &[u8]) -> Self {
        Self {
            place,
            image: RowBytes::from_slice(image),
            spill: None,
            values: Vec::new(),
            is_decoded: SmallVec::new(),
        }
    }
}

impl TableIo<'_> {
    #[cold]
    pub(super) fn undecodable(&self, version: RowId) -> Error {
        let detail = format!("slot {} is not a row of {:?}", version.slot(), self.def.name());
        self.open.rows.heap.page_of(version).damage(Rule::RowDecodes, detail).into()
    }

    /// Makes sure of the values of `columns`, which are sorted.
    pub(crate) fn decode(&self, row: &mut StoredRow, columns: &[usize]) -> Result<()> {
        if row.values.is_empty() {
            row.values = self.def.columns.iter().map(|_| Value::Null).collect();
            row.is_decoded = SmallVec::from_elem(false, row.values.len());
        }
        if columns.iter().all(|&column| row.is_decoded[column]) {
            return Ok(());
        }
        self.unspill(row)?;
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

    /// Leaves the row's `values` as they are.
    #[inline]
    pub(super) fn decode_one(&self, row: &mut StoredRow, column: usize) -> Result<Value> {
        self.unspill(row)?;
        let mut fields = Fields(&row.image);
        let version = row.place.version;
        let field = (0..column + 1).try_fold(Field::Null, |_, _| Field::take(&mut fields));
        self.value_of(field.ok_or_else(|| self.undecodable(version))?, column, version)
    }

    #[inline]
    pub(crate) fn decode_all(&self, mut row: StoredRow) -> Result<Vec<Value>> {
        self.unspill(&mut row)?;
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

    /// One for each column.
    pub(super) fn fields_of<'r>(&self, image: &'r [u8], version: RowId) -> Result<FieldList<'r>> {
        let mut fields = Fields(image);
        let mut all = FieldList::new();
        for _ in &self.def.columns {
            all.push(Field::take(&mut fields).ok_or_else(|| self.undecodable(version))?);
        }
        Ok(all)
    }

    #[inline]
    pub(super) fn unspill(&self, row: &mut StoredRow) -> Result<()> {
        if let (None, Some(pointer)) = (row.spill, spill_of(&row.image)) {
            let image = self.read_large(pointer)?;
            row.image = image.ok_or_else(|| self.undecodable(row.place.version))?.into();
            row.spill = Some(pointer);
        }
        Ok(())
    }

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
            Field::Null => Some(Value::Null),
            Field::Bool(value) => (*of == Type::Bool).then_some(Value::Bool(value)),
            Field::Integer(value) => (*of == Type::Integer).then_some(Value::Integer(value)),
            Field::Float(value) => (*of == Type::Float).then_some(Value::Float(value)),
            Field::Plain(body) => Value::from_body(of, body),
            Field::Compressed { length, bytes } => from_body(decompress(&bytes, length)),
            Field::OutOfLine(pointer) => from_body(self.read_large(pointer)?),
            Field::WholeRow(_) => None,
        };
        value.ok_or_else(|| self.undecodable(version))
    }

    /// `None` if it does not decompress.
    fn read_large(&self, Pointer { length, stored, first }: Pointer) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let take = |_, chunk: &[u8]| bytes.extend_from_slice(chunk);
        self.open.large.heap.read_large((self.session, self.txn), (first, stored), take)?;
        Ok(if stored < length { decompress(&bytes, length) } else { Some(bytes) })
    }

    /// Before anything is written.
    #[inline]
    pub(super) fn require_fit(&self, fields: &[Field<'_>]) -> Result<()> {
        for (field, (name, _)) in fields.iter().zip(&self.def.columns) {
            if let Field::Plain(body) = field
                && body.len() > MOST_BYTES
            {
                let size = body.len();
                return Err(Error::LimitReached(format!(
                    "column {name:?}: a value of {size} bytes is over the limit of {MOST_BYTES}"
                )));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn fits_as_it_is(&self, fields: &[Field<'_>]) -> bool {
        image_bytes(fields) <= self.open.rows.heap.most_data_bytes()
    }

    /// Returns the image to store, and adds what it has put out of line to `written`.
    #[inline]
    pub(super) fn shrink(
        &mut self,
        fields: &mut [Field<'_>],
        xid: Xid,
        written: &mut Vec<Pointer>,
    ) -> Result<RowBytes> {
        let limit = self.open.rows.heap.most_data_bytes();
        let mut total = image_bytes(fields);
        if total <= limit {
            return Ok(image_of(fields));
        }
        let mut largest_first: Vec<_> =
            fields.iter_mut().filter(|it| it.most_bytes() > LEAST_MOVED_BYTES).collect();
        largest_first.sort_by_key(|field| std::cmp::Reverse(field.most_bytes()));
        for field in largest_first {
            if total <= limit {
                break;
            }
            total -= field.most_bytes();
            compress(field);
            if total + field.most_bytes() > limit {
                written.push(self.write_large(field, xid)?);
                *field = Field::OutOfLine(written[written.len() - 1]);
            }
            total += field.most_bytes();
        }
        if total <= limit {
            return Ok(image_of(fields));
        }
        mark!("whole row stored out of line");
        let mut whole = Field::Plain(image_of(fields).into_vec().into());
        compress(&mut whole);
        written.push(self.write_large(&whole, xid)?);
        Ok(image_of(&[Field::WholeRow(written[written.len() - 1])]))
    }

    fn write_large(&mut self, field: &Field<'_>, xid: Xid) -> Result<Pointer> {
        let (length, bytes) = match field {
            Field::Plain(bytes) => (bytes.len(), bytes),
            Field::Compressed { length, bytes } => (*length, bytes),
            _ => unreachable!("no other field is large"),
        };
        mark!("value stored out of line");
        let engine = &self.tables.engine;
        let by = (self.session, self.txn);
        let first = self.open.large.insert_large(by, xid, bytes, &|| engine.before_write())?;
        Ok(Pointer { length, stored: bytes.len(), first })
    }

    pub(super) fn delete_large(&mut self, pointers: &[Pointer]) -> Result<()> {
        let engine = &self.tables.engine;
        let by = (self.session, self.txn);
        pointers.iter().try_for_each(|pointer| {
            self.open
                .large
                .delete_large(by, (pointer.first, pointer.stored), &|| engine.before_write())
        })
    }
}

/// Never less than the image takes.
#[inline]
fn image_bytes(fields: &[Field<'_>]) -> usize {
    without_last_nulls(fields).iter().map(Field::most_bytes).sum()
}

/// Only if that saves an eighth.
fn compress(field: &mut Field<'_>) {
    if let Field::Plain(body) = field {
        let length = body.len();
        let bytes = lz4_flex::block::compress(body);
        if bytes.len() + 10 < length - length / 8 {
            *field = Field::Compressed { length, bytes: bytes.into() };
        }
    }
}

fn decompress(bytes: &[u8], length: usize) -> Option<Vec<u8>> {
    let is_possible = length / BEST_RATIO <= bytes.len();
    is_possible
        .then(|| lz4_flex::block::decompress(bytes, length).ok())?
        .filter(|body| body.len() == length)
}
