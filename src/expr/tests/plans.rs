//! Tests of the choice of an index, and that the keys chosen cover every row that passes the
//! filter.

use fastrand::Rng;

use super::*;
use crate::expr::elements::Elements::{self, All, Any, One};
use crate::expr::plan::{Access, Candidate, Method, access_paths};
use crate::value::tests::{pick, random_value};

fn key(values: impl IntoValues) -> Vec<u8> {
    let mut key = Vec::new();
    values.into_values().iter().for_each(|value| value.push_key(&mut key));
    key
}

fn after(values: impl IntoValues) -> Vec<u8> {
    [key(values), vec![0xff]].concat()
}

/// Returns the path whose shape is the most promising.
fn choose(filter: &Expr, candidates: &[Candidate]) -> Option<(usize, Access)> {
    access_paths(filter, candidates).into_iter().next().map(|path| (path.candidate, path.access))
}

/// Plans `filter` over `indexes`. Each is written `METHOD KEY;KEY [WHERE PREDICATE]`, where the
/// method `unique` means a unique B-tree.
fn plan(filter: &str, indexes: &[&str]) -> Option<(usize, Access)> {
    let parse = |text| parse_with(text, ()).unwrap();
    let parsed = indexes.iter().map(|index| {
        let (method, rest) = index.split_once(' ').unwrap();
        let (keys, predicate) =
            rest.split_once(" WHERE ").map_or((rest, None), |(k, p)| (k, Some(p)));
        (method, keys.split(';').map(parse).collect::<Vec<_>>(), predicate.map(parse))
    });
    let parsed: Vec<_> = parsed.collect();
    let candidates = parsed.iter().map(|(name, keys, predicate)| {
        let method = match *name {
            "hash" => Method::Hash,
            "inverted" => Method::Inverted,
            _ => Method::BTree,
        };
        Candidate {
            method,
            keys,
            predicate: predicate.as_ref(),
            is_unique: *name == "unique",
            is_covering: false,
        }
    });
    choose(&parse(filter), &candidates.collect::<Vec<_>>())
}

#[test]
fn a_tree_is_read_no_further_than_needed() {
    let check = |filter, index, ranges: &[(Vec<u8>, Option<Vec<u8>>)]| {
        assert_eq!(plan(filter, &[index]), Some((0, Access::Ranges(ranges.into()))), "{filter}");
    };
    check("2.5 < i", "btree i", &[(after(2), None)]);
    check("i < 3", "btree i", &[(after(Value::Null), Some(key(3)))]);
    check("f BETWEEN 1 AND 2 AND f > 1", "btree f", &[(after(1.0), Some(after(2.0)))]);
    check(
        "i = 2 OR i IN (1, 2.0)",
        "btree i",
        &[(key(1), Some(after(1))), (key(2), Some(after(2)))],
    );
    check("i = 2.5", "btree i", &[]);
    check("i IS NULL", "btree i", &[(key(Value::Null), Some(after(Value::Null)))]);
    check("i >= 1 AND NOT b", "btree b;i", &[(key((false, 1)), Some(after(false)))]);
    check("LOWER(T) LIKE 'a\\%_'", "btree lower(t)", &[(b"\x05a%".into(), Some(b"\x05a&".into()))]);
    check("b", "btree i WHERE b", &[(vec![], None)]);
}

#[test]
fn hash_and_inverted_indexes_get_their_keys() {
    let access = |filter, index| plan(filter, &[index]).unwrap().1;
    assert_eq!(
        access("t = 'a' AND i IN (2, 1)", "hash i;t"),
        Access::Keys(vec![key((1, "a")), key((2, "a"))])
    );
    assert_eq!(
        access("arr @> '{2}' AND 1 = ANY(arr)", "inverted arr"),
        Access::Elements(All(vec![One(key(1)), One(key(2))]))
    );
    assert_eq!(
        access("arr && '{2}' OR '{1}' <@ arr", "inverted arr"),
        Access::Elements(Any(vec![One(key(1)), One(key(2))]))
    );
    assert_eq!(access("doc ? 'a'", "inverted doc"), Access::Elements(One(b"\x10a".into())));
}

