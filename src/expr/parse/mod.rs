//! A precedence-climbing parser for expressions. It never backtracks.
//!
//! `operators` has the levels of precedence and what may follow an operand, and `operands` has the
//! rest of the grammar. A word is a keyword only where the grammar has that keyword, so nearly any
//! word can name a column.

mod operands;
mod operators;

use super::lexer::{Kind, Token};
use super::node::{MAX_DEPTH, too_deep};
use super::syntax::{Name, SortDirection, Syntax, Term};
use crate::value::excerpt;
use latchwork_storage::error::{self, Details, Error};
use operators::Level;

const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_CHAINED_OPERATORS: usize = 20_000;

/// The error is boxed to keep the recursion's frames small, so that the deepest expression fits a
/// thread's stack even in an unoptimised build.
type Result<T> = std::result::Result<T, Box<Error>>;

pub(super) fn expression(text: &str) -> error::Result<Syntax> {
    Parser::new(text).and_then(Parser::finish).map_err(|error| *error)
}

/// Parses `COLUMN = EXPRESSION`.
pub(super) fn assignment(text: &str) -> error::Result<(Name, Syntax)> {
    let parse = |mut parser: Parser| match parser.take_name()? {
        Some(column) if parser.token.text.starts_with('=') => {
            parser.advance_by(1)?;
            Ok((column, parser.finish()?))
        }
        _ => invalid(format!("expected COLUMN = EXPRESSION, found \"{}\"", excerpt(text))),
    };
    Parser::new(text).and_then(parse).map_err(|error| *error)
}

/// Parses the terms of an order, with commas between them.
pub(super) fn order(text: &str) -> error::Result<Vec<(Syntax, SortDirection)>> {
    let parse = |mut parser: Parser| {
        let mut terms = vec![parser.order_term()?];
        while parser.take(",")? {
            terms.push(parser.order_term()?);
        }
        match parser.token.kind {
            Kind::End => Ok(terms),
            _ => parser.expected("an operator, ASC, DESC, a comma or the end"),
        }
    };
    Parser::new(text).and_then(parse).map_err(|error| *error)
}

/// Counts the operators in a row, in one item of a list or between one pair of brackets.
#[derive(Default)]
struct Chain {
    own: usize,
    /// The longest chain in brackets within this one.
    nested: usize,
}

/// An expression that has been parsed, and is not yet the operand of another.
struct Subtree {
    height: usize,
    /// The position of its last term.
    root: usize,
}

struct Parser<'t> {
    source: &'t str,
    /// The next token, which has not been taken.
    token: Token<'t>,
    /// The text of the last token that was taken.
    previous: &'t str,
    /// The offset just past it.
    previous_end: usize,
    syntax: Syntax,
    subtrees: Vec<Subtree>,
    chain: Chain,
    /// How many brackets and CASEs are open.
    brackets: usize,
    /// How many operators are waiting for their last operand. With `brackets`, this bounds the
    /// parser's recursion.
    operators: usize,
}

impl<'t> Parser<'t> {
    fn new(source: &'t str) -> Result<Self> {
        if source.len() > MAX_TEXT_BYTES {
            let message = format!(
                "an expression is limited to {} MiB: pass large values as parameters",
                MAX_TEXT_BYTES >> 20
            );
            let details = Details::new(message).with_limit(MAX_TEXT_BYTES);
            return Err(Error::LimitReached(details.with_actual(source.len())).into());
        }
        Ok(Self {
            source,
            token: Token::at(source, 0)?,
            previous: "",
            previous_end: 0,
            syntax: Syntax::default(),
            subtrees: Vec::new(),
            chain: Chain::default(),
            brackets: 0,
            operators: 0,
        })
    }

    /// Parses the rest of the text as one expression.
    fn finish(mut self) -> Result<Syntax> {
        self.expression(Level::Lowest)?;
        if self.token.kind != Kind::End {
            return self.expected("an operator or the end");
        }
        self.syntax.parameters.require_one_style()?;
        Ok(self.syntax)
    }

    /// Takes the next token.
    fn advance(&mut self) -> Result<Kind> {
        self.advance_by(self.token.text.len())
    }

    /// Takes the next `bytes` of text, which may be only the start of a run of symbols.
    fn advance_by(&mut self, bytes: usize) -> Result<Kind> {
        let end = self.token.start + bytes;
        self.previous = &self.source[self.token.start..end];
        self.previous_end = end;
        Ok(std::mem::replace(&mut self.token, Token::at(self.source, end)?).kind)
    }

