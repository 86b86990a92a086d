//! A record with a good checksum cannot make redo fill the disk.

use latchwork::{Database, Error, Options, Result, Rule};
use latchwork_facade::disk::Disk;
use latchwork_harness::SimDisk;
use latchwork_lab::driver::PageClient;
use latchwork_proptests::{backup, open_database, open_sender, open_standby};
use latchwork_storage::page::FileId;

const FILE: u32 = 9;

fn options() -> Options {
    let mut options = Options::default().page_size(1024).pool_bytes(32 << 10);
    options.background_threads = false;
    options.log_segment_bytes(64 << 10).retained_log_bytes(u64::MAX)
}

/// Recovers a log that formats this page, of a file that is not there.
fn recover(page: u32, then: fn(&Database)) -> (Result<Database>, SimDisk) {
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &options()).unwrap();
    let pages = PageClient::new(database.engine());
    pages.create((FILE, page)).and_then(|()| pages.append((FILE, page), 7)).unwrap();
    then(&database);
    database.sync().unwrap();
    let crashed = disk.copy();
    let _ = crashed.remove("data-9");
    (open_database(crashed.clone(), &options()), crashed)
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Damaged(it) if it.rule == Rule::RecordApplies && it.page == Some(2000))
}

#[test]
fn recovery_extends_a_file_to_a_near_page_and_refuses_a_far_one() {
    let recovered = recover(1000, |_| ()).0.unwrap();
    assert_eq!(PageClient::new(recovered.engine()).values((FILE, 1000)).unwrap(), [7]);
    let (refused, disk) = recover(2000, |_| ());
    assert!(refused.is_err_and(|error| is_refusal(&error)));
    assert_eq!(disk.peek("data-9"), None);
}

#[test]
fn a_far_page_is_no_damage_in_a_file_that_was_removed_afterwards() {
    let (recovered, disk) =
        recover(2000, |database| database.engine().remove_file(FileId(FILE)).unwrap());
    assert_eq!((recovered.err().map(|error| error.to_string()), disk.peek("data-9")), (None, None));
}

#[test]
fn a_standby_refuses_a_far_page_at_once() {
    let disk = SimDisk::default();
    let copy = SimDisk::default();
    let database = open_database(disk.clone(), &options()).unwrap();
    backup(disk.clone(), &copy).unwrap();
    let mut standby = open_standby(copy.clone(), &options()).unwrap();
    PageClient::new(database.engine()).create((FILE, 2000)).and_then(|()| database.sync()).unwrap();
    let mut stream = Vec::new();
    open_sender(disk, Some(standby.position())).unwrap().send(&mut stream).unwrap();
    assert!(standby.receive(&stream[..]).is_err_and(|error| is_refusal(&error)));
    assert_eq!(copy.peek("data-9"), None);
}
