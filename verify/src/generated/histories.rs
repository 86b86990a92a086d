//! Draws long random programs, which reach states that no world starts in.
//!
//! A *history* may begin with a *solo*, in which one actor works alone while disks fail and
//! machines restart. Several actors then run concurrently. Each has a *role*, such as writer or
//! reader, which is a list of *habits*: functions that each draw one kind of script. The history's
//! *theme* decides which roles take part.
//!
//! The design follows swarm testing (Groce et al., 2012). Each history uses only a few of the ways
//! to read and write, and often only a few rows, so that those interact far more often than they
//! would in an even mixture of everything.

use latchwork_harness::{Draw, Fault, Program, World};

use super::operations::Definition::{
    AddColumn, CreateIndex, CreateTable, DropIndex, DropTable, Rename,
};
use super::operations::{
    BY_KEY, EXITS, EXTRA, FAULT_DELAYS, FAULTS, IDS, MISHAPS, NOTES, RENAMED, SHAPES, SPANS, TABLE,
};
use super::operations::{COLUMN_CHANGES, IndexShape, JOBS, SavepointStep};
use super::operations::{DESCRIPTOR_SHORTAGES, SACRIFICES, SPACE_SHORTAGES};
use super::operations::{Exit, Filter, Id, Kind, Machine, Op, Read, Task, Write};
use super::operations::{application_reads, application_writes, read_families, write_families};
use super::scripts::{Script, script};

/// The part of the kernel that a history concentrates on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Theme {
    /// Writers, readers and vacuum.
    Rows,
    /// Short transactions that wait, time out, deadlock and fail validation.
    Contention,
    /// Changes of definition, beside other work.
    Definitions,
    /// Checkpoints, syncs and backups, with copies of the disk as crashes would leave it.
    Log,
    /// Log shipping, and reads on the standby.
    Standby,
    /// A long solo of faults and restarts.
    Faults,
    /// A solo on a disk that is full or short of descriptors, and then a race on one.
    Shortages,
    /// A few writers start on an index in which a power loss has left a split or a deletion half
    /// done.
    Interruptions,
    /// One writer, beside the real background threads.
    Threads,
    /// Savepoints, claims, generated ids, ordered and index-only queries, and changes to columns.
    Applications,
}

impl Theme {
    /// Returns the marks that some history of this theme must reach. An excused error skips the
    /// comparison of a backup or a standby, and the marks show that not all of them were skipped.
    pub(super) fn marks(self) -> &'static [&'static str] {
        match self {
            Self::Log => &["backup compared", "standby compared"],
            Self::Shortages => &[
                "backup compared",
                "space freed on a full disk",
                "log continued in a spare",
                "checkpoint for a full disk",
                "out of descriptors",
            ],
            Self::Applications => &[
                "standby compared",
                "busy row passed over",
                "claim waited for",
                "savepoint failed",
                "deleted rows restored",
                "heap-only update undone",
                "ids reserved",
                "unique check put off",
                "row read from its entry",
                "index read in a query's order",
                "index's order given up",
                "sort took another pass",
            ],
            _ => &["standby compared"],
        }
    }
}

