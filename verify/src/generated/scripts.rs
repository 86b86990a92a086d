//! The short sequences of operations that programs are made from.

use super::operations::Definition::{self, AddColumn, CreateIndex};
use super::operations::Read::{
    Count, Describe, Find, FirstFrom, Get, LastUpTo, Notes, Query, Range, StartsWith,
};
use super::operations::Write::{Delete, DeleteWhere, Increment, Insert, InsertAll, Set, Upsert};
use super::operations::{
    BY_KEY, Change, Exit, Filter, IndexShape, Kind, NOTES, Op, Order, READS, RENAMED, Statement,
    TABLE, Task, WRITES, Write,
};

pub(super) type Script = Vec<Op>;

/// Scripts that do the same thing with different arguments. The gate races every family with every
/// other, and draws a member each time.
pub(super) type Family = Vec<Script>;

/// Each item is an [`Op`], or one of the things that become one.
macro_rules! script {
    ($($op:expr),*) => { vec![$(Op::from($op)),*] };
}
pub(super) use script;

fn singly<T: Copy + Into<Op>>(operations: &[T]) -> Family {
    operations.iter().map(|&op| vec![op.into()]).collect()
}

/// One write of each sort, for the families that would be too large with all of them.
fn with_each_write(script: impl Fn(Op) -> Script) -> Family {
    let writes = [
        Insert(60),
        Set(50, Change::Value(7)),
        Set(50, Change::Key(Some(60))),
        Set(50, Change::Padding),
        Delete(50),
    ];
    Vec::from(writes.map(|write| script(write.into())))
}

const INCREMENT: Op = Op::Run(Statement::Write(Increment(Filter::Ids(50, 50))));
const DELETE_MANY: Op = Op::Run(Statement::Write(DeleteWhere(Filter::Ids(30, 70))));
const BUILD: Op = Op::Run(Statement::Define(CreateIndex(IndexShape::BTree)));
const NOTE: Write = Write::Note(NOTES);
const CREATE_TABLE: Definition = Definition::CreateTable(TABLE);
const DROP_TABLE: Definition = Definition::DropTable(TABLE);
const RENAME: Definition = Definition::Rename(TABLE, RENAMED);
const DROP_INDEX: Definition = Definition::DropIndex(BY_KEY);
const POWER_LOSS: Op = Op::CrashCopy(Exit::PowerLoss);
const SNAPSHOT: Op = Op::Begin(Kind::Snapshot);
const EXCLUSIVE: Op = Op::Begin(Kind::Exclusive);

pub(super) fn reads() -> Vec<Family> {
    vec![
        singly(&[Get(50), Get(60), Get(70), Find(50), Find(60)]),
        singly(&[
            Range(30, 70, Order::Forward),
            FirstFrom(51),
            StartsWith(6),
            Count(Filter::Ids(50, 60)),
        ]),
        singly(&[
            Range(30, 70, Order::Backward),
            Range(45, 65, Order::Backward),
            Range(10, 90, Order::Inward),
            LastUpTo(69),
        ]),
        singly(&[Query(Filter::All), Query(Filter::Fresh(50)), Notes]),
        // These read on a snapshot that has grown old, or on a connection that has had an older one.
        vec![
            script![Get(50), Op::Ready, Describe, Get(50)],
            script![Find(50), Op::Ready, Range(30, 70, Order::Backward), Find(50)],
            script![Describe, Op::Ready, Query(Filter::All), Find(50)],
            script![Get(50), Op::Commit, Op::Ready, Describe, Find(50)],
        ],
    ]
}

/// Each by itself, in a serializable transaction that commits.
pub(super) fn writes() -> Vec<Family> {
    vec![
        singly(&[Insert(60)]),
        singly(&[Insert(50), Insert(95), NOTE]),
        singly(&[InsertAll(59, 61)]),
        singly(&[Upsert(60), Upsert(50)]),
        singly(&[
            Set(50, Change::Value(7)),
            Increment(Filter::Ids(50, 50)),
            Increment(Filter::All),
        ]),
        singly(&[
            Set(50, Change::Key(Some(60))),
            Set(70, Change::Key(Some(50))),
            Set(50, Change::Key(None)),
        ]),
        singly(&[Set(50, Change::Id(60))]),
        singly(&[Set(50, Change::Padding)]),
        vec![script![Delete(50)], script![DELETE_MANY]],
    ]
}

