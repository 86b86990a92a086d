//! The short sequences of operations that races are made from, grouped into families.
//!
//! Whatever comes before `Op::Ready` in a script runs in the set-up, and the rest is raced. A
//! transaction that is still open at the end of a script commits. For example,
//! `script![Get(50), Op::Ready, Describe, Get(50)]` takes its snapshot before the race starts, and
//! reads on it while the other actor runs.

use super::operations::Definition::{self, AddColumn, CreateIndex};
use super::operations::Read::{
    Count, Describe, Find, FirstFrom, Get, LastUpTo, Notes, Query, Range, StartsWith,
};
use super::operations::Write::{Delete, DeleteWhere, Increment, Insert, InsertAll, Set, Upsert};
use super::operations::{
    BY_KEY, Change, Exit, Filter, IndexShape, Kind, NOTES, Op, Order, READS, RENAMED, Statement,
    TABLE, Task, WRITES, Write,
};

/// A sequence of operations for one actor.
pub(super) type Script = Vec<Op>;

/// Scripts that do the same thing with different arguments. The scenarios race every family against
/// every other, and draw one member of each for the race.
pub(super) type Family = Vec<Script>;

/// Builds a [`Script`]. Each item is an [`Op`], or a read, write, definition or task that converts
/// into one.
macro_rules! script {
    ($($op:expr),*) => { vec![$(Op::from($op)),*] };
}
pub(super) use script;

/// Returns a family with a one-operation script for each of `operations`.
fn singly<T: Copy + Into<Op>>(operations: &[T]) -> Family {
    operations.iter().map(|&op| vec![op.into()]).collect()
}

/// Builds a family by calling `script` with one write of each sort. Using every write would make
/// these families too large.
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

/// Returns the families that only read: lookups, forward scans, other scans, queries, and reads on
/// an old snapshot.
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
        // These read on a snapshot that has grown old, or on a connection that has had an older
        // snapshot before.
        vec![
            script![Get(50), Op::Ready, Describe, Get(50)],
            script![Find(50), Op::Ready, Range(30, 70, Order::Backward), Find(50)],
            script![Describe, Op::Ready, Query(Filter::All), Find(50)],
            script![Get(50), Op::Commit, Op::Ready, Describe, Find(50)],
        ],
    ]
}

/// Returns the families of single writes. Each runs in a serializable transaction that commits.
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

/// Returns the families of other transactions: snapshot and exclusive ones, rollbacks, retries, and
/// those with several statements.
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

/// Returns scripts that read in each possible way, and then write to the second table. They share
/// no written row with a writer of what they read, so only validation at commit keeps them
/// serializable.
pub(super) fn dependent_writes() -> Family {
    let reads = READS.iter().filter(|&&read| read != Notes).map(|&read| Op::from(read));
    let writes_that_read =
        script![Insert(50), DeleteWhere(Filter::HasKey(60)), Set(60, Change::Value(7))];
    reads.chain(writes_that_read).map(|read| script![read, Op::Ready, NOTE]).collect()
}

/// Returns the families that change definitions, and compaction.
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
        // The rollback leaves a dead row that has an entry in the new index.
        Vec::from(builds.map(|shape| script![CreateIndex(shape), Insert(60), Op::Rollback])),
        singly(&[DROP_INDEX]),
        // Either a row that the new index covers is then deleted, or the index is rolled back.
        vec![
            script![BUILD, DELETE_MANY, Op::Commit, Increment(Filter::All)],
            script![EXCLUSIVE, AddColumn, BUILD, Delete(50)],
            script![EXCLUSIVE, Insert(60), BUILD, DROP_INDEX, Op::Rollback],
        ],
        singly(&[Task::Compact]),
    ]
}

