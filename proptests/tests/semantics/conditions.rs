//! Random conditions on one column, with what they mean and what an index can make of them.

use std::cmp::Ordering;

use fastrand::Rng;
use latchwork::Value;

use crate::reference::order::{holds, same};
use crate::reference::text::like;
use crate::support::pick;

pub(crate) struct Condition {
    pub sql: String,
    pub passes: Box<dyn Fn(&Value) -> bool>,
    /// Whether it surely cuts off the lowest keys, and the highest.
    pub cuts: [bool; 2],
    /// Whether it lists keys, none of them null.
    pub is_equality: bool,
}

impl Condition {
    pub(crate) fn new(
        sql: String,
        cuts: [bool; 2],
        passes: impl Fn(&Value) -> bool + 'static,
    ) -> Self {
        Self { sql, passes: Box::new(passes), cuts, is_equality: false }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            sql: format!("({} AND {})", self.sql, other.sql),
            cuts: [0, 1].map(|end| self.cuts[end] || other.cuts[end]),
            is_equality: self.is_equality || other.is_equality,
            passes: Box::new(move |it| (self.passes)(it) && (other.passes)(it)),
        }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            sql: format!("({} OR {})", self.sql, other.sql),
            cuts: [0, 1].map(|end| self.cuts[end] && other.cuts[end]),
            is_equality: self.is_equality && other.is_equality,
            passes: Box::new(move |it| (self.passes)(it) || (other.passes)(it)),
        }
    }

    pub(crate) fn tree(rng: &mut Rng, depth: u8, atom: &impl Fn(&mut Rng) -> Self) -> Self {
        if depth == 0 || rng.u8(..3) == 0 {
            return atom(rng);
        }
        let left = Self::tree(rng, depth - 1, atom);
        let right = Self::tree(rng, depth - 1, atom);
        if rng.bool() { left.and(right) } else { left.or(right) }
    }
}

pub(crate) fn equality(rng: &mut Rng, key: &str, constants: &[Value]) -> Condition {
    let [a, b] = [(); 2].map(|()| pick(rng, constants));
    let (sql, listed) = match rng.u8(..5) {
        0 => (format!("{key} = {a}"), vec![a]),
        1 => (format!("{a} = {key}"), vec![a]),
        2 => (format!("{key} IS NOT DISTINCT FROM {a}"), vec![a]),
        3 => (format!("{key} = ANY(ARRAY[{a}, NULL])"), vec![a]),
        _ => (format!("{key} IN ({a}, {b})"), vec![a, b]),
    };
    let passes = move |it: &Value| listed.iter().any(|listed| same(listed, it));
    Condition { is_equality: true, ..Condition::new(format!("({sql})"), [true; 2], passes) }
}

pub(crate) fn comparison(rng: &mut Rng, key: &str, constants: &[Value]) -> Condition {
    type Test = fn(Ordering) -> bool;
    let [a, b] = [(); 2].map(|()| pick(rng, constants));
    let tests: [(&str, &str, &str, Test); 5] = [
        ("<", ">", ">=", Ordering::is_lt),
        ("<=", ">=", ">", Ordering::is_le),
        (">", "<", "<=", Ordering::is_gt),
        (">=", "<=", "<", Ordering::is_ge),
        ("<>", "<>", "=", Ordering::is_ne),
    ];
    let (operator, mirrored, negated, test) = pick(rng, &tests);
    let sql = match rng.u8(..10) {
        0 => {
            let sql = pick(rng, &["IS NULL", "IS NOT DISTINCT FROM NULL"]);
            return Condition::new(format!("({key} {sql})"), [false, true], Value::is_null);
        }
        1 => return Condition::new(format!("({key} IS NOT NULL)"), [false; 2], |it| !it.is_null()),
        2 => {
            return Condition::new(format!("({key} BETWEEN {a} AND {b})"), [true; 2], move |it| {
                [holds(it, Ordering::is_ge, &a), holds(it, Ordering::is_le, &b)] == [Some(true); 2]
            });
        }
        3 | 4 => return equality(rng, key, constants),
        5 => format!("({a} {mirrored} {key})"),
        6 => format!("(NOT {key} {negated} {a})"),
        _ => format!("({key} {operator} {a})"),
    };
    let cuts = [!test(Ordering::Less), !test(Ordering::Greater)];
    Condition::new(sql, cuts, move |it| holds(it, test, &a) == Some(true))
}

pub(crate) fn truth(rng: &mut Rng, key: &str) -> Condition {
    let (sql, passing): (_, &[Option<bool>]) = pick(
        rng,
        &[
            ("{}", &[Some(true)][..]),
            ("NOT {}", &[Some(false)]),
            ("{} IS TRUE", &[Some(true)]),
            ("{} IS FALSE", &[Some(false)]),
            ("{} IS NOT TRUE", &[Some(false), None]),
            ("{} IS NOT FALSE", &[Some(true), None]),
        ],
    );
    let passes = move |it: &Value| passing.iter().any(|&truth| *it == truth.into());
    Condition::new(format!("({})", sql.replace("{}", key)), [false, true], passes)
}

/// Also returns a condition for the keys that an index must read for it.
pub(crate) fn prefix(rng: &mut Rng, key: &str) -> (Condition, Condition) {
    let start = pick(rng, &["a", "b", "ab", "é", "\u{10ffff}", "\0", " "]);
    let rest = pick(rng, &["%", "%", "", "_", "%b", "_%"]);
    let matching = |sql, pattern: String| {
        Condition::new(
            sql,
            [true; 2],
            move |it| matches!(it, Value::Text(text) if like(text, &pattern, None) == Ok(true.into())),
        )
    };
    let sql = match rest {
        "%" if rng.bool() => format!("starts_with({key}, {})", Value::from(start)),
        _ => format!("({key} LIKE {})", Value::from(format!("{start}{rest}"))),
    };
    let read = format!("{start}{}", if rest.is_empty() { "" } else { "%" });
    (matching(sql, format!("{start}{rest}")), matching(String::new(), read))
}
