//! Random well-typed expressions have the values and the errors that the reference gives them.

use std::collections::BTreeSet;

use fastrand::Rng;
use latchwork::{Query, Type, Value};

use crate::generate::{self, array_of, text_of, types};
use crate::reference::{Answer, Form, Meaning, arrays, json, logic, numbers, text};
use crate::support::{
    ARITHMETIC, Kind, MISMATCH, Seen, cases, exactly, filled, filter, kind, pick,
};

const ALL: [&[Form]; 6] =
    [numbers::FORMS, text::FORMS, json::FORMS, arrays::FORMS, logic::COMPARISONS, logic::CHOICES];

/// `E` is any one type throughout a form, and `A` an array of it. For the rest see `narrow_value`.
fn type_of(letter: char, element: &Type) -> Type {
    match letter {
        'b' => Type::Bool,
        'i' | 'n' => Type::Integer,
        'f' | 'd' | 'L' => Type::Float,
        't' | 'w' | 's' | 'p' | 'k' => Type::Text,
        'y' => Type::Bytes,
        'j' | 'q' => Type::Json,
        'E' => element.clone(),
        'A' => array_of(element.clone()),
        'P' => array_of(Type::Text),
        _ => array_of(type_of(letter.to_ascii_lowercase(), element)),
    }
}

/// For operands that would seldom matter if they could be any value of their type.
fn narrow_value(rng: &mut Rng, letter: char) -> Option<Value> {
    let step = |rng: &mut Rng| {
        (rng.u8(..20) > 0).then(|| pick(rng, &["a", "b", "c", "a", "0", "1", "-1", "-3", "3"]))
    };
    Some(match letter {
        'n' => rng.i8(-3..=4).into(),
        'd' => (f64::from(rng.i32(-2000..2000) * pick(rng, &[1, 5, 50, 500])) / 1000.0).into(),
        'w' => text_of(rng, "aaabbé", 6).into(),
        's' => text_of(rng, "ab", 2).into(),
        'p' => text_of(rng, "aab%%%__\\É", 4).into(),
        'k' => generate::key(rng).into(),
        'q' => {
            let depth = rng.u8(..2);
            generate::json(rng, depth).into()
        }
        'P' => Vec::from_iter((0..pick(rng, &[0, 1, 1, 1, 2, 2, 3])).map(|_| step(rng))).into(),
        _ => return None,
    })
}

struct Term {
    sql: String,
    /// One for each row.
    answers: Vec<Answer>,
    is_constant: bool,
}

/// An expression's table and parameters, which grow with it.
struct Case<'r> {
    rng: &'r mut Rng,
    columns: Vec<(String, Type)>,
    rows: Vec<Vec<Value>>,
    parameters: Vec<Value>,
    /// A cast of a constant may fail when it is parsed, in whatever branch it lies.
    early_errors: Vec<Kind>,
}

impl<'r> Case<'r> {
    fn new(rng: &'r mut Rng, rows: usize) -> Self {
        let (columns, parameters, early_errors) = Default::default();
        Self { rng, columns, rows: vec![Vec::new(); rows], parameters, early_errors }
    }

    fn leaf(&mut self, letter: char, element: &Type, is_constant: bool) -> Term {
        let of = type_of(letter, element);
        let rng = &mut *self.rng;
        let mut draw = || match narrow_value(rng, letter) {
            Some(value) if rng.u8(..16) > 0 => value,
            Some(_) => Value::Null,
            None => generate::value(rng, &of),
        };
        if is_constant || letter == 'L' {
            let value = draw();
            let mut sql = value.to_string();
            if rng.bool() {
                self.parameters.push(value.clone());
                // The first parameter chooses the rows.
                sql = format!("${}", self.parameters.len() + 1);
            }
            let answers = vec![Ok(value); self.rows.len()];
            return Term { sql: format!("(({sql})::{of})"), answers, is_constant: true };
        }
        self.rows.iter_mut().for_each(|row| row.push(draw()));
        let answers = self.rows.iter().map(|row| Ok(row[row.len() - 1].clone())).collect();
        let sql = format!("c{}", self.columns.len());
        self.columns.push((sql.clone(), of));
        Term { sql, answers, is_constant }
    }

    fn apply(&mut self, spelling: &str, meaning: Meaning, operands: &[Term]) -> Term {
        // No operand's text has a private-use character, and some have braces.
        let hole = |at: usize| char::from_u32(0xe000 + at as u32).unwrap().to_string();
        let places = 0..operands.len();
        let sql = places
            .clone()
            .fold(spelling.into(), |sql: String, at| sql.replace(&format!("{{{at}}}"), &hole(at)));
        let sql = places.fold(sql, |sql, at| sql.replace(&hole(at), &operands[at].sql));
        let of_row = |row: usize| {
            meaning.of(&Vec::from_iter(operands.iter().map(|it| it.answers[row].clone())))
        };
        let answers = Vec::from_iter((0..self.rows.len()).map(of_row));
        let is_constant = operands.iter().all(|it| it.is_constant);
        self.early_errors
            .extend(answers[0].clone().err().filter(|_| is_constant && spelling.contains("::")));
        Term { sql: format!("({sql})"), answers, is_constant }
    }

