//! Salvaging databases with every kind of damage.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use latchwork::{Error, Inspector, Loss, Salvage};

use super::*;

const SEGMENT_BYTES: u64 = 16 << 10;
/// The value of every row that was never committed.
const NEVER: i64 = -1;
const ROWS_FILE: &str = "data-2";
const LARGE_VALUES_FILE: &str = "data-3";
const INDEX_FILE: &str = "data-4";

type Files = BTreeMap<String, Vec<u8>>;
type Pairs = BTreeSet<(i64, i64)>;
type Harm = fn(&mut Files);

/// A database whose work spans a checkpoint, and has rollbacks and an unfinished transaction in it.
struct Specimen {
    crashed: Files,
    closed: Files,
    rows: Pairs,
    /// Every version that has ever been committed.
    history: Pairs,
    /// The records after the checkpoint, with what each does.
    records: Vec<(Range<u64>, String)>,
}

fn note_for(id: i64) -> String {
    let mut random = fastrand::Rng::with_seed(id as u64);
    std::iter::repeat_with(|| random.alphabetic())
        .take(if id % 50 == 7 { 600 } else { 8 })
        .collect()
}

fn files_in(directory: impl AsRef<Path>) -> Files {
    let files = std::fs::read_dir(directory).unwrap().map(Result::unwrap);
    files
        .map(|it| (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap()))
        .collect()
}

fn directory_of(files: &Files) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(directory.path().join(name), bytes).unwrap();
    }
    directory
}

static SPECIMEN: LazyLock<Specimen> = LazyLock::new(|| {
    let mut options = small().log_segment_bytes(SEGMENT_BYTES).consistency_checking(false);
    options.background_threads = false;
    let (directory, database) = open(&options);
    let [mut connection, mut unfinished] = [(); 2].map(|()| database.connect());
    let table = Table::new("test").required("id", Type::Integer).column("value", Type::Integer);
    connection.create_table(&table.required("note", Type::Text)).unwrap();
    connection.create_index("test", &Index::btree("by_id").on("id").unique()).unwrap();
    let row = |id: i64, value: i64| (id, value, note_for(id));
    connection.retrying(|it| it.insert_all("test", (0..300).map(|id| row(id, 0)))).unwrap();
    connection.begin().unwrap().insert("test", row(900, NEVER)).unwrap();
    database.checkpoint().unwrap();
    let mut history = Pairs::from_iter(contents(&mut connection));

    for step in 1..=120 {
        if step == 60 {
            connection.vacuum().unwrap();
            let mut transaction = unfinished.begin().unwrap();
            transaction.insert("test", row(901, NEVER)).unwrap();
            std::mem::forget(transaction);
        }
        let mut transaction = connection.begin().unwrap();
        match step % 6 {
            0 => transaction.update("by_id", step, [("value", NEVER)]).map(drop),
            1 => transaction.delete("by_id", 100 + step).map(drop),
            2 | 3 => transaction.insert("test", row(300 + step, step)),
            _ => transaction.update("by_id", step * 7 % 40, [("value", step)]).map(drop),
        }
        .unwrap();
        if step % 6 == 0 {
            transaction.rollback()
        } else {
            transaction.commit().unwrap()
        }
        history.extend(contents(&mut connection));
    }
    database.sync().unwrap();
    let crashed = files_in(&directory);
    let mut records = Vec::new();
    let listed = Inspector::open(&directory).unwrap().read_log(|entry| {
        let entry = entry.unwrap();
        records
            .push((entry.position()..entry.position() + entry.bytes() as u64, entry.to_string()));
        if entry.to_string() == "checkpoint" {
            records.clear();
        }
        Ok::<_, Error>(())
    });
    listed.unwrap();
    let rows = Pairs::from_iter(contents(&mut connection));
    drop((connection, unfinished));
    database.close().unwrap();
    Specimen { crashed, closed: files_in(&directory), rows, history, records }
});

/// A salvaged copy of the specimen.
struct Salvaged {
    report: Salvage,
    rows: Pairs,
    aside: Pairs,
    connection: Connection,
    _directory: TempDir,
}

