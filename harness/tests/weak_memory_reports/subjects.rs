//! Programs that fail under `dpor`, and whose orderings a test can strengthen from outside.

use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::model::Plain;
use latchwork_facade::sync::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicPtr, AtomicU32, Label, Mutex, fence};
use latchwork_facade::thread;
use latchwork_harness::{Cast, Outcome, Play, Scenario, Suite, ensure};

/// Has a line for each change to make, such as `sender writes flag: Release`.
pub(crate) const ADVICE_VARIABLE: &str = "ADVICE";

/// The ordering for an access, after any fence that is to come before it.
fn advised(actor: &str, verb: &str, object: &str, written: Ordering) -> Ordering {
    let advice = std::env::var(ADVICE_VARIABLE).unwrap_or_default();
    let access = format!("{actor} {verb} {object}: ");
    let change = advice.lines().find_map(|line| line.strip_prefix(&access));
    if change == Some("fence") {
        fence(SeqCst);
    }
    let is_named = |order: &Ordering| change == Some(&format!("{order:?}"));
    [Release, Acquire, AcqRel, SeqCst].into_iter().find(is_named).unwrap_or(written)
}

/// An atomic that follows the advice. Each method is told which actor calls it.
struct Word {
    name: &'static str,
    atomic: AtomicU32,
}

impl Word {
    fn new(name: &'static str) -> Self {
        Self { name, atomic: AtomicU32::new(0).labelled(Label::new(name)) }
    }

    #[track_caller]
    fn load(&self, actor: &str, order: Ordering) -> u32 {
        self.atomic.load(advised(actor, "reads", self.name, order))
    }

    #[track_caller]
    fn store(&self, actor: &str, value: u32, order: Ordering) {
        self.atomic.store(value, advised(actor, "writes", self.name, order));
    }

    #[track_caller]
    fn add(&self, actor: &str, order: Ordering) -> u32 {
        self.atomic.fetch_add(1, advised(actor, "changes", self.name, order))
    }
}

