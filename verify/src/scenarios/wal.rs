//! The write-ahead log: group commit, growing and recycling its segment files, and finding its end
//! after a crash.

use latchwork_harness::{
    Bug, Cast, DATA_RACE, DEADLOCK, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors,
    Weakening, reached,
};
use latchwork_lab::driver::PageClient;

use crate::fixture::aftermath::{ContentsChecker, Promises, open, opened};
use crate::fixture::pages::{PageWorld, WRITABLE, WritablePages};
use crate::fixture::shorthand::log_end;
use crate::fixture::{BuiltOnce, small_options, unless_disk_failed};
use crate::variants::LOG;

const SEGMENT: u64 = 4096;
const SHARED_SYNC: &str = "another's sync covered this commit";

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "wal/group-commit",
                "Two commits share a sync, and both are durable",
                || commits(2, &[]),
            )
            .dpor_bounded(2)
            .dfs(2)
            .covers(&[LOG])
            .marks(&[SHARED_SYNC, "flush waited for a copy"]),
        )
        .scenario(
            Scenario::new(
                "wal/group-commit-of-three",
                "A third commit arrives during the sync",
                || commits(3, &[]),
            )
            .dfs(2)
            .pct(500)
            .threads(100)
            .focus(&["log sync"])
            .marks(&[SHARED_SYNC]),
        )
        .bug(
            Bug::new(
                "wal/sync-claims-later-records",
                "A sync takes credit for records appended during it",
            )
            .caught_by("wal/group-commit", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new("wal/waiters-not-woken", "A sync ends without waking those who wait for it")
                .caught_by("wal/group-commit", DEADLOCK),
        )
        .bug(
            Bug::new("wal/length-trusted", "A record's length is used before it is validated")
                .caught_by("wal/group-commit", "recovery-never-panics")
                .caught_by("hash/crash-in-allocation", "recovery-never-panics")
                .caught_by("wal/group-commit-of-three", "recovery-never-panics")
                .caught_by("hash/second-crash-after-split", "recovery-never-panics"),
        )
        .bug(
            Bug::new("wal/log-not-synced", "The disk ignores syncs of the log")
                .weakens(Weakening::IgnoreSync("log-"))
                .caught_by("generated/histories-with-threads", "recovery-succeeds")
                .caught_by("wal/group-commit-of-four", "acknowledged-work-survives")
                .caught_by("wal/group-commit", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "wal/commit-vs-disk-faults",
                "Two commits meet every fault of the disk",
                || commits(2, Fault::ALL),
            )
            .crash(2)
            .covers(&[LOG])
            .focus(&["log sync"])
            .marks(&[SHARED_SYNC, "halted"]),
        )
        .bug(
            Bug::new(
                "wal/failed-sync-retried",
                "A failed sync is tried again, and its success believed",
            )
            .caught_by("wal/commit-vs-disk-faults", "failed-sync-halts")
            .caught_by("hash/crash-in-extension", "failed-sync-halts")
            .caught_by("hash/crash-in-split-vs-lookup", "failed-sync-halts")
            .caught_by("hash/crash-in-vacuum", "failed-sync-halts"),
        )
        .bug(
            Bug::new(
                "wal/failure-tested-before-lock",
                "A flusher tests for a halt only before taking the lock",
            )
            .caught_by("generated/histories-of-pages", "recovery-succeeds")
            .caught_by("wal/commit-vs-disk-faults", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new("recovery/clean-mark-after-error", "Closing marks a halted database as clean")
                .caught_by("wal/commit-vs-disk-faults", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "wal/commit-vs-failing-sync",
                "A commit arrives between another's failed sync and the halt",
                || commits(2, &[Fault::ErrorOnce]),
            )
            .crash(2)
            .focus(&["log sync", "halt cause"])
            .marks(&["halted"]),
        )
        .bug(
            Bug::new(
                "wal/syncs-overlap",
                "Two commits sync the log at once, and one hears of no failure",
            )
            .caught_by("wal/commit-vs-failing-sync", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "wal/growth-vs-recycling",
                "A commit opens the next segment while a checkpoint syncs and recycles",
                growth_vs_recycling,
            )
            .dfs(2)
            .marks(&["segment recycled"]),
        )
        .bug(
            Bug::new("wal/segments-unlocked", "The list of open segments has no lock")
                .weakens(Weakening::SkipLock("log segments"))
                .caught_by("wal/growth-vs-recycling", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "wal/interval-vs-writer",
                "The checkpointer sizes its interval by the page images, while a writer logs one",
                interval_vs_writer,
            )
            .dfs(2)
            .marks(&["interval stretched"]),
        )
        .bug(
            Bug::new("wal/linked-before-copied", "A record is offered to a flush before its copy")
                .caught_by("wal/interval-vs-writer", DATA_RACE)
                .caught_by("wal/group-commit", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "wal/growth-ahead-vs-commits",
                "The log's files are made ahead, and given up again, as a writer moves into them",
                || growth_ahead(&[], 1),
            )
            .dfs(2)
            .focus(&["log growth", "log space", "log segments"])
            .marks(&["log grown ahead"]),
        )
        .scenario(
            Scenario::new(
                "wal/growth-ahead-vs-growth",
                "The log's files are made ahead, as a writer outruns its room and makes them too",
                || growth_ahead(&[], 3),
            )
            .dfs(2)
            .focus(&["log growth"])
            .marks(&["log grown ahead"]),
        )
        .scenario(
            Scenario::new(
                "wal/growth-ahead-vs-disk-faults",
                "Making the log's files ahead of a writer meets every fault of the disk",
                || growth_ahead(Fault::ALL, 1),
            )
            .crash(2)
            .focus(&["log sync"])
            .marks(&["log grown ahead", "carried on after an error"]),
        )
        .scenario(
            Scenario::new(
                "wal/growth-ahead-vs-recycling",
                "The log's files are made ahead while a checkpoint recycles old ones",
                growth_ahead_vs_recycling,
            )
            .dfs(2)
            .marks(&["log grown ahead", "segment recycled"]),
        )
        .bug(
            Bug::new("wal/growth-unlocked", "Two threads make the log's files at once")
                .weakens(Weakening::SkipLock("log growth"))
                .caught_by("wal/growth-ahead-vs-growth", DATA_RACE)
                .caught_by("wal/growth-ahead-vs-recycling", DATA_RACE),
        )
        .bug(
            Bug::new("wal/removed-room-promised", "Room in a spare segment outlives the segment")
                .caught_by("wal/growth-ahead-vs-commits", "panic"),
        )
        .scenario(
            Scenario::new(
                "wal/segment-recycling",
                "Commits cross into new and recycled segments, under every fault",
                recycling,
            )
            .crash(2)
            .marks(&["segment recycled", "carried on after an error", "halted"]),
        )
        .scenario(
            Scenario::new(
                "wal/commit-in-new-segment",
                "A commit lies in a segment that no checkpoint has followed",
                new_segment,
            )
            .crash(2),
        )
        .bug(
            Bug::new("recovery/names-not-synced", "The disk ignores syncs of the directory")
                .weakens(Weakening::IgnoreNameSync)
                .caught_by("wal/segment-recycling", "acknowledged-work-survives")
                .caught_by("wal/commit-in-new-segment", "acknowledged-work-survives")
                .caught_by("wal/growth-ahead-vs-disk-faults", "acknowledged-work-survives")
                .caught_by("recovery/crash-in-creation", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "wal/record-beyond-hole",
                "A record left beyond a hole stays dead when the hole is filled",
                hole,
            )
            .crash(2)
            .marks(&["the last record survived beyond a hole"]),
        )
        .bug(
            Bug::new("wal/stale-record-accepted", "Recovery accepts a record of an earlier epoch")
                .caught_by("wal/record-beyond-hole", "recovery-succeeds"),
        );
}

/// Each of `committers` actors appends to a page of its own and commits, while the disk meets
/// `faults`. Every commit that was acknowledged must survive a crash.
fn commits(committers: usize, faults: &'static [Fault]) -> Outcome<Cast> {
    let world = PageWorld::caching(&WRITABLE)?;
    let sessions: Vec<_> = (0..committers).map(|_| world.pages()).collect();
    world.disk.explore_faults(faults);
    let mut play = Play::new(world);
    for ((pages, name), n) in sessions.into_iter().zip(["first", "second", "third"]).zip(0..) {
        play = play.actor(name, move |world| world.commit(&pages, WRITABLE[n as usize], n));
    }
    play.check(PageWorld::check_recovery)
}

/// The log is near the end of a segment, and a writer alternates checkpoints and commits under
/// every fault. After each checkpoint the next commit logs a full-page image, so the log quickly
/// reaches new and recycled segments.
fn recycling() -> Outcome<Cast> {
    let mut options = small_options(4).log_segment_bytes(4096);
    options.storage.tuning.log_credit_bytes = 0;
    let world = PageWorld::open(options)?;
    let room_in_segment = |world: &PageWorld| 4096 - log_end(&world.database) % 4096;
    let mut values = 0..;
    let mut fill_segment = |world: &PageWorld| -> Outcome {
        while room_in_segment(world) > 500 || room_in_segment(world) < 100 {
            let value = values.next().unwrap_or_default();
            world.commit(&world.pages(), WRITABLE[value as usize % 3], value)?;
        }
        Ok(())
    };
    fill_segment(&world)?;
    world.disk.explore_faults(Fault::ALL);
    Play::new(world)
        .actor("writer", |world| {
            (900..903).try_for_each(|value| {
                world.checkpoint()?;
                world.commit(&world.pages(), WRITABLE[0], value)
            })
        })
        .check(PageWorld::check_recovery)
}

/// A writer fills the log until it reaches a newly created segment, and commits there. No
/// checkpoint follows, so the commit survives only if the log itself made the file's name durable.
fn new_segment() -> Outcome<Cast> {
    let world = PageWorld::open(small_options(4).log_segment_bytes(SEGMENT))?;
    let segment = |world: &PageWorld| log_end(&world.database) / SEGMENT;
    // The set-up has already secured room in the next segment, so aim for the one after that.
    let wanted = segment(&world) + 2;
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world)
        .actor("writer", move |world| {
            let pages = world.pages();
            while segment(world) < wanted && world.disk.struck().is_none() {
                unless_disk_failed(&world.disk, pages.create((2, 0)))?;
            }
            world.commit(&pages, WRITABLE[0], 7)
        })
        .check(PageWorld::check_recovery)
}

