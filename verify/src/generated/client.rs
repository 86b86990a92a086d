//! Runs one actor's operations on its own connections, and records their results in the journal.

use latchwork::{Connection, Database, Error, LogSender, Transaction};
use latchwork_harness::{Effect, Fault, Outcome, note, unmodelled_access};

use super::model::{Answer, AnsweredStatement, Call, Ending, TransactionNumber};
use super::operations::{Definition, Kind, Machine, Op, Statement};
use super::shortages::{impose, mend};
use super::stage::Stage;
use super::statements::{Attempt, Failure};
use super::transaction::OpenTransaction;
use crate::fixture::aftermath::may_have_halted;

/// One actor's handles, and its open transaction if it has one.
pub(super) struct Client {
    last_number: TransactionNumber,
    /// The primary. It is `None` once the client has disconnected, and operations are then skipped.
    pub database: Option<Database>,
    /// The idle connection to the primary. An open transaction takes it, and returns it on ending.
    connection: Option<Connection>,
    standby_connection: Option<Connection>,
    open: Option<OpenTransaction>,
    /// Whether this client has reopened the database with its background threads running.
    pub has_threads: bool,
    /// Whether this client has injected a fault into the primary's disk, and not yet healed it.
    pub has_broken_disk: bool,
    /// The sender that `Task::Follow` keeps, with all the bytes that it has sent.
    pub sender: Option<(LogSender, Vec<u8>)>,
}

impl Client {
    pub(super) fn new(actor: usize, database: Database) -> Self {
        Self {
            // Each actor has its own range of numbers, so that a transaction has the same number in
            // every schedule.
            last_number: TransactionNumber(1000 * (actor + 1)),
            connection: Some(database.connect()),
            database: Some(database),
            standby_connection: None,
            open: None,
            has_threads: false,
            has_broken_disk: false,
            sender: None,
        }
    }

    pub(super) fn next_number(&mut self) -> TransactionNumber {
        self.last_number.0 += 1;
        self.last_number
    }

    pub(super) fn holds_locks(&self) -> bool {
        self.open.as_ref().is_some_and(OpenTransaction::holds_locks)
    }

    pub(super) fn primary(&self) -> &Database {
        self.database.as_ref().expect("a client without one does nothing")
    }

    /// Returns the connection to the primary, connecting if need be. No transaction may be open.
    pub(super) fn connection(&mut self) -> &mut Connection {
        let database = self.database.as_ref().expect("a client without one does nothing");
        self.connection.get_or_insert_with(|| database.connect())
    }

    /// Returns the connection to the standby, connecting if need be. No transaction may be open.
    pub(super) fn standby_connection(&mut self, stage: &Stage) -> &mut Connection {
        self.standby_connection.get_or_insert_with(|| stage.replica().database.connect())
    }

    pub(super) fn leave_standby(&mut self) {
        self.standby_connection = None;
        self.sender = None;
    }

    /// Makes the promoted standby this client's primary. Its connection to the standby stays in
    /// use.
    pub(super) fn move_to(&mut self, promoted: Database) {
        self.connection = self.standby_connection.take();
        self.sender = None;
        self.database = Some(promoted);
    }

    pub(super) fn drop_connections(&mut self) {
        self.connection = None;
        self.leave_standby();
    }

    /// Drops the connection to the primary and the sender, and hands over the database handle.
    pub(super) fn disconnect(&mut self) -> Option<Database> {
        self.connection = None;
        self.sender = None;
        // Whoever drops the last handle closes the database. The checker cannot see the count of
        // handles, so it must be told that the order matters here.
        unmodelled_access();
        self.database.take()
    }

    /// Runs the operations in order. It may leave a transaction open, for a later call to continue.
    pub(super) fn perform(&mut self, stage: &Stage, mut operations: &[Op]) -> Outcome {
        while let (Some((&op, rest)), true) = (operations.split_first(), self.database.is_some()) {
            operations = rest;
            let is_exclusive = self.open.as_ref().is_some_and(|it| it.kind() == Kind::Exclusive);
            match op {
                // These have an effect only in the set-up, which handles them itself.
                Op::Ready | Op::Restart(..) | Op::FailOver | Op::Break(Machine::Standby, ..) => {}
                Op::FreeSpace(_) => {}
                Op::Limit(shortage) => {
                    self.has_broken_disk = true;
                    impose(&stage.disk, shortage);
                }
                Op::Break(Machine::Primary, fault, delay) => {
                    self.has_broken_disk = true;
                    stage.disk.inject(fault, delay.into());
                }
                // A stop simulates the death of the process, which healing the disk must not undo.
                Op::Heal if stage.disk.struck() == Some(Fault::Stop) => {}
                Op::Heal => {
                    self.has_broken_disk = false;
                    mend(&stage.disk);
                    // Another actor could make the attempt wait or fail, as could an open transaction.
                    if stage.program.len() == 1
                        && self.open.is_none()
                        && !may_have_halted(&stage.disk)
                    {
                        stage.heal_and_check_halted(self.primary())?;
                    }
                }
                Op::CrashCopy(exit) => stage.copy_disks(self, exit),
                Op::Commit => self.end(stage, true)?,
                Op::Rollback => self.end(stage, false)?,
                Op::Begin(kind) => self.begin(stage, kind)?,
                Op::NoWait => self.open.iter_mut().for_each(OpenTransaction::refuse_to_wait),
                Op::Do(task) => self.end(stage, true).and_then(|()| self.run_task(stage, task))?,
                Op::Run(Statement::Define(definition)) if !is_exclusive => {
                    self.define(stage, definition)?
                }
                Op::Run(statement) => self.run(stage, statement, &mut operations)?,
                Op::Retrying => {
                    let statements = Vec::from_iter(rest.iter().map_while(|op| match *op {
                        Op::Run(it @ (Statement::Read(_) | Statement::Write(_))) => Some(it),
                        _ => None,
                    }));
                    operations = &rest[statements.len()..];
                    let gives_up = operations.first() == Some(&Op::Rollback);
                    self.retry(stage, &statements, gives_up)?;
                }
            }
        }
        Ok(())
    }

