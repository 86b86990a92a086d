//! Scenarios that test the checkers themselves, and run no kernel code.
//!
//! Most have a mark for an outcome that is possible on real threads, and that a checker would miss
//! without the harness's repairs. Such a scenario fails if no execution reaches its mark. The
//! `unmodelled` atomics let actors see each other's progress without the checker ordering them.

use std::sync::atomic as unmodelled;

use latchwork_facade::model::Plain;
use latchwork_facade::sync::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicU32, Label, Mutex, RwLock, thread};
use latchwork_harness::{Bug, Cast, Checker, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening};
use latchwork_harness::{ensure, lock_waits, preempt_everywhere, reached};

const STALE: &str = "saw the flag without the data";

pub(super) fn add(suite: &mut Suite) {
    let both = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dpor_bounded(2).loom_exhaustive().dfs_exhaustive()
    };
    let weak = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dpor_bounded(2).loom_exhaustive()
    };
    let tries = &["try-lock failed", "try-lock succeeded"];
    suite
        .scenario(
            both(
                "sync/try-lock-fails",
                "A mutex's try-lock can fail against an empty section",
                try_lock,
            )
            .marks(tries),
        )
        .scenario(
            both("sync/try-write-fails", "So can a reader-writer lock's", try_write).marks(tries),
        )
        .scenario(
            both(
                "sync/load-sees-store",
                "A load can see a store that follows another load",
                load_against_load_and_store,
            )
            .marks(&["saw the store", "missed the store"]),
        )
        .scenario(both(
            "sync/store-vs-increment",
            "A store never lands inside an increment",
            store_against_increment,
        ))
        .scenario(
            both(
                "sync/write-under-shared-lock",
                "A write under a shared lock is a race",
                write_under_shared_lock,
            )
            .marks(&[DATA_RACE]),
        )
        .scenario(
            both(
                "sync/plain-cell-race",
                "Unordered writes to a plain cell are a race",
                plain_writes,
            )
            .marks(&[DATA_RACE]),
        )
        .scenario(
            Scenario::new(
                "sync/plain-cell-lost-update",
                "Shuttle interleaves accesses to a plain cell",
                plain_writes,
            )
            .dfs_exhaustive()
            .marks(&["an update was lost", DATA_RACE]),
        )
        .scenario(
            weak("sync/weak-ordering", "A relaxed flag does not publish its data", || {
                publish(Relaxed, Relaxed)
            })
            .marks(&[STALE]),
        )
        .scenario(both("sync/message-passing", "A released flag publishes its data", || {
            publish(Release, Acquire)
        }))
        .scenario(
            both("sync/locked-counter", "A lock orders the accesses to its data", locked_counter)
                .threads(100),
        )
        .scenario(
            both(
                "sync/lock-wait-keeps-token",
                "Waiting for a lock does not use up a park token",
                wait_keeps_token,
            )
            .marks(&["waited"]),
        )
        .scenario(
            both(
                "sync/lock-wait-gives-no-token",
                "Waiting for a lock leaves no park token behind",
                wait_gives_no_token,
            )
            .marks(&["parked after waiting"]),
        )
        .scenario(
            weak(
                "sync/lock-wait-adds-no-ordering",
                "A blocked actor is ordered only by the release that it waited for",
                wait_adds_no_ordering,
            )
            .marks(&["stale after waiting"]),
        )
        .scenario(
            weak(
                "sync/readers-are-unordered",
                "Sharing a lock orders nothing between readers",
                readers_are_unordered,
            )
            .marks(&["stale after the other reader"]),
        )
        .bug(
            Bug::new("sync/flag-made-relaxed", "The flag's release and acquire are relaxed")
                .weakens(Weakening::Relaxed("flag"))
                .caught_by("sync/message-passing", "flag-publishes-data")
                .only_under(&[Checker::Dpor, Checker::Loom]),
        );
    for (name, about, weakening) in [
        ("sync/lock-skipped", "The counter's lock is not taken", Weakening::SkipLock("counter")),
        (
            "sync/lock-made-shared",
            "The counter is written under a shared lock",
            Weakening::ShareLock("counter"),
        ),
    ] {
        let bug = Bug::new(name, about).weakens(weakening);
        suite.bug(bug.caught_by("sync/locked-counter", DATA_RACE));
    }
}

