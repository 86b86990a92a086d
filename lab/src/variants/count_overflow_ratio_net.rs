//! As `count_overflow_ratio`, but the ratio leaves out the overflow pages that are full of one hash
//! code. A page that loses an entry counts as an ordinary one again.

use latchwork_facade::sync::unmodelled::Arc;

use super::count_overflow_ratio::{LACKS, OnClose, split_if_due};
use super::{Design, Variant};
use crate::duplicate_pages::{DuplicatePages, Extent};
use crate::hash_design::{Activity, Handle, SplitTrigger};
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::HashCode;

pub(super) const VARIANT: Variant = Variant {
    name: "count-overflow-ratio-net",
    about: "As count-overflow-ratio, less the pages that hold only duplicates",
    lacks: LACKS,
    design: Design::Triggered(|_| Box::new(OnClose), || Arc::new(NetRatio(DuplicatePages::new()))),
};

struct NetRatio(DuplicatePages);

impl SplitTrigger for NetRatio {
    fn after(&self, handle: &mut Handle, activity: Activity) -> Result<()> {
        match activity {
            Activity::Insert { code, added_page: true } => {
                self.0.update(handle, code, Extent::Front)?;
                self.split_while_due(handle)
            }
            Activity::Delete(code) => self.0.update(handle, code, Extent::Whole),
            Activity::Vacuum => self.0.update_all(handle),
            Activity::Close => self.split_while_due(handle),
            Activity::Insert { added_page: false, .. } => Ok(()),
        }
    }
}

impl NetRatio {
    fn split_while_due(&self, handle: &mut Handle) -> Result<()> {
        while let Some(new) = split_if_due(handle, self.0.count())? {
            // A split rewrites both chains. A bucket always owns the code that equals its number.
            let old = new - (1 << new.ilog2());
            self.0.update(handle, HashCode(old), Extent::Whole)?;
            self.0.update(handle, HashCode(new), Extent::Whole)?;
        }
        Ok(())
    }
}
