//! A named collection of scenarios, seeded bugs and variants, and the jobs that follow from it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use latchwork_facade::model::rules as house_rules;

use crate::types::bug::Bug;
use crate::types::job::{Checker, Focus, Job};
use crate::types::limit::Limit;
use crate::types::names::{find, matching, plain_name};
use crate::types::result::{About, JobResult, Verdict};
use crate::types::rules::{self, DATA_RACE};
use crate::types::scenario::Scenario;
use crate::types::sources::Sources;
use crate::types::token::Token;
use crate::types::variant::{Runs, Variant};

/// Ends a runaway job. Verdicts never depend on it: reaching it is `incomplete`.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(900);

/// Scenarios, seeded bugs and variants, which [`main`](Self::main) or
/// [`test_main`](Self::test_main) runs.
///
/// Their names may hold letters, digits, `/`, `-` and `_`. Adding a bad or repeated one panics.
#[derive(Clone)]
pub struct Suite {
    pub(crate) command: &'static str,
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) bugs: Vec<Bug>,
    pub(crate) variants: Vec<Variant>,
    pub(crate) sources: Option<Sources>,
    /// Each rule, with its sentence.
    rules: Vec<(&'static str, &'static str)>,
    pub(crate) assumptions: Vec<&'static str>,
    pub(crate) accepted_limits: Vec<Limit>,
    checks_focus: bool,
    pub(crate) forbids_panics: bool,
    pub(crate) is_safe_rust: bool,
    bug_program: Option<BugProgram>,
}

/// Given a bug's name, returns the program in which it can be armed, or says why there is none.
type BugProgram = fn(&str) -> Result<PathBuf, String>;

/// Which jobs `run` is asked for.
#[derive(Default)]
pub(crate) struct Selection<'a> {
    pub filter: Option<&'a str>,
    pub checker: Option<Checker>,
    pub bug: Option<&'a str>,
    pub variant: Option<&'a str>,
    pub is_deep: bool,
}

impl Suite {
    /// `command` is how users start the program, as in `cargo verify`.
    pub fn new(command: &'static str) -> Self {
        Self {
            command,
            scenarios: Vec::new(),
            bugs: Vec::new(),
            variants: Vec::new(),
            sources: None,
            rules: Vec::new(),
            assumptions: Vec::new(),
            accepted_limits: Vec::new(),
            checks_focus: false,
            forbids_panics: false,
            is_safe_rust: false,
            bug_program: None,
        }
    }

    /// Says in one sentence what must hold. A counterexample that breaks the rule ends with it.
    pub fn rule(&mut self, name: &'static str, sentence: &'static str) -> &mut Self {
        assert!(self.rules.iter().all(|rule| rule.0 != name), "two rules are named {name}");
        self.rules.push((name, sentence));
        self
    }

    /// For checked code that has no `seeded_bug!` of its own, because its bugs are written into a copy.
    ///
    /// Each job of a bug that is neither a weakening nor a variant then runs in the program that
    /// `program` returns for the bug's name. That must be a build of this same suite. `program` is
    /// called for every job, so it should build only once. Its error ends the command with status 2.
    pub fn runs_bugs_in(&mut self, program: fn(&str) -> Result<PathBuf, String>) -> &mut Self {
        self.bug_program = Some(program);
        self
    }

