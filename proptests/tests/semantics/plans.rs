//! A query gives the reference's rows, uses the documented index, and reads no more than it must.

use fastrand::Rng;
use latchwork::serde_json::{Value as Json, json};
use latchwork::{Connection, Index, Transaction, Type, Value};

use crate::conditions::{self, Condition, comparison, equality};
use crate::generate::{self, array_of, present, types};
use crate::reference::{arrays, json as jsonb, order::same};
use crate::support::{cases, filled, filter, ids, pick};

pub(crate) fn indexed(of: &Type, values: &[Value], index: Index) -> Connection {
    let rows = Vec::from_iter(values.iter().map(|value| vec![value.clone()]));
    let mut connection = filled(&[("k", of.clone())], &rows);
    connection.create_index("t", &index).unwrap();
    connection
}

pub(crate) fn passing(values: &[Value], condition: &Condition) -> Vec<usize> {
    (0..values.len()).filter(|&id| (condition.passes)(&values[id])).collect()
}

/// Returns whether an index was used. If so, it may have read only the rows in `readable`.
#[track_caller]
pub(crate) fn check(
    it: &Transaction<'_>,
    sql: &str,
    expected: &[usize],
    readable: Option<&[usize]>,
) -> bool {
    let is_indexed = it.explain(&filter(sql)).unwrap().index().is_some();
    let query = match readable.filter(|_| is_indexed) {
        // Reading any other row divides by zero.
        Some(ids) => filter(format!("1 / (id = ANY($1))::int = 1 AND {sql}"))
            .bind(Vec::from_iter(ids.iter().map(|&id| id as i64))),
        None => filter(sql),
    };
    let rows: Result<Vec<_>, _> = it.query(&query).unwrap().collect();
    let mut found = ids(rows.unwrap_or_else(|error| panic!("{sql}: {error}")).into_iter().map(Ok));
    found.sort_unstable();
    assert_eq!(found, expected, "{sql}");
    is_indexed
}

/// Some of the column's own values, and for numbers some of the other kind.
fn constants(rng: &mut Rng, of: &Type, values: &[Value]) -> Vec<Value> {
    let other = match of {
        Type::Integer => &Type::Float,
        Type::Float => &Type::Integer,
        same => same,
    };
    // The literal of an array of nulls does not say what type it is.
    let is_typed = |it: &Value| {
        !it.is_null() && !it.to_string().contains("ARRAY[]") && !it.to_string().contains("[NULL")
    };
    let drawn = Vec::from_iter((0..30).map(|_| present(rng, other)));
    values.iter().cloned().chain(drawn).filter(is_typed).collect()
}

fn column(rng: &mut Rng, of: &Type) -> Vec<Value> {
    (0..50).map(|_| generate::value(rng, of)).collect()
}

#[test]
fn a_tree_reads_exactly_the_keys_that_pass() {
    let seen = cases(1, |rng, seen| {
        for of in types() {
            let values = column(rng, &of);
            let constants = constants(rng, &of, &values);
            let mut connection = indexed(&of, &values, Index::btree("i").on("k"));
            let transaction = connection.begin().unwrap();
            let atom = |rng: &mut Rng| match of {
                Type::Bool if rng.bool() => conditions::truth(rng, "k"),
                _ => comparison(rng, "k", &constants),
            };
            for _ in 0..if matches!(of, Type::Integer | Type::Float) { 120 } else { 25 } {
                let condition = Condition::tree(rng, 2, &atom);
                let sql = &condition.sql;
                let rows = passing(&values, &condition);
                let is_indexed = check(&transaction, sql, &rows, Some(&rows));
                assert!(is_indexed || condition.cuts == [false; 2], "{sql} scans");
                seen.note(format!("{is_indexed} {}", rows.is_empty()));
            }
            for sql in ["k IS NOT NULL", "k = k", "k IS NULL OR id = 1", "k::text = ''"] {
                let is_identity = of == Type::Text && sql.contains("::");
                let plan = transaction.explain(&filter(sql)).unwrap();
                assert_eq!(plan.index().is_some(), is_identity, "{sql}: {plan}");
            }
            assert!(check(&transaction, "k > NULL", &[], Some(&[])));
        }
    });
    seen.expect(&["true true", "true false", "false false"]);
}

