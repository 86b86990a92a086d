//! What the programs share: plain data that the checker watches, and a way to run threads.

use super::primitives::{Arc, UnsafeCell, thread};

/// A number that is not atomic. Both checkers fail a program whose accesses to it race.
pub(super) struct Data(UnsafeCell<usize>);

// SAFETY: It is used only under a checker, which runs one thread at a time and stops at a race.
#[allow(unsafe_code)]
unsafe impl Sync for Data {}

#[allow(unsafe_code)]
impl Data {
    pub(super) fn new(value: usize) -> Self {
        Self(UnsafeCell::new(value))
    }

    pub(super) fn get(&self) -> usize {
        // SAFETY: The pointer is to the cell's value, and no other thread runs during the closure.
        self.0.with(|value| unsafe { *value })
    }

    pub(super) fn set(&self, new: usize) {
        // SAFETY: The pointer is to the cell's value, and no other thread runs during the closure.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

/// Runs `work` on this many threads, of which the caller is number 0. Returns the shared state and
/// each thread's result.
pub(super) fn in_parallel<T: Send + Sync + 'static, R: Send + 'static>(
    shared: T,
    threads: usize,
    work: impl Fn(&T, usize) -> R + Copy + Send + 'static,
) -> (Arc<T>, Vec<R>) {
    let shared = Arc::new(shared);
    let spawn = |index| {
        let shared = Arc::clone(&shared);
        thread::spawn(move || work(&shared, index))
    };
    let handles: Vec<_> = (1..threads).map(spawn).collect();
    let mut results = vec![work(&shared, 0)];
    results.extend(handles.into_iter().map(|handle| handle.join().unwrap()));
    (shared, results)
}

/// Asserts that the items that the threads `took`, with the `rest`, are 1 to `count`, each once.
pub(super) fn assert_each_once(
    took: Vec<Vec<usize>>,
    rest: impl FnMut() -> Option<usize>,
    count: usize,
) {
    let mut items = took.concat();
    items.extend(std::iter::from_fn(rest));
    items.sort_unstable();
    assert_eq!(items, Vec::from_iter(1..=count));
}
