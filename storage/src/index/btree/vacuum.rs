//! Removing the entries of dead rows. Vacuum does so in a pass over the whole tree, and also
//! deletes empty leaves. Inserts and lookups do so for a single leaf.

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
    /// The first phase cleans the leaves in key order. The next one is the leaf that covers `from`.
    Leaves { from: Bound },
    /// The second phase scans the file for free pages, and continues at page `next`.
    Pages { next: u32 },
}

impl Default for BTreeVacuum {
    fn default() -> Self {
        Self::Leaves { from: Bound::default() }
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
            Self::Leaves { from } => {
                let next = connection.vacuum_leaf(from, is_dead)?;
                *self = next.map_or(Self::Pages { next: ROOT.0 + 1 }, |from| Self::Leaves { from });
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

    /// Removes dead entries from the leaf that covers `key` and `row`, and returns whether there
    /// were any. `dead` is called once the leaf is latched, and returns the dead rows, sorted.
    pub fn remove_near(
        &self,
        key: &[u8],
        row: u64,
        dead: &mut dyn FnMut() -> Result<Vec<u64>>,
    ) -> Result<bool> {
        let _reading = self.reader.begin();
        let mut leaf = self.find_for_write(0, &mut Search::new(Seek::At(key, row)))?;
        let dead = dead()?;
        let tuples = if dead.is_empty() { return Ok(false) } else { leaf.tuples()? };
        let has_removed = self.remove_rows(&mut leaf, tuples, &dead)?;
        if has_removed {
            mark!("dead entries removed by a lookup");
        }
        Ok(has_removed)
    }

    fn remove_rows<'a>(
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
