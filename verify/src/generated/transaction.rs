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
use super::operations::{Kind, Op, SavepointStep, Statement};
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
    record: Record,
}

/// What has happened to an open transaction so far.
struct Record {
    kind: Kind,
    /// The statements so far with their answers, which go to the journal when the transaction ends.
    statements: Vec<AnsweredStatement>,
    health: Health,
    /// How many savepoints are open.
    depth: usize,
    /// Whether a statement has failed since the innermost savepoint, perhaps after changing
    /// something. The kernel may then refuse all work until a rollback to that savepoint.
    may_have_lost_savepoint: bool,
    /// A reading of the lock holders from before the snapshot was taken.
    holders_at_start: CounterReading,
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
        let holders_at_start = stage.holders.reading_before_entering();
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
        let record = Record {
            kind,
            statements: Vec::new(),
            health: Health::Sound,
            depth: 0,
            may_have_lost_savepoint: false,
            holders_at_start,
            holding,
            refuses_to_wait: false,
            replays,
        };
        Ok(handles.map(|handles| Self { handles, number, record }))
    }

    pub(super) fn kind(&self) -> Kind {
        self.record.kind
    }

    pub(super) fn into_connection(self) -> Connection {
        self.handles.into_owner().into_inner()
    }

    pub(super) fn holds_locks(&self) -> bool {
        self.record.holding.is_some()
    }

    pub(super) fn refuse_to_wait(&mut self) {
        self.record.refuses_to_wait = true;
        self.handles.with_dependent_mut(|_, begun| {
            begun.iter_mut().for_each(|transaction| transaction.set_lock_timeout(Duration::ZERO));
        });
    }

    /// Runs the statement. If that sets a savepoint, it goes on with the operations in `rest` up to
    /// the savepoint's end, and takes them from there.
    pub(super) fn run(&mut self, stage: &Stage, statement: Statement, rest: &mut &[Op]) -> Outcome {
        self.handles.with_dependent_mut(|_, begun| {
            begun.as_mut().map_or(Ok(()), |it| self.record.run(stage, it, statement, rest))
        })
    }

    /// Commits the transaction or rolls it back, and records it in the journal with its statements.
    /// A transaction on the standby is always rolled back, and recorded as a copy that was read.
    pub(super) fn end(&mut self, stage: &Stage, commits: bool) -> Outcome {
        let number = self.number;
        let Record { kind, health, .. } = self.record;
        let statements = std::mem::take(&mut self.record.statements);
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
            Some(Err(error)) => self.record.fail(stage, error, None),
            Some(Ok(())) => {
                let is_over = matches!(health, Health::RolledBack(_));
                ensure!(!is_over, "failure-rolls-back", "it has committed after a failure");
                Ok(())
            }
            None => Ok(()),
        }
    }
}

impl Record {
    fn run(
        &mut self,
        stage: &Stage,
        transaction: &mut Transaction<'_>,
        statement: Statement,
        rest: &mut &[Op],
    ) -> Outcome {
        match statement {
            Statement::Savepoint(SavepointStep::Open) => {
                self.run_savepoint(stage, transaction, rest)
            }
            Statement::Savepoint(_) => Ok(()),
            _ => self.run_statement(stage, transaction, statement),
        }
    }

    /// Sets a savepoint, runs the operations at the start of `rest` in it, and ends it.
    fn run_savepoint(
        &mut self,
        stage: &Stage,
        transaction: &mut Transaction<'_>,
        rest: &mut &[Op],
    ) -> Outcome {
        let mut savepoint = match transaction.savepoint() {
            Ok(savepoint) => savepoint,
            Err(error) => return self.fail(stage, error, None),
        };
        self.note_step(stage, SavepointStep::Open);
        self.depth += 1;
        let mut end = SavepointStep::Release;
        while let [Op::Run(statement), later @ ..] = *rest
            && (self.kind == Kind::Exclusive || !matches!(statement, Statement::Define(_)))
        {
            *rest = later;
            if let Statement::Savepoint(step @ (SavepointStep::Release | SavepointStep::RollBack)) =
                *statement
            {
                end = step;
                break;
            }
            self.run(stage, &mut savepoint, *statement, rest)?;
        }
        if end == SavepointStep::RollBack {
            savepoint.rollback();
        } else if let Err(error) = savepoint.commit() {
            end = SavepointStep::RollBack;
            self.fail(stage, error, None)?;
        }
        self.depth -= 1;
        self.may_have_lost_savepoint = false;
        // A rollback reports no error of its own, and rolls back the whole transaction instead.
        if end == SavepointStep::RollBack
            && self.health == Health::Sound
            && stage.may_fail_anything()
        {
            self.health = Health::MayBeRolledBack;
        }
        self.note_step(stage, end);
        Ok(())
    }

    fn note_step(&mut self, stage: &Stage, step: SavepointStep) {
        let ran = stage.image.layout.answered(Statement::Savepoint(step), Answer::Done(0));
        note(|| format!("has run: {ran}"));
        self.statements.push(ran);
    }

    /// Runs one statement, and keeps its answer or judges its error. It does so even after an
    /// earlier failure, as a careless program would, to check that the kernel refuses the
    /// statement.
    fn run_statement(
        &mut self,
        stage: &Stage,
        transaction: &mut Transaction<'_>,
        statement: Statement,
    ) -> Outcome {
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
        let attempt = layout.run(transaction, statement);
        note(|| match &attempt {
            Ok(ran) => format!("has run: {ran}"),
            Err(failure) => format!("has failed to {statement}: {failure}"),
        });
        match attempt {
            Ok(mut ran) => {
                if let Answer::Claimed { is_contested, .. } = &mut ran.answer {
                    *is_contested = stage.holders.has_overlapped_since(self.holders_at_start);
                }
                let is_over = matches!(self.health, Health::RolledBack(_));
                // A transaction that has been rolled back may still answer from its definitions,
                // since it reads those from memory with no way to fail.
                let is_allowed =
                    !is_over || matches!(ran.answer, Answer::Schemas(_) | Answer::NotFound);
                ensure!(is_allowed, "failure-rolls-back", "after a failure: {ran}");
                match (layout.may_be_half_done(&ran), self.depth) {
                    (false, _) => {}
                    (true, 0) => self.health = Health::MayBeRolledBack,
                    (true, _) => self.may_have_lost_savepoint = true,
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
            self.holding.is_some() && matches!(self.kind, Kind::Serializable | Kind::Snapshot);
        let met_holder = readings.is_some_and(|it| stage.holders.has_overlapped_since(it.holders));
        let met_waiter = readings.is_some_and(|it| stage.waiters.has_overlapped_since(it.waiters));
        let has_time_limit = self.refuses_to_wait || stage.image.is("waits", "limited");
        let ending = match (&error, self.health) {
            (Error::RolledBack { .. }, Health::RolledBack(ending)) => ending,
            (Error::RolledBack { .. }, _) if self.may_have_lost_savepoint => return Ok(()),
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
                self.may_have_lost_savepoint = self.depth > 0;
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
}
