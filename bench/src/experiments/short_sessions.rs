//! How much of a hash index's count is lost when many short sessions run at once, and each ends
//! without flushing, as a PostgreSQL backend does.
//!
//! The loss depends on how often a try of the metapage fails, and so on the number of cores. One
//! part of the experiment uses real threads. The other takes turns on one thread and makes a set
//! share of the tries fail, which gives exact counts that stand for a larger machine.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork::{Options, Result};
use latchwork_lab::driver::{HashClient, HashDriver};
use latchwork_lab::hash_design::Counting;
use latchwork_storage::index::hash::{CountAction, CountPolicy, CountTuning};

use super::Scratch;
use super::spread::{Spread, interleaved};
use super::timing::in_parallel;

const INSERTS: u64 = 192_000;
const SESSIONS_AT_ONCE: usize = 64;
const SESSION_LENGTHS: [u64; 3] = [1, 10, 100];
const FAILURE_PERCENTAGES: [u8; 2] = [5, 30];
const ROUNDS: usize = 5;

struct Policy {
    variant: &'static str,
    /// Whether a session must make many changes before it may batch.
    warms_up: bool,
}

const POLICIES: [Policy; 6] = [
    Policy { variant: "count-batches", warms_up: true },
    Policy { variant: "count-on-overflow", warms_up: true },
    Policy { variant: "count-v1", warms_up: true },
    Policy { variant: "count-v2", warms_up: true },
    Policy { variant: "count-v2", warms_up: false },
    Policy { variant: "count-hint", warms_up: true },
];

impl Policy {
    fn name(&self) -> String {
        format!("{}{}", self.variant, if self.warms_up { "" } else { ", no warm-up" })
    }

    fn tuning(&self) -> CountTuning {
        let usual = CountTuning::default();
        if self.warms_up { usual } else { CountTuning { warm_up: 0, ..usual } }
    }

    /// Runs `load` on a new index, and returns the percentage of its inserts that the count lacks.
    fn loss(&self, load: impl FnOnce(&Scratch, &HashDriver) -> Result<i64>) -> Result<f64> {
        let mut options = Options::default();
        options.storage.tuning.count = self.tuning();
        // A checkpoint's latch would make tries fail too.
        options.background_threads = false;
        let scratch = Scratch::new(self.variant, options)?;
        let index = scratch.create_hash_index(0)?;
        let lost = load(&scratch, &index)?;
        // The check fails unless the count is short by just that many.
        assert_eq!(index.check_with_pending(Some(lost))?, []);
        Ok(100.0 * lost as f64 / INSERTS as f64)
    }
}

pub fn run() -> Result<()> {
    println!("Percent of the count lost, with {SESSIONS_AT_ONCE} sessions at once");
    for length in SESSION_LENGTHS {
        let heads = FAILURE_PERCENTAGES.map(|share| format!("{share:6}% of tries fail")).concat();
        println!("\n{:24}{:>24}{heads}", format!("sessions of {length}"), "real threads");
        let on_threads = interleaved(ROUNDS, &POLICIES, |policy| {
            policy.loss(|_, index| Ok(on_threads(index, length)))
        })?;
        for (policy, losses) in POLICIES.iter().zip(on_threads) {
            print!("{:24}{:24}", policy.name(), Spread::of(losses));
            for percentage in FAILURE_PERCENTAGES {
                let mut random = fastrand::Rng::with_seed(0);
                let loss = policy.loss(|scratch, index| {
                    in_turns(length, || {
                        let policy = (scratch.variant.hash_choice().counting)(policy.tuning());
                        let random = random.fork();
                        index.connect_with(Box::new(Contended { policy, percentage, random }))
                    })
                })?;
                print!("{loss:21.2}");
            }
            println!();
        }
    }
    Ok(())
}

/// Ends the session, and returns the count that is lost with it.
fn abandon(client: HashClient) -> i64 {
    let lost = client.pending_count();
    client.abandon();
    lost
}

/// Returns the count that was lost.
fn on_threads(index: &HashDriver, length: u64) -> i64 {
    let next_row = AtomicU64::new(0);
    let lost = AtomicU64::new(0);
    in_parallel(SESSIONS_AT_ONCE, |_| {
        while let first @ ..INSERTS = next_row.fetch_add(length, Relaxed) {
            let mut client = index.connect();
            for row in first..first + length {
                client.insert(&row.to_le_bytes(), row).expect("the disk works");
            }
            lost.fetch_add(abandon(client).unsigned_abs(), Relaxed);
        }
    });
    lost.into_inner() as i64
}

/// Returns the count that was lost.
fn in_turns(length: u64, mut connect: impl FnMut() -> HashClient) -> Result<i64> {
    let mut rows = 0..INSERTS;
    let mut lost = 0;
    while !rows.is_empty() {
        let mut clients = Vec::from_iter((0..SESSIONS_AT_ONCE).map(|_| connect()));
        for _ in 0..length {
            for (client, row) in clients.iter_mut().zip(&mut rows) {
                client.insert(&row.to_le_bytes(), row)?;
            }
        }
        lost += clients.into_iter().map(abandon).sum::<i64>();
    }
    Ok(lost)
}

/// A policy that finds the metapage taken in `percentage` of its tries, at random.
struct Contended {
    policy: Box<dyn Counting>,
    percentage: u8,
    random: fastrand::Rng,
}

impl CountPolicy for Contended {
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction {
        match self.policy.plan(lag, added_page) {
            CountAction::Try if self.random.u8(..100) < self.percentage => {
                self.policy.found_latch_taken();
                CountAction::Defer
            }
            action => action,
        }
    }
}

impl Counting for Contended {
    fn lag_bound(&self) -> u32 {
        self.policy.lag_bound()
    }
}