/// The other kinds of transaction, rollbacks, and transactions of several writes.
pub(super) fn transactions() -> Vec<Family> {
    vec![
        with_each_write(|write| script![SNAPSHOT, write]),
        with_each_write(|write| script![write, Op::Ready, Op::Rollback]),
        with_each_write(|write| script![EXCLUSIVE, Query(Filter::All), write]),
        vec![
            script![Op::Retrying, Get(70), INCREMENT],
            script![Op::Retrying, Count(Filter::Ids(50, 60)), Insert(60)],
            script![SNAPSHOT, Op::NoWait, INCREMENT],
        ],
        vec![
            script![INCREMENT, Op::Ready, Set(70, Change::Value(7))],
            script![Set(70, Change::Value(7)), Op::Ready, INCREMENT],
            script![Delete(50), Op::Ready, Insert(50)],
            script![Insert(60), Op::Ready, DeleteWhere(Filter::HasKey(60))],
            script![SNAPSHOT, Op::Ready, Upsert(60), Upsert(50)],
        ],
        dependent_writes(),
    ]
}

/// Each way of reading, and then a write elsewhere. Only validation keeps these serializable.
pub(super) fn dependent_writes() -> Family {
    let reads = READS.iter().filter(|&&read| read != Notes).map(|&read| Op::from(read));
    let writes_that_read =
        script![Insert(50), DeleteWhere(Filter::HasKey(60)), Set(60, Change::Value(7))];
    reads.chain(writes_that_read).map(|read| script![read, Op::Ready, NOTE]).collect()
}

pub(super) fn definitions() -> Vec<Family> {
    let builds =
        [IndexShape::BTree, IndexShape::UniqueBTree, IndexShape::UniqueHash, IndexShape::Inverted];
    vec![
        vec![script![DROP_TABLE], script![DROP_TABLE, CREATE_TABLE, Insert(60)]],
        vec![
            script![RENAME, Describe],
            script![AddColumn, Describe],
            script![EXCLUSIVE, RENAME, CREATE_TABLE, Insert(60)],
            script![RENAME, CREATE_TABLE, Insert(60)],
        ],
        // The rollback leaves a dead row that the new index names.
        Vec::from(builds.map(|shape| script![CreateIndex(shape), Insert(60), Op::Rollback])),
        singly(&[DROP_INDEX]),
        // The new index has an entry for a row that then dies, or is itself rolled back.
        vec![
            script![BUILD, DELETE_MANY, Op::Commit, Increment(Filter::All)],
            script![EXCLUSIVE, AddColumn, BUILD, Delete(50)],
            script![EXCLUSIVE, Insert(60), BUILD, DROP_INDEX, Op::Rollback],
        ],
        singly(&[Task::Compact]),
    ]
}

pub(super) fn maintenance() -> Vec<Family> {
    use Op::{Commit, Ready};
    // Most have nothing to do until somebody has written.
    vec![
        vec![
            script![Task::Vacuum],
            script![DELETE_MANY, Commit, Ready, Task::VacuumStep],
            script![Set(50, Change::Key(Some(60))), Commit, Ready, Task::VacuumStep],
        ],
        singly(&[Task::Check, Task::Stats]),
        vec![
            script![Increment(Filter::All), Commit, Ready, Task::Checkpoint, POWER_LOSS],
            script![InsertAll(59, 61), Commit, Ready, Task::CheckpointStep, POWER_LOSS],
        ],
        vec![script![Insert(95), Commit, Ready, Task::Sync, POWER_LOSS, Task::GrowLogStep]],
        vec![script![Insert(95), Commit, Ready, Task::Backup]],
        vec![script![Insert(95), Task::Sync, Ready, Task::Ship]],
        singly(&[Task::Reopen]),
    ]
}

/// Each write and each change of definition, committed in the set-up.
pub(super) fn earlier_commits() -> Family {
    let changes = [singly(WRITES), definitions().concat()].concat();
    changes.into_iter().map(|change| [change, script![Op::Commit, Op::Ready]].concat()).collect()
}

pub(super) fn changes_anything(script: &[Op]) -> bool {
    use Op::{Commit, Do, Ready, Run};
    !script.iter().all(|op| {
        matches!(op, Run(Statement::Read(_)) | Ready | Commit | Do(Task::Check | Task::Stats))
    })
}

