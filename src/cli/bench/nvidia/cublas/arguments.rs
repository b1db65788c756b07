//! A GEMM in cuBLAS's terms. cuBLAS is column-major, so it is asked for Cᵀ = Bᵀ · Aᵀ, and its A is our B.

use crate::cli::bench::blas::{BlasGemm, Transpose};
use crate::error::Result;
use crate::ops::Op;
use crate::runtime::Scalar;
use crate::types::element::for_dtype;
use crate::types::{Dtype, Element, Precision};

/// All the arguments except the operands' addresses. Arrays are for cuBLAS's A, B and C, in that order.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// cuBLAS's m, n and k.
    pub sizes: [i32; 3],
    pub batch: i32,
    pub transposes: [Transpose; 2],
    /// The leading dimensions.
    pub leading: [i32; 3],
    /// The elements from one batch entry to the next, or 0 if there is only one entry.
    pub batch_strides: [i64; 3],
    pub data_types: [i32; 3],
    pub compute_type: i32,
    /// The type of alpha and beta, which is that of the accumulators.
    pub scalar_type: i32,
    scalars: [Scalar; 2],
}

impl Arguments {
    /// Fails for a problem that BLAS cannot express.
    pub fn new(op: &Op) -> Result<Self> {
        let BlasGemm { sizes, batch, transposes: [trans_a, trans_b], leading, batch_strides } = BlasGemm::new(op)?;
        let [input, output] = op.dtypes().map(data_type);
        Ok(Self {
            sizes: Self::swapped(sizes).map(|size| size as i32),
            batch: batch as i32,
            transposes: [trans_b, trans_a],
            leading: Self::swapped(leading).map(|size| size as i32),
            batch_strides: Self::swapped(batch_strides).map(|stride| if batch > 1 { stride as i64 } else { 0 }),
            data_types: [input, input, output],
            compute_type: compute_type(op),
            scalar_type: data_type(op.dtype().accumulator()),
            scalars: for_dtype!(op.dtype(), one_and_zero()),
        })
    }

    /// Puts values for our A, B and C in cuBLAS's order.
    pub fn swapped<T>([a, b, c]: [T; 3]) -> [T; 3] {
        [b, a, c]
    }

    /// Pointers to alpha and beta.
    pub fn scalars(&self) -> [*const u8; 2] {
        self.scalars.each_ref().map(|scalar| scalar.bytes().as_ptr())
    }

    /// The rows and columns of each matrix in memory, before any transpose.
    pub fn stored_shapes(&self) -> [[i32; 2]; 3] {
        let stored = |input: usize, [rows, columns]: [i32; 2]| match self.transposes[input] {
            Transpose::No => [rows, columns],
            Transpose::Yes | Transpose::Conjugate => [columns, rows],
        };
        let [m, n, k] = self.sizes;
        [stored(0, [m, k]), stored(1, [k, n]), [m, n]]
    }
}

fn one_and_zero<T: Element>() -> [Scalar; 2] {
    [T::ONE, T::ZERO].map(Scalar::new)
}

/// The value of `cudaDataType_t`.
fn data_type(dtype: Dtype) -> i32 {
    match dtype {
        Dtype::F32 => 0,
        Dtype::F64 => 1,
        Dtype::F16 => 2,
        Dtype::C32 => 4,
        Dtype::C64 => 5,
        Dtype::Bf16 => 14,
        Dtype::I8 => 3,
        Dtype::E4m3 => 28,
        Dtype::E5m2 => 29,
        Dtype::Bool | Dtype::Quantized(_) => 8,
        Dtype::I32 => 10,
        Dtype::U32 => 12,
    }
}

/// The value of `cublasComputeType_t`.
fn compute_type(op: &Op) -> i32 {
    match op.precision() {
        Precision::Tf32 => 77,
        _ if op.dtype().is_double() => 70,
        _ => 68,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dense_matrix_has_as_many_rows_as_its_leading_dimension() {
        for (layout, a, b) in [("nn", [3, 5], [5, 2]), ("nt", [5, 3], [5, 2]), ("tn", [3, 5], [2, 5])] {
            let args = Arguments::new(&format!("gemm 2x3x5:{layout}").parse().unwrap()).unwrap();
            assert_eq!((args.stored_shapes(), args.leading), ([a, b, [3, 2]], [a[0], b[0], 3]), "{layout}");
        }
    }
}
