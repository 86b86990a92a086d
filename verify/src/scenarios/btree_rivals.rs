//! The B-tree's rarer races: between two vacuums, between vacuum and a growing file, on a key that
//! spans several leaves, and at the end of a read.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use latchwork::{Database, Durability};
use latchwork_facade::model::Plain;
use latchwork_harness::{Bug, Cast, DATA_RACE, Outcome, Play, Scenario, SimDisk, Suite, Weakening};
use latchwork_harness::{ensure, reached, unmodelled_access};
use latchwork_lab::driver::{Key, PageClient, TreeDriver};
use latchwork_storage::index::btree::BTreeEntry;
use latchwork_storage::index::btree::Direction::Forward;

use super::btree::{FULL, HOLLOW, TALL_AND_HOLLOW};
use super::btree_standby::TreeRecording;
use crate::fixture::shorthand::{log_end, open_database};
use crate::fixture::tree::{TREE, TreeShape, TreeWorld, create_from, open_tree, scan};
use crate::fixture::{BuiltOnce, OrBroken, check_pool, no_damage, small_options};

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new("btree/two-vacuums", "Two vacuums find the same leaves empty", || {
                Play::new(TreeWorld::open(&TreeShape { deleted: &FULL.built[..6], ..FULL })?)
                    .actor("left", TreeWorld::vacuum)
                    .actor("right", TreeWorld::vacuum)
                    .check(TreeWorld::check)
            })
            .dfs(2)
            .marks(&["page deleted"]),
        )
        .bug(
            Bug::new("btree/deletions-overlap", "Two deletions are in progress at once")
                .weakens(Weakening::SkipLock("tree vacuum"))
                .caught_by("btree/two-vacuums", "downlinks-match"),
        )
        .scenario(
            Scenario::new(
                "btree/vacuum-vs-extension",
                "Vacuum looks for free pages while a split is adding blank ones",
                || {
                    Play::new(TreeWorld::open(&TreeShape { built: &FULL.built[..3], deleted: &[] })?)
                        .actor("vacuum", TreeWorld::vacuum)
                        .actor("splitter", |world| world.insert(&[14, 16, 18]))
                        .check(TreeWorld::check)
                },
            )
            .dfs(2)
            .focus(&["spare page", "file length"])
            .marks(&["file extended"]),
        )
        .bug(
            Bug::new("buffer/file-length-unlocked", "A file's length is read while it grows")
                .weakens(Weakening::SkipLock("file length"))
                .caught_by("btree/vacuum-vs-extension", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "btree/unique-key-spans-leaves",
                "Unique inserts cross three leaves of one key's dead rows, as those are read and deleted",
                key_across_leaves,
            )
            .dfs(2)
            .focus(&["node"]),
        )
        .scenario(
            Scenario::new(
                "btree/unfinished-inner-split",
                "A writer finishes an inner node's split under a lookup",
                unfinished_inner_split,
            )
            .dfs(2)
            .focus(&["node"])
            .marks(&["unfinished split resumed"]),
        )
        .bug(
            Bug::new("btree/node-latch-shared", "Nodes are changed under a shared latch")
                .weakens(Weakening::ShareLock("node"))
                .caught_by("btree/unique-key-spans-leaves", DATA_RACE).caught_by("btree/unfinished-inner-split", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "btree/horizon-vs-end-of-read",
                "Whoever sees that a read no longer holds pages back comes after all of it",
                end_of_read,
            )
            .dpor_bounded(2)
            .dfs(3)
            .focus(&["reader since"])
            .marks(&["read was over", "a later read had begun"]),
        )
        .bug(
            Bug::new("btree/announcement-relaxed", "A reader's announcements order nothing")
                .weakens(Weakening::Relaxed("reader since"))
                .caught_by("btree/horizon-vs-end-of-read", DATA_RACE),
        );
}

/// A crash has cut the log after the first inner node's split, and before its downlink was added. A
/// writer must finish the split while a reader looks up an entry below that node.
fn unfinished_inner_split() -> Outcome<Cast> {
    const TALL: TreeShape = TreeShape { deleted: &[], ..TALL_AND_HOLLOW };
    static INTERRUPTED: BuiltOnce<SimDisk> = BuiltOnce::new();
    let interrupted = INTERRUPTED.get(|| {
        let recording = TreeRecording::of(&TALL, |primary| primary.insert(&[6]))?;
        recording.cut(recording.streams_within_splits()?.last().expect("there is one"))
    })?;
    let entries = [TALL.built, &[6]].concat();
    Play::new(TreeWorld::on(interrupted.copy(), entries, small_options(48), Durability::Buffered)?)
        .actor("writer", |world| world.insert(&[2]))
        .actor("reader", |world| world.lookup(36))
        .check(TreeWorld::check)
}

