//! The final check of every execution.
//!
//! A race can leave damage that none of the actors' own calls reveals. So besides having the model
//! judge those calls, the final check uses the database further, and reads it back in every way.
//!
//! It first finishes the bystander's old snapshot, checks the buffer pool, and opens the backups
//! and copies of disks that the actors made. What follows depends on how the execution went:
//!
//! | Case | Function | What must hold |
//! |---|---|---|
//! | The primary's faults are explored, or it has stopped or halted | `after_crash` | It recovers to a promised state, takes writes, and survives a second crash |
//! | The standby's faults are explored | `after_standby_crash` | It restarts as a standby or as a primary, with all that it had replayed |
//! | Otherwise | `after_no_crash` | It takes writes, leaks nothing, and agrees with a standby, a recovery and a reopening |
//!
//! Many schedules end in the same state, so the costly steps are wrapped in `once_for`, which skips
//! a state that an earlier execution has checked.

use std::sync::Mutex;

use latchwork::{Connection, Database, Error, Query, Standby};
use latchwork_harness::{Broken, Fault, Outcome, SimDisk, Survivors};
use latchwork_harness::{each_of, ensure, note, once_for, reached};

use super::client::Client;
use super::journal::Timeline;
use super::leaks::{
    require_no_garbage, require_no_leaked_file, require_nothing_held, require_space_reclaimed,
};
use super::model::{Call, Dump, Floor, Observation, Row, TransactionNumber, dump_in_words};
use super::operations::{Change, Exit, Filter, JOBS, Machine, NOTES, Op, Order, Read, Task, Write};
use super::panics::require_panics_leave_nothing;
use super::playback::play_back;
use super::stage::{CopyKind, ExploredFaults, Participants, Stage};
use super::statements::{Attempt, Failure};
use super::tasks::log_after;
use super::world::{WRAPPING_RING_BITS, WorldImage};
use crate::fixture::aftermath::{has_failed_to_sync, open, opened, restarted};
use crate::fixture::shorthand::{durable_log_end, open_standby, salvage};
use crate::fixture::{OrBroken, check_pool, locked, no_damage};

/// The number of the copy that stands for a restarted standby in the model. No client uses it.
const RESTARTED_STANDBY: TransactionNumber = TransactionNumber(1);

/// Returns the value of a call that nothing could excuse for failing. Any error breaks a rule.
pub(super) fn require_success<T>(attempt: Attempt<T>) -> Outcome<T> {
    match attempt {
        Ok(done) => Ok(done),
        Err(Failure::Kernel(error)) => Err(error).or_broken(),
        Err(Failure::Broken(broken)) => Err(broken),
        Err(Failure::GaveUp) => unreachable!("only an actor gives up"),
    }
}

/// Breaks `rule` unless the two dumps are equal. `what` names the database in the message.
pub(super) fn require_same(rule: &str, what: &str, found: &Dump, expected: &Dump) -> Outcome {
    let [found_words, expected_words] = [found, expected].map(|dump| move || dump_in_words(dump));
    ensure!(
        found == expected,
        rule,
        "{what} holds {}\nand should hold {}",
        found_words(),
        expected_words()
    );
    Ok(())
}

/// Drops a database without the cost of closing it, by first making its disk refuse every
/// operation.
pub(super) fn discard<T>(disk: &SimDisk, handle: T) {
    disk.after_restart();
    drop(handle);
}

impl WorldImage {
    /// Returns everything in the database, after requiring that `check` passes and that each index
    /// agrees with a scan.
    pub(super) fn check_and_dump(&self, connection: &mut Connection) -> Outcome<Dump> {
        no_damage(&connection.check().or_broken()?)?;
        require_success(self.layout.dump(&connection.begin().or_broken()?))
    }

