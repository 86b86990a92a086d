//! Backups and senders, racing with the recycling of the log that they hold.

use latchwork::{Error, Options};
use latchwork_harness::{Bug, Cast, Outcome, Play, Scenario, SimDisk, Suite, ensure, reached};

use crate::fixture::aftermath::{ContentsChecker, Promises, opened};
use crate::fixture::pages::{PageWorld, WRITABLE, WritablePages};
use crate::fixture::shorthand::{back_up, log_end, open_sender, open_standby};
use crate::fixture::{OrBroken, small_options};

const SEGMENT: u64 = 4096;
const KEPT: &str = "held-log-is-kept";

pub(super) fn add(suite: &mut Suite) {
    let about = "A checkpoint recycles the log while a backup takes its hold and copies it";
    suite
        .scenario(
            Scenario::new("standby/backup-vs-recycling", about, backup_vs_recycling)
                .dfs(2)
                .marks(&["segment recycled", "held log kept"]),
        )
        .bug(
            Bug::new("wal/holds-ignored", "Recycling takes no notice of holds")
                .caught_by("standby/backup-vs-recycling", KEPT)
                .caught_by("standby/hold-moves-on", KEPT),
        )
        .bug(
            Bug::new(
                "wal/hold-on-renamed-segment",
                "A holder does not look for its segment's name",
            )
            .caught_by("standby/backup-vs-recycling", KEPT),
        );
    let about = "A checkpoint recycles the log while a sender moves its hold to the next segment";
    suite
        .scenario(
            Scenario::new("standby/hold-moves-on", about, hold_moves_on)
                .dfs(2)
                .marks(&["segment recycled", "held log kept"]),
        )
        .bug(
            Bug::new(
                "standby/hold-dropped-early",
                "A sender lets go before it takes its next hold",
            )
            .caught_by("standby/hold-moves-on", KEPT),
        )
        .bug(
            Bug::new("standby/hold-never-moves", "A sender holds the log that it has sent")
                .caught_by("standby/hold-moves-on", "hold-ends"),
        );
    let about = "A sender starts at the oldest log that it can hold, while that is being recycled";
    suite
        .scenario(
            Scenario::new("standby/oldest-log-vs-recycling", about, oldest_log_vs_recycling)
                .dfs(2)
                .marks(&["segment recycled", "held log kept"]),
        )
        .bug(
            Bug::new("wal/claim-dropped-early", "Recycling unlocks a segment before it renames it")
                .caught_by("standby/oldest-log-vs-recycling", KEPT),
        );
    let about = "A segment is recycled and overwritten while a sender that came too late reads it";
    suite
        .scenario(
            Scenario::new("standby/ship-vs-recycling", about, ship_vs_recycling).dfs(2).marks(&[
                "segment recycled",
                "sent it all",
                "told that the log is gone",
            ]),
        )
        .bug(
            Bug::new(
                "standby/recycled-segment-shipped",
                "A sender does not check that its segment still has its name",
            )
            .caught_by("standby/ship-vs-recycling", "stream-is-the-log"),
        );
}

fn options() -> Options {
    let mut options = small_options(4).log_segment_bytes(SEGMENT);
    options.storage.tuning.log_credit_bytes = 0;
    options
}

/// Writes durable log up to `end`, which changes no value.
fn fill_to(world: &PageWorld, end: u64) -> Outcome {
    let pages = world.pages();
    while log_end(&world.database) < end {
        pages.create((2, 0))?;
    }
    Ok(pages.commit()?)
}

/// Opens a world whose log has `segments` whole segments after its redo point, and returns the
/// position at which they start.
fn with_log(segments: u64) -> Outcome<(PageWorld, u64)> {
    let world = PageWorld::open(options())?;
    let start = log_end(&world.database).next_multiple_of(SEGMENT);
    world.commit(&world.pages(), WRITABLE[0], 7)?;
    fill_to(&world, start + segments * SEGMENT)?;
    Ok((world, start))
}

fn require_log_kept<T>(outcome: latchwork::Result<T>) -> Outcome<T> {
    ensure!(!matches!(outcome, Err(Error::LogGone { .. })), KEPT, "the log has been recycled");
    outcome.or_broken()
}

/// The checkpoint makes the segment of the old redo point unnecessary. The backup must succeed from
/// one redo point or the other.
fn backup_vs_recycling() -> Outcome<Cast> {
    Play::new((with_log(0)?.0, SimDisk::default()))
        .actor("checkpointer", |(world, _)| world.checkpoint())
        .actor("backup", |(world, target)| require_log_kept(back_up(world.disk.clone(), target)))
        .check(|(_world, target)| {
            let restored = opened(open_standby(target, &options()))?.promote()?;
            Promises::exactly(&[7]).check(&WritablePages.audit(&restored)?)
        })
}

/// A sender that holds the first of two old segments must send both. The next checkpoint must then
/// recycle them, although the sender is still open.
fn hold_moves_on() -> Outcome<Cast> {
    let (world, start) = with_log(2)?;
    let sender = std::sync::Mutex::new(open_sender(world.disk.clone(), Some(start))?);
    Play::new((world, sender))
        .actor("checkpointer", |(world, _)| world.checkpoint())
        .actor("sender", |(_, sender)| {
            let mut sender = sender.lock().expect("only this actor has it");
            require_log_kept(sender.send(&mut Vec::new())).map(drop)
        })
        .check(move |(world, _sender)| {
            world.checkpoint()?;
            let oldest = open_sender(world.disk.clone(), None)?.position();
            ensure!(oldest >= start + 2 * SEGMENT, "hold-ends", "the log is kept from {oldest}");
            Ok(())
        })
}

/// Wherever a sender that is given no position starts, it must be able to send from there.
fn oldest_log_vs_recycling() -> Outcome<Cast> {
    Play::new(with_log(0)?.0)
        .actor("checkpointer", PageWorld::checkpoint)
        .actor("sender", |world| {
            require_log_kept(open_sender(world.disk.clone(), None)?.send(&mut Vec::new())).map(drop)
        })
        .check(|_| Ok(()))
}

/// A sender wants the start of a segment that the next checkpoint recycles, and that later commits
/// overwrite. It must send the original bytes, or say that the log is gone.
fn ship_vs_recycling() -> Outcome<Cast> {
    let (world, start) = with_log(1)?;
    let mut expected = Vec::new();
    open_sender(world.disk.clone(), Some(start))?.send(&mut expected)?;
    Play::new(world)
        .actor("writer", move |world| {
            world.checkpoint().and_then(|()| fill_to(world, start + 4 * SEGMENT))
        })
        .actor("sender", move |world| {
            let mut stream = Vec::new();
            match open_sender(world.disk.with_torn_reads(), Some(start))?.send(&mut stream) {
                Err(Error::LogGone { .. }) => reached("told that the log is gone"),
                sent => sent.or_broken().map(|_| reached("sent it all"))?,
            }
            let is_faithful = stream.iter().zip(&expected).all(|(sent, logged)| sent == logged);
            ensure!(is_faithful, "stream-is-the-log", "bytes of a later segment were sent");
            Ok(())
        })
        .check(|_| Ok(()))
}
