//! Benchmarks and experiments. Times are medians of interleaved rounds: compare them by their
//! ratios within one run.

#[cfg(feature = "experiments")]
mod experiments;
mod isolation;
mod ours;
mod replay;
mod scale;
mod soak;

use std::process::ExitCode;

use clap::Parser;
use latchwork_bench_job::{Result, comparison, worker};

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Reads and writes against other embedded engines, which must first be built with
    /// `cargo build --release --package latchwork-bench-peers`
    Peers(comparison::Arguments),
    #[command(name = worker::SUBCOMMAND, hide = true)]
    Worker { request: String },
    /// Serializable transactions beside snapshot isolation
    Isolation(isolation::Arguments),
    /// A standby's rate of replay beside its primary's rate of writing
    Replay(replay::Arguments),
    /// Time and memory as the table grows, with a pool that holds all of it or a tenth
    Scale(scale::Arguments),
    #[command(hide = true)]
    ScaleCase(scale::Case),
    /// A mixed workload with a standby attached, and the writer killed at random
    Soak(soak::Arguments),
    #[command(hide = true)]
    SoakWriter(soak::Writer),
    #[cfg(feature = "experiments")]
    #[command(flatten)]
    Experiment(experiments::Command),
}

fn run(command: Command) -> Result {
    match command {
        Command::Peers(arguments) => comparison::run(&arguments, ours::CONTENDER.name),
        Command::Worker { request } => worker::serve(&request, &[ours::CONTENDER]),
        Command::Isolation(arguments) => isolation::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Scale(arguments) => scale::run(&arguments),
        Command::ScaleCase(case) => case.run(),
        Command::Soak(arguments) => soak::run(&arguments),
        Command::SoakWriter(writer) => writer.run(),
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
