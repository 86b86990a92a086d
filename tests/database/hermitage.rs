//! The anomalies that Martin Kleppmann's Hermitage tests for, by the names of Adya and of Bailis.
//! Each story starts with the rows (1, 10) and (2, 20).

use std::sync::mpsc;
use std::time::Duration;

use latchwork::{Conflict, Error, Transaction};

use super::*;

fn story(tell: impl FnOnce([&mut Connection; 3])) -> Vec<(i64, i64)> {
    let (_directory, database) = open(&small());
    let mut connections =
        [pairs(&database, [(1, 10), (2, 20)]), database.connect(), database.connect()];
    tell(connections.each_mut());
    assert_eq!(connections[0].check().unwrap(), []);
    contents(&mut connections[0])
}

fn set(transaction: &mut Transaction<'_>, id: i64, value: i64) -> latchwork::Result<()> {
    transaction.update("by_id", id, [("value", value)]).map(|updated| assert_eq!(updated.rows, 1))
}

fn read(transaction: &Transaction<'_>, id: i64) -> i64 {
    transaction.get("by_id", id).unwrap().unwrap().get("value").unwrap()
}

fn matching(transaction: &Transaction<'_>, filter: &str) -> Vec<(i64, i64)> {
    sorted_pairs(transaction.query(&all().filter(filter)))
}

/// Starts `blocked`, sees that it has not returned, and then does what it is waiting for.
fn waits_until<T: Send>(blocked: impl FnOnce() -> T + Send, release: impl FnOnce()) -> T {
    std::thread::scope(|threads| {
        let (sender, outcome) = mpsc::channel();
        threads.spawn(move || sender.send(blocked()));
        assert!(outcome.recv_timeout(Duration::from_millis(50)).is_err(), "it did not wait");
        release();
        outcome.recv().unwrap()
    })
}

#[track_caller]
fn assert_conflicts<T: std::fmt::Debug>(outcome: latchwork::Result<T>) {
    assert!(matches!(outcome, Err(Error::Conflict(Conflict::RowChanged))), "{outcome:?}");
}

#[track_caller]
fn assert_invalid(commit: latchwork::Result<()>) {
    assert!(matches!(commit, Err(Error::Conflict(Conflict::ReadChanged))), "{commit:?}");
}

#[test]
fn g0_write_cycles() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        set(&mut ann, 1, 11).unwrap();
        let finish = || set(&mut ann, 2, 21).and(ann.commit()).unwrap();
        assert_conflicts(waits_until(|| set(&mut bob, 1, 12), finish));
    });
    assert_eq!(end, [(1, 11), (2, 21)]);
}

#[test]
fn g1a_aborted_reads() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let bob = bob.begin().unwrap();
        set(&mut ann, 1, 101).unwrap();
        assert_eq!(read(&bob, 1), 10);
        ann.rollback();
        assert_eq!(read(&bob, 1), 10);
    });
    assert_eq!(end, [(1, 10), (2, 20)]);
}

#[test]
fn g1b_intermediate_reads() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        set(&mut ann, 1, 101).unwrap();
        let bob = bob.begin().unwrap();
        assert_eq!(read(&bob, 1), 10);
        set(&mut ann, 1, 11).and(ann.commit()).unwrap();
        assert_eq!(read(&bob, 1), 10);
    });
    assert_eq!(end, [(1, 11), (2, 20)]);
}

#[test]
fn g1c_circular_information_flow() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        set(&mut ann, 1, 11).unwrap();
        set(&mut bob, 2, 22).unwrap();
        assert_eq!((read(&ann, 2), read(&bob, 1)), (20, 10));
        ann.commit().unwrap();
        assert_invalid(bob.commit());
    });
    assert_eq!(end, [(1, 11), (2, 20)]);
}

#[test]
fn otv_observed_transaction_vanishes() {
    let end = story(|[ann, bob, cat]| {
        let mut ann = ann.begin().unwrap();
        set(&mut ann, 1, 11).and(set(&mut ann, 2, 19)).and(ann.commit()).unwrap();
        let mut bob = bob.begin().unwrap();
        let cat = cat.begin().unwrap();
        set(&mut bob, 1, 12).unwrap();
        assert_eq!(read(&cat, 1), 11);
        set(&mut bob, 2, 18).and(bob.commit()).unwrap();
        assert_eq!((read(&cat, 2), read(&cat, 1)), (19, 11));
    });
    assert_eq!(end, [(1, 12), (2, 18)]);
}

#[test]
fn pmp_predicate_many_preceders() {
    let end = story(|[ann, bob, _]| {
        let ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        assert_eq!(matching(&ann, "value = 30"), []);
        bob.insert("test", (3, 30)).and(bob.commit()).unwrap();
        assert_eq!(matching(&ann, "value % 3 = 0"), []);
    });
    assert_eq!(end, [(1, 10), (2, 20), (3, 30)]);
}

