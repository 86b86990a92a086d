//! The checks accept a correct engine, and each catches the fault that it is there for.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use clap::ValueEnum;
use latchwork_bench_job::engine::{DuplicateKey, Engine, Session};
use latchwork_bench_job::round::{self, Checkpoints, Round};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use latchwork_bench_job::work::Work;
use latchwork_bench_job::{Result, contents};

const ROWS: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    None,
    AcceptsDuplicates,
    RangeEndsEarly,
    RangeSkipsARow,
    LookupFindsAnotherRow,
    KeepsOnlyFirstUpdate,
    TransferWritesOneRow,
}

struct Map {
    rows: Mutex<BTreeMap<i64, Payload>>,
    fault: Fault,
}

impl Map {
    fn rows(&self) -> MutexGuard<'_, BTreeMap<i64, Payload>> {
        self.rows.lock().unwrap()
    }
}

impl Engine for Map {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    fn settle(&self) -> Result {
        Ok(())
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        self.rows().iter().for_each(|(&key, &payload)| visit(Row { key, payload }));
        Ok(())
    }

    fn check(&self) -> Result {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result {
        Ok(())
    }
}

impl Session for &Map {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let mut map = self.rows();
        let has_duplicate = rows.iter().any(|row| map.contains_key(&row.key));
        if has_duplicate && self.fault != Fault::AcceptsDuplicates {
            return Err(DuplicateKey.into());
        }
        map.extend(rows.iter().map(|row| (row.key, row.payload)));
        Ok(())
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        Ok(match self.fault {
            Fault::LookupFindsAnotherRow => self.rows().values().next().copied(),
            _ => self.rows().get(&key).copied(),
        })
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        rows.extend(self.rows().range(from..).map(|(&key, &payload)| Row { key, payload }));
        if self.fault == Fault::RangeSkipsARow && rows.len() > limit {
            rows.remove(limit / 2);
        }
        rows.truncate(limit - usize::from(self.fault == Fault::RangeEndsEarly));
        Ok(())
    }

    fn update(&mut self, row: Row) -> Result {
        let mut map = self.rows();
        let is_first = map[&row.key] == Row::keyed(row.key, 0).payload;
        if is_first || self.fault != Fault::KeepsOnlyFirstUpdate {
            map.insert(row.key, row.payload);
        }
        Ok(())
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let mut map = self.rows();
        let changed = transfer.applied_to(transfer.keys.map(|key| map[&key]));
        let written = if self.fault == Fault::TransferWritesOneRow { 1 } else { 2 };
        map.extend(changed[..written].iter().map(|row| (row.key, row.payload)));
        Ok(())
    }
}

fn run(work: Work, threads: u64, fault: Fault) -> Result {
    let engine = Map { rows: Mutex::default(), fault };
    round::preload(&engine, ROWS, ROWS)?;
    let round = Round {
        work,
        threads,
        preloaded: ROWS,
        duration: Duration::from_secs(60),
        most_operations: 500,
        checkpoints: Checkpoints::Unforced,
    };
    contents::verify(&engine, round, &round.run(&engine)?.acknowledged)
}

#[test]
fn a_correct_engine_passes() {
    for &work in Work::value_variants() {
        for threads in [1, 3] {
            run(work, threads, Fault::None).unwrap_or_else(|error| panic!("{work}: {error}"));
        }
    }
}

#[test]
fn each_fault_is_caught() {
    for (work, threads, fault, cause) in [
        (Work::Insert1Hash, 1, Fault::AcceptsDuplicates, "accepted a second row"),
        (Work::Range, 1, Fault::RangeEndsEarly, "a range of 100 rows had 99"),
        (Work::Range, 1, Fault::RangeSkipsARow, "for the key"),
        (Work::Mixed, 1, Fault::LookupFindsAnotherRow, "found no version of it"),
        (Work::Mixed, 1, Fault::KeepsOnlyFirstUpdate, "a lookup of Row"),
        (Work::Mixed, 3, Fault::KeepsOnlyFirstUpdate, "holds no thread's last write"),
        (Work::Transfer, 3, Fault::TransferWritesOneRow, "a lookup of Row"),
    ] {
        let error = run(work, threads, fault).expect_err(cause).to_string();
        assert!(error.contains(cause), "{work}: expected {cause:?}, and got {error:?}");
    }
}
