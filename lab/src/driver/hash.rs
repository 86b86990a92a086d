//! A driver for one hash index, in any of its designs.

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::damage::Damage;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::hash::{
    HashEntry, HashHandle, HashIndex, HashShape, HashStats, HashVacuum,
};
use latchwork_storage::page::FileId;
use latchwork_storage::recovery::Engine;

use super::not_found;
use crate::hash_design::{
    Activity, ChosenDesign, Counting, EventCounts, Handle, HashChoice, SplitTrigger,
};

/// An open hash index, from which each thread makes a [`HashClient`].
pub struct HashDriver {
    engine: Arc<Engine>,
    index: Arc<HashIndex>,
    choice: HashChoice,
    trigger: Option<Arc<dyn SplitTrigger>>,
}

impl HashDriver {
    /// Makes an empty index with at least this many buckets, in a file that does not exist.
    pub fn create(
        engine: &Arc<Engine>,
        file: u32,
        shape: &HashShape,
        buckets: u32,
    ) -> Result<Self> {
        engine.before_write()?;
        engine.flush_as_configured(HashIndex::create(&engine.pool, FileId(file), shape)?)?;
        let driver = Self::open(engine, file)?;
        driver.handle().operation().split_while_due(buckets)?;
        Ok(driver)
    }

    pub fn open(engine: &Arc<Engine>, file: u32) -> Result<Self> {
        let tuning = engine.config.tuning.count;
        let index = HashIndex::open(&engine.pool, FileId(file), tuning, engine.last_crash())?;
        let index = Arc::new(index.ok_or_else(|| not_found("hash index", file))?);
        Ok(Self { engine: Arc::clone(engine), index, choice: HashChoice::default(), trigger: None })
    }

    /// Sets the design for the clients that connect afterwards.
    pub fn with_design(self, choice: HashChoice) -> Self {
        Self { choice, trigger: choice.trigger.map(|new| new()), ..self }
    }

    pub fn connect(&self) -> HashClient {
        self.connect_with((self.choice.counting)(self.index.tuning))
    }

    /// Connects with `counting` in place of the design's own policy.
    pub fn connect_with(&self, counting: Box<dyn Counting>) -> HashClient {
        HashClient {
            engine: Arc::clone(&self.engine),
            handle: self.handle_with(counting),
            trigger: self.trigger.clone(),
        }
    }

    fn handle(&self) -> Handle {
        self.handle_with((self.choice.counting)(self.index.tuning))
    }

    fn handle_with(&self, counting: Box<dyn Counting>) -> Handle {
        HashHandle::with_design(Arc::clone(&self.index), ChosenDesign::new(self.choice, counting))
    }

    pub fn stats(&self) -> Result<HashStats> {
        self.handle().stats()
    }

    /// Runs the structure check, and returns the damage found. No client may be open. The entry
    /// count is checked too, unless this is a standby or a client has failed to log its pending
    /// count.
    pub fn check(&self) -> Result<Vec<Damage>> {
        let is_count_known = !self.engine.registry.is_standby() && !self.engine.has_lost_counts();
        self.check_with_pending(is_count_known.then_some(0))
    }

    /// Runs the structure check while clients are open but idle. `pending` is the sum of their
    /// pending counts. With `None`, the entry count is not checked.
    pub fn check_with_pending(&self, pending: Option<i64>) -> Result<Vec<Damage>> {
        let unlogged = self.trigger.as_ref().map_or(0, |trigger| trigger.unlogged_count());
        self.handle().check(|| pending.map(|pending| pending + unlogged), &mut drop)
    }
}

/// One thread's handle on a hash index. Other clients may see a write just before it is durable.
pub struct HashClient {
    engine: Arc<Engine>,
    handle: Handle,
    trigger: Option<Arc<dyn SplitTrigger>>,
}

