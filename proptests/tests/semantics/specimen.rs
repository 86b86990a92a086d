//! A directory with most kinds of page, slot and log record in it, and a reader of raw bytes.

use std::path::Path;

use fastrand::Rng;
use latchwork::{Index, Inspector, Table, TableStats, Type, Value};
use latchwork_facade::disk::Disk;
use latchwork_harness::SimDisk;
use latchwork_storage::index::hash::HashShape;
use tempfile::TempDir;

use crate::generate::noise;
use crate::support::{filter, open, quiet_options};

pub(crate) const PAGE: usize = 1024;
pub(crate) const SEGMENT: usize = 8192;

pub(crate) fn dump(disk: &SimDisk) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for name in disk.list().unwrap() {
        std::fs::write(directory.path().join(&name), disk.peek(&name).unwrap()).unwrap();
    }
    directory
}

pub(crate) struct Specimen {
    pub disk: SimDisk,
    pub directory: TempDir,
    pub stats: TableStats,
    pub inserted: usize,
}

impl Specimen {
    /// The table is `data-2` and `data-3`, and its indexes are `data-4` and `data-5`.
    pub(crate) fn new(rng: &mut Rng, is_closed: bool) -> Self {
        let options = quiet_options().page_size(PAGE).log_segment_bytes(SEGMENT as u64);
        let mut options = options.retained_log_bytes(1 << 30);
        let shape = HashShape::new(75, rng.u64(..));
        options.tables.hash_shape =
            Some(HashShape { entries_per_page: 3, ffactor: Some(6), ..shape });
        options.tables.items_per_node = 6;
        options.storage.tuning.log_growth_bytes = 4096;
        options.storage.tuning.log_credit_bytes = 4096;
        let disk = SimDisk::default();
        let inserted = rng.usize(30..40);
        let database = open(&disk, &options);
        let mut it = database.connect();
        let columns =
            [("x", Type::Float), ("ok", Type::Bool), ("text", Type::Text), ("doc", Type::Json)];
        let table = Table::new("t").column("id", Type::Integer).fillfactor(80);
        let table = columns.into_iter().fold(table, |table, (name, of)| table.column(name, of));
        it.create_table(&table).unwrap();
        it.create_index("t", &Index::btree("tree").on("id").include("ok")).unwrap();
        it.create_index("t", &Index::hash("hash").on("id")).unwrap();
        it.create_index("t", &Index::btree("dropped").on("x")).unwrap();
        it.drop_index("dropped").unwrap();
        let texts = ["it's\n".into(), "long".repeat(100), noise(rng, 300)];
        let row = |id: usize| {
            (id as i64, Value::Null, id.is_multiple_of(2), &texts[id % 3], Value::Json(true.into()))
        };
        it.retrying(|it| (0..inserted).try_for_each(|id| it.insert("t", row(id)))).unwrap();
        it.retrying(|it| it.update_where(&filter("id = 0"), ["x = 1"])).unwrap();
        it.retrying(|it| it.delete_where(&filter("id BETWEEN 6 AND 25"))).unwrap();
        it.vacuum().unwrap();
        it.begin().unwrap().insert("t", 99).unwrap();
        database.checkpoint().unwrap();
        it.retrying(|it| {
            ["x = 2", "x = 3"]
                .iter()
                .try_for_each(|set| it.update_where(&filter("id = 3"), [set]).map(drop))
        })
        .unwrap();
        it.retrying(|it| it.delete("hash", 1)).unwrap();
        drop(it);
        let stats = database.connect().stats().unwrap().remove(0);
        database.sync().unwrap();
        let disk = if is_closed { database.close().map(|()| disk).unwrap() } else { disk.copy() };
        Self { directory: dump(&disk), disk, stats, inserted }
    }

    pub(crate) fn inspector(&self) -> Inspector {
        Inspector::open(&self.directory).unwrap()
    }

    pub(crate) fn change(&self, file: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
        let path = self.directory.path().join(file);
        let mut bytes = std::fs::read(&path).unwrap();
        change(&mut bytes);
        std::fs::write(path, bytes).unwrap();
    }
}

/// Takes little-endian fields off the front.
pub(crate) struct Raw<'a>(pub &'a [u8]);

impl<'a> Raw<'a> {
    pub(crate) fn bytes(&mut self, count: u64) -> &'a [u8] {
        self.0.split_off(..count as usize).unwrap()
    }

    pub(crate) fn number(&mut self, bytes: u64) -> u64 {
        self.bytes(bytes).iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
    }

    pub(crate) fn varint(&mut self) -> u64 {
        let byte = self.number(1);
        if byte < 128 { byte } else { byte - 128 + (self.varint() << 7) }
    }
}

/// The runs of digits in a line.
pub(crate) fn numbers(line: &str) -> Vec<u64> {
    line.split(|it: char| !it.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
