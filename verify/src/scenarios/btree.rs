//! Races between the B-tree's splits, scans, page deletions and page reuse.
//!
//! A node holds three entries, so one insert into a full leaf splits it. The "map" in the
//! descriptions is the free-space map, whose hints about free pages may be wrong.

use latchwork::Durability;
use latchwork_harness::{
    Bug, Cast, Checker, DATA_RACE, Outcome, Play, Scenario, SimDisk, Suite, Weakening,
};
use latchwork_storage::index::btree::Direction::{self, Backward, Forward};
use latchwork_storage::index::btree::choice::{CutGoal, CutPoint};

use crate::fixture::tree::{TreeShape, TreeWorld};
use crate::fixture::{BuiltOnce, small_options};
use crate::split_points;
use crate::variants::{ALLOCATION, with_chosen_allocation};

/// One full leaf, which is the root.
const ONE_LEAF: TreeShape = TreeShape { built: &[10, 20, 30], deleted: &[] };
/// Three full leaves under a full root.
pub(super) const FULL: TreeShape =
    TreeShape { built: &[10, 20, 30, 40, 50, 60, 70, 80, 90], deleted: &[] };
/// As [`FULL`], but the middle leaf is empty.
pub(super) const HOLLOW: TreeShape = TreeShape { deleted: &[40, 50, 60], ..FULL };
/// Three levels, and every leaf under the middle inner node is empty.
pub(super) const TALL_AND_HOLLOW: TreeShape = TreeShape {
    built: &[4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60, 64, 68, 72, 76, 80],
    deleted: &[40, 44, 48, 52, 56, 60, 64, 68, 72],
};
/// The labels of the latches on the tree's nodes.
const NODES: &[&str] = &["node", "root"];

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up)
            .dpor_bounded(2)
            .dfs(2)
            .pct(100)
            .focus(NODES)
            .covers(&[ALLOCATION])
    };
    suite
        .scenario(
            scenario(
                "btree/split-vs-split",
                "Two leaves split at once, and their parent, the root, splits under them",
                || two_inserters(&FULL, &[14], &[44]),
            )
            .threads(50)
            .marks(&["split begun", "root split"]),
        )
        .scenario(
            scenario(
                "btree/root-split",
                "The root is the only leaf, and two inserts find it full",
                || two_inserters(&ONE_LEAF, &[14], &[24]),
            )
            .marks(&["root split", "root split meanwhile"]),
        )
        .bug(
            Bug::new(
                "btree/root-not-rechecked",
                "A writer misses that the root split while it changed latches",
            )
            .caught_by("btree/root-split", "page-layout")
            .caught_by("btree/split-vs-split", "downlinks-match")
            .caught_by("btree/three-splits", "downlinks-match"),
        )
        .scenario(
            scenario(
                "btree/split-vs-lookup",
                "A lookup and a delete follow their entries to the new sibling",
                split_vs_lookup,
            )
            .marks(&["moved right past a split"]),
        )
        .bug(
            Bug::new("btree/no-move-right", "A search does not look at the high key")
                .caught_by("btree/split-vs-lookup", "entry-in-place")
                .caught_by("generated/histories-of-a-tree", "entry-in-place")
                .caught_by("btree/delete-subtree-vs-insert", "linearizable")
                .caught_by("btree/everything-at-once", "siblings-linked")
                .caught_by("btree/reuse-vs-backward-scan", "scan-is-complete")
                .caught_by("btree/split-vs-backward-scan", "scan-is-complete")
                .caught_by("btree/deletion-vs-split-vs-scan", "scan-is-complete"),
        )
        .scenario(
            scenario(
                "btree/split-vs-forward-scan",
                "A forward scan crosses a leaf as it splits",
                || split_vs_scan(Forward),
            )
            .marks(&["split begun"]),
        )
        .bug(
            Bug::new(
                "btree/scan-link-read-late",
                "A scan lets go of a leaf between its entries and its right link",
            )
            .caught_by("btree/split-vs-forward-scan", "scan-is-complete"),
        )
        .scenario(
            scenario(
                "btree/split-vs-backward-scan",
                "A backward scan crosses a leaf as it splits",
                || split_vs_scan(Backward),
            )
            .marks(&["moved right past a split"]),
        )
        .scenario(
            scenario(
                "btree/ascending-inserts",
                "The cached rightmost leaf is split by another connection",
                || {
                    two_inserters(
                        &TreeShape { built: &[10, 20, 30, 40], deleted: &[] },
                        &[50, 90],
                        &[60, 70],
                    )
                },
            )
            .marks(&["fast path taken", "split begun"]),
        )
        .bug(
            Bug::new("btree/fast-path-unchecked", "A remembered leaf is trusted not to have split")
                .caught_by("btree/ascending-inserts", "entry-in-place")
                .caught_by("btree/sketch-vs-split", "entry-in-place")
                .caught_by("btree/sketch-made-during-split", "entry-in-place"),
        )
        .scenario(scenario(
            "btree/unique-inserts",
            "Of two inserts of one key, exactly one goes in",
            unique_inserts,
        ))
        .bug(
            Bug::new(
                "btree/unique-check-lets-go",
                "The leaf is released between the check for a conflict and the insert",
            )
            .caught_by("btree/unique-inserts", "linearizable"),
        )
        .scenario(
            scenario(
                "btree/reuse-vs-forward-scan",
                "A leaf is deleted and wanted for a split while a scan has a link to it",
                || reuse_vs_scan(Forward),
            )
            .focus(&["node", "reader since", "horizon clock"])
            .marks(&["scan met a dead leaf", "deleted page reused"]),
        )
        .bug(
            Bug::new(
                "btree/reuse-under-reader",
                "A deleted page is reused while an older reader still has a link to it",
            )
            .caught_by("btree/reuse-vs-forward-scan", "scan-is-complete"),
        )
        .scenario(
            scenario("btree/reuse-vs-backward-scan", "The same for a backward scan", || {
                reuse_vs_scan(Backward)
            })
            .marks(&["moved right from a dead node", "deleted page reused"]),
        )
        .scenario(
            scenario(
                "btree/delete-subtree-vs-insert",
                "An inner node and its last leaf are deleted as an insert heads for them",
                subtree_vs_insert,
            )
            .focus(&["node"])
            .marks(&["inner node deleted", "moved right from a dead node"]),
        )
        .scenario(
            scenario(
                "btree/delete-vs-parent-split",
                "A split makes an empty leaf its parent's last child",
                delete_vs_parent_split,
            )
            .marks(&["last child kept", "page deleted", "inner node split"]),
        )
        .bug(
            Bug::new(
                "btree/last-child-decided-early",
                "Vacuum sees that a leaf is not the last child before it holds the parent",
            )
            .caught_by("btree/delete-vs-parent-split", "downlinks-match"),
        )
        .scenario(
            scenario(
                "btree/stale-free-space-map",
                "The map names every page in use and one past the end, as two leaves split",
                stale_map,
            )
            .focus(&["node", "root", "new node", "extension"])
            .marks(&["hint was stale", "extended under a latch"]),
        )
        .bug(
            Bug::new(
                "btree/stale-hint-locked",
                "A page from the map is waited for, and is the one being split",
            )
            .caught_by("btree/stale-free-space-map", "one-owner")
            .caught_by("standby/promotion-with-stale-map", "lock-order"),
        )
        .scenario(
            scenario(
                "btree/reuse-after-opening",
                "Two splits search for a page that was freed before opening",
                reuse_after_opening,
            )
            .focus(&["spare page", "new node", "extension", "file length", "tree metapage"])
            .marks(&[
                "free page found after opening",
                "deleted page reused",
                "file extended",
            ]),
        )
        .bug(
            Bug::new("btree/extension-not-locked", "Two splits extend the file by the same pages")
                .weakens(Weakening::SkipLock("extension"))
                .caught_by("btree/reuse-after-opening", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "btree/split-points",
                "Beside real splits, the chooser keeps its contract on 300 seeded pages",
                chooser,
            )
            .dfs(2)
            .focus(&["root"])
            .marks(&["split begun"]),
        )
        .scenario(
            Scenario::new(
                "btree/everything-at-once",
                "Writers, scans and vacuum share a small pool",
                everything,
            )
            .pct(300)
            .threads(50)
            .covers(&[ALLOCATION])
            .marks(&["inner node split", "inner node deleted", "dirty victim written"]),
        );
    for (name, about, rule) in [
        (
            "btree/shift-ignores-penalty",
            "The split point is random, whatever its penalty",
            "split-has-least-penalty",
        ),
        (
            "btree/choice-stops-early",
            "The chooser stops once a fifth of the points tie",
            "split-has-least-penalty",
        ),
        (
            "btree/shifted-interval-overruns",
            "The chooser looks past the balance interval",
            "split-in-interval",
        ),
    ] {
        suite.bug(
            Bug::new(name, about)
                .caught_by("btree/split-points", rule)
                .only_under(&[Checker::ShuttleDfs]),
        );
    }
}

