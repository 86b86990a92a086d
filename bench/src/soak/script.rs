//! What each transaction does follows from its writer and its number. So the count of each writer's
//! commits says exactly what the table must hold.
//!
//! The table has *slots*, each empty or holding a row, and each belonging to one writer.

use latchwork::Value;
use latchwork_bench_job::row::{Row, scramble};

const STEPS_PER_TRANSACTION: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Script {
    pub writers: u64,
    slots_per_writer: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Deletes the slot's row, or inserts one if it has none. So about half of the slots stay full.
    Toggle,
    /// Changes the payload, which no index holds.
    Rewrite,
    /// Changes the indexed columns too.
    Rekey,
    LookUp,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub action: Action,
    pub slot: u64,
    /// Unique to the step, and rising.
    stamp: u64,
}

/// A slot's row: the stamps of the steps that gave it its key and its payload.
#[derive(Clone, Copy)]
pub(super) struct Occupant {
    pub keyed: u64,
    pub written: u64,
}

impl Script {
    pub fn new(live_rows: u64, writers: u64) -> Self {
        Self { writers, slots_per_writer: (2 * live_rows).div_ceil(writers) }
    }

    pub fn slots(self) -> u64 {
        self.writers * self.slots_per_writer
    }

    pub fn first_occupant(slot: u64) -> Option<Occupant> {
        scramble(slot).is_multiple_of(2).then_some(Occupant { keyed: slot, written: slot })
    }

    pub fn steps(self, writer: u64, transaction: u64) -> impl Iterator<Item = Step> {
        let first = self.slots() + (transaction * self.writers + writer) * STEPS_PER_TRANSACTION;
        (first..first + STEPS_PER_TRANSACTION).map(move |stamp| {
            let random = scramble(!stamp);
            let action = match random % 8 {
                0..3 => Action::Toggle,
                3..5 => Action::Rewrite,
                5 => Action::Rekey,
                _ => Action::LookUp,
            };
            // Writers' slots alternate, so that they share pages.
            let slot = (random / 8 % self.slots_per_writer) * self.writers + writer;
            Step { action, slot, stamp }
        })
    }
}

impl Step {
    pub fn applied_to(self, before: Option<Occupant>) -> Option<Occupant> {
        let fresh = Occupant { keyed: self.stamp, written: self.stamp };
        match self.action {
            Action::Toggle => before.is_none().then_some(fresh),
            Action::Rewrite => before.map(|before| Occupant { written: self.stamp, ..before }),
            Action::Rekey => before.map(|_| fresh),
            Action::LookUp => before,
        }
    }
}

impl Occupant {
    pub fn key(self) -> i64 {
        Row::numbered(self.keyed, 0).key
    }

    /// In the order of the table's columns. The payload has from 16 to 128 bytes.
    pub fn values(self, slot: u64) -> [Value; 5] {
        let payload = Row::numbered(self.keyed, self.written).payload;
        let payload = payload.repeat(1 + usize::from(payload[15] % 8));
        let [slot, keyed, written] =
            [slot, self.keyed, self.written].map(|number| number.cast_signed().into());
        [slot, self.key().into(), keyed, written, payload.into()]
    }
}
