//! SQL text to a tree, in bounded time and stack.

use std::cell::Cell;

use sqlparser::{
    ast,
    dialect::Dialect,
    keywords::{Keyword, RESERVED_FOR_IDENTIFIER},
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use crate::{Error, Expr, Result, from_sql};

const MAX_TEXT: usize = 16 << 20;
const MAX_PARENTHESES: usize = 2_000;
/// The parser also takes a level for each operator and operand within them.
const MAX_RECURSION: usize = MAX_PARENTHESES + 256;

/// What any thread has the stack for.
const FEW_TOKENS: usize = 256;
const SHALLOW: usize = 12;

impl Expr {
    /// Reads SQL. Names and types are checked later, against a schema.
    pub fn parse(sql: &str) -> Result<Self> {
        tree_of(sql).map_err(|error| error.within(sql))
    }
}

/// The parser recurses, and a chain such as `a OR b OR ...` is dropped recursively. So a text that
/// is long or deep gets a thread whose stack grows with it.
fn tree_of(sql: &str) -> Result<Expr> {
    if sql.len() > MAX_TEXT {
        return Err(Error::invalid(format!("it is longer than {} MiB", MAX_TEXT >> 20)));
    }
    let mut tokens = Tokenizer::new(&Grammar::new(0), sql)
        .tokenize_with_location()
        .map_err(|error| Error::invalid(error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    // The literals of a long list add no depth.
    let is_flat = |it: &&TokenWithSpan| it.token == Token::Comma || is_literal(&it.token);
    let count = tokens.len();
    if count - tokens.iter().filter(is_flat).count() <= FEW_TOKENS
        && let Ok(tree) = parse(tokens.clone(), SHALLOW)
    {
        return from_sql::convert(&tree, 0);
    }
    let work = move || from_sql::convert(&parse(tokens, MAX_RECURSION)?, 0);
    let stack = (1 << 20) + count.min(MAX_RECURSION) * (128 << 10) + count * 256;
    let thread = std::thread::Builder::new().stack_size(stack).spawn(work);
    let thread = thread.map_err(|error| Error::invalid(format!("cannot parse it: {error}")))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn is_literal(token: &Token) -> bool {
    matches!(token, Token::Number(..) | Token::SingleQuotedString(_))
}

fn parse(tokens: Vec<TokenWithSpan>, levels: usize) -> Result<ast::Expr> {
    if tokens.iter().any(|t| matches!(&t.token, Token::Word(w) if w.keyword == Keyword::SELECT)) {
        return Err(Error::unsupported("a subquery"));
    }
    let too_deep = || Error::invalid("it is nested too deeply");
    let deeper = |open: usize, next: &TokenWithSpan| match next.token {
        Token::LParen => (open < MAX_PARENTHESES).then_some(open + 1),
        Token::RParen => Some(open.saturating_sub(1)),
        _ => Some(open),
    };
    tokens.iter().try_fold(0, deeper).ok_or_else(too_deep)?;
    let grammar = Grammar::new(1_000 + 8 * tokens.len());
    let mut parser =
        Parser::new(&grammar).with_recursion_limit(levels).with_tokens_with_locations(tokens);
    let tree = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(why) | ParserError::TokenizerError(why) => Error::invalid(why),
    })?;
    let next = parser.peek_token_ref();
    match &next.token {
        Token::EOF => Ok(tree),
        other => Err(Error::invalid(format!("did not expect {other}{}", next.span.start))),
    }
}

/// Standard SQL, with names in backticks or double quotes.
#[derive(Debug)]
struct Grammar {
    /// Operands that may still be tried. The parser backtracks, on some texts without end.
    fuel: Cell<usize>,
}

impl Grammar {
    fn new(fuel: usize) -> Self {
        Self { fuel: Cell::new(fuel) }
    }
}

impl Dialect for Grammar {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    /// Where what follows one of these is too deep, the parser would try it as a function or a name.
    fn is_reserved_for_identifier(&self, word: Keyword) -> bool {
        matches!(word, Keyword::NOT | Keyword::ARRAY) || RESERVED_FOR_IDENTIFIER.contains(&word)
    }

    /// A word that stands alone is a column, even `user`, `date` or `interval`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<ast::Expr, ParserError>> {
        let Some(fuel) = self.fuel.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.fuel.set(fuel);
        if is_literal(&parser.peek_token_ref().token) {
            // The parser would first try it as the name of a type, and word an error.
            return Some(parser.parse_value().map(ast::Expr::Value));
        }
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        let opens_more = match (word.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::NOT | Keyword::CASE | Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _) => {
                true
            }
            (_, Token::LParen | Token::SingleQuotedString(_)) => true,
            (Keyword::ARRAY, Token::LBracket) | (Keyword::INTERVAL, Token::Number(..)) => true,
            (Keyword::TIMESTAMP, Token::Word(next)) => {
                matches!(next.keyword, Keyword::WITH | Keyword::WITHOUT)
            }
            _ => false,
        };
        (!opens_more).then(|| parser.parse_identifier().map(ast::Expr::Identifier))
    }
}
