//! Dealing with the index entries of old row versions ahead of vacuum, in the two places where they
//! get in the way: when an insert finds a leaf full of them, and when a lookup or a uniqueness check
//! has had to pass a long run of them. Dead entries are removed. Obsolete ones, which an old
//! snapshot may need, go into the index's hints, so that newer snapshots skip them.
//!
//! A row is judged only while the index page with its entry is latched. If it were judged earlier,
//! vacuum could free the row's slot in between, a new row with the same key could take the slot,
//! and the new row's entry would be the one removed. The scenario `heap/cleanup-vs-slot-reuse`
//! checks this.

use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::Garbage;
use latchwork_storage::index::btree::{Direction, Span};
use latchwork_storage::txn::{TxnRecord, Viewpoint, Xid};

use super::catalog::IndexDef;
use super::indexes::IndexHandle;
use super::row::RowReader;
use super::state::TableReader;

/// Tells an index which of its entries lead only to versions that lookups need not see.
pub(super) struct DeadRowFinder<'a> {
    pub rows: RowReader<'a>,
    /// Whether this transaction's own deletions count. They must not during an update, because a
    /// duplicate key would undo the deletion.
    pub includes_own_writes: bool,
}

impl DeadRowFinder<'_> {
    /// Returns those of the sorted `roots` whose entries can be removed.
    ///
    /// Before returning, it logs a `Cleanup` record. That makes reads on a standby fail if their
    /// snapshots are old enough to need the entries.
    pub(super) fn dead_among(&self, roots: &[u64]) -> Result<Vec<u64>> {
        let RowReader { def, session, txn, heaps, undo } = self.rows;
        let is_final = |root: &RowId| !undo.may_restore(heaps.rows.file, *root);
        let mut roots = roots.iter().copied().map(RowId).filter(is_final).collect();
        // The entry of a row that this transaction has inserted and deleted keeps others from its
        // unique key. It may go only if the key joins the read set instead.
        let removes_own = self.includes_own_writes && !txn.skips_reads.get();
        let own = (removes_own && txn.has_id()).then(|| txn.id());
        let through = heaps.rows.retain_dead(session, &txn.registry, own, &mut roots)?;
        if through != Xid::NONE {
            TxnRecord::Cleanup { table: def.stored.id, through }.log(&session.pool.log)?;
        }
        Ok(roots.iter().map(|root| root.0).collect())
    }

    /// Does as `dead_among` does, and also finds which of the other rows are obsolete.
    fn garbage_among(&self, roots: &[u64], viewpoint: Viewpoint) -> Result<Garbage> {
        let RowReader { session, txn, heaps, undo, .. } = self.rows;
        let dead = self.dead_among(roots)?;
        let others = roots.iter().copied().filter(|root| dead.binary_search(root).is_err());
        let others = Vec::from_iter(others.map(RowId));
        let viewpoint = if self.includes_own_writes { viewpoint } else { viewpoint.committed() };
        let obsolete = heaps.rows.obsolete_among(session, txn, viewpoint, &others)?;
        obsolete.iter().for_each(|&(root, _)| undo.note_hinted(heaps.rows.file, RowId(root)));
        Ok(Garbage { dead, obsolete })
    }
}

/// The obsolete rows that a lookup has passed since its last visible row.
#[derive(Default)]
pub(super) struct DeadRun {
    /// Those that have not been cleaned up.
    roots: Vec<u64>,
    /// The work that the run has wasted: one for each row version, and for each empty leaf.
    work: usize,
    /// How much of that work has been followed by a clean-up.
    cleaned_work: usize,
}

