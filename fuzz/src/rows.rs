//! The decoders of rows, values, keys and the catalog, with no page around them. What decodes must
//! encode to the same value, and to a key that sorts as the value does.

use arbitrary::Arbitrary;
use latchwork::serde_json::json;
use latchwork::table::{Catalog, Schema, StoredRow, describe_image};
use latchwork::{Connection, Index, IntoValues, Table, Type, Value};
use latchwork_harness::SimDisk;
use latchwork_proptests::open_database;
use latchwork_storage::heap::{RowId, RowLocation};
use latchwork_storage::sortable::encoded_columns;

use crate::Seen;
use crate::database::{PAGE_BYTES, fixture, options};
use crate::pages::layout::{HEAD_BYTES, Parts};
use crate::patch::{Number, Patch, pick};

const TYPES: [&str; 12] = [
    "text",
    "bytes",
    "json",
    "bool[]",
    "integer[]",
    "float[]",
    "text[]",
    "bytes[]",
    "json[]",
    "integer[][]",
    "bool",
    "integer",
];
/// With all of them filled, a row has too many fields for a page.
const FLOAT_COLUMNS: usize = 30;
/// A version's deleter and link.
const VERSION_BYTES: usize = 6;
const COMPRESSED: u8 = 7;
const OUT_OF_LINE: u8 = 8;

type Patches = Vec<(u8, Patch)>;