fn tried(succeeded: bool) -> Outcome {
    reached(if succeeded { "try-lock succeeded" } else { "try-lock failed" });
    Ok(())
}

/// One actor takes a mutex and releases it at once. Another's try-lock must be able to fail.
fn try_lock() -> Outcome<Cast> {
    Play::new(Mutex::new(()))
        .actor("holder", |lock| {
            let _: () = drop(lock.lock());
            Ok(())
        })
        .actor("trier", |lock| tried(lock.try_lock().is_some()))
        .check(|_| Ok(()))
}

fn try_write() -> Outcome<Cast> {
    Play::new(RwLock::new(()))
        .actor("holder", |lock| {
            let _: () = drop(lock.write());
            Ok(())
        })
        .actor("trier", |lock| tried(lock.try_write().is_some()))
        .check(|_| Ok(()))
}

/// A writer loads a word and then stores to it. A reader's load must be tried both before and after
/// the store.
fn load_against_load_and_store() -> Outcome<Cast> {
    Play::new(AtomicU32::new(0))
        .actor("reader", |word| {
            reached(if word.load(SeqCst) == 1 { "saw the store" } else { "missed the store" });
            Ok(())
        })
        .actor("writer", |word| {
            let _: () = word.store(word.load(SeqCst) + 1, SeqCst);
            Ok(())
        })
        .check(|_| Ok(()))
}

/// An increment races with a store of 10. If the store could land between the increment's read and
/// its write, the storer would read back 1.
fn store_against_increment() -> Outcome<Cast> {
    Play::new(AtomicU32::new(0))
        .actor("adder", |word| Ok(_ = word.fetch_add(1, Relaxed)))
        .actor("storer", |word| {
            word.store(10, Relaxed);
            let seen = word.load(Relaxed);
            ensure!(seen >= 10, "increment-is-atomic", "read {seen} after storing 10");
            Ok(())
        })
        .check(|_| Ok(()))
}

fn write_under_shared_lock() -> Outcome<Cast> {
    let write = |lock: &RwLock<Plain>| {
        lock.read().set(1);
        Ok(())
    };
    Play::new(RwLock::new(Plain::new("cell", 0)))
        .actor("left", write)
        .actor("right", write)
        .check(|_| Ok(()))
}

fn plain_writes() -> Outcome<Cast> {
    let add = |cell: &Plain| {
        cell.set(cell.get() + 1);
        Ok(())
    };
    Play::new(Plain::new("cell", 0)).actor("left", add).actor("right", add).check(|cell| {
        if cell.get() == 1 {
            reached("an update was lost");
        }
        Ok(())
    })
}

/// Data and a flag that announces it, for the message-passing test.
struct Message {
    data: AtomicU32,
    flag: AtomicU32,
}

impl Message {
    fn new() -> Self {
        let word = |name| AtomicU32::new(0).labelled(Label::new(name));
        Self { data: word("data"), flag: word("flag") }
    }

    fn send(&self, order: Ordering) {
        self.data.store(1, Relaxed);
        self.flag.store(1, order);
    }

    /// Whether the caller sees the flag set, but not the data that was stored before it.
    fn is_stale(&self, order: Ordering) -> bool {
        self.flag.load(order) == 1 && self.data.load(Relaxed) == 0
    }
}

