//! Reading a live or crashed database's files from outside: taking a backup, and shipping the log.
//!
//! The "note" in the seeded bugs is the file `durable`, which says how far the log has been synced.
//! That file is not synced itself, so after a crash it may be behind.

use std::path::Path;
use std::sync::{Mutex, OnceLock};

use latchwork::{Durability, Error, Inspector, Options, Refusal};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors};
use latchwork_harness::{ensure, reached, unobserved};
use latchwork_lab::driver::PageClient;

use crate::fixture::aftermath::{ContentsChecker, Promises, open, opened, restarted};
use crate::fixture::hash::{HashContents, HashWorld, Layout, entries_of, open_index};
use crate::fixture::pages::{PageWorld, WRITABLE, WritablePages};
use crate::fixture::shorthand::{back_up, log_end, open_database, open_sender, open_standby};
use crate::fixture::{BuiltOnce, OrBroken, locked, no_damage, small_options, unless_disk_failed};

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "standby/backup-vs-writers",
                "A backup is whole, whatever a writer and a checkpoint do meanwhile",
                backup,
            )
            .dfs(2)
            .pct(200)
            .threads(100)
            .marks(&["backup holds a concurrent insert"]),
        )
        .scenario(
            Scenario::new(
                "standby/backup-vs-write-back",
                "A backup is whole although it reads a page while that is being written",
                torn_backup,
            )
            .dfs(2)
            .marks(&["backup holds a torn page"]),
        )
        .bug(
            Bug::new(
                "standby/redo-reads-torn-page",
                "Redo reads a page that it is about to replace with an image",
            )
            .caught_by("standby/backup-vs-write-back", "recovery-succeeds"),
        )
        .bug(
            Bug::new(
                "standby/backup-log-cut-short",
                "A backup copies the log only before the data files",
            )
            .caught_by("standby/backup-vs-writers", "checksum"),
        )
        .scenario(
            Scenario::new(
                "standby/ship-vs-commit",
                "What is shipped during a commit would survive a power loss",
                ship_vs_commit,
            )
            .dfs(2)
            .marks(&["the insert was shipped"]),
        )
        .bug(
            Bug::new(
                "standby/unsynced-log-shipped",
                "Senders are told of log that is not yet synced",
            )
            .caught_by("standby/ship-vs-commit", "only-durable-log-is-shipped")
            .caught_by("standby/promotion", "recovery-succeeds")
            .caught_by("standby/crash-and-resume", "recovery-succeeds"),
        )
        .scenario(
            Scenario::new(
                "standby/backup-of-crashed-source",
                "A database that has lost power is backed up before it is reopened",
                crashed_source,
            )
            .crash(2),
        )
        .bug(
            Bug::new(
                "standby/backup-trusts-note",
                "A backup copies only the log that the unsynced note vouches for",
            )
            .caught_by("standby/backup-of-crashed-source", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "standby/ship-from-crashed-source",
                "A database that has lost power sends its log before it is reopened",
                crashed_sender,
            )
            .crash(2),
        )
        .bug(
            Bug::new(
                "standby/sender-trusts-note",
                "A sender ships only the log that the unsynced note vouches for",
            )
            .caught_by("standby/ship-from-crashed-source", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                "standby/diverged-overlap",
                "A standby crashes, and is then sent the log of a copy that went its own way",
                diverged_overlap,
            )
            .crash(2)
            .marks(&["the standby keeps that log", "the standby has recycled that log"]),
        )
        .bug(
            Bug::new(
                "standby/overlap-epochs-unchecked",
                "A standby skips whatever it no longer has log to compare with",
            )
            .caught_by("standby/diverged-overlap", "divergence-is-refused"),
        )
        .bug(
            Bug::new(
                "standby/overlap-bytes-unchecked",
                "A standby checks only the whole records of the log that it has already",
            )
            .caught_by("standby/diverged-overlap", "divergence-is-refused"),
        )
        .scenario(
            Scenario::new(
                "standby/backup-vs-target-faults",
                "A backup that meets any fault is whole or does not open",
                failing_target,
            )
            .crash(2)
            .marks(&["backup is whole", "backup is refused"]),
        )
        .bug(
            Bug::new(
                "standby/backup-log-not-synced",
                "A backup writes its control file before its log is durable",
            )
            .caught_by("standby/backup-vs-target-faults", "recovery-succeeds")
            .caught_by("standby/backup-of-unsynced-log", "recovery-succeeds"),
        )
        .bug(
            Bug::new(
                "standby/unfinished-mark-not-synced",
                "A backup makes its files before the mark that lets the next replace them is durable",
            )
            .caught_by("standby/backup-vs-target-faults", "failed-copy-is-replaced"),
        )
        .scenario(
            Scenario::new(
                "standby/backup-of-unsynced-log",
                "A backup spans segments that its source has not synced, and both lose power",
                unsynced_log,
            )
            .crash(2)
            .marks(&["backup is whole"]),
        );
}

