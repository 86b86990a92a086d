//! What a job reports. The serialised field names are a contract with users' scripts.

use std::fmt;

use crate::types::change::Surveyed;
use crate::types::job::{Checker, Focus, Job};
use crate::types::names::counted;
use crate::types::program_listing::ProgramListing;
use crate::types::scenario::{Extent, Scenario};

/// What a job came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "suite", serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Verdict {
    /// The checker's whole space was explored.
    Exhaustive,
    /// Everything up to the stated bound and focus was explored.
    Bounded,
    /// The stated number of executions ran.
    Sampled,
    /// A rule was broken, or the job aborted.
    Failed,
    /// The safety time limit ended the run before its bound.
    Incomplete,
    /// With a seeded bug armed, the rule expected for it was broken.
    Caught,
    /// With a seeded bug armed, no rule or another rule was broken.
    Missed,
}

impl Verdict {
    /// Whether a gate should let it through.
    pub fn passes(self) -> bool {
        matches!(self, Self::Exhaustive | Self::Bounded | Self::Sampled | Self::Caught)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The result of one scenario under one checker. It serialises as `--json` writes it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct JobResult {
    /// The scenario's name.
    pub scenario: String,
    /// What explored it.
    pub checker: Checker,
    /// The name of the design that ran, unless it was the default.
    pub variant: Option<String>,
    /// The name of the seeded bug that was armed.
    pub bug: Option<String>,
    /// What it came to.
    pub verdict: Verdict,
    /// How many ran. Those that shortened a counterexample do not count.
    pub executions: u64,
    /// For a generated scenario, how many programs ran, counting one that failed.
    pub programs: Option<usize>,
    /// The most preemptions in any explored schedule; `None` if the checker had no such bound.
    pub bound: Option<u8>,
    /// If `crash` took only a sample within that bound, the most executions of each program.
    pub crash_samples: Option<u64>,
    /// The only objects at which actors were preempted; empty if there was no focus.
    pub focus: Vec<String>,
    /// What else a pass left unexplored, in words.
    pub limits: Vec<String>,
    /// The label names of the modelled objects that actors used.
    pub objects: Vec<String>,
    /// Of the samples, of the generated programs, and of the writes that survive a crash.
    pub seed: u64,
    /// The flags that tell this job from the gate's, with the same scenario and checker.
    pub flags: Vec<String>,
    /// Wall time, for a job that ran in a process of its own.
    pub seconds: f64,
    /// The generated program that broke a rule, aborted or hung. It is that of the counterexample.
    pub program: Option<ProgramListing>,
    /// The counterexample, if a rule was broken.
    pub violation: Option<Violation>,
    #[cfg_attr(feature = "suite", serde(skip_serializing_if = "Option::is_none"))]
    pub(crate) survey: Option<Surveyed>,
    #[cfg_attr(feature = "suite", serde(skip))]
    pub(crate) about: About,
}

/// How much a job has begun.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub programs: usize,
    pub executions: u64,
}

/// What the reports say of a job, beyond its names.
#[derive(Clone, Debug, Default)]
pub(crate) struct About {
    pub scenario: &'static str,
    /// `None` too for a variant that is the bug.
    pub variant: Option<&'static str>,
    pub bug: Option<&'static str>,
    pub allowed_rules: Vec<String>,
}

/// A broken rule, and the execution that broke it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Violation {
    /// The rule's name.
    pub rule: String,
    /// The rule in one sentence.
    pub statement: String,
    /// The state that breaks it.
    pub message: String,
    /// The token for the `replay` command.
    pub replay: String,
    /// In order. Real threads record none.
    pub steps: Vec<Step>,
}

/// One line of a counterexample. Its wording may change.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Step {
    /// Who took the step.
    pub actor: String,
    /// What they did.
    pub action: String,
    /// What they did it to.
    pub object: String,
    /// Where in the source.
    pub site: String,
    /// The action and the object as one phrase.
    pub text: String,
    /// Why the step matters.
    pub remark: Option<String>,
    /// The number of the other step that the remark speaks of. The first is 1.
    pub see: Option<usize>,
    /// For a step that takes a lock, the number of the one that releases it.
    pub until: Option<usize>,
    /// In words, if the actor is preempted after this step.
    pub preemption: Option<String>,
    /// Under `dpor`, whether it is a stale read, or a write that overtakes an earlier one.
    pub reordered: bool,
    /// Whether it is left out until the reader asks for every step.
    pub folded: bool,
}

impl Step {
    /// The actor of a step in the set-up or the final check.
    pub(crate) const FINAL_CHECK: &str = "check";
}

impl Violation {
    /// In the order of their first steps.
    pub(crate) fn actors(&self) -> Vec<&str> {
        let mut actors = Vec::new();
        for Step { actor, .. } in &self.steps {
            if actor != Step::FINAL_CHECK && !actors.contains(&actor.as_str()) {
                actors.push(actor);
            }
        }
        actors
    }

    pub(crate) fn preemptions(&self) -> usize {
        self.steps.iter().filter(|step| step.preemption.is_some()).count()
    }

    pub(crate) fn reorderings(&self) -> usize {
        self.steps.iter().filter(|step| step.reordered).count()
    }