impl HashClient {
    /// Adds an entry, even if an equal one exists.
    pub fn insert(&mut self, key: &[u8], row: u64) -> Result<()> {
        self.engine.before_write()?;
        let code = self.handle.index.code_of(key);
        let claims = self.events().claims;
        self.handle.insert(code, RowId(row))?;
        // The entry is logged, so the insert has succeeded even if a split fails.
        let _ = self.report(Activity::Insert { code, added_page: self.events().claims > claims });
        self.engine.flush_as_configured(self.handle.last_record())
    }

    /// Returns the row of each entry whose key has the same hash code as `key`, in no particular
    /// order.
    pub fn lookup(&mut self, key: &[u8]) -> Result<Vec<u64>> {
        let mut rows = Vec::new();
        self.handle.lookup(self.handle.index.code_of(key), &mut |row| rows.push(row.0))?;
        Ok(rows)
    }

    /// Removes one entry with this row and this key's hash code, and returns whether there was one.
    /// It uses the same step as vacuum, but a page that it empties stays in its chain.
    pub fn delete(&mut self, key: &[u8], row: u64) -> Result<bool> {
        self.engine.before_write()?;
        let code = self.handle.index.code_of(key);
        let mut was_there = false;
        let mut is_first_match = |entry: HashEntry| {
            entry.code() == code && entry.row().0 == row && !std::mem::replace(&mut was_there, true)
        };
        let mut operation = self.handle.operation();
        let mut primary = operation.latch_bucket_exclusive(code)?;
        operation.remove_from_chain(&mut primary, &mut is_first_match)?;
        drop(primary);
        if was_there {
            // As in `insert`, the change stands even if the trigger fails.
            let _ = self.report(Activity::Delete(code));
        }
        self.engine.flush_as_configured(self.handle.last_record()).map(|()| was_there)
    }

    /// Runs one whole pass of vacuum, removing the entries whose row `is_dead`. That function is
    /// called while a bucket is latched.
    pub fn vacuum(&mut self, mut is_dead: impl FnMut(u64) -> bool) -> Result<()> {
        let mut vacuum = HashVacuum::default();
        loop {
            self.engine.before_write()?;
            if !vacuum.step(&mut self.handle, &mut |row| is_dead(row.0))? {
                self.report(Activity::Vacuum)?;
                return self.engine.flush_as_configured(self.handle.last_record());
            }
        }
    }

    /// Returns this client's change to the entry count that is not yet in the metapage.
    pub fn pending_count(&self) -> i64 {
        self.handle.pending_count().into()
    }

    /// Returns the most changes that the client's counting policy allows to be pending at this
    /// moment.
    pub fn lag_bound(&self) -> i64 {
        self.handle.state.counter.policy.counting.lag_bound().into()
    }

    pub fn events(&self) -> EventCounts {
        self.handle.state.counter.policy.events.get()
    }

    /// Logs the client's pending count, as dropping it would, but returns any error.
    pub fn close(mut self) -> Result<()> {
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        if !self.handle.is_settled() {
            self.report(Activity::Close)?;
        }
        self.handle.settle()
    }

    fn report(&mut self, activity: Activity) -> Result<()> {
        self.trigger.as_ref().map_or(Ok(()), |trigger| trigger.after(&mut self.handle, activity))
    }

    fn has_unlogged_count(&self) -> bool {
        self.pending_count() != 0
            || self.trigger.as_ref().is_some_and(|trigger| trigger.unlogged_count() != 0)
    }

    /// Ends the client as a PostgreSQL backend ends: its pending count is lost, and it makes no
    /// more splits. Returns its event counts.
    pub fn abandon(mut self) -> EventCounts {
        self.handle.state.counter.pending = 0;
        self.handle.settled_at = self.handle.last_record();
        self.events()
    }
}

impl Drop for HashClient {
    fn drop(&mut self) {
        if self.settle().is_err() && self.has_unlogged_count() {
            self.engine.note_lost_counts();
        }
    }
}