impl Salvaged {
    /// Salvages `files` once `damage` has changed them, and checks what holds whatever the damage.
    fn from(files: &Files, damage: impl FnOnce(&mut Files)) -> Self {
        let mut files = files.clone();
        damage(&mut files);
        let source = directory_of(&files);
        let directory = tempfile::tempdir().unwrap();
        let report = latchwork::salvage(&source, &directory).unwrap();
        assert!(files_in(&source) == files, "the source has changed");

        let mut connection = Database::open(&directory, &small()).unwrap().connect();
        assert_eq!(connection.check().unwrap(), []);
        let transaction = connection.begin().unwrap();
        let read = |table: Option<&String>, is_sound: bool| {
            let rows = table.into_iter().flat_map(|it| transaction.query(&Query::new(it)).unwrap());
            let pair = |row: latchwork::Result<latchwork::Row>| match &row.unwrap().into_values()[..]
            {
                [Value::Integer(id), Value::Integer(value), note] => {
                    assert!(!is_sound || *note == Value::Text(note_for(*id)), "{id}: {note:?}");
                    Some((*id, *value))
                }
                other => is_sound.then(|| panic!("{other:?}")),
            };
            Pairs::from_iter(rows.filter_map(pair))
        };
        let table = report.tables.first();
        let rows = read(table.map(|table| &table.name), true);
        let aside = read(table.and_then(|table| table.aside.as_ref()), false);
        drop(transaction);
        assert_eq!(rows.len() as u64, table.map_or(0, |table| table.rows));
        assert!(rows == SPECIMEN.rows || !report.losses.is_empty(), "a loss is not reported");
        let may_guess = |loss: &Loss| matches!(loss, Loss::Control { has_lost_outcomes: true, .. });
        let invented = Vec::from_iter(rows.difference(&SPECIMEN.history));
        assert!(invented.is_empty() || report.losses.iter().any(may_guess), "{invented:?}");
        Self { report, rows, aside, connection, _directory: directory }
    }

    /// The committed rows that are neither in the table nor set aside.
    fn missing(&self) -> Pairs {
        &(&SPECIMEN.rows - &self.rows) - &self.aside
    }

    #[track_caller]
    fn assert_says(&self, words: &str) {
        let said = Vec::from_iter(self.report.losses.iter().map(Loss::to_string)).join("\n");
        assert!(said.contains(words), "{words:?} is not in:\n{said}");
    }
}

fn flip(files: &mut Files, name: &str, offset: usize) {
    files.get_mut(name).unwrap()[offset] ^= 0x55;
}

fn flip_in_log(files: &mut Files, position: u64) {
    let name = format!("log-{:012x}", position / SEGMENT_BYTES);
    flip(files, &name, (position % SEGMENT_BYTES) as usize);
}

fn remove_log(files: &mut Files) {
    files.retain(|name, _| !name.starts_with("log-"));
}

#[test]
fn damage_that_costs_nothing_leaves_an_exact_copy() {
    let harmless: [(&Files, Harm); 7] = [
        (&SPECIMEN.crashed, |_| {}),
        (&SPECIMEN.closed, |_| {}),
        (&SPECIMEN.closed, remove_log),
        (&SPECIMEN.closed, |files| flip_in_log(files, SPECIMEN.records.last().unwrap().0.start)),
        (&SPECIMEN.closed, |files| drop(files.remove(INDEX_FILE))),
        (&SPECIMEN.crashed, |files| flip(files, INDEX_FILE, 1500)),
        // The log has an image of this page.
        (&SPECIMEN.crashed, |files| flip(files, ROWS_FILE, 2000)),
    ];
    for (files, damage) in harmless {
        let mut salvaged = Salvaged::from(files, damage);
        assert_eq!(salvaged.report.losses, []);
        let indexes = salvaged.connection.begin().unwrap().indexes("test").unwrap();
        assert_eq!(indexes, [Index::btree("by_id").on("id").unique()]);
    }
}

#[test]
fn a_bad_byte_in_the_log_costs_at_most_the_change_in_its_record() {
    let mut kinds = BTreeSet::new();
    for (n, (record, what)) in SPECIMEN.records.iter().enumerate().step_by(7) {
        // In turn its length, its checksum and its last byte.
        let position = [record.start, record.start + 5, record.end - 1][n % 3];
        let salvaged = Salvaged::from(&SPECIMEN.crashed, |files| flip_in_log(files, position));
        let losses = &salvaged.report.losses;
        assert!(
            matches!(&losses[0], Loss::Log { positions, .. } if positions == record),
            "{losses:?}"
        );
        let may_lose = usize::from(what.contains(ROWS_FILE) || what.contains(LARGE_VALUES_FILE));
        assert!(salvaged.missing().len() <= may_lose, "{what}: {:?}", salvaged.missing());
        assert!(salvaged.rows.symmetric_difference(&SPECIMEN.rows).count() <= 2, "{what}");
        kinds.extend(
            losses.iter().map(|it| format!("{it:?}").split(' ').next().unwrap().to_owned()),
        );
    }
    assert!(["Log", "Outcomes", "Pages"].iter().all(|&kind| kinds.contains(kind)), "{kinds:?}");
}

