//! One job for any embedded engine: rows of a random key and a payload, with a secondary index on
//! the key. This crate runs it, times it and checks what it leaves.

pub mod comparison;
pub mod contents;
pub mod engine;
pub mod files;
pub mod latency;
pub mod round;
pub mod row;
mod script;
pub mod work;
pub mod worker;
mod zipf;

use std::time::Duration;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// Parses an argument.
pub fn positive_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    if duration.is_zero() { Err("it must be above zero".into()) } else { Ok(duration) }
}