    /// The seeded bugs that take effect through `seeded_bug!`, and not as a weakening or a variant.
    pub fn switched_bugs(&self) -> impl Iterator<Item = &'static str> {
        let is_switched = |bug: &&Bug| bug.weakening.is_none() && bug.variant.is_none();
        self.bugs.iter().filter(is_switched).map(|bug| bug.name)
    }

    /// The program that runs the job in a child process.
    pub(crate) fn program_for(&self, job: &Job) -> Result<PathBuf, String> {
        let switched = self.switched_bugs().find(|&name| job.bug.as_deref() == Some(name));
        match self.bug_program.zip(switched) {
            Some((program, bug)) => program(bug).map_err(|why| format!("cannot arm {bug}: {why}")),
            None => std::env::current_exe()
                .map_err(|error| format!("cannot find this program: {error}")),
        }
    }

    /// A sentence that qualifies every verdict, for the reports that travel without the code.
    pub fn assumes(&mut self, sentence: &'static str) -> &mut Self {
        self.assumptions.push(sentence);
        self
    }

    /// [`Scenario::accepts`], for every scenario.
    pub fn accepts(&mut self, limit: Limit) -> &mut Self {
        self.accepted_limits.push(limit);
        self
    }

    /// Makes each job that has a [`focus`](Scenario::focus) run once more, with one preemption
    /// wherever its actors conflict. That finds the simplest bugs which the focus would hide. If
    /// a scenario runs under `shuttle-dfs` as well as `dpor` or loom, only the first does so.
    pub fn checks_focus(&mut self) -> &mut Self {
        self.checks_focus = true;
        self
    }

    /// Declares that the checked code has no `unsafe`. The compiler has then shown that nobody uses an
    /// object while it is dropped or mutably borrowed, even where the ordering comes from an `Arc` that
    /// no checker sees. So those are not checked for races.
    #[doc(hidden)]
    pub fn is_safe_rust(&mut self) -> &mut Self {
        self.is_safe_rust = true;
        self
    }

    /// Makes every panic fail its job at once, even one that the checked code would catch. An
    /// unwinding that `resume_unwind` starts passes no panic hook, and can still be caught.
    #[doc(hidden)]
    pub fn forbids_panics(&mut self) -> &mut Self {
        self.forbids_panics = true;
        self
    }

    /// The rules that a seeded bug expects to break, and that have no sentence.
    #[doc(hidden)]
    pub fn rules_without_a_sentence(&self) -> Vec<&'static str> {
        let expected = self.bugs.iter().flat_map(|bug| &bug.catchers).map(|catcher| catcher.1);
        let unstated = expected.filter(|rule| self.declared_sentence(rule).is_none());
        unstated.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn declared_sentence(&self, rule: &str) -> Option<&'static str> {
        let own = self.rules.iter().find(|(name, _)| *name == rule).map(|rule| rule.1);
        own.or_else(|| rules::built_in(rule))
    }

    pub(crate) fn sentence_for(&self, rule: &str) -> String {
        self.declared_sentence(rule).map_or_else(|| rules::from_name(rule), str::to_owned)
    }

    /// The variant that the job's bug selects by itself.
    pub(crate) fn implied_variant(&self, job: &Job) -> Option<&'static str> {
        self.bug_named(job.bug.as_ref()?).ok()?.variant
    }

    /// Adds to a result what only the suite knows.
    pub(crate) fn explain(&self, job: &Job, result: &mut JobResult) {
        let bug = job.bug.as_ref().and_then(|name| self.bug_named(name).ok());
        let chosen = job.variant.as_ref().filter(|_| self.implied_variant(job).is_none());
        result.about = About {
            scenario: self.scenario_named(&job.scenario).map_or("", |scenario| scenario.about),
            variant: chosen.and_then(|name| self.variant_named(name).ok()).map(|it| it.about),
            bug: bug.map(|bug| bug.about),
            allowed_rules: job.allowed_rules.clone(),
        };
        let Some(violation) = &mut result.violation else { return };
        violation.statement = self.sentence_for(&violation.rule);
        if let Ok(mut token) = violation.replay.parse::<Token>() {
            token.job.variant = chosen.cloned();
            violation.replay = token.to_string();
        }
    }

    /// The code whose synchronisation `audit` weakens.
    pub fn audits(&mut self, sources: Sources) -> &mut Self {
        self.sources = Some(sources);
        self
    }

    #[doc(hidden)]
    pub fn scenarios(&self) -> &[Scenario] {
        &self.scenarios
    }

    /// Why `replay` would refuse this text without running anything, if it would.
    #[doc(hidden)]
    pub fn check_token(&self, text: &str) -> Result<(), String> {
        self.validate(&text.parse::<Token>()?.job)
    }

    /// Adds a scenario, which must declare a checker.
    pub fn scenario(&mut self, scenario: Scenario) -> &mut Self {
        let name = plain_name(scenario.name);
        assert!(self.scenarios.iter().all(|it| it.name != name), "two scenarios are named {name}");
        assert!(!scenario.checkers.is_empty(), "{name} declares no checker");
        self.scenarios.push(scenario);
        self
    }

    /// Adds a seeded bug. Its first scenario and its variant must have been added.
    pub fn bug(&mut self, bug: Bug) -> &mut Self {
        let name = plain_name(bug.name);
        assert!(self.bugs.iter().all(|it| it.name != name), "two bugs are named {name}");
        if let Some(wrong) = bug.variant {
            let variant = self.variants.iter_mut().find(|variant| variant.name == wrong);
            variant.expect("a bug's variant is added before it").runs = Runs::OnRequest;
        }
        self.bugs.push(bug);
        assert!(self.jobs_to_catch(name).is_ok(), "no scenario and checker can catch {name}");
        self
    }

    /// Adds a design, to run through the scenarios that [cover](Scenario::covers) its interface.
    pub fn variant(&mut self, variant: Variant) -> &mut Self {
        let name = plain_name(variant.name);
        assert!(self.variants.iter().all(|it| it.name != name), "two variants are named {name}");
        self.variants.push(variant);
        self
    }

    /// The scenarios that no seeded bug shows to be able to fail.
    #[doc(hidden)]
    pub fn scenarios_without_a_bug(&self) -> Vec<&'static str> {
        let jobs = self.bugs.iter().flat_map(|bug| self.jobs_to_catch(bug.name)).flatten();
        let catchers: Vec<_> = jobs.map(|job| job.scenario).collect();
        let names = self.scenarios.iter().map(|scenario| scenario.name);
        names.filter(|name| !catchers.iter().any(|catcher| catcher == name)).collect()
    }

    pub(crate) fn scenario_named(&self, name: &str) -> Result<&Scenario, String> {
        find("scenario", name, &self.scenarios, |scenario| scenario.name)
    }

    pub(crate) fn bug_named(&self, name: &str) -> Result<&Bug, String> {
        find("seeded bug", name, &self.bugs, |bug| bug.name)
    }

    pub(crate) fn variant_named(&self, name: &str) -> Result<&Variant, String> {
        find("variant", name, &self.variants, |variant| variant.name)
    }

    /// Refuses a job, such as one from a token, that names something this suite lacks.
    pub(crate) fn validate(&self, job: &Job) -> Result<(), String> {
        let scenario = self.scenario_named(&job.scenario)?;
        if !scenario.can_run_under(job.checker) {
            return Err(format!("{} does not run under {}", job.scenario, job.checker));
        }
        if let Some(code) = &job.program
            && !scenario.program_source().is_some_and(|source| source.has(code))
        {
            return Err(format!("{} has no program {code}", job.scenario));
        }
        job.bug.iter().try_for_each(|name| self.bug_named(name).map(drop))?;
        job.variant.iter().try_for_each(|name| self.variant_named(name).map(drop))?;
        let allowable = [&house_rules::ALL[..], &[DATA_RACE]].concat();
        let house_rule =
            |name: &String| find("house rule", name, &allowable, |rule| rule).map(drop);
        job.allowed_rules.iter().try_for_each(house_rule)
    }

    /// With a bug and no filter, the jobs are those that should catch it. With no bug and no
    /// variant, they include those of every variant that runs at the level `also` or above.
    pub(crate) fn jobs(&self, selection: &Selection<'_>, also: Runs) -> Result<Vec<Job>, String> {
        let bug = selection.bug.map(|name| self.bug_named(name)).transpose()?;
        let variants = match (selection.variant, bug.map(|bug| bug.variant)) {
            (Some(chosen), Some(Some(own))) if chosen != own => {
                return Err(format!(
                    "that bug is the variant {own}, and cannot be armed in {chosen}"
                ));
            }
            (Some(name), _) | (None, Some(Some(name))) => vec![Some(self.variant_named(name)?)],
            (None, Some(None)) => vec![None],
            (None, None) => {
                let others = self.variants.iter().filter(|variant| variant.runs >= also);
                [None].into_iter().chain(others.map(Some)).collect()
            }
        };
        let catcher = bug.filter(|_| selection.filter.is_none());
        let filter = selection.filter.unwrap_or_default();
        let mut scenarios = matching("scenario", filter, &self.scenarios, |s| s.name)?;
        scenarios.retain(|scenario| catcher.is_none_or(|bug| bug.rule_in(scenario.name).is_some()));
        let includes_deep = selection.is_deep || catcher.is_some();
        scenarios.retain(|it| !it.is_deep_only || includes_deep || it.name == filter);
        let is_wanted = |scenario: &Scenario, checker| match (selection.checker, catcher) {
            (Some(only), _) => only == checker,
            (None, Some(bug)) => bug.is_sought_by(scenario, checker),
            (None, None) => scenario.runs_under(checker),
        };
        let mut jobs = Vec::new();
        for scenario in scenarios {
            let inherits = |v: &&Option<&Variant>| {
                v.is_none_or(|v| scenario.interfaces.contains(&v.interface))
            };
            for variant in variants.iter().filter(inherits) {
                let checkers = scenario.available_checkers().map(|(checker, _)| checker);
                jobs.extend(checkers.filter(|&checker| is_wanted(scenario, checker)).map(
                    |checker| Job {
                        bug: selection.bug.map(str::to_owned),
                        variant: variant.map(|variant| variant.name.to_owned()),
                        allowed_rules: bug.map(|bug| bug.allowed_rules.clone()).unwrap_or_default(),
                        ..Job::new(scenario.name, checker)
                    },
                ));
            }
        }
        if jobs.is_empty() {
            return Err("no matching scenario runs with that checker, bug and variant".into());
        }
        Ok(jobs)
    }

    /// One of the gate's jobs, and any that [`checks_focus`](Self::checks_focus) adds for it.
    pub(crate) fn with_focus_check(&self, job: Job) -> Vec<Job> {
        let scenario = self.scenario_named(&job.scenario).expect("jobs name known scenarios");
        let is_as_declared = job.bug.is_none() && job.preemptions.is_none();
        if !self.checks_focus || !is_as_declared || scenario.focus_in(&job).is_empty() {
            return vec![job];
        }
        // Weak memory with no focus costs several times as much, and shuttle tries the same schedules.
        if job.checker.has_weak_memory() && scenario.runs_under(Checker::ShuttleDfs) {
            return vec![job];
        }
        let check = Job { focus: Focus::Automatic, preemptions: Some(1), ..job.clone() };
        vec![job, check]
    }

    /// What `--deep` runs in place of one of the gate's jobs.
    pub(crate) fn deepened(&self, job: Job) -> Vec<Job> {
        /// The crash checker's seed chooses which sets of writes survive.
        const CRASH_SEEDS: u64 = 3;
        let scenario = self.scenario_named(&job.scenario).expect("jobs name known scenarios");
        if scenario.is_deep_only {
            return vec![job];
        }
        let mut jobs = vec![Job { deep: true, ..job.clone() }];
        // The automatic focus is checked too, since it cannot see state outside the facade.
        let has_focus = match job.checker {
            Checker::ShuttleDfs | Checker::Crash => job.focus != Focus::Everywhere,
            _ => !scenario.focus_in(&job).is_empty(),
        };
        if has_focus {
            jobs.push(Job { focus: Focus::Everywhere, preemptions: Some(1), ..job.clone() });
        }
        if job.checker == Checker::Crash {
            let reseeded = |n| Job { seed: job.seed.wrapping_add(n), ..job.clone() };
            jobs.extend((1..CRASH_SEEDS).map(reseeded));
        }
        jobs
    }

    pub(crate) fn bug_jobs(&self, filter: &str) -> Result<Vec<Job>, String> {
        let bugs = matching("seeded bug", filter, &self.bugs, |bug| bug.name)?;
        for (scenario, _) in bugs.iter().flat_map(|bug| &bug.catchers) {
            self.scenario_named(scenario)?;
        }
        let jobs = bugs.into_iter().map(|bug| self.jobs_to_catch(bug.name));
        Ok(jobs.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn jobs_to_catch(&self, bug: &str) -> Result<Vec<Job>, String> {
        self.jobs(&Selection { bug: Some(bug), ..Selection::default() }, Runs::InGate)
    }

    /// Turns the verdict of a job with a bug armed into `caught` or `missed`.
    pub(crate) fn judge_catch(&self, mut result: JobResult) -> JobResult {
        let bug = result.bug.as_ref().and_then(|name| self.bug_named(name).ok());
        let broken = result.violation.as_ref().zip(bug);
        let is_caught = broken
            .is_some_and(|(violation, bug)| bug.rule_in(&result.scenario) == Some(&violation.rule));
        result.verdict = if is_caught { Verdict::Caught } else { Verdict::Missed };
        result
    }
}
