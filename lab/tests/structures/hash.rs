//! What a hash index does when its caller panics, or when it cannot split.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork_lab::driver::HashDriver;
use latchwork_storage::damage::Rule;
use latchwork_storage::error::Error;

use crate::{INDEX, new_hash_index, open, small};

fn insert(index: &HashDriver, rows: Range<u64>) {
    let mut client = index.connect();
    rows.for_each(|row| client.insert(&row.to_le_bytes(), row).unwrap());
    client.close().unwrap();
}

#[test]
fn a_panic_in_a_callback_leaves_the_index_usable() {
    let directory = tempfile::tempdir().unwrap();
    let engine = open(&directory, &small());
    let index = new_hash_index(&engine);
    insert(&index, 0..500);
    let vacuum = || index.connect().vacuum(|row| row == 250 && panic!("in the callback"));
    assert!(catch_unwind(AssertUnwindSafe(vacuum)).is_err());
    insert(&index, 500..600);
    assert_eq!(index.check().unwrap(), []);
    let mut client = index.connect();
    let is_found = |row: &u64| client.lookup(&row.to_le_bytes()).unwrap().contains(row);
    assert!((0..700).filter(is_found).eq(0..600));
}

#[test]
fn closing_reports_the_damage_that_keeps_a_bucket_from_splitting() {
    let directory = tempfile::tempdir().unwrap();
    insert(&new_hash_index(&open(&directory, &small())), 0..1000);
    let path = directory.path().join("data-1");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[2 * 1024 + 500] ^= 2;
    std::fs::write(path, bytes).unwrap();

    let engine = open(&directory, &small());
    let mut client = HashDriver::open(&engine, INDEX).unwrap().connect();
    (1000..5000u64).for_each(|row| _ = client.insert(&row.to_le_bytes(), row));
    let Err(Error::Damaged(damage)) = client.close() else { panic!("no damage was reported") };
    assert_eq!((damage.file.as_str(), damage.rule), ("data-1", Rule::Checksum));
}
