//! What serializability costs: each work under `begin`, over the same under `begin_snapshot`.
//!
//! The threads run without a pause on one database, and all switch between the two kinds at short
//! intervals, in a random order. So both kinds meet the same table, checkpoints and noise.

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use latchwork::{Connection, Error, Transaction};
use latchwork_bench_job::engine::{Engine, IndexKind, Settings, Setup, Survives};
use latchwork_bench_job::row::Row;
use latchwork_bench_job::work::{Lane, Operation, Work};
use latchwork_bench_job::{Result, files, positive_seconds, round, verdict};

use crate::ours::{INDEX, Latchwork, insert, lookup, update};

const WORKS: [Work; 7] = [
    Work::Insert1Hash,
    Work::Insert10Hash,
    Work::Insert10Btree,
    Work::LookupHash,
    Work::LookupBtree,
    Work::Synced,
    Work::Update,
];
const SLICE: Duration = Duration::from_millis(25);
const CACHE_BYTES: usize = 1 << 30;
const ROOM_BYTES: u64 = 3 << 30;
const MIN_RATIO_OF_LOOKUPS: f64 = 0.9;
const MIN_RATIO_OF_WRITES: f64 = 0.85;
const MAX_RETRIES: f64 = 0.01;

/// The kinds of transaction, by the numbers that the threads are told.
const KINDS: [fn(&mut Connection) -> latchwork::Result<Transaction<'_>>; 2] =
    [Connection::begin, Connection::begin_snapshot];
const STOP: usize = KINDS.len();

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the works whose names contain this
    #[arg(long, default_value = "")]
    work: String,
    #[arg(long, value_delimiter = ',', default_value = "1,2,16")]
    threads: Vec<NonZeroU16>,
    /// For each work and thread count, both kinds together
    #[arg(long, default_value = "6", value_parser = positive_seconds)]
    seconds: Duration,
    /// How many rows are there at the start
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1 << 16..))]
    rows: u64,
    /// For `synced`
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    disk_directory: PathBuf,
}

#[derive(Clone, Copy)]
enum Job {
    Plain(Work),
    /// Reads two rows and updates the first. All threads draw from all the rows.
    ReadThenWrite(Survives),
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(work) => work.fmt(f),
            Self::ReadThenWrite(Survives::Kill) => f.pad("read-then-write"),
            Self::ReadThenWrite(Survives::PowerLoss) => f.pad("read-then-write-synced"),
        }
    }
}

impl Job {
    fn operate(self, transaction: &mut Transaction<'_>, lane: Lane, nth: u64) -> Result {
        let read = |transaction: &Transaction<'_>, number| {
            let found = lookup(transaction, Row::numbered(number, 0).key)?;
            found.map(drop).ok_or_else(|| format!("{INDEX} has lost row {number}").into())
        };
        let Self::Plain(work) = self else {
            let numbers = [2 * nth, 2 * nth + 1].map(|draw| lane.looked_up(draw));
            numbers.iter().try_for_each(|&number| -> Result { read(transaction, number) })?;
            return update(transaction, Row::numbered(numbers[0], nth + 1));
        };
        match work.operation() {
            Operation::Lookup => read(transaction, lane.looked_up(nth)),
            Operation::Update => update(transaction, Row::numbered(lane.updated(nth), nth + 1)),
            Operation::Insert { rows } => {
                let numbers = (nth * rows..(nth + 1) * rows).map(|nth| lane.inserted(nth));
                insert(transaction, numbers.map(|number| Row::numbered(number, 0)))
            }
            Operation::Range { .. } | Operation::Mixed | Operation::Transfer => {
                unreachable!("{work} is not in WORKS")
            }
        }
    }
}

/// Of one kind of transaction.
#[derive(Clone, Copy, Default)]
struct Tally {
    commits: u64,
    conflicts: u64,
    time: Duration,
}

impl Tally {
    fn rate(&self) -> f64 {
        self.commits as f64 / self.time.as_secs_f64()
    }
}

