//! Lists of problems: CSV, ONNX and GGUF models, and the logs of PyTorch, rocBLAS, hipBLASLt, MIOpen and cuBLASLt.
//!
//! A file is read once, so it may be a pipe. Text is read a line at a time, and the first problem in it decides whether
//! it is a table or a log.

mod command;
mod counts;
mod csv;
mod cublaslt;
mod dims;
mod field;
mod file_types;
mod gguf;
mod item;
mod lines;
mod miopen;
pub mod onnx;
mod rocm;
#[cfg(test)]
mod tests;
mod tunable;

use std::fs::File;
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use counts::{OrderedMap, Skipped};
use csv::Table;
pub use dims::parse_range;
use dims::{Dims, combinations};
use item::{Call, Counted};
pub use item::{GemmArgs, Item};
use lines::{Line, Lines};

use crate::error::{Error, Result, quoted};
use crate::types::Dtype;

const MAX_BYTES: u64 = 256 << 20;

const EXPECTED: &str = "A workload is a CSV file of GEMMs whose header names m, n and k, \
                        one of convolutions whose header names n, c, h, w, k, filter_h and filter_w, \
                        an ONNX or GGUF model, a PyTorch TunableOp file, \
                        or a log of rocBLAS, hipBLASLt, MIOpen or cuBLASLt";

/// The name by which `--dim` replaces the n of a table of convolutions.
const BATCH: &str = "batch";

/// The user's overrides of what a file says.
#[derive(Default)]
pub struct Options<'a> {
    /// The values that `--dim` gives to symbolic dimensions.
    pub dims: &'a [(String, Vec<usize>)],
    /// The type that replaces a model's own.
    pub model_dtype: Option<Dtype>,
}

/// The problems of a file.
#[derive(Debug)]
pub struct Workload<P> {
    /// Each distinct problem and its number of calls, in order of first appearance.
    pub problems: Vec<(P, u64)>,
    /// What was skipped, for the user to see.
    pub notes: Vec<String>,
}

/// Receives each problem that a reader finds, with its number of calls. An error rejects that problem.
type Sink<'a> = &'a mut dyn FnMut(Item, u64) -> Result<(), String>;

/// Reads a workload in any format. `problem` turns an item into the caller's keys, by which repeats are merged. A
/// transposed convolution makes several problems.
pub fn read<P: Clone + Eq + Hash>(
    path: &Path,
    options: &Options,
    problem: impl Fn(Item) -> Result<Vec<P>, String>,
) -> Result<Workload<P>> {
    let workload = open(path).and_then(|(file, length)| read_from(file, length, path, options, problem));
    workload.map_err(|ReadError { line, cause }| Error::Workload { path: path.to_owned(), line, cause })
}

fn open(path: &Path) -> Result<(File, u64), ReadError> {
    match path.metadata()? {
        metadata if metadata.is_dir() => Err(ReadError::in_file(format!("it is a folder. {EXPECTED}"))),
        metadata => Ok((File::open(path)?, metadata.len())),
    }
}

fn read_from<P: Clone + Eq + Hash>(
    source: impl Read,
    length: u64,
    path: &Path,
    options: &Options,
    problem: impl Fn(Item) -> Result<Vec<P>, String>,
) -> Result<Workload<P>, ReadError> {
    let (mut source, extension) =
        (BufReader::new(source), &path.extension().unwrap_or_default().to_string_lossy().to_lowercase());
    if let Some(cause) = file_types::by_content(source.fill_buf()?, extension) {
        return Err(ReadError::in_file(cause));
    }
    let is_gguf = extension == "gguf" || source.fill_buf()?.starts_with(gguf::MAGIC);
    let is_model = extension == "onnx" || source.fill_buf()?.first() == Some(&onnx::FIRST_BYTE);
    let mut counts = OrderedMap::<P, u64>::new();
    let sink: Sink = &mut |item, calls| {
        for key in problem(item)? {
            let total = counts.entry(&key);
            *total = total.saturating_add(calls);
        }
        Ok(())
    };
    let notes = match if is_model { onnx::MAX_BYTES } else { MAX_BYTES } {
        _ if is_gguf => gguf::read(source, length, path, options, sink).map_err(ReadError::in_file),
        limit if length > limit => Err(ReadError::too_large(limit)),
        _ if is_model => onnx::read(source, length, options, sink),
        limit => {
            let all_dims = combinations(options.dims);
            let each = &mut |item, calls| all_dims.iter().try_for_each(|dims| sink(with_dims(item, dims)?, calls));
            scan_at_most(limit, source, each)
        }
    };
    let error = match notes {
        Ok(notes) if !counts.entries.is_empty() => return Ok(Workload { problems: counts.entries, notes }),
        Ok(notes) if !notes.is_empty() => ReadError::in_file(format!("no problem is left: {}", notes.join("; "))),
        Ok(_) if is_gguf => ReadError::in_file("the model has no matrix of weights"),
        Ok(_) if is_model => ReadError::in_file("the model has no Gemm, MatMul or Conv node"),
        Ok(_) => ReadError::in_file(format!("it lists no GEMM or convolution. {EXPECTED}")),
        Err(error) => error,
    };
    Err(file_types::by_extension(extension).map_or(error, ReadError::in_file))
}

