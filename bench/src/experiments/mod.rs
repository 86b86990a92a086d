//! Comparisons of designs for the kernel's parts, through its insides.

mod controls;
mod cpu_time;
mod hash_costs;
mod hash_experiments;
mod invalidation;
mod keys;
mod log_costs;
mod log_tails;
mod mapping;
mod pool;
mod short_sessions;
mod spread;
mod standby_lag;
mod timing;
mod unchanged_keys;
mod waves;

use std::path::PathBuf;

use latchwork::{Database, Durability, Options};
use latchwork_lab::driver::HashDriver;
use latchwork_lab::variants::Variant;
use latchwork_storage::index::hash::HashShape;
use tempfile::TempDir;

/// The file of a scratch database's one index.
const INDEX_FILE: u32 = 1;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Insert, hit, miss and delete in the buffer mapping, against other maps
    Mapping,
    /// The doubly linked, stored-hash and open-addressed tables, against the flat one
    Layouts,
    /// Dropping small files from a full pool, under each way to invalidate
    Invalidation,
    /// A hit through the whole pool, and removing a small file, under both tables
    Pool,
    /// The counting policies and allocation designs, in exact counts
    Experiments,
    /// Trips to the metapage under contention, and the cost of duplicates
    Hash,
    /// Splitting by the ratio of overflow pages or by an unlogged count, in exact counts
    Triggers,
    /// The count that is lost when many short sessions end without flushing
    ShortSessions,
    /// What an unlogged count saves, and how far a standby's falls behind
    StandbyLag,
    /// Inserts with log buffers of several sizes and with no log. Run it with `with-controls`
    Log,
    /// Transactions that insert rows, with the log's ring and with its locked tail
    LogTails,
    /// Updates and scans with and without the unchanged-key hint. Run it with `with-controls`
    UnchangedKeys,
    /// The waves of splits by the tree's start and the split's reach, over several seeds
    WaveControls {
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
        seeds: u64,
    },
    /// What a random split point costs suffix truncation
    Truncation,
    /// Victim writes and extensions under a latch, by how a split gets its page
    LatchedIo,
    /// How steadily a B-tree splits after a build, and what that costs
    Waves {
        #[arg(long, value_delimiter = ',', default_value = "1024,8192,32768")]
        page_sizes: Vec<usize>,
        /// For the fills and split points. The keys are always the same
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Draw the splits at 8 KiB into this SVG file
        #[arg(long)]
        plot: Option<PathBuf>,
    },
}

pub fn run(command: Command) -> Result<(), Box<dyn std::error::Error>> {
    match command {
        Command::Mapping => mapping::run(),
        Command::Pool => pool::run()?,
        Command::Experiments => hash_experiments::run()?,
        Command::Hash => hash_costs::run()?,
        Command::Layouts => mapping::layouts::run(),
        Command::Invalidation => invalidation::run()?,
        Command::Triggers => hash_experiments::run_triggers()?,
        Command::ShortSessions => short_sessions::run()?,
        Command::StandbyLag => standby_lag::run()?,
        Command::Log => {
            controls::require()?;
            log_costs::run()?
        }
        Command::LogTails => log_tails::run()?,
        Command::UnchangedKeys => {
            controls::require()?;
            unchanged_keys::run()?
        }
        Command::WaveControls { seeds } => waves::controls::run(seeds)?,
        Command::Truncation => waves::truncation::run()?,
        Command::LatchedIo => waves::latched_io::run()?,
        Command::Waves { page_sizes, seed, plot } => {
            waves::run(&page_sizes, seed, plot.as_deref())?
        }
    }
    Ok(())
}

/// A database in a temporary directory, under one variant. It never waits for the disk.
///
/// Dropping it closes the database, so it must outlive the drivers and clients that work on it.
struct Scratch {
    database: Database,
    variant: &'static Variant,
    directory: TempDir,
}

impl Scratch {
    fn new(variant: &str, options: Options) -> latchwork::Result<Self> {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let variant = Variant::named(variant).expect("the lab has this variant");
        let mut options = options.durability(Durability::Buffered);
        variant.apply_to_pool(&mut options.storage);
        Ok(Self { database: Database::open(&directory, &options)?, variant, directory })
    }

    /// Makes the database's one index, in the variant's design and at fillfactor 75.
    fn create_hash_index(&self, seed: u64) -> latchwork::Result<HashDriver> {
        let index =
            HashDriver::create(self.database.engine(), INDEX_FILE, &HashShape::new(75, seed), 1)?;
        Ok(index.with_design(self.variant.hash_choice()))
    }
}
