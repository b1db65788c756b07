//! The one error type of the crate.

use std::path::PathBuf;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The remedies for [`Error::NoOpenCl`].
pub const INSTALL_A_DRIVER: &str =
    "Install your GPU's OpenCL driver, or PoCL to use the CPU (Debian and Ubuntu: pocl-opencl-icd)";
pub const ENABLE_RUSTICL: &str = "Mesa's rusticl shows a GPU only when RUSTICL_ENABLE names its driver: radeonsi for \
    AMD, iris for Intel, panfrost for Mali, or freedreno for Adreno";

/// Why a call failed. Shapes are `(rows, columns)`, and operands are named `"A"`, `"B"` and `"C"`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// A's columns and B's rows differ in number.
    #[error("cannot multiply {}x{} by {}x{}: A has {} columns, B has {} rows", a.0, a.1, b.0, b.1, a.1, b.0)]
    #[non_exhaustive]
    InnerMismatch { a: (usize, usize), b: (usize, usize) },

    /// C does not have the shape of A · B.
    #[error("C is {}x{}, but the product of A and B is {}x{}", c.0, c.1, product.0, product.1)]
    #[non_exhaustive]
    OutputMismatch { c: (usize, usize), product: (usize, usize) },

    /// Two batches differ in length, and neither is an input of one matrix, which would be broadcast.
    #[error("{} holds {} matrices, but {} holds {}", operands.0, items.0, operands.1, items.1)]
    #[non_exhaustive]
    BatchMismatch { operands: (&'static str, &'static str), items: (usize, usize) },

    /// A tensor's shape does not suit the call, or the other operands.
    #[error("{0}")]
    Shape(String),

    /// A view reaches outside its buffer.
    #[error("{operand} reaches from element {first} to element {last}, but its buffer holds {len} elements")]
    #[non_exhaustive]
    OutOfBounds { operand: &'static str, first: i128, last: i128, len: usize },

    /// An output's rows or columns overlap or interleave in memory.
    #[error("{operand} has shape {shape:?} and strides {strides:?}, so its rows or columns overlap or interleave")]
    #[non_exhaustive]
    OverlappingOutput { operand: &'static str, shape: Vec<usize>, strides: Vec<isize> },

    /// A tensor was made by another engine.
    #[error("{operand} belongs to another engine: copy it over with `to_array` and `upload`")]
    #[non_exhaustive]
    ForeignTensor { operand: &'static str },

    /// Something does not fit in memory.
    #[error("{what} needs {}, but {holder} {}", size(*bytes), size(u128::from(*limit)))]
    #[non_exhaustive]
    TooLarge { what: String, bytes: u128, holder: &'static str, limit: u64 },

    /// The host refused an allocation.
    #[error("the host has no {} of memory to spare", size(*bytes))]
    #[non_exhaustive]
    OutOfHostMemory { bytes: u128 },

    /// OpenCL is not installed, or has no device.
    #[error("{cause}. {INSTALL_A_DRIVER}. {ENABLE_RUSTICL}")]
    #[non_exhaustive]
    NoOpenCl { cause: &'static str },

    /// No device has the requested index.
    #[error("there is no device {index}: this machine has {count}, numbered from 0. `gemm-tune devices` lists them")]
    #[non_exhaustive]
    NoSuchDevice { index: usize, count: usize },

    /// The device cannot compute in the operands' type.
    #[error("{device} has no double precision (cl_khr_fp64), so it cannot multiply {dtype}")]
    #[non_exhaustive]
    UnsupportedType { device: String, dtype: String },

    /// A shape, config or setting cannot be read.
    #[error("invalid {what} {}: {}", quoted(text), shortened(cause))]
    #[non_exhaustive]
    Invalid { what: &'static str, text: String, cause: String },

    /// A list of problems cannot be read. Lines are numbered from 1.
    #[cfg(feature = "cli")]
    #[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    #[non_exhaustive]
    Workload { path: PathBuf, line: Option<u64>, cause: String },

    /// An ONNX tensor cannot be read, or is not of the type asked for.
    #[cfg(feature = "onnx")]
    #[error("cannot read ONNX data: {cause}")]
    #[non_exhaustive]
    Onnx { cause: String },

    /// A config cannot run this problem on this device.
    #[error("{config} cannot run {problem}: {cause}")]
    #[non_exhaustive]
    Unfit { problem: String, config: String, cause: String },

    /// The driver's compiler rejected a kernel.
    #[error("the driver could not build the kernel: {log}")]
    #[non_exhaustive]
    Build { log: String },

    /// A kernel needs so many registers that the device cannot run a work-group of the size that it was built for.
    #[error("the kernel has {size} work-items a group, and the driver allows it only {limit}")]
    #[non_exhaustive]
    GroupLimit { size: usize, limit: usize },

    /// A kernel failed its test against known results, and was not used.
    #[error("the kernel gave a wrong result: {detail}")]
    #[non_exhaustive]
    WrongResult { detail: String },

    /// The driver failed the self-test of a feature beyond standard OpenCL, such as inline PTX.
    #[error("the driver failed the self-test for {feature}: {cause}")]
    #[non_exhaustive]
    SelfTest { feature: &'static str, cause: String },

    /// An OpenCL call failed. `name` is that of its status, such as `CL_OUT_OF_RESOURCES`.
    #[error("OpenCL failed to {action}: {name} ({code})")]
    #[non_exhaustive]
    OpenCl { action: &'static str, code: i32, name: &'static str },

    /// The tuning database cannot be used.
    #[error("cannot use the database {}: {cause}", path.display())]
    #[non_exhaustive]
    Database { path: PathBuf, cause: String },

    /// The machine lacks something, such as a folder, a process or a library.
    #[error("{0}")]
    Environment(String),
}

impl Error {
    /// Whether the same program would fail again under the same driver.
    pub(crate) fn is_the_programs_fault(&self) -> bool {
        matches!(self, Self::Build { .. } | Self::GroupLimit { .. } | Self::WrongResult { .. })
    }

    pub(crate) fn is_the_databases_fault(&self) -> bool {
        matches!(self, Self::Database { .. })
    }

    pub(crate) fn invalid(what: &'static str, text: &str, cause: impl Into<String>) -> Self {
        Self::Invalid { what, text: text.to_owned(), cause: cause.into() }
    }
}

/// Quotes text from a file for a message, escaped and cut to 200 characters.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Keeps only the two ends of a cause that quotes a very long name or number.
fn shortened(cause: &str) -> String {
    const END: usize = 500;
    match (cause.char_indices().nth(END), cause.char_indices().nth_back(END)) {
        (Some((head, _)), Some((tail, _))) if head < tail => format!("{}...{}", &cause[..head], &cause[tail..]),
        _ => cause.to_owned(),
    }
}

fn size(bytes: u128) -> String {
    format!("{bytes} bytes ({:.2} GiB)", bytes as f64 / f64::from(1 << 30))
}