/// A commit has to open a new segment while a checkpoint syncs the log and recycles old ones.
fn growth_vs_recycling() -> Outcome<Cast> {
    let mut options = small_options(4).log_segment_bytes(SEGMENT);
    options.storage.tuning.log_credit_bytes = 0;
    let world = PageWorld::open(options.clone())?;
    // A trial run counts the records that stop one short of needing the third segment from here.
    static RECORDS: BuiltOnce<usize> = BuiltOnce::new();
    let fill = |pages: &PageClient| pages.create((2, 0));
    let &records = RECORDS.get(|| {
        let trial = PageWorld::open(options.clone())?;
        let pages = trial.pages();
        let mut records = 0;
        let third = format!("log-{:012x}", log_end(&trial.database) / SEGMENT + 2);
        while fill(&pages).map(|()| trial.disk.peek(&third).is_none())? {
            records += 1;
        }
        Ok(records)
    })?;
    let pages = world.pages();
    (0..records).try_for_each(|_| fill(&pages))?;
    Play::new(world)
        .actor("writer", move |world| world.commit(&pages, WRITABLE[0], 7))
        .actor("checkpointer", PageWorld::checkpoint)
        .check(PageWorld::check_recovery)
}

/// The background checkpointer reads the count of full-page images to size its interval, while a
/// writer adds to that count.
fn interval_vs_writer() -> Outcome<Cast> {
    let mut options = small_options(4).log_segment_bytes(SEGMENT).checkpoint_bytes(1);
    options.storage.tuning.log_credit_bytes = 0;
    options.storage.stretches_checkpoints = true;
    let world = PageWorld::open(options)?;
    world.write(WRITABLE[0], 6)?;
    Play::new(world)
        .actor("writer", |world| world.commit(&world.pages(), WRITABLE[1], 7))
        .actor("background", |world| Ok(world.database.engine().checkpoint_step()?))
        .check(PageWorld::check_recovery)
}

