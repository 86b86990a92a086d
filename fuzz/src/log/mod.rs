//! A real log and control file, damaged and given good checksums, through recovery, a standby and
//! the log's dump. Whatever opens is then used.

mod record;
mod sealed;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use latchwork::{Database, Error, Index, Inspector, Options, Result};
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_harness::SimDisk;
use latchwork_proptests::{backup, log_end, open_database, open_sender, open_standby, reseed};

use crate::Seen;
use crate::database::{self, Operation, PAGE_BYTES, SEGMENT_BYTES, fixture};
use crate::pages::Change;
use crate::patch::{Number, Patch, pick};
use crate::small_disk::{SmallDisk, WhenFull};
use record::Record;
use sealed::{Control, STREAM_HEADER_BYTES, patch_stream_header, seal};

#[derive(Arbitrary, Debug)]
pub(crate) struct Input {
    route: Route,
    first: Harm,
    operations: [Operation; 2],
    /// How many records follow the last that is harmed. With the highest, all do.
    tail: u8,
    more: Vec<Harm>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Route {
    Recovery,
    StandbyRecovery,
    /// It arrives in two reads, cut here.
    Stream(u16),
    /// With the sender and backup, which also read a log from outside.
    Dump,
}

/// A sort of record or of edit, and then one of those, so that rare sorts get their share.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Choice {
    group: u8,
    member: u8,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Harm {
    /// An edit, or the payload of a record that has none. Either's fields come first.
    Fields(Choice, u8, Patch),
    /// As `Fields`, and redo cannot use an image in its place.
    Edit(Choice, u8, Patch),
    Image(Choice, Change),
    Flags(Choice, u8),
    Address {
        of: Choice,
        is_file: bool,
        patch: Patch,
    },
    AddressOf {
        to: Choice,
        from: Choice,
    },
    AddBlock {
        to: Choice,
        from: Choice,
    },
    Header(Choice, u8, Patch),
    Overwrite {
        to: Choice,
        from: Choice,
    },
    Drop(Choice),
    /// Of the framed log, with no checksum made good.
    Bytes(u16, Patch),
    ControlField(u8, Patch),
    Status(u8, Patch),
    DurableNote(Number),
    StreamHeader(u8, Patch),
}

struct Fixture {
    /// Each as it was before the records.
    primary: SimDisk,
    standby: SimDisk,
    start: u64,
    stream_header: Vec<u8>,
    records: Vec<Record>,
    /// The places of a record and of a block within it.
    groups: Vec<Vec<(usize, usize)>>,
}

/// The ring has its real size, since that bounds what a control file may say.
fn options() -> Options {
    let mut options = database::options().retained_log_bytes(u64::MAX);
    options.storage.tuning.status_ring_bits = Options::default().storage.tuning.status_ring_bits;
    options
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    fixture(|| {
        let disk = SimDisk::default();
        let standby = SimDisk::default();
        let mut connection = open_database(disk.clone(), &options())?.connect();
        database::create_table(&mut connection)?;
        database::insert(&mut connection, 0..22)?;
        connection.begin()?.delete("id", 3)?;
        drop(connection);

        let database = open_database(disk.clone(), &options())?;
        database.sync()?;
        backup(disk.clone(), &standby)?;
        let primary = disk.copy();
        let start = log_end(&database);
        let disk = write_history(database, &disk)?;
        let mut stream = Vec::new();
        open_sender(disk, Some(start))?.send(&mut stream)?;
        let records = Record::split(&stream.split_off(STREAM_HEADER_BYTES));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (place, record) in records.iter().enumerate() {
            for (block, sort) in record.sorts().into_iter().enumerate() {
                groups.entry(sort).or_default().push((place, block));
            }
        }
        let groups = groups.into_values().collect();
        Ok(Fixture { primary, standby, start, stream_header: stream, records, groups })
    })
});

