//! How many pages a query reads. The pool holds only a few, so most visits to a page are reads of
//! the disk, and are counted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork::serde_json::json;
use latchwork::{Index, Query, Transaction, Type, Value};
use latchwork_facade::disk::{DiskOperation, FileOperation, Hook, HookedDisk};
use latchwork_harness::SimDisk;
use latchwork_proptests::open_database;

use crate::generate::array_of;
use crate::support::{fill, filter, ids, open, quiet_options};

const PAGE_BYTES: usize = 1024;
const ROWS: i64 = 5000;

struct PageCounter(Arc<AtomicU64>);

impl Hook for PageCounter {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        if let DiskOperation::File(_, FileOperation::Read(bytes)) = operation {
            self.0.fetch_add((bytes.end - bytes.start) / PAGE_BYTES as u64, Relaxed);
        }
        Ok(())
    }
}

/// A closed database with the table `t`, in which `one` is always 1, `skewed` is 0 in all rows but
/// the first ten, and `shuffled` holds the ids in another order.
struct Sample(SimDisk);

impl Sample {
    fn new(rows: i64, indexes: &[Index]) -> Self {
        let mut columns = Vec::from(["one", "skewed", "shuffled"].map(|it| (it, Type::Integer)));
        columns.extend([("tags", array_of(Type::Integer)), ("doc", Type::Json)]);
        let row = |id: i64| {
            let doc = json!({"sku": id, "is_on_sale": true, "user": {"id": id}});
            // Only row 0 has both -2 and -3.
            let tags = vec![-1, -2 - id % 2, if id == 0 { -3 } else { id }];
            let numbers = [1, i64::from(id < 10), id * 1777 % rows].map(Value::from);
            [&numbers[..], &[tags.into(), doc.into()]].concat()
        };
        let disk = SimDisk::default();
        let mut connection = open(&disk, &quiet_options().page_size(PAGE_BYTES)).connect();
        fill(&mut connection, &columns, &Vec::from_iter((0..rows).map(row)));
        drop(connection);
        Self(disk).with(indexes)
    }

    fn with(&self, indexes: &[Index]) -> Self {
        let disk = self.0.copy();
        let mut connection = open(&disk, &quiet_options()).connect();
        indexes.iter().for_each(|index| connection.create_index("t", index).unwrap());
        Self(disk)
    }

    fn pages_for(&self, read: impl FnOnce(&Transaction<'_>)) -> u64 {
        let pages = Arc::new(AtomicU64::new(0));
        let disk = HookedDisk::new(self.0.copy(), PageCounter(Arc::clone(&pages)));
        let database = open_database(disk, &quiet_options().pool_bytes(32 * PAGE_BYTES)).unwrap();
        let mut connection = database.connect();
        let transaction = connection.begin().unwrap();
        let before = pages.load(Relaxed);
        read(&transaction);
        pages.load(Relaxed) - before
    }

    #[track_caller]
    fn pages_to_count(&self, query: &Query, rows: u64) -> u64 {
        self.pages_for(|it| assert_eq!(it.count(query).unwrap(), rows, "{query:?}"))
    }
}

#[test]
fn a_rare_element_is_found_without_reading_the_common_ones() {
    let indexes = [Index::inverted("doc").on("doc"), Index::inverted("tags").on("tags")];
    let samples = [2 * ROWS / 10, 2 * ROWS].map(|rows| Sample::new(rows, &indexes));
    for (sql, rows) in [
        (r#"doc @> '{"user": {"id": 77}}'"#, 1),
        (r#"doc @> '{"sku": 77, "is_on_sale": true}'"#, 1),
        (r#"doc @> '{"sku": -1, "is_on_sale": true}'"#, 0),
        (r#"doc @> '{"sku": 7, "is_on_sale": true}' OR doc @> '{"sku": 8, "user": {}}'"#, 2),
        ("tags @> '{-1,-3,77}'", 1),
        ("tags @> '{-1,-3}' AND tags && '{77,79}'", 2),
    ] {
        let [small, large] = samples.each_ref().map(|it| it.pages_to_count(&filter(sql), rows));
        assert!(large <= 2 * small, "{sql}: {small} pages, and {large} at ten times the size");
    }
}

#[test]
fn another_index_does_not_double_the_pages_of_a_selective_query() {
    let table = Sample::new(ROWS, &[]);
    let tree = |column: &str| Index::btree(column).on(column);
    let hash = |column: &str| Index::hash(column).on(column);
    let inverted = |column: &str| Index::inverted(column).on(column);
    let partial = Index::btree("partial").on("one").on("skewed").filter("id >= 0");
    let narrow = "id BETWEEN 1000 AND 1099";
    for (good, poor, sql, rows) in [
        (tree("id"), tree("one"), format!("one = 1 AND {narrow}"), 100),
        (tree("id"), hash("one"), format!("one = 1 AND {narrow}"), 100),
        (tree("id"), partial, format!("one = 1 AND skewed = 0 AND {narrow}"), 100),
        (tree("id"), inverted("tags"), format!("tags @> '{{-1}}' AND {narrow}"), 100),
        (tree("id"), tree("shuffled"), "shuffled BETWEEN 0 AND 9999 AND id < 200".into(), 200),
        (tree("id"), tree("skewed"), format!("skewed IN (0, 1, 2) AND {narrow}"), 100),
        (tree("skewed"), tree("one"), "one = 1 AND skewed > 0".into(), 10),
        (inverted("tags"), tree("one"), "one = 1 AND tags @> '{-2,-3}'".into(), 1),
    ] {
        let query = filter(&sql);
        let before = table.with(std::slice::from_ref(&good));
        let after = before.with(&[poor]);
        let [before_pages, after_pages] =
            [&before, &after].map(|it| it.pages_to_count(&query, rows));
        assert!(after_pages <= 2 * before_pages, "{sql}: {before_pages}, then {after_pages}");
        after.pages_for(|it| assert_eq!(it.explain(&query).unwrap().index(), Some(&*good.name)));
    }
}

#[test]
fn the_same_filter_takes_another_index_for_a_rarer_value() {
    let sample = Sample::new(ROWS, &["skewed", "id"].map(|it| Index::btree(it).on(it)));
    sample.pages_for(|transaction| {
        for (value, index) in [(0, "id"), (1, "skewed")] {
            let query = filter("skewed = $1 AND id < 500").bind(value);
            assert_eq!(transaction.explain(&query).unwrap().index(), Some(index));
        }
    });
}

#[test]
fn an_index_in_another_order_than_the_table_costs_little_more_than_a_scan() {
    let sample = Sample::new(ROWS, &[Index::btree("shuffled").on("shuffled")]);
    let query = filter("shuffled >= 0");
    let scan = sample.pages_to_count(&query.clone().without_index(), ROWS as u64);
    let counting = sample.pages_to_count(&query, ROWS as u64);
    assert!(counting <= scan * 3 / 2, "{counting} pages, and {scan} for a scan");

    // An iterator cannot know how many rows are wanted, so it passes over the table more than once.
    let iterating = sample.pages_for(|it| {
        let mut found = ids(it.query(&query).unwrap());
        found.sort_unstable();
        assert!(found.into_iter().eq(0..ROWS as usize));
    });
    assert!(iterating <= 3 * scan, "{iterating} pages, and {scan} for a scan");
    let first_few = sample.pages_for(|it| assert_eq!(it.query(&query).unwrap().take(5).count(), 5));
    assert!(first_few <= 15, "{first_few} pages for five rows");
}
