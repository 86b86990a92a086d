//! The grammar of operands: literals, names, calls, `CASE`, arrays, subscripts and prefixes.

use super::operators::Level;
use super::{Parser, Result, invalid, unsupported};
use crate::expr::lexer::{Kind, is_digit};
use crate::expr::parameters;
use crate::expr::syntax::Term;
use crate::value::{Value, excerpt};

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Result<()> {
        match self.token.kind {
            Kind::Symbols if !self.token.text.starts_with('?') => return self.prefix(),
            Kind::Word if self.token.is("NOT") => return self.prefix(),
            Kind::Word => self.word(),
            Kind::Punctuation => self.brackets(),
            _ => self.leaf(),
        }?;
        while self.take("[")? {
            self.subscript()?;
        }
        Ok(())
    }

    fn prefix(&mut self) -> Result<()> {
        let (level, name) = match self.token.text.as_bytes() {
            _ if self.token.kind == Kind::Word => (Level::Not, "NOT"),
            [b'~', ..] => (Level::Other, "~"),
            [b'+', ..] => (Level::Sign, "+"),
            [b'-', ..] => (Level::Sign, "-"),
            b"*" if self.previous == "(" => return unsupported("* as an argument"),
            _ => {
                let run = excerpt(self.token.text);
                return invalid(format!("syntax error: there is no operator {run} before a value"));
            }
        };
        self.advance_by(name.len())?;
        self.count_operator()?;
        self.operand_of(level)?;
        match (name, self.syntax.terms.last_mut()) {
            ("NOT", _) => self.emit(Term::Not, 1),
            // The sign joins the digits, since `i64::MIN` has no positive counterpart.
            ("-", Some((Term::Number(digits), _))) if !digits.starts_with('-') => {
                digits.insert(0, '-');
                Ok(())
            }
            _ => self.call(name, 1),
        }
    }

    /// Parses an operand that is one token, other than a word.
    fn leaf(&mut self) -> Result<()> {
        if self.token.kind == Kind::Symbols {
            return self.question_mark();
        }
        let term = match self.advance()? {
            Kind::QuotedName(text) => Term::Column(self.name_just_taken(text, true)),
            Kind::Number => Term::Number(self.previous.into()),
            Kind::String(text) => Term::String(text),
            Kind::Bytes(bytes) => Term::Constant(bytes.into()),
            Kind::Parameter => return self.numbered_parameter(self.previous.into()),
            _ => return self.expected("a value"),
        };
        self.emit(term, 0)
    }

    /// Parses the parameter `?`, or `?2` and the like.
    fn question_mark(&mut self) -> Result<()> {
        let after = &self.source[self.token.start + 1..];
        let digits = &after[..after.len() - after.trim_start_matches(is_digit).len()];
        self.advance_by(1 + digits.len())?;
        if !digits.is_empty() {
            return self.numbered_parameter(format!("${digits}"));
        }
        self.syntax.parameters.anonymous += 1;
        self.emit(Term::Parameter(format!("${}", self.syntax.parameters.anonymous)), 0)
    }

    fn numbered_parameter(&mut self, name: String) -> Result<()> {
        self.syntax.parameters.numbered.extend(parameters::number_of(&name));
        self.emit(Term::Parameter(name), 0)
    }

    /// Parses an expression in round brackets, or an array in square ones.
    fn brackets(&mut self) -> Result<()> {
        if self.take("[")? {
            let elements = self.list("]")?;
            return self.emit(Term::Array, elements);
        }
        if !self.take("(")? {
            return self.expected("a value");
        }
        self.item(Level::Lowest)?;
        if self.token.is(",") { unsupported("a row of values") } else { self.expect(")") }
    }

    /// Parses what follows the `[` of `a[i]` or `a[i:j]`.
    fn subscript(&mut self) -> Result<()> {
        self.count_operator()?;
        self.bound(":", 1)?;
        if !self.take(":")? {
            self.expect("]")?;
            return self.emit(Term::Subscript, 2);
        }
        self.bound("]", i64::MAX)?;
        if self.token.is(":") {
            return unsupported("a slice with a step");
        }
        self.expect("]")?;
        self.call("[:]", 3)
    }

    /// Parses one end of a slice, which has been left out if `next` comes first.
    fn bound(&mut self, next: &str, by_default: i64) -> Result<()> {
        if self.token.is(next) {
            self.emit(Term::Constant(by_default.into()), 0)
        } else {
            self.item(Level::Lowest)
        }
    }

    fn word(&mut self) -> Result<()> {
        if self.is_at_quantifier()? {
            return invalid("syntax error: ANY and ALL follow only =, <>, <, <=, > and >=");
        }
        let word = self.token.text.to_ascii_lowercase();
        self.advance()?;
        let term = match word.as_str() {
            "null" => Term::Constant(Value::Null),
            "true" | "false" => Term::Constant((word == "true").into()),
            "case" => return self.case(),
            "array" if self.token.is("[") => return self.brackets(),
            _ if self.take("(")? => return self.arguments(&word),
            _ => Term::Column(self.name_just_taken(self.previous.into(), false)),
        };
        self.emit(term, 0)
    }

    fn case(&mut self) -> Result<()> {
        let first = self.subtrees.len();
        if !self.token.is("WHEN") {
            self.item(Level::Lowest)?;
        }
        if !self.token.is("WHEN") {
            return self.expected("WHEN");
        }
        while self.take("WHEN")? {
            self.item(Level::Lowest)?;
            self.expect("THEN")?;
            self.item(Level::Lowest)?;
        }
        if self.take("ELSE")? {
            self.item(Level::Lowest)?;
        } else {
            self.emit(Term::Constant(Value::Null), 0)?;
        }
        self.expect("END")?;
        self.emit(Term::Case, self.subtrees.len() - first)
    }

    /// Parses what follows the `(` of a call. A few functions have keywords between their
    /// arguments.
    fn arguments(&mut self, function: &str) -> Result<()> {
        match function {
            "cast" => self.cast(),
            "position" => self.position(),
            "substring" => self.substring(),
            "trim" => self.trim(),
            _ => return self.list(")").and_then(|count| self.call(function, count)),
        }?;
        self.expect(")")
    }

    fn cast(&mut self) -> Result<()> {
        self.item(Level::Lowest)?;
        self.expect("AS")?;
        self.cast_type()
    }

    fn position(&mut self) -> Result<()> {
        self.item(Level::Membership)?;
        self.expect("IN")?;
        self.item(Level::Lowest)?;
        self.emit(Term::Position, 2)
    }

    fn substring(&mut self) -> Result<()> {
        self.item(Level::Lowest)?;
        if self.take(",")? || self.take("FROM")? {
            self.item(Level::Lowest)?;
        } else {
            self.emit(Term::Constant(1.into()), 0)?;
        }
        let has_length = self.take(",")? || self.take("FOR")?;
        if has_length {
            self.item(Level::Lowest)?;
        }
        self.call("substring", 2 + usize::from(has_length))
    }

    fn trim(&mut self) -> Result<()> {
        let function = if self.take("LEADING")? {
            "ltrim"
        } else if self.take("TRAILING")? {
            "rtrim"
        } else {
            self.take("BOTH")?;
            "trim"
        };
        // In `trim(from)`, it is the name of a column.
        let starts_with_from = self.token.is("FROM") && {
            let second = self.second()?;
            !second.is(")") && !second.is(",")
        };
        if starts_with_from {
            self.advance()?;
        }
        self.item(Level::Lowest)?;
        if !starts_with_from && self.take("FROM")? {
            self.item(Level::Lowest)?;
            self.emit(Term::Trim(function), 2)
        } else if self.take(",")? {
            self.item(Level::Lowest)?;
            self.call(function, 2)
        } else {
            self.call(function, 1)
        }
    }
}
