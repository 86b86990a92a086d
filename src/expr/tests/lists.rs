//! Tests that a long list costs each row a search and not a pass, and means what it did.

use fastrand::Rng;

use super::plans::{random_condition, random_rows};
use super::*;
use crate::expr::evaluate::Evaluator;
use crate::expr::node::Op;
use crate::value::tests::{pick, random_value};

#[test]
fn a_constant_list_gives_what_the_same_list_in_a_column_does() {
    let rng = &mut Rng::with_seed(6);
    let arrays = ["@>", "<@", "&&"].map(|op| (format!("l {op} r"), "float[]", "float[]"));
    let names = ["?|", "?&"].map(|op| (format!("l {op} r"), "json", "text[]"));
    let documents = ["@>", "<@"].map(|op| (format!("l {op} r"), "json", "json"));
    let quantified = ["<", "<=", "<>", ">"].into_iter().flat_map(|op| {
        ["ANY", "ALL"].map(|word| (format!("l {op} {word}(r)"), "integer", "float[]"))
    });
    for (text, left, right) in
        [&arrays[..], &names, &documents].concat().into_iter().chain(quantified)
    {
        let columns = columns_of(&[("l", left), ("r", right)]);
        let plain = Expr::parse(&text, &Scope { columns: &columns, parameters: &[] }).unwrap();
        let mut passed = 0;
        for turn in 0..600 {
            let mut row = Vec::from_iter(columns.iter().map(|(_, of)| random_value(rng, of)));
            if let ([Value::Json(part), Value::Json(whole)], true) = (&mut row[..], turn % 3 == 0) {
                *whole = json!([2, [whole], "b", part, 1]);
                *part = json!([part]);
                row.rotate_left(usize::from(rng.bool()));
            }
            let (name, of) = &columns[turn % 2];
            let text = text.replacen(name, &format!("$1::{of}"), 1);
            let scope = Scope { columns: &columns, parameters: &row[turn % 2..][..1] };
            let found = Expr::parse(&text, &scope).unwrap().evaluate(&row).unwrap().into_owned();
            assert_eq!(found, *plain.evaluate(&row).unwrap(), "{text} for {row:?}");
            passed += usize::from(found == true.into());
        }
        assert!((1..600).contains(&passed), "{text} passed {passed} rows");
    }
}

#[test]
fn a_constant_list_is_prepared_once() {
    for (text, prepared) in [
        ("arr && '{3,1,NULL,3}'", "ARRAY[1, 3, NULL]"),
        ("'{3,1}' && arr", "ARRAY[1, 3]"),
        ("arr <@ '{3,1}'", "ARRAY[1, 3]"),
        ("'{3,1}' @> arr", "ARRAY[1, 3]"),
        ("arr @> '{1,1}'", "ARRAY[1]"),
        ("'{1,1}' <@ arr", "ARRAY[1]"),
        ("doc ?| '{b,a}'", "ARRAY['a', 'b']"),
        ("doc ?& '{a,a}'", "ARRAY['a']"),
        ("doc <@ '[[4, 3], 2, 1]'", "'[1, 2, [3, 4]]'::json"),
        ("'[2, 1]' @> doc", "'[1, 2]'::json"),
        ("i < ANY('{2,NULL,4,1,3,NULL}')", "ARRAY[1, 4, NULL]"),
    ] {
        let root = parse_with(text, ()).unwrap().root;
        let at = root.args.iter().position(|arg| arg.as_constant().is_some()).unwrap();
        assert_eq!(root.args[at].as_constant().unwrap().to_string(), prepared, "{text}");
        if let Op::Call(form) = root.op {
            assert!(std::ptr::eq(form, form.for_sorted(at).unwrap()), "{text}");
        }
    }
}

#[test]
fn a_row_evaluates_only_the_branch_that_can_decide_a_long_run() {
    for (branch, joint) in [
        ("i = #", "OR"),
        ("i IN (#, -#)", "OR"),
        ("b AND i = #", "OR"),
        ("i + 1 = # + 1 AND t = 'Héllo'", "OR"),
        ("f >= # - 4.5 AND f < # - 3.5", "OR"),
        ("t = 'Héllo' AND i BETWEEN # AND #.5", "OR"),
        ("arr @> ARRAY[1, # - 4] AND i > 0", "OR"),
        ("i <> #", "AND"),
        ("i <> # OR t <> 'Héllo'", "AND"),
        ("NOT arr && ARRAY[# * 1000 - 6997]", "AND"),
    ] {
        let branches = (7..107).map(|n| format!("({})", branch.replace('#', &n.to_string())));
        let text = Vec::from_iter(branches.rev()).join(&format!(" {joint} "));
        let test = parse_with(&text, ()).unwrap().into_row_test();
        let Op::Dispatch(dispatch) = &test.root.op else { panic!("{branch} is not dispatched") };
        let row = row();
        let selected = dispatch.select(&mut |subject| Evaluator::new(&row).value(subject).ok());
        assert_eq!(Vec::from_iter(selected.unwrap()), [99], "{branch}");
        assert_eq!(test.is_true(&row).unwrap(), joint == "OR", "{branch}");
    }
}

#[test]
fn dispatch_passes_the_rows_that_the_plain_run_does() {
    let rng = &mut Rng::with_seed(7);
    let rows = random_rows(rng, 60);
    let mut outcomes = [0; 2];
    for _ in 0..500 {
        let column = pick(rng, &columns());
        let (joint, sign) = pick(rng, &[(" OR ", ""), (" AND ", "NOT ")]);
        let mut constants = Vec::new();
        // A few branches are repeated, since a long run of different ones is nearly always decided.
        let few = (0..rng.u8(1..4)).map(|_| random_condition(rng, &column, &mut constants, 1));
        let few = Vec::from_iter(few.map(|it| format!("{sign}{it}")));
        let run = Vec::from_iter(few.iter().cycle().take(16).cloned()).join(joint);
        let text = format!("{}({run})", pick(rng, &["", "NOT "]));
        let plain = parse_with(&text, &constants).unwrap();
        let test = plain.clone().into_row_test();
        for row in rows.iter().filter(|_| test != plain) {
            let passes = plain.is_true(row).unwrap();
            assert_eq!(test.is_true(row).unwrap(), passes, "{text}, {constants:?}, {row:?}");
            outcomes[usize::from(passes)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&rows| rows > 1000), "{outcomes:?}");
}

#[test]
fn dispatch_raises_an_error_only_if_the_plain_run_does() {
    let run = Vec::from_iter((0..20).map(|n| format!("1 / (i - 7) = {n}"))).join(" OR ");
    let passes = |text: String| parse_with(&text, ()).unwrap().into_row_test().is_true(&row());
    assert!(passes(format!("b OR {run}")).unwrap());
    assert!(passes(format!("NOT b OR {run}")).is_err());
    let unequal = Vec::from_iter((0..20).map(|it| format!("n <> {it}"))).join(" AND ");
    assert!(!passes(format!("NOT (NOT ({unequal} AND NOT b)) AND 1 / (i - 7) = 0")).unwrap());
}