/// Returns the disk as it is at the end.
fn write_history(database: Database, disk: &SimDisk) -> Result<SimDisk> {
    let mut connection = database.connect();
    database::insert(&mut connection, 22..28)?;
    database::churn(&mut connection)?;
    connection.retrying(|it| {
        it.insert("t", (40, 1, "first"))?;
        it.update("id", 40, [("text", "again")])
    })?;
    database::insert(&mut connection, 12..18)?;
    connection.create_index("t", &Index::hash("h").on("a").filter("id < 2"))?;
    connection.create_index("t", &Index::btree("b").on("a").filter("id < 2"))?;
    connection.drop_index("b")?;
    database.checkpoint()?;
    // After a crash, vacuum counts each hash index again.
    let survivor = disk.after_restart();
    drop((connection, database));
    open_database(survivor.clone(), &options())?.connect().vacuum().map(|()| survivor)
}

/// What an input has made of the fixture.
struct Harmed {
    records: Vec<Option<Record>>,
    /// How many it takes to include every harmed one.
    needed: usize,
    control: Control,
    stream_header: Vec<u8>,
}

impl Harmed {
    fn apply(&mut self, harm: Harm, disk: &SmallDisk) -> Option<()> {
        let locate = |it: Choice| *pick(pick(&FIXTURE.groups, it.group).as_slice(), it.member);
        let sound = |choice| (&FIXTURE.records[locate(choice).0], locate(choice).1);
        let choice = match harm {
            Harm::ControlField(word, patch) => {
                self.control.patch_field(word, patch);
                return Some(());
            }
            Harm::Status(at, patch) => {
                patch.apply(&mut self.control.status, at.into());
                return Some(());
            }
            Harm::DurableNote(Number(position)) => {
                disk.write("durable", 0, &seal(&position.to_le_bytes()));
                return Some(());
            }
            Harm::StreamHeader(word, patch) => {
                self.stream_header = patch_stream_header(&self.stream_header, word, patch);
                return Some(());
            }
            Harm::Bytes(..) => return Some(()),
            Harm::Fields(of, ..) | Harm::Edit(of, ..) | Harm::Image(of, _) | Harm::Flags(of, _) => {
                of
            }
            Harm::Address { of, .. } | Harm::Header(of, ..) | Harm::Drop(of) => of,
            Harm::AddressOf { to, .. } | Harm::AddBlock { to, .. } | Harm::Overwrite { to, .. } => {
                to
            }
        };
        let (place, block) = locate(choice);
        self.needed = self.needed.max(place + 1);
        let record = self.records[place].as_mut()?;
        let block_of = |choice| sound(choice).0.blocks.get(sound(choice).1);
        match (harm, record.blocks.get_mut(block)) {
            (Harm::Fields(_, at, patch) | Harm::Edit(_, at, patch), Some(block)) => {
                patch
                    .apply(&mut block.edit, usize::from(if at < 192 { at % 16 } else { at - 176 }));
                block.image.take_if(|_| matches!(harm, Harm::Edit(..)));
            }
            (Harm::Fields(_, at, patch) | Harm::Edit(_, at, patch), None) => {
                patch.apply(&mut record.start, at.into());
            }
            (Harm::Image(_, change), block) => {
                let [front, back] = block?.image.as_mut()?;
                let gap = vec![0; PAGE_BYTES.checked_sub(front.len() + back.len())?];
                *front = change.of_page([&front[..], &gap, back].concat())?;
                back.clear();
            }
            (Harm::Flags(_, bit), block) => block?.flags ^= 1 << (bit % 5),
            (Harm::Address { is_file, patch, .. }, block) => {
                patch.apply_in_place(&mut block?.address[if is_file { 0..4 } else { 4..8 }], 0);
            }
            (Harm::AddressOf { from, .. }, block) => block?.address = block_of(from)?.address,
            (Harm::AddBlock { from, .. }, _) => record.blocks.push(block_of(from)?.clone()),
            (Harm::Header(_, at, patch), _) => patch.apply_in_place(&mut record.header, at.into()),
            (Harm::Overwrite { from, .. }, _) => {
                *record = Record { header: record.header, ..sound(from).0.clone() };
            }
            _ => self.records[place] = None,
        }
        Some(())
    }
}