const ONE_ENTRY: Layout = Layout { inserted: &[0], ..Layout::SPARSE };

/// A backup is taken during an insert and a checkpoint, and its disk then loses power. It must hold
/// all that was committed before it began, and may hold the concurrent insert.
fn backup() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(8), Durability::Synced)?;
    world.insert(&[1])?;
    let owed = world.promises.snapshot();
    Play::new((world, SimDisk::default()))
        .actor("writer", |(world, _)| world.insert(&[16]).and_then(|()| world.checkpoint()))
        .actor("backup", |(world, target)| {
            back_up(world.disk.with_torn_reads(), target).or_broken()
        })
        .check(|(world, target)| {
            let standby =
                opened(open_standby(target.after_power_loss(Survivors::None), &world.options))?;
            let index = open_index(&standby.database()).or_broken()?;
            let entries = entries_of(&index)?;
            if entries.contains(&16) {
                reached("backup holds a concurrent insert");
            }
            no_damage(&index.check_with_pending(None)?)?;
            owed.until(&world.promises).check(&HashContents.audit(&standby.promote()?)?)
        })
}

/// A backup copies a page while a checkpoint writes it. The page's change is durable before the
/// backup begins, so the backup must have it.
fn torn_backup() -> Outcome<Cast> {
    let world = PageWorld::open(small_options(4))?;
    world.commit(&world.pages(), WRITABLE[0], 7)?;
    Play::new((world, SimDisk::default()))
        .actor("checkpointer", |(world, _)| world.checkpoint())
        .actor("backup", |(world, target)| {
            back_up(world.disk.with_torn_reads(), target).or_broken()
        })
        .check(|(_world, target)| {
            let copied = Inspector::on_disk(Arc::new(target.clone()), Path::new(""))?;
            if !copied.unsound_pages()?.is_empty() {
                reached("backup holds a torn page");
            }
            let restored = opened(open_standby(target, &small_options(4)))?.promote()?;
            Promises::exactly(&[7]).check(&WritablePages.audit(&restored)?)
        })
}

/// A sender ships the log during a commit, and then notes what a power loss would leave of the
/// primary. The standby must have no entry that the primary would lose.
fn ship_vs_commit() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(8), Durability::Synced)?;
    let backup = SimDisk::default();
    back_up(world.disk.clone(), &backup)?;
    Play::new((world, OnceLock::new()))
        .actor("writer", |(world, _)| world.insert(&[1]))
        .actor("sender", |(world, sent)| {
            let mut stream = Vec::new();
            open_sender(world.disk.with_torn_reads(), None)?.send(&mut stream).or_broken()?;
            let powerless = unobserved(|| world.disk.copy().after_power_loss(Survivors::None));
            let _: () = drop(sent.set((stream, powerless)));
            Ok(())
        })
        .check(move |(world, sent)| {
            let (stream, powerless) = sent.into_inner().expect("the sender has ended");
            let mut standby = opened(open_standby(backup, &world.options))?;
            standby.receive(&stream[..]).or_broken()?;
            let shipped = entries_of(&open_index(&standby.database())?)?;
            let kept = HashContents.audit(&opened(open(&powerless, &world.options))?)?;
            if shipped.contains(&1) {
                reached("the insert was shipped");
            }
            let is_durable = shipped.iter().all(|entry| kept.contains(entry));
            ensure!(
                is_durable,
                "only-durable-log-is-shipped",
                "the standby has {shipped:?}, the primary {kept:?}"
            );
            Ok(())
        })
}

