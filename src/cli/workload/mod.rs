//! Lists of problems: CSV, ONNX models, and the logs of PyTorch, rocBLAS, hipBLASLt, MIOpen and cuBLASLt.
//!
//! A file is read once, so it may be a pipe. Text is read a line at a time, and its first problem shows whether it is a
//! table or a log.

mod call;
mod command;
mod counts;
mod csv;
mod cublaslt;
mod field;
mod file_types;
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

use call::{Call, Counted};
use counts::Tally;
use csv::Table;
pub use item::{Entry, Item};
use lines::{Line, Lines};

use crate::error::{Error, Result, quoted};
use crate::types::Dtype;

const MAX_BYTES: u64 = 256 << 20;

const EXPECTED: &str = "A workload is a CSV file of matrix products whose header names m, n and k, \
                        one of convolutions whose header names n, c, h, w, k, filter_h and filter_w, an ONNX model, \
                        a PyTorch TunableOp file, or a log of rocBLAS, hipBLASLt, MIOpen or cuBLASLt";

/// The name by which `--dim` replaces the n of a table of convolutions.
const BATCH: &str = "batch";

/// What the user changes of a file.
#[derive(Default)]
pub struct Options<'a> {
    /// A size for each name that a model leaves open.
    pub dims: &'a [(String, usize)],
    /// The type that takes the place of a model's own.
    pub model_dtype: Option<Dtype>,
}

/// What a file asks for.
#[derive(Debug)]
pub struct Workload<P> {
    /// Each distinct problem and its number of calls, in order of first appearance.
    pub problems: Vec<(P, u64)>,
    /// What was skipped, for the user to see.
    pub notes: Vec<String>,
}

/// Reads a workload in any format. `problem` turns an item into the caller's key, by which repeats are merged.
pub fn read<P: Clone + Eq + Hash>(
    path: &Path,
    options: &Options,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let workload = open(path).and_then(|(file, length)| read_from(file, length, &extension, options, problem));
    workload.map_err(|Flaw { line, cause }| Error::Workload { path: path.to_owned(), line, cause })
}

fn open(path: &Path) -> Result<(File, u64), Flaw> {
    match path.metadata()? {
        metadata if metadata.is_dir() => Err(Flaw::of_file(format!("it is a folder. {EXPECTED}"))),
        metadata => Ok((File::open(path)?, metadata.len())),
    }
}

fn read_from<P: Clone + Eq + Hash>(
    source: impl Read,
    length: u64,
    extension: &str,
    options: &Options,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>, Flaw> {
    let mut source = BufReader::new(source);
    if let Some(cause) = file_types::by_content(source.fill_buf()?, extension) {
        return Err(Flaw::of_file(cause));
    }
    let is_model = extension == "onnx" || source.fill_buf()?.first() == Some(&onnx::FIRST_BYTE);
    let workload = match if is_model { onnx::MAX_BYTES } else { MAX_BYTES } {
        limit if length > limit => Err(Flaw::too_large(limit)),
        _ if is_model => onnx::read(source, length, options, problem),
        limit => scan_at_most(limit, source, options, problem),
    };
    workload.map_err(|flaw| file_types::by_extension(extension).map_or(flaw, Flaw::of_file))
}

/// A pipe's size shows only as it is read.
fn scan_at_most<P: Clone + Eq + Hash>(
    bytes: u64,
    source: impl Read,
    options: &Options,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>, Flaw> {
    let mut source = source.take(bytes + 1);
    let workload = scan(Lines::new(&mut source), |item| problem(resized(item, options.dims)?));
    if source.limit() == 0 { Err(Flaw::too_large(bytes)) } else { workload }
}

fn resized(mut item: Item, dims: &[(String, usize)]) -> Result<Item, String> {
    for (name, size) in dims {
        match &mut item {
            Item::Convolution { geometry, .. } if name == BATCH => geometry.batch = *size,
            Item::Convolution { .. } => {
                return Err(format!("--dim names {}, but a table has only {BATCH}", quoted(name)));
            }
            Item::Product(_) => return Err("--dim is for models and convolutions, but this is a product".to_owned()),
        }
    }
    Ok(item)
}

fn scan<P: Clone + Eq + Hash>(
    mut lines: Lines<impl Read>,
    problem: impl Fn(Item) -> Result<P, String>,
) -> Result<Workload<P>, Flaw> {
    let (mut table, mut tally) = (Table::default(), Tally::new());
    let mut is_log = false;
    while let Some(line) = lines.next()? {
        let mut calls = Vec::from_iter(if is_log { None } else { table.read(&line)? });
        if !table.has_rows() {
            calls = logged_calls(&line)?;
            is_log |= !calls.is_empty();
            if !is_log && line.text.contains('\0') {
                return Err(Flaw::of_file(format!("it is not text, or is UTF-16 with no byte-order mark. {EXPECTED}")));
            }
        }
        for (call, count) in calls {
            match call {
                Call::Problem(item) => tally.add(problem(item).map_err(|cause| Flaw::at(line.number, cause))?, count),
                Call::Unsupported(name) => tally.skip_type(name, line.number),
                Call::Skipped(reason) => tally.skip(reason, line.number),
            }
        }
    }
    let mut workload = tally.finish();
    if !is_log {
        workload.notes.extend(table.finish()?);
    }
    match (&workload.problems[..], &workload.notes[..]) {
        ([], []) if lines.count() == 0 => Err(Flaw::of_file(format!("it is empty. {EXPECTED}"))),
        ([], []) => Err(Flaw::of_file(format!("it lists no product. {EXPECTED}"))),
        ([], notes) => Err(Flaw::of_file(format!("no problem is left: {}", notes.join("; ")))),
        _ => Ok(workload),
    }
}

/// Noise has no calls, and a grouped product has several. One program may log through several libraries.
fn logged_calls(line: &Line) -> Result<Vec<Counted>, Flaw> {
    for parse in [tunable::parse, rocm::parse_bench, rocm::parse_profile, miopen::parse, cublaslt::parse] {
        if let Some(calls) = parse(&line.text) {
            line.require_whole()?;
            return calls.map_err(|cause| Flaw::at(line.number, cause));
        }
    }
    Ok(Vec::new())
}

/// An error that has yet to be given its file's name.
#[derive(Debug)]
struct Flaw {
    line: Option<u64>,
    cause: String,
}

impl Flaw {
    fn at(line: u64, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    fn of_file(cause: String) -> Self {
        Self { line: None, cause }
    }

    fn too_large(limit: u64) -> Self {
        Self::of_file(format!("it is larger than the limit of {} MB", limit >> 20))
    }
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::of_file(error.to_string())
    }
}
