//! Tokenizes an expression, and rewrites the tokens so that sqlparser, which knows all of SQL,
//! accepts only our grammar. It also measures the nesting, so that the parser can be given enough
//! stack.
//!
//! A word stays a keyword only where our grammar has one. So columns may be named like keywords,
//! and no input reaches sqlparser's parsers of queries or of types.
//!
//! A number is passed on as a placeholder whose name is its digits. sqlparser's own node for a
//! number cannot be used: if any crate in the build turns on its `bigdecimal` feature, that node
//! changes its Rust type and loses the number's spelling.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Word};

use super::invalid;
use super::node::{MAX_DEPTH, too_deep};
use super::parameters::{self, Parameters};
use crate::value::{Type, excerpt};
use latchwork_storage::error::{Details, Error, Result};

const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_CHAINED_OPERATORS: usize = 20_000;
/// The longest run of operators with no spaces between them that is split. It bounds that work.
const MAX_GLUED_BYTES: usize = 32;

pub(super) struct Tokens {
    pub list: Vec<TokenWithSpan>,
    /// An upper bound on the height of the syntax tree.
    pub height: usize,
    pub parameters: Parameters,
}

impl Tokens {
    pub(super) fn of(text: &str) -> Result<Self> {
        prepare(tokenize(text)?)
    }

    /// Tokenizes `COLUMN = EXPRESSION`, and returns the column's name and the expression's tokens.
    pub(super) fn of_assignment(text: &str) -> Result<(Word, Self)> {
        let mut rest = tokenize(text)?;
        match [rest.pop(), rest.pop()].map(|token| token.map(|token| token.token)) {
            [Some(Token::Word(column)), Some(Token::Eq)] => Ok((column, prepare(rest)?)),
            _ => invalid(format!("expected COLUMN = EXPRESSION, found \"{}\"", excerpt(text))),
        }
    }
}

/// Returns the tokens of `text` without white space, in reverse order so that `pop` gives the next.
pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!(
            "an expression is limited to {} MiB: pass large values as parameters",
            MAX_TEXT_BYTES >> 20
        );
        return Err(Error::LimitReached(
            Details::new(message).with_limit(MAX_TEXT_BYTES).with_actual(text.len()),
        ));
    }
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, text)
        .tokenize_with_location()
        .or_else(|error| invalid(format!("syntax error: {}", excerpt(&error.to_string()))))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens.reverse();
    Ok(tokens)
}

/// Estimates the height of the syntax tree between a pair of brackets, or between CASE and END.
/// Commas, WHEN, THEN and ELSE divide such a group into items.
#[derive(Default)]
struct Group {
    /// The number of operators in the current item, each of which may add a level.
    operators: usize,
    /// The height of the tallest group nested in the current item.
    tallest_inner: usize,
    /// The height of the tallest earlier item.
    tallest_item: usize,
}

impl Group {
    fn height(&self) -> usize {
        self.tallest_item.max(self.operators + self.tallest_inner + 1)
    }
}

/// Rewrites the tokens in one pass, moving them from `rest` to `list`.
#[derive(Default)]
struct Preparer {
    /// The tokens still to be read, in reverse order.
    rest: Vec<TokenWithSpan>,
    list: Vec<TokenWithSpan>,
    /// Whether an operator is expected next. This tells JSON's `?` operator from a parameter, and a
    /// keyword from a column of the same name.
    follows_operand: bool,
    group: Group,
    /// The groups that enclose `group`, outermost first.
    outer: Vec<Group>,
    parameters: Parameters,
}

fn prepare(rest: Vec<TokenWithSpan>) -> Result<Tokens> {
    let mut preparer = Preparer { rest, ..Preparer::default() };
    while let Some(TokenWithSpan { token, span }) = preparer.rest.pop() {
        let token = preparer.rewrite(TokenWithSpan { token, span })?;
        preparer.count(&token)?;
        preparer.list.push(TokenWithSpan { token, span });
    }
    preparer.parameters.require_one_style()?;
    if !preparer.outer.is_empty() {
        return invalid("syntax error: a bracket is not closed, or a CASE has no END");
    }
    Ok(Tokens {
        height: preparer.group.height(),
        list: preparer.list,
        parameters: preparer.parameters,
    })
}

fn keyword(token: Option<&TokenWithSpan>) -> K {
    match token.map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => K::NoKeyword,
    }
}