    /// Recovers a primary on `disk`, checks it, and returns what it holds. The disk cannot be used
    /// afterwards.
    pub(super) fn recover_and_dump(&self, disk: &SimDisk) -> Outcome<Dump> {
        let database = opened(open(disk, &self.options))?;
        let dump = self.check_and_dump(&mut database.connect())?;
        discard(disk, database);
        Ok(dump)
    }

    /// Crashes and opens a backup or a copy of a disk, and returns what it holds. A backup or a
    /// standby's disk is promoted first.
    fn observe_copy(
        &self,
        number: TransactionNumber,
        copy: CopyKind,
        disk: &SimDisk,
    ) -> Outcome<Observation> {
        let (machine, exit) = match copy {
            CopyKind::Backup => {
                reached("backup compared");
                (Machine::Standby, Exit::PowerLoss)
            }
            CopyKind::Crash(machine, exit) => (machine, exit),
        };
        let disk = self.after_exit(machine, exit, disk, number)?;
        if machine == Machine::Primary {
            return self.recover_and_dump(&disk).map(Observation::Recovered);
        }
        let promoted = opened(self.open_standby(&disk)?.promote())?;
        let dump = self.check_and_dump(&mut promoted.connect())?;
        discard(&disk, promoted);
        Ok(Observation::Whole(dump))
    }

    /// Requires that a recovered or promoted database, which holds `shown`, accepts writes. After a
    /// sync and a power loss, it must still have both those writes and all that it had shown.
    fn require_writable(&self, disk: &SimDisk, database: Database, shown: &Dump) -> Outcome {
        let mut connection = database.connect();
        if self.is("past", "wrapping-ids") {
            connection.vacuum().or_broken()?;
        }
        if let Some((_, jobs)) = shown.iter().find(|(schema, _)| schema.name == JOBS) {
            let mut transaction = connection.begin().or_broken()?;
            let job = transaction.insert_named(JOBS, [("padding", &[0u8])]);
            let id: i64 = job.and_then(|job| job.get("id")).or_broken()?;
            let is_new = jobs.iter().all(|job| job.id < id);
            ensure!(is_new, "generated-ids-are-new", "it generates {id}, and holds {jobs:?}");
        }
        let note = Row::new(2);
        let mut expected = shown.clone();
        for (schema, rows) in &mut expected {
            if schema.name == NOTES {
                rows.push(note);
            } else {
                rows.iter_mut().for_each(|row| row.value += 1);
            }
            rows.sort();
        }
        let written = connection.retrying(|transaction| {
            for (schema, _) in shown.iter().filter(|(schema, _)| schema.name != NOTES) {
                transaction.update_where(&Query::new(&schema.name), ["value = value + 1"])?;
            }
            transaction.insert(NOTES, self.layout.values_of(note))
        });
        let written = written.and_then(|()| connection.vacuum()).and_then(|()| database.sync());
        written.map_err(|error| Broken::new("further-writes-work", error))?;
        require_no_leaked_file(disk, &expected, false)?;
        let restarted = disk.after_power_loss(Survivors::None);
        drop((connection, database));
        let found = self.recover_and_dump(&restarted)?;
        require_same("acknowledged-work-survives", "after a second crash, it", &found, &expected)
    }

    /// Requires that salvage finds no loss in what a crash has left, and copies just what recovery
    /// brings back. It costs as much as the rest of the check, so only some worlds have it.
    fn require_salvageable(&self, crashed: &SimDisk, recovered: &Dump) -> Outcome {
        if !self.is("playback", "with-restarts") || !self.is("connections", "used") {
            return Ok(());
        }
        let target = SimDisk::default();
        let losses = salvage(crashed, &target, &self.options).or_broken()?.losses;
        ensure!(losses.is_empty(), "salvage-matches-recovery", "it reports {losses:?}");
        let found = self.recover_and_dump(&target.after_power_loss(Survivors::None))?;
        reached("salvage compared");
        require_same("salvage-matches-recovery", "the salvaged copy", &found, recovered)
    }

    pub(super) fn open_standby(&self, disk: &SimDisk) -> Outcome<Standby> {
        opened(open_standby(disk.clone(), &self.options))
    }

