//! Scans of a B-tree on a standby while redo changes it, and promotion.

use latchwork::{Durability, Error};
use latchwork_harness::{
    Bug, Cast, DEADLOCK, Fault, Outcome, Play, Scenario, SimDisk, Suite, ensure, reached,
};
use latchwork_storage::index::btree::Direction::{self, Backward, Forward};

use super::btree::{FULL, HOLLOW, TALL_AND_HOLLOW};
use crate::fixture::aftermath::{Aftermath, Promises};
use crate::fixture::replica::Recorder;
use crate::fixture::shorthand::open_standby;
use crate::fixture::tree::{TreeContents, TreeShape, TreeWorld, check_scan, open_tree, scan};
use crate::fixture::{BuiltOnce, OrBroken, no_damage, small_options, unless_disk_failed};

const TOO_OLD: &str = "told that the read is too old";

pub(super) fn add(suite: &mut Suite) {
    let scenario = |name, about, set_up: fn() -> Outcome<Cast>| {
        Scenario::new(name, about, set_up).dpor_bounded(2).dfs(2).focus(&["redone page", "node"])
    };
    suite
        .scenario(
            scenario(
                "standby/scan-vs-tree-split",
                "A backward scan runs while a split is redone",
                || scan_vs_redo(&FULL, |primary| primary.insert(&[44]), Backward),
            )
            .marks(&["moved right past a split"]),
        )
        .scenario(
            scenario(
                "standby/scan-vs-page-reuse",
                "A forward scan runs while a leaf is deleted and reused",
                || {
                    scan_vs_redo(
                        &HOLLOW,
                        |primary| primary.vacuum().and_then(|()| primary.insert(&[84])),
                        Forward,
                    )
                },
            )
            .marks(&["scan met a dead leaf", TOO_OLD]),
        )
        .bug(
            Bug::new(
                "standby/reuse-unnoticed",
                "A standby's reader carries on into a page that redo has reused",
            )
            .caught_by("standby/scan-vs-page-reuse", "scan-is-complete"),
        )
        .scenario(
            scenario(
                "standby/scan-vs-page-deletion",
                "A scan steps from an empty leaf onto the one that redo is unlinking",
                || {
                    // The first empty leaf is its parent's last child, so it stays.
                    let shape = TreeShape { deleted: &[28, 32, 36, 40, 44, 48], ..TALL_AND_HOLLOW };
                    scan_vs_redo(&shape, TreeWorld::vacuum, Forward)
                },
            )
            .marks(&["scan met a dead leaf"]),
        )
        .bug(
            Bug::new(
                "standby/page-latched-before-left",
                "Redo latches a deleted page before its left sibling",
            )
            .caught_by("standby/scan-vs-page-deletion", DEADLOCK),
        )
        .scenario(
            Scenario::new(
                "standby/promotion-with-stale-map",
                "A promoted tree in mid-split is given the primary's free pages, and meets faults",
                promotion,
            )
            .crash(2)
            .marks(&["hint was stale", "unfinished split resumed", "root split"]),
        );
}

/// A backup of a tree, and the log stream of what its primary did next.
pub(super) struct TreeRecording {
    pub backup: SimDisk,
    stream: Vec<u8>,
    /// The stream's length at the end of each record.
    boundaries: Vec<usize>,
    /// The entries that the tree holds at the end of the stream.
    entries: Vec<u32>,
}

impl TreeRecording {
    pub(super) fn of(shape: &TreeShape, work: fn(&TreeWorld) -> Outcome) -> Outcome<Self> {
        let primary = TreeWorld::open(shape)?;
        let recorder = Recorder::start(&primary.disk, &primary.database)?;
        work(&primary)?;
        let (backup, stream, boundaries) = recorder.finish(&primary.disk, &primary.database)?;
        Ok(Self {
            backup,
            stream,
            boundaries,
            entries: scan(&mut primary.tree.connect(), Forward)?,
        })
    }

