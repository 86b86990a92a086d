//! Loads from one thread, with a fixed hash seed, so every figure is an exact count. Connections
//! end without flushing, as PostgreSQL's backends do.

use latchwork::internals::{self, HashShape, Tally};
use latchwork::{HashIndex, HashStats, Options, Result};

use super::scratch_store;

pub const POLICIES: [&str; 5] =
    ["count-exact", "count-batches", "count-on-overflow", "count-v1", "count-v2"];

type Load = fn(&HashIndex) -> Result<Tally>;

const LOADS: [(&str, Load); 4] = [
    ("200,000 connections of one insert", short_lived),
    ("500,000 of one key", |index| keys_modulo(index, 500_000, 1)),
    ("2M over 50 keys", |index| keys_modulo(index, 2_000_000, 50)),
    ("2M, delete 90%, vacuum, 2M more", delete_heavy),
];

fn short_lived(index: &HashIndex) -> Result<Tally> {
    let mut total = Tally::default();
    for row in 0..200_000u64 {
        let mut connection = index.connect();
        connection.insert(&row.to_le_bytes(), row)?;
        total.metapage_for_count += internals::abandon(connection).metapage_for_count;
    }
    Ok(total)
}

fn keys_modulo(index: &HashIndex, rows: u64, keys: u64) -> Result<Tally> {
    let mut connection = index.connect();
    (0..rows).try_for_each(|row| connection.insert(&(row % keys).to_le_bytes(), row))?;
    Ok(internals::abandon(connection))
}

fn delete_heavy(index: &HashIndex) -> Result<Tally> {
    let mut connection = index.connect();
    (0..2_000_000u64).try_for_each(|row| connection.insert(&row.to_le_bytes(), row))?;
    connection.vacuum(|row| row % 10 != 0)?;
    (2_000_000..4_000_000u64).try_for_each(|row| connection.insert(&row.to_le_bytes(), row))?;
    Ok(internals::abandon(connection))
}

fn measure(variant: &str, load: Load) -> Result<(HashStats, Tally)> {
    let (store, _directory) = scratch_store(variant, Options::default())?;
    let index = internals::create_hash_index(&store, 1, &HashShape::new(75, 0))?;
    let tally = load(&index)?;
    assert_eq!(internals::check_index(&index, None)?, []);
    Ok((index.stats()?, tally))
}

pub fn run() -> Result<()> {
    for (name, load) in LOADS {
        println!("\n{name:34}    count  buckets  overflow    pages  metapage trips");
        for policy in POLICIES {
            let (HashStats { ntuples, buckets, overflow_pages, pages, .. }, tally) =
                measure(policy, load)?;
            println!(
                "{policy:34}{ntuples:9}{buckets:9}{overflow_pages:10}{pages:9}{:16}",
                tally.metapage_for_count
            );
        }
    }
    println!(
        "\nallocation, 2M distinct keys   claims  exclusive metapage  exclusive bitmap  extensions    pages"
    );
    for design in ["claim-under-metapage", "claim-v3"] {
        let (HashStats { pages, .. }, tally) =
            measure(design, |index| keys_modulo(index, 2_000_000, u64::MAX))?;
        let Tally { claims, bitmap_exclusive, extensions, .. } = tally;
        let metapage = tally.metapage_exclusive - tally.metapage_for_split;
        println!("{design:28}{claims:9}{metapage:20}{bitmap_exclusive:18}{extensions:12}{pages:9}");
    }
    Ok(())
}
