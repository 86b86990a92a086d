//! Loads from one thread, with a fixed hash seed, so every figure is an exact count. Connections
//! end without flushing, as PostgreSQL's backends do.

use latchwork::{HashStats, Options, Result};
use latchwork_lab::driver::HashDriver;
use latchwork_lab::hash_design::EventCounts;

use super::Scratch;

pub const POLICIES: [&str; 6] = [
    "count-exact",
    "count-batches",
    "count-on-overflow",
    "count-v1",
    "count-v2",
    "count-v2-shared",
];

type Load = fn(&HashDriver) -> Result<EventCounts>;

const LOADS: [(&str, Load); 4] = [
    ("200,000 connections of one insert", short_lived),
    ("500,000 of one key", |index| keys_modulo(index, 500_000, 1)),
    ("2M over 50 keys", |index| keys_modulo(index, 2_000_000, 50)),
    ("2M, delete 90%, vacuum, 2M more", delete_heavy),
];

fn short_lived(index: &HashDriver) -> Result<EventCounts> {
    let mut total = EventCounts::default();
    for row in 0..200_000u64 {
        let mut client = index.connect();
        client.insert(&row.to_le_bytes(), row)?;
        let events = client.abandon();
        total.metapage_for_count += events.metapage_for_count;
        total.metapage_exclusive += events.metapage_exclusive;
        total.metapage_shared += events.metapage_shared;
    }
    Ok(total)
}

fn keys_modulo(index: &HashDriver, rows: u64, keys: u64) -> Result<EventCounts> {
    let mut client = index.connect();
    (0..rows).try_for_each(|row| client.insert(&(row % keys).to_le_bytes(), row))?;
    Ok(client.abandon())
}

fn delete_heavy(index: &HashDriver) -> Result<EventCounts> {
    let mut client = index.connect();
    (0..2_000_000u64).try_for_each(|row| client.insert(&row.to_le_bytes(), row))?;
    client.vacuum(|row| row % 10 != 0)?;
    (2_000_000..4_000_000u64).try_for_each(|row| client.insert(&row.to_le_bytes(), row))?;
    Ok(client.abandon())
}

fn measure(variant: &str, load: Load) -> Result<(HashStats, EventCounts)> {
    let scratch = Scratch::new(variant, Options::default())?;
    let index = scratch.create_hash_index(0)?;
    let events = load(&index)?;
    assert_eq!(index.check_with_pending(None)?, []);
    Ok((index.stats()?, events))
}

/// Compares the designs that split by something other than the logged count.
pub fn run_triggers() -> Result<()> {
    let more_loads: [(&str, Load); 2] = [
        ("2M distinct keys", |index| keys_modulo(index, 2_000_000, u64::MAX)),
        ("2M over 2,000 keys", |index| keys_modulo(index, 2_000_000, 2000)),
    ];
    for (name, load) in LOADS.into_iter().chain(more_loads) {
        println!("\n{name:34}  buckets  overflow    pages  metapage latches");
        for design in ["count-v2", "count-hint", "count-overflow-ratio", "count-overflow-ratio-net"]
        {
            let (HashStats { buckets, overflow_pages, pages, .. }, events) = measure(design, load)?;
            let latches =
                events.metapage_for_count + events.metapage_exclusive + events.metapage_shared;
            println!("{design:34}{buckets:9}{overflow_pages:10}{pages:9}{latches:18}");
        }
    }
    Ok(())
}

pub fn run() -> Result<()> {
    for (name, load) in LOADS {
        println!("\n{name:34}    count  buckets  overflow    pages  metapage trips");
        for policy in POLICIES {
            let (HashStats { ntuples, buckets, overflow_pages, pages, .. }, events) =
                measure(policy, load)?;
            println!(
                "{policy:34}{ntuples:9}{buckets:9}{overflow_pages:10}{pages:9}{:16}",
                events.metapage_for_count
            );
        }
    }
    println!(
        "\nallocation, 2M distinct keys   claims  exclusive metapage  exclusive bitmap  extensions    pages"
    );
    for design in ["claim-under-metapage", "claim-v3"] {
        let (HashStats { pages, .. }, events) =
            measure(design, |index| keys_modulo(index, 2_000_000, u64::MAX))?;
        let EventCounts { claims, bitmap_exclusive, extensions, .. } = events;
        let metapage = events.metapage_exclusive - events.metapage_for_split;
        println!("{design:28}{claims:9}{metapage:20}{bitmap_exclusive:18}{extensions:12}{pages:9}");
    }
    Ok(())
}
