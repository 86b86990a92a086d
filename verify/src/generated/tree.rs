//! Races and histories of a B-tree with no table above it.
//!
//! In a table, a scan's snapshot hides every newer entry, and so also hides a bug that returns such
//! an entry twice or out of range. Here nothing is hidden, and an operation costs a tenth as much.
//! The fixture `TreeWorld` records the calls and checks them.
//!
//! An entry is a small number. Entry `n` has the key `n / 2`, so two entries share each key.

use std::fmt;

use latchwork_harness::{
    Cast, Draw, Generator, Outcome, Play, Program, Scenario, Setting, actor_name,
};
use latchwork_lab::driver::TreeClient;

use crate::fixture::no_damage;
use crate::fixture::tree::{Route, TreeShape, TreeWorld};

/// The initial tree: four full leaves of three entries each.
const FULL: TreeShape =
    TreeShape { built: &[0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44], deleted: &[] };
/// An entry is a number below this.
const ENTRIES: u32 = 48;
/// The unit of length for a run of consecutive entries that is inserted or deleted, and for the
/// window that a history works in.
const RUN_LENGTH: u32 = 4;
const HISTORIES: usize = 3000;

const SETTINGS: &[Setting] = &[
    // Whether each connection starts with cached copies of the tree's inner nodes.
    Setting::new("sketches", &["none", "made"]),
    // Which of the four leaves start with their entries deleted.
    Setting::new("empty-leaves", &["none", "second", "two", "three"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TreeOp {
    Insert(u32),
    /// Inserts the entry, unless the other entry with the same key is present.
    InsertUnique(u32),
    Delete(u32),
    Lookup(u32),
    /// Scans from the first entry up to, but not including, the second.
    Scan(u32, u32, Route),
    Vacuum,
    /// Loses power halfway through some change, and recovers. It has an effect only in the first
    /// actor, whose operations up to here run in the set-up.
    Interrupt,
}

impl fmt::Display for TreeOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Insert(entry) => write!(f, "insert {entry}"),
            Self::InsertUnique(entry) => write!(f, "insert {entry} unless its key is taken"),
            Self::Delete(entry) => write!(f, "delete {entry}"),
            Self::Lookup(entry) => write!(f, "look up {entry}"),
            Self::Scan(first, end, route) => {
                let route = match route {
                    Route::Forward => "forwards",
                    Route::Backward => "backwards",
                    Route::Links => "by the links",
                };
                write!(f, "scan {first} to {} {route}", end - 1)
            }
            Self::Vacuum => f.write_str("vacuum"),
            Self::Interrupt => f.write_str("lose power halfway through a change"),
        }
    }
}

const ROUTES: [Route; 3] = [Route::Forward, Route::Backward, Route::Links];
/// The operations that take a single entry.
const SINGLES: [fn(u32) -> TreeOp; 4] =
    [TreeOp::Insert, TreeOp::InsertUnique, TreeOp::Delete, TreeOp::Lookup];

fn operations() -> Vec<TreeOp> {
    let mut all = vec![TreeOp::Vacuum, TreeOp::Interrupt];
    all.extend(SINGLES.into_iter().flat_map(|single| (0..ENTRIES).map(single)));
    for first in (0..ENTRIES).step_by(2) {
        for end in (first + 2..=ENTRIES).step_by(2) {
            all.extend(ROUTES.map(|route| TreeOp::Scan(first, end, route)));
        }
    }
    all
}

/// Draws a program of two to four actors. They write within one window of the entries, so that they
/// often touch the same leaves.
fn history(draw: &mut Draw<TreeOp>) -> Program<TreeOp> {
    let world = draw.random_world();
    let mut below = |bound: u32| draw.below(bound as usize) as u32;
    let width = RUN_LENGTH * [2, 3, 6, 12][below(4) as usize];
    let start = below((ENTRIES - width) / 2 + 1) * 2;
    let mut actors = vec![Vec::new(); 2 + below(3) as usize];
    let mut solo = Vec::new();
    for _ in 0..[0, 1, 1, 2][below(4) as usize] {
        let entries = Vec::from_iter((0..2 + below(8)).map(|_| start + below(width)));
        solo.extend(entries.into_iter().map(TreeOp::Insert));
        if below(4) == 0 {
            solo.extend((start..start + width).map(TreeOp::Delete).chain([TreeOp::Vacuum]));
        }
        solo.push(TreeOp::Interrupt);
    }
    // Role 0 mostly inserts, role 1 deletes and vacuums, and role 2 reads. Writers soon finish an
    // interrupted change, so the histories that start with one are short, and mostly insert.
    let (length, mut role) = if solo.is_empty() { (30, below(3)) } else { (4, 0) };
    for operations in &mut actors {
        while operations.len() < length {
            let entry = start + below(width);
            let run = entry..(entry + RUN_LENGTH * (1 + below(3))).min(start + width);
            match (role % 3, below(4)) {
                (0, 0) => operations.push(SINGLES[below(4) as usize](entry)),
                (0, _) => operations.extend(run.map(SINGLES[below(2) as usize])),
                (1, 0) => operations.push(TreeOp::Vacuum),
                (1, 1) => operations.extend(run.map(TreeOp::Delete).chain([TreeOp::Vacuum])),
                (1, _) => {
                    operations.extend(run.clone().map(TreeOp::Delete).chain([TreeOp::Vacuum]));
                    operations.extend(run.rev().take(RUN_LENGTH as usize).map(TreeOp::Insert));
                }
                (_, 0) => operations.push(TreeOp::Lookup(entry)),
                _ => {
                    let end = entry / 2 * 2 + 2;
                    let first = below(end / 2) * 2;
                    operations.push(TreeOp::Scan(first, end, ROUTES[below(3) as usize]));
                }
            }
        }
        role += if solo.is_empty() { 1 } else { below(2) };
    }
    actors[0].splice(..0, solo);
    Program { world, actors }
}

