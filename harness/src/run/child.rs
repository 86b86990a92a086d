//! Runs each job in a copy of this program, so that an abort or a hang is one job's result.
//!
//! The job travels in an environment variable, and the answers as marked lines of standard output.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::{Deserialize, Serialize};

use super::runner::{Host, Runner};
use crate::explore;
use crate::run::suite::Suite;
use crate::types::job::Job;
use crate::types::program_code::ProgramCode;
use crate::types::result::{JobResult, Verdict, Violation, Work};
use crate::types::scenario::Extent;

const JOB_VARIABLE: &str = "LATCHWORK_JOB";
const MARKER: &str = "latchwork-message:";
const HEARTBEAT: Duration = Duration::from_millis(200);
/// One execution takes milliseconds, so one that takes this long has hung.
const MAX_EXECUTION_TIME: Duration = Duration::from_secs(60);
const MAX_EXIT_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum Message {
    Executions(u64),
    /// Sent before the program begins, so that the parent can name it after an abort or a hang.
    Program(ProgramCode),
    Done(Box<JobResult>),
}

/// What the parent has heard from a child so far.
#[derive(Default)]
struct Heard {
    work: Work,
    program: Option<ProgramCode>,
}

fn send(message: &Message) {
    let json = serde_json::to_string(message).expect("messages are plain data");
    if writeln!(io::stdout().lock(), "{MARKER}{json}").is_err() {
        // The parent is gone.
        std::process::exit(1);
    }
}

fn finish(result: JobResult) -> ! {
    send(&Message::Done(Box::new(result)));
    std::process::exit(0)
}

/// If this process was started for a job, does it and exits.
pub(crate) fn serve_if_child(suite: &Suite) {
    let Ok(job) = env::var(JOB_VARIABLE) else { return };
    let job: Job = serde_json::from_str(&job).expect("the parent wrote the job");
    let bug = job.bug.as_ref().map(|name| suite.bug_named(name).expect("the parent knew the bug"));
    let mut scenario = suite.scenario_named(&job.scenario).expect("the parent knew it").clone();
    if let Some(bound) = job.preemptions.filter(|_| job.searches) {
        scenario.checkers = vec![(job.checker, Extent::Preemptions(bound))];
    }
    scenario.is_safe_rust = suite.is_safe_rust;
    scenario.accepted_limits.extend(&suite.accepted_limits);
    let variant = job.variant.as_ref().and_then(|name| suite.variant_named(name).ok());
    let excused = variant.map_or(&[][..], |variant| variant.lacks);
    let runner = Runner::new(&scenario, bug, excused, &job, Host::Process(finish));

    let state = Arc::clone(runner.state());
    thread::spawn(move || {
        loop {
            thread::sleep(HEARTBEAT);
            send(&Message::Executions(state.runs()));
        }
    });
    let state = Arc::clone(runner.state());
    let forbids_panics = suite.forbids_panics;
    std::panic::set_hook(Box::new(move |panic| {
        explore::report_panic(&state, panic, forbids_panics)
    }));
    finish(runner.run(|code| send(&Message::Program(code.clone()))))
}

/// `goes_on` is told now and then how many executions have begun, and may end the job as incomplete.
pub(crate) fn run_watched(
    suite: &Suite,
    job: &Job,
    time_limit: Duration,
    goes_on: impl FnMut(u64) -> bool,
) -> JobResult {
    let started = Instant::now();
    let scenario = suite.scenario_named(&job.scenario).expect("jobs name known scenarios");
    let mut heard = Heard::default();
    let program = suite.program_for(job).map_err(io::Error::other);
    let answer = program.and_then(|it| supervise(&it, job, time_limit, &mut heard, goes_on));
    let blamed = Job { program: heard.program, ..job.clone() };
    let mut result = match answer {
        Ok(Some(result)) => result,
        Ok(None) => JobResult::new(scenario, &blamed, Verdict::Incomplete, heard.work),
        Err(death) => JobResult {
            violation: Some(Violation::new(blamed.clone(), "abort", death.to_string(), Vec::new())),
            ..JobResult::new(scenario, &blamed, Verdict::Failed, heard.work)
        },
    };
    result.seconds = started.elapsed().as_secs_f64();
    suite.explain(job, &mut result);
    result
}

/// `None` if the child ran out of time, and an error if it died.
fn supervise(
    program: &Path,
    job: &Job,
    limit: Duration,
    heard: &mut Heard,
    mut goes_on: impl FnMut(u64) -> bool,
) -> io::Result<Option<JobResult>> {
    let mut command = Command::new(program);
    let steers_a_checker = |name: &str| name.starts_with("LOOM_") || name.starts_with("SHUTTLE_");
    for (name, _) in env::vars_os().filter(|(name, _)| steers_a_checker(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.env(JOB_VARIABLE, serde_json::to_string(job)?);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

    let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).expect("piped above");
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        let lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
        let parse = |line: Vec<u8>| {
            serde_json::from_str(String::from_utf8_lossy(&line).split_once(MARKER)?.1).ok()
        };
        lines.filter_map(parse).try_for_each(|message: Message| sender.send(message))
    });
    let complaints = thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stderr.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]).trim().to_owned()
    });

    let started = Instant::now();
    let mut last_progress = Instant::now();
    let result = loop {
        match messages.recv_timeout(HEARTBEAT) {
            Ok(Message::Done(result)) => break Some(*result),
            Ok(Message::Executions(count)) if count > heard.work.executions => {
                heard.work.executions = count;
                last_progress = Instant::now();
            }
            Ok(Message::Program(code)) => {
                heard.work.programs += 1;
                heard.program = Some(code);
            }
            Ok(Message::Executions(_)) | Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                let status = child.wait()?;
                let said = complaints.join().unwrap_or_default();
                return Err(io::Error::other(
                    format!("the job ended with {status}\n{said}").trim(),
                ));
            }
        }
        let is_late = started.elapsed() > limit || last_progress.elapsed() > MAX_EXECUTION_TIME;
        if is_late || !goes_on(heard.work.executions) {
            break None;
        }
    };
    // One that has answered is exiting, and may be writing its coverage.
    let deadline = Instant::now() + if result.is_some() { MAX_EXIT_TIME } else { Duration::ZERO };
    while Instant::now() < deadline {
        if let Err(mpsc::RecvTimeoutError::Disconnected) = messages.recv_timeout(HEARTBEAT) {
            break;
        }
    }
    child.kill()?;
    child.wait()?;
    Ok(result)
}
