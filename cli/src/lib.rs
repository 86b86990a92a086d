//! The `latchwork` command. It is a library only for its binary and for fuzzing, and promises nothing.

mod args;
mod commands;
mod import;
mod names;
mod open;
mod output;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use args::{Command, Wal};
use commands::{change, column, inspect, query, salvage, ship, stats};
#[doc(hidden)]
pub use import::read_rows;

#[doc(hidden)]
pub fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(usage) => return output::usage(&usage),
    };
    match run(command) {
        Err(error) if !is_closed_pipe(&error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Import(args) => import::run(&args),
        Command::Index(args) => change::index(&args),
        Command::Column(args) => column::run(&args),
        Command::Query(args) => query::run(&args),
        Command::Update { database, table, set, filter, order, json } => {
            change::update(&database, &query::of(&table, filter.as_deref(), &order), &set, json)
        }
        Command::Delete { database, table, filter, order } => {
            change::delete(&database, &query::of(&table, Some(&filter), &order))
        }
        Command::Vacuum(database) => change::vacuum(&database),
        Command::Compact(database) => change::compact(&database),
        Command::Drop { database, name } => change::drop_named(&database, &name),
        Command::Check(database) => inspect::check(&database),
        Command::Stats { database, json, snapshot: true } => stats::snapshot(&database.path, json),
        Command::Stats { database, json, snapshot: false } => stats::run(&database, json),
        Command::Page { database, name, number } => inspect::page(&database, &name, number),
        Command::Wal(Wal::Dump { db }) => inspect::dump_log(&db),
        Command::Backup { db, dest } => ship::backup(&db, &dest),
        Command::Salvage { db, dest } => salvage::run(&db, &dest),
        Command::Wal(Wal::Send { db, from, follow }) => ship::send(&db, from, follow),
        Command::Standby(database) => ship::standby(&database),
        Command::Promote(database) => ship::promote(&database),
        Command::Completions { shell } => {
            // It panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "latchwork", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
