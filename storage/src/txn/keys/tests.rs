//! Tests that compare a key set with a plain list of the keys that were added to it.

use super::*;

const PARTS: [KeySpace; 3] =
    [KeySpace::Rows, KeySpace::Index(FileId(4)), KeySpace::Index(FileId(5))];

type TestKey = (TableId, KeySpace, u8);

fn all_keys() -> impl Iterator<Item = TestKey> {
    (1..4)
        .flat_map(|table| PARTS.map(|part| (TableId(table), part)))
        .flat_map(|(table, part)| (0..60).map(move |key| (table, part, key)))
}

/// Fills a set at random. Returns the keys that were added, and the keys that the set then holds.
fn fill(seed: u64, max_bytes: usize) -> [Vec<TestKey>; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut set = KeySet::new(max_bytes);
    let mut added = Vec::new();
    for _ in 0..random.usize(..40) {
        let table = TableId(random.u32(1..4));
        let part = PARTS[random.usize(..3)];
        let first = random.u8(..50);
        let end = first + random.u8(1..10);
        let kind = random.u8(..40);
        match kind {
            0 => set.add(KeyRange::all_of(table, KeySpace::Whole)),
            1..4 => set.add(KeyRange::new(table, part, &[first], None)),
            4..15 => set.add(KeyRange::new(table, part, &[first], Some(&[end]))),
            _ => set.add_key(table, part, &[first]),
        }
        added.extend(all_keys().filter(|key| match kind {
            _ if key.0 != table => false,
            0 => true,
            1..4 => key.1 == part && key.2 >= first,
            4..15 => key.1 == part && (first..end).contains(&key.2),
            _ => key.1 == part && key.2 == first,
        }));
        assert!(set.size() <= max_bytes.max(1000));
    }
    added.sort();
    added.dedup();
    let set = set.sort();
    let held = all_keys().filter(|&(table, part, key)| {
        let bounds = [key, 0];
        let range = KeyRange::new(table, part, &bounds[..1], Some(&bounds));
        assert_eq!(set.overlaps(range), set.covers(range));
        set.overlaps(range)
    });
    [added, held.collect()]
}

#[test]
fn within_its_limit_a_set_has_exactly_the_keys_that_were_added() {
    for [added, held] in (0..200).map(|seed| fill(seed, 1 << 20)) {
        assert_eq!(added, held);
    }
}

#[test]
fn coarsening_adds_keys_and_loses_none() {
    let mut extra_keys = 0;
    for [added, held] in (0..200).map(|seed| fill(seed, seed as usize * 3)) {
        assert!(added.iter().all(|key| held.contains(key)));
        extra_keys += held.len() - added.len();
    }
    assert!(extra_keys > 0);
}

#[test]
fn a_very_long_key_is_found_by_its_start() {
    let key = |last| [&[5; MAX_KEY_BYTES - 1][..], &[last], &[0xff; 100_000]].concat();
    let set_of = |last| {
        let mut set = KeySet::new(1 << 20);
        set.add_key(TableId(1), PARTS[1], &key(last));
        assert!(set.size() < 3 * MAX_KEY_BYTES);
        set.into_sorted()
    };
    let meet = |a, b| set_of(a).overlaps(set_of(b).keys().ranges().next().unwrap());
    assert_eq!([meet(1, 1), meet(0xff, 0xff), meet(1, 2), meet(2, 1)], [true, true, false, false]);
}
