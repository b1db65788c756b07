//! The problems of an ONNX model.

pub mod infer;
pub mod model;
#[cfg(test)]
pub mod script;

use std::hash::Hash;
use std::io::Read;

use super::counts::Tally;
use super::field::Transform;
use super::{Entry, Flaw, Item, Options, Workload};
use infer::Problem;
use model::Model;

/// The most that a protocol buffer can hold. A larger model has its weights in other files.
pub const MAX_BYTES: u64 = 2 << 30;

/// A model starts with its `ir_version`, whose key is a backspace, as no text does.
pub const FIRST_BYTE: u8 = 8;

/// The file is held once, and its weights are never copied. `length` is 0 for a pipe.
pub(super) fn read<P: Clone + Eq + Hash>(
    source: impl Read,
    length: u64,
    options: &Options,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>, Flaw> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(|_| Flaw::of_file("it does not fit in memory".to_owned()))?;
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(Flaw::too_large(MAX_BYTES));
    }
    scan(&bytes, options, problem).map_err(Flaw::of_file)
}

fn scan<P: Clone + Eq + Hash>(
    bytes: &[u8],
    options: &Options,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>, String> {
    if bytes.starts_with(b"version ") {
        return Err("it is a pointer of Git LFS, and not the model. `git lfs pull` fetches that".to_owned());
    }
    let model = Model::parse(bytes).map_err(|cause| format!("it is not a valid ONNX model: {cause}"))?;
    let mut tally = Tally::new();
    let notes = infer::problems(&model, options.dims, |found, dtype, calls| {
        let dtype = options.model_dtype.unwrap_or(dtype);
        let item = match found {
            Problem::Convolution(geometry) => Item::Convolution { geometry, dtype: Some(dtype), precision: None },
            Problem::Product { sizes, transposes, batch } => {
                let transforms = transposes.map(|is_so| if is_so { Transform::Transpose } else { Transform::None });
                Item::Product(Entry::new(sizes, transforms, batch).with_type(dtype, false))
            }
        };
        problem(item).map(|problem| tally.add(problem, calls))
    })?;
    match (tally.finish().problems, notes) {
        (problems, notes) if !problems.is_empty() => Ok(Workload { problems, notes }),
        (_, notes) if notes.is_empty() => Err("the model has no Gemm, MatMul or Conv node".to_owned()),
        (_, notes) => Err(format!("no problem is left: {}", notes.join("; "))),
    }
}
