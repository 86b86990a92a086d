//! The reference implementation of comparisons, three-valued logic and choices such as `CASE`.

use std::cmp::Ordering;

use latchwork::Value;

use super::Meaning::{Lazy, Strict, TakingNulls};
use super::order::{holds, order, same};
use super::{Answer, Args, Form, ok};

type Test = fn(Ordering) -> bool;
const TRUE: Value = Value::Bool(true);
const FALSE: Value = Value::Bool(false);

pub(crate) const COMPARISONS: &[Form] = &[
    ("{0} = {1}; NOT {0} <> {1}", "EE>b", Strict(|a| compare(a, Ordering::is_eq))),
    ("{0} <> {1}; {0} != {1}; NOT {0} = {1}", "EE>b", Strict(|a| compare(a, Ordering::is_ne))),
    ("{0} < {1}; NOT {0} >= {1}", "EE>b", Strict(|a| compare(a, Ordering::is_lt))),
    ("{0} <= {1}; NOT {0} > {1}", "EE>b", Strict(|a| compare(a, Ordering::is_le))),
    ("{0} > {1}; NOT {0} <= {1}", "EE>b", Strict(|a| compare(a, Ordering::is_gt))),
    ("{0} >= {1}; NOT {0} < {1}", "EE>b", Strict(|a| compare(a, Ordering::is_ge))),
    ("{0} < {1}; {1} > {0}", "if>b", Strict(|a| compare(a, Ordering::is_lt))),
    ("{0} = {1}; {1} = {0}", "if>b", Strict(|a| compare(a, Ordering::is_eq))),
    ("{0} <= {1}", "AA>b", Strict(|a| compare(a, Ordering::is_le))),
    ("{0} < {1}", "IF>b", Strict(|a| compare(a, Ordering::is_lt))),
    ("{0} BETWEEN {1} AND {2}; NOT ({0} NOT BETWEEN {1} AND {2})", "EEE>b", Lazy(between)),
    ("{0} IN ({1}, {2}, {3}); NOT ({0} NOT IN ({1}, {2}, {3}))", "EEEE>b", Lazy(among)),
    ("{0} IN ({1}, {2}, {3})", "iLLL>b", Lazy(among)),
    ("{0} = ANY({1}); NOT ({0} <> ALL({1}))", "EA>b", TakingNulls(|a| any(a, Ordering::is_eq))),
    ("{0} < SOME({1}); NOT ({0} >= ALL({1}))", "EA>b", TakingNulls(|a| any(a, Ordering::is_lt))),
    ("{0} >= ANY({1})", "fI>b", TakingNulls(|a| any(a, Ordering::is_ge))),
    ("{0} IS DISTINCT FROM {1}", "EE>b", TakingNulls(|a| ok(!same(&a.0[0], &a.0[1])))),
    ("{0} IS NOT DISTINCT FROM {1}", "EE>b", TakingNulls(|a| ok(same(&a.0[0], &a.0[1])))),
];

pub(crate) const CHOICES: &[Form] = &[
    ("{0} AND {1} AND {2}; {0} AND ({1} AND {2})", "bbb>b", Lazy(|a| until(FALSE, a.to_vec()))),
    ("{0} OR {1} OR {2}", "bbb>b", Lazy(|a| until(TRUE, a.to_vec()))),
    (
        "{0} OR {1} AND {2}",
        "bbb>b",
        Lazy(|a| until(TRUE, [a[0].clone(), until(FALSE, a[1..].to_vec())])),
    ),
    ("NOT {0}", "b>b", Strict(|a| ok(a.0[0] == FALSE))),
    ("{0} IS NULL; {0} ISNULL", "E>b", TakingNulls(|a| ok(a.0[0] == Value::Null))),
    ("{0} IS NOT NULL; {0} NOTNULL", "E>b", TakingNulls(|a| ok(a.0[0] != Value::Null))),
    ("{0} IS TRUE; NOT {0} IS NOT TRUE", "b>b", TakingNulls(|a| ok(a.0[0] == TRUE))),
    ("{0} IS FALSE; NOT {0} IS NOT FALSE", "b>b", TakingNulls(|a| ok(a.0[0] == FALSE))),
    ("{0} IS UNKNOWN; NOT {0} IS NOT UNKNOWN", "b>b", TakingNulls(|a| ok(a.0[0] == Value::Null))),
    ("CASE WHEN {0} THEN {1} WHEN {2} THEN {3} ELSE {4} END", "bEbEE>E", Lazy(|a| case(&TRUE, a))),
    ("CASE WHEN {0} THEN {1} END", "bE>E", Lazy(|a| case(&TRUE, a))),
    ("CASE {0} WHEN {1} THEN {2} WHEN {3} THEN {4} END", "iiEfE>E", Lazy(switch)),
    ("CASE {0} WHEN {1} THEN {2} ELSE {3} END", "EEtt>t", Lazy(switch)),
    ("coalesce({0}, {1}, {2})", "EEE>E", Lazy(first_present)),
    ("ifnull({0}, {1})", "EE>E", Lazy(first_present)),
    ("nullif({0}, {1})", "EE>E", TakingNulls(|a| ok((!same(&a.0[0], &a.0[1])).then_some(&a.0[0])))),
    ("least({0}, {1}, {2})", "EEE>E", TakingNulls(|a| ok(present(a).min_by(|l, r| order(l, r))))),
    (
        "greatest({0}, {1}, {2})",
        "EEE>E",
        TakingNulls(|a| ok(present(a).min_by(|l, r| order(r, l)))),
    ),
];

fn compare(a: &Args, test: Test) -> Answer {
    ok(holds(&a.0[0], test, &a.0[1]))
}

/// From left to right, until one is `decisive`.
fn until(decisive: Value, truths: impl IntoIterator<Item = Answer>) -> Answer {
    let mut is_known = true;
    for truth in truths {
        if truth.clone()? == decisive {
            return truth;
        }
        is_known &= truth? != Value::Null;
    }
    ok(is_known.then_some(decisive == FALSE))
}

fn against(left: &Answer, test: Test, right: &Answer) -> Answer {
    ok(holds(&left.clone()?, test, &right.clone()?))
}

fn between(a: &[Answer]) -> Answer {
    until(FALSE, [against(&a[0], Ordering::is_ge, &a[1]), against(&a[0], Ordering::is_le, &a[2])])
}

fn among(a: &[Answer]) -> Answer {
    until(TRUE, a[1..].iter().map(|item| against(&a[0], Ordering::is_eq, item)))
}

fn any(a: &Args, test: Test) -> Answer {
    let truths = a.list(1).iter().map(|element| ok(holds(&a.0[0], test, element)));
    if a.0[1] == Value::Null { ok(Value::Null) } else { until(TRUE, truths) }
}

fn case(subject: &Value, branches: &[Answer]) -> Answer {
    match branches {
        [] => ok(Value::Null),
        [otherwise] => otherwise.clone(),
        [when, then, rest @ ..] => match holds(subject, Ordering::is_eq, &when.clone()?) {
            Some(true) => then.clone(),
            _ => case(subject, rest),
        },
    }
}

fn switch(a: &[Answer]) -> Answer {
    case(&a[0].clone()?, &a[1..])
}

fn first_present(a: &[Answer]) -> Answer {
    a.iter().find(|it| **it != Ok(Value::Null)).cloned().unwrap_or(Ok(Value::Null))
}

fn present(a: &Args) -> impl Iterator<Item = &Value> {
    a.0.iter().filter(|it| **it != Value::Null)
}
