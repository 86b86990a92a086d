//! Checks that every wait ends, and that `retrying` commits in the end. The scenarios cover time
//! limits, a thread with two connections, and reservations.
//!
//! After repeated conflicts, `retrying` *reserves* what it reads, and later writers of those keys
//! wait for it. A wait that exists only for fairness is *soft*: if it would close a cycle, it is
//! cut short and is not reported as a deadlock.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use latchwork::{Awaited, Database, Durability, Error, Options, Transaction};
use latchwork_facade::sync::mpsc;
use latchwork_facade::time::Instant;
use latchwork_harness::{
    Bug, Cast, DEADLOCK, Limit, Outcome, Play, Scenario, Suite, ensure, reached,
};

use crate::fixture::isolation::TableOp::{self, Get, Increment, Insert};
use crate::fixture::table::{self, TABLE, TableLayout, TableWorld, audit, commit, perform};
use crate::fixture::{OrBroken, locked};

const RIGHT_ENDING: &str = "waits-end-rightly";
const TIMEOUT: Duration = Duration::from_secs(1);

fn open(options: Options) -> Outcome<Database> {
    Ok(TableWorld::open_with(&TableLayout::TWO_ROWS, options, Durability::Buffered)?.database)
}

fn run(transaction: &mut Transaction<'_>, ops: &[TableOp]) -> latchwork::Result<()> {
    ops.iter().try_for_each(|&op| perform(transaction, op).map(drop))
}

/// Checks the database, and returns the values of rows 1 and 2.
fn values(database: &Database) -> Outcome<[i64; 2]> {
    audit(database).map(|rows| [1, 2].map(|id| rows[&id].1))
}

fn expect_values(database: &Database, expected: [i64; 2]) -> Outcome {
    let found = values(database)?;
    ensure!(found == expected, "serializable", "the values are {found:?}, not {expected:?}");
    Ok(())
}

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dfs(2).focus(&["transactions", "visible commits"])
    };
    suite
        .scenario(
            scenario(
                "txn/wait-times-out",
                "A thread waits for its own open transaction, while another wants the same row",
                waiting_for_itself,
            )
            .accepts(Limit::ManyTimeouts)
            .marks(&["wait timed out"]),
        )
        .bug(
            Bug::new("txn/wait-has-no-limit", "A waiter sleeps until it is woken")
                .caught_by("txn/wait-times-out", DEADLOCK),
        )
        .scenario(
            Scenario::new(
                "txn/wait-behind-long-statement",
                "A wait outlasts its time limit only while the statement in its way makes progress",
                behind_long_statement,
            )
            .dfs(2)
            .focus(&["progress count"])
            .accepts(Limit::ManyTimeouts)
            .marks(&["blocker made progress", "wait timed out"]),
        )
        .bug(
            Bug::new("txn/progress-ignored", "The time limit never starts again")
                .caught_by("txn/wait-behind-long-statement", RIGHT_ENDING),
        )
        .scenario(
            scenario(
                "txn/deadlock-through-a-thread",
                "Inside `retrying`, a second connection wants a row whose holder waits for the first",
                deadlock_through_a_thread,
            )
            .marks(&["deadlock detected", "told of waiting for itself"]),
        )
        .bug(
            Bug::new("txn/own-thread-not-noticed", "Deadlock detection knows only transactions")
                .caught_by("txn/deadlock-through-a-thread", DEADLOCK),
        )
        .scenario(
            scenario(
                "txn/two-connections-vs-exclusive",
                "An exclusive transaction queues between a thread's outer write and its inner one",
                two_connections_vs_exclusive,
            )
            .dpor_bounded(2)
            .marks(&["soft wait cut"]),
        )
        .scenario(
            scenario(
                "txn/reservation-vs-writers",
                "A retry reserves a row that another keeps on changing",
                reservation_vs_writers,
            )
            .pct(100)
            .marks(&["keys reserved", "waited for a transaction"]),
        )
        .scenario(
            scenario(
                "txn/reservation-in-a-cycle",
                "A retry needs a row that is held by one who waits for its reservation",
                reservation_in_a_cycle,
            )
            .marks(&["keys reserved", "soft wait cut"]),
        )
        .bug(
            Bug::new("txn/soft-wait-never-cut", "A wait for fairness is kept though it closes a cycle")
                .caught_by("txn/two-connections-vs-exclusive", DEADLOCK)
                .caught_by("txn/reservation-in-a-cycle", "retrying-gets-through"),
        )
        .bug(
            Bug::new("txn/reservation-ignored", "Writers take no notice of a reservation")
                .caught_by("txn/reservation-vs-writers", "retrying-gets-through"),
        )
        .scenario(
            scenario(
                "txn/reservation-vs-coarsening",
                "A retry is beaten again and again by a writer of a key that it never read",
                reservation_vs_coarsening,
            )
            .focus(&["held snapshot"])
            .pct(200)
            .marks(&["reservation widened"]),
        )
        .bug(
            Bug::new("txn/reservation-leaves-permits", "Writers on the fast path pass a reservation by")
                .caught_by("txn/reservation-vs-coarsening", "retrying-gets-through"),
        )
        .bug(
            Bug::new("txn/reservation-never-widened", "A reservation grows only by what was read")
                .caught_by("txn/reservation-vs-coarsening", "retrying-gets-through"),
        )
        .bug(
            Bug::new("txn/rivals-not-woken", "A reservation ends without waking those who wait")
                .caught_by("txn/reservation-vs-writers", DEADLOCK),
        );
}

