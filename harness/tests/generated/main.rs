//! Generated scenarios through the command line: verdicts, shrinking, tokens and reports.
//!
//! This program is its own subject: with `AS_SUITE` set, it is a user's test target.

mod audited;
mod counter;
mod journal;
mod models;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitCode};

use latchwork_harness::{Checker, Scenario, Sources, Suite};
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

use counter::Op::{Add, Read};

fn suite() -> Suite {
    let mut suite = latchwork_harness::suite!();
    counter::add(&mut suite);
    journal::add(&mut suite);
    models::add(&mut suite);
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    suite.audits(Sources::new(root, "harness/tests/generated/audited"));
    suite
}

/// What one command of the suite came to.
struct Ran {
    status: i32,
    printed: String,
    json: Value,
}

impl Ran {
    fn results(&self) -> &[Value] {
        self.json["results"].as_array().expect(&self.printed)
    }

    #[track_caller]
    fn assert_prints(&self, text: &str) {
        assert!(self.printed.contains(text), "no {text:?} in:\n{}", self.printed);
    }
}

fn subject() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("AS_SUITE", "1").env_remove("GITHUB_ACTIONS").env_remove("LATCHWORK_REPORTS");
    command
}

fn run_as(command: &mut Command, words: &str) -> Ran {
    let report = tempfile::NamedTempFile::new().unwrap();
    let output = command.args(words.split(' ')).arg("--json").arg(report.path()).output().unwrap();
    Ran {
        status: output.status.code().unwrap(),
        printed: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        json: serde_json::from_reader(report).unwrap_or_default(),
    }
}

fn run(words: &str) -> Ran {
    run_as(&mut subject(), words)
}

#[track_caller]
fn passes(words: &str) -> Ran {
    let ran = run(words);
    assert_eq!(ran.status, 0, "{}", ran.printed);
    ran
}

/// Every job must break `rule`.
#[track_caller]
fn fails(words: &str, rule: &str) -> Ran {
    let ran = run(words);
    assert_eq!(ran.status, 1, "{}", ran.printed);
    for result in ran.results() {
        assert_eq!(result["violation"]["rule"], rule, "{}", ran.printed);
    }
    ran
}

fn token(result: &Value) -> &str {
    result["violation"]["replay"].as_str().unwrap()
}

#[track_caller]
fn assert_replays(result: &Value) {
    let replay = run_as(subject().env("NO_DRAWING", "1"), &format!("replay {}", token(result)));
    assert_eq!(replay.status, 1, "{}", replay.printed);
    let again = &replay.results()[0];
    assert_eq!(again["program"]["actors"], result["program"]["actors"]);
    assert_eq!(again["violation"]["steps"], result["violation"]["steps"]);
}

fn panic_of<T>(work: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(work)).err().expect("it must panic");
    *panic.downcast().unwrap()
}

fn a_pass_says_how_many_programs_ran_and_at_what_bound() {
    let ran = passes("run sound");
    ran.assert_prints("3 programs; 1 preemption");
    let summary = |it: &Value| json!([it["checker"], it["verdict"], it["programs"], it["bound"]]);
    let expected = [
        json!(["loom", "bounded", 3, 1]),
        json!(["shuttle-dfs", "bounded", 3, 1]),
        json!(["shuttle-pct", "sampled", 3, null]),
        json!(["threads", "sampled", 3, null]),
    ];
    assert_eq!(Vec::from_iter(ran.results().iter().map(summary)), expected);
    assert_eq!([2, 3].map(|job| &ran.results()[job]["executions"]), [3 * 5, 3 * 2]);
}

fn the_deep_tier_adds_a_preemption_and_every_covering_world() {
    let ran = passes("run sound --deep --checker shuttle-dfs");
    let result = &ran.results()[0];
    assert_eq!([&result["programs"], &result["bound"]], [3 * 6, 2]);
    assert_eq!(result["flags"], json!(["--deep"]));
}

