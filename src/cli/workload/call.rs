//! What a row of a table or a line of a log says.

use super::field::quoted;
use super::item::{Entry, Item};
use crate::types::Dtype;

/// What a log's reader makes of a line: `None` for noise, or else its calls or why they cannot be read.
pub type Parsed = Option<Result<Vec<Counted>, String>>;

/// A call, and how often it was made.
pub type Counted = (Call, u64);

#[derive(Debug, PartialEq)]
pub enum Call {
    Problem(Item),
    /// It has a type, here quoted, that no kernel takes.
    Unsupported(String),
    /// It is not tuned, for a reason that goes on from "a problem", such as "with a size of 0".
    Skipped(&'static str),
}

impl Call {
    pub fn new(mut entry: Entry) -> Self {
        if entry.sizes.contains(&0) || entry.batch == 0 {
            return Self::Skipped("with a size of 0");
        }
        // The benchmarks take too short a leading dimension to mean a dense matrix.
        let lengths = entry.row_lengths();
        for (leading, length) in entry.leading.iter_mut().zip(lengths) {
            leading.take_if(|leading| *leading < length);
        }
        Self::Problem(Item::Product(entry))
    }

    /// `names` are the types of A, B and C, and `dtype` knows the library's names.
    pub fn typed(entry: Entry, names: [&str; 3], dtype: fn(&str) -> Option<Dtype>, tf32: bool) -> Self {
        match (names.map(dtype), names) {
            ([Some(a), Some(b), Some(c)], _) if a == b && (c == a || c == a.accumulator()) => {
                Self::new(Entry { widens: c != a, ..entry }.with_type(a, tf32))
            }
            ([Some(a), Some(b), _], [input, _, c]) if a == b => {
                Self::Unsupported(format!("{} to {}", quoted(input), quoted(c)))
            }
            (_, [a, b, _]) if a == b => Self::Unsupported(quoted(a)),
            (_, [a, b, _]) => Self::Unsupported(format!("{} by {}", quoted(a), quoted(b))),
        }
    }
}
