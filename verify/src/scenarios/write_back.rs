//! Each kind of change to a page, racing with a checkpoint that is writing pages back.
//!
//! Other actors cannot reach a page that is new, or that is guarded by another page's latch. For
//! such a page only a checkpoint competes for its own latch, so only these scenarios show that the
//! latch is needed.

use latchwork::{Connection, Index, Table, Type};
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, SimDisk, Suite, Weakening};

use super::btree::FULL;
use super::hash_split::ABOUT_TO_SPLIT;
use crate::fixture::aftermath::ContentsChecker;
use crate::fixture::hash::{HashContents, HashWorld, Layout, create_index};
use crate::fixture::shorthand::open_database;
use crate::fixture::table::{self, TableWorld};
use crate::fixture::tree::TreeWorld;
use crate::fixture::{OrBroken, small_options};

/// The focus includes the log's sync so that the checkpoint can be preempted there, after it has
/// begun and before it writes its first page.
const HASH_PAGES: &[&str] = &["log sync", "overflow page", "new page"];

pub(super) fn add(suite: &mut Suite) {
    let mut bug = Bug::new(
        "buffer/write-back-unlatched",
        "A checkpoint writes pages that it has not latched",
    )
    .weakens(Weakening::SkipLock("frame content"));
    let mut add = |name, about, focus, marks, set_up: fn() -> Outcome<Cast>| {
        suite.scenario(Scenario::new(name, about, set_up).dfs(2).focus(focus).marks(marks));
        bug = bug.clone().caught_by(name, DATA_RACE);
    };
    add(
        "hash/insert-vs-checkpoint",
        "Overflow pages and a bitmap page are added and changed during a checkpoint",
        HASH_PAGES,
        &["bitmap page added"],
        || {
            let inserted = &[0, 16, 32][..];
            let slots_per_bitmap = 2;
            let layout =
                Layout { entries_per_page: 2, slots_per_bitmap, inserted, ..Layout::SPARSE };
            hash(HashWorld::open(&layout)?, |world| {
                world.insert(&[48, 64]).and_then(|()| world.client().delete(32))
            })
        },
    );
    add(
        "hash/vacuum-vs-checkpoint",
        "Entries are removed from a chain and moved along it during a checkpoint",
        &[],
        &[],
        || {
            let inserted = &[0, 16, 32, 48, 64, 80];
            let layout = Layout { entries_per_page: 2, inserted, ..Layout::SPARSE };
            hash(HashWorld::open(&layout)?, |world| world.client().vacuum_out(32))
        },
    );
    add(
        "hash/lone-split-vs-write-back",
        "The only connection waits for a bucket and a metapage that are being written",
        &[],
        &["split begun", "waited as the only connection"],
        || {
            let layout =
                Layout { entries_per_page: 4, ffactor: 1, inserted: &[0], ..Layout::SPARSE };
            let world = HashWorld::open(&layout)?;
            world.insert(&[2])?;
            hash(world, |world| world.insert(&[1]))
        },
    );
    add(
        "btree/split-vs-checkpoint",
        "The file is extended, and its spare pages made nodes, during a checkpoint",
        &["log sync", "spare page", "new node"],
        &["file extended", "root split"],
        || {
            let play =
                Play::new(TreeWorld::open(&FULL)?).actor("writer", |world| world.insert(&[44]));
            play.actor("checkpointer", TreeWorld::checkpoint).check(TreeWorld::check)
        },
    );
    add(
        "hash/creation-vs-checkpoint",
        "An index's first pages are made while a checkpoint is going through the frames",
        &[],
        &[],
        || {
            Play::new(open_database(SimDisk::default(), &small_options(3))?)
                .actor("creator", |database| create_index(database).map(drop).or_broken())
                .actor("checkpointer", |database| database.checkpoint().or_broken())
                .check(|database| HashContents.audit(&database).map(drop))
        },
    );
    add(
        "hash/changes-vs-write-back",
        "Overflow pages are filled, emptied and claimed again while they are being written",
        &["disk"],
        &[],
        || {
            // After this set-up, buckets 0 and 1 each have a dirty overflow page, and bucket 2's
            // has been freed.
            let inserted = &[0, 16, 32, 48, 1, 17, 33, 49, 2, 18, 34, 3, 19];
            let layout = Layout { buckets: 4, entries_per_page: 2, inserted, ..Layout::SPARSE };
            let world = HashWorld::open(&layout)?;
            [48, 49, 34].into_iter().try_for_each(|entry| world.client().delete(entry))?;
            world.client().vacuum()?;
            hash(world, |world| {
                world.insert(&[64, 35]).and_then(|()| world.client().vacuum_out(33))
            })
        },
    );
    add(
        "hash/split-vs-write-back",
        "An overflow page is drained while it is being written",
        &["disk"],
        &["split begun"],
        || {
            let world = HashWorld::open(&ABOUT_TO_SPLIT)?;
            world.client().delete(18).and_then(|()| world.insert(&[18]))?;
            hash(world, |world| world.insert(&[3]))
        },
    );
    add(
        "heap/creation-vs-checkpoint",
        "A table and its indexes are made and filled during a checkpoint",
        &["log sync", "heap metapage", "heap page", "spare page", "bucket", "metapage"],
        &["heap extended"],
        || {
            Play::new(TableWorld::open(&table::TableLayout::TWO_ROWS)?)
                .actor("creator", |world| world.alter(create_another_table))
                .actor("checkpointer", TableWorld::checkpoint)
                .check(TableWorld::check)
        },
    );
    suite.bug(bug);
}

/// Runs `writer` on a hash index during a checkpoint.
fn hash(world: HashWorld, writer: fn(&HashWorld) -> Outcome) -> Outcome<Cast> {
    let play = Play::new(world).actor("writer", writer);
    play.actor("checkpointer", HashWorld::checkpoint).check(HashWorld::check)
}

fn create_another_table(connection: &mut Connection) -> latchwork::Result<()> {
    let mut transaction = connection.begin_exclusive()?;
    transaction.create_table(&Table::new("other").column("n", Type::Integer))?;
    transaction.insert("other", 1)?;
    transaction.create_index("other", &Index::hash("hash").on("n"))?;
    transaction.create_index("other", &Index::btree("tree").on("n"))?;
    transaction.commit()
}
