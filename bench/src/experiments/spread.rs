//! Summarises the samples of several rounds or seeds.

use std::fmt;

/// The median of some samples, and their range. It is shown as `median (least-most)`.
pub struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        Self {
            median: samples[samples.len() / 2],
            least: samples[0],
            most: samples[samples.len() - 1],
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, least, most } = self;
        let digits = f.precision().unwrap_or(2);
        let width = f.width().unwrap_or(0);
        write!(f, "{:>width$}", format!("{median:.digits$} ({least:.digits$}-{most:.digits$})"))
    }
}

/// Measures each of `cases` once in every round, so that a drift in the machine's speed falls on
/// them alike. Returns the samples of each case.
pub fn interleaved<Case, Sample, Error>(
    rounds: usize,
    cases: &[Case],
    mut measure: impl FnMut(&Case) -> Result<Sample, Error>,
) -> Result<Vec<Vec<Sample>>, Error> {
    let mut samples = Vec::from_iter(cases.iter().map(|_| Vec::new()));
    for round in 0..rounds {
        // Each round starts one case further on, so that none is always the first.
        for place in (0..cases.len()).map(|step| (round + step) % cases.len()) {
            samples[place].push(measure(&cases[place])?);
        }
    }
    Ok(samples)
}

/// Divides a figure of each round's sample by that of the same round's baseline.
pub fn ratios<Sample>(
    samples: &[Sample],
    baseline: &[Sample],
    figure: impl Fn(&Sample) -> f64,
) -> Spread {
    Spread::of(samples.iter().zip(baseline).map(|(sample, base)| figure(sample) / figure(base)))
}