/// A writer stops at some disk operation, and its database is backed up without being recovered.
/// The backup must hold every acknowledged insert.
fn crashed_source() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(4), Durability::Synced)?;
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world).actor("writer", |world| world.insert(&[1, 16])).check(|world| {
        let target = SimDisk::default();
        back_up(restarted(&world.disk), &target).or_broken()?;
        let restored = opened(open_standby(target, &small_options(8)))?.promote()?;
        world.promises.check(&HashContents.audit(&restored)?)
    })
}

/// A writer stops at some disk operation, and its log is shipped without being recovered. The
/// standby must get every acknowledged insert.
fn crashed_sender() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(4), Durability::Synced)?;
    let backup = SimDisk::default();
    back_up(world.disk.clone(), &backup)?;
    world.disk.explore_faults(&[Fault::Stop]);
    Play::new(world).actor("writer", |world| world.insert(&[1, 16])).check(move |world| {
        let mut standby = opened(open_standby(backup, &small_options(8)))?;
        let mut stream = Vec::new();
        open_sender(restarted(&world.disk), Some(standby.position()))?.send(&mut stream)?;
        standby.receive(&stream[..]).or_broken()?;
        world.promises.check(&HashContents.audit(&standby.promote()?)?)
    })
}

/// Two histories that diverge. A closed database is backed up and copied, and then the original
/// writes two segments of log, while the copy is only opened and closed.
struct Fork {
    backup: SimDisk,
    /// The log position at which the two histories part.
    position: u64,
    /// The original's log stream. Like the copy's, it starts with the log that the two share.
    original: Vec<u8>,
    copy: Vec<u8>,
    /// The length of a stream that ends at `position`.
    shared_bytes: usize,
}

impl Fork {
    const SEGMENT: u64 = 4096;

    fn options() -> Options {
        small_options(4).log_segment_bytes(Self::SEGMENT)
    }

    fn build() -> Outcome<Self> {
        let options = Self::options().retained_log_bytes(u64::MAX);
        let closed = PageWorld::new_disk(&options)?;
        let backup = SimDisk::default();
        back_up(closed.clone(), &backup)?;
        let mut shared = Vec::new();
        let position = open_sender(closed.clone(), None)?.send(&mut shared)?;
        let stream_through = |end: u64| -> Outcome<Vec<u8>> {
            let disk = closed.copy();
            let database = open_database(disk.clone(), &options)?;
            while log_end(&database) < end {
                PageClient::new(database.engine()).create(WRITABLE[0])?;
            }
            database.close()?;
            let mut stream = Vec::new();
            open_sender(disk, None)?.send(&mut stream)?;
            Ok(stream)
        };
        let original = stream_through(position + 2 * Self::SEGMENT)?;
        let copy = stream_through(position)?;
        Ok(Self { backup, position, original, copy, shared_bytes: shared.len() })
    }
}

