//! The buffer mappings that manage their own links and slots, against a map from the library.

use std::collections::BTreeMap;

use latchwork_lab::chained_table::ChainedTable;
use latchwork_lab::driver::page_id;
use latchwork_lab::variants::doubly_linked::BackLink;
use latchwork_lab::variants::open_addressed::OpenTable;
use latchwork_lab::variants::stored_hash::StoredHash;
use latchwork_storage::buffer::Mapping;
use latchwork_storage::buffer::frame::FrameId;

/// So few that chains are long, and that probes wrap round and make their arrays grow.
const FRAMES: usize = 8;
const PARTITIONS: usize = 2;

fn agrees_with_a_map(table: &dyn Mapping) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = BTreeMap::new();
    let mut free = Vec::from_iter((0..FRAMES as u32).map(FrameId));
    for _ in 0..20_000 {
        let page = page_id((random.u32(1..4), random.u32(..8)));
        let mut entry = table.lock_entry(page);
        assert_eq!(entry.frame(), model.get(&page).copied());
        if let Some(frame) = model.remove(&page) {
            entry.unlink(frame);
            free.push(frame);
        } else if let Some(frame) = free.pop() {
            entry.link(frame);
            model.insert(page, frame);
        }
        drop(entry);
        let mut listed = Vec::new();
        assert_eq!(table.check(&mut |entries| listed = entries.to_vec()), []);
        listed.sort_by_key(|&(_, page)| page);
        assert_eq!(listed, Vec::from_iter(model.iter().map(|(&page, &frame)| (frame, page))));
    }
}

#[test]
fn doubly_linked() {
    agrees_with_a_map(&ChainedTable::<BackLink>::new(FRAMES, PARTITIONS));
}

#[test]
fn stored_hash() {
    agrees_with_a_map(&ChainedTable::<StoredHash>::new(FRAMES, PARTITIONS));
}

#[test]
fn open_addressed() {
    agrees_with_a_map(&OpenTable::new(FRAMES, PARTITIONS));
}