    /// Ships the rest of the log, and requires that the standby then holds `expected`. It checks
    /// nothing if the primary has recycled the log that the standby needs.
    fn require_catches_up(
        &self,
        standby: &mut Standby,
        primary: &SimDisk,
        expected: &Dump,
    ) -> Outcome {
        let stream = match log_after(primary, standby) {
            Err(Error::LogGone { .. }) if self.is("log", "recycled") => return Ok(()),
            Err(error @ Error::InvalidOption(_)) => {
                return Err(Broken::new("only-durable-log-is-shipped", error));
            }
            stream => stream.or_broken()?,
        };
        match standby.receive(&stream[..]) {
            Err(error @ Error::StreamRefused(_)) => {
                return Err(Broken::new("only-durable-log-is-shipped", error));
            }
            received => received.or_broken()?,
        };
        reached("standby compared");
        let found = self.check_and_dump(&mut standby.database().connect())?;
        require_same("redo-matches-primary", "the standby", &found, expected)
    }
}

impl Participants {
    /// Runs the final check, as the module's documentation describes.
    pub(super) fn check(self) -> Outcome {
        let Self { stage, database, actors, bystander } = self;
        let unwrap = |client: Mutex<Client>| client.into_inner().expect("a panic ends the job");
        let mut clients = Vec::from_iter(actors.into_iter().map(unwrap));
        if let Some(mut bystander) = bystander.map(unwrap) {
            let reads = [
                Read::Query(Filter::All),
                Read::Range(10, 90, Order::Inward),
                Read::Get(50),
                Read::Find(50),
            ];
            bystander.perform(&stage, &reads.map(Op::from))?;
            bystander.finish(&stage)?;
        }
        database
            .iter()
            .chain(stage.replica.as_ref().map(|it| &it.database))
            .try_for_each(check_pool)?;
        if matches!(stage.explored_faults, ExploredFaults::None) && stage.may_have_checkpointed() {
            stage.copy_disks(&mut clients[0], Exit::PowerLoss);
        }
        open_copies(&stage)?;
        match (stage.explored_faults, database) {
            (ExploredFaults::OnPrimary(_), database) => after_crash(stage, database, clients),
            (_, None) if stage.disk.struck().is_some() => after_crash(stage, None, clients),
            (_, Some(database)) if stage.heal_and_check_halted(&database)? => {
                after_crash(stage, Some(database), clients)
            }
            (_, database) => {
                stage.disk.heal();
                stage.disk.forget_faults();
                let database =
                    database.map_or_else(|| opened(open(&stage.disk, &stage.image.options)), Ok)?;
                clients.iter_mut().for_each(|client| client.database = Some(database.clone()));
                if matches!(stage.explored_faults, ExploredFaults::OnStandby(_))
                    && stage.replica.is_some()
                {
                    after_standby_crash(stage, database)
                } else {
                    after_no_crash(stage, database, clients)
                }
            }
        }
    }
}

/// Checks the primary and returns its contents. The journal records that they must be the latest
/// committed state.
fn check_and_record(stage: &Stage, connection: &mut Connection) -> Outcome<Dump> {
    let dump = stage.image.check_and_dump(connection)?;
    stage.journal.record_success(Call::Hold(Floor::Committed, dump.clone()), || Ok(dump))
}

/// Has the model judge the timeline, unless it has already judged the same one.
fn judge(timeline: &Timeline) -> Outcome {
    once_for(timeline, || timeline.check())
}

/// Opens each backup and each copy of a disk, and records in the journal what it holds.
fn open_copies(stage: &Stage) -> Outcome {
    let copies = std::mem::take(&mut *locked(&stage.copies));
    let timeline = (!copies.is_empty()).then(|| stage.journal.timeline());
    for (number, copy, disk) in copies {
        // Apply a full power loss first, so that disks which differ only in their unsynced writes
        // are recovered only once.
        let loses_all = matches!(copy, CopyKind::Crash(_, Exit::PowerLoss));
        let disk = if loses_all { disk.after_power_loss(Survivors::None) } else { disk };
        once_for((number, copy, &disk, &timeline), || {
            stage.journal.show(number, stage.image.observe_copy(number, copy, &disk)?);
            Ok(())
        })?;
    }
    Ok(())
}