/// Opens a world whose log has left its first segment, and ends in the middle of another.
fn past_first_segment() -> Outcome<PageWorld> {
    let mut options = small_options(4).log_segment_bytes(SEGMENT).checkpoint_bytes(8 * SEGMENT);
    options.storage.tuning.log_credit_bytes = 0;
    let world = PageWorld::open(options)?;
    let filler = world.pages();
    let is_far_enough = |end| end > SEGMENT && (2500..2700).contains(&(end % SEGMENT));
    while !is_far_enough(log_end(&world.database)) {
        filler.create((2, 0))?;
    }
    drop(filler);
    Ok(world)
}

/// The background step makes segment files ahead of the writers while a checkpoint recycles old
/// ones. A commit after the checkpoint must survive a crash.
fn growth_ahead_vs_recycling() -> Outcome<Cast> {
    Play::new(past_first_segment()?)
        .actor("background", |world| Ok(world.database.engine().grow_log_step()?))
        .actor("checkpointer", |world| {
            world.checkpoint()?;
            world.commit(&world.pages(), WRITABLE[0], 7)
        })
        .check(PageWorld::check_recovery)
}

/// The background step makes segment files ahead and then removes the spare ones, while a writer
/// moves on by so many segments and commits there. The commit must survive a crash.
fn growth_ahead(faults: &'static [Fault], segments: u64) -> Outcome<Cast> {
    let world = past_first_segment()?;
    world.disk.explore_faults(faults);
    Play::new(world)
        .actor("background", |world| {
            let grown = world.database.engine().grow_log_step();
            let removed =
                grown.and_then(|()| world.database.engine().pool.log.remove_spare_segments());
            unless_disk_failed(&world.disk, removed).map(drop)
        })
        .actor("writer", move |world| {
            let pages = world.pages();
            let segment = || log_end(&world.database) / SEGMENT;
            let first = segment();
            while segment() < first + segments && world.disk.struck().is_none() {
                unless_disk_failed(&world.disk, pages.create((2, 0)))?;
            }
            world.commit(&pages, WRITABLE[0], 7)
        })
        .check(PageWorld::check_recovery)
}