fn open(shape: &TreeShape) -> Outcome<TreeWorld> {
    TreeWorld::open(shape).map(with_chosen_allocation)
}

/// Two connections insert their entries at once. All of them must end up in a sound tree.
fn two_inserters(shape: &TreeShape, left: &'static [u32], right: &'static [u32]) -> Outcome<Cast> {
    Play::new(open(shape)?)
        .actor("left", |world| world.insert(left))
        .actor("right", |world| world.insert(right))
        .check(TreeWorld::check)
}

/// Inserting 44 splits the middle leaf, and moves 60 to the new sibling. A lookup and a delete of
/// 60 must find it wherever it is.
fn split_vs_lookup() -> Outcome<Cast> {
    Play::new(open(&FULL)?)
        .actor("splitter", |world| world.insert(&[44]).and_then(|()| world.lookup(60)))
        .actor("follower", |world| world.lookup(60).and_then(|()| world.delete(60)))
        .check(TreeWorld::check)
}

/// The middle leaf splits during a scan, which must still return each of the old entries once.
fn split_vs_scan(direction: Direction) -> Outcome<Cast> {
    Play::new(open(&FULL)?)
        .actor("splitter", |world| world.insert(&[44]))
        .actor("scan", move |world| world.scan(direction))
        .check(TreeWorld::check)
}