fn a_seed_draws_new_programs() {
    let executions =
        |seed| passes(&format!("run seeded --seed {seed}")).results()[0]["executions"].clone();
    assert_eq!(executions(1), executions(1));
    assert_ne!(executions(1), executions(2));
}

fn a_failure_is_shrunk_told_and_replayed_under_each_checker() {
    let ran = fails("run loses", "sum-matches");
    assert_eq!(ran.results().len(), 3);
    for result in ran.results() {
        assert_eq!(result["programs"], 4);
        assert_eq!(result["program"]["world"], json!({"adds": "hasty"}));
        assert_eq!(result["program"]["actors"], json!([["adds 1"], ["adds 2"]]));
        let steps = result["violation"]["steps"].as_array().unwrap();
        assert_eq!(steps.iter().filter(|step| !step["preemption"].is_null()).count(), 1);
        assert_replays(result);
    }
    ran.assert_prints("world: adds=hasty\nA: adds 1\nB: adds 2\n\nstep");
}

fn a_random_walk_finds_the_one_cold_race_in_a_long_program() {
    let ran = passes("run long-and-careful");
    let result = &ran.results()[0];
    assert_eq!([&result["checker"], &result["verdict"]], ["shuttle-random", "sampled"]);
    assert_eq!(result["executions"], 40);

    let ran = fails("run long-and-hasty", "sum-matches");
    assert_eq!(ran.results()[0]["program"]["actors"], json!([["adds 2"], ["adds 2"]]));
    assert_replays(&ran.results()[0]);
}

/// Whether `source` has the scenario that `result` offers, under any name.
fn is_pasted(result: &Value, source: &str) -> bool {
    let scenario = result["program"]["scenario"].as_str().unwrap();
    source.contains(scenario.strip_prefix("generator.one(").unwrap().split_once(", ").unwrap().1)
}

fn the_scenario_that_a_failure_prints_fails_too() {
    let ran = fails("run loses --checker shuttle-dfs", "sum-matches");
    ran.assert_prints(
        r#"generator.one("loses-case", &[("adds", "hasty")], &[&[Add(1)], &[Add(2)]]).dfs(1)"#,
    );
    assert!(is_pasted(&ran.results()[0], include_str!("counter.rs")));
    fails("run pasted", "sum-matches");
}

fn every_report_has_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = subject();
    command.current_dir(&folder);
    let words = "run loses --checker shuttle-dfs --format mail --html . --junit junit.xml";
    let mail = run_as(&mut command, words).printed;
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    for report in [mail, read("index.html"), read("junit.xml")] {
        for text in ["world: adds=hasty", "B: adds 2", "generator.one("] {
            assert!(report.contains(text), "no {text} in:\n{report}");
        }
    }
}

fn a_token_whose_program_is_not_declared_is_refused() {
    let signed = |program: &str| {
        let body = format!("loses,shuttle-dfs,program={program},00000000");
        format!("{body}{:08x}", crc32c::crc32c(body.as_bytes()))
    };
    assert_eq!(suite().check_token(&signed("0-5/2.1")), Ok(()));
    for program in ["0-6/2.1", "0-5/3.1", "0-5/2", "0-5"] {
        let ran = run(&format!("replay {}", signed(program)));
        assert_eq!(ran.status, 2);
        ran.assert_prints("loses has no program");
    }
}

fn an_abort_names_its_program() {
    let ran = fails("run aborts", "abort");
    assert_eq!(ran.results()[0]["program"]["actors"], json!([["aborts"]]));
    assert_replays(&ran.results()[0]);
}

fn a_hang_names_its_program() {
    let ran = run("run hangs --time-limit 5");
    assert_eq!((ran.status, &ran.results()[0]["verdict"]), (1, &json!("incomplete")));
    ran.assert_prints("world: adds=hasty, colour=green\nA: reads\nB: hangs\n");
}

