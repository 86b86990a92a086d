//! The job on other embedded engines. `latchwork-bench peers` starts this program as a worker.

mod canopydb;
mod fjall;
mod key_value;
mod lmdb;
mod redb;
mod sql;
mod sqlite;
mod surrealkv;
mod turso;

use std::process::ExitCode;

use latchwork_bench_job::engine::Contender;
use latchwork_bench_job::worker;

const PEERS: &[Contender] = &[
    sqlite::CONTENDER,
    redb::CONTENDER,
    lmdb::CONTENDER,
    fjall::CONTENDER,
    canopydb::CONTENDER,
    surrealkv::CONTENDER,
    turso::CONTENDER,
];

fn main() -> ExitCode {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [subcommand, request] if subcommand == worker::SUBCOMMAND => worker::serve(request, PEERS),
        _ => {
            eprintln!("This program is started by `cargo run --release -- peers`, in bench/.");
            ExitCode::FAILURE
        }
    }
}
