//! The worlds that programs start in.
//!
//! A *world* is a value for each of [`SETTINGS`]. It decides the database's options, its indexes,
//! the size of its rows, and its *past*: the earlier work whose dead rows or used transaction ids
//! are still there. `docs/generated.md` lists what each value means.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use latchwork::{Connection, Durability, Index, Options, Query, Table, Type, Value};
use latchwork_facade::model::{self, Unscheduled};
use latchwork_harness::{Draw, Outcome, Setting, SimDisk, World, unobserved};
use latchwork_storage::index::hash::HashShape;

use super::model::{Contents, Padding, Row};
use super::operations::{BY_ID, BY_KEY, INITIAL_IDS, Id, IndexShape, JOBS, Key, NOTES, Op, TABLE};
use super::operations::{Change, Read, Statement, Task, Write};
use super::scripts::Script;
use crate::fixture::shorthand::{back_up, open_database};
use crate::fixture::{TWO_PAUSES_OF_REPLAY, locked, small_options};

/// The first value of each setting is the plain one, to which a failing program is shrunk.
pub(super) const SETTINGS: &[Setting] = &[
    Setting::new("id-index", &["unique-btree", "unique-hash", "btree", "none"]),
    Setting::new(
        "key-index",
        &[
            "none",
            "btree",
            "unique-btree",
            "hash",
            "unique-hash",
            "inverted",
            "partial",
            "expression",
        ],
    ),
    Setting::new("past", &["none", "garbage", "vacuumed", "rollbacks", "wrapping-ids"]),
    Setting::new("values", &["small", "page-filling", "large"]),
    Setting::new("durability", &["buffered", "synced", "written", "mapped"]),
    Setting::new("pool", &["warm", "cold", "cramped"]),
    Setting::new("page", &["1k", "2k"]),
    Setting::new("log", &["roomy", "short-segments", "recycled", "retained"]),
    Setting::new("snapshot", &["none", "held"]),
    Setting::new("connections", &["new", "used"]),
    Setting::new("limits", &["usual", "tiny"]),
    Setting::new("waits", &["endless", "limited"]),
    // How much log space a writer reserves beyond what it needs. With none, the log's files are
    // made at the last moment.
    Setting::new("log-credit", &["ample", "none"]),
    // How the final check gives the log to a new standby: all at once, or as `playback.rs` does.
    Setting::new("playback", &["whole", "beside-readers", "with-restarts"]),
    // Whether the final check examines a database whose log is the same as in an earlier execution.
    // With `examined` it also makes its slower checks: that a caught panic leaves nothing behind,
    // and that deleting every row empties every page.
    Setting::new("repeats", &["examined", "skipped"]),
    // With `tight`, the log keeps a reserve against a full disk, and few files may be open at once.
    Setting::new("disk", &["roomy", "tight"]),
];

/// How many data files, and about how many files of the log, may be open with `disk=tight`.
pub(super) const TIGHT_DATA_FILES: usize = 2;
pub(super) const TIGHT_LOG_FILES: usize = 4;

/// Draws a world for a race between `actors`. The draw favours the values under which operations
/// interact: a unique index, dead rows that no snapshot protects, and full pages. It avoids those
/// that only add steps to the search.
pub(super) fn likely_world(draw: &mut Draw<Op>, actors: &[Script]) -> World {
    /// Each entry is a setting, the chance out of four that it is overridden, and the values from
    /// which the override is drawn.
    const LEANINGS: [(&str, usize, &[&str]); 6] = [
        ("id-index", 2, &["unique-btree", "unique-hash"]),
        ("past", 2, &["garbage"]),
        ("snapshot", 2, &["none"]),
        ("values", 2, &["small", "page-filling"]),
        ("pool", 3, &["warm"]),
        ("log", 3, &["roomy"]),
    ];
    let mut world = draw.random_world();
    for (setting, chance, values) in LEANINGS {
        if draw.below(4) < chance {
            world = world.with(setting, values[draw.below(values.len())]);
        }
    }
    // Some operations have nothing to do in most worlds, so usually give them what they need.
    for op in actors.iter().flatten() {
        let needs: &[_] = match op {
            Op::Do(Task::Vacuum | Task::VacuumStep) => &[("past", "garbage"), ("snapshot", "none")],
            Op::Do(Task::CheckpointStep) => &[("log", "recycled")],
            Op::Run(Statement::Read(Read::Range(..) | Read::FirstFrom(_) | Read::LastUpTo(_))) => {
                &[("id-index", "unique-btree")]
            }
            Op::Run(Statement::Write(Write::Set(_, Change::Padding))) => {
                &[("values", "page-filling")]
            }
            _ => &[],
        };
        if !needs.is_empty() && draw.below(4) < 3 {
            world = needs.iter().fold(world, |world, (setting, value)| world.with(setting, value));
        }
    }
    // A change of definition already takes many steps, so leave out the values that add more. The
    // histories run it in those worlds.
    let defines = |op: &Op| matches!(op, Op::Run(Statement::Define(_)) | Op::Do(Task::Compact));
    if actors.iter().flatten().any(defines) {
        world = world.with("pool", "warm").with("log", "roomy");
        if world.get("values") == "large" {
            world = world.with("values", "page-filling");
        }
    }
    let checkpoints = |op: &Op| matches!(op, Op::Do(Task::Checkpoint | Task::CheckpointStep));
    if !actors.iter().flatten().any(checkpoints) {
        world = world.with("log-credit", "ample");
    }
    // Opening and closing files would add many steps. The histories and the faults have them.
    world = world.with("disk", "roomy");
    // A wait that can time out would hide a lost wake-up, and would multiply the schedules.
    world.with("waits", "endless").with("playback", "whole").with("repeats", "skipped")
}

