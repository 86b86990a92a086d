//! Every wait ends, `retrying` gets through, and neither it nor `check` holds up a bystander.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use latchwork::{Awaited, Error, IndexKind, Transaction};

use super::*;

fn increment(transaction: &mut Transaction<'_>, id: i64) -> latchwork::Result<()> {
    transaction.update_where(&all().filter("id = $1").bind(id), ["value = value + 1"]).map(drop)
}

#[track_caller]
fn assert_times_out<T: std::fmt::Debug>(outcome: latchwork::Result<T>, expected: Awaited) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(&format!("on table \"test\" for {expected}")), "{error}");
    assert!(matches!(error, Error::LockTimeout { awaited, .. } if awaited == expected));
}

/// Runs `work` while other threads call `others` over and over, each with its own number.
fn beside<T>(
    database: &Database,
    threads: i64,
    others: impl Fn(&mut Connection, i64) + Sync,
    work: impl FnOnce() -> T + Send,
) -> T
where
    T: Send,
{
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for number in 0..threads {
            let is_over = &is_over;
            let others = &others;
            scope.spawn(move || {
                let mut connection = database.connect();
                while !is_over.load(Relaxed) {
                    others(&mut connection, number);
                }
            });
        }
        let outcome = scope.spawn(work).join();
        is_over.store(true, Relaxed);
        outcome.unwrap()
    })
}

#[test]
fn each_kind_of_wait_ends_with_an_error_that_names_it() {
    let (_directory, database) = open(&small().lock_timeout(Duration::from_millis(20)));
    let mut first = pairs(&database, [(1, 0)]);
    let mut second = database.connect();
    let mut holder = first.begin().unwrap();
    increment(&mut holder, 1).and(holder.insert("test", (2, 0))).unwrap();

    let mut waiter = second.begin().unwrap();
    assert_fails(increment(&mut waiter, 1), "this thread");
    assert_fails(waiter.commit(), "rolled back");
    assert_times_out(second.retrying(|it| it.delete("by_id", 1)), Awaited::Row);
    assert_times_out(second.retrying(|it| it.insert("test", (2, 5))), Awaited::UniqueKey);
    assert_times_out(second.add_column("test", "more", Type::Text), Awaited::Writer);
    assert_times_out(second.begin_exclusive(), Awaited::Writer);
    second.retrying(|it| it.insert("test", (3, 0))).unwrap();
    holder.commit().unwrap();

    let exclusive = first.begin_exclusive().unwrap();
    assert_times_out(
        second.retrying(|it| it.insert("test", (4, 0))),
        Awaited::ExclusiveTransaction,
    );
    drop(exclusive);
    assert_eq!(contents(&mut second), [(1, 1), (2, 0), (3, 0)]);
}

#[test]
fn a_transaction_sets_its_own_limit_and_the_next_has_the_default_again() {
    let (_directory, database) = open(&small().lock_timeout(Duration::from_millis(20)));
    let mut first = pairs(&database, [(1, 0)]);
    let mut holder = first.begin().unwrap();
    increment(&mut holder, 1).unwrap();
    let mut second = database.connect();
    let limits = [Some(Duration::ZERO), None].map(|limit| {
        let mut waiter = second.begin().unwrap();
        limit.into_iter().for_each(|limit| waiter.set_lock_timeout(limit));
        match increment(&mut waiter, 1) {
            Err(Error::LockTimeout { timeout, .. }) => timeout.as_millis(),
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(limits, [0, 20]);
}

#[test]
fn a_holder_that_runs_short_statements_without_end_is_not_waited_for_without_end() {
    let (_directory, database) = open(&small().lock_timeout(Duration::from_millis(20)));
    let mut first = pairs(&database, (1..300).map(|id| (id, 0)));
    let mut holder = first.begin().unwrap();
    increment(&mut holder, 1).unwrap();
    std::thread::scope(|threads| {
        let waiter = threads.spawn(|| database.connect().retrying(|it| increment(it, 1)));
        while !waiter.is_finished() {
            increment(&mut holder, 1).unwrap();
            // Each of these reads several pages.
            assert_eq!(holder.count(&all()).unwrap(), 299);
        }
        assert_times_out(waiter.join().unwrap(), Awaited::Row);
    });
}

#[test]
fn a_writer_waits_out_an_index_build_whatever_the_default_limit() {
    let (_directory, database) = open(&quick().lock_timeout(Duration::from_millis(500)));
    let mut admin = pairs(&database, (0..2_000).map(|id| (id, id)));
    let slow = Index::btree("slow").on("length(reverse(repeat(value::text, 100000)))");
    let write = |connection: &mut Connection, _| {
        connection.retrying(|it| it.delete("by_id", -1)).unwrap();
    };
    beside(&database, 1, write, || admin.create_index("test", &slow)).unwrap();
}

#[test]
fn inside_retrying_a_wait_for_the_outer_transaction_fails_at_once() {
    let (_directory, database) = open(&small().lock_timeout(Duration::MAX));
    let mut outer = pairs(&database, [(1, 0), (2, 0)]);
    let mut inner = database.connect();
    let written = outer.retrying(|transaction| {
        increment(transaction, 1)?;
        let outcomes = [
            inner.retrying(|it| increment(it, 1)),
            inner.begin_exclusive().map(drop),
            inner.drop_index("by_id"),
        ];
        for outcome in outcomes {
            assert!(matches!(&outcome, Err(Error::SelfDeadlock { .. })), "{outcome:?}");
            assert_fails(outcome, "on table \"test\"");
        }
        inner.retrying(|it| increment(it, 2))
    });
    written.unwrap();
    assert_eq!(contents(&mut outer), [(1, 1), (2, 1)]);
}

#[test]
fn a_transaction_that_was_sent_to_another_thread_is_waited_for() {
    let (_directory, database) = open(&small());
    let mut first = pairs(&database, [(1, 0)]);
    let mut sent = first.begin().unwrap();
    increment(&mut sent, 1).unwrap();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            std::thread::sleep(Duration::from_millis(50));
            sent.commit().unwrap();
        });
        database.connect().retrying(|it| increment(it, 1)).unwrap();
    });
    assert_eq!(contents(&mut first), [(1, 2)]);
}