/// Requires that the file `durable` holds the position up to which the log is durable. A running
/// sender reads that file to learn how much it may send.
fn require_durable_end_published(disk: &SimDisk, database: &Database) -> Outcome {
    let file = disk.peek("durable").unwrap_or_default();
    let published = file.first_chunk().copied().map_or(0, u64::from_le_bytes);
    let durable = durable_log_end(database);
    ensure!(
        published == durable,
        "durable-end-is-published",
        "it says {published}, and the log is durable to {durable}"
    );
    Ok(())
}

/// The final check of a database that is still running. Each actor reads again on its own
/// connection, the model judges all the calls, and then the database is examined.
fn after_no_crash(stage: Stage, database: Database, mut clients: Vec<Client>) -> Outcome {
    let reads = [Read::Describe.into(), Read::Query(Filter::All).into(), Op::Commit];
    clients.iter_mut().try_for_each(|client| client.perform(&stage, &reads))?;
    judge(&stage.journal.timeline())?;
    require_durable_end_published(&stage.disk, &database)?;
    database.sync().or_broken()?;
    let mut handles = Some((database, clients));
    let mut examine = || {
        let (database, clients) = handles.take().expect("it is called once");
        examine(&stage, database, clients)
    };
    // The log determines what is in every page, so executions with the same disks can differ only
    // in hints and caches in memory. The world says whether to examine such repeats.
    let standby_disk = stage.replica.as_ref().map(|replica| &replica.disk);
    if stage.image.is("repeats", "skipped") {
        once_for((&stage.program, &stage.disk, standby_disk), examine)?;
    } else {
        examine()?;
    }
    standby_disk.inspect(|disk| discard(disk, ()));
    discard(&stage.disk, handles);
    Ok(())
}

/// Rolls a transaction back, and uses up ids until its place in the status ring comes round again.
/// The transaction that then commits in that place must not be taken for aborted.
fn wrap_status_ring(stage: &Stage, client: &mut Client) -> Outcome {
    client.perform(stage, &[Write::Note(NOTES).into(), Op::Rollback, Task::Vacuum.into()])?;
    for _ in 1..1 << WRAPPING_RING_BITS {
        // Inserting no rows takes a transaction id, and changes nothing.
        let no_rows = std::iter::empty::<i64>();
        client.connection().retrying(|it| it.insert_all(NOTES, no_rows.clone())).or_broken()?;
    }
    client.perform(stage, &[Write::Note(NOTES).into(), Op::Commit])
}

