//! Checks that an actor who learns from an atomic that some I/O is done is ordered after that I/O.
//!
//! The disk is watched by a [`Witness`], which turns a missing ordering into a data race.

use latchwork::Database;
use latchwork_harness::{
    Bug, Cast, Checker, DATA_RACE, Outcome, Play, Scenario, Suite, Weakening, ensure,
};
use latchwork_lab::driver::PageClient;

use crate::fixture::pages::{Page, PageWorld, WRITABLE};
use crate::fixture::shorthand::{open_database, remove_file};
use crate::fixture::witness::Witness;
use crate::fixture::{OrBroken, check_pool, small_options};

const DIRTY: Page = WRITABLE[0];
const SURVIVES: &str = "acknowledged-work-survives";

pub(super) fn add(suite: &mut Suite) {
    let written = &["dirty victim written"];
    suite
        .scenario(
            Scenario::new(
                "buffer/sync-after-write-back",
                "A checkpoint that skips a frame as clean syncs after its write",
                checkpoint_vs_eviction,
            )
            .dpor_bounded(2)
            .dfs(2)
            .marks(written),
        )
        .scenario(
            Scenario::new(
                "buffer/removal-after-write-back",
                "A file is removed after the write that cleaned its page",
                removal_vs_eviction,
            )
            .dfs(2)
            .marks(written),
        )
        .scenario(
            Scenario::new(
                "buffer/read-after-write-back",
                "One actor writes a page, a second evicts it, and a third reads it back",
                || {
                    let read = |database: &Database| {
                        PageClient::new(database.engine()).touch(DIRTY).or_broken()
                    };
                    let play = dirty_page(3)?.actor("checkpointer", checkpoint);
                    play.actor("evictor", evict).actor("reader", read).check(sound)
                },
            )
            .dfs(2)
            .focus(&["frame content"])
            .marks(written),
        )
        .bug(
            Bug::new("buffer/clean-flag-relaxed", "Seeing a frame clean orders nothing")
                .weakens(Weakening::Relaxed("frame state"))
                .caught_by("buffer/read-after-write-back", DATA_RACE),
        )
        .bug(
            Bug::new("buffer/write-left-unsynced", "A checkpoint sees a frame clean, and no write")
                .weakens(Weakening::Relaxed("frame state"))
                .only_under(&[Checker::Dpor])
                .caught_by("buffer/sync-after-write-back", SURVIVES),
        )
        .bug(
            Bug::new(
                "buffer/removal-does-not-wait",
                "A file is removed as a page is written to it",
            )
            .caught_by("buffer/removal-after-write-back", "no-write-after-invalidation"),
        );
    for (name, about, is_synced, bug, label) in [
        (
            "wal/commit-after-write",
            "A commit that another has written out returns after that write",
            false,
            "wal/written-position-relaxed",
            "written position",
        ),
        (
            "wal/commit-after-sync",
            "A commit that another has synced returns after that sync",
            true,
            "wal/durable-position-relaxed",
            "durable position",
        ),
    ] {
        let scenario = Scenario::new(name, about, move || two_commits(is_synced));
        let bug = Bug::new(bug, "Seeing how far the log is flushed orders nothing");
        suite.scenario(scenario.dpor_bounded(2).dfs(2));
        suite.bug(bug.weakens(Weakening::Relaxed(label)).caught_by(name, DATA_RACE));
    }
}

/// Opens a database of bare pages on a disk that a witness watches.
fn witnessed(frames: usize) -> Outcome<(Witness, Database)> {
    let options = small_options(frames);
    let witness = Witness::default();
    let database = open_database(witness.watch(PageWorld::new_disk(&options)?), &options)?;
    Ok((witness, database))
}

/// Sets up a full pool whose one dirty page, [`DIRTY`], is the next victim.
fn dirty_page(frames: usize) -> Outcome<Play<Database>> {
    witnessed_dirty_page(frames).map(|(_, play)| play)
}

fn witnessed_dirty_page(frames: usize) -> Outcome<(Witness, Play<Database>)> {
    let (witness, database) = witnessed(frames)?;
    let pages = PageClient::new(database.engine());
    pages.append(DIRTY, 1).and_then(|()| pages.commit())?;
    (1..frames as u32).try_for_each(|number| pages.touch((2, number)))?;
    witness.forget();
    Ok((witness, Play::new(database)))
}

/// Whichever actor writes the page, the checkpoint must sync it.
fn checkpoint_vs_eviction() -> Outcome<Cast> {
    let (witness, play) = witnessed_dirty_page(2)?;
    play.actor("evictor", evict).actor("checkpointer", checkpoint).check(move |database| {
        ensure!(witness.has_seen_page_synced(), SURVIVES, "the page was written, and not synced");
        sound(database)
    })
}

/// An evictor whose write fails tries another victim, so only the witness can tell that it was late.
fn removal_vs_eviction() -> Outcome<Cast> {
    let (witness, play) = witnessed_dirty_page(2)?;
    let remove = |database: &Database| remove_file(database, DIRTY.0).or_broken();
    play.actor("evictor", evict).actor("remover", remove).check(move |database| {
        let is_late = witness.has_seen_removed_file_used();
        ensure!(!is_late, "no-write-after-invalidation", "the file was used after its removal");
        sound(database)
    })
}

/// Reads an uncached page, which evicts the next victim.
fn evict(database: &Database) -> Outcome {
    PageClient::new(database.engine()).touch((2, 0)).or_broken()
}

fn checkpoint(database: &Database) -> Outcome {
    database.checkpoint().or_broken()
}

fn sound(database: Database) -> Outcome {
    check_pool(&database)
}

/// Two sessions commit records that are both in the log already, so the first flush covers both.
/// Each commit must return ordered after that flush, whichever of them did it.
fn two_commits(is_synced: bool) -> Outcome<Cast> {
    let (witness, database) = witnessed(2)?;
    let sessions = [PageClient::new(database.engine()), PageClient::new(database.engine())];
    sessions.iter().zip(WRITABLE).try_for_each(|(pages, page)| pages.append(page, 1))?;
    witness.forget();
    let [left, right] = sessions.map(|pages| {
        let witness = witness.clone();
        move |_: &Database| {
            if is_synced { pages.commit() } else { pages.write_out() }?;
            witness.rely_on_log(is_synced);
            Ok(())
        }
    });
    Play::new(database).actor("left", left).actor("right", right).check(sound)
}
