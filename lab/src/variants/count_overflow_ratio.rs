//! Splitting on the ratio of overflow pages to buckets, with no use for the entry count.
//!
//! A connection that has added an overflow page counts those in use, in the bitmap pages, and
//! splits until there are few enough. No connection holds anything back that splits depend on. One
//! that closes looks again, in case a split was put off, and logs its entry count for the statistics.
//!
//! This form counts every overflow page, even those that duplicates fill and no split can free.

use latchwork_facade::sync::unmodelled::Arc;

use super::{Design, Variant};
use crate::hash_design::{Activity, Counting, Handle, SplitTrigger};
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::{CountAction, CountPolicy, HashStats};

pub(super) const VARIANT: Variant = Variant {
    name: "count-overflow-ratio",
    about: "Split while there is more than one overflow page to four buckets",
    lacks: LACKS,
    design: Design::Triggered(|_| Box::new(OnClose), || Arc::new(OverflowRatio)),
};

/// The scenarios of the recount expect a split from an index that has no overflow page.
pub(super) const LACKS: &[&str] =
    &["try-lock failed", "count batched", "cap reached", "split begun"];

/// The overflow pages that are allowed for each bucket.
const RATIO: f64 = 0.25;

/// Leaves every change pending.
pub(super) struct OnClose;

impl CountPolicy for OnClose {
    fn plan(&mut self, _lag: u32, _added_page: bool) -> CountAction {
        CountAction::Defer
    }
}

impl Counting for OnClose {
    fn lag_bound(&self) -> u32 {
        u32::MAX
    }
}

struct OverflowRatio;

impl SplitTrigger for OverflowRatio {
    fn after(&self, handle: &mut Handle, activity: Activity) -> Result<()> {
        if let Activity::Insert { added_page: true, .. } | Activity::Close = activity {
            while split_if_due(handle, 0)?.is_some() {}
        }
        Ok(())
    }
}

/// Splits one bucket if the overflow pages, less `excused` of them, call for it. Returns the number
/// of the new bucket, or `None` if no split was due or it was put off.
pub(super) fn split_if_due(handle: &mut Handle, excused: usize) -> Result<Option<u32>> {
    let HashStats { buckets, overflow_pages, ffactor, .. } = handle.stats()?;
    // An index whose buckets are meant to hold more than a page is allowed the pages for that.
    let target_pages = f64::from(ffactor) / f64::from(handle.state.meta.entries_per_page.get());
    let allowed = RATIO.max(target_pages - 1.0) * f64::from(buckets);
    if f64::from(overflow_pages) - excused as f64 <= allowed {
        return Ok(None);
    }
    // Naming the number of buckets keeps two connections from both splitting for one reading.
    handle.operation().split_while_due(buckets + 1)?;
    Ok((handle.state.meta.buckets > buckets).then_some(buckets))
}
