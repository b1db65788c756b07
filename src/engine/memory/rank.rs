//! Matrices and batches of them. Below the public calls, a matrix is a batch of one.

use ndarray::{ArrayBase, Axis, Dimension, Ix2, Ix3, RawData};

/// The dimension of an operand: [`Ix2`](type@Ix2) for a matrix, or [`Ix3`](type@Ix3) for a batch of matrices, whose
/// first axis counts them. It cannot be implemented outside this crate.
pub trait Rank: Dimension + sealed::Sealed {}

impl Rank for Ix2 {}
impl Rank for Ix3 {}

pub(crate) mod sealed {
    use super::{ArrayBase, Ix3, RawData};

    pub trait Sealed: Sized {
        fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3>;

        /// A matrix must come from a batch of one.
        fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self>;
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
}

impl sealed::Sealed for Ix3 {
    fn to_batch<S: RawData>(array: ArrayBase<S, Self>) -> ArrayBase<S, Ix3> {
        array
    }

    fn from_batch<S: RawData>(batch: ArrayBase<S, Ix3>) -> ArrayBase<S, Self> {
        batch
    }
}