/// With `past=wrapping-ids`, the ring that records which transactions aborted has only 2^5 = 32
/// places, so that a program soon reuses them.
pub(super) const WRAPPING_RING_BITS: u32 = 5;
/// The rows that a world's past inserts, and then deletes or rolls back. Their index entries fill
/// whole leaves on both sides of row 50.
const FORMER_IDS: [Id; 10] = [41, 42, 43, 44, 52, 53, 54, 55, 60, 62];

/// The main table's indexes and the sizes of rows in one world. It translates between the model's
/// rows and statements and the kernel's; see also `statements.rs` and `dump.rs`.
#[derive(Clone, Copy)]
pub(super) struct WorldLayout {
    pub id_index: Option<IndexShape>,
    pub key_index: Option<IndexShape>,
    /// The length of each variant of [`Padding`], in the order of their declaration.
    padding_bytes: [usize; 3],
}

fn shape_named(name: &str) -> Option<IndexShape> {
    Some(match name {
        "btree" => IndexShape::BTree,
        "unique-btree" => IndexShape::UniqueBTree,
        "hash" => IndexShape::Hash,
        "unique-hash" => IndexShape::UniqueHash,
        "inverted" => IndexShape::Inverted,
        "partial" => IndexShape::Partial,
        "expression" => IndexShape::Expression,
        _ => return None,
    })
}

fn page_bytes(world: &World) -> usize {
    if world.get("page") == "1k" { 1024 } else { 2048 }
}

/// Returns the size of a log segment. A statement logs a few pages, so it crosses the end of a
/// short segment about half of the time. Only a segment that is longer than the reserve can need a
/// continuation, so a recycled log on a tight disk has long ones.
fn segment_bytes(world: &World) -> u64 {
    let can_continue = world.get("log") == "recycled" && world.get("disk") == "tight";
    if world.get("log") == "roomy" || can_continue { 64 << 10 } else { 4 << 10 }
}

impl WorldLayout {
    fn of(world: &World) -> Self {
        let page = page_bytes(world);
        // A row that is longer than a quarter of a page is stored out of line.
        let (usual, grown) = match world.get("values") {
            "small" => (0, page / 5),
            "page-filling" => (page / 6, page / 5),
            _ => (page / 3, page * 3 / 2),
        };
        Self {
            id_index: shape_named(world.get("id-index")),
            key_index: shape_named(world.get("key-index")),
            padding_bytes: [usual, grown, page * CRAMPED_FRAMES],
        }
    }

    /// Returns the bytes that stand for `padding`. They are pseudo-random, so that they do not
    /// compress, and depend only on their length, so that a reader can verify them.
    pub(super) fn bytes_of(&self, padding: Padding) -> Vec<u8> {
        let mut bytes = vec![0; self.padding_bytes[padding as usize]];
        fastrand::Rng::with_seed(bytes.len() as u64).fill(&mut bytes);
        bytes
    }

    /// The inverse of [`Self::bytes_of`]. Returns `None` for bytes that no program writes.
    pub(super) fn padding_of(&self, bytes: &[u8]) -> Option<Padding> {
        [Padding::Usual, Padding::Grown, Padding::Ballast].into_iter().find(|&padding| {
            self.padding_bytes[padding as usize] == bytes.len() && self.bytes_of(padding) == bytes
        })
    }

    pub(super) fn values_of(&self, row: Row) -> Vec<Value> {
        let key = row.key.map(key_text);
        vec![row.id.into(), key.into(), row.value.into(), self.bytes_of(row.padding).into()]
    }

