//! Mutation testing that fits two cores.
//!
//! cargo-mutants chooses the mutants. On its own it would build the kernel once for each, and run
//! every test. Here the whole sample is built once, each mutant behind a switch, and a mutant is
//! given only the tests that reach it, quickest first, until one fails.

mod list;
mod tree;
mod trials;
mod weave;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::{Deserialize, Serialize};

use list::Mutant;
use tree::Tree;
use trials::{Ending, Passed};

/// Runs the gate and the properties on a seeded sample of the kernel's mutants.
#[derive(Parser)]
#[command(after_help = "Exit status: 0 all were caught; 1 some were missed; 2 it could not run.")]
struct Arguments {
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many viable mutants to take
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Leave out the mutants in this earlier report
    #[arg(long, value_name = "FILE")]
    except: Vec<PathBuf>,
    /// Take only the mutants that this earlier report missed
    #[arg(long, value_name = "FILE")]
    missed_in: Option<PathBuf>,
    /// Count a mutant as missed once it has passed this much testing
    #[arg(long, value_name = "SECONDS")]
    patience: Option<u64>,
    /// Also write a report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    name: String,
    key: String,
    /// The test that failed or hung.
    caught_by: Option<String>,
}

fn read_report(path: &Path) -> Result<Vec<Finding>> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read the report {}", path.display()))
}

/// With one thread for each core.
fn in_parallel<'a, Item: Sync, Done: Send>(
    items: &'a [Item],
    work: impl Fn(&'a Item) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    let queue = Mutex::new(items.iter());
    let next = || queue.lock().expect("it cannot panic").next();
    let give_up = |_: &anyhow::Error| while next().is_some() {};
    std::thread::scope(|scope| {
        let worker =
            || std::iter::from_fn(next).map(&work).collect::<Result<Vec<_>>>().inspect_err(give_up);
        let cores = std::thread::available_parallelism()?.get();
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        let done = workers.into_iter().map(|worker| worker.join().expect("it does not panic"));
        Ok(done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

fn candidates(tree: &Tree, arguments: &Arguments) -> Result<Vec<Mutant>> {
    let (mut mutants, left_out) = list::list(&tree.path)?;
    let count = mutants.len();
    println!("{count} mutants, and {left_out} more in constants or `impl Trait` results left out");
    fastrand::Rng::with_seed(arguments.seed).shuffle(&mut mutants);
    for report in &arguments.except {
        let keys = BTreeSet::from_iter(read_report(report)?.into_iter().map(|it| it.key));
        mutants.retain(|mutant| !keys.contains(&mutant.key));
    }
    if let Some(report) = &arguments.missed_in {
        let missed = read_report(report)?.into_iter().filter(|it| it.caught_by.is_none());
        let keys = BTreeSet::from_iter(missed.map(|it| it.key));
        mutants.retain(|mutant| keys.contains(&mutant.key));
    }
    Ok(mutants)
}

fn hunt(
    mutant: &Mutant,
    number: usize,
    tests: &[Passed<'_>],
    patience: Duration,
) -> Result<Finding> {
    let (mut spent, mut tried, mut caught_by) = (Duration::ZERO, 0, None);
    let reaching = Vec::from_iter(tests.iter().filter(|test| test.reaches.contains(&number)));
    // A property tries far more inputs than a scenario does, so each kind gets its turn.
    let (mut scenarios, mut properties): (Vec<&Passed<'_>>, Vec<_>) =
        reaching.iter().rev().partition(|it| it.test.name.contains('/'));
    let mut spent_on_properties = Duration::ZERO;
    while caught_by.is_none() && spent < patience {
        let is_their_turn = spent_on_properties * 2 < spent && !properties.is_empty();
        let is_property = is_their_turn || scenarios.is_empty();
        let Some(passed) = if is_property { &mut properties } else { &mut scenarios }.pop() else {
            break;
        };
        caught_by = match passed.run_armed(number)? {
            Ending::Passed => None,
            Ending::Failed => Some(passed.test.name.clone()),
            Ending::Hung => Some(format!("{}, which hung", passed.test.name)),
        };
        (spent, tried) = (spent + passed.took, tried + 1);
        spent_on_properties += passed.took * u32::from(is_property);
    }
    match &caught_by {
        Some(test) => println!("caught  {}  by {test}", mutant.name),
        None => println!("missed  {}  by {tried} of {} that reach it", mutant.name, reaching.len()),
    }
    Ok(Finding { name: mutant.name.clone(), key: mutant.key.clone(), caught_by })
}

fn run(arguments: &Arguments) -> Result<bool> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("it is in the workspace");
    let tree = Tree::copy(checkout, &checkout.join("target/mutants"))?;
    let mutants = candidates(&tree, arguments)?;
    let sample = tree.take_viable(&mutants, arguments.count.into())?;
    let drawn = sample.last().context("no viable mutant is left to try")? + 1;
    println!("building {} viable mutants, of {drawn} drawn", sample.len());
    let programs = tree.build_tests()?;
    let tests = programs.iter().map(|program| trials::tests_in(program));
    let tests = Vec::from_iter(tests.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    ensure!(!tests.is_empty(), "there are no tests");
    println!("running {} tests with no mutant armed, to see which reach each", tests.len());
    let mut passed = in_parallel(&tests, trials::Test::run_unarmed)?;
    // A seeded bug can go missed for a slight reason, so those tests come last.
    passed.sort_by_key(|passed| (passed.test.name.starts_with("bug::"), passed.took));

    let patience = arguments.patience.map_or(Duration::MAX, Duration::from_secs);
    let findings =
        in_parallel(&sample, |&number| hunt(&mutants[number], number, &passed, patience))?;
    let caught = findings.iter().filter(|finding| finding.caught_by.is_some()).count();
    println!("{caught} of {} caught, with seed {}", findings.len(), arguments.seed);
    if let Some(path) = &arguments.json {
        std::fs::write(path, serde_json::to_string_pretty(&findings)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(caught == findings.len())
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(are_all_caught) => ExitCode::from(u8::from(!are_all_caught)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