fn a_job_that_explores_nothing_fails() {
    fails("run draws-nothing", "proved-nothing").assert_prints("no program was drawn");
    fails("run shares-nothing", "proved-nothing").assert_prints("share no modelled object");
    fails("run casts-nobody", "proved-nothing").assert_prints("the set-up cast no actor");
    fails("run never-idles", "proved-nothing").assert_prints("the mark \"idled\"");
    fails("run undeclared", "abort").assert_prints("Add(3) is not among the declared operations");
}

fn one_program_may_reach_the_mark_and_others_share_the_objects() {
    let ran = passes("run idles-last");
    assert_eq!(ran.results()[1]["executions"], 4 * 2, "real threads must not wait for the mark");
}

fn once_for_spans_the_programs_of_one_world() {
    passes("run one-world");
    fails("run two-worlds", "not-red");
}

fn seeded_bugs_are_caught() {
    let ran = passes("--command bugs");
    assert!(ran.results().len() >= 3 && ran.results().iter().all(|it| it["verdict"] == "caught"));
    ran.results().iter().for_each(assert_replays);
}

fn faults_are_explored_and_a_crash_is_shrunk() {
    passes("run journal/faults").assert_prints("3 programs; 0 preemptions");
    let ran = fails("run journal/faults --bug ignores-errors", "saves-last");
    assert_eq!(ran.results()[0]["program"]["actors"], json!([["3"]]));
    ran.assert_prints("&[&[3]]).crash(0)");
    assert_replays(&ran.results()[0]);
}

fn sampled_crashes_keep_to_their_count_and_say_so() {
    let ran = passes("run journal/sampled");
    ran.assert_prints("3 programs; 1 preemption; up to 12 samples of each, from seed 0");
    let result = &ran.results()[0];
    assert_eq!(result["verdict"], "sampled");
    assert_eq!([&result["executions"], &result["crash_samples"]], [3 * 12, 12]);
}

fn a_sample_with_room_to_spare_is_the_whole_search() {
    let executions = |words| passes(words).results()[0]["executions"].as_u64().unwrap();
    let without_preemptions = executions("run journal/faults");
    assert_eq!(executions("run journal/roomy"), without_preemptions);
    // The search runs each lower bound first, and the sample does not.
    let with_one = executions("run journal/faults --preemptions 1") - without_preemptions;
    assert!(with_one > without_preemptions);
    assert_eq!(executions("run journal/roomy --preemptions 1"), with_one);
}

fn a_sampled_crash_is_shrunk_and_replayed() {
    let ran = fails("run journal/sampled --bug ignores-errors", "saves-last");
    ran.assert_prints("&[&[3]]).crash(1)");
    assert_replays(&ran.results()[0]);
}

fn the_audit_kills_with_generated_programs() {
    let ran = passes("audit read --scenarios sound");
    let sites = ran.json["sites"].as_array().unwrap();
    let killed = sites.iter().find(|site| site["outcome"] == "killed").expect(&ran.printed);
    let token = killed["killed_by"]["replay"].as_str().unwrap();
    assert!(token.contains(",program="), "{token}");
    assert_eq!(run(&format!("replay {token}")).status, 1);
}

fn generated_scenarios_are_tests() {
    let output = subject().args(["sound::shuttle-dfs", "loses::shuttle-dfs"]).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    for text in ["2 passed; 1 failed", "3 programs; 1 preemption", "A: adds 1\nB: adds 2\n"] {
        assert!(printed.contains(text), "no {text} in:\n{printed}");
    }
}

fn generated_scenarios_run_here() {
    let generator = counter::generator();
    let sound = generator.scenario("sound", "", counter::sound_pairs).loom(1);
    assert_eq!(sound.run_here(Checker::Loom).programs, Some(3));
    let loses =
        generator.scenario("loses", "", counter::ending_with(&[&[Add(1), Read], &[Add(2)]]));
    let story = panic_of(|| loses.dfs(1).run_here(Checker::ShuttleDfs));
    assert!(story.contains("A: adds 1; reads\n") && story.contains("generator.one("), "{story}");
}

