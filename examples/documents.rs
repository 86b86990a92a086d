//! A store of JSON documents, searched by their contents.
//!
//! It shows a schema that is created on first use, indexes on expressions, queries with parameters, a
//! range read backwards, and errors that are told apart by their fields.
//!
//! ```sh
//! cargo run --example documents
//! ```

use latchwork::serde_json::json;
use latchwork::{Connection, Database, Error, Index, Options, Query, Table, Type};

/// Does nothing if an earlier run has created it.
fn create_schema(connection: &mut Connection) -> latchwork::Result<()> {
    let mut transaction = connection.begin_exclusive()?;
    let articles = Table::new("articles")
        .required("slug", Type::Text)
        .required("year", Type::Integer)
        .required("body", Type::Json);
    match transaction.create_table(&articles) {
        Err(Error::AlreadyExists(_)) => return Ok(()),
        created => created?,
    }
    for index in [
        Index::btree("by_slug").on("lower(slug)").unique(),
        Index::btree("by_year").on("year"),
        Index::inverted("by_content").on("body"),
    ] {
        transaction.create_index("articles", &index)?;
    }
    transaction.commit()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let database = Database::open(&directory, &Options::default())?;
    let mut connection = database.connect();
    create_schema(&mut connection)?;

    let mut transaction = connection.begin()?;
    for article in [
        ("b-link-trees", 1981, json!({"tags": ["index", "latching"]})),
        ("linear-hashing", 1980, json!({"tags": ["index"]})),
        ("aries", 1992, json!({"tags": ["recovery"]})),
    ] {
        transaction.insert("articles", article)?;
    }
    // A refused row changes nothing, so the transaction can go on.
    match transaction.insert("articles", ("ARIES", 1992, json!({}))) {
        Err(Error::DuplicateKey { index, key, .. }) => println!("{index} already has {key}"),
        other => panic!("expected a duplicate key, and got {other:?}"),
    }
    transaction.commit()?;

    // A bound value is never parsed, so it may come from a user.
    let transaction = connection.begin()?;
    let about_indexes =
        Query::new("articles").filter("body @> $1").bind(json!({"tags": ["index"]}));
    println!("plan: {}", transaction.explain(&about_indexes)?);
    assert_eq!(transaction.count(&about_indexes)?, 2);

    for row in transaction.range("by_year", 1981..)?.rev() {
        let row = row?;
        println!("{}: {}", row.get::<i64>("year")?, row.get::<String>("slug")?);
    }

    if let Err(Error::NotFound(details)) = transaction.get("by_slugs", "aries") {
        assert_eq!(details.nearest.as_deref(), Some("by_slug"));
    }
    Ok(())
}
