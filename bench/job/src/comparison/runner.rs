//! Running one round on one engine. Every round has a fresh copy of the preloaded database, and is
//! the only database open, so nothing carries over from one round to the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::Arguments;
use super::case::{Case, Tuning};
use super::entrants::Entrant;
use super::process::{self, TimedOut};
use super::results::Preloaded;
use crate::Result;
use crate::engine::{IndexKind, Settings, Survives};
use crate::files::{self, DiskUse};
use crate::round::Round;
use crate::worker::{Database, Measurement, Request};

const CACHE_BYTES: usize = 1 << 30;
/// In the works with a small cache, an engine's table and index are this many times its cache.
const DATA_PER_SMALL_CACHE: u64 = 4;
const MIN_CACHE_BYTES: usize = 1 << 20;
/// For all the preloaded databases, and the growth and log of one.
const ROOM_BYTES: u64 = 3 << 30;
const ROOM_BYTES_PER_ROW: u64 = 3000;
/// What a worker may take beyond its round, for each million rows or part of a million.
const GRACE: Duration = Duration::from_secs(40);
const LOADING_LIMIT: Duration = Duration::from_secs(180);
/// After this many, a peer is left out of the remaining cases with the same settings.
const MAX_TIMEOUTS: u32 = 3;

/// A closed database, which each round copies.
struct Original {
    directory: TempDir,
    size: DiskUse,
}

pub(super) struct Runner<'a> {
    arguments: &'a Arguments,
    memory: PathBuf,
    /// A failure to load is kept too, so that the load is not tried again.
    originals: HashMap<(String, IndexKind, Tuning), Result<Original>>,
    timeouts: HashMap<(String, Tuning), u32>,
    pub sizes: Vec<Preloaded>,
}

impl<'a> Runner<'a> {
    pub fn new(arguments: &'a Arguments, cases: &[Case]) -> Result<Self> {
        let roomy = || files::memory_directory(ROOM_BYTES + arguments.rows * ROOM_BYTES_PER_ROW);
        let memory = arguments.memory_directory.clone().unwrap_or_else(roomy);
        files::scratch_in(&memory)?;
        if !files::is_in_memory(&memory) {
            eprintln!("{} is not a tmpfs, which is unfair to redb", memory.display());
        }
        if cases.iter().any(|case| case.work.survives() == Survives::PowerLoss) {
            let disk = &arguments.disk_directory;
            files::scratch_in(disk)?;
            if files::is_in_memory(disk) {
                let disk = disk.display();
                return Err(format!("`synced` needs a disk, and {disk} is a tmpfs").into());
            }
        }
        Ok(Self {
            arguments,
            memory,
            originals: HashMap::new(),
            timeouts: HashMap::new(),
            sizes: Vec::new(),
        })
    }

    pub fn run(&mut self, entrant: &Entrant, tuning: Tuning, round: Round) -> Result<Measurement> {
        let key = (entrant.name.clone(), tuning);
        if !entrant.is_ours && self.timeouts.get(&key) == Some(&MAX_TIMEOUTS) {
            return Err(format!("it is left out, having timed out {MAX_TIMEOUTS} times").into());
        }
        let measured = self.run_on_copy(entrant, tuning, round);
        if measured.as_ref().is_err_and(|error| error.is::<TimedOut>()) {
            *self.timeouts.entry(key).or_default() += 1;
        }
        measured
    }

    fn run_on_copy(
        &mut self,
        entrant: &Entrant,
        tuning: Tuning,
        round: Round,
    ) -> Result<Measurement> {
        let work = round.work;
        // The peers have only ordered indexes.
        let index = if entrant.is_ours { work.index() } else { IndexKind::Btree };
        let copy = files::scratch_in(match work.survives() {
            Survives::Kill => &self.memory,
            Survives::PowerLoss => &self.arguments.disk_directory,
        })?;
        let original = self.original(entrant, index, tuning)?;
        files::copy_directory(original.directory.path(), copy.path())?;

        let mut database = database(entrant, copy.path(), index, tuning);
        if work.has_small_cache() {
            let cache_bytes = (original.size.data_bytes / DATA_PER_SMALL_CACHE) as usize;
            database.settings = Settings::Tuned { cache_bytes: cache_bytes.max(MIN_CACHE_BYTES) };
        }
        let request =
            Request::Run { database, round, checks_contents: !self.arguments.timing_only };
        // A longer round leaves more to settle and to check.
        let limit = 2 * round.duration + self.scaled_by_rows(GRACE);
        process::ask(&entrant.program, &request, limit)
    }

    fn original(
        &mut self,
        entrant: &Entrant,
        index: IndexKind,
        tuning: Tuning,
    ) -> Result<&Original> {
        let key = (entrant.name.clone(), index, tuning);
        if !self.originals.contains_key(&key) {
            let loaded = self.load(entrant, index, tuning);
            if let Ok(Original { size, .. }) = loaded {
                self.sizes.push(Preloaded { engine: entrant.name.clone(), index, tuning, size });
            }
            self.originals.insert(key.clone(), loaded);
        }
        self.originals[&key].as_ref().map_err(|error| format!("loading failed: {error}").into())
    }

    fn load(&self, entrant: &Entrant, index: IndexKind, tuning: Tuning) -> Result<Original> {
        let directory = files::scratch_in(&self.memory)?;
        let database = database(entrant, directory.path(), index, tuning);
        let request = Request::Load { database, rows: self.arguments.rows };
        let size = process::ask(&entrant.program, &request, self.scaled_by_rows(LOADING_LIMIT))?;
        Ok(Original { directory, size })
    }

    fn scaled_by_rows(&self, time: Duration) -> Duration {
        time * self.arguments.rows.div_ceil(1_000_000) as u32
    }
}

fn database(entrant: &Entrant, directory: &Path, index: IndexKind, tuning: Tuning) -> Database {
    let settings = match tuning {
        Tuning::Tuned => Settings::Tuned { cache_bytes: CACHE_BYTES },
        Tuning::Default => Settings::Default,
    };
    Database { engine: entrant.name.clone(), directory: directory.into(), index, settings }
}