    /// Ends the actor: commits any open transaction, and disconnects if the program reopens the
    /// database.
    pub(super) fn finish(&mut self, stage: &Stage) -> Outcome {
        self.end(stage, true)?;
        if stage.is_closing {
            self.disconnect();
        }
        Ok(())
    }

    fn begin(&mut self, stage: &Stage, kind: Kind) -> Outcome {
        self.end(stage, true)?;
        let number = self.next_number();
        let connection = match self.slot_for(kind).take() {
            Some(connection) => connection,
            None if kind == Kind::OnStandby => stage.replica().database.connect(),
            None => self.primary().connect(),
        };
        self.open = OpenTransaction::begin(stage, connection, number, kind)?;
        Ok(())
    }

    fn slot_for(&mut self, kind: Kind) -> &mut Option<Connection> {
        if kind == Kind::OnStandby { &mut self.standby_connection } else { &mut self.connection }
    }

    fn run(&mut self, stage: &Stage, statement: Statement, rest: &mut &[Op]) -> Outcome {
        if self.open.is_none() {
            self.begin(stage, Kind::Serializable)?;
        }
        self.open.as_mut().map_or(Ok(()), |open| open.run(stage, statement, rest))
    }

    /// Commits or rolls back the open transaction, if there is one, and takes its connection back.
    fn end(&mut self, stage: &Stage, commits: bool) -> Outcome {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        open.end(stage, commits)?;
        let slot = self.slot_for(open.kind());
        *slot = Some(open.into_connection());
        Ok(())
    }

    /// Commits any open transaction, and then runs and records `call`, which begins and commits a
    /// transaction of its own.
    ///
    /// If that commit's outcome is unknown, `call` returns no statements, so `unanswered` supplies
    /// the ones that may have taken effect.
    fn commit_in(
        &mut self,
        stage: &Stage,
        kind: Kind,
        call: impl FnOnce(&mut Connection) -> Attempt<Vec<AnsweredStatement>>,
        unanswered: impl FnOnce() -> Vec<AnsweredStatement>,
    ) -> Outcome<Attempt<Vec<AnsweredStatement>>> {
        self.end(stage, true)?;
        let number = self.next_number();
        let calls = |statements| {
            vec![Call::Begin(number), Call::End(number, statements, Ending::Committed(kind))]
        };
        let connection = self.connection();
        let _counted = stage.count_as_locking();
        let attempt = stage.journal.record(
            || call(connection),
            |attempt| match attempt {
                Ok(statements) => Effect::Done(calls(statements.clone())),
                Err(Failure::Kernel(Error::OutcomeUnknown { .. })) => {
                    Effect::Unknown(calls(unanswered()))
                }
                Err(_) => Effect::None,
            },
        );
        note(|| match &attempt {
            Ok(statements) => {
                format!(
                    "has committed: {}",
                    Vec::from_iter(statements.iter().map(AnsweredStatement::to_string)).join("; ")
                )
            }
            Err(failure) => format!("has failed: {failure}"),
        });
        Ok(attempt)
    }

    /// Makes a change of definition in a transaction of its own.
    fn define(&mut self, stage: &Stage, definition: Definition) -> Outcome {
        let layout = &stage.image.layout;
        let define =
            |connection: &mut Connection| layout.define(connection, definition).map(|it| vec![it]);
        let done = || vec![layout.answered(Statement::Define(definition), Answer::Done(1))];
        let attempt = self.commit_in(stage, Kind::Exclusive, define, done)?;
        stage.unless_excused(attempt).map(drop)
    }

    /// Runs the statements through `Connection::retrying`. If `gives_up` is set, the closure then
    /// returns an error of its own, so that nothing commits.
    fn retry(&mut self, stage: &Stage, statements: &[Statement], gives_up: bool) -> Outcome {
        let last_attempt = std::cell::RefCell::new(Vec::new());
        let work = |transaction: &mut Transaction<'_>| {
            last_attempt.borrow_mut().clear();
            for &statement in statements {
                let ran = stage.image.layout.run(transaction, statement)?;
                last_attempt.borrow_mut().push(ran);
            }
            if gives_up { Err(Failure::GaveUp) } else { Ok(last_attempt.borrow().clone()) }
        };
        let retrying = |connection: &mut Connection| connection.retrying(work);
        match self
            .commit_in(stage, Kind::Serializable, retrying, || last_attempt.borrow().clone())?
        {
            Err(Failure::Kernel(Error::RolledBack { .. }))
                if last_attempt
                    .borrow()
                    .iter()
                    .any(|ran| stage.image.layout.may_be_half_done(ran)) =>
            {
                Ok(())
            }
            attempt => stage.unless_excused(attempt).map(drop),
        }
    }
}