/// Commits `op` and returns true, or returns false if it timed out. The error for a timeout must
/// name the table, and say that a row was awaited.
fn write_or_time_out(database: &Database, op: TableOp) -> Outcome<bool> {
    match commit(&mut database.connect(), &[op]) {
        Err(Error::LockTimeout { table, awaited, .. }) => {
            let is_told = table.as_deref() == Some(TABLE) && awaited == Awaited::Row;
            ensure!(is_told, RIGHT_ENDING, "the error names {table:?} and {awaited}");
            Ok(false)
        }
        other => other.or_broken().map(|()| true),
    }
}

/// A thread has changed row 1 in an open transaction, and writes the row again on another
/// connection. That write must time out. A second writer, with no time limit, must get through once
/// the first transaction rolls back.
fn waiting_for_itself() -> Outcome<Cast> {
    let database = open(table::options(48).lock_timeout(TIMEOUT))?;
    let outer = holding_row_1(&database)?;
    Play::new(database)
        .actor("forgetful", move |database| {
            let has_written = write_or_time_out(database, Increment(1))?;
            ensure!(!has_written, "snapshot-isolation", "two transactions changed one row");
            outer.rollback();
            Ok(())
        })
        .actor("patient", |database| {
            let written = database.connect().retrying(|transaction| {
                transaction.set_lock_timeout(Duration::MAX);
                run(transaction, &[Increment(1)])
            });
            written.or_broken()
        })
        .check(|database| expect_values(&database, [1, 0]))
}

/// Returns an open transaction that has changed row 1. An actor cannot borrow from the set-up, so
/// each execution leaks the transaction's connection.
fn holding_row_1(database: &Database) -> Outcome<Transaction<'static>> {
    let mut transaction = Box::leak(Box::new(database.connect())).begin()?;
    run(&mut transaction, &[Increment(1)])?;
    Ok(transaction)
}

