//! Scenarios that abort, hang, prove nothing or miss their bug must never pass, nor end the run.
//!
//! This program is its own subject: with `AS_SUITE` set, it is the suite's command line.

use std::process::{Command, ExitCode};
use std::sync::atomic as unmodelled;
use std::time::Duration;

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{Arc, AtomicU32, Condvar, Label, Mutex, fence, mpsc, poison};
use latchwork_facade::time::Instant;
use latchwork_facade::{alloc, hint, seeded_bug, thread};
use latchwork_harness::{Broken, Bug, Limit, Outcome, Play, Scenario, Suite, ensure};
use latchwork_harness::{DATA_RACE, Weakening};
use libtest_mimic::{Arguments, Trial};

fn add(count: &AtomicU32) -> Outcome {
    count.fetch_add(1, Relaxed);
    Ok(())
}

fn beside_an_adder(name: &'static str, part: fn(&AtomicU32) -> Outcome) -> Scenario {
    let set_up = move || {
        Play::new(AtomicU32::new(0)).actor("adder", add).actor("other", part).check(|_| Ok(()))
    };
    Scenario::new(name, "", set_up).loom(2).dfs(2)
}

/// Right by the standard, through an order that our loom backend does not model.
fn fence_by_way_of_a_third() {
    let [x, y, flag] = [0; 3].map(AtomicU32::new);
    thread::scope(|scope| {
        scope.spawn(|| (x.store(1, Relaxed), flag.store(1, Release)));
        let fencer = scope.spawn(|| (flag.load(Acquire), fence(SeqCst), y.load(Relaxed)));
        y.store(1, SeqCst);
        let x = x.load(SeqCst);
        assert_ne!((x, fencer.join().unwrap()), (0, (1, (), 0)));
    });
}

/// Mistakes in scenarios that spawn their own threads.
fn add_spawning(suite: &mut Suite) {
    let in_set_up = |name, work: fn()| {
        let set_up = move || {
            work();
            Play::new(()).check(Ok)
        };
        Scenario::new(name, "", set_up).loom(2).dfs(2)
    };
    suite
        .scenario(Scenario::of("uses-std", || {
            let own = Arc::new(std::sync::Mutex::new(0));
            let other = Arc::clone(&own);
            let adder = thread::spawn(move || *other.lock().unwrap() += 1);
            *own.lock().unwrap() += 1;
            adder.join().unwrap();
        }))
        .scenario(
            Scenario::of("crowded", || {
                let count = AtomicU32::new(0);
                thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| add(&count))));
            })
            .loom(2)
            .dfs(2)
            .pct(1),
        )
        .scenario(
            Scenario::of("remembers", || {
                static RUNS: unmodelled::AtomicU32 = unmodelled::AtomicU32::new(0);
                let count = AtomicU32::new(0);
                count.store(RUNS.fetch_add(1, Relaxed), Relaxed);
                thread::scope(|scope| _ = (scope.spawn(|| add(&count)), add(&count)));
            })
            .loom(2)
            .dfs(2)
            .pct(5),
        )
        .scenario(
            Scenario::of("polls-std", || {
                let flag = unmodelled::AtomicBool::new(false);
                thread::scope(|scope| {
                    scope.spawn(|| flag.store(true, Relaxed));
                    while !flag.load(Relaxed) {
                        hint::spin_loop();
                    }
                });
            })
            .loom(2)
            .dfs(2),
        )
        .scenario(
            Scenario::of("never-stops", || {
                drop(thread::spawn(|| thread::park_because(|| "it has no work".into())))
            })
            .loom(2)
            .dfs(2),
        )
        .scenario(Scenario::of("shares-only-the-clock", || {
            thread::scope(|scope| _ = (scope.spawn(Instant::now), Instant::now()));
        }))
        .scenario(
            Scenario::of("watches-the-clock", || {
                let never = AtomicU32::new(0);
                while never.load(Relaxed) == 0 {
                    let _ = Instant::now();
                }
            })
            .loom(2)
            .dfs(2),
        )
        .scenario(Scenario::of("forgets", || _ = alloc::allocate(1)))
        .scenario(Scenario::of("third-actor", fence_by_way_of_a_third).loom(3))
        .scenario(
            Scenario::of("cut-short", || {
                let flag = AtomicU32::new(0);
                thread::scope(|scope| {
                    scope.spawn(|| add(&flag));
                    while flag.load(Relaxed) == 0 {
                        hint::spin_loop();
                    }
                });
            })
            .loom_exhaustive()
            .dfs_exhaustive(),
        )
        .scenario(in_set_up("set-up-spawns", || drop(thread::spawn(|| ()))))
        .scenario(in_set_up("set-up-waits", || {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.recv().unwrap();
        }));
}