    fn indexes(&self) -> Vec<(&'static str, IndexShape)> {
        let by_id = self.id_index.map(|shape| (BY_ID, shape));
        by_id.into_iter().chain(self.key_index.map(|shape| (BY_KEY, shape))).collect()
    }
}

pub(super) fn key_text(key: Key) -> String {
    format!("k{key}")
}

pub(super) fn table_named(name: &str) -> Table {
    let table = Table::new(name);
    let table =
        if name == JOBS { table.generated("id") } else { table.required("id", Type::Integer) };
    let table = table.column("key", Type::Text).required("value", Type::Integer);
    let table = if name == JOBS { table.with_default(0) } else { table };
    table.required("padding", Type::Bytes)
}

pub(super) fn index_named(name: &str, shape: IndexShape) -> Index {
    let column = if name == BY_ID { "id" } else { "key" };
    let index = match shape {
        IndexShape::BTree | IndexShape::UniqueBTree => Index::btree(name).on(column),
        IndexShape::Hash | IndexShape::UniqueHash => Index::hash(name).on(column),
        IndexShape::Inverted => Index::inverted(name).on("ARRAY[key]"),
        IndexShape::Partial => Index::btree(name).on(column).filter("value = 0"),
        IndexShape::Expression => Index::btree(name).on("upper(key)").include("value"),
        IndexShape::Covering => Index::btree(name).on(column).include("value"),
    };
    if shape.is_unique() { index.unique() } else { index }
}

/// The number of frames in the buffer pool with `pool=cramped`.
const CRAMPED_FRAMES: usize = 12;

fn options_of(world: &World) -> Options {
    let frames = if world.get("pool") == "cramped" { CRAMPED_FRAMES } else { 96 };
    let mut options = small_options(frames).page_size(page_bytes(world));
    options = match world.get("durability") {
        "buffered" => options.durability(Durability::Buffered),
        "synced" => options.durability(Durability::Synced),
        level => options.durability(Durability::Written).mapped_log(level == "mapped"),
    };
    let log = world.get("log");
    let retained = if log == "recycled" { 0 } else { u64::MAX };
    options = options.log_segment_bytes(segment_bytes(world)).retained_log_bytes(retained);
    if matches!(log, "recycled" | "retained") {
        options = options.checkpoint_bytes(12 << 10);
    }
    if world.get("waits") == "limited" {
        options = options.lock_timeout(Duration::from_secs(30)).replay_wait(TWO_PAUSES_OF_REPLAY);
        // A solo replays in the set-up, which cannot start a thread.
        options.replay_thread = false;
    }
    let tuning = &mut options.storage.tuning;
    let tables = &mut options.tables;
    // A page holds two entries and a split is due at three for each bucket, so a bucket gains an
    // overflow page before it splits.
    let shape = HashShape::new(75, 1);
    tables.hash_shape =
        Some(HashShape { entries_per_page: 2, ffactor: Some(3), extension: 1, ..shape });
    tables.min_garbage = 1;
    tables.margin_rows = 0;
    tables.rows_in_index_order = 2;
    tables.rejections_before_scan = 0;
    tables.ids_per_reservation = 2;
    if world.get("log-credit") == "none" {
        tuning.log_credit_bytes = 0;
        tuning.log_growth_bytes = 1 << 10;
    }
    if world.get("disk") == "tight" {
        tuning.log_reserve_pages = 12;
        tuning.open_data_files = TIGHT_DATA_FILES;
        tuning.open_log_files = TIGHT_LOG_FILES;
    }
    if world.get("past") == "wrapping-ids" {
        tuning.status_ring_bits = WRAPPING_RING_BITS;
    }
    if world.get("limits") == "tiny" {
        tables.sort_bytes = 0;
        tables.order_bytes = 200;
        tables.dead_run = 1;
        tables.first_entries = 1;
        tuning.key_set_bytes = 0;
        tuning.history_bytes = 0;
        tables.conflicts_before_reserving = 1;
        tuning.log_buffer_bytes = 4 << 10;
        tables.searches_per_cached_node = 0;
    }
    options
}

/// A world's initial database, closed. It is built once for a program, and its disk is copied for
/// each execution.
pub(super) struct WorldImage {
    pub world: World,
    pub layout: WorldLayout,
    pub options: Options,
    pub disk: SimDisk,
    /// A backup of `disk`, for standbys to start from.
    pub backup: SimDisk,
    /// The model's state for what `disk` holds.
    pub contents: Arc<Contents>,
}

