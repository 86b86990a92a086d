//! The threads that call the engine's step functions.

use latchwork_facade::sync::thread::{self, JoinHandle};
use latchwork_facade::sync::{Arc, AtomicBool, Label, Ordering::Relaxed};

use crate::error::{Doing, Result};
use crate::options::SYNC_WINDOW;
use crate::recovery::Engine;

/// Dropping it stops the threads and waits for them.
pub(super) struct Background {
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Background {
    pub(super) fn start(engine: &Arc<Engine>) -> Result<Self> {
        let is_stopping = Arc::new(AtomicBool::new(false).labelled(Label::new("stop flag")));
        let mut background = Self { is_stopping, threads: Vec::new() };
        if engine.options.tuning.background_threads {
            // Two threads, so that a long checkpoint does not stretch the sync window.
            background.repeat("latchwork-sync", engine, Engine::sync)?;
            background.repeat("latchwork-checkpoint", engine, Engine::checkpoint_step)?;
        }
        Ok(background)
    }

    fn repeat(
        &mut self,
        name: &str,
        engine: &Arc<Engine>,
        step: fn(&Engine) -> Result<()>,
    ) -> Result<()> {
        let (engine, is_stopping) = (Arc::clone(engine), Arc::clone(&self.is_stopping));
        let body = move || {
            while !is_stopping.load(Relaxed) {
                // Writers hear of a failure: it halts the database, or they take over the checkpoint.
                let _ = step(&engine);
                thread::park_timeout(SYNC_WINDOW);
            }
        };
        self.threads.push(thread::spawn(name, body).doing("start", name)?);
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
