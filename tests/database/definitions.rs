//! Creating, changing and dropping tables and indexes.

use latchwork::{Conflict, Error};

use super::*;

#[test]
fn a_bad_definition_is_refused_and_leaves_nothing() {
    let (directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, 10)]);
    let files = || {
        std::fs::read_dir(&directory)
            .unwrap()
            .filter(|it| format!("{it:?}").contains("data-"))
            .count()
    };
    let before = files();
    let column = |table: Table| table.column("a", Type::Text);
    assert_fails(connection.create_table(&column(Table::new("by_id"))), "already exists");
    assert_fails(
        connection.create_table(&column(column(Table::new("t")))),
        r#"column "a" already"#,
    );
    assert_fails(connection.create_table(&Table::new("t")), "from 1 to 4096 columns");
    assert_fails(connection.create_table(&column(Table::new("t")).fillfactor(5)), "fillfactor 5");
    let mut index = |index: Index| connection.create_index("test", &index);
    assert_fails(index(Index::btree("i").on("valeu")), "value");
    assert_fails(index(Index::inverted("i").on("id")), "needs an array or JSON");
    assert_fails(index(Index::hash("i").on("id").include("value")), "only a B-tree");
    assert_fails(index(Index::btree("i").on("value").unique()), "already has the key (10)");
    assert_fails(index(Index::hash("i").on("value").unique()), "already has the key (10)");
    assert_fails(index(Index::btree("i").on("1 / (id - 2)")), "zero");
    assert_fails(
        index(Index::btree("i").on(format!("'{}'", "x".repeat(300)))),
        r#"index "i": a key"#,
    );
    assert_fails(connection.begin().unwrap().drop_table("test"), "exclusive transaction");
    connection.vacuum().unwrap();
    assert_eq!(files(), before);
    assert_eq!(checked_stats(&mut connection).indexes.len(), 1);
}

#[test]
fn definitions_roll_back_with_their_transaction() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10)]);
    let mut transaction = connection.begin_exclusive().unwrap();
    transaction.rename("test", "old").unwrap();
    transaction.create_table(&Table::new("test").column("other", Type::Text)).unwrap();
    transaction.insert("test", "row").unwrap();
    transaction.drop_index("by_id").unwrap();
    transaction.insert("old", (1, 11)).unwrap();
    transaction.rollback();
    assert_eq!(contents(&mut connection), [(1, 10)]);
    assert_eq!(checked_stats(&mut connection).indexes[0].name, "by_id");
}

#[test]
fn adding_a_column_rewrites_no_row() {
    let (directory, database) = open(&small());
    let mut connection = pairs(&database, (0..2000).map(|n| (n, n)));
    let table_file =
        || database.checkpoint().map(|()| std::fs::read(directory.path().join("data-2")).unwrap());
    let before = table_file().unwrap();
    connection.add_column("test", "note", Type::Text).unwrap();
    assert!(before.len() > 40_000 && table_file().unwrap() == before);

    let mut transaction = connection.begin().unwrap();
    transaction.update("by_id", 6, [("note", "six")]).unwrap();
    assert_eq!(values_of(transaction.get("by_id", 5)), [5.into(), 5.into(), Value::Null]);
    assert_eq!(values_of(transaction.get("by_id", 6))[2], "six".into());
}

#[test]
fn an_older_transaction_keeps_its_definitions() {
    let (directory, database) = open(&small());
    let mut admin = pairs(&database, [(1, 10)]);
    let mut other = database.connect();
    let mut older = other.begin().unwrap();
    admin.drop_table("test").unwrap();
    assert_eq!(values_of(older.get("by_id", 1)), [1.into(), 10.into()]);
    assert!(directory.path().join("data-2").exists());
    assert!(matches!(older.insert("test", (2, 20)), Err(Error::Conflict(Conflict::TableChanged))));
    drop(older);
    admin.vacuum().unwrap();
    assert!(!directory.path().join("data-2").exists());
    assert_fails(other.begin().unwrap().count(&all()), "does not exist");
}

#[test]
fn an_older_writer_maintains_a_newer_index() {
    let (_directory, database) = open(&small());
    let mut admin = pairs(&database, [(1, 10)]);
    let mut other = database.connect();
    let mut older = other.begin().unwrap();
    admin.add_column("test", "extra", Type::Integer).unwrap();
    admin.create_index("test", &Index::btree("by_sum").on("value + coalesce(extra, 0)")).unwrap();
    admin.rename("test", "renamed").unwrap();
    older.insert("test", (2, 20)).unwrap();
    older.update("by_id", 1, [("value", 30)]).unwrap();
    assert_eq!(values_of(older.get("by_id", 2)), [2.into(), 20.into()]);
    older.commit().unwrap();
    assert_eq!(column(admin.begin().unwrap().prefix("by_sum", ()).unwrap(), "id"), [2, 1]);
    assert_eq!(admin.check().unwrap(), []);
}

#[test]
fn a_catalog_of_many_tables_reopens() {
    let (directory, database) = open(&small());
    let mut connection = database.connect();
    let tables =
        Vec::from_iter((0..60).map(|n| Table::new(format!("table {n}")).column("a", Type::Json)));
    tables.iter().for_each(|table| connection.create_table(table).unwrap());
    drop((connection, database));
    let mut connection = Database::open(&directory, &small()).unwrap().connect();
    assert_eq!(connection.begin().unwrap().tables(), tables);
    assert_eq!(connection.check().unwrap(), []);
}

#[test]
fn a_dropped_tables_file_numbers_are_not_used_again() {
    let (directory, database) = open(&small());
    let files = || {
        let owners = latchwork::Inspector::open(&directory).unwrap().owners().unwrap();
        Vec::from_iter(owners.into_iter().map(|(file, _)| file))
    };
    drop((pairs(&database, []), database));
    let mut used = files();
    for _ in 0..3 {
        Database::open(&directory, &small()).unwrap().connect().drop_table("test").unwrap();
        drop(pairs(&Database::open(&directory, &small()).unwrap(), []));
        let new = files();
        assert!(new.len() == 3 && new.iter().all(|file| !used.contains(file)), "{new:?}");
        used.extend(new);
    }
}

#[test]
fn a_name_is_suggested_even_among_many() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, []);
    let mut transaction = connection.begin_exclusive().unwrap();
    for n in 0..150 {
        let name = format!("a{n}");
        transaction.create_table(&Table::new(&name).column("id", Type::Integer)).unwrap();
        transaction.create_index(&name, &Index::hash(format!("b{n}")).on("id")).unwrap();
    }
    assert_fails(transaction.table("tesst"), "the nearest name is \"test\"");
}