#[test]
fn an_index_that_could_miss_rows_or_saves_nothing_is_not_used() {
    for (filter, index) in [
        ("i = 1 OR b", "btree i"),
        ("i <> 1", "btree i"),
        ("t = 'a'", "btree i;t"),
        ("t LIKE '%a'", "btree t"),
        ("t ILIKE 'a%'", "btree t"),
        ("i = 1", "hash i;t"),
        ("i IS NULL", "hash i"),
        ("b", "hash i WHERE b"),
        ("arr @> '{}'", "inverted arr"),
        ("arr <@ '{1}'", "inverted arr"),
        ("doc @> '{}'", "inverted doc"),
        ("i >= 5", "btree i WHERE i > 5"),
        ("t = 'ab'", "btree t WHERE t LIKE 'a%c'"),
        ("coalesce(i, 1) = 1", "btree t WHERE i IS NOT NULL"),
    ] {
        assert_eq!(plan(filter, &[index]), None, "{filter} by {index}");
    }
}

#[test]
fn the_narrowest_index_wins() {
    let indexes =
        ["btree f", "inverted arr", "btree t", "btree t;b", "unique i", "btree y WHERE n > 0"];
    let chosen = |filter| plan(filter, &indexes).unwrap().0;
    assert_eq!(chosen("n > 0"), 5);
    assert_eq!(chosen("n > 0 AND f > 1"), 0);
    assert_eq!(chosen("f > 1 AND arr @> '{1}'"), 1);
    assert_eq!(chosen("arr @> '{1}' AND t = 'a'"), 2);
    assert_eq!(chosen("t = 'a' AND b AND i IS NULL"), 3);
    assert_eq!(chosen("t = 'a' AND b AND i = 1"), 4);
}

#[test]
fn a_partial_index_applies_to_narrower_filters() {
    for (filter, predicate) in [
        ("b AND 5 < i", "i > 5 AND b"),
        ("i IN (6, 7) OR i > 9.5", "i > 5"),
        ("t = 'open'", "t <> 'closed'"),
        ("t = 'open'", "t IN ('new', 'open') OR b"),
        ("lower(t) LIKE '%a'", "t IS NOT NULL"),
        ("i + 1 > n", "n IS NOT NULL"),
    ] {
        assert!(plan(filter, &[&format!("btree y WHERE {predicate}")]).is_some(), "{filter}");
    }
}

/// Returns a random condition on `column`. Its constants are written as parameters, and their
/// values are appended to `constants`.
pub(super) fn random_condition(
    rng: &mut Rng,
    column: &(String, Type),
    constants: &mut Vec<Value>,
    levels: u8,
) -> String {
    if levels > 0 && rng.bool() {
        let other = if rng.bool() { column.clone() } else { pick(rng, &columns()) };
        let [left, right] =
            [column, &other].map(|c| random_condition(rng, c, constants, levels - 1));
        return format!("({left} {} {right})", pick(rng, &["AND", "AND", "OR", "AND NOT"]));
    }
    let (name, of) = column;
    let any = [
        "C < V",
        "C <= V",
        "V < C",
        "C >= V",
        "C = V",
        "C <> V",
        "C IN (V, V)",
        "C IS NULL",
        "C IS NOT NULL",
        "C BETWEEN V AND V",
        "C NOT IN (V)",
        "C IS NOT DISTINCT FROM V",
        "C = ANY(W)",
        "C <> ALL(W)",
    ];
    let own: &[&str] = match of {
        Type::Bool => &["C", "NOT C", "C IS FALSE", "C IS NOT TRUE"],
        Type::Text => &["C LIKE X", "C LIKE X || '%'", "C LIKE X || '_a'", "starts_with(C, X)"],
        Type::Json => &["C @> V", "V <@ C", "C <@ V", "C ? X", "C ?| Z", "C ?& Z"],
        Type::Array(_) => &["C @> V", "V @> C", "C && V", "V && C", "Q = ANY(C)"],
        _ => &any,
    };
    let templates = if rng.bool() { own } else { &any };
    let template = pick(rng, templates);
    let like = if of.to_string().contains("integer") || *of == Type::Float {
        let number = pick(rng, &[Type::Integer, Type::Float]);
        if of.element().is_some() { number.array() } else { number }
    } else {
        of.clone()
    };
    let fill = |word: &str| {
        let (slot, rest) = word.split_at(word.trim_end_matches([' ', '(', ')', ',']).len());
        let of = match slot {
            "C" => return format!("{name}{rest}"),
            "V" => like.clone(),
            "W" => like.clone().array(),
            "Q" => like.element().unwrap().clone(),
            "X" => Type::Text,
            "Z" => Type::Text.array(),
            _ => return word.into(),
        };
        constants.push(random_value(rng, &of));
        format!("${}::{of}{rest}", constants.len())
    };
    format!("({})", template.split_inclusive([' ', '(']).map(fill).collect::<String>())
}

