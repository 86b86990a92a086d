//! The distribution of operations' times.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Buckets", into = "Buckets")]
pub struct Latency {
    nanoseconds: Histogram<u64>,
    longest: Duration,
}

impl Default for Latency {
    fn default() -> Self {
        let hour = Duration::from_secs(3600).as_nanos() as u64;
        let nanoseconds = Histogram::new_with_max(hour, 2).expect("the bounds are valid");
        Self { nanoseconds, longest: Duration::ZERO }
    }
}

impl Latency {
    pub const HEADING: &str = "      p50       p99     p99.9       max";

    /// `stride` is the time of the sampled operation together with the untimed ones before it. The
    /// maximum comes from that, so that sampling misses no stall.
    pub fn record(&mut self, sampled: Duration, stride: Duration) {
        self.nanoseconds.saturating_record(sampled.as_nanos() as u64);
        self.longest = self.longest.max(stride);
    }

    pub fn merge(&mut self, other: &Self) {
        self.nanoseconds.add(&other.nanoseconds).expect("they have the same bounds");
        self.longest = self.longest.max(other.longest);
    }

    pub fn samples(&self) -> u64 {
        self.nanoseconds.len()
    }

    /// The 99.9th percentile, in microseconds.
    pub fn p999(&self) -> f64 {
        self.microseconds()[2]
    }

    /// The 99th percentile, in microseconds.
    pub fn p99(&self) -> f64 {
        self.microseconds()[1]
    }

    fn microseconds(&self) -> [f64; 4] {
        let longest = self.longest.as_nanos() as u64;
        // A quantile is the top of its bucket, which can be above every sample.
        let at = |quantile| self.nanoseconds.value_at_quantile(quantile).min(longest);
        [at(0.5), at(0.99), at(0.999), longest].map(|nanoseconds| nanoseconds as f64 / 1e3)
    }

    pub fn to_json(&self) -> Value {
        let [p50, p99, p999, max] = self.microseconds();
        json!({"p50": p50, "p99": p99, "p99.9": p999, "max": max, "samples": self.samples()})
    }
}

/// A [`Latency`] as one process sends it to another.
#[derive(Serialize, Deserialize)]
struct Buckets {
    /// Pairs of a time in nanoseconds and its count.
    counts: Vec<(u64, u64)>,
    longest: Duration,
}

impl From<Latency> for Buckets {
    fn from(latency: Latency) -> Self {
        let buckets = latency.nanoseconds.iter_recorded();
        let counts = buckets.map(|it| (it.value_iterated_to(), it.count_at_value())).collect();
        Self { counts, longest: latency.longest }
    }
}

impl From<Buckets> for Latency {
    fn from(buckets: Buckets) -> Self {
        let mut latency = Self { longest: buckets.longest, ..Self::default() };
        for (nanoseconds, count) in buckets.counts {
            latency.nanoseconds.saturating_record_n(nanoseconds, count);
        }
        latency
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99, p999, max] = self.microseconds();
        write!(f, "{p50:9.2} {p99:9.2} {p999:9.1} {max:9.0}")
    }
}
