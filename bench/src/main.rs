//! Benchmarks and experiments. Times are medians of interleaved rounds: compare them by their
//! ratios within one run.

#[cfg(feature = "experiments")]
mod experiments;
mod ours;

use std::process::ExitCode;

use clap::Parser;
use latchwork_bench_job::engine::Contender;
use latchwork_bench_job::{Result, comparison};

#[cfg(feature = "peers")]
const PEERS: &[Contender] = latchwork_bench_peers::ALL;
#[cfg(not(feature = "peers"))]
const PEERS: &[Contender] = &[];

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Inserts, lookups and updates against SQLite, redb, LMDB and fjall
    Peers(comparison::Arguments),
    #[cfg(feature = "experiments")]
    #[command(flatten)]
    Experiment(experiments::Command),
}

fn run(command: Command) -> Result {
    match command {
        Command::Peers(arguments) => comparison::run(&arguments, ours::CONTENDER, PEERS),
        #[cfg(feature = "experiments")]
        Command::Experiment(command) => {
            experiments::run(command).map_err(|error| error.to_string().into())
        }
    }
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
