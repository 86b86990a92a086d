//! The builder's fields and the variables: what they do, and what a test then prints.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use latchwork_loom as loom;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use crate::failures::lost_update;
use crate::{builder, failure_under, results};

/// The tickets that each of three threads draws. There are 90 ways.
fn draw_tickets() -> Vec<[usize; 2]> {
    let next = Arc::new(AtomicUsize::new(0));
    let draw = |next: Arc<AtomicUsize>| {
        thread::spawn(move || [(); 2].map(|()| next.fetch_add(1, Relaxed)))
    };
    let threads = [Arc::clone(&next), Arc::clone(&next), next].map(draw);
    threads.map(|it| it.join().unwrap()).into()
}

/// These are run by the other tests, in a process of their own.
mod subjects {
    use super::*;

    #[test]
    #[ignore = "other tests run it"]
    fn passes() {
        loom::model(|| drop(draw_tickets()));
    }

    #[test]
    #[ignore = "other tests run it"]
    fn fails() {
        loom::model(|| drop(draw_tickets()));
        loom::model(|| {
            println!("an execution begins");
            lost_update();
        });
    }

    #[test]
    #[ignore = "other tests run it"]
    fn is_random() {
        static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        loom::model(|| {
            if CALLS.fetch_add(1, Relaxed).is_multiple_of(2) {
                race_for_a_flag();
            }
            drop(draw_tickets());
        });
    }

    fn race_for_a_flag() {
        let flag = Arc::new(AtomicUsize::new(0));
        let theirs = Arc::clone(&flag);
        thread::spawn(move || theirs.store(1, Relaxed));
        flag.load(Relaxed);
    }
}

/// Returns whether the subject passed, and all that was printed.
fn run(subject: &str, flags: &[&str], variables: &[(&str, &str)]) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", &format!("settings::subjects::{subject}")]).args(flags);
    let output = command.env_clear().envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.code().is_some(), "it was killed by a signal");
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_whole_search_calls_itself_exhaustive() {
    let (passed, output) = run("passes", &["--nocapture"], &[("LOOM_MAX_PREEMPTIONS", "")]);
    assert!(passed && output.contains("settings::subjects::passes: exhaustive, "), "{output}");
}

#[test]
fn a_search_that_is_cut_short_says_so_even_when_output_is_captured() {
    for (variable, value, words) in [
        (
            "LOOM_MAX_PERMUTATIONS",
            "7",
            "bounded, 7 runs; cut short by the limit `max_permutations`",
        ),
        ("LOOM_MAX_DURATION", "0", "bounded, 1 run; cut short by the limit `max_duration`"),
        ("LOOM_MAX_PREEMPTIONS", "1", "; limited to 1 preemption"),
    ] {
        let (passed, output) = run("passes", &[], &[(variable, value)]);
        assert!(passed && output.contains(words) && !output.contains("exhaustive"), "{output}");
    }
}

#[test]
fn a_test_that_is_not_deterministic_is_sampled_and_says_so() {
    let (passed, output) = run("is_random", &[], &[("LOOM_MAX_PERMUTATIONS", "50")]);
    assert!(
        passed && output.contains("sampled, ") && output.contains("no search can cover it"),
        "{output}"
    );
}

#[test]
fn a_mistyped_variable_is_named() {
    for variable in ["LOOM_MAX_BRANCHES", "LOOM_MAX_PREEMPTIONS", "LATCHWORK_REPLAY"] {
        let (passed, output) = run("passes", &[], &[(variable, "two")]);
        assert!(!passed && output.contains(variable) && output.contains("\"two\""), "{output}");
    }
}

#[test]
fn the_log_shows_progress() {
    let (_, output) =
        run("passes", &["--nocapture"], &[("LOOM_LOG", "1"), ("LOOM_CHECKPOINT_INTERVAL", "50")]);
    assert!(
        output.contains("passes: iteration 50\n") && !output.contains("iteration 51\n"),
        "{output}"
    );
}

fn counterexample(output: &str) -> &str {
    &output[output.find("\nstep ").expect(output)..output.find("\nreplay: ").expect(output)]
}

