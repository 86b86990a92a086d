//! Disk faults and crashes inside those operations of the hash index that log several records.
//!
//! Most of the pools are so small that pages are written, and the log synced, between one record
//! and the next.

use latchwork::Durability;
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, Suite, Weakening};

use crate::fixture::hash::{HashWorld, Layout};
use crate::fixture::small_options;
use crate::variants::{CLAIMING, COUNTING};

/// The marks for the two ways in which a database can go on after a disk error.
const SURVIVES: [&str; 2] = ["carried on after an error", "halted"];
/// The next insert splits bucket 0. The new bucket starts a new splitpoint, which is a group of
/// bucket pages, and needs an overflow page.
const ABOUT_TO_SPLIT: Layout =
    Layout { ffactor: 2, extension: 1, inserted: &[2, 18, 0, 34], ..Layout::SPARSE };

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "hash/second-crash-after-split",
                "Recovery of a split is itself stopped or fails",
                || {
                    Play::new(cramped(&ABOUT_TO_SPLIT, 7, &[])?)
                        .actor("splitter", |world| world.insert(&[1]))
                        .check(|world| world.check_recovery_with(&[Fault::Stop, Fault::ErrorOnce]))
                },
            )
            .crash(2)
            .marks(&["split begun", "recovery interrupted"]),
        )
        .scenario(
            Scenario::new(
                "hash/crash-in-split",
                "A split meets every fault at every disk operation",
                || {
                    let world = cramped(&ABOUT_TO_SPLIT, 7, Fault::ALL)?;
                    Play::new(world)
                        .actor("splitter", |world| world.insert(&[1]))
                        .check(HashWorld::check_recovery)
                },
            )
            .crash(2)
            .covers(&[COUNTING, CLAIMING])
            .marks(&[
                "split interrupted",
                "overflow page freed",
                "dirty victim written",
                SURVIVES[0],
                SURVIVES[1],
            ]),
        )
        .bug(
            Bug::new(
                "hash/bucket-published-before-page",
                "A split adds its bucket to the metapage before the page exists",
            )
            .caught_by("hash/crash-in-split", "split-consistent"),
        )
        .bug(
            Bug::new(
                "recovery/length-not-durable",
                "The control file is durable before a data file's length is",
            )
            .weakens(Weakening::IgnoreLengthSync("data-"))
            .caught_by("hash/crash-in-split", "page-exists"),
        )
        .scenario(
            Scenario::new(
                "hash/crash-in-extension",
                "A new bitmap page and a batch of pages meet every fault",
                || {
                    let layout =
                        Layout { slots_per_bitmap: 3, inserted: &[0, 16, 32], ..Layout::SPARSE };
                    let world = cramped(&layout, 4, Fault::ALL)?;
                    Play::new(world)
                        .actor("inserter", |world| world.insert(&[48, 64]))
                        .check(HashWorld::check_recovery)
                },
            )
            .crash(2)
            .covers(&[COUNTING, CLAIMING])
            .marks(&["bitmap page added", "file extended", SURVIVES[0], SURVIVES[1]]),
        )
        .scenario(
            Scenario::new(
                "hash/crash-in-vacuum",
                "A delete and a compaction meet every fault",
                || {
                    let layout =
                        Layout { inserted: &[0, 16, 32, 48], deleted: &[0], ..Layout::SPARSE };
                    let world = cramped(&layout, 4, Fault::ALL)?;
                    let work = |world: &HashWorld| {
                        world.client().delete(16).and_then(|()| world.client().vacuum())
                    };
                    Play::new(world).actor("vacuum", work).check(HashWorld::check_recovery)
                },
            )
            .crash(2)
            .covers(&[COUNTING, CLAIMING])
            .marks(&["overflow page freed", SURVIVES[0], SURVIVES[1]]),
        )
        .scenario(
            Scenario::new(
                "hash/crash-in-allocation",
                "Two writers claim and extend, and the disk stops or fills",
                allocation,
            )
            .crash(2)
            .covers(&[COUNTING, CLAIMING])
            .focus(&["bitmap page"])
            .marks(&["free bit taken by another", "file extended", SURVIVES[0]]),
        )
        .scenario(
            Scenario::new(
                "hash/crash-in-split-vs-lookup",
                "A lookup runs beside a split that the disk interrupts",
                split_vs_lookup,
            )
            .crash(2)
            .covers(&[COUNTING, CLAIMING])
            .focus(&["bucket"])
            .marks(&["split interrupted", "lookup met an unfinished split"]),
        );
}

/// Opens a world that explores `faults`, with a small pool and no buffering of the log.
fn cramped(layout: &Layout, frames: usize, faults: &'static [Fault]) -> Outcome<HashWorld> {
    let mut options = small_options(frames);
    let tuning = &mut options.storage.tuning;
    tuning.log_buffer_bytes = 0;
    tuning.log_credit_bytes = 0;
    let world = HashWorld::open_with(layout, options, Durability::Synced)?;
    world.disk.explore_faults(faults);
    Ok(world)
}

/// Opens a world that explores `faults`, with a pool that holds the whole index.
fn roomy(layout: &Layout, faults: &'static [Fault]) -> Outcome<HashWorld> {
    let world = HashWorld::open_with(layout, small_options(16), Durability::Synced)?;
    world.disk.explore_faults(faults);
    Ok(world)
}

/// Two inserts race for the one free overflow page, and the loser extends the file. Wherever the
/// disk stops or fills, recovery must give a sound index with every acknowledged entry.
fn allocation() -> Outcome<Cast> {
    Play::new(roomy(
        &Layout { inserted: &[0, 1, 16], ..Layout::SPARSE },
        &[Fault::Stop, Fault::Full],
    )?)
    .actor("left", |world| world.insert(&[32]))
    .actor("right", |world| world.insert(&[17]))
    .check(HashWorld::check_recovery)
}

/// A lookup wants entry 2, which a split is moving when the disk stops or fails. If the lookup
/// succeeds, it must find the entry.
fn split_vs_lookup() -> Outcome<Cast> {
    Play::new(roomy(&ABOUT_TO_SPLIT, &[Fault::Stop, Fault::ErrorOnce])?)
        .actor("splitter", |world| world.insert(&[1]))
        .actor("reader", |world| world.client().lookup(2))
        .check(HashWorld::check_recovery)
}
