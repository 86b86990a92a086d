//! Two actors want pages that are not cached. One reads a page in, and the other must wait for it.
//!
//! A frame is mapped before its page is read, so even an actor that only reads needs the page's
//! latch. Most of the seeded bugs here skip one kind of latch, and are caught as data races.

use latchwork_harness::ensure;
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, SimDisk, Suite, Weakening};
use latchwork_lab::driver::{PageClient, TreeDriver};

use super::btree::{TALL_AND_HOLLOW, vacuumed_before_opening};
use super::btree_standby::TreeRecording;
use crate::fixture::hash::{HashWorld, Layout};
use crate::fixture::isolation::TableOp::Scan;
use crate::fixture::pages::PageWorld;
use crate::fixture::shorthand::{open_database, remove_file};
use crate::fixture::table::{self, TableWorld, audit};
use crate::fixture::tree::{TREE, TreeShape, TreeWorld, open_tree};
use crate::fixture::{BuiltOnce, OrBroken, check_pool, empty_pool, no_damage, small_options};

pub(super) fn add(suite: &mut Suite) {
    let mut add = |name, about, (bug, latch), set_up: fn() -> Outcome<Cast>| {
        let scenario = Scenario::new(name, about, set_up).dfs(2).focus(&["disk"]);
        let bug = Bug::new(bug, "A page is used while it is being read in");
        suite.scenario(scenario.marks(&["page read from disk"]));
        suite.bug(bug.weakens(Weakening::SkipLock(latch)).caught_by(name, DATA_RACE));
    };
    add(
        "hash/cold-lookups",
        "Two connections read the statistics and walk one chain",
        ("hash/overflow-page-unlatched", "overflow page"),
        || {
            cold_hash(|world| {
                let used = world.index.stats().or_broken()?.overflow_pages;
                ensure!(used == 1, "count-matches", "{used} overflow pages are in use, not 1");
                world.client().lookup(0)
            })
        },
    );
    add(
        "hash/cold-checks",
        "Two structure checks walk one index",
        ("hash/bitmap-unlatched", "bitmap page"),
        || cold_hash(|world| no_damage(&world.index.check_with_pending(None)?)),
    );
    add(
        "btree/cold-checks",
        "Two structure checks walk a tree in mid-deletion, in a pool too small for it",
        ("btree/node-unlatched", "node"),
        checks_in_mid_deletion,
    );
    add(
        "btree/cold-search-for-free-page",
        "A split's search for a free page reads in one that a reader wants too",
        ("btree/candidate-unlatched", "spare page"),
        || {
            let world = vacuumed_before_opening()?;
            empty_pool(&world.database, &world.disk)?;
            Play::new(world)
                .actor("splitter", |world| world.insert(&[84]))
                .actor("reader", |world| {
                    let pages = PageClient::new(world.database.engine());
                    (0..5).try_for_each(|number| pages.touch((TREE, number))).or_broken()
                })
                .check(TreeWorld::check)
        },
    );
    add(
        "heap/cold-check-vs-scan",
        "A check and a scan read one table",
        ("heap/page-unlatched", "heap page"),
        || {
            let world = TableWorld::open(&table::TableLayout::TWO_ROWS)?;
            empty_pool(&world.database, &world.disk)?;
            Play::new(world)
                .actor("checker", |world| audit(&world.database).map(drop))
                .actor("reader", |world| world.commit(&[Scan]))
                .check(TableWorld::check)
        },
    );
    add_pool(suite);
}

/// Adds the scenarios about the locks on a frame's header and on the list of open files.
fn add_pool(suite: &mut Suite) {
    let about = "The pool's check finds nothing wrong while a miss takes a frame";
    suite
        .scenario(
            Scenario::new("buffer/check-vs-miss", about, || {
                let world = PageWorld::open(small_options(2))?;
                world.read((1, 0))?;
                Play::new(world)
                    .actor("checker", |world| no_damage(&world.database.engine().pool.check()))
                    .actor("reader", |world| world.read((2, 0)).and_then(|()| world.read((2, 4))))
                    .check(|world| check_pool(&world.database))
            })
            .dfs(2),
        )
        .bug(
            Bug::new("buffer/header-unlocked", "A frame's header has no lock")
                .weakens(Weakening::SkipLock("frame header"))
                .caught_by("buffer/check-vs-miss", DATA_RACE),
        );
    let about = "One file is removed while another is opened";
    suite
        .scenario(
            Scenario::new("buffer/remove-vs-open", about, || {
                Play::new(PageWorld::caching(&[(2, 0), (2, 1)])?)
                    .actor("remover", |world| remove_file(&world.database, 2).or_broken())
                    .actor("reader", |world| world.read((1, 0)))
                    .check(|world| world.check_reading(&[(1, 0)]))
            })
            .dfs(2),
        )
        .bug(
            Bug::new("buffer/file-list-unlocked", "The list of open files has no lock")
                .weakens(Weakening::SkipLock("data files"))
                .caught_by("buffer/remove-vs-open", DATA_RACE),
        );
}

/// Two actors both run `part` on a hash index with one overflow page, starting from an empty pool.
fn cold_hash(part: fn(&HashWorld) -> Outcome) -> Outcome<Cast> {
    let world = HashWorld::open(&Layout { inserted: &[0, 16], ..Layout::SPARSE })?;
    empty_pool(&world.database, &world.disk)?;
    Play::new(world).actor("left", part).actor("right", part).check(HashWorld::check)
}

/// Two structure checks walk a tree through a pool of three frames, and must find no damage. One
/// leaf has been deleted, and a crash has left another cut off from its parent but still linked to
/// its siblings.
fn checks_in_mid_deletion() -> Outcome<Cast> {
    static INTERRUPTED: BuiltOnce<SimDisk> = BuiltOnce::new();
    let interrupted = INTERRUPTED.get(|| {
        let shape =
            TreeShape { built: &TALL_AND_HOLLOW.built[..15], deleted: &[16, 20, 24, 40, 44, 48] };
        let recording = TreeRecording::of(&shape, TreeWorld::vacuum)?;
        recording.cut(recording.all_but_last_record())
    })?;
    let database = open_database(interrupted.copy(), &small_options(3))?;
    let tree = open_tree(&database)?;
    let check = |(_, tree): &(_, TreeDriver)| no_damage(&tree.check()?.1);
    Play::new((database, tree))
        .actor("left", check)
        .actor("right", check)
        .check(|it| check_pool(&it.0))
}
