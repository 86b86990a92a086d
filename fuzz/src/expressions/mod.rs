//! Expressions parsed, bound, planned and evaluated. A value must be of the declared type and read
//! back from its literal, and an index must find the rows that a scan does.

mod grammar;

use std::cell::RefCell;

use arbitrary::{Arbitrary, Unstructured};
use latchwork::expr::{Expr, Scope, Statement};
use latchwork::serde_json::json;
use latchwork::{Connection, Index, IntoValues, Query, Result, Table, Type, Value};
use latchwork_harness::SimDisk;
use latchwork_proptests::open_database;

use crate::Seen;
use crate::database::{fixture, options};
use crate::rows::is_of_type;

const COLUMNS: [(&str, &str); 10] = [
    ("i", "integer"),
    ("n", "integer"),
    ("f", "float"),
    ("t", "text"),
    ("b", "bool"),
    ("y", "bytes"),
    ("doc", "json"),
    ("arr", "integer[]"),
    ("tags", "text[]"),
    ("id", "integer"),
];
/// Checking a longer value would cost more than making it did.
const MAX_CHECKED_BYTES: usize = 4096;

#[derive(Debug)]
pub(crate) enum Input {
    Expression(String),
    Assignment(String),
}

/// The first byte says whether the rest is text, or choices in the grammar.
impl Arbitrary<'_> for Input {
    fn arbitrary(input: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        let text = |input: &mut Unstructured<'_>| {
            input.bytes(input.len()).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        Ok(match input.arbitrary::<u8>()? {
            b'=' => Self::Assignment(text(input)?),
            ..0x60 => Self::Expression(text(input)?),
            0x60..0xd0 => Self::Expression(grammar::condition(input)?),
            0xd0..0xf8 => Self::Expression(grammar::value(input)?),
            _ => Self::Assignment(grammar::assignment(input)?),
        })
    }
}

struct Fixture {
    connection: Connection,
    columns: Vec<(String, Type)>,
    rows: Vec<Vec<Value>>,
    parameters: Vec<Value>,
}

thread_local! {
    /// Inputs only read it.
    static FIXTURE: RefCell<Fixture> = RefCell::new(fixture(Fixture::new));
}

impl Fixture {
    fn new() -> Result<Self> {
        let columns = COLUMNS.iter().map(|(name, of)| Ok((name.to_string(), of.parse()?)));
        let columns = columns.collect::<Result<Vec<(String, Type)>>>()?;
        let doc = json!({"a": 1, "b": [1, "x", {"c": null}], "s": "hi"});
        let none = Vec::<i64>::new;
        let mut rows = vec![
            (7, Value::Null, 2.5, "Héllo", true, [0u8, 255], doc, [3, 1, 2], [Some("x"), None])
                .into_values(),
            (0, 1, -0.0, "", false, Vec::<u8>::new(), json!([]), none(), ["a", "s"]).into_values(),
            (i64::MAX, 2, f64::NAN, "hi", true, [0u8], json!("a"), [Some(1), None]).into_values(),
            (i64::MIN, 7, 9007199254740992.0, "\u{10ffff}\0", false, [255u8], json!([1.0, [2]]))
                .into_values(),
            (1, -1, f64::NEG_INFINITY, "a", Value::Null, Value::Null, json!(1)).into_values(),
            Vec::new(),
        ];
        let mut connection = open_database(SimDisk::default(), &options())?.connect();
        let table =
            columns.iter().fold(Table::new("t"), |it, (name, of)| it.column(name, of.clone()));
        connection.create_table(&table)?;
        for (row, id) in rows.iter_mut().zip(0..) {
            row.resize(COLUMNS.len() - 1, Value::Null);
            row.push(Value::Integer(id));
            connection.retrying(|it| it.insert("t", row.clone()))?;
        }
        let trees = ["f", "t", "y", "doc", "arr", "doc->>'s'"]
            .map(|it| Index::btree(format!("tree {it}")).on(it));
        let inverted =
            ["doc", "arr", "tags"].map(|it| Index::inverted(format!("inverted {it}")).on(it));
        let others = [
            Index::btree("tree i n").on("i").on("n"),
            Index::btree("tree b f").on("b").on("f"),
            Index::btree("partial").on("n").filter("n > 0"),
            Index::btree("present").on("id").filter("tags IS NOT NULL OR f < 1"),
            Index::hash("hash lower").on("lower(t)"),
            Index::hash("hash f i").on("f").on("i"),
        ];
        for index in trees.iter().chain(&inverted).chain(&others) {
            connection.create_index("t", index)?;
        }
        Ok(Self { connection, columns, rows, parameters: (1, 2.5, "hi").into_values() })
    }