/// Entries 44 and 45 share a key, and both are inserted as unique. Exactly one may go in.
fn unique_inserts() -> Outcome<Cast> {
    Play::new(open(&FULL)?)
        .actor("left", |world| world.insert_unique(44))
        .actor("right", |world| world.insert_unique(45))
        .check(TreeWorld::check)
}

/// A writer vacuums away the empty middle leaf, and then splits the rightmost one. No other page is
/// free, so the split wants the page just deleted, which the scan may be about to visit. The scan
/// must still be complete.
fn reuse_vs_scan(direction: Direction) -> Outcome<Cast> {
    Play::new(open(&HOLLOW)?)
        .actor("writer", |world| world.vacuum().and_then(|()| world.insert(&[84])))
        .actor("scan", move |world| world.scan(direction))
        .check(TreeWorld::check)
}

/// The set-up leaves the middle inner node with one child, an empty leaf. Vacuum deletes both nodes
/// while an insert descends to that leaf. The entry must not be lost.
fn subtree_vs_insert() -> Outcome<Cast> {
    let world = open(&TreeShape { deleted: &TALL_AND_HOLLOW.deleted[..8], ..TALL_AND_HOLLOW })?;
    world.vacuum().and_then(|()| world.delete(72))?;
    Play::new(world)
        .actor("vacuum", TreeWorld::vacuum)
        .actor("inserter", |world| world.insert(&[54]))
        .check(TreeWorld::check)
}

