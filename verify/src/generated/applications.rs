//! Programs with the calls that applications build on: savepoints, claims, generated ids, ordered and
//! index-only queries, updates that exchange unique keys, and changes to columns.
//!
//! The long programs that have them are the histories of `Theme::Applications`.

use latchwork_harness::{Draw, Program};

use super::operations::Definition::{
    AddColumn, CreateIndex, CreateTable, DropColumn, RenameColumn, SetDefault,
};
use super::operations::Read::{Describe, Find, Get, IdsOnly, Top, ValuesOnly};
use super::operations::SavepointStep::{self, Release, RollBack};
use super::operations::Write::{
    Claim, Delete, Enqueue, EnqueueStruct, Insert, InsertAll, Mirror, Note, Set, Shift,
};
use super::operations::application_reads;
use super::operations::{
    ADDED, Change, Filter, IndexShape, JOBS, Kind, MOVED, NOTES, Op, Sorting, Task,
};
use super::programs::{Pairing, each_alone, pairs_across, races};
use super::scripts::{Family, Script, script};

const SAVEPOINT: SavepointStep = SavepointStep::Open;
const UPPER_HALF: Filter = Filter::Ids(45, 98);

fn claims() -> Family {
    vec![
        script![Claim(UPPER_HALF), Get(70)],
        script![Op::Begin(Kind::Snapshot), Claim(UPPER_HALF), Note(NOTES)],
        script![Claim(UPPER_HALF), SAVEPOINT, Set(50, Change::Value(7)), RollBack, Get(70)],
    ]
}

fn savepoints() -> Family {
    vec![
        script![SAVEPOINT, Delete(50), Insert(60), RollBack, Note(NOTES)],
        script![Set(50, Change::Value(7)), SAVEPOINT, Set(50, Change::Padding), RollBack],
        script![Insert(60), SAVEPOINT, Delete(60), Get(60), RollBack, Get(60)],
        script![
            SAVEPOINT,
            InsertAll(41, 48),
            SAVEPOINT,
            Shift(30, 50),
            Release,
            RollBack,
            Delete(70)
        ],
    ]
}

fn exchanges() -> Family {
    vec![script![Mirror(30, 70)], script![Shift(50, 98)]]
}

fn queries() -> Family {
    vec![
        script![IdsOnly(30, 70), Op::Commit, IdsOnly(30, 70)],
        script![Top(UPPER_HALF, Sorting::ById, 3), IdsOnly(30, 70)],
    ]
}

fn column_changes() -> Family {
    let after_adding = |change| script![AddColumn, Op::Ready, change, Describe];
    vec![after_adding(RenameColumn), after_adding(DropColumn(ADDED))]
}

/// Returns the pairs of families to race.
pub(super) fn pairings() -> Vec<Pairing> {
    let changes_of_row = vec![script![Set(50, Change::Value(7))], script![Delete(50)]];
    let rivals = [
        changes_of_row.clone(),
        vec![script![Insert(60)], script![Set(50, Change::Id(60))]],
        vec![script![Delete(50), Op::Commit, Op::Ready, Task::VacuumStep, Insert(60)]],
    ];
    let producers =
        vec![script![CreateTable(JOBS), Enqueue, Op::Commit, Op::Ready, EnqueueStruct, Enqueue]];
    let beside_producers = [script![Enqueue], script![SetDefault(7)]].map(|it| vec![it]);
    [
        pairs_across(&[claims(), savepoints(), exchanges(), queries()], &rivals),
        pairs_across(&[claims()], &[claims(), savepoints(), changes_of_row.clone()]),
        pairs_across(&[savepoints()], &[savepoints(), queries()]),
        pairs_across(&[column_changes()], &[changes_of_row]),
        pairs_across(&[producers], &beside_producers),
    ]
    .concat()
}

/// Pairs each read, and some writes that are rolled back, with changes that commit before the reader
/// does. The reader then writes, and so must conflict if the change alters what it has learnt.
pub(super) fn stale_reads(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let then_write = |work: Script| [work, script![Op::Ready, Note(NOTES)]].concat();
    let covered = |read| then_write(script![CreateIndex(IndexShape::Covering), read]);
    let mut readers = Vec::from_iter(
        application_reads()
            .into_iter()
            .map(|reads| Vec::from_iter(reads.into_iter().map(|read| then_write(vec![read])))),
    );
    readers.push(vec![covered(ValuesOnly(50)), covered(ValuesOnly(60))]);
    let undone = script![SAVEPOINT, Find(50), Get(60), RollBack, Note(NOTES)];
    readers.push(vec![[script![Op::Begin(Kind::Serializable), Op::Ready], undone].concat()]);
    let writes = [
        Insert(15),
        Insert(60),
        Insert(95),
        Delete(50),
        Delete(90),
        Set(50, Change::Value(7)),
        Set(70, Change::Key(Some(50))),
    ];
    let commits = writes.map(|write| vec![script![write, Op::Commit, Op::Ready, Get(50)]]);
    let mut programs = races(draw, &pairs_across(&readers, &commits), 3);
    // With tiny limits, every write counts as one to the whole table, which hides a missing read.
    for Program { world, .. } in &mut programs {
        *world = world.clone().with("limits", "usual");
    }
    programs
}

/// Returns programs in which a row leaves the range that a transaction reads from an index alone.
/// The world is plain, since few others have such an index, with rows that every snapshot sees.
pub(super) fn index_only_races(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let reader = script![IdsOnly(30, 70), Note(NOTES)];
    let race = |write| Program { world: draw.plain_world(), actors: vec![reader.clone(), write] };
    [script![Delete(50)], script![Set(50, Change::Id(90))]].map(race).into()
}

/// Returns a program of one actor for each script that writes, for faults to strike.
pub(super) fn faults(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let others = vec![
        script![
            CreateTable(JOBS),
            Enqueue,
            EnqueueStruct,
            Enqueue,
            Task::Sync,
            SetDefault(7),
            Enqueue
        ],
        script![AddColumn, RenameColumn, DropColumn(MOVED), Insert(60)],
        script![
            Op::Begin(Kind::Exclusive),
            AddColumn,
            SAVEPOINT,
            DropColumn(ADDED),
            RollBack,
            Insert(60)
        ],
        script![CreateTable(JOBS), Enqueue, Enqueue, Task::Compact],
    ];
    each_alone(draw, &[claims(), savepoints(), exchanges(), others].concat())
}