/// One key has rows 10 to 90, all dead. Their payloads differ, so each takes an item of its own,
/// and they span three leaves.
///
/// One actor makes three unique inserts of that key while the other scans and deletes. The first
/// two see only dead rows and must go in. The third is told that row 85 is live, so it must search
/// as far as the last leaf and be refused.
fn key_across_leaves() -> Outcome<Cast> {
    static IMAGE: BuiltOnce<SimDisk> = BuiltOnce::new();
    let key = || Key::new().integer(1);
    let image = IMAGE.get(|| {
        let disk = SimDisk::default();
        let entries =
            FULL.built.iter().map(|&row| BTreeEntry::new(key().0, row.into(), [row as u8]));
        let database = open_database(disk.clone(), &small_options(16))?;
        let mut connection = create_from(&database, entries)?.connect();
        [50, 80].into_iter().try_for_each(|row| connection.delete(&key(), row).map(drop))?;
        Ok(disk)
    })?;
    let database = open_database(image.copy(), &small_options(16))?;
    let tree = open_tree(&database)?;
    Play::new((database, tree))
        .actor("inserter", move |(_, tree): &(Database, TreeDriver)| {
            let mut connection = tree.connect();
            let mut insert =
                |row, live| connection.insert_unique(&key(), row, &[], |it| it == live);
            let went_in = [insert(85, 0), insert(45, 0), insert(15, 85)].map(Result::ok);
            ensure!(went_in == [true, true, false].map(Some), "keys-unique", "it gave {went_in:?}");
            Ok(())
        })
        .actor("cleaner", move |(_, tree)| {
            let mut connection = tree.connect();
            scan(&mut connection, Forward).or_broken()?;
            [60, 90]
                .into_iter()
                .try_for_each(|row| connection.delete(&key(), row).map(drop))
                .or_broken()
        })
        .check(|(database, tree)| {
            check_pool(&database).and_then(|()| no_damage(&tree.check()?.1))?;
            let rows = scan(&mut tree.connect(), Forward).or_broken()?;
            ensure!(
                rows == [10, 20, 30, 40, 45, 70, 85],
                "scan-is-complete",
                "the rows are {rows:?}"
            );
            Ok(())
        })
}

/// A reader makes two reads while vacuum deletes a page. If vacuum then sees from the horizon that
/// the first read is over, it must be ordered after everything that the read did.
///
/// The plain cell `links` stands for whatever a reader does with a page's number after it has
/// released the page. If the ordering is missing, vacuum's read of the cell is a data race.
fn end_of_read() -> Outcome<Cast> {
    const ROOT_PAGE: u32 = 1;
    let world = TreeWorld::open(&HOLLOW)?;
    let reader = world.tree.connect();
    let first_read = log_end(&world.database);
    // This tells vacuum how far the reader has got. It is a std atomic, so the checker sees no
    // ordering in it.
    let reads_begun = AtomicU32::new(0);
    Play::new((world, Plain::new("links", 0), reads_begun))
        .actor("reader", move |(world, links, reads_begun)| {
            for read in 1..=2 {
                let _reading = reader.handle.reader.begin();
                PageClient::new(world.database.engine()).bytes((TREE, ROOT_PAGE))?;
                unmodelled_access();
                reads_begun.store(read, Relaxed);
                if read == 1 {
                    links.set(1);
                }
            }
            Ok(())
        })
        .actor("vacuum", move |(world, links, reads_begun)| {
            unmodelled_access();
            let predates_deletion = reads_begun.load(Relaxed) == 1;
            world.vacuum()?;
            let oldest = world.database.engine().horizon.oldest().0;
            if predates_deletion && oldest > first_read {
                reached(if oldest == u64::MAX {
                    "read was over"
                } else {
                    "a later read had begun"
                });
                links.get();
            }
            Ok(())
        })
        .check(|(world, ..)| world.check())
}
