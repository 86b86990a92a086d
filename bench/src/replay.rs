//! Whether a standby replays the log as fast as its primary can write it.
//!
//! The two take turns, so that each has the whole machine, as it would on a host of its own. The
//! primary runs a round of a work at full speed. A standby with the same options then replays that
//! round's log from memory, and its contents are checked.

use std::num::{NonZeroU16, NonZeroUsize};
use std::time::{Duration, Instant};

use latchwork::{LogSender, Standby};
use latchwork_bench_job::engine::{Engine, Settings, Setup};
use latchwork_bench_job::round::{self, Checkpoints, Round};
use latchwork_bench_job::work::Work;
use latchwork_bench_job::{Result, contents, files, median, verdict};

use crate::ours::{self, Latchwork};

const CACHE_BYTES: usize = 1 << 30;
const ROOM_BYTES: u64 = 6 << 30;
const CHECKPOINTS: u64 = 3;
const LONGEST_ROUND: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, value_delimiter = ',')]
    #[arg(default_value = "insert1-hash,insert10-hash,insert10-btree,update")]
    work: Vec<Work>,
    /// How many threads write on the primary
    #[arg(long, value_delimiter = ',', default_value = "2,4")]
    threads: Vec<NonZeroU16>,
    #[arg(long, default_value = "1")]
    rounds: NonZeroUsize,
    /// How many rows are there at the start
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1 << 16..))]
    rows: u64,
}

/// One round's rates, in transactions a second. Both include a closing checkpoint.
struct Rates {
    primary: f64,
    standby: f64,
}

fn measure(work: Work, threads: u64, rows: u64) -> Result<Rates> {
    let scratch = files::scratch_in(&files::memory_directory(ROOM_BYTES))?;
    let [primary_path, standby_path] = ["primary", "standby"].map(|it| scratch.path().join(it));
    let setup =
        Setup::new(&primary_path, work.index(), Settings::Tuned { cache_bytes: CACHE_BYTES });
    let options = ours::options(setup).max_held_log_bytes(ROOM_BYTES);

    let primary = Latchwork::with_options(setup, &options)?;
    round::preload(&primary, rows, rows)?;
    primary.settle()?;
    latchwork::backup(&primary_path, &standby_path)?;
    let mut standby = Standby::open(&standby_path, &options)?;
    let copy = Latchwork::reading(standby.database(), &standby_path)?;
    copy.warm()?;
    let mut sender = LogSender::open(&primary_path, Some(standby.position()))?;

    let round = Round {
        work,
        threads,
        preloaded: rows,
        duration: LONGEST_ROUND,
        most_operations: u64::MAX,
        checkpoints: Checkpoints::EndAfter(CHECKPOINTS),
    };
    let started = Instant::now();
    let outcome = round.run(&primary)?;
    primary.settle()?;
    let writing = started.elapsed();

    let mut stream = Vec::new();
    sender.send(&mut stream)?;
    drop((sender, primary));
    std::fs::remove_dir_all(&primary_path)?;

    let started = Instant::now();
    // The name lets a profiler leave out the rest.
    let replayer = std::thread::Builder::new().name("replay".into());
    let replaying = replayer.spawn(move || standby.receive(&stream[..]).map(|_| standby))?;
    let standby = replaying.join().expect("replay panicked")?;
    copy.settle()?;
    let replaying = started.elapsed();

    standby.promote()?;
    contents::verify(&copy, round, &outcome.acknowledged)?;
    let rate = |time: Duration| outcome.transactions() as f64 / time.as_secs_f64();
    Ok(Rates { primary: rate(writing), standby: rate(replaying) })
}

/// A standby that is slower is only reported.
pub fn run(arguments: &Arguments) -> Result {
    println!("{:16} threads  primary, k/s  standby, k/s  ratio", "work");
    for &work in &arguments.work {
        if work.only_reads() {
            return Err(format!("{work} writes nothing to replay").into());
        }
        for threads in arguments.threads.iter().map(|count| u64::from(count.get())) {
            let rounds =
                (0..arguments.rounds.get()).map(|_| measure(work, threads, arguments.rows));
            let rounds = rounds.collect::<Result<Vec<_>>>()?;
            let ratio = median(rounds.iter().map(|it| it.standby / it.primary));
            println!(
                "{work:16} {threads:7} {:13.1} {:13.1} {ratio:6.2}  {}",
                median(rounds.iter().map(|it| it.primary)) / 1e3,
                median(rounds.iter().map(|it| it.standby)) / 1e3,
                verdict(ratio >= 1.0)
            );
        }
    }
    Ok(())
}