/// A function that draws one script of some kind, such as a transaction or a checkpoint.
type Habit = fn(&mut HistoryBuilder<'_>) -> Script;

/// How many scripts an actor runs, and the habits that they are drawn from. A habit that is listed
/// twice is twice as likely.
#[derive(Clone, Copy)]
struct Role(usize, &'static [Habit]);

const WRITING: &[Habit] = &[write, write, rollback, transaction, refill, retry, dependent_write];
const APPLICATION: &[Habit] =
    &[nested, nested, nested, transaction, write, read, retry, change_columns];
const WRITER: Role = Role(12, WRITING);
const READER: Role = Role(12, &[read, long_read]);
const CLEANER: Role = Role(6, &[vacuum]);
const INSPECTOR: Role = Role(3, &[inspect]);
const DEFINER: Role = Role(6, &[define]);
const LOG_KEEPER: Role = Role(10, &[checkpoint, sync, back_up]);
const SHIPPER: Role = Role(12, &[ship, ship, ship_vacuum]);
const STANDBY_READER: Role = Role(10, &[read_standby]);

/// The habits that any actor follows for one script in ten, whatever its role.
const OCCASIONAL_HABITS: &[Habit] =
    &[vacuum, vacuum, read, long_read, checkpoint, sync, reconnect, define];

/// Draws the parts of one history, from the few operations that have been chosen for it.
struct HistoryBuilder<'a> {
    draw: &'a mut Draw<Op>,
    /// The ways of reading that this history uses, each with all its arguments.
    reads: Vec<Vec<Op>>,
    /// The ways of writing that this history uses, each with all its arguments.
    writes: Vec<Vec<Op>>,
    /// The habits of this history's solo.
    writing: &'static [Habit],
    /// The ranges of ids that this history fills and empties.
    spans: Vec<(Id, Id)>,
    /// One transaction in this many refuses to wait.
    no_wait_one_in: usize,
}

impl HistoryBuilder<'_> {
    fn one_in(&mut self, odds: usize) -> bool {
        self.draw.below(odds) == 0
    }

    fn any<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.draw.below(options.len())].clone()
    }

    /// Draws a count from `counts`, and then that many of `options`. An option may be drawn more
    /// than once, which makes it likelier in later draws from the result.
    fn some<T: Clone>(&mut self, options: &[T], counts: &[usize]) -> Vec<T> {
        (0..self.any(counts)).map(|_| self.any(options)).collect()
    }

    fn read(&mut self) -> Op {
        let family = &self.reads[self.draw.below(self.reads.len())];
        family[self.draw.below(family.len())]
    }

    fn write(&mut self) -> Op {
        let family = &self.writes[self.draw.below(self.writes.len())];
        family[self.draw.below(family.len())]
    }

    /// Draws a count from `counts`, and then that many operations with `each`.
    fn several(&mut self, counts: &[usize], each: fn(&mut Self) -> Op) -> Script {
        (0..self.any(counts)).map(|_| each(self)).collect()
    }

    fn begin(&mut self) -> Script {
        let kinds = [Kind::Serializable, Kind::Snapshot];
        let kind = if self.one_in(12) { Kind::Exclusive } else { self.any(&kinds) };
        [Op::Begin(kind)]
            .into_iter()
            .chain(self.one_in(self.no_wait_one_in).then_some(Op::NoWait))
            .collect()
    }

    fn end(&mut self) -> Script {
        vec![if self.one_in(4) { Op::Rollback } else { Op::Commit }]
    }

    /// Draws an operation that injects a fault into the machine's disk.
    fn fault(&mut self, machine: Machine) -> Op {
        // Favour the first two faults. They usually leave the database running, which is when a
        // fault can do latent damage.
        let fault = if self.one_in(3) { self.any(&FAULTS) } else { self.any(&FAULTS[..2]) };
        let longest = match fault {
            Fault::Full | Fault::SyncErrorEvicts => self.any(&[2, 4]),
            _ => self.any(&[4, 12, FAULT_DELAYS.end]),
        };
        Op::Break(machine, fault, self.draw.below(longest.into()) as u8)
    }

    /// Draws an actor's operations, using only a few of its role's habits.
    fn actor(&mut self, Role(scripts, habits): Role) -> Script {
        let habits = self.some(habits, &[2, 3, 6]);
        let mut operations = Vec::new();
        for _ in 0..scripts {
            let habit =
                if self.one_in(10) { self.any(OCCASIONAL_HABITS) } else { self.any(&habits) };
            operations.extend(habit(self));
        }
        operations
    }

    /// Draws a solo of `scripts` scripts. About one in `fault_one_in` of them comes with a disk
    /// fault or is followed by a restart.
    fn solo(&mut self, scripts: usize, fault_one_in: usize, has_standby: bool) -> Script {
        let mut habits = self.some(self.writing, &[4]);
        habits
            .extend(self.some(&[vacuum, vacuum, checkpoint, define, back_up, inspect, read], &[2]));
        habits.extend(has_standby.then_some([ship as Habit; 2]).into_iter().flatten());
        let mut operations = Vec::new();
        for _ in 0..scripts {
            let mut work = self.any(&habits)(self);
            let is_shipping = work.iter().any(|op| op.needs_standby());
            let machine =
                if is_shipping && !self.one_in(3) { Machine::Standby } else { Machine::Primary };
            if !self.one_in(fault_one_in) {
                operations.extend(work);
            } else if self.one_in(3) {
                // Sometimes leave the transaction unfinished, so that the restart may find its
                // changes on the disk.
                if work.pop_if(|op| *op == Op::Commit && self.one_in(2)).is_some() {
                    work.push(Op::CrashCopy(Exit::Kill));
                }
                operations.extend(work);
                operations.push(Op::Restart(machine, self.any(&EXITS)));
            } else {
                operations.push(self.fault(machine));
                operations.extend(work);
                let restart = Op::Restart(machine, self.any(&EXITS));
                operations.push(if self.one_in(4) { restart } else { Op::Heal });
            }
        }
        operations
    }

    /// Draws a solo that fills the disk, goes on working and restarting, and then frees space. Last,
    /// it works while descriptors are short.
    fn shortages(&mut self) -> Script {
        let mut habits = self.some(WRITING, &[4]);
        habits.extend(self.some(&[vacuum, checkpoint, sync, define, back_up, reconnect], &[3]));
        let mut operations = vec![Op::Limit(self.any(&SPACE_SHORTAGES))];
        for _ in 0..self.any(&[4, 12, 24]) {
            let restarts = self.one_in(6);
            if restarts && self.one_in(2) {
                let delay = self.draw.below(FAULT_DELAYS.end.into()) as u8;
                operations.push(Op::Break(Machine::Primary, Fault::Stop, delay));
            }
            operations.extend(self.any(&habits)(self));
            operations.extend(restarts.then(|| Op::Restart(Machine::Primary, self.any(&EXITS))));
        }
        operations.extend(script![
            Op::FreeSpace(self.any(&SACRIFICES)),
            Op::Heal,
            CreateTable(TABLE)
        ]);
        operations.push(Op::Limit(self.any(&DESCRIPTOR_SHORTAGES)));
        (0..3).for_each(|_| operations.extend(self.any(&habits)(self)));
        [operations, vec![Op::Heal]].concat()
    }

    /// Draws work that fills or empties some leaves and buckets, and loses power before it is
    /// durable.
    fn interruption(&mut self) -> Script {
        let (first, last) = self.any(&self.spans.clone());
        let fill = Write::InsertAll(first, last);
        let empty = Write::DeleteWhere(Filter::Ids(first, last));
        let work = if self.one_in(3) {
            script![fill, Op::Commit, empty, Task::Sync, Task::VacuumStep]
        } else {
            script![empty, Task::Sync, fill]
        };
        [work, vec![Op::Restart(Machine::Primary, Exit::Interruption)]].concat()
    }

    /// Draws a failover. The standby is read first, so that it has files and definitions cached
    /// when it takes over.
    fn failover(&mut self) -> Script {
        let mut operations = [ship(self), read_standby(self)].concat();
        if self.one_in(2) {
            operations
                .extend([self.solo(3, 100, true), self.several(&[0, 1, 2], Self::write)].concat());
        }
        [operations, vec![Op::FailOver]].concat()
    }

    /// Draws the only actor of [`Theme::Threads`]. It starts the background threads, and three
    /// times over it writes, perhaps with a disk fault, and then waits for them.
    fn beside_threads(&mut self) -> Script {
        let mut operations = script![Task::ReopenWithThreads];
        for _ in 0..3 {
            let fault = self.one_in(2).then(|| self.fault(Machine::Primary));
            let work = self.actor(Role(5, WRITING));
            match fault {
                Some(fault) if self.one_in(2) => operations.extend([vec![fault], work].concat()),
                _ => operations.extend(work.into_iter().chain(fault)),
            }
            operations.extend(script![Task::Idle, Op::Heal].into_iter().chain(crash_copy(self)));
        }
        // Write once more, so that the database closes while its threads have work due.
        [operations, self.actor(Role(2, WRITING)), script![Task::Reopen]].concat()
    }

    /// Draws a role for each actor.
    fn roles(&mut self, theme: Theme) -> Vec<Role> {
        let mut roles = match theme {
            Theme::Threads => unreachable!("it has one actor"),
            Theme::Rows => vec![self.any(&[WRITER, CLEANER]), self.any(&[WRITER, READER, CLEANER])],
            Theme::Definitions => vec![DEFINER, self.any(&[WRITER, READER, CLEANER, DEFINER])],
            Theme::Log => vec![LOG_KEEPER, self.any(&[WRITER, WRITER, LOG_KEEPER, DEFINER])],
            Theme::Standby => {
                vec![SHIPPER, STANDBY_READER, self.any(&[CLEANER, CLEANER, WRITER, DEFINER])]
            }
            Theme::Contention => {
                let habits: &[Habit] =
                    &[transaction, transaction, write, retry, dependent_write, two_tables];
                return match self.any(&[2, 3, 4]) {
                    4 => vec![Role(5, habits), Role(5, habits), Role(5, &[redefine])],
                    actors => vec![Role(15 / actors, habits); actors],
                };
            }
            Theme::Interruptions => {
                let filler = Role(2, &[fill, fill, refill]);
                let third = self.any(&[filler, Role(1, &[vacuum]), Role(2, &[read, write])]);
                return vec![filler, filler, third];
            }
            Theme::Shortages => {
                let third = Role(4, &[checkpoint, sync, vacuum, back_up]);
                return vec![Role(5, WRITING), Role(5, WRITING), third];
            }
            Theme::Applications => {
                let third = self.any(&[Role(8, APPLICATION), CLEANER, READER]);
                return vec![Role(8, APPLICATION), Role(8, APPLICATION), third];
            }
            Theme::Faults => {
                return vec![Role(4, WRITING), self.any(&[Role(2, &[vacuum]), Role(4, WRITING)])];
            }
        };
        if roles.len() < 3 && self.one_in(2) {
            roles.push(self.any(&[WRITER, READER, READER, CLEANER, INSPECTOR]));
        }
        roles.insert(0, WRITER);
        roles
    }

    /// Draws a world, favouring the values that the theme needs.
    fn world(&mut self, theme: Theme, has_standby: bool) -> World {
        let mut world = self.draw.random_world().with("repeats", "examined");
        // With a chance of `in_four` out of four, this sets the setting to one of `values`.
        let mut lean = |setting, in_four: usize, values: &[&'static str]| {
            if self.draw.below(4) < in_four {
                world = world.clone().with(setting, self.any(values));
            }
        };
        lean("id-index", 2, &["unique-btree", "unique-hash"]);
        lean("snapshot", 3, &["none"]);
        lean("waits", 2, &["endless"]);
        lean("values", 1, &["small", "page-filling"]);
        if has_standby {
            lean("log", 4, &["short-segments", "retained", "retained"]);
        } else if matches!(theme, Theme::Log | Theme::Threads) {
            lean("log", 3, &["recycled"]);
        }
        lean(
            "playback",
            if matches!(theme, Theme::Rows | Theme::Definitions) { 1 } else { 4 },
            &["whole"],
        );
        if theme == Theme::Contention {
            lean("durability", 2, &["synced"]);
        }
        if theme == Theme::Interruptions {
            // Nothing may sync the log before the power fails.
            lean("durability", 4, &["buffered"]);
            lean("pool", 4, &["cold"]);
            lean("log", 4, &["roomy", "short-segments"]);
            lean("past", 4, &["none", "garbage", "vacuumed", "rollbacks"]);
            lean("values", 4, &["small"]);
        }
        match theme {
            Theme::Shortages => {
                lean("disk", 4, &["tight"]);
                lean("log", 3, &["recycled"]);
            }
            Theme::Faults | Theme::Log | Theme::Threads => lean("disk", 2, &["roomy"]),
            _ => lean("disk", 4, &["roomy"]),
        }
        if matches!(theme, Theme::Faults | Theme::Shortages | Theme::Threads) {
            // A cramped pool makes more disk operations for a fault to strike. `wrapping-ids` is
            // left out, because a long solo would use up its small ring of transaction ids.
            lean("pool", 2, &["cramped"]);
            lean("past", 4, &["none", "garbage", "vacuumed", "rollbacks"]);
        }
        world
    }
}

