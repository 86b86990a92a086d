//! `Barrier`, which loom declares and does not implement.

use std::sync::BarrierWaitResult;

use latchwork_facade::sync as facade;

use crate::execution;

/// See [`std::sync::Barrier`].
#[derive(Debug)]
pub struct Barrier(facade::Barrier);

impl Barrier {
    /// A barrier that lets its waiters go when there are `count` of them.
    #[track_caller]
    pub fn new(count: usize) -> Self {
        Self(facade::Barrier::new(count))
    }

    /// Waits for the others.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        execution::require();
        std_result(self.0.wait().is_leader())
    }
}

/// Loom's signature has std's type, which only one of std's barriers can make.
fn std_result(is_leader: bool) -> BarrierWaitResult {
    if is_leader {
        return std::sync::Barrier::new(1).wait();
    }
    let barrier = std::sync::Barrier::new(2);
    std::thread::scope(|scope| {
        let other = scope.spawn(|| barrier.wait());
        let own = barrier.wait();
        if own.is_leader() { other.join().expect("it cannot panic") } else { own }
    })
}