/// A standby crashes while replaying the original's log, and is then sent the copy's. If it had got
/// past the fork it must refuse that stream, whether or not it still has the log to compare it
/// with. It must still accept the original's.
fn diverged_overlap() -> Outcome<Cast> {
    static FORK: BuiltOnce<Fork> = BuiltOnce::new();
    let fork = FORK.get(Fork::build)?;
    let disk = fork.backup.copy();
    let standby = Mutex::new(open_standby(disk.clone(), &Fork::options())?);
    disk.explore_faults(&[Fault::Stop]);
    Play::new((disk, standby))
        .actor("redo", |(disk, standby)| {
            unless_disk_failed(disk, locked(standby).receive(&fork.original[..])).map(drop)
        })
        .check(|(disk, _standby)| {
            let disk = restarted(&disk);
            let mut standby = opened(open_standby(disk.clone(), &Fork::options()))?;
            if standby.position() == fork.position {
                return Ok(());
            }
            let mut streams = vec![&fork.copy[..]];
            if disk.peek(&format!("log-{:012x}", fork.position / Fork::SEGMENT)).is_some() {
                reached("the standby keeps that log");
                // This stream ends inside the first record that differs, just after that record's
                // epoch.
                streams.push(&fork.copy[..fork.shared_bytes + 12]);
            } else {
                reached("the standby has recycled that log");
            }
            for stream in streams {
                let outcome = standby.receive(stream);
                ensure!(
                    matches!(outcome, Err(Error::StreamRefused(Refusal::Diverged { .. }))),
                    "divergence-is-refused",
                    "{} bytes of the copy's stream gave {outcome:?}",
                    stream.len()
                );
            }
            standby.receive(&fork.original[..]).or_broken().map(drop)
        })
}

/// The disk that a backup is written to meets a fault. The backup must be whole, or refuse to open,
/// and it must be whole if it was reported as finished. If it refuses, another must succeed there.
fn failing_target() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(8), Durability::Synced)?;
    let target = SimDisk::default();
    world.insert(&[1, 16])?;
    target.explore_faults(Fault::ALL);
    Play::new((world, target, OnceLock::new()))
        .actor("backup", |(world, target, finished)| {
            let outcome = unless_disk_failed(target, back_up(world.disk.clone(), target))?;
            finished.get_or_init(|| outcome.is_some());
            Ok(())
        })
        .check(|(world, target, finished)| {
            let target = restarted(&target);
            let mut standby = open_standby(target.clone(), &world.options);
            if finished.get() == Some(&false) && standby.as_ref().is_err_and(is_unfinished) {
                reached("backup is refused");
                let again = back_up(world.disk.clone(), &target);
                ensure!(again.is_ok(), "failed-copy-is-replaced", "the next gives {again:?}");
                standby = open_standby(target.after_power_loss(Survivors::None), &world.options);
            } else {
                reached("backup is whole");
            }
            world.promises.check(&HashContents.audit(&opened(standby)?.promote()?)?)
        })
}

/// Whether this is how a copy that was never finished refuses to open.
pub(super) fn is_unfinished(error: &Error) -> bool {
    match error {
        Error::Damaged(damage) => damage.rule == latchwork::Rule::ControlExists,
        other => matches!(other, Error::NotFound(_)),
    }
}

/// The source's log has been written into a new segment, but not synced. A backup that finishes
/// must hold the last write after a crash. So must the source, or the backup would be ahead of it.
fn unsynced_log() -> Outcome<Cast> {
    const SEGMENT: u64 = 4096;
    let options = small_options(4).log_segment_bytes(SEGMENT);
    let world = PageWorld::open(options.clone())?;
    let target = SimDisk::default();
    let pages = world.pages();
    let segment = log_end(&world.database) / SEGMENT;
    while log_end(&world.database) / SEGMENT == segment {
        pages.create((2, 0))?;
    }
    pages.append(WRITABLE[0], 7).and_then(|()| pages.write_out())?;
    target.explore_faults(&[Fault::Stop]);
    Play::new((world, target))
        .actor("backup", |(world, target)| {
            unless_disk_failed(target, back_up(world.disk.clone(), target)).map(drop)
        })
        .check(move |(world, target)| {
            if target.struck().is_some() {
                return Ok(());
            }
            let restored = opened(open_standby(restarted(&target), &options))?.promote()?;
            Promises::exactly(&[7]).check(&WritablePages.audit(&restored)?)?;
            reached("backup is whole");
            let source = opened(open(&world.disk.after_power_loss(Survivors::None), &options))?;
            let kept = WritablePages.audit(&source)?;
            ensure!(kept == [7], "only-durable-log-is-shipped", "the source has only {kept:?}");
            Ok(())
        })
}
