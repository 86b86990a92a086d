//! Inserting many rows in one call.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork::{Error, Index, Query, Value};

use crate::{all, column, open, pairs, small};

#[test]
fn a_batch_of_any_size_stores_what_single_inserts_would() {
    let stored = |is_batched: bool| {
        let (_directory, database) = open(&small());
        let mut connection = pairs(&database, []);
        connection.create_index("test", &Index::hash("by_value").on("value")).unwrap();
        let mut transaction = connection.begin().unwrap();
        let mut next = 0;
        for count in 0..70 {
            let mut rows = (next..next + count).map(|id| (id * 7919 % 10_007, id));
            match is_batched {
                true => transaction.insert_all("test", rows).unwrap(),
                false => rows.try_for_each(|row| transaction.insert("test", row)).unwrap(),
            }
            next += count;
        }
        let ids = column(transaction.query(&all()).unwrap(), "id");
        transaction.commit().unwrap();
        assert_eq!(connection.check().unwrap(), []);
        (ids, connection.stats().unwrap()[0].pages)
    };
    assert_eq!(stored(true), stored(false));
}

#[test]
fn rows_that_panic_halfway_cannot_be_committed() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, []);
    let mut transaction = connection.begin().unwrap();
    let rows = (0..).inspect(|&id| assert!(id < 20, "the caller's own mistake"));
    catch_unwind(AssertUnwindSafe(|| transaction.insert_all("test", rows))).unwrap_err();
    assert!(matches!(transaction.commit(), Err(Error::RolledBack { .. })));
    assert_eq!(connection.begin().unwrap().count(&all()).unwrap(), 0);
}

#[test]
fn a_batch_that_fails_leaves_no_row() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 1)]);
    let mut transaction = connection.begin().unwrap();
    let mistyped = transaction.insert_all("test", [Value::from(2), Value::from("three")]);
    assert!(matches!(mistyped, Err(Error::TypeMismatch(_))), "{mistyped:?}");
    transaction.insert_all("test", [4, 5]).unwrap();
    transaction.commit().unwrap();

    for twice in [1, 6] {
        let mut transaction = connection.begin().unwrap();
        let refused = transaction.insert_all("test", [6, 7, twice]).unwrap_err();
        assert!(matches!(&refused, Error::DuplicateKey { key, .. } if *key == twice.to_string()));
        assert!(matches!(transaction.commit(), Err(Error::RolledBack { .. })));
    }
    assert_eq!(
        column(connection.begin().unwrap().query(&Query::new("test")).unwrap(), "id"),
        [1, 4, 5]
    );
    assert_eq!(connection.check().unwrap(), []);
}
