//! Races between the buffer pool's hits, misses and eviction.
//!
//! Most of these have no focus, so any lock or atomic can be a preemption point.

use latchwork_harness::{
    Bug, Cast, Checker, Fault, Outcome, Play, Scenario, Suite, Weakening, ensure,
};

use crate::fixture::pages::{PAGES_PER_FILE, Page, PageWorld, WRITABLE};
use crate::fixture::{OrBroken, small_options};
use crate::variants::POOL;

const COPY_WRITTEN: &str = "copy of a busy page written";

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dpor_bounded(2).dfs(2).threads(100).covers(&[POOL])
    };
    suite
        .scenario(
            scenario(
                "buffer/two-readers-miss",
                "Two readers miss on one page, and share one frame",
                two_readers_miss,
            )
            .marks(&["another reader mapped the page first"]),
        )
        .bug(
            Bug::new(
                "buffer/miss-without-recheck",
                "A miss does not look again under the exclusive lock",
            )
            .caught_by("buffer/two-readers-miss", "mapping-matches-frames")
            .caught_by("buffer/three-readers-miss", "mapping-matches-frames"),
        )
        .scenario(
            scenario("buffer/evict-vs-write", "A page is changed while it is the victim", || {
                write_vs_reads(&[(2, 2), (2, 3)])
            })
            .marks(&["victim given up", "dirty victim written"]),
        )
        .bug(
            Bug::new(
                "buffer/evict-without-dirty-recheck",
                "Eviction trusts that a victim is still clean",
            )
            .caught_by("buffer/evict-vs-write", "write-is-kept"),
        )
        .scenario(
            // The writer's page is the only cached page of its file, so evicting it frees a node of
            // that file's radix tree. The other file's tree then grows into the same node.
            Scenario::new(
                "buffer/hit-vs-node-reuse",
                "A lock-free hit is in a node while it is freed and reused",
                || write_vs_reads(&[(2, 4)]),
            )
            .dpor_bounded(3)
            .dfs(2)
            .covers(&[POOL])
            .marks(&["node reused", "tree grown", "guess was wrong"]),
        )
        .bug(
            Bug::new(
                "buffer/guess-trusted",
                "A frame found without a lock is used without checking its tag",
            )
            .caught_by("buffer/hit-vs-node-reuse", "write-is-kept"),
        )
        .bug(
            Bug::new(
                "buffer/pin-does-not-acquire",
                "A pin does not order the tag that it goes on to read",
            )
            .weakens(Weakening::Relaxed("frame state"))
            .caught_by("buffer/hit-vs-node-reuse", "write-is-kept")
            .only_under(&[Checker::Dpor]),
        )
        .bug(
            Bug::new("buffer/node-leaked", "An emptied node is not freed")
                .caught_by("buffer/hit-vs-node-reuse", "no-leaked-node"),
        )
        .scenario(
            scenario(
                "buffer/read-ahead-vs-write",
                "A page is changed and evicted while a scan reads it ahead",
                read_ahead_vs_write,
            )
            .focus(&["frame content", "bucket", "disk"])
            .marks(&["page read ahead", "dirty victim written"]),
        )
        .bug(
            Bug::new(
                "buffer/read-ahead-before-latch",
                "A run of pages is read before their frames are latched",
            )
            .caught_by("buffer/read-ahead-vs-write", "write-is-kept"),
        )
        .scenario(
            Scenario::new(
                "buffer/copy-vs-eviction",
                "A page is changed and evicted while a checkpoint has a copy of it to write",
                copy_vs_eviction,
            )
            .dfs(3)
            .marks(&[COPY_WRITTEN, "dirty victim written"]),
        )
        .bug(
            Bug::new("buffer/copy-cleans-frame", "Writing an older copy marks the frame clean")
                .caught_by("buffer/copy-vs-eviction", "write-is-kept"),
        )
        .bug(
            Bug::new(
                "buffer/copy-beside-evictor",
                "A copy is written as an evictor writes the page",
            )
            .caught_by("buffer/copy-vs-eviction", "write-is-kept"),
        )
        .scenario(
            Scenario::new(
                "buffer/crash-after-copy",
                "Power fails after a checkpoint that met a page which keeps changing",
                crash_after_copy,
            )
            .crash(2)
            .focus(&["frame content", "log sync"])
            .marks(&[COPY_WRITTEN]),
        )
        .bug(
            Bug::new("buffer/copy-before-log", "A copy is written before its log is durable")
                .caught_by("buffer/crash-after-copy", "recovery-succeeds"),
        );
}

