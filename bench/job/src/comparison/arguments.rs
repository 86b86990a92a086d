//! The comparison's command line.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::case::{Case, Tuning};
use super::targets;
use crate::work::Work;
use crate::{Result, positive_seconds};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the results to this file too, after each case
    #[arg(long, value_name = "FILE")]
    pub(super) json: Option<PathBuf>,
    /// Only these works
    #[arg(long, value_delimiter = ',')]
    work: Vec<Work>,
    /// These thread counts, in place of those for which each work has a target
    #[arg(long, value_delimiter = ',')]
    threads: Vec<NonZeroU16>,
    /// How the engines are set up
    #[arg(long, value_delimiter = ',', default_value = "tuned,default")]
    settings: Vec<Tuning>,
    /// Only these of latchwork, sqlite, redb, lmdb, fjall, canopydb, surrealkv and turso
    #[arg(long, value_delimiter = ',')]
    pub(super) engines: Vec<String>,
    /// How many of Latchwork's checkpoints a round of unsynced writes spans. With 0, such works go
    /// by --rounds and --seconds, as the others do
    #[arg(long, default_value_t = 3)]
    pub(super) checkpoints: u64,
    /// How many rounds a case has, if they span checkpoints
    #[arg(long, default_value = "1")]
    pub(super) long_rounds: NonZeroUsize,
    /// How many rounds any other case has
    #[arg(long, default_value = "3")]
    pub(super) rounds: NonZeroUsize,
    /// The length of those rounds, doubled for `synced`. A peer's heat is half as long
    #[arg(long, default_value = "1", value_parser = positive_seconds)]
    pub(super) seconds: Duration,
    /// Give every peer the full rounds, and not only those that are fastest in a short heat
    #[arg(long)]
    pub(super) no_heats: bool,
    /// How many rows are there at the start of each round
    #[arg(long, default_value_t = targets::SIZED_ROWS)]
    #[arg(value_parser = clap::value_parser!(u64).range(1000..=1_000_000_000))]
    pub(super) rows: u64,
    /// For every work but `synced` [default: /dev/shm if it has room, or the temporary directory]
    #[arg(long, value_name = "DIRECTORY")]
    pub(super) memory_directory: Option<PathBuf>,
    /// For `synced`
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    pub(super) disk_directory: PathBuf,
    /// For profiling: skip the check of contents and the round with forced checkpoints
    #[arg(long)]
    pub(super) timing_only: bool,
}

impl Arguments {
    pub(super) fn cases(&self) -> Result<Vec<Case>> {
        let works = if self.work.is_empty() { Work::value_variants() } else { &self.work };
        let mut cases = Vec::new();
        for &tuning in &self.settings {
            // The size of the cache is a setting, so `default` cannot have a small one.
            for &work in works.iter().filter(|it| tuning == Tuning::Tuned || !it.has_small_cache())
            {
                let mut counts = Vec::from_iter(self.threads.iter().map(|it| u64::from(it.get())));
                if counts.is_empty() {
                    counts.extend(targets::ratios(work).iter().map(|&(threads, _)| threads));
                }
                cases.extend(counts.into_iter().map(|threads| Case { work, threads, tuning }));
            }
        }
        if let Some(case) = cases.iter().find(|case| case.threads > self.rows) {
            return Err(format!("{} threads need at least as many rows", case.threads).into());
        }
        if cases.is_empty() {
            return Err("the works with a small cache run only with `--settings tuned`".into());
        }
        Ok(cases)
    }
}
