//! From one connection the index splits as PostgreSQL 18.6's does, and takes no more pages.

use latchwork_lab::driver::HashClient;
use latchwork_storage::index::hash::HashStats;

use crate::{full_size, index_bytes, new_hash_index, open};

/// Extension in batches may leave this many pages unused.
const BATCH_SLACK: u64 = 63;

fn check(name: &str, entries: u64, postgres_pages: u64, load: impl FnOnce(&mut HashClient)) {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &full_size());
    let index = new_hash_index(&engine);
    load(&mut index.connect());
    assert_eq!(index.check().unwrap(), []);
    let stats @ HashStats { ntuples, ffactor, buckets, pages, .. } = index.stats().unwrap();
    println!("{name}: {stats:?}");
    assert_eq!((ntuples as u64, u64::from(buckets)), (entries, entries.div_ceil(ffactor.into())));
    assert!(pages <= postgres_pages + BATCH_SLACK, "{stats:?}");
    assert_eq!(index_bytes(&directory), pages * 8192);
}

fn keys_modulo(rows: u64, keys: u64, postgres_pages: u64) {
    check(&format!("{rows} rows, {keys} keys"), rows, postgres_pages, |client| {
        (0..rows).for_each(|row| client.insert(&(row % keys).to_le_bytes(), row).unwrap());
    });
}

#[test]
fn distinct_keys() {
    for (rows, postgres_pages) in [(200_000, 909), (500_000, 2347), (2_000_000, 9369)] {
        keys_modulo(rows, rows, postgres_pages);
    }
}

#[test]
fn one_key() {
    keys_modulo(500_000, 1, 3058);
}

#[test]
fn fifty_keys() {
    keys_modulo(2_000_000, 50, 12_070);
}

#[test]
fn delete_heavy() {
    check("2M, delete 90%, vacuum, 2M more", 2_200_000, 9369, |client| {
        (0..2_000_000u64).for_each(|row| client.insert(&row.to_le_bytes(), row).unwrap());
        client.vacuum(|row| row % 10 != 0).unwrap();
        (2_000_000..4_000_000u64).for_each(|row| client.insert(&row.to_le_bytes(), row).unwrap());
    });
}
