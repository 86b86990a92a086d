//! Measures the gate, on wrong changes to the kernel that nobody wrote a scenario for.
//!
//! | Module | Job |
//! |---|---|
//! | `expressions`, `logic`, `mistakes` | The three sources of mutants |
//! | `builds` | Builds many mutants at once, each behind a switch |
//! | `trials`, `hunt` | Run the tests, and find which mutants they catch |

mod builds;
mod expressions;
mod hunt;
mod logic;
mod mistakes;
mod trials;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use latchwork_mutants::mutant::Mutant;
use latchwork_mutants::tree::{Tree, checkout};
use serde::{Deserialize, Serialize};

use hunt::Hunt;
use trials::Test;

/// Runs the gate and the properties on a seeded sample of the kernel's mutants.
#[derive(Parser)]
#[command(after_help = "Exit status: 0 all were caught; 1 some were missed; 2 it could not run.")]
struct Arguments {
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many viable mutants to take from cargo-mutants
    #[arg(long, value_name = "N", default_value_t = 60)]
    count: u16,
    /// How many viable logic mutations to take besides
    #[arg(long, value_name = "N", default_value_t = 0)]
    logic: u16,
    /// Take the mistakes in this list instead, and run only the jobs of `cargo verify`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "count", "logic"])]
    mistakes: Vec<PathBuf>,
    /// Leave out the mutants in this earlier report
    #[arg(long, value_name = "FILE")]
    except: Vec<PathBuf>,
    /// Take only the mutants that this earlier report missed
    #[arg(long, value_name = "FILE")]
    missed_in: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    tests: Vec<String>,
    /// Arm one mutant at a time, which is slower, so that none can mask another
    #[arg(long)]
    singly: bool,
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
fn in_parallel<Item: Sync>(
    items: &[Item],
    work: impl Fn(&Item) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(items.iter());
    let next = || queue.lock().expect("it cannot panic").next();
    let give_up = |_: &anyhow::Error| while next().is_some() {};
    std::thread::scope(|scope| {
        let worker = || std::iter::from_fn(next).try_for_each(&work).inspect_err(give_up);
        let cores = std::thread::available_parallelism()?.get();
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("it does not panic"))
    })
}

impl Arguments {
    /// Applies `--except` and `--missed-in`.
    fn filter(&self, mut mutants: Vec<Mutant>) -> Result<Vec<Mutant>> {
        for report in &self.except {
            let keys = BTreeSet::from_iter(read_report(report)?.into_iter().map(|it| it.key));
            mutants.retain(|mutant| !keys.contains(&mutant.key));
        }
        if let Some(report) = &self.missed_in {
            let missed = read_report(report)?.into_iter().filter(|it| it.caught_by.is_none());
            let keys = BTreeSet::from_iter(missed.map(|it| it.key));
            mutants.retain(|mutant| keys.contains(&mutant.key));
        }
        Ok(mutants)
    }

    fn mutants(&self, checkout: &Path, tree: &Tree) -> Result<Vec<Mutant>> {
        let mut mutants = Vec::new();
        for path in &self.mistakes {
            let read = || mistakes::parse(&std::fs::read_to_string(path)?, &tree.sources);
            mutants.extend(read().with_context(|| format!("cannot use {}", path.display()))?);
        }
        if !self.mistakes.is_empty() {
            return self.filter(mutants);
        }
        let mut sample = |source: &str, mut all: Vec<Mutant>, count: u16| {
            println!("drawing {count} of {} {source}", all.len());
            fastrand::Rng::with_seed(self.seed).shuffle(&mut all);
            mutants.extend(builds::viable(tree, self.filter(all)?, count.into())?);
            anyhow::Ok(())
        };
        if self.count > 0 {
            sample("mutants", expressions::list(checkout, &tree.sources)?, self.count)?;
        }
        if self.logic > 0 {
            sample("logic mutations", logic::list(&tree.sources)?, self.logic)?;
        }
        Ok(mutants)
    }

    fn tests(&self, tree: &Tree) -> Result<Vec<Test>> {
        let mut tests = Vec::new();
        for program in builds::test_programs(tree, self.mistakes.is_empty())? {
            tests.extend(trials::tests_in(&program)?);
        }
        let is_named = |test: &Test| self.tests.iter().any(|text| test.name.contains(text));
        tests.retain(|test| self.tests.is_empty() || is_named(test));
        tests.sort_by_key(|test| test.kind);
        Ok(tests)
    }
}

fn run(arguments: &Arguments) -> Result<bool> {
    let checkout = checkout()?;
    let tree = Tree::copy(checkout, "mutants")?;
    let mutants = arguments.mutants(checkout, &tree)?;
    ensure!(!mutants.is_empty(), "no mutant is left to try");
    println!("building {} mutants", mutants.len());
    builds::weave(&tree, &mutants)?;
    let tests = arguments.tests(&tree)?;
    ensure!(!tests.is_empty(), "there are no tests");
    println!("running {} tests", tests.len());

    let hunt = Hunt::new(&mutants);
    let numbers = Vec::from_iter(0..mutants.len());
    in_parallel(&tests, |test| {
        let mut groups = numbers.chunks(if arguments.singly { 1 } else { numbers.len() });
        groups.try_for_each(|group| hunt.try_test(&test.name, group, &|armed| test.run(armed)))
    })?;

    let mut findings = Vec::new();
    for (number, Mutant { name, key, .. }) in mutants.iter().cloned().enumerate() {
        findings.push(Finding { name, key, caught_by: hunt.caught_by(number) });
    }
    let missed = Vec::from_iter(findings.iter().filter(|finding| finding.caught_by.is_none()));
    missed.iter().for_each(|finding| println!("missed  {}", finding.name));
    println!("{} of {} caught", findings.len() - missed.len(), findings.len());
    if let Some(path) = &arguments.json {
        std::fs::write(path, serde_json::to_string_pretty(&findings)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(missed.is_empty())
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
