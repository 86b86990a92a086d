//! Scenarios that abort, hang, prove nothing or miss their bug must never pass, nor end the run.
//!
//! This program is its own subject: with `AS_SUITE` set, it is the suite's command line.

use std::process::{Command, ExitCode};
use std::sync::atomic as unmodelled;

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::{AtomicU32, Mutex, Ordering::Relaxed};
use latchwork_harness::{Broken, Bug, Outcome, Play, Scenario, Suite, ensure};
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

fn suite() -> Suite {
    let mut suite = Suite::new("suite");
    let both_locks = |first: usize| {
        move |locks: &[Mutex<()>; 2]| {
            drop((locks[first].lock(), locks[1 - first].lock()));
            Ok(())
        }
    };
    suite
        .scenario(beside_an_adder("aborts", |_| std::process::abort()))
        .scenario(beside_an_adder("hangs", |_| {
            std::thread::sleep(std::time::Duration::MAX);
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
    trials.push(Trial::test("messages stay text", || {
        messages_stay_text();
        Ok(())
    }));
    trials.push(Trial::test("a token from other code is refused", || {
        a_token_from_other_code_is_refused();
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
