//! Claiming and freeing the hash index's overflow pages, and the order of its latches.
//!
//! Bitmap pages record which overflow pages are free. A page holds one entry here, so an insert
//! into a bucket that has no empty page must claim one.

use latchwork_harness::{Bug, Cast, Checker, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening};
use latchwork_lab::hash_design::HashChoice;
use latchwork_lab::variants::Variant;

use crate::fixture::hash::{HashWorld, Layout};
use crate::variants::{CLAIMING, COUNTING, chosen};

const SHARED_PAGES: &[&str] = &["metapage", "bitmap page"];
const ALL_PAGES: &[&str] = &["bucket", "overflow page", "metapage", "bitmap page", "new page"];

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up)
            .dpor_bounded(2)
            .loom(2)
            .dfs(2)
            .pct(300)
            .covers(&[COUNTING, CLAIMING])
    };
    suite
        .scenario(
            scenario(
                "hash/free-bit-claims",
                "Two buckets want the one free page, and the loser extends the file",
                last_free_page,
            )
            .threads(100)
            .focus(ALL_PAGES)
            .marks(&[
                "free bit taken by another",
                "file extended",
                "bitmap page added",
            ]),
        )
        .bug(
            Bug::new(
                "hash/claim-without-recheck",
                "A bit seen free under the shared latch is claimed without a second look",
            )
            .caught_by("hash/free-bit-claims", "one-owner")
            .caught_by("hash/three-free-bit-claims", "one-owner"),
        )
        .bug(
            Bug::new(
                "hash/bitmap-image-without-bits",
                "A bitmap page's image leaves out its bits as if they were free space",
            )
            .caught_by("hash/free-bit-claims", "redo-matches-primary"),
        )
        .scenario(
            scenario(
                "hash/free-bit-claims-vs-free",
                "A page is freed, behind the search hint, while others claim",
                claims_vs_free,
            )
            .focus(&["bitmap page"])
            .marks(&[
                "overflow page freed",
                "free bit found under the metapage",
                "file extended",
            ]),
        )
        .bug(
            Bug::new("hash/bitmap-latch-shared", "Bits are claimed and freed under a shared latch")
                .caught_by("hash/free-bit-claims-vs-free", DATA_RACE)
                .weakens(Weakening::ShareLock("bitmap page"))
                .only_under(&[Checker::Dpor, Checker::Loom]),
        )
        .scenario(
            scenario(
                "hash/free-bit-claims-stale-metapage",
                "A free page lies past a splitpoint that the claimer has not seen",
                stale_claim,
            )
            .focus(SHARED_PAGES)
            .marks(&["metapage copy refreshed for a claim", "split begun"]),
        )
        .bug(
            Bug::new(
                "hash/stale-metapage-claim",
                "A page's number is computed from a copy that predates the page",
            )
            .caught_by("hash/free-bit-claims-stale-metapage", "one-owner"),
        )
        .scenario(
            scenario(
                "hash/lock-order",
                "Insert, split, allocate, free and vacuum at once",
                split_vs_vacuum,
            )
            .threads(100)
            .focus(&ALL_PAGES[..4])
            .marks(&[
                "split begun",
                "split put off",
                "overflow page freed",
                "file extended",
            ]),
        )
        .bug(
            Bug::new(
                "hash/meta-before-bucket",
                "A split waits for its bucket while holding the metapage",
            )
            .caught_by("hash/lock-order", "lock-order"),
        )
        .scenario(
            scenario(
                "hash/lock-order-refresh-vs-extend",
                "One claimer refreshes its copy while another extends the file",
                refresh_vs_extend,
            )
            .focus(SHARED_PAGES)
            .marks(&["metapage copy refreshed for a claim", "file extended"]),
        )
        .bug(
            Bug::new(
                "hash/bitmap-before-meta",
                "The metapage is read while a bitmap page is still latched",
            )
            .caught_by("hash/lock-order-refresh-vs-extend", "lock-order"),
        );
}

/// Two buckets each need an overflow page, and must get different ones. The first bitmap has one
/// slot left, so the second claim needs a new bitmap page.
fn last_free_page() -> Outcome<Cast> {
    let layout = Layout { slots_per_bitmap: 3, inserted: &[0, 1, 16], ..Layout::SPARSE };
    Play::new(HashWorld::open(&layout)?)
        .actor("left", |world| world.insert(&[32]))
        .actor("right", |world| world.insert(&[17]))
        .check(HashWorld::check)
}

/// Both bitmaps are full, and the search hint points at the second. Vacuum frees a page of the
/// first while two inserts each need one.
fn claims_vs_free() -> Outcome<Cast> {
    let layout = Layout {
        buckets: 3,
        slots_per_bitmap: 2,
        inserted: &[0, 1, 2, 16, 17],
        deleted: &[16],
        ..Layout::SPARSE
    };
    Play::new(HashWorld::open(&layout)?)
        .actor("vacuum", |world| world.client().vacuum())
        .actor("left", |world| world.insert(&[33]))
        .actor("right", |world| world.insert(&[18]))
        .check(HashWorld::check)
}

/// The grower's first insert starts a new splitpoint, which is a group of bucket pages, and its
/// second extends the file beyond those. The claimer may find a free page there while its copy of
/// the metapage predates the splitpoint. It must not work out the page's number from that copy.
fn stale_claim() -> Outcome<Cast> {
    let layout = Layout { ffactor: 2, extension: 3, inserted: &[0, 16, 32, 48], ..Layout::SPARSE };
    Play::new(HashWorld::open(&layout)?)
        .actor("grower", |world| world.insert(&[1, 64]))
        .actor("claimer", |world| world.insert(&[17]))
        .check(HashWorld::check)
}

/// An insert claims a page and then splits bucket 0, while vacuum runs. That bucket's chain has
/// entries that move and a page that a delete has emptied. Between them the actors take every kind
/// of latch, and must keep to the lock order.
fn split_vs_vacuum() -> Outcome<Cast> {
    let layout = Layout { ffactor: 2, extension: 1, inserted: &[0, 2, 1, 18], ..Layout::SPARSE };
    let mut world = HashWorld::open(&layout)?;
    // Set up in the design that ships, since another might split too soon.
    world.index = world.index.with_design(HashChoice::default());
    world.client().delete(0)?;
    world.insert(&[3])?;
    world.index = world.index.with_design(chosen().map(Variant::hash_choice).unwrap_or_default());
    Play::new(world)
        .actor("inserter", |world| world.insert(&[17]))
        .actor("vacuum", |world| world.client().vacuum())
        .check(HashWorld::check)
}

/// No page is free. The left actor extends the file, and then inserts through a second connection
/// that has not seen the new pages. That one refreshes its copy of the metapage while the right
/// actor may be extending the file too. Both must keep to the lock order.
fn refresh_vs_extend() -> Outcome<Cast> {
    Play::new(HashWorld::open(&Layout { inserted: &[0, 1, 16, 17], ..Layout::SPARSE })?)
        .actor("left", |world| world.insert(&[32]).and_then(|()| world.insert(&[48])))
        .actor("right", |world| world.insert(&[33]))
        .check(HashWorld::check)
}
