//! Each documented limit holds exactly at its boundary.

use latchwork::serde_json::{Value as Json, json};
use latchwork::{Index, Table, Type, Value};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::{Key, TreeDriver};
use latchwork_storage::index::btree::BuildOptions;

use crate::generate::array_of;
use crate::support::{LIMIT, MISMATCH, MISUSE, OK};
use crate::support::{count, empty, filled, filter, kind, open, quiet_options};

#[track_caller]
fn ends_at<T>(most: usize, mut attempt: impl FnMut(usize) -> latchwork::Result<T>) {
    assert_eq!([kind(&attempt(most)), kind(&attempt(most + 1))], [OK, LIMIT]);
}

#[test]
fn an_expression_has_two_mebibytes() {
    let mut connection = filled(&[], &[]);
    ends_at(2 << 20, |bytes| {
        count(&mut connection, &filter(format!("'{}'=''", "a".repeat(bytes - 5))))
    });
}

#[test]
fn an_expression_nests_five_hundred_levels() {
    let mut connection = filled(&[("b", Type::Bool)], &[vec![true.into()]]);
    for (before, after) in [
        ("(", ")"),
        ("NOT ", ""),
        ("", " IS TRUE"),
        ("coalesce(", ")"),
        ("CASE WHEN b THEN ", " END"),
        ("b=(", ")"),
    ] {
        for core in ["b", "TRUE"] {
            ends_at(500, |levels| {
                let sql = before.repeat(levels) + core + &after.repeat(levels);
                count(&mut connection, &filter(sql)).inspect(|&passed| assert_eq!(passed, 1))
            });
        }
    }
}

#[test]
fn an_expression_has_twenty_thousand_operators_in_a_row() {
    let mut connection = filled(&[("b", Type::Bool)], &[vec![true.into()]]);
    let run = |operators: usize| format!("b{}", " OR b".repeat(operators));
    ends_at(20_000, |operators| count(&mut connection, &filter(run(operators))));
    // The items of a list count separately, and a run goes on into brackets.
    let half = run(10_001);
    for (sql, expected) in [
        (format!("coalesce({half}, {half})"), OK),
        (format!("coalesce({half}, b) OR {half}"), LIMIT),
    ] {
        assert_eq!(kind(&count(&mut connection, &filter(sql))), expected);
    }
}

#[test]
fn arrays_and_json_nest_127_levels_together() {
    let json = |levels| {
        (0..levels).fold(
            json!(1),
            |inner, at| if at % 2 == 0 { json!([inner]) } else { json!({ "a": inner }) },
        )
    };
    let nested = |levels, core: Type| (0..levels).fold(core, |inner, _| array_of(inner));
    let wrapped = |levels, core: Value| (0..levels).fold(core, |inner, _| vec![inner].into());
    let columns = [
        ("doc", Type::Json),
        ("deep", nested(127, Type::Integer)),
        ("both", nested(27, Type::Json)),
    ];
    let mut connection = filled(&columns, &[]);
    let mut it = connection.begin_exclusive().unwrap();
    ends_at(127, |levels| it.insert("t", (0, json(levels))));
    ends_at(127, |levels| it.insert("t", (0, Value::Null, wrapped(levels, 1.into()))));
    ends_at(100, |levels| {
        it.insert("t", (0, Value::Null, Value::Null, wrapped(27, json(levels).into())))
    });
    assert_eq!(it.count(&filter("concat(doc, deep, \"both\") <> ''")).unwrap(), 3);
    ends_at(127, |levels| it.count(&filter("$1::json IS NULL").bind(json(levels).to_string())));
    ends_at(127, |levels| {
        it.count(&filter(format!("{}1{} IS NULL", "ARRAY[".repeat(levels), "]".repeat(levels))))
    });
    ends_at(127, |levels| it.add_column("t", &levels.to_string(), nested(levels, Type::Bool)));

    // These are too deep to drop by recursion.
    let array = (0..50_000).fold(Json::Null, |inner, _| Json::Array(vec![inner]));
    let object = (0..50_000).fold(Json::Null, |inner, _| Json::from_iter([("a", inner)]));
    for value in [array.into(), object.into(), wrapped(50_000, 1.into())] {
        assert_eq!(kind(&it.insert("t", (0, value))), LIMIT);
    }
}