/// Enforces the size limit while it reads, since a pipe's size is not known in advance.
fn scan_at_most(bytes: u64, source: impl Read, sink: Sink) -> Result<Vec<String>, ReadError> {
    let mut source = source.take(bytes + 1);
    let notes = scan(Lines::new(&mut source), sink);
    if source.limit() == 0 { Err(ReadError::too_large(bytes)) } else { notes }
}

/// Applies `--dim` to a problem of a table or a log.
fn with_dims(mut item: Item, dims: &Dims) -> Result<Item, String> {
    for (name, size) in dims {
        match &mut item {
            Item::Convolution { layer, .. } if name == BATCH => layer.geometry.batch = *size,
            Item::Convolution { .. } => {
                return Err(format!("--dim names {}, but a table has only {BATCH}", quoted(name)));
            }
            Item::Gemm(_) => return Err("--dim is for models and convolutions, but this is a GEMM".to_owned()),
        }
    }
    Ok(item)
}

/// Reads a table or a log, and returns the notes on what it skipped.
fn scan(mut lines: Lines<impl Read>, sink: Sink) -> Result<Vec<String>, ReadError> {
    let (mut table, mut skipped) = (Table::default(), Skipped::default());
    let mut is_log = false;
    while let Some(line) = lines.next()? {
        let mut calls = Vec::from_iter(if is_log { None } else { table.read(&line)? });
        if !table.has_rows {
            calls = logged_calls(&line)?;
            is_log |= !calls.is_empty();
            if !is_log && line.text.contains('\0') {
                let cause = format!("it is not text, or is UTF-16 with no byte-order mark. {EXPECTED}");
                return Err(ReadError::in_file(cause));
            }
        }
        for (call, count) in calls {
            match call {
                Call::Problem(item) => sink(item, count).map_err(|cause| ReadError::at(line.number, cause))?,
                Call::Unsupported(name) => skipped.add_type(name, line.number),
                Call::Skipped(reason) => skipped.add(Some(reason), line.number),
            }
        }
    }
    if lines.count == 0 {
        return Err(ReadError::in_file(format!("it is empty. {EXPECTED}")));
    }
    Ok(skipped.into_notes().chain(if is_log { None } else { table.finish()? }).collect())
}

/// The calls on a line of a log: none for unrelated output, several for a grouped GEMM. Every parser is tried on every
/// line, since one program may log through several libraries.
fn logged_calls(line: &Line) -> Result<Vec<Counted>, ReadError> {
    for parse in [tunable::parse, rocm::parse_bench, rocm::parse_profile, miopen::parse, cublaslt::parse] {
        if let Some(calls) = parse(&line.text) {
            line.check_length()?;
            return calls.map_err(|cause| ReadError::at(line.number, cause));
        }
    }
    Ok(Vec::new())
}

/// An [`Error::Workload`] without the file's path.
#[derive(Debug)]
struct ReadError {
    line: Option<u64>,
    cause: String,
}

impl ReadError {
    fn at(line: u64, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    fn in_file(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into() }
    }

    fn too_large(limit: u64) -> Self {
        Self::in_file(format!("it is larger than the limit of {} MB", limit >> 20))
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::in_file(error.to_string())
    }
}
