//! The problems of an ONNX model.

mod infer;
pub mod model;
#[cfg(test)]
pub mod script;

use std::io::Read;

use super::{Options, ReadError, Sink, combinations};
use infer::Inference;
use model::Model;

/// The most that a protocol buffer can hold. A larger model has its weights in other files.
pub const MAX_BYTES: u64 = 2 << 30;

/// A model starts with its `ir_version`, whose protobuf tag is a backspace. No text file starts with that.
pub const FIRST_BYTE: u8 = 8;

/// Passes the model's problems to `sink`, and returns the notes on the nodes that were skipped.
///
/// The file is held in memory once, and its initializers are never copied. `length` is 0 for a pipe.
pub(super) fn read(source: impl Read, length: u64, options: &Options, sink: Sink) -> Result<Vec<String>, ReadError> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(|_| ReadError::in_file("it does not fit in memory"))?;
    if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(ReadError::too_large(MAX_BYTES));
    }
    if bytes.starts_with(b"version ") {
        return Err(ReadError::in_file("it is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`"));
    }
    let model =
        Model::parse(&bytes).map_err(|cause| ReadError::in_file(format!("it is not a valid ONNX model: {cause}")))?;
    let mut notes = Vec::new();
    for dims in combinations(options.dims) {
        let found = Inference::run(&model, &dims, options.model_dtype, sink).map_err(ReadError::in_file)?.into_notes();
        notes.extend(Vec::from_iter(found.into_iter().filter(|note| !notes.contains(note))));
    }
    Ok(notes)
}