#[test]
fn a_value_has_512_mebibytes_with_eleven_for_each_part() {
    const MOST: usize = 512 << 20;
    let mut connection = filled(&[("t", Type::Text)], &[vec!["ab".into()]]);
    let mut it = connection.begin().unwrap();
    // The zeros are never touched: a value is measured first, and then found to be of the wrong type.
    for (beside, bytes) in [
        (Value::Null, 0),
        ("four".into(), 4),
        ([1, 2].into(), 3 * 11),
        (json!("four").into(), 11 + 4),
        (json!([1, null, [true]]).into(), 5 * 11),
        (json!({"key": 1, "other": {}}).into(), 5 * 11 + 8),
    ] {
        for (excess, expected) in [(0, MISMATCH), (1, LIMIT)] {
            let zeros = Value::Bytes(vec![0; MOST - 3 * 11 - bytes + excess]);
            assert_eq!(kind(&it.insert("t", (vec![zeros, beside.clone()],))), expected, "{beside}");
        }
    }
    for sql in [
        "repeat(t, 268435457)",
        "repeat(t, 9223372036854775807)",
        "CASE WHEN FALSE THEN repeat('ab', 268435457) END",
        "replace(repeat(t, 32768), 'a', repeat('a', 16384))",
    ] {
        assert_eq!(kind(&it.count(&filter(format!("{sql} = ''")))), LIMIT, "{sql}");
    }
    // Far below the limit, nothing is refused.
    let large = "length(hex((repeat(t, 20000) || repeat(t, 20000))::bytea || repeat(t, 20000)::bytea)) = 240000";
    assert_eq!(it.count(&filter(large)).unwrap(), 1);
}

#[test]
fn definitions_have_their_documented_sizes() {
    let mut connection = empty();
    let mut it = connection.begin_exclusive().unwrap();
    let table = |name: &str, columns| {
        (0..columns).fold(Table::new(name), |it, at| it.column(format!("c{at}"), Type::Text))
    };
    let name = |letter: &str, bytes| letter.repeat(bytes);
    let key = |name: String| Index::btree(name).on("c0");
    it.create_table(&table("t", 1)).unwrap();
    for (percent, expected) in [(9, MISUSE), (10, OK), (100, OK), (101, MISUSE)] {
        assert_eq!(
            kind(&it.create_table(&table(&format!("t{percent}"), 1).fillfactor(percent))),
            expected
        );
        assert_eq!(
            kind(&it.create_index("t", &key(format!("i{percent}")).fillfactor(percent))),
            expected
        );
    }
    ends_at(1024, |bytes| it.create_table(&table(&name("a", bytes), 1)));
    ends_at(1024, |bytes| it.create_index("t", &key(name("b", bytes))));
    ends_at(1024, |bytes| it.add_column("t", &name("c", bytes), Type::Bool));
    ends_at(1024, |bytes| it.rename("t10", &name("d", bytes)));
    ends_at(32, |parts| {
        let index = (0..20).fold(Index::btree(format!("k{parts}")), |index, _| index.on("c0"));
        it.create_index("t", &(20..parts).fold(index, |index, _| index.include("c0")))
    });
    ends_at(4096, |columns| it.create_table(&table(&format!("w{columns}"), columns)));
    assert_eq!(kind(&it.add_column("w4096", "more", Type::Bool)), LIMIT);
    assert_eq!(
        [kind(&it.create_table(&table("none", 0))), kind(&it.create_table(&table("", 1)))],
        [LIMIT; 2]
    );
}

#[test]
fn a_table_has_256_indexes() {
    let mut connection = filled(&[], &[]);
    let mut it = connection.begin_exclusive().unwrap();
    let mut add = |count: usize| it.create_index("t", &Index::btree(count.to_string()).on("id"));
    (1..256).try_for_each(&mut add).unwrap();
    ends_at(256, add);
}

#[test]
fn a_tree_key_and_its_payload_have_about_a_quarter_of_a_page() {
    for page_size in [1024, 8192] {
        let database = open(&SimDisk::default(), &quiet_options().page_size(page_size));
        let mut tree = TreeDriver::create(database.engine(), 1, &BuildOptions::default(), [])
            .unwrap()
            .connect();
        ends_at((page_size - 30) / 4 - 28, |size| tree.insert(&Key::new(), 0, &vec![0; size]));
    }
}
