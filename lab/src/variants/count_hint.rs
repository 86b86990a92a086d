//! The count as an unlogged hint. Connections go to the metapage when `count_v2` would, but log
//! nothing there. The count is logged only before a split, by vacuum, and when a connection closes.
//! A standby's count therefore lacks every insert since the last of those.
//!
//! A page changes only with a log record, so the unlogged part of the count lies beside the
//! metapage, and is changed under its latch.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicI32, Label, unmodelled::Arc};

use super::{Design, Variant};
use crate::hash_design::{Activity, Handle, Operation, SplitTrigger};
use latchwork_storage::buffer::{Latched, PageWrite};
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::{
    AdaptiveCounting, CountAction, HashDesign, HashEdit, HashEvent, HashMeta, METAPAGE,
};
use latchwork_storage::rank;

pub(super) const VARIANT: Variant = Variant {
    name: "count-hint",
    about: "As count-v2, but the count is logged only by splits, vacuum and closing",
    lacks: &[],
    design: Design::Triggered(
        |tuning| Box::new(AdaptiveCounting::new(tuning)),
        || Arc::new(Hint(AtomicI32::new(0).labelled(Label::new("unlogged count")))),
    ),
};

/// What has been added to the count since it was last logged.
struct Hint(AtomicI32);

impl SplitTrigger for Hint {
    fn after(&self, handle: &mut Handle, activity: Activity) -> Result<()> {
        let operation = &mut handle.operation();
        let action = match activity {
            Activity::Insert { added_page, .. } => plan(operation, added_page),
            Activity::Delete(_) => plan(operation, false),
            Activity::Vacuum | Activity::Close => CountAction::Wait,
        };
        let Some(mut metapage) = latch_metapage(operation, action)? else { return Ok(()) };
        let unlogged = self.0.load(Relaxed) + std::mem::take(&mut operation.state.counter.pending);
        self.0.store(unlogged, Relaxed);

        let meta = HashMeta::view(&metapage)?;
        let count = meta.ntuples.get() + i64::from(unlogged);
        let needed = u32::try_from(count.max(0).unsigned_abs().div_ceil(meta.ffactor.into()))
            .unwrap_or(u32::MAX);
        let is_split_due = meta.buckets < needed;
        let must_log = is_split_due || matches!(activity, Activity::Vacuum | Activity::Close);
        if must_log && unlogged != 0 {
            let add = HashEdit::AddCount(unlogged);
            operation.session.change().edit(&mut metapage, &add).apply_and_log()?;
            self.0.store(0, Relaxed);
        }
        drop(metapage);
        if is_split_due { operation.split_while_due(needed) } else { Ok(()) }
    }

    fn unlogged_count(&self) -> i64 {
        self.0.load(Relaxed).into()
    }
}

fn plan(operation: &mut Operation<'_>, added_page: bool) -> CountAction {
    let counter = &mut operation.state.counter;
    counter.policy.counting.plan(counter.pending.unsigned_abs(), added_page)
}

/// Returns the metapage, or `None` if the count is to stay pending.
fn latch_metapage<'a>(
    operation: &mut Operation<'a>,
    action: CountAction,
) -> Result<Option<PageWrite<'a>>> {
    let id = operation.index.file.page(METAPAGE);
    let session = operation.session;
    let design = &mut operation.state.counter.policy;
    let metapage = match action {
        CountAction::Defer => return Ok(None),
        CountAction::Try if !operation.index.has_one_handle() => {
            session.try_latch_exclusive(id, rank::METAPAGE)?
        }
        CountAction::Try | CountAction::Wait => {
            Some(PageWrite::latch(session, id, rank::METAPAGE)?)
        }
    };
    design.observe(HashEvent::MetapageForCount);
    if metapage.is_none() {
        mark!("try-lock failed");
        design.counting.found_latch_taken();
    }
    Ok(metapage)
}
