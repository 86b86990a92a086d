//! What keeping a hash index's count as an unlogged hint saves, and how far a standby's count then
//! falls behind.

use latchwork::{LogSender, Options, Result, Standby};
use latchwork_lab::driver::HashDriver;
use latchwork_storage::index::hash::HashShape;

use super::cpu_time::cpu_seconds;
use super::spread::{interleaved, ratios};
use super::{INDEX_FILE, Scratch};

/// The first is the baseline.
const POLICIES: [&str; 2] = ["count-v2", "count-hint"];
const BATCHES: u64 = 50;
const BATCH: u64 = 10_000;
const ROUNDS: usize = 7;
/// Each index's name, and the buckets that it starts with.
const INDEXES: [(&str, u32); 2] = [("growing", 1), ("never splits", 2048)];

pub fn run() -> Result<()> {
    println!("{} inserts, shipped after every {BATCH}", BATCHES * BATCH);
    println!(
        "index         policy      standby's worst lag  log bytes an insert  CPU time over v2's"
    );
    for (name, buckets) in INDEXES {
        let costs = interleaved(ROUNDS, &POLICIES, |policy| cost(policy, buckets))?;
        for (policy, own) in POLICIES.iter().zip(&costs) {
            let lag = worst_lag(policy, buckets)?;
            let bytes = own[0].log_bytes as f64 / (BATCHES * BATCH) as f64;
            let time = ratios(own, &costs[0], |cost| cost.seconds);
            println!("{name:14}{policy:12}{lag:19}{bytes:21.1}{time:20}");
        }
    }
    Ok(())
}

fn primary(policy: &str, buckets: u32) -> Result<(Scratch, HashDriver)> {
    let scratch = Scratch::new(policy, Options::default().retained_log_bytes(1 << 30))?;
    let shape = HashShape::new(75, 0);
    let index = HashDriver::create(scratch.database.engine(), INDEX_FILE, &shape, buckets)?;
    let index = index.with_design(scratch.variant.hash_choice());
    Ok((scratch, index))
}

struct Cost {
    seconds: f64,
    log_bytes: u64,
}

fn cost(policy: &str, buckets: u32) -> Result<Cost> {
    let (scratch, index) = primary(policy, buckets)?;
    let log = &scratch.database.engine().pool.log;
    let mut client = index.connect();
    let start = log.end();
    let (seconds, inserted) = cpu_seconds(|| {
        (0..BATCHES * BATCH).try_for_each(|row| client.insert(&row.to_le_bytes(), row))
    });
    inserted.map(|()| Cost { seconds, log_bytes: log.end().0 - start.0 })
}

/// Returns the most entries that the count lacked on a standby that had replayed the whole log.
fn worst_lag(policy: &str, buckets: u32) -> Result<i64> {
    let (scratch, index) = primary(policy, buckets)?;
    let directory = tempfile::tempdir().expect("a temporary directory");
    let path = directory.path().join("standby");
    scratch.database.sync()?;
    latchwork::backup(&scratch.directory, &path)?;
    let mut standby = Standby::open(&path, &Options::default())?;
    let mut client = index.connect();
    let mut worst = 0;
    for end in (1..=BATCHES).map(|batch| batch * BATCH) {
        (end - BATCH..end).try_for_each(|row| client.insert(&row.to_le_bytes(), row))?;
        scratch.database.sync()?;
        let mut stream = Vec::new();
        LogSender::open(&scratch.directory, Some(standby.position()))?.send(&mut stream)?;
        standby.receive(&stream[..])?;
        let copy = HashDriver::open(standby.database().engine(), INDEX_FILE)?;
        let last = end - 1;
        assert!(copy.connect().lookup(&last.to_le_bytes())?.contains(&last));
        worst = worst.max(end as i64 - copy.stats()?.ntuples);
    }
    Ok(worst)
}
