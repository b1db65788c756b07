//! A product in the terms of row-major BLAS.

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
    /// As CBLAS and CLBlast name it.
    pub fn cblas(self) -> i32 {
        111 + self as i32
    }
}

/// Their name for row-major order.
pub const CBLAS_ROW_MAJOR: i32 = 101;

/// The arguments of a call, but for where its operands start. Triples are for A, B and C.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// m, n and k, each at most 2³⁰.
    pub sizes: [usize; 3],
    /// The number of products.
    pub batch: usize,
    pub transposes: [Transpose; 2],
    /// The leading dimensions.
    pub leading: [usize; 3],
    /// The elements from one item of the batch to the next.
    pub batch_strides: [usize; 3],
}

impl Product {
    /// Fails for a problem that BLAS cannot ask for.
    pub fn new(op: &Op) -> Result<Self> {
        let gemm =
            op.as_plain_gemm().ok_or_else(|| Error::Environment("it runs only GEMMs with no epilogue".to_owned()))?;
        let (operands, transposed @ [trans_a, trans_b]) = (op.operands(), gemm.transposes());
        let transpose = |input: usize| match (transposed[input], gemm.math().conjugates[input]) {
            (false, false) => Ok(Transpose::No),
            (true, false) => Ok(Transpose::Yes),
            (true, true) => Ok(Transpose::Conjugate),
            (false, true) => Err(Error::Environment("BLAS conjugates only a transposed input".to_owned())),
        };
        // BLAS wants at least a row's length, even where there is only one row.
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
        narrow => Err(Error::Environment(format!("it has no product of {narrow} that sums in f32"))),
    }
}