#[test]
fn sixteen_threads_increment_one_row_beside_an_open_writer_of_the_same_table() {
    let (_directory, database) = open(&Options::default());
    let mut admin = pairs(&database, [(1, 0), (2, 0)]);
    admin.create_index("test", &Index::btree("by_value").on("value")).unwrap();
    let mut batch = admin.begin().unwrap();
    increment(&mut batch, 2).unwrap();
    std::thread::scope(|threads| {
        for mut connection in [(); 16].map(|()| database.connect()) {
            threads.spawn(move || {
                (0..20).for_each(|_| connection.retrying(|it| increment(it, 1)).unwrap())
            });
        }
    });
    batch.commit().unwrap();
    assert_eq!(contents(&mut admin), [(1, 320), (2, 1)]);
}

#[test]
fn a_long_transaction_gets_through_among_short_ones() {
    let (_directory, database) = open(&quick().auto_vacuum(true));
    let mut admin = pairs(&database, (0..2_000).map(|id| (id, 0)));
    let short = |connection: &mut Connection, _| {
        let id = fastrand::i64(0..2_000);
        connection.retrying(|it| it.update("by_id", id, [("value", id)])).unwrap();
    };
    let attempts = beside(&database, 4, short, || {
        let mut attempts = 0;
        let long = admin.retrying(|transaction| {
            attempts += 1;
            (0..2_000).try_for_each(|id| {
                // It lets the others in, and never starts at the same row twice.
                std::thread::yield_now();
                transaction.update("by_id", (id + attempts * 97) % 2_000, [("value", -1)]).map(drop)
            })
        });
        long.map(|()| attempts).unwrap()
    });
    // Eight, then three reservations, each of which an earlier writer on each thread may beat.
    assert!(attempts <= 8 + 3 * 5, "{attempts}");
}

#[test]
fn a_reservation_holds_up_only_rivals_and_ends_with_a_panic() {
    let (_directory, database) = open(&small().lock_timeout(Duration::ZERO));
    let mut admin = pairs(&database, [(1, 0), (2, 0)]);
    let elsewhere = |id| {
        let write = || database.connect().retrying(|it| increment(it, id));
        std::thread::scope(|threads| threads.spawn(write).join().unwrap())
    };
    let mut outcomes = Vec::new();
    let retried = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        admin.retrying(|transaction| {
            let rival = elsewhere(1);
            if rival.is_err() {
                outcomes = vec![rival, elsewhere(2)];
                panic!("the work fails while it has a reservation");
            }
            increment(transaction, 1)
        })
    }));
    assert!(retried.is_err());
    outcomes.pop().unwrap().unwrap();
    assert_times_out(outcomes.pop().unwrap(), Awaited::RetriedTransaction);
    elsewhere(1).unwrap();
    assert_eq!(contents(&mut admin), [(1, 9), (2, 1)]);
}

#[test]
fn check_and_stats_neither_wait_for_writers_nor_stop_them() {
    let options = small().pool_bytes(4 << 20).auto_vacuum(true).lock_timeout(Duration::ZERO);
    let (_directory, database) = open(&options);
    let mut admin = pairs(&database, (0..300).map(|id| (id, id)));
    admin.add_column("test", "text", Type::Text).unwrap();
    admin.create_index("test", &Index::new("hashed", IndexKind::Hash).on("value % 500")).unwrap();
    admin.create_index("test", &Index::inverted("listed").on("ARRAY[value, id % 7]")).unwrap();
    let mut idle = database.connect();
    let mut open_writer = idle.begin().unwrap();
    open_writer.insert("test", (-1, 0)).unwrap();
    assert_eq!(checked_stats(&mut admin).rows, 300);
    open_writer.commit().unwrap();

    let churn = |connection: &mut Connection, number: i64| {
        let id = fastrand::i64(0..2_000) * 3 + number;
        let text = String::from_iter((0..fastrand::usize(..400)).map(|_| fastrand::alphanumeric()));
        let written = connection.retrying(|it| match fastrand::u8(..4) {
            0 => it.delete("by_id", id).map(drop),
            _ => it.upsert("by_id", (id, fastrand::i64(0..100_000), &*text)).map(drop),
        });
        written.unwrap();
    };
    beside(&database, 3, churn, || (0..15).for_each(|_| _ = checked_stats(&mut admin)));
    assert!(checked_stats(&mut admin).rows > 301);
}
