//! Works out how far the entry count is off after a crash has lost pending counts, without stopping
//! the writers.
//!
//! When an index is opened, no handle has a pending count. So the error is the number of entries at
//! that moment, less the metapage's count at that moment, and no later write changes it. The sum
//! starts as minus the metapage's count. Vacuum then adds the entries that it finds in each bucket,
//! and a writer subtracts what it adds to a bucket that vacuum has not reached yet. It never
//! matters whether a later insert is still pending or is in the metapage, so none is counted twice.
//!
//! For example, an index is opened with 10 entries and a count of 7, so the sum starts at -7. An
//! insert ahead of vacuum makes it -8. Vacuum finds 11 entries, which leaves 3 to add to the count.

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicI64, AtomicU32, Label};

use super::meta::{BucketNumber, HashMeta};
use crate::page::Lsn;

/// The value of `next_bucket` when no recount is needed, or it has been completed.
const FINISHED: u32 = u32::MAX;
const POSITION: Label = Label::new("recount position").values(|next| {
    if next == u64::from(FINISHED) { "finished".into() } else { format!("bucket {next}") }
});

/// The state of a recount, shared by vacuum and all the writers of an index.
pub(super) struct Recount {
    /// The first bucket not yet counted. It advances past a bucket only under that bucket's latch,
    /// so a writer that holds the latch knows for certain whether the bucket has been counted.
    next_bucket: AtomicU32,
    /// The running sum. Once every bucket is counted, it is the correction to the metapage's count.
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
                .labelled(Label::new("recount sum")),
            last_crash,
        }
    }

    /// Records that a writer has added entries to a bucket, or removed some if `added` is negative.
    /// The caller holds the bucket's exclusive latch.
    #[inline]
    pub(super) fn note_change(&self, bucket: BucketNumber, added: i32) {
        if self.next_bucket.load(Relaxed) <= bucket.0 {
            self.missing.fetch_sub(added.into(), Relaxed);
        }
    }

    /// Adds a bucket's entries to the sum, if it is the next one to be counted. The caller is a
    /// vacuum that holds the bucket's exclusive latch, and has latched each earlier bucket in turn.
    pub(super) fn count(&self, bucket: BucketNumber, entries: usize) {
        if self.next_bucket.load(Relaxed) == bucket.0 {
            self.missing.fetch_add(entries as i64, Relaxed);
            self.next_bucket.store(bucket.0 + 1, Release);
        }
    }

    /// Returns how far the recount has got. To act on `Counted`, the caller must hold the
    /// metapage's latch, which keeps a split from adding a bucket that has not been counted.
    pub(super) fn progress(&self, meta: &HashMeta) -> RecountProgress {
        match self.next_bucket.load(Acquire) {
            FINISHED => RecountProgress::NotDue,
            next if next < meta.buckets.get() => RecountProgress::Counting,
            _ => RecountProgress::Counted { missing: self.missing.load(Relaxed) },
        }
    }

    /// Ends the recount once its correction is logged. The caller holds the metapage's exclusive
    /// latch, so that the correction is applied only once.
    pub(super) fn finish(&self) {
        self.next_bucket.store(FINISHED, Relaxed);
    }
}
