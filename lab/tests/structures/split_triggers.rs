//! When a hash index splits under the designs that do not go by the logged count.

use std::ops::Range;

use latchwork_lab::driver::HashDriver;
use latchwork_lab::variants::Variant;
use latchwork_storage::index::hash::{HashShape, HashStats};

use crate::{INDEX, open, small};

fn stats_after(variant: &str, load: impl FnOnce(&HashDriver)) -> HashStats {
    let directory = tempfile::tempdir().unwrap();
    let config = latchwork_storage::config::Config { pool_bytes: 4 << 20, ..small() };
    let engine = open(&directory, &config);
    let index = HashDriver::create(&engine, INDEX, &HashShape::new(75, 0), 1).unwrap();
    let index = index.with_design(Variant::named(variant).unwrap().hash_choice());
    load(&index);
    assert_eq!(index.check_with_pending(None).unwrap(), []);
    index.stats().unwrap()
}

/// Inserts the rows with this many distinct keys, from a connection that ends without flushing.
fn insert(index: &HashDriver, rows: Range<u64>, keys: u64) {
    let mut client = index.connect();
    rows.for_each(|row| client.insert(&(row % keys).to_le_bytes(), row).unwrap());
    client.abandon();
}

#[test]
fn the_ratio_holds_although_every_count_is_lost() {
    for variant in ["count-overflow-ratio", "count-overflow-ratio-net"] {
        let load = |index: &_| (0..4000).for_each(|row| insert(index, row..row + 1, u64::MAX));
        let stats = stats_after(variant, load);
        assert!(stats.ntuples == 0 && 4 * stats.overflow_pages <= stats.buckets, "{stats:?}");
    }
}

#[test]
fn one_key_adds_buckets_unless_its_pages_are_left_out() {
    let load = |index: &_| insert(index, 0..4000, 1);
    let gross = stats_after("count-overflow-ratio", load);
    assert_eq!(gross.buckets, 4 * gross.overflow_pages);
    assert_eq!(stats_after("count-overflow-ratio-net", load).buckets, 4);
}

#[test]
fn pages_that_vacuum_has_freed_are_no_longer_left_out() {
    let stats = stats_after("count-overflow-ratio-net", |index| {
        insert(index, 0..4000, 1);
        index.connect().vacuum(|_| true).unwrap();
        insert(index, 0..4000, u64::MAX);
    });
    assert!(4 * stats.overflow_pages <= stats.buckets, "{stats:?}");
}

#[test]
fn the_hint_splits_on_time_and_is_logged_as_of_the_last_split() {
    let load = |index: &_| insert(index, 0..4000, u64::MAX);
    let exact = stats_after("count-exact", load);
    let hinted = stats_after("count-hint", load);
    assert_eq!(hinted.buckets, exact.buckets);
    assert_eq!(hinted.ntuples, i64::from((hinted.buckets - 1) * hinted.ffactor + 1));
}
