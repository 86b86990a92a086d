//! Indexes that release 0.1.0 built on expressions whose meaning has since changed.
//!
//! `changed` has the ids 1 to 4, with the text `\00ID` and the document `{"n": IDe20}`. `clashing`
//! has the texts `A` and `\101`, and a unique index on `t::bytea`, in which they are now one key.

use super::*;

const MEANINGS: &str = "version-1-meanings";

/// For each index of `changed`, a filter that only the row with id 3 passes.
const FILTERS: [(&str, &str); 5] = [
    ("by_power", "-id^2 = 9"),
    ("by_not", "~id+1 = -5"),
    ("by_bytes", "t::bytea = X'03'"),
    ("by_member", "doc->>'n' = '300000000000000000000'"),
    ("unchanged", "id * 2 = 6 AND id > 2"),
];

/// Checks that every answer has today's meaning, and returns the indexes that queries used.
fn used_indexes(database: &Database) -> Vec<&'static str> {
    let mut connection = database.connect();
    assert_eq!(connection.check().unwrap(), []);
    let transaction = connection.begin().unwrap();
    assert_eq!(values_of(transaction.get("by_not", -5))[0], 3.into());
    assert_eq!(column(transaction.range("by_power", 4.0..).unwrap(), "id"), [2, 3, 4]);
    let is_used = |(index, filter): &(&str, &str)| {
        let query = Query::new("changed").filter(*filter);
        assert_eq!(column(transaction.query(&query).unwrap(), "id"), [3], "{filter}");
        transaction.explain(&query).unwrap().index() == Some(index)
    };
    FILTERS.into_iter().filter(is_used).map(|(index, _)| index).collect()
}

#[test]
fn an_index_whose_meaning_changed_is_unused_until_it_is_rebuilt() {
    let directory = copy_of(MEANINGS);
    let read_only = || used_indexes(&Database::open_read_only(&directory, &quick()).unwrap());
    let all = FILTERS.map(|(index, _)| index);
    assert_eq!(read_only(), ["unchanged"]);
    assert_eq!(used_indexes(&Database::open(&directory, &quick()).unwrap()), all);
    assert_eq!(read_only(), all);
}

#[test]
fn an_index_that_no_longer_parses_is_kept_until_it_is_dropped() {
    let directory = copy_of(MEANINGS);
    let mut connection = Database::open(&directory, &quick()).unwrap().connect();
    connection.retrying(|it| it.insert("changed", (5, "five"))).unwrap();
    connection.add_column("changed", "note", Type::Text).unwrap();
    connection.rename("by_pattern", "by_search").unwrap();
    connection.compact().unwrap();
    assert_eq!(connection.check().unwrap(), []);
    assert_fails(connection.begin().unwrap().get("by_search", "ive"), "substring by a pattern");
    assert_eq!(connection.begin().unwrap().indexes("changed").unwrap()[4].name, "by_search");
    let anew = Index::btree("by_search").on("substring(t from 2)");
    assert_fails(connection.create_index("changed", &anew), "by_search");
    connection.drop_index("by_search").unwrap();
    connection.create_index("changed", &anew).unwrap();
    assert_eq!(values_of(connection.begin().unwrap().get("by_search", "ive"))[0], 5.into());
}

#[test]
fn a_unique_index_with_new_duplicates_stops_writes_until_they_are_deleted() {
    let directory = copy_of(MEANINGS);
    let reopen = || Database::open(&directory, &quick()).unwrap().connect();
    let mut connection = reopen();
    let mut transaction = connection.begin().unwrap();
    let both = Query::new("clashing").filter("t::bytea = 'A'");
    assert_eq!(column(transaction.query(&both).unwrap(), "id"), [1, 2]);
    let refusal = "its index \"by_clash\" was built by another version";
    assert_fails(transaction.insert("clashing", (3, "A")), refusal);
    assert_fails(transaction.insert_all("clashing", [(3, "A"), (4, "A")]), refusal);
    assert_fails(transaction.upsert("by_clash", (3, "A")), refusal);
    assert_fails(transaction.update_where(&both, ["t = 'B'"]), refusal);
    transaction.delete_where(&Query::new("clashing").filter("id = 2")).unwrap();
    transaction.commit().unwrap();
    drop(connection);

    let mut connection = reopen();
    assert_fails(
        connection.retrying(|it| it.insert("clashing", (3, r"\x41"))),
        "already has the key",
    );
    connection.retrying(|it| it.insert("clashing", (3, "B"))).unwrap();
    assert_eq!(connection.check().unwrap(), []);
}

#[test]
fn salvage_builds_outdated_indexes_anew_and_reports_those_that_it_cannot() {
    let target = tempfile::tempdir().unwrap();
    let salvage = latchwork::salvage(copy_of(MEANINGS), &target).unwrap();
    let losses = Vec::from_iter(salvage.losses.iter().map(ToString::to_string));
    assert!(
        matches!(&losses[..], [pattern, clash] if pattern.contains("by_pattern") && clash.contains("by_clash")),
        "{losses:?}"
    );
    let copy = Database::open_read_only(&target, &quick()).unwrap();
    assert_eq!(used_indexes(&copy), FILTERS.map(|(index, _)| index));
}
