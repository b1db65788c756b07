//! A problem as a file gives it, and what a row of a table or a line of a log yields.

use super::field::{Transform, quoted};
use crate::ops::conv::Layer;
use crate::types::{Dtype, GemmTypes, Precision};

/// A problem before the user's flags fill in what the file leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// A GEMM, which may be batched.
    Gemm(GemmArgs),
    /// A convolution, or a transposed one.
    Convolution {
        /// Its sizes, which may have yet to be checked against each other.
        layer: Layer,
        /// The element type, if the file gives one.
        dtype: Option<Dtype>,
        /// The precision, such as TF32, if the file gives one.
        precision: Option<Precision>,
    },
}

/// The arguments of a row-major GEMM: `C[m,n] = op(A)·op(B)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GemmArgs {
    /// m, n and k, each from 1 to `MAX_SIZE`.
    pub sizes: [usize; 3],
    /// Whether A and B are transposed.
    pub transposes: [bool; 2],
    /// Whether A and B are conjugated. False for a type that is known to be real.
    pub conjugates: [bool; 2],
    /// The batch count, from 1 to `MAX_SIZE`.
    pub batch: usize,
    /// The type of A and B, if the file gives one.
    pub dtype: Option<Dtype>,
    /// The type of B, if the file gives another.
    pub b_dtype: Option<Dtype>,
    /// The type of C, likewise.
    pub output: Option<Dtype>,
    /// The precision, such as TF32, if the file gives one.
    pub precision: Option<Precision>,
    /// lda, ldb and ldc, if the file gives them. Each is at least the length of a stored row.
    pub leading: [Option<usize>; 3],
    /// The batch strides of A, B and C, if the file gives them. A stride of 0 broadcasts one matrix over the batch.
    pub batch_strides: [Option<usize>; 3],
}

impl GemmArgs {
    pub(super) fn new(sizes: [usize; 3], transforms: [Transform; 2], batch: usize) -> Self {
        let transposes = transforms.map(|transform| transform != Transform::None);
        let conjugates = transforms.map(|transform| transform == Transform::ConjugateTranspose);
        Self { sizes, transposes, conjugates, batch, ..Self::default() }
    }

    /// Reads the fields as column-major, and gives the row-major GEMM over the same memory: `Cᵀ = Bᵀ·Aᵀ`.
    pub(super) fn into_row_major(mut self) -> Self {
        self.sizes.swap(0, 1);
        self.transposes.swap(0, 1);
        self.conjugates.swap(0, 1);
        self.leading.swap(0, 1);
        self.batch_strides.swap(0, 1);
        self
    }

    /// The elements in a stored row of A, B and C.
    pub(super) fn row_lengths(&self) -> [usize; 3] {
        let ([m, n, k], [a, b]) = (self.sizes, self.transposes);
        [if a { m } else { k }, if b { k } else { n }, n]
    }
}

/// A parsed line of a log: `None` for unrelated output, or else its calls or why they cannot be read.
pub type Parsed = Option<Result<Vec<Counted>, String>>;

/// A call, and how often it was made.
pub type Counted = (Call, u64);

#[derive(Debug, PartialEq)]
pub enum Call {
    Problem(Item),
    /// No kernel supports the call's types. Holds their names, in quotes.
    Unsupported(String),
    /// The call is not tuned. Holds a reason that completes "skipped a problem", such as "with a size of 0".
    Skipped(&'static str),
}

impl Call {
    pub fn new(mut gemm: GemmArgs) -> Self {
        if gemm.sizes.contains(&0) || gemm.batch == 0 {
            return Self::Skipped("with a size of 0");
        }
        // ROCm's benchmarks treat a matrix as dense if its leading dimension is too small.
        let lengths = gemm.row_lengths();
        for (leading, length) in gemm.leading.iter_mut().zip(lengths) {
            leading.take_if(|leading| *leading < length);
        }
        Self::Problem(Item::Gemm(gemm))
    }

    /// A GEMM whose A, B and C have the types in `names`. `dtype` parses the library's name for a type.
    pub fn typed(gemm: GemmArgs, names: [&str; 3], dtype: fn(&str) -> Option<Dtype>, tf32: bool) -> Self {
        match (names.map(dtype), names) {
            // Only the weights' format is given.
            ([Some(a @ Dtype::Quantized(_)), Some(b), c], _) if a == b => {
                Self::new(GemmArgs { b_dtype: Some(b), output: c.filter(|c| *c != b), ..gemm })
            }
            ([Some(a), Some(b), Some(c)], _) if is_tuned([a, b, c]) => {
                // What has no effect with this type is cleared, so that equal GEMMs are merged.
                let precision = (tf32 && matches!(a, Dtype::F32 | Dtype::C32)).then_some(Precision::Tf32);
                let conjugates = gemm.conjugates.map(|conjugate| conjugate && a.is_complex());
                let [b_dtype, output] = [(b != a).then_some(b), (c != a && !c.is_8_bit()).then_some(c)];
                Self::new(GemmArgs { dtype: Some(a), b_dtype, output, precision, conjugates, ..gemm })
            }
            ([Some(a), Some(b), _], [input, _, c]) if a == b => {
                Self::Unsupported(format!("{} to {}", quoted(input), quoted(c)))
            }
            (_, [a, b, _]) if a == b => Self::Unsupported(quoted(a)),
            (_, [a, b, _]) => Self::Unsupported(format!("{} by {}", quoted(a), quoted(b))),
        }
    }
}

/// Whether a call can multiply these types. An 8-bit result is tuned as the wider one that it is rounded from.
fn is_tuned([a, b, c]: [Dtype; 3]) -> bool {
    let is_callable = a == b || a.is_8_bit() || b.block_format().is_some();
    is_callable && GemmTypes::new(a, Some(b), Some(c).filter(|c| !(a.is_8_bit() && c.is_8_bit()))).is_ok()
}
