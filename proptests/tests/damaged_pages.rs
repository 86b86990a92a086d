//! Pages that are changed at random, and sealed again so that they get past their checksums. Any
//! operation may then fail or give wrong rows, but none may panic or hang.

use latchwork::serde_json::json;
use latchwork::{Connection, Durability, Index, Options, Query, Table};
use latchwork_harness::SimDisk;
use latchwork_proptests::{StoredPage, open_database, reseed};
use latchwork_storage::index::hash::HashShape;

const PAGE_BYTES: usize = 1024;

fn options() -> Options {
    let options = Options::default().page_size(PAGE_BYTES).pool_bytes(64 << 10);
    let mut options = options.log_segment_bytes(16 << 10).durability(Durability::Buffered);
    options.background_threads = false;
    options.tables.items_per_node = 8;
    options.storage.tuning.status_ring_bits = 10;
    let shape = HashShape::new(75, 1);
    options.tables.hash_shape = Some(HashShape { entries_per_page: 6, extension: 2, ..shape });
    options
}

fn rows(filter: &str) -> Query {
    Query::new("t").filter(filter)
}

fn insert(connection: &mut Connection, ids: std::ops::Range<i64>) -> latchwork::Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut row = |id: i64| {
        let noise = (0..[3, 5, 0, 9, 2, 4, 400][id as usize % 7]).map(|_| random.alphanumeric());
        let text = if id % 11 == 0 { "x".repeat(900) } else { noise.collect() };
        (id, id % 4, text, json!({"n": [id % 3]}))
    };
    connection.retrying(|it| ids.clone().try_for_each(|id| it.insert("t", row(id))))
}

/// With chains, redirects, dead slots, aborted versions, large values and overflow pages.
fn sound_database() -> latchwork::Result<SimDisk> {
    reseed(1);
    let disk = SimDisk::default();
    let mut connection = open_database(disk.clone(), &options())?.connect();
    let columns = [("id", "integer"), ("a", "integer"), ("text", "text"), ("doc", "json")];
    let table = columns
        .iter()
        .fold(Table::new("t"), |it, (name, of)| it.column(*name, of.parse().unwrap()));
    connection.create_table(&table.fillfactor(60))?;
    connection.create_index("t", &Index::btree("id").on("id").unique())?;
    connection.create_index("t", &Index::hash("a").on("a"))?;
    connection.create_index("t", &Index::inverted("doc").on("doc"))?;
    insert(&mut connection, 0..50)?;
    connection.retrying(|it| it.update_where(&rows("id % 2 = 0"), ["text = 'new'"]))?;
    connection.retrying(|it| it.delete_where(&rows("id BETWEEN 15 AND 29")))?;
    connection.vacuum()?;
    connection.retrying(|it| it.update_where(&rows("id % 3 = 0"), ["text = 'newer'"]))?;
    connection.begin()?.update_where(&rows("id < 8"), ["a = a + 1"])?;
    Ok(disk)
}

fn damage(disk: &SimDisk, random: &mut fastrand::Rng) {
    let pages = StoredPage::all_on(disk, PAGE_BYTES);
    let in_file = random.choice(Vec::from_iter(pages.chunk_by(|a, b| a.file == b.file))).unwrap();
    let mut stored = random.choice(in_file).unwrap().clone();
    let page = &mut stored.bytes;
    for _ in 0..random.usize(1..4) {
        // The gap is most of a page, and means nothing.
        let near_data = |&at: &usize| page[at.saturating_sub(6)..=at].iter().any(|&byte| byte != 0);
        let at = random.choice(Vec::from_iter((4..PAGE_BYTES).filter(near_data))).unwrap();
        let old = page[at];
        let new = [
            0,
            0xff,
            old.wrapping_add(1),
            old.wrapping_sub(1),
            old ^ 1 << random.u8(..8),
            random.u8(..),
        ];
        page[at] = random.choice(new).unwrap();
    }
    stored.seal_and_write(disk);
}

/// Returns how many operations failed or found damage.
fn use_it(disk: SimDisk) -> usize {
    reseed(0);
    let mut connection = open_database(disk, &options()).unwrap().connect();
    let operations: [fn(&mut Connection) -> latchwork::Result<bool>; 9] = [
        |it| it.check().map(|damage| damage.is_empty()),
        |it| Ok(it.begin()?.prefix("id", ())?.rev().all(|row| row.is_ok())),
        |it| it.begin()?.count(&rows(r#"doc @> '{"n": [1]}'"#)).map(|_| true),
        |it| {
            it.retrying(|it| it.update_where(&rows("a = 1"), ["text = text || 'y'"])).map(|_| true)
        },
        |it| insert(it, 15..30).map(|()| true),
        |it| it.retrying(|it| it.update_where(&rows("id > 30"), ["a = a + 1"])).map(|_| true),
        |it| it.retrying(|it| it.delete_where(&rows("id < 20"))).map(|_| true),
        |it| it.vacuum().map(|()| true),
        |it| it.compact().map(|()| true),
    ];
    operations.iter().filter(|operation| !matches!(operation(&mut connection), Ok(true))).count()
}

#[test]
fn no_damaged_page_causes_a_panic_or_a_hang() {
    let sound = sound_database().unwrap();
    assert_eq!(use_it(sound.copy()), 0);
    let cases = std::env::var("PROPTEST_CASES").map_or(500, |cases| cases.parse().unwrap());
    let mut noticed = 0;
    for seed in 0..cases {
        let disk = sound.copy();
        let (sender, outcome) = std::sync::mpsc::channel();
        damage(&disk, &mut fastrand::Rng::with_seed(seed));
        std::thread::spawn(move || sender.send(use_it(disk)));
        let failures = outcome.recv_timeout(std::time::Duration::from_secs(20));
        noticed += u64::from(failures.unwrap_or_else(|end| panic!("seed {seed}: {end}")) > 0);
    }
    assert!(noticed > cases / 3, "only {noticed} of {cases} were noticed");
}
