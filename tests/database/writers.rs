//! Real threads, with the background vacuum running.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use latchwork::{Conflict, Error, IndexKind};

use super::*;

const ACCOUNTS: i64 = 12;

fn transfer(connection: &mut Connection, random: &mut fastrand::Rng) {
    let accounts = [random.i64(0..ACCOUNTS), random.i64(0..ACCOUNTS)];
    let amount = random.i64(1..50);
    let moved = connection.retrying(|transaction| {
        accounts.iter().zip([-amount, amount]).try_for_each(|(&id, amount)| {
            let account = all().filter("id = $1").bind(id).bind(amount);
            transaction
                .update_where(&account, ["value = value + $2"])
                .map(|it| assert_eq!(it.rows, 1))
        })
    });
    moved.unwrap();
}

#[test]
fn transfers_keep_their_total_while_definitions_change() {
    let (_directory, database) = open(&small().pool_bytes(1 << 20).auto_vacuum(true));
    let mut admin = pairs(&database, (0..ACCOUNTS).map(|id| (id, 100)));
    let is_over = &AtomicBool::new(false);
    let audit = |connection: &mut Connection| {
        let transaction = connection.begin().unwrap();
        let rows = sorted_pairs(transaction.query(&all()));
        assert_eq!(rows.iter().map(|row| row.1).sum::<i64>(), 100 * ACCOUNTS);
        assert_eq!(sorted_pairs(transaction.query(&all().filter("value > -1000000"))), rows);
        assert_eq!(sorted_pairs(transaction.prefix("by_id", ())), rows);
    };
    std::thread::scope(|threads| {
        for seed in 0..5 {
            let mut connection = database.connect();
            let mut random = fastrand::Rng::with_seed(seed);
            threads.spawn(move || {
                while !is_over.load(Relaxed) {
                    (0..5).for_each(|_| transfer(&mut connection, &mut random));
                    audit(&mut connection);
                }
            });
        }
        let changes = threads.spawn(|| {
            for round in 0..40 {
                let kind = [IndexKind::BTree, IndexKind::Hash][round % 2];
                admin.create_index("test", &Index::new("by_value", kind).on("value")).unwrap();
                admin.add_column("test", &format!("extra{round}"), Type::Text).unwrap();
                if round % 3 == 0 { admin.compact() } else { admin.vacuum() }.unwrap();
                assert_eq!(admin.check().unwrap(), []);
                admin.drop_index("by_value").unwrap();
            }
        });
        let outcome = changes.join();
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    audit(&mut admin);
    assert!(contents(&mut admin).iter().any(|row| row.1 != 100));
}

#[test]
fn concurrent_upserts_leave_one_row_for_each_key() {
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let (_directory, database) = open(&small().pool_bytes(1 << 20));
        let mut admin = pairs(&database, []);
        admin
            .drop_index("by_id")
            .and(admin.create_index("test", &Index::new("key", kind).on("id").unique()))
            .unwrap();
        std::thread::scope(|threads| {
            for mut connection in [(); 4].map(|()| database.connect()) {
                let count = |transaction: &mut latchwork::Transaction<'_>, id: i64| {
                    let old = transaction.get("key", id)?.map_or(Ok(0), |row| row.get("value"))?;
                    transaction.upsert("key", (id, old + 1i64))
                };
                threads.spawn(move || {
                    (0..1000).for_each(|id| _ = connection.retrying(|it| count(it, id)).unwrap())
                });
            }
        });
        assert!(contents(&mut admin).into_iter().eq((0..1000).map(|id| (id, 4))));
        assert_eq!(admin.check().unwrap(), []);
    }
}

#[test]
fn one_side_of_a_deadlock_is_told_and_the_other_commits() {
    let (_directory, database) = open(&small());
    let mut admin = pairs(&database, [(1, 0), (2, 0)]);
    let both_hold_one = Barrier::new(2);
    let cross = |first: i64| {
        let mut connection = database.connect();
        let mut transaction = connection.begin()?;
        transaction.update("by_id", first, [("value", first)])?;
        both_hold_one.wait();
        transaction.update("by_id", 3 - first, [("value", first)])?;
        transaction.commit().map(|()| first)
    };
    let outcomes = std::thread::scope(|threads| {
        [1, 2].map(|n| threads.spawn(move || cross(n))).map(|it| it.join().unwrap())
    });
    let ([Ok(winner), Err(error)] | [Err(error), Ok(winner)]) = outcomes else {
        panic!("{outcomes:?}")
    };
    assert!(matches!(error, Error::Conflict(Conflict::Deadlock)));
    assert_eq!(contents(&mut admin), [(1, winner), (2, winner)]);
}

#[test]
fn losing_a_race_for_a_unique_key_is_a_conflict() {
    let (_directory, database) = open(&small());
    let mut first = pairs(&database, []);
    let mut second = database.connect();
    let mut late = second.begin().unwrap();
    first.retrying(|it| it.insert("test", (1, 10))).unwrap();
    assert!(matches!(late.insert("test", (1, 11)), Err(Error::Conflict(Conflict::RowChanged))));
    drop(late);
    assert!(matches!(
        second.retrying(|it| it.insert("test", (1, 11))),
        Err(Error::DuplicateKey { .. })
    ));
}