/// Sends a message with these orderings on its flag. It may arrive stale only if the load is
/// relaxed.
fn publish(store: Ordering, load: Ordering) -> Outcome<Cast> {
    Play::new(Message::new())
        .actor("sender", move |message| {
            let _: () = message.send(store);
            Ok(())
        })
        .actor("receiver", move |message| {
            if message.is_stale(load) {
                ensure!(load == Relaxed, "flag-publishes-data", "the receiver {STALE}");
                reached(STALE);
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

fn locked_counter() -> Outcome<Cast> {
    let add = |counter: &RwLock<u32>| {
        let _: () = *counter.write() += 1;
        Ok(())
    };
    let counter = RwLock::new(0).labelled(Label::new("counter"));
    Play::new(counter).actor("left", add).actor("right", add).check(|counter| {
        ensure!(*counter.read() == 2, "count-matches", "an increment was lost");
        Ok(())
    })
}

/// The waiter unparks itself, waits for a lock and then parks. If the wait used up the park token,
/// the park deadlocks.
fn wait_keeps_token() -> Outcome<Cast> {
    preempt_everywhere();
    Play::new(Mutex::new(()))
        .actor("holder", |lock| {
            let _: () = drop(lock.lock());
            Ok(())
        })
        .actor("waiter", |lock| {
            thread::current().unpark();
            let waits_before = lock_waits();
            let _guard = lock.lock();
            if lock_waits() > waits_before {
                reached("waited");
            }
            thread::park();
            Ok(())
        })
        .check(|_| Ok(()))
}

/// The sleeper waits for a lock and then parks. The end of that wait must not leave a token that
/// wakes it before the waker unparks it.
fn wait_gives_no_token() -> Outcome<Cast> {
    #[derive(Default)]
    struct Room {
        sleeper: Option<thread::Thread>,
        is_closed: bool,
    }
    preempt_everywhere();
    Play::new((Mutex::new(Room::default()), unmodelled::AtomicBool::new(false)))
        .actor("waker", |(room, has_unparked)| {
            drop(room.lock());
            let sleeper =
                std::mem::replace(&mut *room.lock(), Room { sleeper: None, is_closed: true })
                    .sleeper;
            sleeper.iter().for_each(thread::Thread::unpark);
            has_unparked.store(true, SeqCst);
            Ok(())
        })
        .actor("sleeper", |(room, has_unparked)| {
            let mut room = room.lock();
            let has_waited = lock_waits() > 0;
            if !room.is_closed {
                room.sleeper = Some(thread::current());
                drop(room);
                // A checker may end one of the two parks spuriously. Only a stray token could end
                // both.
                let was_unparked = (0..2).any(|_| (thread::park(), has_unparked.load(SeqCst)).1);
                ensure!(was_unparked, "park-needs-a-token", "woke twice before it was unparked");
                if has_waited {
                    reached("parked after waiting");
                }
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// The first reader sends a message, and then takes and releases a shared lock. A second reader
/// that takes the lock later must still be able to find the message stale.
fn readers_are_unordered() -> Outcome<Cast> {
    preempt_everywhere();
    Play::new((RwLock::new(()), Message::new(), unmodelled::AtomicBool::new(false)))
        .actor("first", |(lock, message, has_left)| {
            message.send(Relaxed);
            drop(lock.read());
            has_left.store(true, SeqCst);
            Ok(())
        })
        .actor("second", |(lock, message, has_left)| {
            drop(lock.read());
            let came_later = has_left.load(SeqCst);
            let _guard = lock.read();
            if came_later && message.is_stale(Relaxed) {
                reached("stale after the other reader");
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// While the waiter is blocked, a bystander sends a message and uses a lock of its own. The waiter
/// is ordered only after the holder's release, so it must still be able to miss the bystander's
/// data.
fn wait_adds_no_ordering() -> Outcome<Cast> {
    const HELD: u8 = 1;
    const BLOCKED: u8 = 2;
    const SENT_MEANWHILE: u8 = 3;
    let advance = |stage: &unmodelled::AtomicU8, to: u8| {
        stage.compare_exchange(to - 1, to, SeqCst, SeqCst).is_ok()
    };
    preempt_everywhere();
    Play::new((Mutex::new(()), Message::new(), unmodelled::AtomicU8::new(0)))
        .actor("holder", move |(lock, _, stage)| {
            let _guard = lock.lock();
            advance(stage, HELD);
            Ok(())
        })
        .actor("waiter", move |(lock, message, stage)| {
            advance(stage, BLOCKED);
            let _guard = lock.lock();
            if lock_waits() > 0 && stage.load(SeqCst) == SENT_MEANWHILE && message.is_stale(Relaxed)
            {
                reached("stale after waiting");
            }
            Ok(())
        })
        .actor("bystander", move |(lock, message, stage)| {
            if lock.try_lock().is_none() && stage.load(SeqCst) == BLOCKED {
                message.send(Relaxed);
                drop(Mutex::new(()).lock());
                if lock.try_lock().is_none() {
                    advance(stage, SENT_MEANWHILE);
                }
            }
            Ok(())
        })
        .check(|_| Ok(()))
}
