//! A product in the terms of row-major BLAS.

use ndarray::Ix3;

use super::layer::{Layer, view};
use crate::device::Description;
use crate::dtype::Dtype;
use crate::element::{Element, Precision};
use crate::engine::{DeviceTensor, GemmOptions, Rank};
use crate::error::{Error, Result};
use crate::ops::gemm::{Gemm, Math};
use crate::ops::{Op, Operand};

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

/// Triples are for A, B and C. Each of their buffers holds `sets` copies.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The type of A and B.
    pub dtype: Dtype,
    /// The arithmetic that is permitted.
    pub precision: Precision,
    /// m, n and k, each at most 2³⁰.
    pub sizes: [usize; 3],
    /// The number of products.
    pub batch: usize,
    /// Where the first set lies.
    pub operands: [Operand; 3],
    /// The leading dimensions.
    pub leading: [usize; 3],
    /// Whether A and B are conjugated.
    pub conjugates: [bool; 2],
    transposed: [bool; 2],
    gemm: Gemm,
    /// The copies that calls take in turn.
    pub sets: usize,
}

impl Product {
    /// With `cold`, there are enough sets to pass the device's caches.
    pub fn new(op: &Op, device: &Description, cold: bool) -> Result<Self> {
        let Op::Gemm(gemm) = op else { return Err(Error::Environment(format!("{op} is not a plain matrix product"))) };
        let (all, [trans_a, trans_b]) = (op.operands(), gemm.transposes());
        let operands = [0, 1, 2].map(|index| all[index]);
        // BLAS wants at least a row's length, even where there is only one row.
        let leading = [(0, trans_a), (1, trans_b), (2, false)].map(|(index, transposed)| {
            let stored = if transposed { operands[index].layout.t() } else { operands[index].layout };
            (stored.strides[0] as usize).max(stored.shape[1])
        });
        Ok(Self {
            dtype: op.dtype(),
            precision: op.precision(),
            sizes: gemm.sizes(),
            batch: gemm.batch(),
            operands,
            leading,
            conjugates: gemm.math().conjugates,
            transposed: [trans_a, trans_b],
            gemm: *gemm,
            sets: if cold { op.sets_to_stay_cold(device) } else { 1 },
        })
    }

    /// The same in the terms of any problem.
    pub fn layer(&self) -> Layer {
        Layer { op: Op::Gemm(self.gemm), operands: self.operands.into(), sets: self.sets }
    }

    /// The types of the inputs and of C.
    pub fn dtypes(&self) -> [Dtype; 2] {
        [self.dtype, self.operands[2].dtype]
    }

    /// The elements in each buffer.
    pub fn lens(&self) -> [usize; 3] {
        self.operands.map(|operand| self.sets * operand.copy_stride())
    }

    /// Where the operands of a set start, in elements.
    pub fn offsets(&self, set: usize) -> [usize; 3] {
        self.operands.map(|operand| operand.copy_offset(set))
    }

    /// The elements from one item of the batch to the next.
    pub fn item_strides(&self) -> [usize; 3] {
        self.operands.map(|operand| operand.layout.item_stride as usize)
    }

    /// One set's A, B or C, in a tensor that holds its whole buffer.
    pub fn view<T: Element, D: Rank>(
        &self,
        operand: usize,
        set: usize,
        whole: &DeviceTensor<T, D>,
    ) -> DeviceTensor<T, Ix3> {
        view(&self.operands[operand], set, whole)
    }

    /// The options of the engine's call, but for the type of C.
    pub fn options(&self) -> GemmOptions {
        options(self.gemm.math())
    }

    /// Fails for an input that is conjugated and not transposed, which BLAS cannot ask for.
    pub fn transposes(&self) -> Result<[Transpose; 2]> {
        let of = |input: usize| match (self.transposed[input], self.conjugates[input]) {
            (false, false) => Ok(Transpose::No),
            (true, false) => Ok(Transpose::Yes),
            (true, true) => Ok(Transpose::Conjugate),
            (false, true) => Err(Error::Environment("BLAS conjugates only a transposed input".to_owned())),
        };
        Ok([of(0)?, of(1)?])
    }

    /// The letter that starts the names of BLAS functions for its type.
    pub fn blas_letter(&self) -> Result<char> {
        match self.dtype {
            Dtype::F32 => Ok('s'),
            Dtype::F64 => Ok('d'),
            Dtype::C32 => Ok('c'),
            Dtype::C64 => Ok('z'),
            narrow => Err(Error::Environment(format!("it has no product of {narrow} that sums in f32"))),
        }
    }
}

/// The options that ask the engine for this arithmetic, but for the type of C.
pub fn options(Math { conjugates: [a, b], precision, .. }: Math) -> GemmOptions {
    GemmOptions::new().conjugate_a(a).conjugate_b(b).precision(precision)
}
