//! Which line is a header, what separates its cells, and where each column is.

use std::cmp::Reverse;

use super::cells;
use super::columns::{Kind, sources};
use crate::error::quoted;
use crate::workload::EXPECTED;

#[derive(PartialEq)]
pub struct Header {
    pub kind: Kind,
    pub separator: char,
    /// The column in each position, where it is one that is known.
    pub columns: Vec<Option<&'static str>>,
}

impl Header {
    /// A line that names most of the sizes is meant as a header, and is told what it lacks. Any other gives `None`.
    ///
    /// Both kinds have an n and a k. The line is of the kind that it has all of, and then of that which it has most of.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let kinds = [Kind::Convolutions, Kind::Products].into_iter().filter(|kind| kind.is_mentioned(text));
        let candidates = kinds.flat_map(|kind| separators(text).filter_map(move |mark| Self::split(text, kind, mark)));
        let header = candidates.min_by_key(|header| (!header.missing().is_empty(), Reverse(header.found())))?;
        match (&header.missing()[..], header.repeated(), header.misnamed(text)) {
            ([], None, None) => Some(Ok(header)),
            ([], Some(name), _) => Some(Err(format!("the header has two columns for {name}"))),
            ([], _, Some(cell)) => Some(Err(format!(
                "the column {} is not known. Name it like pad_h, stride_w or dilation, or remove it",
                quoted(cell)
            ))),
            (names, ..) if names.len() < header.found() => {
                Some(Err(format!("the header has no column {}. {EXPECTED}", names.join(" or "))))
            }
            _ => None,
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| *column == Some(name))
    }

    fn split(text: &str, kind: Kind, separator: char) -> Option<Self> {
        let column = |cell: &str| {
            let cell = normalise(cell);
            kind.columns().find(|(_, names)| names.split(' ').any(|name| name == cell)).map(|(name, _)| name)
        };
        Some(Self { kind, separator, columns: cells::split(text, separator)?.into_iter().map(column).collect() })
    }

    fn missing(&self) -> Vec<&'static str> {
        let is_missing = |name: &&'static str| sources(name).all(|source| self.position(source).is_none());
        self.kind.required().iter().copied().filter(is_missing).collect()
    }

    fn found(&self) -> usize {
        self.kind.required().len() - self.missing().len()
    }

    fn repeated(&self) -> Option<&'static str> {
        let is_repeated = |name: &&str| self.columns.iter().flatten().filter(|column| *column == name).count() > 1;
        self.kind.columns().map(|(name, _)| name).find(is_repeated)
    }

    fn misnamed<'a>(&self, text: &'a str) -> Option<&'a str> {
        let cells = cells::split(text, self.separator)?.into_iter().zip(&self.columns);
        let mut unknown = cells.filter(|(_, column)| column.is_none()).map(|(cell, _)| cell);
        unknown.find(|cell| self.kind.cannot_ignore(&normalise(cell)))
    }
}

/// The likeliest first. A space comes last, since it also pads cells and parts words.
fn separators(text: &str) -> impl Iterator<Item = char> {
    let rare = ('\u{1}'..='¿').filter(|&c| !c.is_alphanumeric() && !",;\t\n\" ".contains(c));
    ",;\t".chars().chain(rare).chain([' ']).filter(|&separator| text.contains(separator))
}

/// Keeps the letters and digits, in lower case, that come before any remark in brackets.
fn normalise(cell: &str) -> String {
    let name = cell.split(['(', '[']).next().unwrap_or(cell);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