#[test]
fn a_tree_reads_only_the_keys_with_a_prefix() {
    let seen = cases(2, |rng, seen| {
        let values = [column(rng, &Type::Text), column(rng, &Type::Text)].concat();
        let mut connection = indexed(&Type::Text, &values, Index::btree("i").on("k"));
        let transaction = connection.begin().unwrap();
        for _ in 0..40 {
            let (condition, readable) = conditions::prefix(rng, "k");
            let [rows, readable] = [&condition, &readable].map(|it| passing(&values, it));
            assert!(
                check(&transaction, &condition.sql, &rows, Some(&readable)),
                "{}",
                condition.sql
            );
            seen.note(rows == readable);
        }
        for sql in [
            "k LIKE '%a'",
            "k ILIKE 'a%'",
            "starts_with(k, '')",
            "ends_with(k, 'a')",
            "k || 'a' = 'a'",
        ] {
            assert_eq!(transaction.explain(&filter(sql)).unwrap().index(), None, "{sql}");
        }
    });
    seen.expect(&["true", "false"]);
}

#[test]
fn a_hash_index_serves_equalities_and_loses_no_null() {
    let seen = cases(1, |rng, seen| {
        for of in types() {
            let values = column(rng, &of);
            let constants = constants(rng, &of, &values);
            let mut connection = indexed(&of, &values, Index::hash("i").on("k"));
            let transaction = connection.begin().unwrap();
            for _ in 0..16 {
                let atom = pick(rng, &[equality, comparison]);
                let condition = Condition::tree(rng, 1, &|rng| atom(rng, "k", &constants));
                let rows = passing(&values, &condition);
                let is_indexed = check(&transaction, &condition.sql, &rows, Some(&rows));
                assert!(is_indexed || !condition.is_equality, "{} scans", condition.sql);
                seen.note(is_indexed);
            }
        }
    });
    seen.expect(&["true", "false"]);
}

#[test]
fn equalities_on_leading_keys_narrow_the_next() {
    let seen = cases(2, |rng, seen| {
        let constants = [0, 1, 2].map(Value::from);
        let cell = |rng: &mut Rng| Value::from(Some(rng.i64(0..4)).filter(|&it| it < 3));
        let rows = Vec::from_iter((0..80).map(|_| Vec::from_iter((0..3).map(|_| cell(rng)))));
        for index in [Index::btree("i"), Index::hash("i")] {
            let mut connection = filled(&["a", "b", "c"].map(|it| (it, Type::Integer)), &rows);
            connection.create_index("t", &index.clone().on("a").on("b + 0").on("c")).unwrap();
            let transaction = connection.begin().unwrap();
            for _ in 0..25 {
                let keys = ["a", "b + 0", "c"];
                let count = rng.usize(1..=3);
                let mut parts =
                    Vec::from_iter((1..count).map(|at| equality(rng, keys[at - 1], &constants)));
                parts.push(pick(rng, &[equality, comparison])(rng, keys[count - 1], &constants));
                let passes =
                    |id: &usize| parts.iter().zip(&rows[*id]).all(|(it, key)| (it.passes)(key));
                let expected = Vec::from_iter((0..rows.len()).filter(passes));
                let sql = Vec::from_iter(parts.iter().rev().map(|it| &*it.sql)).join(" AND ");
                let is_indexed = check(&transaction, &sql, &expected, Some(&expected));
                let applies = match index.kind.name() {
                    "hash" => count == 3 && parts[2].is_equality,
                    _ => parts[0].cuts != [false; 2],
                };
                assert!(is_indexed || !applies, "{sql} scans past {index:?}");
                seen.note(format!("{} {is_indexed}", index.kind.name()));
            }
        }
    });
    seen.expect(&["btree true", "hash true", "hash false"]);
}

/// Also returns whether the index must read only the rows that pass.
fn about_elements(rng: &mut Rng, pool: &[Value]) -> (Condition, bool) {
    let list = |it: &Value| if let Value::Array(list) = it { Some(list.clone()) } else { None };
    let wanted = Vec::from_iter((0..rng.u8(1..3)).map(|_| pick(rng, pool)));
    let array = Value::from(wanted.clone());
    let first = wanted[0].clone();
    let choice = rng.usize(..6);
    let sql = match choice {
        0 => format!("(k @> {array})"),
        1 => format!("({array} <@ k)"),
        2 => format!("(k && {array})"),
        3 => format!("({array} && k)"),
        4 => format!("(k = {array})"),
        _ => format!("({first} = ANY(k))"),
    };
    let passes = move |it: &Value| {
        list(it).is_some_and(|list| match choice {
            0 | 1 => wanted.iter().all(|it| arrays::has(&list, it)),
            2 | 3 => wanted.iter().any(|it| arrays::has(&list, it)),
            4 => same(it, &array),
            _ => arrays::has(&list, &first),
        })
    };
    (Condition::new(sql, [true; 2], passes), choice != 4)
}

