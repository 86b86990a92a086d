//! A ring of memory that several threads copy bytes into and out of. It is for the kernel, and
//! carries no promise.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Label;
#[cfg(feature = "model")]
use crate::model::{self, Object};

const WORD_BYTES: usize = size_of::<u64>();

/// A ring of eight-byte words. They are numbered without end, and wrap round in memory.
///
/// The ring orders nothing, so its user must order each copy in before the copy out, and that
/// before the words are overwritten. The words are relaxed atomics, so a mistake there gives wrong
/// bytes and nothing worse. A checker sees each run of words as plain memory, and reports a data
/// race.
pub struct WordRing {
    words: Box<[AtomicU64]>,
    #[cfg(feature = "model")]
    label: Label,
    /// The identity of each run that a checker has seen, by its first word.
    #[cfg(feature = "model")]
    runs: std::sync::Mutex<std::collections::BTreeMap<u64, std::sync::Arc<Object>>>,
}

impl WordRing {
    /// Makes a ring of `words` words, which must be a power of two.
    #[cfg_attr(not(feature = "model"), allow(unused_variables))]
    pub fn new(words: usize, label: Label) -> Self {
        assert!(words.is_power_of_two());
        Self {
            // SAFETY: an atomic integer is laid out as its integer, for which zero is valid.
            words: unsafe { Box::new_zeroed_slice(words).assume_init() },
            #[cfg(feature = "model")]
            label,
            #[cfg(feature = "model")]
            runs: Default::default(),
        }
    }

    /// Copies `head` and then `rest` to the start of the words `run`, which must have room for both.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn write(&self, run: Range<u64>, head: &[[u8; WORD_BYTES]], rest: &[u8]) {
        #[cfg(feature = "model")]
        self.report_write(&run);
        let (whole, last) = rest.as_chunks();
        let after_head = self.store(run.start, head);
        let mut end = self.store(after_head, whole);
        if !last.is_empty() {
            let word = last.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
            end = self.store(end, &[word.to_le_bytes()]);
        }
        debug_assert!(end <= run.end);
    }

    /// Appends to `out` the first `length` bytes of the run that starts at the word `first`.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn read(&self, first: u64, length: usize, out: &mut Vec<u8>) {
        #[cfg(feature = "model")]
        if let Some(scheduler) = model::scheduler() {
            scheduler.guarded(self.run_at(first).access(), false);
        }
        let end = out.len() + length;
        for words in self.span(first, length.div_ceil(WORD_BYTES)) {
            out.extend(words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()));
        }
        out.truncate(end);
    }

    /// Stores `values` from the word `first` on, and returns the number of the next word.
    #[inline]
    fn store(&self, first: u64, values: &[[u8; WORD_BYTES]]) -> u64 {
        let [early, wrapped] = self.span(first, values.len());
        let store =
            |(word, value): (&AtomicU64, &_)| word.store(u64::from_le_bytes(*value), Relaxed);
        early.iter().zip(values).for_each(store);
        wrapped.iter().zip(&values[early.len()..]).for_each(store);
        first + values.len() as u64
    }

    /// Returns `count` words from `first` on, as those before the ring's end and those after it.
    #[inline]
    fn span(&self, first: u64, count: usize) -> [&[AtomicU64]; 2] {
        let rest = &self.words[first as usize & (self.words.len() - 1)..];
        let early = count.min(rest.len());
        [&rest[..early], &self.words[..count - early]]
    }
}

#[cfg(feature = "model")]
impl WordRing {
    fn run_at(&self, first: u64) -> std::sync::Arc<Object> {
        let mut runs = self.runs.lock().expect("it cannot panic");
        runs.entry(first).or_insert_with(|| Object::new(self.label).into()).clone()
    }

    /// Reports a write to the new run, and to each run of the last lap whose first word it covers.
    #[track_caller]
    fn report_write(&self, run: &Range<u64>) {
        let Some(scheduler) = model::scheduler() else { return };
        let [from, to] = [run.start, run.end].map(|it| it.saturating_sub(self.words.len() as u64));
        let runs = self.runs.lock().expect("it cannot panic");
        let mut written = Vec::from_iter(runs.range(from..to).map(|(_, old)| old.clone()));
        drop(runs);
        written.push(self.run_at(run.start));
        for object in written {
            scheduler.guarded(object.access(), true);
        }
    }
}

#[test]
fn bytes_of_any_length_come_back_from_any_place() {
    let ring = WordRing::new(8, Label::new("ring"));
    let bytes = Vec::from_iter(1..=64);
    for (first, length) in (0..17).flat_map(|first| (8..=64).map(move |length| (first, length))) {
        ring.write(first..first + 8, bytes[..8].as_chunks().0, &bytes[8..length]);
        let mut out = vec![0];
        ring.read(first, length, &mut out);
        assert_eq!(out[1..], bytes[..length]);
    }
}
