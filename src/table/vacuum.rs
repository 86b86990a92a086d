//! Vacuum: freeing dead rows (rule 6), removing unused files (rule 5), and freezing.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::mark;
use latchwork_facade::sync::{MutexGuard, Ordering::Relaxed, unmodelled::Arc};

use super::Tables;
use super::catalog::{IndexDef, TableDef};
use super::catalog_row;
use super::executor::{Executor, TxnMode};
use super::indexes::IndexHandle;
use super::open::OpenFile;
use super::schema::Heaps;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::{RowSet, Urgency};
use latchwork_storage::index::{btree, hash};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{TableId, TxnRecord, Xid};

/// About a minute, so that a damaged table is not read over and over.
const STEPS_AFTER_FAILURE: u32 = 600;

/// What the background steps remember.
#[derive(Default)]
pub(crate) struct Schedule {
    /// Freezing again gains little until the horizon has reached this.
    freeze_awaits: Xid,
    /// How many more times to skip each job that has failed.
    resting: BTreeMap<Job, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Freeze,
    Catalog,
    Heap(FileId),
}

impl Schedule {
    fn attempt(&mut self, job: Job, work: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.resting.remove(&job).and_then(|steps| steps.checked_sub(1)) {
            Some(left) => _ = self.resting.insert(job, left),
            None => work().inspect_err(|_| _ = self.resting.insert(job, STEPS_AFTER_FAILURE))?,
        }
        Ok(())
    }
}

/// Its owner holds the maintenance lock, so no file goes away under it.
struct VacuumPass<'a> {
    tables: &'a Tables,
    executor: Executor,
    should_stop: &'a dyn Fn() -> bool,
}

impl Tables {
    fn has_tables_to_maintain(&self) -> bool {
        self.engine.registry.next() > Xid::FIRST && !self.engine.registry.is_standby()
    }

