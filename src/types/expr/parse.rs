//! The tokenizer and the recursive-descent parser of expressions.
//!
//! ```text
//! formula  = { name "=" ternary ";" } ternary
//! ternary  = operands [ "?" ternary ":" ternary ]
//! operands = operand { operator operand }
//! operand  = number | name | name "(" ternary { "," ternary } ")" | "(" ternary ")" | prefix operand
//! ```

use std::collections::HashMap;
use std::str::FromStr;

use super::function::{ALL, Function, Precedence};
use super::graph::{Builder, Id};
use crate::error::{Error, Result};
use crate::types::Expr;

/// The deepest nesting of brackets, calls, prefixes and ternaries. It bounds the parser's stack.
pub const MAX_DEPTH: usize = 64;

/// Longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 20] =
    ["<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "<", ">", "!", "?", ":", "(", ")", ",", ";", "="];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Number(f64),
    Name,
    /// Punctuation or an operator. `and` and `or` are given as `&&` and `||`.
    Symbol(&'static str),
    End,
}

#[derive(Clone, Copy, Debug)]
struct Token<'a> {
    kind: Kind,
    text: &'a str,
    /// In bytes from the start of the source.
    start: usize,
}

/// A syntax error at this byte of `source`. Columns count characters, from 1.
fn error_at(source: &str, start: usize, cause: &str) -> Error {
    Error::invalid("expression", source, format!("at column {}, {cause}", source[..start].chars().count() + 1))
}

/// All the tokens. The last is [`Kind::End`].
fn tokenize(source: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let (kind, len) = read(first, rest).map_err(|cause| error_at(source, start, &cause))?;
        tokens.push(Token { kind, text: &rest[..len], start });
        rest = rest[len..].trim_start();
    }
    tokens.push(Token { kind: Kind::End, text: "", start: source.len() });
    Ok(tokens)
}

/// The token at the start of `rest`, and its length.
fn read(first: char, rest: &str) -> Result<(Kind, usize), String> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if first.is_ascii_digit() || first == '.' {
        let in_number = |at: usize, c| in_word(c) || c == '.' || ("+-".contains(c) && rest[..at].ends_with(['e', 'E']));
        let len = rest.char_indices().find(|&(at, c)| !in_number(at, c)).map_or(rest.len(), |(at, _)| at);
        return match rest[..len].parse::<f64>() {
            Ok(value) if value.is_finite() => Ok((Kind::Number(value), len)),
            Ok(_) => Err(format!("{} is too large for f64", &rest[..len])),
            Err(_) => Err(format!("{:?} is not a number", &rest[..len])),
        };
    }
    if in_word(first) {
        let len = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
        let kind = match &rest[..len] {
            "and" => Kind::Symbol("&&"),
            "or" => Kind::Symbol("||"),
            "not" => Kind::Symbol("not"),
            "inf" => Kind::Number(f64::INFINITY),
            _ => Kind::Name,
        };
        return Ok((kind, len));
    }
    if first == '^' || rest.starts_with("**") {
        return Err("a power must be written pow(a, b)".into());
    }
    let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
    symbol.map(|symbol| (Kind::Symbol(symbol), symbol.len())).ok_or_else(|| format!("{first:?} has no meaning"))
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
    steps: HashMap<&'a str, Id>,
    builder: Builder,
}

impl FromStr for Expr {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self> {
        let (tokens, builder) = (tokenize(source)?, Builder::default());
        let mut parser = Parser { source, tokens, next: 0, depth: 0, steps: HashMap::new(), builder };
        let root = parser.formula()?;
        Ok(Self::new(parser.builder.finish(root)))
    }
}

impl<'a> Parser<'a> {
    fn formula(&mut self) -> Result<Id> {
        while let [Token { kind: Kind::Name, text, .. }, Token { text: "=", .. }, ..] = self.tokens[self.next..] {
            self.next += 2;
            let value = self.ternary()?;
            self.steps.insert(text, value);
            self.expect(";")?;
        }
        let root = self.ternary()?;
        if self.peek().kind == Kind::End { Ok(root) } else { Err(self.expected("an operator")) }
    }