fn run_lane(
    job: Job,
    lane: Lane,
    connection: &mut Connection,
    kind: &AtomicUsize,
) -> Result<[Tally; 2]> {
    let mut tallies = [Tally::default(); 2];
    let mut nth = 0;
    loop {
        let kind = kind.load(Relaxed);
        let Some(begin) = KINDS.get(kind) else { return Ok(tallies) };
        let mut transaction = begin(connection)?;
        match job.operate(&mut transaction, lane, nth).and_then(|()| Ok(transaction.commit()?)) {
            Ok(()) => {
                tallies[kind].commits += 1;
                nth += 1;
            }
            Err(error) if matches!(error.downcast_ref(), Some(Error::Conflict(_))) => {
                tallies[kind].conflicts += 1
            }
            Err(error) => return Err(error),
        }
    }
}

fn measure(job: Job, threads: u64, arguments: &Arguments) -> Result<[Tally; 2]> {
    let (index, survives) = match job {
        Job::Plain(work) => (work.index(), work.survives()),
        Job::ReadThenWrite(survives) => (IndexKind::Btree, survives),
    };
    let scratch = files::scratch_in(&match survives {
        Survives::Kill => files::memory_directory(ROOM_BYTES),
        Survives::PowerLoss => arguments.disk_directory.clone(),
    })?;
    let settings = Settings::Tuned { cache_bytes: CACHE_BYTES };
    let engine =
        Latchwork::open(Setup { survives, ..Setup::new(scratch.path(), index, settings) })?;
    round::preload(&engine, arguments.rows, arguments.rows)?;
    engine.settle()?;

    let kind = AtomicUsize::new(0);
    let mut totals = [Tally::default(); 2];
    thread::scope(|scope| {
        let spawn = |thread| {
            let lane = Lane { thread, threads, preloaded: arguments.rows };
            let mut connection = engine.database.connect();
            let kind = &kind;
            scope.spawn(move || run_lane(job, lane, &mut connection, kind))
        };
        let workers = Vec::from_iter((0..threads).map(spawn));
        let mut random = fastrand::Rng::with_seed(threads);
        let started = Instant::now();
        while started.elapsed() < arguments.seconds {
            for next in if random.bool() { [0, 1] } else { [1, 0] } {
                let slice_began = Instant::now();
                kind.store(next, Relaxed);
                thread::sleep(SLICE);
                totals[next].time += slice_began.elapsed();
            }
        }
        kind.store(STOP, Relaxed);
        for worker in workers {
            let tallies = worker.join().expect("a worker panicked")?;
            for (total, tally) in totals.iter_mut().zip(tallies) {
                total.commits += tally.commits;
                total.conflicts += tally.conflicts;
            }
        }
        Ok(totals)
    })
}

/// A missed target is only reported.
pub fn run(arguments: &Arguments) -> Result {
    let plain = WORKS.into_iter().map(Job::Plain);
    let jobs = plain.chain([Survives::Kill, Survives::PowerLoss].map(Job::ReadThenWrite));
    println!("{:23} threads  begin, k/s  snapshot, k/s  ratio  retries", "work");
    for job in jobs.filter(|job| job.to_string().contains(&arguments.work)) {
        for threads in arguments.threads.iter().map(|count| u64::from(count.get())) {
            let [serializable, snapshot] = measure(job, threads, arguments)?;
            let ratio = serializable.rate() / snapshot.rate();
            let retries = serializable.conflicts as f64 / serializable.commits as f64;
            let is_lookup =
                matches!(job, Job::Plain(work) if work.operation() == Operation::Lookup);
            let least = if is_lookup { MIN_RATIO_OF_LOOKUPS } else { MIN_RATIO_OF_WRITES };
            println!(
                "{job:23} {threads:7} {:11.1} {:14.1} {ratio:6.2} {:7.3}%  {}",
                serializable.rate() / 1e3,
                snapshot.rate() / 1e3,
                retries * 100.0,
                verdict(ratio >= least && retries < MAX_RETRIES)
            );
        }
    }
    Ok(())
}