impl WorldImage {
    /// Returns the image of `world`. The latest one is cached, since a job runs all the executions
    /// of one program before the next.
    pub(super) fn of(world: &World) -> Outcome<Arc<Self>> {
        static LATEST: Mutex<Option<Arc<WorldImage>>> = Mutex::new(None);
        let mut latest = locked(&LATEST);
        if let Some(image) = latest.as_ref().filter(|image| image.world == *world) {
            return Ok(Arc::clone(image));
        }
        Ok(Arc::clone(latest.insert(Arc::new(unobserved(|| Self::build(world))?))))
    }

    fn build(world: &World) -> Outcome<Self> {
        // Start the random numbers afresh for each image. A replay builds only the failing
        // program's world, and must get the same image as the job that had built others first.
        let series = RefCell::new(fastrand::Rng::with_seed(0));
        let random = Box::new(move || series.borrow_mut().u64(..));
        model::install(Some(Rc::new(Unscheduled { who: "a fixture", bug: None, random })));

        let layout = WorldLayout::of(world);
        let options = options_of(world);
        let rows = INITIAL_IDS.map(Row::new);
        let ballast = Row { padding: Padding::Ballast, ..Row::new(0) };
        let notes = Vec::from_iter((world.get("pool") == "cramped").then_some(ballast));

        let disk = SimDisk::default();
        let database =
            open_database(disk.clone(), &options.clone().auto_vacuum(false).retained_log_bytes(0))?;
        let mut connection = database.connect();
        let mut transaction = connection.begin_exclusive()?;
        transaction.create_table(&table_named(TABLE))?;
        transaction.insert_all(TABLE, rows.map(|row| layout.values_of(row)))?;
        for (name, shape) in layout.indexes() {
            transaction.create_index(TABLE, &index_named(name, shape))?;
        }
        transaction.create_table(&table_named(NOTES))?;
        transaction.insert_all(NOTES, notes.iter().map(|&row| layout.values_of(row)))?;
        transaction.commit()?;
        create_past(world.get("past"), &layout, &mut connection)?;
        drop(connection);
        database.close()?;

        let backup = SimDisk::default();
        back_up(disk.clone(), &backup)?;
        let contents = Contents::default().with_table(TABLE, layout.indexes(), &rows).with_table(
            NOTES,
            Vec::new(),
            &notes,
        );
        Ok(Self { world: world.clone(), layout, options, disk, backup, contents: contents.into() })
    }

    /// Whether the world has this value for the setting.
    pub(super) fn is(&self, setting: &str, value: &str) -> bool {
        self.world.get(setting) == value
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        segment_bytes(&self.world)
    }

    /// Sets up the part of the world that lives in memory, and so cannot be kept on the image's
    /// disk. It is called on each execution's database, once that is open.
    pub(super) fn prepare(&self, connection: &mut Connection) -> latchwork::Result<()> {
        if self.is("past", "wrapping-ids") {
            // The past has filled the status ring with aborted transactions. Vacuum frees their
            // places, which the next transaction ids then reuse.
            connection.vacuum()?;
        }
        if self.is("pool", "warm") {
            // Gathering statistics reads the pages into the pool.
            connection.stats()?;
        }
        Ok(())
    }
}

/// Does the earlier work that the setting `past` names. Every past leaves the same visible rows.
fn create_past(
    past: &str,
    layout: &WorldLayout,
    connection: &mut Connection,
) -> latchwork::Result<()> {
    let former_rows = || FORMER_IDS.map(|id| layout.values_of(Row::new(id)));
    let row_50 = Query::new(TABLE).filter("id = 50");
    match past {
        "garbage" | "vacuumed" => {
            connection.retrying(|it| it.insert_all(TABLE, former_rows()))?;
            for value in ["value = 1", "value = 0"] {
                connection.retrying(|it| it.update_where(&row_50, [value]))?;
            }
            let former = Query::new(TABLE).filter("id = ANY($1)").bind(Vec::from(FORMER_IDS));
            connection.retrying(|it| it.delete_where(&former))?;
            if past == "vacuumed" {
                connection.vacuum()?;
            }
        }
        "rollbacks" => {
            // Dropping the transaction rolls it back.
            let mut transaction = connection.begin()?;
            transaction.insert_all(TABLE, former_rows())?;
            transaction.update_where(&row_50, ["value = 1"])?;
            transaction.delete_where(&Query::new(TABLE).filter("id >= 50"))?;
        }
        "wrapping-ids" => {
            connection.vacuum()?;
            for _ in 1..1 << WRAPPING_RING_BITS {
                connection.begin()?.insert(NOTES, layout.values_of(Row::new(1)))?;
            }
        }
        _ => {}
    }
    Ok(())
}
