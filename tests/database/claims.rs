//! Workers that share out a queue by claiming its rows.

use std::time::Duration;

use latchwork::{Conflict, Error, Transaction};

use super::*;

fn claim(transaction: &mut Transaction<'_>, query: &Query) -> Option<i64> {
    transaction.claim(query).unwrap().map(|row| row.get("id").unwrap())
}

#[test]
fn sixteen_workers_drain_a_queue_beside_a_producer_with_no_conflict() {
    let (_directory, database) = open(&quick());
    let mut connection = pairs(&database, (0..2000).map(|id| (id, 0)));
    let work = || {
        let mut connection = database.connect();
        let mut done = Vec::new();
        loop {
            let mut transaction = connection.begin().unwrap();
            let Some(id) = claim(&mut transaction, &all().filter("value = 0").order_by("id"))
            else {
                return done;
            };
            match id % 2 {
                0 => assert_eq!(transaction.delete("by_id", id).unwrap(), 1),
                _ => assert_eq!(transaction.update("by_id", id, [("value", 1)]).unwrap().rows, 1),
            }
            transaction.commit().unwrap();
            done.push(id);
        }
    };
    let mut done = std::thread::scope(|threads| {
        let workers = Vec::from_iter((0..16).map(|_| threads.spawn(work)));
        for id in -200..0 {
            connection.retrying(|it| it.insert("test", (id, 0))).unwrap();
        }
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()))
    });
    done.extend(work());
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(-200..2000));
    assert_eq!(checked_stats(&mut connection).rows, 1100);
}

#[test]
fn a_claim_passes_busy_rows_holds_off_writers_and_ends_with_its_transaction() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (1..=3).map(|id| (id, 0)));
    let [mut second, mut third] = [database.connect(), database.connect()];
    let oldest = all().order_by("id");

    let mut writer = connection.begin().unwrap();
    writer.update("by_id", 1, [("value", 1)]).unwrap();
    let mut worker = second.begin().unwrap();
    assert_eq!([(); 2].map(|()| claim(&mut worker, &oldest)), [Some(2); 2]);
    let mut last = third.begin().unwrap();
    assert_eq!(claim(&mut last, &all().filter("id < 3")), None);
    assert_eq!(sorted_pairs(last.query(&all())), [(1, 0), (2, 0), (3, 0)]);

    writer.set_lock_timeout(Duration::ZERO);
    assert!(matches!(writer.delete("by_id", 2), Err(Error::LockTimeout { .. })));
    worker.commit().unwrap();
    assert_eq!(last.delete("by_id", 2).unwrap(), 1, "a claim alone changes nothing");
    last.commit().unwrap();
}

#[test]
fn only_the_claim_is_left_out_of_the_read_set() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 0), (2, 0)]);
    let mut other = database.connect();
    for also_counts in [false, true] {
        let mut worker = connection.begin().unwrap();
        let id = claim(&mut worker, &all().filter("id > 0").order_by("id")).unwrap();
        if also_counts {
            worker.count(&all()).unwrap();
        }
        worker.delete("by_id", id).unwrap();
        other.retrying(|it| it.insert("test", (10 + id, 0))).unwrap();
        let is_refused = matches!(worker.commit(), Err(Error::Conflict(Conflict::ReadChanged)));
        assert_eq!(is_refused, also_counts);
    }
}

#[test]
fn a_key_that_was_found_free_stays_free_after_a_claim_has_passed_it() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1000, 0)]);
    let mut worker = connection.begin().unwrap();
    worker.savepoint().unwrap().insert_all("test", (0..100).map(|id| (id, 0))).unwrap();
    assert_eq!(claim(&mut worker, &all().order_by("id")), Some(1000));

    let mut other = database.connect();
    let mut rival = other.begin().unwrap();
    rival.set_lock_timeout(Duration::ZERO);
    assert!(matches!(rival.insert("test", (5, 0)), Err(Error::LockTimeout { .. })));
}
