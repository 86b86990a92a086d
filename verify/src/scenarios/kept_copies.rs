//! Races with the private copies that a connection keeps and trusts later: its last snapshot, and
//! its cached copies of a B-tree's inner nodes, which the scenarios' names call *sketches*.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use latchwork::Connection;
use latchwork_harness::{Bug, Cast, Checker, Outcome, Play, Scenario, Suite, ensure};

use super::btree::{FULL, HOLLOW};
use crate::fixture::isolation::TableOp::{Delete, Get, Increment, Scan};
use crate::fixture::table::{BY_ID, TableLayout, TableWorld};
use crate::fixture::tree::{TreeShape, TreeWorld};

const HOLDS: &[&str] = &["held snapshot", "snapshot generation", "visible commits"];
const HORIZON: &str = "horizon-holds-snapshots";

pub(super) fn add(suite: &mut Suite) {
    add_snapshots(suite);
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dfs(2).pct(100).focus(&["node", "root"])
    };
    suite
        .scenario(
            scenario("btree/sketch-vs-split", "A sketch names a leaf that is splitting", || {
                sketching(&FULL, |world| world.insert(&[44]), 64)
            })
            .dpor_bounded(2)
            .threads(50)
            .marks(&["fast path taken", "hint was wrong"]),
        )
        .scenario(
            scenario(
                "btree/sketch-made-during-split",
                "An inner node is sketched as it gains a child and splits",
                sketch_made_during_split,
            )
            .marks(&["fast path taken", "root split"]),
        )
        .scenario(
            scenario(
                "btree/sketch-vs-reuse",
                "A sketch names a leaf that is deleted and reused",
                || {
                    sketching(
                        &HOLLOW,
                        |world| world.vacuum().and_then(|()| world.insert(&[84])),
                        54,
                    )
                },
            )
            .marks(&["deleted page reused", "hint was wrong"]),
        )
        .bug(
            Bug::new(
                "btree/hinted-leaf-has-no-low-end",
                "A leaf that a sketch names is believed, though its keys are all later",
            )
            .caught_by("btree/sketch-vs-reuse", "entry-in-place"),
        );
}

fn add_snapshots(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "txn/snapshot-reuse-vs-commit",
                "A connection begins again and again while another commits",
                || {
                    let (world, mut reader) = with_kept_snapshot()?;
                    Play::new(world)
                        .actor("reader", move |world| {
                            world.commit_with(&mut reader, &[Get(1), Get(2)])?;
                            world.commit_with(&mut reader, &[Scan])
                        })
                        .actor("writer", |world| world.commit(&[Increment(1), Delete(2)]))
                        .check(TableWorld::check)
                },
            )
            .dpor_bounded(2)
            .dfs(2)
            .threads(50)
            .focus(HOLDS)
            .marks(&["snapshot reused"]),
        )
        .bug(
            Bug::new("txn/snapshot-not-caught-up", "A kept snapshot is reused as it is")
                .caught_by("txn/snapshot-reuse-vs-commit", "snapshot-isolation"),
        )
        .bug(
            Bug::new("txn/visible-without-fence", "A snapshot can miss a commit that has returned")
                .only_under(&[Checker::Dpor])
                .caught_by("txn/snapshot-reuse-vs-commit", "snapshot-isolation"),
        )
        .scenario(
            Scenario::new(
                "txn/snapshot-reuse-vs-horizon",
                "A kept snapshot is held again as a writer ends and the horizon is worked out",
                reuse_vs_horizon,
            )
            .dpor_bounded(2)
            .dfs(2)
            .focus(HOLDS)
            .marks(&["snapshot reused", "writer ended during a reuse"]),
        )
        .bug(
            Bug::new(
                "txn/reuse-checked-before-announced",
                "A kept snapshot is found current only before it is announced",
            )
            .caught_by("txn/snapshot-reuse-vs-horizon", HORIZON),
        );
}

/// A connection caches the tree's inner nodes before `rival` changes the tree. It then looks up 60
/// and inserts `entry`, and must notice if its copies lead it to the wrong leaf.
fn sketching(shape: &TreeShape, rival: fn(&TreeWorld) -> Outcome, entry: u32) -> Outcome<Cast> {
    let world = TreeWorld::open(shape)?;
    let mut connection = world.connect_with_cached_nodes()?;
    Play::new(world)
        .actor("rival", rival)
        .actor("sketcher", move |world| {
            world.lookup_with(&mut connection, 60)?;
            world.insert_with(&mut connection, entry, false)
        })
        .check(TreeWorld::check)
}

/// A connection copies the root while another's insert splits a leaf and then the root. Its next
/// insert must still reach the right leaf.
fn sketch_made_during_split() -> Outcome<Cast> {
    let world = TreeWorld::open(&FULL)?;
    let mut connection = world.connect();
    connection.handle.set_searches_per_copy(0);
    Play::new(world)
        .actor("splitter", |world| world.insert(&[44]))
        .actor("sketcher", move |world| {
            world.lookup_with(&mut connection, 60)?;
            world.insert_with(&mut connection, 64, false)
        })
        .check(TreeWorld::check)
}

/// Opens a table, and a connection that has kept the snapshot of an earlier transaction.
fn with_kept_snapshot() -> Outcome<(TableWorld, Connection)> {
    let world = TableWorld::open(&TableLayout::TWO_ROWS)?;
    let mut connection = world.database.connect();
    world.commit_with(&mut connection, &[Scan])?;
    Ok((world, connection))
}

/// The world of [`reuse_vs_horizon`], with what each actor observed.
struct Watched {
    world: TableWorld,
    /// Keeps the reader's snapshot held until the end.
    reader: std::sync::Mutex<Option<Connection>>,
    has_seen_row: AtomicBool,
    horizon: AtomicU64,
}

/// A reader reuses its kept snapshot, while a writer deletes row 1 and then computes the horizon,
/// before which dead versions may be removed. If the reader still sees the row, the horizon must
/// not have passed the deleting transaction.
fn reuse_vs_horizon() -> Outcome<Cast> {
    let (world, mut reader) = with_kept_snapshot()?;
    let deleter = world.database.engine().registry.known().end.0;
    let (has_seen_row, horizon) = Default::default();
    Play::new(Watched { world, reader: None.into(), has_seen_row, horizon })
        .actor("reader", move |it| {
            let transaction = reader.begin()?;
            it.has_seen_row.store(transaction.get(BY_ID, 1)?.is_some(), Relaxed);
            std::mem::forget(transaction);
            *it.reader.lock().expect("a panic ends the job") = Some(reader);
            Ok(())
        })
        .actor("writer", |it| {
            it.world.commit(&[Delete(1)])?;
            it.horizon.store(it.world.database.engine().registry.horizon().0, Relaxed);
            Ok(())
        })
        .check(move |Watched { world, reader, has_seen_row, horizon }| {
            ensure!(
                !has_seen_row.into_inner() || horizon.into_inner() <= deleter,
                HORIZON,
                "the reader still sees row 1, and the horizon has passed transaction {deleter}, \
                 which deleted it"
            );
            drop(reader);
            world.check()
        })
}
