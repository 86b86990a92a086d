//! Damaged files give errors that name them, and `check` finds them.

use latchwork::{Error, Rule};

use super::*;

const TABLE: &str = "data-2";
const INDEX: &str = "data-4";

fn closed() -> TempDir {
    let (directory, database) = open(&small());
    drop(pairs(&database, (0..300).map(|n| (n, n))));
    database.close().map(|()| directory).unwrap()
}

fn edit(directory: &TempDir, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(directory.path().join(file)).unwrap();
    change(&mut bytes);
    std::fs::write(directory.path().join(file), bytes).unwrap();
}

fn reopen(directory: &TempDir) -> Connection {
    Database::open(directory, &small()).unwrap().connect()
}

fn findings(connection: &mut Connection) -> Vec<(String, Option<u32>, Rule)> {
    connection.check().unwrap().into_iter().map(|it| (it.file, it.page, it.rule)).collect()
}

#[test]
fn flipped_zeroed_and_cut_off_pages_are_each_reported() {
    let directory = closed();
    edit(&directory, TABLE, |bytes| {
        bytes[2 * 1024 + 900] ^= 1;
        bytes[4 * 1024..5 * 1024].fill(0);
        bytes.truncate(8 * 1024);
    });
    let mut connection = reopen(&directory);
    let expected = [(2, Rule::Checksum), (4, Rule::PageExists), (8, Rule::PageExists)];
    assert_eq!(
        findings(&mut connection),
        expected.map(|(page, rule)| (TABLE.into(), Some(page), rule))
    );
    let transaction = connection.begin().unwrap();
    assert!(matches!(transaction.count(&all()), Err(Error::Damaged(_))));
    assert_eq!(values_of(transaction.get("by_id", 0)), [0.into(), 0.into()]);
}

#[test]
fn a_missing_file_is_damage_and_its_index_can_be_dropped() {
    for file in ["data-0", TABLE, INDEX] {
        let directory = closed();
        std::fs::remove_file(directory.path().join(file)).unwrap();
        let mut connection = reopen(&directory);
        assert_eq!(findings(&mut connection)[0].0, file);
        if file == INDEX {
            connection.drop_index("by_id").unwrap();
            assert_eq!(checked_stats(&mut connection).rows, 300);
        }
    }
}

#[test]
fn a_table_and_an_index_from_different_times_disagree() {
    for (old_file, change) in [(INDEX, "id = id + 1000"), (TABLE, "id = id + 1000")] {
        let directory = closed();
        let old = std::fs::read(directory.path().join(old_file)).unwrap();
        reopen(&directory)
            .retrying(|it| it.update_where(&all().filter("id = 7"), [change]))
            .unwrap();
        edit(&directory, old_file, |bytes| *bytes = old);
        let rules = Vec::from_iter(findings(&mut reopen(&directory)).into_iter().map(|it| it.2));
        assert_eq!(rules, [Rule::IndexMatchesTable], "with the old {old_file}");
    }
}

#[test]
fn a_row_stamped_by_no_transaction_is_damage_and_not_an_endless_conflict() {
    let earlier = closed();
    let later = closed();
    let mut connection = Database::open(&later, &small().auto_vacuum(false)).unwrap().connect();
    for _ in 0..1000 {
        connection.retrying(|it| it.delete("by_id", -1)).unwrap();
    }
    connection.retrying(|it| it.delete("by_id", 7)).unwrap();
    drop(connection);
    edit(&earlier, TABLE, |bytes| *bytes = std::fs::read(later.path().join(TABLE)).unwrap());

    let mut connection = reopen(&earlier);
    let deleted = connection.retrying(|it| it.delete("by_id", 7)).map(drop);
    let inserted = connection.retrying(|it| it.insert("test", (7, 7)));
    for outcome in [deleted, inserted] {
        let Err(Error::Damaged(damage)) = outcome else { panic!("{outcome:?}") };
        assert_eq!((damage.file.as_str(), damage.rule), (TABLE, Rule::StatusKnown));
    }
}

#[test]
fn a_damaged_table_does_not_keep_another_from_its_vacuum() {
    let directory = closed();
    edit(&directory, TABLE, |bytes| bytes[2 * 1024 + 900] ^= 1);
    let mut connection = reopen(&directory);
    connection.create_table(&Table::new("other").column("id", Type::Integer)).unwrap();
    connection.create_index("other", &Index::hash("other_id").on("id")).unwrap();
    connection.retrying(|it| it.insert("other", 1).and(it.delete("other_id", 1))).unwrap();
    assert!(matches!(connection.vacuum(), Err(Error::Damaged(_))));
    assert!(matches!(connection.stats(), Err(Error::Damaged(_))));
    assert_eq!(connection.stats_and_damage().unwrap().0[1].indexes[0].entries, 0);
}