    fn scope<'a>(&'a self, parameters: &'a [Value]) -> Scope<'a> {
        Scope { columns: &self.columns, parameters }
    }

    /// The place of the column that is set, and its new value.
    fn parse_assignment(&self, text: &str) -> Result<(usize, Expr)> {
        let parse =
            |filter, given| Statement::parse(filter, &[], [text].into_iter(), &self.scope(given));
        // A statement must use every value. This filter does, so the assignment may use any of them.
        let mut statement = match parse(Some("$1 < $2 AND $3 = ''"), &self.parameters) {
            // An assignment with `?` cannot stand beside it, and is given as many values as it takes.
            Err(error) if error.to_string().contains("cannot mix ?") => (1..self.parameters.len())
                .find_map(|count| parse(None, &self.parameters[..count]).ok())
                .map_or_else(|| parse(None, &self.parameters), Ok),
            parsed => parsed,
        }?;
        Ok(statement.assignments.remove(0))
    }

    /// `None` if it fails for a row.
    fn evaluate(
        &self,
        expression: &Expr,
        of: Option<&Type>,
        seen: &mut Seen,
    ) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        for row in &self.rows {
            let value = seen.ok(expression.evaluate(row))?.into_owned();
            if !value.is_null() && value.body().len() > MAX_CHECKED_BYTES {
                return None;
            }
            assert!(of.map_or(value.is_null(), |of| is_of_type(&value, of)), "{value}");
            values.push(value);
        }
        if let Some(of) = of {
            let literal = format!("({})::{of}", values[0]);
            let again = Expr::parse(&literal, &Scope { columns: &[], parameters: &[] })
                .and_then(|it| Ok(it.evaluate(&[])?.into_owned()));
            let is_same = again.as_ref().is_ok_and(|it| it.compare(&values[0]).is_eq());
            assert!(is_same, "{literal} reads back as {again:?}");
            seen.note(format_args!("evaluated to {of}"));
        }
        Some(values)
    }

    fn query(&mut self, filter: &str, values: &[Value], seen: &mut Seen) -> Result<()> {
        // A statement must use every value, so this binds the fewest with which the filter parses.
        // If it skips one of those, it is rightly refused.
        let parses = |given: &&[Value]| Expr::parse(filter, &self.scope(given)).is_ok();
        let mut starts = (0..self.parameters.len()).map(|count| &self.parameters[..count]);
        let given = starts.find(parses).unwrap_or(&self.parameters);
        let query = given.iter().fold(Query::new("t").filter(filter), Query::bind);
        let transaction = self.connection.begin()?;
        let plan = match transaction.explain(&query) {
            Err(error) if given.len() > 1 && error.to_string().contains("nothing uses it") => {
                return Ok(());
            }
            plan => plan?,
        };
        let mut found =
            transaction.query(&query)?.map(|row| row?.get("id")).collect::<Result<Vec<i64>>>()?;
        found.sort_unstable();
        let passing = (0..).zip(values).filter(|(_, value)| **value == Value::Bool(true));
        assert_eq!(found, Vec::from_iter(passing.map(|(id, _)| id)), "{plan} for {filter}");
        seen.note(plan);
        Ok(())
    }

    fn try_out(&mut self, input: &Input, seen: &mut Seen) -> Result<()> {
        match input {
            Input::Assignment(text) => {
                let (column, value) = self.parse_assignment(text)?;
                self.evaluate(&value, Some(&self.columns[column].1), seen);
            }
            Input::Expression(text) => {
                let expression = Expr::parse(text, &self.scope(&self.parameters))?;
                let values = self.evaluate(&expression, expression.value_type(), seen);
                if let (Some(values), Some(Type::Bool)) = (values, expression.value_type()) {
                    let outcome = self.query(text, &values, seen);
                    outcome
                        .unwrap_or_else(|error| panic!("{text} fails only as a filter: {error}"));
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn run(input: Input, seen: &mut Seen) {
    if let Err(error) = FIXTURE.with_borrow_mut(|fixture| fixture.try_out(&input, seen)) {
        let message = error.to_string();
        assert!(!message.contains(char::is_control), "{message:?}");
        seen.note(message);
    }
}
