//! Interleaved rounds of each work on each engine. Every round has a fresh copy of the preloaded
//! database, and is the only database open, so nothing carries over from one round to the next.

mod arguments;
mod json;
mod results;
mod tables;
mod targets;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use tempfile::TempDir;

use crate::engine::{Contender, Engine, IndexKind, Setup, Survives};
use crate::files::{self, DiskUse};
use crate::round::{self, Outcome, Round};
use crate::work::{Operation, Work};
use crate::{Result, contents};
pub use arguments::Arguments;
use results::{Case, EngineResult, Preloaded, Results};

const CACHE_BYTES: usize = 1 << 30;
/// For all the preloaded databases, and the growth and log of one.
const ROOM_BYTES: u64 = 2 << 30;
const ROOM_BYTES_PER_ROW: u64 = 2000;

/// Compares `ours` with `peers`. A missed target is only reported. Wrong contents are an error.
pub fn run(arguments: &Arguments, ours: Contender, peers: &[Contender]) -> Result {
    let contenders = arguments.choose_from([ours].iter().chain(peers).copied().collect())?;
    let rounds = arguments.rounds_to_run()?;
    let mut comparison = Comparison::new(arguments, ours.name, &rounds)?;
    let cases = rounds.iter().map(|&round| comparison.measure(round, &contenders));
    let cases = cases.collect::<Result<_>>()?;
    let results = Results { ours: ours.name, rows: arguments.rows, cases, sizes: comparison.sizes };
    tables::print(&results);
    if let Some(path) = &arguments.json {
        std::fs::write(path, format!("{:#}\n", json::of(&results, arguments)))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

struct Comparison<'a> {
    arguments: &'a Arguments,
    ours: &'static str,
    memory: PathBuf,
    originals: HashMap<(&'static str, IndexKind), TempDir>,
    sizes: Vec<Preloaded>,
}

impl<'a> Comparison<'a> {
    fn new(arguments: &'a Arguments, ours: &'static str, rounds: &[Round]) -> Result<Self> {
        let roomy = || files::memory_directory(ROOM_BYTES + arguments.rows * ROOM_BYTES_PER_ROW);
        let memory = arguments.memory_directory.clone().unwrap_or_else(roomy);
        if !files::is_in_memory(&memory) {
            eprintln!("{} is not a tmpfs, which is unfair to redb", memory.display());
        }
        let disk = &arguments.disk_directory;
        if rounds.iter().any(|round| round.work == Work::Synced) && files::is_in_memory(disk) {
            return Err(format!("`synced` needs a disk, and {} is a tmpfs", disk.display()).into());
        }
        Ok(Self { arguments, ours, memory, originals: HashMap::new(), sizes: Vec::new() })
    }

    fn measure(&mut self, round: Round, contenders: &[Contender]) -> Result<Case> {
        let Round { work, threads, .. } = round;
        let mut engines = Vec::from_iter(contenders.iter().map(|it| EngineResult::new(it.name)));
        for number in 0..self.arguments.rounds.get() {
            // Each round starts with a different engine.
            for place in (0..contenders.len()).map(|turn| (turn + number) % contenders.len()) {
                let (outcome, deferred) = self.trial(contenders[place], round, Round::run)?;
                engines[place].add(&outcome, deferred);
            }
        }
        let across_checkpoints = (contenders.iter().find(|it| it.name == self.ours))
            .filter(|_| work.operation() != Operation::Lookup && !self.arguments.timing_only)
            .map(|&ours| self.trial(ours, round, Round::run_across_checkpoints))
            .transpose()?
            .map(|(outcome, _)| outcome.latency);
        let rates = engines.iter().map(|it| format!("{} {:.1}k", it.name, it.rate() / 1e3));
        eprintln!("{work} x{threads}: {}", Vec::from_iter(rates).join(", "));
        Ok(Case { work, threads, engines, across_checkpoints })
    }

    /// Also returns the seconds of work that the round left for later.
    fn trial(
        &mut self,
        contender: Contender,
        round: Round,
        run: fn(Round, &dyn Engine) -> Result<Outcome>,
    ) -> Result<(Outcome, f64)> {
        let Round { work, threads, .. } = round;
        let mut attempt = || -> Result<_> {
            let directory = files::scratch_in(match work.survives() {
                Survives::Kill => &self.memory,
                Survives::PowerLoss => &self.arguments.disk_directory,
            })?;
            files::copy_directory(self.original(contender, work.index())?, directory.path())?;
            let engine = (contender.open)(Setup {
                directory: directory.path(),
                index: work.index(),
                survives: work.survives(),
                cache_bytes: CACHE_BYTES,
                has_parallel_readers: work.operation() == Operation::Lookup && threads > 1,
            })?;
            engine.warm()?;
            let outcome = run(round, &*engine)?;
            let ended = Instant::now();
            engine.settle()?;
            let deferred = ended.elapsed().as_secs_f64();
            if !self.arguments.timing_only {
                contents::verify(&*engine, round, &outcome.acknowledged)?;
            }
            engine.close().map(|()| (outcome, deferred))
        };
        attempt().map_err(|error| format!("{}, {work} x{threads}: {error}", contender.name).into())
    }

    /// The closed database that each round copies.
    fn original(&mut self, contender: Contender, index: IndexKind) -> Result<&Path> {
        let index = if contender.has_hash_index { index } else { IndexKind::Btree };
        let key = (contender.name, index);
        if !self.originals.contains_key(&key) {
            let directory = files::scratch_in(&self.memory)?;
            let engine = (contender.open)(Setup {
                directory: directory.path(),
                index,
                survives: Survives::Kill,
                cache_bytes: CACHE_BYTES,
                has_parallel_readers: false,
            })?;
            // One transaction, which leaves the copy-on-write engines no garbage.
            round::preload(&*engine, self.arguments.rows, self.arguments.rows)?;
            engine.settle()?;
            engine.close()?;
            let size = DiskUse::of(directory.path(), contender.is_log)?;
            self.sizes.push(Preloaded { engine: contender.name, index, size });
            self.originals.insert(key, directory);
        }
        Ok(self.originals[&key].path())
    }
}