#[test]
fn an_opening_that_meets_damage_points_to_salvage() {
    let damages: [Harm; 3] = [
        |files| flip_in_log(files, SPECIMEN.records[9].0.start + 5),
        |files| flip(files, "control", 30),
        |files| drop(files.remove("control")),
    ];
    for damage in damages {
        let mut files = SPECIMEN.crashed.clone();
        damage(&mut files);
        let directory = directory_of(&files);
        assert_fails(Database::open(&directory, &small()), "`latchwork salvage`");
        assert_fails(Database::open_read_only(&directory, &small()), "`latchwork salvage`");
    }
}

#[test]
fn the_rows_of_a_lost_commit_are_set_aside() {
    let (commit, _) = SPECIMEN.records.iter().rfind(|it| it.1.starts_with("commit")).unwrap();
    let salvaged = Salvaged::from(&SPECIMEN.crashed, |files| flip_in_log(files, commit.end - 1));
    // It is the last update. The unfinished transaction might have committed there too.
    assert_eq!(salvaged.aside, Pairs::from([(119 * 7 % 40, 119), (901, NEVER)]));
    salvaged.assert_says("the table has 1, and 2 are set aside");
}

#[test]
fn a_lost_change_that_doubles_a_key_leaves_its_index_not_unique() {
    let is_update = |what: &str| what.contains(ROWS_FILE) && what.contains("delete");
    let doubled = SPECIMEN.records.iter().filter(|it| is_update(&it.1)).find_map(|(record, _)| {
        let salvaged =
            Salvaged::from(&SPECIMEN.crashed, |files| flip_in_log(files, record.end - 1));
        let ids = BTreeSet::from_iter(salvaged.rows.iter().map(|row| row.0));
        (ids.len() < salvaged.rows.len()).then_some(salvaged)
    });
    let mut doubled = doubled.expect("some update moves its row to another page");
    doubled.assert_says("index \"by_id\" is no longer unique");
    assert!(!doubled.connection.begin().unwrap().indexes("test").unwrap()[0].is_unique);
}

#[test]
fn lost_log_files_leave_what_the_checkpoint_had_and_what_follows_them() {
    let salvaged = Salvaged::from(&SPECIMEN.crashed, remove_log);
    assert_eq!(salvaged.rows, (0..300).map(|id| (id, 0)).collect());
    salvaged.assert_says("Rows that were written then");

    let segment = SPECIMEN.records[0].0.start / SEGMENT_BYTES + 1;
    let name = format!("log-{segment:012x}");
    let removed = Salvaged::from(&SPECIMEN.crashed, |files| drop(files.remove(&name).unwrap()));
    let cut = Salvaged::from(&SPECIMEN.crashed, |files| files.get_mut(&name).unwrap().truncate(99));
    for salvaged in [removed, cut] {
        salvaged.assert_says("Rows that were written then");
        assert!(salvaged.rows.contains(&(417, 117)));
    }
}

#[test]
fn a_damaged_page_costs_only_its_own_rows() {
    let damaged = |damage: fn(&mut [u8])| {
        Salvaged::from(&SPECIMEN.closed, |files| {
            remove_log(files);
            damage(&mut files.get_mut(ROWS_FILE).unwrap()[3072..4096]);
        })
    };
    let zeroed = damaged(|page| page.fill(0));
    assert!(matches!(&zeroed.report.losses[..], [Loss::Pages { pages, .. }] if *pages == (3..4)));
    let of_page = zeroed.missing();
    assert!((10..40).contains(&of_page.len()), "{of_page:?}");

    let flipped = damaged(|page| page[1023] ^= 1);
    flipped.assert_says("rows of page 3 may be");
    assert_eq!((&flipped.rows, &flipped.aside), (&zeroed.rows, &of_page));
}