fn write_log(disk: &SmallDisk, mut log: &[u8]) {
    let mut position = FIXTURE.start;
    while !log.is_empty() {
        let segment = position / SEGMENT_BYTES;
        let offset = position % SEGMENT_BYTES;
        let length = log.len().min((SEGMENT_BYTES - offset) as usize);
        disk.write(&format!("log-{segment:012x}"), offset, &log[..length]);
        position += length as u64;
        log = &log[length..];
    }
}

pub(crate) fn run(input: Input, seen: &mut Seen) {
    let is_primary = matches!(input.route, Route::Recovery | Route::Dump);
    let files = if is_primary { FIXTURE.primary.copy() } else { FIXTURE.standby.copy() };
    reseed(0);
    let mut harmed = Harmed {
        records: FIXTURE.records.iter().cloned().map(Some).collect(),
        needed: 0,
        control: Control::of(&files.peek("control").expect("the fixture has one")),
        stream_header: FIXTURE.stream_header.clone(),
    };
    // The control file may claim larger pages and segments than the fixture has.
    let disk = SmallDisk { files, when_full: WhenFull::Refuse };
    let harms = || [&input.first].into_iter().chain(&input.more);
    if harms().filter_map(|&harm| harmed.apply(harm, &disk)).count() == 0 {
        return;
    }
    let count =
        if input.tail == u8::MAX { usize::MAX } else { harmed.needed + usize::from(input.tail) };
    let mut log = Vec::new();
    harmed.records.iter().take(count).flatten().for_each(|it| it.frame(FIXTURE.start, &mut log));
    for harm in harms() {
        if let Harm::Bytes(at, patch) = *harm {
            patch.apply(&mut log, at.into());
        }
    }
    disk.replace("control", &harmed.control.file());
    if !matches!(input.route, Route::Stream(_)) {
        write_log(&disk, &log);
    }
    let outcome = match input.route {
        Route::Dump => dump(&disk, seen),
        Route::Recovery => {
            open_database(disk.limited(), &options()).and_then(|it| use_up(it, &input, seen))
        }
        Route::StandbyRecovery => follow(disk, None, &input, seen),
        Route::Stream(cut) => {
            let stream = [harmed.stream_header, log].concat();
            let (first, second) = stream.split_at(usize::from(cut) % stream.len());
            follow(disk, Some(&mut first.chain(second)), &input, seen)
        }
    };
    seen.ok(outcome);
}

fn use_up(database: Database, input: &Input, seen: &mut Seen) -> Result<()> {
    seen.note("opened for writing");
    Operation::run_all(&input.operations, &database, seen);
    database.close()
}

fn follow(
    disk: SmallDisk,
    stream: Option<&mut dyn Read>,
    input: &Input,
    seen: &mut Seen,
) -> Result<()> {
    let mut standby = open_standby(disk.limited(), &options())?;
    if let Some(stream) = stream
        && seen.ok(standby.receive(stream)).is_some()
    {
        seen.note("received a stream");
    }
    Operation::run_all(&input.operations[..1], &standby.database(), seen);
    use_up(standby.promote()?, input, seen)
}

fn dump(disk: &SmallDisk, seen: &mut Seen) -> Result<()> {
    let inspector = Inspector::on_disk(Arc::new(disk.limited()), Path::new(""))?;
    inspector.read_log(|entry| {
        if let Some(line) = seen.ok(entry).map(|entry| entry.to_string()) {
            assert!(!line.contains(char::is_control), "{line:?}");
        }
        Ok::<_, Error>(())
    })?;
    seen.note("dumped the log");
    let copy = SmallDisk { files: SimDisk::default(), when_full: WhenFull::Refuse };
    seen.ok(backup(disk.limited(), &copy.limited()));
    open_sender(disk.limited(), None)?.send(&mut std::io::sink()).map(drop)
}
