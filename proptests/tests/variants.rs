//! What the counting policies promise to one connection, in exact counts.

use latchwork::{Database, Durability, Options};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::{HashDriver, PageClient};
use latchwork_lab::variants::Variant;
use latchwork_proptests::{open_database, seeded_runner};
use latchwork_storage::index::hash::HashShape;
use proptest::collection::vec;
use proptest::prelude::*;

/// The database must be kept for as long as the index is used.
fn index(policy: &str) -> (Database, HashDriver) {
    let options =
        Options::default().page_size(1024).pool_bytes(1 << 20).durability(Durability::Buffered);
    let database = open_database(SimDisk::default(), &options).unwrap();
    let index = HashDriver::create(database.engine(), 1, &HashShape::new(75, 0), 1).unwrap();
    (database, index.with_design(Variant::named(policy).unwrap().hash_choice()))
}

/// The count, the buckets and the pages after each insert or delete.
fn growth(policy: &str, changes: &[(bool, u8)]) -> Vec<latchwork::HashStats> {
    let (_database, index) = index(policy);
    let mut connection = index.connect();
    let change = |&(is_insert, key): &(bool, u8)| {
        if is_insert {
            connection.insert(&[key], 0)
        } else {
            connection.delete(&[key], 0).map(drop)
        }
        .unwrap();
        index.stats().unwrap()
    };
    changes.iter().map(change).collect()
}

#[test]
fn alone_v1_and_v2_split_exactly_as_the_exact_policy_does() {
    let changes = vec((proptest::bool::weighted(0.8), any::<u8>()), 1100..1600);
    let property = |changes: Vec<(bool, u8)>| {
        let exact = growth("count-exact", &changes);
        prop_assert!(exact.last().unwrap().buckets > 10);
        for policy in ["count-v1", "count-v2", "count-v2-shared"] {
            prop_assert!(growth(policy, &changes) == exact, "{policy} differs");
        }
        prop_assert!(
            growth("count-batches", &changes) != exact,
            "the comparison can tell policies apart"
        );
        Ok(())
    };
    seeded_runner(16).run(&changes, property).unwrap();
}

#[test]
fn without_flushing_the_overflow_signal_starves_splits_and_v2_does_not() {
    let buckets = ["count-on-overflow", "count-v2"].map(|policy| {
        let (_database, index) = index(policy);
        for row in 0..4500u64 {
            let mut connection = index.connect();
            connection.insert(&row.to_le_bytes(), row).unwrap();
            connection.abandon();
        }
        index.stats().unwrap().buckets
    });
    assert_eq!(buckets, [2, 100]);
}

#[test]
fn a_connection_that_has_batched_is_exact_again_once_it_is_alone() {
    let database =
        open_database(SimDisk::default(), &Options::default().durability(Durability::Buffered))
            .unwrap();
    let index = HashDriver::create(database.engine(), 1, &HashShape::new(75, 0), 1).unwrap();
    let mut connection = index.connect();
    let other = index.connect();
    (0..1100u64).for_each(|row| connection.insert(&row.to_le_bytes(), row).unwrap());
    PageClient::new(database.engine())
        .holding_metapage(1, || connection.delete(&[0; 8], 0))
        .unwrap()
        .unwrap();
    connection.delete(&1u64.to_le_bytes(), 1).unwrap();
    assert_eq!(connection.pending_count(), -2, "it is batching");
    drop(other);
    connection.delete(&2u64.to_le_bytes(), 2).unwrap();
    assert_eq!(index.stats().unwrap().ntuples, 1097);
}

#[test]
fn connections_that_take_turns_batch_only_under_the_shipped_policy() {
    let pending = ["count-v2", "count-v2-shared"].map(|policy| {
        let (_database, index) = index(policy);
        let mut connections = [index.connect(), index.connect()];
        let mut largest = [0; 2];
        for row in 0..3000u64 {
            let connection = &mut connections[row as usize % 2];
            connection.insert(&row.to_le_bytes(), row).unwrap();
            let phase = &mut largest[usize::from(row >= 2048)];
            *phase = connection.pending_count().max(*phase);
        }
        largest
    });
    // Each pair is the largest pending count during the warm-up, and after it.
    assert_eq!(pending, [[0, 0], [0, 31]]);
}
