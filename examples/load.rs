//! Loads random keys into a hash index from several threads, through a pool smaller than the index.
//! Then it reopens the files, finds every key and checks the structure.
//!
//! ```text
//! cargo run --release --features internals --example load -- [KEYS [THREADS [DIRECTORY]]]
//! ```
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "not kernel code")]

use std::error::Error;
use std::ops::Range;
use std::process::ExitCode;
use std::time::Instant;

use latchwork::{Durability, HashConnection, HashIndex, Options, Store};

const POOL_BYTES: usize = 16 << 20;
const INDEX: u32 = 1;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn key_of(row: u64) -> [u8; 8] {
    fastrand::Rng::with_seed(row).u64(..).to_le_bytes()
}

/// Shares the rows out among the threads, each with its own connection.
fn in_parallel(
    index: &HashIndex,
    rows: Range<u64>,
    threads: usize,
    work: impl Fn(&mut HashConnection, u64) -> Outcome + Sync,
) -> Outcome {
    std::thread::scope(|scope| {
        let share = |thread| {
            let mut rows = rows.clone().skip(thread).step_by(threads);
            let work = &work;
            scope.spawn(move || {
                let mut connection = index.connect();
                rows.try_for_each(|row| work(&mut connection, row))?;
                Ok(connection.close()?)
            })
        };
        let workers: Vec<_> = (0..threads).map(share).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}

fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |place: usize, default| match arguments.get(place) {
        Some(text) => {
            text.parse().ok().filter(|&n| n > 0).ok_or(format!("{text:?} is not a positive number"))
        }
        None => Ok(default),
    };
    let keys = number(0, 2_000_000u64)?;
    let threads = number(1, 8)? as usize;
    let scratch = tempfile::tempdir()?;
    let path = arguments.get(2).map_or(scratch.path(), AsRef::as_ref);
    let options = Options::default().pool_bytes(POOL_BYTES).durability(Durability::Buffered);

    let started = Instant::now();
    let store = Store::open(path, &options)?;
    in_parallel(&store.create_hash_index(INDEX, 75)?, 0..keys, threads, |connection, row| {
        Ok(connection.insert(&key_of(row), row)?)
    })?;
    store.close()?;
    println!("loaded {keys} keys from {threads} threads in {:.1?}", started.elapsed());

    let started = Instant::now();
    let store = Store::open(path, &options)?;
    let mut index = store.hash_index(INDEX)?;
    in_parallel(&index, 0..keys, threads, |connection, row| {
        match connection.lookup(&key_of(row))?.contains(&row) {
            true => Ok(()),
            false => Err(format!("row {row} is lost").into()),
        }
    })?;
    println!("reopened and found every key in {:.1?}", started.elapsed());

    if let Some(damage) = index.check()?.iter().chain(&store.check_pool()).next() {
        return Err(damage.to_string().into());
    }
    let stats = index.stats()?;
    println!("the structure checks pass: {stats:?}");
    println!("index {} MiB, pool {} MiB", (stats.pages * 8192) >> 20, POOL_BYTES >> 20);
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