fn only_a_generated_scenario_may_declare_less_than_two_preemptions() {
    let generated = || counter::generator().scenario("generated", "", counter::sound_pairs);
    let written = || Scenario::of("written", || ());
    let refusals = [
        panic_of(|| written().dfs(1)),
        panic_of(|| written().crash(1)),
        panic_of(|| generated().dfs(0)),
        panic_of(|| generated().loom(0)),
        panic_of(|| generated().pct(0)),
        panic_of(|| generated().crash_sampled(1, 0)),
    ];
    assert!(refusals.iter().all(|it| it.contains("declares too little work")), "{refusals:?}");
    assert!(panic_of(|| written().crash_sampled(2, 9)).contains("is not generated"));
}

fn a_linearizable_type_passes() {
    assert_eq!(passes("run generated/locked").results().len(), 4);
    passes("run generated/flag");
}

fn a_type_that_bypasses_the_facade_proves_nothing() {
    fails("run generated/unseen", "proved-nothing");
}

fn a_wrong_type_is_caught_shrunk_replayed_and_pasted() {
    let pairs = fails("run generated/peeks/pairs", "linearizable");
    let samples = fails("run generated/peeks/samples --checker shuttle-pct", "linearizable");
    for result in pairs.results().iter().chain(samples.results()) {
        let actors = result["program"]["actors"].as_array().unwrap();
        let operations = actors.iter().flat_map(|actor| actor.as_array().unwrap());
        assert_eq!(operations.count(), 3, "{actors:?}");
        assert_replays(result);
    }
    let searched = &pairs.results()[1];
    assert_eq!(searched["program"]["actors"], json!([["Push(1)", "Push(2)"], ["Pop"]]));
    assert!(is_pasted(searched, include_str!("models.rs")));
    fails("run pinned", "linearizable");
}

fn an_update_that_no_actor_misses_is_missed_by_the_final_check() {
    let ran = fails("run generated/copies/pairs", "linearizable");
    for result in ran.results() {
        assert_eq!(result["program"]["actors"], json!([["Push(1)"], ["Push(1)"]]));
        let message = result["violation"]["message"].as_str().unwrap();
        assert!(message.ends_with("Some(1) from Pop; the final check got None from Pop"));
    }
}

fn a_call_must_see_those_that_returned_before_it_began() {
    fails("run lags", "linearizable");
}

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            $test();
            Ok(())
        })),*]
    };
}

fn main() -> ExitCode {
    if std::env::var_os("AS_SUITE").is_some() {
        return suite().test_main();
    }
    let trials = trials![
        a_pass_says_how_many_programs_ran_and_at_what_bound,
        the_deep_tier_adds_a_preemption_and_every_covering_world,
        a_seed_draws_new_programs,
        a_random_walk_finds_the_one_cold_race_in_a_long_program,
        a_failure_is_shrunk_told_and_replayed_under_each_checker,
        the_scenario_that_a_failure_prints_fails_too,
        every_report_has_the_program,
        a_token_whose_program_is_not_declared_is_refused,
        an_abort_names_its_program,
        a_hang_names_its_program,
        a_job_that_explores_nothing_fails,
        one_program_may_reach_the_mark_and_others_share_the_objects,
        once_for_spans_the_programs_of_one_world,
        seeded_bugs_are_caught,
        faults_are_explored_and_a_crash_is_shrunk,
        sampled_crashes_keep_to_their_count_and_say_so,
        a_sample_with_room_to_spare_is_the_whole_search,
        a_sampled_crash_is_shrunk_and_replayed,
        the_audit_kills_with_generated_programs,
        generated_scenarios_are_tests,
        generated_scenarios_run_here,
        only_a_generated_scenario_may_declare_less_than_two_preemptions,
        a_linearizable_type_passes,
        a_type_that_bypasses_the_facade_proves_nothing,
        a_wrong_type_is_caught_shrunk_replayed_and_pasted,
        an_update_that_no_actor_misses_is_missed_by_the_final_check,
        a_call_must_see_those_that_returned_before_it_began,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
