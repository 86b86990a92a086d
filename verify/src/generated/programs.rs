//! Pairs the families of `scripts`, and draws the programs that each scenario of races explores.

use latchwork_harness::{Draw, Program};

use super::operations::Op;
use super::scripts::{self, Family, Script, changes_anything};
use super::world::likely_world;

/// How many programs a scenario keeps under `--deep`. That searches two preemptions, which takes a
/// hundred times as long as one.
const DEEP_SEARCHES: usize = 3;

/// A family for each actor, of which there are usually two. A race is made by drawing one script
/// from each.
pub(super) type Pairing = Vec<Family>;

/// Pairs each family of `first` with each of `second`.
pub(super) fn pairs_across(first: &[Family], second: &[Family]) -> Vec<Pairing> {
    let with_each =
        |one: &Family| Vec::from_iter(second.iter().map(|other| vec![one.clone(), other.clone()]));
    first.iter().flat_map(with_each).collect()
}

/// Pairs each family with itself, and once with each of the others.
pub(super) fn pairs_among(families: &[Family]) -> Vec<Pairing> {
    (0..families.len()).flat_map(|n| pairs_across(&families[n..=n], &families[n..])).collect()
}

/// Joins every `count` consecutive families into one. That gives fewer pairs, where the races are
/// costly and much alike.
pub(super) fn merged(families: Vec<Family>, count: usize) -> Vec<Family> {
    families.chunks(count).map(<[Family]>::concat).collect()
}

/// Draws a script from each family, and a world that suits those scripts.
fn program_of(draw: &mut Draw<Op>, pairing: &Pairing) -> Program<Op> {
    let actors =
        Vec::from_iter(pairing.iter().map(|family| family[draw.below(family.len())].clone()));
    Program { world: likely_world(draw, &actors), actors }
}

/// Draws `rounds` programs for each pairing, and leaves out those in which every actor only reads.
pub(super) fn races(draw: &mut Draw<Op>, pairings: &[Pairing], rounds: usize) -> Vec<Program<Op>> {
    let mut programs = Vec::new();
    for _ in 0..rounds {
        programs.extend(pairings.iter().map(|pairing| program_of(draw, pairing)));
    }
    programs.retain(|program| program.actors.iter().any(|script| changes_anything(script)));
    programs
}

/// Draws the programs for a search of every schedule within a bound: one for each pairing, or under
/// `--deep` a random few of those.
pub(super) fn races_to_search(draw: &mut Draw<Op>, pairings: &[Pairing]) -> Vec<Program<Op>> {
    let mut programs = races(draw, pairings, 1);
    while draw.is_deep() && programs.len() > DEEP_SEARCHES {
        programs.swap_remove(draw.below(programs.len()));
    }
    programs
}

/// Returns programs that test validation at commit. They pair every way of reading with every
/// change that can commit between that read and the reader's own commit.
pub(super) fn stale_reads(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let singly = |family: Family| Vec::from_iter(family.into_iter().map(|script| vec![script]));
    let once =
        pairs_across(&singly(scripts::dependent_writes()), &singly(scripts::earlier_commits()));
    let twice = pairs_across(
        &singly(scripts::doubly_dependent_writes()),
        &singly(scripts::neighbouring_commits()),
    );
    let pairings = [once, twice].concat();
    pairings.iter().map(|pairing| program_of(draw, pairing)).collect()
}

/// Returns races that make disk operations which no script makes alone, so that faults can strike
/// those too. In the first kind, a writer reads definitions that are newer than its snapshot. In
/// the second, a commit that has failed validation waits for the winner's sync.
pub(super) fn races_for_disk_errors(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let mut with = |pairings: Vec<Pairing>, setting, value| {
        let change = |it: Program<Op>| Program { world: it.world.with(setting, value), ..it };
        Vec::from_iter(races(draw, &pairings, 2).into_iter().map(change))
    };
    let late = pairs_across(&[scripts::repeated_writes()], &scripts::later_changes());
    let conflicting = pairs_across(&merged(scripts::writes(), 2), &[scripts::dependent_writes()]);
    [with(late, "pool", "cramped"), with(conflicting, "durability", "synced")].concat()
}

/// Returns programs that close the database while its background threads have a checkpoint to take
/// and dead rows to remove.
pub(super) fn closes_with_work_due(draw: &mut Draw<Op>) -> Vec<Program<Op>> {
    let mut programs = races(draw, &[vec![scripts::with_threads()]], 60);
    for Program { world, .. } in &mut programs {
        *world = world.clone().with("log", "recycled").with("past", "garbage");
    }
    programs
}

/// Returns a program of one actor for each script. The programs cycle through the covering worlds,
/// so with enough scripts every pair of values of two settings occurs.
pub(super) fn each_alone(draw: &mut Draw<Op>, scripts: &[Script]) -> Vec<Program<Op>> {
    let worlds = draw.covering_worlds();
    let start = draw.below(worlds.len());
    let worlds = worlds.into_iter().cycle().skip(start);
    scripts
        .iter()
        .zip(worlds)
        .map(|(script, world)| Program { world, actors: vec![script.clone()] })
        .collect()
}

/// Returns the scripts that change something, for the crash checker. Their `Op::Ready` is removed,
/// so that nothing runs in the set-up and a fault can strike any part.
pub(super) fn writing_scripts() -> Vec<Script> {
    use scripts::{definitions, maintenance, transactions, writes};
    let mut transactions = transactions();
    transactions.retain(|family| *family != scripts::dependent_writes());
    let mut scripts = [writes(), transactions, definitions(), maintenance()].concat().concat();
    scripts.retain(|script| changes_anything(script));
    scripts.iter_mut().for_each(|script| script.retain(|&op| op != Op::Ready));
    scripts
}
