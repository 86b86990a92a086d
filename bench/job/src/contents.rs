//! Whether an engine holds exactly what it acknowledged.

use std::collections::HashMap;

use crate::Result;
use crate::engine::{DuplicateKey, Engine, Session};
use crate::round::Round;
use crate::row::{Row, scramble};
use crate::script::{MixedStep, TransferStep, expect_row};
use crate::work::{Lane, Operation};
use crate::zipf::Zipf;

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

/// A thread, and how many of its operations returned.
type Progress = (Lane, u64);

/// The engine must have held only the preloaded rows before the round. `acknowledged` counts each
/// thread's operations.
pub fn verify(engine: &dyn Engine, round: Round, acknowledged: &[u64]) -> Result {
    let lanes = Vec::from_iter(round.lanes().zip(acknowledged.iter().copied()));
    let mut session = engine.session()?;
    let mut preloaded = Vec::from_iter((0..round.preloaded).map(|it| Row::numbered(it, 0)));
    let mut rows_per_insert = 0;
    match round.work.operation() {
        Operation::Insert { rows } => rows_per_insert = rows,
        Operation::Lookup | Operation::Range { .. } => {}
        Operation::Update => replay_updates(&mut preloaded, &lanes),
        Operation::Mixed => replay_mixed(&mut preloaded, &lanes, &mut *session)?,
        Operation::Transfer => replay_transfers(&mut preloaded, &lanes),
    }
    let inserted = lanes.iter().flat_map(|&(lane, done)| {
        (0..done * rows_per_insert).map(move |nth| Row::numbered(lane.inserted(nth), 0))
    });

    let mut expected = Digest::default();
    for (place, row) in preloaded.into_iter().chain(inserted).enumerate() {
        expected.add_row(row);
        if place % LOOKUP_STRIDE == 0 {
            expect_row(&mut *session, row)?;
        }
    }
    if session.lookup(Row::numbered(u64::MAX, 0).key)?.is_some() {
        return Err("a lookup found a row that was never inserted".into());
    }
    match session.insert(&[Row::numbered(0, u64::MAX)]) {
        Ok(()) => return Err("the unique index accepted a second row with one key".into()),
        Err(error) if error.is::<DuplicateKey>() => {}
        Err(error) => return Err(error),
    }
    drop(session);

    let mut found = Digest::default();
    engine.scan(&mut |row| found.add_row(row))?;
    found.expect(expected, "the rows")?;
    engine.check()
}

fn replay_updates(rows: &mut [Row], lanes: &[Progress]) {
    for &(lane, done) in lanes {
        for nth in 0..done {
            let number = lane.updated(nth);
            rows[number as usize] = Row::numbered(number, nth + 1);
        }
    }
}

/// Transfers commute, so their order does not matter, and a lost update changes the result.
fn replay_transfers(rows: &mut [Row], lanes: &[Progress]) {
    for &(lane, done) in lanes {
        for nth in 0..done {
            let TransferStep { numbers, amount } = TransferStep::of(lane, nth);
            let [from, to] = numbers.map(|number| number as usize);
            rows[from] = rows[from].credited(-amount);
            rows[to] = rows[to].credited(amount);
        }
    }
}

/// A row that several threads wrote must hold the last write of one of them. Only the engine knows
/// which, so such a row is looked up.
fn replay_mixed(rows: &mut [Row], lanes: &[Progress], session: &mut dyn Session) -> Result {
    let zipf = Zipf::new(rows.len() as u64);
    let mut last_writes: HashMap<u64, Vec<Row>> = HashMap::new();
    for &(lane, done) in lanes {
        let mut versions = HashMap::new();
        for nth in 0..done {
            if let MixedStep::Update { number, version } = MixedStep::of(&zipf, lane, nth) {
                versions.insert(number, version);
            }
        }
        for (number, version) in versions {
            last_writes.entry(number).or_default().push(Row::numbered(number, version));
        }
    }
    for (number, candidates) in last_writes {
        rows[number as usize] = if let [only] = candidates[..] {
            only
        } else {
            let found = session.lookup(candidates[0].key)?;
            let winner = candidates.into_iter().find(|row| Some(row.payload) == found);
            winner.ok_or_else(|| format!("row {number} holds no thread's last write: {found:?}"))?
        };
    }
    Ok(())
}