fn message_passing(has_release_fence: bool) -> Outcome<Cast> {
    Play::new(["data", "flag"].map(Word::new))
        .actor("sender", move |[data, flag]| {
            data.store("sender", 6, Relaxed);
            has_release_fence.then(|| fence(Release));
            flag.store("sender", 1, Relaxed);
            Ok(())
        })
        .actor("receiver", |[data, flag]| {
            if flag.load("receiver", Relaxed) == 1 {
                ensure!(data.load("receiver", Relaxed) == 6, "published", "it saw no data");
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// The middle actor passes the news on through a second flag.
fn three_actor_chain() -> Outcome<Cast> {
    Play::new(["data", "first", "second"].map(Word::new))
        .actor("sender", |[data, first, _]| {
            data.store("sender", 1, Relaxed);
            data.store("sender", 2, Relaxed);
            first.store("sender", 1, Release);
            Ok(())
        })
        .actor("middle", |[_, first, second]| {
            if first.load("middle", Relaxed) == 1 {
                second.store("middle", 1, Relaxed);
            }
            Ok(())
        })
        .actor("receiver", |[data, _, second]| {
            if second.load("receiver", Acquire) == 1 {
                ensure!(data.load("receiver", Relaxed) != 1, "published", "it saw a draft");
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// The middle actor's relaxed update continues the sender's release sequence.
fn release_sequence() -> Outcome<Cast> {
    Play::new(["data", "count"].map(Word::new))
        .actor("sender", |[data, count]| {
            data.store("sender", 1, Relaxed);
            count.add("sender", Release);
            Ok(())
        })
        .actor("middle", |[_, count]| {
            count.add("middle", Relaxed);
            Ok(())
        })
        .actor("receiver", |[data, count]| {
            if count.load("receiver", Relaxed) == 2 {
                ensure!(data.load("receiver", Relaxed) == 1, "published", "it saw no data");
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// A join and a lock carry the news for part of the way, and need no change.
fn through_join_and_lock() {
    let [data, flag] = ["data", "flag"].map(Word::new);
    let is_ready = Mutex::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            if *is_ready.lock() {
                flag.store("thread 1", 1, Relaxed);
            }
        });
        scope.spawn(|| {
            if flag.load("thread 2", Acquire) == 1 {
                assert_eq!(data.load("thread 2", Relaxed), 1);
            }
        });
        scope.spawn(|| data.store("thread 3", 1, Relaxed)).join().unwrap();
        *is_ready.lock() = true;
    });
}

/// Every access has `order`, but for the right actor's load, which is relaxed.
fn store_buffering(order: Ordering) -> Outcome<Cast> {
    let side = |me: &'static str, own: usize, load_order| {
        move |(flags, winners): &([Word; 2], [Plain; 2])| {
            flags[own].store(me, 1, order);
            winners[own].set((flags[1 - own].load(me, load_order) == 0).into());
            Ok(())
        }
    };
    Play::new((["x", "y"].map(Word::new), [0, 0].map(|it| Plain::new("has won", it))))
        .actor("left", side("left", 0, order))
        .actor("right", side("right", 1, Relaxed))
        .check(|(_, [left, right])| {
            ensure!(left.get() + right.get() < 2, "one-winner", "both have won");
            Ok(())
        })
}

/// Each actor tries the lock once. The right one lacks the fence after it gives up the turn.
fn peterson() -> Outcome<Cast> {
    let side = |me: &'static str, own: usize| {
        move |(wants, turn, inside): &([Word; 2], Word, [Plain; 2])| {
            wants[own].store(me, 1, Relaxed);
            fence(SeqCst);
            turn.store(me, 1 - own as u32, Relaxed);
            (own == 0).then(|| fence(SeqCst));
            let enters =
                wants[1 - own].load(me, Relaxed) == 0 || turn.load(me, Relaxed) == own as u32;
            inside[own].set(enters.into());
            Ok(())
        }
    };
    let wants = ["left wants", "right wants"].map(Word::new);
    Play::new((wants, Word::new("turn"), [0, 0].map(|it| Plain::new("inside", it))))
        .actor("left", side("left", 0))
        .actor("right", side("right", 1))
        .check(|(.., [left, right])| {
            ensure!(left.get() + right.get() < 2, "exclusion", "both are inside");
            Ok(())
        })
}

/// The litmus test 2+2W, with enough other steps for some to be folded.
fn two_writes_each() -> Outcome<Cast> {
    let side = |me: &'static str, first: usize| {
        move |words: &[Word; 2]| {
            words[first].store(me, 1, Relaxed);
            words[1 - first].store(me, 2, Relaxed);
            let fidget = Word::new("fidget");
            (0..8).for_each(|_| _ = fidget.load(me, Relaxed));
            Ok(())
        }
    };
    Play::new(["x", "y"].map(Word::new))
        .actor("left", side("left", 0))
        .actor("right", side("right", 1))
        .check(|words| {
            let values = words.map(|word| word.atomic.into_inner());
            ensure!(values != [1, 1], "last-write-wins", "both first writes have lasted");
            Ok(())
        })
}

fn race_through_a_flag() -> Outcome<Cast> {
    Play::new((Plain::new("cell", 0), Word::new("flag")))
        .actor("sender", |(cell, flag)| {
            cell.set(7);
            flag.add("sender", Acquire);
            Ok(())
        })
        .actor("receiver", |(cell, flag)| {
            (flag.load("receiver", Relaxed) == 1).then(|| cell.get());
            Ok(())
        })
        .check(|_| Ok(()))
}

/// A waiter's idle turns write to the lock, and are no steps.
fn relaxed_spin_lock() -> Outcome<Cast> {
    let add = |me: &'static str| {
        move |(lock, count): &(Word, Word)| {
            // Each actor runs the same lines, so advice for one is advice for both.
            while lock.atomic.swap(1, advised("right", "changes", "lock", Relaxed)) == 1 {
                latchwork_facade::hint::spin_loop();
            }
            count.store(me, count.load(me, Relaxed) + 1, Relaxed);
            lock.store("left", 0, Relaxed);
            Ok(())
        }
    };
    Play::new((Word::new("lock"), Word::new("count")))
        .actor("left", add("left"))
        .actor("right", add("right"))
        .check(|(_, count)| {
            ensure!(count.atomic.into_inner() == 2, "nothing-lost", "one is missing");
            Ok(())
        })
}

#[expect(unsafe_code)]
fn unsafe_publication() -> Outcome<Cast> {
    let slot = AtomicPtr::<UnsafeCell<u32>>::new(std::ptr::null_mut());
    Play::new(slot.labelled(Label::new("slot")))
        .actor("maker", |slot| {
            let node = Box::into_raw(Box::new(UnsafeCell::new(7)));
            slot.store(node, advised("maker", "writes", "slot", Relaxed));
            Ok(())
        })
        .actor("user", |slot| {
            let node = slot.load(advised("user", "reads", "slot", Relaxed));
            // SAFETY: the pointer is null or the maker's box, which only the final check frees.
            unsafe { node.as_ref() }.inspect(|node| node.with(|_| ()));
            Ok(())
        })
        .check(|slot| {
            // SAFETY: the maker has stored its box, and both actors have ended.
            drop(unsafe { Box::from_raw(slot.into_inner()) });
            Ok(())
        })
}

/// It fails by a stale read with no preemption, and also by one preemption with no stale read.
fn lost_update() -> Outcome<Cast> {
    let add = |me: &'static str| {
        move |count: &Word| {
            count.store(me, count.load(me, Relaxed) + 1, Relaxed);
            Ok(())
        }
    };
    Play::new(Word::new("count")).actor("left", add("left")).actor("right", add("right")).check(
        |count| {
            ensure!(count.atomic.into_inner() == 2, "nothing-lost", "one is missing");
            Ok(())
        },
    )
}

fn deadlock() -> Outcome<Cast> {
    let both = |first: usize| {
        move |locks: &[Mutex<()>; 2]| {
            drop((locks[first].lock(), locks[1 - first].lock()));
            Ok(())
        }
    };
    let lock = |n| Mutex::new(()).labelled(Label::new("fork").at(n));
    Play::new([0, 1].map(lock)).actor("left", both(0)).actor("right", both(1)).check(|_| Ok(()))
}

pub(crate) fn suite() -> Suite {
    let unbounded = |name, set_up: fn() -> Outcome<Cast>| Scenario::new(name, "", set_up).dpor();
    let mut suite = Suite::new("suite");
    suite
        .rule("published", "Whoever sees the flag sees the data.")
        .scenario(unbounded("message-passing", || message_passing(false)).dpor_random(200))
        .scenario(unbounded("release-fence", || message_passing(true)))
        .scenario(unbounded("three-actors", three_actor_chain))
        .scenario(unbounded("release-sequence", release_sequence))
        .scenario(Scenario::of("join-and-lock", through_join_and_lock).dpor())
        .scenario(unbounded("store-buffering", || store_buffering(Relaxed)))
        .scenario(unbounded("one-weak-load", || store_buffering(SeqCst)))
        .scenario(unbounded("peterson", peterson))
        .scenario(unbounded("two-writes", two_writes_each))
        .scenario(unbounded("spin-lock", relaxed_spin_lock))
        .scenario(unbounded("flag-race", race_through_a_flag))
        .scenario(unbounded("publication", unsafe_publication))
        .scenario(unbounded("lost-update", lost_update).dpor_random(200))
        .scenario(unbounded("deadlock", deadlock))
        .scenario(Scenario::new("bounded", "", two_writes_each).dpor_bounded(2));
    suite
}
