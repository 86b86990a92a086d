//! A sequence lock with fences, from Boehm's "Can Seqlocks Get Along with Programming Language
//! Memory Models?" (2012).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::{AtomicUsize, fence};
use super::support::in_parallel;

#[derive(Default)]
struct SeqLock {
    /// It is odd during a write.
    sequence: AtomicUsize,
    words: [AtomicUsize; 2],
}

impl SeqLock {
    fn write(&self, value: usize) {
        let sequence = self.sequence.load(Relaxed);
        self.sequence.store(sequence + 1, Relaxed);
        fence(Release);
        self.words.iter().for_each(|word| word.store(value, Relaxed));
        self.sequence.store(sequence + 2, Release);
    }

    fn try_read(&self) -> Option<[usize; 2]> {
        let before = self.sequence.load(Acquire);
        if before % 2 == 1 {
            return None;
        }
        let words = self.words.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        (self.sequence.load(Relaxed) == before).then_some(words)
    }
}

/// No reader sees parts of two writes.
pub(super) fn write_and_read(writes: usize, readers: usize) {
    in_parallel(SeqLock::default(), 1 + readers, move |lock, me| {
        if me == 0 {
            (1..=writes).for_each(|value| lock.write(value));
        } else if let Some([first, second]) = lock.try_read() {
            assert_eq!(first, second);
        }
    });
}
