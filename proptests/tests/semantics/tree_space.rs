//! How much room a B-tree takes: after a build, after inserts, and after a vacuum.

use latchwork::{BTreeStats, Database, Error, Result};
use latchwork_harness::{Fault, SimDisk};
use latchwork_lab::driver::{Key, TreeClient, TreeDriver};
use latchwork_lab::fill::{EvenFill, SteadyStateFill};
use latchwork_storage::index::btree::{
    BTreeEntry, BuildOptions, Direction, FillPolicy, VariedFill,
};
use latchwork_storage::sortable;

use crate::support::{cases, open, pick, quiet_options};

const PAGE: u64 = 1024;

/// The tree in `data-1`, with the database that keeps it open.
struct Tree {
    driver: TreeDriver,
    _database: Database,
}

impl Tree {
    fn create(
        disk: &SimDisk,
        options: BuildOptions,
        entries: impl IntoIterator<Item = BTreeEntry>,
    ) -> Result<Self> {
        let database = database(disk);
        let options = BuildOptions { seed: Some(0), ..options };
        let driver = TreeDriver::create(database.engine(), 1, &options, entries)?;
        Ok(Self { driver, _database: database })
    }

    fn open(disk: &SimDisk) -> Self {
        let database = database(disk);
        Self { driver: TreeDriver::open(database.engine(), 1).unwrap(), _database: database }
    }

    fn connect(&self) -> TreeClient {
        self.driver.connect()
    }
}

fn database(disk: &SimDisk) -> Database {
    open(disk, &quiet_options().page_size(PAGE as usize))
}

fn built(options: BuildOptions, entries: impl Iterator<Item = BTreeEntry>) -> Tree {
    Tree::create(&SimDisk::default(), options, entries).unwrap()
}

fn insert_all(connection: &mut TreeClient, entries: impl Iterator<Item = BTreeEntry>) {
    entries.for_each(|it| assert!(connection.insert(&Key(it.key), it.row, &it.payload).unwrap()));
}

fn inserted(options: BuildOptions, entries: impl Iterator<Item = BTreeEntry>) -> Tree {
    let tree = built(options, std::iter::empty());
    let mut connection = tree.connect();
    connection.reseed(1);
    insert_all(&mut connection, entries);
    tree
}

fn sound(tree: Tree) -> BTreeStats {
    let (stats, damage) = tree.driver.check().unwrap();
    assert_eq!(damage, []);
    stats
}

fn percent_full(stats: &BTreeStats) -> u64 {
    100 * stats.leaf_bytes / (stats.leaf_pages * PAGE)
}

fn entry(key: u64, row: u64, payload: usize) -> BTreeEntry {
    BTreeEntry::new(Key::new().integer(key as i64).0, row, vec![7; payload])
}

#[test]
fn a_build_fills_leaves_as_it_is_asked_to() {
    let fills: [(_, &dyn FillPolicy); 3] =
        [("Even", &EvenFill), ("Varied", &VariedFill), ("SteadyState", &SteadyStateFill)];
    let seen = cases(18, |rng, seen| {
        let (name, fill) = pick(rng, &fills);
        let asked = rng.u8(50..=100);
        let payload = pick(rng, &[0, 1, 9]);
        let options = BuildOptions { fillfactor: asked, fill, ..BuildOptions::default() };
        let stats = sound(built(options, (0..6000).map(|row| entry(row, row, payload))));
        let expected = if name == "SteadyState" { 70 } else { asked.into() };
        assert!(percent_full(&stats).abs_diff(expected) <= 4, "{name} at {asked}: {stats:?}");
        seen.note(name);
    });
    seen.expect(&["Even", "Varied", "SteadyState"]);
}

/// A leaf is split only when the next entry really does not fit.
#[test]
fn a_lone_leaf_takes_entries_until_its_last_byte() {
    cases(12, |rng, _| {
        let key_bytes = rng.usize(0..70);
        let payload = rng.usize(0..140);
        let step = pick(rng, &[1, 1 << 20]);
        let tree = built(BuildOptions::default(), std::iter::empty());
        let mut used = Vec::new();
        for n in 1..200 {
            let key = Key::new().integer(n).bytes(vec![1; key_bytes]);
            tree.connect().insert(&key, (1 << 21) + n as u64 * step, &vec![7; payload]).unwrap();
            let stats = tree.driver.check().unwrap().0;
            if stats.leaf_pages > 1 {
                break;
            }
            used.push(stats.leaf_bytes);
        }
        let [.., before, last] = used[..] else { panic!("it held only {used:?}") };
        assert!(last + (last - before) > PAGE, "it split with room left: {used:?}");
    });
}

#[test]
fn ascending_inserts_leave_the_fillfactor_and_random_ones_about_seventy_percent() {
    cases(4, |rng, _| {
        let fillfactor = rng.u8(60..=95);
        let disorder = pick(rng, &[0, 3]);
        let options = || BuildOptions { fillfactor, ..BuildOptions::default() };
        let stats = sound(inserted(options(), (0..4000).map(|row| entry(row ^ disorder, row, 0))));
        assert!(percent_full(&stats).abs_diff(fillfactor.into()) <= 6, "{fillfactor}: {stats:?}");
        let stats =
            sound(inserted(options(), (0..4000).map(|row| entry(rng.u64(..1 << 40), row, 0))));
        assert!((62..=78).contains(&percent_full(&stats)), "{stats:?}");
    });
}

