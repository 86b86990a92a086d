//! The audit, on code small enough to know each site's fate.
//!
//! This program is its own subject: with `NOTES` set, it is the suite's command line.

mod audited;

use std::process::{Command, ExitCode};

use audited::Shared;
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::{Play, Scenario, SimDisk, Sources, Suite, Survivors, ensure};
use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

fn pair(name: &'static str, left: fn(&Shared), right: fn(&Shared)) -> Scenario {
    let part = |part: fn(&Shared)| {
        move |shared: &Shared| {
            part(shared);
            Ok(())
        }
    };
    let play =
        move || Play::new(Shared::new()).actor("left", part(left)).actor("right", part(right));
    Scenario::new(name, "", move || play().check(|_| Ok(())))
}

fn suite(notes: String) -> Suite {
    let mut suite = Suite::new("suite");
    let saves = || {
        let disk = SimDisk::default();
        let file = disk.open("file", Mode::Create)?;
        disk.sync_names()?;
        Play::new((disk, file))
            .actor("saver", |(_, file)| Ok(audited::save(&**file)?))
            .actor("lister", |(disk, _)| Ok(disk.list().map(drop)?))
            .check(|(disk, _)| {
                let saved = disk.after_power_loss(Survivors::None).peek("file");
                ensure!(saved.as_deref() == Some(b"x"), "saved", "it holds {saved:?}");
                Ok(())
            })
    };
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    suite
        .scenario(pair("adds", Shared::add, Shared::add).dfs(2))
        .scenario(pair("sends", Shared::send, |shared| _ = shared.receive()).loom(2))
        .scenario(pair("idles", Shared::idle, Shared::idle).dfs(2))
        .scenario(pair("hides", Shared::hide, Shared::hide).dfs(2))
        .scenario(Scenario::new("saves", "", saves).dfs(2))
        .audits(Sources::new(root, "harness/tests/audit/audited").notes(notes.leak()));
    if std::env::var_os("IS_BROKEN").is_some() {
        suite.scenario(pair("races", Shared::send, Shared::send).dfs(2));
    }
    suite
}

/// The exit status, what was printed, and the sites.
fn audit(
    notes: &str,
    adjust: impl FnOnce(&mut Command) -> &mut Command,
) -> (i32, String, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let notes_file = folder.path().join("notes");
    let report = folder.path().join("report");
    std::fs::write(&notes_file, notes).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("NOTES", notes_file).arg("audit").arg("--json").arg(&report);
    let output = adjust(&mut command).output().unwrap();
    let report = serde_json::from_slice::<Value>(&std::fs::read(report).unwrap_or_default());
    let sites = report.map(|report| report["sites"].as_array().unwrap().clone());
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed, sites.unwrap_or_default())
}

fn kept(function: &str, call: &str, why: &str) -> String {
    format!(
        "[[kept]]\nfile = 'harness/tests/audit/audited/mod.rs'\nfunction = '{function}'\n\
         call = '{call}'\nchange = 'skip-lock'\nwhy = '{why}'\n"
    )
}

fn each_site_meets_its_fate() {
    let (status, printed, sites) = audit("", |it| it);
    let fate = |site: &Value| {
        let fields = [&site["call"], &site["change"], &site["outcome"], &site["killed_by"]["rule"]];
        fields.map(|field| field.as_str().unwrap_or("-")).join(" ")
    };
    assert_eq!(
        Vec::from_iter(sites.iter().map(fate)),
        [
            "count.write skip-lock killed data-race",
            "count.write share-lock killed data-race",
            "is_sent.store release-to-relaxed killed data-race",
            "fence drop-fence killed data-race",
            "needless.lock skip-lock survived -",
            "pass_through! skip-lock survived -",
            "- skip-lock survived -",
            "pass_through_by_proxy! skip-lock unreached -",
            "is_sent.store release-to-relaxed unreached -",
            "load! acquire-to-relaxed unreached -",
            "count.read skip-lock unreached -",
            "file.sync ignore-sync killed saved",
        ],
        "{printed}"
    );
    assert_eq!(status, 1);
    assert!(printed.contains("5 of 12 killed (41.6%)"), "{printed}");

    let mut replay = Command::new(std::env::current_exe().unwrap());
    replay.env("NOTES", "").args(["replay", sites[0]["killed_by"]["replay"].as_str().unwrap()]);
    assert_eq!(replay.output().unwrap().status.code(), Some(1));
}

fn a_survivor_passes_only_with_a_reason() {
    let status = |notes: &str| audit(notes, |it| it.arg(" idle")).0;
    assert_eq!(status(""), 1);
    assert_eq!(status(&kept("idle", "needless.lock", "for show")), 0);
    assert_eq!(status(&kept("idle", "needless.lock", " ")), 2);
    assert_eq!(status("kept = 1"), 2);
}

fn a_reason_excuses_nothing_else() {
    assert_eq!(audit(&kept("forgotten", "count.read", "unused"), |it| it.arg("forgotten")).0, 1);
    let (_, printed, _) = audit(&kept("add", "count.write", "needless"), |it| it);
    assert!(printed.contains("remove the note on skip-lock of count.write"), "{printed}");
}

fn too_few_kills_are_reported() {
    let is_too_few = |percent| {
        audit(&format!("least-killed-percent = {percent}"), |it| it).1.contains("that is below")
    };
    assert_eq!([41, 42].map(is_too_few), [false, true]);
}

fn a_failing_gate_kills_nothing() {
    let (status, printed, sites) = audit("", |it| it.env("IS_BROKEN", "1"));
    assert_eq!((status, sites.len()), (1, 0));
    assert!(printed.contains("nothing was audited"), "{printed}");
}

fn a_filter_must_match() {
    assert_eq!(audit("", |it| it.arg("no such site")).0, 2);
}

fn main() -> ExitCode {
    if let Ok(notes) = std::env::var("NOTES") {
        return suite(notes).main();
    }
    let tests: [(_, fn()); 6] = [
        ("too few kills are reported", too_few_kills_are_reported),
        ("each site meets its fate", each_site_meets_its_fate),
        ("a survivor passes only with a reason", a_survivor_passes_only_with_a_reason),
        ("a reason excuses nothing else", a_reason_excuses_nothing_else),
        ("a failing gate kills nothing", a_failing_gate_kills_nothing),
        ("a filter must match", a_filter_must_match),
    ];
    let trial = |(name, test): (&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.map(trial).into()).exit_code()
}
