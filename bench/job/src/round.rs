//! One timed run of a work on an open engine.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::{Engine, Session};
use crate::latency::Latency;
use crate::row::Row;
use crate::script::Script;
use crate::work::{Lane, Work};

/// A round with forced checkpoints pauses for this share of its time before each.
const PAUSE_BEFORE_CHECKPOINT: f64 = 0.2;
/// How often a round asks the engine for its count of checkpoints.
const POLLING_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Round {
    pub work: Work,
    pub threads: u64,
    pub preloaded: u64,
    pub duration: Duration,
    /// A thread also stops once it has done about this many.
    pub most_operations: u64,
    pub checkpoints: Checkpoints,
}

/// What a round does about the engine's checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checkpoints {
    /// It leaves them to the engine.
    Unforced,
    /// It leaves them to the engine, and ends early once this many have completed.
    EndAfter(u64),
    /// Another thread forces them, and the latency is of the operations that overlap one.
    Forced,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// For each thread, how many of its operations returned.
    pub acknowledged: Vec<u64>,
    /// Until the last thread's last operation returned.
    pub elapsed: Duration,
    pub latency: Latency,
    /// How many completed during the round, if the engine can tell.
    pub checkpoints: Option<u64>,
}

impl Outcome {
    pub fn transactions(&self) -> u64 {
        self.acknowledged.iter().sum()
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

/// What the threads of a round share.
struct Shared {
    script: Script,
    edges: CheckpointEdges,
    is_stopping: AtomicBool,
}

impl Round {
    pub fn lanes(self) -> impl Iterator<Item = Lane> {
        let Self { threads, preloaded, .. } = self;
        (0..threads).map(move |thread| Lane { thread, threads, preloaded })
    }

    pub fn run(self, engine: &dyn Engine) -> Result<Outcome> {
        let shared = Shared {
            script: Script::new(self.work, self.preloaded),
            edges: CheckpointEdges::default(),
            is_stopping: AtomicBool::new(false),
        };
        let ready = Barrier::new(self.threads as usize + 1);
        let start = OnceLock::new();
        let start_together = || {
            ready.wait();
            *start.get_or_init(Instant::now)
        };
        let run_lane = |lane| {
            let session = engine.session();
            let started = start_together();
            let outcome =
                session.and_then(|mut it| self.run_lane(&mut *it, lane, started, &shared));
            outcome.inspect_err(|_| shared.is_stopping.store(true, Relaxed))
        };
        thread::scope(|scope| {
            // The name lets a profiler leave out the loading and the checking.
            let spawn = |lane| {
                let builder = thread::Builder::new().name("timed".into());
                builder.spawn_scoped(scope, move || run_lane(lane)).expect("a thread can start")
            };
            let workers = Vec::from_iter(self.lanes().map(spawn));
            let started = start_together();
            let checkpoints = if self.checkpoints == Checkpoints::Forced {
                self.force_checkpoints(engine, started, &shared.edges).map(Some)
            } else {
                self.count_checkpoints(engine, || workers.iter().all(|it| it.is_finished()))
            };
            if checkpoints.is_err() || matches!(self.checkpoints, Checkpoints::EndAfter(_)) {
                shared.is_stopping.store(true, Relaxed);
            }
            let mut total = Outcome {
                acknowledged: Vec::new(),
                elapsed: Duration::ZERO,
                latency: Latency::default(),
                checkpoints: checkpoints?,
            };
            for worker in workers {
                let lane = worker.join().expect("a worker panicked")?;
                total.acknowledged.extend(lane.acknowledged);
                total.elapsed = total.elapsed.max(lane.elapsed);
                total.latency.merge(&lane.latency);
            }
            Ok(total)
        })
    }

    /// Returns how many it forced.
    fn force_checkpoints(
        self,
        engine: &dyn Engine,
        started: Instant,
        edges: &CheckpointEdges,
    ) -> Result<u64> {
        let pause = self.duration.mul_f64(PAUSE_BEFORE_CHECKPOINT);
        while started.elapsed() + pause < self.duration {
            thread::sleep(pause);
            edges.around(|| engine.settle())?;
        }
        Ok(edges.count() / 2)
    }

    /// Counts them until the round is over or has had enough.
    fn count_checkpoints(
        self,
        engine: &dyn Engine,
        is_over: impl Fn() -> bool,
    ) -> Result<Option<u64>> {
        let Some(before) = engine.checkpoints()? else {
            return match self.checkpoints {
                Checkpoints::EndAfter(_) => Err("the engine cannot count its checkpoints".into()),
                _ => Ok(None),
            };
        };
        loop {
            let count = engine.checkpoints()?.unwrap_or(before) - before;
            let has_enough = matches!(self.checkpoints, Checkpoints::EndAfter(it) if count >= it);
            if has_enough || is_over() {
                return Ok(Some(count));
            }
            thread::sleep(POLLING_PERIOD);
        }
    }

    fn run_lane(
        self,
        session: &mut dyn Session,
        lane: Lane,
        started: Instant,
        shared: &Shared,
    ) -> Result<Outcome> {
        let stride = self.work.sampling_stride();
        let edges = (self.checkpoints == Checkpoints::Forced).then_some(&shared.edges);
        let mut rows = Vec::new();
        let mut operate = |nth| shared.script.perform(session, lane, nth, &mut rows);
        let mut done = 0;
        let mut latency = Latency::default();
        let mut now = Instant::now();
        let deadline = started + self.duration;
        while now < deadline && done < self.most_operations && !shared.is_stopping.load(Relaxed) {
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
        Ok(Outcome { acknowledged: vec![done], elapsed: now - started, latency, checkpoints: None })
    }
}