pub(super) fn standby_reads() -> Vec<Family> {
    let begin = Op::Begin(Kind::OnStandby);
    vec![vec![
        script![begin, Get(50), Find(50)],
        script![begin, Query(Filter::All)],
        script![begin, Range(30, 70, Order::Forward)],
        script![begin, Range(30, 70, Order::Backward)],
        script![begin, Get(70), Op::Ready, Describe, Find(50), Get(50)],
    ]]
}

/// The primary does each thing in the set-up, and then the standby replays it.
pub(super) fn replays() -> Vec<Family> {
    let followed_by = |families: Vec<Family>, end: Script| {
        let extend = |family: Family| {
            Vec::from_iter(family.into_iter().map(|work| [work, end.clone()].concat()))
        };
        Vec::from_iter(families.into_iter().map(extend))
    };
    let checkpoint = vec![vec![
        script![InsertAll(59, 61), Task::Checkpoint, Delete(50)],
        script![Delete(50), Task::Vacuum],
    ]];
    let work =
        [followed_by(writes(), script![Task::VacuumStep]), definitions(), checkpoint].concat();
    let mut replays = followed_by(work, script![Task::Sync, Op::Ready, Task::Ship]);
    replays.push(vec![script![Insert(60), Task::Sync, Op::Ready, Task::Ship, Task::Promote]]);
    replays
}

/// The standby has all that the other actors did in the set-up, finished or not.
pub(super) fn promotion() -> Family {
    vec![script![Task::Sync, Task::Ship, Op::Ready, Task::Promote]]
}

/// They want key 60, on a snapshot from before any of [`movers`] made that row.
pub(super) fn latecomers() -> Family {
    let writes = [Insert(60), Upsert(60), Set(50, Change::Id(60)), Set(50, Change::Key(Some(60)))];
    Vec::from(writes.map(|write| script![SNAPSHOT, Op::Ready, write]))
}

pub(super) fn movers() -> Family {
    let writes = [Set(60, Change::Padding), Set(60, Change::Key(None)), Delete(60)];
    Vec::from(writes.map(|write| script![Insert(60), Op::Commit, Op::Ready, write]))
}

/// They change rows and then a definition, so a reader can show that it has mixed two states.
pub(super) fn migrations() -> Family {
    let changes = [RENAME, AddColumn, CreateIndex(IndexShape::BTree), DROP_INDEX];
    Vec::from(changes.map(|change| script![Delete(50), change, Describe]))
}

/// Each takes a snapshot early, evicts every page, and then tries one write twice.
pub(super) fn second_attempts() -> Family {
    with_each_write(|write| script![Get(70), Op::Ready, Notes, write, write])
}

/// Each is committed in the set-up, after [`second_attempts`] has its snapshot.
pub(super) fn later_changes() -> Vec<Family> {
    let changes = script![BUILD, AddColumn, DROP_INDEX, Task::Compact, INCREMENT];
    changes.into_iter().map(|change| vec![script![change, Op::Commit, Op::Ready]]).collect()
}

/// Two reads whose keys lie apart, overlap, or lie one within the other, and then a write elsewhere.
pub(super) fn doubly_dependent_writes() -> Family {
    let reads = [
        Get(55),
        Range(30, 70, Order::Forward),
        Range(45, 65, Order::Backward),
        Count(Filter::Ids(30, 70)),
        LastUpTo(69),
    ];
    let after = |first| reads.map(|second| script![first, second, Op::Ready, NOTE]);
    reads.into_iter().flat_map(after).collect()
}

/// Each changes one key around those, in the set-up.
pub(super) fn neighbouring_commits() -> Family {
    let writes = [Insert(41), Insert(55), Insert(60), Delete(30), Delete(70)];
    Vec::from(writes.map(|write| script![write, Op::Commit, Op::Ready]))
}

pub(super) fn surveys() -> Family {
    vec![script![Describe, Get(50), Query(Filter::Fresh(50))]]
}

/// They have row 50, key 60 or the table when the race starts.
pub(super) fn holders() -> Vec<Family> {
    Vec::from(
        [Op::Commit, Op::Rollback]
            .map(|end| with_each_write(|write| script![write, Op::Ready, end])),
    )
}

/// Each leaves work due for the background threads, and ends by closing the database.
pub(super) fn with_threads() -> Family {
    let open = Task::ReopenWithThreads;
    let close = Task::Reopen;
    vec![
        script![open, Increment(Filter::All), Op::Commit, InsertAll(59, 61), close],
        script![open, DELETE_MANY, Op::Commit, Insert(60), close],
        script![open, Delete(50), DROP_INDEX, close],
    ]
}
