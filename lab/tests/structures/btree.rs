//! Building, filling and emptying a B-tree, and the pages that this takes.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;
use std::sync::Arc;

use latchwork_lab::driver::{HashDriver, Key, TreeClient, TreeDriver};
use latchwork_storage::config::Config;
use latchwork_storage::error::Error;
use latchwork_storage::index::btree::{BTreeEntry, BTreeStats, BuildOptions, Direction};
use latchwork_storage::recovery::Engine;
use latchwork_storage::sortable;

use crate::{INDEX, full_size, index_bytes, open, small};

fn build(
    engine: &Arc<Engine>,
    file: u32,
    entries: impl IntoIterator<Item = BTreeEntry>,
) -> TreeDriver {
    TreeDriver::create(engine, file, &BuildOptions::default(), entries).unwrap()
}

/// An entry with an integer key and no payload.
fn bare_entry(key: i64, row: u64) -> BTreeEntry {
    BTreeEntry::new(Key::new().integer(key).0, row, [])
}

/// An entry whose key is its row, with a payload of 100 bytes.
fn wide_entry(row: u64) -> BTreeEntry {
    BTreeEntry::new(Key::new().integer(row as i64).0, row, [0; 100])
}

/// None of `entries` may be in the tree already.
fn insert(client: &mut TreeClient, entries: impl IntoIterator<Item = BTreeEntry>) {
    for BTreeEntry { key, row, payload, .. } in entries {
        assert!(client.insert(&Key(key), row, &payload).unwrap());
    }
}

#[track_caller]
fn sound(tree: &TreeDriver) -> BTreeStats {
    let (stats, damage) = tree.check().unwrap();
    assert_eq!(damage, []);
    stats
}

#[test]
fn a_build_sorts_on_disk_and_every_kind_of_range_matches() {
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let key = |n: i64| Key::new().integer(n / 10).bytes("x".repeat(n as usize % 10 * 20));
    let mut entries: Vec<_> = (0..30_000)
        .map(|row| {
            BTreeEntry::new(key(random.i64(0..3000)).0, row, vec![7; row as usize % 50 / 48])
        })
        .collect();
    let engine = open(&directory, &small());
    let twice = entries.iter().chain(&entries[..100]).cloned();
    let options = BuildOptions { sort_bytes: 128 << 10, ..BuildOptions::default() };
    let tree = TreeDriver::create(&engine, INDEX, &options, twice).unwrap();
    assert_eq!(sound(&tree).entries, 30_000);
    assert!(!directory.path().join("sort-1").exists());
    entries.sort();
    for _ in 0..60 {
        let mut bound = || {
            [Included(key(random.i64(0..3000))), Excluded(key(random.i64(0..3000))), Unbounded]
                [random.usize(..3)]
            .clone()
        };
        let range = (bound(), bound());
        let is_in_range = |entry: &&BTreeEntry| range.contains(&Key(entry.key.clone()));
        let expected: Vec<_> = entries.iter().filter(is_in_range).cloned().collect();
        let scanned = |direction| tree.connect().scan(range.clone(), direction).unwrap();
        assert!(scanned(Direction::Forward) == expected);
        assert!(scanned(Direction::Backward).into_iter().rev().eq(expected));
    }
}

#[test]
fn the_largest_keys_work_and_larger_ones_are_refused_by_name() {
    for (page_size, limit) in [(1024, 220), (8192, 2012), (32768, 8156)] {
        let directory = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        let engine = open(&directory, &Config { page_size, pool_bytes: 4 << 20, ..small() });
        // They differ only at the end, so that no separator is short.
        let mut entry = |size: usize| {
            let key = Key::new().bytes("x".repeat(size - 12)).integer(random.i64(0..90));
            BTreeEntry::new(key.0, random.u64(..), [])
        };
        let tree = build(&engine, INDEX, (0..200).map(|_| entry(limit)));
        insert(&mut tree.connect(), (0..600).map(|n| entry([limit, limit, 20][n % 3])));
        let error = tree.connect().insert(&Key(entry(limit).key), 0, b"!").unwrap_err();
        assert!(
            matches!(error, Error::LimitReached(_))
                && error.to_string().contains(&format!("limit of {limit}")),
            "{error}"
        );
        assert_eq!(sound(&tree).entries, 800);
        assert!(matches!(
            TreeDriver::create(&engine, 2, &BuildOptions::default(), [entry(limit + 1)]),
            Err(Error::LimitReached(_))
        ));
        assert!(matches!(TreeDriver::open(&engine, 2), Err(Error::NotFound(_))));
    }
}

#[test]
fn a_queue_reuses_its_pages_while_several_threads_write() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &Config { pool_bytes: 256 << 10, ..small() });
    let tree = build(&engine, INDEX, []);
    let mut sizes = Vec::new();
    for first in (0..200_000u64).step_by(10_000) {
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let mut client = tree.connect();
                let rows = (first + writer..first + 10_000).step_by(4);
                scope.spawn(move || {
                    insert(&mut client, rows.map(|row| bare_entry(row as i64, row)))
                });
            }
        });
        tree.connect().vacuum(|row| row < first).unwrap();
        assert_eq!(sound(&tree).entries, 10_000);
        sizes.push(index_bytes(&directory));
    }
    assert!(sizes[19] <= 2 * sizes[2], "{sizes:?}");
    assert!(matches!(HashDriver::open(&engine, INDEX), Err(Error::NotFound(_))));
}

