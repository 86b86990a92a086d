//! Weakens one synchronisation site at a time, and reruns the jobs that reach it.
//!
//! The gate first runs unweakened. That shows which jobs reach each site, and that they pass, so a
//! later failure is the weakening's doing.

mod finding;
pub(crate) mod loom_tests;
mod macro_body;
mod notes;
mod scanner;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use latchwork_facade::model::rules;

use crate::report;
use crate::report::output::{Passed, save, say};
use crate::run::minimise;
use crate::run::parallel::{in_parallel, workers};
use crate::run::suite::{Selection, Suite, TIME_LIMIT};
use crate::types::change::{Change, Place, Reached, Weakened};
use crate::types::job::{Checker, Job};
use crate::types::names::matching;
use crate::types::result::JobResult;
use crate::types::rules::{CPP20_WARNING, FALSE_ALARM_WARNING};
use crate::types::sources::Sources;
use crate::types::variant::Runs;
use finding::{Fate, Finding};
use notes::Notes;
use scanner::AuditedCall;

/// Failures that are the checker's complaints, and show nothing about the code's behaviour.
const NOT_KILLS: [&str; 6] = [
    "proved-nothing",
    "limit-exceeded",
    "not-deterministic",
    "too-many-steps",
    "too-many-actors",
    "abort",
];

#[derive(Default, clap::Args)]
pub(crate) struct Request {
    /// Only the sites whose file, line or function contains this
    filter: Option<String>,
    /// Try only the scenarios whose names contain this
    #[arg(long, value_name = "FILTER")]
    scenarios: Option<String>,
    /// Jobs to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Also write the sites as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// For each weakening that was reached, the jobs in which it could matter, cheapest first.
type Reach = BTreeMap<Weakened, Vec<Job>>;

/// One change to one site. `call` is `None` if only a run found it.
struct Trial<'a> {
    weakened: Weakened,
    call: Option<&'a AuditedCall>,
    jobs: Option<&'a [Job]>,
}

fn name(place: &Place, call: Option<&AuditedCall>) -> String {
    format!("{place} {}", call.map_or("", |call| &call.function))
}

impl Suite {
    /// Passes if every weakening is killed, or is kept for a recorded reason.
    pub(crate) fn audit(&self, request: &Request) -> Passed {
        let sources = self.sources.as_ref().ok_or("this suite names no sources to audit")?;
        let calls = sources.scan()?;
        let notes = sources.read_notes()?;
        let filter = request.filter.as_deref().unwrap_or_default();
        let names: Vec<_> = calls.iter().map(|call| name(&call.place, Some(call))).collect();
        matching("site", filter, &names, String::as_str)?;
        request.json.iter().try_for_each(|path| save(path, ""))?;
        let Some(mut reach) = self.survey(request, sources)? else { return Ok(false) };
        reach.retain(|weakened, _| sources.include(&weakened.place.file));

        let mut trials = trials(&calls, &reach, &notes);
        trials.retain(|trial| name(&trial.weakened.place, trial.call).contains(filter));
        let mut findings = Vec::new();
        let judge = |trial: &Trial<'_>| Finding::new(trial, self.attack(trial, sources), &notes);
        in_parallel(&trials, workers(request.jobs), judge, |finding| {
            say(&finding.row());
            findings.push(finding);
        });
        request.json.iter().try_for_each(|path| save(path, &finding::json(&findings)))?;

        // Only a whole audit can tell that a note has nothing left to explain.
        let is_whole = request.filter.is_none() && request.scenarios.is_none();
        let stale = if is_whole { stale_notes(&notes, &calls, &trials, &findings) } else { vec![] };
        stale.iter().for_each(|complaint| say(&report::printable(complaint)));
        say(&finding::summary(&findings));
        let killed = findings.iter().filter(|it| it.is_killed()).count();
        let min_percent = notes.min_killed_percent;
        let is_too_few = is_whole && killed * 100 < findings.len() * usize::from(min_percent);
        if is_too_few {
            say(&format!("that is below the {min_percent}% that the notes ask for"));
        }
        Ok(!is_too_few && stale.is_empty() && findings.iter().all(Finding::passes))
    }

