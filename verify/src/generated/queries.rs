//! Programs whose queries choose between two indexes, intersect elements, or fetch rows in batches.
//!
//! An estimate descends an index as a search does, and a batch holds roots for longer than a scan
//! would. Both race here with splits, vacuum, replay and failing disks. What a query skips must
//! still be in its read set, which the stale reads test.

use latchwork_harness::{Draw, Program};

use super::operations::Read::{Count, Get, Query};
use super::operations::Write::{Delete, DeleteWhere, Increment, Insert, InsertAll, Note, Set};
use super::operations::{Change, Filter, Kind, NOTES, Op, PLANNED_FILTERS, Task};
use super::programs::{pairs_across, races};
use super::scripts::{Family, Script, script};

/// The marks that each of these lists of programs must reach.
pub(super) const MARKS: &[&str] = &[
    "subtree sampled",
    "hash index estimated",
    "estimates overruled the shape",
    "elements intersected",
    "common element left to the filter",
    "rows fetched in the heap's order",
];

/// Gives each program an ordered index on `id`, and each kind of index on `key` in turn.
fn with_two_indexes(mut programs: Vec<Program<Op>>) -> Vec<Program<Op>> {
    let kinds = ["inverted", "hash", "btree", "inverted", "partial"].into_iter().cycle();
    for (Program { world, .. }, kind) in programs.iter_mut().zip(kinds) {
        *world = world.clone().with("id-index", "unique-btree").with("key-index", kind);
    }
    programs
}

fn with_each_filter(script: impl Fn(Filter) -> Script) -> Family {
    Vec::from(PLANNED_FILTERS.map(script))
}

/// Returns races of a query with each change to the pages that it reads.
pub(super) fn beside_changes(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let changes = [
        script![InsertAll(59, 61)],
        script![Set(70, Change::Key(Some(50)))],
        script![Task::Vacuum, InsertAll(91, 98)],
    ];
    let on_primary = pairs_across(
        &[with_each_filter(|it| script![Query(it)]), with_each_filter(|it| script![Increment(it)])],
        &changes.map(|change| vec![change]),
    );
    let on_standby = vec![
        vec![script![Delete(70), Task::Vacuum, Insert(60), Task::Sync, Op::Ready, Task::Ship]],
        with_each_filter(|it| script![Op::Begin(Kind::OnStandby), Query(it)]),
    ];
    let mut programs = races(draw, &[on_primary, vec![on_standby]].concat(), 4);
    for Program { world, .. } in &mut programs {
        *world = world.clone().with("past", "garbage").with("snapshot", "none");
    }
    with_two_indexes(programs)
}

/// Returns races with a query whose only index rules out no row, so that it scans the table too.
pub(super) fn side_scan_races(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let reader = script![Query(PLANNED_FILTERS[0]), Note(NOTES)];
    let race = |write| Program { world: draw.plain_world(), actors: vec![reader.clone(), write] };
    [script![Set(50, Change::Value(7))], script![Set(70, Change::Key(Some(50)))]].map(race).into()
}

/// Pairs each query with changes that have committed since its snapshot. Its transaction then
/// writes, and so must conflict if the change matters to the query.
pub(super) fn stale_reads(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let reads = PLANNED_FILTERS.into_iter().flat_map(|filter| [Query(filter), Count(filter)]);
    let begin = Op::Begin(Kind::Serializable);
    let reads = Vec::from_iter(reads.map(|it| vec![script![begin, Op::Ready, it, Note(NOTES)]]));
    let writes = [
        Insert(60),
        Insert(95),
        Set(50, Change::Value(7)),
        Set(70, Change::Key(Some(50))),
        Delete(90),
    ];
    let commits = writes.map(|write| vec![script![write, Op::Commit, Op::Ready, Get(50)]]);
    let mut programs = races(draw, &pairs_across(&reads, &commits), 2);
    // With tiny limits, every write counts as one to the whole table, which hides a missing read.
    for Program { world, .. } in &mut programs {
        *world = world.clone().with("limits", "usual");
    }
    // Otherwise each write would always meet the same kind of index.
    programs.sort_by_cached_key(|_| draw.below(1 << 16));
    with_two_indexes(programs)
}

/// Returns programs that delete by each filter, with every page to be read from the disk.
pub(super) fn faults(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let deletes = with_each_filter(|it| script![DeleteWhere(it)]);
    let mut programs =
        races(draw, &Vec::from_iter(deletes.into_iter().map(|it| vec![vec![it]])), 3);
    for Program { world, .. } in &mut programs {
        *world = world.clone().with("pool", "cold").with("past", "garbage");
    }
    with_two_indexes(programs)
}
