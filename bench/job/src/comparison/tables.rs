//! The results, for people.

use super::results::Results;
use super::targets;
use crate::files::megabytes;
use crate::latency::Latency;
use crate::verdict;

pub(super) fn print(results: &Results) {
    print_details(results);
    print_sizes(results);
    print_rates(results);
    print_own_targets(results);
}

fn print_details(results: &Results) {
    println!("\nLatency in microseconds, spread of the rounds' rates, and work left after a round");
    println!("{:14} {:>7} {:14}{}  spread deferred", "work", "threads", "engine", Latency::HEADING);
    for case in &results.cases {
        let label = format!("{:14} {:7}", case.work, case.threads);
        for engine in &case.engines {
            let spread = engine.spread() * 100.0;
            let deferred = engine.deferred_seconds() * 1e3;
            let name = engine.name;
            let latency = &engine.latency;
            println!("{label} {name:14}{latency} {spread:6.0}% {deferred:5.0} ms");
            if let Some(latency) = case.across_checkpoints.as_ref().filter(|_| name == results.ours)
            {
                println!("{label} {:14}{latency}  {} samples", " checkpointing", latency.samples());
            }
        }
    }
}

fn print_sizes(results: &Results) {
    println!("\nMB on disk for {} rows", results.rows);
    println!("{:10} {:6} {:>15} {:>7}", "engine", "index", "table and index", "log");
    for it in &results.sizes {
        let [data, log] = [it.size.data_bytes, it.size.log_bytes].map(megabytes);
        println!("{:10} {:6} {data:15.1} {log:7.1}", it.engine, it.index);
    }
}

fn print_rates(results: &Results) {
    println!("\nThousands of transactions a second, and ours over the fastest peer's");
    print!("{:14} {:>7}", "work", "threads");
    for engine in results.cases.iter().take(1).flat_map(|case| &case.engines) {
        print!(" {:>9}", engine.name);
    }
    println!("  ratio target");
    let times = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
    for case in &results.cases {
        print!("{:14} {:7}", case.work, case.threads);
        for engine in &case.engines {
            print!(" {:9.1}", engine.rate() / 1e3);
        }
        let [ratio, target] = [case.ratio(results.ours), case.target()].map(times);
        println!(" {ratio:>6} {target:>6} {}", case.is_met(results.ours).map_or("", verdict));
    }
}

fn print_own_targets(results: &Results) {
    let targets = targets::own(results);
    if !targets.is_empty() {
        println!("\n{:34} {:>6} target", results.ours, "value");
    }
    for it in targets {
        println!("{:34} {:6.2} {:6.2} {}", it.what, it.value, it.target, verdict(it.is_met));
    }
}
