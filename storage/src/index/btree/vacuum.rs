//! Removing the entries of dead rows. Vacuum does so in a pass over the whole tree, and also
//! deletes empty leaves. An insert does so for a single leaf, and for lookups see `cleanup`.

use latchwork_facade::mark;

use super::BTreeHandle;
use super::node::{FIRST, ROOT};
use super::search::{Search, Seek, WritableNode};
use super::tuple::{Bound, Tuple};
use super::write::DeadAmong;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::PageNumber;

/// How many pages one step examines in the search for free pages. That search seldom logs anything,
/// so it need not return to the caller after every page.
const PAGES_PER_STEP: u32 = 64;

/// The progress of one vacuum pass over a tree.
pub enum BTreeVacuum {
    /// The first phase cleans the leaves in key order. It has been through `cleaned` of them, and
    /// the next is the one that covers `from`.
    Leaves { from: Bound, cleaned: usize },
    /// The second phase scans the file for free pages, and continues at page `next`.
    Pages { next: u32 },
}

impl Default for BTreeVacuum {
    fn default() -> Self {
        Self::Leaves { from: Bound::default(), cleaned: 0 }
    }
}

impl BTreeVacuum {
    /// Cleans one leaf or examines a batch of pages, and returns false once the pass is over. No
    /// latch or lock is held between steps.
    pub fn step(
        &mut self,
        connection: &BTreeHandle,
        is_dead: &mut impl FnMut(u64) -> bool,
    ) -> Result<bool> {
        match self {
            Self::Leaves { from, cleaned } => {
                *cleaned += 1;
                if let Some(next) = connection.vacuum_leaf(from, is_dead)? {
                    *from = next;
                    return Ok(true);
                }
                connection.tree.obsolete.forget();
                // A file that is mostly known to be free is not worth reading for the few pages
                // that the map may lack. A later pass finds them, once the map has run lower.
                if connection.tree.free_space.page_count() > *cleaned + PAGES_PER_STEP as usize {
                    return Ok(false);
                }
                *self = Self::Pages { next: ROOT.0 + 1 };
            }
            Self::Pages { next } => {
                let file = connection.tree.file;
                let session = &connection.session;
                let pages = session.pool.files.page_count(file)?.unwrap_or(0);
                let left = pages.saturating_sub((*next).into()) as u32;
                for done in 0..left.min(PAGES_PER_STEP) {
                    session.read_ahead(file.page(PageNumber(*next)), left - done);
                    connection.record_if_free(PageNumber(*next))?;
                    *next += 1;
                }
                return Ok(left > 0);
            }
        }
        Ok(true)
    }
}

impl BTreeHandle {
    /// Tries to make room in a full leaf, before an insert of `key`, by removing dead entries.
    ///
    /// It asks only about keys that have several rows, counting the one being inserted, since all
    /// but one of those rows are likely to be old versions.
    #[cold]
    pub(super) fn remove_old_versions<'a>(
        &'a self,
        leaf: &mut WritableNode<'a>,
        key: &[u8],
        dead_among: DeadAmong<'_>,
    ) -> Result<()> {
        let tuples = leaf.tuples()?;
        let runs = tuples[FIRST..].chunk_by(|a, b| a.key == b.key);
        let repeated =
            runs.filter(|run| run.len() > 1 || run[0].rows.len() > 1 || *run[0].key == *key);
        let mut rows = Vec::from_iter(repeated.flatten().flat_map(|tuple| &tuple.rows).copied());
        rows.sort_unstable();
        rows.dedup();
        if self.remove_rows(leaf, tuples, &dead_among(&rows)?)? {
            mark!("old versions removed from a full leaf");
        }
        Ok(())
    }

    /// Does as `remove_if` does, for the sorted rows in `dead`.
    pub(super) fn remove_rows<'a>(
        &'a self,
        leaf: &mut WritableNode<'a>,
        tuples: Vec<Tuple>,
        dead: &[u64],
    ) -> Result<bool> {
        self.remove_if(leaf, tuples, &mut |row| dead.binary_search(&row).is_ok())
    }

    /// Rewrites the leaf without the rows for which `is_dead` holds, and returns whether there were
    /// any. `tuples` must be the leaf's current items.
    fn remove_if<'a>(
        &'a self,
        leaf: &mut WritableNode<'a>,
        mut tuples: Vec<Tuple>,
        is_dead: &mut impl FnMut(u64) -> bool,
    ) -> Result<bool> {
        let mut has_changed = false;
        for tuple in &mut tuples[FIRST..] {
            let before = tuple.rows.len();
            tuple.rows.retain(|&mut row| !is_dead(row));
            has_changed |= tuple.rows.len() < before;
        }
        if has_changed {
            tuples.retain(|tuple| !tuple.rows.is_empty());
            self.rewrite(leaf, &tuples)?;
        }
        Ok(has_changed)
    }

    /// Cleans the leaf that covers `from`, and tries to delete it if it is then empty. Returns the
    /// bound at which the next leaf starts, or `None` after the last leaf.
    fn vacuum_leaf(
        &self,
        from: &Bound,
        is_dead: &mut impl FnMut(u64) -> bool,
    ) -> Result<Option<Bound>> {
        let _only_vacuum = self.tree.vacuum.lock();
        let _reading = self.reader.begin();
        // First finish any deletion that a crash or an error interrupted.
        self.unlink_dying()?;
        let seek = Seek::At(&from.key, from.row);
        let mut search = Search::tracking_low_bound(seek);
        let mut leaf = self.find_for_write(0, &mut search)?;
        let next = leaf.high_key()?;
        let tuples = leaf.tuples()?;
        if next.as_ref().is_some_and(|next| next <= from) {
            return Err(leaf.damage(Rule::EntryInPlace, "its high key is before its range"));
        }
        self.remove_if(&mut leaf, tuples, is_dead)?;
        if leaf.end() == FIRST && next.is_some() {
            self.detach_from_parent(leaf, seek, search.low.unwrap_or_default())?;
            self.unlink_dying()?;
        }
        Ok(next)
    }
}
