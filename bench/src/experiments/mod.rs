//! Comparisons of designs for the kernel's parts, through its insides.

mod hash_costs;
mod hash_experiments;
mod mapping;
mod pool;
mod timing;
mod waves;

use std::path::PathBuf;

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

/// A database that is removed with the returned directory. It never waits for the disk.
fn scratch_store(
    variant: &str,
    options: latchwork::Options,
) -> latchwork::Result<(latchwork::Store, tempfile::TempDir)> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let variant =
        latchwork::internals::Variant::named(variant).expect("the kernel has this variant");
    let options = variant.install(options.durability(latchwork::Durability::Buffered));
    Ok((latchwork::Store::open(&directory, &options)?, directory))
}
