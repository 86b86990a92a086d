//! Times work by the CPU time of the threads that do it, which leaves out the time that they spend
//! waiting for a core. It needs Linux.

/// Returns the CPU time that this thread has used, in nanoseconds.
fn used_nanoseconds() -> u64 {
    // The kernel brings the figure up to date only at a tick or when the scheduler runs.
    std::thread::yield_now();
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat")
        .expect("Linux reports each thread's CPU time");
    let first = statistics.split(' ').next().and_then(|field| field.parse().ok());
    first.expect("the first field is a number")
}

/// Runs `work`, and returns this thread's CPU seconds in it. Reading the clock adds some
/// microseconds, so the work should take a millisecond or more.
pub fn cpu_seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let before = used_nanoseconds();
    let result = work();
    ((used_nanoseconds() - before) as f64 / 1e9, result)
}