/// Returns programs in which one actor makes a single call that involves the second leaf, while the
/// other deletes, reuses or splits that leaf. One preemption is then enough to pause the call at
/// any of its steps while the other actor does all its work.
fn races(draw: &mut Draw<TreeOp>) -> Vec<Program<TreeOp>> {
    let mut calls = Vec::from(SINGLES.map(|single| single(16)));
    calls.extend(
        ROUTES.into_iter().flat_map(|it| [TreeOp::Scan(8, 18, it), TreeOp::Scan(14, 40, it)]),
    );
    let vacuum_then = |entries: &[u32]| {
        Vec::from_iter(
            [TreeOp::Vacuum].into_iter().chain(entries.iter().copied().map(TreeOp::Insert)),
        )
    };
    let runs = [
        vacuum_then(&[22, 14]),
        vacuum_then(&[45, 46, 47]),
        Vec::from([13, 17, 18].map(TreeOp::Insert)),
    ];
    let mut programs = Vec::new();
    for (&call, run) in calls.iter().flat_map(|call| runs.iter().map(move |run| (call, run))) {
        let emptied: &[_] = if run[0] == TreeOp::Vacuum { &["second", "two"] } else { &["none"] };
        for leaves in emptied {
            let world = draw.random_world().with("empty-leaves", leaves);
            programs.push(Program { world, actors: vec![vec![call], run.clone()] });
        }
    }
    programs
}

fn perform(world: &TreeWorld, connection: &mut TreeClient, operations: &[TreeOp]) -> Outcome {
    operations.iter().try_for_each(|&op| match op {
        TreeOp::Insert(entry) => world.insert_with(connection, entry, false),
        TreeOp::InsertUnique(entry) => world.insert_with(connection, entry, true),
        TreeOp::Delete(entry) => world.delete_with(connection, entry),
        TreeOp::Lookup(entry) => world.lookup_with(connection, entry),
        TreeOp::Scan(first, end, route) => world.scan_with(connection, first..=end - 1, route),
        TreeOp::Vacuum => world.vacuum(),
        TreeOp::Interrupt => Ok(()),
    })
}

fn set_up(program: &Program<TreeOp>) -> Outcome<Cast> {
    let mut world = TreeWorld::open(&FULL)?;
    let emptied = match program.world.get("empty-leaves") {
        "none" => 0..0,
        "second" => 3..6,
        "two" => 0..6,
        _ => 0..9,
    };
    FULL.built[emptied].iter().try_for_each(|&entry| world.delete(entry))?;
    let mut actors = program.actors.clone();
    while let Some(last) = actors[0].iter().position(|&op| op == TreeOp::Interrupt) {
        perform(&world, &mut world.connect(), &Vec::from_iter(actors[0].drain(..=last)))?;
        world = world.interrupted(last as u64)?;
    }

    let has_sketches = program.world.get("sketches") == "made";
    let connect =
        |_| if has_sketches { world.connect_with_cached_nodes() } else { Ok(world.connect()) };
    let connections = actors.iter().map(connect).collect::<Outcome<Vec<_>>>()?;
    let was_interrupted = actors != program.actors;
    let mut play = Play::new(world);
    for (n, (operations, mut connection)) in actors.into_iter().zip(connections).enumerate() {
        play = play.actor(actor_name(n), move |world| perform(world, &mut connection, &operations));
    }
    play.check(move |world| {
        if was_interrupted {
            // The actors may never have come across the interrupted change. The tree must be valid
            // as it is, and a vacuum then finishes the change.
            no_damage(&world.tree.check()?.1)?;
            world.vacuum()?;
        }
        world.check()
    })
}

pub(super) fn scenarios() -> [Scenario; 2] {
    let generator = Generator::new(operations(), SETTINGS, set_up);
    let at_length = "Inserts, deletes, vacuum and bounded scans of a B-tree, at length";
    let histories = |draw: &mut _| (0..HISTORIES).map(|_| history(draw)).collect();
    let beside = "Each call on a B-tree, as its leaf is deleted, reused or split";
    [
        generator.scenario("generated/histories-of-a-tree", at_length, histories).random(1),
        generator.scenario("generated/calls-vs-tree-changes", beside, races).dfs(1),
    ]
}
