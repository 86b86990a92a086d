//! A standby's replay, and how it makes way for readers.
//!
//! The primary knows nothing of a standby's snapshots, so its log may remove what they need. Replay
//! puts such a record off until those readers have ended.
//!
//! # Rules
//!
//! 1. A wait lasts for at most `Options::replay_wait`, and ends once its record has been here for
//!    twice that time. The readers are then *overtaken*: they may fail with `ReadTooOld`, and are
//!    never waited for again. So a forgotten transaction costs one wait.
//! 2. Replay holds no lock while it waits.
//! 3. Receiving goes on during a wait. The caller's thread adds to a [`Backlog`], while a second
//!    thread waits and replays. That thread ends when the backlog is empty.
//! 4. A transaction that begins during a wait has a snapshot from before the backlog, so replay soon
//!    has to wait for it too. Overlapping readers would thus keep replay behind until rule 1 failed
//!    them all. So once the waits add up, the next one closes the [`ReaderGate`], which holds new
//!    transactions back until replay has caught up. It stays closed for no longer than the record
//!    has been here, nor than half of `replay_wait`.
//!
//! Waiting only makes `ReadTooOld` rare. Each read still checks for itself that replay has not
//! overtaken it, so no answer depends on these rules.

mod backlog;
mod gate;

use std::io::{ErrorKind, Read};

use latchwork_facade::mark;
use latchwork_facade::sync::thread;
use latchwork_facade::time::{Duration, Instant};
use latchwork_storage::error::{IoContext, Result};
use latchwork_storage::recovery::{Receiver, Removal, Step};
use latchwork_storage::txn::Xid;

use super::OpenDatabase;
use crate::options::Options;
use backlog::{Backlog, Piece};
pub(crate) use gate::ReaderGate;

const READ_BYTES: usize = 64 << 10;
/// Replay looks again for readers after an eighth of the time that it has waited, within these
/// limits. Being woken by them would add to the cost of ending every transaction.
const MIN_PAUSE: Duration = Duration::from_micros(100);
const MAX_PAUSE: Duration = Duration::from_millis(20);
/// How much waiting closes the gate (rule 4), unless a quarter of `replay_wait` is less.
const WAITING_BEFORE_GATE: Duration = Duration::from_millis(100);

/// What a standby remembers about waiting, from one stream to the next.
pub(super) struct Patience {
    limit: Duration,
    may_start_thread: bool,
    /// The snapshots whose oldest id is this one or earlier have been overtaken.
    overtaken: Xid,
}

impl Patience {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            limit: options.replay_wait,
            may_start_thread: options.replay_thread,
            overtaken: Xid::NONE,
        }
    }
}

/// Replays `stream` to its end, and returns whether that was inside a record.
pub(super) fn replay(
    database: &OpenDatabase,
    patience: &mut Patience,
    mut stream: impl Read,
) -> Result<bool> {
    let mut buffer = vec![0; READ_BYTES];
    let mut read = || loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            count => return Ok(Some(buffer[..count.io_context("read", "the log stream")?].into())),
        }
    };
    let mut replay = Replay { database, patience, receiver: Receiver::new(&database.engine) };
    let mut next: StreamRead = read();
    while let Some(bytes) = next? {
        replay.receiver.push(&bytes);
        next = match replay.redo_until_put_off(None)? {
            Some(removal) => replay.catch_up_while_reading(removal, &mut read)?,
            None => read(),
        };
    }
    replay.receiver.finish()
}

/// The outcome of one read of the stream, which is `None` at its end.
type StreamRead = Result<Option<Vec<u8>>>;

struct Replay<'a> {
    database: &'a OpenDatabase,
    patience: &'a mut Patience,
    receiver: Receiver<'a>,
}

