//! Vacuum, which has three jobs:
//!
//! - It frees the slots of dead row versions, after removing their index entries (rule 6 in
//!   `table`).
//! - It removes the files that no visible version of the catalog names (rule 5 in `table`).
//! - It *freezes* old versions, by erasing the ids of the transactions that wrote them, so that the
//!   commit status of those transactions can be dropped.
//!
//! All of it runs under the maintenance lock, while other connections go on reading and writing.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::mark;
use latchwork_facade::sync::{MutexGuard, Ordering::Relaxed, unmodelled::Arc};

use super::Tables;
use super::catalog::{IndexDef, TableDef};
use super::catalog_rows;
use super::executor::{Executor, TxnMode};
use super::indexes::IndexHandle;
use super::open::OpenFile;
use super::schema::Heaps;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::{RowSet, Urgency};
use latchwork_storage::index::{btree, hash};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{TableId, TxnRecord, Xid};

/// How many background steps skip a job after it fails. That is about a minute, so that a damaged
/// table is not read over and over.
const STEPS_AFTER_FAILURE: u32 = 600;

/// What background vacuum remembers from one step to the next.
#[derive(Default)]
pub(crate) struct VacuumSchedule {
    /// The next transaction id as of the last freeze. Freezing again gains little until the horizon
    /// has reached it.
    next_freeze_horizon: Xid,
    /// How many more times to skip each job that has failed.
    backoff: BTreeMap<VacuumJob, u32>,
    /// How many times the steps so far have visited a page.
    page_visits: u64,
}

/// A piece of vacuum's work that can fail, and back off, independently of the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum VacuumJob {
    Freeze,
    Files,
    Heap(FileId),
}

impl VacuumSchedule {
    /// Runs `work`, unless `job` is still backing off after a failure.
    fn attempt(&mut self, job: VacuumJob, work: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.backoff.remove(&job).and_then(|steps| steps.checked_sub(1)) {
            Some(left) => _ = self.backoff.insert(job, left),
            None => work().inspect_err(|_| _ = self.backoff.insert(job, STEPS_AFTER_FAILURE))?,
        }
        Ok(())
    }
}

/// One run of vacuum, with a connection of its own. Its owner holds the maintenance lock, so no
/// file can be removed while the pass uses it.
struct VacuumPass<'a> {
    tables: &'a Tables,
    executor: Executor,
    should_stop: &'a dyn Fn() -> bool,
}

impl Tables {
    /// False on a standby, and for a database in which no transaction has ever written.
    fn has_tables_to_maintain(&self) -> bool {
        self.engine.registry.next() > Xid::FIRST && !self.engine.registry.is_standby()
    }

    fn begin_pass<'a>(
        self: &'a Arc<Self>,
        should_stop: &'a dyn Fn() -> bool,
    ) -> (MutexGuard<'a, VacuumSchedule>, VacuumPass<'a>) {
        let schedule = self.maintenance.lock();
        (
            schedule,
            VacuumPass { tables: self, executor: Executor::new(Arc::clone(self)), should_stop },
        )
    }

    /// Vacuums and freezes every table, and drops the commit status that no row needs any more.
    pub(crate) fn vacuum(self: &Arc<Self>) -> Result<()> {
        if self.engine.registry.is_standby() {
            return Err(Error::IsStandby);
        }
        let (_maintenance, mut pass) = self.begin_pass(&|| false);
        pass.freeze_everything()?;
        // Dropping the pass makes its hash index handles log their entry counts. Do that first, so
        // that the flush below covers those records.
        drop(pass);
        self.engine.flush_as_configured(self.engine.pool.log.end())
    }

    /// Removes the files that no snapshot can use. If a check is running, it leaves them to a later
    /// step instead of waiting, since the check's snapshot would probably keep them anyway.
    pub(crate) fn remove_unused_files(self: &Arc<Self>) -> Result<()> {
        if self.active_checks.load(Relaxed) > 0 {
            return Ok(());
        }
        let (_maintenance, mut pass) = self.begin_pass(&|| false);
        pass.remove_unused_files()
    }

    /// Does whatever vacuum work is due. The background thread calls it repeatedly, and it gives up
    /// early once `should_stop` returns true.
    pub fn vacuum_step(self: &Arc<Self>, should_stop: &dyn Fn() -> bool) -> Result<()> {
        if !self.has_tables_to_maintain() {
            return Ok(());
        }
        let (mut schedule, mut pass) = self.begin_pass(should_stop);
        let registry = &self.engine.registry;
        let mut frozen = Ok(());
        let may_freeze =
            self.config.auto_vacuum && registry.horizon() >= schedule.next_freeze_horizon;
        if may_freeze && registry.is_freeze_due() {
            schedule.next_freeze_horizon = registry.next();
            frozen = schedule.attempt(VacuumJob::Freeze, || pass.freeze_everything());
        }
        let caught_up = pass.catch_up(&mut schedule, Urgency::Due);
        schedule.page_visits += pass.executor.page_visits();
        frozen.and(caught_up)
    }

    /// Returns how many times [`vacuum_step`](Self::vacuum_step) has visited a page.
    pub fn vacuum_page_visits(&self) -> u64 {
        self.maintenance.lock().page_visits
    }

    /// Runs any overdue vacuum and saves the heaps' estimates and unused ids, once no connection is
    /// open. Without this, a program that exits before any background step would never vacuum.
    pub(crate) fn close(self: &Arc<Self>) -> Result<()> {
        if !self.has_tables_to_maintain() {
            return Ok(());
        }
        let (mut schedule, mut pass) = self.begin_pass(&|| false);
        let caught_up = pass.catch_up(&mut schedule, Urgency::Overdue);
        self.engine.before_write()?;
        for heap in self.heaps_in_use().iter().flatten() {
            let session = &pass.executor.state().session;
            heap.save_estimates(session)?;
            heap.release_unused_ids(session)?;
        }
        caught_up
    }

    fn heaps_in_use(&self) -> Vec<[Arc<latchwork_storage::heap::Heap>; 2]> {
        let both = |file: &OpenFile| {
            if let OpenFile::Heaps(both) = file { Some(both.clone()) } else { None }
        };
        self.files.lock().values().filter_map(both).collect()
    }
}

