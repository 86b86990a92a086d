//! The precedence of operators, and the grammar of what follows an operand.

use super::{Parser, Result, invalid, unsupported};
use crate::expr::lexer::Kind;
use crate::expr::node::Comparison;
use crate::expr::syntax::Term;
use crate::value::{Type, excerpt};

/// How tightly an operator binds, from the loosest. Those of one level group to the left.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Level {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// `BETWEEN`, `IN`, `LIKE` and `ILIKE`.
    Membership,
    /// Every operator that has no level of its own, including the prefix `~`.
    Other,
    Sum,
    Product,
    Power,
    /// The prefixes `+` and `-`.
    Sign,
    Cast,
}

const INFIX_SYMBOLS: [(Level, &[&str]); 5] = [
    (Level::Comparison, &["=", "==", "<>", "!=", "<", "<=", ">", ">="]),
    (
        Level::Other,
        &[
            "||", "&", "|", "#", "<<", ">>", "^@", "->", "->>", "#>", "#>>", "#-", "?", "?|", "?&",
            "@>", "<@", "&&",
        ],
    ),
    (Level::Sum, &["+", "-"]),
    (Level::Product, &["*", "/", "%"]),
    (Level::Power, &["^"]),
];

const INFIX_WORDS: [(Level, &[&str]); 5] = [
    (Level::Or, &["OR"]),
    (Level::And, &["AND"]),
    (Level::Is, &["IS", "ISNULL", "NOTNULL"]),
    (Level::Membership, &["BETWEEN", "IN", "LIKE", "ILIKE", "NOT"]),
    (Level::Cast, &["::"]),
];

fn spellings(table: &'static [(Level, &[&str])]) -> impl Iterator<Item = (Level, &'static str)> {
    table.iter().flat_map(|&(level, names)| names.iter().map(move |&name| (level, name)))
}

/// Returns the operator that a run of symbols starts with. What is left of the run must be able to
/// start an operand, as the `-` of `a<-1` can.
fn infix_symbol(run: &str) -> Result<(Level, &'static str)> {
    let starts = spellings(&INFIX_SYMBOLS).filter(|(_, name)| run.starts_with(name));
    match starts.max_by_key(|(_, name)| name.len()) {
        Some(found @ (_, name)) if run[name.len()..].starts_with(['+', '-', '~', '?']) => Ok(found),
        Some(found @ (_, name)) if name == run => Ok(found),
        _ if run == "=>" => unsupported("a named argument"),
        _ => invalid(format!("there is no operator {} between two values", excerpt(run))),
    }
}

fn comparison(name: &str) -> Comparison {
    match name {
        "=" | "==" => Comparison::Equal,
        "<" => Comparison::Less,
        "<=" => Comparison::AtMost,
        ">" => Comparison::Greater,
        ">=" => Comparison::AtLeast,
        _ => Comparison::Unequal,
    }
}