/// Looks for latent damage in a running database:
///
/// 1. It must pass `check`, and its indexes must agree with its tables.
/// 2. The actors write again on their own connections, vacuum runs, and step 1 is repeated.
/// 3. A standby, a recovery, and the database once closed and reopened must all hold the same.
/// 4. Nothing may have leaked.
fn examine(stage: &Stage, database: Database, mut clients: Vec<Client>) -> Outcome {
    let image = &stage.image;
    let mut own = database.connect();
    check_and_record(stage, &mut own)?;
    if stage.may_fill_the_ring() {
        own.vacuum().or_broken()?;
    }
    for (n, client) in clients.iter_mut().enumerate() {
        let write = [Write::Upsert(60), Write::Set(50, Change::Value(7))][n % 2];
        let range = Read::Range(30, 70, Order::Forward);
        client.perform(stage, &[Read::Find(50).into(), range.into(), write.into(), Op::Commit])?;
    }
    if let (true, Some(client)) = (image.is("past", "wrapping-ids"), clients.first_mut()) {
        wrap_status_ring(stage, client)?;
    }
    own.vacuum().or_broken()?;
    let dump = check_and_record(stage, &mut own)?;
    require_no_garbage(&mut own, &dump)?;
    database.sync().or_broken()?;

    if let Some(replica) = &stage.replica {
        if let Some(mut standby) = locked(&replica.standby).take() {
            image.require_catches_up(&mut standby, &stage.disk, &dump)?;
        } else if let Some(copy) = *locked(&replica.promotion) {
            let shown = image.check_and_dump(&mut replica.database.connect())?;
            image.require_writable(&replica.disk, replica.database.clone(), &shown)?;
            stage.journal.show(copy, Observation::Whole(shown));
        }
    }
    judge(&stage.journal.timeline())?;
    let may_have_failed =
        stage.program.iter().flatten().any(|op| matches!(op, Op::Break(..) | Op::Limit(_)));
    require_no_leaked_file(&stage.disk, &dump, may_have_failed)?;

    once_for((&stage.disk, &dump), || {
        // The standby below redoes the whole log. Crash recovery does something different only if
        // it starts from a later checkpoint.
        if stage.may_have_checkpointed() {
            let killed = stage.disk.copy().after_power_loss(Survivors::None);
            let found = image.recover_and_dump(&killed)?;
            require_same("redo-matches-primary", "after a crash, it", &found, &dump)?;
        }
        if !image.is("playback", "whole") && !image.is("log", "recycled") {
            play_back(stage, &database, &dump)?;
        } else if stage.replica.is_none() {
            let standby_disk = image.backup.copy();
            let mut standby = image.open_standby(&standby_disk)?;
            image.require_catches_up(&mut standby, &stage.disk, &dump)?;
            discard(&standby_disk, standby);
        }
        Ok(())
    })?;

    if image.is("repeats", "examined") && image.is("limits", "tiny") {
        require_panics_leave_nothing(image, &mut own, &mut database.connect())?;
    }
    drop((own, clients));
    stage.require_few_open_files()?;
    require_nothing_held(&database)?;
    stage.replica.iter().try_for_each(|replica| require_nothing_held(&replica.database))?;
    database.close().or_broken()?;
    once_for((&stage.disk, &dump), || {
        let found = image.recover_and_dump(&stage.disk.after_power_loss(Survivors::None))?;
        require_same("acknowledged-work-survives", "after reopening, it", &found, &dump)?;
        if image.is("repeats", "examined") {
            let disk = stage.disk.copy();
            let database = opened(open(&disk, &image.options))?;
            require_no_leaked_file(&disk, &dump, false)?;
            require_space_reclaimed(&mut database.connect(), &dump)?;
            discard(&disk, database);
        }
        Ok(())
    })
}

/// Heals the disk after an error, and uses the database without restarting it. It must either work
/// again or report that it has halted.
fn go_on_after_error(stage: &Stage, database: &Database, client: &mut Client) -> Outcome {
    stage.disk.heal();
    // A database that has halted may still be read, and must show only what recovery will.
    client.perform(stage, &[Read::Query(Filter::All).into(), Op::Commit])?;
    client.perform(stage, &[Write::Note(NOTES).into(), Op::Do(Task::Sync)])?;
    if stage.heal_and_check_halted(database)? {
        return Ok(());
    }
    // The fault has passed, so it excuses nothing more.
    stage.disk.forget_faults();
    client.perform(stage, &[Write::Note(NOTES).into(), Op::Commit])?;
    check_and_record(stage, &mut database.connect()).map(drop)
}

