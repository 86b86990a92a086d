//! Values and rows that do not fit a page.

use super::*;

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn blobs(database: &Database) -> Connection {
    let mut connection = database.connect();
    connection
        .create_table(&Table::new("test").column("id", Type::Integer).column("blob", Type::Bytes))
        .unwrap();
    connection.create_index("test", &Index::btree("by_id").on("id").unique()).unwrap();
    connection
}

#[test]
fn every_length_around_the_thresholds_reads_back() {
    let (_directory, database) = open(&small());
    let mut connection = blobs(&database);
    let mut transaction = connection.begin().unwrap();
    let blob = |id: i64| {
        if id % 2 == 0 { noise(id as u64, id as usize / 2) } else { vec![7; id as usize * 40] }
    };
    (0..1400).for_each(|id| transaction.insert("test", (id, blob(id))).unwrap());
    assert!((0..1400).all(|id| values_of(transaction.get("by_id", id))[1] == blob(id).into()));
    transaction.commit().unwrap();
    assert_eq!(checked_stats(&mut connection).rows, 1400);
}

#[test]
fn a_value_of_256_mib_is_stored_and_one_past_the_limit_is_refused() {
    let (_directory, database) = open(&quick().consistency_checking(false));
    let mut connection = blobs(&database);
    let mut transaction = connection.begin().unwrap();
    let blob = [noise(1, 16 << 20), vec![0; 240 << 20]].concat();
    transaction.insert("test", (1, &blob[..])).unwrap();
    assert!(values_of(transaction.get("by_id", 1))[1] == Value::Bytes(blob));
    assert_fails(transaction.insert("test", (2, vec![0u8; (512 << 20) + 1])), r#"column "blob""#);
    transaction.commit().unwrap();
    let stored = connection.stats().unwrap()[0].large_value_pages * 8192;
    assert!((16 << 20..18 << 20).contains(&stored), "{stored}");
}

#[test]
fn a_row_of_many_small_values_is_stored_out_of_line() {
    let (_directory, database) = open(&small());
    let mut connection = database.connect();
    let table =
        (0..2000).fold(Table::new("test"), |it, n| it.column(format!("c{n}"), Type::Integer));
    let mut row = Vec::from_iter((0..2000).map(|n: i64| Value::from(n << 40)));
    connection
        .create_table(&table)
        .and(connection.retrying(|it| it.insert("test", row.clone())))
        .unwrap();
    connection.create_index("test", &Index::hash("last").on("c1999")).unwrap();
    connection.retrying(|it| it.update_where(&all(), ["c1999 = c1 + 1"])).unwrap();
    row[1999] = ((1i64 << 40) + 1).into();
    assert_eq!(values_of(connection.begin().unwrap().get("last", (1i64 << 40) + 1)), row);
    assert_eq!(checked_stats(&mut connection).rows, 1);
}

#[test]
fn replaced_refused_and_rolled_back_values_are_reused() {
    let (_directory, database) = open(&small());
    let mut connection = blobs(&database);
    let mut other = database.connect();
    connection.retrying(|it| it.insert("test", (1, noise(0, 20_000)))).unwrap();
    let reader = other.begin().unwrap();
    connection.retrying(|it| it.update("by_id", 1, [("blob", noise(1, 20_000))])).unwrap();
    connection.vacuum().unwrap();
    assert_eq!(values_of(reader.get("by_id", 1))[1], noise(0, 20_000).into());
    drop(reader);
    for round in 2..30 {
        let mut transaction = connection.begin().unwrap();
        transaction.update("by_id", 1, [("blob", noise(round, 20_000))]).unwrap();
        assert_fails(transaction.insert("test", (1, noise(round, 20_000))), "already has the key");
        if round % 2 == 0 {
            transaction.commit().unwrap();
        } else {
            transaction.rollback();
        }
        connection.vacuum().unwrap();
    }
    assert!(checked_stats(&mut connection).large_value_pages <= 4 * 23);
}