fn long_history() {
    let count = AtomicU32::new(0);
    thread::scope(|scope| {
        scope.spawn(|| count.load(Relaxed));
        (1..9).for_each(|n| count.store(n, Relaxed));
    });
}

fn long_loop() {
    let latest = Mutex::new(0);
    thread::scope(|scope| {
        scope.spawn(|| assert_ne!(*latest.lock(), 15));
        (0..20).for_each(|n| (*latest.lock() = n, thread::yield_now()).1);
    });
}

fn three_timeouts() {
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| sender.send(()));
        assert!((0..3).any(|_| receiver.recv_timeout(Duration::from_secs(1)).is_ok()));
    });
}

/// Only the third overrun in a row would show the mistake.
fn three_overruns() {
    let count = AtomicU32::new(0);
    let is_in_time = |_| Instant::now().elapsed() < Duration::from_secs(1);
    thread::scope(|scope| _ = (scope.spawn(|| add(&count)), add(&count)));
    assert!((0..3).any(is_in_time));
}

/// The same, with a deadline that the checker can see.
fn three_deadlines() {
    let count = AtomicU32::new(0);
    let is_in_time = |_| Instant::now() + Duration::from_secs(1) > Instant::now();
    thread::scope(|scope| _ = (scope.spawn(|| add(&count)), add(&count)));
    let _ = (0..3).any(is_in_time);
}

fn works_until_deadline() {
    let count = AtomicU32::new(0);
    let deadline = Instant::now() + Duration::from_secs(1);
    thread::scope(|scope| _ = (scope.spawn(|| add(&count)), add(&count)));
    while Instant::now() < deadline {
        count.fetch_add(1, Relaxed);
    }
}

fn counts_on_being_in_time(count: &AtomicU32) -> Outcome {
    let deadline = Instant::now() + Duration::from_secs(1);
    while count.load(Relaxed) == 0 {
        ensure!(Instant::now() < deadline, "in-time", "the adder is late");
    }
    Ok(())
}

/// As a static does where it cannot be put back.
fn outlives() {
    static COUNT: std::sync::LazyLock<AtomicU32> = std::sync::LazyLock::new(|| AtomicU32::new(0));
    thread::scope(|scope| _ = (scope.spawn(|| COUNT.load(Relaxed)), COUNT.store(0, Relaxed)));
}

fn add_limits(suite: &mut Suite) {
    let exceeding: [(_, fn(), _); 7] = [
        ("long-history", long_history, Limit::LongHistory),
        ("long-loop", long_loop, Limit::LongLoop),
        ("three-timeouts", three_timeouts, Limit::ManyTimeouts),
        ("three-overruns", three_overruns, Limit::ManyTimeouts),
        ("three-deadlines", three_deadlines, Limit::ManyTimeouts),
        ("works-until-deadline", works_until_deadline, Limit::ManyReadings),
        ("outlives", outlives, Limit::LastingState),
    ];
    for (name, body, limit) in exceeding {
        let scenario = |name: String| match limit {
            // With no bound, loom tries every way for a waiter to wake and lose the lock again.
            Limit::LongLoop => Scenario::of(name.leak(), body).loom(2).dfs_exhaustive(),
            _ => Scenario::of(name.leak(), body).loom_exhaustive(),
        };
        suite.scenario(scenario(format!("refused/{name}")));
        suite.scenario(scenario(format!("accepted/{name}")).accepts(limit));
    }
}

