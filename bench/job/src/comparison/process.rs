//! Starting a [`worker`], and waiting a limited time for its answer.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, io, thread};

use serde::de::DeserializeOwned;

use crate::Result;
use crate::worker::{self, Request};

/// The worker did not answer within this time, and was killed.
#[derive(Debug)]
pub(super) struct TimedOut(Duration);

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it had not finished after {:.0} s, and was killed", self.0.as_secs_f64())
    }
}

impl std::error::Error for TimedOut {}

pub(super) fn ask<T: DeserializeOwned>(
    program: &Path,
    request: &Request,
    limit: Duration,
) -> Result<T> {
    let mut child = Command::new(program)
        .args([worker::SUBCOMMAND, &serde_json::to_string(request)?])
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
    let stdout = child.stdout.take().expect("it is piped");
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(io::read_to_string(stdout)).is_ok());
    let Ok(output) = receiver.recv_timeout(limit) else {
        child.kill()?;
        child.wait()?;
        return Err(TimedOut(limit).into());
    };
    let status = child.wait()?;
    // An engine may print lines of its own.
    let parse = |line| serde_json::from_str::<std::result::Result<T, String>>(line).ok();
    let output = output?;
    let answer = output.lines().find_map(parse);
    Ok(answer.ok_or_else(|| format!("it ended without an answer ({status})"))??)
}
