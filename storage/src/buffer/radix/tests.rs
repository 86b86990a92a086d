//! Single-threaded tests of the radix mapping, against an ordered map and for its use of memory.

use super::*;

fn page(file: u32, number: u32) -> PageId {
    FileId(file).page(PageNumber(number))
}

#[test]
fn it_behaves_as_an_ordered_map() {
    const FRAMES: u32 = 200;
    for bits in 1..=6 {
        let table = RadixTable::new(FRAMES as usize, bits, 2);
        let mut model = BTreeMap::new();
        let mut random = fastrand::Rng::with_seed(bits.into());
        let mut trees = TreeCache::default();
        let mut free: Vec<_> = (0..FRAMES).map(FrameId).collect();
        for _ in 0..5000 {
            let near = [0, 4000, 1 << 20, u32::MAX - 99][random.usize(..4)];
            let id = page(random.u32(..3), near + random.u32(..100));
            let mut entry = table.lock(id);
            assert_eq!(entry.frame(), model.get(&id).copied());
            if let Some(frame) = model.remove(&id) {
                entry.unlink(frame);
                free.push(frame);
            } else if let Some(frame) = free.pop() {
                entry.link(frame);
                model.insert(id, frame);
            }
            drop(entry);
            assert_eq!(trees.guess(&table, id), model.get(&id).copied());
            let count = random.u32(1..=64);
            let is_missing = |&n: &u32| {
                id.number.0.checked_add(n).is_none_or(|n| !model.contains_key(&page(id.file.0, n)))
            };
            assert_eq!(
                trees.missing(&table, id, count),
                (0..count).filter(is_missing).map(|n| 1 << n).sum::<u64>()
            );
            let rest =
                model.range(id..=page(id.file.0, u32::MAX)).map(|(&page, &frame)| (frame, page));
            assert_eq!(table.mapped_from(id), Vec::from_iter(rest));
        }
        assert_eq!(table.check(&mut |entries| assert_eq!(entries.len(), model.len())), []);
        model.iter().for_each(|(&page, &frame)| table.lock(page).unlink(frame));
        assert_eq!(table.nodes.in_use(), 0);
    }
}

#[test]
fn its_memory_follows_what_is_cached_and_not_the_length_of_the_file() {
    const FRAMES: u32 = 1024;
    let bytes_after_scanning = |pages: u32| {
        let table = RadixTable::new(FRAMES as usize, 6, 1);
        for number in 0..pages {
            if let Some(old) = number.checked_sub(FRAMES) {
                table.lock(page(1, old)).unlink(FrameId(number % FRAMES));
            }
            table.lock(page(1, number)).link(FrameId(number % FRAMES));
        }
        table.bytes()
    };
    // A window that slides can straddle one more node on each level, and the tree gets taller.
    assert!(bytes_after_scanning(500 * FRAMES) < bytes_after_scanning(FRAMES) * 3 / 2);
}

#[test]
fn every_frame_can_have_a_path_of_its_own() {
    let table = RadixTable::new(64, 6, 1);
    (0..64).for_each(|n| table.lock(page(n, u32::MAX)).link(FrameId(n)));
    assert_eq!(table.nodes.in_use(), 64 * 6);
}
