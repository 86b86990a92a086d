//! The counterexamples of `dpor`: what they say, that their advice works, and that they replay.
//!
//! This program is its own subject: with `AS_SUITE` set, it is the suite's command line.

mod subjects;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

/// Another package of the workspace may have turned the harness's own allocator off.
#[cfg(feature = "custom-allocator")]
#[global_allocator]
static ALLOCATOR: latchwork_harness::Allocator<std::alloc::System> =
    latchwork_harness::Allocator(std::alloc::System);

/// Each scenario whose failure needs weak memory, and how the remark that has the advice ends.
const ADVISED: [(&str, &str); 12] = [
    (
        "message-passing",
        "stale: it sees the first value and misses sender's step 1, which wrote 6. \
         Release in step 2 and Acquire in step 3",
    ),
    ("release-fence", "which wrote 6. Acquire in step 4"),
    (
        "three-actors",
        "stale: it sees sender's step 1 and misses sender's step 2, which wrote 2. \
         Release in step 5 and Acquire in step 4",
    ),
    ("release-sequence", "which wrote 1. Acquire in step 4"),
    ("join-and-lock", "which wrote 1. Release in step 13"),
    ("spin-lock", "which wrote 1. Release in step 4 and Acquire in step 5"),
    ("store-buffering", "which wrote 1. SeqCst fences before steps 2 and 5"),
    ("one-weak-load", "which wrote 1. SeqCst in step 5"),
    ("peterson", "which wrote 0. A SeqCst fence before step 4"),
    (
        "two-writes",
        "early: it takes effect before left's step 1, which wrote 1. \
         SeqCst fences before steps 2 and 12",
    ),
    (
        "flag-race",
        "race: nothing orders this with sender's step 1. AcqRel in step 2 and Acquire in step 3",
    ),
    (
        "publication",
        "race: nothing orders this with its creation by maker. \
         Release in step 1 and Acquire in step 2",
    ),
];

/// What one run of the suite printed, and its results.
struct Run {
    text: String,
    results: Vec<Value>,
}

fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Run {
    let json = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("AS_SUITE", "1").env_remove("GITHUB_ACTIONS").env_remove("LATCHWORK_NO_SHRINK");
    command.envs(variables.iter().copied()).args(arguments).arg("--json").arg(json.path());
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let json: Value = serde_json::from_reader(json).unwrap_or_else(|_| panic!("{text}"));
    Run { text, results: json["results"].as_array().unwrap().clone() }
}

impl Run {
    /// However the lines are broken.
    #[track_caller]
    fn assert_says(&self, phrase: &str) {
        let words = self.text.split_whitespace().filter(|&word| word != "|");
        assert!(Vec::from_iter(words).join(" ").contains(phrase), "no {phrase:?}:\n{}", self.text);
    }
}

fn steps_of(result: &Value) -> &[Value] {
    result["violation"]["steps"].as_array().expect("it fails")
}

/// The changes that a remark asks for, as the subjects read them. Their steps must be shown.
fn changes_in(remark: &str, steps: &[Value]) -> String {
    let (_, advice) = remark.split_once(". ").unwrap();
    let mut change = "";
    let mut lines = Vec::new();
    for word in advice.split([' ', ',']) {
        match (word, word.parse::<usize>()) {
            ("Release" | "Acquire" | "AcqRel" | "SeqCst", _) => change = word,
            ("fence" | "fences", _) => change = "fence",
            (_, Ok(number)) => {
                let step = &steps[number - 1];
                assert_eq!(step["folded"], false, "{step}");
                let field = |name: &str| step[name].as_str().unwrap();
                let verb = field("action").split(' ').next().unwrap();
                lines.push(format!("{} {verb} {}: {change}", field("actor"), field("object")));
            }
            _ => {}
        }
    }
    lines.join("\n")
}

fn the_advice_mends(scenario: &str, expected: &str) {
    let failed = run(&[scenario], &[]);
    failed.assert_says(&format!("{expected} would forbid this"));
    for result in &failed.results {
        let steps = steps_of(result);
        let remarks = steps.iter().filter_map(|step| step["remark"].as_str());
        for remark in remarks.filter(|remark| remark.ends_with("would forbid this")) {
            let changes = changes_in(remark, steps);
            let mended = run(&[scenario], &[(subjects::ADVICE_VARIABLE, &changes)]);
            mended.assert_says("passed, 0 failed");
        }
    }
}

fn an_early_write_is_shown_with_its_ordering() {
    let failed = run(&["two-writes"], &[]);
    failed.assert_says("steps are folded");
    failed.assert_says("sets x = 2 (Relaxed)");
    failed.assert_says("^ early:");
}

fn a_lost_update_is_told_with_no_stale_read() {
    for seed in ["0", "1", "2"] {
        let failed = run(&["lost-update", "--seed", seed], &[]);
        failed.assert_says("under dpor-random");
        for result in &failed.results {
            let steps = steps_of(result);
            assert!(steps.iter().all(|step| step["reordered"] == false), "{}", failed.text);
            assert_eq!(steps.iter().filter(|step| step["preemption"].is_string()).count(), 1);
        }
    }
}

fn a_deadlock_shows_its_cycle() {
    let failed = run(&["deadlock"], &[]);
    failed.assert_says("with 1 preemption");
    failed.assert_says("cycle: left waits for fork 1, which right holds right waits for fork 0");
}

/// Returns the tokens.
fn assert_replays(scenario: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let replay = |result: &Value| {
        let token = result["violation"]["replay"].as_str().unwrap();
        assert_eq!(steps_of(&run(&["replay", token], &[]).results[0]), steps_of(result));
        token.to_owned()
    };
    run(&[scenario], variables).results.iter().map(replay).collect()
}

fn every_form_of_token_replays() {
    let unshrunk = [("LATCHWORK_NO_SHRINK", "1")];
    let forms = [
        ("message-passing", &unshrunk[..], &[",dpor,run=", ",dpor-random,picks="][..]),
        ("bounded", &unshrunk, &[",dpor,picks="]),
        ("message-passing", &[], &[",dpor,k=0,picks="]),
        ("lost-update", &[], &[",dpor,k=1,picks="]),
    ];
    for (scenario, variables, parts) in forms {
        let tokens = assert_replays(scenario, variables);
        assert!(parts.iter().all(|part| tokens.iter().any(|it| it.contains(part))), "{tokens:?}");
    }
    for scenario in ["two-writes", "peterson", "publication", "join-and-lock", "deadlock"] {
        assert_replays(scenario, &unshrunk);
        assert_replays(scenario, &[]);
    }
}

fn a_mail_says_what_the_bound_counts() {
    let mail = run(&["bounded", "--format", "mail"], &[]);
    mail.assert_says("Bound: 2 preemptions or reorderings.");
    mail.assert_says("Other stale reads are free.");
    mail.assert_says("would forbid this");
}

fn main() -> ExitCode {
    if std::env::var_os("AS_SUITE").is_some() {
        return subjects::suite().main();
    }
    macro_rules! trials {
        ($($test:path),* $(,)?) => {
            vec![$(Trial::test(stringify!($test), || {
                $test();
                Ok(())
            })),*]
        };
    }
    let mut trials = trials![
        an_early_write_is_shown_with_its_ordering,
        a_lost_update_is_told_with_no_stale_read,
        a_deadlock_shows_its_cycle,
        every_form_of_token_replays,
        a_mail_says_what_the_bound_counts,
    ];
    trials.extend(ADVISED.map(|(scenario, expected)| {
        Trial::test(format!("the_advice_mends::{scenario}"), move || {
            the_advice_mends(scenario, expected);
            Ok(())
        })
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
