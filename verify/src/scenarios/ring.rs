//! The ring that holds the log's tail: reserving a place, copying side by side, and going round.

use std::sync::OnceLock;

use latchwork_facade::model::Plain;
use latchwork_harness::{
    Bug, Cast, Checker, DATA_RACE, DEADLOCK, Fault, Outcome, Play, Scenario, Suite, Weakening,
    ensure,
};
use latchwork_storage::buffer::PAGES_RECORD;
use latchwork_storage::page::Lsn;
use latchwork_storage::wal::{HEADER_BYTES, Log, LogCredit, Payload};

use crate::fixture::pages::{PageWorld, WRITABLE};
use crate::fixture::{small_options, unless_disk_failed};
use crate::variants::LOG;

const IMAGES: &str = "images-follow-redo-point";
const WAITED: &str = "flush waited for a copy";
/// The bytes of a ring that has room for one record of these scenarios, and for half of one.
const ONE_RECORD: u64 = 64;
const HALF_A_RECORD: u64 = 32;

pub(super) fn add(suite: &mut Suite) {
    let relaxed = |name, about, label| {
        Bug::new(name, about).weakens(Weakening::Relaxed(label)).only_under(&[Checker::Dpor])
    };
    suite
        .scenario(
            Scenario::new(
                "wal/ring-goes-round",
                "Two writers append to a ring that has room for one record",
                || two_writers(ONE_RECORD),
            )
            .dpor()
            .marks(&[WAITED, "place in the log taken first"]),
        )
        .bug(
            Bug::new("wal/ring-overrun", "A writer copies over log that has not been written out")
                .caught_by("wal/ring-goes-round", DATA_RACE),
        )
        .bug(
            Bug::new(
                "wal/flush-passes-gap",
                "A flush returns although an earlier copy is not done",
            )
            .caught_by("wal/ring-goes-round", DATA_RACE),
        )
        .bug(
            relaxed("wal/link-relaxed", "Seeing a record's link orders nothing", "log link")
                .caught_by("wal/ring-goes-round", DATA_RACE),
        )
        .scenario(
            Scenario::new(
                "wal/ring-in-pieces",
                "A record that is longer than the ring is copied, as another commit syncs",
                || writer_vs_commit(&[]),
            )
            .dpor()
            .marks(&[WAITED, "record copied in pieces"]),
        )
        .bug(
            Bug::new("wal/copy-awaited-under-lock", "A flush holds the lock that a copy needs")
                .caught_by("wal/ring-in-pieces", DEADLOCK),
        )
        .scenario(
            Scenario::new(
                "wal/ring-vs-disk-faults",
                "The disk fails or stops, as a long record is copied and another commit syncs",
                || writer_vs_commit(&[Fault::Stop, Fault::ErrorOnce]),
            )
            .crash(2)
            .focus(&["log link"])
            .marks(&[WAITED, "halted"]),
        )
        .bug(
            Bug::new("wal/piece-taken-as-record", "A sync that ends inside a record is published")
                .caught_by("wal/ring-vs-disk-faults", "recovery-succeeds"),
        )
        .scenario(
            Scenario::new(
                "wal/ring-vs-redo-point",
                "The redo point moves, as two writers reserve places for changes to pages",
                redo_point_vs_writers,
            )
            .dpor()
            .covers(&[LOG])
            .marks(&["place in the log taken first"]),
        )
        .scenario(
            Scenario::new(
                "wal/ring-orders-writers",
                "Whoever appends after a record, or sees the end past it, sees its writer's work",
                writers_in_order,
            )
            .dpor()
            .covers(&[LOG]),
        )
        .bug(
            Bug::new("wal/redo-point-stored-late", "The redo point moves only after its record")
                .caught_by("wal/ring-vs-redo-point", IMAGES),
        )
        .bug(
            relaxed(
                "wal/log-end-relaxed",
                "Reserving a place in the log orders nothing",
                "log end",
            )
            .caught_by("wal/ring-vs-redo-point", IMAGES)
            .caught_by("wal/ring-orders-writers", DATA_RACE),
        );
}

/// Opens a world with a ring of this size, in which the next changes to two pages need no images.
fn with_ring_of(bytes: u64) -> Outcome<PageWorld> {
    let mut options = small_options(2);
    options.storage.tuning.log_buffer_bytes = 0;
    options.storage.tuning.least_log_tail_bytes = bytes;
    let world = PageWorld::open(options)?;
    (0..2).try_for_each(|n| world.commit(&world.pages(), WRITABLE[n], 100 + n as u32))?;
    Ok(world)
}

