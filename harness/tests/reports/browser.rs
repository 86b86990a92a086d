//! The HTML report in headless Chromium. A script added to the page uses it, and notes what it sees.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::{Value, json};

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=500,900",
];

pub(crate) fn trial() -> Trial {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = std::env::split_paths(&folders).map(|folder| folder.join("chromium"));
    let chromium: Option<PathBuf> = programs.find(|program| program.is_file());
    if chromium.is_none() {
        eprintln!("skipping the test of the HTML report: `chromium` is not on PATH");
    }
    let is_missing = chromium.is_none();
    let test = move || {
        the_report_works(&chromium.ok_or("`chromium` is not on PATH")?);
        Ok(())
    };
    Trial::test("the_html_report_works_in_chromium", test).with_ignored_flag(is_missing)
}

fn seen_in(chromium: &Path, folder: &Path) -> Value {
    let page = std::fs::read_to_string(folder.join("index.html")).unwrap();
    let driven = folder.join("driven.html");
    std::fs::write(&driven, format!("{page}<script>{}</script>", include_str!("reader.js")))
        .unwrap();
    let mut command = Command::new(chromium);
    command.args(FLAGS).arg(format!("--user-data-dir={}", folder.join("profile").display()));
    // Chromium refuses to start as root with its sandbox on.
    if driven.metadata().unwrap().uid() == 0 {
        command.arg("--no-sandbox");
    }
    let output = command.args(["--timeout=60000", "--dump-dom"]).arg(driven).output().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let complaint = String::from_utf8_lossy(&output.stderr);
    let notes =
        dom.rsplit_once("<script id=\"seen\" type=\"application/json\">").expect(&complaint).1;
    serde_json::from_str(notes.split_once("</script>").unwrap().0).unwrap()
}

fn the_report_works(chromium: &Path) {
    let folder = tempfile::tempdir().unwrap();
    super::printed(&["--html", folder.path().to_str().unwrap()]);
    let seen = seen_in(chromium, folder.path());

    assert_eq!(seen["title"], "3 passed, 8 failed: suite");
    assert_eq!(seen["rows"].as_array().unwrap().len(), 11);
    assert_eq!(seen["rows"][0], json!(["lost-update", "shuttle-dfs", "failed", "2 preemptions"]));
    assert!(seen["lastPass"].as_str().unwrap().contains("modelled: count."));

    let late_store = "stock.store(seen + 1, Relaxed); // the late store";
    assert_eq!(seen["atFirst"], json!({"step": "22", "related": "15", "source": late_store}));
    assert_eq!(seen["afterPrevious"], json!({"step": "15", "source": late_store}));
    let load = "let seen = stock.load(Relaxed);";
    assert_eq!(seen["afterArrowUp"], json!({"step": "14", "source": load}));
    assert!(seen["shownFolded"].as_u64().unwrap() < 14);
    assert_eq!((&seen["shownUnfolded"], &seen["afterNext"]["step"]), (&json!(28), &json!("16")));
    assert_eq!(seen["rightIsBesideLeft"], true);

    assert_eq!(seen["foreignElements"], 0, "a name or a message became markup");
    assert!(seen["hostile"].as_str().unwrap().contains("</script><img src=x onerror=\"document"));
    assert_eq!((&seen["requests"], &seen["scrollsSideways"]), (&json!(0), &json!(false)));
}
