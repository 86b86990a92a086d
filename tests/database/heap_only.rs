//! Which updates are heap-only, and what the others cost an index.

use latchwork::serde_json::json;

use super::*;

/// Updates 1,000 rows in half-empty pages, and returns how many of them were heap-only.
fn heap_only(index: Index, assignment: &str) -> u64 {
    let (_directory, database) = open(&quick());
    let table =
        ["a", "b", "c"].iter().fold(Table::new("test"), |it, name| it.column(*name, Type::Integer));
    let table =
        table.column("doc", Type::Json).column("arr", "integer[]".parse().unwrap()).fillfactor(50);
    let mut connection = database.connect();
    connection.create_table(&table).and(connection.create_index("test", &index)).unwrap();
    let row =
        |n: i64| (n, n, 0, json!({"name": format!("n{n}"), "size": 1}), vec![n, n + 1, n + 2]);
    connection.retrying(|it| (1..=1000).try_for_each(|n| it.insert("test", row(n)))).unwrap();
    let updated = connection.retrying(|it| it.update_where(&all(), [assignment])).unwrap();
    let stats = checked_stats(&mut connection);
    assert_eq!(
        (updated.rows, stats.updates, stats.heap_only_updates),
        (1000, 1000, updated.heap_only)
    );
    updated.heap_only
}

#[test]
fn an_update_is_heap_only_if_no_index_would_store_anything_different() {
    let on = |key| Index::btree("i").on(key);
    let cases = [
        (on("a"), "c = c + 1", 1000),
        (on("a"), "a = a", 1000),
        (on("a"), "a = a + 1000", 0),
        (on("a"), "a = NULL", 0),
        (on("doc->>'name'"), "doc = jsonb_set(doc, '{size}', '2')", 1000),
        (on("doc->>'name'"), r#"doc = jsonb_set(doc, '{name}', '"x"')"#, 0),
        (on("a").filter("b > 5000"), "a = a + 1000", 1000),
        (on("a").filter("b > 5000"), "b = b + 1", 1000),
        (on("a").filter("b > 0"), "b = b + 1", 1000),
        (on("a").filter("b > 0"), "b = b - 600", 400),
        (on("a").include("b"), "b = b + 1", 0),
        (Index::hash("i").on("a / 2"), "a = a + 1", 500),
        (Index::inverted("i").on("arr"), "arr = array_reverse(arr)", 1000),
        (Index::inverted("i").on("arr"), "arr = ARRAY[a, a + 1, 0]", 0),
    ];
    for (index, assignment, expected) in cases {
        assert_eq!(heap_only(index.clone(), assignment), expected, "{assignment} under {index:?}");
    }
}

#[test]
fn writing_back_a_compressed_or_out_of_line_value_changes_nothing() {
    let (_directory, database) = open(&small());
    let mut connection = database.connect();
    connection.create_table(&Table::new("test").column("text", Type::Text).fillfactor(40)).unwrap();
    connection.create_index("test", &Index::hash("by_text").on("text").unique()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let texts = ["ab".repeat(2000), (0..5000).map(|_| random.alphanumeric()).collect()];
    connection.retrying(|it| texts.iter().try_for_each(|text| it.insert("test", text))).unwrap();
    let before = checked_stats(&mut connection).large_value_pages;
    for text in &texts {
        assert_eq!(
            connection
                .retrying(|it| it.update("by_text", text, [("text", text)]))
                .unwrap()
                .heap_only,
            1
        );
    }
    assert_eq!((before, checked_stats(&mut connection).large_value_pages), (6, 6));
}

#[test]
fn writing_keys_back_into_full_pages_at_most_doubles_the_index() {
    let (_directory, database) = open(&quick().consistency_checking(false));
    let mut connection = pairs(&database, (0..100_000).map(|n| (n, 0)));
    let before = connection.stats().unwrap()[0].indexes[0].pages;
    for _ in 0..8 {
        connection
            .retrying(|it| it.update_where(&all(), ["id = id", "value = value + 1"]))
            .unwrap();
    }
    let stats = checked_stats(&mut connection);
    let after = stats.indexes[0].pages;
    println!(
        "the index grew from {before} to {after} pages; {} were heap-only",
        stats.heap_only_updates
    );
    assert!(after <= 2 * before, "it grew from {before} to {after} pages");
}

#[test]
fn one_transaction_can_update_a_row_any_number_of_times() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 0)]);
    connection
        .retrying(|it| (1..=5000).try_for_each(|n| it.update("by_id", 1, [("value", n)]).map(drop)))
        .unwrap();
    assert_eq!(contents(&mut connection), [(1, 5000)]);
    assert_eq!(checked_stats(&mut connection).pages, 2);
}