    /// Returns the token after the next.
    fn second(&self) -> Result<Token<'t>> {
        Ok(Token::at(self.source, self.token.end())?)
    }

    /// Takes the next token if it is the given keyword or punctuation.
    fn take(&mut self, text: &str) -> Result<bool> {
        if self.token.is(text) { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.take(text)? { Ok(()) } else { self.expected(text) }
    }

    fn take_name(&mut self) -> Result<Option<Name>> {
        let (text, is_quoted) = match &self.token.kind {
            Kind::Word => (self.token.text.into(), false),
            Kind::QuotedName(text) => (text.clone(), true),
            _ => return Ok(None),
        };
        self.advance()?;
        Ok(Some(self.name_just_taken(text, is_quoted)))
    }

    fn name_just_taken(&self, text: String, is_quoted: bool) -> Name {
        Name { text, is_quoted, span: self.previous_end - self.previous.len()..self.previous_end }
    }

    /// Parses `EXPRESSION [ASC | DESC] [NULLS FIRST | NULLS LAST]`.
    fn order_term(&mut self) -> Result<(Syntax, SortDirection)> {
        self.expression(Level::Lowest)?;
        self.syntax.parameters.require_one_style()?;
        let is_descending = !self.take("ASC")? && self.take("DESC")?;
        let is_null_greatest = match self.take("NULLS")? {
            false => false,
            true if self.take("FIRST")? => is_descending,
            true if self.take("LAST")? => !is_descending,
            true => return self.expected("FIRST or LAST"),
        };
        self.subtrees.clear();
        Ok((std::mem::take(&mut self.syntax), SortDirection { is_descending, is_null_greatest }))
    }

    /// Parses an expression that stands between brackets, commas or the keywords of a CASE.
    fn item(&mut self, above: Level) -> Result<()> {
        if self.brackets == MAX_DEPTH {
            return Err(too_deep().into());
        }
        let outer = std::mem::take(&mut self.chain);
        self.brackets += 1;
        self.expression(above)?;
        self.brackets -= 1;
        let nested = outer.nested.max(self.chain.own + self.chain.nested);
        self.chain = Chain { nested, ..outer };
        self.check_chain()
    }

    /// Parses items with commas between them, and then `close`. Returns how many there were.
    fn list(&mut self, close: &str) -> Result<usize> {
        let mut count = 0;
        while count == 0 && !self.token.is(close) || count > 0 && self.take(",")? {
            self.item(Level::Lowest)?;
            count += 1;
        }
        self.expect(close).map(|()| count)
    }

    /// Parses an operator's last operand, which takes in the operators that bind tighter than it.
    fn operand_of(&mut self, operator: Level) -> Result<()> {
        if self.operators == MAX_DEPTH {
            return Err(too_deep().into());
        }
        self.operators += 1;
        self.expression(operator)?;
        self.operators -= 1;
        Ok(())
    }

    fn count_operator(&mut self) -> Result<()> {
        self.chain.own += 1;
        self.check_chain()
    }

    fn check_chain(&self) -> Result<()> {
        if self.chain.own + self.chain.nested <= MAX_CHAINED_OPERATORS {
            return Ok(());
        }
        let text = format!(
            "an expression is limited to {MAX_CHAINED_OPERATORS} operators in a row: use IN"
        );
        Err(Error::LimitReached(Details::new(text).with_limit(MAX_CHAINED_OPERATORS)).into())
    }

    /// Adds a term whose operands are the last `operands` expressions.
    fn emit(&mut self, term: Term, operands: usize) -> Result<()> {
        let terms = &mut self.syntax.terms;
        let height_over = |operand: Subtree| match (&term, &terms[operand.root].0) {
            (Term::And, Term::And) | (Term::Or, Term::Or) | (Term::Negated, _) => operand.height,
            _ => operand.height + 1,
        };
        let first = self.subtrees.len() - operands;
        let height = self.subtrees.drain(first..).map(height_over).max().unwrap_or(0);
        if height > MAX_DEPTH {
            return Err(too_deep().into());
        }
        self.subtrees.push(Subtree { height, root: terms.len() });
        terms.push((term, operands));
        Ok(())
    }

    fn call(&mut self, name: &str, operands: usize) -> Result<()> {
        self.emit(Term::Call(name.into()), operands)
    }

    /// Fails because the next token is not `what`. Some common mistakes get a message of their own.
    #[cold]
    fn expected<T>(&self, what: &str) -> Result<T> {
        let Token { kind, text, start } = &self.token;
        let found = excerpt(text);
        let is_closer =
            |text: &str| [")", "]", "END"].iter().any(|it| it.eq_ignore_ascii_case(text));
        let is_inside = self.brackets > 0 || is_closer(what);
        let is_suffix = *kind == Kind::Word
            && self.source[..*start].ends_with(self.previous)
            && Token::at(self.previous, 0).is_ok_and(|previous| previous.kind == Kind::Number);
        invalid(if self.previous.eq_ignore_ascii_case("select") && *kind != Kind::End {
            "an expression cannot hold a subquery".into()
        } else if is_suffix {
            format!("the suffix of the number {}{found} is not supported", excerpt(self.previous))
        } else if *text == "." {
            "syntax error at \".\": for a JSON member, use ->".into()
        } else if *kind == Kind::End && is_inside {
            "syntax error: a bracket is not closed, or a CASE has no END".into()
        } else if *kind == Kind::End {
            format!("syntax error: expected {what}, found the end")
        } else if is_closer(text) && !is_inside {
            format!("syntax error: {found} closes nothing")
        } else {
            let at = self.source[..*start].chars().count() + 1;
            format!("syntax error: expected {what}, found {found} at character {at}")
        })
    }
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Ok(super::invalid(message)?)
}

fn unsupported<T>(what: &str) -> Result<T> {
    invalid(format!("{what} is not supported in an expression"))
}
