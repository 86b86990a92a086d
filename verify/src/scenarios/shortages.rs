//! Closing data files to save descriptors, and taking space from the log on a full disk.

use latchwork::{Database, Error, Query};
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::{
    Broken, Bug, Cast, Fault, Outcome, Play, Scenario, SimDisk, Suite, ensure,
};

use crate::fixture::isolation::TableOp;
use crate::fixture::pages::{PAGES_PER_FILE, Page, PageWorld, WRITABLE};
use crate::fixture::shorthand::{log_end, open_database};
use crate::fixture::table::{self, TABLE, TableLayout};
use crate::fixture::{OrBroken, small_options};

const LOST_WRITE: &str = "buffer/read-vs-lost-write";
const LOST_FIRST_WRITE: &str = "buffer/read-vs-lost-first-write";
const NEW_PAGE: Page = (1, PAGES_PER_FILE);

pub(super) fn add(suite: &mut Suite) {
    suite
        .scenario(
            Scenario::new(
                "buffer/close-vs-checkpoint",
                "A written file is closed during a checkpoint, as the system fails to write it back",
                close_vs_checkpoint,
            )
            .dfs(2)
            .marks(&["data file closed"]),
        )
        .bug(
            Bug::new("buffer/closed-without-a-sync", "A file with unsynced pages is just closed")
                .caught_by("buffer/close-vs-checkpoint", "acknowledged-work-survives"),
        )
        .bug(
            Bug::new(
                "buffer/failed-close-overlooked",
                "A checkpoint completes although another thread has failed to sync a file",
            )
            .caught_by("buffer/close-vs-checkpoint", "acknowledged-work-survives"),
        )
        .scenario(
            Scenario::new(
                LOST_WRITE,
                "A page is read after the system has dropped its write, as a sync finds that out",
                || read_vs_lost_write(WRITABLE[0]),
            )
            .dfs(2)
            .marks(&["lost write noticed"]),
        )
        .scenario(
            Scenario::new(
                LOST_FIRST_WRITE,
                "The same, for a page that has never been on the disk",
                || read_vs_lost_write(NEW_PAGE),
            )
            .dfs(2)
            .marks(&["lost write noticed"]),
        )
        .bug(
            Bug::new("buffer/lost-first-write-taken-as-blank", "A lost page passes for a blank one")
                .caught_by(LOST_FIRST_WRITE, "write-is-kept"),
        )
        .bug(
            Bug::new("buffer/lost-write-unnoticed", "A page is trusted until a sync has failed")
                .caught_by(LOST_WRITE, "write-is-kept"),
        )
        .bug(
            Bug::new("buffer/lost-write-read-ahead", "Reading ahead overlooks a lost write")
                .caught_by(LOST_WRITE, "write-is-kept"),
        )
        .bug(
            Bug::new(
                "buffer/writes-forgotten-before-sync",
                "A page is trusted once its sync has begun",
            )
            .caught_by(LOST_WRITE, "write-is-kept"),
        )
        .scenario(
            Scenario::new(
                "wal/full-disk-vs-commits",
                "A data file takes the end of the log's file as a writer is promised room in it",
                cut_vs_commit,
            )
            .dfs(2)
            .marks(&["log file cut short"]),
        )
        .bug(
            Bug::new("wal/cut-room-promised", "Room in the log's file outlives the file's end")
                .caught_by("wal/full-disk-vs-commits", "further-writes-work"),
        )
        .scenario(
            Scenario::new(
                "wal/room-after-filling",
                "A table grows until the disk is full, and then its rows are deleted beside a checkpoint",
                fill_and_empty,
            )
            .random(4)
            .marks(&["log continued in a spare"]),
        )
        .bug(
            Bug::new("wal/data-takes-the-reserve", "A table grows into the log's last spare files")
                .caught_by("wal/room-after-filling", "room-can-be-made"),
        );
}

/// Only one data file may be open, so reading the second closes the first, which has an unsynced
/// page. A sync through another handle stands for the system's own write-back: its failure drops the
/// page, and only the handles that are open then hear of it.
fn close_vs_checkpoint() -> Outcome<Cast> {
    let mut options = small_options(1);
    options.storage.tuning.open_data_files = 1;
    let world = PageWorld::open(options)?;
    world.commit(&world.pages(), WRITABLE[0], 7)?;
    world.read(WRITABLE[1])?;
    let system = world.disk.open("data-1", Mode::Read)?;
    Play::new(world)
        .actor("reader", |world| world.read((2, 0)))
        .actor("checkpointer", PageWorld::checkpoint)
        .actor("system", move |world| {
            world.disk.inject(Fault::SyncErrorEvicts, 0);
            // Whichever sync comes first fails. The database must notice, or have lost nothing.
            let _ = system.sync();
            Ok(())
        })
        .check(|world| {
            world.disk.forget_faults();
            world.check_recovery()
        })
}