/// Returns the number and the bytes of the last sector of the first segment that is not blank.
fn last_sector(disk: &SimDisk) -> Option<(usize, Vec<u8>)> {
    let log = disk.peek("log-000000000000")?;
    log.chunks(512)
        .map(<[u8]>::to_vec)
        .enumerate()
        .rfind(|(_, sector)| sector.iter().any(|&byte| byte != 0))
}

/// A power loss leaves a hole in the log, with the last record intact beyond it. After recovery,
/// the check fills the hole with records of the same sizes, so that the log ends exactly where that
/// stale record begins. A second recovery must not replay it.
fn hole() -> Outcome<Cast> {
    const RECORDS: u32 = 12;
    let world = PageWorld::caching(&WRITABLE)?;
    let before = last_sector(&world.disk);
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world)
        .actor("writer", |world| {
            (0..RECORDS).try_for_each(|value| world.write(WRITABLE[0], value))?;
            unless_disk_failed(&world.disk, world.database.sync()).map(drop)
        })
        .check(move |world| {
            let disk = world.disk.after_power_loss(Survivors::Explored);
            let options = small_options(3);
            let has_whole_tail =
                last_sector(&disk) == last_sector(&world.disk) && last_sector(&disk) > before;
            let database = opened(open(&disk, &options))?;
            let mut values = WritablePages.audit(&database)?;
            if values.len() < RECORDS as usize - 1 && has_whole_tail {
                reached("the last record survived beyond a hole");
            }
            for value in (values.len() as u32..RECORDS - 1).map(|n| n + 100) {
                PageClient::new(database.engine()).append(WRITABLE[0], value)?;
                values.push(value);
            }
            database.sync()?;
            let database = opened(open(&disk.after_restart(), &options))?;
            Promises::exactly(&values).check(&WritablePages.audit(&database)?)
        })
}
