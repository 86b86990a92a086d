//! Builds a B-tree on a million random keys, then inserts two million more in batches.

mod plot;
mod watched_disk;

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use latchwork::internals::{self, TreeShape};
use latchwork::{BTreeOptions, BTreeStats, Durability, Entry, Fill, Key, Options, Store};
use latchwork_facade::disk::Directory;
use tempfile::TempDir;
use watched_disk::{Counts, take_counts, watch_split, watched};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BUILT: usize = 1_000_000;
const BATCHES: usize = 40;
const BATCH: usize = 50_000;
const DEFAULT_PAGE: usize = 8192;

struct Design {
    name: &'static str,
    fill: Fill,
    split_reach: Option<u8>,
}

const DESIGNS: [Design; 4] = [
    Design { name: "even fill, middle split", fill: Fill::Even, split_reach: Some(0) },
    Design { name: "even fill, random split", fill: Fill::Even, split_reach: None },
    Design { name: "default", fill: Fill::Varied, split_reach: None },
    Design { name: "steady-state fill", fill: Fill::SteadyState, split_reach: None },
];

struct Batch {
    counts: Counts,
    stats: BTreeStats,
    /// Sorted.
    latencies: Vec<Duration>,
}

pub fn run(page_sizes: &[usize], seed: u64, plot: Option<&Path>) -> Result<()> {
    println!(
        "{:>6} {:24} variation peak/mean  leaves: built, last  full: least, mean  \
         p99 and p99.9 us: all, worst batch  splits with I/O: data, log, of",
        "page", "design"
    );
    let mut lines = Vec::new();
    for &page_size in page_sizes {
        for design in &DESIGNS[if page_size == DEFAULT_PAGE { 0 } else { 2 }..] {
            let (built, batches) = grow(design, page_size, seed)?;
            print!("{page_size:6} {:24}", design.name);
            report(&built, &batches, page_size);
            if page_size == DEFAULT_PAGE {
                lines.push((design.name, batches.iter().map(|it| it.counts.splits).collect()));
            }
        }
    }
    ascending()?;
    plot.map_or(Ok(()), |path| plot::draw(path, &lines))
}

fn watched_store(page_size: usize) -> Result<(Store, TempDir)> {
    let directory = tempfile::tempdir()?;
    let options = Options::default().durability(Durability::Buffered).page_size(page_size);
    let disk = watched(Directory::at(&directory));
    Ok((internals::open_store(disk, &options)?, directory))
}

fn split_mix_64(n: u64) -> i64 {
    let word = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (word ^ word >> 31) as i64
}

fn grow(design: &Design, page_size: usize, seed: u64) -> Result<(BTreeStats, Vec<Batch>)> {
    let (store, _directory) = watched_store(page_size)?;
    let mut entries = (1..).map(|row| Entry::new(Key::new().integer(split_mix_64(row)), row, []));
    let shape = TreeShape { split_reach: design.split_reach, seed, ..TreeShape::default() };
    let options = shape.install(BTreeOptions::default().fill(design.fill));
    let mut tree = store.create_btree(1, &options, entries.by_ref().take(BUILT))?;
    internals::watch_splits(&mut tree, watch_split);
    let stats = || -> Result<BTreeStats> {
        let (stats, damage) = internals::check_btree(&tree)?;
        damage.first().map_or(Ok(stats), |damage| Err(damage.to_string().into()))
    };
    let built = stats()?;
    let mut connection = tree.connect();
    let mut batches = Vec::new();
    internals::reseed(&connection, seed);
    take_counts();
    for _ in 0..BATCHES {
        let mut latencies = Vec::with_capacity(BATCH);
        for entry in entries.by_ref().take(BATCH) {
            let started = Instant::now();
            connection.insert(&entry.key, entry.row, &[])?;
            latencies.push(started.elapsed());
        }
        latencies.sort();
        batches.push(Batch { counts: take_counts(), stats: stats()?, latencies });
    }
    Ok((built, batches))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn report(built: &BTreeStats, batches: &[Batch], page_size: usize) {
    let each = |figure: &dyn Fn(&Batch) -> f64| batches.iter().map(figure).collect::<Vec<_>>();
    let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let splits = each(&|batch| batch.counts.splits as f64);
    let average = mean(&splits);
    let deviation = mean(&each(&|batch| (batch.counts.splits as f64 - average).powi(2))).sqrt();
    print!("{:10.2}{:10.2}", deviation / average, most(&splits) / average);
    print!("{:14}{:7}", built.leaf_pages, batches[BATCHES - 1].stats.leaf_pages);

    let full = each(&|Batch { stats, .. }| {
        100.0 * stats.leaf_bytes as f64 / (stats.leaf_pages as f64 * page_size as f64)
    });
    print!("{:12.1}%{:5.1}%  ", full.iter().copied().fold(100.0, f64::min), mean(&full));

    let mut all: Vec<_> = batches.iter().flat_map(|batch| &batch.latencies).copied().collect();
    all.sort();
    for thousandths in [990, 999] {
        let of =
            |sorted: &[Duration]| sorted[sorted.len() * thousandths / 1000].as_secs_f64() * 1e6;
        print!("{:8.1}{:8.1}", of(&all), most(&each(&|batch| of(&batch.latencies))));
    }
    let total = |count: fn(Counts) -> u64| batches.iter().map(|it| count(it.counts)).sum::<u64>();
    println!(
        "{:18}{:7}{:7}",
        total(|counts| counts.splits_with_data_io),
        total(|counts| counts.splits_with_log_io),
        total(|counts| counts.splits)
    );
}

fn ascending() -> Result<()> {
    let (store, _directory) = watched_store(DEFAULT_PAGE)?;
    let mut tree = store.create_btree(1, &BTreeOptions::default(), [])?;
    internals::watch_splits(&mut tree, watch_split);
    take_counts();
    let mut connection = tree.connect();
    for row in 0..BUILT as u64 {
        connection.insert(&Key::new().integer(row as i64), row, &[])?;
    }
    let counts = take_counts();
    let (stats, _) = internals::check_btree(&tree)?;
    let pages = stats.leaf_pages + stats.inner_pages;
    println!(
        "\nAscending keys: {} extensions for {pages} nodes, one in {:.1}. \
         Of {} splits, {} did data I/O and {} log I/O.",
        counts.extensions,
        pages as f64 / counts.extensions as f64,
        counts.splits,
        counts.splits_with_data_io,
        counts.splits_with_log_io
    );
    Ok(())
}
