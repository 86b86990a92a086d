//! The arguments that operations are given, and the list of every operation with its arguments.
//!
//! There are few ids and keys, so that concurrent operations often touch the same row.

use std::collections::HashSet;
use std::ops::Range;

use latchwork_harness::Fault;

use super::{ADDED, BY_KEY, EXTRA, JOBS, MOVED, NOTES, RENAMED, TABLE};
use super::{
    Change, Definition, Exit, Filter, Id, IndexShape, Kind, Machine, Mishap, Op, Order, Read, Task,
    Write,
};
use super::{Sacrifice, SavepointStep, Shortage, Sorting};

/// The reads that races use. Their arguments are chosen to collide with those of [`WRITES`]: on row
/// 50, on its neighbour 70, and on the gap between them at 60.
pub(crate) const READS: &[Read] = &[
    Read::Get(50),
    Read::Get(60),
    Read::Get(70),
    Read::Find(50),
    Read::Find(60),
    Read::Range(30, 70, Order::Forward),
    Read::Range(30, 70, Order::Backward),
    Read::Range(45, 65, Order::Backward),
    Read::Range(10, 90, Order::Inward),
    Read::FirstFrom(51),
    Read::LastUpTo(69),
    Read::StartsWith(6),
    Read::Query(Filter::All),
    Read::Query(Filter::Fresh(50)),
    Read::Count(Filter::Ids(50, 60)),
    Read::Describe,
    Read::Notes,
];

/// The writes that races use.
pub(crate) const WRITES: &[Write] = &[
    Write::Insert(60),
    Write::Insert(50),
    Write::Insert(95),
    Write::InsertAll(59, 61),
    Write::Upsert(60),
    Write::Upsert(50),
    Write::Set(50, Change::Value(7)),
    Write::Set(70, Change::Value(7)),
    Write::Set(60, Change::Value(7)),
    Write::Set(50, Change::Key(Some(60))),
    Write::Set(70, Change::Key(Some(50))),
    Write::Set(50, Change::Key(None)),
    Write::Set(50, Change::Id(60)),
    Write::Set(50, Change::Padding),
    Write::Increment(Filter::Ids(50, 50)),
    Write::Increment(Filter::All),
    Write::Set(60, Change::Key(None)),
    Write::Set(60, Change::Padding),
    Write::Delete(50),
    Write::Delete(60),
    Write::DeleteWhere(Filter::Ids(30, 70)),
    Write::DeleteWhere(Filter::HasKey(60)),
    Write::Note(NOTES),
];

/// The filters of `queries`. In turn, the index on `key` finds fewer rows, the one on `id` does, no
/// row has the key, and there are enough rows for a batch.
pub(crate) const PLANNED_FILTERS: [Filter; 4] = [
    Filter::FreshAmong(50, 10, 98),
    Filter::FreshAmong(50, 65, 69),
    Filter::FreshAmong(95, 10, 98),
    Filter::Ids(10, 98),
];

pub(crate) const SHAPES: [IndexShape; 7] = [
    IndexShape::BTree,
    IndexShape::UniqueBTree,
    IndexShape::Hash,
    IndexShape::UniqueHash,
    IndexShape::Inverted,
    IndexShape::Partial,
    IndexShape::Expression,
];

/// The changes of definition, apart from [`Definition::CreateIndex`], which [`all`] adds for each
/// shape.
const DEFINITIONS: &[Definition] = &[
    Definition::CreateTable(TABLE),
    Definition::CreateTable(RENAMED),
    Definition::DropTable(TABLE),
    Definition::DropTable(RENAMED),
    Definition::Rename(TABLE, RENAMED),
    Definition::Rename(RENAMED, TABLE),
    Definition::AddColumn,
    Definition::DropIndex(BY_KEY),
    Definition::DropIndex(EXTRA),
];

pub(crate) const COLUMN_CHANGES: [Definition; 6] = [
    Definition::AddColumn,
    Definition::RenameColumn,
    Definition::DropColumn(ADDED),
    Definition::DropColumn(MOVED),
    Definition::SetDefault(0),
    Definition::SetDefault(7),
];

const TASKS: &[Task] = &[
    Task::Vacuum,
    Task::Compact,
    Task::Check,
    Task::Stats,
    Task::Reconnect,
    Task::Sync,
    Task::Checkpoint,
    Task::GrowLogStep,
    Task::CheckpointStep,
    Task::VacuumStep,
    Task::Backup,
    Task::Ship,
    Task::Follow,
    Task::CheckStandby,
    Task::Promote,
    Task::Reopen,
    Task::ReopenWithThreads,
    Task::Idle,
];