    /// The index of the one step to look at first.
    pub(crate) fn key_step(&self) -> Option<usize> {
        let last = |is_wanted: fn(&Step) -> bool| {
            self.steps.iter().rposition(|step| !step.folded && is_wanted(step))
        };
        last(|step| step.remark.is_some())
            .or_else(|| last(|step| step.actor != Step::FINAL_CHECK))
            .or_else(|| last(|_| true))
    }
}

/// A scenario, with the variant and the bug that are in force.
pub(crate) fn title(scenario: &str, variant: &Option<String>, bug: &Option<String>) -> String {
    let variant = variant.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
    let bug = bug.as_ref().map(|name| format!(" with {name}")).unwrap_or_default();
    format!("{scenario}{variant}{bug}")
}

/// `--deep` starts several jobs for a search, so its bound stands for it where nothing else differs.
fn flags(scenario: &Scenario, job: &Job) -> Vec<String> {
    let extent = scenario.extent(job);
    let changes_more = matches!(extent, Extent::Samples(_)) || scenario.program_source().is_some();
    let deep = (job.deep && changes_more).then(|| "--deep".to_owned());
    let preemptions = match extent {
        Extent::Preemptions(bound) if job.preemptions.is_some() || job.deep && !changes_more => {
            Some(format!("--preemptions {bound}"))
        }
        _ => None,
    };
    let focus = match job.focus {
        Focus::Declared => None,
        Focus::Automatic => Some("--auto-focus".to_owned()),
        Focus::Everywhere => Some("--no-focus".to_owned()),
    };
    let seed = (job.seed != 0).then(|| format!("--seed {}", job.seed));
    [deep, preemptions, focus, seed].into_iter().flatten().collect()
}

impl JobResult {
    /// If `job` names a program, that is the one to blame.
    pub(crate) fn new(scenario: &Scenario, job: &Job, verdict: Verdict, work: Work) -> Self {
        Self {
            scenario: job.scenario.clone(),
            checker: job.checker,
            variant: job.variant.clone(),
            bug: job.bug.clone(),
            verdict,
            executions: work.executions,
            programs: scenario.program_source().map(|_| work.programs),
            bound: match scenario.extent(job) {
                Extent::Preemptions(bound) => Some(bound),
                Extent::Everything | Extent::Samples(_) => None,
            },
            crash_samples: scenario.crash_samples_in(job),
            focus: scenario.focus_in(job).iter().map(|&name| name.to_owned()).collect(),
            limits: Vec::new(),
            objects: Vec::new(),
            seed: job.seed,
            flags: flags(scenario, job),
            seconds: 0.0,
            program: ProgramListing::of(scenario, job).filter(|_| !verdict.passes()),
            violation: None,
            survey: None,
            about: About { scenario: scenario.about, ..About::default() },
        }
    }

    /// Whether its checker does not try the fewest preemptions first.
    pub(crate) fn may_have_extra_preemptions(&self) -> bool {
        !matches!(self.checker, Checker::ShuttleDfs | Checker::Crash | Checker::Threads)
            || self.crash_samples.is_some()
    }

    pub(crate) fn title(&self) -> String {
        title(&self.scenario, &self.variant, &self.bug)
    }

    /// To follow a title: nothing, or the flags in brackets.
    pub(crate) fn flags_in_words(&self) -> String {
        if self.flags.is_empty() { String::new() } else { format!(" ({})", self.flags.join(" ")) }
    }

    /// Runs this job again, along with those whose scenarios' names contain this one's.
    pub(crate) fn command(&self, program: &str) -> String {
        let mut words = vec![format!("{program} run {} --checker {}", self.scenario, self.checker)];
        words.extend(self.bug.iter().map(|name| format!("--bug {name}")));
        let chosen = self.variant.iter().filter(|_| self.about.variant.is_some());
        words.extend(chosen.map(|name| format!("--variant {name}")));
        words.extend(self.about.allowed_rules.iter().map(|rule| format!("--allow {rule}")));
        [&words[..], &self.flags].concat().join(" ")
    }

    pub(crate) fn bound_in_words(&self) -> String {
        let preemptions = self.bound.map(|bound| match (self.checker, bound) {
            (Checker::Dpor, 1) => "1 preemption or reordering".to_owned(),
            (Checker::Dpor, _) => format!("{bound} preemptions or reorderings"),
            _ => counted(bound, "preemption"),
        });
        let mut bound = match (preemptions, self.focus.join(", ")) {
            _ if self.checker.samples() => format!("samples from seed {}", self.seed),
            (None, focus) if focus.is_empty() && self.limits.is_empty() => "unbounded".into(),
            (None, focus) if focus.is_empty() => "any number of preemptions".into(),
            (None, focus) => format!("preemptions only at {focus}"),
            (Some(preemptions), focus) if focus.is_empty() => preemptions,
            (Some(preemptions), focus) => format!("{preemptions} at {focus}"),
        };
        if let Some(count) = self.crash_samples {
            bound +=
                &format!("; up to {} of each, from seed {}", counted(count, "sample"), self.seed);
        } else if self.seed != 0 && !self.checker.samples() {
            bound += &format!(", seed {}", self.seed);
        }
        if let Some(programs) = self.programs {
            bound = format!("{}; {bound}", counted(programs, "program"));
        }
        self.limits.iter().fold(bound, |bound, limit| format!("{bound}; {limit}"))
    }
}
