//! An actor's open transaction: the answers that it has had, and which errors it may meet.
//!
//! The model judges the answers once the execution is over. Errors are judged here as they occur,
//! since whether one is legitimate depends on what the other actors were doing at the time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use latchwork::{Conflict, Connection, Error, Transaction};
use latchwork_harness::{Effect, Outcome, ensure, note};
use self_cell::{MutBorrow, self_cell};

use super::contention::{CounterGuard, CounterReading};
use super::model::{
    Answer, AnsweredStatement, Call, Ending, Floor, Observation, TransactionNumber,
};
use super::operations::{Kind, Statement};
use super::stage::Stage;
use super::statements::Failure;

type Begun<'a> = Option<Transaction<'a>>;

self_cell!(
    /// A connection together with the transaction that borrows it. They are kept as one value
    /// because a transaction may begin in the set-up and end in an actor.
    struct Handles {
        owner: MutBorrow<Connection>,
        #[covariant]
        dependent: Begun,
    }
);

pub(super) struct OpenTransaction {
    handles: Handles,
    number: TransactionNumber,
    pub kind: Kind,
    /// The statements so far with their answers, which go to the journal when the transaction ends.
    statements: Vec<AnsweredStatement>,
    health: Health,
    /// Counts the transaction as a holder of locks, from its first attempt to write, or from its
    /// start if it is exclusive.
    holding: Option<CounterGuard>,
    refuses_to_wait: bool,
    /// For a transaction on the standby, the value of `Replica::replays` when it began.
    replays: usize,
}

/// Whether the kernel has rolled the transaction back because of an error.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    Sound,
    /// A statement has failed, perhaps after changing something. The kernel may either let the
    /// transaction go on or refuse all further work.
    MayBeRolledBack,
    /// The kernel must refuse all further work. The model will be told of this ending.
    RolledBack(Ending),
}

/// Readings of the stage's counts of lock holders and waiters, taken as a writing statement began.
#[derive(Clone, Copy)]
struct LockReadings {
    holders: CounterReading,
    waiters: CounterReading,
}

/// Whether a replay or a promotion has been in progress at any time since the standby's count was
/// `replays`. Only then may a transaction on the standby fail with `ReadTooOld`.
fn has_replayed_since(stage: &Stage, replays: usize) -> bool {
    stage.replica.as_ref().is_some_and(|it| replays % 2 == 1 || it.replays.load(Relaxed) > replays)
}

impl OpenTransaction {
    /// Begins a transaction on `connection`. Returns `None` if that fails with an excused error,
    /// such as a disk fault.
    pub(super) fn begin(
        stage: &Stage,
        connection: Connection,
        number: TransactionNumber,
        kind: Kind,
    ) -> Outcome<Option<Self>> {
        let (call, replays) = match kind {
            Kind::OnStandby => {
                (Call::Copy(number, Floor::Replayed), stage.replica().replays.load(Relaxed))
            }
            _ => (Call::Begin(number), 0),
        };
        let begin = match kind {
            Kind::Serializable | Kind::OnStandby => Connection::begin,
            Kind::Snapshot => Connection::begin_snapshot,
            Kind::Exclusive => Connection::begin_exclusive,
        };
        let holding = (kind == Kind::Exclusive).then(|| stage.holders.enter());
        let waiting = (kind == Kind::Exclusive).then(|| stage.waiters.enter());
        let begun = stage.journal.record_success(call, || {
            Handles::try_new(MutBorrow::new(connection), |it| begin(it.borrow_mut()).map(Some))
        });
        drop(waiting);
        let handles = match begun {
            // Replay has overtaken the snapshot already. Go on with no kernel transaction, so that
            // the reads which follow are skipped, and do not begin one on the primary.
            Err(Error::ReadTooOld) if has_replayed_since(stage, replays) => {
                Some(Handles::new(MutBorrow::new(stage.replica().database.connect()), |_| None))
            }
            begun => stage.unless_excused(begun.map_err(Failure::from))?,
        };
        Ok(handles.map(|handles| Self {
            handles,
            number,
            kind,
            statements: Vec::new(),
            health: Health::Sound,
            holding,
            refuses_to_wait: false,
            replays,
        }))
    }

    pub(super) fn into_connection(self) -> Connection {
        self.handles.into_owner().into_inner()
    }

    pub(super) fn holds_locks(&self) -> bool {
        self.holding.is_some()
    }

    pub(super) fn refuse_to_wait(&mut self) {
        self.refuses_to_wait = true;
        self.handles.with_dependent_mut(|_, begun| {
            begun.iter_mut().for_each(|transaction| transaction.set_lock_timeout(Duration::ZERO));
        });
    }

