//! The tables that `scale` prints.

use latchwork_bench_job::files::megabytes;
use latchwork_bench_job::work::{Operation, Work};
use latchwork_bench_job::{median, verdict};

use super::{Measured, Original, Pool};

const MAX_MIB_BEYOND_POOL: f64 = 64.0;
/// Constant time, with an allowance for noise.
const MAX_GROWTH_OF_OPENING: f64 = 2.0;

pub(super) fn openings(originals: &[Original], seconds: &[f64]) {
    println!("\n{:6} {:>9} {:>8} {:>10} {:>6}", "index", "rows", "MB", "ms to open", "growth");
    for (Original { index, rows, data_bytes, .. }, taken) in originals.iter().zip(seconds) {
        let size = megabytes(*data_bytes);
        let growth = taken / seconds[0];
        let verdict = verdict(growth <= MAX_GROWTH_OF_OPENING);
        println!("{index:6} {rows:9} {size:8.1} {:10.2} {growth:6.2} {verdict}", taken * 1e3);
    }
}

pub(super) fn heading() {
    println!(
        "\n{:14} {:5} {:>9} {:>8} {:>6} {:>8} {:>8} within pool + {MAX_MIB_BEYOND_POOL} MiB",
        "work", "pool", "rows", "ns a row", "growth", "pool MiB", "peak MiB"
    );
}

/// `rounds` has a list for each original.
pub(super) fn work(work: Work, pool: Pool, originals: &[Original], rounds: &[Vec<Measured>]) {
    let rows_per_transaction = match work.operation() {
        Operation::Insert { rows } => rows,
        Operation::Range { rows } => rows as u64,
        Operation::Transfer => 2,
        Operation::Lookup | Operation::Update | Operation::Mixed => 1,
    };
    let per_row =
        |it: &Measured| it.nanoseconds as f64 / (it.transactions * rows_per_transaction) as f64;
    let times = Vec::from_iter(rounds.iter().map(|rounds| median(rounds.iter().map(per_row))));
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let name = match pool {
        Pool::Whole => "whole",
        Pool::Tenth => "tenth",
    };
    for ((original, rounds), time) in originals.iter().zip(rounds).zip(&times) {
        let pool = mebibytes(pool.bytes(original.data_bytes) as u64);
        let peak = rounds.iter().map(|it| mebibytes(it.peak_resident_bytes)).fold(0.0, f64::max);
        let rows = original.rows;
        let growth = time / times[0];
        let verdict = verdict(peak <= pool + MAX_MIB_BEYOND_POOL);
        println!(
            "{work:14} {name} {rows:9} {time:8.0} {growth:6.2} {pool:8.1} {peak:8.1} {verdict}"
        );
    }
}