#[test]
fn an_inverted_index_finds_the_arrays_with_an_element() {
    let seen = cases(1, |rng, seen| {
        for of in &types()[1..6] {
            let mut pool = Vec::from_iter((0..5).map(|_| present(rng, of)));
            if *of == Type::Text {
                // Too long to be stored whole, and alike at the start.
                pool.extend(["a", "b"].map(|end| Value::from("x".repeat(2000) + end)));
            }
            let array = |rng: &mut Rng| Vec::from_iter((0..rng.u8(..4)).map(|_| pick(rng, &pool)));
            let mut values = Vec::from_iter((0..30).map(|_| Value::from(array(rng))));
            values.extend([Value::Null, vec![Value::Null, pool[0].clone()].into()]);
            let mut connection =
                indexed(&array_of(of.clone()), &values, Index::inverted("i").on("k"));
            let transaction = connection.begin().unwrap();
            for _ in 0..20 {
                let (atom, is_exact) = about_elements(rng, &pool);
                let rows = passing(&values, &atom);
                assert!(
                    check(&transaction, &atom.sql, &rows, is_exact.then_some(&rows)),
                    "{}",
                    atom.sql
                );
                let tree = Condition::tree(rng, 2, &|rng| about_elements(rng, &pool).0);
                assert!(
                    check(&transaction, &tree.sql, &passing(&values, &tree), None),
                    "{}",
                    tree.sql
                );
                seen.note(rows.is_empty());
            }
            let all = Vec::from_iter((0..values.len()).filter(|&id| !values[id].is_null()));
            assert!(!check(&transaction, "k @> '{}'", &all, None));
            assert!(!check(&transaction, "k && k OR k <@ k OR k <> '{}'", &all, None));
        }
    });
    seen.expect(&["true", "false"]);
}

fn about_members(rng: &mut Rng, part: Json) -> Condition {
    let names = Vec::from_iter((0..rng.u8(1..3)).map(|_| Value::from(generate::key(rng))));
    let constant = Value::from(part.clone());
    let list = Value::from(names.clone());
    let choice = rng.u8(..7);
    let sql = match choice {
        0 => format!("(k ? {})", names[0]),
        1 => format!("(k ?| {list})"),
        2 => format!("(k ?& {list})"),
        3 => format!("(k <@ {constant})"),
        4 => format!("({constant} <@ k)"),
        _ => format!("(k @> {constant})"),
    };
    let has_element = part.to_string().contains(|it| !"[],{}".contains(it));
    Condition::new(sql, [choice < 3 || choice > 3 && has_element; 2], move |it| {
        let Value::Json(json) = it else { return false };
        match choice {
            0 => jsonb::has(json, &names[0]),
            1 => names.iter().any(|name| jsonb::has(json, name)),
            2 => jsonb::has_all(json, &names),
            3 => jsonb::contains(&part, json),
            _ => jsonb::contains(json, &part),
        }
    })
}

#[test]
fn an_inverted_index_finds_the_json_with_a_member() {
    let flat = |rng: &mut Rng| {
        Json::from_iter((0..rng.u8(1..3)).map(|_| (generate::key(rng), json!(rng.u8(..2)))))
    };
    let nested = |rng: &mut Rng| {
        let depth = rng.u8(..3);
        generate::json(rng, depth)
    };
    let seen = cases(1, |rng, seen| {
        for (document, is_flat) in [(&flat as &dyn Fn(&mut Rng) -> Json, true), (&nested, false)] {
            let documents = Vec::from_iter((0..80).map(|_| document(rng)));
            let values = Vec::from_iter(documents.iter().cloned().map(Value::Json));
            let mut connection = indexed(&Type::Json, &values, Index::inverted("i").on("k"));
            let transaction = connection.begin().unwrap();
            for turn in 0..120 {
                let condition = Condition::tree(rng, turn % 2, &|rng| {
                    let part = if rng.bool() { document(rng) } else { pick(rng, &documents) };
                    about_members(rng, part)
                });
                let sql = &condition.sql;
                let rows = passing(&values, &condition);
                let is_exact = is_flat && turn % 2 == 0;
                let is_indexed = check(&transaction, sql, &rows, is_exact.then_some(&rows));
                assert_eq!(is_indexed, condition.cuts[0], "{sql}");
                seen.note(is_indexed);
            }
        }
    });
    seen.expect(&["true", "false"]);
}
