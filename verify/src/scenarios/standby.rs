//! A standby with a hash index: lookups during redo, the standby's own crashes, and promotion.

use std::sync::OnceLock;

use latchwork::{Error, Standby};
use latchwork_harness::{
    Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors, each_of, ensure, reached,
};

use crate::fixture::aftermath::{
    ContentsChecker, Promises, after_recovery, after_restart, open, opened,
};
use crate::fixture::hash::{HashContents, key_of, open_index};
use crate::fixture::replica::{HashRecording, HashStandby, finds_watched};
use crate::fixture::shorthand::open_standby;
use crate::fixture::{BuiltOnce, OrBroken, no_damage, small_options, unless_disk_failed};

pub(super) fn add(suite: &mut Suite) {
    let readers = |name, about, replica: fn() -> Outcome<&'static HashRecording>| {
        let scenario = Scenario::new(name, about, move || readers_vs_redo(replica()?));
        scenario.dpor_bounded(2).dfs(2).pct(300).threads(100).focus(&[
            "redone page",
            "bucket",
            "overflow page",
        ])
    };
    suite
        .scenario(
            Scenario::new(
                "standby/record-beyond-hole",
                "A standby that has refilled a hole does not jump past it",
                hole,
            )
            .crash(2)
            .marks(&["records were lost"]),
        )
        .bug(
            Bug::new(
                "standby/stale-records-kept",
                "A standby leaves what lies beyond its log's end",
            )
            .caught_by("standby/record-beyond-hole", "nothing-invented"),
        )
        .scenario(
            Scenario::new(
                "standby/second-crash",
                "A standby's recovery is itself stopped or fails",
                || crash_and_resume(&[], &[Fault::Stop, Fault::ErrorOnce]),
            )
            .crash(2)
            .marks(&["recovery interrupted", "resumed in mid-stream"]),
        )
        .bug(
            Bug::new(
                "standby/segment-blanked-and-refilled",
                "Recovery blanks the last segment and writes its records back",
            )
            .caught_by("standby/second-crash", "acknowledged-work-survives"),
        )
        .scenario(
            readers(
                "standby/readers-vs-split",
                "Lookups run while a split is redone",
                HashRecording::of_split,
            )
            .marks(&["lookup met an unfinished split", "bucket had been split"]),
        )
        .scenario(readers(
            "standby/readers-vs-compaction",
            "Lookups run while a compaction is redone",
            HashRecording::of_compaction,
        ))
        .bug(
            Bug::new(
                "standby/pages-redone-one-by-one",
                "Redo latches and releases a record's pages one at a time",
            )
            .caught_by("standby/readers-vs-compaction", "standby-finds-every-entry")
            .caught_by("standby/scan-vs-tree-split", "one-owner"),
        )
        .bug(
            Bug::new(
                "standby/bucket-not-held",
                "Redo moves entries between overflow pages without their bucket",
            )
            .caught_by("standby/readers-vs-compaction", "standby-finds-every-entry"),
        )
        .bug(
            Bug::new(
                "buffer/zeroed-frame-findable",
                "A frame that redo will restore is valid before it is latched",
            )
            .caught_by("standby/readers-vs-split", "one-owner"),
        )
        .scenario(
            Scenario::new(
                "standby/crash-and-resume",
                "A standby meets every fault, restarts, and catches up",
                || crash_and_resume(Fault::ALL, &[]),
            )
            .crash(2)
            .marks(&["resumed in mid-stream"]),
        )
        .scenario(
            Scenario::new(
                "standby/promotion",
                "A standby is promoted in mid-split, beside a reader, and may crash",
                promotion,
            )
            .crash(2)
            .focus(&["bucket"])
            .marks(&["still a standby", "promoted", "unfinished split resumed"]),
        );
}

/// A standby replays a recording while a reader looks up the watched entries, and must find each
/// once.
fn readers_vs_redo(replica: &'static HashRecording) -> Outcome<Cast> {
    Play::new(replica.start(16)?)
        .actor("redo", |follower| follower.receive(&follower.replica.stream))
        .actor("reader", HashStandby::look)
        .check(|follower| follower.replica.check_caught_up(&follower.index))
}

