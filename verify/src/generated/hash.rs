//! Histories of a hash index with no table above it.
//!
//! An operation here costs a tenth as much as one on a table, so many more histories can run. The
//! fixture `HashWorld` records the calls and checks them.

use std::fmt;

use latchwork_harness::{Cast, Draw, Generator, Outcome, Play, Program, Scenario, actor_name};

use crate::fixture::hash::{HashWorld, KEYS, Layout};
use crate::fixture::no_damage;

/// An index so small that a bucket overflows before it splits, and a bitmap page soon fills.
const LAYOUT: Layout = Layout {
    buckets: 2,
    entries_per_page: 2,
    ffactor: 3,
    slots_per_bitmap: 4,
    extension: 1,
    inserted: &[],
    deleted: &[],
};
/// An entry is a number below this.
const ENTRIES: u32 = 16 * KEYS;
const HISTORIES: usize = 2500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum HashOp {
    /// Inserts the entry. No program inserts the same one twice.
    Insert(u32),
    Delete(u32),
    Lookup(u32),
    Vacuum,
    Reconnect,
    /// Loses power halfway through some change, and recovers. It has an effect only in the first
    /// actor, whose operations up to here run in the set-up.
    Interrupt,
}

impl fmt::Display for HashOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Insert(entry) => write!(f, "insert {entry}"),
            Self::Delete(entry) => write!(f, "delete {entry}"),
            Self::Lookup(entry) => write!(f, "look up {entry}"),
            Self::Vacuum => f.write_str("vacuum"),
            Self::Reconnect => f.write_str("reconnect"),
            Self::Interrupt => f.write_str("lose power halfway through a change"),
        }
    }
}

fn operations() -> Vec<HashOp> {
    let singles = [HashOp::Insert, HashOp::Delete, HashOp::Lookup];
    let singles = singles.into_iter().flat_map(|single| (0..ENTRIES).map(single));
    [HashOp::Vacuum, HashOp::Reconnect, HashOp::Interrupt].into_iter().chain(singles).collect()
}

/// Draws `length` operations. `inserted` lists the entries that the program has inserted so far,
/// and gains the new ones.
///
/// The new entries' keys all agree in some low bits, so that some buckets overflow while others
/// stay idle.
fn run(draw: &mut Draw<HashOp>, inserted: &mut Vec<u32>, length: usize) -> Vec<HashOp> {
    let stride = [1, 2, 2, 4][draw.below(4)];
    let mut fresh = Vec::from_iter((draw.below(stride) as u32..ENTRIES).step_by(stride));
    fresh.retain(|entry| !inserted.contains(entry));
    // The chance, out of eight, that an operation is an insert.
    let inserts = [2, 5, 8][draw.below(3)];
    let next = |_| {
        if inserted.is_empty() || draw.below(8) < inserts && !fresh.is_empty() {
            let entry = fresh.swap_remove(draw.below(fresh.len()));
            inserted.push(entry);
            return HashOp::Insert(entry);
        }
        let entry = inserted[draw.below(inserted.len())];
        let [delete, lookup] = [HashOp::Delete(entry), HashOp::Lookup(entry)];
        [delete, delete, lookup, lookup, HashOp::Vacuum, HashOp::Reconnect][draw.below(6)]
    };
    (0..length).map(next).collect()
}

/// Draws a program: up to two runs that each end in a power loss, and then two or three actors.
fn history(draw: &mut Draw<HashOp>) -> Program<HashOp> {
    let mut inserted = Vec::new();
    let mut solo = Vec::new();
    for _ in 0..[0, 1, 1, 2][draw.below(4)] {
        let length = 7 + draw.below(8);
        solo.extend(run(draw, &mut inserted, length));
        solo.push(HashOp::Interrupt);
    }
    let length = if solo.is_empty() { 20 } else { 10 };
    let mut actors =
        Vec::from_iter((0..2 + draw.below(2)).map(|_| run(draw, &mut inserted, length)));
    actors[0].splice(..0, solo);
    Program { world: draw.plain_world(), actors }
}

fn perform(world: &HashWorld, operations: &[HashOp]) -> Outcome {
    let mut client = world.client();
    for &op in operations {
        match op {
            HashOp::Insert(entry) => client.insert(entry)?,
            HashOp::Delete(entry) => client.delete(entry)?,
            HashOp::Lookup(entry) => client.lookup(entry)?,
            HashOp::Vacuum => client.vacuum()?,
            HashOp::Reconnect => client = world.client(),
            HashOp::Interrupt => {}
        }
    }
    Ok(())
}

fn set_up(program: &Program<HashOp>) -> Outcome<Cast> {
    let mut world = HashWorld::open(&LAYOUT)?;
    let mut actors = program.actors.clone();
    while let Some(last) = actors[0].iter().position(|&op| op == HashOp::Interrupt) {
        perform(&world, &Vec::from_iter(actors[0].drain(..=last)))?;
        world = world.interrupted(last as u64)?;
    }
    let was_interrupted = actors != program.actors;
    let mut play = Play::new(world);
    for (n, operations) in actors.into_iter().enumerate() {
        play = play.actor(actor_name(n), move |world| perform(world, &operations));
    }
    play.check(move |world| {
        if was_interrupted {
            // After a crash, the index's count of entries is exact again only once it is vacuumed.
            no_damage(&world.index.check()?)?;
            world.client().vacuum()?;
        }
        world.check()
    })
}

pub(super) fn scenario() -> Scenario {
    let about = "Inserts, deletes, lookups and vacuum of a hash index, at length";
    let histories = |draw: &mut _| (0..HISTORIES).map(|_| history(draw)).collect();
    Generator::new(operations(), &[], set_up)
        .scenario("generated/histories-of-a-hash-index", about, histories)
        .random(1)
}
