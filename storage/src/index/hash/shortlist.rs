//! A hash index's [hints](crate::index::hints).
//!
//! The entries with one code are in no order, so a lookup cannot skip part of them. A code that has
//! many gets a *shortlist* instead: a copy of its rows, from which those that are found obsolete
//! are *retired*. A lookup then reads the shortlist, and not the bucket.
//!
//! The rows that were retired last are kept apart, so that a snapshot which is a little too old to
//! skip them can still use the list.

use std::collections::{BTreeMap, VecDeque};

use super::cells::HashCode;
use crate::heap::{RowId, RowSet};
use crate::index::Garbage;
use crate::index::hints::MAX_BYTES;
use crate::txn::Viewpoint;

/// How many of the latest groups of retired rows are kept.
const RECENT_GROUPS: usize = 16;

#[derive(Default)]
pub(super) struct Shortlist {
    /// The rows that are not retired.
    rows: RowSet,
    /// Groups of retired rows, oldest first, each with the viewpoint from which it is obsolete.
    recent: VecDeque<(Viewpoint, RowSet)>,
    /// The same for the rows that one transaction has deleted, which only that one can skip.
    uncommitted: (Viewpoint, RowSet),
    /// The viewpoint from which all the other retired rows are obsolete.
    since: Viewpoint,
    /// About how many entries the bucket has with this code.
    pub entries: usize,
}

impl Shortlist {
    pub(super) fn of(rows: RowSet) -> Self {
        Self { entries: rows.len() as usize, rows, ..Self::default() }
    }

    /// Returns the rows that a lookup from `viewpoint` must visit, or `None` if it is too old to
    /// use the list.
    pub(super) fn rows_for(&self, viewpoint: Viewpoint) -> Option<impl Iterator<Item = RowId>> {
        let groups = self.recent.iter().chain([&self.uncommitted]);
        let needed = groups.filter(move |group| !viewpoint.includes(group.0)).map(|group| &group.1);
        let rows = needed.chain([&self.rows]).flat_map(|rows| rows.starting_at(0)).map(RowId);
        viewpoint.includes(self.since).then_some(rows)
    }

    /// Retires the rows that a transaction with this `viewpoint` has judged.
    pub(super) fn retire(&mut self, garbage: &Garbage, viewpoint: Viewpoint) {
        if !viewpoint.includes(self.uncommitted.0) {
            self.rows.unite(std::mem::take(&mut self.uncommitted).1);
        }
        garbage.dead.iter().for_each(|&row| _ = self.rows.remove(row));
        let mut group = RowSet::default();
        for &(row, since) in garbage.obsolete.iter().filter(|it| self.rows.remove(it.0)) {
            if since == since.committed() {
                group.insert(row);
            } else {
                self.uncommitted.0 = since;
                self.uncommitted.1.insert(row);
            }
        }
        if !group.is_empty() {
            self.recent.push_back((viewpoint.committed(), group));
        }
        if self.recent.len() > RECENT_GROUPS
            && let Some((since, _)) = self.recent.pop_front()
        {
            self.since = self.since.join(since);
        }
    }

    fn bytes(&self) -> usize {
        let groups = self.recent.iter().chain([&self.uncommitted]).map(|group| &group.1);
        size_of::<Self>() + groups.chain([&self.rows]).map(RowSet::bytes).sum::<usize>()
    }
}

/// The shortlists of one index.
#[derive(Default)]
pub(super) struct Shortlists {
    by_code: BTreeMap<u32, Shortlist>,
    bytes: usize,
}

impl Shortlists {
    pub(super) fn get(&self, code: HashCode) -> Option<&Shortlist> {
        self.by_code.get(&code.0)
    }

    pub(super) fn take(&mut self, code: HashCode) -> Option<Shortlist> {
        self.by_code.remove(&code.0).inspect(|list| self.bytes -= list.bytes())
    }

    /// Stores the list of a code that has none. If the lists then take too much memory, it forgets
    /// them all.
    pub(super) fn put(&mut self, code: HashCode, list: Shortlist) {
        self.bytes += list.bytes();
        self.by_code.insert(code.0, list);
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
    }

    /// Adds a new entry's row to its code's list, if there is one (rule 2 in `hints`).
    pub(super) fn add_row(&mut self, code: HashCode, row: RowId) {
        if let Some(mut list) = self.take(code) {
            list.rows.insert(row.0);
            list.entries += 1;
            self.put(code, list);
        }
    }
}

#[test]
fn a_lookup_is_given_every_row_that_is_not_obsolete_from_its_viewpoint() {
    use crate::txn::Xid;
    let after = |commits| Viewpoint::after(commits, None);
    let mut rows = RowSet::default();
    (0..40).for_each(|row| rows.insert(row));
    let mut list = Shortlist::of(rows);
    let retire = |list: &mut Shortlist, row, since| {
        list.retire(&Garbage { dead: Vec::new(), obsolete: vec![(row, since)] }, since)
    };
    let rows_for = |list: &Shortlist, viewpoint| {
        let mut rows = Vec::from_iter(list.rows_for(viewpoint)?.map(|row| row.0));
        rows.sort_unstable();
        Some(rows)
    };
    (0..30).for_each(|row| retire(&mut list, row, after(row)));
    assert_eq!(rows_for(&list, after(29)), Some(Vec::from_iter(30..40)));
    assert_eq!(rows_for(&list, after(20)), Some(Vec::from_iter(21..40)));
    assert_eq!(rows_for(&list, after(5)), None);

    let [first, second] = [1, 2].map(|id| Viewpoint::after(30, Some(Xid(id))));
    retire(&mut list, 30, first);
    assert_eq!(rows_for(&list, first), Some(Vec::from_iter(31..40)));
    assert_eq!(rows_for(&list, second), Some(Vec::from_iter(30..40)));
    retire(&mut list, 39, second);
    assert_eq!(rows_for(&list, second), Some(Vec::from_iter(30..39)));
}
