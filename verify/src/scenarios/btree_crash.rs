//! Disk faults and crashes at every step of the B-tree's splits, page deletions and build.

use std::sync::OnceLock;

use latchwork::{Durability, Error};
use latchwork_harness::{
    Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, ensure, reached,
};

use super::btree::{FULL, TALL_AND_HOLLOW};
use super::btree_standby::TreeRecording;
use crate::fixture::aftermath::{ContentsChecker, Promises, open, opened, restarted};
use crate::fixture::shorthand::{open_database, remove_file};
use crate::fixture::tree::{self, TreeContents, TreeWorld, open_tree};
use crate::fixture::{BuiltOnce, small_options, unless_disk_failed};
use crate::variants::{ALLOCATION, with_chosen_allocation};

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "btree/crash-in-split",
                "A split that reaches the root meets every fault at every step",
                || {
                    Play::new(with_chosen_allocation(TreeWorld::cramped(&FULL, Fault::ALL)?))
                        .actor("splitter", |world| world.insert(&[44]))
                        .check(TreeWorld::check_recovery)
                },
            )
            .crash(2)
            .covers(&[ALLOCATION])
            .marks(&[
                "split interrupted",
                "root split",
                "file extended",
                "carried on after an error",
                "halted",
            ]),
        )
        .scenario(
            Scenario::new(
                "btree/crash-in-deletion",
                "Deleting a subtree is stopped or fails at every step",
                || {
                    let world = TreeWorld::cramped(
                        &TALL_AND_HOLLOW,
                        &[Fault::Stop, Fault::ErrorOnce, Fault::Full],
                    )?;
                    Play::new(world)
                        .actor("vacuum", TreeWorld::vacuum)
                        .check(TreeWorld::check_recovery)
                },
            )
            .crash(2)
            .marks(&[
                "inner node deleted",
                "dirty victim written",
                "carried on after an error",
            ]),
        )
        .bug(
            Bug::new(
                "btree/deletion-forgotten",
                "The metapage notes only the top page of a subtree being deleted",
            )
            .caught_by("btree/crash-in-deletion", "downlinks-match"),
        )
        .scenario(
            Scenario::new(
                "btree/crash-in-build",
                "A tree whose build meets any fault is whole or absent",
                build,
            )
            .crash(2)
            .marks(&["tree is whole", "tree is absent"]),
        )
        .bug(
            Bug::new(
                "btree/build-outruns-metapage",
                "A build grows its file before its metapage is durable",
            )
            .caught_by("btree/crash-in-build", "recovery-succeeds"),
        )
        .scenario(
            Scenario::new(
                "btree/unfinished-split",
                "After a crash, two writers meet a split with no downlink",
                unfinished_split,
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(&["node", "root"])
            .marks(&["unfinished split resumed"]),
        )
        .bug(
            Bug::new(
                "btree/only-recovery-finishes-splits",
                "A writer passes an unfinished split by",
            )
            .caught_by("btree/unfinished-split", "writers-finish-splits")
            .caught_by("generated/histories-of-interruptions", "no-leaked-page")
            .caught_by("btree/crash-in-split", "writers-finish-splits"),
        );
}

/// A build meets a fault, and the machine restarts. The tree must be whole or, if the build had
/// failed, absent. An absent tree can be built again.
fn build() -> Outcome<Cast> {
    let disk = SimDisk::default();
    let options = small_options(3).durability(Durability::Synced);
    let database = open_database(disk.clone(), &options)?;
    disk.explore_faults(Fault::ALL);
    Play::new((disk, database, OnceLock::new()))
        .actor("builder", |(disk, database, was_built)| {
            let outcome = unless_disk_failed(disk, tree::create(database, FULL.built))?;
            was_built.get_or_init(|| outcome.is_some());
            Ok(())
        })
        .check(|(disk, _database, was_built)| {
            let database = opened(open(&restarted(&disk), &small_options(8)))?;
            match open_tree(&database) {
                Err(Error::NotFound(_)) => {
                    ensure!(
                        was_built.get() == Some(&false),
                        "acknowledged-work-survives",
                        "the tree is gone"
                    );
                    opened(remove_file(&database, tree::TREE))?;
                    opened(tree::create(&database, FULL.built))
                        .map(|_| reached("tree is absent"))?;
                }
                found => opened(found).map(|_| reached("tree is whole"))?,
            }
            Promises::exactly(FULL.built).check(&TreeContents.audit(&database)?)
        })
}

/// A crash has cut the log between the two records of the middle leaf's split, so the new sibling
/// has no downlink. Two writers delete an entry from each half, and the split must be finished when
/// they are done.
fn unfinished_split() -> Outcome<Cast> {
    static INTERRUPTED: BuiltOnce<SimDisk> = BuiltOnce::new();
    let interrupted = INTERRUPTED.get(|| {
        let recording = TreeRecording::of(&FULL, |primary| primary.insert(&[44]))?;
        recording.cut(recording.streams_within_splits()?[0])
    })?;
    let entries = [FULL.built, &[44]].concat();
    Play::new(TreeWorld::on(interrupted.copy(), entries, small_options(32), Durability::Buffered)?)
        .actor("left", |world| world.delete(40))
        .actor("right", |world| world.delete(60))
        .check(TreeWorld::check)
}