impl Replay<'_> {
    /// Redoes records until it needs more bytes, or comes to one whose removal would fail a reader.
    /// The first may be one that has had its wait, and makes the removal `awaited`.
    fn redo_until_put_off(&mut self, mut awaited: Option<Removal>) -> Result<Option<Removal>> {
        let Patience { limit, overtaken, .. } = *self.patience;
        // Replay repeats the primary's vacuums, so like them it must not overlap a check.
        let _no_check = self.database.tables.maintenance.lock();
        loop {
            let may_wait = awaited.take().is_none() && !limit.is_zero();
            let puts_off = |removal: Removal| {
                may_wait && removal.meets_a_reader(&self.database.engine, overtaken)
            };
            match self.receiver.step(puts_off)? {
                Step::Redone => {}
                Step::NeedsBytes => return Ok(None),
                Step::PutOff(removal) => return Ok(Some(removal)),
            }
        }
    }

    /// Waits to make `removal`, and replays all that has arrived, while this thread goes on reading
    /// (rule 3). Returns the first read that it has not replayed.
    fn catch_up_while_reading(
        &mut self,
        removal: Removal,
        read: &mut impl FnMut() -> StreamRead,
    ) -> Result<StreamRead> {
        let backlog = Backlog::new();
        let beside = thread::scope(|scope| {
            let builder = self.patience.may_start_thread.then(thread::Builder::new)?;
            let replaying = builder
                .name("latchwork-replay".into())
                .spawn_scoped(scope, || self.catch_up(removal, &backlog))
                .ok()?;
            let next = loop {
                match read() {
                    Ok(Some(bytes)) => match backlog.add(bytes) {
                        Ok(()) => mark!("received during a wait"),
                        Err(bytes) => break Ok(Some(bytes)),
                    },
                    ended => break ended,
                }
            };
            let replayed = replaying.join().unwrap_or_else(|it| std::panic::resume_unwind(it));
            Some(replayed.map(|()| next))
        });
        // With no second thread, the stream has to wait too.
        beside.unwrap_or_else(|| self.catch_up(removal, &backlog).map(|()| read()))
    }

    /// Waits to make `removal`, and goes on until the backlog is empty.
    fn catch_up(&mut self, removal: Removal, backlog: &Backlog) -> Result<()> {
        let _end = CatchUpEnd { backlog, gate: self.database.reader_gate.as_ref() };
        let mut received_at = Instant::now();
        let mut waited = Duration::ZERO;
        let mut put_off = Some(removal);
        loop {
            while let Some(removal) = put_off {
                self.wait_for_readers(removal, received_at, &mut waited);
                put_off = self.redo_until_put_off(put_off)?;
            }
            let Some(Piece { bytes, at }) = backlog.take_or_close() else { return Ok(()) };
            received_at = at;
            self.receiver.push(&bytes);
            put_off = self.redo_until_put_off(None)?;
        }
    }

    /// Returns when no reader needs what `removal` takes away, or when the time is up (rule 1).
    /// `waited` is the length of the waits since the gate last closed.
    fn wait_for_readers(&mut self, removal: Removal, received_at: Instant, waited: &mut Duration) {
        let Patience { limit, overtaken, .. } = *self.patience;
        let start = Instant::now();
        let behind = start - received_at;
        if let Some(gate) = &self.database.reader_gate
            && *waited >= WAITING_BEFORE_GATE.min(limit / 4)
        {
            gate.close_for(start, behind.min(limit / 2));
            *waited = Duration::ZERO;
        }
        let allowed = limit.min(limit.saturating_mul(2).saturating_sub(behind));
        let mut spent = Duration::ZERO;
        while removal.meets_a_reader(&self.database.engine, overtaken) {
            if spent >= allowed {
                mark!("reader overtaken");
                self.patience.overtaken = overtaken.max(removal.through);
                break;
            }
            mark!("replay waited for a reader");
            thread::park_timeout((spent / 8).clamp(MIN_PAUSE, MAX_PAUSE).min(allowed - spent));
            spent = start.elapsed();
        }
        *waited += spent;
    }
}

/// Lets go whoever waits for a catch-up, even if it ends in an error or a panic.
struct CatchUpEnd<'a> {
    backlog: &'a Backlog,
    gate: Option<&'a ReaderGate>,
}

impl Drop for CatchUpEnd<'_> {
    fn drop(&mut self) {
        self.backlog.close();
        self.gate.inspect(|gate| gate.open());
    }
}
