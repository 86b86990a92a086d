//! One round in a process of its own, so that the peak of resident memory is the kernel's alone.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use latchwork_bench_job::round::{Checkpoints, Round};
use latchwork_bench_job::work::{Operation, Work};
use latchwork_bench_job::{Result, positive_seconds};

#[derive(clap::Args)]
pub struct Case {
    pub(super) directory: PathBuf,
    pub(super) work: Work,
    pub(super) rows: u64,
    pub(super) pool_bytes: usize,
    #[arg(value_parser = positive_seconds)]
    pub(super) seconds: Duration,
}

pub(super) struct Measured {
    pub transactions: u64,
    pub nanoseconds: u64,
    pub peak_resident_bytes: u64,
}

impl Case {
    pub(super) fn round(&self) -> Round {
        let most_operations = match self.work.operation() {
            Operation::Insert { rows } => self.rows / 2 / rows,
            _ => u64::MAX,
        };
        let work = self.work;
        let preloaded = self.rows;
        let duration = self.seconds;
        let checkpoints = Checkpoints::Unforced;
        Round { work, threads: 1, preloaded, duration, most_operations, checkpoints }
    }

    pub(super) fn measure_in_child(&self) -> Result<Measured> {
        let output = Command::new(std::env::current_exe()?)
            .args(["scale-case", "--"])
            .arg(&self.directory)
            .args([self.work.to_string(), self.rows.to_string(), self.pool_bytes.to_string()])
            .arg(self.seconds.as_secs_f64().to_string())
            .stderr(Stdio::inherit())
            .output()?;
        let numbers = str::from_utf8(&output.stdout)?.split_whitespace().map(str::parse);
        match numbers.collect::<std::result::Result<Vec<_>, _>>()?[..] {
            [transactions, nanoseconds, peak_resident_bytes] if output.status.success() => {
                Ok(Measured { transactions, nanoseconds, peak_resident_bytes })
            }
            _ => Err(format!("{} on {} rows: {}", self.work, self.rows, output.status).into()),
        }
    }

    /// The child's side.
    pub fn run(&self) -> Result {
        let engine = super::open(&self.directory, self.work.index(), self.pool_bytes)?;
        engine.warm()?;
        let outcome = self.round().run(&*engine)?;
        engine.close()?;
        let transactions = outcome.acknowledged[0];
        let nanoseconds = outcome.elapsed.as_nanos();
        println!("{transactions} {nanoseconds} {}", peak_resident_bytes()?);
        Ok(())
    }
}

fn peak_resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(field.ok_or("/proc/self/status has no VmHWM")?.trim().parse::<u64>()? << 10)
}
