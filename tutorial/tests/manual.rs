//! Follows docs/tutorial.md in an empty folder. A comment before each block says what to do with it.
#![allow(clippy::disallowed_types, reason = "nothing here is a scenario")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Block {
    /// Such as `write src/lib.rs`, or nothing.
    instruction: String,
    language: String,
    text: String,
}

fn blocks(page: &str) -> Vec<Block> {
    let page = fs::read_to_string(format!("{CHECKOUT}/docs/{page}")).unwrap();
    let page = page.replace("../latchwork", CHECKOUT);
    let parts: Vec<_> = page.split("```").collect();
    let block = |pair: &[&str]| {
        let comment =
            pair[0].trim_end().strip_suffix(" -->").and_then(|it| it.rsplit("<!-- ").next());
        let (language, text) = pair[1].split_once('\n').unwrap();
        let [instruction, language, text] =
            [comment.unwrap_or(""), language, text].map(str::to_owned);
        Block { instruction, language, text }
    };
    parts.chunks_exact(2).map(block).collect()
}

fn patched(file: &Path, diff: &str) -> String {
    let without = |sign| {
        let lines = diff.lines().filter(|line| !line.starts_with(sign));
        lines.map(|line| format!("{}\n", line.get(1..).unwrap_or(""))).collect::<String>()
    };
    let source = fs::read_to_string(file).unwrap();
    let old = without('+');
    assert_eq!(source.matches(&old).count(), 1, "{} must have, once:\n{old}", file.display());
    source.replace(&old, &without('-'))
}

/// Whether it succeeded, and what it printed. It shares this crate's built dependencies.
fn shell(command: &str, folder: &Path) -> (bool, String) {
    let output = Command::new("sh")
        .args(["-c", &format!("{command} 2>&1")])
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap())
        .envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_TERM_COLOR", "never")])
        .env_remove("GITHUB_ACTIONS")
        .env_remove("LATCHWORK_REPORTS")
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Each line shown must be printed. `...` stands for anything, and spacing does not count.
fn run_session(text: &str, folder: &Path, should_pass: bool) {
    let squeezed = |line: &str| line.split_whitespace().collect::<String>();
    for entry in format!("\n{text}").split("\n$ ").skip(1) {
        let (command, shown) = entry.split_once('\n').unwrap_or((entry, ""));
        let (passed, printed) = shell(command, folder);
        assert_eq!(passed, should_pass, "{command}\n{printed}");
        for line in shown.lines().map(squeezed) {
            let is_it = |it: String| line.split("...").all(|part| it.contains(part));
            assert!(
                printed.lines().map(squeezed).any(is_it),
                "no {line} from {command}\n{printed}"
            );
        }
    }
}

/// Outside the checkout, where cargo would find a workspace above it.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[test]
fn the_tutorial_goes_as_written() {
    let name = format!("latchwork-tutorial-{}", std::process::id());
    let Folder(folder) = &Folder(std::env::temp_dir().join(name));
    fs::create_dir(folder).unwrap();
    for Block { instruction, language, text } in blocks("tutorial.md") {
        match (instruction.split_once(' ').unwrap_or((&instruction, "")), language.as_str()) {
            (("write", file), _) => {
                let file = folder.join(file);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(&file, text).unwrap();
                if file.ends_with("Cargo.toml") {
                    let lock = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock");
                    fs::copy(lock, file.with_extension("lock")).unwrap();
                }
            }
            (("patch", file), "diff") => {
                fs::write(folder.join(file), patched(&folder.join(file), &text)).unwrap();
            }
            (("in", inner), "console") => run_session(&text, &folder.join(inner), true),
            (("" | "fails", _), "console") => run_session(&text, folder, instruction.is_empty()),
            _ => panic!("nothing tests this block:\n{text}"),
        }
    }
    assert!(
        fs::read_to_string(folder.join("report/seats/model/index.html"))
            .unwrap()
            .contains("last-seat")
    );

    let trespass = "pub fn trespass() { std::thread::spawn(|| std::sync::Mutex::new(0)); }
        pub struct Unseen(pub parking_lot::RwLock<u8>, pub std::time::Instant);";
    let dependency = " [dependencies]\n+parking_lot = \"0.13\"";
    fs::write(folder.join("Cargo.toml"), patched(&folder.join("Cargo.toml"), dependency)).unwrap();
    fs::write(folder.join("src/lib.rs"), trespass).unwrap();
    let refusals = "$ cargo clippy -- -D warnings
        disallowed method `std::thread::spawn`
        disallowed type `std::sync::Mutex`
        disallowed type `parking_lot::RwLock`
        use latchwork_facade::time::Instant, which a checker controls";
    run_session(refusals, folder, false);
}

/// Running it would build the kernel again.
#[test]
fn the_sample_patch_applies_to_the_kernel() {
    let patch = blocks("patching.md").into_iter().find(|block| block.language == "diff").unwrap();
    let file = Path::new(CHECKOUT).join(patch.instruction.strip_prefix("patch ").unwrap());
    assert_ne!(patched(&file, &patch.text), fs::read_to_string(file).unwrap());
}

#[test]
fn each_wrong_example_fails_and_replays() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    for bug in ["stack/relaxed-push", "checkpointer/late-progress"] {
        let (passed, printed) = shell(&format!("cargo test --test model -- run --bug {bug}"), here);
        assert!(!passed, "{printed}");
        let joined = printed.replace("\\\n", "");
        let replays: Vec<_> = joined.lines().filter_map(|it| it.strip_prefix("replay: ")).collect();
        assert_eq!(replays.len(), 2, "one from dpor, and one from shuttle:\n{printed}");
        for replay in replays {
            let (passed, printed) = shell(replay, here);
            assert!(!passed && printed.contains("broken rule"), "{printed}");
        }
    }
}
