//! Damage that gets past a page's checksum: the check finds it, or it does no harm.

use latchwork::{Connection, Index, Options, Query};
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_proptests::{StoredPage, backup, open_database, reseed};
use latchwork_storage::index::btree::Direction;
use latchwork_storage::index::hash::HashShape;

use crate::support::{cases, fill, filter, ids, open, pick, quiet_options};

const PAGE: usize = 1024;
/// Where a page's fixed area is.
const FIXED: usize = 24;
const HASH_METAPAGE: u8 = 1;
const HASH_BUCKET: u8 = 2;
const HASH_OVERFLOW: u8 = 3;
const TREE_METAPAGE: u8 = 5;
const HEAP_METAPAGE: u8 = 7;

fn options() -> Options {
    let mut options =
        quiet_options().page_size(PAGE).pool_bytes(64 << 10).log_segment_bytes(32 << 10);
    let shape =
        HashShape { entries_per_page: 3, ffactor: Some(5), extension: 3, ..HashShape::new(75, 1) };
    options.tables.items_per_node = 4;
    options.tables.hash_shape = Some(shape);
    options
}

/// The rows are 0 to 7 and 16 to 23, and both indexes have free pages.
fn specimen() -> SimDisk {
    reseed(1);
    let disk = SimDisk::default();
    let mut connection = open(&disk, &options()).connect();
    fill(&mut connection, &[], &vec![Vec::new(); 24]);
    connection.create_index("t", &Index::btree("tree").on("id")).unwrap();
    connection.create_index("t", &Index::hash("hash").on("id % 8")).unwrap();
    connection.retrying(|it| it.delete_where(&filter("id / 8 = 1"))).unwrap();
    connection.vacuum().unwrap();
    disk
}

fn with_page(disk: &SimDisk, mut page: StoredPage) -> Connection {
    let disk = disk.copy();
    page.seal_and_write(&disk);
    open(&disk, &options()).connect()
}

#[test]
fn a_metapage_field_is_damage_exactly_when_it_is_out_of_range() {
    let disk = specimen();
    let byte = |it: u8| vec![it];
    let word = |it: u32| it.to_le_bytes().to_vec();
    let fields = [
        (HASH_METAPAGE, "ffactor", 24, vec![word(0)], vec![word(1)]),
        (HASH_METAPAGE, "entries per page", 28, vec![word(0), word(62)], vec![word(61)]),
        (
            HASH_METAPAGE,
            "slots per bitmap",
            32,
            vec![word(0), word(1), word(8001)],
            vec![word(8000)],
        ),
        (HASH_METAPAGE, "extension", 36, vec![word(0)], vec![word(1)]),
        (HASH_METAPAGE, "buckets", 40, vec![word(0), word(u32::MAX)], vec![]),
        (HASH_METAPAGE, "slots", 44, vec![word(u32::MAX)], vec![]),
        (HASH_METAPAGE, "slots before the first bucket", 52, vec![word(1)], vec![]),
        (HASH_METAPAGE, "slots before the second", 56, vec![word(1000)], vec![]),
        (TREE_METAPAGE, "fillfactor", 1, vec![byte(9), byte(101)], vec![byte(10), byte(100)]),
        (TREE_METAPAGE, "items in a node", 8, vec![byte(2)], vec![byte(5)]),
        (TREE_METAPAGE, "size of a region", 10, vec![byte(23)], vec![byte(22)]),
        (HEAP_METAPAGE, "pages", 0, vec![word(0)], vec![]),
        (HEAP_METAPAGE, "fillfactor", 4, vec![byte(9), byte(101)], vec![byte(10), byte(100)]),
    ];
    for (kind, field, offset, wrong, right) in fields {
        let metapage =
            StoredPage::all_on(&disk, PAGE).into_iter().rfind(|page| page.kind() == kind).unwrap();
        for value in wrong.iter().chain(&right) {
            let mut page = metapage.clone();
            page.bytes[FIXED + offset..][..value.len()].copy_from_slice(value);
            let found = with_page(&disk, page).check().unwrap();
            let rules = Vec::from_iter(found.iter().map(|damage| damage.rule.name()));
            let expected = Vec::from_iter(wrong.contains(value).then_some("page-layout"));
            assert_eq!(rules, expected, "{field} of page kind {kind} is {value:?}: {found:?}");
        }
    }
}