/// The part of an index in which a run lies.
pub(super) enum Stretch<'a> {
    Key(&'a [u8]),
    Leaves(&'a Span),
}

impl DeadRun {
    #[inline]
    pub(super) fn pass(&mut self, root: RowId, versions: usize) {
        self.roots.push(root.0);
        self.work += versions;
    }

    /// Returns how many rows have been passed since the last clean-up.
    #[inline]
    pub(super) fn rows(&self) -> usize {
        self.roots.len()
    }

    /// Whether the run is long enough for a clean-up, and has grown since the last.
    #[inline]
    pub(super) fn is_due(&self, table: &TableReader<'_>) -> bool {
        self.work > self.cleaned_work && self.work >= table.indexes.tables.config.dead_run
    }

    #[inline]
    pub(super) fn reset(&mut self) {
        self.roots.clear();
        self.work = 0;
        self.cleaned_work = 0;
    }

    /// Cleans up the run's entries in `stretch`. The lookup does not depend on this, so an error is
    /// ignored, and left for a writer or vacuum to meet and report.
    #[cold]
    pub(super) fn clean(
        &mut self,
        table: &mut TableReader<'_>,
        index: &IndexDef,
        stretch: Stretch<'_>,
        includes_own_writes: bool,
    ) {
        self.roots.sort_unstable();
        self.roots.dedup();
        let finder = DeadRowFinder { rows: table.rows, includes_own_writes };
        if let Some(viewpoint) = table.rows.txn.viewpoint()
            && table.indexes.tables.engine.is_writing()
            && let Ok(handle) = table.indexes.get(index)
        {
            let judge = |roots: &[u64]| finder.garbage_among(roots, viewpoint);
            let _ = handle.clean(stretch, viewpoint, &self.roots, judge);
        }
        self.roots.clear();
        self.cleaned_work = self.work;
    }
}

impl IndexHandle {
    /// Latches each leaf of `stretch`, or its bucket, and cleans up what `judge` then finds among
    /// the sorted `suspects`.
    fn clean(
        &mut self,
        stretch: Stretch<'_>,
        viewpoint: Viewpoint,
        suspects: &[u64],
        judge: impl Fn(&[u64]) -> Result<Garbage>,
    ) -> Result<()> {
        let (tree, span) = match (self, stretch) {
            (Self::Tree(tree), Stretch::Key(key)) => (tree, Span::of_key(key)),
            (Self::Tree(tree), Stretch::Leaves(span)) => (tree, span.clone()),
            (Self::Hash(hash, _), Stretch::Key(key)) => {
                return hash.clean(hash.index.code_of(key), viewpoint, &mut || judge(suspects));
            }
            (Self::Hash(..), Stretch::Leaves(_)) => unreachable!("a hash index has no leaves"),
        };
        let is_suspect = |root: &u64| suspects.binary_search(root).is_ok();
        let mut among =
            |in_leaf: &[u64]| judge(&Vec::from_iter(in_leaf.iter().copied().filter(is_suspect)));
        tree.clean(span, Some(viewpoint), &mut among).map(drop)
    }
}

/// Follows a scan's [`DeadRun`] through an index, from one batch of entries to the next.
#[derive(Default)]
pub(super) struct RunTracker<'c> {
    pub run: DeadRun,
    place: Option<(&'c IndexDef, Place)>,
}

enum Place {
    Key(Vec<u8>),
    Leaves {
        direction: Direction,
        /// What the scan's latest batch covered.
        batch: Span,
        /// From the batch in which the part of the run that is not cleaned up began, through the
        /// latest.
        stretch: Option<Span>,
        /// Whether the next batch will follow on from this one.
        continues: bool,
    },
}

impl<'c> RunTracker<'c> {
    /// Whether the scan has yet to read a batch.
    pub(super) fn is_at_start(&self) -> bool {
        self.place.is_none()
    }

    /// Says that the entries to come are those of one key.
    pub(super) fn enter_key(&mut self, index: &'c IndexDef, key: &[u8]) {
        self.place = Some((index, Place::Key(key.into())));
    }

    /// Says that the entries to come are those in `batch`, which took `empty_leaves` to reach.
    pub(super) fn enter_leaves(
        &mut self,
        index: &'c IndexDef,
        batch: Span,
        direction: Direction,
        (empty_leaves, continues): (usize, bool),
    ) {
        let stretch = match self.place.take() {
            Some((
                _,
                Place::Leaves { direction: last, batch: previous, stretch, continues: true },
            )) if last == direction => {
                let is_uncleaned = self.run.work > self.run.cleaned_work;
                is_uncleaned.then(|| stretch.unwrap_or(previous))
            }
            _ => {
                self.run.reset();
                None
            }
        };
        let stretch = stretch.map(|mut stretch| {
            stretch.extend(&batch, direction);
            stretch
        });
        self.run.work += empty_leaves;
        self.place = Some((index, Place::Leaves { direction, batch, stretch, continues }));
    }

    /// Cleans up the run so far, if it is long enough. It is called at the end of each batch.
    #[inline]
    pub(super) fn catch_up(&mut self, table: &mut TableReader<'_>) {
        if !self.run.is_due(table) {
            return;
        }
        match &self.place {
            None => self.run.reset(),
            Some((index, Place::Key(key))) => self.run.clean(table, index, Stretch::Key(key), true),
            Some((index, Place::Leaves { batch, stretch, .. })) => {
                let span = stretch.as_ref().unwrap_or(batch);
                self.run.clean(table, index, Stretch::Leaves(span), true)
            }
        }
    }

    /// Ends the run, at a visible row.
    #[inline]
    pub(super) fn end(&mut self, table: &mut TableReader<'_>) {
        if self.run.work > 0 {
            self.catch_up(table);
            self.run.reset();
            if let Some((_, Place::Leaves { stretch, .. })) = &mut self.place {
                *stretch = None;
            }
        }
    }
}
