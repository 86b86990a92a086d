//! The threads that call the step functions.

use std::time::Duration;

use latchwork_facade::sync::thread::{self, JoinHandle};
use latchwork_facade::sync::{AtomicBool, Label, Ordering::Relaxed, unmodelled::Arc};

use crate::table::Tables;
use latchwork_storage::error::{IoContext, Result};

/// How often the log is synced at the durability levels that do not wait for it.
const SYNC_WINDOW: Duration = Duration::from_millis(100);

/// Its second argument says whether to give up.
type Step = fn(&Arc<Tables>, &dyn Fn() -> bool) -> Result<()>;

/// Dropping it stops the threads and waits for them.
pub(super) struct Background {
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub(super) fn start(tables: &Arc<Tables>, has_threads: bool) -> Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false).labelled(Label::new("stop flag")));
        let mut background = Self { is_stopping, threads: Vec::new() };
        if has_threads {
            // A thread each, so that a long step does not stretch the sync window.
            background.repeat("latchwork-sync", tables, |tables, _| tables.engine.sync())?;
            background
                .repeat("latchwork-log", tables, |tables, _| tables.engine.grow_log_step())?;
            background.repeat("latchwork-checkpoint", tables, |tables, _| {
                tables.engine.checkpoint_step()
            })?;
            background.repeat("latchwork-vacuum", tables, Tables::vacuum_step)?;
        }
        Ok(background)
    }

    fn repeat(&mut self, name: &str, tables: &Arc<Tables>, step: Step) -> Result<()> {
        let tables = Arc::clone(tables);
        let is_stopping = Arc::clone(&self.is_stopping);
        let body = move || {
            while !is_stopping.load(Relaxed) {
                // Writers hear of a failure: it halts the database, or they take over the checkpoint.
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
