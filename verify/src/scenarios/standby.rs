//! Backup, shipping, reads during redo, and promotion.

use std::sync::{Mutex, OnceLock};

use latchwork::internals::{self, open_sender, open_standby};
use latchwork::{Durability, Error, HashIndex, Standby};
use latchwork_harness::{Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, Survivors};
use latchwork_harness::{ensure, reached, unobserved};

use crate::fixture::aftermath::{Contents, Promises, open, opened, restarted};
use crate::fixture::hash::{HashWorld, INDEX, Layout, TheIndex, entries_of, key_of};
use crate::fixture::{Built, OrBroken, no_damage, small_options, unless_disk_failed};

pub(super) fn add(suite: &mut Suite) {
    let readers = |name, about, replica: fn() -> Outcome<&'static Replica>| {
        let scenario = Scenario::new(name, about, move || readers_vs_redo(replica()?));
        scenario.loom(2).dfs(2).pct(300).threads(100).focus(&[
            "redone page",
            "bucket",
            "overflow page",
        ])
    };
    suite
        .scenario(
            readers(
                "standby/readers-vs-split",
                "Lookups run while a split is redone",
                Replica::of_split,
            )
            .marks(&["lookup met an unfinished split", "bucket had been split"]),
        )
        .scenario(readers(
            "standby/readers-vs-compaction",
            "Lookups run while a compaction is redone",
            Replica::of_compaction,
        ))
        .bug(
            Bug::new(
                "standby/pages-redone-one-by-one",
                "Redo latches and releases a record's pages one at a time",
            )
            .caught_by("standby/readers-vs-compaction", "standby-finds-every-entry"),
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
                "standby/backup-vs-writers",
                "A backup is whole, whatever a writer and a checkpoint do meanwhile",
                backup,
            )
            .dfs(2)
            .pct(200)
            .threads(100)
            .focus(&["disk"])
            .marks(&["backup holds a concurrent insert"]),
        )
        .bug(
            Bug::new(
                "standby/backup-log-cut-short",
                "A backup copies the log only before the data files",
            )
            .caught_by("standby/backup-vs-writers", "page-exists"),
        )
        .scenario(
            Scenario::new(
                "standby/ship-vs-commit",
                "What is shipped during a commit would survive a power loss",
                ship_vs_commit,
            )
            .dfs(2)
            .focus(&["disk"])
            .marks(&["the insert was shipped"]),
        )
        .bug(
            Bug::new(
                "standby/unsynced-log-shipped",
                "Senders are told of log that is not yet synced",
            )
            .caught_by("standby/ship-vs-commit", "only-durable-log-is-shipped"),
        )
        .scenario(
            Scenario::new(
                "standby/crash-and-resume",
                "A standby meets every fault, restarts, and catches up",
                crash_and_resume,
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

/// A backup, and the stream of what its primary did next.
struct Replica {
    backup: SimDisk,
    stream: Vec<u8>,
    /// The stream's length at the end of each record.
    boundaries: Vec<usize>,
    /// They share one key, and are present throughout.
    watched: &'static [u32],
    entries: Vec<u32>,
}

impl Replica {
    fn of(
        layout: &Layout,
        watched: &'static [u32],
        work: fn(&HashWorld) -> Outcome,
    ) -> Outcome<&'static Self> {
        static REPLICA: Built<Replica> = Built::new();
        REPLICA.get(|| {
            let (primary, backup) = (HashWorld::open(layout)?, SimDisk::default());
            primary.store.sync()?;
            internals::backup(primary.disk.clone(), &backup)?;
            let start = internals::log_end(&primary.store);
            work(&primary)?;
            primary.store.sync()?;
            let mut stream = Vec::new();
            let end = open_sender(primary.disk.clone(), Some(start))?.send(&mut stream)?;
            let records = internals::records(&primary.store, start)?;
            let boundaries =
                records.iter().map(|record| stream.len() - (end - record.end) as usize).collect();
            Ok(Self { backup, stream, boundaries, watched, entries: entries_of(&primary.index)? })
        })
    }

    fn of_split() -> Outcome<&'static Self> {
        let layout = Layout { ffactor: 2, inserted: &[2, 18, 0, 4], ..Layout::SPARSE };
        Self::of(&layout, &[2, 18], |primary| {
            primary.insert(&[1]).and_then(|()| primary.checkpoint())
        })
    }

    fn of_compaction() -> Outcome<&'static Self> {
        let layout = Layout { inserted: &[0, 16, 32, 48], deleted: &[16], ..Layout::SPARSE };
        Self::of(&layout, &[0, 32, 48], |primary| primary.client().vacuum())
    }

    fn start(&'static self, frames: usize) -> Outcome<Follower> {
        let disk = self.backup.copy();
        let standby = open_standby(disk.clone(), &small_options(frames))?;
        Ok(Follower {
            replica: self,
            index: standby.hash_index(INDEX)?,
            standby: Mutex::new(Some(standby)),
            disk,
        })
    }

    fn check_caught_up(&self, index: &mut HashIndex) -> Outcome {
        no_damage(&index.check()?)?;
        Promises::exactly(&self.entries).check(&entries_of(index)?)
    }
}

struct Follower {
    replica: &'static Replica,
    disk: SimDisk,
    index: HashIndex,
    standby: Mutex<Option<Standby>>,
}

impl Follower {
    fn take_standby(&self) -> Standby {
        self.standby.lock().expect("a panic ends the job").take().expect("one actor has it")
    }

    /// Keeps the standby open: closing is not what these scenarios are about.
    fn receive(&self, stream: &[u8]) -> Outcome {
        let mut standby = self.take_standby();
        unless_disk_failed(&self.disk, standby.receive(stream))?;
        let _: () = *self.standby.lock().expect("a panic ends the job") = Some(standby);
        Ok(())
    }

