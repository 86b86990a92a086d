//! The buffer pool, with no focus: every lock and atomic of it is a preemption point.

use latchwork::internals;
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, Suite, ensure};

use crate::fixture::pages::{PAGES_PER_FILE, Page, PageWorld, WRITABLE};
use crate::fixture::small_options;

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "buffer/invalidate-vs-victim",
                "A frame is invalidated while the clock sweep reuses it",
                || invalidate_vs_victim(false),
            )
            .loom_exhaustive()
            .dfs(3)
            .threads(200)
            .marks(&["victim given up", "evicted before it was invalidated"]),
        )
        .scenario(
            Scenario::new(
                "buffer/invalidate-vs-victim-vs-lookup",
                "The same, while a third actor looks up a page on the changing chain",
                || invalidate_vs_victim(true),
            )
            .loom(2)
            .dfs(2)
            .marks(&["victim given up", "evicted before it was invalidated"]),
        )
        .bug(
            Bug::new(
                "buffer/unlock-before-unlink",
                "Invalidation empties the header, unpinned, and then unlinks",
            )
            .caught_by("buffer/invalidate-vs-victim", "chain-stays-in-bucket"),
        )
        .bug(
            Bug::new(
                "buffer/unlink-under-spinlock",
                "Invalidation walks the chain under the header's spinlock",
            )
            .caught_by("buffer/invalidate-vs-victim", "short-spinlock"),
        )
        .scenario(
            Scenario::new(
                "buffer/invalidate-vs-write-back",
                "A dirty page is invalidated while it is evicted, and is not written afterwards",
                invalidate_vs_write_back,
            )
            .loom(3)
            .dfs(2)
            .marks(&["dirty victim written", "evicted before it was invalidated"]),
        )
        .scenario(
            Scenario::new(
                "buffer/two-readers-miss",
                "Two readers miss on one page, and share one frame",
                two_readers_miss,
            )
            .loom(3)
            .dfs(2)
            .threads(200)
            .marks(&["another reader mapped the page first"]),
        )
        .bug(
            Bug::new(
                "buffer/miss-without-recheck",
                "A miss does not look again under the exclusive lock",
            )
            .caught_by("buffer/two-readers-miss", "mapping-matches-frames"),
        )
        .scenario(
            Scenario::new(
                "buffer/evict-vs-write",
                "A page is changed while it is the victim",
                evict_vs_write,
            )
            .loom(3)
            .dfs(2)
            .threads(200)
            .marks(&["victim given up", "dirty victim written"]),
        )
        .bug(
            Bug::new(
                "buffer/evict-without-dirty-recheck",
                "Eviction trusts that a victim is still clean",
            )
            .caught_by("buffer/evict-vs-write", "write-is-kept"),
        );
}

/// Four frames and two chains. Frame 0, the next victim, holds the doomed page at the end of one
/// chain, and the page that replaces it belongs to the other.
fn invalidate_vs_victim(with_lookup: bool) -> Outcome<Cast> {
    let mut options = small_options(4);
    internals::tuning(&mut options).mapping_buckets = Some(2);
    let world = PageWorld::open(options)?;
    let (invalidator, reader) = (world.pages(), world.pages());
    let on_chain = |file, chain| -> Vec<Page> {
        let pages = (0..PAGES_PER_FILE).map(|number| (file, number));
        pages.filter(|&page| reader.mapping_bucket(page) == chain).collect()
    };
    let (doomed, same_chain, other_chain) = (on_chain(2, 0)[0], on_chain(1, 0), on_chain(1, 1));
    let (kept, wanted) = ([same_chain[0], same_chain[1], other_chain[0]], other_chain[1]);
    [doomed].iter().chain(&kept).try_for_each(|&page| world.read(page))?;

    let third = world.pages();
    let mut play = Play::new(world)
        .actor("invalidator", move |_| {
            let _: () = invalidator.invalidate_file(doomed.0);
            Ok(())
        })
        .actor("reader", move |world| world.read_with(&reader, wanted));
    if with_lookup {
        play = play.actor("lookup", move |world| world.read_with(&third, kept[0]));
    }
    play.check(move |world| world.check_reading(&[kept[0], kept[1], kept[2], wanted, doomed]))
}

fn invalidate_vs_write_back() -> Outcome<Cast> {
    const DOOMED: Page = (2, 0);
    let world = PageWorld::open(small_options(2))?;
    world.write(DOOMED, 1)?;
    world.read((1, 0))?;
    world.store.sync()?;
    let (invalidator, reader) = (world.pages(), world.pages());
    let file_bytes = |world: &PageWorld| world.disk.peek("data-2");
    let at_return = std::sync::Arc::new(std::sync::OnceLock::new());
    let noted = at_return.clone();
    Play::new(world)
        .actor("invalidator", move |world| {
            invalidator.invalidate_file(DOOMED.0);
            let _: () = drop(noted.set(file_bytes(world)));
            Ok(())
        })
        .actor("reader", move |world| world.read_with(&reader, (1, 1)))
        .check(move |world| {
            world.check_reading(&[(1, 0), (1, 1), (1, 2)])?;
            let is_untouched = at_return.get() == Some(&file_bytes(&world));
            ensure!(is_untouched, "no-write-after-invalidation", "the file changed afterwards");
            Ok(())
        })
}

fn two_readers_miss() -> Outcome<Cast> {
    const WANTED: Page = (2, 0);
    let world = PageWorld::caching(&[(1, 0), (1, 1)])?;
    let (left, right) = (world.pages(), world.pages());
    Play::new(world)
        .actor("left", move |world| world.read_with(&left, WANTED))
        .actor("right", move |world| world.read_with(&right, WANTED))
        .check(|world| world.check_reading(&[WANTED]))
}

fn evict_vs_write() -> Outcome<Cast> {
    let world = PageWorld::caching(&[WRITABLE[0], (2, 1)])?;
    let reader = world.pages();
    Play::new(world)
        .actor("writer", |world| world.write(WRITABLE[0], 7))
        .actor("reader", move |world| {
            world.read_with(&reader, (2, 2))?;
            world.read_with(&reader, (2, 3))
        })
        .check(|world| {
            let values = world.values()?;
            ensure!(values == [7], "write-is-kept", "the page holds {values:?}, not [7]");
            Ok(())
        })
}