fn under_all(name: &'static str, body: fn()) -> Scenario {
    Scenario::of(name, body).dpor().dpor_random(5).loom(2).dfs(2).threads(2)
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Panics with a destructor on the stack that takes a step, which a report must leave out.
fn fail_first() {
    let _guard = OnDrop(|| AtomicU32::new(0).store(7777, Relaxed));
    panic!("the first panic");
}

/// The ways in which a panic that nobody handles may come to light.
const UNHANDLED: [(&str, fn()); 8] = [
    ("unhandled/own", fail_first),
    ("unhandled/unwrapped", || thread::spawn(fail_first).join().unwrap()),
    ("unhandled/detached", || drop(thread::spawn(fail_first))),
    ("unhandled/scoped", || thread::scope(|scope| _ = scope.spawn(fail_first))),
    ("unhandled/awaited", || {
        let (_sender, receiver) = mpsc::channel::<()>();
        let _worker = thread::spawn(fail_first);
        _ = receiver.recv();
    }),
    ("unhandled/hung-up", || {
        let (sender, receiver) = mpsc::channel();
        let _worker = thread::spawn(move || sender.send(()).map(|()| fail_first()));
        receiver.recv().unwrap();
        receiver.recv().unwrap();
    }),
    ("unhandled/stuck-unwinding", || {
        let (_sender, receiver) = mpsc::channel::<()>();
        let _guard = OnDrop(|| _ = receiver.recv());
        fail_first();
    }),
    ("unhandled/twice", || {
        let _guard = OnDrop(|| panic!("the second panic"));
        fail_first();
    }),
];

fn catches_a_panic() {
    let count = AtomicU32::new(0);
    thread::scope(|scope| _ = (scope.spawn(|| add(&count)), add(&count)));
    assert!(std::panic::catch_unwind(fail_first).is_err());
}

/// Each thread is in another kind of wait.
fn all_wait() {
    let held = Mutex::new(());
    let (_sender, receiver) = mpsc::channel::<()>();
    let _held = held.lock();
    thread::scope(|scope| {
        scope.spawn(|| drop(held.lock()));
        scope.spawn(move || receiver.recv());
        scope.spawn(|| Condvar::new().wait_while(&mut Mutex::new(()).lock(), |()| true));
        scope.spawn(|| std::iter::repeat_with(thread::park).count());
    });
}

/// Every thread is asleep for longer than it takes to find a deadlock, but one will wake.
fn all_sleep() {
    const LONG: Duration = Duration::from_millis(700);
    let (sender, receiver) = mpsc::channel();
    let count = AtomicU32::new(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            (add(&count), thread::sleep(LONG), thread::park_timeout(LONG), sender.send(()))
        });
        receiver.recv().unwrap();
    });
    std::thread::spawn(move || (std::thread::sleep(LONG), sender.send(())));
    receiver.recv().unwrap();
}

/// A spawn orders the two writes, so only the reference that is still alive makes them conflict.
fn aliases_if_skipped() {
    let list = Mutex::new(vec![1]).labelled(Label::new("list"));
    thread::scope(|scope| {
        let held = list.lock();
        let first = &held[0];
        let clearer = scope.spawn(|| list.try_lock().map(|mut list| *list = Vec::new()));
        clearer.join().unwrap();
        assert_eq!(*first, 1);
    });
}

/// Nothing orders the worker's write before the owner's, since the flag is relaxed.
fn takes_back_too_early() {
    let own = std::sync::Arc::new((Mutex::new(0), AtomicU32::new(0)));
    let other = std::sync::Arc::clone(&own);
    thread::spawn(move || (*other.0.lock() += 1, add(&other.1)));
    if own.1.load(Relaxed) == 1
        && let Ok((lock, _)) = std::sync::Arc::try_unwrap(own)
    {
        lock.into_inner();
    }
}

fn add_twice(count: &AtomicU32) {
    thread::scope(|scope| _ = (scope.spawn(|| add(count)), add(count)));
}

/// Statics that it would be unsound to overwrite.
const UNRESTORABLE: [(&str, fn()); 3] = [
    ("unrestorable/in-a-lock-of-std", || {
        static COUNT: std::sync::Mutex<AtomicU32> = std::sync::Mutex::new(AtomicU32::new(0));
        add_twice(&COUNT.lock().unwrap());
    }),
    ("unrestorable/guard-leaked", || {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        static LOCK: Mutex<()> = Mutex::new(());
        add_twice(&COUNT);
        std::mem::forget(LOCK.try_lock());
    }),
    ("unrestorable/thread-left", || {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        add_twice(&COUNT);
        std::thread::spawn(|| std::thread::sleep(Duration::from_secs(60)));
    }),
];