fn two_writers(ring_bytes: u64) -> Outcome<Cast> {
    let world = with_ring_of(ring_bytes)?;
    let [first, second] = [0, 1].map(|n| {
        let pages = world.pages();
        pages.secure_ahead();
        move |world: &PageWorld| world.write_with(&pages, WRITABLE[n], n as u32)
    });
    Play::new(world).actor("first", first).actor("second", second).check(|world| {
        // This makes both records durable, so recovery must find them whole.
        world.commit(&world.pages(), WRITABLE[0], 2)?;
        world.check_recovery()
    })
}

/// The syncer commits an earlier record, which waits for no piece of the long one. Then it syncs the
/// whole log, which may.
fn writer_vs_commit(faults: &'static [Fault]) -> Outcome<Cast> {
    let world = with_ring_of(HALF_A_RECORD)?;
    let pages = world.pages();
    pages.secure_ahead();
    let earlier = world.pages();
    world.write_with(&earlier, WRITABLE[1], 1)?;
    world.disk.explore_faults(faults);
    Play::new(world)
        .actor("writer", move |world| world.write_with(&pages, WRITABLE[0], 0))
        .actor("syncer", move |world| {
            unless_disk_failed(&world.disk, earlier.commit())?;
            world.sync()
        })
        .check(PageWorld::check_recovery)
}

/// The length of [`record`] in the log.
const RECORD_BYTES: u64 = HEADER_BYTES as u64 + 1;

/// Returns a record that names no page.
fn record() -> Payload<'static> {
    Payload::new(&[PAGES_RECORD])
}

fn log_of(world: &PageWorld) -> &Log {
    &world.database.engine().pool.log
}

fn credit_in(world: &PageWorld) -> latchwork::Result<LogCredit> {
    let mut credit = LogCredit::default();
    log_of(world).secure(&mut credit, RECORD_BYTES as usize).map(|()| credit)
}

/// Each writer sets a plain cell and appends. An actor that finds both records before its own
/// position reads both cells, which is a data race unless the log has ordered it after them.
fn writers_in_order() -> Outcome<Cast> {
    type World = (PageWorld, [Plain; 2]);
    let world = PageWorld::caching(&WRITABLE)?;
    let after_both = Lsn(log_of(&world).end().0 + 2 * RECORD_BYTES);
    let read_if_after_both = move |cells: &[Plain; 2], position: Lsn| {
        cells.iter().filter(|_| position == after_both).for_each(|cell| _ = cell.get());
        Ok(())
    };
    let credits = [(0, credit_in(&world)?), (1, credit_in(&world)?)];
    let [first, second] = credits.map(|(n, mut credit): (usize, _)| {
        move |(world, cells): &World| {
            cells[n].set(1);
            read_if_after_both(cells, log_of(world).append(&mut credit, record()))
        }
    });
    Play::new((world, [(); 2].map(|()| Plain::new("work", 0))))
        .actor("first writer", first)
        .actor("second writer", second)
        .actor("watcher", move |(world, cells)| read_if_after_both(cells, log_of(world).end()))
        .check(|(world, _)| world.check_recovery())
}

/// Each writer's record is built for the old redo point, so it must precede the new one or be
/// refused. If it precedes it, the checkpointer must see the page that the writer has made dirty.
fn redo_point_vs_writers() -> Outcome<Cast> {
    struct Writer {
        dirty_page: Plain,
        end: OnceLock<Lsn>,
    }
    let world = PageWorld::caching(&WRITABLE)?;
    let old = log_of(&world).redo_point();
    let start = log_of(&world).end();
    let credit = || credit_in(&world);
    let [first, second] = [(0, credit()?), (1, credit()?)].map(|(n, mut credit)| {
        move |(world, writers, _): &(PageWorld, [Writer; 2], OnceLock<Lsn>)| {
            let writer: &Writer = &writers[n];
            writer.dirty_page.set(1);
            if let Ok(end) = log_of(world).append_if_current(&mut credit, record(), 0, old) {
                writer.end.get_or_init(|| end);
            }
            Ok(())
        }
    });
    let mut own_credit = credit()?;
    let writers =
        [(); 2].map(|()| Writer { dirty_page: Plain::new("page", 0), end: OnceLock::new() });
    Play::new((world, writers, OnceLock::new()))
        .actor("first writer", first)
        .actor("second writer", second)
        .actor("checkpointer", move |(world, writers, new)| {
            let end = log_of(world).append_redo_point(&mut own_credit, record());
            if end.0 - start.0 == 3 * RECORD_BYTES {
                writers.iter().for_each(|writer| _ = writer.dirty_page.get());
            }
            new.get_or_init(|| end);
            Ok(())
        })
        .check(|(_, writers, new)| {
            let late = writers.iter().find(|writer| writer.end.get() > new.get());
            ensure!(late.is_none(), IMAGES, "a record for the old redo point follows {new:?}");
            Ok(())
        })
}
