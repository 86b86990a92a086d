//! The comparison's command line.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::targets;
use crate::engine::Contender;
use crate::round::Round;
use crate::work::Work;
use crate::{Result, positive_seconds};

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the results to this file too
    #[arg(long, value_name = "FILE")]
    pub(super) json: Option<PathBuf>,
    /// Only these works
    #[arg(long, value_delimiter = ',')]
    work: Vec<Work>,
    /// These thread counts, in place of those for which each work has a target
    #[arg(long, value_delimiter = ',')]
    threads: Vec<NonZeroU16>,
    /// Only these of latchwork, sqlite, redb, lmdb and fjall
    #[arg(long, value_delimiter = ',')]
    engines: Vec<String>,
    #[arg(long, default_value = "5")]
    pub(super) rounds: NonZeroUsize,
    /// The length of a round
    #[arg(long, default_value = "2", value_parser = positive_seconds)]
    pub(super) seconds: Duration,
    /// How many rows are there at the start of each round
    #[arg(long, default_value_t = targets::SIZED_ROWS)]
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
    pub(super) fn choose_from(&self, mut contenders: Vec<Contender>) -> Result<Vec<Contender>> {
        let known = Vec::from_iter(contenders.iter().map(|contender| contender.name));
        if let Some(name) = self.engines.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(format!("this build has no engine {name:?}, only {known:?}").into());
        }
        if !self.engines.is_empty() {
            contenders.retain(|contender| self.engines.iter().any(|name| name == contender.name));
        }
        Ok(contenders)
    }

    /// One for each work and thread count.
    pub(super) fn rounds_to_run(&self) -> Result<Vec<Round>> {
        let works = if self.work.is_empty() { Work::value_variants() } else { &self.work };
        let mut rounds = Vec::new();
        for &work in works {
            let mut counts = Vec::from_iter(self.threads.iter().map(|it| u64::from(it.get())));
            if counts.is_empty() {
                counts.extend(targets::ratios(work).iter().map(|&(threads, _)| threads));
            }
            for threads in counts {
                if self.rows < threads {
                    return Err(format!("{threads} threads need at least as many rows").into());
                }
                rounds.push(Round {
                    work,
                    threads,
                    preloaded: self.rows,
                    duration: self.seconds,
                    most_operations: u64::MAX,
                });
            }
        }
        Ok(rounds)
    }
}
