//! Databases that were written once and are never written again. Every later release must open them.

mod features;
mod meanings;
mod numeric;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use latchwork::serde_json::json;
use latchwork::{Error, Inspector, IntoValues, Transaction};

use super::*;

/// It was left open, and has every kind of page.
const EVERYTHING: &str = "version-1";
/// It has the tables that [`features`] and [`numeric`] describe.
const EXPRESSIONS: &str = "version-1-expressions";
/// Where a control file or a log stream has its format version.
const VERSION: usize = 8;
const PAGE: usize = 1024;
const TABLE: &str = "things";
const EACH_KIND_OF_KEY: [&str; 7] =
    ["name", "bytes", "doc", "tags", "balance", "-weight", "is_even"];

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name)
}

fn copy_files(from: &Path, to: &Path) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

fn copy_of(name: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    copy_files(&folder(name), directory.path());
    directory
}

/// A value of every type, and integers of every width. One text in 50 is compressed, and one run of
/// bytes is out of line.
fn row(id: i64) -> Vec<Value> {
    let text = format!("thing {id}").repeat(if id % 50 == 0 { 200 } else { 1 });
    let noise = |n: i64| ((n + id).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 56) as u8;
    let bytes = Vec::from_iter((0..if id % 50 == 1 { 2500 } else { 3 }).map(|n| noise(n * n)));
    let doc = json!({"id": id, "odd": id % 2 == 1});
    let float = (id % 9 != 0).then_some(id as f64 / 4.0);
    let tags = vec![id % 7, 100 + id % 3];
    let balance = (id - 300) << (id % 7 * 8);
    (id, id % 3, 0, float, id % 2 == 0, text, bytes, doc, tags, balance).into_values()
}

fn is_deleted(id: i64) -> bool {
    (100..220).contains(&id) || id % 100 == 33
}

fn expected() -> BTreeMap<i64, Vec<Value>> {
    let visited = |id| {
        let mut row = row(id);
        row[2] = Value::Integer((id % 10 == 5).into());
        (id, row)
    };
    (0..600).filter(|&id| !is_deleted(id)).map(visited).collect()
}

/// Inserts, updates, deletes, rolls back and vacuums.
fn work_on(connection: &mut Connection, ids: std::ops::Range<i64>) {
    let work = |it: &mut Transaction<'_>| {
        it.insert(TABLE, row(ids.start))?;
        it.insert_all(TABLE, ids.clone().skip(1).map(row))
    };
    connection.retrying(work).unwrap();
    connection.begin().unwrap().insert(TABLE, row(9000)).unwrap();
    let mut doomed = ids.clone().filter(|&id| is_deleted(id));
    connection.retrying(|it| doomed.try_for_each(|id| it.delete("by_id", id).map(drop))).unwrap();
    connection.vacuum().unwrap();
    for id in ids.filter(|id| id % 10 == 5) {
        connection.retrying(|it| it.update("by_id", id, [("visits", 1)])).unwrap();
    }
}

#[test]
#[ignore = "it writes the stored database, which is done once for each format version"]
fn write_the_stored_database() {
    std::fs::create_dir_all(folder(EVERYTHING).parent().unwrap()).unwrap();
    std::fs::create_dir(folder(EVERYTHING)).expect("a stored database is never replaced");
    let (directory, database) = open(&small().page_size(PAGE).consistency_checking(false));
    let columns = [
        ("group", Type::Integer),
        ("visits", Type::Integer),
        ("weight", Type::Float),
        ("is_even", Type::Bool),
        ("name", Type::Text),
        ("bytes", Type::Bytes),
        ("doc", Type::Json),
        ("tags", Type::Array(Type::Integer.into())),
        ("balance", Type::Integer),
    ];
    let table = Table::new(TABLE).required("id", Type::Integer).fillfactor(80);
    let table = columns.into_iter().fold(table, |table, (name, of)| table.column(name, of));
    let mut connection = database.connect();
    connection.create_table(&table).unwrap();
    for index in [
        Index::btree("by_id").on("id").unique().include("weight"),
        Index::btree("heavy").on("is_even").on("weight * 4").filter("weight > 100"),
        Index::hash("by_group").on("\"group\""),
        Index::hash("by_name").on("name").unique(),
        Index::inverted("by_tag").on("tags"),
        Index::inverted("by_doc").on("doc"),
        EACH_KIND_OF_KEY.into_iter().fold(Index::btree("by_all"), Index::on).filter("id % 10 = 2"),
        EACH_KIND_OF_KEY.into_iter().fold(Index::hash("by_sum"), Index::on).filter("id % 10 = 2"),
        Index::hash("dropped").on("id").filter("id < 3"),
    ] {
        connection.create_index(TABLE, &index).unwrap();
    }
    work_on(&mut connection, 0..500);
    database.checkpoint().unwrap();
    connection.drop_index("dropped").unwrap();
    connection
        .create_index(TABLE, &Index::btree("late").on("balance").filter("id % 10 = 3"))
        .unwrap();
    work_on(&mut connection, 500..600);
    let mut unfinished = connection.begin().unwrap();
    unfinished.insert(TABLE, row(9001)).and_then(|()| unfinished.delete("by_id", 2)).unwrap();
    database.sync().unwrap();
    copy_files(directory.path(), &folder(EVERYTHING));
}