/// Each cycle is a short-lived process. The queue's pages lie on both sides of some that stay.
#[test]
fn the_file_levels_off_over_many_openings() {
    let directory = tempfile::tempdir().unwrap();
    build(&open(&directory, &small()), INDEX, (0..10_000).map(wide_entry));
    let mut sizes = Vec::new();
    for first in (10_000..).step_by(50).take(300) {
        let engine = open(&directory, &small());
        let tree = TreeDriver::open(&engine, INDEX).unwrap();
        let mut client = tree.connect();
        insert(&mut client, (first..first + 50).map(wide_entry));
        let oldest = if first == 10_000 { 0 } else { first - 50 };
        for BTreeEntry { key, row, .. } in (oldest..oldest + 50).map(wide_entry) {
            assert!(client.delete(&Key(key), row).unwrap());
        }
        client.vacuum(|_| false).unwrap();
        assert_eq!(sound(&tree).entries, 10_000);
        sizes.push(index_bytes(&directory));
    }
    assert_eq!(sizes[20], sizes[299], "{sizes:?}");
}

#[test]
fn spare_pages_outlive_an_opening_without_a_vacuum() {
    let directory = tempfile::tempdir().unwrap();
    build(&open(&directory, &small()), INDEX, []);
    for first in (0..2000).step_by(10) {
        let engine = open(&directory, &small());
        let tree = TreeDriver::open(&engine, INDEX).unwrap();
        insert(&mut tree.connect(), (first..first + 10).map(wide_entry));
    }
    let stats = sound(&TreeDriver::open(&open(&directory, &small()), INDEX).unwrap());
    let pages = index_bytes(&directory) / 1024;
    // The metapage, a batch, and the one page that was left when the batch was added.
    assert!(pages <= stats.leaf_pages + stats.inner_pages + 18, "{pages} pages for {stats:?}");
}

#[test]
fn nearly_ascending_keys_fill_their_leaves() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &small());
    let tree = build(&engine, INDEX, []);
    insert(&mut tree.connect(), (0..20_000).map(|row| bare_entry(row ^ 3, row as u64)));
    let stats = sound(&tree);
    assert!(stats.leaf_bytes * 100 >= stats.leaf_pages * 1024 * 85, "{stats:?}");
}

#[test]
fn ascending_keys_extend_the_file_once_in_15_pages_or_fewer() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &small());
    let tree = build(&engine, INDEX, []);
    let mut client = tree.connect();
    let mut sizes = Vec::new();
    for row in 0..10_000 {
        insert(&mut client, [wide_entry(row)]);
        sizes.push(index_bytes(&directory));
    }
    sizes.dedup();
    let extensions = sizes.len() as u64 - 1;
    let stats = sound(&tree);
    assert!(15 * extensions <= stats.leaf_pages + stats.inner_pages, "{extensions}: {stats:?}");
}

/// Each pair of keys differs only at the end, so only a cut between pairs has a short separator.
#[test]
fn separators_are_short_after_a_build_and_after_splits() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &Config { page_size: 8192, pool_bytes: 4 << 20, ..small() });
    let entry = |row: u64| {
        let pair = (row / 2 * 7919 % 5000) as i64;
        let mut key = Key::new().integer(pair).bytes("x".repeat(200)).0;
        sortable::push_bool(&mut key, row % 2 == 1);
        BTreeEntry::new(key, row, [])
    };
    for (id, built) in [(1, 10_000), (2, 0)] {
        let tree = build(&engine, id, (0..built).map(entry));
        insert(&mut tree.connect(), (built..10_000).map(entry));
        // Whole keys would fit 36 to a node.
        let stats = sound(&tree);
        assert!(stats.leaf_pages >= 90 * stats.inner_pages, "{stats:?}");
    }
}

fn split_mix_64() -> impl Iterator<Item = i64> {
    (1..).map(|n: u64| {
        let word = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (word ^ word >> 31) as i64
    })
}

#[test]
fn reference_loads_take_no_more_leaves_than_postgresql() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &full_size());
    let loads: [(_, _, Box<dyn Iterator<Item = i64>>); 5] = [
        ("built", 2733, Box::new(split_mix_64())),
        ("ascending", 2733, Box::new(0..)),
        ("descending", 4902, Box::new((0..1_000_000).rev())),
        ("random", 3751, Box::new(split_mix_64())),
        ("10 distinct keys", 790, Box::new((0..10).cycle())),
    ];
    for ((name, postgres_leaves, keys), id) in loads.into_iter().zip(1..) {
        let mut entries = keys.zip(0..1_000_000).map(|(key, row)| bare_entry(key, row));
        let built = entries.by_ref().take(if name == "built" { usize::MAX } else { 0 });
        let tree = build(&engine, id, built);
        insert(&mut tree.connect(), entries);
        let stats = sound(&tree);
        println!(
            "{name}: {} leaves, {}% full",
            stats.leaf_pages,
            stats.leaf_bytes * 100 / (stats.leaf_pages * 8192)
        );
        assert!(
            stats.entries == 1_000_000 && stats.leaf_pages <= postgres_leaves,
            "{name}: {stats:?}"
        );
    }
}