/// Passes only if every part of the static starts afresh.
fn restorable() {
    static ALL: (poison::Mutex<(&str, AtomicU32)>, Condvar, AtomicU32) =
        (poison::Mutex::new(("text", AtomicU32::new(0))), Condvar::new(), AtomicU32::new(0));
    ALL.1.notify_all();
    let poison = || {
        let held = ALL.0.lock().unwrap();
        assert_eq!(held.1.fetch_add(1, Relaxed), 9);
    };
    assert!(std::panic::catch_unwind(poison).is_err());
    add_twice(&ALL.2);
    assert_eq!(ALL.2.load(Relaxed), 2);
    assert_eq!(ALL.0.lock().unwrap_err().into_inner().1.swap(0, Relaxed), 1);
}

fn add_panics_and_waits(suite: &mut Suite) {
    for (name, body) in UNHANDLED {
        suite.scenario(under_all(name, body));
    }
    for (name, body) in UNRESTORABLE {
        suite.scenario(Scenario::of(name, body).dpor());
    }
    let skipped = Bug::new("list-unlocked", "").weakens(Weakening::SkipLock("list"));
    suite
        .scenario(under_all("catches", catches_a_panic))
        .scenario(under_all("starts-afresh", restorable))
        .scenario(Scenario::of("all-wait", all_wait).threads(1))
        .scenario(Scenario::of("all-sleep", all_sleep).threads(1))
        .scenario(Scenario::of("takes-back", takes_back_too_early).dfs(2))
        .scenario(Scenario::of("aliases", aliases_if_skipped).dpor().loom(2).dfs(2))
        .bug(skipped.past(DATA_RACE).caught_by("aliases", DATA_RACE));
    if std::env::var_os("FORBIDS_PANICS").is_some() {
        suite.forbids_panics();
    }
}

fn the_first_panic_is_reported(scenario: &str) {
    let (_, printed, results) = run(&[scenario]);
    assert_eq!(results.len(), 5, "{printed}");
    for result in results {
        let violation = &result["violation"];
        assert_eq!(violation["rule"], "assertion", "{printed}");
        let steps = violation["steps"].as_array().unwrap();
        assert!(!steps.iter().any(|step| step.to_string().contains("7777")), "{printed}");
        assert!(
            violation["message"].as_str().unwrap().starts_with("the first panic ("),
            "{printed}"
        );
    }
}

fn suite() -> Suite {
    let mut suite = Suite::new("suite");
    add_panics_and_waits(&mut suite);
    add_limits(&mut suite);
    add_spawning(&mut suite);
    let both_locks = |first: usize| {
        move |locks: &[Mutex<()>; 2]| {
            drop((locks[first].lock(), locks[1 - first].lock()));
            Ok(())
        }
    };
    suite
        .scenario(beside_an_adder("aborts", |_| std::process::abort()))
        .scenario(beside_an_adder("hangs", |_| {
            std::thread::sleep(Duration::MAX);
            Ok(())
        }))
        .scenario(beside_an_adder("panics", |_| panic!("on purpose")).threads(1))
        .scenario(beside_an_adder("spins", |count| {
            let _: () = while count.load(Relaxed) < 5 {};
            Ok(())
        }))
        .scenario(beside_an_adder("shares-nothing", |_| Ok(())).pct(5).threads(1))
        .scenario(beside_an_adder("misses-its-mark", add).marks(&["never"]).pct(5).threads(1))
        .scenario(beside_an_adder("mistyped-focus", add).focus(&["atomik"]))
        .scenario(
            Scenario::new("injects-no-fault", "", || {
                Play::new(()).actor("idle", |()| Ok(())).check(Ok)
            })
            .crash(2),
        )
        .scenario(beside_an_adder("too-late", counts_on_being_in_time).pct(100).crash(2))
        .scenario(beside_an_adder("shouts", |_| Err(Broken::new("rule", "<b>\x1b[2J"))))
        .scenario(
            Scenario::new("deadlocks", "", move || {
                Play::new([(); 2].map(Mutex::new))
                    .actor("left", both_locks(0))
                    .actor("right", both_locks(1))
                    .check(|_| Ok(()))
            })
            .loom(2)
            .dfs(2)
            .pct(100),
        )
        .scenario(beside_an_adder("keeps-state", |count| {
            static RUNS: unmodelled::AtomicU32 = unmodelled::AtomicU32::new(0);
            (0..3 - RUNS.fetch_add(1, Relaxed) % 3).try_for_each(|_| add(count))
        }))
        .scenario(
            beside_an_adder("many-objects-late", |count| {
                // Far more than loom was supplied with, in a schedule that is not the first.
                if count.load(Relaxed) == 0 {
                    (0..1500).for_each(|_| AtomicU32::new(0).store(1, Relaxed));
                    latchwork_harness::reached("late");
                }
                Ok(())
            })
            .marks(&["late"]),
        )
        .scenario(beside_an_adder("sound", |count| {
            assert!(!seeded_bug!("unrelated-panic"));
            ensure!(
                !seeded_bug!("fixable") || std::env::var_os("IS_FIXED").is_some(),
                "expected",
                ""
            );
            add(count)
        }))
        .bug(Bug::new("harmless", "").caught_by("sound", "expected"))
        .bug(Bug::new("unrelated-panic", "").caught_by("sound", "expected"))
        .bug(Bug::new("fixable", "").caught_by("sound", "expected"));
    suite
}

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("AS_SUITE", "1").args(arguments);
    command
}

