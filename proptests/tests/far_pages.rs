//! A record with a good checksum cannot make redo fill the disk.

use latchwork::internals::{self, Pages, open_store};
use latchwork::{Error, Options, Result, Rule, Store};
use latchwork_facade::disk::Disk;
use latchwork_harness::SimDisk;

const FILE: u32 = 9;

fn options() -> Options {
    let mut options = Options::default().page_size(1024).pool_bytes(32 << 10);
    internals::tuning(&mut options).background_threads = false;
    options.log_segment_bytes(64 << 10).retained_log_bytes(u64::MAX)
}

/// Recovers a log that formats this page, of a file that is not there.
fn recover(page: u32, then: fn(&Store)) -> (Result<Store>, SimDisk) {
    let disk = SimDisk::default();
    let store = open_store(disk.clone(), &options()).unwrap();
    let pages = Pages::of(&store);
    pages.create((FILE, page)).and_then(|()| pages.append((FILE, page), 7)).unwrap();
    then(&store);
    store.sync().unwrap();
    let crashed = disk.copy();
    let _ = crashed.remove("data-9");
    (open_store(crashed.clone(), &options()), crashed)
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Damaged(it) if it.rule == Rule::RecordApplies && it.page == Some(2000))
}

#[test]
fn recovery_extends_a_file_to_a_near_page_and_refuses_a_far_one() {
    assert_eq!(Pages::of(&recover(1000, |_| ()).0.unwrap()).values((FILE, 1000)).unwrap(), [7]);
    let (refused, disk) = recover(2000, |_| ());
    assert!(refused.is_err_and(|error| is_refusal(&error)));
    assert_eq!(disk.peek("data-9"), None);
}

#[test]
fn a_far_page_is_no_damage_in_a_file_that_was_removed_afterwards() {
    let (recovered, disk) = recover(2000, |store| internals::remove_file(store, FILE).unwrap());
    assert_eq!((recovered.err().map(|error| error.to_string()), disk.peek("data-9")), (None, None));
}

#[test]
fn a_standby_refuses_a_far_page_at_once() {
    let disk = SimDisk::default();
    let copy = SimDisk::default();
    let store = open_store(disk.clone(), &options()).unwrap();
    internals::backup(disk.clone(), &copy).unwrap();
    let mut standby = internals::open_standby(copy.clone(), &options()).unwrap();
    Pages::of(&store).create((FILE, 2000)).and_then(|()| store.sync()).unwrap();
    let mut stream = Vec::new();
    internals::open_sender(disk, Some(standby.position())).unwrap().send(&mut stream).unwrap();
    assert!(standby.receive(&stream[..]).is_err_and(|error| is_refusal(&error)));
    assert_eq!(copy.peek("data-9"), None);
}
