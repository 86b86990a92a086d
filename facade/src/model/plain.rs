//! A number that stands for unsynchronised memory, with which a scenario checks that one actor's
//! work happens before another's.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Object, scheduler};
use crate::sync::Label;

/// Stands for ordinary memory in a scenario. Two accesses are a data race if one is a write and
/// neither happens before the other.
#[derive(Debug)]
pub struct Plain {
    value: AtomicU64,
    object: Object,
}

impl Plain {
    pub const fn new(name: &'static str, value: u64) -> Self {
        Self { value: AtomicU64::new(value), object: Object::new(Label::new(name)) }
    }

    #[track_caller]
    pub fn get(&self) -> u64 {
        self.announce(false);
        self.value.load(Ordering::Relaxed)
    }

    #[track_caller]
    pub fn set(&self, value: u64) {
        self.announce(true);
        self.value.store(value, Ordering::Relaxed);
    }

    #[track_caller]
    fn announce(&self, writes: bool) {
        self.object.belongs_to(self);
        if let Some(scheduler) = scheduler() {
            scheduler.plain(self.object.access(), writes);
        }
    }
}
