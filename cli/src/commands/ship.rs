//! `backup`, `wal send`, `standby` and `promote`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use latchwork::{Error, LogSender, Refusal};
use latchwork_facade::disk::output_is_closed;

use crate::args::DatabaseArgs;
use crate::open::{self, NewDirectory};
use crate::output::{self, counted, progress, say};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);
const START_AGAIN: &str = "take a new backup, and keep more log on the primary (--retain-log)";

pub(crate) fn backup(source: &Path, target: &Path) -> Result<()> {
    open::inspector(source)?;
    let created = NewDirectory::for_copy(target)?;
    progress::during("Copying", || latchwork::backup(source, target))?;
    created.keep();
    say(format!(
        "Copied to {}: feed it with `latchwork standby`, or restore it with `latchwork promote`",
        target.display()
    ))
}

pub(crate) fn send(path: &Path, from: Option<u64>, follows: bool) -> Result<()> {
    open::inspector(path)?;
    ensure!(!io::stdout().is_terminal(), "the log is binary: pipe it to `latchwork standby`");
    let mut sender = LogSender::open(path, None)?;
    let mut out = output::stdout();
    match from {
        Some(from) if from < sender.position() => {
            // From this, the standby at the other end learns the same.
            let _ = sender.announce(&mut out).map(|()| out.flush());
            return Err(fallen_behind(from));
        }
        Some(_) => sender = LogSender::open(path, from)?,
        None => {}
    }
    loop {
        match sender.send(&mut out) {
            Err(Error::LogGone { position, .. }) => return Err(fallen_behind(position)),
            sent => sent?,
        };
        // An idle sender would never learn by writing that its reader has left.
        if !follows || output_is_closed() {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn fallen_behind(position: u64) -> anyhow::Error {
    anyhow!(
        "the standby has fallen behind: the log at position {position} is no longer retained: \
         {START_AGAIN}"
    )
}

pub(crate) fn standby(args: &DatabaseArgs) -> Result<()> {
    let mut standby = open::standby(args)?;
    let start = standby.position();
    ensure!(
        !io::stdin().is_terminal(),
        "the log comes on standard input: pipe `latchwork wal send DB --from {start}` to this"
    );
    let bar = progress::bytes("Replaying", None);
    let received = standby.receive(bar.wrap_read(io::stdin().lock()));
    let is_empty = bar.position() == 0;
    let end = standby.position();
    drop(bar);
    let received = match received {
        Err(Error::StreamRefused(Refusal::Gap { start, needed, .. })) => bail!(
            "this standby has fallen behind the retained log: it needs position {needed}, and \
             the stream starts at {start}: unless `--from` was too high, {START_AGAIN}"
        ),
        Err(Error::StreamRefused(_)) if is_empty => {
            bail!("the log stream is empty: `latchwork wal send` has failed, or was not run")
        }
        received => received?,
    };
    standby.close()?;
    ensure!(
        !received.was_cut,
        "the log stream was cut after position {end}: that much is kept, so send it again"
    );
    say(format!("Replayed {} of log, up to position {end}", counted(end - start, "byte")))
}

pub(crate) fn promote(args: &DatabaseArgs) -> Result<()> {
    let standby = progress::during("Recovering", || open::standby(args))?;
    let position = standby.position();
    open::close(standby.promote()?);
    say(format!("Promoted {} at position {position}", args.path.display()))
}
