//! Long sampled schedules with no focus, in which every kind of operation runs together with
//! eviction, checkpoints and the recycling of log segments.

use latchwork::Durability;
use latchwork_harness::{Cast, Outcome, Play, Scenario, Suite};

use crate::fixture::hash::{HashWorld, Layout};
use crate::fixture::isolation::TableOp::{Delete, Find, Increment, Insert, Scan, SetKey};
use crate::fixture::shorthand::vacuum_step;
use crate::fixture::small_options;
use crate::fixture::table::{self, TableWorld};
use crate::variants::{CLAIMING, COUNTING, POOL};

pub(super) fn add(suite: &mut Suite) {
    suite.scenario(
        Scenario::new(
            "hash/everything-at-once",
            "Writers, a reader, vacuum and checkpoints share a small pool",
            everything,
        )
        .covers(&[COUNTING, CLAIMING, POOL])
        .pct(400)
        .threads(50)
        .marks(&[
            "split begun",
            "overflow page freed",
            "bitmap page added",
            "dirty victim written",
            "segment recycled",
            "try-lock failed",
        ]),
    );
    let about =
        "Transactions, an index build, compaction, vacuum and checkpoints share a small pool";
    let marks =
        &["first writer won", "heap-only update", "unused file removed", "dirty victim written"];
    suite.scenario(
        Scenario::new("txn/everything-at-once", about, every_transaction)
            .pct(300)
            .threads(40)
            .marks(marks),
    );
}

/// Two writers, a reader and the checkpointer share a hash index. The pool is smaller than the
/// index, and has only as many frames as the actors can need at once.
fn everything() -> Outcome<Cast> {
    let layout = Layout {
        buckets: 12,
        ffactor: 1,
        slots_per_bitmap: 3,
        inserted: &[0, 1, 2, 3, 4, 5, 6, 12, 13, 20, 21, 28],
        ..Layout::SPARSE
    };
    let options = small_options(16).log_segment_bytes(4096).checkpoint_bytes(1024);
    Play::new(HashWorld::open_with(&layout, options, Durability::Written)?)
        .actor("left", |world| {
            let mut client = world.client();
            [36, 44, 14, 52].into_iter().try_for_each(|entry| client.insert(entry))?;
            client.delete(21)?;
            client.lookup(13)
        })
        .actor("right", |world| {
            let mut client = world.client();
            [29, 37, 45].into_iter().try_for_each(|entry| client.insert(entry))?;
            client.delete(36)?;
            client.vacuum()
        })
        .actor("reader", |world| {
            let mut client = world.client();
            [12, 4, 13, 5, 14].into_iter().try_for_each(|key| client.lookup(key))
        })
        .actor("background", |world| {
            (0..2).try_for_each(|_| Ok(world.database.engine().checkpoint_step()?))
        })
        .check(HashWorld::check)
}

/// Two actors run conflicting transactions, a third builds an index and compacts the table, and a
/// fourth runs checkpoints and vacuum.
fn every_transaction() -> Outcome<Cast> {
    let options = table::options(16).log_segment_bytes(4096).checkpoint_bytes(4096);
    Play::new(TableWorld::open_with(
        &table::TableLayout::TWO_FULL_PAGES,
        options,
        Durability::Written,
    )?)
    .actor("left", |world| {
        world.commit(&[Increment(1), SetKey(2, Some(7)), Insert(20)])?;
        world.commit(&[Increment(8), Delete(3), Scan])
    })
    .actor("right", |world| {
        world.commit(&[Increment(8), Increment(1)])?;
        world.roll_back(&[Insert(20), Delete(4)])?;
        world.commit_exclusive(&[Find(7), Increment(1)])
    })
    .actor("admin", |world| {
        // The index that follows rules out heap-only updates, and on real threads it comes early.
        world.commit(&[Increment(5), Increment(5)])?;
        world.alter(|it| {
            it.create_index(table::TABLE, &latchwork::Index::hash("extra").on("value"))
        })?;
        world.commit(&[Scan, Find(2)])?;
        world.alter(latchwork::Connection::compact)
    })
    .actor("background", |world| {
        world.database.engine().checkpoint_step()?;
        vacuum_step(&world.database)?;
        world.vacuum()
    })
    .check(TableWorld::check)
}