#[test]
fn the_printed_variable_replays_the_failure_at_once() {
    for settings in [&[][..], &[("LOOM_MAX_PREEMPTIONS", "3")]] {
        let (_, first) = run("fails", &[], settings);
        let token = first
            .lines()
            .find_map(|it| it.strip_prefix("replay: LATCHWORK_REPLAY="))
            .expect(&first);
        let (passed, replay) = run("fails", &[], &[("LATCHWORK_REPLAY", token)]);
        assert!(!passed && replay.matches("an execution begins").count() == 1, "{replay}");
        assert_eq!(counterexample(&replay), counterexample(&first));
        // The other models of a test run are searched as usual.
        assert!(replay.contains("fails: exhaustive"), "{replay}");
    }
}

#[test]
fn a_checkpoint_file_replays_a_failure_and_then_searches_again() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("checkpoint");
    let variables = [("LOOM_CHECKPOINT_FILE", file.to_str().unwrap())];
    std::fs::write(&file, b"{\"left by\": \"loom\"}\xff").unwrap();
    let (_, first) = run("fails", &[], &variables);
    let (_, second) = run("fails", &[], &variables);
    assert!(first.matches("an execution begins").count() > 1, "{first}");
    assert_eq!(second.matches("an execution begins").count(), 1, "{second}");
    assert_eq!(counterexample(&first), counterexample(&second));
}

/// Each search is on a new thread, so that all have the same name.
fn tickets_with_checkpoint(
    test: fn() -> Vec<[usize; 2]>,
    bound: Option<usize>,
    file: &std::path::Path,
    max: Option<usize>,
) -> Vec<Vec<[usize; 2]>> {
    let mut builder = builder(bound);
    builder.checkpoint_file(file.to_str().unwrap());
    (builder.checkpoint_interval, builder.max_permutations) = (10, max);
    std::thread::spawn(move || results(&builder, test)).join().unwrap()
}

/// Its loop has no hint, so the first search runs out of branches and another takes its place.
fn wait_and_draw_tickets() -> Vec<[usize; 2]> {
    let flag = Arc::new(AtomicUsize::new(0));
    let theirs = Arc::clone(&flag);
    thread::spawn(move || theirs.store(1, Relaxed));
    while flag.fetch_add(0, Relaxed) == 0 {}
    draw_tickets()
}

#[test]
fn a_search_goes_on_from_its_checkpoint() {
    let [plain, waiting]: [fn() -> _; 2] = [draw_tickets, wait_and_draw_tickets];
    for (test, bound) in [(plain, None), (plain, Some(2)), (waiting, Some(2))] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("checkpoint");
        let whole = results(&builder(bound), test);
        let first = tickets_with_checkpoint(test, bound, &file, Some(whole.len() * 3 / 4));
        let rest = tickets_with_checkpoint(test, bound, &file, None);
        assert!(rest.len() < whole.len() * 3 / 4, "{} of {}", rest.len(), whole.len());
        assert_eq!(BTreeSet::from_iter(first.iter().chain(&rest)), BTreeSet::from_iter(&whole));
        // Another search's progress is of no use.
        assert_eq!(
            tickets_with_checkpoint(test, Some(1), &file, None),
            results(&builder(Some(1)), test)
        );
    }
}

#[test]
fn a_bound_leaves_out_the_schedules_with_more_preemptions() {
    let count = |bound| BTreeSet::from_iter(results(&builder(bound), draw_tickets)).len();
    assert_eq!([Some(0), Some(1), Some(2), Some(3), None].map(count), [6, 24, 60, 90, 90]);
}

#[test]
fn threads_and_branches_can_be_limited() {
    let mut builder = builder(None);
    builder.max_threads = 3;
    assert!(failure_under(&builder, || drop(draw_tickets())).contains("`max_threads`"));
    (builder.max_threads, builder.max_branches) = (4, 5);
    assert!(
        failure_under(&builder, || drop(draw_tickets())).contains("maximum number of branches")
    );
}