/// A standby meets `faults` while it replays a split, and `second_faults` while it recovers. It
/// must keep the position that it had acknowledged, have a sound index, and catch up when it is
/// sent the stream again.
fn crash_and_resume(faults: &'static [Fault], second_faults: &'static [Fault]) -> Outcome<Cast> {
    let follower = HashRecording::of_split()?.start(5)?;
    let start = open_standby(follower.disk.copy(), &small_options(5))?.position();
    follower.disk.explore_faults(faults);
    let redo = move |follower: &HashStandby| {
        let HashRecording { stream, boundaries, .. } = follower.replica;
        // The whole stream ends with a checkpoint, which leaves recovery nothing to redo. So if no
        // fault will cut the replay short, shorter streams are tried too.
        let ends = [stream.len(), boundaries[2], boundaries[boundaries.len() - 2]];
        follower.receive(&stream[..if faults.is_empty() { each_of(&ends) } else { ends[0] }])
    };
    Play::new(follower).actor("redo", redo).check(move |follower| {
        let replica = follower.replica;
        let live = follower.take_standby();
        let owed = if follower.disk.struck().is_none() { live.position() } else { start };
        let reopen = |disk: &SimDisk| open_standby(disk.clone(), &small_options(5));
        after_recovery(&follower.disk, owed, second_faults, reopen, |_, mut standby| {
            let index = open_index(&standby.database()).or_broken()?;
            let resumed_at = standby.position();
            ensure!(
                resumed_at >= owed,
                "acknowledged-work-survives",
                "it went back from {owed} to {resumed_at}"
            );
            no_damage(&index.check()?)?;
            finds_watched(
                replica,
                index.connect().lookup(&key_of(replica.watched[0])).or_broken()?,
            )?;
            standby.receive(&replica.stream[..]).or_broken()?;
            if start < resumed_at && resumed_at < standby.position() {
                reached("resumed in mid-stream");
            }
            replica.check_caught_up(&index)
        })
    })
}

/// A standby has replayed three records: an insert, the start of a split and its first move. It is
/// promoted beside a reader and takes a write, and may stop at any point. After a restart it must
/// hold every entry, and be a primary if the promotion had returned.
fn promotion() -> Outcome<Cast> {
    let replica = HashRecording::of_split()?;
    let follower = replica.start(16)?;
    follower.receive(&replica.stream[..replica.boundaries[2]])?;
    follower.disk.explore_faults(&[Fault::Stop]);
    let play = Play::new((follower, Promises::exactly(&replica.entries), OnceLock::new()));
    play.actor("promoter", |(follower, promises, promoted)| {
        let Some(database) = unless_disk_failed(&follower.disk, follower.take_standby().promote())?
        else {
            return Ok(());
        };
        let database = promoted.get_or_init(|| database);
        let added = HashContents.add(database, 6);
        promises.note(6, true, &added, added.is_ok() && database.sync().is_ok());
        unless_disk_failed(&follower.disk, added).map(drop)
    })
    .actor("reader", |(follower, ..)| follower.look())
    .check(|(follower, promises, promoted)| {
        let was_promoted = promoted.get().is_some();
        let options = small_options(16);
        after_restart(&follower.disk, (&promises, was_promoted), |disk| {
            let database = match open(&disk, &options) {
                Err(Error::IsStandby) => {
                    ensure!(
                        !was_promoted,
                        "acknowledged-work-survives",
                        "the promotion was undone"
                    );
                    reached("still a standby");
                    opened(open_standby(disk, &options).and_then(Standby::promote))?
                }
                primary => opened(primary).inspect(|_| reached("promoted"))?,
            };
            promises.check(&HashContents.audit(&database)?)
        })
    })
}

/// A power loss during replay may leave a hole in the standby's log, with records beyond it. The
/// stream is then sent again without its last record, and the power may fail again. The standby
/// must not restart past what it was sent, as it would by reading on into a stale record.
fn hole() -> Outcome<Cast> {
    let replica = HashRecording::of_many_inserts()?;
    let options = small_options(8);
    let follower = replica.start(8)?;
    let shorter = &replica.stream[..replica.boundaries[replica.boundaries.len() - 2]];
    static SHORTER_END: BuiltOnce<u64> = BuiltOnce::new();
    let &shorter_end = SHORTER_END.get(|| {
        let mut standby = open_standby(replica.backup.copy(), &options)?;
        Ok(standby.receive(shorter).map(|_| standby.position())?)
    })?;
    follower.disk.explore_faults(&[Fault::Stop]);
    let play = Play::new(follower).actor("redo", |follower| follower.receive(&replica.stream));
    play.check(move |follower| {
        let disk = follower.disk.after_power_loss(Survivors::Explored);
        let mut standby = opened(open_standby(disk.clone(), &options))?;
        let recovered = standby.position();
        if recovered < shorter_end {
            reached("records were lost");
        }
        disk.explore_faults(&[Fault::Stop]);
        let is_synced = unless_disk_failed(&disk, standby.receive(shorter))?.is_some();
        let sent = recovered.max(shorter_end);
        let possible = if is_synced { sent } else { recovered }..=sent;
        let check = |disk| {
            let after = opened(open_standby(disk, &options))?.position();
            ensure!(
                possible.contains(&after),
                "nothing-invented",
                "the standby restarted at log position {after}, and had been sent only up to {sent}, \
                 of which it had synced {}", possible.start()
            );
            Ok(())
        };
        // A stale record comes back only if several particular sectors are kept and others lost.
        // `Explored` covers every combination only for pairs, so random sets are tried as well.
        let seeds = if is_synced || recovered >= shorter_end { 1 } else { 200 };
        match each_of(&Vec::from_iter(0..seeds)) {
            0 => after_restart(&disk, &possible, check),
            seed => check(disk.after_power_loss(Survivors::Mixed(seed))),
        }
    })
}
