//! Drives the real binary.

mod columns;
mod headers;
mod import;
mod inspect;
mod numbers;
mod query;
mod quotes;
mod refusals;
mod replica;
mod salvage;
mod sharing;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value as Json;

/// A working directory of its own.
struct Scratch(tempfile::TempDir);

struct Outcome {
    status: i32,
    out: String,
    err: String,
}

impl Outcome {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into());
        Self { status: output.status.code().expect("it was killed"), out, err }
    }

    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    fn fails(self, status: i32, words: &[&str]) {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        assert_has(&self.err, words);
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

#[track_caller]
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn numbered_rows(ids: std::ops::Range<u32>) -> String {
    ids.fold("id,name,score\n".into(), |file, id| file + &format!("{id},name {id},{}\n", id % 10))
}

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the table `t` in the database `db`.
    fn with_rows(count: u32) -> Self {
        let scratch = Self::new();
        scratch.feed("import db t -", numbered_rows(0..count)).ok();
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The shell splits `line`, and then becomes the command.
    fn command(&self, line: &str) -> Command {
        self.shell(&format!("exec \"$LW\" {line}"))
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(&self.0)
            .env("LW", env!("CARGO_BIN_EXE_latchwork"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        self.feed(line, "")
    }

    fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut child = self.command(line).spawn().unwrap();
        // It may refuse before it has read everything.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Outcome::of(child)
    }

    fn rows(&self, database_and_table: &str) -> String {
        self.run(&format!("query {database_and_table} --format jsonl")).ok()
    }

    fn count(&self, query: &str) -> u64 {
        self.run(&format!("query {query} --count")).ok().trim_end().parse().unwrap()
    }

    fn json(&self, line: &str) -> Json {
        serde_json::from_str(&self.run(line).ok()).unwrap()
    }

    fn files(&self, directory: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = self.path(directory).read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
    }

    fn flip_byte(&self, file: &str, offset: usize) {
        let mut bytes = std::fs::read(self.path(file)).unwrap();
        bytes[offset] ^= 0x55;
        std::fs::write(self.path(file), bytes).unwrap();
    }
}
