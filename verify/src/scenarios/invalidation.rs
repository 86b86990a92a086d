//! Races with *invalidation*, which drops a file's pages from the buffer pool without writing them.
//!
//! The seeded bugs include the flawed designs for it that `lab/` keeps.

use latchwork::{Error, Rule};
use latchwork_harness::{Broken, Bug, Cast, Checker, Outcome, Play, Scenario, Suite, ensure, note};
use latchwork_lab::driver::page_id;
use latchwork_lab::variants::{Variant, flat_table};

use crate::fixture::pages::{PAGES_PER_FILE, Page, PageWorld};
use crate::fixture::shorthand::remove_file;
use crate::fixture::{OrBroken, small_options};
use crate::variants::POOL;

/// The page that is invalidated.
const DOOMED: Page = (2, 0);
const LOST_THE_RACE: &str = "evicted before it was invalidated";

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).covers(&[POOL])
    };
    suite
        .scenario(
            scenario(
                "buffer/invalidate-vs-victim",
                "A frame is invalidated while the clock sweep reuses it",
                || invalidate_vs_victim(false),
            )
            .dpor()
            .loom_exhaustive()
            .dfs(3)
            .threads(100)
            .marks(&["victim given up", LOST_THE_RACE]),
        )
        .scenario(
            scenario(
                "buffer/invalidate-vs-victim-vs-lookup",
                "The same, while a third actor looks up a page on the changing chain",
                || invalidate_vs_victim(true),
            )
            .loom(2)
            .dpor_bounded(2)
            .dfs(2)
            .marks(&["victim given up", LOST_THE_RACE]),
        )
        .scenario(
            scenario(
                "buffer/invalidate-vs-write-back",
                "A dirty page is invalidated while it is evicted, and is not written afterwards",
                invalidate_vs_write_back,
            )
            .loom(3)
            .dpor()
            .dfs(2)
            .marks(&["dirty victim written", LOST_THE_RACE]),
        )
        .scenario(
            scenario(
                "buffer/remove-dirty-file",
                "A file with a dirty page is removed, and checkpoints still work",
                remove_dirty_file,
            )
            .dpor_bounded(2)
            .dfs(2)
            .marks(&["dirty victim written"]),
        )
        .scenario(
            scenario(
                "buffer/file-id-reused",
                "A new file does not show the pages of the removed one with its id",
                file_id_reused,
            )
            .dpor_bounded(2)
            .dfs(2),
        );
    suite
        .scenario(
            scenario(
                "buffer/hit-vs-truncation",
                "A page is being looked up as it is invalidated, and an earlier one is kept",
                hit_vs_truncation,
            )
            .dpor_bounded(3)
            .dfs(2)
            .marks(&["guess was wrong"]),
        )
        .bug(
            Bug::new(
                "buffer/invalidated-frame-stays-published",
                "A lock-free hit still accepts an invalidated frame",
            )
            .caught_by("buffer/hit-vs-truncation", "mapping-matches-frames"),
        );
    let design = |name, variant| {
        let about = Variant::named(variant).expect("it is in the lab").about;
        Bug::new(name, about).is_variant(variant)
    };
    let victim = "buffer/invalidate-vs-victim";
    suite.bug(
        design("buffer/unlock-before-unlink", "unlock-then-unlink")
            .caught_by(victim, "chain-stays-in-bucket")
            .caught_by("buffer/invalidate-vs-victim-vs-lookup", "chain-stays-in-bucket")
            .caught_by("buffer/invalidate-vs-write-back", "chain-stays-in-bucket"),
    );
    for (name, variant, scenario, rule) in [
        ("buffer/unlink-under-spinlock", "unlink-under-spinlock", victim, "short-spinlock"),
        ("buffer/partition-under-spinlock", "partition-under-spinlock", victim, "short-spinlock"),
        ("buffer/lazy-keeps-dirty-page", "lazy", "buffer/remove-dirty-file", "page-exists"),
        ("buffer/lazy-keeps-old-bytes", "lazy-clean", "buffer/file-id-reused", "no-stale-page"),
        ("buffer/error-leaves-entry", "error-releases-spinlock", victim, "chain-stays-in-bucket"),
    ] {
        suite.bug(design(name, variant).caught_by(scenario, rule));
    }
    suite.bug(
        design("buffer/lazy-without-scan", "lazy-no-scan")
            .caught_by("buffer/remove-dirty-file", "page-exists")
            .caught_by("buffer/file-id-reused", "no-stale-page"),
    );
    // On real threads, the other actor would spin for ever.
    suite.bug(
        design("buffer/error-keeps-spinlock", "error-keeps-spinlock")
            .caught_by(victim, "short-spinlock")
            .only_under(&[Checker::Dpor, Checker::Loom, Checker::ShuttleDfs]),
    );
}

