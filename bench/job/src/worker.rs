//! The process that opens an engine. The comparison starts one for each load and each round, so an
//! engine that hangs or crashes cannot end the run, and none inherits another's heap or threads.
//!
//! A worker takes a [`Request`] as JSON in an argument, and prints its answer as one line of JSON:
//! either `{"Ok": ...}` or `{"Err": "the cause"}`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, to_value};

use crate::engine::{Contender, IndexKind, Settings, Setup};
use crate::files::DiskUse;
use crate::round::{self, Outcome, Round};
use crate::{Result, contents};

/// The subcommand by which a program is started as a worker.
pub const SUBCOMMAND: &str = "worker";

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with the names of the program's engines.
    Engines,
    /// Fills an empty directory. Answered with the [`DiskUse`] of the closed database.
    Load { database: Database, rows: u64 },
    /// Runs a round on a loaded database. Answered with a [`Measurement`].
    Run { database: Database, round: Round, checks_contents: bool },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Database {
    pub engine: String,
    pub directory: PathBuf,
    pub index: IndexKind,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub outcome: Outcome,
    /// The time taken to finish the work that the round left for later.
    pub deferred: Duration,
}

impl Measurement {
    /// Transactions a second, over the round and its deferred work.
    pub fn rate(&self) -> f64 {
        self.outcome.transactions() as f64 / (self.outcome.elapsed + self.deferred).as_secs_f64()
    }
}

/// Answers one request, and ends the process.
pub fn serve(request: &str, contenders: &[Contender]) -> ! {
    // A panic on an engine's own thread would otherwise show only as a hang.
    std::panic::set_hook(Box::new(|panic| exit_with(Err(panic.to_string().into()))));
    exit_with(answer(request, contenders))
}

fn exit_with(answer: Result<Value>) -> ! {
    match answer {
        Ok(value) => println!("{}", json!({"Ok": value})),
        Err(error) => println!("{}", json!({"Err": error.to_string()})),
    }
    std::process::exit(0)
}

fn answer(request: &str, contenders: &[Contender]) -> Result<Value> {
    let request = serde_json::from_str(request).map_err(|error| {
        format!("the worker may be from an older build, as it cannot read its request: {error}")
    })?;
    let find = |Database { engine, .. }: &Database| {
        contenders.iter().find(|it| it.name == engine).ok_or(format!("there is no engine {engine}"))
    };
    Ok(match request {
        Request::Engines => contenders.iter().map(|it| it.name).collect(),
        Request::Load { database, rows } => to_value(load(find(&database)?, &database, rows)?)?,
        Request::Run { database, round, checks_contents } => {
            to_value(run(find(&database)?, &database, round, checks_contents)?)?
        }
    })
}

impl Database {
    fn setup(&self) -> Setup<'_> {
        Setup::new(&self.directory, self.index, self.settings)
    }
}

fn load(contender: &Contender, database: &Database, rows: u64) -> Result<DiskUse> {
    let engine = (contender.open)(database.setup())?;
    round::preload(&*engine, rows, rows.min(contender.rows_per_load))?;
    engine.settle()?;
    engine.close()?;
    Ok(DiskUse::of(&database.directory, contender.is_log)?)
}

fn run(
    contender: &Contender,
    database: &Database,
    round: Round,
    checks_contents: bool,
) -> Result<Measurement> {
    let engine = (contender.open)(Setup {
        survives: round.work.survives(),
        sessions: round.threads,
        only_reads: round.work.only_reads(),
        ..database.setup()
    })?;
    engine.warm()?;
    let outcome = round.run(&*engine)?;
    let mut deferred = Duration::ZERO;
    if !round.work.only_reads() {
        let began = Instant::now();
        engine.settle()?;
        deferred = began.elapsed();
    }
    if checks_contents {
        contents::verify(&*engine, round, &outcome.acknowledged)?;
    }
    engine.close()?;
    Ok(Measurement { outcome, deferred })
}
