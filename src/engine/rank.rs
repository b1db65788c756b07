//! Matrices and batches of them. Below the public calls, a matrix is a batch of one.

use ndarray::{ArrayBase, Axis, Dimension, Ix2, Ix3, RawData};

/// The dimension of an operand: [`Ix2`](type@Ix2) for a matrix, or [`Ix3`](type@Ix3) for a batch of matrices, whose
/// first axis counts them. It cannot be implemented outside this crate.
pub trait Rank: Dimension + sealed::Sealed {}

impl Rank for Ix2 {}
impl Rank for Ix3 {}

pub(super) mod sealed {
    use super::{ArrayBase, Ix3, RawData};

    pub trait Sealed: Sized {
        fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3>;

        /// A matrix must come from a batch of one.
        fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self>;

        /// Items, rows and columns.
        fn to_shape(&self) -> [usize; 3];
        fn from_shape(shape: [usize; 3]) -> Self;
    }
}

impl sealed::Sealed for Ix2 {
    #[inline]
    fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3> {
        array.insert_axis(Axis(0))
    }

    #[inline]
    fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self> {
        batch.remove_axis(Axis(0))
    }

    fn to_shape(&self) -> [usize; 3] {
        [1, self[0], self[1]]
    }

    fn from_shape([_, rows, columns]: [usize; 3]) -> Self {
        Ix2(rows, columns)
    }
}

impl sealed::Sealed for Ix3 {
    fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3> {
        array
    }

    fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self> {
        batch
    }

    fn to_shape(&self) -> [usize; 3] {
        [self[0], self[1], self[2]]
    }

    fn from_shape([items, rows, columns]: [usize; 3]) -> Self {
        Ix3(items, rows, columns)
    }
}