/// Draws one history of the theme.
pub(super) fn history(draw: &mut Draw<Op>, theme: Theme) -> Program<Op> {
    let mut builder = HistoryBuilder {
        draw,
        reads: Vec::new(),
        writes: Vec::new(),
        writing: if theme == Theme::Applications { APPLICATION } else { WRITING },
        spans: Vec::new(),
        no_wait_one_in: 8,
    };
    let mut ids = builder.some(&IDS, &[2, 3, 4, 9]);
    let mut spans = builder.some(&SPANS, &[1, 2, 6]);
    if theme == Theme::Contention {
        ids = builder.any(&[vec![50, 70], vec![50, 60, 70]]);
        spans = Vec::new();
        builder.no_wait_one_in = builder.any(&[2, 4, 100]);
    }
    builder.spans = spans;
    builder.reads = builder.some(&read_families(&ids), &[2, 4, 8]);
    let mut writes = write_families(&ids, &builder.spans);
    writes.retain(|family| !family.is_empty());
    builder.writes = builder.some(&writes, &[3, 5, 10]);

    if theme == Theme::Applications {
        builder.reads.truncate(2);
        let reads = builder.some(&application_reads(), &[2, 4]);
        builder.reads.extend(reads);
        let writes = builder.some(&application_writes(), &[1, 2, 4]);
        builder.writes.extend(writes);
    }

    let has_standby = match theme {
        Theme::Standby => true,
        Theme::Faults => builder.one_in(2),
        Theme::Applications => builder.one_in(4),
        _ => false,
    };
    let world = builder.world(theme, has_standby);
    let may_fail = world.get("past") != "wrapping-ids";
    let mut solo = Vec::new();
    let counts: &[_] = if theme == Theme::Contention { &[0] } else { &[0, 1, 2, 4] };
    for (first, last) in builder.some(&SPANS, counts) {
        solo.extend(script![Write::InsertAll(first, last), Op::Commit]);
    }
    if theme == Theme::Applications {
        solo.push(CreateTable(JOBS).into());
        solo.extend(builder.one_in(3).then_some(Op::from(CreateIndex(IndexShape::Covering))));
    }
    match theme {
        Theme::Threads => {
            return Program {
                world,
                actors: vec![[solo, vec![Op::Ready], builder.beside_threads()].concat()],
            };
        }
        Theme::Faults => solo.extend(builder.solo(40, 2, has_standby)),
        Theme::Shortages => solo.extend(builder.shortages()),
        Theme::Interruptions => {
            (0..builder.any(&[1, 1, 2, 3])).for_each(|_| solo.extend(builder.interruption()))
        }
        Theme::Contention => {}
        _ if may_fail && builder.one_in(2) => solo.extend(builder.solo(8, 4, has_standby)),
        _ => {}
    }
    if has_standby && may_fail && builder.one_in(3) {
        solo.extend(builder.failover());
    }
    let mut roles = builder.roles(theme);
    if theme == Theme::Applications && has_standby {
        roles[2] = Role(10, &[ship, read_standby]);
    }
    let mut actors = Vec::from_iter(roles.into_iter().map(|role| builder.actor(role)));
    if may_fail && builder.one_in(if theme == Theme::Contention { 2 } else { 4 }) {
        let actor = builder.draw.below(actors.len());
        let place = builder.draw.below(actors[actor].len());
        let end = actors[actor].len().min(place + 4);
        actors[actor].insert(end, Op::Heal);
        actors[actor].insert(place, builder.fault(Machine::Primary));
    }
    if theme == Theme::Shortages {
        let shortages = [&SPACE_SHORTAGES[..], &DESCRIPTOR_SHORTAGES].concat();
        actors[0].insert(0, Op::Limit(builder.any(&shortages)));
    }
    if theme == Theme::Standby && builder.one_in(4) {
        actors[1].push(Task::Promote.into());
    }
    // A read that is open before the race starts needs no preemption to be overtaken by replay.
    if theme == Theme::Standby && builder.one_in(3) {
        let reads = builder.several(&[3, 8], HistoryBuilder::read);
        let begin = vec![Op::Begin(Kind::OnStandby), Op::Ready];
        actors[2].splice(..0, [begin, reads, vec![Op::Commit]].concat());
    }
    actors[0].splice(..0, [solo, vec![Op::Ready]].concat());
    Program { world, actors }
}