/// Returns the families of vacuum, checks, checkpoints, syncs, backups, shipping and reopening.
pub(super) fn maintenance() -> Vec<Family> {
    use Op::{Commit, Ready};
    // Most tasks have nothing to do until somebody has written, so their scripts write first.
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

/// Returns a script for each write and each change of definition, which commits it in the set-up.
pub(super) fn earlier_commits() -> Family {
    let changes = [singly(WRITES), definitions().concat()].concat();
    changes.into_iter().map(|change| [change, script![Op::Commit, Op::Ready]].concat()).collect()
}

/// Whether the script does anything besides reading, checking and gathering statistics.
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

/// Returns families in which the primary does some work in the set-up, and the race begins as that
/// work is shipped to the standby.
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

/// Returns replays that prune a version of row 50 and remove no index entry, so that only its page can
/// tell a reader that it is too old.
pub(super) fn prunings() -> Family {
    let writes = [Set(50, Change::Value(7)), Increment(Filter::Ids(50, 50))];
    let ship = |write| {
        script![
            Task::Vacuum,
            Task::Sync,
            Task::Ship,
            write,
            Task::Vacuum,
            Task::Sync,
            Op::Ready,
            Task::Ship
        ]
    };
    Vec::from(writes.map(ship))
}

/// Returns a script that promotes the standby. It first ships all that the earlier actors did in
/// the set-up, including their unfinished transactions.
pub(super) fn promotion() -> Family {
    vec![script![Task::Sync, Task::Ship, Op::Ready, Task::Promote]]
}

/// Returns scripts that try to give some row the id or key 60, on a snapshot taken before one of
/// [`row_movers`] inserted row 60.
pub(super) fn old_snapshot_writers() -> Family {
    let writes = [Insert(60), Upsert(60), Set(50, Change::Id(60)), Set(50, Change::Key(Some(60)))];
    Vec::from(writes.map(|write| script![SNAPSHOT, Op::Ready, write]))
}

/// Returns scripts that insert row 60 in the set-up, and update or delete it in the race.
pub(super) fn row_movers() -> Family {
    let writes = [Set(60, Change::Padding), Set(60, Change::Key(None)), Delete(60)];
    Vec::from(writes.map(|write| script![Insert(60), Op::Commit, Op::Ready, write]))
}

/// Returns scripts that change rows and then a definition. A reader that sees the new definition
/// with the old rows has mixed two states.
pub(super) fn migrations() -> Family {
    let changes = [RENAME, AddColumn, CreateIndex(IndexShape::BTree), DROP_INDEX];
    Vec::from(changes.map(|change| script![Delete(50), change, Describe]))
}

/// Returns scripts that take a snapshot in the set-up, evict every page, and then try the same
/// write twice. If a disk fault fails the first attempt, the second meets whatever that left
/// behind.
pub(super) fn repeated_writes() -> Family {
    with_each_write(|write| script![Get(70), Op::Ready, Notes, write, write])
}

/// Returns changes that commit in the set-up, after a script of [`repeated_writes`] has taken its
/// snapshot.
pub(super) fn later_changes() -> Vec<Family> {
    let changes = script![BUILD, AddColumn, DROP_INDEX, Task::Compact, INCREMENT];
    changes.into_iter().map(|change| vec![script![change, Op::Commit, Op::Ready]]).collect()
}

/// Returns scripts that read twice, and then write to the second table. The two ranges of keys that
/// are read may be disjoint, overlapping or nested.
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

/// Returns scripts that each commit, in the set-up, a change to one key in or near the ranges that
/// [`doubly_dependent_writes`] read.
pub(super) fn neighbouring_commits() -> Family {
    let writes = [Insert(41), Insert(55), Insert(60), Delete(30), Delete(70)];
    Vec::from(writes.map(|write| script![write, Op::Commit, Op::Ready]))
}

/// Returns a script that reads both the definitions and the rows, to race against [`migrations`].
pub(super) fn migration_readers() -> Family {
    vec![script![Describe, Get(50), Query(Filter::Fresh(50))]]
}

/// Returns families that start the race with an uncommitted write to row 50 or key 60, and then
/// commit it or roll it back.
pub(super) fn uncommitted_writers() -> Vec<Family> {
    Vec::from(
        [Op::Commit, Op::Rollback]
            .map(|end| with_each_write(|write| script![write, Op::Ready, end])),
    )
}

/// Returns scripts that start the background threads, leave work due for them, and close the
/// database.
pub(super) fn with_threads() -> Family {
    let open = Task::ReopenWithThreads;
    let close = Task::Reopen;
    vec![
        script![open, Increment(Filter::All), Op::Commit, InsertAll(59, 61), close],
        script![open, DELETE_MANY, Op::Commit, Insert(60), close],
        script![open, Delete(50), DROP_INDEX, close],
    ]
}
