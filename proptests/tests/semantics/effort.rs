//! What work costs in disk reads, log records and memory. A wrong answer here gives the right rows.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork::{Connection, Index, Query};
use latchwork_facade::disk::{DiskOperation, FileOperation, Hook, HookedDisk};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::{Key, TreeDriver, page_id, records};
use latchwork_lab::fill::EvenFill;
use latchwork_proptests::{log_end, open_database};
use latchwork_storage::buffer::frame::FrameId;
use latchwork_storage::buffer::{MappingEntry, RadixTable, TreeCache};
use latchwork_storage::config::Tuning;
use latchwork_storage::index::btree::{BTreeEntry, BuildOptions};

use crate::support::{cases, count, fill, filter, open, pick, quiet_options};

/// Counts the reads of one file.
struct ReadCounter {
    file: &'static str,
    reads: Arc<AtomicU64>,
}

impl Hook for ReadCounter {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        if let DiskOperation::File(name, FileOperation::Read(_)) = operation
            && *name == self.file
        {
            self.reads.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

#[test]
fn a_pass_over_a_cold_file_reads_many_pages_at_a_time() {
    let disk = SimDisk::default();
    let options = quiet_options().page_size(1024);
    let mut connection = open(&disk, &options).connect();
    fill(&mut connection, &[], &vec![Vec::new(); 2900]);
    connection.create_index("t", &Index::hash("hash").on("id")).unwrap();
    connection.retrying(|it| it.delete_where(&filter("id % 2 = 0"))).unwrap();
    drop(connection);
    type Pass = fn(&mut Connection);
    let passes: [(_, Pass); 4] = [
        ("data-2", |it| assert_eq!(count(it, &Query::new("t")).unwrap(), 1450)),
        ("data-2", |it| it.vacuum().unwrap()),
        ("data-4", |it| assert_eq!(it.check().unwrap(), [])),
        ("data-4", |it| it.vacuum().unwrap()),
    ];
    for (number, (file, pass)) in passes.into_iter().enumerate() {
        let reads = Arc::new(AtomicU64::new(0));
        let watched = HookedDisk::new(disk.copy(), ReadCounter { file, reads: Arc::clone(&reads) });
        pass(&mut open_database(watched, &options).unwrap().connect());
        let reads = reads.load(Relaxed);
        let pages = disk.peek(file).unwrap().len() as u64 / 1024;
        assert!((1..pages / 3).contains(&reads), "pass {number}: {reads} for {pages} pages");
    }
}

#[test]
fn rows_that_are_inserted_together_are_counted_together() {
    cases(4, |rng, _| {
        let database = open(&SimDisk::default(), &quiet_options());
        let mut connection = database.connect();
        let rows = rng.i64(2..16);
        fill(&mut connection, &[], &[]);
        connection.create_index("t", &Index::hash("hash").on("id")).unwrap();
        let start = log_end(&database);
        connection.retrying(|it| it.insert_all("t", 0..rows)).unwrap();
        database.sync().unwrap();
        let edits = records(database.engine(), start).unwrap().into_iter().flat_map(|it| it.edits);
        let counts = edits.map(|it| it.description).filter(|it| it.starts_with("AddCount"));
        assert_eq!(Vec::from_iter(counts), [format!("AddCount({rows})")]);
    });
}

#[test]
fn a_crash_makes_one_vacuum_due_and_no_more() {
    let disk = SimDisk::default();
    let options = quiet_options().auto_vacuum(true);
    let database = open(&disk, &options);
    fill(&mut database.connect(), &[], &vec![Vec::new(); 10]);
    database.connect().create_index("t", &Index::btree("i").on("id")).unwrap();
    database.sync().unwrap();
    let disk = disk.after_restart();
    let entries_after_deleting = |id: u8| {
        let database = open(&disk, &options);
        let mut connection = database.connect();
        connection.retrying(|it| it.delete_where(&filter(format!("id = {id}")))).unwrap();
        database.table_layer().vacuum_step(&|| false).unwrap();
        connection.stats().unwrap()[0].indexes[0].entries
    };
    assert_eq!([0, 1].map(entries_after_deleting), [9, 9]);
}

#[test]
fn transactions_are_forgotten_whenever_an_eighth_of_the_ring_has_piled_up() {
    const EIGHTH: u64 = (1 << 12) / 8;
    let database = open(&SimDisk::default(), &quiet_options().auto_vacuum(true));
    let mut connection = database.connect();
    fill(&mut connection, &[], &[]);
    let known = Vec::from_iter((0..3 * EIGHTH as i64).map(|id| {
        connection.retrying(|it| it.insert("t", id)).unwrap();
        database.table_layer().vacuum_step(&|| false).unwrap();
        let known = database.engine().registry.known();
        known.end.0 - known.start.0
    }));
    let peaks = known.windows(2).filter(|pair| pair[1] < pair[0]).map(|pair| pair[0]);
    assert_eq!(Vec::from_iter(peaks), [EIGHTH - 1; 3]);
}

#[test]
fn the_page_table_knows_what_is_missing_and_reuses_its_nodes() {
    const FRAMES: u32 = 24;
    cases(4, |rng, _| {
        let tuning = Tuning::default();
        let table = RadixTable::new(FRAMES as usize, tuning.radix_bits, tuning.mapping_partitions);
        let mut trees = TreeCache::default();
        let mut cached = BTreeMap::new();
        let mut bytes = Vec::new();
        let spread = pick(rng, &[40, 5000, 1 << 30]);
        for _ in 0..20 {
            while cached.len() < FRAMES as usize {
                let page = (1, rng.u32(..spread));
                let frame = FrameId(cached.len() as u32);
                cached.entry(page).or_insert_with(|| {
                    table.lock(page_id(page)).link(frame);
                    frame
                });
            }
            while let Some((page, frame)) = cached.pop_last() {
                assert_eq!(trees.guess(&table, page_id(page)), Some(frame));
                table.lock(page_id(page)).unlink(frame);
                let first = page.1 & !7;
                let missing = (0..8).filter(|n| !cached.contains_key(&(1, first + n)));
                let expected: u64 = missing.map(|n| 1 << n).sum();
                assert_eq!(trees.missing(&table, page_id((1, first)), 8), expected);
            }
            bytes.push(table.bytes());
        }
        assert!(bytes[19] <= 2 * bytes[0], "{bytes:?}");
    });
}

#[test]
fn a_busy_connection_guesses_the_leaf_of_every_key() {
    cases(6, |rng, _| {
        let first = rng.i64(1 << 20..1 << 40);
        let step = rng.i64(1..9);
        let rows = rng.i64(100..4000);
        let key = |n: i64| Key::new().integer(first + n * step);
        let database = open(&SimDisk::default(), &quiet_options().page_size(1024));
        let entries = (0..rows).map(|n| BTreeEntry::new(key(n).0, n as u64, [0; 20]));
        let options = BuildOptions { fill: &EvenFill, ..BuildOptions::default() };
        let tree = TreeDriver::create(database.engine(), 1, &options, entries).unwrap();
        let leaves = tree.check().unwrap().0.leaf_pages as usize;
        let connection = tree.connect();
        let guess = |key: Key| connection.handle.cached_leaf(&key.0);
        assert_eq!(guess(key(0)), None, "one search is not worth a copy");
        assert!((0..1000).any(|_| guess(key(0)).is_some()));
        connection.handle.set_searches_per_copy(0);
        let guesses = Vec::from_iter((0..rows).map(|n| guess(key(n))));
        let runs = Vec::from_iter(guesses.chunk_by(|a, b| a == b).map(<[_]>::len));
        assert_eq!(runs.len(), leaves, "{runs:?}");
        assert!(runs[..leaves - 1].iter().all(|run| run.abs_diff(runs[0]) <= 2), "{runs:?}");
        let beyond = [0, i64::MAX].map(|it| guess(Key::new().integer(it)));
        assert_eq!(beyond, [guesses[0], guesses[rows as usize - 1]]);
    });
}