/// The exit status, what was printed, and the results.
fn run(arguments: &[&str]) -> (i32, String, Vec<serde_json::Value>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = command(arguments).arg("--json").arg(file.path()).output().unwrap();
    let json: serde_json::Value = serde_json::from_reader(file).unwrap();
    let results = json["results"].as_array().unwrap().clone();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap(), results)
}

fn messages_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let (_, printed, _) = run(&["shouts", "--html", folder.path().to_str().unwrap()]);
    assert!(printed.contains("<b>\\u{1b}[2J") && !printed.contains('\x1b'));
    assert!(
        std::fs::read_to_string(folder.path().join("index.html")).unwrap().contains("&lt;b&gt;")
    );
}

fn a_token_from_other_code_is_refused() {
    for result in run(&["--bug", "fixable"]).2 {
        let mut replay = command(&["replay", result["violation"]["replay"].as_str().unwrap()]);
        assert_eq!(replay.output().unwrap().status.code(), Some(1));
        assert_eq!(replay.env("IS_FIXED", "1").output().unwrap().status.code(), Some(2));
    }
}

fn a_missed_deadline_replays() {
    let (_, printed, results) = run(&["too-late"]);
    assert_eq!(results.len(), 4, "{printed}");
    assert!(printed.contains("reads the clock: 1.000000001s"), "{printed}");
    for result in results {
        assert_eq!(result["violation"]["rule"], "in-time", "{printed}");
        let mut replay = command(&["replay", result["violation"]["replay"].as_str().unwrap()]);
        assert_eq!(replay.output().unwrap().status.code(), Some(1));
    }
}

