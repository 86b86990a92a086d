//! A generated program as the reports show it.

use std::collections::BTreeMap;

use crate::types::job::{Checker, Job};
use crate::types::program_source::ProgramWords;
use crate::types::scenario::{Extent, Scenario};

/// A generated program, in words. It serialises as `--json` writes it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ProgramListing {
    /// The value of each setting that is not plain.
    pub world: BTreeMap<String, String>,
    /// The operations of each actor.
    pub actors: Vec<Vec<String>>,
    /// A call of [`Generator::one`](crate::Generator::one), in Rust, that explores this program alone.
    pub scenario: String,
}

impl ProgramListing {
    /// The program that the job names, if it names one.
    pub(crate) fn of(scenario: &Scenario, job: &Job) -> Option<Self> {
        let words = scenario.program_source()?.in_words(job.program.as_ref()?);
        let ProgramWords { world, actors, actors_in_rust } = words;
        let call = format!(
            "generator.one(\"{}-case\", &{world:?}, &[{}]).{}",
            scenario.name,
            actors_in_rust.join(", "),
            declaration(scenario, job)
        );
        let world = world.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Some(Self { world, actors, scenario: call })
    }
}

/// The method call that declares the job's checker, with at least the job's work.
fn declaration(scenario: &Scenario, job: &Job) -> String {
    let method = match job.checker {
        Checker::Dpor if scenario.extent(job) == Extent::Everything => return "dpor()".into(),
        Checker::Dpor => "dpor_bounded",
        Checker::DporRandom => "dpor_random",
        Checker::Loom => "loom",
        Checker::ShuttleDfs => "dfs",
        Checker::ShuttlePct => "pct",
        Checker::ShuttleRandom => "random",
        Checker::Crash => "crash",
        Checker::Threads => "threads",
    };
    match scenario.extent(job) {
        Extent::Everything => format!("{method}_exhaustive()"),
        Extent::Preemptions(bound) => {
            format!("{method}({})", bound.max(scenario.min_preemptions(job.checker)))
        }
        Extent::Samples(count) => format!("{method}({count})"),
    }
}
