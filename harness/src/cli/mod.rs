//! The command line. Its flags and exit statuses are a contract with users' scripts.

mod trials;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde_json::json;

use crate::audit;
use crate::report;
use crate::report::Steps;
use crate::report::github::Annotations;
use crate::report::output::{Passed, Render, save, say};
use crate::run::parallel::{in_parallel, workers};
use crate::run::suite::{Selection, Suite, TIME_LIMIT};
use crate::run::{child, minimise};
use crate::types::job::{Checker, Focus, Job};
use crate::types::result::JobResult;
use crate::types::token::{Token, fingerprint};
use crate::types::variant::Runs;

/// Explores the schedules of concurrent code, and gives a verdict or a counterexample.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit status: 0 all passed; 1 something did not; 2 wrong usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: RunArguments,
}

#[derive(Subcommand)]
enum Command {
    /// Run the scenarios (the default)
    Run(RunArguments),
    /// Describe each scenario, seeded bug and variant
    List {
        /// Also write the list as JSON
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Arm each seeded bug in turn, and see whether it is caught
    Bugs {
        /// Only the bugs whose names contain this
        filter: Option<String>,
        #[command(flatten)]
        batch: Batch,
    },
    /// Run one recorded execution again, and print its steps
    Replay {
        /// It may be in pieces, as a mail leaves it
        #[arg(required = true)]
        token: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Weaken each ordering, lock and disk sync in turn, and see whether a scenario notices
    Audit(audit::Request),
}

#[derive(Args)]
struct RunArguments {
    /// Only the scenarios whose names contain this
    filter: Option<String>,
    /// Only this checker
    #[arg(long, value_name = "NAME", value_parser = checker_parser())]
    checker: Option<Checker>,
    /// Arm a seeded bug; with no filter, run the scenario that catches it
    #[arg(long, value_name = "NAME")]
    bug: Option<String>,
    /// Higher bounds, no focus, and more actors, programs and seeds
    #[arg(long)]
    deep: bool,
    /// Allow preemption at every object
    #[arg(long)]
    no_focus: bool,
    /// Preempt wherever the actors conflict, even in a scenario that has a focus
    #[arg(long, conflicts_with = "no_focus")]
    auto_focus: bool,
    /// Seeds the samples, the generated programs, and the writes that survive a crash
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Run another design through the scenarios that it inherits
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Use this bound in place of each scenario's own
    #[arg(long, value_name = "K")]
    preemptions: Option<u8>,
    /// Explore past a house rule, such as lock-order
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    #[command(flatten)]
    batch: Batch,
}

#[derive(Args)]
struct Batch {
    /// Stop at the first failure, and start the jobs that are likeliest to fail first
    #[arg(long)]
    fail_fast: bool,
    /// Jobs to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run every Nth job, starting with the Kth
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// End a job as incomplete after this long
    #[arg(long, value_name = "SECONDS", default_value_t = TIME_LIMIT.as_secs())]
    time_limit: u64,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Output {
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Print every step of a counterexample, and fold none
    #[arg(long)]
    all_steps: bool,
    /// Also write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the results as DIR/index.html
    #[arg(long, value_name = "DIR")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A table, and then the counterexamples
    Text,
    /// Paragraphs of 72 columns, for a mailing list
    Mail,
}

fn checker_parser() -> impl TypedValueParser<Value = Checker> {
    let names = Checker::ALL.map(|(_, name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names).map(|name| Checker::named(&name).expect("it is listed"))
}

fn parse_shard(text: &str) -> Result<(usize, usize), String> {
    let numbers = text.split_once('/').and_then(|(k, n)| Some((k.parse().ok()?, n.parse().ok()?)));
    numbers.filter(|(k, n)| (1..=*n).contains(k)).ok_or("expected K/N with 1 <= K <= N".into())
}

impl Output {
    fn steps(&self) -> Steps {
        if self.all_steps { Steps::All } else { Steps::Folded }
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, Render)> {
        let html = self.html.as_ref().map(|folder| folder.join("index.html"));
        let files: [(_, Render); 3] = [
            (self.json.clone(), report::json),
            (self.junit.clone(), report::junit),
            (html, report::html),
        ];
        files.into_iter().filter_map(|(path, render)| Some((path?, render)))
    }

    /// So that a bad path shows before the work, and no old verdict outlives a kill.
    fn empty_files(&self) -> Result<(), String> {
        self.files().try_for_each(|(path, _)| save(&path, ""))
    }

    fn write_files(&self, results: &[JobResult], suite: &Suite) -> Result<(), String> {
        self.files().try_for_each(|(path, render)| save(&path, &render(results, suite)))
    }

    /// Whether a person will see this result's counterexample.
    fn shows(&self, result: &JobResult) -> bool {
        !result.verdict.passes() || self.format == Format::Mail || self.html.is_some()
    }
}

fn refuse(mistake: &str) -> ExitCode {
    eprintln!("error: {}", report::printable(mistake));
    ExitCode::from(2)
}

/// Whether [`Suite::main`] takes these arguments, which start with the program's name.
fn is_valid(words: &[OsString]) -> bool {
    Arguments::try_parse_from(words).is_ok()
}

impl Suite {
    /// The `main` of a verifying program.
    pub fn main(self) -> ExitCode {
        child::serve_if_child(&self);
        self.run_command(std::env::args_os().collect())
    }

    fn run_command(self, words: Vec<OsString>) -> ExitCode {
        let arguments = Arguments::parse_from(words);
        let passed = match arguments.command.unwrap_or(Command::Run(arguments.run)) {
            Command::Run(arguments) => self.run(arguments),
            Command::List { json } => self.list(json.as_deref()),
            Command::Bugs { filter, batch } => self
                .bug_jobs(&filter.unwrap_or_default())
                .and_then(|jobs| self.run_batch(jobs, &batch, |result| self.judge_catch(result))),
            Command::Replay { token, output } => self.replay(&token.concat(), &output),
            Command::Audit(request) => self.audit(&request),
        };
        passed.map_or_else(|mistake| refuse(&mistake), |passed| u8::from(!passed).into())
    }

    fn run(&self, arguments: RunArguments) -> Passed {
        let mut jobs = self.jobs(
            &Selection {
                filter: arguments.filter.as_deref(),
                checker: arguments.checker,
                bug: arguments.bug.as_deref(),
                variant: arguments.variant.as_deref(),
                is_deep: arguments.deep,
            },
            Runs::InGate,
        )?;
        let focus = match (arguments.no_focus, arguments.auto_focus) {
            (true, _) => Focus::Everywhere,
            (false, true) => Focus::Automatic,
            (false, false) => Focus::Declared,
        };
        for job in &mut jobs {
            job.seed = arguments.seed;
            job.preemptions = arguments.preemptions;
            job.focus = focus;
            job.allowed_rules.extend_from_slice(&arguments.allow);
            self.validate(job)?;
        }
        if arguments.deep {
            jobs = jobs.into_iter().flat_map(|job| self.deepened(job)).collect();
        } else {
            jobs = jobs.into_iter().flat_map(|job| self.with_focus_check(job)).collect();
        }
        self.run_batch(jobs, &arguments.batch, |result| result)
    }

    fn run_batch(
        &self,
        jobs: Vec<Job>,
        batch: &Batch,
        judge: impl Fn(JobResult) -> JobResult + Sync,
    ) -> Passed {
        let (shard, shards) = batch.shard.unwrap_or((1, 1));
        let count = jobs.len();
        let mut jobs: Vec<_> = jobs.into_iter().skip(shard - 1).step_by(shards).collect();
        if jobs.is_empty() {
            return Err(format!("shard {shard}/{shards} is empty: there are only {count} jobs"));
        }
        if batch.fail_fast {
            self.order_to_fail_early(&mut jobs);
        } else {
            self.order_by_length(&mut jobs);
        }
        let output = &batch.output;
        let time_limit = Duration::from_secs(batch.time_limit);
        output.empty_files()?;
        // A bug that cannot be armed must not pass for a job that has failed.
        jobs.iter().try_for_each(|job| self.program_for(job).map(drop))?;

        let annotations = Annotations::begin(say);
        let table = report::Table::new(&jobs);
        let progress = report::Progress::new(jobs.len());
        if output.format == Format::Text {
            say(&table.heading());
        }
        let is_stopping = AtomicBool::new(false);
        // A job that another's failure ends, or keeps from starting, has no verdict.
        let run = |&(number, job): &(usize, &Job)| {
            if is_stopping.load(Relaxed) {
                return None;
            }
            let mut was_stopped = false;
            let result = child::run_watched(self, job, time_limit, |executions| {
                progress.running(number, job, executions);
                was_stopped = is_stopping.load(Relaxed);
                !was_stopped
            });
            let result = (!was_stopped).then(|| judge(result)).map(|result| {
                is_stopping.fetch_or(batch.fail_fast && !result.verdict.passes(), Relaxed);
                match output.shows(&result) {
                    true => minimise::minimised(self, job, result, time_limit),
                    false => result,
                }
            });
            progress.ended(number);
            result
        };
        let numbered = Vec::from_iter(jobs.iter().enumerate());
        let mut results = Vec::new();
        in_parallel(&numbered, workers(batch.jobs), run, |result| {
            let Some(result) = result else { return };
            let text = match output.format {
                Format::Text => table.row(&result),
                Format::Mail => report::mail(&result, self, output.steps()),
            };
            progress.make_way(|| say(&text));
            results.push(result);
        });
        drop(progress);
        let closing = match output.format {
            Format::Text => report::closing_text(&results, self.command, output.steps()),
            Format::Mail => report::tally(&results),
        };
        match jobs.len() - results.len() {
            0 => say(&closing),
            skipped => say(&format!("{closing}, {skipped} skipped by --fail-fast")),
        }
        if let Some(annotations) = annotations {
            say(&annotations.end(&results, self.command));
        }
        output.write_files(&results, self)?;
        Ok(results.iter().all(|result| result.verdict.passes()))
    }

    fn list(&self, json: Option<&Path>) -> Passed {
        let sections: [(_, Vec<_>); 3] = [
            ("scenarios", self.scenarios.iter().map(|s| (s.name, s.about)).collect()),
            ("bugs", self.bugs.iter().map(|bug| (bug.name, bug.about)).collect()),
            ("variants", self.variants.iter().map(|v| (v.name, v.about)).collect()),
        ];
        let mut listing = json!({});
        for (title, entries) in sections {
            let width = entries.iter().map(|(name, _)| name.len()).max();
            if let Some(width) = width {
                say(&format!("{title}:"));
                entries.iter().for_each(|(name, about)| say(&format!("  {name:width$}  {about}")));
            }
            let described =
                entries.iter().map(|(name, about)| json!({"name": name, "about": about}));
            listing[title] = described.collect();
        }
        json.iter().try_for_each(|path| save(path, &format!("{listing:#}\n")))?;
        Ok(true)
    }

    /// Tokens record failures, so a replay never passes: it fails the same way or is refused.
    fn replay(&self, token: &str, output: &Output) -> Passed {
        let mut token: Token = token.parse()?;
        self.validate(&token.job)
            .map_err(|why| format!("the token comes from other code: {why}"))?;
        token.job.variant =
            token.job.variant.take().or(self.implied_variant(&token.job).map(str::to_owned));
        output.empty_files()?;
        self.program_for(&token.job)?;
        let result = minimise::run(self, &token.job, TIME_LIMIT);
        let found = result.violation.as_ref().map(|found| fingerprint(&found.rule, &found.steps));
        if found != Some(token.fingerprint) {
            let cause = match token.job.checker {
                Checker::Threads => "real threads cannot be made to repeat a schedule",
                _ => "the token comes from other code",
            };
            let rerun = result.command(self.command);
            return Err(format!("the recorded failure did not recur: {cause}. Run `{rerun}`"));
        }
        let annotations = Annotations::begin(say);
        say(&match output.format {
            Format::Text => report::counterexample(&result, self.command, output.steps()),
            Format::Mail => report::mail(&result, self, output.steps()),
        });
        let results = [result];
        if let Some(annotations) = annotations {
            say(&annotations.end(&results, self.command));
        }
        output.write_files(&results, self)?;
        Ok(false)
    }
}