    /// Returns each prefix of the stream that leaves a split unfinished. The leaf's split comes
    /// first, and then those of the levels above.
    pub(super) fn streams_within_splits(&self) -> Outcome<Vec<&[u8]>> {
        let mut standby = open_standby(self.backup.copy(), &small_options(16))?;
        let mut found = vec![];
        for stream in self.boundaries.iter().map(|&length| &self.stream[..length]) {
            standby.receive(stream)?;
            found.extend(
                (open_tree(&standby.database())?.check()?.0.unfinished_splits > 0)
                    .then_some(stream),
            );
        }
        ensure!(!found.is_empty(), "fixture-is-as-described", "the stream has no split");
        Ok(found)
    }

    pub(super) fn all_but_last_record(&self) -> &[u8] {
        &self.stream[..self.boundaries[self.boundaries.len() - 2]]
    }

    /// Returns a disk like the one that the primary would have if a crash had cut its log where
    /// `stream` ends.
    pub(super) fn cut(&self, stream: &[u8]) -> Outcome<SimDisk> {
        let disk = self.backup.copy();
        let mut standby = open_standby(disk.clone(), &small_options(16))?;
        standby.receive(stream)?;
        standby.promote()?.close()?;
        Ok(disk)
    }
}

/// A standby replays the primary's `work` during a scan. The scan must be complete or be told that
/// it is too old, and the standby must end with the primary's entries.
fn scan_vs_redo(
    shape: &TreeShape,
    work: fn(&TreeWorld) -> Outcome,
    direction: Direction,
) -> Outcome<Cast> {
    static RECORDING: BuiltOnce<TreeRecording> = BuiltOnce::new();
    let recording = RECORDING.get(|| TreeRecording::of(shape, work))?;
    let initial = shape.entries();
    let standby = open_standby(recording.backup.copy(), &small_options(32))?;
    let database = standby.database();
    let tree = open_tree(&database)?;
    no_damage(&tree.check()?.1)?;
    Play::new((tree, database))
        .actor("redo", move |_| { standby }.receive(&recording.stream[..]).map(drop).or_broken())
        .actor("scan", move |(tree, _)| {
            let mut found = match scan(&mut tree.connect(), direction) {
                Err(Error::ReadTooOld) => {
                    reached(TOO_OLD);
                    return Ok(());
                }
                found => found.or_broken()?,
            };
            if direction == Backward {
                found.reverse();
            }
            check_scan(&found, &initial, |entry| recording.entries.contains(entry))
        })
        .check(|(tree, _database)| {
            no_damage(&tree.check()?.1)?;
            Promises::exactly(&recording.entries)
                .check(&scan(&mut tree.connect(), Forward).or_broken()?)
        })
}

/// A standby is promoted in the middle of a split, and given the free-page hints of a primary that
/// had got further: some of those pages are in use here, and some are past the end of the file. An
/// insert then finishes the split while the disk stops or fills, and recovery must lose nothing.
fn promotion() -> Outcome<Cast> {
    static BEGUN: BuiltOnce<(SimDisk, Vec<u8>)> = BuiltOnce::new();
    let (backup, stream) = BEGUN.get(|| {
        let recording = TreeRecording::of(&FULL, |primary| primary.insert(&[44]))?;
        Ok((recording.backup.copy(), recording.streams_within_splits()?[0].to_vec()))
    })?;
    let disk = backup.copy();
    let options = small_options(8).durability(Durability::Synced);
    let mut standby = open_standby(disk.clone(), &options)?;
    standby.receive(&stream[..])?;
    let database = standby.promote()?;
    let tree = open_tree(&database)?;
    [4, 5, 6, 40, 41].into_iter().for_each(|number| tree.hint_free_page(number));
    disk.explore_faults(&[Fault::Stop, Fault::Full]);
    Play::new((disk, Promises::exactly(&[FULL.built, &[44]].concat())))
        .actor("writer", move |(disk, promises)| {
            let inserted = tree.connect().insert(&crate::fixture::tree::key_of(46), 46, &[]);
            promises.note(46, true, &inserted, true);
            unless_disk_failed(disk, inserted).map(drop)
        })
        .check(move |(disk, promises)| {
            Aftermath { disk, options: &options, promises: &promises, second_faults: &[] }
                .run(database, &TreeContents)
        })
}