/// Whether `next`, coming after the word `select`, shows that a subquery is starting, because it
/// could not follow a column of that name.
fn starts_select_list(next: &TokenWithSpan) -> bool {
    matches!(
        next.token,
        Token::Number(..) | Token::Word(Word { keyword: K::NoKeyword | K::ID | K::DISTINCT, .. })
    )
}

impl Preparer {
    /// The keyword `distance` tokens back.
    fn behind(&self, distance: usize) -> K {
        keyword(self.list.iter().nth_back(distance - 1))
    }

    fn next_is(&self, token: &Token) -> bool {
        self.rest.last().is_some_and(|next| next.token == *token)
    }

    /// Returns the token that the parser should see in place of this one. It may consume more
    /// tokens from `rest`, or push some back.
    fn rewrite(&mut self, TokenWithSpan { token, span }: TokenWithSpan) -> Result<Token> {
        let mut then = |token| self.rest.push(TokenWithSpan { token, span });
        Ok(match token {
            Token::CustomBinaryOperator(text) => self.split(&text, span)?,
            Token::QuestionMarkDash
            | Token::QuestionMarkDoubleVerticalBar
            | Token::QuestionMarkSharp
            | Token::QuestionPipe
            | Token::QuestionAnd
                if !self.follows_operand =>
            {
                self.split(&token.to_string(), span)?
            }
            Token::Question if !self.follows_operand => match self.rest.last() {
                Some(TokenWithSpan { token: Token::Number(number, _), .. }) => {
                    let name = format!("${number}");
                    self.rest.pop();
                    self.numbered_parameter(name)
                }
                _ => self.next_parameter(),
            },
            Token::Placeholder(name) => self.numbered_parameter(name),
            Token::Number(digits, false) => Token::Placeholder(digits),
            Token::Number(..) => {
                let number = excerpt(&token.to_string());
                return invalid(format!("the suffix of the number {number} is not supported"));
            }
            Token::Word(word)
                if self.follows_operand && word.value.eq_ignore_ascii_case("isnull") =>
            {
                then(Token::make_keyword("NULL"));
                Token::make_keyword("IS")
            }
            Token::Word(word)
                if word.keyword == K::SELECT
                    && self.rest.last().is_some_and(starts_select_list) =>
            {
                return invalid("an expression cannot hold a subquery");
            }
            Token::Word(word) if word.keyword == K::FROM && self.follows_trim_side() => {
                self.rest.push(TokenWithSpan { token: Token::Word(word), span });
                Token::SingleQuotedString(" ".into())
            }
            Token::Word(word) if self.expects_type() => self.type_name(word.value)?,
            Token::Word(word) if !self.is_keyword(word.keyword) => {
                Token::Word(Word { keyword: K::NoKeyword, ..word })
            }
            Token::Period => return invalid("syntax error at \".\": for a JSON member, use ->"),
            _ => token,
        })
    }

    /// Splits a run of symbols that the tokenizer took for one operator, such as the `<-` of `a<-1`
    /// or the `-?*` of `a-?*2`. Returns the first part, and pushes the others back onto `rest`.
    fn split(&mut self, text: &str, span: Span) -> Result<Token> {
        let unknown = || invalid(format!("there is no operator {}", excerpt(text)));
        let cut = if text.starts_with('?') && !self.follows_operand {
            Some(1)
        } else {
            let parameter = text.match_indices('?').map(|(at, _)| at).find(|&at| at > 0);
            parameter.or(text.strip_suffix(['+', '-']).map(str::len))
        };
        let is_plain =
            text.len() <= MAX_GLUED_BYTES && !text.contains("--") && !text.contains("/*");
        let Some(cut) = cut.filter(|&cut| is_plain && (1..text.len()).contains(&cut)) else {
            return unknown();
        };
        let mut parts = tokenize(&format!("{} {}", &text[..cut], &text[cut..]))?;
        parts.iter_mut().for_each(|part| part.span = span);
        let Some(first) = parts.pop() else { return unknown() };
        self.rest.extend(parts);
        self.rewrite(first)
    }

    fn next_parameter(&mut self) -> Token {
        self.parameters.anonymous += 1;
        Token::Placeholder(format!("${}", self.parameters.anonymous))
    }

    fn numbered_parameter(&mut self, name: String) -> Token {
        self.parameters.numbered.extend(parameters::number_of(&name));
        Token::Placeholder(name)
    }

    /// Whether the last token was the side of a `trim`. In `trim(BOTH FROM text)`, sqlparser needs
    /// the characters to trim spelt out at that point, so `rewrite` inserts a space.
    fn follows_trim_side(&self) -> bool {
        matches!(self.behind(1), K::BOTH | K::LEADING | K::TRAILING)
    }

