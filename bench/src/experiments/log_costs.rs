//! The log's part in the cost of an insert: with buffers of several sizes, and with no log at all.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork::{Database, Durability, Options, Result};
use latchwork_facade::disk::{Directory, DiskOperation, FileOperation, Hook, HookedDisk};
use latchwork_lab::driver::{HashDriver, Key, TreeDriver};
use latchwork_lab::variants::Variant;
use latchwork_storage::index::btree::BuildOptions;
use latchwork_storage::index::hash::HashShape;

use super::INDEX_FILE;
use super::controls::UNLOGGED_FILE;
use super::cpu_time::cpu_seconds;
use super::keys::split_mix_64;
use super::spread::{interleaved, ratios};

const INSERTS: u64 = 400_000;
const THREADS: u64 = 2;
const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
enum Index {
    /// In the design of this variant.
    Hash(&'static str),
    Tree,
}

#[derive(Clone, Copy)]
enum Logging {
    Off,
    Buffer { kibibytes: u64 },
}

const INDEXES: [Index; 3] =
    [Index::Hash("claim-v3"), Index::Hash("claim-under-metapage"), Index::Tree];
/// The first is the default.
const LOGGING: [Logging; 4] = [
    Logging::Buffer { kibibytes: 256 },
    Logging::Buffer { kibibytes: 16 },
    Logging::Buffer { kibibytes: 16 << 10 },
    Logging::Off,
];

struct Sample {
    /// Summed over the inserting threads.
    seconds: f64,
    log_bytes: u64,
    log_writes: u64,
}

pub fn run() -> Result<()> {
    let cases = INDEXES.map(|index| LOGGING.map(|logging| (index, logging))).concat();
    let samples = interleaved(ROUNDS, &cases, |&(index, logging)| measure(index, logging))?;
    println!("{INSERTS} inserts of random keys, from {THREADS} threads");
    println!(
        "index                 log buffer  log bytes an insert  log writes  \
         CPU time over: the default buffer's        claim-v3's"
    );
    for (place, ((index, logging), own)) in cases.iter().zip(&samples).enumerate() {
        let index = match index {
            Index::Hash(variant) => variant,
            Index::Tree => "B-tree",
        };
        let buffer = match logging {
            Logging::Off => "no log".into(),
            Logging::Buffer { kibibytes } => format!("{kibibytes} KiB"),
        };
        let setting = place % LOGGING.len();
        let over = |baseline: usize| ratios(own, &samples[baseline], |sample| sample.seconds);
        println!(
            "{index:22}{buffer:>10}{:21.1}{:12}{:37}{:18}",
            own[0].log_bytes as f64 / INSERTS as f64,
            own[0].log_writes,
            over(place - setting),
            over(setting)
        );
    }
    Ok(())
}

fn measure(index: Index, logging: Logging) -> Result<Sample> {
    let mut options = Options::default().durability(Durability::Buffered);
    // The inserting threads then make every write, and only when the buffer is full.
    options.background_threads = false;
    let file = match logging {
        Logging::Off => UNLOGGED_FILE,
        Logging::Buffer { kibibytes } => {
            options.storage.tuning.log_buffer_bytes = kibibytes << 10;
            INDEX_FILE
        }
    };
    let directory = tempfile::tempdir().expect("a temporary directory");
    let writes = Arc::new(AtomicU64::new(0));
    let disk = HookedDisk::new(Directory::at(&directory), LogWrites(Arc::clone(&writes)));
    let database = Database::on_disk(Arc::new(disk), &options)?;
    let engine = database.engine();
    let start = engine.pool.log.end();
    writes.store(0, Relaxed);
    let seconds = match index {
        Index::Hash(variant) => {
            let design = Variant::named(variant).expect("the lab has it").hash_choice();
            let index = HashDriver::create(engine, file, &HashShape::new(75, 0), 1)?;
            let index = index.with_design(design);
            let seconds = insert_all(
                || index.connect(),
                |client, key, row| client.insert(&key.to_le_bytes(), row),
            )?;
            assert_eq!(index.check_with_pending(None)?, []);
            seconds
        }
        Index::Tree => {
            let tree = TreeDriver::create(engine, file, &BuildOptions::default(), [])?;
            let seconds = insert_all(
                || tree.connect(),
                |client, key, row| client.insert(&Key::new().integer(key), row, &[]).map(drop),
            )?;
            let (stats, damage) = tree.check()?;
            assert_eq!((stats.entries, damage), (INSERTS, Vec::new()));
            seconds
        }
    };
    let log_bytes = engine.pool.log.end().0 - start.0;
    Ok(Sample { seconds, log_bytes, log_writes: writes.load(Relaxed) })
}

/// Returns the CPU seconds of all the threads.
fn insert_all<Client>(
    connect: impl Fn() -> Client + Sync,
    insert: impl Fn(&mut Client, i64, u64) -> Result<()> + Sync,
) -> Result<f64> {
    let share = |thread: u64| {
        let mut client = connect();
        let mut rows = (thread..INSERTS).step_by(THREADS as usize);
        let (seconds, inserted) =
            cpu_seconds(|| rows.try_for_each(|row| insert(&mut client, split_mix_64(row), row)));
        inserted.map(|()| seconds)
    };
    std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..THREADS).map(|thread| scope.spawn(move || share(thread))));
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).sum()
    })
}

/// Counts the writes to the log's files.
struct LogWrites(Arc<AtomicU64>);

impl Hook for LogWrites {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        if let DiskOperation::File(name, FileOperation::Write(_)) = operation
            && name.starts_with("log-")
        {
            self.0.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn skips_file_syncs(&self) -> bool {
        true
    }
}
