//! One timed run of a work on an open engine.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::engine::{Engine, Session};
use crate::latency::Latency;
use crate::row::Row;
use crate::work::{Lane, Operation, Work};

/// A round with forced checkpoints pauses for this share of its time before each.
const PAUSE_BEFORE_CHECKPOINT: f64 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub work: Work,
    pub threads: u64,
    pub preloaded: u64,
    pub duration: Duration,
    /// A thread also stops once it has done about this many.
    pub most_operations: u64,
}

pub struct Outcome {
    /// For each thread, how many of its operations returned.
    pub acknowledged: Vec<u64>,
    /// Until the last thread's last operation returned.
    pub elapsed: Duration,
    pub latency: Latency,
}

impl Outcome {
    /// Transactions a second.
    pub fn rate(&self) -> f64 {
        self.acknowledged.iter().sum::<u64>() as f64 / self.elapsed.as_secs_f64()
    }
}

/// Inserts the rows with numbers below `rows`.
pub fn preload(engine: &dyn Engine, rows: u64, rows_per_transaction: u64) -> Result {
    let mut session = engine.session()?;
    (0..rows).step_by(rows_per_transaction as usize).try_for_each(|first| {
        let numbers = first..rows.min(first + rows_per_transaction);
        session.insert(&Vec::from_iter(numbers.map(|number| Row::numbered(number, 0))))
    })
}

/// Counts the starts and ends of forced checkpoints, so it is odd during one.
#[derive(Default)]
struct CheckpointEdges(AtomicU64);

impl CheckpointEdges {
    fn count(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn around(&self, checkpoint: impl FnOnce() -> Result) -> Result {
        self.0.fetch_add(1, Relaxed);
        let outcome = checkpoint();
        self.0.fetch_add(1, Relaxed);
        outcome
    }

    fn has_overlapped_since(&self, count: u64) -> bool {
        count % 2 == 1 || self.count() != count
    }
}

impl Round {
    pub fn lanes(self) -> impl Iterator<Item = Lane> {
        let Self { threads, preloaded, .. } = self;
        (0..threads).map(move |thread| Lane { thread, threads, preloaded })
    }

    pub fn run(self, engine: &dyn Engine) -> Result<Outcome> {
        self.run_with(engine, None)
    }

    /// Forces checkpoints from another thread. The latency is of the operations that overlap one.
    pub fn run_across_checkpoints(self, engine: &dyn Engine) -> Result<Outcome> {
        self.run_with(engine, Some(&CheckpointEdges::default()))
    }

    fn run_with(self, engine: &dyn Engine, edges: Option<&CheckpointEdges>) -> Result<Outcome> {
        let ready = Barrier::new(self.threads as usize + 1);
        let start = OnceLock::new();
        let start_together = || {
            ready.wait();
            *start.get_or_init(Instant::now)
        };
        let run_lane = |lane| {
            let session = engine.session();
            let started = start_together();
            self.run_lane(&mut *session?, lane, started, edges)
        };
        thread::scope(|scope| {
            // The name lets a profiler leave out the loading and the checking.
            let spawn = |lane| {
                let builder = thread::Builder::new().name("timed".into());
                builder.spawn_scoped(scope, move || run_lane(lane)).expect("a thread can start")
            };
            let workers = Vec::from_iter(self.lanes().map(spawn));
            let started = start_together();
            if let Some(edges) = edges {
                let pause = self.duration.mul_f64(PAUSE_BEFORE_CHECKPOINT);
                while started.elapsed() + pause < self.duration {
                    thread::sleep(pause);
                    edges.around(|| engine.settle())?;
                }
            }
            let mut acknowledged = Vec::new();
            let mut elapsed = Duration::ZERO;
            let mut latency = Latency::default();
            for worker in workers {
                let lane = worker.join().expect("a worker panicked")?;
                acknowledged.extend(lane.acknowledged);
                elapsed = elapsed.max(lane.elapsed);
                latency.merge(&lane.latency);
            }
            Ok(Outcome { acknowledged, elapsed, latency })
        })
    }

    fn run_lane(
        self,
        session: &mut dyn Session,
        lane: Lane,
        started: Instant,
        edges: Option<&CheckpointEdges>,
    ) -> Result<Outcome> {
        let operation = self.work.operation();
        let stride = self.work.sampling_stride();
        let mut batch = Vec::new();
        let mut operate = |nth| operate(session, operation, lane, nth, &mut batch);
        let mut done = 0;
        let mut latency = Latency::default();
        let mut now = Instant::now();
        let deadline = started + self.duration;
        while now < deadline && done < self.most_operations {
            let stride_began = now;
            let edges_before = edges.map_or(0, CheckpointEdges::count);
            (done..done + stride - 1).try_for_each(&mut operate)?;
            done += stride;
            let sample_began = Instant::now();
            operate(done - 1)?;
            now = Instant::now();
            if edges.is_none_or(|edges| edges.has_overlapped_since(edges_before)) {
                latency.record(now - sample_began, now - stride_began);
            }
        }
        Ok(Outcome { acknowledged: vec![done], elapsed: now - started, latency })
    }
}

#[inline]
fn operate(
    session: &mut dyn Session,
    operation: Operation,
    lane: Lane,
    nth: u64,
    batch: &mut Vec<Row>,
) -> Result {
    match operation {
        Operation::Insert { rows } => {
            batch.clear();
            let numbers = (nth * rows..(nth + 1) * rows).map(|nth| lane.inserted(nth));
            batch.extend(numbers.map(|number| Row::numbered(number, 0)));
            session.insert(batch)
        }
        Operation::Lookup => expect_row(session, Row::numbered(lane.looked_up(nth), 0)),
        Operation::Update => session.update(Row::numbered(lane.updated(nth), nth + 1)),
    }
}

#[inline]
pub(crate) fn expect_row(session: &mut dyn Session, row: Row) -> Result {
    match session.lookup(row.key)? {
        Some(payload) if payload == row.payload => Ok(()),
        found => Err(format!("a lookup of {row:?} found {found:?}").into()),
    }
}