    fn expects_type(&self) -> bool {
        self.behind(1) == K::AS || self.list.last().is_some_and(|t| t.token == Token::DoubleColon)
    }

    /// Joins a type's tokens into one quoted word.
    fn type_name(&mut self, mut name: String) -> Result<Token> {
        if let K::PRECISION | K::VARYING = keyword(self.rest.last()) {
            name.extend(self.rest.pop().map(|second| format!(" {second}")));
        }
        if self.next_is(&Token::LParen) {
            // For `numeric(10, 2)`, the name is the mistake to report.
            name.parse::<Type>()?;
            return invalid(format!("type \"{}\" takes no length or precision", excerpt(&name)));
        }
        while let [.., close, open] = &self.rest[..]
            && (&open.token, &close.token) == (&Token::LBracket, &Token::RBracket)
        {
            name.push_str("[]");
            self.rest.truncate(self.rest.len() - 2);
        }
        Ok(Token::make_word(&name, Some('"')))
    }

    /// Whether our grammar has `word` as a keyword at this point. If not, it is an ordinary name.
    fn is_keyword(&self, word: K) -> bool {
        let after_is =
            self.behind(1) == K::IS || [self.behind(2), self.behind(1)] == [K::IS, K::NOT];
        match word {
            K::NOT | K::NULL | K::TRUE | K::FALSE | K::CASE => true,
            K::AND | K::OR | K::IS | K::NOTNULL | K::IN | K::BETWEEN => self.follows_operand,
            K::LIKE | K::ILIKE | K::ESCAPE | K::AS | K::FOR => self.follows_operand,
            K::THEN | K::ELSE | K::END => self.follows_operand,
            K::WHEN => self.follows_operand || self.behind(1) == K::CASE,
            K::FROM => self.follows_operand || self.behind(1) == K::DISTINCT,
            K::DISTINCT | K::UNKNOWN => after_is,
            K::BOTH | K::LEADING | K::TRAILING => self.behind(2) == K::TRIM,
            K::ARRAY => self.next_is(&Token::LBracket),
            K::CAST | K::ANY | K::SOME | K::ALL => self.next_is(&Token::LParen),
            K::TRIM | K::SUBSTRING | K::POSITION => self.next_is(&Token::LParen),
            _ => false,
        }
    }

    /// Updates `follows_operand` and the height estimate for `token`, and fails if a limit is
    /// passed.
    fn count(&mut self, token: &Token) -> Result<()> {
        let word = if let Token::Word(word) = token { Some(word.keyword) } else { None };
        let followed_operand = std::mem::replace(&mut self.follows_operand, false);
        match (token, word) {
            (Token::LParen | Token::LBracket, _) | (_, Some(K::CASE)) => {
                self.group.operators += usize::from(followed_operand);
                self.outer.push(std::mem::take(&mut self.group));
            }
            (Token::RParen | Token::RBracket, _) | (_, Some(K::END)) => {
                let Some(outer) = self.outer.pop() else {
                    return invalid(format!("syntax error: {token} closes nothing"));
                };
                let inner = std::mem::replace(&mut self.group, outer);
                self.group.tallest_inner = self.group.tallest_inner.max(inner.height());
                self.follows_operand = true;
            }
            (Token::Comma, _) | (_, Some(K::WHEN | K::THEN | K::ELSE)) => {
                self.group = Group { tallest_item: self.group.height(), ..Group::default() };
            }
            (
                Token::Placeholder(_)
                | Token::SingleQuotedString(_)
                | Token::EscapedStringLiteral(_)
                | Token::UnicodeStringLiteral(_)
                | Token::DollarQuotedString(_)
                | Token::HexStringLiteral(_),
                _,
            )
            | (_, Some(K::NoKeyword | K::NULL | K::TRUE | K::FALSE | K::UNKNOWN)) => {
                self.follows_operand = true;
            }
            _ => {
                self.group.operators += 1;
                self.follows_operand =
                    followed_operand && matches!(word, Some(K::NOT | K::NOTNULL));
            }
        }
        if self.outer.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        // The height counts an operand too.
        if self.group.height() - 1 > MAX_CHAINED_OPERATORS {
            let text = format!(
                "an expression is limited to {MAX_CHAINED_OPERATORS} operators in a row: use IN"
            );
            return Err(Error::LimitReached(Details::new(text).with_limit(MAX_CHAINED_OPERATORS)));
        }
        Ok(())
    }
}
