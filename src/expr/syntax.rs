//! Runs sqlparser on a stack that is large enough.

use sqlparser::ast;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::invalid;
use super::node::{MAX_DEPTH, too_deep};
use super::tokens::Tokens;
use crate::value::excerpt;
use latchwork_storage::error::Result;

/// sqlparser's recursion limit, set so that it can parse an expression `MAX_DEPTH` deep. A bracket
/// and the operator before it each take one of its levels, and the innermost operand takes two.
const MAX_RECURSION: usize = 2 * MAX_DEPTH + 2;
// These stack sizes, in bytes, are about twice what an unoptimised build needs.
const BASE_STACK_BYTES: usize = 256 << 10;
const STACK_TO_PARSE_A_LEVEL: usize = 128 << 10;
const STACK_TO_DROP_A_LEVEL: usize = 512;

/// Parses `tokens`, and calls `read` with the syntax tree, on a stack sized for that tree.
///
/// The tree is lent instead of returned because even dropping it needs the large stack: dropping
/// the tree of `1 + 1 + ...` recurses once for each operator.
pub(super) fn with_tree<T>(
    tokens: Tokens,
    read: impl FnOnce(&ast::Expr) -> Result<T>,
) -> Result<T> {
    let stack = BASE_STACK_BYTES
        + STACK_TO_PARSE_A_LEVEL * tokens.height.min(MAX_RECURSION)
        + STACK_TO_DROP_A_LEVEL * tokens.height;
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&PostgreSqlDialect {})
            .with_recursion_limit(MAX_RECURSION)
            .with_tokens_with_locations(tokens.list);
        let tree = parser.parse_expr().and_then(|tree| match parser.peek_token_ref() {
            next if next.token == Token::EOF => Ok(tree),
            next => parser.expected_ref("an operator or the end", next),
        });
        match tree {
            Ok(tree) => read(&tree),
            Err(ParserError::RecursionLimitExceeded) => Err(too_deep()),
            Err(ParserError::ParserError(cause) | ParserError::TokenizerError(cause)) => {
                invalid(format!("syntax error: {}", excerpt(&cause)))
            }
        }
    })
}
