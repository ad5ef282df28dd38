//! SQL text to a syntax tree, in bounded time and stack.

use std::cell::Cell;

use sqlparser::{
    ast,
    dialect::Dialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use crate::{Error, Result};

const MAX_TEXT: usize = 16 << 20;
const MAX_PARENTHESES: usize = 2_000;
/// The parser also takes a level for each operator and operand within them.
const MAX_RECURSION: usize = MAX_PARENTHESES + 256;

/// Parses `sql`, and hands its tree to `then`.
///
/// A chain such as `a OR b OR ...` is a tree as deep as it is long, and is dropped recursively.
/// So all but the shortest texts get a thread whose stack grows with the text.
pub(crate) fn with_tree<T: Send>(
    sql: &str,
    then: impl FnOnce(&ast::Expr) -> Result<T> + Send,
) -> Result<T> {
    if sql.len() > MAX_TEXT {
        return Err(Error::invalid(format!("it is longer than {} MiB", MAX_TEXT >> 20)));
    }
    let mut tokens = Tokenizer::new(&Grammar::new(0), sql)
        .tokenize_with_location()
        .map_err(|error| Error::invalid(error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let count = tokens.len();
    let work = move || then(&parse(tokens)?);
    if count <= 16 {
        return work();
    }
    let stack = (1 << 20) + count.min(MAX_RECURSION) * (128 << 10) + count * 256;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(stack).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::invalid(format!("cannot parse it: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse(tokens: Vec<TokenWithSpan>) -> Result<ast::Expr> {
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
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_RECURSION)
        .with_tokens_with_locations(tokens);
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

    /// A word that stands alone is a column, even `user`, `date` or `interval`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<ast::Expr, ParserError>> {
        let Some(fuel) = self.fuel.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.fuel.set(fuel);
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
