//! A second implementation of expressions, written to be plain and not fast.

pub(crate) mod arrays;
pub(crate) mod json;
pub(crate) mod logic;
pub(crate) mod numbers;
pub(crate) mod order;
pub(crate) mod text;

use latchwork::Value;
use latchwork::serde_json::Value as Json;

use crate::support::Kind;

pub(crate) type Answer = Result<Value, Kind>;

#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    /// A null operand gives null.
    Strict(fn(&Args) -> Answer),
    TakingNulls(fn(&Args) -> Answer),
    /// It fails only for an operand that it needs.
    Lazy(fn(&[Answer]) -> Answer),
    /// As `Strict`, but the last digits may differ.
    Approximate(fn(&Args) -> Answer),
}

/// Spellings with `; ` between them, in which `{0}` is the first operand; a letter for each
/// operand and then `>` and one for the result, as `evaluation::type_of` reads them; the meaning.
pub(crate) type Form = (&'static str, &'static str, Meaning);

pub(crate) struct Args(pub Vec<Value>);

impl Meaning {
    pub(crate) fn of(self, operands: &[Answer]) -> Answer {
        let args = || operands.iter().cloned().collect::<Result<_, _>>().map(Args);
        match self {
            Self::Lazy(meaning) => meaning(operands),
            Self::TakingNulls(meaning) => meaning(&args()?),
            _ if args()?.0.contains(&Value::Null) => Ok(Value::Null),
            Self::Strict(meaning) | Self::Approximate(meaning) => meaning(&args()?),
        }
    }
}

fn ok(value: impl Into<Value>) -> Answer {
    Ok(value.into())
}

impl Args {
    fn int(&self, at: usize) -> i128 {
        let Value::Integer(integer) = self.0[at] else { panic!("not an integer") };
        integer.into()
    }

    fn float(&self, at: usize) -> f64 {
        if let Value::Float(float) = self.0[at] { float } else { self.int(at) as f64 }
    }

    fn text(&self, at: usize) -> &str {
        let Value::Text(text) = &self.0[at] else { panic!("not text") };
        text
    }

    fn chars(&self, at: usize) -> Vec<char> {
        self.text(at).chars().collect()
    }

    fn bytes(&self, at: usize) -> &[u8] {
        let Value::Bytes(bytes) = &self.0[at] else { panic!("not bytes") };
        bytes
    }

    fn json(&self, at: usize) -> &Json {
        let Value::Json(json) = &self.0[at] else { panic!("not JSON") };
        json
    }

    /// A null array is empty.
    fn list(&self, at: usize) -> &[Value] {
        if let Value::Array(elements) = &self.0[at] { elements } else { &[] }
    }
}

/// The items whose positions, counted from 1, are wanted.
fn at_positions<T: Clone, C: FromIterator<T>>(items: &[T], is_wanted: impl Fn(i128) -> bool) -> C {
    (1..).zip(items).filter(|(at, _)| is_wanted(*at)).map(|(_, item)| item.clone()).collect()
}
