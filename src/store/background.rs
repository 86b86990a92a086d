//! The background threads, which sync the log, prepare log files and memory, watch for old
//! snapshots, take checkpoints and vacuum.
//!
//! Each thread repeatedly calls one *step function*, which does whatever work is due and returns.
//! The lower layers start no threads for this work, so a model-checking scenario can call the same
//! functions from threads that it controls.

use std::time::Duration;

use latchwork_facade::sync::thread::{self, JoinHandle};
use latchwork_facade::sync::{AtomicBool, Label, Ordering::Relaxed, unmodelled::Arc};

use crate::table::Tables;
use latchwork_storage::error::{IoContext, Result};

/// The pause between a thread's steps. It is therefore how often the log is synced at the
/// durability levels where a commit does not wait for a sync.
const SYNC_WINDOW: Duration = Duration::from_millis(100);

/// A step function. A long step polls its second argument, and gives up once that returns true.
type Step = fn(&Arc<Tables>, &dyn Fn() -> bool) -> Result<()>;

/// The running background threads. Dropping this stops and joins them.
pub(super) struct Background {
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub(super) fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Starts the threads, or none if `has_threads` is false.
    pub(super) fn start(tables: &Arc<Tables>, has_threads: bool) -> Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false).labelled(Label::new("stop flag")));
        let mut background = Self { is_stopping, threads: Vec::new() };
        if has_threads {
            // Each job has its own thread, so that a long vacuum or checkpoint cannot delay a sync.
            background.repeat("latchwork-sync", tables, |tables, _| tables.engine.sync())?;
            // These three are short.
            background.repeat("latchwork-log", tables, |tables, _| {
                tables.engine.pool.populate_step();
                tables.engine.grow_log_step().and(tables.watch_snapshots_step())
            })?;
            background.repeat("latchwork-checkpoint", tables, |tables, _| {
                tables.engine.checkpoint_step()
            })?;
            background.repeat("latchwork-vacuum", tables, Tables::vacuum_step)?;
        }
        Ok(background)
    }

    /// Spawns a thread that calls `step` until it is told to stop.
    fn repeat(&mut self, name: &str, tables: &Arc<Tables>, step: Step) -> Result<()> {
        let tables = Arc::clone(tables);
        let is_stopping = Arc::clone(&self.is_stopping);
        let body = move || {
            while !is_stopping.load(Relaxed) {
                // The error can be dropped, because writers find out by themselves: either the
                // failure has halted the database, or they take over the overdue checkpoint.
                let _ = step(&tables, &|| is_stopping.load(Relaxed));
                thread::park_timeout(SYNC_WINDOW);
            }
        };
        self.threads
            .push(thread::Builder::new().name(name.into()).spawn(body).io_context("start", name)?);
        Ok(())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}