#[test]
fn a_repeated_key_takes_a_few_bytes_for_each_row() {
    cases(4, |rng, _| {
        let keys = rng.u64(1..6);
        let entries = || (0..6000).map(move |row| entry(row % keys, row, 0));
        for tree in [
            built(BuildOptions::default(), entries()),
            inserted(BuildOptions::default(), entries()),
        ] {
            // A row that had an item to itself would take sixteen.
            let stats = sound(tree);
            assert!(stats.leaf_pages * PAGE <= 4 * stats.entries, "{keys} keys: {stats:?}");
        }
    });
}

/// Keys come in pairs that differ only at the end, so only a cut between pairs is short.
#[test]
fn a_separator_has_only_the_columns_that_it_needs() {
    let seen = cases(8, |rng, seen| {
        let kind = pick(rng, &["integer", "float", "bytes"]);
        let entry = move |row: u64| {
            let mut key = Vec::new();
            sortable::push_bool(&mut key, true);
            sortable::push_null(&mut key);
            let pair = row / 2 * 7919 % 1000;
            match kind {
                "integer" => sortable::push_integer(&mut key, pair as i64),
                "float" => sortable::push_float(&mut key, pair as f64),
                _ => sortable::push_bytes(&mut key, format!("{pair:04}").as_bytes()),
            }
            sortable::push_bytes(&mut key, &[b'x'; 60]);
            sortable::push_bool(&mut key, row % 2 == 1);
            BTreeEntry::new(key, row, [])
        };
        let options = BuildOptions::default;
        for tree in
            [built(options(), (0..2000).map(entry)), inserted(options(), (0..2000).map(entry))]
        {
            // Whole keys would fit ten to a node.
            let stats = sound(tree);
            assert!(stats.leaf_pages >= 15 * stats.inner_pages, "{kind}: {stats:?}");
        }
        seen.note(kind);
    });
    seen.expect(&["integer", "float", "bytes"]);
}

#[test]
fn a_build_sorts_on_the_disk_only_what_does_not_fit_its_memory() {
    const BUDGET: usize = 128 << 10;
    let seen = cases(6, |rng, seen| {
        let (rows, payload) = pick(rng, &[(300, 0), (100, 100), (9000, 0), (2000, 100)]);
        let mut entries = Vec::from_iter((0..rows).map(|row| entry(rng.u64(..5000), row, payload)));
        let options = BuildOptions { sort_bytes: BUDGET, ..BuildOptions::default() };
        let tree = built(options, entries.iter().cloned());

        // The disk fills as the first entry is read, so whatever is made next fails.
        let disk = SimDisk::default();
        let fill = |(n, entry): (usize, &BTreeEntry)| {
            (n == 0).then(|| disk.inject(Fault::Full, 0));
            entry.clone()
        };
        let refused = Tree::create(&disk, options, entries.iter().enumerate().map(fill));
        assert!(matches!(refused, Err(Error::DiskFull { .. })));
        let has_spilled = disk.failed_operations()[0].contains("sort-");
        assert_eq!(has_spilled, rows as usize * (16 + payload) > BUDGET, "{rows} of {payload}");

        entries.sort();
        let scanned = tree.connect().scan(.., Direction::Forward);
        assert!(scanned.unwrap() == entries);
        seen.note(has_spilled);
    });
    seen.expect(&["true", "false"]);
}

#[test]
fn a_queue_reuses_its_pages_across_openings() {
    cases(3, |rng, _| {
        let disk = SimDisk::default();
        let batch = rng.u64(150..250);
        Tree::create(&disk, BuildOptions::default(), []).unwrap();
        let mut lengths = Vec::new();
        for round in 0..10 {
            let tree = Tree::open(&disk);
            let mut connection = tree.connect();
            let rows = (round * batch..).take(batch as usize);
            insert_all(&mut connection, rows.map(|n| entry(n, n, 100)));
            connection.vacuum(|row| row < round * batch).unwrap();
            lengths.push(disk.peek("data-1").unwrap().len() as u64 / PAGE);
        }
        // Two batches at seven to a leaf, their parents, and what one extension adds.
        assert!(lengths[9] <= 2 * batch / 7 + 10 + 18, "{batch}: {lengths:?}");
    });
}

#[test]
fn a_build_merges_any_number_of_runs() {
    for (budget, rows) in [(192, 3000), (192, 9000), (320, 6000), (320, 40_000)] {
        let mut rng = fastrand::Rng::with_seed(rows);
        let mut entries = Vec::from_iter((0..rows).map(|row| entry(rng.u64(..), row, 0)));
        let options = BuildOptions { sort_bytes: budget << 10, ..BuildOptions::default() };
        let tree = built(options, entries.iter().cloned());
        entries.sort();
        let scanned = tree.connect().scan(.., Direction::Forward);
        assert!(scanned.unwrap() == entries, "{rows} rows in {budget} KiB");
    }
}

/// The metapage's summary has a bit for each of 1,024 regions, so here they merge.
#[test]
fn a_large_tree_finds_its_free_pages_after_reopening() {
    let disk = SimDisk::default();
    let freed = |row| (1000..1400).contains(&row) || row >= 4600;
    let entries = (0..5000).map(|n| entry(n, n, 200));
    Tree::create(&disk, BuildOptions::default(), entries).unwrap().connect().vacuum(freed).unwrap();
    let before = disk.peek("data-1").unwrap().len();
    assert!(before as u64 > 1100 * PAGE);
    let tree = Tree::open(&disk);
    insert_all(&mut tree.connect(), (5000..5500).map(|n| entry(n, n, 200)));
    assert_eq!(disk.peek("data-1").unwrap().len(), before);
}