#[test]
fn an_index_that_passes_its_check_gives_the_right_rows_and_takes_writes() {
    let disk = specimen();
    let mut in_indexes = StoredPage::all_on(&disk, PAGE);
    in_indexes.retain(|page| page.kind() < HEAP_METAPAGE);
    let seen = cases(2500, |rng, seen| {
        let mut page = pick(rng, &in_indexes);
        // The gap is most of a page, and means nothing.
        let is_near_data = |&at: &usize| page.bytes[at - 3..=at].iter().any(|&byte| byte != 0);
        let at = pick(rng, &Vec::from_iter((StoredPage::KIND..PAGE).filter(is_near_data)));
        let kind = page.kind();
        let old = page.bytes[at];
        page.bytes[at] =
            pick(rng, &[old.wrapping_add(1), old.wrapping_sub(1), old ^ 0x80, old ^ 2]);
        let what = format!(
            "byte {at} of page {} of kind {kind}, {old} to {}",
            page.number, page.bytes[at]
        );
        let mut connection = with_page(&disk, page);
        let found = connection.check().unwrap();
        found.iter().for_each(|damage| seen.note(damage.rule.name()));
        if found.is_empty() {
            seen.note("harmless");
            assert!(
                works(&mut connection).unwrap_or_else(|error| panic!("{what}: {error}")),
                "{what}"
            );
        }
    });
    let rules = "harmless page-layout one-owner entry-in-place downlinks-match siblings-linked \
                 count-matches split-consistent free-means-unused no-leaked-page index-matches-table";
    seen.expect(&Vec::from_iter(rules.split(' ')));
}

fn works(connection: &mut Connection) -> latchwork::Result<bool> {
    connection.retrying(|it| (8..16).try_for_each(|id| it.insert("t", id)))?;
    let transaction = connection.begin()?;
    let mut is_right = ids(transaction.prefix("tree", ())?.rev()).into_iter().eq((0..24).rev());
    for key in 0..8 {
        is_right &= transaction.count(&Query::new("t").filter(format!("id % 8 = {key}")))? == 3;
    }
    drop(transaction);
    Ok(is_right && connection.check()?.is_empty())
}

#[test]
fn a_hash_entry_is_damage_exactly_when_a_search_would_stop_short_of_it() {
    const BITS: usize = FIXED + 24;
    const CELL: usize = 12;
    let disk = specimen();
    let mut buckets = StoredPage::all_on(&disk, PAGE);
    buckets.retain(|page| page.kind() == HASH_BUCKET && page.bytes[BITS] != 0);
    let seen = cases(60, |rng, seen| {
        let mut page = pick(rng, &buckets);
        let (bits, cells) = page.bytes[BITS..].split_first_mut().unwrap();
        let those = |bits: u8| Vec::from_iter((0..8).filter(|place| bits >> place & 1 == 1));
        let from: usize = pick(rng, &those(*bits));
        *bits &= !(1 << from);
        let to = pick(rng, &those(!*bits));
        *bits |= 1 << to;
        cells.copy_within(from * CELL..(from + 1) * CELL, to * CELL);
        let is_sound = those(*bits).into_iter().all(|place| {
            let home = usize::from(cells[place * CELL + 3] >> 5);
            (0..(place + 8 - home) % 8).all(|step| *bits >> ((home + step) % 8) & 1 == 1)
        });
        let found = with_page(&disk, page).check().unwrap();
        assert_eq!(
            found.iter().all(|it| it.rule.name() != "entry-in-place"),
            is_sound,
            "{found:?}"
        );
        seen.note(is_sound);
    });
    seen.expect(&["true", "false"]);
}