/// A writer waits for row 1, whose holder is inserting many rows in one statement. The waiter may
/// give up only after a whole time limit in which that statement made no progress.
fn behind_long_statement() -> Outcome<Cast> {
    // A waiter looks at its blocker's progress once a second, so it looks once in the middle of
    // this limit.
    const TIMEOUT: Duration = Duration::from_secs(2);
    let database = open(table::options(48).lock_timeout(TIMEOUT))?;
    let mut holder = holding_row_1(&database)?;
    // `asked` has the times at which the statement asked for its last two rows, and `waited` those
    // at which the waiter began and gave up.
    let asked = std::sync::Mutex::new(Vec::new());
    let waited = std::sync::Mutex::new(None);
    let (has_begun, begun) = mpsc::channel();
    Play::new((database, asked, waited))
        .actor("waiter", move |(database, _, waited)| {
            begun.recv()?;
            let began = Instant::now();
            if !write_or_time_out(database, Increment(1))? {
                let gave_up = Instant::now();
                ensure!(gave_up - began >= TIMEOUT, RIGHT_ENDING, "it gave up early");
                *locked(waited) = Some((began, gave_up));
            }
            Ok(())
        })
        .actor("loader", move |(_, asked, _)| {
            let rows = (5..10).inspect(|&id| {
                if id == 7 {
                    has_begun.send(()).expect("the waiter is there");
                }
                let now = (id >= 8).then(Instant::now);
                locked(asked).extend(now);
            });
            holder.insert_all(TABLE, rows).and_then(|()| holder.commit()).or_broken()
        })
        .check(|(_, asked, waited)| {
            // The fourth row counts as progress at some time between `before` and `after`.
            let (&[before, after], Some((began, gave_up))) =
                (&locked(&asked)[..], *locked(&waited))
            else {
                return Ok(());
            };
            let was_in_time = after - began < TIMEOUT;
            let quiet = gave_up.saturating_duration_since(before);
            ensure!(
                !was_in_time || quiet >= TIMEOUT,
                RIGHT_ENDING,
                "it gave up {quiet:?} after a row"
            );
            Ok(())
        })
}

/// Inside `retrying`, a thread holds row 1 and writes row 2 on a second connection. Another
/// transaction holds row 2 and wants row 1. The cycle passes through the thread and not only
/// through transactions, and must still be detected.
fn deadlock_through_a_thread() -> Outcome<Cast> {
    Play::new((open(table::options(48))?, AtomicU32::new(0)))
        .actor("nested", |(database, inner_commits)| {
            let outer = database.connect().retrying(|outer| {
                run(outer, &[Increment(1)])?;
                match commit(&mut database.connect(), &[Increment(2)]) {
                    Err(Error::SelfDeadlock { .. }) => reached("told of waiting for itself"),
                    inner => _ = inner.map(|()| inner_commits.fetch_add(1, Relaxed))?,
                }
                Ok(())
            });
            outer.or_broken()
        })
        .actor("other", |(database, _)| {
            // Make only one attempt, since every retry could close the same cycle again.
            let mut connection = database.connect();
            let mut transaction = connection.begin()?;
            match run(&mut transaction, &[Increment(2), Increment(1)]) {
                Err(Error::Conflict(_)) => Ok(()),
                other => other.or_broken(),
            }
        })
        .check(|(database, inner_commits)| {
            expect_values(&database, [1, inner_commits.into_inner().into()])
        })
}

/// A thread has written in one transaction and begins another, while an exclusive transaction waits
/// for the first. If the inner one queued behind the exclusive one, none could go on. All three
/// must commit.
fn two_connections_vs_exclusive() -> Outcome<Cast> {
    Play::new(open(table::options(48))?)
        .actor("nested", |database| {
            let mut connection = database.connect();
            let mut outer = connection.begin()?;
            run(&mut outer, &[Insert(5)])?;
            commit(&mut database.connect(), &[Increment(2)])?;
            outer.commit().or_broken()
        })
        .actor("exclusive", |database| {
            let mut connection = database.connect();
            let mut transaction = connection.begin_exclusive()?;
            run(&mut transaction, &[Increment(1), Increment(2)])?;
            transaction.commit().or_broken()
        })
        .check(|database| expect_values(&database, [1, 2]))
}

/// Opens a database in which `retrying` reserves after a single conflict.
fn reserving_at_once() -> Outcome<Database> {
    let mut options = table::options(48);
    options.tables.conflicts_before_reserving = 1;
    open(options)
}

/// Runs `ops` through `retrying`, with row 1 reserved.
///
/// The first attempt reads row 1 and is then made to conflict on it, so the next attempt has that
/// row reserved. `is_allowed` is given the number of each later attempt, and returns false if there
/// have been too many.
fn retry_with_reservation(
    database: &Database,
    ops: &[TableOp],
    is_allowed: impl Fn(u32) -> bool,
) -> Outcome {
    let mut attempts = 0;
    database.connect().retrying(|transaction| {
        attempts += 1;
        if attempts == 1 {
            run(transaction, &[Get(1)])?;
            commit(&mut database.connect(), &[Increment(1)])?;
            run(transaction, &[Increment(1)])?;
        }
        ensure!(is_allowed(attempts), "retrying-gets-through", "it has begun attempt {attempts}");
        Ok(run(transaction, ops)?)
    })
}

