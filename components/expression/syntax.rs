//! Parses SQL text into terms, within stated limits.

use std::any::TypeId;

use sqlparser::ast::{Expr, Ident};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::lower::Lowering;
use super::value::Target;
use super::{Problem, Value};

/// How deep terms may nest.
pub(super) const MAX_DEPTH: usize = 64;
/// The parser builds `a + b + …` without recursion but drops it with, so length needs a limit too.
const MAX_TOKENS: usize = 10_000;

const START: Location = Location { line: 1, column: 1 };
const END: Location = Location { line: 0, column: 0 };

/// A part of an expression. Two are equal if they say the same, wherever they stand.
#[derive(Clone, Debug)]
pub struct Term {
    pub(super) at: Location,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Name(String),
    Text(String),
    Constant(Value<'static>),
    Cast { operand: Box<Term>, target: Target, lenient: bool },
    Call(Call),
}

/// A function, in lower case, or an operator, as its symbol or in capitals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    /// `count(*)` has none, and a tuple is a call of `ROW`.
    pub args: Vec<Term>,
    pub distinct: bool,
    pub order: Vec<Sort>,
    pub filter: Option<Box<Term>>,
}

/// An item of an `ORDER BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    pub term: Term,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        self.form == other.form
    }
}

impl Term {
    /// A mistake that points at this term.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.at, message)
    }

    /// Another term in this one's place.
    pub fn with(&self, form: Form) -> Term {
        Term { at: self.at, form }
    }

    /// A plain call in this term's place.
    pub fn call(&self, name: &str, args: Vec<Term>) -> Term {
        self.with(Form::Call(Call { name: name.into(), args, ..Call::default() }))
    }
}

/// Parses an expression.
pub fn parse(text: &str) -> Result<Term, Problem> {
    Lowering::at(START).term(&parse_with(text, |parser| parser.parse_expr())?)
}

/// Parses `expression AS name`. A bare name stands for itself.
pub fn parse_named(text: &str) -> Result<(Term, String), Problem> {
    let (expr, alias) = parse_with(text, |parser| {
        let expr = parser.parse_expr()?;
        Ok((expr, parser.parse_keyword(Keyword::AS).then(|| parser.parse_identifier()).transpose()?))
    })?;
    let term = Lowering::at(START).term(&expr)?;
    match (alias, &expr) {
        (Some(name), _) => Ok((term, name.value)),
        (None, Expr::Identifier(name)) => Ok((term, name.value.clone())),
        (None, _) => Err(term.problem("the result has no name; end the expression with AS and a name")),
    }
}

/// Parses `expression [ASC | DESC] [NULLS FIRST | NULLS LAST]`.
pub fn parse_sort(text: &str) -> Result<Sort, Problem> {
    Lowering::at(START).sort(&parse_with(text, |parser| parser.parse_order_by_expr())?)
}

pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, Problem> {
    Tokenizer::new(&Grammar, text).tokenize_with_location().map_err(|error| Problem::new(error.location, error.message))
}

pub(super) fn too_deep(at: Location) -> Problem {
    Problem::new(at, format!("the expression is nested more than {MAX_DEPTH} deep; compute its parts in a Set"))
}

fn parse_with<T>(text: &str, parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T, Problem> {
    let tokens = tokenize(text)?;
    let mut depth = 0usize;
    for (count, token) in tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).enumerate() {
        match token.token {
            _ if count == MAX_TOKENS => {
                let message = format!("the expression has more than {MAX_TOKENS} tokens; put a long list in a Lookup");
                return Err(Problem::new(token.span.start, message));
            }
            Token::LParen if depth == MAX_DEPTH => return Err(too_deep(token.span.start)),
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    let mut parser = Parser::new(&Grammar).with_recursion_limit(4 * MAX_DEPTH).with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser).map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(START),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => located(&message),
    })?;
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        extra => Err(Problem::new(
            extra.span.start,
            "the expression should end here; quote text as 'a b' and a field's name as \"a b\"",
        )),
    }
}

/// The parser gives a place only as the end of its message.
fn located(message: &str) -> Problem {
    let split = || {
        let (message, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    };
    let (message, at) = split().unwrap_or((message, END));
    Problem::new(at, message.replace("Expected:", "expected").replace(", found: EOF", "").replace("found:", "found"))
}

/// DuckDB's expressions, except that a field may be named like a keyword.
#[derive(Debug)]
struct Grammar;

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_part(c)
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    /// The parser would bind `||` as tightly as `*`, where DuckDB puts it below `+`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        match (word.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::CASE | Keyword::NOT | Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _)
            | (Keyword::INTERVAL, Token::Number(..))
            | (_, Token::LParen | Token::SingleQuotedString(_)) => None,
            _ => {
                let name = word.value.clone();
                Some(Ok(Expr::Identifier(Ident::with_span(parser.next_token().span, name))))
            }
        }
    }
}