/// One actor invalidates a page while another's miss takes the same frame as its victim. Afterwards
/// the mapping must be sound, and lead to the right frame for every page.
///
/// The pool has four frames, and the design with a flat hash table has two chains. Frame 0, the
/// next victim, holds the doomed page at the end of one chain, and the page that replaces it
/// belongs on the other. `with_lookup` adds an actor that looks up a page on the first chain.
fn invalidate_vs_victim(with_lookup: bool) -> Outcome<Cast> {
    let world = PageWorld::open(small_options(4))?;
    let invalidator = world.pages();
    let reader = world.pages();
    let on_chain = |file, chain| -> Vec<Page> {
        let pages = (0..PAGES_PER_FILE).map(|number| (file, number));
        pages.filter(|&page| flat_table::chain_of(page_id(page), 2) == chain).collect()
    };
    let doomed = on_chain(2, 0)[0];
    let same_chain = on_chain(1, 0);
    let other_chain = on_chain(1, 1);
    let kept = [same_chain[0], same_chain[1], other_chain[0]];
    let wanted = other_chain[1];
    [doomed].iter().chain(&kept).try_for_each(|&page| world.read(page))?;

    let third = world.pages();
    let mut play = Play::new(world)
        .actor("invalidator", move |_| {
            note(|| "sets out to drop file data-2 from the pool".into());
            invalidator.invalidate_from((doomed.0, 0));
            Ok(())
        })
        .actor("reader", move |world| {
            note(|| "wants a page that is not in the pool".into());
            world.read_with(&reader, wanted)
        });
    if with_lookup {
        play = play.actor("lookup", move |world| world.read_with(&third, kept[0]));
    }
    play.check(move |world| world.check_reading(&[kept[0], kept[1], kept[2], wanted, doomed]))
}

/// A dirty page is invalidated while a miss evicts it. Once the invalidation has returned, the
/// page's file must not change.
fn invalidate_vs_write_back() -> Outcome<Cast> {
    let world = PageWorld::open(small_options(2))?;
    world.write(DOOMED, 1)?;
    world.read((1, 0))?;
    world.database.sync()?;
    let invalidator = world.pages();
    let reader = world.pages();
    let file_bytes = |world: &PageWorld| world.disk.peek("data-2");
    let at_return = std::sync::Arc::new(std::sync::OnceLock::new());
    let noted = at_return.clone();
    Play::new(world)
        .actor("invalidator", move |world| {
            invalidator.invalidate_from(DOOMED);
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

/// A file with a dirty page is removed while a miss evicts that page. A later checkpoint must not
/// try to write to the missing file.
fn remove_dirty_file() -> Outcome<Cast> {
    let world = PageWorld::caching(&[(1, 0), DOOMED])?;
    world.write(DOOMED, 1)?;
    world.database.sync()?;
    // Use the other page as often, so that the clock hand picks the doomed page's frame on its
    // second turn.
    world.read((1, 0)).and_then(|()| world.read((1, 0)))?;
    let reader = world.pages();
    Play::new(world)
        .actor("remover", |world| remove_file(&world.database, DOOMED.0).or_broken())
        .actor("reader", move |world| world.read_with(&reader, (1, 1)))
        .check(|world| {
            world.checkpoint().and_then(|()| world.check_reading(&[(1, 0), (1, 1), (1, 2)]))
        })
}

/// A file is removed, and a new one with the same id is given only its second page. Reading its
/// first page must fail, and not return the old file's cached page.
fn file_id_reused() -> Outcome<Cast> {
    let world = PageWorld::caching(&[(1, 0), (1, 1), DOOMED, (1, 2)])?;
    let creator = world.pages();
    let reader = world.pages();
    Play::new(world)
        .actor("creator", move |world| {
            remove_file(&world.database, DOOMED.0).or_broken()?;
            creator.create((DOOMED.0, 1)).or_broken()?;
            match creator.values(DOOMED) {
                Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists => Ok(()),
                other => Err(Broken::new(
                    "no-stale-page",
                    format!("an unwritten page reads as {other:?}"),
                )),
            }
        })
        .actor("reader", move |world| world.read_with(&reader, (1, 3)))
        .check(|world| {
            world.checkpoint().and_then(|()| world.check_reading(&[(1, 0), (1, 1), (1, 2)]))
        })
}

/// A file's pages from `CUT` on are invalidated while a reader looks `CUT` up without a lock. The
/// mapping must stay sound, and a dirty page before the cut must keep its change.
fn hit_vs_truncation() -> Outcome<Cast> {
    const CUT: Page = (1, 5);
    let world = PageWorld::caching(&[(1, 0), CUT, (2, 0)])?;
    world.write((1, 0), 7)?;
    let truncator = world.pages();
    let reader = world.pages();
    world.read_with(&reader, CUT)?;
    Play::new(world)
        .actor("truncator", move |_| {
            truncator.invalidate_from(CUT);
            Ok(())
        })
        .actor("reader", move |world| world.read_with(&reader, CUT))
        .check(|world| {
            world.check_reading(&[CUT])?;
            ensure!(
                world.values()? == [7],
                "write-is-kept",
                "a page before the cut lost its change"
            );
            Ok(())
        })
}