#[test]
fn pmp_with_a_write_predicate() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        ann.update_where(&all(), ["value = value + 10"]).unwrap();
        let delete = || bob.delete_where(&all().filter("value = 20"));
        assert_conflicts(waits_until(delete, || ann.commit().unwrap()));
    });
    assert_eq!(end, [(1, 20), (2, 30)]);
}

#[test]
fn p4_lost_update() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        let ann_read = read(&ann, 1);
        let bob_read = read(&bob, 1);
        set(&mut ann, 1, ann_read + 1).unwrap();
        assert_conflicts(waits_until(|| set(&mut bob, 1, bob_read + 5), || ann.commit().unwrap()));
    });
    assert_eq!(end, [(1, 11), (2, 20)]);
}

#[test]
fn a_waiter_goes_on_if_the_first_writer_rolls_back() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        set(&mut ann, 1, 11).unwrap();
        waits_until(|| set(&mut bob, 1, 15), || ann.rollback()).and(bob.commit()).unwrap();
    });
    assert_eq!(end, [(1, 15), (2, 20)]);
}

#[test]
fn g_single_read_skew() {
    let end = story(|[ann, bob, _]| {
        let mut ann = ann.begin().unwrap();
        let mut bob = bob.begin().unwrap();
        assert_eq!(read(&ann, 1), 10);
        set(&mut bob, 1, 12).and(set(&mut bob, 2, 18)).and(bob.commit()).unwrap();
        assert_eq!(read(&ann, 2), 20);
        assert_eq!(matching(&ann, "value % 3 = 0"), []);
        assert_conflicts(ann.delete_where(&all().filter("value = 20")));
    });
    assert_eq!(end, [(1, 12), (2, 18)]);
}

/// Keeps the sum of the values at 15 or more.
fn withdraw(mut transaction: Transaction<'_>, id: i64) -> latchwork::Result<()> {
    if read(&transaction, 1) + read(&transaction, 2) >= 25 {
        let left = read(&transaction, id) - 10;
        set(&mut transaction, id, left).unwrap();
    }
    transaction.commit()
}

/// Keeps to one multiple of three.
fn add_if_none(mut transaction: Transaction<'_>, row: (i64, i64)) -> latchwork::Result<()> {
    if matching(&transaction, "value % 3 = 0").is_empty() {
        transaction.insert("test", row).unwrap();
    }
    transaction.commit()
}

#[test]
fn g2_item_write_skew() {
    let end = story(|[ann, bob, _]| {
        let ann = ann.begin().unwrap();
        let bob = bob.begin().unwrap();
        withdraw(ann, 1).unwrap();
        assert_invalid(withdraw(bob, 2));
    });
    assert_eq!(end, [(1, 0), (2, 20)]);
}

#[test]
fn g2_anti_dependency_cycles() {
    let end = story(|[ann, bob, _]| {
        let ann = ann.begin().unwrap();
        let bob = bob.begin().unwrap();
        add_if_none(ann, (3, 30)).unwrap();
        assert_invalid(add_if_none(bob, (4, 42)));
    });
    assert_eq!(end[2..], [(3, 30)]);
}

#[test]
fn g2_with_two_anti_dependencies_and_a_reader() {
    let end = story(|[ann, bob, cat]| {
        let mut ann = ann.begin().unwrap();
        assert_eq!(matching(&ann, "true"), [(1, 10), (2, 20)]);
        bob.retrying(|bob| set(bob, 2, 25)).unwrap();
        let cat = cat.begin().unwrap();
        assert_eq!(matching(&cat, "true"), [(1, 10), (2, 25)]);
        cat.commit().unwrap();
        set(&mut ann, 1, 0).unwrap();
        assert_invalid(ann.commit());
    });
    assert_eq!(end, [(1, 10), (2, 25)]);
}

#[test]
fn snapshot_transactions_allow_g2_item_and_g2() {
    let skewed = story(|[ann, bob, _]| {
        let ann = ann.begin_snapshot().unwrap();
        let bob = bob.begin_snapshot().unwrap();
        withdraw(ann, 1).and(withdraw(bob, 2)).unwrap();
    });
    assert_eq!(skewed, [(1, 0), (2, 10)]);
    let both_added = story(|[ann, bob, _]| {
        let ann = ann.begin_snapshot().unwrap();
        let bob = bob.begin_snapshot().unwrap();
        add_if_none(ann, (3, 30)).and(add_if_none(bob, (4, 42))).unwrap();
    });
    assert_eq!(both_added[2..], [(3, 30), (4, 42)]);
}

#[test]
fn exclusive_transactions_take_turns() {
    let end = story(|[ann, bob, _]| {
        let ann = ann.begin_exclusive().unwrap();
        let bob = waits_until(|| bob.begin_exclusive().unwrap(), || withdraw(ann, 1).unwrap());
        withdraw(bob, 2).unwrap();
    });
    assert_eq!(end, [(1, 0), (2, 20)]);
}
