//! The words of an expression.

use crate::error::{Error, Result};

/// The longer come first.
const SYMBOLS: [&str; 20] =
    ["<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "<", ">", "!", "?", ":", "(", ")", ",", ";", "="];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Number(f64),
    Name,
    /// Punctuation or an operator. `and` and `or` are given as `&&` and `||`.
    Symbol(&'static str),
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes from the start of the source.
    pub start: usize,
}

/// The error for a fault at this byte of `source`. Columns count characters, from 1.
pub fn fault(source: &str, start: usize, cause: &str) -> Error {
    Error::invalid("expression", source, format!("at column {}, {cause}", source[..start].chars().count() + 1))
}

/// All the tokens. The last is [`Kind::End`].
pub fn split(source: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let (kind, len) = read(first, rest).map_err(|cause| fault(source, start, &cause))?;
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
