//! The names of routines, files and entry points. Each follows from a problem and a config alone.

use crate::ops::Op;
use crate::os::digest::digest;

/// The most characters of a problem's text that a name repeats.
const MAX_STEM: usize = 56;

/// A routine's name, such as `gemm_512x512x64_nt_dtype_f16`. Where that would lose part of the problem, a hash follows.
pub fn routine(op: &Op) -> String {
    let text = op.to_string();
    let has_expression =
        matches!(op, Op::Map(_)) || op.epilogue().is_some_and(|epilogue| epilogue.expression.is_some());
    if has_expression || text.len() > MAX_STEM {
        format!("{}_{}", stem(&text), short_hash([&text]))
    } else {
        stem(&text)
    }
}

/// A source's name, such as `gemm_512x512x64_tiled_0a1b2c3d`. The hash covers `op` and `details`, such as a config.
pub fn source(op: &Op, family: &str, details: &str) -> String {
    let text = op.to_string();
    format!("{}_{}_{}", stem(&text), stem(family), short_hash([&text, details]))
}

fn stem(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_");
    stem.truncate(MAX_STEM);
    stem.trim_end_matches('_').to_owned()
}

fn short_hash<const N: usize>(fields: [&str; N]) -> String {
    digest(fields)[..8].to_owned()
}
