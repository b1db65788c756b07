//! The problems of a GGUF model. The file has no graph, so each matrix of weights stands for one GEMM, x · Wᵀ, in which
//! x has a row for each token.

mod header;
#[cfg(test)]
mod tests;

use std::io::{BufRead, BufReader};
use std::path::Path;

use header::{Header, Tensor};

use super::counts::OrderedMap;
use super::{GemmArgs, Item, Options, Sink, open, parse_range};
use crate::error::quoted;
use crate::ops::gemm::MAX_SIZE;

pub const MAGIC: &[u8; 4] = b"GGUF";

/// A model's one open size, and the range that it has unless `--dim` gives one.
const TOKENS: &str = "tokens";
const USUAL_TOKENS: &str = "1..512";

/// Words in the name of a matrix that is looked up, convolved or applied elementwise, and not multiplied by.
const NOT_MULTIPLIED: [&str; 7] = ["embd", "token_types", "rel_b", "norm", "conv", "ssm_a", "lerp"];

/// Passes the model's problems to `sink`, and returns the notes on the tensors that were skipped.
pub(super) fn read(
    source: impl BufRead,
    length: u64,
    path: &Path,
    options: &Options,
    sink: Sink,
) -> Result<Vec<String>, String> {
    let (model, mut notes) = (with_other_parts(header::read(source, length)?, path)?, Vec::new());
    if let Some((name, _)) = options.dims.iter().find(|(name, _)| name != TOKENS) {
        return Err(format!("--dim names {}, but a GGUF model has only {TOKENS}", quoted(name)));
    }
    let all_tokens =
        options.dims.first().map_or_else(|| parse_range(TOKENS, USUAL_TOKENS), |(_, sizes)| Ok(sizes.clone()))?;
    let is_tied = !model.tensors.iter().any(|tensor| tensor.name == "output.weight");
    let mut unsupported = OrderedMap::<u32, Vec<&str>>::new();
    let weights = Vec::from_iter(model.tensors.iter().filter(|tensor| is_multiplied(tensor, is_tied)));
    for tensor in weights.iter().filter(|tensor| tensor.dtype().is_none()) {
        unsupported.entry(&tensor.gguf_type).push(&tensor.name);
    }
    let used = model.integers.iter().find(|(key, _)| key.ends_with(".expert_used_count")).map(|(_, used)| *used);
    for tokens in all_tokens {
        for (tensor, dtype) in weights.iter().filter_map(|tensor| Some((tensor, tensor.dtype()?))) {
            let (args, calls) = gemm(tensor, tokens, used).map_err(|cause| tensor.refusal(&cause))?;
            let args = match dtype.block_format() {
                Some(_) => GemmArgs { b_dtype: Some(dtype), ..args },
                None => GemmArgs { dtype: Some(options.model_dtype.unwrap_or(dtype)), ..args },
            };
            sink(Item::Gemm(args), calls).map_err(|cause| tensor.refusal(&cause))?;
        }
    }
    for (gguf_type, names) in &unsupported.entries {
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        notes.push(format!("skipped the tensor {}{others}, of {}", quoted(names[0]), unsupported_type(*gguf_type)));
    }
    if options.dims.is_empty() && weights.iter().any(|tensor| tensor.dtype().is_some()) {
        notes.push(format!("taking --dim {TOKENS}={USUAL_TOKENS}"));
    }
    Ok(notes)
}

/// A model with no output layer of its own multiplies by its embeddings, which are then `tied`.
fn is_multiplied(Tensor { name, shape, .. }: &Tensor, is_tied: bool) -> bool {
    let is_matrix = matches!(shape[..], [k, n] | [k, n, _] if k > 1 && n > 0) && !name.ends_with(".bias");
    is_matrix && (!NOT_MULTIPLIED.iter().any(|word| name.contains(word)) || (is_tied && name == "token_embd.weight"))
}

/// A tensor's GEMM and its number of calls. Each token goes to `used` of a layer's experts, evenly, and each expert
/// that gets any is a call. Any other third axis, such as that of attention heads, is a batch.
fn gemm(Tensor { name, shape, .. }: &Tensor, tokens: usize, used: Option<u64>) -> Result<(GemmArgs, u64), String> {
    let size = |axis: usize| {
        let length = shape.get(axis).copied().unwrap_or(1);
        let fitting = usize::try_from(length).ok().filter(|length| (1..=MAX_SIZE).contains(length));
        fitting.ok_or_else(|| format!("a size is {length}, but must be from 1 to {MAX_SIZE}"))
    };
    let [k, n, count] = [size(0)?, size(1)?, size(2)?];
    let args = |m, batch| GemmArgs { sizes: [m, n, k], transposes: [false, true], batch, ..GemmArgs::default() };
    if !name.contains("exps") {
        return Ok((args(tokens, count), 1));
    }
    let rows = tokens as u64 * used.unwrap_or(u64::MAX).clamp(1, count as u64);
    let active = rows.min(count as u64);
    Ok((args(rows.div_ceil(active) as usize, 1), active))
}

/// Adds the other parts of a split model, whose files end in `-00001-of-00003.gguf` and so on.
fn with_other_parts(given: Header, path: &Path) -> Result<Header, String> {
    let integer = |header: &Header, key: &str| header.integers.get(key).copied().unwrap_or(0);
    let (count, own) = (integer(&given, "split.count"), integer(&given, "split.no").saturating_add(1));
    if count <= 1 {
        return Ok(given);
    }
    let suffix = |part: u64| format!("-{part:05}-of-{count:05}.gguf");
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let renamed =
        || format!("it is part {own} of {count}, and the others are found only if its name ends in {}", suffix(own));
    let (stem, mut model) = (name.strip_suffix(&suffix(own)).ok_or_else(renamed)?, given);
    for part in (1..=count).filter(|part| *part != own) {
        let path = path.with_file_name(format!("{stem}{}", suffix(part)));
        let header = open(&path)
            .map_err(|error| error.cause)
            .and_then(|(file, length)| header::read(BufReader::new(file), length));
        let header = header.map_err(|cause| format!("cannot read its part {}: {cause}", path.display()))?;
        model.integers.extend(header.integers);
        model.tensors.extend(header.tensors);
    }
    Ok(model)
}

fn unsupported_type(gguf_type: u32) -> String {
    const NAMES: [(u32, &str); 17] = [
        (9, "q8_1"),
        (15, "q8_k"),
        (16, "iq2_xxs"),
        (17, "iq2_xs"),
        (18, "iq3_xxs"),
        (19, "iq1_s"),
        (21, "iq3_s"),
        (22, "iq2_s"),
        (24, "i8"),
        (25, "i16"),
        (26, "i32"),
        (27, "i64"),
        (29, "iq1_m"),
        (34, "tq1_0"),
        (35, "tq2_0"),
        (40, "nvfp4"),
        (41, "q1_0"),
    ];
    match NAMES.iter().find(|(number, _)| *number == gguf_type) {
        Some((_, name)) => format!("the format {name}, which no kernel takes"),
        None => format!("an unknown format, whose number is {gguf_type}"),
    }
}