/// Tries each of the transactions once, and returns how many committed.
fn try_each_once(database: &Database, transactions: &[&[TableOp]]) -> Outcome<u32> {
    let mut connection = database.connect();
    let mut commits = 0;
    for ops in transactions {
        let mut transaction = connection.begin_snapshot()?;
        match run(&mut transaction, ops).and_then(|()| transaction.commit()) {
            Err(Error::Conflict(_)) => {}
            other => other.or_broken().map(|()| commits += 1)?,
        }
    }
    Ok(commits)
}

/// A retry has reserved row 1, which another actor tries twice to change. The retry must commit at
/// its second attempt, or at its third if a writer had already begun.
fn reservation_vs_writers() -> Outcome<Cast> {
    Play::new((reserving_at_once()?, AtomicU32::new(0), AtomicBool::new(false)))
        .actor("retrier", |(database, _, have_writers_begun)| {
            // The second attempt may lose only to a writer that began before the reservation.
            let had_begun = OnceCell::new();
            retry_with_reservation(database, &[Get(1), Increment(2)], |attempt| {
                attempt < 2
                    || attempt
                        <= 2 + u32::from(
                            *had_begun.get_or_init(|| have_writers_begun.load(Relaxed)),
                        )
            })
        })
        .actor("writers", |(database, commits, have_begun)| {
            have_begun.store(true, Relaxed);
            commits.store(try_each_once(database, &[&[Increment(1)][..]; 2])?, Relaxed);
            Ok(())
        })
        .check(|(database, commits, _)| {
            expect_values(&database, [1 + i64::from(commits.into_inner()), 1])
        })
}

/// A retry has reserved row 1 and needs row 2, while a writer holds row 2 and waits to write row 1.
/// The writer's wait must be cut, and the retry must commit within three attempts.
fn reservation_in_a_cycle() -> Outcome<Cast> {
    Play::new((reserving_at_once()?, AtomicU32::new(0)))
        .actor("retrier", |(database, _)| {
            retry_with_reservation(database, &[Increment(2)], |attempt| attempt <= 3)
        })
        .actor("writer", |(database, commits)| {
            commits.store(try_each_once(database, &[&[Increment(2), Increment(1)]])?, Relaxed);
            Ok(())
        })
        .check(|(database, commits)| {
            expect_values(&database, [1 + i64::from(commits.into_inner()); 2])
        })
}

/// With no memory for past write sets, a write to any row of a table invalidates a read of any
/// other. Each attempt of a retry is beaten by a write to a row that it never read, so its
/// reservation must widen until it keeps that writer out.
fn reservation_vs_coarsening() -> Outcome<Cast> {
    let mut options = table::options(48);
    options.tables.conflicts_before_reserving = 1;
    options.storage.tuning.history_bytes = 0;
    Play::new(open(options)?)
        .actor("retrier", |database| {
            let mut attempts = 0;
            // It connects before there is a reservation, and so has a permit for the fast path.
            let mut writer = database.connect();
            database.connect().retrying(|transaction| {
                attempts += 1;
                ensure!(attempts <= 8, "retrying-gets-through", "it has begun attempt {attempts}");
                run(transaction, &[Increment(1)])?;
                // This writer is on the retrier's own thread. If the reservation holds it up, it
                // gets an error at once and does not wait.
                match commit(&mut writer, &[Increment(2)]) {
                    Err(Error::SelfDeadlock { .. }) => Ok(()),
                    other => other.or_broken(),
                }
            })
        })
        .actor("reader", |database| commit(&mut database.connect(), &[Get(1)]).or_broken())
        .check(|database| {
            let [value, _] = values(&database)?;
            ensure!(value == 1, "serializable", "one increment has made {value}");
            Ok(())
        })
}
