//! Latchwork against other engines: each work, at each thread count, with each kind of settings.

mod arguments;
mod case;
mod entrants;
mod json;
mod process;
mod progress;
mod results;
mod runner;
mod schedule;
mod tables;
mod targets;

use std::time::Instant;

use crate::Result;
pub use arguments::Arguments;
use results::Results;
use runner::Runner;

/// Compares the engine named `ours`, for which this program must be a [`worker`](crate::worker),
/// with the peers. A missed target or a peer's failure is only reported. A failure of ours is an
/// error, once the other cases have run.
pub fn run(arguments: &Arguments, ours: &str) -> Result {
    let entrants = entrants::choose(ours, &arguments.engines)?;
    let cases = arguments.cases()?;
    let mut runner = Runner::new(arguments, &cases)?;
    let mut results = Results { rows: arguments.rows, cases: Vec::new(), sizes: Vec::new() };
    json::write(&results, arguments)?;
    let started = Instant::now();
    for (nth, &case) in (1..).zip(&cases) {
        let result = schedule::measure(case, &entrants, arguments, &mut runner);
        println!("\n{case} ({nth} of {}, at {} s)", cases.len(), started.elapsed().as_secs());
        progress::print(&result);
        results.cases.push(result);
        results.sizes.append(&mut runner.sizes);
        json::write(&results, arguments)?;
    }
    tables::print(&results);
    let failure = results.cases.iter().find_map(|it| Some((it.case, it.ours()?.failure.as_ref()?)));
    failure.map_or(Ok(()), |(case, cause)| Err(format!("{ours}, {case}: {cause}").into()))
}
