//! Finds out how many pending counts a crash lost, without stopping the writers.
//!
//! When an index is opened nothing is pending, so what is missing is the number of entries then
//! less the metapage's count then. Vacuum works out that number bucket by bucket: it adds what it
//! finds, and until it gets to a bucket, writers subtract what they add to it. Whether a later
//! insert is pending or flushed never enters the sum, so none is counted twice.

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicI64, AtomicU32, Label};

use super::meta::{BucketNumber, HashMeta};
use crate::page::Lsn;

const FINISHED: u32 = u32::MAX;
const POSITION: Label = Label::new("census position").values(|next| {
    if next == u64::from(FINISHED) { "finished".into() } else { format!("bucket {next}") }
});

pub(super) struct Recount {
    /// The first bucket not yet counted. It passes a bucket only under that bucket's latch.
    next_bucket: AtomicU32,
    missing: AtomicI64,
    pub last_crash: Lsn,
}

pub(super) enum RecountProgress {
    NotDue,
    Counting,
    Counted { missing: i64 },
}

impl Recount {
    pub(super) fn new(meta: &HashMeta, last_crash: Lsn) -> Self {
        let next_bucket = if meta.counted_at.get() < last_crash.0 { 0 } else { FINISHED };
        Self {
            next_bucket: AtomicU32::new(next_bucket).labelled(POSITION),
            missing: AtomicI64::new(meta.ntuples.get().wrapping_neg())
                .labelled(Label::new("census sum")),
            last_crash,
        }
    }

    /// Under the bucket's exclusive latch.
    #[inline]
    pub(super) fn note_change(&self, bucket: BucketNumber, added: i32) {
        if self.next_bucket.load(Relaxed) <= bucket.0 {
            self.missing.fetch_sub(added.into(), Relaxed);
        }
    }

    /// Under the bucket's exclusive latch, by a vacuum that has latched each earlier one.
    pub(super) fn count(&self, bucket: BucketNumber, entries: usize) {
        if self.next_bucket.load(Relaxed) == bucket.0 {
            self.missing.fetch_add(entries as i64, Relaxed);
            self.next_bucket.store(bucket.0 + 1, Release);
        }
    }

    /// Under the metapage's latch, which keeps a split from adding a bucket.
    pub(super) fn progress(&self, meta: &HashMeta) -> RecountProgress {
        match self.next_bucket.load(Acquire) {
            FINISHED => RecountProgress::NotDue,
            next if next < meta.buckets.get() => RecountProgress::Counting,
            _ => RecountProgress::Counted { missing: self.missing.load(Relaxed) },
        }
    }

    /// Under the metapage's exclusive latch.
    pub(super) fn finish(&self) {
        self.next_bucket.store(FINISHED, Relaxed);
    }
}
