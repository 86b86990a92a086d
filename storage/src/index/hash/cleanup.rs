//! Getting the entries that a lookup has passed out of the way of later lookups. The dead ones are
//! removed, and the obsolete ones are retired from their code's `shortlist`.

use latchwork_facade::mark;

use super::cells::HashCode;
use super::design::HashDesign;
use super::handle::HashHandle;
use super::shortlist::Shortlist;
use crate::error::Result;
use crate::heap::RowSet;
use crate::index::Garbage;
use crate::txn::Viewpoint;

/// Removing entries reads the whole bucket. That is worth doing again if it has no more than this
/// many entries with the code for each that goes. Otherwise they are left to vacuum.
const ENTRIES_PER_REMOVAL: usize = 32;

impl<D: HashDesign> HashHandle<D> {
    /// Cleans up the entries with `code`. `judge` is called once their bucket is latched.
    pub fn clean(
        &mut self,
        code: HashCode,
        viewpoint: Viewpoint,
        judge: &mut dyn FnMut() -> Result<Garbage>,
    ) -> Result<()> {
        let mut operation = self.operation();
        let shortlists = &operation.index.shortlists;
        let mut primary = operation.latch_bucket_exclusive(code)?;
        let garbage = judge()?;
        if garbage.dead.is_empty() && garbage.obsolete.is_empty() {
            return Ok(());
        }
        let is_worth_reading = |entries| entries <= garbage.dead.len() * ENTRIES_PER_REMOVAL;
        let listed = shortlists.read().and_then(|lists| lists.get(code).map(|list| list.entries));
        let mut rows = None;
        if listed.is_none_or(is_worth_reading) {
            let kept = rows.insert(RowSet::default());
            operation.remove_from_chain(&mut primary, &mut |entry| {
                let is_dead = garbage.dead.binary_search(&entry.row().0).is_ok();
                if !is_dead && entry.code() == code {
                    kept.insert(entry.row().0);
                }
                is_dead
            })?;
            if !garbage.dead.is_empty() {
                mark!("dead entries removed by a lookup");
                operation.compact(&mut primary)?;
            }
        }
        let fresh = rows.map(Shortlist::of);
        let entries = fresh.as_ref().map(|list| list.entries);
        if listed.is_some()
            || !garbage.obsolete.is_empty()
            || !entries.is_some_and(is_worth_reading)
        {
            let mut lists = shortlists.write();
            if let Some(mut list) = lists.take(code).or(fresh) {
                mark!("rows retired from a shortlist");
                list.entries = entries.unwrap_or(list.entries);
                list.retire(&garbage, viewpoint);
                lists.put(code, list);
            }
        }
        Ok(())
    }
}
