//! Checkpoints that race with writers, with eviction and with the removal of a file, and crashes
//! during recovery itself.

use latchwork::{Durability, Error};
use latchwork_harness::{
    Bug, Cast, Fault, Outcome, Play, Scenario, Suite, Weakening, ensure, reached,
};

use crate::fixture::aftermath::{ContentsChecker, open, opened, restarted};
use crate::fixture::hash::{HashContents, HashWorld, INDEX, Layout, create_index, open_index};
use crate::fixture::pages::{PageWorld, WRITABLE};
use crate::fixture::shorthand::{open_database, remove_file};
use crate::fixture::{small_options, unless_disk_failed};

pub(super) fn add(suite: &mut Suite) {
    const REBUILT: &str = "record rebuilt for a new redo point";
    suite
        .scenario(
            Scenario::new(
                "recovery/checkpoint-vs-writer",
                "A checkpoint starts anywhere within a change",
                || checkpoint_vs_writer(&[]),
            )
            .dpor_bounded(2)
            .dfs(2)
            .marks(&[REBUILT]),
        )
        .bug(
            Bug::new(
                "buffer/dirty-after-append",
                "A page is marked dirty after its record is appended",
            )
            .caught_by("recovery/checkpoint-vs-writer", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new("recovery/data-not-synced", "The disk ignores syncs of the data files")
                .weakens(Weakening::IgnoreSync("data-"))
                .caught_by("generated/histories-of-the-log", "status-known")
                .caught_by("recovery/checkpoint-vs-writer", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new(
                "recovery/control-not-synced",
                "The control file is renamed before its bytes are durable",
            )
            .weakens(Weakening::IgnoreSync("control"))
            .caught_by("recovery/checkpoint-vs-writer", "recovery-succeeds")
            .caught_by("buffer/eviction-vs-checkpoint", "recovery-succeeds"),
        )
        .scenario(
            Scenario::new(
                "recovery/checkpoint-vs-eviction",
                "A checkpoint, a writer and eviction lose power at every disk operation",
                || checkpoint_vs_eviction(&[Fault::Stop]),
            )
            .crash(2)
            .focus(&["bucket"])
            .marks(&[REBUILT, "dirty victim written"]),
        )
        .scenario(
            Scenario::new(
                "recovery/checkpoint-vs-errors",
                "A checkpoint and a writer meet every error",
                || checkpoint_vs_writer(&Fault::ALL[1..]),
            )
            .crash(2)
            .focus(&["bucket"])
            .marks(&["carried on after an error", "halted"]),
        )
        .scenario(
            Scenario::new(
                "buffer/eviction-vs-checkpoint",
                "Eviction and a checkpoint write back the same page",
                || checkpoint_vs_eviction(&[]),
            )
            .dpor_bounded(2)
            .dfs(2)
            .covers(&[crate::variants::POOL])
            .focus(&["frame state", "frame content", "bucket"])
            .marks(&["dirty victim written", "victim given up"]),
        );
    suite.bug(
        Bug::new(
            "buffer/reads-after-failed-sync",
            "Pages are still read from a file whose sync has failed",
        )
        .caught_by("recovery/checkpoint-vs-errors", "acknowledged-work-survives"),
    );
    for (name, about, rule) in [
        (
            "wal/no-page-image",
            "A page's first change after a checkpoint logs no image",
            "recovery-succeeds",
        ),
        (
            "wal/redo-point-not-rechecked",
            "A record built before a checkpoint is appended after it",
            "recovery-succeeds",
        ),
        (
            "buffer/page-before-log",
            "A page is written before its log is durable",
            "recovery-succeeds",
        ),
    ] {
        suite.bug(Bug::new(name, about).caught_by("recovery/checkpoint-vs-eviction", rule));
    }
    suite
        .scenario(
            Scenario::new(
                "recovery/second-crash",
                "Recovery from a stop or an error in a commit is itself stopped or fails",
                second_crash,
            )
            .crash(2)
            .marks(&["recovery interrupted"]),
        )
        .scenario(
            Scenario::new(
                "recovery/second-crash-after-two-writers",
                "The power fails between two writers, and again in recovery",
                second_crash_after_two_writers,
            )
            .crash(2)
            .focus(&["log write"])
            .marks(&["recovery interrupted"]),
        )
        .bug(
            Bug::new(
                "recovery/control-before-pages",
                "Recovery moves the control file on before its pages are written",
            )
            .caught_by("recovery/second-crash", "acknowledged-work-survives")
            .caught_by("recovery/second-crash-after-two-writers", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new(
                "recovery/cached-log-trusted",
                "Recovery syncs a log whose failed writes are only in the cache",
            )
            .caught_by("recovery/second-crash", "recovery-succeeds"),
        )
        .scenario(
            Scenario::new(
                "recovery/remove-vs-checkpoint",
                "After a crash a removed index is whole or gone",
                removal,
            )
            .crash(2)
            .focus(&["checkpoint", "data files"])
            .marks(&["index is whole", "index is gone"]),
        )
        .bug(
            Bug::new(
                "buffer/checkpoint-during-removal",
                "A checkpoint ends between discarding pages and removing the file",
            )
            .caught_by("recovery/remove-vs-checkpoint", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "recovery/crash-in-creation",
                "Creating a database and an index meets every fault",
                creation,
            )
            .crash(2)
            .marks(&["index is whole", "index is gone"]),
        );
}

/// A writer commits a change to a clean page during a checkpoint. The checkpoint must write the
/// page, or leave its record to be redone.
fn checkpoint_vs_writer(faults: &'static [Fault]) -> Outcome<Cast> {
    let world = PageWorld::caching(&WRITABLE[..2])?;
    let writer = world.pages();
    world.commit(&writer, WRITABLE[1], 1)?;
    world.disk.explore_faults(faults);
    Play::new(world)
        .actor("writer", move |world| world.commit(&writer, WRITABLE[0], 2))
        .actor("checkpointer", PageWorld::checkpoint)
        .check(PageWorld::check_recovery)
}

/// During a checkpoint, a writer changes a page that is already dirty, and then reads other pages
/// until that one is evicted. Recovery must bring back what was committed.
fn checkpoint_vs_eviction(faults: &'static [Fault]) -> Outcome<Cast> {
    let world = PageWorld::open(small_options(2))?;
    let writer = world.pages();
    world.commit(&writer, WRITABLE[0], 1)?;
    world.disk.explore_faults(faults);
    Play::new(world)
        .actor("writer", move |world| {
            world.write_with(&writer, WRITABLE[0], 2)?;
            (0..3).try_for_each(|number| world.read_with(&writer, (2, number)))
        })
        .actor("checkpointer", PageWorld::checkpoint)
        .check(PageWorld::check_recovery)
}

/// A commit is stopped or fails, and so does the recovery after it. The next recovery must still
/// bring back what was committed.
fn second_crash() -> Outcome<Cast> {
    let world = PageWorld::caching(&WRITABLE)?;
    let writer = world.pages();
    world.commit(&writer, WRITABLE[0], 1)?;
    world.disk.explore_faults(&[Fault::Stop, Fault::ErrorOnce]);
    Play::new(world)
        .actor("writer", move |world| world.commit(&writer, WRITABLE[0], 2))
        .check(|world| world.check_recovery_with(&[Fault::Stop, Fault::ErrorOnce]))
}

/// The process stops while two writers change different pages, and again during recovery. Only the
/// first writer commits.
fn second_crash_after_two_writers() -> Outcome<Cast> {
    let world = PageWorld::caching(&WRITABLE)?;
    let first = world.pages();
    let second = world.pages();
    world.write_with(&first, WRITABLE[0], 1)?;
    world.write_with(&second, WRITABLE[1], 2)?;
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world)
        .actor("first", move |world| world.commit(&first, WRITABLE[0], 3))
        .actor("second", move |world| world.write_with(&second, WRITABLE[1], 4))
        .check(|world| world.check_recovery_with(&[Fault::Stop]))
}

/// An index's file is removed during a checkpoint, and the process may stop anywhere. After
/// recovery the index must be gone or whole, and it must be gone if the removal had returned.
fn removal() -> Outcome<Cast> {
    let layout = Layout { entries_per_page: 4, inserted: &[0], ..Layout::SPARSE };
    let world = HashWorld::open_with(&layout, small_options(8), Durability::Synced)?;
    world.insert(&[1])?;
    let HashWorld { disk, database, options, promises, .. } = { world };
    disk.explore_faults(&[Fault::Stop]);
    Play::new((disk, database, std::sync::OnceLock::new()))
        .actor("remover", |(disk, database, removed)| {
            Ok(unless_disk_failed(disk, remove_file(database, INDEX))?
                .into_iter()
                .for_each(|()| _ = removed.set(())))
        })
        .actor("checkpointer", |(disk, database, _)| {
            unless_disk_failed(disk, database.checkpoint()).map(drop)
        })
        .check(move |(disk, _database, removed)| {
            let database = opened(open(&restarted(&disk), &options))?;
            if let Err(Error::NotFound(_)) = open_index(&database) {
                return {
                    reached("index is gone");
                    Ok(())
                };
            }
            ensure!(removed.get().is_none(), "acknowledged-work-survives", "the index is back");
            reached("index is whole");
            promises.check(&HashContents.audit(&database)?)
        })
}

/// The creation of a database and an index meets a fault. The database must open afterwards, and
/// the index may be missing only if its creation had failed.
fn creation() -> Outcome<Cast> {
    let disk = latchwork_harness::SimDisk::default();
    let options = small_options(8).durability(Durability::Synced);
    disk.explore_faults(Fault::ALL);
    Play::new((disk, options, std::sync::OnceLock::new()))
        .actor("creator", |(disk, options, created)| {
            let create = open_database(disk.clone(), options)
                .and_then(|database| create_index(&database).map(drop));
            Ok(unless_disk_failed(disk, create)?.into_iter().for_each(|()| _ = created.set(())))
        })
        .check(|(disk, options, created)| {
            let database = opened(open(&restarted(&disk), &options))?;
            match open_index(&database) {
                Err(Error::NotFound(_)) => {
                    let was_created = created.get().is_some();
                    ensure!(!was_created, "acknowledged-work-survives", "the index is gone");
                    opened(create_index(&database)).map(|_| reached("index is gone"))?;
                }
                found => opened(found).map(|_| reached("index is whole"))?,
            }
            HashContents.audit(&database).map(drop)
        })
}