fn write(builder: &mut HistoryBuilder<'_>) -> Script {
    [builder.begin(), vec![builder.write(), Op::Commit]].concat()
}

fn rollback(builder: &mut HistoryBuilder<'_>) -> Script {
    [builder.several(&[1, 2], HistoryBuilder::write), vec![Op::Rollback]].concat()
}

fn transaction(builder: &mut HistoryBuilder<'_>) -> Script {
    let statement = |it: &mut HistoryBuilder<'_>| if it.one_in(3) { it.read() } else { it.write() };
    [builder.begin(), builder.several(&[2, 3, 5], statement), builder.end()].concat()
}

/// Runs a transaction with savepoints, some of them within others.
fn nested(builder: &mut HistoryBuilder<'_>) -> Script {
    let mut operations = builder.begin();
    let is_exclusive = operations[0] == Op::Begin(Kind::Exclusive);
    let mut depth = 0;
    for _ in 0..builder.any(&[3, 5, 8]) {
        if depth < 3 && builder.one_in(2 + depth) {
            operations.push(SavepointStep::Open.into());
            depth += 1;
        }
        operations.push(match builder.draw.below(4) {
            0 => builder.read(),
            1 if is_exclusive => builder.any(&COLUMN_CHANGES).into(),
            _ => builder.write(),
        });
        while depth > 0 && builder.one_in(3) {
            let step =
                if builder.one_in(3) { SavepointStep::Release } else { SavepointStep::RollBack };
            operations.push(step.into());
            depth -= 1;
        }
    }
    [operations, builder.several(&[0, 1], HistoryBuilder::read), builder.end()].concat()
}

