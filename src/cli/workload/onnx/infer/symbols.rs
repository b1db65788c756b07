//! The sizes that a model leaves open, and those that the user gives them.

use std::borrow::Cow;

use super::tensor::{Fact, MAX_RANK, Size};
use crate::cli::workload::onnx::model::{Declared, Dim, Graph};
use crate::error::quoted;

/// The most names that a message lists, and the longest name that is made for an axis.
const MAX_LISTED: usize = 32;
const MAX_NAME: usize = 256;

/// The size given for each name.
pub type Given = [(String, usize)];

/// Requires that the model has each name.
pub fn check(graph: Graph, given: &Given) -> Result<(), String> {
    let all = || graph.inputs().chain(graph.outputs()).chain(graph.value_info()).flat_map(symbols);
    let Some((stray, _)) = given.iter().find(|(name, _)| !all().any(|symbol| symbol == *name)) else { return Ok(()) };
    let names = Vec::from_iter(distinct(graph.inputs().flat_map(symbols)).iter().map(|name| quoted(name)));
    Err(match &names[..] {
        [] => format!("--dim names {}, but all the sizes of the model's inputs are fixed", quoted(stray)),
        names => format!("--dim names {}, but the model's open sizes are {}", quoted(stray), names.join(", ")),
    })
}

/// The flag that would settle these tensors, if one is lacking.
pub fn remedy<'a>(tensors: impl Iterator<Item = Declared<'a>>, given: &Given) -> Option<String> {
    let open = distinct(tensors.flat_map(symbols).filter(|symbol| size(symbol, given).is_none()));
    let settings = Vec::from_iter(open.iter().map(|name| format!("{}=SIZE", quoted(name).trim_matches('"'))));
    (!open.is_empty()).then(|| format!("--dim {}", settings.join(",")))
}

/// `None` if the file does not give its whole shape, even with the user's help.
pub fn fact(tensor: Declared, given: &Given) -> Option<Result<Fact, String>> {
    let (element, dims) = tensor.tensor()?;
    let sizes = dims.take(MAX_RANK + 1).enumerate().map(|(axis, dim)| match dim {
        Dim::Fixed(size) => Some(size.into()),
        open => size(&name(tensor, axis, open)?, given),
    });
    Some(Fact::new(element, sizes.collect::<Option<_>>()?))
}

fn size(symbol: &str, given: &Given) -> Option<Size> {
    given.iter().find(|(name, _)| name == symbol).map(|(_, size)| *size as Size)
}

fn symbols(tensor: Declared<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let dims = tensor.tensor().into_iter().flat_map(|(_, dims)| dims.take(MAX_RANK));
    dims.enumerate().filter_map(move |(axis, dim)| name(tensor, axis, dim))
}

/// An open size with no name goes by its tensor and its axis.
fn name<'a>(tensor: Declared<'a>, axis: usize, dim: Dim<'a>) -> Option<Cow<'a, str>> {
    match dim {
        Dim::Fixed(_) => None,
        Dim::Symbol(symbol) => Some(symbol.into()),
        Dim::Open => Some(format!("{:.MAX_NAME$}:{axis}", tensor.name()).into()),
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
