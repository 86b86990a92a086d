//! How time and memory grow with the number of rows, and when the pool holds only some of them.

mod case;
mod histories;
mod queries;
mod report;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use latchwork_bench_job::engine::{Engine, IndexKind, Settings, Setup};
use latchwork_bench_job::files::{self, DiskUse};
use latchwork_bench_job::work::Work;
use latchwork_bench_job::{Result, contents, median, positive_seconds, round};
use tempfile::TempDir;

use crate::ours;
pub use case::Case;
use case::Measured;

const WORKS: [Work; 5] =
    [Work::Insert10Hash, Work::Insert10Btree, Work::LookupHash, Work::LookupBtree, Work::Update];
const ROOM_BYTES: u64 = 1 << 30;
const ROOM_BYTES_PER_ROW: u64 = 500;
const LOADING_POOL_BYTES: usize = 4 << 30;
const LOADING_BATCH_ROWS: u64 = 1000;
/// The same at every size, since opening also sets up the pool.
const OPENING_POOL_BYTES: usize = 128 << 20;
const OPENINGS: usize = 15;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the table. Growth is from the first to the last
    #[arg(long, value_delimiter = ',', default_value = "1000000,10000000")]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..))]
    rows: Vec<u64>,
    /// Only these works
    #[arg(long, value_delimiter = ',', default_values_t = WORKS)]
    work: Vec<Work>,
    /// Only the queries, which have sizes of their own. They are left out if --work names fewer
    /// than all the works
    #[arg(long, conflicts_with = "work")]
    queries: bool,
    /// Only the queues, busy rows, drained tables and many tables, which are otherwise run when the
    /// queries are
    #[arg(long, conflicts_with = "work")]
    histories: bool,
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// The length of a round. One of inserts also ends when the table has grown by half
    #[arg(long, default_value = "3", value_parser = positive_seconds)]
    seconds: Duration,
    /// [default: /dev/shm if it has room, or the temporary directory]
    #[arg(long)]
    directory: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Pool {
    Whole,
    Tenth,
}

impl Pool {
    fn bytes(self, data_bytes: u64) -> usize {
        const MIN_BYTES: u64 = 256 << 10;
        let bytes = match self {
            // With room for what a round inserts.
            Self::Whole => data_bytes * 2,
            Self::Tenth => data_bytes / 10,
        };
        bytes.max(MIN_BYTES) as usize
    }
}

/// A closed database, which each round copies.
struct Original {
    directory: TempDir,
    index: IndexKind,
    rows: u64,
    data_bytes: u64,
}

fn open(directory: &Path, index: IndexKind, cache_bytes: usize) -> Result<Box<dyn Engine>> {
    (ours::CONTENDER.open)(Setup::new(directory, index, Settings::Tuned { cache_bytes }))
}

impl Original {
    fn load(parent: &Path, index: IndexKind, rows: u64) -> Result<Self> {
        let directory = files::scratch_in(parent)?;
        let engine = open(directory.path(), index, LOADING_POOL_BYTES)?;
        round::preload(&*engine, rows, LOADING_BATCH_ROWS)?;
        engine.close()?;
        let data_bytes = DiskUse::of(directory.path(), ours::CONTENDER.is_log)?.data_bytes;
        Ok(Self { directory, index, rows, data_bytes })
    }

    fn seconds_to_open(&self) -> Result<f64> {
        let started = Instant::now();
        let engine = open(self.directory.path(), self.index, OPENING_POOL_BYTES)?;
        engine.session()?.lookup(0)?;
        let seconds = started.elapsed().as_secs_f64();
        engine.close().map(|()| seconds)
    }
}

/// For each original, `rounds` samples. The originals take turns.
fn interleave<T>(
    originals: &[Original],
    rounds: usize,
    mut sample: impl FnMut(&Original, usize) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut samples = Vec::from_iter(originals.iter().map(|_| Vec::new()));
    for round in 0..rounds {
        for (original, samples) in originals.iter().zip(&mut samples) {
            samples.push(sample(original, round)?);
        }
    }
    Ok(samples)
}

pub fn run(arguments: &Arguments) -> Result {
    let room = ROOM_BYTES + arguments.rows.iter().sum::<u64>() * ROOM_BYTES_PER_ROW;
    let parent = arguments.directory.clone().unwrap_or_else(|| files::memory_directory(room));
    let is_selective = arguments.queries || arguments.histories;
    let runs_all = !is_selective && arguments.work.len() >= WORKS.len();
    if runs_all || arguments.queries {
        queries::run(&parent)?;
    }
    if runs_all || arguments.histories {
        histories::run(&parent)?;
    }
    if is_selective {
        return Ok(());
    }
    for index in [IndexKind::Hash, IndexKind::Btree] {
        let works = Vec::from_iter(arguments.work.iter().filter(|work| work.index() == index));
        if works.is_empty() {
            continue;
        }
        let originals = arguments.rows.iter().map(|&rows| Original::load(&parent, index, rows));
        let originals = originals.collect::<Result<Vec<_>>>()?;
        let openings = interleave(&originals, OPENINGS, |original, _| original.seconds_to_open())?;
        report::openings(&originals, &Vec::from_iter(openings.into_iter().map(median)));
        report::heading();
        for &work in works {
            for pool in [Pool::Whole, Pool::Tenth] {
                let rounds = interleave(&originals, arguments.rounds.get(), |original, round| {
                    let copy = files::scratch_in(&parent)?;
                    files::copy_directory(original.directory.path(), copy.path())?;
                    let case = Case {
                        directory: copy.path().into(),
                        work,
                        rows: original.rows,
                        pool_bytes: pool.bytes(original.data_bytes),
                        seconds: arguments.seconds,
                    };
                    let measured = case.measure_in_child()?;
                    // Lookups check their own answers, and checking a large table takes long.
                    if round == 0 && !work.only_reads() {
                        verify(&case, &measured)?;
                    }
                    Ok(measured)
                })?;
                report::work(work, pool, &originals, &rounds);
            }
        }
    }
    Ok(())
}

fn verify(case: &Case, measured: &Measured) -> Result {
    let engine = open(&case.directory, case.work.index(), LOADING_POOL_BYTES)?;
    contents::verify(&*engine, case.round(), &[measured.transactions])?;
    engine.close()
}