#[derive(Arbitrary, Debug)]
pub(crate) enum Input<'a> {
    Row {
        early: u8,
        image: &'a [u8],
    },
    StoredRow {
        row: u8,
        early: u8,
        patches: Patches,
    },
    Compressed {
        column: u8,
        patches: Patches,
        body: &'a [u8],
    },
    Pointer {
        column: u8,
        is_whole_row: bool,
        lengths: [Number; 2],
        page: u8,
        slot: u8,
    },
    Bodies {
        column: u8,
        bodies: [&'a [u8]; 2],
    },
    /// The body of a stored value, against the value.
    StoredBody {
        column: u8,
        patches: Patches,
    },
    /// A body inside arrays of one element.
    Nested {
        column: u8,
        levels: u16,
        body: &'a [u8],
    },
    Key(&'a [u8]),
    Catalog(Patches),
}

struct Fixture {
    connection: Connection,
    types: Vec<Type>,
    /// One for each of `TYPES`.
    samples: Vec<Value>,
    images: Vec<Vec<u8>>,
    catalog: Vec<u8>,
}

thread_local! {
    /// Inputs only read it.
    static FIXTURE: Fixture = fixture(Fixture::new);
}

impl Fixture {
    fn new() -> latchwork::Result<Self> {
        let names = TYPES.into_iter().chain(["float"; FLOAT_COLUMNS]);
        let types = names.map(str::parse).collect::<Result<Vec<Type>, _>>()?;
        let columns = types.iter().cloned().enumerate();
        let table = columns.fold(Table::new("t"), |it, (n, of)| it.column(format!("c{n}"), of));
        let doc = json!({"a": [1, -2.5, u64::MAX, null, true], "b": {"c": "text"}});
        let mut samples =
            ("é", [0u8, 255], doc.clone(), [true, false], [Some(-1), None]).into_values();
        samples.extend(([0.5, f64::NAN], ["x", ""]).into_values());
        let array = |element: Value| Value::Array(vec![element, Value::Null]);
        samples.extend([array([0u8].into()), array(doc.into()), array([7].into())]);
        samples.extend((true, i64::MIN).into_values());

        let disk = SimDisk::default();
        let database = open_database(disk.clone(), &options())?;
        let mut connection = database.connect();
        connection.create_table(&table)?;
        let mut random = fastrand::Rng::with_seed(0);
        let noise = String::from_iter((0..500).map(|_| random.alphanumeric()));
        let wide = samples.iter().cloned().chain((0..FLOAT_COLUMNS).map(|_| random.f64().into()));
        let texts = ["x".repeat(900), noise.repeat(4), noise].map(IntoValues::into_values);
        for row in [samples.clone(), wide.collect()].into_iter().chain(texts) {
            connection.retrying(|it| it.insert("t", row.clone()))?;
        }
        database.checkpoint()?;
        let heap = disk.peek("data-2").expect("the first table's rows are there");
        let slots = heap.chunks(PAGE_BYTES).filter_map(Parts::of).flat_map(|page| page.slots);
        let images = slots.map(|slot| slot[HEAD_BYTES + VERSION_BYTES..].to_vec()).collect();
        // A transaction borrows its connection, and decoding needs the connection's executor. One
        // that is forgotten goes on running, so every input reads from this snapshot.
        std::mem::forget(connection.begin_snapshot()?);
        Ok(Self { connection, types, samples, images, catalog: small_catalog()? })
    }

    /// Reads `image` as a row of the table: first the columns `early`, as a filter would, and then all.
    fn decode_row(&self, image: &[u8], early: &[usize]) -> latchwork::Result<Vec<Value>> {
        let executor = &self.connection.executor;
        let nowhere = RowLocation { root: RowId(0), version: RowId(0) };
        executor.read(executor.catalog.table("t")?, |table| {
            let mut row = StoredRow::new(nowhere, image);
            table.rows.decode(&mut row, early)?;
            table.rows.decode_all(row)
        })
    }

    fn decode(&self, image: &[u8], early: u8, seen: &mut Seen) {
        let words = describe_image(image);
        assert!(!words.contains(char::is_control), "{words:?}");
        let early = Vec::from_iter((0..8).filter(|bit| early >> bit & 1 == 1).map(|bit| 2 * bit));
        let Some(row) = seen.ok(self.decode_row(image, &early)) else {
            return;
        };
        assert_eq!(row.len(), self.types.len());
        for (value, of) in row.iter().zip(&self.types).filter(|(value, _)| !value.is_null()) {
            check_value(value, of);
            seen.note(format_args!("decoded a row's {of}"));
        }
    }
}

fn small_catalog() -> latchwork::Result<Vec<u8>> {
    let mut connection = open_database(SimDisk::default(), &options())?.connect();
    crate::database::create_table(&mut connection)?;
    connection.create_index("t", &Index::btree("l").on("lower(text)").on("a").include("id"))?;
    connection.create_table(&Table::new("u").column("x", "float[]".parse()?))?;
    connection.begin()?.rollback();
    Ok(connection.executor.catalog.schema().encode())
}

/// Decodes and compiles a catalog, and encodes it again. `None` if it does not decode.
fn recode_catalog(bytes: &[u8]) -> Option<latchwork::Result<Vec<u8>>> {
    let mut catalog = Catalog::default();
    let added = catalog.add_row(RowId(0), Schema::decode(bytes)?, &Catalog::default());
    Some(added.map(|()| catalog.schema().encode()))
}

fn patched(mut bytes: Vec<u8>, patches: &Patches) -> Vec<u8> {
    patches.iter().for_each(|&(at, patch)| patch.apply(&mut bytes, at.into()));
    bytes
}

/// Whether a column of this type would store the value unchanged.
pub(crate) fn is_of_type(value: &Value, of: &Type) -> bool {
    of.admit(value.clone()).is_ok_and(|admitted| admitted.is_identical(value))
}

fn check_value(value: &Value, of: &Type) {
    assert!(is_of_type(value, of), "{value} is not {of}");
    let again = Value::from_body(of, value.body());
    assert!(again.is_some_and(|again| again.is_identical(value)), "{value} changed");
    // The key must end where its column does, even with another column after it.
    let key = value.key();
    assert!(encoded_columns(&key.repeat(2)).eq([&key[..]; 2]), "the key of {value}");
    assert!(value.elements().is_sorted_by(|a, b| a < b), "the elements of {value}");
}

fn check_pair(of: &Type, bodies: [&[u8]; 2], seen: &mut Seen) {
    let values = bodies.map(|body| Value::from_body(of, body.into()));
    values.iter().flatten().for_each(|value| check_value(value, of));
    let [Some(left), Some(right)] = &values else { return seen.note("refused a body") };
    let order = left.compare(right);
    assert_eq!(left.key().cmp(&right.key()), order, "the keys of {left} and {right}");
    assert!(order.is_ne() || left.elements() == right.elements());
    seen.note(format_args!("compared two of {of}"));
}

pub(crate) fn run(input: Input<'_>, seen: &mut Seen) {
    let place = |column: u8| usize::from(column) % TYPES.len();
    let varint = |number: usize| Number(number as u64).varint();
    FIXTURE.with(|fixture| match input {
        Input::Row { early, image } => fixture.decode(image, early, seen),
        Input::StoredRow { row, early, patches } => {
            fixture.decode(&patched(pick(&fixture.images, row).clone(), &patches), early, seen);
        }
        Input::Compressed { column, patches, body } => {
            let block = lz4_flex::block::compress(body);
            let field = [vec![COMPRESSED], varint(body.len()), varint(block.len()), block].concat();
            fixture.decode(&[vec![0; place(column)], patched(field, &patches)].concat(), 0, seen);
        }
        Input::Pointer { column, is_whole_row, lengths, page, slot } => {
            let start = [vec![0; place(column)], vec![OUT_OF_LINE + u8::from(is_whole_row)]];
            let first = varint(usize::from(page % 8) << 12 | usize::from(slot % 8));
            let image = [start.concat(), lengths.map(Number::varint).concat(), first].concat();
            fixture.decode(&image, 0, seen);
        }
        Input::Bodies { column, bodies } => check_pair(&fixture.types[place(column)], bodies, seen),
        Input::StoredBody { column, patches } => {
            let body = fixture.samples[place(column)].body();
            let bodies = [&*body, &patched(body.to_vec(), &patches)];
            check_pair(&fixture.types[place(column)], bodies, seen);
        }
        Input::Nested { column, levels, body } => {
            let levels = usize::from(if levels > 0xff00 { levels } else { levels % 256 });
            let nested = [&[7, 1].repeat(levels), body].concat();
            check_pair(&fixture.types[place(column)], [&nested, body], seen);
        }
        Input::Key(key) => {
            let columns = Vec::from_iter(encoded_columns(key));
            assert!(columns.iter().all(|column| !column.is_empty()) && columns.concat() == key);
        }
        Input::Catalog(patches) => {
            let recoded = recode_catalog(&patched(fixture.catalog.clone(), &patches));
            if let Some(bytes) = recoded.and_then(|recoded| seen.ok(recoded)) {
                assert_eq!(recode_catalog(&bytes).and_then(Result::ok), Some(bytes));
                seen.note("decoded a catalog");
            }
        }
    });
}