#[test]
fn files_that_are_missing_or_cut_short_are_named() {
    let without_log = |damage: Harm| {
        Salvaged::from(&SPECIMEN.closed, |files| {
            remove_log(files);
            damage(files);
        })
    };
    let cut = without_log(|files| files.get_mut(ROWS_FILE).unwrap().truncate(5 * 1024 + 100));
    cut.assert_says("rows of pages 5 to ");
    assert!(cut.rows.len() > 50 && cut.rows.is_subset(&SPECIMEN.rows));

    let missing = without_log(|files| drop(files.remove(ROWS_FILE)));
    missing.assert_says("damage in data-2: the file is missing");

    let no_metapage = without_log(|files| flip(files, ROWS_FILE, 40));
    no_metapage.assert_says("any rows beyond those copied");
    assert_eq!(no_metapage.rows, SPECIMEN.rows);

    let no_large_values = without_log(|files| drop(files.remove(LARGE_VALUES_FILE)));
    let large = Pairs::from_iter(SPECIMEN.rows.iter().copied().filter(|row| row.0 % 50 == 7));
    no_large_values.assert_says(&format!("column \"note\" cannot be read in {} of", large.len()));
    assert_eq!((no_large_values.missing(), no_large_values.aside), (Pairs::new(), large));
}

#[test]
fn rows_outlive_the_catalog() {
    let damages: [Harm; 2] = [
        |files| files.get_mut("data-0").unwrap()[1024..].fill(0xaa),
        |files| files.retain(|name, _| name != "data-0" && name != "data-1"),
    ];
    for damage in damages {
        let salvaged = Salvaged::from(&SPECIMEN.closed, |files| {
            remove_log(files);
            damage(files);
        });
        salvaged.assert_says("catalog: the names");
        salvaged.assert_says("table \"data_2\": these are the rows of data-2");
        assert_eq!((salvaged.report.tables.len(), &salvaged.rows), (1, &SPECIMEN.rows));
    }
}

#[test]
fn a_bad_byte_in_the_catalog_spares_the_definitions_that_it_misses() {
    let salvaged = Salvaged::from(&SPECIMEN.closed, |files| {
        remove_log(files);
        flip(files, "data-0", 1024 + 200);
    });
    assert!(matches!(salvaged.report.losses[..], [Loss::Catalog { .. }]));
    assert_eq!((&*salvaged.report.tables[0].name, &salvaged.rows), ("test", &SPECIMEN.rows));
}

#[test]
fn rows_outlive_the_control_file() {
    for files in [&SPECIMEN.crashed, &SPECIMEN.closed] {
        // Its magic, its version, its page size, its segment size and its redo point.
        for offset in [0, 8, 17, 53, 60] {
            let salvaged = Salvaged::from(files, |files| flip(files, "control", offset));
            let losses = &salvaged.report.losses;
            assert!(
                matches!(losses[..], [Loss::Control { has_lost_outcomes: false, .. }]),
                "{losses:?}"
            );
            assert_eq!(salvaged.rows, SPECIMEN.rows);
        }
        let salvaged = Salvaged::from(files, |files| drop(files.remove("control")));
        salvaged.assert_says("older than the log are taken as committed");
        assert_eq!(salvaged.missing(), Pairs::new());
    }
}

#[test]
fn random_damage_never_stops_a_salvage_or_goes_unreported() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        Salvaged::from([&SPECIMEN.crashed, &SPECIMEN.closed][round % 2], |files| {
            for _ in 0..random.usize(1..4) {
                let is_ours =
                    |(name, bytes): &(&String, &Vec<u8>)| *name != "durable" && !bytes.is_empty();
                let names = Vec::from_iter(files.iter().filter(is_ours).map(|it| it.0.clone()));
                let name = random.choice(names).unwrap();
                let bytes = files.get_mut(&name).unwrap();
                let start = random.usize(..bytes.len());
                let end = bytes.len().min(start + random.usize(1..3000));
                match random.u8(..4) {
                    0 => bytes.truncate(start),
                    1 => bytes[start..end].fill(0),
                    2 => random.fill(&mut bytes[start..end]),
                    _ => drop(files.remove(&name)),
                }
            }
        });
    }
}

#[test]
fn a_salvage_refuses_what_it_would_harm() {
    let source = directory_of(&SPECIMEN.closed);
    let other = directory_of(&SPECIMEN.crashed);
    assert!(matches!(latchwork::salvage(&source, &other), Err(Error::AlreadyExists(_))));
    assert!(matches!(latchwork::salvage(&source, &source), Err(Error::InUse(_))));
    assert!(files_in(&source) == SPECIMEN.closed && files_in(&other) == SPECIMEN.crashed);
    let target = source.path().join("copy");
    let _owner = Database::open(&source, &small()).unwrap();
    assert!(matches!(latchwork::salvage(&source, &target), Err(Error::InUse(_))));
    assert!(matches!(latchwork::salvage(&target, &target), Err(Error::NotFound(_))));
    assert!(!target.exists());
}
