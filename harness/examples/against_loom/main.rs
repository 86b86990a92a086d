//! Measures `dpor` beside stock loom, both with no bound, on the same correct programs.
//!
//! ```text
//! cargo run --release -p latchwork-harness --example against_loom [FILTER]
//! ```
//!
//! It runs the programs whose names contain `FILTER`. The folder `programs` is compiled twice:
//! [`on_loom`] gives it loom's types, and [`on_facade`] gives it the facade's.

#![allow(clippy::duplicate_mod, reason = "each side compiles the same programs")]

mod measure;
mod on_facade;
mod on_loom;

use std::process::ExitCode;

use measure::Cost;

/// The programs on which loom takes longer than this count towards the geometric mean.
const LONG_SECONDS: f64 = 0.1;

/// A program's name and its body.
type Program = (&'static str, fn());

struct Row {
    name: &'static str,
    loom: Cost,
    dpor: Cost,
}

impl Row {
    /// How many times more CPU loom takes than `dpor`.
    fn ratio(&self) -> f64 {
        self.loom.seconds / self.dpor.seconds
    }

    fn print(&self) {
        let cells = |cost: &Cost| format!("{:>15} {:>10.2}", cost.executions, cost.seconds * 1e3);
        println!(
            "{:<16} {} {} {:>11.2}",
            self.name,
            cells(&self.loom),
            cells(&self.dpor),
            self.ratio()
        );
    }
}

fn main() -> ExitCode {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let pairs = on_loom::PROGRAMS.iter().zip(on_facade::PROGRAMS);
    let chosen: Vec<_> = pairs.filter(|((name, _), _)| name.contains(&filter)).collect();
    if chosen.is_empty() {
        eprintln!("No program's name contains `{filter}`.");
        return ExitCode::FAILURE;
    }

    println!(
        "{:<16} {:>15} {:>10} {:>15} {:>10} {:>11}",
        "program", "loom executions", "CPU ms", "dpor executions", "CPU ms", "loom / dpor"
    );
    let mut rows = Vec::new();
    for (&(name, loom_body), &(_, facade_body)) in chosen {
        let [loom, dpor] = measure::alternately([&|| on_loom::explore(loom_body), &|| {
            on_facade::explore(name, facade_body)
        }]);
        let row = Row { name, loom, dpor };
        row.print();
        rows.push(row);
    }
    print_summary(&rows);
    ExitCode::SUCCESS
}

fn print_summary(rows: &[Row]) {
    if let Some(worst) = rows.iter().min_by(|a, b| a.ratio().total_cmp(&b.ratio())) {
        println!("\nWorst ratio: {:.2}, on {}.", worst.ratio(), worst.name);
    }
    let long: Vec<_> = rows.iter().filter(|row| row.loom.seconds > LONG_SECONDS).collect();
    if !long.is_empty() {
        let count = long.len();
        let mean = (long.iter().map(|row| row.ratio().ln()).sum::<f64>() / count as f64).exp();
        println!(
            "Geometric mean of the {count} on which loom takes over {LONG_SECONDS} s: {mean:.2}."
        );
    }
}
