//! Indexes that were built with other versions of Unicode or of libm.

use latchwork::Standby;
use latchwork::expr::Versions;

use super::*;

const OTHER_UNICODE: Versions = Versions { unicode: [1, 1, 0], ..Versions::CURRENT };
const OTHER_LIBM: Versions = Versions { libm: [0, 1, 0], ..Versions::CURRENT };
/// Each index of `words`, and a filter that it serves and only the row with id 2 passes.
const INDEXES: [(&str, &str); 3] =
    [("by_id", "id = 2"), ("by_word", "lower(word) = 'b'"), ("by_square", "id ^ 2 = 4")];

/// Makes `words`, and records that all its indexes were built with `versions`.
fn words(versions: Versions) -> (TempDir, Database) {
    let (directory, database) = open(&small());
    let mut connection = database.connect();
    let table = Table::new("words").column("id", Type::Integer).column("word", Type::Text);
    connection.create_table(&table).unwrap();
    connection
        .retrying(|it| it.insert_all("words", [(1, "C"), (2, "B"), (3, "a"), (4, "A")]))
        .unwrap();
    for index in [
        Index::btree("by_id").on("id").unique(),
        Index::btree("by_word").on("lower(word)"),
        Index::hash("by_square").on("id ^ 2"),
    ] {
        connection.create_index("words", &index).unwrap();
        database.table_layer().record_versions(&index.name, versions).unwrap();
    }
    (directory, database)
}

/// Checks the answers of queries and lookups, and returns the indexes that the queries avoided.
fn unused_indexes(database: &Database) -> Vec<&'static str> {
    let mut connection = database.connect();
    assert_eq!(connection.check().unwrap(), []);
    let transaction = connection.begin().unwrap();
    assert_eq!(column(transaction.range("by_word", .."c").unwrap(), "id"), [3, 4, 2]);
    assert_eq!(column(transaction.range("by_word", "b"..="c").unwrap().rev(), "id"), [1, 2]);
    assert_eq!(column(transaction.prefix("by_square", 9).unwrap(), "id"), [3]);
    assert_eq!(values_of(transaction.get("by_word", "c"))[0], 1.into());
    let is_unused = |(_, filter): &(&str, &str)| {
        let query = Query::new("words").filter(*filter);
        assert_eq!(column(transaction.query(&query).unwrap(), "id"), [2]);
        transaction.explain(&query).unwrap().index().is_none()
    };
    INDEXES.into_iter().filter(is_unused).map(|(index, _)| index).collect()
}

#[test]
fn opening_rebuilds_only_the_indexes_that_use_a_changed_version() {
    let files = |directory: &TempDir| {
        let names = std::fs::read_dir(directory).unwrap().map(|it| it.unwrap().file_name());
        Vec::from_iter(names.filter(|name| name.to_string_lossy().starts_with("data-")))
    };
    for (versions, outdated) in
        [(OTHER_UNICODE, &["by_word"][..]), (OTHER_LIBM, &["by_square"]), (Versions::CURRENT, &[])]
    {
        let (directory, database) = words(versions);
        drop(database);
        let before = files(&directory);
        let read_only = Database::open_read_only(&directory, &small()).unwrap();
        assert_eq!(unused_indexes(&read_only), outdated);
        drop(read_only);
        assert!(unused_indexes(&Database::open(&directory, &small()).unwrap()).is_empty());
        let after = files(&directory);
        assert_eq!(after.len(), before.len());
        assert_eq!(after.iter().filter(|it| !before.contains(it)).count(), outdated.len());
    }
}

#[test]
fn promotion_rebuilds_what_the_standby_could_not() {
    let (source, primary) = words(OTHER_UNICODE);
    let copy = tempfile::tempdir().unwrap();
    primary.sync().and(latchwork::backup(&source, &copy)).unwrap();
    let standby = Standby::open(&copy, &small()).unwrap();
    assert_eq!(unused_indexes(&standby.database()), ["by_word"]);
    assert!(unused_indexes(&standby.promote().unwrap()).is_empty());
}

#[test]
fn an_outdated_index_stays_right_for_the_build_that_made_it() {
    let (_directory, database) = words(Versions::CURRENT);
    let mut connection = database.connect();
    connection.retrying(|it| it.insert("words", (5, "z"))).unwrap();
    database.table_layer().record_versions("by_word", OTHER_UNICODE).unwrap();
    assert_fails(connection.retrying(|it| it.insert("words", (6, "y"))), "open the database again");
    assert_fails(connection.retrying(|it| it.update("by_id", 1, [("word", "y")])), "by_word");
    assert_eq!(connection.retrying(|it| it.delete("by_word", "z")).unwrap(), 1);
    connection.vacuum().unwrap();
    database.table_layer().record_versions("by_word", Versions::CURRENT).unwrap();
    assert!(unused_indexes(&database).is_empty());
}

#[test]
fn an_abandoned_index_is_skipped_and_then_rebuilt_whole() {
    let (directory, database) = words(OTHER_UNICODE);
    let mut connection = database.connect();
    // Compaction abandons it.
    connection.compact().unwrap();
    connection.retrying(|it| it.insert("words", (5, "Z"))).unwrap();
    assert_eq!(unused_indexes(&database), ["by_word"]);
    drop((connection, database));
    let database = Database::open(&directory, &small()).unwrap();
    assert!(unused_indexes(&database).is_empty());
    assert_eq!(values_of(database.connect().begin().unwrap().get("by_word", "z"))[0], 5.into());
}
