//! Tests of the checkers' memory model: which atomics and fences order plain data, and which do
//! not.
//!
//! No kernel code runs. A scenario that has [`DATA_RACE`] among its marks passes only if the
//! checker finds a race.

use latchwork_facade::model::Plain;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicU32, fence};
use latchwork_harness::{Cast, DATA_RACE, Outcome, Play, Scenario, Suite, ensure, reached};

const RECEIVED: &str = "received";

type SetFlag = fn(&AtomicU32);
type ReadFlag = fn(&AtomicU32) -> bool;

pub(super) fn add(suite: &mut Suite) {
    let mut add = |name, about, marks, send: SetFlag, receive: ReadFlag| {
        let scenario = Scenario::new(name, about, move || hand_over(send, receive));
        suite.scenario(scenario.dpor().loom_exhaustive().dfs_exhaustive().marks(marks));
    };
    let release: SetFlag = |it| it.store(1, Release);
    let relaxed: SetFlag = |it| it.store(1, Relaxed);
    let acquire: ReadFlag = |flag| flag.load(Acquire) > 0;
    let ordered = &[RECEIVED][..];
    let racy = &[RECEIVED, DATA_RACE][..];
    add("sync/release-acquire", "A release and an acquire order data", ordered, release, acquire);
    add("sync/acquire-alone", "An acquire needs a release", racy, relaxed, acquire);
    add("sync/release-alone", "A release needs an acquire", racy, release, |it| {
        it.load(Relaxed) > 0
    });
    add(
        "sync/release-sequence",
        "A relaxed increment carries an earlier release on",
        ordered,
        |flag| _ = (flag.store(1, Release), flag.fetch_add(1, Relaxed)),
        |flag| flag.load(Acquire) == 2,
    );
    let acquire_by_fence: ReadFlag = |flag| (flag.load(Relaxed) > 0, fence(Acquire)).0;
    add(
        "sync/fences",
        "Fences order data around relaxed accesses",
        ordered,
        |flag| _ = (fence(Release), flag.store(1, Relaxed)),
        acquire_by_fence,
    );
    add(
        "sync/fence-too-late",
        "A fence does nothing for the store before it",
        racy,
        |flag| _ = (flag.store(1, Relaxed), fence(Release)),
        acquire_by_fence,
    );
    let about = "Of two SeqCst stores, one is seen by the other side's load";
    suite.scenario(
        Scenario::new("sync/seq-cst-is-total", about, store_buffering).dpor().loom_exhaustive(),
    );
}

/// A sender writes plain data and sets a flag with `send`. A receiver that sees the flag with
/// `receive` reads the data, which is a race unless those two order it.
fn hand_over(send: SetFlag, receive: ReadFlag) -> Outcome<Cast> {
    Play::new((Plain::new("data", 0), AtomicU32::new(0)))
        .actor("sender", move |(data, flag)| {
            data.set(1);
            send(flag);
            Ok(())
        })
        .actor("receiver", move |(data, flag)| {
            if receive(flag) && data.get() == 1 {
                reached(RECEIVED);
            }
            Ok(())
        })
        .check(|_| Ok(()))
}

/// Each of two actors sets its own flag and loads the other's, all with `SeqCst`. At least one must
/// see the other's store.
fn store_buffering() -> Outcome<Cast> {
    let side = |own: usize| {
        move |(flags, seen): &([AtomicU32; 2], [Plain; 2])| {
            flags[own].store(1, SeqCst);
            seen[own].set(flags[1 - own].load(SeqCst).into());
            Ok(())
        }
    };
    Play::new(([0, 0].map(AtomicU32::new), [0, 0].map(|none| Plain::new("seen", none))))
        .actor("left", side(0))
        .actor("right", side(1))
        .check(|(_, seen)| {
            ensure!(seen[0].get() + seen[1].get() > 0, "one-total-order", "each missed the other");
            Ok(())
        })
}
