//! Every wait ends, and `retrying` gets through: time limits, a thread with two connections, and
//! reservations.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use latchwork::{Awaited, Database, Durability, Error, Options, Transaction};
use latchwork_facade::sync::mpsc;
use latchwork_facade::time::Instant;
use latchwork_harness::{
    Bug, Cast, DEADLOCK, Limit, Outcome, Play, Scenario, Suite, ensure, reached,
};

use crate::fixture::isolation::Op::{self, Get, Increment, Insert};
use crate::fixture::table::{self, Layout, TABLE, TableWorld, audit, commit, perform};
use crate::fixture::{OrBroken, locked};

const RIGHT_ENDING: &str = "waits-end-rightly";
const TIMEOUT: Duration = Duration::from_secs(1);

fn open(options: Options) -> Outcome<Database> {
    Ok(TableWorld::open_with(&Layout::TWO_ROWS, options, Durability::Buffered)?.database)
}

fn run(transaction: &mut Transaction<'_>, ops: &[Op]) -> latchwork::Result<()> {
    ops.iter().try_for_each(|&op| perform(transaction, op).map(drop))
}

/// Of rows 1 and 2.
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
        Scenario::new(name, about, set_up).dfs(2).focus(&["transactions"])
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
            .loom(2)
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
            Bug::new("txn/reservation-never-widened", "A reservation grows only by what was read")
                .caught_by("txn/reservation-vs-coarsening", "retrying-gets-through"),
        )
        .bug(
            Bug::new("txn/rivals-not-woken", "A reservation ends without waking those who wait")
                .caught_by("txn/reservation-vs-writers", DEADLOCK),
        );
}

/// True if the write went through, and false if it timed out with an error that says where.
fn write_or_time_out(database: &Database, op: Op) -> Outcome<bool> {
    match commit(&mut database.connect(), &[op]) {
        Err(Error::LockTimeout { table, awaited, .. }) => {
            let is_told = table.as_deref() == Some(TABLE) && awaited == Awaited::Row;
            ensure!(is_told, RIGHT_ENDING, "the error names {table:?} and {awaited}");
            Ok(false)
        }
        other => other.or_broken().map(|()| true),
    }
}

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

/// An actor cannot borrow, so each execution leaks this transaction's connection.
fn holding_row_1(database: &Database) -> Outcome<Transaction<'static>> {
    let mut transaction = Box::leak(Box::new(database.connect())).begin()?;
    run(&mut transaction, &[Increment(1)])?;
    Ok(transaction)
}

fn behind_long_statement() -> Outcome<Cast> {
    // A waiter looks at its blocker once a second, so it looks once in the middle of this.
    const TIMEOUT: Duration = Duration::from_secs(2);
    let database = open(table::options(48).lock_timeout(TIMEOUT))?;
    let mut holder = holding_row_1(&database)?;
    // When the statement asked for its later rows, and when the waiter began and gave up.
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
            // The fourth row counts as progress at some time between these two.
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
            // One attempt, since each of the next could close the same cycle again.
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

fn reserving_at_once() -> Outcome<Database> {
    let mut options = table::options(48);
    options.tables.conflicts_before_reserving = 1;
    open(options)
}

/// Runs `ops` through `retrying`. Its first attempt only reads row 1 and is then made to conflict, so
/// the next has that row reserved. `is_allowed` is told the number of each attempt.
fn retry_with_reservation(
    database: &Database,
    ops: &[Op],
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

/// Says how many of the transactions committed.
fn try_each_once(database: &Database, transactions: &[&[Op]]) -> Outcome<u32> {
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

/// With no room for the history, a write to any row of a table spoils a read of any other.
fn reservation_vs_coarsening() -> Outcome<Cast> {
    let mut options = table::options(48);
    options.tables.conflicts_before_reserving = 1;
    options.storage.tuning.history_bytes = 0;
    Play::new(open(options)?)
        .actor("retrier", |database| {
            let mut attempts = 0;
            database.connect().retrying(|transaction| {
                attempts += 1;
                ensure!(attempts <= 8, "retrying-gets-through", "it has begun attempt {attempts}");
                run(transaction, &[Increment(1)])?;
                // On this thread, a writer that is held up by the reservation is told so at once.
                match commit(&mut database.connect(), &[Increment(2)]) {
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
