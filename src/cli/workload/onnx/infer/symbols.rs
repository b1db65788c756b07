//! Symbolic dimensions, and the values that `--dim` gives them.

use std::borrow::Cow;

use super::tensor::{MAX_RANK, Size, TensorInfo};
use crate::cli::workload::Dims;
use crate::cli::workload::field::{quoted, quoted_list};
use crate::cli::workload::onnx::model::{Dim, Graph, ValueInfo};

/// The most names that a message lists, and the longest tensor name that is used to name an unknown dimension.
const MAX_LISTED: usize = 32;
const MAX_NAME: usize = 256;

/// Checks that each given name is a symbolic dimension of the model.
pub fn check(graph: Graph, given: &Dims) -> Result<(), String> {
    let all = || graph.inputs().chain(graph.outputs()).chain(graph.value_info()).flat_map(symbols);
    let Some((unknown, _)) = given.iter().find(|(name, _)| !all().any(|symbol| symbol == *name)) else { return Ok(()) };
    let names = distinct(graph.inputs().flat_map(symbols));
    Err(match &names[..] {
        [] => format!("--dim names {}, but all the dimensions of the model's inputs are fixed", quoted(unknown)),
        _ => {
            format!("--dim names {}, but the model's symbolic dimensions are {}", quoted(unknown), quoted_list(&names))
        }
    })
}

/// The `--dim` flag that would give these tensors' remaining symbolic dimensions a value, if they have any.
pub fn missing_flag<'a>(tensors: impl Iterator<Item = ValueInfo<'a>>, given: &Dims) -> Option<String> {
    let unbound = distinct(tensors.flat_map(symbols).filter(|symbol| size(symbol, given).is_none()));
    let settings = Vec::from_iter(unbound.iter().map(|name| format!("{}=SIZE", quoted(name).trim_matches('"'))));
    (!unbound.is_empty()).then(|| format!("--dim {}", settings.join(",")))
}

/// The declared type and shape, with the given values for its symbolic dimensions. `None` if the shape is incomplete.
pub fn bind(tensor: ValueInfo, given: &Dims) -> Option<Result<TensorInfo, String>> {
    let (element, dims) = tensor.tensor()?;
    let sizes = dims.take(MAX_RANK + 1).enumerate().map(|(axis, dim)| match dim {
        Dim::Fixed(size) => Some(size.into()),
        unbound => size(&name(tensor, axis, unbound)?, given),
    });
    Some(TensorInfo::new(element, sizes.collect::<Option<_>>()?))
}

fn size(symbol: &str, given: &Dims) -> Option<Size> {
    given.iter().find(|(name, _)| name == symbol).map(|(_, size)| *size as Size)
}

fn symbols(tensor: ValueInfo<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let dims = tensor.tensor().into_iter().flat_map(|(_, dims)| dims.take(MAX_RANK));
    dims.enumerate().filter_map(move |(axis, dim)| name(tensor, axis, dim))
}

/// A dimension with neither a value nor a name is called by its tensor and axis, as in `images:0`.
fn name<'a>(tensor: ValueInfo<'a>, axis: usize, dim: Dim<'a>) -> Option<Cow<'a, str>> {
    match dim {
        Dim::Fixed(_) => None,
        Dim::Symbolic(symbol) => Some(symbol.into()),
        Dim::Unknown => Some(format!("{:.MAX_NAME$}:{axis}", tensor.name()).into()),
    }
}

fn distinct<'a>(names: impl Iterator<Item = Cow<'a, str>>) -> Vec<Cow<'a, str>> {
    names.fold(Vec::new(), |mut kept, name| {
        if kept.len() < MAX_LISTED && !kept.contains(&name) {
            kept.push(name);
        }
        kept
    })
}
