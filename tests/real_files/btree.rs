use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use latchwork::{
    BTree, BTreeOptions, BTreeStats, Direction, Durability, Entry, Error, Key, KeyColumn, Options,
    Store,
};

use crate::{INDEX, small};

fn sound(tree: &mut BTree) -> BTreeStats {
    let (stats, damage) = tree.check().unwrap();
    assert_eq!(damage, []);
    stats
}

fn scanned(tree: &BTree, range: impl RangeBounds<Key>, direction: Direction) -> Vec<Entry> {
    tree.connect().scan(range, direction).map(Result::unwrap).collect()
}

#[test]
fn keys_sort_as_their_columns_and_read_back() {
    use KeyColumn::{Bool, Bytes, Float, Integer, Null};
    let mut ascending = vec![Null, Bool(false), Bool(true)];
    ascending.extend([i64::MIN, -1, 0, 255, 256, i64::MAX].map(Integer));
    ascending.extend([f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY].map(Float));
    ascending.extend(
        [&b""[..], b"\0", b"\0\0", b"\0\x01", b"\0\xff", b"\x01", b"a", b"a\0", b"ab", b"\xff"]
            .map(|bytes| Bytes(bytes.to_vec())),
    );
    let append = |key: Key, column: &KeyColumn| match column {
        Bool(value) => key.bool(*value),
        Integer(value) => key.integer(*value),
        Float(value) => key.float(*value),
        Bytes(value) => key.bytes(value),
        _ => key.null(),
    };
    let mut keys = Vec::new();
    for first in &ascending {
        let prefix = append(Key::new(), first);
        keys.push(prefix.clone());
        for second in &ascending {
            keys.push(append(prefix.clone(), second));
            assert_eq!(keys[keys.len() - 1].columns(), [first.clone(), second.clone()]);
        }
        assert_eq!(
            keys.iter().filter(|key| prefix.extensions().contains(*key)).count(),
            1 + ascending.len()
        );
    }
    assert!(keys.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_build_sorts_on_disk_and_every_kind_of_range_matches() {
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let key = |n: i64| Key::new().integer(n / 10).bytes("x".repeat(n as usize % 10 * 20));
    let mut entries: Vec<_> = (0..30_000)
        .map(|row| Entry::new(key(random.i64(0..3000)), row, vec![7; row as usize % 50 / 48]))
        .collect();
    let store = Store::open(&directory, &small()).unwrap();
    let twice = entries.iter().chain(&entries[..100]).cloned();
    let mut tree =
        store.create_btree(INDEX, &BTreeOptions::default().sort_bytes(128 << 10), twice).unwrap();
    assert_eq!(sound(&mut tree).entries, 30_000);
    assert!(!directory.path().join("sort-1").exists());
    entries.sort();
    for _ in 0..60 {
        let mut bound = || {
            [Included(key(random.i64(0..3000))), Excluded(key(random.i64(0..3000))), Unbounded]
                [random.usize(..3)]
            .clone()
        };
        let range = (bound(), bound());
        let expected: Vec<_> =
            entries.iter().filter(|entry| range.contains(&entry.key)).cloned().collect();
        assert!(scanned(&tree, range.clone(), Direction::Forward) == expected);
        assert!(scanned(&tree, range, Direction::Backward).into_iter().rev().eq(expected));
    }
}

#[test]
fn the_largest_keys_work_and_larger_ones_are_refused_by_name() {
    for (page_size, limit) in [(1024, 220), (8192, 2012), (32768, 8156)] {
        let directory = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        let store =
            Store::open(&directory, &small().page_size(page_size).pool_bytes(4 << 20)).unwrap();
        // They differ only at the end, so that no separator is short.
        let mut entry = |size: usize| {
            Entry::new(
                Key::new().bytes("x".repeat(size - 12)).integer(random.i64(0..90)),
                random.u64(..),
                [],
            )
        };
        let mut tree = store
            .create_btree(INDEX, &BTreeOptions::default(), (0..200).map(|_| entry(limit)))
            .unwrap();
        let mut connection = tree.connect();
        for Entry { key, row, .. } in (0..600).map(|n| entry([limit, limit, 20][n % 3])) {
            assert!(connection.insert(&key, row, &[]).unwrap());
        }
        let error = connection.insert(&entry(limit).key, 0, b"!").unwrap_err();
        assert!(
            matches!(error, Error::LimitReached(_))
                && error.to_string().contains(&format!("limit of {limit}")),
            "{error}"
        );
        drop(connection);
        assert_eq!(sound(&mut tree).entries, 800);
        assert!(matches!(
            store.create_btree(2, &BTreeOptions::default(), [entry(limit + 1)]),
            Err(Error::LimitReached(_))
        ));
        assert!(matches!(store.btree(2), Err(Error::NotFound(_))));
    }
}

#[test]
fn a_queue_reuses_its_pages_while_several_threads_write() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory, &small().pool_bytes(256 << 10)).unwrap();
    let mut tree = store.create_btree(INDEX, &BTreeOptions::default(), []).unwrap();
    let mut sizes = Vec::new();
    for first in (0..200_000u64).step_by(10_000) {
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let mut connection = tree.connect();
                let rows = (first + writer..first + 10_000).step_by(4);
                scope.spawn(move || {
                    rows.for_each(|row| {
                        assert!(
                            connection.insert(&Key::new().integer(row as i64), row, &[]).unwrap()
                        )
                    })
                });
            }
        });
        tree.connect().vacuum(|row| row < first).unwrap();
        assert_eq!(sound(&mut tree).entries, 10_000);
        sizes.push(std::fs::metadata(directory.path().join("data-1")).unwrap().len());
    }
    assert!(sizes[19] <= 2 * sizes[2], "{sizes:?}");
    drop(tree);
    assert!(matches!(store.hash_index(INDEX), Err(Error::NotFound(_))));
    assert!(matches!(store.create_hash_index(INDEX, 75), Err(Error::AlreadyExists(_))));
}