#[test]
fn an_index_entry_that_no_row_calls_for_is_damage() {
    for (slots_further, complaint) in [(0, "17 entries"), (1000, "where no row starts")] {
        let disk = specimen();
        let database = open(&disk, &options());
        let mut tree = TreeDriver::open(database.engine(), 4).unwrap().connect();
        let row = tree.scan(.., Direction::Forward).unwrap()[0].row;
        tree.insert(&Key::new().integer(99), row + slots_further, &[]).unwrap();
        drop((tree, database));
        let found = open(&disk, &options()).connect().check().unwrap();
        assert!(found.len() == 1 && found[0].to_string().contains(complaint), "{found:?}");
    }
}

#[test]
fn a_page_of_any_other_kind_than_its_place_calls_for_is_damage() {
    let disk = specimen();
    let mut pages = StoredPage::all_on(&disk, PAGE);
    // Nothing reads a free overflow page.
    let buckets = pages.iter().filter(|page| page.kind() == HASH_BUCKET);
    let linked = Vec::from_iter(buckets.map(|page| u32::from(page.bytes[FIXED + 4])));
    pages.retain(|it| it.file > 1 && (it.kind() != HASH_OVERFLOW || linked.contains(&it.number)));
    assert!(pages.iter().any(|page| page.kind() == HASH_OVERFLOW));
    pages.dedup_by_key(|page| (page.file, page.kind()));
    for page in pages {
        for kind in (1..=9).filter(|&kind| kind != page.kind()) {
            let mut changed = page.clone();
            changed.bytes[StoredPage::KIND] = kind;
            let found = with_page(&disk, changed).check().unwrap();
            assert_ne!(found, [], "kind {} in data-{} became {kind}", page.kind(), page.file);
        }
    }
}

#[test]
fn no_database_is_made_over_any_remnant_of_another() {
    let disk = specimen();
    for start in ["data-", "log-"] {
        let remnant = disk.copy();
        let others = disk.list().unwrap().into_iter().filter(|name| !name.starts_with(start));
        others.for_each(|name| remnant.remove(&name).unwrap());
        let refusal = open_database(remnant.clone(), &options()).unwrap_err();
        assert!(refusal.to_string().contains("it is missing"), "{refusal}");
        assert!(backup(disk.clone(), &remnant).is_err());
    }
}

#[test]
fn a_control_file_with_a_field_out_of_range_is_refused() {
    const STATUS: usize = 96;
    let disk = specimen();
    let word = |it: u32| it.to_le_bytes().to_vec();
    let long = |it: u64| it.to_le_bytes().to_vec();
    let control = disk.peek("control").unwrap();
    let durable = u64::from_le_bytes(control[68..76].try_into().unwrap());
    let open_with = |offset: usize, value: &[u8]| {
        let disk = disk.copy();
        let mut bytes = control.clone();
        if offset == STATUS {
            bytes.splice(STATUS.., value.iter().copied());
            bytes[84..92]
                .copy_from_slice(&[value.len() as u32, crc32c::crc32c(value)].map(word).concat());
        } else {
            bytes[offset..][..value.len()].copy_from_slice(value);
        }
        let checksum = crc32c::crc32c(&bytes[..92]);
        bytes[92..STATUS].copy_from_slice(&word(checksum));
        disk.open("control", Mode::Write).unwrap().write_at(0, &bytes).unwrap();
        open_database(disk, &options()).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(open_with(STATUS, &[2, 90, 1, 1, 87, 0]), Ok(()));
    for (field, offset, value) in [
        ("role", 12, word(3)),
        ("page size", 16, word(3000)),
        ("segment size", 52, long(1)),
        ("redo point", 60, long(durable + 1)),
        ("durable position", 68, long(1 << 62)),
        ("first id", STATUS, vec![0, 90, 1, 0, 0]),
        ("next id", STATUS, vec![9, 8, 1, 0, 0]),
        ("aborted id", STATUS, vec![2, 90, 1, 1, 88, 0]),
        ("running id", STATUS, vec![2, 90, 1, 0, 1, 88]),
        ("length", STATUS, vec![2, 90, 1, 0, 0, 0]),
    ] {
        let refusal = open_with(offset, &value).expect_err(field);
        assert!(refusal.contains("out of range"), "{field}: {refusal}");
    }
}