impl VacuumPass<'_> {
    /// Brings the executor's catalog up to date. The snapshot is released at once, so that it does
    /// not hold back the horizon.
    fn read_catalog(&mut self) -> Result<()> {
        self.executor.begin(TxnMode::Snapshot, None).map(|()| self.executor.abort())
    }

    /// Removes any unused files, and vacuums each open heap that is at least as urgent as
    /// `urgency`. A failure does not keep the other heaps from their turn, and the first error is
    /// returned.
    fn catch_up(&mut self, schedule: &mut VacuumSchedule, urgency: Urgency) -> Result<()> {
        let engine = &self.tables.engine;
        let mut outcome = schedule.attempt(VacuumJob::Files, || self.remove_unused_files());
        let least = self.tables.config.min_garbage;
        let last_crash = engine.last_crash();
        // Users cannot be expected to know that the catalog's own table needs vacuum.
        let is_automatic =
            |file| self.tables.config.auto_vacuum || Heaps::OF_CATALOG.files().contains(&file);
        let mut horizon = engine.registry.horizon();
        for heap in self.tables.heaps_in_use().iter().flatten().filter(|it| is_automatic(it.file)) {
            if heap.urgency(least, horizon, last_crash) >= urgency {
                horizon = engine.registry.horizon();
                mark!("vacuum fell due");
                let vacuum = || self.vacuum_heap(heap, (horizon, false));
                outcome = outcome.and(schedule.attempt(VacuumJob::Heap(heap.file), vacuum));
            }
        }
        outcome
    }

    /// Vacuums and freezes every heap, going on to the other tables if one fails. If all succeed,
    /// it drops the commit status of the transactions before the horizon.
    fn freeze_everything(&mut self) -> Result<()> {
        let engine = &self.tables.engine;
        let mut outcome = Ok(());
        let horizon = engine.registry.horizon();
        // This includes dropped tables and replaced heaps that an old snapshot can still read.
        let mut all = self.remove_unnamed_files(horizon)?;
        self.read_catalog()?;
        all.extend(self.executor.catalog.tables().map(|table| table.stored.heaps));
        let how = (horizon, true);
        for heaps in all {
            let both = self.tables.open_heaps(&self.executor.state().session, heaps);
            outcome = outcome.and(
                both.and_then(|both| both.iter().try_for_each(|it| self.vacuum_heap(it, how))),
            );
        }
        outcome.and_then(|()| engine.before_write())?;
        engine.registry.drop_status_before(&engine.pool.log, horizon)
    }

    /// Vacuums one heap in the three phases of rule 6 in `table`. `how` is the horizon, and whether
    /// to freeze.
    fn vacuum_heap(
        &mut self,
        heap: &latchwork_storage::heap::Heap,
        how: (Xid, bool),
    ) -> Result<()> {
        let engine = &self.tables.engine;
        let pause = between_steps(self.tables, self.should_stop);
        let mut sweep =
            heap.sweep(&self.executor.state().session, &engine.registry, how, &pause)?;
        // Read the catalog only after the sweep. An index that was built while one of the dead rows
        // was still live has an entry for it, and a catalog read earlier could lack that index.
        self.read_catalog()?;

        let catalog = Arc::clone(&self.executor.catalog);
        if let Some(table) = catalog.by_heap(heap.file) {
            // Standbys must learn that entries are about to go, to fail the reads that need them.
            if sweep.through != Xid::NONE {
                TxnRecord::Cleanup { table: table.stored.id, through: sweep.through }
                    .log(&engine.pool.log)?;
            }
            for index in table.vacuumed_indexes() {
                let pages = self.vacuum_index(table, index, &sweep.dead)?;
                sweep.index_pages = sweep.index_pages.max(pages);
            }
        }
        heap.finish_sweep(&self.executor.state().session, &engine.registry, sweep, &pause)
    }

    /// Scans the whole index, and removes the entries that point to `dead` slots. Returns how many
    /// more pages than a new index it would take to scan, if it were empty.
    fn vacuum_index(&mut self, table: &TableDef, index: &IndexDef, dead: &RowSet) -> Result<u64> {
        let pause = between_steps(self.tables, self.should_stop);
        match self.executor.state().reader(table)?.indexes.get(index)? {
            IndexHandle::Tree(tree) => {
                let mut vacuum = btree::BTreeVacuum::default();
                while pause().and_then(|()| vacuum.step(tree, &mut |row| dead.contains(row)))? {}
                Ok(0)
            }
            IndexHandle::Hash(handle, _) => {
                let mut vacuum = hash::HashVacuum::default();
                while pause().and_then(|()| vacuum.step(handle, &mut |row| dead.contains(row.0)))? {
                }
                // Buckets are never merged.
                Ok(handle.state.meta.buckets.get().saturating_sub(1).into())
            }
        }
    }

    /// Removes the files that no snapshot can know of.
    fn remove_unused_files(&mut self) -> Result<()> {
        let horizon = self.tables.engine.registry.horizon();
        if self.tables.file_ledger.lock().needs_comparison(horizon) {
            return self.remove_unnamed_files(horizon).map(drop);
        }
        self.remove_files(horizon, BTreeSet::new())
    }

    /// Removes each data file that is named by no version of the catalog that a snapshot can see,
    /// now or later. Returns the heaps that are named by the rows created before `horizon`, and the
    /// catalog's own, if they exist.
    fn remove_unnamed_files(&mut self, horizon: Xid) -> Result<BTreeSet<Heaps>> {
        let tables = self.tables;
        let engine = &self.tables.engine;
        let mut older = BTreeSet::new();
        let mut unnamed = BTreeSet::new();
        self.read_catalog()?;
        if catalog_rows::files_exist(self.executor.state())? {
            // List the files before reading the catalog. A file is named before it is created (rule
            // 5 in `table`), so each listed file's name is already there. In the other order, a file
            // created in between would look unnamed, and be removed.
            unnamed.extend(engine.pool.files.list()?);
            unnamed.retain(|file| !Heaps::OF_CATALOG.files().contains(file));
            older.insert(Heaps::OF_CATALOG);
            let catalog = self.executor.state().reader(&tables.catalog_table)?.rows;
            let heap = &catalog.heaps.rows;
            let versions = heap.surviving_versions(catalog.session, &engine.registry, horizon)?;
            for (version, is_older) in versions {
                for table in catalog_rows::decode(catalog, catalog.read_version(version)?)?.tables {
                    table.files().for_each(|file| _ = unnamed.remove(&file));
                    older.extend(is_older.then_some(table.heaps));
                }
            }
        }
        self.remove_files(horizon, unnamed)?;
        tables.file_ledger.lock().note_comparison(horizon);
        Ok(older)
    }

    /// Removes the `unused` files, and those that the ledger lists as removable at `horizon`.
    fn remove_files(&self, horizon: Xid, mut unused: BTreeSet<FileId>) -> Result<()> {
        let Tables { engine, file_ledger, settling, files, .. } = self.tables;
        unused.append(&mut file_ledger.lock().removable(horizon));
        if unused.is_empty() {
            return Ok(());
        }
        mark!("unused file removed");
        engine.before_write()?;
        let through = Xid(horizon.0 - 1);
        TxnRecord::Cleanup { table: TableId::CATALOG, through }.log(&engine.pool.log)?;
        let no_settling = settling.write();
        let mut open = files.lock();
        unused.iter().for_each(|file| _ = open.remove(file));
        drop((open, no_settling));
        unused.iter().try_for_each(|&file| engine.remove_file(file))?;
        file_ledger.lock().forget(horizon, &unused);
        Ok(())
    }
}

/// Returns the function that vacuum calls between pages, with no latch held. It fails if the
/// database is closing, and otherwise runs or waits for any overdue checkpoint.
fn between_steps<'a>(
    tables: &'a Tables,
    should_stop: &'a dyn Fn() -> bool,
) -> impl Fn() -> Result<()> + use<'a> {
    move || match should_stop() {
        // Nothing has halted. The error only ends the pass, and the background thread drops it.
        true => Err(Error::halted("it is closing")),
        false => tables.engine.before_write(),
    }
}
