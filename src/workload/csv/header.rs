//! Which line is a header, what separates its cells, and where each column is.

use super::cells;
use crate::workload::EXPECTED;

/// Each column's name, and other names for it, as `normalise` leaves them.
const COLUMNS: [(&str, &[&str]); 11] = [
    ("m", &["m"]),
    ("n", &["n"]),
    ("k", &["k"]),
    ("trans_a", &["transa", "transposea", "transposeda", "atranspose", "atransposed", "opa", "at", "ta"]),
    ("trans_b", &["transb", "transposeb", "transposedb", "btranspose", "btransposed", "opb", "bt", "tb"]),
    ("batch", &["batch", "batches", "batchcount", "batchsize"]),
    ("count", &["count", "calls", "callcount", "numcalls"]),
    ("dtype", &["dtype", "datatype"]),
    ("lda", &["lda"]),
    ("ldb", &["ldb"]),
    ("ldc", &["ldc"]),
];

pub const SIZES: [&str; 3] = ["m", "n", "k"];

#[derive(PartialEq)]
pub struct Header {
    pub separator: char,
    /// The column in each position, where it is one that is known.
    pub columns: Vec<Option<&'static str>>,
}

impl Header {
    /// A line that names two of the sizes is meant as a header, and is told what it lacks. Any other gives `None`.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        let mentions =
            |size: &str| text.split(|c: char| !c.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(size));
        if SIZES.into_iter().filter(|size| mentions(size)).count() < 2 {
            return None;
        }
        let candidates = separators(text).filter_map(|separator| Self::split(text, separator));
        let header = candidates.min_by_key(|header| header.missing().len())?;
        match (&header.missing()[..], header.repeated()) {
            ([], None) => Some(Ok(header)),
            ([], Some(name)) => Some(Err(format!("the header has two columns for {name}"))),
            ([name], _) => Some(Err(format!("the header has no column {name}. {EXPECTED}"))),
            _ => None,
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| *column == Some(name))
    }

    fn split(text: &str, separator: char) -> Option<Self> {
        let column = |cell: &str| {
            let cell = normalise(cell);
            COLUMNS.iter().find(|(_, names)| names.contains(&cell.as_str())).map(|(name, _)| *name)
        };
        Some(Self { separator, columns: cells::split(text, separator)?.into_iter().map(column).collect() })
    }

    fn missing(&self) -> Vec<&'static str> {
        SIZES.into_iter().filter(|size| self.position(size).is_none()).collect()
    }

    fn repeated(&self) -> Option<&'static str> {
        let is_repeated = |name: &&str| self.columns.iter().flatten().filter(|column| *column == name).count() > 1;
        COLUMNS.into_iter().map(|(name, _)| name).find(is_repeated)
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
