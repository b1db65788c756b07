//! From text to an expression.
//!
//! ```text
//! whole    = { name "=" choice ";" } choice
//! choice   = operands [ "?" choice ":" choice ]
//! operands = operand { operator operand }
//! operand  = number | name | name "(" choice { "," choice } ")" | "(" choice ")" | prefix operand
//! ```

use std::collections::HashMap;
use std::str::FromStr;

use super::function::{ALL, Function, Precedence};
use super::graph::{Builder, Id};
use super::token::{Kind, Token, fault, split};
use crate::error::{Error, Result};
use crate::types::Expr;

/// The most brackets, calls, prefixes and choices around any part. It bounds the parser's stack.
pub const DEEPEST: usize = 64;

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
        let (tokens, builder) = (split(source)?, Builder::default());
        let mut parser = Parser { source, tokens, next: 0, depth: 0, steps: HashMap::new(), builder };
        let root = parser.whole()?;
        Ok(Self::new(parser.builder.finish(root)))
    }
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Result<Id> {
        while let [Token { kind: Kind::Name, text, .. }, Token { text: "=", .. }, ..] = self.tokens[self.next..] {
            self.next += 2;
            let value = self.choice()?;
            self.steps.insert(text, value);
            self.expect(";")?;
        }
        let root = self.choice()?;
        if self.peek().kind == Kind::End { Ok(root) } else { Err(self.expected("an operator")) }
    }

    fn choice(&mut self) -> Result<Id> {
        let condition = self.operands(None)?;
        if !self.take("?") {
            return Ok(condition);
        }
        let chosen = self.nested(Self::choice)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::choice)?;
        Ok(self.builder.call(Function::Select, &[condition, chosen, otherwise]))
    }

    /// Operands, joined from the left by operators that bind more tightly than `outer`.
    fn operands(&mut self, outer: Option<Precedence>) -> Result<Id> {
        let (mut left, mut last) = (self.operand()?, Precedence::Atom);
        while let Some(operator) = self.operator().filter(|operator| Some(operator.precedence()) > outer) {
            if [last, operator.precedence()] == [Precedence::Comparison; 2] {
                return Err(self.fault(self.peek(), "comparisons cannot be chained: join them with `and`"));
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
            Kind::Symbol("(") => self.nested(Self::choice).and_then(|inner| self.expect(")").map(|()| inner)),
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
            return Err(self.fault(name, &format!("{} is not a function. Those are {known}", name.text)));
        };
        let mut arguments = vec![self.nested(Self::choice)?];
        while self.take(",") {
            arguments.push(self.nested(Self::choice)?);
        }
        self.expect(")")?;
        if arguments.len() != function.arity() {
            let takes = ["1 argument", "2 arguments", "3 arguments"][function.arity() - 1];
            return Err(self.fault(name, &format!("{} takes {takes}, not {}", name.text, arguments.len())));
        }
        Ok(self.builder.call(function, &arguments))
    }

    /// Reads what the last token has opened.
    fn nested(&mut self, read: fn(&mut Self) -> Result<Id>) -> Result<Id> {
        if self.depth == DEEPEST {
            let cause = format!("it nests more than {DEEPEST} deep. Name a part in a step, as in `t = x + 1; t * t`");
            return Err(self.fault(self.tokens[self.next - 1], &cause));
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
        self.fault(token, &format!("expected {what}, but found {found}"))
    }

    fn fault(&self, token: Token<'_>, cause: &str) -> Error {
        fault(self.source, token.start, cause)
    }
}