    /// `None` if a job fails as it is.
    fn survey(&self, request: &Request, sources: &Sources) -> Result<Option<Reach>, String> {
        let selection = Selection { filter: request.scenarios.as_deref(), ..Selection::default() };
        let mut jobs = self.jobs(&selection, Runs::InGate)?;
        jobs.retain(|job| job.variant.is_none() && job.checker != Checker::Threads);
        if request.scenarios.is_none() {
            let left_out = sources.left_out_scenarios;
            jobs.retain(|job| !left_out.iter().any(|prefix| job.scenario.starts_with(prefix)));
        }
        say(&format!("running {} jobs as they are, to see which sites they reach", jobs.len()));
        let mut surveys = Vec::new();
        let mut failures = Vec::new();
        let run = |job: &Job| {
            (job.clone(), minimise::run(self, &Job { surveys: true, ..job.clone() }, TIME_LIMIT))
        };
        in_parallel(&jobs, workers(request.jobs), run, |(job, result)| match result.survey {
            Some(survey) => surveys.push((job, survey)),
            None => failures.push(result),
        });
        if !failures.is_empty() {
            failures.iter().for_each(|it| say(&report::failure_text(it, self.command)));
            say("nothing was audited: these jobs fail with nothing weakened");
            return Ok(None);
        }
        surveys.sort_by_key(|(_, survey)| survey.steps);
        let mut reach = Reach::new();
        for (job, survey) in surveys {
            for Reached { place, change, could_matter } in survey.reached {
                let jobs = reach.entry(Weakened { place, change }).or_default();
                jobs.extend((could_matter && jobs.last() != Some(&job)).then(|| job.clone()));
            }
        }
        Ok(Some(reach))
    }

    fn attack(&self, trial: &Trial<'_>, sources: &Sources) -> Fate {
        let Some(jobs) = trial.jobs else { return Fate::Unreached };
        let weakened = |job: &Job| Job {
            weakened: Some(trial.weakened.clone()),
            // The facade noticing a weakening is no kill.
            allowed_rules: rules::ALL.map(str::to_owned).into(),
            ..job.clone()
        };
        let mut results = jobs.iter().map(|job| minimise::run(self, &weakened(job), TIME_LIMIT));
        let killer = results.find(|result| is_kill(result, sources));
        killer.map_or(Fate::Survived { jobs: jobs.len() }, |result| Fate::Killed(result.into()))
    }
}

/// A panic counts only if the audited code raised it, and what may be a false alarm never does.
fn is_kill(result: &JobResult, sources: &Sources) -> bool {
    result.violation.as_ref().is_some_and(|broken| {
        let panicked_in =
            broken.message.strip_prefix("panicked at ").and_then(|it| it.split_once(':'));
        !NOT_KILLS.contains(&&*broken.rule)
            && ![FALSE_ALARM_WARNING, CPP20_WARNING].iter().any(|it| broken.message.contains(it))
            && panicked_in.is_none_or(|(file, _)| sources.include(file))
    })
}

fn trials<'a>(calls: &'a [AuditedCall], reach: &'a Reach, notes: &Notes) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    for call in calls {
        for &change in &call.changes {
            let weakened = Weakened { place: call.place.clone(), change };
            let jobs = reach.get(&weakened).map(Vec::as_slice);
            // Only a run can tell whether a latch that is generic over its mode is exclusive here.
            let is_doubtful = change == Change::ShareLock
                || notes.not_a_site.iter().any(|note| note.is_about(call, change));
            if jobs.is_some() || !is_doubtful {
                trials.push(Trial { weakened, call: Some(call), jobs });
            }
        }
    }
    for (weakened, jobs) in reach {
        let call = calls.iter().find(|call| call.place == weakened.place);
        // A run cannot tell a mutex, which has no shared mode, from a latch.
        let is_covered = call.is_some_and(|call| {
            call.changes.contains(&weakened.change) || weakened.change == Change::ShareLock
        });
        if !is_covered {
            trials.push(Trial { weakened: weakened.clone(), call, jobs: Some(jobs) });
        }
    }
    trials.sort_by(|a, b| a.weakened.cmp(&b.weakened));
    trials
}

fn stale_notes(
    notes: &Notes,
    calls: &[AuditedCall],
    trials: &[Trial<'_>],
    findings: &[Finding],
) -> Vec<String> {
    let survivors = || {
        let survivors = trials.iter().zip(findings).filter(|(_, finding)| finding.has_survived());
        survivors.filter_map(|(trial, _)| Some((trial.call?, trial.weakened.change)))
    };
    let sites = || calls.iter().flat_map(|call| call.changes.iter().map(move |&it| (call, it)));
    let kept = notes.kept.iter().filter(|note| !survivors().any(|it| note.is_about(it.0, it.1)));
    let others =
        notes.not_a_site.iter().filter(|note| !sites().any(|it| note.is_about(it.0, it.1)));
    kept.chain(others)
        .map(|note| format!("remove the note on {note}: it explains nothing"))
        .collect()
}
