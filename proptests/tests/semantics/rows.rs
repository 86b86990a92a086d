//! Rows come back as they were written, and are stored as the formats say.

use fastrand::Rng;
use latchwork::serde_json::{Value as Json, json};
use latchwork::{Connection, Index, Inspector, Query, Type, Value};
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::seal_page;

use crate::generate::{self, array_of, noise, types};
use crate::reference::order::same;
use crate::specimen::dump;
use crate::support::{cases, exactly, fill, filled, filter, kind, open, pick, quiet_options};

fn varint(number: u64) -> Vec<u8> {
    if number < 128 {
        vec![number as u8]
    } else {
        [vec![number as u8 | 128], varint(number >> 7)].concat()
    }
}

fn counted(tag: &[u8], count: usize, contents: impl IntoIterator<Item = u8>) -> Vec<u8> {
    tag.iter().copied().chain(varint(count as u64)).chain(contents).collect()
}

fn tagged_json(json: &Json) -> Vec<u8> {
    let member = |(key, value): (&String, _)| {
        [counted(&[], key.len(), key.bytes()), tagged_json(value)].concat()
    };
    match json {
        Json::Array(items) => counted(&[7], items.len(), items.iter().flat_map(tagged_json)),
        Json::Object(members) => counted(&[8], members.len(), members.iter().flat_map(member)),
        Json::String(text) => tagged(&text.into()),
        _ if json.is_i64() => tagged(&json.as_i64().into()),
        _ if json.is_u64() => [vec![4], varint(json.as_u64().unwrap())].concat(),
        _ if json.is_f64() => tagged(&json.as_f64().into()),
        _ => tagged(&json.as_bool().into()),
    }
}

fn tagged(value: &Value) -> Vec<u8> {
    match value {
        Value::Bool(bool) => vec![1 + u8::from(*bool)],
        Value::Integer(integer) => {
            let zigzag = 2 * i128::from(*integer).abs() - i128::from(*integer < 0);
            [vec![3], varint(zigzag as u64)].concat()
        }
        Value::Float(float) => [&[5][..], &float.to_le_bytes()].concat(),
        Value::Text(text) => counted(&[6], text.len(), text.bytes()),
        Value::Bytes(bytes) => counted(&[6], bytes.len(), bytes.clone()),
        Value::Array(items) => counted(&[7], items.len(), items.iter().flat_map(tagged)),
        Value::Json(json) => [vec![9], tagged_json(json)].concat(),
        _ => vec![0],
    }
}

fn field(value: &Value) -> Vec<u8> {
    let body = match value {
        Value::Integer(integer) if i32::try_from(*integer).is_ok() => {
            return [&[3], &integer.to_le_bytes()[..4]].concat();
        }
        Value::Integer(integer) => return [&[4], &integer.to_le_bytes()[..]].concat(),
        Value::Text(text) => text.clone().into_bytes(),
        Value::Bytes(bytes) => bytes.clone(),
        Value::Json(json) => tagged_json(json),
        Value::Array(_) => tagged(value),
        _ => return tagged(value),
    };
    u8::try_from(16 + body.len())
        .map_or(counted(&[6], body.len(), body.clone()), |tag| [vec![tag], body].concat())
}

fn all_rows(connection: &mut Connection) -> Vec<Vec<Value>> {
    let transaction = connection.begin().unwrap();
    let rows = transaction.query(&Query::new("t")).unwrap();
    let mut rows = Vec::from_iter(rows.map(|row| row.unwrap()));
    rows.sort_by_key(|row| row.get::<i64>("id").unwrap());
    rows.iter().map(|row| row.values()[1..].to_vec()).collect()
}

#[test]
fn a_small_row_is_stored_as_the_formats_say() {
    cases(1, |rng, _| {
        for of in types() {
            let mut values = Vec::from_iter((0..40).map(|_| generate::value(rng, &of)));
            if of == Type::Text {
                values.extend([239, 240, 241, 900].map(|length| "a".repeat(length).into()));
            }
            let disk = SimDisk::default();
            let rows = Vec::from_iter(values.iter().map(|it| vec![it.clone()]));
            fill(
                &mut open(&disk, &quiet_options()).connect(),
                &[("k", of), ("last", Type::Bool)],
                &rows,
            );
            let mut items = Vec::new();
            let file = disk.peek("data-2").unwrap();
            for page in file.chunks(4096).skip(1) {
                let word = |at: usize| usize::from(u16::from_le_bytes([page[at], page[at + 1]]));
                let slots = (0..word(18)).map(|slot| 24 + word(16) + 8 * slot);
                items.extend(slots.map(|slot| &page[word(slot + 4)..][6..word(slot + 6)]));
            }
            for (id, value) in (0..).zip(&values) {
                let rest = if value.is_null() { Vec::new() } else { field(value) };
                assert!(items.contains(&&[field(&id.into()), rest].concat()[..]), "{value:?}");
            }
        }
    });
}