/// Each cycle is a short-lived process. The queue's pages lie on both sides of some that stay.
#[test]
fn the_file_levels_off_over_many_openings() {
    let directory = tempfile::tempdir().unwrap();
    let entry = |row: u64| Entry::new(Key::new().integer(row as i64), row, [0; 100]);
    let open = || Store::open(&directory, &small()).unwrap();
    open().create_btree(INDEX, &BTreeOptions::default(), (0..10_000).map(entry)).unwrap();
    let mut sizes = Vec::new();
    for first in (10_000..).step_by(50).take(300) {
        let store = open();
        let mut tree = store.btree(INDEX).unwrap();
        let mut connection = tree.connect();
        for Entry { key, row, payload, .. } in (first..first + 50).map(entry) {
            assert!(connection.insert(&key, row, &payload).unwrap());
        }
        let oldest = if first == 10_000 { 0 } else { first - 50 };
        for Entry { key, row, .. } in (oldest..oldest + 50).map(entry) {
            assert!(connection.delete(&key, row).unwrap());
        }
        connection.vacuum(|_| false).unwrap();
        drop(connection);
        assert_eq!(sound(&mut tree).entries, 10_000);
        sizes.push(std::fs::metadata(directory.path().join("data-1")).unwrap().len());
    }
    assert_eq!(sizes[20], sizes[299], "{sizes:?}");
}

#[test]
fn spare_pages_outlive_an_opening_without_a_vacuum() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(&directory, &small()).unwrap();
    open().create_btree(INDEX, &BTreeOptions::default(), []).unwrap();
    for first in (0..2000).step_by(10) {
        let mut connection = open().btree(INDEX).unwrap().connect();
        for row in first..first + 10 {
            assert!(connection.insert(&Key::new().integer(row), row as u64, &[0; 100]).unwrap());
        }
    }
    let stats = sound(&mut open().btree(INDEX).unwrap());
    let pages = std::fs::metadata(directory.path().join("data-1")).unwrap().len() / 1024;
    // The metapage, a batch, and the one page that was left when the batch was added.
    assert!(pages <= stats.leaf_pages + stats.inner_pages + 18, "{pages} pages for {stats:?}");
}

#[test]
fn nearly_ascending_keys_fill_their_leaves() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory, &small()).unwrap();
    let mut tree = store.create_btree(INDEX, &BTreeOptions::default(), []).unwrap();
    let mut connection = tree.connect();
    for row in 0..20_000 {
        assert!(connection.insert(&Key::new().integer(row ^ 3), row as u64, &[]).unwrap());
    }
    drop(connection);
    let stats = sound(&mut tree);
    assert!(stats.leaf_bytes * 100 >= stats.leaf_pages * 1024 * 85, "{stats:?}");
}

#[test]
fn ascending_keys_extend_the_file_once_in_15_pages_or_fewer() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory, &small()).unwrap();
    let mut tree = store.create_btree(INDEX, &BTreeOptions::default(), []).unwrap();
    let mut connection = tree.connect();
    let mut sizes = Vec::new();
    for row in 0..10_000 {
        assert!(connection.insert(&Key::new().integer(row), row as u64, &[0; 100]).unwrap());
        sizes.push(std::fs::metadata(directory.path().join("data-1")).unwrap().len());
    }
    drop(connection);
    sizes.dedup();
    let extensions = sizes.len() as u64 - 1;
    let stats = sound(&mut tree);
    assert!(15 * extensions <= stats.leaf_pages + stats.inner_pages, "{extensions}: {stats:?}");
}

/// Each pair of keys differs only at the end, so only a cut between pairs has a short separator.
#[test]
fn separators_are_short_after_a_build_and_after_splits() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory, &small().page_size(8192).pool_bytes(4 << 20)).unwrap();
    let entry = |row: u64| {
        let pair = (row / 2 * 7919 % 5000) as i64;
        Entry::new(Key::new().integer(pair).bytes("x".repeat(200)).bool(row % 2 == 1), row, [])
    };
    for (id, built) in [(1, 10_000), (2, 0)] {
        let mut tree =
            store.create_btree(id, &BTreeOptions::default(), (0..built).map(entry)).unwrap();
        let mut connection = tree.connect();
        for Entry { key, row, .. } in (built..10_000).map(entry) {
            assert!(connection.insert(&key, row, &[]).unwrap());
        }
        drop(connection);
        // Whole keys would fit 36 to a node.
        let stats = sound(&mut tree);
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
    let store =
        Store::open(&directory, &Options::default().durability(Durability::Buffered)).unwrap();
    let loads: [(_, _, Box<dyn Iterator<Item = i64>>); 5] = [
        ("built", 2733, Box::new(split_mix_64())),
        ("ascending", 2733, Box::new(0..)),
        ("descending", 4902, Box::new((0..1_000_000).rev())),
        ("random", 3751, Box::new(split_mix_64())),
        ("10 distinct keys", 790, Box::new((0..10).cycle())),
    ];
    for ((name, postgres_leaves, keys), id) in loads.into_iter().zip(1..) {
        let mut entries =
            keys.zip(0..1_000_000).map(|(key, row)| Entry::new(Key::new().integer(key), row, []));
        let built = entries.by_ref().take(if name == "built" { usize::MAX } else { 0 });
        let mut tree = store.create_btree(id, &BTreeOptions::default(), built).unwrap();
        let mut connection = tree.connect();
        entries.for_each(|entry| assert!(connection.insert(&entry.key, entry.row, &[]).unwrap()));
        drop(connection);
        let stats = sound(&mut tree);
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
