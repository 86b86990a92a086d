//! Helpers that time work on one thread or several, and take the median of samples.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64(), result)
}

/// Starts `work(0)`, `work(1)` and so on together, and returns the seconds that the slowest took.
pub fn in_parallel(threads: usize, work: impl Fn(usize) + Sync) -> f64 {
    let unready = AtomicUsize::new(threads);
    let timed = |thread| {
        // A sleeping barrier would let one thread finish a short task before another woke.
        unready.fetch_sub(1, Relaxed);
        while unready.load(Relaxed) > 0 {
            std::thread::yield_now();
        }
        seconds(|| work(thread)).0
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|thread| scope.spawn(move || timed(thread))).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("a worker panicked"))
            .fold(0.0, f64::max)
    })
}