fn sizeable(rng: &mut Rng, of: &Type, page: usize) -> Value {
    let length = pick(rng, &[30, 33, page / 8, page / 4, 3 * page]) + rng.usize(..8);
    let text = if rng.bool() { noise(rng, length) } else { noise(rng, 2).repeat(length / 2) };
    match of {
        Type::Text if rng.bool() => text.into(),
        Type::Bytes if rng.bool() => text.into_bytes().into(),
        Type::Json if rng.bool() => json!({ "a": [text, 1] }).into(),
        Type::Array(of) if rng.bool() => vec![sizeable(rng, of, page), Value::Null].into(),
        _ => generate::value(rng, of),
    }
}

#[test]
fn rows_of_any_width_and_size_survive_updates_and_reopening() {
    let seen = cases(12, |rng, seen| {
        let page = pick(rng, &[1024, 1024, 4096]);
        let width = pick(rng, &[1, 5, 13, 100]);
        let names = Vec::from_iter((0..width).map(|at| format!("c{at}")));
        let columns = Vec::from_iter(names.iter().map(|name| (&**name, pick(rng, &types()))));
        let row =
            |rng: &mut Rng| Vec::from_iter(columns.iter().map(|it| sizeable(rng, &it.1, page)));
        let mut rows = Vec::from_iter((0..4).map(|_| row(rng)));
        let disk = SimDisk::default();
        let options = quiet_options().page_size(page);
        let mut connection = open(&disk, &options).connect();
        fill(&mut connection, &columns, &rows);
        for _ in 0..8 {
            let id = rng.usize(..rows.len());
            let at = rng.usize(..width);
            let name = columns[at].0;
            let new = sizeable(rng, &columns[at].1, page);
            let old = std::mem::replace(&mut rows[id][at], new.clone());
            let query =
                filter(format!("id = {id} AND {name} IS NOT DISTINCT FROM $1")).bind(old).bind(new);
            let updated =
                connection.retrying(|it| it.update_where(&query, [format!("{name} = $2")]));
            assert_eq!(updated.unwrap().rows, 1);
        }
        drop(connection);
        let mut connection = open(&disk, &options).connect();
        assert!(exactly(&all_rows(&mut connection)) == exactly(&rows));
        assert_eq!(connection.check().unwrap(), []);
        seen.note(format!(
            "{} {}",
            width == 100,
            connection.stats().unwrap()[0].large_value_pages > 0
        ));
    });
    seen.expect(&["true true", "false true"]);
}

#[test]
fn the_largest_values_are_compressed_and_then_moved_until_the_row_fits() {
    cases(1, |rng, _| {
        // A row of 4 KiB pages may have a little under 1,024 bytes.
        let mut random = |length| noise(rng, length);
        let easy = |length| "z".repeat(length);
        let nearly = random(950) + &"z".repeat(100);
        let expectations = [
            (vec![easy(480), easy(480)], "pp"),
            (vec![easy(500), easy(520)], "pc"),
            (vec![random(520), easy(500)], "op"),
            (vec![easy(2000), random(900), easy(50)], "cpp"),
            (vec![random(1000) + &easy(2000), random(20)], "op"),
            (vec![random(1200), random(1100), easy(1000)], "ooc"),
            (vec![random(400) + &easy(100), easy(490), random(30)], "cpp"),
            (vec![random(480) + &easy(40), easy(500)], "op"),
            (vec![nearly], "o"),
            (vec![random(28); 40], "o"),
        ];
        let names = Vec::from_iter((0..40).map(|at| format!("c{at}")));
        let columns = Vec::from_iter(names.iter().map(|name| (&**name, Type::Text)));
        let rows = Vec::from_iter(
            expectations.iter().map(|it| Vec::from_iter(it.0.iter().map(Value::from))),
        );
        let disk = SimDisk::default();
        fill(&mut open(&disk, &quiet_options()).connect(), &columns, &rows);
        let directory = dump(&disk);
        let inspector = Inspector::open(&directory).unwrap();
        let lines = Vec::from_iter(
            (1..).map_while(|page| inspector.page("t", page).ok()).flat_map(|it| it.items),
        );
        for (id, (_, expected)) in expectations.iter().enumerate() {
            let start = if id + 1 == rows.len() { ": (<".into() } else { format!(": ({id}, ") };
            let fields = lines.iter().find_map(|line| line.split_once(&start)).unwrap().1;
            let letter = |it: &str| match it {
                _ if it.contains("out of line") => 'o',
                _ if it.contains("compressed") => 'c',
                _ => 'p',
            };
            assert_eq!(String::from_iter(fields.split(", ").map(letter)), *expected, "row {id}");
        }
    });
}

