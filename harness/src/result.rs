//! What a job reports. The serialised field names are a contract with users' scripts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::audit::Surveyed;
use crate::job::{Checker, Job};
use crate::scenario::{Extent, Scenario};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// The checker's whole space was explored.
    Exhaustive,
    /// Everything up to the stated bound and focus was explored.
    Bounded,
    /// The stated number of executions ran.
    Sampled,
    Failed,
    /// The safety time limit ended the run before its bound.
    Incomplete,
    /// With a seeded bug armed, the rule expected for it was broken.
    Caught,
    Missed,
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Exhaustive | Self::Bounded | Self::Sampled | Self::Caught)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobResult {
    pub scenario: String,
    pub checker: Checker,
    pub variant: Option<String>,
    pub bug: Option<String>,
    pub verdict: Verdict,
    pub executions: u64,
    /// The most preemptions in any explored schedule; `None` if unbounded or sampled.
    pub bound: Option<u8>,
    /// The only objects at which actors were preempted; empty if there was no focus.
    pub focus: Vec<String>,
    /// The label names of the modelled objects that actors used.
    pub objects: Vec<String>,
    pub seed: u64,
    pub seconds: f64,
    pub violation: Option<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) survey: Option<Surveyed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    pub rule: String,
    pub message: String,
    /// The token for the `replay` command.
    pub replay: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    pub actor: String,
    pub action: String,
    pub object: String,
    pub site: String,
}

impl JobResult {
    pub(crate) fn new(scenario: &Scenario, job: &Job, verdict: Verdict, executions: u64) -> Self {
        Self {
            scenario: job.scenario.clone(),
            checker: job.checker,
            variant: job.variant.clone(),
            bug: job.bug.clone(),
            verdict,
            executions,
            bound: match scenario.extent(job) {
                Extent::Preemptions(bound) => Some(bound),
                Extent::Everything | Extent::Samples(_) => None,
            },
            focus: scenario.focus_in(job).iter().map(|&name| name.to_owned()).collect(),
            objects: Vec::new(),
            seed: job.seed,
            seconds: 0.0,
            violation: None,
            survey: None,
        }
    }

    /// The scenario, with the variant and the bug that were in force.
    pub(crate) fn title(&self) -> String {
        crate::report::title(&self.scenario, &self.variant, &self.bug)
    }

    pub(crate) fn bound_in_words(&self) -> String {
        let preemptions = self.bound.map(|bound| format!("{bound} preemptions"));
        match (preemptions, self.focus.join(", ")) {
            (preemptions, focus) if focus.is_empty() => preemptions.unwrap_or_default(),
            (Some(preemptions), focus) => format!("{preemptions} at {focus}"),
            (None, focus) => format!("preemptions only at {focus}"),
        }
    }
}
