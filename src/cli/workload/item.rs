//! A problem as a file gives it.

use super::field::Transform;
use crate::ops::conv::Geometry;
use crate::types::{Dtype, Precision};

/// A problem, less what the user's flags add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// A batch of matrix products.
    Product(Entry),
    /// A convolution of NCHW images.
    Convolution {
        /// Its sizes, which have yet to be checked against each other.
        geometry: Geometry,
        /// Where the file says.
        dtype: Option<Dtype>,
        /// Where the file says that more than plain `f32` is permitted.
        precision: Option<Precision>,
    },
}

/// One product in row-major terms: `C[m,n] = op(A)·op(B)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// m, n and k, each from 1 to `MAX_SIZE`.
    pub sizes: [usize; 3],
    /// Whether A and B are transposed.
    pub transposes: [bool; 2],
    /// Whether A and B are conjugated. Never so for a type that is known to be real.
    pub conjugates: [bool; 2],
    /// From 1 to `MAX_SIZE`.
    pub batch: usize,
    /// The type of A and B, where the file says.
    pub dtype: Option<Dtype>,
    /// Whether the file says that 16-bit inputs give a C of `f32`.
    pub widens: bool,
    /// Where the file says that more than plain `f32` is permitted.
    pub precision: Option<Precision>,
    /// The leading dimensions of A, B and C, where the file gives them. Each spans at least a row.
    pub leading: [Option<usize>; 3],
    /// The steps between their matrices in a batch, likewise. With 0, one matrix serves the whole batch.
    pub batch_strides: [Option<usize>; 3],
}

impl Entry {
    pub(super) fn new(sizes: [usize; 3], transforms: [Transform; 2], batch: usize) -> Self {
        let transposes = transforms.map(|transform| transform != Transform::None);
        let conjugates = transforms.map(|transform| transform == Transform::Adjoint);
        let (leading, batch_strides) = Default::default();
        Self {
            sizes,
            transposes,
            conjugates,
            batch,
            dtype: None,
            widens: false,
            precision: None,
            leading,
            batch_strides,
        }
    }

    /// Drops what means nothing for the type, so that equal products are merged.
    pub(super) fn with_type(self, dtype: Dtype, tf32: bool) -> Self {
        Self {
            dtype: Some(dtype),
            widens: self.widens && dtype.accumulator() != dtype,
            precision: (tf32 && matches!(dtype, Dtype::F32 | Dtype::C32)).then_some(Precision::Tf32),
            conjugates: self.conjugates.map(|conjugate| conjugate && dtype.is_complex()),
            ..self
        }
    }

    /// Reads the fields as column-major, and gives the row-major product over the same memory: `Cᵀ = Bᵀ·Aᵀ`.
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
