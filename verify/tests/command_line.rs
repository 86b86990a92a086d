//! The binary, as users' scripts see it.

use std::process::Command;

use serde_json::Value;

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn verify(arguments: &[&str]) -> Run {
    // These would otherwise cut loom's search short without a word.
    let limits = [
        ("LOOM_MAX_PERMUTATIONS", "1"),
        ("LOOM_CHECKPOINT_INTERVAL", "1"),
        ("LOOM_MAX_PREEMPTIONS", "0"),
    ];
    let output = Command::new(env!("CARGO_BIN_EXE_latchwork-verify"))
        .args(arguments)
        .envs(limits)
        .env_remove("GITHUB_ACTIONS")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn with_json(arguments: &[&str]) -> (i32, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = verify(&[arguments, &["--json", file.path().to_str().unwrap()]].concat());
    (run.status, serde_json::from_reader(file).unwrap())
}

fn results(arguments: &[&str], status: i32) -> Vec<Value> {
    let (found, json) = with_json(arguments);
    assert_eq!(found, status, "{json:#}");
    json["results"].as_array().unwrap().clone()
}

#[test]
fn a_pass_states_its_verdict_and_bound() {
    let passes = results(&["hash/free-bit-claims-stale"], 0);
    let summary: Vec<_> = passes
        .iter()
        .map(|r| format!("{} {} {}", r["checker"], r["verdict"], r["bound"]))
        .collect();
    assert_eq!(
        summary,
        [
            r#""dpor" "bounded" 2"#,
            r#""loom" "bounded" 2"#,
            r#""shuttle-dfs" "bounded" 2"#,
            r#""shuttle-dfs" "bounded" 1"#,
            r#""shuttle-pct" "sampled" null"#
        ]
    );
    for result in &passes {
        assert_eq!(result["scenario"], "hash/free-bit-claims-stale-metapage");
        assert!(
            ["variant", "bug", "violation"]
                .iter()
                .all(|field| result.get(field) == Some(&Value::Null))
        );
        assert!(result["executions"].as_u64().unwrap() > 50 && result["seconds"].is_f64());
    }
    assert_eq!(passes[0]["focus"][0], "metapage");
    assert_eq!(passes[3]["flags"][1], "--auto-focus");
    for without_focus in &passes[3..] {
        assert_eq!(without_focus["focus"].as_array().unwrap().len(), 0);
    }
}

#[test]
fn flags_change_how_deep_it_looks() {
    let run = |flags: &[&str]| {
        let result = results(
            &[&["run", "hash/lookup-vs-compaction", "--checker", "shuttle-dfs"], flags].concat(),
            0,
        )
        .remove(0);
        (result["bound"].as_u64().unwrap(), result["executions"].as_u64().unwrap())
    };
    let normal = run(&[]);
    let deep = run(&["--deep"]);
    let deeper = run(&["--preemptions", "4", "--jobs", "1"]);
    assert_eq!([normal.0, deep.0, deeper.0], [2, 3, 4]);
    assert!(normal.1 < deep.1 && deep.1 < deeper.1);
}

#[test]
fn a_failure_replays_with_the_same_steps_under_each_checker() {
    for arguments in [
        &["--bug", "buffer/unlock-before-unlink"][..],
        &["--bug", "hash/claim-without-recheck", "--checker", "shuttle-pct", "--seed", "5"],
        &["--bug", "wal/failure-tested-before-lock"],
    ] {
        for result in results(arguments, 1) {
            let violation = &result["violation"];
            assert_eq!(
                (&result["verdict"], &result["bug"]),
                (&"failed".into(), &arguments[1].into())
            );
            let replayed = results(&["replay", violation["replay"].as_str().unwrap()], 1);
            assert_eq!(replayed[0]["violation"], *violation);
            let steps = violation["steps"].as_array().unwrap();
            assert!(steps.len() > 10);
            for step in steps {
                assert!(["actor", "action", "object"].iter().all(|field| step[field].is_string()));
                assert!(!step["site"].as_str().unwrap().starts_with('/'), "{step}");
            }
        }
    }
}

/// Line numbers are left out of the comparison, so that moving code does not spoil the README.
#[test]
fn the_readme_shows_a_real_replay_that_fits_a_screen() {
    let failures =
        results(&["--bug", "buffer/unlock-before-unlink", "--checker", "shuttle-dfs"], 1);
    let text = verify(&["replay", failures[0]["violation"]["replay"].as_str().unwrap()]).stdout;
    assert!(text.contains("broken rule chain-stays-in-bucket"), "{text}");
    assert!(text.lines().count() <= 40 && text.lines().all(|line| line.len() <= 100), "{text}");

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../README.md");
    let readme = std::fs::read_to_string(path).unwrap();
    let shown = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
    if std::env::var_os("UPDATE_README").is_some() {
        return std::fs::write(path, readme.replacen(shown, &text, 1)).unwrap();
    }
    let words = |text: &str| -> Vec<String> {
        let unnumbered = |word: &str| word.split(".rs:").next().unwrap().to_owned();
        text.split_whitespace().map(unnumbered).collect()
    };
    assert!(words(shown) == words(&text), "set UPDATE_README=1 to make the README show:\n{text}");
}

#[test]
fn a_shell_can_run_the_commands_in_a_mail() {
    let bug = "buffer/unlock-before-unlink";
    let mail = verify(&["--bug", bug, "--checker", "shuttle-dfs", "--format", "mail"]).stdout;
    assert!(mail.lines().all(|line| line.len() <= 72 && line.is_ascii()), "{mail}");
    let paragraphs = mail.split("\n\n");
    let commands: Vec<_> = paragraphs
        .filter_map(|it| it.strip_prefix("Command:").or(it.strip_prefix("Replay:")))
        .collect();
    assert!(commands.len() >= 2 && commands.iter().all(|command| command.contains("\\\n")));
    for command in commands {
        let script = command.replacen("cargo verify", "\"$0\"", 1);
        let program = env!("CARGO_BIN_EXE_latchwork-verify");
        let output = Command::new("sh").args(["-c", &script, program]).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains("broken rule chain-stays-in-bucket"), "{command}");
    }
}

