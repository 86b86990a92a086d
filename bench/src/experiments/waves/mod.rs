//! Builds a B-tree on a million random keys, then inserts two million more in batches.

pub mod controls;
pub mod latched_io;
mod plot;
pub mod truncation;
mod watched_disk;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use latchwork::{BTreeStats, Database, Durability, Options};
use latchwork_facade::disk::Directory;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_lab::fill::{EvenFill, SteadyStateFill};
use latchwork_storage::index::btree::{BTreeEntry, BuildOptions, FillPolicy, VariedFill};
use tempfile::TempDir;
use watched_disk::{Counts, Syncs, start_counting, take_counts, timed, watched};

use super::keys::split_mix_64;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BUILT: usize = 1_000_000;
const BATCHES: usize = 40;
const BATCH: usize = 50_000;
const DEFAULT_PAGE: usize = 8192;

struct Design {
    name: &'static str,
    fill: &'static dyn FillPolicy,
    split_reach: Option<u8>,
}

const DESIGNS: [Design; 4] = [
    Design { name: "even fill, middle split", fill: &EvenFill, split_reach: Some(0) },
    Design { name: "even fill, random split", fill: &EvenFill, split_reach: None },
    Design { name: "default", fill: &VariedFill, split_reach: None },
    Design { name: "steady-state fill", fill: &SteadyStateFill, split_reach: None },
];

struct Batch {
    splits: u64,
    counts: Counts,
    stats: BTreeStats,
    /// Sorted.
    latencies: Vec<Duration>,
}

pub fn run(page_sizes: &[usize], seed: u64, plot: Option<&Path>) -> Result<()> {
    println!(
        "{:>6} {:24} variation peak/mean  leaves: built, last  full: least, mean  \
         p99 and p99.9 us: all, worst batch  latched I/O: data, log; splits",
        "page", "design"
    );
    let mut lines = Vec::new();
    for &page_size in page_sizes {
        for design in &DESIGNS[if page_size == DEFAULT_PAGE { 0 } else { 2 }..] {
            let (built, batches) = grow(design, page_size, seed)?;
            print!("{page_size:6} {:24}", design.name);
            report(&built, &batches, page_size);
            if page_size == DEFAULT_PAGE {
                lines.push((design.name, batches.iter().map(|it| it.splits).collect()));
            }
        }
    }
    ascending()?;
    plot.map_or(Ok(()), |path| plot::draw(path, &lines))
}

fn watched_database(page_size: usize) -> Result<(TempDir, Database)> {
    let directory = tempfile::tempdir()?;
    let options = Options::default().durability(Durability::Buffered).page_size(page_size);
    let disk = watched(Directory::at(&directory), Syncs::Done);
    Ok((directory, Database::on_disk(Arc::new(disk), &options)?))
}

fn checked_stats(tree: &TreeDriver) -> Result<BTreeStats> {
    let (stats, damage) = tree.check()?;
    damage.first().map_or(Ok(stats), |damage| Err(damage.to_string().into()))
}

fn nodes(stats: &BTreeStats) -> u64 {
    stats.leaf_pages + stats.inner_pages
}

/// For a tree that has only had inserts. A split adds one node, and the root's adds two and a level.
fn splits_between(before: &BTreeStats, after: &BTreeStats) -> u64 {
    nodes(after) - nodes(before) - u64::from(after.levels - before.levels)
}

fn grow(design: &Design, page_size: usize, seed: u64) -> Result<(BTreeStats, Vec<Batch>)> {
    let (_directory, database) = watched_database(page_size)?;
    let mut entries = (1..).map(|row| (Key::new().integer(split_mix_64(row)), row));
    let mut options =
        BuildOptions { fill: design.fill, seed: Some(seed), ..BuildOptions::default() };
    options.split_reach = design.split_reach.unwrap_or(options.split_reach);
    let first = entries.by_ref().take(BUILT).map(|(key, row)| BTreeEntry::new(key.0, row, []));
    let tree = TreeDriver::create(database.engine(), 1, &options, first)?;
    let built = checked_stats(&tree)?;
    let mut client = tree.connect();
    let mut batches = Vec::<Batch>::new();
    client.reseed(seed);
    start_counting(&database.engine().pool);
    for _ in 0..BATCHES {
        let mut latencies = Vec::with_capacity(BATCH);
        for (key, row) in entries.by_ref().take(BATCH) {
            let (latency, inserted) = timed(|| client.insert(&key, row, &[]));
            inserted?;
            latencies.push(latency);
        }
        latencies.sort();
        let counts = take_counts();
        let stats = checked_stats(&tree)?;
        let splits = splits_between(batches.last().map_or(&built, |it| &it.stats), &stats);
        batches.push(Batch { splits, counts, stats, latencies });
    }
    Ok((built, batches))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn most(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// Returns the standard deviation and the greatest of the batches' splits, each over their mean.
fn variation_and_peak(splits: &[f64]) -> (f64, f64) {
    let average = mean(splits);
    let squares = Vec::from_iter(splits.iter().map(|count| (count - average).powi(2)));
    (mean(&squares).sqrt() / average, most(splits) / average)
}

/// Returns how full the leaves are, in percent.
fn occupancy(stats: &BTreeStats, page_size: usize) -> f64 {
    100.0 * stats.leaf_bytes as f64 / (stats.leaf_pages as f64 * page_size as f64)
}

fn report(built: &BTreeStats, batches: &[Batch], page_size: usize) {
    let each = |figure: &dyn Fn(&Batch) -> f64| batches.iter().map(figure).collect::<Vec<_>>();
    let (variation, peak) = variation_and_peak(&each(&|batch| batch.splits as f64));
    print!("{variation:10.2}{peak:10.2}");
    print!("{:14}{:7}", built.leaf_pages, batches[BATCHES - 1].stats.leaf_pages);

    let full = each(&|batch| occupancy(&batch.stats, page_size));
    print!("{:12.1}%{:5.1}%  ", full.iter().copied().fold(100.0, f64::min), mean(&full));

    let mut all: Vec<_> = batches.iter().flat_map(|batch| &batch.latencies).copied().collect();
    all.sort();
    for thousandths in [990, 999] {
        let of =
            |sorted: &[Duration]| sorted[sorted.len() * thousandths / 1000].as_secs_f64() * 1e6;
        print!("{:8.1}{:8.1}", of(&all), most(&each(&|batch| of(&batch.latencies))));
    }
    let total = |count: fn(&Batch) -> u64| batches.iter().map(count).sum::<u64>();
    println!(
        "{:18}{:7}{:7}",
        total(|batch| batch.counts.latched_data_io),
        total(|batch| batch.counts.latched_log_io),
        total(|batch| batch.splits)
    );
}

fn ascending() -> Result<()> {
    let (_directory, database) = watched_database(DEFAULT_PAGE)?;
    let tree = TreeDriver::create(database.engine(), 1, &BuildOptions::default(), [])?;
    let empty = checked_stats(&tree)?;
    start_counting(&database.engine().pool);
    let mut client = tree.connect();
    for row in 0..BUILT as u64 {
        client.insert(&Key::new().integer(row as i64), row, &[])?;
    }
    let counts = take_counts();
    let stats = checked_stats(&tree)?;
    let pages = nodes(&stats);
    println!(
        "\nAscending keys: {} extensions for {pages} nodes, one in {:.1}. \
         Over {} splits, {} data and {} log operations were under a latch.",
        counts.extensions,
        pages as f64 / counts.extensions as f64,
        splits_between(&empty, &stats),
        counts.latched_data_io,
        counts.latched_log_io
    );
    Ok(())
}