    fn ternary(&mut self) -> Result<Id> {
        let condition = self.operands(None)?;
        if !self.take("?") {
            return Ok(condition);
        }
        let chosen = self.nested(Self::ternary)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::ternary)?;
        Ok(self.builder.call(Function::Select, &[condition, chosen, otherwise]))
    }

    /// Operands, joined from the left by operators that bind more tightly than `outer`.
    fn operands(&mut self, outer: Option<Precedence>) -> Result<Id> {
        let (mut left, mut last) = (self.operand()?, Precedence::Atom);
        while let Some(operator) = self.operator().filter(|operator| Some(operator.precedence()) > outer) {
            if [last, operator.precedence()] == [Precedence::Comparison; 2] {
                return Err(self.error_at(self.peek(), "comparisons cannot be chained: join them with `and`"));
            }
            self.next += 1;
            last = operator.precedence();
            let right = self.operands(Some(last))?;
            left = self.builder.call(operator, &[left, right]);
        }
        Ok(left)
    }

    fn operator(&self) -> Option<Function> {
        ALL.iter().copied().find(|function| self.peek().kind == Kind::Symbol(function.name()) && function.arity() == 2)
    }

    fn operand(&mut self) -> Result<Id> {
        let token = self.peek();
        self.next += 1;
        match token.kind {
            Kind::Number(value) => Ok(self.builder.number(value)),
            Kind::Name if self.take("(") => self.call(token),
            Kind::Name => Ok(self.steps.get(token.text).copied().unwrap_or_else(|| self.builder.variable(token.text))),
            Kind::Symbol("(") => self.nested(Self::ternary).and_then(|inner| self.expect(")").map(|()| inner)),
            Kind::Symbol("+") => self.nested(Self::operand),
            Kind::Symbol("-") => self.prefixed(Function::Negate, Self::operand),
            Kind::Symbol("!") => self.prefixed(Function::Not, Self::operand),
            // As in Python, the word takes a whole comparison.
            Kind::Symbol("not") => self.prefixed(Function::Not, |parser| parser.operands(Some(Precedence::And))),
            _ => {
                self.next -= 1;
                Err(self.expected("a number, a name or \"(\""))
            }
        }
    }

    fn prefixed(&mut self, function: Function, operand: fn(&mut Self) -> Result<Id>) -> Result<Id> {
        self.nested(operand).map(|operand| self.builder.call(function, &[operand]))
    }

    fn call(&mut self, name: Token<'a>) -> Result<Id> {
        let Some(&function) = ALL.iter().find(|function| function.name() == name.text) else {
            let named = ALL.iter().filter(|function| function.precedence() == Precedence::Atom);
            let known = named.map(|function| function.name()).collect::<Vec<_>>().join(", ");
            return Err(self.error_at(name, &format!("{} is not a function. Those are {known}", name.text)));
        };
        let mut arguments = vec![self.nested(Self::ternary)?];
        while self.take(",") {
            arguments.push(self.nested(Self::ternary)?);
        }
        self.expect(")")?;
        if arguments.len() != function.arity() {
            let takes = ["1 argument", "2 arguments", "3 arguments"][function.arity() - 1];
            return Err(self.error_at(name, &format!("{} takes {takes}, not {}", name.text, arguments.len())));
        }
        Ok(self.builder.call(function, &arguments))
    }

    /// Calls `read` one level deeper, inside the construct that the last token has opened.
    fn nested(&mut self, read: fn(&mut Self) -> Result<Id>) -> Result<Id> {
        if self.depth == MAX_DEPTH {
            let cause = format!("it nests more than {MAX_DEPTH} deep. Name a part in a step, as in `t = x + 1; t * t`");
            return Err(self.error_at(self.tokens[self.next - 1], &cause));
        }
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn take(&mut self, symbol: &'static str) -> bool {
        let found = self.peek().kind == Kind::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(&format!("{symbol:?}"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let token = self.peek();
        let found = if token.kind == Kind::End { "the end".into() } else { format!("{:?}", token.text) };
        self.error_at(token, &format!("expected {what}, but found {found}"))
    }

    fn error_at(&self, token: Token<'_>, cause: &str) -> Error {
        error_at(self.source, token.start, cause)
    }
}
