//! An error gives its facts as fields, and its payload can still be used as its text.

use latchwork::{Database, Details, Error, Index, Options, Query, Table, Type, Value};

/// The details of an outcome that must be this variant of `Error`.
macro_rules! details {
    ($variant:ident, $outcome:expr) => {
        match $outcome.map(drop) {
            Err(Error::$variant(details)) => dbg!(details),
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}

fn name_and_nearest(details: &Details) -> (Option<&str>, Option<&str>) {
    (details.name.as_deref(), details.nearest.as_deref())
}

fn table_and_column(details: &Details) -> (Option<&str>, Option<&str>) {
    (details.table.as_deref(), details.column.as_deref())
}

#[test]
fn each_kind_of_error_gives_its_facts_as_fields() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options::default().page_size(1024);
    let database = Database::open(&directory, &options).unwrap();
    let mut connection = database.connect();
    let fruit = Table::new("fruit").required("id", Type::Integer).column("colour", Type::Text);
    let by_colour = Index::btree("by_colour").on("colour");
    connection.create_table(&fruit).unwrap();
    connection.create_index("fruit", &by_colour).unwrap();
    connection.retrying(|it| it.insert("fruit", (1, "red"))).unwrap();

    // A missing table, index or column.
    let mut it = connection.begin().unwrap();
    let table = details!(NotFound, it.insert("fruits", 2));
    assert_eq!(name_and_nearest(&table), (Some("fruits"), Some("fruit")));
    let unlike_any = details!(NotFound, it.table("vegetables"));
    assert_eq!(name_and_nearest(&unlike_any), (Some("vegetables"), None));
    let index = details!(NotFound, it.get("by_color", "red"));
    assert_eq!(name_and_nearest(&index), (Some("by_color"), Some("by_colour")));
    let row = it.get("by_colour", "red").unwrap().unwrap();
    for column in [
        details!(NotFound, row.get::<String>("color")),
        details!(NotFound, it.update("by_colour", "red", [("color", "green")])),
        details!(InvalidExpression, it.count(&Query::new("fruit").filter("color = 'red'"))),
    ] {
        assert_eq!(name_and_nearest(&column), (Some("color"), Some("colour")), "{column}");
    }

    // A null in a required column, and a wrong type.
    let null = details!(NullRefused, it.insert("fruit", (Value::Null, "red")));
    assert_eq!(table_and_column(&null), (Some("fruit"), Some("id")));
    let written = details!(TypeMismatch, it.insert("fruit", (2, 3)));
    assert_eq!(table_and_column(&written), (Some("fruit"), Some("colour")));
    let read = details!(TypeMismatch, row.get::<i64>("colour"));
    assert_eq!(read.column.as_deref(), Some("colour"));
    details!(TypeMismatch, it.update_where(&Query::new("fruit"), ["colour = 3"])); // PROBE
    drop(it);

    // A key that is too large. Its encoding adds three bytes to a text.
    let mut insert = |key_bytes: u64| {
        connection.retrying(|it| it.insert("fruit", (2, "x".repeat(key_bytes as usize - 3))))
    };
    let large = details!(LimitReached, insert(300));
    assert_eq!((large.index.as_deref(), large.actual), (Some("by_colour"), Some(300)));
    let limit = large.limit.unwrap();
    insert(limit).unwrap();
    assert_eq!(details!(LimitReached, insert(limit + 1)).actual, Some(limit + 1));

    // A name that is taken.
    let taken = details!(AlreadyExists, connection.create_table(&fruit));
    assert_eq!(taken.name.as_deref(), Some("fruit"));
    let taken = details!(AlreadyExists, connection.create_index("fruit", &by_colour));
    assert_eq!(taken.name.as_deref(), Some("by_colour"));
    let taken = details!(AlreadyExists, connection.add_column("fruit", "id", Type::Text));
    assert_eq!(taken.name.as_deref(), Some("id"));
    assert_eq!(table_and_column(&taken), (Some("fruit"), Some("id")));

    // A bad option.
    let unused = tempfile::tempdir().unwrap();
    for (option, options) in [
        ("page_size", Options::default().page_size(1000)),
        ("log_segment_bytes", Options::default().log_segment_bytes(1)),
        ("checkpoint_bytes", Options::default().checkpoint_bytes(0)),
        ("pool_bytes", Options::default().pool_bytes(1)),
    ] {
        assert_eq!(details!(InvalidOption, Database::open(&unused, &options)).option, Some(option));
    }
    let sparse = Table::new("sparse").column("id", Type::Integer).fillfactor(1);
    let fillfactor = details!(InvalidOption, connection.create_table(&sparse));
    assert_eq!(fillfactor.option, Some("fillfactor"));

    // A database that is in use.
    let in_use = details!(InUse, Database::open(&directory, &options));
    assert_eq!(in_use.location.as_deref(), directory.path().to_str());
    details!(InUse, database.close()); // PROBE
}

#[test]
fn code_that_takes_the_payload_for_a_string_compiles_and_gets_the_text() {
    let error = crate::support::empty().drop_table("fruit").unwrap_err();
    let message = error.to_string();
    let Error::NotFound(what) = error else { panic!("{message}") };
    assert!(what.contains("fruit"));
    assert!(what == "table \"fruit\"");
    assert_eq!(format!("{what} does not exist"), message);
    assert_eq!(String::from(what), "table \"fruit\"");
    assert_eq!(Error::InvalidOption("x".into()).to_string(), "x");
    assert_eq!(Error::InvalidOption(message.clone().into()).to_string(), message);
}
