//! Which line is a header, what separates its cells, and where each column is.

use std::cmp::Reverse;

use super::cells;
use super::columns::{Kind, sources};
use crate::cli::workload::EXPECTED;
use crate::error::quoted;

#[derive(PartialEq)]
pub struct Header {
    pub kind: Kind,
    pub separator: char,
    /// The canonical name of each column, or `None` for an unknown column.
    pub columns: Vec<Option<&'static str>>,
    /// The name of each column as the file spells it.
    pub names: Vec<String>,
    /// Whether the table is the output of rocblas-bench or hipblaslt-bench, which is column-major and amid other text.
    pub is_from_rocm: bool,
}

impl Header {
    /// A line that names most of the required columns is a header, and an error lists the rest. Any other gives `None`.
    ///
    /// Both kinds of table have an n and a k. A kind with no column missing wins, and then the one with the most found.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let kinds = [Kind::Convolutions, Kind::Gemms].into_iter().filter(|kind| kind.is_mentioned(text));
        let candidates = kinds.flat_map(|kind| separators(text).filter_map(move |c| Self::split(text, kind, c)));
        let header = candidates.min_by_key(|header| (!header.missing().is_empty(), Reverse(header.found())))?;
        match (&header.missing()[..], header.repeated(), header.column_error()) {
            ([], None, None) => Some(Ok(header)),
            ([], _, Some(cause)) => Some(Err(cause)),
            ([], Some(name), _) => Some(Err(format!("the header has two columns for {name}"))),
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
        let names = Vec::from_iter(cells::split(text, separator)?.into_iter().map(str::to_owned));
        let has = |wanted: &str| names.iter().any(|name| normalise(name) == wanted);
        let is_from_rocm = ["rocblasgflops", "hipblasltgflops", "hipblasgflops", "solutionindex"].into_iter().any(has);
        let column = |cell: &String| {
            // ROCm calls the output D.
            if cell.eq_ignore_ascii_case("d_type") && (is_from_rocm || has("atype")) {
                return Some("out_type");
            }
            let cell = normalise(cell);
            kind.columns().find(|(_, names)| names.split(' ').any(|name| name == cell)).map(|(name, _)| name)
        };
        Some(Self { kind, separator, columns: names.iter().map(column).collect(), names, is_from_rocm })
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

    fn column_error(&self) -> Option<String> {
        let all = Vec::from_iter(self.names.iter().map(|name| normalise(name)));
        (0..all.len()).find_map(|at| {
            let cause = self.kind.column_error(&all[at], self.columns[at].is_some(), &all)?;
            Some(format!("the column {} {cause}", quoted(&self.names[at])))
        })
    }
}

/// The candidate separators, likeliest first. A space comes last, since it also pads cells and separates words.
fn separators(text: &str) -> impl Iterator<Item = char> {
    let rare = ('\u{1}'..='¿').filter(|&c| !c.is_alphanumeric() && !",;\t\n\" ".contains(c));
    ",;\t".chars().chain(rare).chain([' ']).filter(|&separator| text.contains(separator))
}

/// Keeps the letters and digits, in lower case, that come before any remark in brackets.
pub fn normalise(cell: &str) -> String {
    // hipBLASLt puts the number of its solution first, as in `[0]:transA`.
    let cell = cell.strip_prefix('[').and_then(|rest| rest.split_once("]:")).map_or(cell, |(_, name)| name);
    let name = cell.split(['(', '[']).next().unwrap_or(cell);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