fn change_columns(builder: &mut HistoryBuilder<'_>) -> Script {
    let change = builder.any(&COLUMN_CHANGES).into();
    builder.one_in(2).then_some(AddColumn.into()).into_iter().chain([change]).collect()
}

/// Inserts some rows of a span, each in its own transaction. If another actor has inserted one of
/// them, only that insert is refused.
fn fill(builder: &mut HistoryBuilder<'_>) -> Script {
    let (first, last) = builder.any(&builder.spans.clone());
    let insert = |_| {
        script![
            Write::Insert(first + builder.draw.below((last - first + 1) as usize) as Id),
            Op::Commit
        ]
    };
    (0..4).flat_map(insert).collect()
}

/// Deletes the rows of a span, which empties whole leaves and buckets, and half of the time inserts
/// them again.
fn refill(builder: &mut HistoryBuilder<'_>) -> Script {
    let (first, last) = builder.any(&builder.spans.clone());
    let mut operations = script![Write::DeleteWhere(Filter::Ids(first, last))];
    if builder.one_in(2) {
        operations.extend(builder.one_in(2).then_some(Op::Commit));
        operations.push(Write::InsertAll(first, last).into());
    }
    [operations, builder.end()].concat()
}

/// Reads, and then inserts into the second table. That insert cannot collide with another write, so
/// only the validation of its reads can make the transaction conflict.
fn dependent_write(builder: &mut HistoryBuilder<'_>) -> Script {
    [builder.several(&[1, 2, 4], HistoryBuilder::read), script![Write::Note(NOTES), Op::Commit]]
        .concat()
}