pub(crate) const EXITS: [Exit; 5] =
    [Exit::Close, Exit::Kill, Exit::PowerLoss, Exit::PartialPowerLoss, Exit::PowerLossTwice];
pub(crate) const MISHAPS: [Mishap; 3] = [Mishap::Ends, Mishap::Fails, Mishap::IsGarbled];
/// The order matters: histories favour the first two, which the database usually survives.
pub(crate) const FAULTS: [Fault; 5] =
    [Fault::ErrorOnce, Fault::Full, Fault::Stop, Fault::ErrorForGood, Fault::SyncErrorEvicts];
/// How many disk operations may pass before an injected fault strikes.
pub(crate) const FAULT_DELAYS: Range<u8> = 0..32;

pub(crate) const SPACE_SHORTAGES: [Shortage; 4] =
    [Shortage::Space(0), Shortage::Space(1), Shortage::Space(5), Shortage::Space(20)];
pub(crate) const DESCRIPTOR_SHORTAGES: [Shortage; 3] =
    [Shortage::Descriptors(0), Shortage::Descriptors(3), Shortage::Descriptors(4)];
pub(crate) const SACRIFICES: [Sacrifice; 3] = [Sacrifice::Rows, Sacrifice::Index, Sacrifice::Table];

/// The ids and keys that a history's single-row operations use. Some are among the table's initial
/// rows, and some lie within one of [`SPANS`].
pub(crate) const IDS: [Id; 9] = [15, 30, 41, 45, 50, 55, 60, 70, 90];
/// The inclusive ranges of ids that a history inserts or deletes in one statement. Each fills
/// several B-tree leaves.
pub(crate) const SPANS: [(Id, Id); 6] =
    [(11, 18), (31, 36), (41, 48), (51, 58), (71, 76), (91, 98)];
/// Further ranges for reads, each of which covers several of [`SPANS`].
const WIDE_SPANS: [(Id, Id); 4] = [(10, 49), (30, 70), (50, 98), (10, 98)];

fn family<T: Into<Op>>(operations: impl IntoIterator<Item = T>) -> Vec<Op> {
    operations.into_iter().map(Into::into).collect()
}

/// Returns a list for each way of reading, which holds that read with each of `ids`, or over each
/// span.
pub(crate) fn read_families(ids: &[Id]) -> Vec<Vec<Op>> {
    let each = |read: fn(Id) -> Read| family(ids.iter().copied().map(read));
    let spans = || SPANS.into_iter().chain(WIDE_SPANS);
    let ranges = |order| family(spans().map(|(first, last)| Read::Range(first, last, order)));
    vec![
        each(Read::Get),
        each(Read::Find),
        each(Read::FirstFrom),
        each(Read::LastUpTo),
        each(|key| Read::StartsWith(key / 10)),
        each(|key| Read::Query(Filter::Fresh(key))),
        ranges(Order::Forward),
        ranges(Order::Backward),
        ranges(Order::Inward),
        family(spans().map(|(first, last)| Read::Count(Filter::Ids(first, last)))),
        family([Read::Query(Filter::All)]),
        family([Read::Describe, Read::Notes]),
    ]
}

/// Returns a list for each way of writing, which holds that write with each of `ids` or of `spans`.
/// Some lists are empty if `spans` is.
pub(crate) fn write_families(ids: &[Id], spans: &[(Id, Id)]) -> Vec<Vec<Op>> {
    let each = |write: fn(Id) -> Write| family(ids.iter().copied().map(write));
    let each_two = |write: fn(Id, Id) -> Write| {
        family(ids.iter().flat_map(|&one| ids.iter().map(move |&other| write(one, other))))
    };
    let filters = || spans.iter().map(|&(first, last)| Filter::Ids(first, last));
    let with_each_key =
        |filter| ids.iter().map(move |&key| Write::SetWhere(filter, Change::Key(Some(key))));
    vec![
        each(Write::Insert),
        each(Write::Upsert),
        each(Write::Delete),
        [each(|id| Write::Set(id, Change::Value(0))), each(|id| Write::Set(id, Change::Value(7)))]
            .concat(),
        each(|id| Write::Increment(Filter::Ids(id, id))),
        [
            each_two(|id, key| Write::Set(id, Change::Key(Some(key)))),
            each(|id| Write::Set(id, Change::Key(None))),
        ]
        .concat(),
        each_two(|id, new| Write::Set(id, Change::Id(new))),
        each(|id| Write::Set(id, Change::Padding)),
        each(|key| Write::DeleteWhere(Filter::HasKey(key))),
        family(spans.iter().map(|&(first, last)| Write::InsertAll(first, last))),
        family(filters().map(Write::DeleteWhere)),
        family(filters().map(Write::Increment)),
        family(filters().map(|filter| Write::SetWhere(filter, Change::Padding))),
        family(filters().flat_map(with_each_key)),
        family([NOTES, RENAMED].map(Write::Note)),
    ]
}