    fn tree(&mut self, letter: char, element: &Type, depth: u8) -> Term {
        let wanted = type_of(letter, element);
        let is_leaf = depth == 0 || "ndLwspkqP".contains(letter) || self.rng.u8(..6) == 0;
        for _ in 0..if is_leaf { 0 } else { 200 } {
            let forms = pick(self.rng, &ALL);
            let (spellings, letters, meaning) = pick(self.rng, forms);
            let (takes, gives) = letters.split_once('>').unwrap();
            let inner = match (gives, &wanted) {
                ("E", _) => wanted.clone(),
                ("A", Type::Array(of)) => (**of).clone(),
                _ => pick(self.rng, &types()),
            };
            if type_of(gives.parse().unwrap(), &inner) == wanted
                && !matches!(meaning, Meaning::Approximate(_))
            {
                let operands =
                    Vec::from_iter(takes.chars().map(|it| self.tree(it, &inner, depth - 1)));
                let spelling = pick(self.rng, &Vec::from_iter(spellings.split("; ")));
                return self.apply(spelling, meaning, &operands);
            }
        }
        let is_constant = self.rng.u8(..3) == 0;
        self.leaf(letter, element, is_constant)
    }

    /// Assigns the term to a column in each row, and reads it back.
    fn check(self, term: &Term, gives: Type, is_exact: bool, seen: &mut Seen) {
        let mut columns = Vec::from_iter(self.columns.iter().map(|it| (&*it.0, it.1.clone())));
        columns.push(("result", gives));
        let mut connection = filled(&columns, &self.rows);
        let mut transaction = connection.begin().unwrap();
        let mut assign = |ids: Vec<i64>| {
            let query = self.parameters.iter().fold(filter("id = ANY($1)").bind(ids), Query::bind);
            transaction.update_where(&query, [format!("result = {}", term.sql)])
        };
        let about =
            |id: usize| format!("{} of {:?}, {:?}", term.sql, self.rows[id], self.parameters);
        let (good, bad): (Vec<_>, Vec<_>) =
            (0..self.rows.len()).partition(|&id| term.answers[id].is_ok());
        if self.early_errors.contains(&&*kind(&assign(Vec::new()))) {
            return seen.note("early error");
        }
        for &id in bad.iter().take(12) {
            let expected = term.answers[id].clone().unwrap_err();
            assert_eq!(kind(&assign(vec![id as i64])), expected, "{}", about(id));
            seen.note(expected);
        }
        if let Err(error) = assign(good.iter().map(|&id| id as i64).collect()) {
            panic!("{}: {error}", term.sql);
        }
        for row in transaction.query(&Query::new("t")).unwrap().map(Result::unwrap) {
            let id: usize = row.get("id").unwrap();
            let found: Value = row.get("result").unwrap();
            match (&term.answers[id], &found) {
                (Ok(Value::Float(expected)), Value::Float(found))
                    if !is_exact && (found / expected - 1.0).abs() < 1e-14 => {}
                (Ok(expected), _) => {
                    assert_eq!(exactly(&found), exactly(expected), "{}", about(id))
                }
                (Err(_), _) => {}
            }
        }
        seen.note("value");
    }
}

/// Each spelling of each form on many rows: on columns alone, and with each operand constant.
fn check_forms(forms: &[Form]) -> Seen {
    cases(1, |rng, seen| {
        for &(spellings, letters, meaning) in forms {
            let (takes, gives) = letters.split_once('>').unwrap();
            let is_generic = takes.contains(['E', 'A']);
            let mut results = BTreeSet::new();
            let (elements, rows) = if is_generic { (6, 24) } else { (1, 150) };
            let spellings = Vec::from_iter(spellings.split("; "));
            let on_columns = (0..spellings.len().max(elements)).map(|turn| (turn, None, rows));
            let with_constant = (0..takes.len()).map(|at| (at + 1, Some(at), 20));
            for (turn, constant, rows) in on_columns.chain(with_constant) {
                let element = &types()[turn % elements];
                let mut case = Case::new(rng, rows);
                let leaf = |(at, letter)| case.leaf(letter, element, constant == Some(at));
                let operands = Vec::from_iter(takes.chars().enumerate().map(leaf));
                let term = case.apply(spellings[turn % spellings.len()], meaning, &operands);
                results
                    .extend(term.answers.iter().flatten().filter(|it| !it.is_null()).map(exactly));
                let is_exact = !matches!(meaning, Meaning::Approximate(_));
                case.check(&term, type_of(gives.parse().unwrap(), element), is_exact, seen);
            }
            assert!(results.len() > 1, "{spellings:?} gave only {results:?}");
        }
    })
}

#[test]
fn arithmetic_matches_the_reference() {
    check_forms(numbers::FORMS).expect(&["value", ARITHMETIC]);
}

#[test]
fn text_functions_match_the_reference() {
    check_forms(text::FORMS).expect(&["value", ARITHMETIC, "InvalidExpression"]);
}

#[test]
fn json_functions_match_the_reference() {
    check_forms(json::FORMS).expect(&["value", MISMATCH]);
}

#[test]
fn array_functions_match_the_reference() {
    check_forms(arrays::FORMS).expect(&["value", ARITHMETIC]);
}

#[test]
fn comparisons_match_the_reference() {
    check_forms(logic::COMPARISONS).expect(&["value"]);
}

#[test]
fn logic_and_choices_match_the_reference() {
    check_forms(logic::CHOICES).expect(&["value"]);
}

#[test]
fn nested_expressions_match_the_reference_and_fail_only_in_branches_taken() {
    let seen = cases(250, |rng, seen| {
        let element = pick(rng, &types()[..8]);
        let mut case = Case::new(rng, 6);
        let term = case.tree('E', &element, 3);
        case.check(&term, element, true, seen);
    });
    seen.expect(&["value", ARITHMETIC, MISMATCH]);
}

#[test]
fn every_value_comes_back_from_its_text() {
    let seen = cases(1, |rng, seen| {
        for of in types() {
            let mut case = Case::new(rng, 80);
            let leaf = case.leaf('E', &of, false);
            let same = Meaning::Lazy(|it| it[0].clone());
            let term = case.apply(&format!("{{0}}::text::{of}"), same, &[leaf]);
            case.check(&term, of, true, seen);
        }
    });
    seen.expect(&["value"]);
}