impl Parser<'_> {
    /// Parses an operand, and then the operators that bind tighter than `above`.
    pub(super) fn expression(&mut self, above: Level) -> Result<()> {
        self.operand()?;
        while let Some((level, name)) = self.next_operator()?.filter(|(level, _)| *level > above) {
            self.advance_by(name.len())?;
            self.count_operator()?;
            match level {
                Level::Or | Level::And => self.run(level, name),
                Level::Is => self.is(name),
                Level::Comparison => self.compare(comparison(name)),
                Level::Membership => self.membership(name),
                Level::Cast => self.cast_type(),
                _ => self.operand_of(level).and_then(|()| self.call(name, 2)),
            }?;
        }
        Ok(())
    }

    fn next_operator(&self) -> Result<Option<(Level, &'static str)>> {
        if self.token.kind == Kind::Symbols {
            return infix_symbol(self.token.text).map(Some);
        }
        if self.token.is("NOT") && self.second()?.is("NULL") {
            return Ok(Some((Level::Is, "NOT")));
        }
        Ok(spellings(&INFIX_WORDS).find(|(_, name)| self.token.is(name)))
    }

    /// Parses the rest of a run of ANDs or of ORs, as one term.
    fn run(&mut self, level: Level, keyword: &str) -> Result<()> {
        let mut operands = 2;
        self.operand_of(level)?;
        while self.take(keyword)? {
            self.count_operator()?;
            self.operand_of(level)?;
            operands += 1;
        }
        self.emit(if level == Level::And { Term::And } else { Term::Or }, operands)
    }

    fn negate_if(&mut self, is_negated: bool) -> Result<()> {
        if is_negated { self.emit(Term::Negated, 1) } else { Ok(()) }
    }

    /// Parses the rest of a test that starts with `IS`, or is `ISNULL`, `NOTNULL` or `NOT NULL`.
    fn is(&mut self, keyword: &str) -> Result<()> {
        let is_negated = keyword.starts_with("NOT") || keyword == "IS" && self.take("NOT")?;
        if keyword.ends_with("NULL") || self.take("NULL")? {
            self.emit(Term::IsNull, 1)?;
        } else if self.take("DISTINCT")? {
            self.expect("FROM")?;
            self.operand_of(Level::Is)?;
            self.emit(Term::IsDistinct, 2)?;
        } else {
            let truths = [("TRUE", Some(true)), ("FALSE", Some(false)), ("UNKNOWN", None)];
            let Some(&(_, truth)) = truths.iter().find(|(word, _)| self.token.is(word)) else {
                return self.expected("NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM");
            };
            self.advance()?;
            self.emit(Term::Is(truth), 1)?;
        }
        self.negate_if(is_negated)
    }

    /// Whether `ANY (`, `SOME (` or `ALL (` comes next.
    pub(super) fn is_at_quantifier(&self) -> Result<bool> {
        Ok(["ANY", "SOME", "ALL"].iter().any(|it| self.token.is(it)) && self.second()?.is("("))
    }

    /// Parses the right side of a comparison. `x < ALL (a)` becomes `NOT (x >= ANY (a))`.
    fn compare(&mut self, how: Comparison) -> Result<()> {
        if !self.is_at_quantifier()? {
            self.operand_of(Level::Comparison)?;
            return self.emit(Term::Compare(how), 2);
        }
        let is_all = self.token.is("ALL");
        self.advance()?;
        self.expect("(")?;
        self.item(Level::Lowest)?;
        self.expect(")")?;
        self.emit(Term::Any(if is_all { how.negated() } else { how }), 2)?;
        self.negate_if(is_all)
    }

    fn membership(&mut self, keyword: &str) -> Result<()> {
        match keyword {
            "NOT" => match self.next_operator()? {
                Some((Level::Membership, keyword)) if keyword != "NOT" => {
                    self.advance()?;
                    self.membership(keyword)?;
                    self.emit(Term::Negated, 1)
                }
                _ => self.expected("BETWEEN, IN, LIKE or ILIKE"),
            },
            "BETWEEN" => {
                self.operand_of(Level::Not)?;
                self.expect("AND")?;
                self.operand_of(Level::Membership)?;
                self.emit(Term::Between, 3)
            }
            "IN" => {
                self.expect("(")?;
                match self.list(")")? {
                    0 => invalid("syntax error: IN needs at least one value"),
                    items => self.emit(Term::In, 1 + items),
                }
            }
            _ if self.is_at_quantifier()? => unsupported("LIKE with ANY or ALL"),
            _ => {
                self.operand_of(Level::Membership)?;
                if self.take("ESCAPE")? {
                    self.operand_of(Level::Membership)?;
                } else {
                    self.emit(Term::Constant("\\".into()), 0)?;
                }
                self.call(keyword, 3)
            }
        }
    }

    /// Parses a type's name, and casts the last expression to it.
    pub(super) fn cast_type(&mut self) -> Result<()> {
        let Some(name) = self.take_name()? else { return self.expected("a type") };
        let mut name = name.text;
        if self.take("PRECISION")? || self.take("VARYING")? {
            name = format!("{name} {}", self.previous);
        }
        if self.token.is("(") {
            // For `numeric(10, 2)`, the name is the mistake to report.
            name.parse::<Type>()?;
            return invalid(format!("type \"{}\" takes no length or precision", excerpt(&name)));
        }
        while self.take("[")? {
            self.expect("]")?;
            name.push_str("[]");
        }
        self.emit(Term::Cast(name.parse()?), 1)
    }
}
