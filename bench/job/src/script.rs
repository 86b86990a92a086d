//! What each transaction of a work does, and what its reads must return. That follows from the
//! thread and the transaction's number, so the check of contents can replay it.

use crate::Result;
use crate::engine::Session;
use crate::row::{Row, Transfer};
use crate::work::{Lane, Operation, Work};
use crate::zipf::Zipf;

const MAX_AMOUNT: u64 = 1000;

/// An [`Operation`], with the tables that it needs.
pub(crate) enum Script {
    Insert { rows: u64 },
    Lookup,
    Update,
    Range { rows: usize, sorted_keys: Vec<i64> },
    Mixed(Zipf),
    Transfer,
}

impl Script {
    pub fn new(work: Work, preloaded: u64) -> Self {
        match work.operation() {
            Operation::Insert { rows } => Self::Insert { rows },
            Operation::Lookup => Self::Lookup,
            Operation::Update => Self::Update,
            Operation::Range { rows } => {
                let mut keys = Vec::from_iter((0..preloaded).map(|it| Row::numbered(it, 0).key));
                keys.sort_unstable();
                Self::Range { rows, sorted_keys: keys }
            }
            Operation::Mixed => Self::Mixed(Zipf::new(preloaded)),
            Operation::Transfer => Self::Transfer,
        }
    }

    /// Runs the lane's `nth` transaction. `buffer` is scratch space.
    #[inline]
    pub fn perform(
        &self,
        session: &mut dyn Session,
        lane: Lane,
        nth: u64,
        buffer: &mut Vec<Row>,
    ) -> Result {
        buffer.clear();
        match self {
            Self::Insert { rows } => {
                let numbers = (nth * rows..(nth + 1) * rows).map(|nth| lane.inserted(nth));
                buffer.extend(numbers.map(|number| Row::numbered(number, 0)));
                session.insert(buffer)
            }
            Self::Lookup => expect_row(session, Row::numbered(lane.looked_up(nth), 0)),
            Self::Update => session.update(Row::numbered(lane.updated(nth), nth + 1)),
            Self::Range { rows, sorted_keys } => {
                let starts = sorted_keys.len() - rows + 1;
                let keys = &sorted_keys[lane.draw(nth, starts as u64) as usize..][..*rows];
                session.range(keys[0], *rows, buffer)?;
                expect_range(buffer, keys)
            }
            Self::Mixed(zipf) => match MixedStep::of(zipf, lane, nth) {
                MixedStep::Lookup { number } => expect_some_version(session, number),
                MixedStep::Update { number, version } => {
                    session.update(Row::numbered(number, version))
                }
            },
            Self::Transfer => {
                let TransferStep { numbers, amount } = TransferStep::of(lane, nth);
                let keys = numbers.map(|number| Row::numbered(number, 0).key);
                session.transfer(Transfer { keys, amount })
            }
        }
    }
}

/// One transaction of [`Operation::Mixed`]. All threads draw from all the rows.
pub(crate) enum MixedStep {
    Lookup { number: u64 },
    Update { number: u64, version: u64 },
}

impl MixedStep {
    #[inline]
    pub fn of(zipf: &Zipf, lane: Lane, nth: u64) -> Self {
        let random = lane.random(nth);
        let number = zipf.draw(random);
        if random.is_multiple_of(2) {
            Self::Lookup { number }
        } else {
            Self::Update { number, version: lane.serial(nth) + 1 }
        }
    }
}

/// One transaction of [`Operation::Transfer`]. All threads draw uniformly from all the rows.
pub(crate) struct TransferStep {
    pub numbers: [u64; 2],
    pub amount: i64,
}

impl TransferStep {
    #[inline]
    pub fn of(lane: Lane, nth: u64) -> Self {
        let from = lane.draw(2 * nth, lane.preloaded);
        let other = lane.draw(2 * nth + 1, lane.preloaded - 1);
        let to = other + u64::from(other >= from);
        Self { numbers: [from, to], amount: (1 + nth % MAX_AMOUNT).cast_signed() }
    }
}

#[inline]
pub(crate) fn expect_row(session: &mut dyn Session, row: Row) -> Result {
    match session.lookup(row.key)? {
        Some(payload) if payload == row.payload => Ok(()),
        found => Err(format!("a lookup of {row:?} found {found:?}").into()),
    }
}

#[inline]
fn expect_some_version(session: &mut dyn Session, number: u64) -> Result {
    let row = Row::numbered(number, 0);
    match session.lookup(row.key)? {
        Some(payload) if row.could_have(payload) => Ok(()),
        found => Err(format!("a lookup of row {number} found no version of it: {found:?}").into()),
    }
}

#[inline]
fn expect_range(found: &[Row], keys: &[i64]) -> Result {
    if found.len() != keys.len() {
        return Err(format!("a range of {} rows had {}", keys.len(), found.len()).into());
    }
    match found.iter().zip(keys).find(|&(&row, &key)| row != Row::keyed(key, 0)) {
        None => Ok(()),
        Some((row, key)) => Err(format!("a range had {row:?} for the key {key}").into()),
    }
}
