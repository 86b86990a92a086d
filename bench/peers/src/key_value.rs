//! The table in a key-value store: one map from ascending row id to record, and one from key to row
//! id. An insert must find its key absent from the second, which makes that a unique index.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork_bench_job::Result;
use latchwork_bench_job::contents::Digest;
use latchwork_bench_job::row::Row;

pub type Record = [u8; 24];

pub const NO_SUCH_ROW: &str = "the index names a row that is not there";

pub fn encode(row: &Row) -> Record {
    let mut record = [0; 24];
    record[..8].copy_from_slice(&row.key.to_le_bytes());
    record[8..].copy_from_slice(&row.payload);
    record
}

pub fn decode(record: &[u8]) -> Result<Row> {
    let (key, payload) = record.split_first_chunk().ok_or("a record is too short")?;
    Ok(Row { key: i64::from_le_bytes(*key), payload: payload.try_into()? })
}

/// Maps keys to unsigned numbers that have the same order.
pub fn ordered(key: i64) -> u64 {
    (key ^ i64::MIN).cast_unsigned()
}

pub fn from_ordered(number: u64) -> i64 {
    number.cast_signed() ^ i64::MIN
}

pub fn from_big_endian(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(bytes.try_into()?))
}

pub struct RowIds(AtomicU64);

impl RowIds {
    pub fn after(last: Option<u64>) -> Self {
        Self(AtomicU64::new(last.map_or(0, |last| last + 1)))
    }

    /// The ids ascend in the order of commits if they are taken inside a write transaction.
    pub fn assign<'r>(&self, rows: &'r [Row]) -> impl Iterator<Item = (u64, &'r Row)> {
        (self.0.fetch_add(rows.len() as u64, Relaxed)..).zip(rows)
    }
}

/// Each iterator gives pairs of a key and a row id.
pub fn check_index(
    rows: impl Iterator<Item = Result<(i64, u64)>>,
    index: impl Iterator<Item = Result<(i64, u64)>>,
) -> Result {
    digest(index)?.expect(digest(rows)?, "the index")
}

fn digest(mut pairs: impl Iterator<Item = Result<(i64, u64)>>) -> Result<Digest> {
    pairs.try_fold(Digest::default(), |mut digest, pair| {
        let (key, id) = pair?;
        digest.add(&[key.cast_unsigned(), id]);
        Ok(digest)
    })
}