/// Writes to both tables, in either order. It reads in between, so that other actors get a turn.
fn two_tables(builder: &mut HistoryBuilder<'_>) -> Script {
    let mut writes = [Write::Note(NOTES).into(), builder.write()];
    writes.rotate_left(builder.draw.below(2));
    [builder.begin(), vec![builder.read(), writes[0], builder.read(), writes[1], Op::Commit]]
        .concat()
}

/// Makes one of the changes of definition that are quick, and leave the main table's rows in place.
fn redefine(builder: &mut HistoryBuilder<'_>) -> Script {
    let index = script![DropIndex(EXTRA), CreateIndex(builder.any(&SHAPES))];
    builder.any(&[index.clone(), index, script![CreateTable(RENAMED), DropTable(RENAMED)]])
}

fn retry(builder: &mut HistoryBuilder<'_>) -> Script {
    let reads = builder.several(&[0, 1, 2], HistoryBuilder::read);
    [vec![Op::Retrying], reads, builder.several(&[1, 2], HistoryBuilder::write), builder.end()]
        .concat()
}

fn read(builder: &mut HistoryBuilder<'_>) -> Script {
    vec![builder.read(), Op::Commit]
}

/// Reads several times in one transaction, so that its snapshot grows old. It may write in the
/// middle, which is when a transaction learns of newer definitions.
fn long_read(builder: &mut HistoryBuilder<'_>) -> Script {
    let mut operations = vec![Op::Begin(builder.any(&[Kind::Serializable, Kind::Snapshot]))];
    operations.extend(builder.several(&[2, 4], HistoryBuilder::read));
    operations.extend(builder.several(&[0, 0, 1], HistoryBuilder::write));
    operations.extend(builder.several(&[2, 4], HistoryBuilder::read));
    [operations, vec![Op::Commit]].concat()
}

