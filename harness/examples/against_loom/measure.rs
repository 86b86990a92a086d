//! Measures the CPU time of two searches under the same conditions.

/// A search is repeated until it has used this much CPU.
const MIN_SECONDS: f64 = 0.05;

/// What one whole search costs.
pub(crate) struct Cost {
    pub executions: u64,
    pub seconds: f64,
}

#[derive(Default)]
struct Total {
    searches: u32,
    executions: u64,
    seconds: f64,
}

/// Runs the searches in turn, until each has been measured for long enough. A search returns its
/// number of executions.
pub(crate) fn alternately(searches: [&dyn Fn() -> u64; 2]) -> [Cost; 2] {
    let mut totals = <[Total; 2]>::default();
    while totals.iter().any(|total| total.seconds < MIN_SECONDS) {
        for (search, total) in searches.iter().zip(&mut totals) {
            if total.seconds < MIN_SECONDS {
                let start = cpu_seconds();
                total.executions += search();
                total.seconds += cpu_seconds() - start;
                total.searches += 1;
            }
        }
    }
    totals.map(|total| Cost {
        executions: total.executions / u64::from(total.searches),
        seconds: total.seconds / f64::from(total.searches),
    })
}

/// The CPU time that all of the process's threads have used, in the kernel and outside it.
#[cfg(unix)]
fn cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Wall time stands in for CPU time here. Each search keeps one thread busy, so the two are close
/// on an idle machine.
#[cfg(not(unix))]
fn cpu_seconds() -> f64 {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_secs_f64()
}
