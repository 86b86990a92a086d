//! One test for each written rule.

use std::collections::BTreeSet;

use super::survivors::survivor_sets;
use super::*;
use crate::{Checker, Scenario};

fn contents(disk: &SimDisk, name: &str) -> Option<Vec<u8>> {
    let mut bytes = vec![0; 4096];
    let count = disk.open(name, Mode::Read).ok()?.read_at(0, &mut bytes).unwrap();
    Some(bytes[..count].to_vec())
}

/// A disk with one durable file, `data`, of two sectors of ones.
fn durable_file() -> (SimDisk, Box<dyn File>) {
    let disk = SimDisk::default();
    let file = disk.open("data", Mode::Create).unwrap();
    file.write_at(0, &[1; 1024]).unwrap();
    file.sync().unwrap();
    disk.sync_names().unwrap();
    (disk, file)
}

fn after_many_power_losses<T: Ord>(disk: &SimDisk, observe: impl Fn(&SimDisk) -> T) -> Vec<T> {
    let seen = (0..200).map(|seed| observe(&disk.copy().after_power_loss(Survivors::Mixed(seed))));
    seen.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn syncing_a_file_does_not_sync_its_name_nor_the_reverse() {
    for (syncs_file, expected) in [(true, None), (false, Some(Vec::new()))] {
        let disk = SimDisk::default();
        let file = disk.open("data", Mode::Create).unwrap();
        file.write_at(0, b"x").unwrap();
        if syncs_file { file.sync() } else { disk.sync_names() }.unwrap();
        assert_eq!(contents(&disk, "data"), Some(b"x".to_vec()));
        assert_eq!(contents(&disk.after_power_loss(Survivors::None), "data"), expected);
    }
}

#[test]
fn each_sector_holds_any_of_its_unsynced_contents() {
    let (disk, file) = durable_file();
    file.write_at(0, &[2; 1024]).unwrap();
    file.write_at(0, &[3; 512]).unwrap();
    let sectors = after_many_power_losses(&disk, |disk| {
        let bytes = contents(disk, "data").unwrap();
        assert!(bytes.chunks(512).all(|sector| sector.iter().all(|&byte| byte == sector[0])));
        (bytes[0], bytes[512])
    });
    assert_eq!(sectors, [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (3, 2)]);
}

#[test]
fn a_length_and_its_bytes_arrive_separately() {
    let (disk, file) = durable_file();
    file.write_at(1024, &[2]).unwrap();
    let tails =
        after_many_power_losses(&disk, |disk| contents(disk, "data").unwrap()[1024..].to_vec());
    assert_eq!(tails, [vec![], vec![0], vec![2]]);
}

#[test]
fn a_renaming_is_atomic_but_may_be_lost() {
    let (disk, _) = durable_file();
    disk.open("new", Mode::Create).unwrap();
    disk.rename("new", "data").unwrap();
    let sizes =
        after_many_power_losses(&disk, |disk| contents(disk, "data").map(|bytes| bytes.len()));
    assert_eq!(sizes, [Some(0), Some(1024)]);
}

#[test]
fn errors_strike_once_or_for_good_and_may_tear_a_write() {
    for (fault, recovers) in [(Fault::ErrorOnce, true), (Fault::ErrorForGood, false)] {
        let (disk, file) = durable_file();
        disk.inject(fault, 1);
        file.size().unwrap();
        assert!(file.write_at(0, &[2; 4]).is_err());
        assert_eq!(file.size().is_ok(), recovers);
        disk.heal();
        assert_eq!(contents(&disk, "data").unwrap()[..4], [2, 2, 1, 1]);
    }
}

#[test]
fn a_failed_sync_loses_the_data_and_the_next_one_succeeds() {
    for (fault, still_read) in [(Fault::ErrorOnce, 2), (Fault::SyncErrorEvicts, 1)] {
        let (disk, file) = durable_file();
        file.write_at(0, &[2]).unwrap();
        disk.inject(fault, 0);
        assert!(file.sync().is_err());
        file.sync().unwrap();
        assert_eq!(contents(&disk, "data").unwrap()[0], still_read);
        assert_eq!(contents(&disk.after_power_loss(Survivors::All), "data").unwrap()[0], 1);
    }
}

#[test]
fn a_failed_sync_is_reported_once_to_each_handle_that_was_open() {
    let (disk, writer) = durable_file();
    let reader = disk.open("data", Mode::Read).unwrap();
    disk.inject(Fault::ErrorOnce, 0);
    assert!(reader.sync().is_err());
    disk.open("data", Mode::Write).unwrap().sync().unwrap();
    assert!(writer.sync().is_err());
    writer.sync().unwrap();
}

#[test]
fn a_full_disk_only_stops_growth() {
    let (disk, file) = durable_file();
    disk.inject(Fault::Full, 0);
    assert_eq!(file.allocate(2048).unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert!(file.write_at(1024, &[2]).is_err());
    assert!(disk.open("other", Mode::Create).is_err());
    file.write_at(0, &[2]).unwrap();
    file.sync().unwrap();
}

#[test]
fn a_capacity_is_filled_to_the_last_byte_and_freed_space_is_used_again() {
    let (disk, file) = durable_file();
    let other = disk.open("other", Mode::Create).unwrap();
    disk.set_capacity(Some(1500));
    assert_eq!(other.allocate(1000).unwrap_err().kind(), io::ErrorKind::StorageFull);
    assert_eq!((other.size().unwrap(), disk.struck()), (476, Some(Fault::Full)));
    assert!(disk.after_power_loss(Survivors::All).open("third", Mode::Create).is_err());
    disk.heal();

    file.truncate(1000).unwrap();
    assert!(other.write_at(476, &[2; 100]).is_err());
    assert_eq!(other.size().unwrap(), 500);
    disk.remove("data").unwrap();
    assert!(other.allocate(501).is_err(), "the removed file is still open");
    drop(file);
    other.allocate(1500).unwrap();
}

#[test]
fn descriptors_run_out_until_one_is_closed_but_an_owner_can_sync_the_names() {
    let (disk, file) = durable_file();
    disk.limit_descriptors(Some(1));
    let refusal = disk.open("data", Mode::Read).err().unwrap();
    assert!(latchwork_facade::disk::is_out_of_descriptors(&refusal));
    assert!(disk.list().is_err() && disk.sync_names().is_err());
    let _owner = disk.try_own().unwrap();
    disk.sync_names().unwrap();
    drop(file);
    disk.open("data", Mode::Read).unwrap();
}

#[test]
fn a_truncation_or_an_exchange_is_kept_or_lost_whole() {
    let (disk, file) = durable_file();
    disk.open("empty", Mode::Create).unwrap();
    disk.sync_names().unwrap();
    file.truncate(10).unwrap();
    disk.exchange("data", "empty").unwrap();
    let sizes = after_many_power_losses(&disk, |disk| {
        ["data", "empty"].map(|name| contents(disk, name).unwrap().len())
    });
    assert_eq!(sizes, [[0, 10], [0, 1024], [10, 0], [1024, 0]]);
}

#[test]
fn a_killed_process_leaves_its_writes_unsynced_and_writes_no_more() {
    let (disk, file) = durable_file();
    file.write_at(0, &[2]).unwrap();
    let restarted = disk.after_restart();
    assert!(file.sync().is_err());
    assert_eq!(contents(&restarted, "data").unwrap()[0], 2);
    assert_eq!(contents(&restarted.after_power_loss(Survivors::None), "data").unwrap()[0], 1);
}

#[test]
fn the_explored_survivors_give_any_two_changes_all_four_fates() {
    for changes in 2..40 {
        let sets = survivor_sets(changes, 7);
        for (first, second) in
            (0..changes).flat_map(|first| (0..first).map(move |second| (first, second)))
        {
            assert_eq!(
                BTreeSet::from_iter(sets.iter().map(|set| (set[first], set[second]))).len(),
                4
            );
        }
    }
}

/// Returns all that a read of four ones can give while the middle two are overwritten with twos.
fn racing_reads(handle: fn(&SimDisk) -> SimDisk, checker: Checker) -> Vec<[u8; 4]> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let results = Arc::clone(&seen);
    let race = move || {
        let (disk, writer) = durable_file();
        let reader = handle(&disk).open("data", Mode::Read).unwrap();
        let mut bytes = [0; 4];
        latchwork_facade::thread::scope(|scope| {
            scope.spawn(|| writer.write_at(0, &[1, 1, 2, 2, 1, 1, 2, 2]).unwrap());
            reader.read_at(1, &mut bytes).unwrap();
        });
        results.lock().unwrap().insert(bytes);
    };
    Scenario::of("racing-reads", race).dfs(2).crash(2).run_here(checker);
    Vec::from_iter(seen.lock().unwrap().iter().copied())
}

#[test]
fn a_read_that_races_with_a_write_can_see_either_half_of_it() {
    let [old, new] = [[1, 1, 1, 1], [1, 2, 2, 1]];
    let [first, second] = [[1, 2, 1, 1], [1, 1, 2, 1]];
    assert_eq!(racing_reads(SimDisk::clone, Checker::ShuttleDfs), [old, new]);
    assert_eq!(racing_reads(SimDisk::with_torn_reads, Checker::ShuttleDfs), [old, first, new]);
    assert_eq!(racing_reads(SimDisk::with_torn_reads, Checker::Crash), [old, second, first, new]);
}