    /// Runs one statement, and keeps its answer or judges its error. It does so even after an
    /// earlier failure, as a careless program would, to check that the kernel refuses the
    /// statement.
    pub(super) fn run(&mut self, stage: &Stage, statement: Statement) -> Outcome {
        let writes = !matches!(statement, Statement::Read(_));
        if writes && self.kind == Kind::OnStandby {
            return Ok(());
        }
        let _waiting = writes.then(|| stage.waiters.enter());
        let readings = writes.then(|| {
            self.holding.get_or_insert_with(|| stage.holders.enter());
            LockReadings { holders: stage.holders.reading(), waiters: stage.waiters.reading() }
        });
        let layout = &stage.image.layout;
        let attempt = self
            .handles
            .with_dependent_mut(|_, begun| begun.as_mut().map(|it| layout.run(it, statement)));
        let Some(attempt) = attempt else { return Ok(()) };
        note(|| match &attempt {
            Ok(ran) => format!("has run: {ran}"),
            Err(failure) => format!("has failed to {statement}: {failure}"),
        });
        match attempt {
            Ok(ran) => {
                let is_over = matches!(self.health, Health::RolledBack(_));
                // A transaction that has been rolled back may still answer from its definitions,
                // since it reads those from memory with no way to fail.
                let is_allowed =
                    !is_over || matches!(ran.answer, Answer::Schemas(_) | Answer::NotFound);
                ensure!(is_allowed, "failure-rolls-back", "after a failure: {ran}");
                if layout.may_be_half_done(&ran) {
                    self.health = Health::MayBeRolledBack;
                }
                self.statements.extend((!is_over).then_some(ran));
                Ok(())
            }
            Err(Failure::Kernel(error)) => self.fail(stage, error, readings),
            failure => stage.unless_excused(failure).map(drop),
        }
    }

    /// Checks that `error` is legitimate, and notes what it means for the rest of the transaction.
    /// `readings` is `None` for a call that never waits for a lock.
    fn fail(&mut self, stage: &Stage, error: Error, readings: Option<LockReadings>) -> Outcome {
        let may_conflict =
            self.holds_locks() && matches!(self.kind, Kind::Serializable | Kind::Snapshot);
        let met_holder = readings.is_some_and(|it| stage.holders.has_overlapped_since(it.holders));
        let met_waiter = readings.is_some_and(|it| stage.waiters.has_overlapped_since(it.waiters));
        let has_time_limit = self.refuses_to_wait || stage.image.is("waits", "limited");
        let ending = match (&error, self.health) {
            (Error::RolledBack { .. }, Health::RolledBack(ending)) => ending,
            (Error::RolledBack { .. }, Health::MayBeRolledBack) => Ending::RolledBack,
            (Error::Conflict(Conflict::Deadlock), _) if may_conflict && met_waiter => {
                Ending::RolledBack
            }
            (Error::Conflict(Conflict::RowChanged | Conflict::TableChanged), _) if may_conflict => {
                Ending::Conflicted
            }
            (Error::Conflict(Conflict::ReadChanged), _)
                if may_conflict && self.kind == Kind::Serializable =>
            {
                Ending::Conflicted
            }
            (Error::LockTimeout { .. }, _) if has_time_limit && met_holder => Ending::RolledBack,
            (Error::LockTimeout { .. }, _) => return Err(error.into()),
            (Error::ReadTooOld, _)
                if self.kind == Kind::OnStandby && has_replayed_since(stage, self.replays) =>
            {
                self.health = Health::MayBeRolledBack;
                return Ok(());
            }
            (_, health) => {
                stage.unless_excused::<()>(Err(error.into()))?;
                if health == Health::Sound {
                    self.health = Health::MayBeRolledBack;
                }
                return Ok(());
            }
        };
        self.health = Health::RolledBack(ending);
        Ok(())
    }

    /// Commits the transaction or rolls it back, and records it in the journal with its statements.
    /// A transaction on the standby is always rolled back, and recorded as a copy that was read.
    pub(super) fn end(&mut self, stage: &Stage, commits: bool) -> Outcome {
        let number = self.number;
        let kind = self.kind;
        let health = self.health;
        let statements = std::mem::take(&mut self.statements);
        if kind == Kind::OnStandby {
            if self
                .handles
                .with_dependent_mut(|_, begun| begun.take().map(Transaction::rollback))
                .is_some()
            {
                stage.journal.show(number, Observation::Reads(statements));
            }
            return Ok(());
        }
        let end = || {
            self.handles.with_dependent_mut(|_, begun| {
                let transaction = begun.take().expect("only this ends it");
                if commits {
                    return Some(transaction.commit());
                }
                transaction.rollback();
                None
            })
        };
        let ended = stage.journal.record(end, |ended| {
            let end = |ending| vec![Call::End(number, statements, ending)];
            match (ended, health) {
                (Some(Ok(())), _) => Effect::Done(end(Ending::Committed(kind))),
                (Some(Err(Error::OutcomeUnknown { .. })), _) => {
                    Effect::Unknown(end(Ending::Committed(kind)))
                }
                (Some(Err(Error::Conflict(_))), _) => Effect::Done(end(Ending::Conflicted)),
                (_, Health::RolledBack(ending)) => Effect::Done(end(ending)),
                _ => Effect::Done(end(Ending::RolledBack)),
            }
        });
        note(|| match &ended {
            None => format!("has rolled back transaction {}", number.0),
            Some(Ok(())) => format!("has committed transaction {}", number.0),
            Some(Err(error)) => format!("has failed to commit transaction {}: {error}", number.0),
        });
        match ended {
            Some(Err(error)) => self.fail(stage, error, None),
            Some(Ok(())) => {
                let is_over = matches!(health, Health::RolledBack(_));
                ensure!(!is_over, "failure-rolls-back", "it has committed after a failure");
                Ok(())
            }
            None => Ok(()),
        }
    }
}