fn vacuum(builder: &mut HistoryBuilder<'_>) -> Script {
    script![builder.any(&[Task::Vacuum, Task::VacuumStep])]
}

fn inspect(builder: &mut HistoryBuilder<'_>) -> Script {
    script![builder.any(&[Task::Check, Task::Check, Task::Stats])]
}

fn reconnect(_: &mut HistoryBuilder<'_>) -> Script {
    script![Task::Reconnect]
}

/// Makes a change of definition, one time in three inside an exclusive transaction that may also
/// write. Most of the changes leave the main table and its original indexes in place, so that the
/// other actors still have work.
fn define(builder: &mut HistoryBuilder<'_>) -> Script {
    let build = CreateIndex(builder.any(&SHAPES));
    let usual = [
        script![DropIndex(EXTRA), build],
        script![build],
        script![DropIndex(EXTRA)],
        script![CreateTable(RENAMED), Write::Note(RENAMED)],
        script![DropTable(RENAMED), CreateTable(RENAMED), Write::Note(RENAMED)],
        script![DropTable(RENAMED)],
        script![Rename(TABLE, RENAMED), Read::Describe, Rename(RENAMED, TABLE)],
        script![AddColumn],
        script![Task::Compact],
    ];
    let drastic = [script![DropIndex(BY_KEY)], script![DropTable(TABLE), CreateTable(TABLE)]];
    let change = if builder.one_in(24) { builder.any(&drastic) } else { builder.any(&usual) };
    if !builder.one_in(3) {
        return [change, vec![Op::Commit]].concat();
    }
    let mut writes = || builder.several(&[0, 1], HistoryBuilder::write);
    [vec![Op::Begin(Kind::Exclusive)], writes(), change, writes(), builder.end()].concat()
}

/// Half of the time, returns an operation that copies the disks as a crash would leave them.
fn crash_copy(builder: &mut HistoryBuilder<'_>) -> Option<Op> {
    let exit = builder.any(&[Exit::PowerLoss, Exit::PowerLoss, Exit::PartialPowerLoss, Exit::Kill]);
    builder.one_in(2).then_some(Op::CrashCopy(exit))
}

fn checkpoint(builder: &mut HistoryBuilder<'_>) -> Script {
    let task = builder.any(&[Task::Checkpoint, Task::Checkpoint, Task::CheckpointStep]);
    [task.into()].into_iter().chain(crash_copy(builder)).collect()
}

fn sync(builder: &mut HistoryBuilder<'_>) -> Script {
    let task = builder.any(&[Task::Sync, Task::Sync, Task::GrowLogStep]);
    [task.into()].into_iter().chain(crash_copy(builder)).collect()
}

fn back_up(_: &mut HistoryBuilder<'_>) -> Script {
    script![Task::Backup]
}

fn ship(builder: &mut HistoryBuilder<'_>) -> Script {
    let mut operations = Vec::from_iter((!builder.one_in(4)).then_some(Task::Sync.into()));
    let half = Task::ShipHalf(builder.any(&MISHAPS));
    operations.push(builder.any(&[Task::Ship, Task::Ship, half, Task::Follow]).into());
    operations.extend(crash_copy(builder).filter(|_| builder.one_in(3)));
    operations
}

/// Writes, vacuums and ships both, which removes versions that an open read on the standby can see.
fn ship_vacuum(builder: &mut HistoryBuilder<'_>) -> Script {
    [write(builder), script![Task::Vacuum, Task::Sync, Task::Ship]].concat()
}

fn read_standby(builder: &mut HistoryBuilder<'_>) -> Script {
    if builder.one_in(10) {
        return script![Task::CheckStandby];
    }
    let reads = builder.several(&[1, 3, 8], HistoryBuilder::read);
    [vec![Op::Begin(Kind::OnStandby)], reads, vec![Op::Commit]].concat()
}