/// Whether `access` would find a row whose key expressions have these `values`.
fn finds(access: &Access, values: Vec<Value>) -> bool {
    match access {
        Access::Ranges(ranges) => {
            let bounds: Vec<_> =
                ranges.iter().flat_map(|(start, end)| [Some(start), end.as_ref()]).collect();
            assert!(bounds.is_sorted_by_key(|bound| (bound.is_none(), *bound)));
            let key = key(values);
            ranges
                .iter()
                .any(|(start, end)| *start <= key && end.as_ref().is_none_or(|end| key < *end))
        }
        Access::Keys(keys) => {
            assert!(keys.is_sorted_by(|left, right| left < right));
            !values.iter().any(Value::is_null) && keys.contains(&key(values))
        }
        Access::Elements(elements) => meets(&values[0].elements(), elements),
    }
}

fn meets(own: &[Vec<u8>], elements: &Elements) -> bool {
    match elements {
        One(element) => own.contains(element),
        All(parts) => parts.len() > 1 && parts.iter().all(|part| meets(own, part)),
        Any(parts) => parts.iter().any(|part| meets(own, part)),
    }
}

pub(super) fn random_rows(rng: &mut Rng, count: usize) -> Vec<Vec<Value>> {
    let columns = columns();
    (0..count).map(|_| columns.iter().map(|(_, of)| random_value(rng, of)).collect()).collect()
}

#[test]
fn an_access_finds_every_row_that_passes() {
    let rng = &mut Rng::with_seed(5);
    let columns = columns();
    let rows = random_rows(rng, 200);
    let mut found = [[0; 2]; 3];
    for _ in 0..10_000 {
        let first = pick(rng, &columns);
        let second = pick(rng, &columns);
        let mut constants = Vec::new();
        let mut text = random_condition(rng, &first, &mut constants, 2);
        if rng.bool() {
            text = format!("{text} AND {}", random_condition(rng, &second, &mut constants, 0));
        }
        let partial = match rng.u8(..8) {
            0 => Some(format!("{} IS NOT NULL", first.0)),
            1..5 => Some(random_condition(rng, &first, &mut constants, 1)),
            _ => None,
        };
        let parse = |text: &str| parse_with(text, &constants).unwrap();
        let filter = parse(&text);
        let predicate = partial.as_deref().map(parse);
        let method = pick(rng, &[Method::BTree, Method::Hash, Method::Inverted]);
        let is_single = method == Method::Inverted || rng.bool();
        let keys = &[parse(&first.0), parse(&second.0)][..if is_single { 1 } else { 2 }];
        if method == Method::Inverted && first.1 != Type::Json && first.1.element().is_none() {
            continue;
        }
        let candidate = Candidate {
            method,
            keys,
            predicate: predicate.as_ref(),
            is_unique: false,
            is_covering: false,
        };
        let Some((_, access)) = choose(&filter, &[candidate]) else { continue };
        for row in rows.iter().filter(|row| filter.is_true(row).unwrap()) {
            let values = keys.iter().map(|key| key.evaluate(row).unwrap().into_owned()).collect();
            let is_held = predicate.as_ref().is_none_or(|held| held.is_true(row).unwrap());
            assert!(
                is_held && finds(&access, values),
                "{text}, {partial:?}, {constants:?}, {row:?}"
            );
            found[method as usize][usize::from(partial.is_some())] += 1;
        }
    }
    assert!(found.as_flattened().iter().all(|&rows| rows > 50), "{found:?}");
}
