//! Small scenarios, one for each kind of counterexample.

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::model::Plain;
use latchwork_facade::sync::{AtomicU32, Label, Mutex, Ordering::Relaxed};
use latchwork_harness::{Broken, Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite};
use latchwork_harness::{Survivors, ensure, note};

/// Markup, a terminal's escape, a workflow command and more than ASCII.
pub(crate) const HOSTILE: &str =
    "</script><img src=x onerror=\"document.title='run'\">\x1b[2J é 100%\n::error::forged";

fn word(name: &'static str) -> AtomicU32 {
    AtomicU32::new(0).labelled(Label::new(name))
}

/// Each actor fidgets, which gives a checker many places for a needless preemption.
fn lost_update() -> Outcome<Cast> {
    const STOCK: Label = Label::new("stock").values(|count| format!("{count} crates"));
    let add = |[stock, fidget]: &[AtomicU32; 2]| {
        (0..6).for_each(|_| _ = fidget.load(Relaxed));
        let seen = stock.load(Relaxed);
        stock.store(seen + 1, Relaxed); // the late store
        (0..6).for_each(|_| _ = fidget.load(Relaxed));
        Ok(())
    };
    let world = [AtomicU32::new(0).labelled(STOCK), word("fidget")];
    Play::new(world).actor("left", add).actor("right", add).check(|[stock, _]| {
        ensure!(stock.load(Relaxed) == 2, "nothing-lost", "one crate is missing");
        Ok(())
    })
}

/// Fails with one preemption at the start or with two later, which loom comes to first.
fn seen_halfway() -> Outcome<Cast> {
    let fidget = |word: &AtomicU32| (0..2).for_each(|_| _ = word.fetch_add(1, Relaxed));
    Play::new([word("door"), word("fidget")])
        .actor("early", move |[door, other]| {
            fidget(other);
            [1, 2, 3, 0].into_iter().for_each(|state| _ = door.swap(state, Relaxed));
            Ok(())
        })
        .actor("late", move |[door, other]| {
            fidget(other);
            let seen = [(); 2].map(|()| door.fetch_or(0, Relaxed));
            ensure!(!matches!(seen, [1, _] | [2, 3]), "door-seems-shut", "it is open");
            Ok(())
        })
        .actor("idle", move |[_, other]| {
            other.fetch_add(1, Relaxed);
            Ok(())
        })
        .check(|_| Ok(()))
}

fn publish(read: fn(&(AtomicU32, Plain)) -> bool) -> Outcome<Cast> {
    Play::new(((word("data"), Plain::new("cell", 0)), word("flag")))
        .actor("sender", |((data, cell), flag)| {
            data.store(7, Relaxed);
            cell.set(7);
            flag.store(1, Relaxed);
            Ok(())
        })
        .actor("receiver", move |(payload, flag)| {
            ensure!(flag.load(Relaxed) == 0 || read(payload), "published", "it saw no data");
            Ok(())
        })
        .check(|_| Ok(()))
}

fn deadlock() -> Outcome<Cast> {
    let both = |first: usize| {
        move |locks: &[Mutex<()>; 2]| {
            drop(Mutex::new(()).lock());
            drop((locks[first].lock(), locks[1 - first].lock()));
            Ok(())
        }
    };
    let lock = |n| Mutex::new(()).labelled(Label::new("fork").at(n));
    Play::new([0, 1].map(lock)).actor("left", both(0)).actor("right", both(1)).check(|_| Ok(()))
}

/// A header that vouches for a body, with no sync between them.
fn unsynced_body(syncs_between: bool) -> Outcome<Cast> {
    let disk = SimDisk::default();
    let file = disk.open("journal", Mode::Create)?;
    file.allocate(1024).and_then(|()| file.sync()).and_then(|()| disk.sync_names())?;
    disk.explore_faults(&[Fault::Stop]);
    Play::new((disk, file))
        .actor("writer", move |(_, file)| {
            let _ = (file.write_at(512, b"body"), syncs_between.then(|| file.sync()));
            let _ = (file.write_at(0, b"head"), file.sync());
            Ok(())
        })
        .check(|(disk, _)| {
            let bytes = disk.after_power_loss(Survivors::Explored).peek("journal").unwrap();
            ensure!(bytes[0] == 0 || bytes[512] != 0, "body-before-head", "the body is missing");
            Ok(())
        })
}

fn two_adders(check: fn() -> Outcome) -> Outcome<Cast> {
    let add = |count: &AtomicU32| {
        count.fetch_add(1, Relaxed);
        note(|| HOSTILE.into());
        Ok(())
    };
    Play::new(word("count")).actor("left", add).actor("<i>right", add).check(move |_| check())
}

pub(crate) fn suite() -> Suite {
    let mut suite = Suite::new("suite");
    let hostile = || two_adders(|| Err(Broken::new("<u>rule", HOSTILE)));
    suite
        .rule("nothing-lost", "Every delivery is counted.")
        .assumes("Crates do not spoil.")
        .scenario(Scenario::new("lost-update", "Two deliveries", lost_update).dfs(2))
        .scenario(Scenario::new("seen-halfway", "", seen_halfway).loom_exhaustive().pct(500))
        .scenario(Scenario::new("stale", "", || publish(|it| it.0.load(Relaxed) == 7)).loom(2))
        .scenario(Scenario::new("race", "", || publish(|it| it.1.get() == 7)).loom(2))
        .scenario(Scenario::new("deadlock", "", deadlock).dfs(2))
        .scenario(Scenario::new("reordered", "", || unsynced_body(false)).crash(2))
        .scenario(Scenario::new("hostile", HOSTILE, hostile).dfs(2))
        .scenario(Scenario::new("sound/journal", "", || unsynced_body(true)).crash(2))
        .scenario(
            Scenario::new("sound/adders", "Two adders", || two_adders(|| Ok(())))
                .dfs(2)
                .pct(5)
                .focus(&["count"]),
        )
        .bug(Bug::new("imagined", "").caught_by("sound/adders", "nothing-lost"));
    suite
}