#[test]
fn the_stored_database_has_every_kind_of_page_and_a_log_to_redo() {
    const KIND: usize = 12;
    let files = std::fs::read_dir(folder(EVERYTHING)).unwrap().map(Result::unwrap);
    let data = files.filter(|file| file.file_name().to_string_lossy().starts_with("data-"));
    let bytes = Vec::from_iter(data.flat_map(|file| std::fs::read(file.path()).unwrap()));
    let kinds = BTreeSet::from_iter(bytes.chunks(PAGE).map(|page| page[KIND]));
    assert!(kinds.is_superset(&(1..=8).collect()), "{kinds:?}");
    let inspector = Inspector::open(folder(EVERYTHING)).unwrap();
    let mut log = String::new();
    assert!(inspector.is_left_open());
    let read = inspector.read_log(|entry| {
        log += &format!("{}\n", entry?);
        Ok::<(), Error>(())
    });
    read.unwrap();
    let (_, to_redo) = log.rsplit_once("\ncheckpoint\n").unwrap();
    for record in
        ["page image", "commit", "changes definitions", "abort", "clean up", "remove data"]
    {
        assert!(to_redo.contains(record), "{record}");
    }
}

#[test]
fn the_stored_database_opens_whole_and_takes_writes() {
    let directory = copy_of(EVERYTHING);
    let expected = expected();
    let mut connection = Database::open(&directory, &Options::default()).unwrap().connect();
    assert_eq!(connection.check().unwrap(), []);
    let mut transaction = connection.begin().unwrap();
    let found = transaction.prefix("by_id", ()).unwrap().map(|row| row.unwrap().into_values());
    assert!(found.eq(expected.values().cloned()));
    let is_heavy_and_even = |id: i64| id > 400 && id % 9 != 0 && id % 2 == 0;
    let lookups: [(_, _, &dyn Fn(i64) -> bool); 7] = [
        ("by_all", "name >= 'thing 9' AND id % 10 = 2", &|id| id == 92),
        ("late", "balance < 0 AND id % 10 = 3", &|id| id < 300 && id % 10 == 3),
        ("heavy", "is_even = true AND weight > 100", &is_heavy_and_even),
        ("by_group", "\"group\" = 1", &|id| id % 3 == 1),
        ("by_name", "name = 'thing 555'", &|id| id == 555),
        ("by_tag", "tags @> ARRAY[6]", &|id| id % 7 == 6),
        ("by_doc", "doc @> '{\"id\": 7}'", &|id| id == 7),
    ];
    for (index, filter, passes) in lookups {
        let query = Query::new(TABLE).filter(filter);
        assert_eq!(transaction.explain(&query).unwrap().index(), Some(index));
        let found = BTreeSet::from_iter(column(transaction.query(&query).unwrap(), "id"));
        assert_eq!(found, expected.keys().copied().filter(|&id| passes(id)).collect(), "{index}");
    }
    transaction.insert(TABLE, row(9001)).and_then(|()| transaction.commit()).unwrap();
    assert_eq!(connection.check().unwrap(), []);
}

/// Returns every table's definition and rows, from a database that must pass the check.
fn dump(database: &Database) -> Vec<(Table, Vec<Index>, String)> {
    let mut connection = database.connect();
    assert_eq!(connection.check().unwrap(), []);
    let transaction = connection.begin().unwrap();
    let of_table = |table: Table| {
        let rows = Vec::from_iter(transaction.query(&Query::new(&table.name)).unwrap());
        let indexes = transaction.indexes(&table.name).unwrap();
        (table, indexes, format!("{rows:?}"))
    };
    transaction.tables().into_iter().map(of_table).collect()
}

