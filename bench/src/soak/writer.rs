//! The process that writes until it is killed.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use latchwork::{Connection, Database};
use latchwork_bench_job::Result;

use super::acknowledged::Acknowledged;
use super::follower::Follower;
use super::script::Script;
use super::settings::{Layout, Settings};
use super::tables;

/// One transaction in this many is rolled back once before it commits.
const ROLLBACK_STRIDE: u64 = 16;
/// A thread looks for a pause once in this many transactions.
const PAUSE_STRIDE: u64 = 64;
const POLL: Duration = Duration::from_millis(20);

/// The kill may come at any point, even during recovery. Several threads write faster than one
/// replays, so the writer is paused while the standby is behind. Returns for how long.
pub(super) fn run_and_kill(
    directory: &Path,
    settings: &Settings,
    life: Duration,
    follower: &Follower,
) -> Result<Duration> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg("soak-writer")
        .args(settings.to_arguments())
        .arg("--")
        .arg(directory)
        .stdin(Stdio::piped())
        .spawn()?;
    let pause = Layout::within(directory).pause;
    let started = Instant::now();
    let mut paused = Duration::ZERO;
    while let Some(left) = life.checked_sub(started.elapsed()) {
        let is_behind = follower.is_behind();
        let since = Instant::now();
        match (is_behind, pause.exists()) {
            (true, false) => std::fs::write(&pause, "")?,
            (false, true) => std::fs::remove_file(&pause)?,
            _ => {}
        }
        thread::sleep(left.min(POLL));
        if is_behind {
            paused += since.elapsed();
        }
    }
    if let Some(status) = child.try_wait()? {
        return Err(format!("the writer ended by itself: {status}").into());
    }
    child.kill()?;
    child.wait()?;
    Ok(paused)
}

#[derive(clap::Args)]
pub struct Writer {
    directory: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

impl Writer {
    /// Returns only if a thread fails, or the supervisor has gone and so closed standard input.
    pub fn run(&self) -> Result {
        let layout = Layout::within(&self.directory);
        let script = self.settings.script();
        let database = Database::open(&layout.primary, &self.settings.options())?;
        let acknowledged = Arc::new(Acknowledged::open(&layout.acknowledged)?);
        let pace = self.settings.rate.map(|rate| Duration::from_secs(script.writers) / rate.get());
        let (ended, first_end) = mpsc::channel();
        for writer in 0..script.writers {
            let connection = database.connect();
            let acknowledged = Arc::clone(&acknowledged);
            let pause = layout.pause.clone();
            let thread = thread::spawn(move || {
                write(connection, script, writer, &acknowledged, pace, &pause)
            });
            let ended = ended.clone();
            thread::spawn(move || {
                ended.send(thread.join().unwrap_or_else(|_| Err("a writer panicked".into())))
            });
        }
        thread::spawn(move || {
            ended.send(io::copy(&mut io::stdin(), &mut io::sink()).map(drop).map_err(Into::into))
        });
        first_end.recv()?
    }
}

fn write(
    mut connection: Connection,
    script: Script,
    writer: u64,
    acknowledged: &Acknowledged,
    pace: Option<Duration>,
    pause: &Path,
) -> Result {
    let mut commits = tables::commits(&connection.begin()?, writer)?;
    acknowledged.expect(writer, commits)?;
    let mut due = Instant::now();
    loop {
        acknowledged.set(writer, commits)?;
        while commits.is_multiple_of(PAUSE_STRIDE) && pause.exists() {
            thread::sleep(POLL);
        }
        if let Some(pace) = pace {
            due += pace;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        if commits.is_multiple_of(ROLLBACK_STRIDE) {
            transact(&mut connection, script, writer, commits)?.rollback();
        }
        transact(&mut connection, script, writer, commits)?.commit()?;
        commits += 1;
    }
}

fn transact(
    connection: &mut Connection,
    script: Script,
    writer: u64,
    number: u64,
) -> Result<latchwork::Transaction<'_>> {
    let mut transaction = connection.begin()?;
    script.steps(writer, number).try_for_each(|step| tables::perform(&mut transaction, step))?;
    tables::set_commits(&mut transaction, writer, number + 1)?;
    Ok(transaction)
}