    fn look(&self) -> Outcome {
        unless_disk_failed(
            &self.disk,
            self.index.connect().lookup(&key_of(self.replica.watched[0])),
        )?
        .map_or(Ok(()), |rows| finds_watched(self.replica, rows))
    }
}

fn finds_watched(replica: &Replica, mut rows: Vec<u64>) -> Outcome {
    rows.sort();
    let is_exact = rows.iter().map(|&row| row as u32).eq(replica.watched.iter().copied());
    ensure!(is_exact, "standby-finds-every-entry", "found {rows:?}, not {:?}", replica.watched);
    Ok(())
}

fn readers_vs_redo(replica: &'static Replica) -> Outcome<Cast> {
    Play::new(replica.start(16)?)
        .actor("redo", |follower| follower.receive(&follower.replica.stream))
        .actor("reader", Follower::look)
        .check(|mut follower| follower.replica.check_caught_up(&mut follower.index))
}

fn crash_and_resume() -> Outcome<Cast> {
    let follower = Replica::of_split()?.start(5)?;
    let start = open_standby(follower.disk.copy(), &small_options(5))?.position();
    follower.disk.explore_faults(Fault::ALL);
    Play::new(follower).actor("redo", |follower| follower.receive(&follower.replica.stream)).check(
        move |follower| {
            let replica = follower.replica;
            let mut standby = opened(open_standby(restarted(&follower.disk), &small_options(5)))?;
            let (mut index, resumed_at) =
                (standby.hash_index(INDEX).or_broken()?, standby.position());
            no_damage(&index.check()?)?;
            finds_watched(
                replica,
                index.connect().lookup(&key_of(replica.watched[0])).or_broken()?,
            )?;
            standby.receive(&replica.stream[..]).or_broken()?;
            if start < resumed_at && resumed_at < standby.position() {
                reached("resumed in mid-stream");
            }
            replica.check_caught_up(&mut index)
        },
    )
}

/// The stream stops three records in: the insert, the split's start and its first move.
fn promotion() -> Outcome<Cast> {
    let replica = Replica::of_split()?;
    let follower = replica.start(16)?;
    follower.receive(&replica.stream[..replica.boundaries[2]])?;
    follower.disk.explore_faults(&[Fault::Stop]);
    let play = Play::new((follower, Promises::exactly(&replica.entries), OnceLock::new()));
    play.actor("promoter", |(follower, promises, promoted)| {
        let Some(store) = unless_disk_failed(&follower.disk, follower.take_standby().promote())?
        else {
            return Ok(());
        };
        let store = promoted.get_or_init(|| store);
        let added = TheIndex.add(store, 6);
        promises.note(6, true, &added, added.is_ok() && store.sync().is_ok());
        unless_disk_failed(&follower.disk, added).map(drop)
    })
    .actor("reader", |(follower, ..)| follower.look())
    .check(|(follower, promises, promoted)| {
        let (disk, options) = (restarted(&follower.disk), small_options(16));
        let store = match open(&disk, &options) {
            Err(Error::IsStandby) => {
                ensure!(
                    promoted.get().is_none(),
                    "acknowledged-work-survives",
                    "the promotion was undone"
                );
                reached("still a standby");
                opened(open_standby(disk, &options).and_then(Standby::promote))?
            }
            primary => opened(primary).inspect(|_| reached("promoted"))?,
        };
        promises.check(&TheIndex.audit(&store)?)
    })
}

const ONE_ENTRY: Layout = Layout { inserted: &[0], ..Layout::SPARSE };

fn backup() -> Outcome<Cast> {
    let world = HashWorld::open_with(&ONE_ENTRY, small_options(8), Durability::Synced)?;
    world.insert(&[1])?;
    let owed = world.promises.snapshot();
    Play::new((world, SimDisk::default()))
        .actor("writer", |(world, _)| world.insert(&[16]).and_then(|()| world.checkpoint()))
        .actor("backup", |(world, target)| {
            internals::backup(world.disk.clone(), target).or_broken()
        })
        .check(|(world, target)| {
            let standby =
                opened(open_standby(target.after_power_loss(Survivors::None), &world.options))?;
            let index = standby.hash_index(INDEX).or_broken()?;
            let entries = entries_of(&index)?;
            if entries.contains(&16) {
                reached("backup holds a concurrent insert");
            }
            no_damage(&internals::check_index(&index, None)?)?;
            owed.until(&world.promises).check(&TheIndex.audit(&standby.promote()?)?)
        })
}

fn ship_vs_commit() -> Outcome<Cast> {
    let (world, backup) = (
        HashWorld::open_with(&ONE_ENTRY, small_options(8), Durability::Synced)?,
        SimDisk::default(),
    );
    internals::backup(world.disk.clone(), &backup)?;
    let mut sender = open_sender(world.disk.clone(), None)?;
    Play::new((world, OnceLock::new()))
        .actor("writer", |(world, _)| world.insert(&[1]))
        .actor("sender", move |(world, sent)| {
            let mut stream = Vec::new();
            sender.send(&mut stream).or_broken()?;
            let powerless = unobserved(|| world.disk.copy().after_power_loss(Survivors::None));
            let _: () = drop(sent.set((stream, powerless)));
            Ok(())
        })
        .check(move |(world, sent)| {
            let (stream, powerless) = sent.into_inner().expect("the sender has ended");
            let mut standby = opened(open_standby(backup, &world.options))?;
            standby.receive(&stream[..]).or_broken()?;
            let shipped = entries_of(&standby.hash_index(INDEX)?)?;
            let kept = TheIndex.audit(&opened(open(&powerless, &world.options))?)?;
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