/// The final check of a primary whose disk may have failed. The crash checker tries each way to go
/// on: closing or not, if the process survived, and then a power loss or a plain restart.
fn after_crash(stage: Stage, database: Option<Database>, mut clients: Vec<Client>) -> Outcome {
    let Stage { image, disk, .. } = &stage;
    let has_survived = !matches!(disk.struck(), None | Some(Fault::Stop));
    if let (true, Some(database), Some(client)) = (has_survived, &database, clients.first_mut()) {
        go_on_after_error(&stage, database, client)?;
    }
    let closes = has_survived && each_of(&[false, true]);
    if !closes {
        disk.after_restart();
    }
    drop((database, clients));

    let timeline = stage.journal.timeline();
    // After a failed sync, the operating system may have dropped writes that it had accepted.
    let may_have_dropped = has_survived && has_failed_to_sync(disk);
    let survives_a_kill = !image.is("durability", "buffered") && !may_have_dropped;
    let standby = stage.replica.as_ref().filter(|replica| !replica.is_being_promoted());
    let standby = standby.map(|replica| replica.disk.after_restart());
    let owed = (&timeline, survives_a_kill, &standby);
    once_for((disk.after_restart(), owed), || {
        let (disk, floor) = if each_of(&[true, false]) {
            (disk.after_power_loss(Survivors::Explored), Floor::Durable)
        } else {
            note(|| "the process is restarted".into());
            (disk.after_restart(), if survives_a_kill { Floor::Committed } else { Floor::Durable })
        };
        let recover = || recover(image, &disk, standby.as_ref(), timeline.clone(), floor);
        once_for((disk.clone(), owed, floor), recover)
    })
}

/// Recovers the primary on `disk`. It must hold a state no older than `floor`, bring any standby up
/// to date, and accept writes.
fn recover(
    image: &WorldImage,
    disk: &SimDisk,
    standby: Option<&SimDisk>,
    mut timeline: Timeline,
    floor: Floor,
) -> Outcome {
    let crashed = disk.copy();
    let database = opened(open(disk, &image.options))?;
    let dump = image.check_and_dump(&mut database.connect())?;
    timeline.push(Call::Hold(floor, dump.clone()));
    judge(&timeline)?;
    if let Some(standby) = standby {
        database.sync().or_broken()?;
        image.require_catches_up(&mut image.open_standby(standby)?, disk, &dump)?;
    }
    once_for(crashed.clone(), || {
        image.require_salvageable(&crashed, &dump)?;
        image.require_writable(disk, database, &dump)
    })
}

/// The final check of a standby whose disk may have failed. It must restart with all that it had
/// replayed: either as a primary that accepts writes, or, unless a promotion had succeeded, as a
/// standby that can catch up.
fn after_standby_crash(stage: Stage, primary: Database) -> Outcome {
    let image = &stage.image;
    let replica = stage.replica();
    let promotion = *locked(&replica.promotion);
    let was_promoted = promotion.is_some();
    if let (Some(copy), None) = (promotion, replica.disk.struck()) {
        replica.disk.heal();
        stage
            .journal
            .show(copy, Observation::Whole(image.check_and_dump(&mut replica.database.connect())?));
    }
    let latest = check_and_record(&stage, &mut primary.connect())?;
    primary.sync().or_broken()?;
    let mut timeline = stage.journal.timeline();
    let disk = restarted(&replica.disk);
    once_for((disk.clone(), &timeline.clone(), was_promoted), || {
        timeline.push(Call::Copy(RESTARTED_STANDBY, Floor::Replayed));
        let mut judge = |dump: &Dump| {
            timeline.push(Call::Show(RESTARTED_STANDBY, Observation::Whole(dump.clone())));
            timeline.check()
        };
        match open(&disk, &image.options) {
            Err(Error::IsStandby) if !was_promoted => {
                reached("still a standby");
                let mut standby = image.open_standby(&disk)?;
                judge(&image.check_and_dump(&mut standby.database().connect())?)?;
                image.require_catches_up(&mut standby, &stage.disk, &latest)?;
                opened(standby.close())
            }
            promoted => {
                reached("promoted");
                let database = opened(promoted)?;
                let dump = image.check_and_dump(&mut database.connect())?;
                judge(&dump)?;
                image.require_writable(&disk, database, &dump)
            }
        }
    })
}
