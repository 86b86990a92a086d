//! The ways in which a B-tree gets pages for its splits must all make the same tree.

use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_lab::variants::Variant;
use latchwork_storage::index::btree::{BTreeStats, BuildOptions};

use crate::{INDEX, full_size, open};

/// Makes unique inserts, many of which are refused. Returns the tree's shape and its page visits.
fn grow(variant: &str) -> (BTreeStats, u64) {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &full_size());
    let options = BuildOptions { items_per_node: 8, ..BuildOptions::default() };
    let mut tree = TreeDriver::create(&engine, INDEX, &options, []).unwrap();
    tree.set_allocation(Variant::named(variant).unwrap().tree_allocation());
    let mut client = tree.connect();
    client.reseed(0);
    let mut random = fastrand::Rng::with_seed(0);
    let mut is_present = [false; 1000];
    for row in 0..2000 {
        let key = random.usize(..is_present.len());
        let went_in = client.insert_unique(&Key::new().integer(key as i64), row, &[], |_| true);
        assert_eq!(went_in.unwrap(), !std::mem::replace(&mut is_present[key], true));
    }
    let (stats, damage) = tree.check().unwrap();
    assert_eq!(damage, []);
    (stats, client.handle.session.page_visits())
}

#[test]
fn each_design_makes_the_same_tree_and_releasing_visits_more_pages() {
    let (shipped, _) = grow("split-from-reserve");
    let (under_latch, visits_under_latch) = grow("split-under-latch");
    let (after_release, visits_after_release) = grow("split-after-release");
    assert!(shipped.levels > 2, "{shipped:?}");
    assert_eq!([under_latch, after_release], [shipped; 2]);
    assert!(visits_after_release > visits_under_latch);
}
