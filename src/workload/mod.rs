//! Lists of products: CSV, and the logs of PyTorch, rocBLAS, hipBLASLt and cuBLASLt.
//!
//! A file is read once, a line at a time, so it may be a pipe. Its first product shows whether it is a table or a log.

mod call;
mod csv;
mod cublaslt;
mod entry;
mod field;
mod lines;
mod rocm;
mod tally;
#[cfg(test)]
mod tests;
mod tunable;

use std::fs::File;
use std::hash::Hash;
use std::io::{self, Read};
use std::path::Path;

use call::Call;
use csv::Table;
pub use entry::Entry;
use lines::{Line, Lines};
use tally::Tally;

use crate::error::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;

const EXPECTED: &str = "A workload is a CSV file of matrix products whose header names m, n and k, \
                        a PyTorch TunableOp file, or a log of rocBLAS, hipBLASLt or cuBLASLt";

/// What a file asks for.
#[derive(Debug)]
pub struct Workload<P> {
    /// Each distinct problem and its number of calls, in order of first appearance.
    pub problems: Vec<(P, u64)>,
    /// What was skipped, for the user to see.
    pub notes: Vec<String>,
}

/// Reads a workload in any format. `problem` turns an entry into the caller's key, by which repeats are merged.
pub fn read<P: Clone + Eq + Hash>(path: &Path, problem: impl Fn(Entry) -> P) -> Result<Workload<P>> {
    let workload = open(path).and_then(|file| scan_at_most(MAX_BYTES, file, problem));
    workload.map_err(|Flaw { line, cause }| Error::Workload { path: path.to_owned(), line, cause })
}

fn open(path: &Path) -> Result<File, Flaw> {
    match path.metadata()? {
        metadata if metadata.is_dir() => Err(Flaw::of_file(format!("it is a folder. {EXPECTED}"))),
        metadata if metadata.len() > MAX_BYTES => Err(Flaw::too_large()),
        _ => Ok(File::open(path)?),
    }
}

/// A pipe's size shows only as it is read.
fn scan_at_most<P: Clone + Eq + Hash>(
    bytes: u64,
    source: impl Read,
    problem: impl Fn(Entry) -> P,
) -> Result<Workload<P>, Flaw> {
    let mut source = source.take(bytes + 1);
    let workload = scan(Lines::new(&mut source), problem);
    if source.limit() == 0 { Err(Flaw::too_large()) } else { workload }
}

fn scan<P: Clone + Eq + Hash>(mut lines: Lines<impl Read>, problem: impl Fn(Entry) -> P) -> Result<Workload<P>, Flaw> {
    let (mut table, mut tally) = (Table::default(), Tally::new());
    let mut is_log = false;
    while let Some(line) = lines.next()? {
        if !is_log && let Some((entry, count)) = table.read(&line)? {
            tally.add(problem(entry), count);
        } else if !table.has_rows() {
            for call in logged_calls(&line)? {
                is_log = true;
                match call {
                    Call::Product(entry) => tally.add(problem(entry), 1),
                    Call::Empty => tally.skip_empty(line.number),
                    Call::Unsupported(name) => tally.skip_type(name, line.number),
                }
            }
            if !is_log && line.text.contains('\0') {
                return Err(Flaw::of_file(format!("it is not text, or is UTF-16 with no byte-order mark. {EXPECTED}")));
            }
        }
    }
    if !is_log {
        table.finish()?;
    }
    let workload = tally.finish();
    match (&workload.problems[..], &workload.notes[..]) {
        ([], []) if lines.count() == 0 => Err(Flaw::of_file(format!("it is empty. {EXPECTED}"))),
        ([], []) => Err(Flaw::of_file(format!("it lists no product. {EXPECTED}"))),
        ([], notes) => Err(Flaw::of_file(format!("no product is left: {}", notes.join("; ")))),
        _ => Ok(workload),
    }
}

/// Noise has no calls, and a grouped product has several. One program may log through several libraries.
fn logged_calls(line: &Line) -> Result<Vec<Call>, Flaw> {
    for parse in [tunable::parse, rocm::parse, cublaslt::parse] {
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

    fn too_large() -> Self {
        Self::of_file(format!("it is larger than the limit of {} MB", MAX_BYTES >> 20))
    }
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::of_file(error.to_string())
    }
}