/// The page has left the pool, and the system has failed to write it back. The reader may be told that
/// the database has halted, but must not get the older version, nor be told that the page is blank.
fn read_vs_lost_write(page: Page) -> Outcome<Cast> {
    let mut options = small_options(2);
    options.storage.tuning.read_ahead_pages = Some(2);
    let world = PageWorld::open(options)?;
    if page == NEW_PAGE {
        let pages = world.pages();
        pages.create(page).and_then(|()| pages.append(page, 7))?;
    } else {
        world.commit(&world.pages(), page, 7)?;
    }
    (0..PAGES_PER_FILE).try_for_each(|number| world.read((2, number)))?;
    world.disk.inject(Fault::SyncErrorEvicts, 0);
    let _ = world.disk.open("data-1", Mode::Read)?.sync();
    Play::new(world)
        .actor("reader", move |world| {
            let pages = world.pages();
            pages.read_ahead(page, 2);
            let read = pages.values(page);
            let is_right = match &read {
                Ok(values) => values.contains(&7),
                Err(error) => matches!(error, Error::Halted { .. }),
            };
            ensure!(is_right, "write-is-kept", "7 was written, and the read gives {read:?}");
            Ok(())
        })
        .actor("checkpointer", PageWorld::checkpoint)
        .check(|world| {
            world.disk.forget_faults();
            world.check_recovery()
        })
}

/// The log's file has grown far ahead, and the disk is full. Afterwards, with the disk full again, the
/// log must get past the place where the file was cut, and round its reserve.
fn cut_vs_commit() -> Outcome<Cast> {
    const LAPS_BYTES: u64 = 16 << 10;
    let mut options = small_options(4).log_segment_bytes(64 << 10);
    let tuning = &mut options.storage.tuning;
    tuning.log_reserve_pages = 4;
    tuning.log_growth_bytes = 1 << 10;
    tuning.log_credit_bytes = 0;
    let world = PageWorld::open(options)?;
    write_log(&world, LAPS_BYTES / 2).or_broken()?;
    world.database.engine().grow_log_step()?;
    world.disk.set_capacity(Some(world.disk.used_bytes()));
    Play::new(world)
        .actor("extender", |world| world.pages().create((2, PAGES_PER_FILE)).or_broken())
        .actor("writer", |world| world.commit(&world.pages(), WRITABLE[0], 7))
        .check(|world| {
            world.disk.set_capacity(Some(world.disk.used_bytes()));
            let written = write_log(&world, LAPS_BYTES).and_then(|()| world.database.sync());
            written.map_err(|error| Broken::new("further-writes-work", error))?;
            let is_recycled = world.disk.peek("log-000000000000").is_none();
            ensure!(is_recycled, "room-can-be-made", "the log's first file is still there");
            world.commit(&world.pages(), WRITABLE[1], 8)?;
            world.disk.forget_faults();
            world.check_recovery()
        })
}

/// Rows are inserted until the disk refuses them, so the table has had all the space that the log
/// could do without. Deleting them all must still find room.
fn fill_and_empty() -> Outcome<Cast> {
    let mut options = table::options(48).log_segment_bytes(64 << 10).retained_log_bytes(0);
    options.tables.items_per_node = 100;
    let tuning = &mut options.storage.tuning;
    tuning.log_reserve_pages = 12;
    // The log's file has no room of its own left when the disk fills.
    tuning.log_growth_bytes = 256;
    tuning.log_credit_bytes = 0;
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &options)?;
    TableLayout::TWO_ROWS.create(&mut database.connect())?;
    disk.set_capacity(Some(disk.used_bytes() + (48 << 10)));
    let has_room = |outcome: latchwork::Result<()>| {
        outcome.map_err(|error| Broken::new("room-can-be-made", error))
    };
    Play::new(database)
        .actor("writer", move |database| {
            fill(database).or_broken()?;
            // Another program takes whatever was too little for the table.
            disk.set_capacity(Some(disk.used_bytes()));
            // After this, deleting the rows logs an image of each page.
            has_room(database.checkpoint())?;
            let all = Query::new(TABLE);
            has_room(database.connect().retrying(|it| it.delete_where(&all).map(drop)))
        })
        .actor("checkpointer", move |database| has_room(database.checkpoint()))
        .check(move |database| {
            let mut connection = database.connect();
            has_room(connection.vacuum().and_then(|()| database.checkpoint()))?;
            has_room(table::commit(&mut connection, &[TableOp::Insert(1)]))?;
            let ids = Vec::from_iter(table::audit(&database)?.into_keys());
            ensure!(ids == [1], "transactions-atomic", "the rows are {ids:?}");
            Ok(())
        })
}

/// Inserts rows until the disk has refused several.
fn fill(database: &Database) -> latchwork::Result<()> {
    let mut connection = database.connect();
    let mut padding = vec![0; 200];
    fastrand::Rng::with_seed(0).fill(&mut padding);
    let (mut id, mut refusals) = (3, 0);
    while refusals < 4 {
        match connection.retrying(|it| it.insert(TABLE, (id, id, 0, &padding[..]))) {
            Err(Error::DiskFull { .. }) => refusals += 1,
            inserted => inserted?,
        }
        id += 1;
    }
    Ok(())
}

/// Logs about `bytes`, by formatting one page over and over.
fn write_log(world: &PageWorld, bytes: u64) -> latchwork::Result<()> {
    let pages = world.pages();
    let end = log_end(&world.database) + bytes;
    while log_end(&world.database) < end {
        world.database.engine().before_write()?;
        pages.create((2, 0))?;
    }
    Ok(())
}
