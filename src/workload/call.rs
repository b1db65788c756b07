//! What the logs have in common.

use super::entry::Entry;
use super::field::quoted;
use crate::dtype::Dtype;

/// What a log's reader makes of a line: `None` for noise, or else its calls or why they cannot be read.
pub type Parsed = Option<Result<Vec<Call>, String>>;

/// A logged product.
#[derive(Debug, PartialEq)]
pub enum Call {
    Product(Entry),
    /// A size is 0, which BLAS allows.
    Empty,
    /// The inputs have a type, here quoted, that no kernel takes.
    Unsupported(String),
}

impl Call {
    pub fn new(mut entry: Entry) -> Self {
        if entry.sizes.contains(&0) || entry.batch == 0 {
            return Self::Empty;
        }
        // The benchmarks take too short a leading dimension to mean a dense matrix.
        let lengths = entry.row_lengths();
        for (leading, length) in entry.leading.iter_mut().zip(lengths) {
            leading.take_if(|leading| *leading < length);
        }
        Self::Product(entry)
    }

    /// `names` are the types of A and B, and `dtype` knows the library's names.
    pub fn typed(entry: Entry, names: [&str; 2], dtype: fn(&str) -> Option<Dtype>, tf32: bool) -> Self {
        match (names.map(dtype), names) {
            ([Some(a), Some(b)], _) if a == b => Self::new(entry.with_type(a, tf32)),
            (_, [a, b]) if a == b => Self::Unsupported(quoted(a)),
            (_, [a, b]) => Self::Unsupported(format!("{} by {}", quoted(a), quoted(b))),
        }
    }
}
