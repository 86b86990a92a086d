//! Separates the causes of the waves: the build's fill, the split's reach, and chance.
//!
//! Each seed has its own keys, fills and split points. Seed 0 is that of `waves`.

use latchwork::Options;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_lab::fill::{EvenFill, SteadyStateFill};
use latchwork_storage::index::btree::{BTreeEntry, BuildOptions, FillPolicy, VariedFill};

use super::super::keys::split_mix_64;
use super::super::spread::Spread;
use super::super::{INDEX_FILE, Scratch};
use super::{BATCH, BATCHES, BUILT, DEFAULT_PAGE, Result};
use super::{checked_stats, mean, occupancy, splits_between, variation_and_peak};

/// How the first million keys get into the tree.
#[derive(Clone, Copy)]
enum Start {
    Built(&'static dyn FillPolicy),
    /// One at a time, into an empty tree.
    Inserted,
}

/// Each start, with the reaches that are tried from it.
const CONTROLS: [(&str, Start, &[u8]); 4] = [
    ("even fill", Start::Built(&EvenFill), &[0, 15]),
    ("varied fill", Start::Built(&VariedFill), &[0, 5, 15, 25, 40]),
    ("steady-state fill", Start::Built(&SteadyStateFill), &[15]),
    ("from empty", Start::Inserted, &[0, 15]),
];

struct Waves {
    variation: f64,
    peak: f64,
    occupancy: f64,
}

pub fn run(seeds: u64) -> Result<()> {
    println!("The median and range of {seeds} seeds");
    println!("start              reach         variation          peak/mean     mean occupancy");
    for (name, start, reaches) in CONTROLS {
        for &reach in reaches {
            let runs =
                (0..seeds).map(|seed| grow(start, reach, seed)).collect::<Result<Vec<_>>>()?;
            let spread = |of: fn(&Waves) -> f64| Spread::of(runs.iter().map(of));
            println!(
                "{name:18}{reach:5}%{:18}{:19}{:19.1}",
                spread(|it| it.variation),
                spread(|it| it.peak),
                spread(|it| it.occupancy)
            );
        }
    }
    Ok(())
}

fn grow(start: Start, split_reach: u8, seed: u64) -> Result<Waves> {
    let scratch = Scratch::new("split-from-reserve", Options::default())?;
    let mut entries = (1..).map(|row| (Key::new().integer(split_mix_64(seed << 32 | row)), row));
    let mut options = BuildOptions { split_reach, seed: Some(seed), ..BuildOptions::default() };
    let mut built = 0;
    if let Start::Built(fill) = start {
        options.fill = fill;
        built = BUILT;
    }
    let first = entries.by_ref().take(built).map(|(key, row)| BTreeEntry::new(key.0, row, []));
    let tree = TreeDriver::create(scratch.database.engine(), INDEX_FILE, &options, first)?;
    let mut client = tree.connect();
    client.reseed(seed);
    let mut insert = |count| {
        for (key, row) in entries.by_ref().take(count) {
            client.insert(&key, row, &[])?;
        }
        checked_stats(&tree)
    };
    let mut stats = vec![insert(BUILT - built)?];
    for _ in 0..BATCHES {
        stats.push(insert(BATCH)?);
    }
    let splits = Vec::from_iter(stats.windows(2).map(|it| splits_between(&it[0], &it[1]) as f64));
    let (variation, peak) = variation_and_peak(&splits);
    let occupancies = Vec::from_iter(stats[1..].iter().map(|it| occupancy(it, DEFAULT_PAGE)));
    Ok(Waves { variation, peak, occupancy: mean(&occupancies) })
}