    fn begin_pass<'a>(
        self: &'a Arc<Self>,
        should_stop: &'a dyn Fn() -> bool,
    ) -> (MutexGuard<'a, Schedule>, VacuumPass<'a>) {
        let schedule = self.maintenance.lock();
        (
            schedule,
            VacuumPass { tables: self, executor: Executor::new(Arc::clone(self)), should_stop },
        )
    }

    /// Vacuums and freezes every table, and drops the commit status that this makes needless.
    pub(crate) fn vacuum(self: &Arc<Self>) -> Result<()> {
        if self.engine.registry.is_standby() {
            return Err(Error::IsStandby);
        }
        let (_maintenance, mut pass) = self.begin_pass(&|| false);
        pass.freeze_everything()?;
        // Its connections log their pending counts as they close.
        drop(pass);
        self.engine.commit(self.engine.pool.log.end())
    }

    /// Leaves them to a later step rather than wait for a check, whose snapshot is likely to keep them.
    pub(crate) fn remove_unused_files(self: &Arc<Self>) -> Result<()> {
        if self.inspections.load(Relaxed) > 0 {
            return Ok(());
        }
        let (_maintenance, mut pass) = self.begin_pass(&|| false);
        pass.clean_catalog(self.engine.registry.horizon(), false).map(drop)
    }

    /// A step of background work: whatever is due.
    pub fn vacuum_step(self: &Arc<Self>, should_stop: &dyn Fn() -> bool) -> Result<()> {
        if !self.has_tables_to_maintain() {
            return Ok(());
        }
        let (mut schedule, mut pass) = self.begin_pass(should_stop);
        let registry = &self.engine.registry;
        let mut frozen = Ok(());
        let may_freeze = self.config.auto_vacuum && registry.horizon() >= schedule.freeze_awaits;
        if may_freeze && registry.is_freeze_due() {
            schedule.freeze_awaits = registry.next();
            frozen = schedule.attempt(Job::Freeze, || pass.freeze_everything());
        }
        frozen.and(pass.catch_up(&mut schedule, Urgency::Due))
    }

    /// With no connection open. A program that lives only briefly gets no background steps.
    pub(crate) fn close(self: &Arc<Self>) -> Result<()> {
        if !self.has_tables_to_maintain() {
            return Ok(());
        }
        let (mut schedule, mut pass) = self.begin_pass(&|| false);
        let caught_up = pass.catch_up(&mut schedule, Urgency::Overdue);
        self.engine.before_write()?;
        for heap in self.heaps_in_use().iter().flatten() {
            heap.save_estimates(&pass.executor.state().session)?;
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
    /// Brings the executor's catalog up to date, and holds nothing back afterwards.
    fn read_catalog(&mut self) -> Result<()> {
        self.executor.begin(TxnMode::Snapshot, None).map(|()| self.executor.abort())
    }

    /// One heap's failure does not keep the others from their turn, here or in freezing.
    fn catch_up(&mut self, schedule: &mut Schedule, urgency: Urgency) -> Result<()> {
        let engine = &self.tables.engine;
        let mut outcome = Ok(());
        if self.tables.may_have_unused_files.load(Relaxed) {
            let horizon = engine.registry.horizon();
            outcome =
                schedule.attempt(Job::Catalog, || self.clean_catalog(horizon, false).map(drop));
        }
        let least = self.tables.config.min_garbage;
        let last_crash = engine.last_crash();
        for heap in
            self.tables.heaps_in_use().iter().flatten().filter(|_| self.tables.config.auto_vacuum)
        {
            let horizon = engine.registry.horizon();
            if heap.urgency(least, horizon, last_crash) >= urgency {
                mark!("vacuum fell due");
                let vacuum = || self.vacuum_heap(heap, (horizon, false));
                outcome = outcome.and(schedule.attempt(Job::Heap(heap.file), vacuum));
            }
        }
        outcome
    }

    fn freeze_everything(&mut self) -> Result<()> {
        let engine = &self.tables.engine;
        let mut outcome = Ok(());
        let horizon = engine.registry.horizon();
        let mut all = self.clean_catalog(horizon, true)?;
        self.read_catalog()?;
        all.extend(self.executor.catalog.tables.iter().map(|table| table.stored.heaps));
        let how = (horizon, true);
        for heaps in all {
            let both = self.tables.open_heaps(&self.executor.state().session, heaps);
            outcome = outcome.and(
                both.and_then(|both| both.iter().try_for_each(|it| self.vacuum_heap(it, how))),
            );
        }
        outcome.and_then(|()| engine.before_write())?;
        engine.registry.truncate(&engine.pool.log, horizon)
    }

    fn vacuum_heap(
        &mut self,
        heap: &latchwork_storage::heap::Heap,
        how: (Xid, bool),
    ) -> Result<()> {
        let engine = &self.tables.engine;
        let pause = between_steps(self.tables, self.should_stop);
        let sweep = heap.sweep(&self.executor.state().session, &engine.registry, how, &pause)?;
        // Only now, so that it has every index that was built while one of the dead still lived.

        self.read_catalog()?;

        let catalog = Arc::clone(&self.executor.catalog);
        if let Some(table) =
            catalog.tables.iter().find(|table| table.stored.heaps.rows() == heap.file)
        {
            if sweep.through != Xid::NONE {
                TxnRecord::Cleanup { table: table.stored.id, through: sweep.through }
                    .log(&engine.pool.log)?;
            }
            table
                .indexes
                .iter()
                .try_for_each(|index| self.vacuum_index(table, index, &sweep.dead))?;
        }
        heap.finish_sweep(&self.executor.state().session, &engine.registry, sweep, &pause)
    }

    fn vacuum_index(&mut self, table: &TableDef, index: &IndexDef, dead: &RowSet) -> Result<()> {
        let pause = between_steps(self.tables, self.should_stop);
        match self.executor.state().reader(table)?.indexes.get(index)? {
            IndexHandle::Tree(tree) => {
                let mut vacuum = btree::BTreeVacuum::default();
                while pause().and_then(|()| vacuum.step(tree, &mut |row| dead.contains(row)))? {}
            }
            IndexHandle::Hash(handle, _) => {
                let mut vacuum = hash::HashVacuum::default();
                while pause().and_then(|()| vacuum.step(handle, &mut |row| dead.contains(row.0)))? {
                }
            }
        }
        Ok(())
    }

    /// Removes the files that no snapshot can know of, and vacuums the catalog's own table. Returns
    /// the heaps of the tables that were made before `horizon` and are still known.
    fn clean_catalog(&mut self, horizon: Xid, freezes: bool) -> Result<BTreeSet<Heaps>> {
        let tables = self.tables;
        let flag = &self.tables.may_have_unused_files;
        flag.store(false, Relaxed);
        let mut clean = || {
            self.read_catalog()?;
            if !catalog_row::files_exist(self.executor.state())? {
                return Ok(BTreeSet::new());
            }
            let older = self.remove_unnamed_files(horizon)?;
            for heap in tables.open_heaps(&self.executor.state().session, Heaps::OF_CATALOG)? {
                if freezes || heap.tally().deleted > 0 {
                    self.vacuum_heap(&heap, (horizon, freezes))?;
                }
            }
            Ok(older)
        };
        clean().inspect_err(|_| flag.store(true, Relaxed))
    }

    fn remove_unnamed_files(&mut self, horizon: Xid) -> Result<BTreeSet<Heaps>> {
        let tables = self.tables;
        let engine = &self.tables.engine;
        // Listed first: a file that is created later has been named by then.
        let mut unnamed = BTreeSet::from_iter(engine.pool.files.list()?);
        let catalog = self.executor.state().reader(&tables.catalog_table)?.rows;
        let mut older = BTreeSet::new();
        let heap = &catalog.heaps.rows;
        let versions = heap.undead_versions(catalog.session, &engine.registry, horizon)?;
        if versions.len() > 1 || versions.iter().any(|version| !version.1) {
            tables.may_have_unused_files.store(true, Relaxed);
        }
        for (version, is_older) in versions {
            for table in catalog_row::decode(catalog, catalog.read_version(version)?)?.tables {
                table.files().for_each(|file| _ = unnamed.remove(&file));
                older.extend(is_older.then_some(table.heaps));
            }
        }
        unnamed.retain(|file| !Heaps::OF_CATALOG.files().contains(file));
        if !unnamed.is_empty() {
            mark!("unused file removed");
            engine.before_write()?;
            let through = Xid(horizon.0 - 1);
            TxnRecord::Cleanup { table: TableId::CATALOG, through }.log(&engine.pool.log)?;
            let no_settling = tables.settling.write();
            tables.files.lock().retain(|file, _| !unnamed.contains(file));
            drop(no_settling);
            unnamed.into_iter().try_for_each(|file| engine.remove_file(file))?;
        }
        Ok(older)
    }
}

fn between_steps<'a>(
    tables: &'a Tables,
    should_stop: &'a dyn Fn() -> bool,
) -> impl Fn() -> Result<()> + use<'a> {
    move || match should_stop() {
        true => Err(Error::halted("it is closing")),
        false => tables.engine.before_write(),
    }
}