/// Two readers ask for the same uncached page. Both must get it, and only one frame may hold it.
fn two_readers_miss() -> Outcome<Cast> {
    const WANTED: Page = (2, 0);
    let world = PageWorld::caching(&[(1, 0), (1, 1)])?;
    let left = world.pages();
    let right = world.pages();
    Play::new(world)
        .actor("left", move |world| world.read_with(&left, WANTED))
        .actor("right", move |world| world.read_with(&right, WANTED))
        .check(|world| world.check_reading(&[WANTED]))
}

/// In a full pool of two frames, a writer changes a page while a reader's misses try to evict it.
/// The change must not be lost.
fn write_vs_reads(reads: &'static [Page]) -> Outcome<Cast> {
    const OTHER: Page = (2, 1);
    let world = PageWorld::caching(&[WRITABLE[0], OTHER])?;
    let writer = world.pages();
    let reader = world.pages();
    Play::new(world)
        .actor("writer", move |world| world.write_with(&writer, WRITABLE[0], 7))
        .actor("reader", move |world| {
            reads.iter().try_for_each(|&page| world.read_with(&reader, page))
        })
        .check(move |world| {
            world.check_reading(&[reads, &[OTHER]].concat()).and_then(|()| keeps_write(&world))
        })
}

/// A writer changes a page and evicts it, while a scan reads that page ahead. The read-ahead must
/// not put the old contents back in the pool.
fn read_ahead_vs_write() -> Outcome<Cast> {
    let mut options = small_options(4);
    options.storage.tuning.read_ahead_pages = Some(2);
    let world = PageWorld::open(options)?;
    let writer = world.pages();
    let scan = world.pages();
    Play::new(world)
        .actor("writer", move |world| {
            world.write_with(&writer, WRITABLE[1], 7)?;
            (0..4).try_for_each(|number| world.read_with(&writer, (2, number)))
        })
        .actor("scan", move |_| {
            scan.read_ahead(WRITABLE[0], 2);
            Ok(())
        })
        .check(|world| keeps_write(&world))
}

/// The page is ahead of the durable log, so the checkpoint copies it. That copy lacks the writer's
/// value, and must not be what is read once the page has left the pool.
fn copy_vs_eviction() -> Outcome<Cast> {
    let world = PageWorld::caching(&[WRITABLE[0], (2, 0)])?;
    let writer = world.pages();
    world.write_with(&writer, WRITABLE[0], 6)?;
    let evict = |world: &PageWorld, pages: &_, numbers: std::ops::Range<u32>| {
        numbers.into_iter().try_for_each(|number| world.read_with(pages, (2, number)))
    };
    Play::new(world)
        .actor("checkpointer", |world| world.database.engine().pool.write_back_all().or_broken())
        .actor("writer", move |world| {
            world.write_with(&writer, WRITABLE[0], 7)?;
            evict(world, &writer, 1..5)
        })
        .check(move |world| {
            evict(&world, &world.pages(), 0..PAGES_PER_FILE)?;
            let values = world.values()?;
            ensure!(values == [6, 7], "write-is-kept", "the pages hold {values:?}, not [6, 7]");
            Ok(())
        })
}

/// One writer can make the checkpoint copy the page, and the other can make it write that copy.
fn crash_after_copy() -> Outcome<Cast> {
    let world = PageWorld::caching(&WRITABLE)?;
    world.commit(&world.pages(), WRITABLE[0], 5)?;
    let [first, second] = [6, 7].map(|value| {
        let pages = world.pages();
        pages.secure_ahead();
        move |world: &PageWorld| world.write_with(&pages, WRITABLE[0], value)
    });
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world)
        .actor("checkpointer", PageWorld::checkpoint)
        .actor("first", first)
        .actor("second", second)
        .check(PageWorld::check_recovery)
}

/// Checks that the writer's value, 7, is the only one in the pages.
fn keeps_write(world: &PageWorld) -> Outcome {
    let values = world.values()?;
    ensure!(values == [7], "write-is-kept", "the pages hold {values:?}, not [7]");
    Ok(())
}
