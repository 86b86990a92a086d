//! Comparisons of designs for the kernel's parts, through its insides.

mod hash_costs;
mod hash_experiments;
mod mapping;
mod pool;
mod timing;
mod waves;

use std::path::PathBuf;

use latchwork::{Database, Durability, Options};
use latchwork_lab::driver::HashDriver;
use latchwork_lab::variants::Variant;
use latchwork_storage::index::hash::HashShape;
use tempfile::TempDir;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Insert, hit, miss and delete in the buffer mapping, against other maps
    Mapping,
    /// A hit through the whole pool, and removing a small file, under both tables
    Pool,
    /// The counting policies and allocation designs, in exact counts
    Experiments,
    /// Trips to the metapage under contention, and the cost of duplicates
    Hash,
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
    _directory: TempDir,
}

impl Scratch {
    fn new(variant: &str, options: Options) -> latchwork::Result<Self> {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let variant = Variant::named(variant).expect("the lab has this variant");
        let mut options = options.durability(Durability::Buffered);
        variant.apply_to_pool(&mut options.storage);
        Ok(Self { database: Database::open(&directory, &options)?, variant, _directory: directory })
    }

    /// Makes the database's one index, in the variant's design and at fillfactor 75.
    fn create_hash_index(&self, seed: u64) -> latchwork::Result<HashDriver> {
        let index = HashDriver::create(self.database.engine(), 1, &HashShape::new(75, seed), 1)?;
        Ok(index.with_design(self.variant.hash_choice()))
    }
}