#[test]
fn an_update_changes_what_is_not_identical_and_reindexes_what_is_not_equal() {
    let seen = cases(1, |rng, seen| {
        for of in types() {
            let mut connection = filled(&[("k", of.clone())], &[vec![Value::Null]]);
            connection.create_index("t", &Index::hash("id").on("id")).unwrap();
            connection.create_index("t", &Index::btree("k").on("k")).unwrap();
            let mut values = Vec::from_iter((0..20).map(|_| generate::value(rng, &of)));
            let alike = [
                json!(1),
                json!(1.0),
                json!([1]),
                json!([1.0]),
                json!([1.0, 1]),
                json!({"a": 0.0}),
                json!({"a": -0.0}),
                json!({"a": -0.0, "b": u64::MAX}),
                json!({"a": -0.0, "b": u64::MAX - 1}),
            ];
            values.extend(alike.map(Value::Json).into_iter().filter(|_| of == Type::Json));
            values.extend(
                [0.0, -0.0, f64::NAN].map(Value::Float).into_iter().filter(|_| of == Type::Float),
            );
            values.extend(
                [[0.0], [-0.0]]
                    .map(Value::from)
                    .into_iter()
                    .filter(|_| of == array_of(Type::Float)),
            );
            let mut old = Value::Null;
            for new in values.iter().flat_map(|value| [value; 2]) {
                let before = connection.executor.index_evaluations();
                let updated = connection.retrying(|it| it.update("id", 0, [("k", new)])).unwrap();
                let is_identical = field(&old) == field(new);
                assert_eq!(
                    connection.executor.index_evaluations() == before,
                    is_identical,
                    "{old} to {new}"
                );
                assert_eq!(updated.heap_only == 1, same(&old, new), "{old} to {new}");
                assert_eq!(exactly(&all_rows(&mut connection)[0][0]), exactly(new));
                seen.note(format!("{is_identical} {}", same(&old, new)));
                old = new.clone();
            }
        }
    });
    seen.expect(&["true true", "false true", "false false"]);
}

#[test]
fn a_field_of_another_type_is_damage() {
    let samples =
        |of: fn(Value) -> Value| [true.into(), 77.into(), 7.5.into(), "\u{7f}seven".into()].map(of);
    let scalars = [Type::Bool, Type::Integer, Type::Float, Type::Text];
    let arrays = scalars.clone().map(array_of);
    for (types, values) in [(scalars, samples(|it| it)), (arrays, samples(|it| vec![it].into()))] {
        for (of, own) in types.iter().zip(&values) {
            let disk = SimDisk::default();
            let padded = [vec![own.clone(), "padding that is replaced".into()]];
            fill(
                &mut open(&disk, &quiet_options()).connect(),
                &[("k", of.clone()), ("rest", Type::Text)],
                &padded,
            );
            for other in &values {
                let copy = disk.copy();
                let mut file = disk.peek("data-2").unwrap();
                let page = &mut file[4096..8192];
                let stored = [field(own), field(&padded[0][1])].concat();
                let at = page.windows(stored.len()).position(|it| it == stored).unwrap();
                page[at..][..stored.len()].fill(0);
                page[at..][..field(other).len()].copy_from_slice(&field(other));
                seal_page((2, 1), page);
                copy.open("data-2", Mode::Write).unwrap().write_at(0, &file).unwrap();
                let mut connection = open(&copy, &quiet_options()).connect();
                let read = connection.begin().unwrap().count(&filter("k IS NOT NULL"));
                assert_eq!(
                    kind(&read),
                    if other == own { "Ok" } else { "Damaged" },
                    "{other} as {of}"
                );
            }
        }
    }
}

#[test]
fn a_value_that_compresses_as_well_as_any_can_comes_back() {
    let rows = [vec![Value::Bytes(vec![0; 3 << 20])]];
    let mut connection = filled(&[("k", Type::Bytes)], &rows);
    assert!(all_rows(&mut connection) == rows);
    assert!(connection.stats().unwrap()[0].large_value_pages < 8);
}