fn version_of(directory: impl AsRef<Path>) -> u8 {
    std::fs::read(directory.as_ref().join("control")).unwrap()[VERSION]
}

/// Gives a control file or a log stream the format version 1. `sealed` is how many bytes its first
/// checksum covers.
fn as_version_1(bytes: &mut [u8], sealed: usize) {
    bytes[VERSION] = 1;
    let checksum = crc32c::crc32c(&bytes[..sealed]);
    bytes[sealed..sealed + 4].copy_from_slice(&checksum.to_le_bytes());
}

#[test]
fn version_1_is_read_as_it_is_and_migrates_when_it_is_opened_for_writing() {
    for name in [EVERYTHING, EXPRESSIONS] {
        let directory = copy_of(name);
        let mut expected = dump(&Database::open_read_only(&directory, &quick()).unwrap());
        assert_eq!(version_of(&directory), 1);

        let database = Database::open(&directory, &quick()).unwrap();
        assert_eq!((version_of(&directory), dump(&database)), (2, expected.clone()));
        let mut reader = database.connect();
        let old = reader.begin().unwrap();
        let first = &mut expected[0].0.name;
        database.connect().begin_exclusive().unwrap().drop_table(first).unwrap();
        database.connect().rename(first, "renamed").unwrap();
        assert_eq!(old.tables()[0].name, std::mem::replace(first, "renamed".into()));
        drop(old);
        reader.vacuum().unwrap();
        drop((reader, database));
        assert_eq!(dump(&Database::open(&directory, &quick()).unwrap()), expected);
    }
}

#[test]
fn a_standby_of_version_1_migrates_and_follows_a_primary_of_either_version() {
    const SEALED_IN_CONTROL: usize = 92;
    const SEALED_IN_STREAM: usize = 44;
    let primary = copy_of(EXPRESSIONS);
    let parent = tempfile::tempdir().unwrap();
    let copy = parent.path().join("standby");
    latchwork::backup(&primary, &copy).unwrap();
    let mut control = std::fs::read(copy.join("control")).unwrap();
    as_version_1(&mut control, SEALED_IN_CONTROL);
    std::fs::write(copy.join("control"), control).unwrap();
    let expected = dump(&Database::open_read_only(&copy, &quick()).unwrap());

    let mut standby = latchwork::Standby::open(&copy, &quick()).unwrap();
    assert_eq!((version_of(&copy), dump(&standby.database())), (2, expected.clone()));
    let database = Database::open(&primary, &quick().retained_log_bytes(1 << 30)).unwrap();
    for is_old_stream in [true, false] {
        let mut stream = Vec::new();
        database.sync().unwrap();
        let mut sender = latchwork::LogSender::open(&primary, Some(standby.position())).unwrap();
        sender.send(&mut stream).unwrap();
        if is_old_stream {
            as_version_1(&mut stream, SEALED_IN_STREAM);
        }
        standby.receive(&stream[..]).unwrap();
        assert_eq!(dump(&standby.database()), dump(&database));
        let name = &expected[usize::from(is_old_stream)].0.name;
        database.connect().drop_table(name).unwrap();
    }
}

#[test]
fn a_salvage_of_the_stored_database_has_every_row_and_index() {
    let source = copy_of(EVERYTHING);
    let target = tempfile::tempdir().unwrap();
    assert_eq!(latchwork::salvage(&source, &target).unwrap().losses, []);
    let copy = Database::open(&target, &small()).unwrap();
    let definitions = |database: &Database| {
        Vec::from_iter(dump(database).into_iter().map(|(table, indexes, _)| (table, indexes)))
    };
    assert_eq!(definitions(&copy), definitions(&Database::open(&source, &small()).unwrap()));
    let mut connection = copy.connect();
    let transaction = connection.begin().unwrap();
    let rows = transaction.prefix("by_id", ()).unwrap().map(|row| row.unwrap().into_values());
    assert!(rows.eq(expected().into_values()));
}

#[test]
fn a_later_format_is_refused_by_its_number() {
    let directory = copy_of(EVERYTHING);
    let path = directory.path().join("control");
    let mut control = std::fs::read(&path).unwrap();
    control[VERSION] = 200;
    std::fs::write(&path, &control).unwrap();
    let refusal = Database::open(&directory, &Options::default()).unwrap_err();
    assert!(matches!(refusal, Error::UnknownFormat { found: 200, .. }), "{refusal}");
    assert_eq!(std::fs::read(path).unwrap(), control);
}