/// Vacuum wants to delete the empty second leaf. Meanwhile the third leaf splits, and so does their
/// parent, which can leave the empty leaf as its parent's last child. Vacuum must then keep it.
fn delete_vs_parent_split() -> Outcome<Cast> {
    Play::new(open(&TreeShape { deleted: &[16, 20, 24], ..TALL_AND_HOLLOW })?)
        .actor("vacuum", TreeWorld::vacuum)
        .actor("splitter", |world| world.insert(&[30]))
        .check(TreeWorld::check)
}

/// The free-space map wrongly lists four pages that are in use, and one past the end of the file.
/// Two leaves split, and neither split may take any of those pages.
fn stale_map() -> Outcome<Cast> {
    let world = open(&TreeShape { built: &FULL.built[..6], deleted: &[] })?;
    [0, 1, 2, 3, 99].into_iter().for_each(|number| world.tree.hint_free_page(number));
    Play::new(world)
        .actor("left", |world| world.insert(&[14]))
        .actor("right", |world| world.insert(&[44]))
        .check(TreeWorld::check)
}

/// Opens a tree whose middle leaf was deleted before the opening, so that only the metapage knows
/// that a page is free.
pub(super) fn vacuumed_before_opening() -> Outcome<TreeWorld> {
    static VACUUMED: BuiltOnce<SimDisk> = BuiltOnce::new();
    let disk = VACUUMED.get(|| {
        let world = TreeWorld::open(&HOLLOW)?;
        world.vacuum()?;
        world.database.sync()?;
        Ok(world.disk.copy())
    })?;
    TreeWorld::on(disk.copy(), HOLLOW.entries(), small_options(48), Durability::Buffered)
}

/// Two splits both search for the one free page. They must end up with different pages.
fn reuse_after_opening() -> Outcome<Cast> {
    Play::new(with_chosen_allocation(vacuumed_before_opening()?))
        .actor("left", |world| world.insert(&[14]))
        .actor("right", |world| world.insert(&[84]))
        .check(TreeWorld::check)
}

/// Runs a split beside a lookup, and then checks the choice of split point on 300 generated pages.
/// Their items are of equal size and few cuts have the low penalty, so a flawed chooser is likely
/// to miss those.
fn chooser() -> Outcome<Cast> {
    static PAGES: BuiltOnce<Vec<Vec<CutPoint>>> = BuiltOnce::new();
    let pages = PAGES.get(|| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut page = || {
            split_points::points(&Vec::from_iter(
                (0..40).map(|_| (10, 1 + u32::from(random.u8(..20) > 0))),
            ))
        };
        Ok((0..300).map(|_| page()).collect())
    })?;
    Play::new(TreeWorld::open(&FULL)?)
        .actor("left", |world| world.insert(&[14]))
        .actor("right", |world| world.lookup(60))
        .check(|world| {
            let goal = CutGoal { capacity: 390, target: 200, reach: 80 };
            (0..)
                .zip(pages.iter())
                .try_for_each(|(seed, page)| split_points::check_choice(page, goal, seed))?;
            world.check()
        })
}

/// Two writers, one of which also vacuums, and a reader share a pool so small that pages are
/// evicted.
fn everything() -> Outcome<Cast> {
    let options = small_options(18);
    let world = TreeWorld::open_with(&TALL_AND_HOLLOW, options, Durability::Written)?;
    Play::new(with_chosen_allocation(world))
        .actor("left", |world| {
            world.insert(&[6, 10, 14, 18, 22, 26, 27]).and_then(|()| world.delete(8))
        })
        .actor("right", |world| world.vacuum().and_then(|()| world.insert(&[84, 88, 92, 54, 96])))
        .actor("reader", |world| {
            world.scan(Forward).and_then(|()| world.lookup(18)).and_then(|()| world.scan(Backward))
        })
        .check(TreeWorld::check)
}
