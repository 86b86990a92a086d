//! The sizes of both databases over time, and whether they level off.

use std::time::Duration;

use latchwork_bench_job::files::{DiskUse, megabytes};
use latchwork_bench_job::{Result, verdict};

use super::settings::Layout;
use crate::ours;

const PRINTED_LINES: u32 = 20;
/// Of the data's peak in the whole run to its peak in the first half.
const MAX_GROWTH: f64 = 1.1;

struct Sample {
    elapsed: Duration,
    /// The primary's, and then the standby's.
    sizes: [DiskUse; 2],
}

pub(super) struct Sizes {
    duration: Duration,
    samples: Vec<Sample>,
    next_line: Duration,
}

impl Sizes {
    pub fn start(duration: Duration) -> Self {
        println!("seconds  kills  transactions  primary MB: data    log  standby MB: data    log");
        Self { duration, samples: Vec::new(), next_line: Duration::ZERO }
    }

    pub fn sample(
        &mut self,
        layout: &Layout,
        elapsed: Duration,
        kills: u64,
        commits: u64,
    ) -> Result {
        let measure = |directory| DiskUse::of(directory, ours::CONTENDER.is_log);
        let sizes = [measure(&layout.primary)?, measure(&layout.standby)?];
        if elapsed >= self.next_line.min(self.duration) {
            self.next_line = elapsed + self.duration / PRINTED_LINES;
            print!("{:7} {kills:6} {commits:13}", elapsed.as_secs());
            for size in sizes {
                print!(" {:17.1} {:6.1}", megabytes(size.data_bytes), megabytes(size.log_bytes));
            }
            println!();
        }
        self.samples.push(Sample { elapsed, sizes });
        Ok(())
    }

    /// The log is held to its bound, since at a low rate it is still filling what it may retain.
    pub fn judge(&self, most_log_bytes: u64) -> Result {
        let halfway = self.samples.partition_point(|it| it.elapsed <= self.duration / 2);
        if halfway == 0 {
            return Err("the run is too short to judge sizes: its first half had no kill".into());
        }
        let mut has_levelled_off = true;
        for (place, name) in ["primary", "standby"].into_iter().enumerate() {
            let peak = |samples: &[Sample], bytes: fn(DiskUse) -> u64| {
                samples.iter().map(|it| megabytes(bytes(it.sizes[place]))).fold(0.0, f64::max)
            };
            let [early, whole] =
                [&self.samples[..halfway], &self.samples].map(|it| peak(it, |it| it.data_bytes));
            let log = peak(&self.samples, |it| it.log_bytes);
            let most_log = megabytes(most_log_bytes);
            let is_level = whole / early <= MAX_GROWTH;
            let is_bounded = log <= most_log;
            println!(
                "The {name}'s data grew {:.2} times in the second half, of at most {MAX_GROWTH}: {}",
                whole / early,
                verdict(is_level)
            );
            println!(
                "The {name}'s log reached {log:.1} MB, of at most {most_log:.1}: {}",
                verdict(is_bounded)
            );
            has_levelled_off &= is_level && is_bounded;
        }
        if has_levelled_off { Ok(()) } else { Err("sizes did not level off".into()) }
    }
}
