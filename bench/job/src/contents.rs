//! Whether an engine holds exactly what it acknowledged.

use crate::Result;
use crate::engine::Engine;
use crate::round::{Round, expect_row};
use crate::row::{Row, scramble};
use crate::work::Operation;

/// One row in this many is also looked up.
const LOOKUP_STRIDE: usize = 101;

/// A count and a checksum that do not depend on order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub count: u64,
    checksum: u64,
}

impl Digest {
    pub fn add(&mut self, fields: &[u64]) {
        let hash = fields.iter().fold(0, |hash, field| scramble(hash ^ field));
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(hash);
    }

    pub fn add_row(&mut self, row: Row) {
        let payload = u128::from_le_bytes(row.payload);
        self.add(&[row.key.cast_unsigned(), payload as u64, (payload >> 64) as u64]);
    }

    pub fn expect(self, expected: Self, what: &str) -> Result {
        if self == expected {
            Ok(())
        } else {
            Err(format!("{what}: found {self:?}, and expected {expected:?}").into())
        }
    }
}

/// The engine must have held only the preloaded rows before the round. `acknowledged` counts each
/// thread's operations.
pub fn verify(engine: &dyn Engine, round: Round, acknowledged: &[u64]) -> Result {
    let lanes = || round.lanes().zip(acknowledged.iter().copied());
    let mut versions = vec![0; round.preloaded as usize];
    let mut rows_per_insert = 0;
    match round.work.operation() {
        Operation::Insert { rows } => rows_per_insert = rows,
        Operation::Lookup => {}
        Operation::Update => lanes().for_each(|(lane, done)| {
            (0..done).for_each(|nth| versions[lane.updated(nth) as usize] = nth + 1);
        }),
    }
    let preloaded = (0..).zip(versions).map(|(number, version)| Row::numbered(number, version));
    let inserted = lanes().flat_map(|(lane, done)| {
        (0..done * rows_per_insert).map(move |nth| Row::numbered(lane.inserted(nth), 0))
    });

    let mut expected = Digest::default();
    let mut session = engine.session()?;
    for (place, row) in preloaded.chain(inserted).enumerate() {
        expected.add_row(row);
        if place % LOOKUP_STRIDE == 0 {
            expect_row(&mut *session, row)?;
        }
    }
    if session.lookup(Row::numbered(u64::MAX, 0).key)?.is_some() {
        return Err("a lookup found a row that was never inserted".into());
    }
    drop(session);

    let mut found = Digest::default();
    engine.scan(&mut |row| found.add_row(row))?;
    found.expect(expected, "the rows")?;
    engine.check()
}
