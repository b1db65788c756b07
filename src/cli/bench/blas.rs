//! A GEMM as the arguments of a row-major BLAS call.

use crate::error::{Error, Result};
use crate::ops::Op;
use crate::types::Dtype;

/// What BLAS does to an input before it multiplies. The values are cuBLAS's.
#[derive(Clone, Copy, Debug)]
pub enum Transpose {
    No,
    Yes,
    Conjugate,
}

impl Transpose {
    /// The value that CBLAS and CLBlast use.
    pub fn cblas(self) -> i32 {
        111 + self as i32
    }
}

pub const CBLAS_ROW_MAJOR: i32 = 101;

/// All the arguments except the operands' addresses. `leading` and `batch_strides` are for A, B and C.
#[derive(Clone, Copy, Debug)]
pub struct BlasGemm {
    /// m, n and k, each at most 2³⁰.
    pub sizes: [usize; 3],
    pub batch: usize,
    pub transposes: [Transpose; 2],
    /// The leading dimensions.
    pub leading: [usize; 3],
    /// The elements from one batch entry to the next.
    pub batch_strides: [usize; 3],
}

impl BlasGemm {
    /// Fails for a problem that BLAS cannot express.
    pub fn new(op: &Op) -> Result<Self> {
        let gemm = op.as_plain_gemm().ok_or_else(|| {
            Error::Environment("it runs only GEMMs with no epilogue, and no quantized, kept or 8-bit input".to_owned())
        })?;
        let (operands, transposed @ [trans_a, trans_b]) = (op.operands(), gemm.transposes());
        let transpose = |input: usize| match (transposed[input], gemm.math().conjugates[input]) {
            (false, false) => Ok(Transpose::No),
            (true, false) => Ok(Transpose::Yes),
            (true, true) => Ok(Transpose::Conjugate),
            (false, true) => Err(Error::Environment("BLAS conjugates only a transposed input".to_owned())),
        };
        // A leading dimension must be at least a row's length, even where there is only one row.
        let leading = [(0, trans_a), (1, trans_b), (2, false)].map(|(index, transposed)| {
            let stored = if transposed { operands[index].layout.t() } else { operands[index].layout };
            (stored.strides[0] as usize).max(stored.shape[1])
        });
        Ok(Self {
            sizes: gemm.sizes(),
            batch: gemm.batch(),
            transposes: [transpose(0)?, transpose(1)?],
            leading,
            batch_strides: [0, 1, 2].map(|index| operands[index].layout.batch_stride as usize),
        })
    }
}

/// The letter that starts the names of BLAS functions for a type.
pub fn blas_letter(dtype: Dtype) -> Result<char> {
    match dtype {
        Dtype::F32 => Ok('s'),
        Dtype::F64 => Ok('d'),
        Dtype::C32 => Ok('c'),
        Dtype::C64 => Ok('z'),
        narrow => Err(Error::Environment(format!("it has no GEMM of {narrow} that accumulates in f32"))),
    }
}