/// Returns a list for each way of reading that has an order, a limit or a selection.
pub(crate) fn application_reads() -> Vec<Vec<Op>> {
    let filters = [Filter::All, Filter::Ids(45, 98), Filter::HasKey(50), Filter::Fresh(70)];
    let top = |sorting| {
        family(filters.iter().flat_map(|&it| [1, 3, 99].map(|rows| Read::Top(it, sorting, rows))))
    };
    let sortings = [Sorting::ById, Sorting::ByIdDescending, Sorting::ByKey, Sorting::ByValue];
    let ids = family(WIDE_SPANS.map(|(first, last)| Read::IdsOnly(first, last)));
    [sortings.map(top).into(), vec![ids, family([30, 50, 60, 70].map(Read::ValuesOnly))]].concat()
}

/// Returns lists of claims, of updates that exchange ids, and of inserts that generate them.
pub(crate) fn application_writes() -> Vec<Vec<Op>> {
    vec![
        family([Filter::All, Filter::Ids(45, 98), Filter::Fresh(50)].map(Write::Claim)),
        family([
            Write::Shift(50, 98),
            Write::Shift(30, 50),
            Write::Mirror(30, 70),
            Write::Mirror(41, 58),
        ]),
        family([Write::Enqueue, Write::EnqueueStruct]),
    ]
}

/// Returns every operation that a program may contain, each once. A replay token names operations
/// by their positions in this list, so reordering it invalidates earlier tokens.
pub(crate) fn all() -> Vec<Op> {
    let kinds = [Kind::Serializable, Kind::Snapshot, Kind::Exclusive, Kind::OnStandby];
    let mut all = Vec::from(kinds.map(Op::Begin));
    all.extend([
        Op::Retrying,
        Op::NoWait,
        Op::Commit,
        Op::Rollback,
        Op::Ready,
        Op::Heal,
        Op::FailOver,
    ]);
    all.extend(family(READS.iter().copied()));
    all.extend(family(WRITES.iter().copied()));
    all.extend(family(DEFINITIONS.iter().copied()));
    all.extend(family(SHAPES.map(Definition::CreateIndex)));
    all.extend(family(TASKS.iter().copied()));
    all.extend(family(MISHAPS.map(Task::ShipHalf)));
    all.extend(EXITS.map(Op::CrashCopy));
    all.push(Op::Restart(Machine::Primary, Exit::Interruption));
    for machine in [Machine::Primary, Machine::Standby] {
        all.extend(EXITS.map(|exit| Op::Restart(machine, exit)));
        for fault in FAULTS {
            all.extend(FAULT_DELAYS.map(|delay| Op::Break(machine, fault, delay)));
        }
    }
    all.extend(family(SPANS.into_iter().flat_map(|(first, last)| first..=last).map(Write::Insert)));
    all.extend([read_families(&IDS), write_families(&IDS, &SPANS)].concat().concat());
    for filter in PLANNED_FILTERS {
        all.extend(family([Read::Query(filter), Read::Count(filter)]));
        all.extend(family([Write::Increment(filter), Write::DeleteWhere(filter)]));
    }
    all.extend(SPACE_SHORTAGES.into_iter().chain(DESCRIPTOR_SHORTAGES).map(Op::Limit));
    all.extend(SACRIFICES.map(Op::FreeSpace));
    all.extend([application_reads(), application_writes()].concat().concat());
    all.extend(family(COLUMN_CHANGES));
    all.extend(family([
        Definition::CreateTable(JOBS),
        Definition::CreateIndex(IndexShape::Covering),
    ]));
    all.extend(family([SavepointStep::Open, SavepointStep::Release, SavepointStep::RollBack]));
    let mut seen = HashSet::new();
    all.retain(|&op| seen.insert(op));
    all
}