fn main() -> ExitCode {
    if std::env::var_os("AS_SUITE").is_some() {
        return suite().main();
    }
    let cases: [(&[&str], _, _); 13] = [
        (&["aborts"], "failed", Some("abort")),
        (&["hangs", "--time-limit", "1"], "incomplete", None),
        (&["panics"], "failed", Some("panic")),
        (&["spins"], "failed", Some("too-many-steps")),
        (&["deadlocks"], "failed", Some("deadlock")),
        (&["shares-nothing"], "failed", Some("proved-nothing")),
        (&["misses-its-mark"], "failed", Some("proved-nothing")),
        (&["mistyped-focus"], "failed", Some("proved-nothing")),
        (&["injects-no-fault"], "failed", Some("proved-nothing")),
        (&["keeps-state", "--checker", "shuttle-dfs"], "failed", Some("not-deterministic")),
        (&["many-objects-late"], "bounded", None),
        (&["bugs", "harmless"], "missed", None),
        (&["bugs", "unrelated-panic"], "missed", Some("panic")),
    ];
    let mut trials = Vec::from(cases.map(|(arguments, verdict, rule)| {
        Trial::test(arguments.join(" "), move || {
            let (status, printed, results) = run(arguments);
            assert_eq!(status, i32::from(verdict != "bounded"), "{printed}");
            for result in results {
                assert_eq!(
                    (result["verdict"].as_str(), result["violation"]["rule"].as_str()),
                    (Some(verdict), rule)
                );
            }
            Ok(())
        })
    }));
    let explained = [
        ("uses-std", "proved-nothing", "use the facade's atomics and locks"),
        ("crowded", "too-many-actors", "Use fewer"),
        ("remembers", "not-deterministic", "misbehaving_scenarios.rs"),
        ("polls-std", "too-many-steps", "on nothing that is modelled"),
        ("never-stops", "deadlock", "thread 1 is parked: it has no work"),
        ("forgets", "leak", "i32 1, allocated at"),
        ("third-actor", "assertion", "may be a false alarm"),
        ("refused/long-history", "limit-exceeded", "`.accepts(Limit::LongHistory)`"),
        ("refused/long-loop", "limit-exceeded", "`.accepts(Limit::LongLoop)`"),
        ("refused/three-timeouts", "limit-exceeded", "`.accepts(Limit::ManyTimeouts)`"),
        ("refused/three-overruns", "limit-exceeded", "`.accepts(Limit::ManyTimeouts)`"),
        ("refused/three-deadlines", "limit-exceeded", "`.accepts(Limit::ManyTimeouts)`"),
        ("refused/works-until-deadline", "limit-exceeded", "`.accepts(Limit::ManyReadings)`"),
        ("shares-only-the-clock", "proved-nothing", "use the facade's atomics and locks"),
        ("watches-the-clock", "deadlock", "nobody else can end the loop"),
        ("refused/outlives", "limit-exceeded", "`.accepts(Limit::LastingState)`"),
        ("all-wait", "deadlock", "thread 1 waits for mutex at harness/tests/misbehaving"),
        ("takes-back", "data-race", "writes mutex"),
        ("unrestorable/in-a-lock-of-std", "limit-exceeded", "Limit::LastingState"),
        ("unrestorable/thread-left", "limit-exceeded", "Limit::LastingState"),
        ("set-up-spawns", "panic", "do that in an actor"),
        ("set-up-waits", "panic", "do that in an actor"),
    ];
    trials.extend(explained.map(|(scenario, rule, advice)| {
        Trial::test(scenario, move || {
            let (status, printed, results) = run(&[scenario]);
            assert_eq!(status, 1, "{printed}");
            for result in results {
                assert_eq!(result["violation"]["rule"], rule, "{printed}");
                assert!(result["violation"]["message"].to_string().contains(advice), "{printed}");
            }
            Ok(())
        })
    }));
    let limited = [
        ("cut-short", "AtomicU32", "waiting loops cut short"),
        ("accepted/long-history", "AtomicU32", "stale by at most 7 writes"),
        ("accepted/long-loop", "mutex", "10 like turns of a loop"),
        ("accepted/three-timeouts", "channel", "2 timeouts at a line"),
        ("accepted/outlives", "AtomicU32", "state kept between executions"),
    ];
    trials.extend(limited.map(|(scenario, object, limit)| {
        Trial::test(format!("{scenario} names its objects and its limit"), move || {
            let (status, printed, results) = run(&[scenario]);
            assert_eq!(status, 0, "{printed}");
            for result in results {
                let objects = result["objects"].to_string();
                assert_eq!(result["verdict"], "bounded");
                assert!(
                    objects.contains(&format!("{object} made at harness/tests/misbehaving")),
                    "{objects}"
                );
                assert_eq!(result["limits"], serde_json::json!([limit]));
                assert!(printed.contains(&format!("preemptions; {limit}")), "{printed}");
            }
            Ok(())
        })
    }));
    trials.extend(UNHANDLED.map(|(scenario, _)| {
        Trial::test(scenario, move || {
            the_first_panic_is_reported(scenario);
            Ok(())
        })
    }));
    let printing: [(&[&str], _, _); 5] = [
        (&["catches"], 0, "exhaustive"),
        (&["starts-afresh"], 0, "exhaustive"),
        (&["all-sleep"], 0, "sampled"),
        (&["--bug", "list-unlocked"], 1, "while another guard is using its data"),
        (&["unrestorable/guard-leaked", "--allow", "locks-released"], 1, "LastingState"),
    ];
    trials.extend(printing.map(|(arguments, expected, text)| {
        Trial::test(arguments.join(" "), move || {
            let (status, printed, _) = run(arguments);
            assert!(status == expected && printed.contains(text), "{printed}");
            Ok(())
        })
    }));
    trials.push(Trial::test("a suite may forbid caught panics", || {
        let output = command(&["catches"]).env("FORBIDS_PANICS", "1").output().unwrap();
        assert!(String::from_utf8(output.stdout).unwrap().contains("the first panic"));
        Ok(())
    }));
    trials.push(Trial::test("messages stay text", || {
        messages_stay_text();
        Ok(())
    }));
    trials.push(Trial::test("a token from other code is refused", || {
        a_token_from_other_code_is_refused();
        Ok(())
    }));
    trials.push(Trial::test("a missed deadline replays", || {
        a_missed_deadline_replays();
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