#[test]
fn allowing_a_house_rule_shows_the_deadlock_behind_it() {
    let failures = results(&["--bug", "hash/bitmap-before-meta", "--allow", "lock-order"], 1);
    assert!(
        failures.iter().all(|result| result["violation"]["rule"] == "deadlock"),
        "{failures:?}"
    );
}

#[test]
fn unlinking_under_the_spinlock_deadlocks_only_if_the_locks_are_nested_the_other_way() {
    let allowing = |variant, status| {
        let rules =
            ["--allow", "short-spinlock", "--allow", "lock-order", "--checker", "shuttle-dfs"];
        results(&[&["invalidate-vs-victim", "--variant", variant][..], &rules].concat(), status)
    };
    assert!(
        allowing("unlink-under-spinlock", 0)
            .iter()
            .all(|result| result["variant"] == "unlink-under-spinlock")
    );
    assert!(
        allowing("partition-under-spinlock", 1)
            .iter()
            .all(|result| result["violation"]["rule"] == "deadlock")
    );
}

#[test]
fn bugs_are_caught_and_listed() {
    assert!(results(&["bugs", "unlink"], 0).iter().all(|result| result["verdict"] == "caught"));
    let (status, listing) = with_json(&["list"]);
    assert_eq!(status, 0);
    for (section, name) in
        [("scenarios", "hash/deferred-count"), ("bugs", "hash/pending-count-lost")]
    {
        let entries = listing[section].as_array().unwrap();
        assert!(entries.iter().any(|entry| entry["name"] == name));
        assert!(entries.iter().all(|entry| !entry["about"].as_str().unwrap().is_empty()));
    }
}

#[test]
fn shards_share_out_the_jobs() {
    let jobs = |flags: &[&str]| {
        let results = results(&[&["sync/"], flags].concat(), 0);
        results
            .iter()
            .map(|result| format!("{} {}", result["scenario"], result["checker"]))
            .collect::<Vec<_>>()
    };
    let mut whole = jobs(&[]);
    let mut shards = [jobs(&["--shard", "1/2"]), jobs(&["--shard", "2/2"])].concat();
    whole.sort();
    shards.sort();
    assert_eq!(whole, shards);
}

#[test]
fn a_failure_reaches_every_report() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let junit = path("junit.xml");
    let html = path("report");
    let run = verify(&[
        "--bug",
        "sync/flag-made-relaxed",
        "--format",
        "mail",
        "--junit",
        &junit,
        "--html",
        &html,
    ]);
    assert_eq!(run.status, 1);
    assert!(run.stdout.lines().all(|line| line.len() <= 72));
    let files =
        [junit, path("report/index.html")].map(|file| std::fs::read_to_string(file).unwrap());
    assert!(
        files
            .iter()
            .chain([&run.stdout])
            .all(|report| report.contains("broken rule flag-publishes-data"))
    );
    assert!(files[0].contains("<failure"));
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    for (arguments, cause) in [
        (&["buffer/invalidate-vs-victum"][..], "the nearest is buffer/invalidate-vs-victim"),
        (&["run", "--bug", "hash/pending-cont-lost"], "the nearest is hash/pending-count-lost"),
        (&["bugs", "nothing-like-it"], "no seeded bug matches"),
        (&["--checker", "lom"], "loom"),
        (&["sync/try-lock", "--checker", "crash"], "no matching scenario runs with"),
        (&["--variant", "none-such"], "no variant is named"),
        (&["--allow", "lock-ordr"], "the nearest is lock-order"),
        (&["--shard", "3/2"], "1 <= K <= N"),
        (&["sync/try-lock", "--shard", "99/99"], "is empty"),
        (&["--json", "/dev/null/results.json"], "cannot write"),
        (&["replay", "sync/try-lock-fails,loom,0000000000000000"], "not a replay token"),
    ] {
        let run = verify(arguments);
        assert!(run.status == 2 && run.stderr.contains(cause), "{arguments:?}: {}", run.stderr);
    }
}

#[test]
fn a_fixture_that_draws_random_numbers_is_the_same_in_every_process() {
    let run = ["run", "txn/crash-in-commit", "--bug", "txn/unfinished-taken-as-committed"];
    let violations = [(); 4].map(|()| results(&run, 1)[0]["violation"].clone());
    assert!(violations.iter().all(|violation| *violation == violations[0]));
}
